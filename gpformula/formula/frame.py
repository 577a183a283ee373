"""Accept the frames that users have, and give each column one of a few plain types."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpformula.errors import GpError, suggestion
from gpformula.linalg.arrays import Floats

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_R_MISSING_INTEGER = -(2**31)  # reticulate and rpy2 hand R's integer NA over as this, which R cannot hold as a number.
LARGEST_EXACT = 2**53  # Longer whole numbers, which are identifiers, would merge as floats.


class Frame:
    """A view of the caller's data, with text for column names. It never changes that data.

    A column is converted only when it is asked for, so an unused one does no harm, whatever it holds.
    """

    def __init__(self, data: Any) -> None:
        self._table = _as_table(data)
        self.index: pd.Index = self._table.index
        self.names = self._labels = list(map(str, self._table.columns.tolist()))
        self._places = dict(zip(self.names, range(len(self.names)), strict=True))
        self._repeated: set[str] = set()
        if len(self._places) < len(self.names):
            self._repeated = {name for place, name in enumerate(self.names) if self._places[name] != place}
            self.names = list(self._places)

    @classmethod
    def of_names(cls, names: list[str]) -> "Frame":
        """A frame with no rows."""
        return cls(pd.DataFrame(np.empty((0, len(names))), columns=pd.Index(names, object)))

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def find(self, name: str) -> str | None:
        """The column of this name, or of one that looks the same: an accent or a mu can be typed two ways."""
        if name in self._places:
            return name
        if name.isascii():
            return None
        wanted = unicodedata.normalize("NFKC", name)
        alike = [other for other in self._places if unicodedata.normalize("NFKC", other) == wanted]
        return alike[0] if len(alike) == 1 else None

    def named_by(self, option: str, value: Any) -> str | None:
        """The column that an option names; None if the option holds the values themselves."""
        if not isinstance(value, str):
            return None
        if (name := self.find(value)) is None:
            raise GpError(f"{option}='{value}' is not a column. {suggestion(value, self.names, 'columns')}")
        return name

    def __getitem__(self, name: str) -> pd.Series:
        if name in self._repeated:
            raise GpError(f"The data has more than one column named '{name}'. Rename or drop the others.")
        if isinstance(self._table, _Foreign):
            return self._table.column(name)
        return self._table[self._table.columns[self._places[name]]]

    def numbers(self, names: list[str]) -> tuple[dict[str, int], Floats]:
        """Those of the columns that are plain numbers, all at once: each one's row, and an array of such rows.

        The array is a private copy, with the values that `tidied` would give.
        """
        table, places = self._table, self._places
        if isinstance(table, _Foreign):
            return Frame(table.numeric(names)).numbers(names)
        dtypes = table.dtypes.tolist()
        kinds = [dtype.kind for dtype in dtypes]
        for name in self._repeated:
            kinds[places[name]] = "O"
        taken = sorted(place for place in map(places.get, names) if place is not None and kinds[place] in "iuf")
        table = table if len(taken) == len(kinds) else table.take(taken, axis=1)
        is_nullable = not all(isinstance(dtypes[place], np.dtype) for place in taken)
        numbers = table.to_numpy(float, copy=True, **({"na_value": np.nan} if is_nullable else {}))
        numbers = _quieted(np.ascontiguousarray(numbers.T))
        rows = dict(zip(map(self._labels.__getitem__, taken), range(len(taken)), strict=True))
        if "i" in kinds or "u" in kinds:  # Extreme integers are left to `tidied`.
            highest, lowest = np.fmax.reduce(numbers, axis=1, initial=0), np.fmin.reduce(numbers, axis=1, initial=0)
            for row in np.flatnonzero((highest >= LARGEST_EXACT) | (lowest <= _R_MISSING_INTEGER)).tolist():
                if kinds[taken[row]] != "f":
                    del rows[self._labels[taken[row]]]
        return rows, numbers


class _Foreign:
    """A polars frame, an Arrow table or the like."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._schema = frame, frame.schema
        self.index: pd.Index = pd.RangeIndex(len(frame))
        labels = []
        if frame.implementation.is_pyarrow() and (origin := frame.to_native().schema.pandas_metadata):
            labels = [name for name in origin["index_columns"] if isinstance(name, str) and name in self._schema]
            index = frame.to_native().select(labels).to_pandas().index  # The table was a pandas frame once.
            self.index = index if len(index) == len(frame) else self.index
        self.columns = pd.Index([name for name in self._schema if name not in labels], object)

    def numeric(self, names: list[str]) -> pd.DataFrame:
        import narwhals

        kinds = self._schema
        plain = [name for name in names if name in kinds and (kinds[name].is_float() or kinds[name].is_integer())]
        plain = [name for name in plain if kinds[name] not in (narwhals.Int128, narwhals.UInt128)]
        return self._frame[:, plain].to_pandas() if plain else pd.DataFrame(index=self.index)

    def column(self, name: str) -> pd.Series:
        import narwhals

        source, kind = self._frame.get_column(name), self._schema[name]
        try:
            if kind in (narwhals.Int128, narwhals.UInt128):  # Arrow has no such type.
                return pd.Series(source.to_list(), self.index)
            column = source.to_frame().to_pandas().iloc[:, 0].set_axis(self.index)
        except Exception as error:
            raise GpError(
                f"The column {name} has the type {kind}, which cannot be read ({error}). Convert it, or leave it "
                "out of the formula."
            ) from error
        if kind == narwhals.Categorical and not column.cat.ordered:  # These levels are in no chosen order.
            column = column.cat.remove_unused_categories()
            return column.cat.reorder_categories(column.cat.categories.sort_values())
        return column


def _as_table(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):  # one row, as .loc gives it
        return data.to_frame().T
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        try:
            if isinstance(data, Mapping):  # one new row may be given as plain values
                is_row = all(np.ndim(value) == 0 for value in data.values())
                data = [dict(data)] if is_row else {name: _from_r(column) for name, column in data.items()}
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
    return _Foreign(frame)


def _from_r(values: Any) -> Any:
    """An R vector outside a frame arrives as a list, which has lost the type that marks its missing integers."""
    if isinstance(values, list) and all(type(value) is int for value in values) and _R_MISSING_INTEGER in values:
        return [None if value == _R_MISSING_INTEGER else value for value in values]
    return values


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
    return pd.Series(_from_r(values)).set_axis(index)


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
    if dtype.kind in "iu":
        numbers = _floats(column)
        if dtype.kind == "i" and dtype.itemsize == 4:
            return numbers.mask(numbers == _R_MISSING_INTEGER)
        return column.copy() if numbers.abs().max() >= LARGEST_EXACT else numbers
    if dtype.kind == "f":
        return _floats(column)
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
    return pd.Series(_quieted(np.array(column.to_numpy(float, na_value=np.nan))), index=column.index, copy=False)


def _quieted(numbers: Floats) -> Floats:
    """R's NA is a signalling NaN, which makes numpy warn in arithmetic, so every NaN becomes the ordinary one."""
    np.copyto(numbers, np.nan, where=np.isnan(numbers))
    return numbers
