"""Read a file's text cells as numbers, logicals, dates or categories, and never guess between two readings."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpformula.errors import GpError

_MISSING = pa.array(["", "NA"])
_MISSING_NUMBER = pa.array(["", "na", "nan", "n/a", "#n/a", "<na>", "nat", "null", "none", "."])
_GAPS = " '’\u00a0\u202f"
_PLAIN = str.maketrans("\u00a0\u202f‘’“”–", "  ''\"\"-", "\u200b\ufeff")
_DATE_FORMATS = (
    *("ISO8601", "%d/%m/%Y", "%d-%m-%Y", "%m/%d/%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_LOOKS_LIKE_A_DATE = re.compile(r"(\w{1,9}[-/., ]+){2}\d{1,4}([T ].*)?")


@dataclass(frozen=True)
class Spelling:
    decimal: str | None
    date_format: str | None
    point_is_decimal: bool  # where commas separate the fields, 1.234 is not a thousand


def _all_match(cells: Any, pattern: str) -> bool:
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in (cells[:200], cells))


def _as_numbers(cells: Any, decimal: str) -> Any:
    """The cells as floats, or None if any is not a number with this decimal mark."""
    if decimal == ".":
        try:
            return pc.cast(cells, pa.float64())
        except pa.ArrowInvalid:
            pass
    marks = f"[{_GAPS}{',' if decimal == '.' else '.'}]"
    whole = rf"([1-9]\d{{0,2}}({marks}\d{{3}})+|\d+)"
    if not _all_match(cells, rf"^[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+|(?i:inf(inity)?))([eE][-+]?\d+)?$"):
        return None
    cells = pc.replace_substring(pc.replace_substring_regex(cells, marks, ""), decimal, ".")
    try:
        return pc.cast(pc.replace_substring(cells, "−", "-"), pa.float64())
    except pa.ArrowInvalid:
        return None


def _blank_to_null(cells: Any, blanks: Any, key: Any = None) -> Any:
    is_blank = pc.is_in(cells if key is None else key, blanks)
    return pc.if_else(is_blank, None, cells) if pc.any(is_blank).as_py() else cells


def typed_columns(names: list[str], columns: list[Any], used: list[bool], spelling: Spelling) -> list[pd.Series]:
    """A column that could be read two ways is an error if it is used, and is left as text if not."""
    marks = (spelling.decimal,) if spelling.decimal else (".", ",")
    present = [_blank_to_null(column, _MISSING_NUMBER, pc.ascii_lower(column)) for column in columns]
    readings = [{mark: found for mark in marks if (found := _as_numbers(cells, mark)) is not None} for cells in present]
    # One file has one decimal mark: the columns that allow only one settle it for the rest.
    votes = [sum(list(found) == [mark] for found in readings) for mark in marks]
    settled = [mark for mark, count in zip(marks, votes, strict=True) if count == max(votes)]

    typed = []
    for name, column, cells, found, is_used in zip(names, columns, present, readings, used, strict=True):
        choices = [found[mark] for mark in settled if mark in found]
        if len(choices) == 2 and not choices[0].equals(choices[1]):
            example = cells.filter(pc.not_equal(*choices))[0].as_py()
            if spelling.point_is_decimal and "." in example:
                choices = choices[:1]
            elif is_used:
                raise GpError(
                    f"In the column {name}, {example} could be a fraction or a whole number of thousands. "
                    "Name the decimal mark with --decimal . or --decimal ,"
                )
        is_category = cells.null_count == len(cells) and pc.any(pc.equal(column, "None")).as_py()
        if choices and not is_category:
            typed.append(choices[0].to_pandas())
        elif _all_match(cells, "^(?i:true|false)$") and not is_category:
            typed.append(pc.equal(pc.ascii_lower(cells), "true").to_pandas().astype("boolean"))
        elif is_used and not is_category and (dates := _as_dates(cells, name, spelling.date_format)) is not None:
            typed.append(dates)
        else:
            text = _blank_to_null(column, _MISSING).to_pandas()
            typed.append(_merge_lookalikes(text) if is_used else text)
    return typed


def _merge_lookalikes(text: pd.Series) -> pd.Series:
    """Levels that differ only as editors change them (no-break spaces, curly quotes, accents) are one level."""
    levels = text.value_counts().index
    if "".join(levels).isascii():
        return text
    commonest: dict[str, str] = {}
    merged = {
        level: commonest.setdefault(unicodedata.normalize("NFC", level).translate(_PLAIN), level) for level in levels
    }
    return text if len(commonest) == len(merged) else text.map(merged)


def _as_dates(cells: Any, name: str, date_format: str | None) -> pd.Series | None:
    example = cells.drop_null()[0].as_py()
    if not (date_format or _LOOKS_LIKE_A_DATE.fullmatch(example)):
        return None
    text, readings = cells.to_pandas(), {}
    clock = ("", " %H:%M", " %H:%M:%S")[min(example.count(":"), 2)]
    for form in (date_format,) if date_format else _DATE_FORMATS:
        form += "" if date_format or form == "ISO8601" else clock
        try:
            readings[form] = pd.to_datetime(text, format=form, utc=True).dt.tz_localize(None)
        except (ValueError, OverflowError, re.error):
            continue
    forms, dates = list(readings), list(readings.values())
    if len(dates) > 1 and not dates[0].equals(dates[1]):
        example = text[text.notna() & (dates[0] != dates[1])].iloc[0]
        raise GpError(
            f"In the column {name}, {example} could have the day or the month first. "
            f"Say which with --date-format '{forms[0]}' or '{forms[1]}'."
        )
    return dates[0] if dates else None
