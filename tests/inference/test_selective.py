import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

from gpformula import GpWarning, gp_select
from gpformula.inference.truncated import Truncation
from tests import samples


def orthogonal(statistics, n=64):
    """Orthogonal columns whose least-squares t statistics are these, with a residual standard error of 1."""
    columns, m = linalg.hadamard(n)[1:] * 1.0, len(statistics)
    y = np.array(statistics) @ columns[:m] / np.sqrt(n) + columns[-1] * np.sqrt((n - m - 1) / n)
    return pd.DataFrame(columns[:m].T).add_prefix("x").assign(y=y)


def assert_coherent(result):
    """No NaN, never surer than the plain figures, and 0 is a limit of the interval at the level of the p-value."""
    pvalues, limits, plain = result.pvalues, result.conf_int(), result.best.conf_int()
    assert pvalues.between(result.best.pvalues * (1 - 1e-9), 1).all() and np.isfinite(limits).all().all()
    slack = 1e-9 * result.best.bse
    assert (limits[0] <= plain[0] + slack).all() and (plain[1] - slack <= limits[1]).all()
    for name, p in pvalues[pvalues.between(1e-30, 0.98)].head(4).items():
        for alpha, holds_zero in ((p * 0.99, True), (p * 1.01, False)):
            low, high = result.conf_int(alpha).loc[name]
            assert (low <= 0 <= high) == holds_zero


def test_orthogonal_terms_follow_t_beyond_the_threshold():
    statistics, df = np.array([2.6, -3.5, 9.0]), 60
    result = gp_select("y ~ .", orthogonal(statistics), estimator="ols", cov="classical")
    threshold = np.sqrt(np.log(64) + np.log(3))
    t = stats.t(df)
    np.testing.assert_allclose(result.pvalues[1:], t.sf(abs(statistics)) / t.sf(threshold), rtol=1e-7)
    mean = result.conf_int().loc["x0", 0] * 8
    assert t.sf(2.6 - mean) / (t.sf(threshold - mean) + t.cdf(-threshold - mean)) == pytest.approx(0.025)
    np.testing.assert_allclose(result.conf_int().loc["x2"], result.best.conf_int().loc["x2"], rtol=1e-5)


def test_far_tails_keep_their_digits():
    statistics = np.array([30.0, -30.0, 1e3, 1e200])
    starts, ends = np.array([[-1.0, -np.inf, -1.0, -1.0], [np.inf, 1.0, np.inf, np.inf]])[..., None]
    truncation = Truncation(statistics, 1000, starts, ends, np.full(4, 29.0))
    expected = 2 * np.exp(stats.t.logsf(30, 1000) - stats.t.logsf(29, 1000))
    np.testing.assert_allclose(truncation.pvalues(statistics), [expected, expected, 0, 0], rtol=1e-9)


def test_a_close_drop_is_judged_by_its_real_score():
    """With one candidate, the gain is its price plus the table's delta, and goes as the square of t."""
    result = gp_select("y ~ x1", samples.linear(0, 40, 1, beta=[0.55]), criterion="rbic", cov="classical")
    truncation, delta = result.coefficients.truncation, result.table.delta.iloc[1]
    assert result.selected == ("x1",) and delta < 8
    edge, t = truncation.starts[1, 1], truncation.statistics[1]
    assert (t / (t + edge)) ** 2 == pytest.approx(1 + delta / np.log(40))


def test_a_close_call_between_other_terms_leaves_a_strong_term_significant():
    data = orthogonal([12, np.sqrt(np.log(64) + np.log(2)) + 1e-6])
    result = gp_select("y ~ .", data.assign(x1=data.x1 - data.x0), estimator="ols", cov="classical")
    assert result.pvalues["x1"] > 0.99 and result.pvalues["x0"] < 1e-8
    assert np.ptp(result.conf_int().loc["x0"]) < 1.2 * np.ptp(result.best.conf_int().loc["x0"])


