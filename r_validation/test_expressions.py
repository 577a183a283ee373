"""Random expressions through R and through gpformula: each is equal, refused, or a listed difference."""

import collections
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rpy2 import robjects

from gpformula import GpError
from gpformula.formula.expression import Expression, Scope
from gpformula.formula.frame import Frame
from gpformula.formula.functions import BUILTINS, Coded, as_number, is_temporal, level_text
from gpformula.formula.operators import OPERATORS
from gpformula.formula.syntax import Syntax
from r_validation import random_expressions
from r_validation.bridge import r

FIRST_SEED = int(os.environ.get("FIRST_SEED", 0))
N_FRAMES, N_EACH = int(os.environ.get("N_FRAMES", 25)), 200
# These are patsy's, which tests/formula compares with patsy; and offset() is a term, not a value.
NOT_IN_R = {"center", "standardize", "cr", "cc", "te", "offset"}

r.source(str(Path(__file__).with_name("expressions.R")))


@pytest.fixture(scope="module", autouse=True)
def plain_locale():
    """Text sorts by code point, and a time without a zone is in UTC."""
    collation, zone = r["Sys.getlocale"]("LC_COLLATE"), r["Sys.getenv"]("TZ")
    r('Sys.setlocale("LC_COLLATE", "C"); Sys.setenv(TZ = "UTC")')
    yield
    r["Sys.setlocale"]("LC_COLLATE", collation)
    r["Sys.setenv"](TZ=zone)


