"""Find the table among a file's rows. The formula's names show the header, and the header shows the separator.

Below the header nothing is repaired: a row either has the table's shape, or is an error that gives its line.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpformula.errors import GpError, counted, listing, warn
from gpformula.interfaces.cells import typed_columns
from gpformula.interfaces.request import Request

HEAD_ROWS = 100  # The header must be among these, comments aside.
_HEAD_CHARACTERS = 50_000  # Of very wide rows, a few show the separator.
_BATCH_ROWS = 500  # Cells are compact only once they are in Arrow.
_LABEL_COLUMNS = 3  # A subtotal's label may follow those of its groups, as in 2020, North, Total.
_FEWEST_SUMMED = 6  # Among fewer rows, one may be the sum of the rest by chance.
_RUNS = "  "  # any run of spaces and tabs
_SEPARATORS = ("\t", ";", "|", ",", _RUNS, " ")  # The rarest within a cell comes first, and wins a tie.
_COMMENT = re.compile(r" *#(#* |#*\s*$|[^,;|\t]*$)")  # A row may begin with #N/A or #12.
_TOTAL = r"(?i)^(((\S+ ){1,2}|sub-?)?totals?|totals? *[(:].*|totals? (of|for|all)\b.*):?$"
_STATISTIC = r"(?i)^((overall |grand )?(sum|mean|average|avg\.?|median)|st(andar)?d?\.? ?dev(iation|\.)?):?$"

_NUMBER = re.compile(r"\s*[-+.]?\d")
_NOTE = re.compile(r"(?!NA\b|\s*[-+.]?\d)(?=[^\0]*\w)[^\0]*+[\0\s]*")  # words in the first cell, and nothing after

Row = tuple[int, list[str]]  # a line's number, and its cells


def find_header(rows: list[list[str]], request: Request) -> tuple[int, int]:
    """Its place, and how many of the formula's names it holds. A title holds fewer, or is not as wide as the table."""
    cells = {at: filled for at, row in enumerate(rows[: 2 * HEAD_ROWS]) if (filled := [*filter(str.strip, row)])}
    if not cells or request.no_header:
        return min(cells, default=0), 0 if cells else -1
    names, later = {name.casefold() for name in request.names}, [*cells][len(cells) // 2 :]
    least, most = np.median([len(cells[at]) for at in later]) / 2, max(len(rows[at]) for at in later)
    hits = {at: len(names.intersection(cell.strip().casefold() for cell in row)) for at, row in cells.items()}
    is_words = [not any(map(_NUMBER.match, row)) for row in cells.values()]
    tops = dict(zip(cells, np.greater(is_words, [*is_words[1:], True]), strict=True))  # words, just above numbers
    at = max(cells, key=lambda at: ((fits := least < len(cells[at]) <= most) * hits[at], hits[at], fits, tops[at]))
    return at, hits[at]


def _rows(lines: Iterable[str], sep: str, strict: bool = False) -> Any:
    if sep == _RUNS:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=sep[0], skipinitialspace=sep != " ", strict=strict)


