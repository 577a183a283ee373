"""R's vectors, which the formula's functions and operators take and give.

pandas and R disagree on what a missing logical is, on how types mix, and on the unit of a difference of dates. So a
value is read into a `Vector` on its way into one of our functions, and made plain again only for Python's own code
and at the end. Every kind of vector holds floats, with NaN where a value is missing:

- a logical holds 0 and 1;
- text and a factor hold each value's place in `levels`, counted from 1, and the levels of text are sorted;
- a date holds days since 1970, and a time holds seconds;
- a duration holds a count of its `unit`.

pandas has one type for dates and times. The fitted rows decide which a column is, and `Memory` keeps that for new rows.
"""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpformula.formula.frame import tidied
from gpformula.linalg.arrays import Floats

Memory = Any  # A dict that a call fills from the fitted rows, and reads for new ones.

SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86400, "weeks": 604800}
TEXTUAL = ("text", "factor")
TEMPORAL = ("date", "time", "duration")
_NOUNS = {"number": "numbers", "text": "text", "factor": "a factor"}
_DIGITS = 15  # R writes a number with this many significant digits.
_EXACT_INTEGERS = 2**53  # Floats hold every whole number up to this one.


@dataclass(frozen=True, eq=False)
class Vector:
    """`values` has no axis for a single value, one for a column or a list, and two for a matrix."""

    kind: str
    values: Any
    levels: tuple[Any, ...] = ()
    ordered: bool = False
    unit: str = ""
    zone: Any = None
    names: tuple[str, ...] = ()

    def holding(self, values: Any) -> Vector:
        return replace(self, values=values)

    @property
    def missing(self) -> Any:
        return np.isnan(self.values)

    @property
    def noun(self) -> str:
        return _NOUNS.get(self.kind, f"a {self.kind}")

    @cached_property
    def texts(self) -> list[str]:
        return [level_text(level) for level in self.levels]

    def by_level(self, table: Any, missing: Any = np.nan, dtype: Any = float) -> Any:
        """Each value's entry in a table that has one for each level."""
        return np.array([missing, *table], dtype)[np.nan_to_num(self.values).astype(np.intp)]


def number(values: Any) -> Vector:
    return Vector("number", values)


def logical(values: Any, missing: Any = False) -> Vector:
    return Vector("logical", np.where(missing, np.nan, values))


def numbers(vector: Vector) -> Floats:
    if vector.kind in TEXTUAL:
        raise TypeError(f"needs numbers, and was given {vector.noun}")
    return np.asarray(vector.values, float)


def truths(vector: Vector) -> Floats:
    """1, 0 or NaN."""
    if vector.kind not in ("logical", "number"):
        raise TypeError(f"needs logicals or numbers, and was given {vector.noun}")
    return np.where(vector.missing, np.nan, vector.values != 0)


def flat(vector: Vector) -> Vector:
    """For functions of one column. A matrix of one column is that column."""
    if np.ndim(vector.values) < 2:
        return vector
    if vector.values.shape[1] > 1:
        raise ValueError(f"takes one column, and was given {vector.values.shape[1]}")
    return vector.holding(vector.values[:, 0])


def side_by_side(*arrays: Any) -> list[Any]:
    """Arrays that broadcast row by row. R would also recycle a short vector, which in a formula is a mistake."""
    shapes = {np.shape(array) for array in arrays if np.size(array) != 1}
    if len({shape[0] for shape in shapes}) > 1 or len({shape for shape in shapes if shape[1:] > (1,)}) > 1:
        sizes = " and ".join(" x ".join(f"{length:,}" for length in shape) for shape in sorted(shapes))
        raise ValueError(f"was given {sizes} values, and does not recycle. To match several values, use %in%")
    has_matrix = any(np.ndim(array) == 2 for array in arrays)
    return [array[:, None] if has_matrix and np.ndim(array) == 1 else array for array in arrays]


