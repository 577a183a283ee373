import math

import numpy as np
import pandas as pd
import patsy
import pytest

from gpformula import GpError, GpWarning, gp_select
from tests import oracle, samples

GLOBAL_POWER = 3


def assert_same_fit(fit, other):
    pd.testing.assert_series_equal(fit.fittedvalues, other.fittedvalues, rtol=1e-8, atol=1e-8)
    assert fit.df_resid == other.df_resid


def assert_computes(term, column, data):
    """The term is the column that pandas computes."""
    fit, plain = gp_select(f"y ~ {term}", data).full, gp_select("y ~ made", data.assign(made=column)).full
    assert_same_fit(fit, plain)
    np.testing.assert_allclose(fit.params, plain.params, rtol=1e-8)


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        (".", "a b c"),
        (". - b", "a c"),
        (".^2", "a b c a:b a:c b:c"),
        ("(a + b)^2", "a b a:b"),
        ("(a + b)**2 + c", "a b a:b c"),
        ("a + b %in% a", "a b:a"),
        ("a / (b + c)", "a a:b a:c"),
        ("(a + b) / c", "a b a:b:c"),
        ("c + a*b - b:a + a", "c a b"),
        ("a^2", "a"),
        ("I(a ^ 2) + I(a**2)", "I(a ^ 2)"),
        ("a + # a comment\n  b", "a b"),
        ("a + y", "a"),
    ],
)
def test_operators(mixed, right, terms):
    assert " ".join(gp_select(f"y ~ {right}", mixed[[*"abcy"]]).full.terms) == terms


@pytest.mark.parametrize(
    ("right", "has"), [("a", 1), ("a - 1", 0), ("0 + a", 0), ("a + -1", 0), ("a - 0", 1), ("0 + a + 1", 1)]
)
def test_the_intercept(mixed, right, has):
    assert list(gp_select(f"y ~ {right}", mixed).params.index) == ["Intercept"] * has + ["a"]


PLAIN_NAMES = [
    "Air.Flow",
    "class",
    "C",
    "I",
    "np",
    "µg",
    "z.T",
    "Q",
    "log",
    "T",
    ".hidden",
    "größe",
    "年齢",
    "data",
    "_r",
    "_c0",
]
ODD_NAMES = [
    "my col",
    "a+b",
    "2020",
    "it's",
    'say "hi"',
    "back`tick",
    "a\\n",
    "two\nlines",
    "log(z)",
    "lambda",
    "Intercept",
    ".",
    "",
    "1/0",
]


@pytest.mark.parametrize("name", PLAIN_NAMES + ODD_NAMES)
def test_any_column_name(mixed, name):
    data = mixed[[*"acfy"]].rename(columns={"a": name, "c": "z"})
    result, plain = gp_select("y ~ .", data, force_in=[name]), gp_select("y ~ a + c + f", mixed, force_in="a")
    np.testing.assert_allclose(result.table["score"], plain.table["score"], rtol=1e-12)
    spelled = result.selected[0]
    assert spelled == name if name in PLAIN_NAMES else spelled[0] == spelled[-1] == "`"
    pd.testing.assert_series_equal(gp_select(result.formula, data).full.params, result.params)
    inside = gp_select(f"y ~ np.abs({spelled}) + I({spelled}^2) + C(f)", data).full
    assert_same_fit(inside, gp_select("y ~ abs(a) + I(a^2) + f", mixed).full)


def test_names_keep_the_users_spelling(mixed):
    data = mixed.rename(columns={"a": "Air.Flow", "b": "my b", "c": "\u03bcg"})
    full = gp_select('y ~ Air.Flow*f + Q("my b") + exp(`my b`) + poly(\u00b5g, 2) + factor(g)', data).full
    assert list(full.params.index) == [
        *(
            "Intercept",
            "Air.Flow",
            "f[T.q]",
            "f[T.r]",
            "`my b`",
            "exp(`my b`)",
            "poly(\u00b5g, 2)[0]",
            "poly(\u00b5g, 2)[1]",
        ),
        *("factor(g)[T.v]", "Air.Flow:f[T.q]", "Air.Flow:f[T.r]"),
    ]


