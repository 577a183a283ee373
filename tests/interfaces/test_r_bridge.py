"""The Python half of the R package, given what the R half sends. r_validation runs the two together."""

import numpy as np
import pandas as pd
import pytest

from gpformula import gp_select
from gpformula.interfaces.r_bridge import run
from gpformula.interfaces.r_names import with_words_quoted
from gpformula.interfaces.r_values import packed_for_r, read_frame, read_vector

R_NA = np.array([0x7FF00000000007A2], np.uint64).view(float)[0]
N = 60
RNG = np.random.default_rng(0)
X, CODES = RNG.normal(size=N), RNG.integers(1, 4, N).astype(float)
Y = X**2 + CODES + RNG.normal(size=N)
LEVELS = ["a", "b:c", "(0,1]"]
FRAME = {
    "n": N,
    "rows": None,
    "names": ["y", "f", "x"],
    "is_plain": [True, False, True],
    "numbers": np.column_stack([Y, X]),
    "others": [{"kind": "factor", "values": CODES, "levels": LEVELS, "ordered": False}],
}
PIECES = [{"label": "sq(x)", "keys": ["sq(x)"], "suffixes": []}]
CONTEXT = {"constants": [], "columns": {"sq(x)": {"kind": "number", "values": X**2}}}


def select(formula, **options):
    return run("select", [formula, FRAME, PIECES, CONTEXT, options, []])


@pytest.mark.parametrize(
    ("packed", "first"),
    [
        ({"kind": "number"}, 1.0),
        ({"kind": "logical"}, True),
        ({"kind": "text", "levels": ["a"]}, "a"),
        ({"kind": "factor", "levels": ["a"], "ordered": True}, "a"),
        ({"kind": "time"}, pd.Timestamp("1970-01-01 00:00:01")),
        ({"kind": "time", "zone": "Asia/Tokyo"}, pd.Timestamp("1970-01-01 09:00:01", tz="Asia/Tokyo")),
        ({"kind": "duration"}, pd.Timedelta(seconds=1)),
    ],
)
def test_every_kind_of_vector_keeps_its_na(packed, first):
    column = pd.Series(read_vector(packed | {"values": np.array([1.0, R_NA])}))
    assert column[0] == first and column.isna().tolist() == [False, True]


def test_a_frame_keeps_its_columns_order_and_counts_rows_from_one():
    frame = read_frame(FRAME)
    assert list(frame) == ["y", "f", "x"] and frame.index[0] == 1
    np.testing.assert_array_equal(frame["x"], X)


def test_a_piece_is_a_term_under_rs_name_and_survives_saving():
    packed = select("y ~ `sq(x)` * f", force_in="`sq(x)`:f", max_terms=3.0)["value"]
    data = pd.DataFrame({"y": Y, "x": X, "f": pd.Categorical.from_codes(CODES.astype(int) - 1, LEVELS)})
    expected = gp_select("y ~ I(x^2) * f", data, force_in="I(x^2):f").params
    for held in packed["held"], run("restore", [packed["saved"], PIECES, None])["value"]:
        params = run("get", [held, "params"])["value"]
        assert params["names"]["values"] == ["(Intercept)", "sq(x)", "fb:c", "f(0,1]", "sq(x):fb:c", "sq(x):f(0,1]"]
        np.testing.assert_allclose(params["values"], expected)
        assert run("needs", [held])["value"] == ["sq(x)", "f"]


def test_errors_and_warnings_come_back_as_text_for_r():
    assert select("y ~ x", max_terms=0.5)["error"].endswith("or NULL.")
    for _ in range(2):  # Python would show a repeated warning only once.
        assert "does not use penalty" in select("y ~ x", criterion="aic", penalty=3.0)["warnings"][0]


def test_pythons_words_are_quoted_only_where_they_are_names():
    formula = r'y ~ None + lambda.1 + `a not b` + I(s == "a \" None") + f(True)'
    assert with_words_quoted(formula) == r'y ~ `None` + lambda.1 + `a not b` + I(s == "a \" None") + f(`True`)'


@pytest.mark.parametrize(("count", "expected"), [(2**40, 2.0**40), (2**2000, np.inf)])
def test_a_count_too_large_for_rs_integers_is_a_double(count, expected):
    value = packed_for_r(count, str)["values"]
    assert type(value) is float and value == expected
