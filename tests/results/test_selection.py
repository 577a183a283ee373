import _thread
import queue

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.robust import norms
from statsmodels.robust.robust_linear_model import RLM
from statsmodels.tools import add_constant

from gpformula import GpError, GpWarning, gp_select
from tests import oracle, samples


def test_members(stackloss):
    result = gp_select("stack.loss ~ Air.Flow + Water.Temp + Acid.Conc.", stackloss)
    assert result.selected == ("Air.Flow", "Water.Temp")
    assert result.formula == "stack.loss ~ Air.Flow + Water.Temp"
    assert list(result.table.columns) == ["terms", "p", "score", "delta"]
    np.testing.assert_allclose(result.table["delta"], result.table["score"] - result.table["score"][0], atol=1e-12)
    fit = result.best
    assert (fit.nobs, fit.df_resid, fit.converged, list(fit.outliers)) == (21, 18, True, [21, 4])
    np.testing.assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.params / fit.bse), 18))
    np.testing.assert_allclose(fit.conf_int(0.1)[1], fit.params + stats.t.ppf(0.95, 18) * fit.bse)
    assert list(result.tidy().columns) == ["term", "estimate", "std.error", "statistic", "p.value"]
    assert fit.glance().loc[0, ["sigma", "nobs", "n.outliers"]].tolist() == [fit.scale, 21, 2]
    rows = fit.augment()
    assert list(rows.columns[:3]) == ["stack.loss", *result.selected] and rows.index.equals(stackloss.index)
    np.testing.assert_allclose(rows[".fitted"] + rows[".resid"], stackloss["stack.loss"])
    assert list(rows.index[rows[".outlier"]]) == [4, 21]


@pytest.mark.parametrize("estimator", ["huber", "hampel", "mm", "ols"])
def test_statsmodels_fits_on_first_use_and_in_the_users_units(data, estimator, monkeypatch):
    calls, fit = [], RLM.fit
    monkeypatch.setattr(RLM, "fit", lambda self, **options: calls.append(1) or fit(self, **options))
    result = gp_select("y ~ .", data * 1e6, estimator=estimator)
    assert repr(result) and not calls
    best, rlm = result.best, result.best.rlm
    assert len(calls) == 1
    for name in ("params", "bse", "resid", "fittedvalues"):
        pd.testing.assert_series_equal(getattr(rlm, name), getattr(best, name), rtol=1e-9)
    np.testing.assert_allclose(rlm.weights, best.robust_weights, atol=1e-9)
    assert rlm.scale == best.scale and "x1" in str(rlm.summary())


@pytest.mark.parametrize("estimator", ["huber", "bisquare", "hampel", "mm"])
def test_rlm_equals_an_independent_rlm_fit(data, estimator):
    ours = gp_select("y ~ .", data, estimator=estimator).full.rlm
    norm = {"huber": norms.HuberT(), "bisquare": norms.TukeyBiweight(), "hampel": norms.Hampel()}
    model = RLM(data.y, add_constant(data.drop(columns="y")), norm.get(estimator, norms.TukeyBiweight(4.685061)))
    settings = {"conv": "coefs", "tol": 1e-13, "maxiter": 1000}
    if estimator == "mm":  # statsmodels has only the M-step, so it is given the scale.
        theirs = model.fit(start_scale=ours.scale, update_scale=False, **settings)
    else:
        theirs = model.fit(scale_est=lambda _, resid: np.median(np.abs(resid)) / 0.6745, **settings)
    for name in ("params", "scale", "resid", "weights"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-9)


def test_results_are_immutable(data):
    result = gp_select("y ~ .", data)
    for owner, name in [(result, "selected"), (result, "best"), (result.best, "scale"), (result.search, "optimal")]:
        with pytest.raises(AttributeError):
            setattr(owner, name, None)
    params, table = result.params, result.table
    params.iloc[:], table["score"] = 0, 0
    assert result.params.all() and result.table["score"].all()


def test_the_empty_models(data):
    noise = data.assign(y=data.y - 1 - 2 * data.x1 + 1.5 * data.x3)
    assert gp_select("y ~ .", noise).formula == "y ~ 1"
    result = gp_select("y ~ 0 + .", noise)
    assert (result.formula, result.selected, len(result.params)) == ("y ~ 0", (), 0)
    assert (result.predict(noise, "prediction")["fit"] == 0).all() and "No coefficients" in str(result.summary())