@pytest.mark.parametrize(
    "options",
    [{"penalty": "p1"}, {"criterion": "aic", "cov": "sandwich"}, {"penalty": "p1", "cluster": np.arange(150) % 25}],
)
def test_selected_noise_is_seldom_significant(options):
    ours, plain = [], []
    for seed in range(120):
        result = gp_select("y ~ .", samples.linear(seed, 153, 12, beta=[0]).iloc[3:], n_best=1, **options)
        ours += [*result.pvalues[1:]]
        plain += [*result.best.pvalues[1:]]
    assert np.mean(np.array(plain) < 0.05) > 0.2 and 0.01 < np.mean(np.array(ours) < 0.05) < 0.1


OPTIONS = [
    *({"criterion": name} for name in ("aic", "aicc", "bic", "cp", "rfpe", "rbic")),
    *({"estimator": name} for name in ("mm", "bisquare", "hampel", "ols")),
    {"estimator": "mm", "cov": "sandwich"},
    {"cluster": np.arange(120) % 4},
    {"weights": np.linspace(0.1, 5, 120)},
    {"scale": "paper"},
    {"force_in": "c + g"},
    {"exposure": "f"},
    {"max_terms": 1},
    {"never_together": ["a", "b"]},
    {"time_limit": 0},
]


@pytest.mark.filterwarnings("ignore::gpformula.GpWarning")
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
@pytest.mark.parametrize("response", ["y", "I(y > 1)"])
def test_every_method_on_awkward_data(mixed, options, response):
    mixed.loc[5, "f"], mixed.loc[7, "a"] = "lone", 80
    formula = f"{response} ~ a * g + b + c + I(b + c) + f + d + e"
    result = gp_select(formula, mixed, **options)
    assert_coherent(result)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(result)).pvalues, result.pvalues, rtol=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_random_formulas(seed):
    data, terms, intercept, options = samples.random_problem(seed)
    with warnings.catch_warnings(action="ignore", category=GpWarning):
        assert_coherent(gp_select(samples.formula_of(terms, intercept), data, **options))


@pytest.mark.parametrize("cov", ["classical", "sandwich"])
def test_units_and_order_do_not_matter(cov):
    data = samples.linear(3, 100, 6, 0.6, beta=[0.5, 0, 0.45, 0.4])
    result = gp_select("y ~ .", data, cov=cov)
    other = gp_select("y ~ .", (data * [1e80, 1, 1e-80, 1, 1, 1, 1e-40]).iloc[::-1, ::-1], cov=cov)
    assert (result.pvalues > 3 * result.best.pvalues).any()
    np.testing.assert_allclose(other.pvalues[result.pvalues.index], result.pvalues, rtol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_a_forced_terms_interval_holds_the_full_models(seed):
    result = gp_select("y ~ .", samples.linear(seed, 100, 5, 0.8, beta=[0, 0.25]), force_in="x1")
    ours, full = (source.conf_int().loc["x1"] for source in (result, result.full))
    assert ours[0] <= full[0] + 1e-9 and full[1] - 1e-9 <= ours[1]
    assert_coherent(result)


def test_a_dropped_interaction_does_not_move_a_forced_term_to_the_year_0(data):
    result = gp_select("y ~ x1 * year + x3", data.assign(year=2000 + data.x5), force_in="x1")
    assert result.selected == ("x1", "x3") and result.pvalues["x1"] < 1e-10


def test_an_exact_fit_keeps_the_plain_figures(data):
    with pytest.warns(GpWarning, match="exact"):
        result = gp_select("y ~ .", data.assign(y=1 + data.x2))
    pd.testing.assert_frame_equal(result.tidy(True), result.best.tidy(True))


@pytest.mark.parametrize("options", [{}, {"force_in": "x2"}, {"cov": "sandwich"}, {"estimator": "mm"}])
def test_a_wide_design(options):
    result = gp_select("y ~ .", samples.linear(0, 100, 400, beta=[2, 0, 0, 0, 0.7]), **options)
    assert result.pvalues["x1"] < 1e-10
    assert_coherent(result)
