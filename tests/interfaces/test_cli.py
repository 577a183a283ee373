import csv
import io
import json
import ntpath
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from gpformula import __version__, gp_select
from gpformula.criteria.criteria import CRITERIA
from gpformula.estimators.estimators import ESTIMATORS
from gpformula.interfaces.cli import main


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "cost": (rng.random(40) * 5000).round(2),
            "größe": rng.normal(size=40).round(3),
            "kind": rng.choice(["a b", "None", "O'Neil, é"], 40),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 40), "D"),
            "flag": rng.random(40) < 0.5,
        }
    )
    days = (data.day - data.day.min()).dt.days
    data["y"] = (
        data.cost / 500 + 3 * data["größe"] + 5 * (data.kind == "None") + days / 100 + rng.normal(size=40)
    ).round(2)
    data.loc[4, "cost"] = np.nan
    return data


def run(content, *options, formula="y ~ ."):
    content = content.encode() if isinstance(content, str) else content
    return CliRunner().invoke(main, ["select", formula, "-", *options], input=content, catch_exceptions=False)


def text(data, **options):
    return data.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def workbook(sheets, **options):
    stream = io.BytesIO()
    with pd.ExcelWriter(stream) as writer:
        for name, data in sheets.items():
            data.to_excel(writer, sheet_name=name, index=False, **options)
    return stream.getvalue()


def grouped(data, marks):
    return data.assign(
        cost=data.cost.map(lambda v: f"{v:,.2f}".translate(str.maketrans(",.", marks)), na_action="ignore")
    )


SAVED = {
    "plain": text,
    "tabs": lambda d: text(d, sep="\t"),
    "pipes": lambda d: text(d, sep="|"),
    "decimal commas": lambda d: text(d, sep=";", decimal=","),
    "thousands commas": lambda d: text(grouped(d, ",.")),
    "thousands points": lambda d: text(grouped(d, ".,"), sep=";", decimal=","),
    "byte-order mark": lambda d: text(d).encode("utf-8-sig"),
    "utf-16": lambda d: text(d, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "old Mac": lambda d: text(d, lineterminator="\r"),
    "title": lambda d: "Costs, by kind; y\n\ny\nSaved: today,,\n" + text(d),
    "sep line": lambda d: "sep=;\n" + text(d, sep=";"),
    "empty rows": lambda d: text(d).replace("\n", "\n\n,,,,,\n  \n", 3) + ",,,,,\n\n",
    "trailing separator": lambda d: text(d).replace("\n", ",\n"),
    "write.csv": lambda d: text(d, index=True, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "write.csv2": lambda d: text(d, index=True, na_rep="NA", sep=";", decimal=","),
    "write.table": lambda d: text(d, index=True, index_label=False, na_rep="NA", sep=" "),
    "n/a": lambda d: text(d, na_rep="#N/A"),
    "no-break space": lambda d: text(d).replace("a b", "a\u00a0b", 1).replace("O'N", "O’N", 1),
    "day first": lambda d: text(d, date_format="%d/%m/%Y"),
    "month first": lambda d: text(d, date_format="%m/%d/%Y"),
    "month names": lambda d: text(d, date_format="%d %b %Y"),
    "excel": lambda d: workbook({"notes": pd.DataFrame({"about": ["costs"]}), "data": d}, startrow=2, startcol=1),
    "parquet": lambda d: d.to_parquet(),
}


@pytest.mark.parametrize("way", SAVED)
def test_files_as_they_are_really_saved(table, way):
    outcome, expected = run(SAVED[way](table), "--json"), gp_select("y ~ .", table)
    assert outcome.stderr == ""
    answer = json.loads(outcome.stdout)
    assert (tuple(answer["selected"]), answer["formula"], answer["nobs"]) == (expected.selected, expected.formula, 39)
    assert answer["params"] == pytest.approx(expected.params.to_dict(), rel=1e-9)
    assert [row["score"] for row in answer["table"]] == pytest.approx(list(expected.table["score"]), rel=1e-9)


@pytest.mark.parametrize(
    ("save", "message", "fix"),
    [
        (lambda d: text(d).encode("cp1252"), "--encoding", ["--encoding", "cp1252"]),
        (lambda d: workbook({"old": d.head(30), "new": d}), "old, new", ["--sheet", "new"]),
        (
            lambda d: text(d[["y", "größe"]].abs().clip(1, 99).assign(y=d.y + 20), sep=";", float_format="%.3f"),
            "thousands",
            ["--decimal", "."],
        ),
        (
            lambda d: text(d.assign(day=d.day.dt.strftime("01/%m/%Y"))),
            "day or the month",
            ["--date-format", "%d/%m/%Y"],
        ),
        (lambda d: text(d, sep="~"), "Error", ["--sep", "~"]),
    ],
)
def test_an_ambiguous_file_is_refused_until_an_option_settles_it(table, save, message, fix):
    outcome = run(save(table))
    assert outcome.exit_code == 1 and message in outcome.stderr and outcome.stdout == ""
    assert run(save(table), *fix).exit_code == 0


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda d: "", "empty"),
        (lambda d: text(d.head(0)), "no rows"),
        (lambda d: text(d) + "1,2,3\n", "Line 42 has 3 fields"),
        (lambda d: text(d) + "Total,1,,,,2\n", "summary"),
        (lambda d: text(d).replace("a b", "a\0", 1), "NUL"),
        (lambda d: text(d.rename(columns={"y": "Y"})), "Did you mean 'Y'"),
        (lambda d: text(d.rename(columns={"flag": "cost"})), "more than one column"),
        (lambda d: workbook({"data": d})[:500], "Excel"),
        (lambda d: d.to_parquet()[:500], "Parquet"),
    ],
)
def test_a_bad_file_gets_one_message(table, save, message):
    outcome = run(save(table))
    assert outcome.exit_code == 1 and outcome.stderr.startswith("Error: ") and message in outcome.stderr


