"""R's numbers, for machines without R. `r_validation/freeze.py` writes them."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpformula import gp_select
from r_validation.comparing import SETTINGS, assert_fit, assert_ranking

CASES = json.loads((Path(__file__).parents[1] / "r_validation" / "frozen.json").read_text())["cases"]


def data_of(name):
    return pd.DataFrame(
        CASES[name]["data"] or import_module(f"statsmodels.datasets.{name}").load_pandas().data.to_dict()
    )


@pytest.mark.parametrize("backend", ["numba", "statsmodels"])
@pytest.mark.parametrize("name", CASES)
def test_frozen_lmrob(name, backend):
    """The tolerance is that of two random searches for one S-estimate."""
    expected = CASES[name]["lmrob"]
    full = gp_select(CASES[name]["formula"], data_of(name), estimator="mm", backend=backend).full
    np.testing.assert_allclose(full.scale, expected["scale"][0], rtol=1e-4)
    np.testing.assert_allclose(full.params, expected["coef"], rtol=1e-4)
    np.testing.assert_allclose(full.robust_weights, expected["weights"], atol=1e-4)


@pytest.mark.parametrize("backend", ["numba", "statsmodels"])
@pytest.mark.parametrize("name", CASES)
def test_frozen(name, backend, plain_huber):
    case, formula = CASES[name], CASES[name]["formula"]
    data = data_of(name)
    for estimator, expected in case["fits"].items():
        assert_fit(gp_select(formula, data, estimator=estimator, backend=backend).full, expected)
    weights = 1.0 + np.arange(len(data)) % 3
    assert_fit(gp_select(formula, data, weights=weights, backend=backend).full, case["weighted"])
    for column in SETTINGS:
        assert_ranking(formula, data, case["ranking"], column, backend=backend)
