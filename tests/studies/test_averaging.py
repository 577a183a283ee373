import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpformula import GpError, GpWarning, gp_select
from tests import samples

OPTIONS = [
    {},
    {"criterion": "aicc", "cov": "classical"},
    {"criterion": "aicc", "cov": "classical", "weights": "w"},
    {"criterion": "bic", "cov": "sandwich"},
    {"cov": "sandwich", "weights": "w"},
    {"cluster": "site"},
    {"estimator": "mm"},
    {"estimator": "bisquare", "criterion": "rbic"},
    {"criterion": "rfpe"},
    {"criterion": "cp", "cov": "classical"},
]


def assert_is_mean_of_refits(result, delta, new):
    """`result` lists every subset."""
    average, table = result.average(delta), result.table
    table = table[table.delta <= (np.inf if delta is None else delta)]
    weights = np.exp(-table.delta.to_numpy() / 2) / np.exp(-table.delta / 2).sum()
    assert average.complete and list(average.models.terms) == list(table.terms)
    np.testing.assert_allclose(average.models[["score", "weight"]], np.c_[table.score, weights], atol=1e-8)
    for term, share in average.importance.items():
        assert share == pytest.approx(weights @ [term in terms for terms in table.terms], abs=1e-8)

    fits = [result.refit(terms) for terms in table.terms]
    params, errors = (pd.DataFrame([getattr(fit, name) for fit in fits]) for name in ("params", "bse"))
    assert set(params) == set(average.params.index)
    params, errors = params[average.params.index], errors[average.params.index]
    mean = weights @ params.fillna(0)
    gaps = params.fillna(0) - mean
    close = {"rtol": 1e-6, "atol": 1e-9}
    np.testing.assert_allclose(average.params, mean, **close)
    np.testing.assert_allclose(average.bse, np.sqrt(weights @ (errors.fillna(0) ** 2 + gaps**2)), **close)
    quantiles = stats.t.ppf(0.95, [[fit.solution.df_tests] for fit in fits])
    margin = np.sqrt(weights @ ((errors.fillna(0) * quantiles) ** 2 + (gaps * stats.norm.ppf(0.95)) ** 2))
    np.testing.assert_allclose(average.conf_int(0.1), np.c_[mean - margin, mean + margin], **close)
    np.testing.assert_allclose(average.predict(new), weights @ [fit.predict(new) for fit in fits], **close)

    shares, conditional = weights @ params.notna(), average.tidy(conditional=True)
    variances = weights @ (errors**2 + (params - mean / shares) ** 2).fillna(0) / shares
    np.testing.assert_allclose(conditional[["estimate", "std.error"]], np.c_[mean / shares, variances**0.5], **close)
    return average


@pytest.mark.parametrize("seed", range(30))
def test_an_average_is_the_weighted_mean_of_its_fits(seed):
    rng = np.random.default_rng(seed)
    data = samples.mixed(rng, 150).assign(w=rng.uniform(0.5, 2, 150), site=np.arange(150) % 25)
    formula = samples.formula_of(samples.random_terms(rng, 5), seed % 4 > 0)
    result = gp_select(formula, data, n_best=None, **OPTIONS[seed % len(OPTIONS)])
    assert_is_mean_of_refits(result, [None, 10, 25][seed % 3], data.head(9))


@pytest.mark.parametrize("options", OPTIONS[:2])
def test_aliases_offsets_and_rows_that_are_set_aside_or_lone(mixed, options):
    data = mixed.assign(total=mixed.a + mixed.b)
    data.loc[3, "c"], data.loc[7, "f"] = 500, "lone"
    data["y"] += mixed.c
    result = gp_select("y ~ a + b + total + c + f + offset(d)", data, n_best=None, **options)
    assert list(result.set_aside) == ([] if options else [3])
    average = assert_is_mean_of_refits(result, 30, data.head(9))
    pd.testing.assert_series_equal(average.predict(), average.predict(data))


def test_a_confidence_interval_has_the_spread_within_and_between_models(data):
    result, new = gp_select("y ~ .", data), data.tail(4)
    average = result.average()
    fits = [result.refit(terms) for terms in average.models.terms]
    parts = [fit.predict(new, "confidence") for fit in fits]
    errors = np.array([part.upr - part.fit for part in parts]) / stats.t.ppf(0.975, [[fit.df_resid] for fit in fits])
    found, weights = average.predict(new, "confidence"), average.models.weight.to_numpy()
    variances = weights @ (errors**2 + np.array([part.fit - found.fit for part in parts]) ** 2)
    np.testing.assert_allclose(found.upr - found.fit, stats.t.ppf(0.975, fits[0].df_resid) * variances**0.5, rtol=1e-6)


