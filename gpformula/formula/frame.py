"""Accept the frames that users have, and give each column one of a few plain types."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpformula.errors import GpError, suggestion

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


class Frame:
    """A view of the caller's data, with text for column names. It never changes that data."""

    def __init__(self, data: Any) -> None:
        self._data = _to_pandas(data)
        self.index: pd.Index = self._data.index
        self._labels = {str(label): label for label in self._data.columns}
        self._is_unique = len(self._labels) == self._data.shape[1]

    @property
    def names(self) -> list[str]:
        return list(self._labels)

    def find(self, name: str) -> str | None:
        """The column of this name, or of one that looks the same: an accent or a mu can be typed two ways."""
        if name in self._labels:
            return name
        if name.isascii():
            return None
        wanted = unicodedata.normalize("NFKC", name)
        alike = [other for other in self._labels if unicodedata.normalize("NFKC", other) == wanted]
        return alike[0] if len(alike) == 1 else None

    def named_by(self, option: str, value: Any) -> str | None:
        """The column that an option names; None if the option holds the values themselves."""
        if not isinstance(value, str):
            return None
        if (name := self.find(value)) is None:
            raise GpError(f"{option}='{value}' is not a column. {suggestion(value, self.names, 'columns')}")
        return name

    def __getitem__(self, name: str) -> pd.Series:
        if not self._is_unique and sum(str(label) == name for label in self._data.columns) > 1:
            raise GpError(f"The data has more than one column named '{name}'. Rename or drop the others.")
        return self._data[self._labels[name]]


def _to_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):  # one row, as .loc gives it
        return data.to_frame().T
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        try:
            if isinstance(data, Mapping):  # one new row may be given as plain values
                is_row = all(np.ndim(value) == 0 for value in data.values())
                data = [dict(data)] if is_row else dict(data)
            return pd.DataFrame(data)
        except (ValueError, TypeError) as error:
            raise GpError(f"The data's columns do not make a table: {error}. Give each the same length.") from None
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        raise GpError(
            f"The data must be a pandas or polars DataFrame or a dict of columns, not a {type(data).__name__}. "
            "Read a file with pandas first; for plain arrays, use GpSelector."
        )
    # Unlike an Enum's, these levels are in no chosen order.
    unordered = [name for name, kind in frame.schema.items() if kind == narwhals.Categorical]
    table = frame.with_columns(*(narwhals.col(name).cast(narwhals.String) for name in unordered)).to_pandas()
    for name in unordered:
        table[name] = table[name].astype("category")
    return table


def aligned(values: Any, index: pd.Index, name: str) -> pd.Series:
    """A vector from outside the frame, with one value for each of its rows."""
    if isinstance(values, pd.Series) and not values.index.equals(index):
        if values.index.is_unique and index.isin(values.index).all():
            values = values.loc[index]
        elif len(values) == len(index) and not (
            values.index.equals(pd.RangeIndex(len(index))) or index.equals(pd.RangeIndex(len(index)))
        ):
            raise GpError(f"The index of {name} does not match the data's. Align them, or pass its .to_numpy().")
    if np.ndim(values) != 1 or len(values) != len(index):
        has = f"{len(values):,} values" if np.ndim(values) == 1 else f"the shape {np.shape(values)}"
        raise GpError(f"{name} has {has}, but the data has {len(index):,} rows. It needs one value for each row.")
    return pd.Series(values).set_axis(index)


def tidied(column: pd.Series, name: str) -> pd.Series:
    """A private copy, as floats, logicals, categories, dates, durations or text."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow

        return tidied(pyarrow.array(column.array).to_pandas().set_axis(column.index), name)
    if isinstance(dtype, pd.SparseDtype):
        return tidied(column.sparse.to_dense(), name)
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(dtype, pd.IntervalDtype):
        return column.astype("category")
    if dtype.kind in "iu" and column.abs().max() is not pd.NA and column.abs().max() > 2**53:
        return column.copy()  # identifiers this long would merge as floats
    if dtype.kind in "iuf":
        return column.copy() if dtype == np.float64 else _floats(column)
    if dtype.kind in "bMm" or isinstance(dtype, (pd.CategoricalDtype, pd.StringDtype)):
        return column.copy()
    holds = "complex" if dtype.kind == "c" else pd.api.types.infer_dtype(column, skipna=True)
    if holds == "string":
        return column.copy()
    if holds in _NUMBERS or column.isna().all():
        return _floats(column)
    if holds == "boolean":
        return column.astype("boolean")
    if holds in ("date", "datetime", "datetime64"):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    if holds in ("timedelta", "timedelta64"):
        return pd.to_timedelta(column)
    present = column.dropna()
    if holds != "complex" and all(map(pd.api.types.is_scalar, present)):
        if len(present) < len(column) and pd.api.types.infer_dtype(present) in _NUMBERS:
            return _floats(column)
        return column.map(str, na_action="ignore")
    raise GpError(
        f"The column {name} holds values of the type {type(present.iloc[0]).__name__}, which are not real "
        "numbers, text, logicals or dates. Convert it, or leave it out of the formula."
    )


def _floats(column: pd.Series) -> pd.Series:
    if column.dtype == object:
        column = column.where(column.notna(), np.nan)
    return pd.Series(column.to_numpy(float, na_value=np.nan), index=column.index)
