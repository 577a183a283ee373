"""Fits and rankings against MASS::rlm, leaps, and a brute force written in R."""

import numpy as np
import pytest

from gpformula import gp_select
from r_validation import bridge
from r_validation.comparing import SETTINGS, assert_fit, assert_ranking, term_set
from tests import samples

pytestmark = pytest.mark.usefixtures("plain_huber")

REAL = {
    "datasets::stackloss": "stack.loss ~ .",
    "datasets::swiss": "Fertility ~ .",
    "datasets::mtcars": "mpg ~ wt + hp + qsec + factor(cyl) + am",
    "datasets::trees": "log(Volume) ~ log(Girth) + log(Height)",
    "datasets::LifeCycleSavings": "sr ~ .",
    "datasets::attitude": "rating ~ .",
    "datasets::iris": "Sepal.Length ~ Petal.Width + Species * Petal.Length",
    "MASS::hills": "time ~ dist * climb",
    "MASS::Boston": "log(medv) ~ crim + rm + lstat + nox + age + indus",
    "MASS::Cars93": "log(Price) ~ Type + Weight + Origin * log(Horsepower)",
    "MASS::whiteside": "Gas ~ Insul / Temp",
    "robustbase::salinity": "Y ~ .",
}


@pytest.mark.parametrize("psi", ["huber", "bisquare", "hampel"])
@pytest.mark.parametrize("name", REAL)
def test_real_data(name, psi):
    data, formula = bridge.load(name), REAL[name]
    result = gp_select(formula, data, estimator=psi)
    for fit in (result.full, result.best):
        assert_fit(fit, bridge.call("describe_rlm", fit.formula, data, psi))
    expected = bridge.call("brute_force", formula, data, psi)
    for column in SETTINGS if psi == "huber" else ["p3"]:
        assert_ranking(formula, data, expected, column, estimator=psi)
    assert_ranking(formula, data, expected, "p3", estimator=psi, backend="statsmodels")


@pytest.mark.parametrize("seed", range(200))
def test_random_data(seed):
    rng = np.random.default_rng(seed)
    data = samples.mixed(rng, int(rng.integers(60, 200)))
    formula = ["y ~ a + b + c + d", "y ~ f + a*b", "y ~ c + a*f", "y ~ e + f*g"][seed % 4]
    weights = rng.uniform(0.2, 5, len(data)) if seed % 3 == 0 else None
    full = gp_select(formula, data, weights=weights).full
    assert_fit(full, bridge.call("describe_rlm", formula, data, "huber", weights=weights))
    expected = bridge.call("brute_force", formula, data, weights=weights)
    for column in ("p3", ["p1", "p2", "paper", "rfpe", "rbic"][seed % 5]):
        assert_ranking(formula, data, expected, column, weights=weights)


def test_weights_with_an_offset():
    data, formula = bridge.load("MASS::Cars93"), "Price ~ Weight + Origin + offset(Horsepower / 10)"
    weights = data["Passengers"].to_numpy()
    assert_fit(
        gp_select(formula, data, weights="Passengers").full,
        bridge.call("describe_rlm", formula, data, "huber", weights=weights),
    )


@pytest.mark.parametrize("source", ["MASS::UScrime", "MASS::Boston", "datasets::mtcars", 1, 2, 3])
def test_least_squares_criteria_against_leaps(source):
    """A number seeds a problem hard enough to bring every bound into play."""
    if isinstance(source, str):
        data = bridge.load(source)
        formula = next(f"{name} ~ ." for name in ("y", "medv", "mpg") if name in data)
    else:
        data, formula = samples.linear(source, 55, 36, 0.9, [0.7, 0, -0.7] * 12).iloc[3:], "y ~ ."
    leaps = bridge.call(
        """function(formula, data) {
          found <- summary(leaps::regsubsets(as.formula(formula), data, nbest = 10, nvmax = 40, really.big = TRUE))
          list(terms = apply(found$which[, -1], 1, function(row) paste(names(row)[row], collapse = " + ")),
               sigma = sigma(lm(as.formula(formula), data)), cp = found$cp, bic = found$bic,
               aic = nrow(data) * log(found$rss / nrow(data)) + 2 * rowSums(found$which))
        }""",
        formula,
        data,
    )
    for column, options in [
        *((name, {"criterion": name}) for name in ("cp", "bic", "aic")),
        # A given scale keeps the full fit as the reference, however few the rows.
        ("cp", {"estimator": "ols", "penalty": "p1", "scale": leaps["sigma"][0]}),
    ]:
        table = gp_select(formula, data, n_best=10, **options).table
        order = np.argsort(leaps[column])[:10]
        assert [term_set(terms) for terms in table["terms"]] == [
            term_set(leaps["terms"][at].split(" + ")) for at in order
        ]
        scores = np.array(leaps[column])[order]
        if column == "bic":  # leaps measures it from the null model
            np.testing.assert_allclose(table["delta"], scores - scores[0], atol=1e-8)
        else:
            np.testing.assert_allclose(table["score"], scores, rtol=1e-8)


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_intervals_and_new_rows_against_lm(interval):
    data = bridge.load("MASS::Cars93")
    formula = "log(Price) ~ poly(Weight, 2) + ns(Horsepower, 3) + bs(Length, df = 4)"
    formula += " + scale(Width) * Origin + offset(RPM / 1e4)"
    fitted = data[(data.Horsepower < 220) & (data.Length > 155)]  # so that the rest are extrapolated
    expected = bridge.call(
        f"""function(formula, data, new) {{
          fit <- lm(as.formula(formula), data, weights = Passengers)
          limits <- suppressWarnings(predict(fit, new, interval = "{interval}", weights = new$Passengers))
          c(as.list(as.data.frame(limits)), list(coef = coef(fit), p = coef(summary(fit))[, 4]))
        }}""",
        formula,
        fitted,
        bridge.to_r(data),
    )
    full = gp_select(formula, fitted, estimator="ols", weights="Passengers").full
    for column, values in full.predict(data, interval).items():
        np.testing.assert_allclose(values, expected[column], rtol=1e-8)
    np.testing.assert_allclose(full.params, expected["coef"], rtol=1e-8)
    np.testing.assert_allclose(full.pvalues, expected["p"], rtol=1e-7)
