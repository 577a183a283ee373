"""Names from `context`, with stand-ins for R's functions and vectors as reticulate converts them."""

import numpy as np
import pandas as pd

from gpformula import gp_select


def from_r(function):
    """It takes any keywords, and gives a list, or a single value for a vector of length 1."""

    def wrapper(*arguments, **keywords):
        values = np.ravel(function(*arguments, **keywords)).tolist()
        return values if len(values) > 1 else values[0]

    return wrapper


def assert_same(formula, context, plain, data):
    fit, other = gp_select(formula, data, context=context).full, gp_select(plain, data, context={}).full
    np.testing.assert_allclose(fit.params, other.params, rtol=1e-8)
    for rows in ([0], [1], [2, 3]):
        pd.testing.assert_series_equal(fit.predict(data.iloc[rows]), other.predict(data.iloc[rows]))


def test_a_function_outranks_ours_but_not_after_a_packages_name(mixed):
    context = {"exp": from_r(lambda x: x**3), "ns": from_r(np.sin)}
    assert_same("y ~ exp(a) + base::exp(b) + splines::ns(c, 2)", context, "y ~ I(a^3) + exp(b) + ns(c, 2)", mixed)


def test_another_packages_function_is_found_by_its_full_name(mixed):
    context = {"my.pkg::f.1": from_r(np.sin), "stats::pnorm": from_r(np.cos), "f.1": from_r(np.exp)}
    assert_same("y ~ my.pkg::f.1(a) + I(2 * stats::pnorm(b))", context, "y ~ sin(a) + I(2 * cos(b))", mixed)


def test_a_function_gets_rs_spellings_as_plain_values(mixed):
    calls = []

    def record(x, *others, **keywords):
        calls.append((others, keywords))
        return x.tolist()

    gp_select('y ~ f(a, na.rm = TRUE, 1L, 1e+05, NULL, "a", c(1, 2), `odd name` = -2)', mixed, context={"f": record})
    assert calls == [((1, 100000, None, "a", [1, 2]), {"na.rm": True, "odd name": -2})]


def test_a_python_function_gets_a_dotted_name_with_an_underscore(mixed):
    assert_same("y ~ f(a, to.add = 2)", {"f": lambda x, to_add: x + to_add}, "y ~ I(a + 2)", mixed)


def test_a_summary_stays_the_fitted_rows(mixed):
    assert_same("y ~ I(a - centre(a))", {"centre": from_r(np.median)}, "y ~ I(a - median(a))", mixed)


def test_variables(mixed):
    context = {"k": 2.0, "knots": [-0.5, 0.5], "ends": np.array([-9, 0, 9]), "kept": ["p", None], "pi": 3, "c": 1}
    assert_same(
        "y ~ poly(a, k) + bs(b, knots = knots) + cut(d, c(ends)) + I(f %in% kept) + I(e * pi)",
        context,
        "y ~ poly(a, 2) + bs(b, knots = c(-.5, .5)) + cut(d, c(-9, 0, 9)) + I(f == 'p') + I(e * 3)",
        mixed,
    )


def test_a_list_with_a_value_for_each_row_is_a_column(mixed):
    context = {"outside": [None, *mixed.a[1:]]}
    fit = gp_select("y ~ exp(outside)", mixed, context=context).full
    np.testing.assert_allclose(fit.params, gp_select("y ~ exp(a)", mixed[1:]).params)


def test_a_function_that_handles_missing_values_is_given_them(mixed):
    mixed.loc[:30, "a"] = np.nan

    def is_unknown(flags):
        return flags.isna().to_numpy()

    is_unknown.handles_missing = True
    assert_same("y ~ is_unknown(a > 0)", {"is_unknown": is_unknown}, "y ~ is.na(a)", mixed)