def test_the_bounded_search_finds_the_whole_set():
    data = samples.linear(3, 100, 11)
    listed = gp_select("y ~ .", data, criterion="aicc", n_best=None).table
    average = gp_select("y ~ .", data, criterion="aicc").average(6)
    assert list(average.models.terms) == list(listed.terms[listed.delta <= 6])


def test_a_cut_set_says_so(data):
    result = gp_select("y ~ .", data)
    with pytest.warns(GpWarning, match="cut at the best 4 models"):
        average = result.average(None, max_models=4)
    assert not average.complete and "cut at the best 4" in str(average)
    assert list(average.models.terms) == list(result.table.terms[:4])
    assert result.average(None, max_models=32).complete


@pytest.mark.filterwarnings("ignore::gpformula.GpWarning")
def test_without_time_the_average_is_that_of_the_models_that_it_lists():
    result = gp_select("y ~ .", samples.linear(0, 100, 12), time_limit=0)
    average = result.average()
    assert not average.complete and "time_limit" in str(average)
    fits = pd.DataFrame([result.refit(terms).params for terms in average.models.terms]).fillna(0)
    np.testing.assert_allclose(average.params, average.models.weight.to_numpy() @ fits[average.params.index])


def test_exact_empty_and_extreme_fits(data):
    with pytest.warns(GpWarning, match="is exact"):
        exact = gp_select("y ~ .", data.assign(y=2 * data.x1)).average()
    assert exact.params.to_dict() == pytest.approx({"Intercept": 0, "x1": 2}) and "is exact" in str(exact)
    assert "No coefficients" in str(gp_select("y ~ 0 + x4", data).average(0))
    assert list(gp_select("y ~ 1", data, criterion="aicc").average().params) == pytest.approx([data.y.mean()])
    plain, tiny = (gp_select("y ~ .", data.assign(x1=data.x1 * unit)).average() for unit in (1, 1e-200))
    assert tiny.bse.x1 == pytest.approx(plain.bse.x1 * 1e200)


def test_a_pickle_keeps_the_numbers(mixed):
    average = gp_select("y ~ a * f + b + c", mixed).average()
    again = pickle.loads(pickle.dumps(average))
    assert str(again) == str(average)
    pd.testing.assert_frame_equal(again.predict(mixed, "confidence"), average.predict(mixed, "confidence"))


def test_a_reopened_average_takes_the_users_function_again(data):
    context = {"twice": lambda x: 2 * x}
    average = gp_select("y ~ twice(x1) + x2", data, context=context).average()
    again = pickle.loads(pickle.dumps(average)).with_context(context)
    pd.testing.assert_series_equal(again.predict(data), average.predict(data))


@pytest.mark.parametrize("arguments", [{"delta": -1}, {"delta": "4"}, {"max_models": 0}, {"max_models": 10**9}])
def test_bad_arguments(data, arguments):
    with pytest.raises(GpError, match=next(iter(arguments))):
        gp_select("y ~ .", data).average(**arguments)


@pytest.mark.parametrize("options", [*OPTIONS, {"force_in": "c", "never_together": [["a", "d"]], "max_terms": 4}])
def test_by_size_has_the_best_of_each_size(mixed, options):
    data = mixed.assign(w=np.linspace(1, 2, 120), site=np.arange(120) % 25)
    result = gp_select("y ~ a * f + b + c + d + g", data, n_best=None, **options)
    expected = result.table.groupby(result.table.terms.map(len).rename("n_terms")).first().assign(optimal=True)
    pd.testing.assert_frame_equal(result.by_size(), expected, atol=1e-8)


def test_a_wide_design_says_that_only_its_working_set_counts():
    result = gp_select("y ~ .", samples.linear(0, 100, 300), n_best=50)
    average, phrase = result.average(), f"{len(result.search.scope)} of 300 terms"
    assert phrase in str(average) and set(average.importance.index) == set(result.search.scope)
    assert list(average.models.terms) == list(result.table.terms[result.table.delta <= 10])
    fits = pd.DataFrame([result.refit(terms).params for terms in average.models.terms]).fillna(0)
    np.testing.assert_allclose(average.params, average.models.weight.to_numpy() @ fits[average.params.index])
    sizes = result.by_size()
    assert sizes.terms[2] == ("x1", "x3") and phrase in sizes.among[2]
