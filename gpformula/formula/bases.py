"""Centring, scaling and polynomials, and patsy's transforms. Each learns its constants from the fitted rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import patsy

from gpformula.formula.arguments import Column, Table
from gpformula.formula.limits import check_width
from gpformula.formula.statistics import mean_of
from gpformula.formula.vectors import Memory, Vector, number, numbers
from gpformula.linalg.arrays import Floats

BASES = Table()
_YES = Vector("logical", np.float64(1))


def on_complete_rows(memory: Memory, transform: Callable[..., Any], *data: Floats) -> Vector:
    """Give a transform only the rows where its data is finite, so that one NaN spoils one row."""
    if any(values.ndim == 0 for values in data):
        raise ValueError("needs a column, and was given a single value")
    joined = np.column_stack(data)
    rows = np.isfinite(joined).all(axis=1)
    if not rows.any() and "shape" not in memory:
        raise ValueError("was given only missing or infinite values")
    if rows.any():
        part = np.asarray(transform(*(values[rows] for values in data)))
        memory["shape"] = part.shape[1:]
        if rows.all():
            return number(part)
    result = np.full((len(joined), *memory["shape"]), np.nan)
    result[np.isinf(joined).any(axis=1)] = np.inf
    if rows.any():
        result[rows] = part
    return number(result)


def _root_mean_square(x: Floats, ddof: float) -> Any:
    """A constant column gets 1, so that it is left out, not all missing."""
    largest = np.abs(x).max() + 1e-300  # Dividing by it keeps the squares from overflowing.
    spread = largest * np.sqrt(((x / largest) ** 2).sum() / max(len(x) - ddof, 1))
    return spread or np.float64(1)


def _for_each_column(x: Floats, given: Vector, name: str, default: float, learn: Callable[[Floats], Any]) -> Any:
    """TRUE learns a constant from each column, FALSE takes the default, and numbers are the constants."""
    columns, constants = x.reshape(len(x), -1).T, np.ravel(numbers(given))
    if given.missing.any() or len(constants) != (1 if given.kind == "logical" else len(columns)):
        raise ValueError(f"needs TRUE, FALSE or a number for each column for {name}")
    if given.kind == "logical":
        if not np.isfinite(columns).any(axis=1).all():
            raise ValueError("was given only missing or infinite values")
        constants = np.array([learn(each[np.isfinite(each)]) if constants[0] else default for each in columns])
    return constants if x.ndim == 2 else constants[0]


@BASES.offer("scale", "x center scale ... rescale ddof")
def _scale(
    memory: Memory, x: Floats, center: Vector = _YES, scale: Vector = _YES, rescale: bool = True, ddof: float = 1
) -> Vector:
    if x.ndim == 0:
        raise ValueError("needs a column, and was given a single value")
    if "centre" not in memory:
        centre = _for_each_column(x, center, "center", 0.0, mean_of)
        spread = _for_each_column(x - centre, scale, "scale", 1.0, lambda values: _root_mean_square(values, ddof))
        memory.update(centre=centre, spread=spread if rescale else 1.0)
    return number((x - memory["centre"]) / memory["spread"])


def _orthonormal(memory: Memory, x: Floats, degree: int) -> Floats:
    """Polynomials by their three-term recurrence, whose constants are all that new rows need."""
    if "steps" not in memory:
        if degree >= (n_distinct := len(np.unique(x))):
            raise ValueError(f"needs a degree below the number of distinct values, {n_distinct:,}")
        memory.update(centre=x.mean(), spread=_root_mean_square(x - x.mean(), 1), first=len(x) ** -0.5, steps=[])
    x, steps = (x - memory["centre"]) / memory["spread"], memory["steps"]
    columns, length = [0 * x, 0 * x + memory["first"]], 0.0
    for order in range(degree):
        raised = x * columns[-1] - length * columns[-2]
        if len(steps) == order:
            shift = raised @ columns[-1]
            steps.append((shift, np.linalg.norm(raised - shift * columns[-1])))
        shift, length = steps[order]
        columns.append((raised - shift * columns[-1]) / length)
    return np.column_stack(columns[2:])


@BASES.offer("poly", "x ... degree coefs raw simple")
def _poly(memory: Memory, x: Column, *more: Floats, degree: float = 1, raw: bool = False) -> Vector:
    if len(more) > 1 or (more and more[0].size > 1):
        raise ValueError("takes one variable and its degree, as in poly(x, 2). Name any other argument")
    degree = more[0].item() if more else degree
    if not (degree >= 1 and degree % 1 == 0):
        raise ValueError("needs a whole degree of at least 1")
    if "shape" not in memory:
        check_width(degree, np.size(x.values))
    if raw:
        return on_complete_rows(memory, lambda x: x[:, None] ** np.arange(1.0, degree + 1), numbers(x))
    return on_complete_rows(memory, lambda x: _orthonormal(memory, x, int(degree)), numbers(x))


def stateful(memory: Memory, transform: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call one of patsy's stateful transforms, or a user's."""
    if "state" not in memory:
        state = transform.__patsy_stateful_transform__()
        state.memorize_chunk(*arguments, **keywords)
        state.memorize_finish()
        memory["state"] = state
    return memory["state"].transform(*arguments, **keywords)


def _from_patsy(memory: Memory, transform: Any, *data: Floats, **options: Any) -> Vector:
    return on_complete_rows(memory, lambda *rows: stateful(memory, transform, *rows, **options), *data)


@BASES.offer("center", "x")
def _center(memory: Memory, x: Floats) -> Vector:
    return _from_patsy(memory, patsy.center, x)


@BASES.offer("standardize", "x center rescale ddof")
def _standardize(memory: Memory, x: Floats, center: bool = True, rescale: bool = True, ddof: float = 0) -> Vector:
    return _from_patsy(memory, patsy.standardize, x, center=center, rescale=rescale, ddof=ddof)


def _offer_cubic(name: str) -> None:
    @BASES.offer(name, "x df knots lower_bound upper_bound constraints")
    def apply(
        memory: Memory,
        x: Column,
        df: float | None = None,
        knots: Floats | None = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
    ) -> Vector:
        if df is not None and df % 1 != 0:
            raise ValueError("needs a whole df")
        if "shape" not in memory:
            check_width(max(df or 0, 0 if knots is None else knots.size), np.size(x.values))
        options = {"knots": knots, "lower_bound": lower_bound, "upper_bound": upper_bound, "constraints": constraints}
        return _from_patsy(memory, getattr(patsy, name), numbers(x), df=df and int(df), **options)


_offer_cubic("cr")
_offer_cubic("cc")


@BASES.offer("te", "... constraints")
def _tensor(memory: Memory, *bases: Floats, constraints: Any = None) -> Vector:
    if not bases:
        raise TypeError("needs at least one basis")
    if "shape" not in memory:
        check_width(math.prod(math.prod(basis.shape[1:]) for basis in bases), len(np.atleast_1d(bases[0])))
    return _from_patsy(memory, patsy.te, *bases, constraints=constraints)