def read_text(content: bytes, request: Request) -> pd.DataFrame:
    try:
        text = content.decode(request.encoding or json.detect_encoding(content)).removeprefix("\ufeff")
    except LookupError:
        raise GpError(f"--encoding {request.encoding} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeError as error:
        if b"\0" not in content or request.encoding:
            raise GpError(
                f"The file is not {getattr(error, 'encoding', 'valid')} text. Name its encoding; Excel's in Western "
                "Europe and the Americas is --encoding cp1252."
            ) from None
        text = "\0"
    if "\0" in text:
        raise GpError("The file holds NUL bytes, so it is damaged or in a format that is not read. Save it as CSV.")
    csv.field_size_limit(2**31 - 1)
    lines = io.StringIO(text, newline="").readlines()
    comments = {at: line for at, line in enumerate(lines) if "#" in line and _COMMENT.match(line)}
    for at in comments:
        lines[at] = ""
    # The header may itself be the last of the opening comments, as NumPy writes it.
    first = next((at for at, line in enumerate(lines) if line.strip()), 0)
    versions = [lines]
    if first - 1 in comments and not request.no_header:
        versions.append([*lines[: first - 1], comments[first - 1].lstrip("# "), *lines[first:]])
    layouts = [(version, sep) for version in versions for sep in ([request.sep] if request.sep else _SEPARATORS)]
    lines, sep = max(layouts, key=lambda layout: _try_layout(layout[0], layout[1], request)[0])
    start = _try_layout(lines, sep, request)[1]
    if sep == _RUNS or '"' in text:
        numbers, rows = packed(_strict_rows(lines, start, sep))
    else:  # Without quotes, a row is a line split at its separators, which Arrow does twice as fast.
        split = pa.array(lines[start:], pa.large_string())
        places = np.flatnonzero(pc.not_equal(pc.utf8_trim(split, f" \t\r\n\u00a0{sep}"), ""))
        numbers, rows = places + start + 1, pc.split_pattern(split.take(places), sep)
    are_labels = _begin_with_labels(lines[start + 1 : start + HEAD_ROWS], sep[0])
    return to_frame(numbers, rows, request, sep == ",", are_labels)


def _begin_with_labels(lines: list[str], sep: str) -> bool:
    """R's write.table gives its row labels no name. It quotes them but not numbers, or counts rows between spaces."""
    lines = [*filter(None, map(str.strip, lines))]
    firsts = [line.partition('"' + sep if line[0] == '"' else sep)[0] for line in lines]
    is_quoted = all(
        line[0] == '"' and re.search(re.escape(sep) + r"[-\dN]", re.sub('".*?"', "", line)) for line in lines
    )
    return (is_quoted and len({*firsts}) == len(firsts)) or (sep == " " and firsts[:2] in (["0", "1"], ["1", "2"]))


def _try_layout(lines: list[str], sep: str, request: Request) -> tuple[tuple[int, ...], int]:
    """How well the first lines make a table with this separator, and the header's line."""
    places = [*islice((at for at, line in enumerate(lines) if line.strip()), 2 * HEAD_ROWS)]
    sizes = np.cumsum([len(lines[at]) for at in places])
    reader = _rows([lines[at] for at in places[: np.searchsorted(sizes, _HEAD_CHARACTERS) + 3]], sep)
    rows, ends = zip(([], 0), *((row, reader.line_num) for row in reader), strict=True)
    at, hits = find_header([*rows], request)
    if not places:
        raise GpError("The file is empty.")
    width, count = Counter(map(len, rows[at + 1 :] or rows[at:])).most_common(1)[0]
    fits = abs(len(rows[at]) - width) <= 1
    return (hits * fits, hits, fits and len(rows[at]) > 1, count if " " in sep else 2 * HEAD_ROWS), places[ends[at - 1]]


def _strict_rows(lines: list[str], start: int, sep: str) -> Iterator[Row]:
    """Two stray quotes pair up into one cell that hides the rows between them. Such a cell differs from real text
    of several lines in that its first and last lines are each as wide as a row. Prose may be so by chance, so
    they must also have a number where the row has one, unless every such cell in the file is in doubt."""
    reader, number = _rows(lines[start:], sep, strict=True), start + 1
    doubts: dict[int, bool] = {}
    try:
        for row in reader:
            if (last := start + reader.line_num) > number:
                ends = [*_rows([lines[at - 1].replace('"', "") for at in (number, last)], sep)]
                doubts[number] = min(map(len, ends)) >= len(row)
                if doubts[number] and any(all(map(_NUMBER.match, cells)) for cells in zip(row, *ends, strict=False)):
                    raise csv.Error
            yield number, row
            number = last + 1
    except csv.Error:
        doubts = {number: True}
    if doubts and all(doubts.values()):
        raise GpError(
            f"Line {min(doubts)} opens a quote that does not close at the end of its cell. Close or delete it."
        )


def packed(rows: Iterable[Row]) -> tuple[Any, pa.Array]:
    """The rows that are not empty: their lines' numbers, and their cells."""
    kind = pa.list_(pa.large_string())
    rows, numbers, batches = (row for row in rows if any(map(str.strip, row[1]))), [], [pa.array([], kind)]
    while batch := [*islice(rows, _BATCH_ROWS)]:
        numbers += [number for number, _ in batch]
        batches.append(pa.array([cells for _, cells in batch], kind))
    return numbers, pa.concat_arrays(batches)


def to_frame(
    numbers: Any, body: Any, request: Request, point_is_decimal: bool, are_labels: bool = False
) -> pd.DataFrame:
    """The first row is the header, unless the request says that there is none."""
    if len(numbers) < 2:
        raise GpError("The file has no rows of data.")
    header = [cell.strip() for cell in body[0].as_py()]
    if request.no_header:
        header = [f"V{at + 1}" for at in range(len(header))]
    else:
        body, numbers = body[1:], numbers[1:]
    end = len(body)
    while len(header) > 1 and end > 1 and _NOTE.fullmatch("\0".join(body[end - 1].as_py())):
        end -= 1
    if notes := [repr(row[0].strip()[:40]) for row in body[end:].to_pylist()]:
        warn(f"Skipped lines below the table: {listing(notes, 3)}.")
    body, widths = body[:end], pc.list_value_length(body[:end]).to_numpy()
    width = int(np.bincount(widths).argmax())
    cells = pc.utf8_trim_whitespace(body.flatten())
    is_filled = pc.not_equal(cells, "").to_numpy(zero_copy_only=False)
    # A header one field short lacks the row labels' name, or else a separator ends each row.
    is_last_empty = (widths == width).all() and not is_filled[width - 1 :: width].any()
    if width == len(header) + 1 and (request.row_labels or are_labels != is_last_empty):
        header = ["", *header] if request.row_labels or are_labels else [*header, ""]
    while len(header) > width and not header[-1]:
        header.pop()
    if len(odd := np.flatnonzero(widths != len(header))):
        is_short = width == len(header) + 1
        hint = "the first column labels the rows, say --row-labels" if is_short else "the separator is wrong, use --sep"
        raise GpError(
            f"Line {numbers[odd[0]]} has {counted(widths[odd[0]], 'field')}, but the header has {len(header)}: "
            f"{listing([repr(cell.strip()[:20]) for cell in body[odd[0]].as_py()])}. Correct the line or the header. "
            f"If {hint}."
        )
    cells, is_filled = cells.take(np.arange(len(cells)).reshape(end, width).T.ravel()), is_filled.reshape(end, width)
    kept = [at for at, is_any in enumerate(is_filled.any(axis=0)) if is_any or header[at]]
    names, columns = [header[at] for at in kept], [cells[at * end : (at + 1) * end] for at in kept]
    index = None
    if names[0] in ("", "Unnamed: 0") or request.row_labels:
        index, names, columns = pd.Index(columns[0].to_pandas()), names[1:], columns[1:]
    names = [name or f"V{at + 1}" for at, name in enumerate(names)]
    typed = pa.table(typed_columns(names, columns, request, point_is_decimal), names=[*map(str, range(len(names)))])
    frame = typed.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get).set_axis(names, axis=1)
    if not request.keep_totals:
        firsts = cells.take(is_filled.argmax(axis=1) * end + np.arange(end))
        _refuse_summaries(frame, firsts, cells[: _LABEL_COLUMNS * end], numbers)
    return frame if index is None or not names else frame.set_axis(index)