def test_a_lone_column(table):
    assert json.loads(run(text(table[["cost"]]), "--json", formula="cost ~ 1").stdout)["nobs"] == 39


def test_rows_are_named_by_label_or_counted_from_one(table):
    table.loc[6, "y"] += 500
    assert "scales): row 7\n" in run(text(table)).stdout.replace("rows 7,", "row 7\n")
    assert "site6" in run(text(table.set_axis([f"site{i}" for i in table.index]), index=True)).stdout


def test_options_reach_the_search(table, tmp_path):
    table["w"] = np.linspace(1, 2, 40)
    flags = (
        "--estimator hampel --tuning 2,5,9 --penalty 3 --scale 1.5 --force-in flag --max-terms 3 --n-best 2 --weights w"
    )
    outcome = run(
        text(table), *flags.split(), "--plot", "terms", tmp_path / "terms.png", "--to-r", tmp_path / "check.R"
    )
    options = {
        "estimator": "hampel",
        "tuning": (2, 5, 9),
        "penalty": 3,
        "scale": 1.5,
        "force_in": "flag",
        "max_terms": 3,
    }
    assert outcome.stdout.startswith(
        str(gp_select("y ~ .", table, n_best=2, weights="w", **options).summary()).split("Outliers")[0]
    )
    assert (tmp_path / "terms.png").read_bytes()[1:4] == b"PNG" and (tmp_path / "check.R").exists()


def test_the_bootstrap_and_its_plot(table, tmp_path):
    expected = gp_select("y ~ .", table).bootstrap(30, seed=4)
    outcome = run(text(table), "--bootstrap", "30", "--seed", "4", "--plot", "inclusion", tmp_path / "in.svg")
    assert str(expected.summary()) in outcome.stdout and "<svg" in (tmp_path / "in.svg").read_text()
    answer = json.loads(run(text(table), "--bootstrap", "30", "--seed", "4", "--json").stdout)
    assert answer["inclusion"] == expected.inclusion.to_dict()


@pytest.mark.parametrize("ending", ["png", "pdf", "svg", "eps", "ps", "jpg", "tif"])
def test_a_plot_replaces_only_our_own(table, tmp_path, ending):
    path = tmp_path / f"plot.{ending}"
    path.write_text("mine")
    outcome = run("", "--plot", "terms", path)  # The data would be refused too, but later.
    assert f"plot.{ending} exists" in outcome.stderr and path.read_text() == "mine"
    assert run(text(table), "--plot", "terms", path, "--overwrite").exit_code == 0
    assert path.stat().st_size > 1000 and "empty" in run("", "--plot", "terms", path).stderr


