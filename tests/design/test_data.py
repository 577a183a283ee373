import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest

from gpformula import GpError, GpWarning, gp_select
from tests import oracle


@pytest.fixture
def frame(mixed):
    data = mixed[[*"abfy"]].assign(k=np.arange(120) % 7, flag=mixed.g == "v")
    data.loc[3, "a"], data.loc[8, "f"] = np.nan, None
    return data.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(120) ** 2 % 311, "D"))


FORMS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "pd.NA in objects": lambda d: d.astype(object).where(d.notna(), pd.NA),
    "categorical": lambda d: d.astype({"f": "category"}),
    "small integers": lambda d: d.astype({"k": np.uint8}),
    "decimals": lambda d: d.assign(k=[decimal.Decimal(int(k)) for k in d.k]),
    "sparse": lambda d: d.astype({"b": "Sparse[float]"}),
    "python dates": lambda d: d.assign(day=d.day.dt.date),
    "zoned dates": lambda d: d.assign(day=d.day.dt.tz_localize("Europe/Paris")),
    "periods": lambda d: d.assign(day=d.day.dt.to_period("D")),
    "duplicate index": lambda d: d.set_axis([5] * len(d)),
    "multi-index": lambda d: d.set_axis(pd.MultiIndex.from_product([range(60), ["l", "r"]])),
    "date index": lambda d: d.set_axis(pd.date_range("2020", periods=120, tz="Asia/Tokyo", name="t")[::-1].repeat(1)),
    "dict": lambda d: d.to_dict("list"),
    "polars": polars.from_pandas,
    "polars types": lambda d: polars.from_pandas(d).cast({"f": polars.Categorical, "day": polars.Date}).lazy(),
    "pyarrow": pyarrow.Table.from_pandas,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_frame_gives_the_same_answer(frame, form):
    formula = "y ~ . + I(k^2) + I(a > 0 | f == 'q')"
    plain, result = gp_select(formula, frame), gp_select(formula, FORMS[form](frame))
    oracle.assert_same_table(result.table, plain.table)
    pd.testing.assert_series_equal(result.full.params, plain.full.params)
    np.testing.assert_allclose(result.full.predict(FORMS[form](frame)), plain.full.predict(frame))
    copy = pickle.loads(pickle.dumps(result))
    pd.testing.assert_series_equal(copy.full.resid, result.full.resid)
    np.testing.assert_allclose(copy.full.predict(FORMS[form](frame)), plain.full.predict(frame))
    assert len(result.best.augment()) == 118 and "2 rows dropped" in str(result.summary())


def test_the_callers_data_and_the_result_cannot_change_each_other(frame):
    def vandal(x):
        x[:] = np.arange(len(x)) % 5
        return x

    before, weights = frame.copy(), np.ones(len(frame))
    result = gp_select("y ~ . + vandal(b)", frame, weights=weights)
    expected = gp_select("y ~ . + vandal(b)", before).full.params
    pd.testing.assert_frame_equal(frame, before)
    frame.loc[:, ["a", "b", "y"]], weights[:] = 0.0, 7
    pd.testing.assert_series_equal(result.full.params, expected)


def test_every_subset_uses_the_same_rows(frame):
    frame.loc[[3, 20], "b"] = np.nan
    result = gp_select("y ~ a + log(abs(b)) + f", frame)
    assert list(result.dropped_rows) == [3, 8, 20] and result.refit([]).nobs == 117
    oracle.assert_same_table(result.table, gp_select("y ~ a + log(abs(b)) + f", frame.dropna()).table)
    assert "3 rows dropped for missing values (b: 2, a: 1, f: 1)." in str(result.summary())
    assert gp_select("y ~ . - a - b - f", frame).best.nobs == 120
    with pytest.raises(GpError, match=r"rows 3, 8 \(a: 1, f: 1\)"):
        gp_select("y ~ a + f", frame, missing="raise")


