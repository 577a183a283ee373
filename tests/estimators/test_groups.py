"""A forced factor of many levels is absorbed. The same factor as plain columns is the oracle."""

import pickle

import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, gp_select
from gpformula.design import absorbing
from gpformula.options import PLOT_KINDS
from tests import oracle

FORMULA = "y ~ a + b + c + f + person + age"


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    people = np.r_[np.arange(770) % 110, 110, 111]
    data = pd.DataFrame(rng.standard_normal((772, 3)), columns=list("abc")).assign(person=[f"p{i}" for i in people])
    effects = 3 * rng.standard_normal(112)[people]
    data = data.assign(a=data.a + effects, f=rng.choice(list("pqr"), 772), age=0.1 * people, w=rng.uniform(1, 2, 772))
    return data.assign(y=effects + data.a + (data.f == "q") + rng.standard_t(4, 772))


def both(monkeypatch, data, **options):
    ours = gp_select(FORMULA, data, force_in="person", **options)
    with monkeypatch.context() as patch:
        patch.setattr(absorbing, "FEWEST_LEVELS", 1000)
        return ours, gp_select(FORMULA + " - age", data, force_in="person", **options)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("estimator", ["auto", "huber", "ols"])
def test_the_fit_is_that_of_the_dummies(panel, monkeypatch, estimator, weights):
    panel.loc[5, "a"] = 300
    ours, dense = both(monkeypatch, panel, estimator=estimator, cov="classical", weights=weights)
    assert ours.selected == dense.selected and list(ours.set_aside) == list(dense.set_aside) == [5] * (
        estimator == "auto"
    )
    for name in ("params", "bse", "fittedvalues", "robust_weights"):
        pd.testing.assert_series_equal(getattr(ours.best, name), getattr(dense.best, name), atol=1e-7)
    pd.testing.assert_frame_equal(ours.predict(panel, "confidence"), dense.predict(panel, "confidence"), atol=1e-7)
    assert ours.best.df_resid == dense.best.df_resid and list(ours.left_out.index) == ["age"]
    assert ours.table["p"][0] == dense.table["p"][0]


@pytest.mark.parametrize("options", [{"estimator": "ols"}, {"criterion": "bic"}, {"criterion": "cp", "max_terms": 2}])
def test_least_squares_equals_brute_force(panel, options):
    table = gp_select(FORMULA, panel, force_in="person", cov="classical", **options).table
    oracle.assert_table(table, oracle.brute_force(panel, [*"abcf", "person"], force_in=["person"], **options)[:5])


@pytest.mark.parametrize("options", [{"cov": "sandwich"}, {"cluster": "person", "estimator": "ols"}])
def test_the_slopes_have_the_same_sandwich(panel, monkeypatch, options):
    ours, dense = both(monkeypatch, panel.head(770), **options)
    slopes = ["a", "f[T.q]", "f[T.r]"]
    np.testing.assert_allclose(ours.best.bse[slopes], dense.best.bse[slopes], rtol=1e-6)


def test_it_takes_one_line_and_all_else_works(panel):
    result = gp_select(FORMULA, panel, force_in="person", exposure="b")
    text = str(result.summary())
    assert "Fixed effects: person, 112 levels" in text and "[T.p1" not in text and len(text.splitlines()) < 45
    assert str(pickle.loads(pickle.dumps(result)).summary()) == text
    assert all("person" in terms for terms in [*result.by_size()["terms"], *result.average().models["terms"]])
    assert all(result.plot(kind).has_data() for kind in PLOT_KINDS)
    boot = gp_select(FORMULA, panel, force_in="person", cluster="person").bootstrap(20, seed=0)
    assert boot.inclusion[["a", "person"]].min() == 1 and boot.conf_int().loc["a", 0] < 1 < boot.conf_int().loc["a", 1]
    with pytest.raises(GpError, match="own predict"):
        boot.predict(panel)
