"""Single expressions, with the values that R 4.5 gives."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, gp_select
from gpformula.formula.expression import Expression, Scope
from gpformula.formula.frame import Frame
from gpformula.formula.syntax import Syntax

NA = None
DATA = pd.DataFrame(
    {
        "x": [-1.0, 2.0, 0.5, 4.0],
        "gap": [1.0, np.nan, 3.0, 0.0],
        "flag": [True, False, True, True],
        "f": ["a", "b", "c", "a"],
        "u": pd.Categorical(["p", "r", "r", "p"], ["p", "q", "r"]),
        "date": pd.to_datetime(["2020-05-27", "2020-01-01", "2021-03-04", "2020-02-29"]),
        "born": pd.to_datetime(["1990-01-01", "2019-01-01", "2021-03-03", "2020-02-19"]),
        "time": pd.to_datetime(["2020-01-01 10:00", "2020-01-01 13:30", "2020-01-02 10:00", "2020-01-01 12:00"]),
    }
)


def evaluated(text, data=DATA, context=None, new=None):
    syntax, scope = Syntax(text), Scope(Frame(data), context or {})
    expression = Expression(syntax, syntax.right, scope)
    value, _ = expression.evaluate({name: scope.column(name) for name in expression.columns}, data.index)
    return pd.Series(value if new is None else expression.evaluate(new, new.index)[0])


def assert_values(column, expected):
    expected = [pytest.approx(value) if isinstance(value, float) else value for value in expected]
    assert [None if pd.isna(value) else value for value in column.tolist()] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("as.numeric((date - born) / 365.25)", [11104 / 365.25, 365 / 365.25, 1 / 365.25, 10 / 365.25]),
        ("as.numeric(date - born, units = 'hours')", [11104 * 24, 365 * 24, 24, 240]),
        ("as.numeric(time - min(time) + 60)", [60, 12660, 86460, 7260]),
        ("as.numeric(time - mean(time))", [-7.375, -3.875, 16.625, -5.375]),
        ("difftime(date, born, units = 'weeks')", [11104 / 7, 365 / 7, 1 / 7, 10 / 7]),
        ("as.character(date + 1)", ["2020-05-28", "2020-01-02", "2021-03-05", "2020-03-01"]),
        ("date > '2020-02-29'", [True, False, True, False]),
        ("ifelse(x > 0, flag, 0)", [0.0, 0.0, 1.0, 1.0]),
        ("ifelse(gap > 0, flag, 'no')", ["TRUE", NA, "TRUE", "no"]),
        ("ordered(f, levels = c('c', 'a', 'b')) > 'a'", [False, True, False, False]),
        ("round(c(.15, .35, .65), 1)", [0.1, 0.3, 0.7]),
        ("round(x, 0.5)", [-1, 2, 0.5, 4]),
        ("flag == 'TRUE'", [True, False, True, True]),
        ("flag %in% 1", [True, False, True, True]),
        ("gap %in% c(NA, 3)", [False, True, True, False]),
        ("as.numeric(factor(u))", [1, 2, 2, 1]),
        ("as.numeric(as.factor(u))", [1, 3, 3, 1]),
        ("I(x > as.numeric(quantile(x, .5)))", [False, True, False, True]),
        ("pmin(x, gap, na.rm = TRUE)", [-1, 2, 0.5, 0]),
        ("pmin(x, gap)", [-1, NA, 0.5, 0]),
        ("mean(c(1:9, 100), trim = .1)", [5.5]),
        ("mean(gap, na.rm = FALSE)", [NA]),
        ("floor(log(1000, 10))", [3]),
        ("log(base = 2, abs(x))", [0, 1, -1, 2]),
        ("as.character(c(1e-4, 0.1 + 0.2, 1 / 3))", ["1e-04", "0.3", "0.333333333333333"]),
        ("c(a = 1L, `b` = 1e+05, 'c' = NA_real_, NULL)[f]", [1, 100000, NA, 1]),
        ("base::sqrt(base::pi^2) + stats::median(x)", [np.pi + 1.25]),
    ],
)
def test_rs_value(text, expected):
    assert_values(evaluated(text), expected)


@pytest.mark.parametrize(
    ("text", "levels"),
    [
        ("interaction(u, flag)", "p.FALSE q.FALSE r.FALSE p.TRUE q.TRUE r.TRUE"),
        ("interaction(u, flag, drop = TRUE, sep = '_')", "r_FALSE p_TRUE r_TRUE"),
        ("factor(f, labels = 'L')", "L1 L2 L3"),
        ("factor(date)", "2020-01-01 2020-02-29 2020-05-27 2021-03-04"),
        ("cut(x, c(-1, 1, Inf), inc = TRUE)", "[-1,1] (1,Inf]"),
        ("cut(x, 2.9)", "(-1,1.5] (1.5,4]"),
        ("relevel(u, 3)", "r p q"),
    ],
)
def test_rs_levels(text, levels):
    assert list(evaluated(text).cat.categories) == levels.split()


def test_cells_whose_names_are_alike_stay_apart():
    assert evaluated("interaction(a, b)", pd.DataFrame({"a": [1, 1.1], "b": [1.5, 5]})).nunique() == 2


def test_a_fractional_df_has_rs_knots():
    data = pd.DataFrame({"x": np.arange(1.0, 21), "y": np.sin(np.arange(20))})
    fractional, given = (
        gp_select(f"y ~ bs(x, {how})", data, estimator="ols").full
        for how in ("df = 4.5", "knots = c(22 / 3, 221 / 12)")
    )
    np.testing.assert_allclose(fractional.params, given.params)


def test_a_zoned_date_is_its_own_midnight():
    zoned = DATA.assign(date=DATA.date.dt.tz_localize("Asia/Tokyo"), time=DATA.time.dt.tz_localize("Asia/Tokyo"))
    assert evaluated("difftime(time, date, units = 'hours')", zoned)[1] == 13.5


@pytest.mark.parametrize(
    "text",
    [
        "as.numeric(time - mean(time))",
        "as.numeric(factor(f))",
        "as.numeric(interaction(f, u, drop = TRUE))",
        "ordered(f) > 'a'",
        "ifelse(x > 0, x, 'none')",
        "x %in% (gap + 1)",
        "x.apply(lambda v: 2 * v) - mean(x)",
        "as.numeric(cut(x, 2))",
    ],
)
def test_a_new_row_gets_what_the_fitted_rows_taught(text):
    for row in range(len(DATA)):
        assert evaluated(text, new=DATA.iloc[[row]]).tolist() == [evaluated(text)[row]]


def test_a_retired_expression_refuses_new_rows():
    syntax = Syntax("log(x)")
    expression = Expression(syntax, syntax.right, Scope(Frame(DATA), {}))
    expression.retire(DATA.index)
    with pytest.raises(GpError, match="Fit it again"):
        expression.evaluate(DATA, DATA.index)


def test_an_unseen_level_has_no_rank():
    with pytest.raises(GpError, match="the level 'z', which is not among the fitted levels"):
        evaluated("ordered(f) > 'a'", new=DATA.assign(f="z"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("factor(f, exclude = 'a')", r"factor\(\) does not support R's argument 'exclude'"),
        ("var(x, gap)", r"var\(\) does not support R's argument 'y'"),
        ("quantile(x, .5, type = 1)", r"quantile\(\) supports only R's default type"),
        ("sqrt(x, 2)", r"sqrt\(\) was given too many arguments"),
        ("round(x, places = 1)", r"round\(\) has no argument 'places' here. It takes x, digits"),
        ("cut(x)", r"cut\(\) needs the argument 'breaks'"),
        ("cut(date, 2)", r"cut\(\) is not offered for a date"),
        ("ifelse(flag, u, 0)", r"ifelse\(\) would take a factor's codes"),
        ("u > 'p'", "'>' has no meaning for a factor that is not ordered"),
        ("date * 2", r"'\*' is not defined for a date and numbers"),
        ("x == c(1, 2)", "'==' was given 2 and 4 values, and does not recycle"),
        ("as.Date(f)", r"as.Date\(\) cannot read 'a' as a date"),
        ("x - x[1]", "R counts a subscript from 1"),
        ("Hmisc::rcs(x)", "'Hmisc::rcs' is not built in. Pass it in context="),
    ],
)
def test_refusals_name_their_cause(text, message):
    with pytest.raises(GpError, match=message):
        evaluated(text)


@pytest.mark.parametrize(
    "term",
    [
        *("poly(x, 3000)", "poly(x, 1e9, raw = TRUE)", "bs(x, 3000)", "bs(x, degree = 1e9)", "bs(x, knots = 1:1e5)"),
        *("ns(x, 1e9)", "ns(x, Inf)", "cr(x, df = 3000)", "cc(x, 1e9)", "te(bs(x, 50), bs(y, 50))", "cut(x, 1e9)"),
        *("cut(x, 1:1e5)", "interaction(x, y)", "I(x %in% 1:1e9)", "factor(x, 1:1e6)", "cut(x, 3000)"),
    ],
)
def test_an_oversized_term_is_refused_before_it_is_built(term):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 2)), columns=["x", "y"])
    tracemalloc.start()
    try:
        with pytest.raises(GpError, match="the limit is|more than 1,000,000 values"):
            gp_select(f"y ~ {term}", data)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
