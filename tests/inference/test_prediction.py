import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from gpformula import GpWarning, gp_select


@pytest.mark.parametrize("errors", [stats.norm(), stats.t(2), stats.lognorm(1)], ids=["normal", "t2", "lognormal"])
@pytest.mark.parametrize(("n", "m", "most"), [(20, 2, 0.995), (100, 20, 0.975)])
def test_new_rows_are_covered(errors, n, m, most):
    """The chances come from the errors' own distribution function."""
    rng, tails = np.random.default_rng(n), []
    for _ in range(80):
        data = pd.DataFrame(rng.standard_normal((n + 50, m))).add_prefix("x")
        fitted, new = data.iloc[:n], data.iloc[n:]
        fit = gp_select("y ~ .", fitted.assign(y=fitted.x0 + errors.rvs(n, rng)), max_terms=0, cov="classical").full
        limits = fit.predict(new, "prediction")
        tails.append([errors.cdf(limits.lwr - new.x0).mean(), errors.sf(limits.upr - new.x0).mean()])
    assert 0.935 < 1 - np.mean(tails, axis=0).sum() < most
    assert n < 39 or np.mean(tails, axis=0).max() < 0.04  # With fewer rows, each tail is a guess beyond the data.


def test_with_many_rows_the_limits_are_the_errors_quantiles():
    rng, errors = np.random.default_rng(0), stats.expon()
    data = pd.DataFrame({"x": rng.standard_normal(50_000), "w": rng.choice([1, 4], 50_000)})
    result = gp_select("y ~ x", data.assign(y=data.x + errors.rvs(50_000, rng) / data.w**0.5), weights="w")
    fit = gp_select("y ~ x", data.assign(y=data.x + errors.rvs(50_000, rng)))
    limits = fit.predict({"x": [0.0]}, "prediction", 0.1)
    np.testing.assert_allclose(limits[["lwr", "upr"]].iloc[0], errors.ppf([0.05, 0.95]), atol=0.05)
    widths = result.predict({"x": [0.0, 0.0], "w": [1, 4]}, "prediction").eval("upr - lwr")
    assert widths[0] == pytest.approx(2 * widths[1], rel=1e-3)


def test_limits_widen_with_the_level_beyond_the_data(data):
    result = gp_select("y ~ .", data)
    uppers = [result.predict(data.head(1), "prediction", alpha).upr[0] for alpha in np.geomspace(0.9, 1e-6, 40)]
    assert np.isfinite(uppers).all() and (np.diff(uppers) > 0).all()


def test_classical_least_squares_keeps_the_normal_interval(data):
    expected = smf.ols("y ~ x1 + x3", data).fit().get_prediction(data).conf_int(obs=True)
    fit = gp_select("y ~ x1 + x3", data, estimator="ols", cov="classical").full
    np.testing.assert_allclose(fit.predict(data, "prediction")[["lwr", "upr"]], expected)


def test_an_exact_fit_has_no_width(data):
    with pytest.warns(GpWarning, match="exact"):
        limits = gp_select("y ~ .", data.assign(y=data.x1)).predict(data, "prediction")
    assert (limits.lwr == limits.upr).all()