def test_unused_and_emptied_levels(mixed):
    data = mixed.assign(f=pd.Categorical(mixed.f, ["zero", "p", "q", "r"]), a=mixed.a.mask(mixed.f == "p"))
    result = gp_select("y ~ a + f", data)
    assert list(result.params.index) == ["Intercept", "a", "f[T.r]"] and result.table["p"][0] == 3
    assert "Levels of f with no rows, left out: zero, p." in str(result.summary())


@pytest.mark.parametrize("cell", ["pu", "pv", "qu", "rv"])
@pytest.mark.parametrize("terms", [["f", "g", "f:g", "a"], ["f:g", "a"], ["f", "f:g", "a:f:g"]])
def test_an_empty_cell(mixed, cell, terms):
    data = mixed[mixed.f + mixed.g != cell]
    result = gp_select(f"y ~ {' + '.join(terms)}", data, n_best=None)
    oracle.assert_table(result.table, oracle.brute_force(data, terms))
    assert len(result.full.params) == result.table["p"].max() and "empty cells" in str(result.summary())
    pd.testing.assert_series_equal(result.full.predict(data), result.full.fittedvalues)
    with pytest.warns(GpWarning, match="no rows like"):
        assert result.full.predict(mixed).notna().all()


@pytest.mark.parametrize("constant", [7.0, 0, "only", True, np.resize([0.3, 0.1 + 0.2], 120)], ids=str)
def test_a_constant_column(mixed, constant):
    result = gp_select("y ~ a*same + b + c", mixed.assign(same=constant))
    oracle.assert_same_table(result.table, gp_select("y ~ a + b + c", mixed).table)
    assert "repeat their margins: same, a:same." in str(result.summary())


def test_dates_are_numbers_as_in_r(mixed):
    days = np.arange(120) * 3 + 18_000
    for unit, count in (("D", days), ("s", days * 86_400 + 3600 * (days % 5))):
        data = mixed.assign(when=pd.to_datetime(count, unit=unit), count=count)
        fit, plain = gp_select("y ~ a + when", data).full, gp_select("y ~ a + count", data).full
        np.testing.assert_allclose(fit.params, plain.params)
        np.testing.assert_allclose(fit.predict(data.head(1)), plain.fittedvalues.head(1))
    assert fit.predict({"a": 0, "when": datetime.date(1970, 1, 2)})[0] == pytest.approx(plain.params @ [1, 0, 86_400])


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ a", lambda d: {"a": d.a.astype(str)}, "a holds numbers stored as text.*pd.to_numeric"),
        ("y ~ a", lambda d: {"a": d.a.astype(object).mask(d.index == 2, "n/a")}, "beside 'n/a'"),
        ("y ~ a", lambda d: {"a": [f"${i % 9},000" for i in d.index]}, r"factor\(a\)"),
        ("y ~ a", lambda d: {"a": [f"2020-01-{1 + i % 20}" for i in d.index]}, "dates stored as text"),
        ("y ~ a", lambda d: {"a": d.a.mask(d.index.isin([4, 9]), np.inf)}, "a is infinite in rows 4, 9"),
        ("y ~ center(a)", lambda d: {"a": d.a.mask(d.index == 4, -np.inf)}, "in row 4[.]"),
        ("log(y) ~ a", lambda d: {"y": d.y.abs().mask(d.index == 7, 0)}, r"log\(y\) is infinite or undefined in row 7"),
        ("y ~ sqrt(a)", lambda d: {"a": d.a.abs().mask(d.index == 7, -1)}, "undefined in row 7"),
        ("y ~ a:b", lambda d: {"a": d.a * 1e200, "b": d.b * 1e200}, "a:b overflows"),
        ("f ~ a", lambda d: {}, "response f is text"),
        ("cbind(y, b) ~ a", lambda d: {}, "has 2 columns"),
        ("y ~ a + b", lambda d: {"b": d.b.where(d.index < 3)}, r"3 columns but only 3 usable rows.*\(b: 117\)"),
        ("y ~ a + b", lambda d: {"b": None}, r"no usable rows.*\(b: 120\)"),
        ("y ~ a", lambda d: {"a": d.a * 1j}, "complex"),
        ("y ~ a", lambda d: {"a": [[1]] * 120}, "list"),
    ],
)
def test_data_that_cannot_be_used(mixed, formula, change, message):
    with pytest.raises(GpError, match=message):
        gp_select(formula, mixed.assign(**change(mixed)))