def level_text(level: Any) -> str:
    """A value as R's as.character() writes it. A whole number is written as R's integers are, never as 1e+05."""
    if isinstance(level, str):
        return level
    if isinstance(level, (bool, np.bool_)):
        return "TRUE" if level else "FALSE"
    if isinstance(level, pd.Timestamp):
        day, clock = level.tz_localize(None).isoformat().split("T")
        return day if clock == "00:00:00" else f"{day} {clock.rstrip('0') if '.' in clock else clock}"
    if not isinstance(level, float):
        return str(level)
    if not math.isfinite(level):
        return {"inf": "Inf", "-inf": "-Inf", "nan": "NaN"}[str(level)]
    if level.is_integer() and abs(level) < 10**_DIGITS:
        return str(int(level))
    scientific = scientific_text(level)
    mantissa, exponent = scientific.split("e")
    fixed = f"{level:.{max(0, len(mantissa.partition('.')[2]) - int(exponent))}f}"
    return fixed if len(fixed) <= len(scientific) else scientific


def scientific_text(value: float) -> str:
    mantissa, _, exponent = f"{value:.{_DIGITS - 1}e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{exponent}"


def distinct(vector: Vector) -> Vector:
    """A factor of the vector's values, in their order. As in R, numbers that are written alike are one level."""
    if vector.kind == "factor":
        return vector
    values = np.ravel(vector.values)
    codes, values = pd.factorize(np.floor(values) if vector.kind == "date" else values, sort=True)
    if vector.kind in ("number", "duration"):
        levels = [int(value) if value % 1 == 0 and abs(value) < 10**_DIGITS else value for value in values.tolist()]
    else:
        levels = _plain_values(vector.holding(values)).tolist()
        levels = levels if vector.kind == "logical" else list(map(level_text, levels))
    each = Vector("factor", np.where(codes < 0, np.nan, codes + 1).reshape(np.shape(vector.values)), tuple(levels))
    if vector.kind == "number" and (np.diff(values) > np.abs(values[1:]) * 10.0 ** (2 - _DIGITS)).all():
        return each  # None are close enough to be written alike, and writing them all is slow.
    return with_levels(each, dict(zip(each.texts, levels, strict=True)).values())


def with_levels(vector: Vector, levels: Iterable[Any]) -> Vector:
    """The same values on other levels, matched by their text. A value that is not among them becomes missing."""
    if (levels := tuple(levels)) == vector.levels:
        return vector
    places = {level_text(level): place for place, level in enumerate(levels, 1)}
    return replace(vector, values=vector.by_level(places.get(text, np.nan) for text in vector.texts), levels=levels)


def as_texts(vectors: Sequence[Vector]) -> list[Vector]:
    """The vectors as text on the same sorted levels, so that their values compare as the text does."""
    factors = [distinct(vector) for vector in vectors]
    levels = sorted({text for factor in factors for text in factor.texts})
    return [Vector("text", with_levels(factor, levels).values, tuple(levels)) for factor in factors]


def is_temporal(values: Any) -> bool:
    return isinstance(values, pd.Series) and values.dtype.kind in "Mm"


def as_number(memory: Memory, values: pd.Series) -> pd.Series:
    """Floats. Dates count from 1970: in days, as R's Date, if all are whole days, else in seconds."""
    if not is_temporal(values):
        is_ready = values.dtype == np.float64
        return values if is_ready else pd.Series(values.to_numpy(float, na_value=np.nan), values.index)
    if values.dtype.kind == "M":
        wall = values.dt.tz_localize(None)
        is_daily = memory.setdefault("daily", bool((wall.dt.normalize() == wall)[wall.notna()].all()))
        values = (wall if is_daily or values.dt.tz is None else values.dt.tz_convert(None)) - np.datetime64(0, "s")
    seconds = values.dt.total_seconds()
    is_daily = memory.setdefault("daily", bool((seconds.dropna() % SECONDS["days"] == 0).all()))
    return seconds / SECONDS["days"] if is_daily else seconds


def is_readable(value: Any) -> bool:
    data = (Vector, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray, np.ndarray, np.generic)
    return value is pd.NA or isinstance(
        value, (*data, list, tuple, range, int, float, str, datetime.date, datetime.timedelta)
    )


