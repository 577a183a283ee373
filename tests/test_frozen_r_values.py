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


@pytest.mark.parametrize("backend", ["numba", "statsmodels"])
@pytest.mark.parametrize("name", CASES)
def test_frozen(name, backend):
    case, formula = CASES[name], CASES[name]["formula"]
    data = pd.DataFrame(case["data"] or import_module(f"statsmodels.datasets.{name}").load_pandas().data.to_dict())
    for estimator, expected in case["fits"].items():
        assert_fit(gp_select(formula, data, estimator=estimator, backend=backend).full, expected)
    weights = 1.0 + np.arange(len(data)) % 3
    assert_fit(gp_select(formula, data, weights=weights, backend=backend).full, case["weighted"])
    for column in SETTINGS:
        assert_ranking(formula, data, case["ranking"], column, backend=backend)
