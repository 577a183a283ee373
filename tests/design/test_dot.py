"""What `.` leaves out, reads as dates, and refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, GpWarning, gp_select
from gpformula.design.design import Design

ROWS = np.arange(120)


def suggested(formula, data, **options):
    """The error's message, and the design of the formula that it ends with."""
    with pytest.raises(GpError) as caught:
        Design(formula, data, {}, **options)
    message = str(caught.value)
    return message, Design(message.splitlines()[-1], data, {}, **options)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("who", [f"p{row}" for row in ROWS], "120 values in 120 rows"),
        ("who", pd.Categorical(ROWS), "120 values"),
        ("comment", [f"said {row % 70}" for row in ROWS], "free text"),
        ("rownames", ROWS + 1947, "row labels"),
        ("Unnamed: 0", ROWS % 60, "row labels"),
        ("ID", ROWS * 7 + 1000, "identifier"),
        ("id", [f"{row:05}" for row in ROWS], "identifier"),
        ("id", ROWS + 2**60, "identifier"),
        ("school_id", ROWS % 30, "identifier"),
        ("subject", [str(row % 30).replace("7", "7a") for row in ROWS], "identifier"),
        ("userId", ROWS[::-1], "identifier"),
        ("obs", ROWS + 1, "row numbers"),
        ("X", ROWS + 1, "row numbers"),
        ("rare", np.where(ROWS < 59, 1.5 * ROWS, np.nan), "missing in 61 of 120 rows"),
        ("blank", None, "missing in 120"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_that_is_no_predictor_is_left_out_and_reported(mixed, name, values, reason):
    data = mixed[[*"afy"]].copy()
    data.insert(0, name, values)
    design = Design("y ~ .^2", data, {})
    assert design.term_names == ["a", "f", "a:f"] and design.n == 120 and name not in design.columns
    assert list(design.left_out) == [name] and reason in design.left_out[name]
    assert Design("y ~ a + f", data[[*"afy"]], {}, **design.settings).left_out == design.left_out
    assert name in str(gp_select("y ~ .", data).summary())


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, ROWS + 1) for name in ("x", "t", "time", "dose", "X", "acid", "PAID")),
        ("year", ROWS + 1900),
        ("party_id", ROWS % 7),
        ("index", ROWS * 3 + 100),
        ("id", np.sqrt(ROWS)),
        ("row", ROWS % 20),
        ("subject", [f"s{row % 30}" for row in ROWS]),
        ("half", np.where(ROWS < 60, ROWS, np.nan)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_that_may_be_a_predictor_stays(mixed, name, values):
    assert Design("y ~ .", mixed[[*"ay"]].assign(**{name: values}), {}).term_names == ["a", name]


def test_naming_a_column_keeps_it(mixed):
    data = mixed[[*"ay"]].assign(id=ROWS)
    assert Design("y ~ . + id", data, {}).term_names == ["a", "id"]
    assert Design("y ~ .^2 - a:id", data, {}).term_names == ["a"]
    with pytest.raises(GpError, match=r"left out 'id'.*y ~ \. \+ id"):
        gp_select("y ~ .", data, force_in="id")


def test_missingness_is_judged_on_the_rows_that_have_a_response(mixed):
    data = mixed[[*"aby"]].assign(y=mixed.y.where(ROWS < 40), b=mixed.b.where(ROWS < 30))
    assert Design("y ~ .", data, {}).term_names == ["a", "b"]


@pytest.mark.parametrize(("layout", "unit"), [("%Y-%m-%d", "D"), ("%Y-%m-%dT%H:%M:%SZ", "s"), ("%Y-%m-%d %H:%M", "m")])
def test_iso_text_is_dates(mixed, layout, unit):
    dates = mixed[[*"ay"]].assign(when=pd.Series(pd.to_datetime(ROWS**2 + 9_000, unit=unit)).where(ROWS != 5))
    text = dates.assign(when=dates.when.dt.strftime(layout))
    expected, result = gp_select("y ~ .", dates).full, pickle.loads(pickle.dumps(gp_select("y ~ .", text))).full
    pd.testing.assert_series_equal(result.params, expected.params)
    for fit, new in ((result, text), (result, dates), (expected, text)):
        pd.testing.assert_series_equal(fit.predict(new), expected.predict(dates))
    with pytest.raises(GpError, match="held dates"):
        result.predict(text.assign(when="soon"))


def test_capped_counts_are_a_factor(mixed):
    design = Design("y ~ .", mixed[["y"]].assign(kids=np.resize(["1", "2", "3+"], 120)), {})
    assert design.coding([0]).names == ["Intercept", "kids[T.2]", "kids[T.3+]"]
    assert design.notes == ["kids is a factor, with the levels 1, 2, 3+."]


@pytest.fixture
def messy(mixed):
    columns = {
        "price $": [f"₹{row}" for row in ROWS],
        "mass": [f"{row % 40} kg" for row in ROWS],
        "grade": np.resize(["1", "2", "?"], 120),
        "day": [f"{1 + row % 28}/3/2020" for row in ROWS],
        "never": [f"2021-02-{1 + row % 30:02}" for row in ROWS],
        "lists": [[1]] * 120,
        "ratio": np.where(ROWS == 3, np.inf, ROWS),
    }
    return mixed[[*"aby"]].assign(**columns)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ .", ["a", "b", "factor(grade)"]),
        ("y ~ . - b  # a comment", ["a", "factor(grade)"]),
        ("y ~ (. - b)^2", ["a", "factor(grade)", "a:factor(grade)"]),
        ("y ~ 0 + a + `price $` + mass + grade + day + never + lists + ratio + offset(b)", ["a", "factor(grade)"]),
    ],
)
def test_one_error_lists_everything_and_ends_in_a_formula_that_runs(messy, formula, terms):
    message, design = suggested(formula, messy)
    assert sum(line.startswith("- ") for line in message.splitlines()) == 7
    assert design.term_names == terms
    assert (design.intercept, len(design.offsets)) == ((False, 1) if "offset" in formula else (True, 0))


