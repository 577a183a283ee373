"""MM against robustbase::lmrob."""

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