def test_a_factor_with_a_level_for_each_row_is_never_chosen(mixed):
    data = mixed.assign(id=[f"p{i}" for i in mixed.index])
    assert gp_select("y ~ a + id", data).selected == ("a",)
    with pytest.raises(GpError, match="120 usable rows"):
        gp_select("y ~ a + id", data, force_in="id")


def test_things_that_are_not_frames(mixed):
    for data, message in [
        ("cars.csv", "not a str"),
        (mixed.to_numpy(), "GpSelector"),
        ({"y": [1, 2], "a": [1]}, "same length"),
        (pd.concat([mixed, mixed.a], axis=1), "more than one column named 'a'"),
        (mixed.head(0), "no usable rows"),
    ]:
        with pytest.raises(GpError, match=message):
            gp_select("y ~ a", data)


def test_digits_may_be_categories_when_the_user_says_so(mixed):
    data = mixed.assign(code=mixed.f.map({"p": "1", "q": "2", "r": "10"}))
    expected = gp_select("y ~ f", data).full.scale
    assert gp_select("y ~ factor(code)", data).full.scale == pytest.approx(expected)
    assert gp_select("y ~ code", data.astype({"code": "category"})).full.scale == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "AICc"}, "'gp', 'aic'"),
        ({"penalty": "p4"}, "'p1', 'p2', 'p3'"),
        ({"penalty": -1}, "at least 0"),
        ({"penalty": lambda n, p: 1}, r"f\(n, p, k\)"),
        ({"penalty": lambda n, p, k: np.nan}, "finite"),
        ({"scale": 0}, "positive"),
        ({"scale": 1e-200}, "overflow"),
        ({"estimator": "tukey"}, "'bisquare'"),
        ({"tuning": (1, 2)}, "one positive number"),
        ({"estimator": "hampel", "tuning": (4, 2, 8)}, "a <= b < c"),
        ({"force_in": ["aa"]}, "Did you mean 'a'"),
        ({"force_in": [0]}, "names of terms"),
        ({"force_in": "b:a", "max_terms": 2}, "3 forced terms"),
        ({"max_terms": 1.5}, "whole number"),
        ({"n_bset": 2}, "Did you mean 'n_best'"),
        ({"n_best": 0}, "at least 1"),
        ({"missing": "keep"}, "'drop', 'raise'"),
        ({"backend": "r"}, "'numba', 'statsmodels'"),
        ({"time_limit": -1}, "seconds"),
        ({"weights": "ww"}, "not a column"),
        ({"weights": "a"}, "negative or infinite in rows"),
        ({"weights": "f"}, "must be numbers"),
        ({"weights": [1, 2]}, "2 values, but the data has 120"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_bad_options(mixed, options, message):
    with pytest.raises(GpError, match=message):
        gp_select("y ~ a * b", mixed, **options)


def test_weights_are_inverse_variances(mixed, plain_huber):
    data = mixed[[*"abcy"]].assign(w=1.0 + np.arange(120) % 4)
    data.loc[0, "w"], data.loc[1, "w"] = 0, np.nan
    result = gp_select("y ~ .", data, weights="w")
    assert result.full.terms == ("a", "b", "c") and list(result.dropped_rows) == [0, 1]
    root = data.w[2:] ** 0.5
    plain = gp_select("y ~ 0 + one + a + b + c", data[2:].assign(one=1).mul(root, axis=0), force_in="one")
    np.testing.assert_allclose(result.table["score"], plain.table["score"])
    np.testing.assert_allclose(result.best.bse, plain.best.bse)
    np.testing.assert_allclose(result.best.resid * root, plain.best.resid)
    for weights in (data.w.to_numpy() * 1e9, data.w[::-1]):
        oracle.assert_same_table(gp_select("y ~ a + b + c", data, weights=weights).table, result.table)
