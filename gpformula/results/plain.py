"""Data as Python's own plain values, and back.

A pickled array, frame or time zone names classes inside numpy, pandas or pytz, and opens only where those are alike.
So anything but a number, text or a list is written as a tuple: the name of its kind, then its plain parts. These names
and parts are part of the stored format.
"""

import datetime as dt
import decimal
import fractions
import pathlib
import types
import uuid
import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gpformula.formula.vectors import Vector

_AS_THEY_ARE = frozenset((type(None), bool, int, float, str, bytes))
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_BY_TEXT = {"complex": complex, "decimal": decimal.Decimal, "fraction": fractions.Fraction, "uuid": uuid.UUID}
_NAMES = {kind: name for name, kind in (_COLLECTIONS | _BY_TEXT).items()}
_MASKED = (pd.arrays.BooleanArray, pd.arrays.IntegerArray, pd.arrays.FloatingArray)


class NotPlain(TypeError):
    """The value is more than data."""


def encode(value: Any, is_label: bool = False) -> Any:
    """A label of an unknown type becomes its text. Any other value of one raises `NotPlain`."""
    kind = type(value)
    if kind in _AS_THEY_ARE:
        return value
    if kind is list:
        return [encode(item, is_label) for item in value]
    try:
        name, *parts = _taken_apart(value, is_label)
    except NotPlain:
        if not is_label:
            raise
        return encode(tuple(value), True) if isinstance(value, tuple) else str(value)
    is_label = is_label or isinstance(value, (pd.Index, pd.Categorical))
    return name, *(encode(part, is_label) for part in parts)


def decode(value: Any) -> Any:
    if type(value) is list:
        return [decode(item) for item in value]
    return _BUILDERS[value[0]](*map(decode, value[1:])) if type(value) is tuple else value


def _taken_apart(value: Any, is_label: bool) -> tuple[Any, ...]:
    kind = type(value)
    if kind in _NAMES:
        return _NAMES[kind], str(value) if _NAMES[kind] in _BY_TEXT else list(value)
    if kind is dict:
        return "dict", list(value), list(value.values())
    if kind is range:
        return "range", value.start, value.stop, value.step
    if kind is np.ndarray and value.dtype.kind in "OT":
        return "objects", value.ravel().tolist(), list(value.shape)
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind != "V":
        array = np.asarray(value)
        return "array" if kind is np.ndarray else "scalar", array.tobytes(), array.dtype.str, list(array.shape)
    if kind is Vector:
        return "vector", value.kind, value.values, value.levels, value.ordered, value.unit, value.zone, value.names
    if isinstance(value, pathlib.PurePath):
        return "path", str(value)
    if isinstance(value, (types.MethodType, types.BuiltinMethodType)) and value.__self__ is not None and not is_label:
        return "method", value.__self__, value.__name__  # As in lookup.get(x), which is plain if its owner is.
    return _pandas_parts(value) or _time_parts(value)


def _pandas_parts(value: Any) -> tuple[Any, ...] | None:
    if type(value) is pd.Series:
        return "series", value.array, value.index, value.name
    if type(value) is pd.DataFrame:
        return "frame", [column.array for _, column in value.items()], value.index, value.columns
    if isinstance(value, pd.MultiIndex):
        return "levels", [value.get_level_values(at) for at in range(value.nlevels)]
    if isinstance(value, pd.RangeIndex):
        return "index", range(value.start, value.stop, value.step), value.name, None
    if isinstance(value, pd.Index):
        return (
            "index",
            value.array,
            value.name,
            value.freqstr if value.dtype.kind in "Mm" and _has_freq(value) else None,
        )
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _column_parts(value)
    if isinstance(value, pd.Interval):
        return "interval", value.left, value.right, value.closed
    if isinstance(value, pd.Period):
        return "period", value.ordinal, value.freqstr
    return ("missing", value is pd.NaT) if value is pd.NA or value is pd.NaT else None


def _has_freq(index: pd.Index) -> bool:
    return getattr(index, "freq", None) is not None


def _column_parts(column: Any) -> tuple[Any, ...]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "categories", column.codes, dtype.categories, bool(dtype.ordered)
    if isinstance(dtype, pd.DatetimeTZDtype):
        zone, wall = _zone_of(dtype.tz), column.tz_localize(None)
        if zone is None and (wall.normalize() == wall)[~wall.isna()].all():  # Whole days must stay whole days.
            return "column", wall.to_numpy()
        return "times", column.tz_convert(None).to_numpy(), zone or 0
    if isinstance(dtype, pd.PeriodDtype):
        return "periods", column.asi8, str(dtype)
    if isinstance(dtype, pd.IntervalDtype):
        return "intervals", column.left, column.right, column.closed
    if isinstance(dtype, pd.StringDtype) or isinstance(column, _MASKED):
        return "nullable", column.to_numpy(object, na_value=None).tolist(), dtype.name
    return "column", np.asarray(column)


