"""The same formula text through R and through gpformula."""

import numpy as np
import pytest

from gpformula import gp_select
from r_validation import bridge
from r_validation.comparing import term_set

FORMULAS = {
    "MASS::Cars93": [
        "Price ~ Horsepower + Weight",
        "log(Price) ~ Type + Weight + Origin * log(Horsepower)",
        "Price ~ Luggage.room + Rear.seat.room",
        "Price ~ Type + Luggage.room",
        "Price ~ Type * Origin",
        "Price ~ Type:Origin",
        "Price ~ 0 + Type + Origin",
        "Price ~ Origin + AirBags - 1",
        "Price ~ -1 + Weight + Origin",
        "Price ~ Origin / Weight",
        "Price ~ Origin / (Weight + Length)",
        "Price ~ (Origin + Man.trans.avail) / Weight",
        "Price ~ Origin + Weight %in% Origin",
        "Price ~ Origin + AirBags + Origin:Weight + AirBags:Weight",
        "Price ~ (Weight + Length + Origin)^2",
        "Price ~ (Weight + Length + Origin)^3 - Weight:Length:Origin",
        "Price ~ Weight * Length * Origin",
        "Price ~ Origin * AirBags * Weight",
        "Price ~ (Origin + AirBags):Weight",
        "Price ~ Weight:Length",
        "Price ~ Weight + I(Weight^2)",
        "Price ~ Weight^2 + Length",
        "Price ~ I(RPM^4) + I(-Weight^2)",
        "Price ~ I(2^-Passengers) + Weight",
        "Price ~ poly(Horsepower, 3) + Origin",
        "Price ~ poly(Horsepower, degree = 2, raw = TRUE) * Origin",
        "Price ~ poly(Weight, 2) + Luggage.room",
        "Price ~ factor(Passengers) + Weight",
        "Price ~ as.factor(Passengers > 4) + Weight",
        "Price ~ relevel(Type, ref = 'Van') + Weight",
        "Price ~ factor(Origin, labels = c('home', 'away')) + Weight",
        "Price ~ factor(Type, levels = c('Small', 'Large', 'Van')) + Weight",
        "Price ~ ordered(AirBags) + Weight",
        "Price ~ C(Type, contr.sum) + Weight",
        "Price ~ as.numeric(AirBags) + Weight",
        "Price ~ interaction(Origin, AirBags) + Weight",
        "Price ~ I(Type == 'Van') + Weight",
        "Price ~ I(Type %in% c('Van', 'Large')) + Weight",
        "Price ~ I(Cylinders == 4) + Weight",
        "Price ~ I(Luggage.room > 14) + Weight",
        "Price ~ (Weight > 3000) + Length",
        "Price ~ I(Weight > 3000 & Luggage.room < 16) + Length",
        "Price ~ I(Weight > 3500 | Luggage.room < 12) + Length",
        "Price ~ I(!Weight > 3000) + Length",
        "Price ~ I(Weight %% 100) + I(2 * Weight %/% 500)",
        "Price ~ cut(Weight, 3) + Length",
        "Price ~ cut(Weight, c(2000, 2705, 3500), right = FALSE) + Length",
        "Price ~ Weight + offset(Horsepower / 10)",
        "log(Price) ~ Origin + offset(log(Weight)) + offset(-log(Length))",
        "Max.Price - Min.Price ~ Horsepower + Origin",
        "I(1 / MPG.city) ~ Weight + Type",
        "100 / MPG.city ~ Weight + `EngineSize`",
        "scale(Price) ~ scale(Weight) * scale(Luggage.room)",
        "Price ~ Cylinders + DriveTrain",
    ],
    "datasets::airquality": [
        "Ozone ~ .",
        "Ozone ~ . - Day",
        "log(Ozone) ~ . - Month - Day",
        "Ozone ~ .^2",
        "Ozone ~ (. - Day - Month)^2",
        "Ozone ~ . + I(Temp^2)",
        "Ozone ~ Wind * .",
        "Ozone ~ 1",
        "Ozone ~ Wind + 0 + 1",
        "sqrt(Ozone) ~ Wind + Temp + factor(Month)",
        "Ozone^(1/3) ~ log(Solar.R) + log10(Wind) + log(Temp, 2)",
        "Ozone ~ exp(-Wind / 10) + abs(Temp - 78) + sin(2 * pi * Day / 31)",
        "Ozone ~ bs(Solar.R, df = 5) + Wind",
        "Ozone ~ bs(Temp, knots = c(70, 80), degree = 2) + Wind",
        "Ozone ~ bs(Wind)",
        "Ozone ~ ns(Solar.R, 4) + ns(Wind, knots = 10)",
        "Ozone ~ scale(Solar.R, scale = FALSE):Wind",
        "Ozone ~ I(Solar.R - mean(Solar.R, na.rm = TRUE)):Wind",
        "Ozone ~ I(Temp > median(Temp)) * Wind",
        "Ozone ~ is.na(Solar.R) + Wind",
        "Ozone ~ ifelse(is.na(Solar.R), 0, Solar.R) + Wind",
        "Ozone ~ ifelse(Solar.R > 200, 'sunny', 'dull') + Wind",
        "Ozone ~ pmin(Solar.R, 200) + pmax(Wind - 10, 0)",
        "Ozone ~ I(Month %in% 6:8) + round(Wind) + floor(Temp / 10)",
        "Ozone ~ I((Temp > 80) * Wind) + I((Temp > 80) + (Wind > 10))",
        "Ozone ~ cbind(Wind, Temp) + Solar.R",
        "Ozone ~ cut(Temp, quantile(Temp), include.lowest = TRUE) + Wind",
    ],
    "MASS::survey": ["Pulse ~ Sex * Exer + Age", "Height ~ Sex / Wr.Hnd + Smoke", "Wr.Hnd ~ ."],
}


@pytest.mark.filterwarnings("ignore:Only .* rows are complete")
@pytest.mark.parametrize(("name", "formula"), [(name, formula) for name in FORMULAS for formula in FORMULAS[name]])
def test_the_same_text_means_the_same(name, formula):
    data = bridge.load(name)
    expected = bridge.call("read_formula", formula, data)
    full = gp_select(formula, data, estimator="huber").full
    assert list(full.fittedvalues.index) == expected["rows"]
    respelled = [
        term.replace("'", '"').replace("`", "").removeprefix("(").removesuffix(")" * term.startswith("("))
        for term in full.terms
    ]
    assert term_set(respelled) == term_set(expected["terms"])
    assert len(full.params) == expected["p"][0]
    np.testing.assert_allclose(full.fittedvalues, expected["fitted"], rtol=1e-8, atol=1e-8 * full.scale)
    np.testing.assert_allclose(
        full.predict(data.iloc[::-1].loc[expected["rows"][:7]]), expected["fitted"][:7], rtol=1e-7
    )
