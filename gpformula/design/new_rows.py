"""Apply a fitted design to new rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from gpformula.design.coding import Coding
from gpformula.design.design import Design
from gpformula.design.gaps import MISSING_LEVEL, filled, filled_like
from gpformula.design.reading import one_number
from gpformula.design.values import Factor, Values, is_missing, to_values
from gpformula.design.variable import as_dates, why_not_finite
from gpformula.design.weights import read_weights
from gpformula.errors import GpError, check_choice, suggestion
from gpformula.formula.frame import Frame, tidied
from gpformula.linalg.arrays import Bools, Floats

UNSEEN = ("error", "missing", "average")
_KINDS = {"i": "numbers", "u": "numbers", "f": "numbers", "M": "dates", "m": "durations"}


def rows_to_predict(
    design: Design, coding: Coding, frame: Frame | None, unseen: str = "error"
) -> tuple[pd.Index, Floats, Any, Bools]:
    """The index; the matrix and offset of the rows that have all that the terms need; and which those are."""
    check_choice("unseen", unseen, UNSEEN)
    if frame is None:
        return design.index.copy(), design.matrix(coding), design.offset, np.ones(design.n, bool)
    keys, index = design.keys_of(coding), frame.index
    needed = design.columns_of(keys)
    places, numbers = frame.numbers([name for name in needed if name in design.columns.places])
    columns = _NewColumns(design, frame)
    values: dict[str, Values] = {}
    averaged: dict[str, Bools] = {}
    complete = np.ones(len(index), bool)
    for key in keys:
        name = design.variables.column_names[key]
        found = numbers[places[name]] if name in places else _evaluate(design, key, columns, index)
        values[key], is_averaged = _as_fitted(design, key, found, unseen)
        complete &= ~is_missing(values[key])
        if is_averaged.any():
            averaged[key] = is_averaged
    rows = slice(None) if complete.all() else complete
    kept = index[rows]
    for key in keys:
        values[key] = values[key][rows]
        is_column = design.variables.column_names[key] is not None
        if problem := why_not_finite(values[key], kept, design.labels[key], is_column):
            raise GpError(problem)
    matrix = coding.build(values, len(kept), {key: marks[rows] for key, marks in averaged.items()})
    return index.copy(), matrix, design.offset_of(values), complete


class _NewColumns(dict[str, pd.Series]):
    """The new frame's columns with the fitted ones' types, each read when it is first needed."""

    def __init__(self, design: Design, frame: Frame) -> None:
        self._design, self._frame = design, frame

    def __missing__(self, name: str) -> pd.Series:
        if (found := self._frame.find(name)) is None:
            hint = suggestion(name, self._frame.names, "columns")
            raise GpError(f"The model needs the column '{name}', which the new data lacks. {hint}")
        self[name] = _like(self._design.columns[name], tidied(self._frame[found], name), name)
        return self[name]


def weights_to_predict(design: Design, weights: Any, frame: Frame | None) -> Any:
    if weights is None and design.root_weights is None:
        return 1.0
    if weights is None and frame is None:
        return design.root_weights**2  # type: ignore[operator]
    frame = frame or Frame(pd.DataFrame(index=design.index))
    if weights is None and not (design.weights_name and frame.find(design.weights_name)):
        raise GpError("The fit is weighted, so a prediction interval needs the new rows' weights: pass weights=.")
    weights = design.weights_name if weights is None else weights
    is_one_number = np.ndim(weights) == 0 and not isinstance(weights, str)
    return read_weights(np.full(len(frame.index), weights) if is_one_number else weights, frame).clip(1e-300)


def _like(fitted: pd.Series, column: pd.Series, name: str) -> pd.Series:
    """The new column with the fitted one's type."""
    if column.dtype != fitted.dtype and column.isna().all():  # such a column has no type of its own
        blank = fitted.iloc[:0].astype("boolean") if fitted.dtype.kind == "b" else fitted.iloc[:0]
        return blank.reset_index(drop=True).reindex(range(len(column))).set_axis(column.index)
    if fitted.dtype.kind == "b" and column.dtype.kind == "f" and column.dropna().isin([0, 1]).all():
        return column.astype("boolean")
    if isinstance(fitted.dtype, pd.CategoricalDtype):
        known = fitted.cat.categories
        others = [level for level in column.dropna().unique() if level not in known]
        return column.astype(object).astype(pd.CategoricalDtype([*known, *others], fitted.cat.ordered))
    if fitted.dtype.kind == "M" and column.dtype.kind == "O":
        return as_dates(column, name)
    kind = _KINDS.get(fitted.dtype.kind)
    if kind and kind != _KINDS.get(column.dtype.kind):
        raise GpError(
            f"The column '{name}' held {kind} when the model was fitted, but the new one does not. Convert it."
        )
    return column


def _evaluate(design: Design, key: str, columns: Mapping[str, pd.Series], index: pd.Index) -> Values:
    variable = design.variables[key]
    if not variable.expression.columns:  # such as cars$weight, which would give the fitted rows' values again
        raise GpError(
            f"{variable.label} uses none of the data's columns, so it has no values for new rows. "
            "Refit with it as a column."
        )
    values = variable.evaluate({name: columns[name] for name in variable.expression.columns}, index)
    if key in design.offsets:
        return one_number(values, variable.label, "offset")
    if (variable.custom_contrast or isinstance(design.values[key], Factor)) and not isinstance(values, Factor):
        return to_values(pd.Series(values, index).astype("category"), index, variable.label, {})
    return values


def _as_fitted(design: Design, key: str, values: Values, unseen: str) -> tuple[Values, Bools]:
    """The values in the fitted ones' coding, and the rows that take the fitted rows' average instead."""
    fitted = design.values[key]
    if not isinstance(values, Factor):
        is_filled = design.fills and key not in design.offsets
        return filled_like(cast(Floats, fitted), values) if is_filled else values, np.zeros(len(values), bool)
    label = design.labels[key]
    fitted, matrix = design.variables[key].custom_contrast or (fitted, None)
    if not isinstance(fitted, Factor):
        raise GpError(f"{label} held numbers when the model was fitted, but the new values are not. Convert them.")
    if design.fills and MISSING_LEVEL in fitted.levels:
        values = cast(Factor, filled(values))
    codes = values.recoded_as(fitted, label, unseen == "error").codes
    # If no fitted row was missing, a gap has no level, and takes the average as a number takes the median.
    is_averaged = (codes < 0) & np.where(values.codes < 0, design.fills, unseen == "average")
    codes[is_averaged] = 0
    coded = replace(fitted, codes=codes) if matrix is None else np.where(codes[:, None] < 0, np.nan, matrix[codes])
    return coded, is_averaged