def r_column(column):
    def strings(values):
        return robjects.StrVector([robjects.NA_Character if pd.isna(value) else str(value) for value in values])

    def doubles(values):
        return r("function(x) replace(x, is.nan(x), NA)")(robjects.FloatVector(values.to_numpy(float, na_value=np.nan)))

    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = robjects.IntVector(column.cat.codes)
        levels = strings(column.cat.categories)
        return r.factor(codes, robjects.IntVector(range(len(levels))), levels, ordered=column.cat.ordered)
    if column.name in ("day", "born", "zoned_day"):
        return r["as.Date"](strings(column.dt.strftime("%Y-%m-%d")))
    if column.dtype.kind == "M":
        seconds = (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        return r[".POSIXct"](doubles(seconds), str(column.dt.tz or "UTC"))
    if column.dtype.kind == "m":
        unit, length = ("days", 86400) if column.name == "stay" else ("secs", 1)
        return r[".difftime"](doubles(column.dt.total_seconds() / length), unit)
    convert = {"b": "as.logical", "i": "as.integer", "f": "identity"}.get(column.dtype.kind)
    return r[convert](doubles(column)) if convert else strings(column)


def from_r(answer):
    parts = {name: list(part) for name, part in zip(answer.names, answer, strict=True)}
    if parts["kind"] == ["error"]:
        return {"kind": "error", "needed": []}
    values = [None if gone else value for value, gone in zip(parts["values"], parts["missing"], strict=True)]
    return {**parts, "kind": parts["kind"][0], "unit": parts["unit"][0], "values": values}


def ours(expression, data, units):
    scope = Scope(Frame(data), {})
    value, _ = expression.evaluate({name: scope.column(name) for name in expression.columns}, data.index)
    value = value.values if isinstance(value, Coded) else value
    value, unit = pd.Series(value.ravel("F") if isinstance(value, np.ndarray) else value), expression.unit
    if is_temporal(value):  # A column that I() left as it was.
        value, unit = as_number(units, value), "days" if units["daily"] else "secs"
    kind, levels = {"b": "logical", "f": "number", "i": "number"}.get(value.dtype.kind, "text"), []
    if isinstance(value.dtype, pd.CategoricalDtype):
        kind, levels = "ordered" if value.cat.ordered else "factor", list(map(level_text, value.cat.categories))
    convert = float if kind in ("logical", "number") else level_text
    values = [None if pd.isna(item) else convert(item) for item in value.astype(object)]
    return {"kind": kind, "unit": unit, "levels": levels, "values": values}


def is_close(first, second, size):
    """Numbers in text may differ in their last digits, as two libraries' sin() do, and times by a microsecond."""
    if first == second or first is None or second is None:
        return first == second
    if isinstance(first, str):
        first, second = (re.split(r"(\d+\.\d{4,})", text) for text in (first, second))
        pairs = zip(map(float, first[1::2]), map(float, second[1::2]), strict=True)
        slack = 2e-6 if ":" in "".join(first) else 0
        return first[::2] == second[::2] and all(abs(one - other) <= 1e-9 * other + slack for one, other in pairs)
    return abs(first - second) <= 1e-9 * max(abs(second), size) < np.inf


def is_same(first, second):
    if any(first[part] != second.get(part) for part in ("kind", "unit")):
        return False
    is_text = first["kind"] not in ("logical", "number")
    size = (
        0 if is_text else np.median([abs(value) for value in second["values"] if value and np.isfinite(value)] or [0])
    )
    return all(
        len(first[part]) == len(second[part])
        and all(is_close(one, other, max(size, 1e-3)) for one, other in zip(first[part], second[part], strict=True))
        for part in ("levels", "values")
    )


def judge(text, data, r_data, rng):
    """The outcome, and what it rests on."""
    theirs = from_r(r["value_of"](text, r_data, robjects.globalenv))
    try:
        syntax = Syntax(text)
        expression = Expression(syntax, syntax.right, Scope(Frame(data), {}))
        value = ours(expression, data, units := {})
    except GpError as error:
        has_value = any(value is not None for value in theirs.get("values", ()))  # R's factor * 2 is all NA.
        return "refused" if has_value else "refused by both", str(error)
    if len(value["values"]) % len(data) == 0:
        rows = rng.permutation(len(data))[: rng.choice([1, 3])]
        expected = np.array(value["values"], object).reshape(-1, len(data))[:, rows].ravel().tolist()
        if not is_same(again := ours(expression, data.iloc[rows], units), {**value, "values": expected}):
            return "different", f"new rows get {again}, not {expected}"
    if is_same(value, theirs):
        return "equal", ""
    amended = from_r(r["with_differences"](text, r_data))
    if amended["needed"] and is_same(value, amended):
        return "listed", amended["needed"]
    return "different", f"R: {amended}\nours: {value}"


@pytest.fixture(scope="module")
def outcomes():
    found = collections.defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + N_FRAMES):
        rng = np.random.default_rng(seed)
        data = random_expressions.frame(rng)
        r_data = robjects.ListVector({name: r_column(data[name]) for name in data})
        for text in [random_expressions.expression(rng) for _ in range(N_EACH)]:
            outcome, detail = judge(text, data, r_data, rng)
            found[outcome].append((text, detail))
    print({outcome: len(cases) for outcome, cases in found.items()})
    return found


def test_none_differs(outcomes):
    assert not outcomes["different"], "\n\n".join(f"{text}\n{detail}" for text, detail in outcomes["different"][:10])


def test_few_are_refused_or_listed(outcomes):
    accepted_by_r = sum(len(outcomes[outcome]) for outcome in ("equal", "listed", "refused"))
    assert len(outcomes["refused"]) < 0.1 * accepted_by_r
    assert len(outcomes["equal"]) > 0.8 * accepted_by_r


def test_a_refusal_starts_with_a_name(outcomes):
    for text, message in outcomes["refused"] + outcomes["refused by both"]:
        assert re.match(r"[\w.]+\(\) (?!could not)|'\S+' (?!could not)|A named vector", message), (text, message)


def test_every_function_gives_rs_value(outcomes):
    tokens = collections.Counter(
        token.value.rpartition("::")[2] for text, _ in outcomes["equal"] for token in Syntax(text).tokens
    )
    assert not [name for name in {*BUILTINS, *OPERATORS} - NOT_IN_R if tokens[name] < 3]


def test_the_differences_are_in_the_manual(outcomes):
    manual = (Path(__file__).parents[1] / "docs" / "coming-from-r.md").read_text()
    assert not {topic for _, topics in outcomes["listed"] for topic in topics if f"\n| {topic} |" not in manual}