def read(value: Any, memory: Memory) -> Vector:
    if isinstance(value, Vector):
        return value
    if isinstance(value, (bool, np.bool_)) or value is pd.NA:
        return Vector("logical", np.float64(np.nan if value is pd.NA else value))
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= _EXACT_INTEGERS):
        return number(np.float64(value))
    if isinstance(value, str):
        return Vector("text", np.float64(1), (value,))
    if not is_readable(value):
        raise TypeError(f"needs data, and was given {'a function' if callable(value) else type(value).__name__}")
    if (n_axes := np.ndim(value)) > 1:
        return number(np.asarray(value, float))
    if n_axes == 0:
        single = read([value[()] if isinstance(value, np.ndarray) else value], memory)
        return single.holding(single.values[0])
    column = value if isinstance(value, pd.Series) else pd.Series(value)
    return _read_column(column if column.dtype == np.float64 else tidied(column, "given"), memory)


def _read_column(column: pd.Series, memory: Memory) -> Vector:
    kind = column.dtype.kind
    if kind in "iuf":  # Only identifiers too long for a float are still integers.
        return number(column.to_numpy(getattr(column.dtype, "numpy_dtype", None) if not column.hasnans else float))
    if kind in "bMm":
        values = as_number(memory, column).to_numpy()
        if kind == "b":
            return Vector("logical", values)
        unit = "days" if memory["daily"] else "secs"
        if kind == "m":
            return Vector("duration", values, unit=unit)
        return Vector("date" if memory["daily"] else "time", values, unit=unit, zone=column.dt.tz)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = column.array.codes, column.array.categories.tolist()
        return Vector("factor", np.where(codes < 0, np.nan, codes + 1.0), tuple(levels), bool(column.array.ordered))
    codes, levels = pd.factorize(column, sort=True)
    return Vector("text", np.where(codes < 0, np.nan, codes + 1.0), tuple(levels.tolist()))


def _plain_values(vector: Vector) -> Any:
    """A one-dimensional vector as an array of numpy's or of pandas'."""
    values = vector.values
    if vector.kind == "logical":
        return pd.arrays.BooleanArray(values == 1, vector.missing) if vector.missing.any() else values == 1
    if vector.kind == "text":
        return vector.by_level(vector.levels, None, object)
    if vector.kind == "factor":
        codes = np.nan_to_num(values).astype(np.intp) - 1
        return pd.Categorical.from_codes(codes, list(vector.levels), vector.ordered)
    if vector.kind not in TEMPORAL:
        return values
    microseconds = np.round(values * (SECONDS[vector.unit] * 1e6))
    if (np.abs(microseconds) >= 2**63).any():
        raise ValueError("gives a date or a duration that is infinite or out of range")
    if vector.kind == "duration":
        return pd.TimedeltaIndex(microseconds.astype("timedelta64[us]"))
    moments = pd.DatetimeIndex(microseconds.astype("datetime64[us]"))
    if vector.kind == "date" or vector.zone is None:
        return moments.tz_localize(vector.zone, nonexistent="shift_forward", ambiguous=np.ones(len(moments), bool))
    return moments.tz_localize("UTC").tz_convert(vector.zone)


def plain(value: Any, index: pd.Index) -> Any:
    """As Python's code expects it: a single value, a Series with a value for each row, a list, or a matrix."""
    if not isinstance(value, Vector):
        return value
    if np.ndim(value.values) == 2:
        return np.asarray(value.values, float)
    if value.kind == "number" and np.ndim(value.values) == 0:
        return np.asarray(value.values).item()
    values = _plain_values(value.holding(np.atleast_1d(value.values)))
    if value.names:
        return pd.Series(values, list(value.names))
    if np.shape(value.values) == (len(index),):
        return pd.Series(values, index)
    items = [np.nan if item is pd.NA else item for item in values.tolist()]
    return items if np.ndim(value.values) else items[0]