def test_predict(mixed):
    result = gp_select("y ~ scale(a) + I(b - b.mean()) + f + c", mixed)
    assert result.selected == ("scale(a)", "I(b - b.mean())", "f")
    new = mixed.loc[[9, 2, 5, 7], ["f", "b", "a"]].set_axis(list("wxyy"))
    expected = result.best.fittedvalues[[9, 2, 5, 7]].set_axis(new.index)
    pd.testing.assert_series_equal(result.predict(new), expected)
    gaps = new.assign(c=np.nan, a=new.a.mask(new.index == "w"), f=new.f.mask(new.index == "x"))
    pd.testing.assert_series_equal(result.predict(gaps), expected.where(new.index == "y"))
    assert result.predict(new.assign(f=None)).isna().all() and result.predict(new.head(0), "confidence").empty
    assert result.predict(new.iloc[0].to_dict())[0] == pytest.approx(expected["w"])
    assert result.predict(new.iloc[0])["w"] == pytest.approx(expected["w"])
    for change, message in [
        ({"f": "zz"}, "level 'zz'.*p, q, r"),
        ({"a": "1"}, "held numbers"),
        ({"b": np.inf}, "infinite"),
    ]:
        with pytest.raises(GpError, match=message):
            result.predict(new.assign(**change))
    with pytest.raises(GpError, match="needs the column 'a'"):
        result.predict(new.drop(columns="a"))


@pytest.mark.parametrize("estimator", ["huber", "mm"])
def test_intervals_cover(estimator):
    covered = []
    for seed in range(300):
        data = samples.linear(seed, 123, 3).iloc[3:]
        new = data.tail(20)
        fit = gp_select("y ~ .", data.head(100), estimator=estimator, n_best=1).full
        mean, (line, row) = (
            1 + 2 * new.x1 - 1.5 * new.x3,
            (fit.predict(new, kind) for kind in ("confidence", "prediction")),
        )
        covered.append([mean.between(line.lwr, line.upr).mean(), new.y.between(row.lwr, row.upr).mean()])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.025)


def test_a_weighted_prediction_interval_needs_weights(data):
    result = gp_select("y ~ .", data.assign(w=4.0), weights="w")
    with pytest.raises(GpError, match="weights="):
        result.predict(data, "prediction")
    pd.testing.assert_frame_equal(
        result.predict(data, "prediction", weights=4), gp_select("y ~ .", data).predict(data, "prediction")
    )


def test_compare(mixed):
    terms = ["a", "b", "c", "d", "f", "a:f"]
    table = gp_select(samples.formula_of(terms), mixed, force_in="d").compare()
    assert list(table.index) == ["gp", "aic", "aicc", "bic", "cp", "rfpe", "rbic"]
    for name in table.index.drop("aicc"):
        oracle.assert_table(table.loc[[name]], oracle.brute_force(mixed, terms, criterion=name, force_in=["d"])[:1])
    with pytest.warns(GpWarning, match="Skipped rfpe and rbic"):
        assert len(gp_select("y ~ .", samples.linear(0, 200, 30)).compare()) == 5


def test_context_gives_a_wrapper_its_callers_names(data):
    def wrapper(formula, names):
        return gp_select(formula, data, context=names)

    assert wrapper("y ~ twice(x1)", {"twice": lambda x: 2 * x}).params.iloc[1] == pytest.approx(
        gp_select("y ~ x1", data).params["x1"] / 2
    )
    with pytest.raises(GpError, match="no function 'wrapper'"):
        wrapper("y ~ wrapper(x1)", {})
    with pytest.raises(GpError, match="context must be a dict"):
        wrapper("y ~ x1", 3)


def test_a_call_with_no_python_caller(data):
    """A bare thread that runs only C code stands in for R."""
    found = queue.SimpleQueue()
    calls = map(found.put, map(gp_select, ["y ~ ."], [data]))
    _thread.start_new_thread(list, (calls,))
    assert found.get(timeout=60).selected == ("x1", "x3")


def test_rlm_says_what_was_done(data):
    text = " ".join(str(gp_select("y ~ .", data, estimator="mm").best.rlm.summary()).split())
    assert "Scale Est.: S-estimate" in text and "Converged: True" in text and "Iterations" not in text
