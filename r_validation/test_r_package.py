"""The R package: `R CMD check`, which runs its testthat suite, and its results beside Python's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpformula import gp_select

ROOT = Path(__file__).parents[1]
# Between them these have integers with gaps, factors, ordered factors, dates, row names and tibbles.
REAL = {
    "datasets::airquality": "Ozone ~ .",
    "datasets::stackloss": "stack.loss ~ .",
    "datasets::mtcars": "log(mpg) ~ poly(hp, 2) + wt * factor(am) + qsec + drat",
    "datasets::swiss": "Fertility ~ .",
    "datasets::esoph": "ncases ~ agegp + alcgp + tobgp",
    "MASS::Boston": "log(medv) ~ .",
    "MASS::survey": "Height ~ Sex + Wr.Hnd + Pulse + Exer + Smoke + Age",
    "MASS::Cars93": "Price ~ Type + Horsepower + AirBags + Origin + Luggage.room + Weight",
    "modeldata::penguins": "body_mass_g ~ .",
    "modeldata::Chicago": "ridership ~ date + Austin + Belmont + temp + Cubs_Home",
}
# Python reads each frame from a CSV file, so nothing of the bridge is on its side of the comparison.
SELECT_IN_R = """
arguments <- commandArgs(TRUE)
for (at in seq(1, length(arguments), 2)) {
  data <- eval(str2lang(arguments[at]))
  result <- gpformula::gp_select(as.formula(arguments[at + 1]), data)
  stem <- sub("::", "-", arguments[at])
  write.csv(data, paste0(stem, ".csv"), row.names = FALSE, na = "<gap>")
  jsonlite::write_json(list(
    levels = lapply(Filter(is.factor, data), levels), dates = names(Filter(function(x) inherits(x, "Date"), data)),
    models = result$table$terms, scores = result$table$score, coef = unname(coef(result)),
    errors = unname(sqrt(diag(vcov(result)))), rlm = unname(coef(gpformula::as_rlm(result)))
  ), paste0(stem, ".json"), digits = NA)
}
"""


def run(*command, folder, **variables):
    # rpy2 leaves R_SESSION_INITIALIZED and the like behind, which would tell reticulate that it runs inside Python.
    clean = {name: value for name, value in os.environ.items() if not name.endswith("_SESSION_INITIALIZED")}
    clean |= {"RETICULATE_PYTHON": sys.executable, "PYTHONPATH": str(ROOT), **variables}
    return subprocess.run(command, cwd=folder, env=clean, capture_output=True, text=True, check=False)


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the package's tarball, and with the package installed from that."""
    folder = tmp_path_factory.mktemp("r_package")
    succeeded(run("R", "CMD", "build", ROOT / "r_package", folder=folder))
    succeeded(run("R", "CMD", "INSTALL", "--library=.", *folder.glob("*.tar.gz"), folder=folder))
    return folder


@pytest.fixture(scope="module")
def selected_in_r(built):
    (built / "select.R").write_text(SELECT_IN_R)
    pairs = [text for pair in REAL.items() for text in pair]
    succeeded(run("Rscript", "select.R", *pairs, folder=built, R_LIBS=str(built)))
    return built


def test_r_cmd_check_is_clean_and_runs_every_test(built, tmp_path):
    # With a repository of its own that is empty, the check does not look for CRAN.
    (tmp_path / "src/contrib").mkdir(parents=True)
    (tmp_path / "src/contrib/PACKAGES").touch()
    (tmp_path / "profile.R").write_text(f"options(repos = c(CRAN = '{tmp_path.as_uri()}'))\n")
    command = "R", "CMD", "check", "--no-manual", *built.glob("*.tar.gz")
    done = run(*command, folder=tmp_path, R_PROFILE_USER=str(tmp_path / "profile.R"))
    tests = "".join(path.read_text() for path in tmp_path.glob("gpformula.Rcheck/tests/testthat.Rout*"))
    assert "Status: OK" in done.stdout, done.stdout + done.stderr + tests
    assert "[ FAIL 0 | WARN 0 | SKIP 0 |" in tests, tests


def test_the_package_carries_the_python_source(built):
    carried = built / "gpformula" / "python"
    for path in [ROOT / "pyproject.toml", *ROOT.glob("gpformula/**/*.py"), *ROOT.glob("gpformula/**/*.R")]:
        copy = carried / path.relative_to(ROOT)
        assert not copy.is_symlink() and copy.read_bytes() == path.read_bytes()


def test_a_python_without_gpformula_is_named_with_the_fix(built, tmp_path):
    succeeded(run(sys.executable, "-m", "venv", "--without-pip", "bare", folder=tmp_path))
    code = "tryCatch(gpformula::gp_select(mpg ~ wt, mtcars), gpformula_setup_error = function(e) cat(e$message))"
    variables = {"R_LIBS": str(built), "RETICULATE_PYTHON": str(tmp_path / "bare/bin/python"), "PYTHONPATH": ""}
    printed = succeeded(run("Rscript", "-e", code, folder=tmp_path, **variables))
    assert f"bare/bin/python' -m pip install '{built}/gpformula/python'" in printed


def test_the_manual_runs(built):
    blocks = (ROOT / "docs/r.md").read_text().split("```r\n")[1:]
    assert blocks
    (built / "manual.R").write_text("".join(block.partition("```")[0] for block in blocks))
    assert "Coefficients:" in succeeded(run("Rscript", "manual.R", folder=built, R_LIBS=str(built)))


@pytest.mark.parametrize("name", REAL)
def test_real_data_gives_pythons_result(selected_in_r, name):
    stem = selected_in_r / name.replace("::", "-")
    in_r = json.loads(Path(f"{stem}.json").read_text())
    types = {column: pd.CategoricalDtype(levels) for column, levels in dict(in_r["levels"]).items()}
    data = pd.read_csv(f"{stem}.csv", dtype=types, parse_dates=in_r["dates"], na_values="<gap>", keep_default_na=False)
    result = gp_select(REAL[name], data)
    assert [tuple(model) for model in in_r["models"]] == result.table["terms"].tolist()
    np.testing.assert_allclose(in_r["scores"], result.table["score"], rtol=1e-9)
    np.testing.assert_allclose(in_r["coef"], result.params, rtol=1e-9)
    np.testing.assert_allclose(in_r["errors"], result.best.bse, rtol=1e-9)
    np.testing.assert_allclose(in_r["rlm"], result.params, rtol=1e-6)
