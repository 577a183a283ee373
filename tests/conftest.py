import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from statsmodels.datasets import stackloss as stackloss_data

from gpformula import gp_select
from tests import samples

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def stackloss():
    """With R's names and row numbers."""
    data = stackloss_data.load_pandas().data
    data.columns = ["stack.loss", "Air.Flow", "Water.Temp", "Acid.Conc."]
    return data.set_axis(range(1, 22))


@pytest.fixture
def data():
    return samples.linear(1)


@pytest.fixture
def mixed():
    """y depends on a, b and f."""
    rng = np.random.default_rng(2)
    frame = samples.mixed(rng, 120)
    return frame.assign(y=2 * frame.a - 2 * frame.b + 4 * (frame.f == "q") + rng.standard_t(4, 120))


@pytest.fixture
def plain_huber(monkeypatch):
    """Make `rlm` on every row, with the classical covariance, gp_select's default, as it is the oracle's."""
    defaults = gp_select.__wrapped__.__kwdefaults__
    monkeypatch.setitem(defaults, "estimator", "huber")
    monkeypatch.setitem(defaults, "cov", "classical")
