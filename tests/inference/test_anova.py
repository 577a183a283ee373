import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from gpformula import gp_select
from tests import samples


def least_squares(terms, intercept, data):
    """The residual sum of squares and the rank, from a dummy for every cell of every term."""
    columns = [np.ones((len(data), int(intercept)))]
    for term in terms:
        block = np.ones((len(data), 1))
        for name in term.split(":"):
            part = pd.get_dummies(data[[name]]).to_numpy(float)
            block = (block[:, :, None] * part[:, None]).reshape(len(data), -1)
        columns.append(block)
    x, y = np.hstack(columns) * data[["w"]].to_numpy() ** 0.5, data.y * data.w**0.5
    coefficients, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
    return np.sum((y - x @ coefficients) ** 2), rank


@pytest.mark.parametrize("seed", range(25))
def test_least_squares_gives_type_two_sums_of_squares(seed):
    rng = np.random.default_rng(seed)
    data, intercept = samples.mixed(rng, 150).assign(w=rng.uniform(0.5, 2, 150)), seed % 4 > 0
    formula = samples.formula_of(samples.random_terms(rng, 6), intercept)
    if seed % 5 == 0:  # An empty cell, and a total beside its parts.
        data, formula = data[(data.f != "q") | (data.g != "v")].assign(c=data.a + data.b), "y ~ f * g + a + b + c + d"
        intercept = True
    fit = gp_select(formula, data, estimator="ols", cov="classical", weights="w").full
    rss, rank = least_squares(fit.terms, intercept, data)
    for term, row in fit.anova().iterrows():
        others = [other for other in fit.terms if not set(term.split(":")) <= set(other.split(":"))]
        (small, fewer), (large, more) = (least_squares(terms, intercept, data) for terms in (others, [*others, term]))
        statistic = (small - large) / (more - fewer) / (rss / (len(data) - rank)) if more > fewer else np.nan
        expected = [more - fewer, len(data) - rank, statistic, stats.f.sf(statistic, more - fewer, len(data) - rank)]
        assert list(row) == pytest.approx(expected, rel=1e-6, nan_ok=True)


@pytest.mark.parametrize("options", [{}, {"cov": "sandwich"}, {"cluster": "site"}, {"estimator": "mm"}])
def test_it_uses_the_fits_covariance_whatever_the_baseline_or_origin(mixed, options):
    data, formula = mixed.assign(site=np.arange(120) % 30), "y ~ a * f + b + f * g"
    data.loc[5, "b"] = 300
    fit = gp_select(formula, data, **options).full
    table, names = fit.anova(), ["a:f[T.q]", "a:f[T.r]"]
    wald = fit.params[names] @ np.linalg.solve(fit.cov_params().loc[names, names], fit.params[names])
    assert table.statistic["a:f"] == pytest.approx(wald / 2)
    assert table["p.value"]["b"] == pytest.approx(fit.pvalues["b"])
    moved = data.assign(f=pd.Categorical(data.f, list("rpq")), a=1000 * data.a + 5000)
    pd.testing.assert_frame_equal(gp_select(formula, moved, **options).full.anova(), table, rtol=1e-4)


def test_what_cannot_be_tested_is_missing(mixed):
    data = mixed.assign(many=(np.arange(120) % 8).astype(str), site=np.arange(120) // 30)
    result = gp_select("y ~ a + factor(many)", data, cluster="site")
    assert result.full.anova().statistic.isna().tolist() == [False, True]
    assert result.refit([]).anova().empty


@pytest.mark.parametrize("formula", ["y ~ a + f", "y ~ 0 + a + b", "y ~ 1"])
def test_r_squared_of_least_squares_is_the_usual_one(mixed, formula):
    data = mixed.assign(w=np.linspace(1, 9, 120))
    row, expected = (
        gp_select(formula, data, criterion="aic", weights="w").full.glance(),
        smf.wls(formula, data, weights=data.w).fit(),
    )
    assert [row["r.squared"][0], row["adj.r.squared"][0]] == pytest.approx(
        [expected.rsquared, expected.rsquared_adj], abs=1e-12
    )


def test_robust_r_squared_estimates_the_clean_share_despite_outliers():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.standard_normal(20_000)})
    data["y"] = data.x + rng.standard_normal(20_000)
    data.loc[:20, "y"], data.loc[21, "x"] = 1e9, 1e6
    assert gp_select("y ~ x", data).best.glance()["r.squared"][0] == pytest.approx(0.5, abs=0.015)
