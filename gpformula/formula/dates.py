"""Dates, times and durations, with R's arithmetic and R's units."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpformula.formula.arguments import Column, Table
from gpformula.formula.vectors import SECONDS, TEMPORAL, TEXTUAL, Memory, Vector, number, plain, read, side_by_side

DATES = Table()
_MOMENTS = ("date", "time")
_ISO_DAY = r"^\s*(\d{4})([-/])(\d\d?)\2(\d\d?)(?!\d)"
_NO_ROWS = pd.RangeIndex(0)


def _seconds_in(unit: str) -> int:
    if unit not in SECONDS:
        raise ValueError(f"needs one of {', '.join(SECONDS)} for units")
    return SECONDS[unit]


def in_unit(duration: Vector, unit: str) -> Vector:
    return replace(duration, values=duration.values * (SECONDS[duration.unit] / _seconds_in(unit)), unit=unit)


def _parsed(text: Vector, moments: Any, kind: str, cure: str) -> Vector:
    """`moments` has one for each level. R would make an unreadable value missing, and so drop its row in silence."""
    values = text.by_level((moments - np.datetime64(0, "s")).dt.total_seconds())
    is_blank = text.by_level((kind == "date" and not level.strip() for level in text.texts), True, bool)
    if (unread := np.isnan(values) & ~is_blank).any():
        level = text.texts[int(np.ravel(text.values)[unread.argmax()]) - 1]
        raise ValueError(f"cannot read {level!r} as a {kind}. {cure}")
    if kind == "date":
        return Vector("date", np.floor(values / SECONDS["days"]), unit="days")
    return Vector("time", values, unit="secs")


def _date_from_text(text: Vector, format: str | None = None) -> Vector:
    levels = pd.Series(text.texts, dtype=object)
    if format is None:
        parts = levels.str.extract(_ISO_DAY).fillna("")
        if {"-", "/"} <= set(parts[1]):  # R would read only those that are written like the first.
            raise ValueError("was given dates written with both - and /. Write them all as 2024-12-31")
        levels, format = parts[0] + "-" + parts[2] + "-" + parts[3], "%Y-%m-%d"
    moments = pd.to_datetime(levels, format=format, exact=False, errors="coerce").dt.tz_localize(None)
    return _parsed(text, moments, "date", "Write it as 2024-12-31, or give as.Date() its format")


def _time_from_text(text: Vector, zone: Any) -> Vector:
    moments = pd.to_datetime(pd.Series(text.texts, dtype=object), format="ISO8601", errors="coerce")
    moments = moments if moments.dt.tz else moments.dt.tz_localize(zone or "UTC")
    return _parsed(text, moments.dt.tz_convert(None), "time", "Write it as 2024-12-31 23:59:00")


def _as_time(moment: Vector) -> Vector:
    """A date is its midnight: in UTC, as in R, unless its column has a zone."""
    if moment.kind == "time":
        return moment
    if moment.zone is None:
        return Vector("time", moment.values * SECONDS["days"], unit="secs")
    return read(plain(moment, _NO_ROWS), {"daily": False})


def alike(vectors: list[Vector]) -> list[Vector]:
    """Some are temporal. Gives them all one kind and unit; a plain number is taken to be in that unit."""
    kinds = {vector.kind for vector in vectors}
    if "factor" in kinds or ("duration" in kinds and kinds & {"text", *_MOMENTS}):
        raise TypeError(f"cannot mix {' and '.join(sorted({vector.noun for vector in vectors}))}")
    temporal = [vector for vector in vectors if vector.kind in TEMPORAL]
    zone = next((vector.zone for vector in temporal if vector.kind == "time"), None)

    def converted(vector: Vector) -> Vector:
        if vector.kind == "text":
            return _time_from_text(vector, zone) if "time" in kinds else _date_from_text(vector)
        if vector.kind == "duration" and len({other.unit for other in temporal}) > 1:
            return in_unit(vector, "secs")
        return _as_time(vector) if vector.kind == "date" and "time" in kinds else vector

    model = converted(temporal[0])
    return [model.holding(converted(vector).values) for vector in vectors]


@DATES.offer("difftime", "time1 time2 tz units")
def _difference(memory: Memory, time1: Vector, time2: Vector, units: str = "auto") -> Vector:
    if not {time1.kind, time2.kind} <= {*_MOMENTS, "text"} or time1.kind == time2.kind == "text":
        raise TypeError(f"needs dates or times, and was given {time1.noun} and {time2.noun}")
    zone = time1.zone or time2.zone
    if time1.kind == time2.kind == "date":  # Every day of the calendar is as long as the next.
        time1, time2 = replace(time1, zone=None), replace(time2, zone=None)
    ends = [_time_from_text(end, zone) if end.kind == "text" else _as_time(end) for end in (time1, time2)]
    seconds = np.subtract(*side_by_side(*(end.values for end in ends)))
    if units == "auto":  # R takes the largest unit, up to days, of which every difference has at least one.
        least = np.min(np.abs(seconds), initial=np.inf, where=np.isfinite(seconds))
        fitting = [unit for unit in ("mins", "hours", "days") if SECONDS[unit] <= least < np.inf]
        units = memory.setdefault("unit", ["secs", *fitting][-1])
    units = next((unit for unit in SECONDS if units and unit.startswith(units)), units)
    return Vector("duration", seconds / _seconds_in(units), unit=units)


def temporal_arithmetic(memory: Memory, symbol: str, operation: Any, left: Vector, right: Vector) -> Vector:
    """`left symbol right`, where at least one side is a date, a time or a duration."""

    def result(model: Vector, first: Vector, second: Vector) -> Vector:
        return model.holding(operation(*side_by_side(first.values, second.values)))

    kinds = tuple(
        "moment" if side.kind in _MOMENTS else side.kind.replace("logical", "number") for side in (left, right)
    )
    is_sum = symbol in ("+", "-")
    if symbol == "+" and kinds in (("number", "moment"), ("duration", "moment")):
        return temporal_arithmetic(memory, symbol, operation, right, left)
    if symbol == "-" and kinds == ("moment", "moment"):
        if left.kind == right.kind == "date":
            return result(Vector("duration", None, unit="days"), left, right)
        return _difference(memory, left, right)
    if is_sum and kinds == ("moment", "duration"):
        if left.kind == "date" and SECONDS[right.unit] < SECONDS["days"]:
            raise TypeError(f"would round a duration in {right.unit} to days. Use as.numeric() on both sides")
        step = in_unit(right, left.unit)
        return result(left, left, step.holding(np.round(step.values)) if left.kind == "date" else step)
    if kinds == ("duration", "duration") and (is_sum or symbol == "/"):
        left, right = alike([left, right])
        return result(left if is_sum else number(None), left, right)
    if kinds[1] == "number" and (is_sum or (kinds[0] == "duration" and symbol in ("*", "/"))):
        return result(left, left, right)
    if kinds == ("number", "duration") and (is_sum or symbol == "*"):
        return result(right, left, right)
    raise TypeError(f"is not defined for {left.noun} and {right.noun}. Use as.numeric() first")


@DATES.offer("as.Date", "x format tryFormats optional ... origin tz", makes_missing=True)
def _as_date(x: Column, format: str | None = None, origin: Vector | None = None, tz: str = "UTC") -> Vector:
    if x.kind in TEXTUAL:
        return _date_from_text(x, format)
    if x.kind == "date":
        return x
    if format is not None:
        raise TypeError(f"takes a format only with text, and was given {x.noun}")
    if x.kind == "time":
        utc = pd.to_datetime(np.floor(np.ravel(x.values)), unit="s", utc=True)
        days = (utc.tz_convert(tz).tz_localize(None).normalize() - np.datetime64(0, "s")).days
        return Vector("date", days.to_numpy(float).reshape(np.shape(x.values)), unit="days")
    if x.kind != "number" and not (x.kind == "logical" and x.missing.all()):
        raise TypeError(f"cannot make a date from {x.noun}")
    return Vector("date", x.values + (0.0 if origin is None else _as_date(origin).values), unit="days")
