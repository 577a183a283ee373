"""What a library would refuse in its own words gives a result or a GpError."""

import threading

import joblib
import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, gp_select, gp_simulate
from tests.results.exchange import frame

DATA = frame()


def test_tuning_as_an_array_with_no_axis():
    found, expected = (gp_select("y ~ a + b", DATA, tuning=tuning).params for tuning in (np.array(1.5), 1.5))
    pd.testing.assert_series_equal(found, expected)


@pytest.mark.parametrize(("column", "unit"), [("y", 1e300), ("y", 1e-300), ("a", 1e200), ("a", 1e-200)])
def test_rlm_refuses_variances_that_a_float_cannot_hold(column, unit):
    fit = gp_select("y ~ a + b", DATA.assign(**{column: DATA[column] * unit})).full
    np.testing.assert_allclose(fit.tvalues, gp_select("y ~ a + b", DATA).full.tvalues, rtol=1e-6)
    with pytest.raises(GpError, match="Rescale"):
        _ = fit.rlm


@pytest.mark.parametrize("unit", [1e140, 1e-140])
def test_rlm_holds_all_others(unit):
    fit = gp_select("y ~ a + b", DATA.assign(y=DATA.y * unit)).full
    np.testing.assert_allclose(fit.rlm.bse, fit.bse)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_multiprocessing_back_end_gives_the_same_numbers():
    result = gp_select("y ~ a + b + c", DATA, penalty=lambda n, p, k: 4 * p)

    def run(n_jobs):
        boot = result.bootstrap(6, seed=0, n_jobs=n_jobs)
        return boot.replicates, gp_simulate([1, 1, 0], n=30, n_reps=4, seed=0, n_jobs=n_jobs)

    with joblib.parallel_config("multiprocessing"):
        found = run(2)
    for one, expected in zip(found, run(1), strict=True):
        pd.testing.assert_frame_equal(one, expected)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_a_penalty_that_cannot_go_to_a_worker(backend):
    lock = threading.Lock()
    result = gp_select("y ~ a + b", DATA, penalty=lambda n, p, k: lock and 4 * p)
    with joblib.parallel_config(backend), pytest.raises(GpError, match="n_jobs=1"):
        result.bootstrap(2, n_jobs=2)


def test_arrays_where_one_value_belongs():
    result = gp_select("y ~ a + b", DATA)
    with pytest.raises(GpError, match="progress="):
        result.bootstrap(2, progress=np.array([1, 2]))
    with pytest.raises(GpError, match="names of terms"):
        result.refit(np.array(1.5))
