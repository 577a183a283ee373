"""Statistics of the fitted rows. New rows get the same number, and `na.rm` is TRUE unless it is given."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpformula.formula.arguments import Column, Table
from gpformula.formula.arithmetic import like_the_first
from gpformula.formula.vectors import TEMPORAL, Memory, Vector, number, numbers
from gpformula.linalg.arrays import Floats

STATISTICS = Table()
_QUARTILES = np.linspace(0, 1, 5)


def _learnt(memory: Memory, x: Vector, na_rm: bool, statistic: Callable[[Floats], Any]) -> Vector:
    if "value" not in memory:
        values = np.ravel(numbers(x))
        present = values[~np.isnan(values)]
        if not len(present):
            raise ValueError("was given no values that are not missing")
        value = statistic(present) * (1.0 if na_rm or len(present) == len(values) else np.nan)
        memory["value"] = x.holding(np.float64(value)) if x.kind in TEMPORAL else number(np.float64(value))
    return memory["value"]


def mean_of(values: Floats) -> Any:
    """Summed in extended precision, as R does, so that `x > mean(x)` agrees where x equals its mean."""
    return np.mean(values, axis=0, dtype=np.longdouble).astype(float)


def quantiles_of(values: Floats, probs: Any) -> Any:
    """R's default, in R's order of operations: a value on a break must fall on the same side of it."""
    ordered, place = np.sort(values), 1 + (len(values) - 1) * probs
    low, high, share = ordered[np.floor(place).astype(int) - 1], ordered[np.ceil(place).astype(int) - 1], place % 1
    return np.where(low == high, low, (1 - share) * low + share * high)


@STATISTICS.offer("mean", "x trim na.rm")
def _mean(memory: Memory, x: Vector, trim: float = 0.0, na_rm: bool = True) -> Vector:
    def trimmed(values: Floats) -> Any:
        if trim >= 0.5:
            return np.median(values)
        n_cut = int(len(values) * max(trim, 0))
        return mean_of(np.sort(values)[n_cut:-n_cut] if n_cut else values)

    return _learnt(memory, x, na_rm, trimmed)


@STATISTICS.offer("median", "x na.rm")
def _median(memory: Memory, x: Vector, na_rm: bool = True) -> Vector:
    return _learnt(memory, x, na_rm, np.median)


def _variance(values: Floats) -> Any:
    return np.sum((values - mean_of(values)) ** 2, dtype=np.longdouble) / (len(values) - 1)


@STATISTICS.offer("sd", "x na.rm")
def _sd(memory: Memory, x: Floats, na_rm: bool = True) -> Vector:
    return _learnt(memory, number(x), na_rm, lambda values: np.sqrt(float(_variance(values))))


@STATISTICS.offer("var", "x y na.rm use")
def _var(memory: Memory, x: Column, na_rm: bool = True) -> Vector:
    return _learnt(memory, number(numbers(x)), na_rm, _variance)


@STATISTICS.offer("quantile", "x probs na.rm names type digits")
def _quantile(
    memory: Memory, x: Vector, probs: Floats = _QUARTILES, na_rm: bool = True, names: bool = True, type: float = 7
) -> Vector:
    if type != 7:
        raise ValueError("supports only R's default type, 7")
    if not ((probs >= 0) & (probs <= 1)).all():
        raise ValueError("needs probs between 0 and 1")
    if not (na_rm or memory) and x.missing.any():
        raise ValueError("was given missing values. Use na.rm = TRUE")
    return _learnt(memory, x, na_rm, lambda values: quantiles_of(values, probs))


def _offer_pooled(name: str, statistic: Callable[[Floats], Any]) -> None:
    @STATISTICS.offer(name, "... na.rm")
    def apply(memory: Memory, *vectors: Vector, na_rm: bool = True) -> Vector:
        same = like_the_first(vectors)
        if same[0].kind == "duration" and any(vector.kind != "duration" for vector in vectors):
            raise TypeError("cannot mix a duration and numbers. Use as.numeric() first")
        if name == "sum" and same[0].kind in ("date", "time"):
            raise TypeError(f"is not defined for {same[0].noun}")
        return _learnt(memory, same[0].holding(np.concatenate([np.ravel(v.values) for v in same])), na_rm, statistic)


_offer_pooled("min", np.min)
_offer_pooled("max", np.max)
_offer_pooled("sum", functools.partial(np.sum, dtype=np.longdouble))
