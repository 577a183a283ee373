"""Tell a file's format by its first bytes, and hand it to that format's reader."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpformula.errors import GpError, listing, suggestion, warn
from gpformula.interfaces.request import Request
from gpformula.interfaces.tables import find_header, packed, read_text, to_frame


def read_table(content: bytes, request: Request) -> pd.DataFrame:
    """Rows that the file does not label are numbered from 1."""
    for start, kind, read in _FORMATS:
        if re.match(start, content):
            try:
                frame = read(content, request)
            except (GpError, MemoryError):
                raise
            except Exception as error:  # Each library has errors of its own for a damaged file.
                raise GpError(f"The file begins as {kind} does, but cannot be read ({error}). Save it again.") from None
            break
    else:
        frame = read_text(content, request)
    if request.na:  # -99 also stands for -99.0.
        is_missing = frame.isin([*request.na, *pd.to_numeric(list(request.na), errors="coerce")])
        frame = frame.mask(is_missing.to_numpy(bool) & [kind.kind != "b" for kind in frame.dtypes])
    return frame.set_axis(frame.index + 1) if frame.index.equals(pd.RangeIndex(len(frame))) else frame


def _read_zip(content: bytes, request: Request) -> pd.DataFrame:
    archive = zipfile.ZipFile(io.BytesIO(content))
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]  # macOS adds hidden files.
    if {"[Content_Types].xml", "mimetype"} & {*names}:
        return _read_workbook(content, request)
    if len(names) != 1:
        raise GpError(f"The zip archive holds {listing(names) or 'nothing'}. Unpack it, and give one file.")
    return read_table(archive.read(names[0]), request)


def _read_workbook(content: bytes, request: Request) -> pd.DataFrame:
    from python_calamine import CalamineWorkbook

    def text(cell: Any) -> str:
        return str(cell).removesuffix(".0").replace(".", request.decimal or ".") if type(cell) is float else str(cell)

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = book.sheet_names
    if (sheet := request.sheet) is not None:
        if sheet not in names and not (sheet.isdecimal() and 1 <= int(sheet) <= len(names)):
            raise GpError(f"The workbook has no sheet '{sheet}'. {suggestion(sheet, names, 'sheets')}")
        names = [sheet if sheet in names else names[int(sheet) - 1]]
    cells = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    sheets = {name: [[*map(text, row)] for row in rows] for name, rows in cells.items()}
    hits = {name: find_header(rows, request)[1] for name, rows in sheets.items()}
    if len(likely := [name for name in names if hits[name] == max(hits.values())]) > 1:
        raise GpError(f"The data could be on any of the sheets {listing(likely)}. Choose one with --sheet.")
    at, _ = find_header(rows := sheets[likely[0]], request)
    has_fractions = any(type(cell) is float and not cell.is_integer() for row in cells[likely[0]] for cell in row)
    return to_frame(*packed(enumerate(rows[at:], at + 1)), request, point_is_decimal=has_fractions)


def _read_statistical(reader: str, content: bytes, request: Request) -> pd.DataFrame:
    import pyreadstat

    read = getattr(pyreadstat, reader)
    frame, about = read(io.BytesIO(content), dates_as_pandas_datetime=True, encoding=request.encoding)
    frame = frame.mask(frame.isin([""]))
    for name in filter(request.uses, about.variable_value_labels):
        frame[name] = _labelled(frame[name], about.variable_value_labels[name], request)
    return frame


def _labelled(values: pd.Series, labels: dict[Any, str], request: Request) -> pd.Series:
    """A factor in the order of its codes, if all have labels. An age with a label for 99 stays a number."""
    values = values.mask(values.isin(pd.to_numeric(list(request.na), errors="coerce")))
    codes = sorted(values.dropna().unique())
    levels = [labels[code] for code in codes if code in labels]
    if len(set(levels)) == len(codes):
        return values.astype(pd.CategoricalDtype(codes)).cat.rename_categories(levels)
    if levels:
        shown = listing([f"{code} is {labels[code]!r}" for code in codes if code in labels], 3)
        warn(
            f"{values.name or 'A column'} is only partly labelled ({shown}), so it keeps its codes. --na omits a code."
        )
    return values


def _read_rds(content: bytes, request: Request) -> pd.DataFrame:
    import rdata

    def from_haven(values: Any, about: Any) -> Any:
        values, (low, high) = pd.Series(values), about.get("na_range", (np.nan, np.nan))
        values = values.mask(values.isin(about.get("na_values", ())) | values.between(low, high))
        return _labelled(values, {code: label for label, code in about["labels"].to_series().items()}, request).array

    classes = {
        "Date": lambda days, _: pd.to_datetime(np.ma.filled(days.astype(float), np.nan), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(np.ma.filled(seconds.astype(float), np.nan), unit="s"),
        "haven_labelled": lambda values, about: from_haven(values, about) if "labels" in about else values,
    }
    frame = rdata.read_rds(io.BytesIO(content), constructor_dict=rdata.conversion.DEFAULT_CLASS_MAP | classes)
    if not isinstance(frame, pd.DataFrame):
        raise GpError("The .rds file does not hold a data frame. In R, save one with saveRDS(as.data.frame(x), file).")
    return frame


_FORMATS: tuple[tuple[bytes, str, Any], ...] = (
    (rb"\x1f\x8b", "gzip", lambda content, request: read_table(gzip.decompress(content), request)),
    (rb"BZh\d1AY", "bzip2", lambda content, request: read_table(bz2.decompress(content), request)),
    (rb"\xfd7zXZ", "xz", lambda content, request: read_table(lzma.decompress(content), request)),
    (rb"PK\x03\x04", "Excel or zip", _read_zip),
    (rb"\xd0\xcf\x11\xe0", "Excel", _read_workbook),
    (rb"PAR1[\x00-\x08\x0e-\x1f]", "Parquet", lambda content, _: pd.read_parquet(io.BytesIO(content))),
    (rb"<stata_dta>|[h-s][\x01\x02]\x01", "Stata", partial(_read_statistical, "read_dta")),
    (rb"\$FL[23]", "SPSS", partial(_read_statistical, "read_sav")),
    (rb"\x00{12}\xc2\xea\x81", "SAS", partial(_read_statistical, "read_sas7bdat")),
    (rb"HEADER RECORD\*{7}", "SAS", partial(_read_statistical, "read_xport")),
    (rb"X\n\x00\x00\x00", ".rds", _read_rds),
)
