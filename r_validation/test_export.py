"""The exported script, run by Rscript and through rpy2."""

import os
import subprocess

import numpy as np
import pytest

from gpformula import gp_select
from r_validation import bridge
from tests import samples

ODD_NAMES = {
    "a": 'it\'s "a"',
    "b": "back`tick\\",
    "c": "größe µ",
    "d": 'x"); stop("ran',
    "e": "if",
    "f": "two\nlines $X",
}
OPTIONS = [
    {},
    {"weights": "w"},
    {"estimator": "bisquare", "penalty": "p1", "tuning": 5.0},
    {"estimator": "hampel", "scale": "paper", "force_in": "g"},
    {"estimator": "hampel", "criterion": "rfpe"},
    {"estimator": "bisquare", "criterion": "rbic"},
    {"estimator": "mm", "weights": "w"},
    {"estimator": "mm", "criterion": "rbic"},
    {"estimator": "ols", "scale": 2.0, "penalty": lambda n, p, k: p**1.5},
    {"criterion": "aic", "weights": "w"},
    {"criterion": "cp", "max_terms": 2},
]


@pytest.fixture
def awkward():
    rng = np.random.default_rng(5)
    data = samples.mixed(rng, 120).assign(w=rng.uniform(0.5, 2, 120))
    data["y"] = np.exp(0.3 * data.a + 0.1 * data.c**2 + (data.f == "q") + 0.2 * rng.standard_t(3, 120))
    data["f"] = data.f.map({"p": "NA", "q": '=1+"é"', "r": "`r`\\"})
    data.loc[[3, 9], "a"], data.loc[20, "f"], data.loc[30, "w"] = np.nan, None, 0
    return data.rename(columns=ODD_NAMES)


def run_script(result, folder, **environment):
    script = result.to_r(folder / "my check é.R" if not environment else folder / "check.R")
    output = subprocess.run(
        ["Rscript", script], capture_output=True, text=True, check=True, env=os.environ | environment
    )
    return float(output.stdout.split()[-1])


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_awkward_data(awkward, options, tmp_path):
    result = gp_select("log(y) ~ . - w + poly(`größe µ`, 2) - `größe µ` + g:`if` + offset(w / 10)", awkward, **options)
    tolerance = 1e-4 if options.get("estimator") == "mm" else 1e-8
    assert run_script(result, tmp_path) < tolerance * result.table["score"].abs().max()
    check = result.check_r()
    assert check.ok, check
    assert len(check.table) > len(result.table) + 2 * len(result.params)


def test_any_locale(awkward, tmp_path):
    assert run_script(gp_select("y ~ .", awkward), tmp_path, LC_ALL="C") < 1e-7


@pytest.mark.parametrize(
    "formula",
    [
        "Price ~ Type * Origin + Luggage.room",
        "Price ~ 0 + Origin + AirBags + Weight",
        "Price ~ 0 + RPM",
        "I(RPM - 5300) ~ 0 + I(Length - 183)",
        "Price ~ 1",
        "Price ~ Origin / Weight + C(Type, Sum)",
        "Price ~ Weight:Length + Weight:Origin",
        "Price ~ Type:Origin + Weight",
        "np.log(Price) ~ halve(Weight) + cr(Horsepower, df=3) + bs(Luggage.room, df=4) + I(RPM > 5000)",
        "Price ~ bs(Horsepower, df=5) + scale(Weight) + I(Length**2 / 100) + Luggage.room",
    ],
)
def test_formulas(formula):
    def halve(x):
        return x / 2

    check = gp_select(formula, bridge.load("MASS::Cars93")).check_r()
    assert check.ok, check


def test_a_wrong_number_is_caught():
    result = gp_select("stack.loss ~ .", bridge.load("datasets::stackloss"))
    result.record.scores[1] *= 1 + 1e-5
    check = result.check_r()
    assert not check.ok and "NOT" in str(check)


def test_the_vignette(tmp_path, monkeypatch):
    from tests.documents import DOCUMENTS, run_examples

    monkeypatch.chdir(tmp_path)
    (path,) = [path for path in DOCUMENTS if path.name == "checking-in-r.md"]
    assert run_examples(path)["check"].ok
