"""MM against robustbase::lmrob, and the leverage notice on the classic data sets."""

import numpy as np
import pytest

from gpformula import gp_select
from r_validation import bridge

REAL = {
    "datasets::stackloss": "stack.loss ~ .",
    "robustbase::hbk": "Y ~ .",
    "robustbase::wood": "y ~ .",
    "robustbase::starsCYG": "log.light ~ log.Te",
    "robustbase::coleman": "Y ~ .",
    "robustbase::salinity": "Y ~ .",
    "robustbase::aircraft": "Y ~ .",
    "robustbase::delivery": "delTime ~ .",
    "robustbase::milk": "X8 ~ .",
    "robustbase::NOxEmissions": "LNOx ~ LNOxEm + sqrtWS",
    "MASS::Boston": "medv ~ .",
    "robustbase::education": "Y ~ factor(Region) + X1 + X2 + X3",
    "MASS::Cars93": "log(Price) ~ Type + Weight + Origin * log(Horsepower)",
    "datasets::iris": "Sepal.Length ~ .",
}


@pytest.mark.parametrize("name", REAL)
def test_mm_agrees_with_lmrob_or_finds_a_smaller_scale(name):
    data = bridge.load(name)
    expected, full = bridge.call("describe_lmrob", REAL[name], data), gp_select(REAL[name], data, estimator="mm").full
    assert full.scale <= expected["scale"][0] * (1 + 1e-4)
    if full.scale >= expected["scale"][0] * (1 - 1e-4):
        np.testing.assert_allclose(full.params, expected["coef"], rtol=1e-4)
        np.testing.assert_allclose(full.robust_weights, expected["weights"], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "selected", "bad_rows"),
    [
        ("robustbase::hbk", (), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10"),
        ("robustbase::wood", ("x1", "x3", "x4", "x5"), "4, 6, 8, 19"),
    ],
)
def test_the_classic_leverage_examples(name, selected, bad_rows):
    data = bridge.load(name)
    assert gp_select(REAL[name], data, estimator="mm").selected == selected
    summary = " ".join(str(gp_select(REAL[name], data).summary()).split())
    assert f"Bad leverage is misleading this fit: rows {bad_rows} (" in summary and 'estimator="mm"' in summary
