"""Read a file's text cells as numbers, logicals, dates or categories, and never guess between two readings."""

import re
import unicodedata
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpformula.errors import GpError, listing
from gpformula.formula.syntax import quote
from gpformula.interfaces.request import Request

_MISSING_NUMBER = [
    "",
    ".",
    "?",
    "na",
    "nan",
    "n/a",
    "<na>",
    "nat",
    "null",
    "none",
    "#n/a",
    "#div/0!",
    "#value!",
    "#num!",
]
_AMOUNT = (
    r"^(?P<sign>[-+−]?)(?P<before>\(?(?:[A-Z]{0,2}\p{Sc})?)\pZ*(?P<number>[-+−]?[.,]?\d(?:[\d.,'’\pZ]*\d)?)"
    r"(?P<after>\pZ*[\p{Sc}%\pL°)][\p{Sc}\pL/²³.)]*|-|)$"
)
_ASK = "Name the decimal mark with --decimal . or --decimal ,"
_GAPS = " '’\u00a0\u202f"
_PLAIN = str.maketrans("\u00a0\u202f‘’“”–", "  ''\"\"-", "\u200b\ufeff")
_DATE_FORMATS = (
    *("ISO8601", "%d/%m/%Y", "%d-%m-%Y", "%m/%d/%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_LOOKS_LIKE_A_DATE = re.compile(r"(\w{1,9}[-/., ]+){2}\d{1,4}([T ].*)?")


def _all_match(cells: Any, pattern: str) -> bool:
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in (cells[:200], cells))


def _as_numbers(cells: Any, decimal: str) -> Any:
    """The cells as floats, or None if any is not a number with this decimal mark."""
    marks = f"[{_GAPS}{',' if decimal == '.' else '.'}]"
    whole = rf"([1-9]\d{{0,2}}(({marks}\d{{3}})+|(,\d\d)+,\d{{3}})|\d+)"  # India groups as in 12,34,567.
    if not _all_match(cells, rf"^[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+|(?i:inf(inity)?))([eE][-+]?\d+)?$"):
        return None
    cells = pc.replace_substring(pc.replace_substring_regex(cells, marks, ""), decimal, ".")
    return _cast(pc.replace_substring(cells, "−", "-"))


def _cast(cells: Any) -> Any:
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _without_unit(cells: Any, name: str) -> Any:
    """Amounts that share a currency, a per cent sign or a unit after a space are numbers in that unit."""
    if _all_match(cells, "^[ -~！-～]*$"):  # Japanese and Chinese keyboards type wide digits.
        cells = pc.utf8_normalize(cells, "NFKC")
    if not _all_match(cells, _AMOUNT):
        return cells
    sign, before, number, after = pc.extract_regex(cells, _AMOUNT).flatten()
    nothing = pa.scalar("", cells.type)
    units = pc.binary_join_element_wise(before, after, nothing).drop_null().unique().to_pylist()
    if len(units) == 1 and not re.match(r"[^\W\d]+$|[-(]", units[0]):
        return pc.binary_join_element_wise(sign, number, nothing)
    if len(number.drop_null().unique()) > max(2, len(units)):  # 1st, 2nd and 3rd are names.
        raise GpError(
            f"The column {name} holds numbers marked {listing([repr(unit.strip()) for unit in units if unit])}. Write "
            f"them in one unit, as 5 or -5; or, if they are categories, write factor({quote(name)})."
        )
    return cells


def typed_columns(names: list[str], columns: list[Any], request: Request, point_is_decimal: bool) -> list[Any]:
    """A column that the formula does not use is left as text, and decides nothing."""
    marks, typed = request.decimal or ".,", list(columns)
    blanks = pa.array([*_MISSING_NUMBER, *map(str.lower, request.na)], pa.large_string())
    witnesses: dict[str, str] = {}  # for each decimal mark, a column that allows no other
    readings: dict[int, dict[str, Any]] = {}
    for at, (name, column) in enumerate(zip(names, columns, strict=True)):
        if not request.uses(name):
            continue
        is_code, cells = name in request.codes, column
        if (plain := _cast(cells[:20]) and _cast(cells)) is None:
            cells = pc.if_else(pc.is_in(pc.utf8_lower(column), blanks), None, column)
            plain = _cast(cells)
        if plain is not None and "." in marks and ("." in witnesses or not _has_point(cells)):
            found = dict.fromkeys("." if "." in witnesses else marks, plain)
        else:
            bare = cells if is_code or plain is not None else _without_unit(cells, name)
            found = {mark: plain if mark == "." and plain else _as_numbers(bare, mark) for mark in marks}
            found = {mark: numbers for mark, numbers in found.items() if numbers is not None}
            if point_is_decimal and len(found) == 2 and _has_point(bare):  # Between commas, 1.234 is a fraction.
                del found[","]
        if not found or (cells.null_count == len(cells) and "None" in column.unique().to_pylist()):
            typed[at] = _as_other(column, cells, name, request)
            continue
        if len(found) == 1 and not is_code:
            witnesses.setdefault(min(found), name)
        readings[at], typed[at] = found, cells
    if len(witnesses) == 2:
        raise GpError(f"The column {witnesses['.']} has decimal points, but {witnesses[',']} has commas. {_ASK}")
    for at, found in readings.items():
        first, *others = [found[mark] for mark in witnesses or marks if mark in found] or [typed[at]]
        is_open = others and first is not others[0] and not first.equals(others[0])
        if names[at] in request.codes and (is_open or len(first.unique()) < len(typed[at].unique())):
            continue  # As numbers, the codes 1.1 and 1.10 would merge.
        if is_open:
            example = typed[at].filter(pc.not_equal(first, others[0]))[0]
            raise GpError(f"In the column {names[at]}, {example} could be a fraction or a number of thousands. {_ASK}")
        typed[at] = first
    return typed


def _has_point(cells: Any) -> bool:
    return pc.any(pc.match_substring(cells, ".")).as_py()


def _as_other(column: Any, cells: Any, name: str, request: Request) -> Any:
    """Logicals, dates or categories. `cells` lacks the words that are missing values except among categories."""
    if cells.null_count < len(cells):
        if _all_match(cells, "^(?i:true|false)$"):
            return pc.equal(pc.ascii_lower(cells), "true")
        if (dates := _as_dates(cells, name, request.date_format)) is not None:
            return pa.array(dates)
    text = pc.if_else(pc.is_in(column, pa.array(["", "NA", *request.na])), None, column)
    counts = text.drop_null().value_counts()
    if len(counts) > max(len(text) / 2, 10) and request.has_dot and name not in request.names:
        return text  # Identifiers and free text have no levels to confuse.
    levels = counts.field(0).take(pc.array_sort_indices(counts.field(1), "descending"))
    # Levels that differ only as editors change them (no-break spaces, curly quotes, accents) take the commonest's name.
    alike: dict[str, str] = {}
    merged = [alike.setdefault(unicodedata.normalize("NFC", x).translate(_PLAIN), x) for x in levels.to_pylist()]
    folded: dict[str, str] = {}
    for plain, level in alike.items():
        other = folded.setdefault("".join(unicodedata.normalize("NFKC", plain).casefold().split()).rstrip("."), level)
        if other != level and name not in request.codes:
            raise GpError(
                f"The column {name} has both {other!r} and {level!r}. Spell them alike or, to keep them apart, write "
                f"factor({quote(name)})."
            )
    return pa.array(merged, text.type).take(pc.index_in(text, levels))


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
