"""Filled values and unseen levels, against the same thing done in pandas."""

import pickle

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest

from gpformula import GpError, gp_select
from gpformula.design.design import Design
from gpformula.design.new_rows import rows_to_predict
from gpformula.formula.frame import Frame

ROWS = np.arange(120)


def test_filling_equals_a_median_an_indicator_and_a_level(mixed):
    data = mixed[[*"abfy"]].assign(
        a=mixed.a.mask(ROWS % 3 > 0), f=mixed.f.mask(ROWS % 7 == 0), y=mixed.y.mask(ROWS < 9)
    )
    medians = data[9:][["a", "b"]].median()

    def by_pandas(rows):
        return rows.fillna({**medians, "f": "z"}).assign(gap=rows.a.isna() * 1.0)

    result = gp_select("y ~ .", data, missing="fill")
    expected = gp_select("y ~ a + gap + b + f", by_pandas(data)).full
    assert result.full.terms == ("a", "b", "f") and result.full.nobs == 111
    assert list(result.full.params.index) == ["Intercept", "a", "a[missing]", "b", "f[T.q]", "f[T.r]", "f[T.(missing)]"]
    np.testing.assert_allclose(result.full.params, expected.params, rtol=1e-6)
    new = data.assign(b=data.b.mask(ROWS % 5 == 0))[:40]
    for fit in (result.full, pickle.loads(pickle.dumps(result)).full):
        np.testing.assert_allclose(fit.predict(new), expected.predict(by_pandas(new)), rtol=1e-6)


def test_a_transform_is_filled_after_it_is_computed(mixed):
    data = mixed.assign(a=mixed.a.mask(ROWS < 30))
    design = Design("y ~ exp(a) + offset(b)", data.assign(b=data.b.mask(ROWS == 0)), {}, missing="fill")
    values = np.exp(data.a[1:])
    np.testing.assert_allclose(design.matrix(design.coding([0]))[1:], [values.fillna(values.median()), values.isna()])


@pytest.mark.parametrize("right", ["f + a", "f * a + g", "f * g * a", "C(f, Sum):a + g", "C(f, np.eye(3)[:, :1]) * g"])
def test_an_unseen_level_is_averaged_over_the_fitted_rows(mixed, right):
    design = Design(f"y ~ {right}", mixed, {})
    coding = design.coding(range(len(design.terms)))
    new = pd.DataFrame({"f": ["new", "q", "new", None], "g": ["u", "v", "new", "u"], "a": [0.5, 1, 2, 3]})
    stand_ins = [mixed.assign(g="u", a=0.5), new[1:2], mixed.assign(a=2.0)]
    expected = [rows_to_predict(design, coding, Frame(rows))[1].mean(axis=1) for rows in stand_ins]
    _, matrix, _, complete = rows_to_predict(design, coding, Frame(new), "average")
    np.testing.assert_allclose(matrix.T, expected, atol=1e-12)
    assert complete.tolist() == [True, True, True, False]
    assert rows_to_predict(design, coding, Frame(new), "missing")[3].tolist() == [False, True, False, False]
    with pytest.raises(GpError, match="level 'new'.*unseen="):
        rows_to_predict(design, coding, Frame(new))


def test_a_gap_in_a_factor_that_had_none_is_filled_with_the_average(mixed):
    design = Design("y ~ f", mixed, {}, missing="fill")
    matrix = rows_to_predict(design, design.coding([0]), Frame({"f": [None]}))[1]
    np.testing.assert_allclose(matrix[:, 0], [1, (mixed.f == "q").mean(), (mixed.f == "r").mean()])


def test_rs_missing_double_is_missing_without_a_warning(mixed):
    values = mixed.a.to_numpy(copy=True)
    values.view(np.uint64)[2] = 0x7FF00000000007A2
    assert Design("y ~ a + round(a)", mixed.assign(a=values), {}).dropped_rows.tolist() == [2]
    assert Design("y ~ round(z)", mixed, {"z": values}).dropped_rows.tolist() == [2]


def test_rs_missing_integer_is_missing(mixed):
    counts = np.where(ROWS == 2, -(2**31), ROWS % 5 + 1).astype(np.int32)
    for formula, options in (("y ~ k", {}), ("y ~ log(k)", {}), ("k ~ a", {}), ("y ~ a", {"cluster": "k"})):
        assert Design(formula, mixed.assign(k=counts), {}, **options).dropped_rows.tolist() == [2]
    assert Design("y ~ a", mixed, {}, weights=counts.tolist()).dropped_rows.tolist() == [2]
    assert Design("y ~ k", {"y": mixed.y.tolist(), "k": counts.tolist()}, {}).dropped_rows.tolist() == [2]
    assert Design("y ~ k", mixed.assign(k=counts.astype(np.int64)), {}).n == 120


@pytest.mark.parametrize(
    "convert", [pyarrow.table, lambda data: pyarrow.table(data).to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_an_ordered_arrow_dictionary_keeps_its_order(mixed, convert):
    data = convert(mixed.assign(f=pd.Categorical(mixed.f, ["r", "p", "q"], ordered=True)))
    assert Design("y ~ f", data, {}).coding([0]).names == ["Intercept", "f[T.p]", "f[T.q]"]


def test_an_arrow_table_keeps_the_index_that_it_came_with(mixed):
    for data in (mixed[[*"ay"]].set_axis([f"r{row}" for row in ROWS]), mixed[[*"ay"]][5:]):
        design = Design("y ~ .", pyarrow.table(data), {})
        assert design.term_names == ["a"] and design.index.tolist() == data.index.tolist()


def test_only_used_columns_are_converted(mixed):
    data = polars.from_pandas(mixed).with_columns(
        long=polars.Series(ROWS, dtype=polars.Int128),
        nested=polars.Series([[1]] * 120, dtype=polars.List(polars.Int128)),
        thing=polars.Series([object()] * 120, dtype=polars.Object),
    )
    np.testing.assert_array_equal(Design("y ~ long", data, {}).values["long"], ROWS)
    with pytest.raises(GpError, match=r"(?s)column nested.*column thing.*y ~ \. - nested - thing$"):
        Design("y ~ .", data, {})
