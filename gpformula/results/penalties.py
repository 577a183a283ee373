"""Save a penalty function as its values, so that a result can search again where the function cannot run."""

import itertools
import math
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

import numpy as np

from gpformula.design.searchable import regression_of, search_coding
from gpformula.errors import GpError
from gpformula.formula.borrowed import MissingFunction, Unavailable
from gpformula.linalg.arrays import Floats
from gpformula.results.functions import open_object, save_object
from gpformula.results.records import Analysis
from gpformula.selecting.method import Method
from gpformula.selecting.preparing import prepare

# A resample can have any number of rows, and lose columns. These keep the values for that from slowing a save.
MOST_VALUES = 200_000
MOST_SECONDS = 2.0  # A call of an R function takes a thousand times as long as a call of a Python one.

Function = Callable[[int, int, int], float]


@dataclass(frozen=True, eq=False)
class SavedPenalty:
    values: dict[tuple[int, int], Floats]  # By (n, k), a value for each p, or NaN where there is none.
    function: Function | Unavailable

    def __call__(self, n: int, p: int, k: int) -> float:
        if (n, k) in self.values and not math.isnan(value := self.values[n, k][p]):
            return value
        if isinstance(self.function, Unavailable):
            raise MissingFunction(
                "This needs your penalty function, which the saved result does not hold in a form that works here. "
                "Give it first: result = result.with_context(penalty=f)"
            )
        return self.function(n, p, k)

    def agrees_with(self, function: Function) -> bool:
        """The first values are those that the selection itself used."""
        return all(
            np.allclose(_values(function, n, k), values, rtol=1e-9, atol=0, equal_nan=True)
            for (n, k), values in itertools.islice(self.values.items(), 1)
        )


def _values(function: Function, n: int, k: int) -> Floats:
    values = np.full(k + 1, np.nan)
    with warnings.catch_warnings(action="ignore"):
        for p in range(k + 1):
            try:  # noqa: SIM105 - `suppress` takes longer than the call.
                values[p] = function(n, p, k)
            except Exception:  # It need not be defined for sizes that no model has.
                pass
    return values


def _searched_shapes(analysis: Analysis) -> list[tuple[int, int]]:
    """The (n, k) of the selection, and of least squares, with which the summary compares it."""
    shapes: dict[tuple[int, int], None] = {}

    def note(n: int, p: int, k: int) -> float:
        shapes[n, k] = None
        return p

    design, options = analysis.design, replace(analysis.options, penalty=note, criterion="gp")
    regression = regression_of(design, *search_coding(design, analysis.constraints, options.max_terms))
    for variant in (options, replace(options, estimator="ols", tuning=None)):
        with suppress(GpError):
            prepare(regression, Method.of(variant))
    return list(shapes)


def _resampled_shapes(most_rows: int, most_columns: int) -> Iterator[tuple[int, int]]:
    """The likeliest first: few resamples lose columns, and by default they have half the rows or a little less."""
    half, count = most_rows // 2, 0
    for k in range(most_columns, 0, -1):
        for n in itertools.chain(range(half, k, -1), range(max(half, k) + 1, most_rows + 1)):
            if (count := count + k + 1) > MOST_VALUES:
                return
            yield n, k


def save_penalty(analysis: Analysis) -> dict[str, Any]:
    penalty: Any = analysis.options.penalty
    values, function = (penalty.values, penalty.function) if isinstance(penalty, SavedPenalty) else ({}, penalty)
    if not values and callable(function):
        values = {shape: _values(function, *shape) for shape in _searched_shapes(analysis)}
        design, deadline = analysis.design, monotonic() + MOST_SECONDS
        most_rows = design.n if design.clusters is None else 2 * design.n  # Large clusters can be drawn twice.
        for shape in _resampled_shapes(most_rows, max((k for _, k in values), default=0)):
            if monotonic() > deadline:
                break
            values.setdefault(shape, _values(function, *shape))
    return {
        "shapes": np.array(list(values), np.int64).reshape(-1, 2),
        "values": zlib.compress(np.concatenate([np.empty(0), *values.values()]).astype("<f8").tobytes(), 1),
        "function": save_object(function),
    }


def open_penalty(stored: dict[str, Any], given: Function | None) -> SavedPenalty:
    shapes, numbers = stored["shapes"], np.frombuffer(zlib.decompress(stored["values"]), "<f8")
    values = dict(zip(map(tuple, shapes.tolist()), np.split(numbers, np.cumsum(shapes[:, 1] + 1)), strict=False))
    penalty = SavedPenalty(values, open_object(stored["function"]) if given is None else given)
    if isinstance(penalty.function, Unavailable) or penalty.agrees_with(penalty.function):
        return penalty
    if given is not None:
        raise GpError("This penalty has other values than the one that the result was selected with. Give that one.")
    return SavedPenalty(values, Unavailable(stored["function"]))