def _refuse_summaries(frame: pd.DataFrame, labels: pa.Array, leading: pa.Array, numbers: list[int]) -> None:
    """A summary is known by its first filled cell, by "Total" in the leading columns, or by summing the rest."""
    totals = pc.match_substring_regex(pa.concat_arrays([labels, leading]), _TOTAL)
    found = totals.to_numpy(zero_copy_only=False).reshape(-1, len(labels)).any(axis=0)
    statistics = labels.to_pandas()[pc.match_substring_regex(labels, _STATISTIC).to_numpy(zero_copy_only=False)]
    found[statistics.drop_duplicates(keep=False).index] = True  # An "average" that repeats is a rating.
    values = frame.select_dtypes(float).to_numpy()
    sums = np.nansum(values[:-1], axis=0)
    is_sum = np.isclose(values[-1:], sums, rtol=1e-9, atol=0) & (sums > np.nanmax(values[:-1], axis=0, initial=0))
    if len(values) > _FEWEST_SUMMED and is_sum.any() and (is_sum | np.isnan(values[-1:])).all():
        found[-1] = True
    if len(rows := np.flatnonzero(found)):
        raise GpError(
            f"Line {numbers[rows[0]]}, which begins '{labels[rows[0]]}', looks like a summary of other rows. Delete "
            "every such row, or say --keep-totals if they are observations."
        )