def _time_parts(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if kind is pd.Timestamp:
        return "timestamp", value.to_datetime64(), _zone_at(value)
    if kind is pd.Timedelta:
        return "duration", value.to_timedelta64()
    if kind is dt.datetime:
        return "datetime", value.isoformat(), _zone_at(value)
    if kind in (dt.date, dt.time):
        return kind.__name__, value.isoformat()
    if kind is dt.timedelta:
        return "timedelta", value.days, value.seconds, value.microseconds
    if isinstance(value, dt.tzinfo) and (zone := _zone_of(value)) is not None:
        return "zone", zone
    raise NotPlain(f"A {kind.__name__} is not plain data.")


def _zone_of(zone: Any) -> str | float | None:
    """Its name, whether it is zoneinfo's, pytz's or dateutil's; or else its fixed offset in seconds, if it has one."""
    for name in (getattr(zone, attribute, None) for attribute in ("key", "zone", "_filename")):
        if isinstance(name, str):
            with suppress(zoneinfo.ZoneInfoNotFoundError, ValueError):
                return zoneinfo.ZoneInfo(name.rpartition("zoneinfo/")[2]).key
    offset = zone.utcoffset(None)
    return None if offset is None else offset.total_seconds()


def _zone_at(moment: Any) -> str | float | None:
    return None if moment.tzinfo is None else _zone_of(moment.tzinfo) or moment.utcoffset().total_seconds()


def _zone(zone: str | float) -> dt.tzinfo:
    return zoneinfo.ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))


def _in_zone(moments: Any, zone: str | float | None) -> Any:
    """pandas gets a name as it is, so that it uses the library that it would use for the user's own data."""
    if zone is None:
        return moments
    return moments.tz_localize("UTC").tz_convert(zone if isinstance(zone, str) else _zone(zone))


def _datetime(text: str, zone: str | float | None) -> dt.datetime:
    moment = dt.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(_zone(zone))


def _array(data: bytes, dtype: str, shape: list[int]) -> np.ndarray:
    return np.ndarray(shape, dtype, bytearray(data))


def _series(column: Any, index: pd.Index | None = None, name: Any = None) -> pd.Series:
    """Objects stay objects, whatever pandas would infer from them."""
    return pd.Series(column, index, object if pd.api.types.is_object_dtype(column) else None, name, copy=False)


def _nullable(values: list[Any], dtype: str) -> Any:
    if dtype == "str":  # pandas 2 has no such type, and would write the gaps as "None".
        text = pd.Series([np.nan if value is None else value for value in values], dtype=object)
        return text.infer_objects().array if text.notna().any() else text.array
    return pd.array(values, dtype)


def _index(labels: Any, name: Any, freq: str | None) -> pd.Index:
    if isinstance(labels, range):
        return pd.RangeIndex.from_range(labels, name)
    index = pd.Index(labels, object if pd.api.types.is_object_dtype(labels) else None, name=name, tupleize_cols=False)
    if freq is not None:
        with suppress(ValueError):  # Its name may be another in this pandas, or leave out a calendar of holidays.
            index.freq = freq
    return index


def _frame(columns: list[Any], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_series, columns))), pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(names, axis=1)


_BUILDERS: dict[str, Callable[..., Any]] = {
    **_COLLECTIONS,
    **_BY_TEXT,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "range": range,
    "objects": lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
    "array": _array,
    "scalar": lambda *parts: _array(*parts)[()],
    "vector": Vector,
    "path": pathlib.Path,
    "method": getattr,
    "series": _series,
    "frame": _frame,
    "levels": pd.MultiIndex.from_arrays,
    "index": _index,
    "interval": pd.Interval,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "missing": lambda is_time: pd.NaT if is_time else pd.NA,
    "categories": pd.Categorical.from_codes,
    "times": lambda moments, zone: _in_zone(pd.DatetimeIndex(moments), zone).array,
    "periods": lambda ordinals, dtype: pd.arrays.PeriodArray(ordinals, dtype=pd.api.types.pandas_dtype(dtype)),
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "nullable": _nullable,
    "column": lambda values: _series(values).array,
    "timestamp": lambda moment, zone: _in_zone(pd.Timestamp(moment), zone),
    "duration": pd.Timedelta,
    "datetime": _datetime,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "timedelta": dt.timedelta,
    "zone": _zone,
}
