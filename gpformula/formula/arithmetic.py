"""R's functions of numbers, row by row."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gpformula.formula.arguments import Table
from gpformula.formula.dates import alike
from gpformula.formula.vectors import TEMPORAL, Vector, number, numbers, side_by_side
from gpformula.linalg.arrays import Floats

ARITHMETIC = Table()
_SAME_NAME = "exp expm1 log2 log10 log1p sqrt abs sign floor trunc sin cos tan sinh cosh tanh"
UFUNCS = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "ceiling": np.ceil,
}
_KEEP_A_DURATION = ("abs", "sign", "floor", "ceiling", "trunc")
_FLOAT_DIGITS = 15  # A float has no more decimal digits than this to round away.


def _rounded_like(x: Vector, values: Floats) -> Vector:
    if x.kind in ("date", "time"):
        raise TypeError(f"is not offered for {x.noun}. Use as.numeric() or as.Date() first")
    return x.holding(values) if x.kind == "duration" else number(values)


def _offer_ufunc(name: str, ufunc: Any) -> None:
    @ARITHMETIC.offer(name, "x")
    def apply(x: Vector) -> Vector:
        values = ufunc(numbers(x))
        return _rounded_like(x, values) if name in _KEEP_A_DURATION else number(values)


for _name, _ufunc in UFUNCS.items():
    _offer_ufunc(_name, _ufunc)


@ARITHMETIC.offer("log", "x base")
def _log(x: Floats, base: Floats | None = None) -> Vector:
    if base is None:
        return number(np.log(x))
    x, base = side_by_side(x, base)  # Dividing logs would put log(1000, 10) just below 3.
    return number(np.select([base == 10, base == 2], [np.log10(x), np.log2(x)], np.log(x) / np.log(base)))


@ARITHMETIC.offer("round", "x digits")
def _round(x: Vector, digits: Floats | None = None) -> Vector:
    """The nearer of the two candidates as floats, so 0.15, which is stored a little short, goes down."""
    values, digits = side_by_side(numbers(x), np.floor((0.0 if digits is None else digits) + 0.5))
    size, power = np.abs(values), 10.0 ** np.clip(digits, -308, 308)
    below = np.floor(size * power)
    down, up = below / power, np.ceil(size * power) / power
    goes_down = (size - down < up - size) | ((size - down == up - size) & (below % 2 == 0))
    is_exact = digits + (np.frexp(size)[1] - 0.5) * np.log10(2) > _FLOAT_DIGITS
    rounded = np.where((is_exact & (digits != 0)) | np.isinf(size), size, np.where(goes_down, down, up))
    return _rounded_like(x, np.where(np.isnan(digits), np.nan, np.copysign(rounded, values)))


@ARITHMETIC.offer("plogis", "q location scale lower.tail log.p")
def _plogis(q: Floats, location: float = 0.0, scale: float = 1.0) -> Vector:
    return number(1 / (1 + np.exp(-(q - location) / _positive(scale))))


@ARITHMETIC.offer("qlogis", "p location scale lower.tail log.p")
def _qlogis(p: Floats, location: float = 0.0, scale: float = 1.0) -> Vector:
    return number(location + _positive(scale) * np.log(p / (1 - p)))


def _positive(scale: float) -> float:
    if not 0 < scale < np.inf:
        raise ValueError("needs a positive scale")
    return scale


def like_the_first(vectors: tuple[Vector, ...]) -> list[Vector]:
    """For functions whose result has, as in R, the kind and unit of their first argument."""
    if not vectors:
        raise TypeError("needs at least one argument")
    if len({vector.unit for vector in vectors if vector.kind in TEMPORAL}) > 1:
        raise TypeError("was given dates or durations in different units. Use as.numeric() on each")
    if vectors[0].kind in TEMPORAL:
        if others := [vector.noun for vector in vectors if vector.kind not in (*TEMPORAL, "number")]:
            raise TypeError(f"cannot mix {vectors[0].noun} and {others[0]}. Convert it first")
        return alike(list(vectors))
    if any(vector.kind in ("date", "time") for vector in vectors):
        raise TypeError(f"cannot mix {vectors[0].noun} and a date. Put the date first")
    return [number(numbers(vector)) for vector in vectors]


def _offer_parallel(name: str, strict: Any, skipping: Any) -> None:
    @ARITHMETIC.offer(name, "... na.rm")
    def apply(*vectors: Vector, na_rm: bool = False) -> Vector:
        same = like_the_first(vectors)
        columns = side_by_side(*(vector.values for vector in same))
        return same[0].holding(functools.reduce(skipping if na_rm else strict, columns))


_offer_parallel("pmin", np.minimum, np.fmin)
_offer_parallel("pmax", np.maximum, np.fmax)
