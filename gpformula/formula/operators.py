"""R's operators, with its rules for missing values and for types that mix."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gpformula.errors import listing
from gpformula.formula.arguments import Column, Table
from gpformula.formula.dates import alike, temporal_arithmetic
from gpformula.formula.factors import ranks
from gpformula.formula.limits import LONGEST_SEQUENCE
from gpformula.formula.vectors import (
    TEMPORAL,
    TEXTUAL,
    Memory,
    Vector,
    as_texts,
    distinct,
    logical,
    number,
    numbers,
    scientific_text,
    side_by_side,
    truths,
)
from gpformula.linalg.arrays import Floats

OPERATORS = Table()
_LARGEST_QUOTIENT = 2.0**52  # Beyond this, a float has no fraction.
_SEQUENCE_SLACK = 2.0**-23  # R's `:` reaches an end that it misses by no more than this.


def _power(base: Floats, exponent: Floats) -> Floats:
    is_undefined = (base < 0) & (exponent % 1 != 0)  # C gives (-2)^Inf and (-Inf)^0.5 a value, and R does not.
    return np.where(is_undefined, np.nan, base**exponent) if is_undefined.any() else base**exponent


def _divided(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The quotient and remainder. R corrects a first guess in extended precision, which decides cases like 1 %% 0.1."""
    guess = np.floor(left / right)
    rest = left - guess.astype(np.longdouble) * right
    correction = np.floor(rest / right)
    is_usual = np.isfinite(right) & (np.abs(guess) <= _LARGEST_QUOTIENT)
    quotient = np.where(
        is_usual, guess + correction, np.where(np.isinf(right) & np.isfinite(left), left // right, guess)
    )
    return quotient.astype(float) + 0.0, np.where(is_usual, rest - correction * right, left % right).astype(float)


def _remainder(left: Floats, right: Floats) -> Floats:
    if ((quotient := np.abs(left / right)) > _LARGEST_QUOTIENT)[np.isfinite(quotient)].any():
        raise ValueError("was given a number so large that its remainder is lost in rounding")
    return _divided(left, right)[1]


_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    "%%": _remainder,
    "%/%": lambda *sides: _divided(*sides)[0],
}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}


def _offer_arithmetic(symbol: str, operation: Any) -> None:
    @OPERATORS.offer(symbol, "e1 e2")
    def apply(memory: Memory, e1: Vector, e2: Vector | None = None) -> Vector:
        if e2 is None:
            if e1.kind in ("date", "time") or symbol not in ("+", "-"):
                raise TypeError(f"needs two sides for {e1.noun}")
            signed = numbers(e1) if symbol == "+" else 0 - numbers(e1) if e1.kind == "logical" else -numbers(e1)
            return e1.holding(signed) if e1.kind == "duration" else number(signed)
        sides = numbers(e1), numbers(e2)
        if e1.kind in TEMPORAL or e2.kind in TEMPORAL:
            return temporal_arithmetic(memory, symbol, operation, e1, e2)
        return number(operation(*side_by_side(*sides)))


def _comparable(left: Vector, right: Vector) -> list[Vector]:
    """Text outranks numbers, and a date reads the text that it is compared with."""
    sides = [left, right]
    if left.kind in TEMPORAL or right.kind in TEMPORAL:
        return alike(sides)
    if left.kind not in TEXTUAL and right.kind not in TEXTUAL:
        return sides
    for at, side in enumerate(sides):
        if side.kind == "number":  # R writes 100000 as 1e+05 unless it is an integer, so either spelling matches.
            side, known = distinct(side), set(sides[1 - at].texts)
            spelled = [text if (text := scientific_text(level)) in known else level for level in side.levels]
            sides[at] = replace(side, levels=tuple(spelled))
    return as_texts(sides)


def _in_order(memory: Memory, left: Vector, right: Vector) -> list[Vector]:
    """Both sides as places among the levels of the one that is an ordered factor."""
    factors = [side for side in (left, right) if side.kind == "factor"]
    if not all(factor.ordered for factor in factors):
        raise TypeError("has no meaning for a factor that is not ordered. Use ordered(), or convert it to numbers")
    if not memory and factors[0].texts != factors[-1].texts:
        raise TypeError(f"needs the same levels on both sides, not {listing(left.texts)} and {listing(right.texts)}")
    memory.setdefault("levels", factors[0].levels)
    return [number(ranks(memory, distinct(side))) for side in (left, right)]


def _offer_comparison(symbol: str, operation: Any) -> None:
    @OPERATORS.offer(symbol, "e1 e2")
    def apply(memory: Memory, e1: Vector, e2: Vector) -> Vector:
        needs_order = symbol not in ("==", "!=") and "factor" in (e1.kind, e2.kind)
        sides = _in_order(memory, e1, e2) if needs_order else _comparable(e1, e2)
        left, right = side_by_side(*(side.values for side in sides))
        return logical(operation(left, right), np.isnan(left) | np.isnan(right))


def _offer_connective(symbol: str, decisive: int) -> None:
    """One side with the decisive value settles the result, even if the other is missing."""

    @OPERATORS.offer(symbol, "e1 e2")
    def apply(e1: Vector, e2: Vector) -> Vector:
        left, right = side_by_side(truths(e1), truths(e2))
        is_settled = (left == decisive) | (right == decisive)
        return logical(np.where(is_settled, decisive, 1 - decisive), ~is_settled & np.isnan(left + right))


for _symbol, _operation in _ARITHMETIC.items():
    _offer_arithmetic(_symbol, _operation)
for _symbol, _operation in _COMPARISONS.items():
    _offer_comparison(_symbol, _operation)
_offer_connective("&", 0)
_offer_connective("|", 1)


@OPERATORS.offer("!", "x")
def _negate(x: Vector) -> Vector:
    return Vector("logical", 1 - truths(x))


@OPERATORS.offer("%in%", "x table")
def _among(memory: Memory, x: Column, table: Vector) -> Vector:
    """Never missing: NA is among the choices only if they hold NA. The choices stay those of the fitted rows."""
    table = memory.setdefault("table", table)
    kinds = {x.kind, table.kind}
    if kinds & {"time", "duration"} and (len(kinds) > 1 or x.unit != table.unit):
        raise TypeError(f"cannot look for {x.noun} among {table.noun}. Use as.numeric() on both sides")
    x, table = _comparable(x, table)
    return logical(np.where(x.missing, table.missing.any(), np.isin(x.values, table.values)))


@OPERATORS.offer(":", "first last")
def _sequence(n_rows: int, first: float, last: float) -> Vector:
    if not abs(last - first) < max(LONGEST_SEQUENCE, n_rows):
        raise ValueError(f"would make more than {LONGEST_SEQUENCE:,} values. For a range, compare with its ends")
    steps = np.arange(int(abs(last - first) + 1 + _SEQUENCE_SLACK))
    return number(first + steps if last >= first else first - steps)


@OPERATORS.offer("%*%", "x y")
def _product(x: Floats, y: Floats) -> Vector:
    return number(x @ y)