@pytest.mark.parametrize("theirs", ["check.R", "check_data.csv"])
def test_a_script_replaces_only_our_own(table, tmp_path, theirs):
    (tmp_path / theirs).write_text("mine")
    assert f"{theirs} exists" in run("", "--to-r", tmp_path / "check.R").stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert run(text(table), "--to-r", tmp_path / "check.R", "--overwrite").exit_code == 0
    assert (tmp_path / theirs).read_text().startswith("# Written by gpformula")
    assert run(text(table), "--to-r", tmp_path / "check.R").exit_code == 0


def test_the_papers_plots_are_checked_before_any_study(tmp_path):
    (tmp_path / "table2.pdf").write_text("mine")
    outcome = CliRunner().invoke(main, ["paper", "--plots", tmp_path])
    assert outcome.stdout == "" and "table2.pdf exists" in outcome.stderr


@pytest.mark.parametrize(("name", "message"), [("a.pgf", "TeX"), ("a", "End its name"), ("no/a.png", "folder")])
def test_a_plot_that_cannot_be_saved_is_refused_first(tmp_path, name, message):
    outcome = run("", "--plot", "terms", tmp_path / name)
    assert outcome.exit_code == 1 and message in outcome.stderr


def test_json_is_strict(table):
    answer = json.loads(run(text(table), "--json", "--penalty", "1e308").stdout, parse_constant=pytest.fail)
    assert None in [row["score"] for row in answer["table"]]


def test_windows_leaves_a_formula_alone(table, tmp_path, monkeypatch, capsys):
    table.to_csv(tmp_path / "data.csv", index=False)
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(os.path, "expandvars", ntpath.expandvars)
    monkeypatch.setattr(sys, "argv", ["gpformula", "select", "y ~ I(cost %% 7)", str(tmp_path / "data.csv"), "--json"])
    main(standalone_mode=False)
    assert "I(cost %% 7)" in capsys.readouterr().out


def test_warnings_go_to_stderr(table):
    outcome = run(text(table.assign(y=table["größe"])), "--json")
    assert outcome.stderr.startswith("Warning: The fit is exact") and json.loads(outcome.stdout)["selected"] == [
        "größe"
    ]


def test_help_loads_nothing_heavy():
    code = "import sys, gpformula.interfaces.cli; print({'numpy', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
    assert __version__ in CliRunner().invoke(main, ["--version"]).stdout


def test_the_paper(tmp_path):
    outcome = CliRunner().invoke(
        main, ["paper", "--n-reps", "20", "--n-jobs", "1", "--plots", tmp_path], catch_exceptions=False
    )
    assert len(list(tmp_path.glob("*.pdf"))) == 4
    for part in ("Table 1", "Table 2", "794", "supersets", "Growing n", "L2 efficiency", "Bootstrap"):
        assert part in outcome.stdout
    assert max(map(len, outcome.stdout.splitlines())) <= 80


def test_the_statistical_options(mixed):
    text = mixed.assign(site=np.arange(120) // 6).to_csv(index=False)
    options = ["--cluster", "site", "--exposure", "c", "--never-together", "a + b", "--only-with", "f", "g", "--json"]
    answer = json.loads(CliRunner().invoke(main, ["select", "y ~ .", "-", *options], input=text).stdout)
    result = gp_select(
        "y ~ .", mixed, cluster=np.arange(120) // 6, exposure="c", never_together=[("a", "b")], only_with={"f": "g"}
    )
    assert (answer["selected"], answer["cov"], answer["set_aside"]) == (list(result.selected), "cluster", [])
    assert answer["pvalues"] == pytest.approx(result.pvalues.to_dict())
    assert answer["conf_int"]["c"] == pytest.approx(result.conf_int().loc["c"].tolist())


def test_the_help_names_every_estimator_and_criterion():
    words = re.findall(r"\w+", CliRunner().invoke(main, ["select", "--help"]).stdout)
    assert {*CRITERIA, *ESTIMATORS} <= set(words)