def test_names_and_values_are_never_evaluated(mixed, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    data = mixed.assign(f=mixed.f.replace("q", code)).rename(
        columns={"a": code, "b": f"`+{code}+`", "c": f'")+{code}+Q("'}
    )
    result = gp_select("y ~ .", data)
    assert gp_select(result.formula, data).selected == result.selected
    assert not (tmp_path / "ran").exists()


def test_integers_neither_xor_nor_overflow(mixed):
    data = mixed.assign(k=np.arange(120, dtype=np.int32) * 500)
    for term, power in [
        ("I(k^2)", 2),
        ("I(k**4)", 4),
        ("I(k*k*k*k)", 4),
        ("np.power(k, 4)", 4),
        ("I(k^GLOBAL_POWER)", 3),
    ]:
        assert_computes(term, data.k.astype(float) ** power, data)


@pytest.mark.parametrize(
    ("term", "compute"),
    [
        ("log(exp(a), 2)", lambda d: d.a / math.log(2)),
        ("sqrt(abs(a))", lambda d: d.a.abs() ** 0.5),
        ("scale(a)", lambda d: (d.a - d.a.mean()) / d.a.std()),
        ("standardize(a)", lambda d: (d.a - d.a.mean()) / d.a.std(ddof=0)),
        ("center(a)", lambda d: d.a - d.a.mean()),
        ("I(-a^2)", lambda d: -(d.a**2)),
        ("I(a - a.mean())", lambda d: d.a - d.a.mean()),
        ("a.clip(0, None)", lambda d: d.a.clip(0)),
        ("a.fillna(0)", lambda d: d.a.fillna(0)),
        ("a.apply(lambda v: v^2 if v > 0 else -v)", lambda d: (d.a**2).where(d.a > 0, -d.a)),
        ("I([2 * v for v in b])", lambda d: 2 * d.b),
        ("f.map({'p': 1, 'q': 5, 'r': 2})", lambda d: d.f.map({"p": 1, "q": 5, "r": 2})),
        ("I(a > 0)", lambda d: (d.a > 0).astype(float).mask(d.a.isna())),
        ("I(~(a > 0))", lambda d: (d.a <= 0).astype(float).mask(d.a.isna())),
        ("(a > 0).astype(int)", lambda d: (d.a > 0).astype(float).mask(d.a.isna())),
        ("a.between(0, 1)", lambda d: d.a.between(0, 1).astype(float).mask(d.a.isna())),
        ("np.greater(a, 0)", lambda d: (d.a > 0).astype(float).mask(d.a.isna())),
        ("np.where(a > 0, b, 0)", lambda d: d.b.where(d.a > 0, 0).mask(d.a.isna())),
        ("np.where(np.isnan(a), 0, a)", lambda d: d.a.fillna(0)),
        ("I((a > 0) & (b > 0))", lambda d: ((d.a > 0) & (d.b > 0)).astype(float).mask(d.a.isna() & (d.b > 0))),
        ("I(f != 'q')", lambda d: (d.f != "q").astype(float).mask(d.f.isna())),
        ("f.str.startswith('q')", lambda d: (d.f == "q").astype(float).mask(d.f.isna())),
        ("ifelse(a > 0, log(a), NA)", lambda d: np.log(d.a.where(d.a > 0))),
    ],
)
def test_expressions_and_their_missing_values(mixed, term, compute):
    mixed.loc[[4, 5, 6, 7], "a"], mixed.loc[9, "f"] = np.nan, None
    assert_computes(term, compute(mixed), mixed)


@pytest.mark.parametrize(
    "right",
    [
        "bs(a, df=5)",
        "bs(a, df=4, degree=1, include_intercept=True) - 1",
        "cr(a, df=4) - 1",
        "te(cr(a, df=3), cr(b, df=3)) - 1",
        "center(a):b",
        "C(f, Treatment('q')) * a",
        "C(f, Sum) + C(g, Helmert):a",
        "C(f, Poly, levels=['r', 'q', 'p']) + a",
        "0 + f:g + a:f",
        "np.column_stack([a, b])",
    ],
)
def test_patsy_spellings_give_patsy_columns_and_one_nan_drops_one_row(mixed, right):
    mixed.loc[3, ["a", "b"]] = np.nan
    expected = patsy.dmatrix(right, mixed.dropna(), return_type="dataframe")
    full = gp_select(f"y ~ {right}", mixed).full
    pd.testing.assert_frame_equal(
        full.rlm.model.data.orig_exog, expected, check_like=True, check_column_type=False, atol=1e-12
    )


def test_a_contrast_matrix_of_the_users_own(mixed):
    term = "C(f, [[1], [4], [-1]])"
    assert_computes(term, mixed.f.map({"p": 1, "q": 4, "r": -1}), mixed)
    full = gp_select(f"y ~ {term}", mixed).full
    pd.testing.assert_series_equal(full.predict(mixed.head()), full.fittedvalues.head())


def test_the_left_side_is_arithmetic_and_leaves_the_dot(mixed):
    data = mixed[[*"abcy"]]
    result = gp_select("y - c ~ .", data)
    assert result.full.terms == ("a", "b")
    assert_same_fit(result.full, gp_select("y ~ a + b", data.assign(y=data.y - data.c)).full)
    assert "y is the response" in str(gp_select("y ~ a + y", data).summary())


def test_the_callers_names_are_visible(mixed):
    from math import log  # noqa: F401  (it cannot take a column, so ours is used)

    scale, a = 3, "not the column"  # noqa: F841
    outside, frame = mixed.b.sample(frac=1, random_state=0), mixed  # noqa: F841

    def cube(x):
        return x**3

    full = gp_select("y ~ cube(a) + outside + scale(I(d * scale)) + log(abs(e)) + frame$c", mixed).full
    assert_same_fit(full, gp_select("y ~ I(a^3) + b + d + log(abs(e)) + c", mixed).full)


def test_a_term_from_outside_the_data_is_not_reused_for_new_rows(mixed):
    with pytest.raises(GpError, match="no values for new rows"):
        gp_select("y ~ mixed$a", mixed).predict(mixed.assign(a=0.0))


def test_names_around_a_comprehension_are_visible(mixed):
    power = 2  # noqa: F841
    (result,) = [gp_select(formula, mixed) for formula in ["y ~ I(a^power)"]]
    assert_same_fit(result.full, gp_select("y ~ I(a^2)", mixed).full)


def test_five_hundred_terms():
    data = samples.linear(0, 1500, 500, 0)
    names = " + ".join(data.columns[:-1])
    assert gp_select(f"y ~ {names}", data, n_best=1).selected == ("x1", "x3")
    assert_computes(f"I({names})", data.iloc[:, :-1].sum(axis=1), data)


def test_an_offset_is_in_every_model(mixed):
    result, plain = (gp_select("y ~ a + b + d + offset(2 * c)", mixed), gp_select("I(y - 2 * c) ~ a + b + d", mixed))
    oracle.assert_same_table(result.table, plain.table)
    assert result.formula == "y ~ a + b + offset(2 * c)"
    pd.testing.assert_series_equal(result.predict(mixed), plain.predict(mixed) + 2 * mixed.c)
    pd.testing.assert_series_equal(result.best.fittedvalues + result.best.resid, mixed.y, check_names=False)


@pytest.mark.parametrize("seed", range(80))
def test_each_row_of_the_table_is_the_fit_of_its_own_formula(seed):
    rng = np.random.default_rng(seed)
    fixed = ["0 + f + g", "f/a", "f + g + f:a + g:a", "0 + f:g + f:h + a", "f/g/a", "0 + f*g*a"]
    formula = (
        f"y ~ {fixed[seed]}" if seed < len(fixed) else samples.formula_of(samples.random_terms(rng, 6), seed % 3 > 0)
    )
    data = samples.mixed(rng, 110)
    result = gp_select(formula, data, n_best=8, scale=1.0, penalty=0)
    for terms, p, score, _ in result.table.itertuples(index=False):
        own = gp_select(result.refit(terms).formula, data).full
        assert_same_fit(own, result.refit(terms))
        assert p == len(own.params) == (patsy.dmatrix(own.formula[4:], data).shape[1] if p else 0)
        assert score == pytest.approx(((own.fittedvalues - result.full.fittedvalues) ** 2).sum(), rel=1e-8, abs=1e-10)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y", "no '~'"),
        ("~ a", "no response"),
        ("y ~", "ends too soon"),
        ("y ~ a b", "Unexpected 'b'.*backticks"),
        ("y ~ log(a", "closing bracket"),
        ("y ~ `a", "never closed"),
        ("y ~ 2*a", r"I\(2\*a\)"),
        ("y ~ a^0.5", "whole number"),
        ("y ~ a + (1 | f)", "random effects"),
        ("y ~ a + b > 0", r"inside I\(\)"),
        ("y ~ I(0 < a < 1)", "do not chain"),
        ("y ~ lgo(a)", "no function 'lgo'. Did you mean 'log'"),
        ("y ~ A", "no column 'A'. Did you mean 'a'"),
        ("y ~ . - id", "no column 'id'"),
        ("y ~ log(type)", "no column 'type'"),
        ("y ~ mean(a)", "single"),
        ("y ~ log(f)", "needs numbers"),
        ("y ~ I(f * 2)", "needs numbers"),
        ("y ~ a:offset(b)", "offset"),
        ("y ~ poly(round(a > 0), 3)", "distinct values"),
        ("y ~ C(f, Treatment('z'))", "contrast"),
        ("y ~ " + "(" * 2000 + "a" + ")" * 2000, "nested too deeply"),
        ("y ~ I(9^9^9^9 * a)", "infinite"),
        (None, "must be a string"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_messages(mixed, formula, message):
    with pytest.raises(GpError, match=message):
        gp_select(formula, mixed)


def test_an_error_underlines_its_place(mixed):
    with pytest.raises(GpError) as caught:
        gp_select("y ~ a + log(Air.Flw)", mixed.rename(columns={"b": "Air.Flow"}))
    assert str(caught.value).splitlines() == [
        "The data has no column 'Air.Flw'. Did you mean 'Air.Flow'?",
        "    y ~ a + log(Air.Flw)",
        "                ^^^^^^^",
    ]


def test_limits():
    with pytest.raises(GpError, match="more than 150,000 terms"):
        gp_select("y ~ .^9", samples.linear(0, 50, 100))
    with pytest.raises(GpError, match="101,475 columns; the limit is 100,000"):
        gp_select("y ~ .^2", samples.linear(0, 30, 450))


def test_an_option_that_the_criterion_ignores_is_reported(mixed):
    with pytest.warns(GpWarning, match="does not use estimator"):
        gp_select("y ~ a", mixed, criterion="aic", estimator="mm")
