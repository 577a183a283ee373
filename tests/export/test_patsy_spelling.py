"""The formula in patsy's spelling gives statsmodels the same model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from gpformula import GpError, gp_select
from gpformula.design.design import Design
from gpformula.export.patsy_spelling import patsy_formula

ONLY_NUMPY = {"np": np}
N = 150


def frame(has_gaps):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=N),
            "z": rng.lognormal(size=N),
            "k": rng.integers(1, 5, N).astype(np.int8),
            "big": rng.integers(1, 60_000, N).astype(np.int32),
            "flag": rng.random(N) < 0.5,
            "f": rng.choice(["p", "q", "r"], N),
            "g": pd.Categorical(rng.choice(["u", "v"], N), ["v", "unused", "u"]),
            "grade": pd.Categorical(rng.choice(["a", "b", "c"], N), ["c", "a", "b"], ordered=True),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, N), "D"),
            "born": pd.Timestamp("1970-01-01") + pd.to_timedelta(rng.integers(0, 9000, N), "D"),
            "moment": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rng.integers(0, 10**7, N), "s"),
            "Air.Flow": rng.normal(size=N),
        },
        index=rng.permutation(N) + 10,
    )
    data = data.assign(stamp=data.day.dt.strftime("%Y-%m-%d"), y=5 + data.x + rng.normal(size=N) / 2)
    if has_gaps:
        data = data.astype({"k": "Int64", "flag": "boolean"})
        for name in ("x", "z", "k", "flag", "f", "g", "grade", "day", "y"):
            data[name] = data[name].mask(rng.random(N) < 0.04)
    return data


def spelled(formula, data, places=None, context=None, **options):
    design = Design(formula, data, context or {}, **options)
    return patsy_formula(design, range(len(design.terms)) if places is None else places)


RIGHT_SIDES = [
    *("1", "0 + x", "x * f", "0 + f:g + x:f", "x %in% f", "f / x", "(x + z + g)^2", "Air.Flow + k + flag + grade"),
    *(
        "I(x^2) + I(-z^2)",
        "I(big * big / 1e9) + I(k^-1)",
        "I(2^k) + log(k)",
        "I(-2^x) + I((-2)^k)",
        "I(big %% 7) + I(big %/% 7)",
    ),
    *("log(z) + log(z + 1, 2) + sqrt(z)", "abs(x) + ceiling(z) + asinh(x)", "round(x, 1) + plogis(x, 1, 2)"),
    *(
        "qlogis(z / (1 + z))",
        "pmin(x, z, 1) + pmax(x, z, na.rm = TRUE)",
        "I(x - mean(x)):z",
        "scale(x):scale(z, FALSE)",
    ),
    *("I(x > 0)", "I((x > 0) + (z > 1))", "I(x > median(x) & z < 2)", "I(x > 0 | !flag)", "I(flag * x)", "I(-flag)"),
    *("I(f == 'q') + I(g != 'u')", "I(f %in% c('p', 'r')):x", "I(k %in% 2:3)", "I(grade > 'a')", "I(flag == 'TRUE')"),
    *("ifelse(x > 0, z, 0)", "ifelse(x > 0, flag, 0)", "ifelse(is.na(x), 0, x)", "ifelse(x > 0, 'up', 'down')"),
    *("ifelse(x > 0, f, ifelse(z > 1, 'big', NA))", "factor(k)", "factor(k > 2):x", "relevel(factor(f), 'r') * x"),
    *("factor(f, c('r', 'p'))", "factor(f, labels = c('A', 'B', 'A'))", "ordered(k) + as.numeric(grade)"),
    *("as.numeric(factor(g)) + as.integer(z)", "C(f, Sum) + C(k, contr.poly)", "C(f, Treatment('q')):x"),
    *("C(f, [[1], [4], [-1]])", "interaction(f, flag)", "cut(x, 3)", "cut(k, 1:3, include.lowest = TRUE)"),
    *("cut(x, c(-Inf, 0, 1), right = FALSE)", "cut(z, quantile(z), labels = FALSE)", "cbind(x, z^2)"),
    *("poly(x, 3)", "0 + poly(big, 5):f", "poly(x, 2, raw = TRUE)", "I(poly(x, 2) * z)", "bs(x, df = 5)", "bs(z)"),
    *("0 + bs(x, 4, degree = 1, intercept = TRUE)", "splines::ns(x, 3) * g", "0 + ns(z, 4, intercept = TRUE)"),
    *("ns(x, knots = 0, Boundary.knots = c(-1, 1))", "day", "stamp", "moment", "as.numeric((day - born) / 365.25)"),
    *("I(day > '2020-06-01')", "difftime(day, born, units = 'weeks')", "as.numeric(as.Date(stamp) - min(born))"),
    *("np.log(z) + x.clip(0)", "np.column_stack([x, z])", "factor(born.dt.month)", "I(x - x.mean())", "I(z^power)"),
]


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("formula", [*(f"y ~ {right}" for right in RIGHT_SIDES), "log(y) - z ~ x", "flag ~ x"])
def test_statsmodels_fits_the_same_values(formula, has_gaps):
    data, context = frame(has_gaps), {"power": 1.5}
    ours = gp_select(formula, data, estimator="ols", context=context).full
    theirs = smf.ols(spelled(formula, data, context=context), data, eval_env=ONLY_NUMPY).fit()
    pd.testing.assert_series_equal(theirs.fittedvalues, ours.fittedvalues, check_names=False, rtol=1e-7)


def test_rlm_gives_the_same_coefficients():
    formula, data = "y ~ I(x^2) + poly(z, 2) + ns(big, 2) + relevel(factor(f), 'q') + g + cut(x, 2)", frame(False)
    ours = gp_select(formula, data, estimator="huber").full
    theirs = smf.rlm(spelled(formula, data), data, eval_env=ONLY_NUMPY).fit(conv="coefs", tol=1e-12, maxiter=500)
    # statsmodels' constant in the MAD has more digits than R's 0.6745.
    np.testing.assert_allclose(np.sort(theirs.params), np.sort(ours.params), rtol=1e-3)


def test_patsys_own_transforms():
    formula, data = "y ~ 0 + te(cr(x, df=3), cc(z, df=3)) + standardize(big, ddof=1) + center(k)", frame(False)
    theirs = smf.ols(spelled(formula, data), data, eval_env=ONLY_NUMPY).fit()
    np.testing.assert_allclose(theirs.fittedvalues, smf.ols(formula, data).fit().fittedvalues)


def test_common_terms_stay_readable():
    assert spelled("log(y) ~ I(x^2) + f * flag + factor(k) + Air.Flow + I(z > 1)", frame(False)) == (
        "np.log(y) ~ I(x ** 2) + f + flag + f:flag + C(k) + Q('Air.Flow') + I(z > 1)"
    )


def test_a_smaller_model_keeps_the_selections_rows():
    data = frame(True)
    ours = gp_select("y ~ x + z + f", data, estimator="ols").refit(["x"])
    theirs = smf.ols(spelled("y ~ x + z + f", data, [0]), data, eval_env=ONLY_NUMPY).fit()
    pd.testing.assert_series_equal(theirs.fittedvalues, ours.fittedvalues, check_names=False)


@pytest.mark.parametrize(
    "name", ["a b", "it's", 'say "hi"', "a\\n", "two\nlines", "class", "µg", "') + 1/0 + Q('", "I"]
)
def test_names_and_levels_stay_text(name):
    data = frame(False)[["y", "x", "f"]].rename(columns={"x": name}).replace("q", name + "!")
    ours = gp_select("y ~ . + relevel(f, 2) - f", data, estimator="ols").full
    theirs = smf.ols(spelled("y ~ . + relevel(f, 2) - f", data), data, eval_env=ONLY_NUMPY).fit()
    np.testing.assert_allclose(theirs.fittedvalues, ours.fittedvalues)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + offset(log(z))", r"no equal of offset\(log\(z\)\)\. Subtract it from the response"),
        ("y ~ cube(x)", r"no equal of cube\(x\).*Compute that term as a column"),
        ("y ~ x.apply(lambda v: v^2)", "no equal of x.apply"),
        ("y ~ outside", "outside is not in the data"),
        ("y ~ bs(x, Boundary.knots = c(-1, 1))", "no equal of bs"),
        ("y ~ round(x * 0 + 0.15, 1):z", "other values"),
        ("y ~ I + I(x^2)", "the column I hides the function I. Rename it"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(GpError, match=message):
        spelled(
            formula,
            frame(False).assign(I=np.cos(np.arange(N))),
            context={"cube": lambda x: x**3, "outside": np.sin(np.arange(N))},
        )


def test_filled_values_are_refused():
    with pytest.raises(GpError, match="cannot fill the missing values of x"):
        spelled("y ~ x", frame(True), missing="fill")