def test_the_formula_avoids_faults_in_the_rows_that_it_brings_back(mixed):
    data = mixed[[*"aby"]].assign(a=mixed.a.mask(ROWS == 0, np.inf), b=mixed.b.mask(ROWS == 1, np.inf).mask(ROWS == 0))
    assert suggested("y ~ .", data)[1].term_names == []


def test_too_few_complete_rows_are_blamed_on_columns(mixed):
    data = mixed[[*"ay"]].assign(**{f"m{at}": mixed.b.mask(at == ROWS % 3) + ROWS**at for at in range(3)})
    message, design = suggested("y ~ .", data)
    assert "no usable rows" in message and "m0: 40" in message and "missing='fill'" in message
    assert design.term_names == ["a", "m0"] and design.n == 80


def test_losing_most_rows_warns_once(mixed):
    data = mixed[[*"aby"]].assign(a=mixed.a.mask(ROWS < 40), b=mixed.b.mask(ROWS >= 99))
    with pytest.warns(GpWarning, match=r"Only 59 of 120 rows.*a: 40, b: 21.*missing='fill'"):
        result = gp_select("y ~ .", data)
    assert pickle.loads(pickle.dumps(result)).best.nobs == 59


@pytest.mark.parametrize("right", ["f * g + a + b", "0 + f:g + f + a + offset(b)", "poly(a, 3) * f + b"])
@pytest.mark.parametrize("most", [1, 3, 5, 9])
def test_a_design_that_is_too_wide_offers_a_formula_that_fits(mixed, right, most):
    formula = str(Design(f"y ~ {right}", mixed, {}).too_wide("Too few rows.", most)).splitlines()[-1]
    smaller = Design(formula, mixed, {})
    assert len(smaller.coding(range(len(smaller.terms))).names) <= most and bool(smaller.terms) == (most > 1)
