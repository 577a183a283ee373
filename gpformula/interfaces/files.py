"""Find the table in a CSV, TSV, Excel or Parquet file."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpformula.errors import GpError, listing, suggestion, warn
from gpformula.interfaces.cells import Spelling, typed_columns

HEAD_ROWS = 100  # the header must be among these
_TOTALS = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)

Grid = tuple[list[str], list[Any]]  # the header, and each column's cells as text


@dataclass(frozen=True)
class Request:
    """The formula's names show which row is the header, and which columns must be read without doubt."""

    names: frozenset[str]
    uses_all: bool = False
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_format: str | None = None


def read_table(content: bytes, request: Request) -> pd.DataFrame:
    """Rows are labelled by an unnamed first column, as R writes it, or else numbered from 1."""
    if content[:4] == b"PAR1":
        return _read_parquet(content)
    is_workbook = content[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    (header, columns), sep = (_read_workbook(content, request), "") if is_workbook else _read_text(content, request)
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    filled = pd.DataFrame(
        {at: pc.not_equal(column, "").to_numpy(zero_copy_only=False) for at, column in enumerate(columns)}
    )
    rows = filled.any(axis=1).to_numpy()
    if not rows.any():
        raise GpError("The file has a header but no rows of data.")
    named = [
        (name, column if rows.all() else column.filter(rows))
        for at, (name, column) in enumerate(zip(header, columns, strict=True))
        if name or filled[at].any()
    ]

    first = named[0][1]
    if _TOTALS.fullmatch(last := first[-1].as_py()) and pc.sum(pc.equal(first, last)).as_py() == 1:
        raise GpError(f"The last row is labelled '{last}', so it is a summary and not an observation. Delete it.")
    index = pd.RangeIndex(1, len(first) + 1)
    if named[0][0] in ("", "Unnamed: 0"):
        index = pd.Index(named.pop(0)[1].to_pandas()).rename(None)
    names = [name or f"V{at + 1}" for at, (name, _) in enumerate(named)]
    used = [request.uses_all or name in request.names for name in names]
    spelling = Spelling(request.decimal, request.date_format, point_is_decimal=sep in ("", ","))
    typed = typed_columns(names, [column for _, column in named], used, spelling)
    return pd.DataFrame(dict(enumerate(typed))).set_axis(names, axis=1).set_axis(index)


def _header_row(rows: Sequence[Sequence[str]], names: frozenset[str]) -> tuple[int, int]:
    """Its place, and how many of the names it holds. Titles and notes above it hold fewer, or fewer cells."""
    folded = {name.casefold() for name in names}
    merits = [
        (len(folded & {cell.strip().casefold() for cell in row}), sum(bool(cell.strip()) for cell in row))
        for row in rows
    ]
    if not any(filled for _, filled in merits):
        raise GpError("The file is empty.")
    wide = max(filled for _, filled in merits) / 2
    merits = [(hits, filled > wide) for hits, filled in merits]
    best = max(merits, key=lambda merit: (merit[0] * merit[1], merit))
    return merits.index(best), best[0]


def _read_text(content: bytes, request: Request) -> tuple[Grid, str]:
    try:
        text = content.decode(request.encoding or json.detect_encoding(content)).removeprefix("\ufeff")
    except LookupError:
        raise GpError(f"--encoding {request.encoding} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeError as error:
        raise GpError(
            f"The file is not {getattr(error, 'encoding', 'valid')} text, Excel or Parquet. If it is text, name "
            "its encoding; Excel's in Western Europe and the Americas is --encoding cp1252."
        ) from None
    if "\0" in text:
        raise GpError(
            "The file holds NUL bytes, so it is damaged or is not CSV, TSV, Excel or Parquet. Export it again."
        )
    lines = list(islice(io.StringIO(text[:4_000_000], newline=""), HEAD_ROWS))
    sep = request.sep or _separator(lines)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    try:
        head, ends = zip(*[(row, reader.line_num) for row in reader] or [([], 0)], strict=True)
    except csv.Error as error:
        raise GpError(f"Line {reader.line_num} of the file cannot be read ({error}). Look for a stray quote.") from None
    at, _ = _header_row(head, request.names)
    header = [cell.strip() for cell in head[at]]
    below = [row for row in head[at + 1 :] if "".join(row).strip()]
    if not below:
        raise GpError("The file has a header but no rows of data.")
    width = Counter(map(len, below)).most_common(1)[0][0]
    while len(header) > width and not header[-1]:
        header.pop()
    if width == len(header) + 1:  # a separator ends each row, or R's write.table left out the labels' name
        header = ["", *header] if any(row[-1].strip() for row in below) else [*header, ""]
    body = text[sum(map(len, lines[: ends[at]])) :].encode()
    return (header, _split(body, sep, len(header), ends[at])), sep


def _separator(lines: list[str]) -> str:
    from clevercsv import Detector, Error

    sample = "\n".join(line.rstrip("\r\n") for line in lines[:40] if line.strip())
    try:
        dialect = Detector().detect(sample, delimiters=list(",;\t| ")) if sample else None
    except Error:
        dialect = None
    if dialect is None and any(choice in sample for choice in ",;\t|"):
        raise GpError("The file's separator is unclear. Name it with --sep.")
    return dialect.delimiter or "," if dialect else ","


def _split(body: bytes, sep: str, width: int, lines_above: int) -> list[Any]:
    ragged: list[Any] = []
    notes: list[Any] = []

    def on_odd_row(row: Any) -> str:
        if row.text.strip(f" \t{sep}"):
            (notes if row.actual_columns == 1 and not re.match(r"\s*[-+.]?\d", row.text) else ragged).append(row)
        return "error" if ragged else "skip"

    names = [str(at) for at in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=sep, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_odd_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise GpError(f"The file cannot be read as a table: {error}") from None
        row = ragged[0]
        raise GpError(
            f"Line {row.number + lines_above} has {row.actual_columns} fields, but the header has {width}: "
            f"{row.text[:60]!r}. Correct the line, or name the separator with --sep."
        ) from None
    if notes:
        warn(f"Skipped lines that are not rows of the table: {listing([repr(row.text[:40]) for row in notes], 3)}.")
    columns = table.columns
    if sep.encode() + b' "' in body:  # a space before a quote hides it from the parser
        columns = [pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1") for column in columns]
    return columns


def _read_workbook(content: bytes, request: Request) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names
        if (sheet := request.sheet) is not None:
            if sheet not in names and not (sheet.isdecimal() and 1 <= int(sheet) <= len(names)):
                raise GpError(f"The workbook has no sheet '{sheet}'. {suggestion(sheet, names, 'sheets')}")
            names = [sheet if sheet in names else names[int(sheet) - 1]]
        sheets = {name: [list(map(_text, row)) for row in book.get_sheet_by_name(name).to_python()] for name in names}
    except CalamineError as error:
        raise GpError(f"The file is not a readable Excel workbook ({error}). Save it again as .xlsx or CSV.") from None
    found = {name: _header_row(rows[:HEAD_ROWS], request.names) for name, rows in sheets.items() if rows}
    if not found:
        raise GpError("The sheet is empty.")
    most = max(hits for _, hits in found.values())
    if len(likely := [name for name, (_, hits) in found.items() if hits == most]) > 1:
        raise GpError(f"The data could be on any of the sheets {listing(likely)}. Choose one with --sheet.")
    header, *rows = sheets[likely[0]][found[likely[0]][0] :]
    return [cell.strip() for cell in header], [
        pa.array([row[at] for row in rows], pa.string()) for at in range(len(header))
    ]


def _text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _read_parquet(content: bytes) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except (pa.ArrowException, OSError) as error:
        raise GpError(f"The Parquet file is damaged ({error}). Write it again.") from None
    return frame.set_axis(frame.index + 1) if frame.index.equals(pd.RangeIndex(len(frame))) else frame
