"""Apply a fitted design to new rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.coding import Coding
from gpformula.design.design import Design
from gpformula.design.values import Factor, Values, is_missing, to_values
from gpformula.design.weights import read_weights
from gpformula.errors import GpError, check_choice, suggestion
from gpformula.formula.frame import Frame, tidied
from gpformula.linalg.arrays import Bools, Floats

_KINDS = {"i": "numbers", "u": "numbers", "f": "numbers", "M": "dates", "m": "durations"}


def rows_to_predict(
    design: Design, coding: Coding, frame: Frame | None, unseen: str = "error"
) -> tuple[pd.Index, Floats, Any, Bools]:
    """The index; the matrix and offset of the rows that have all that the terms need; and which those are."""
    check_choice("unseen", unseen, ("error", "missing"))
    if frame is None:
        return design.index.copy(), design.matrix(coding), design.offset, np.ones(design.n, bool)
    keys, columns = design.keys_of(coding), {}
    for name in design.columns_of(keys):
        if (found := frame.find(name)) is None:
            hint = suggestion(name, frame.names, "columns")
            raise GpError(f"The model needs the column '{name}', which the new data lacks. {hint}")
        columns[name] = _like(design.columns[name], tidied(frame[found], name), name)
    values = {key: _evaluate(design, key, columns, frame.index, unseen) for key in keys}
    complete = np.ones(len(frame.index), bool)
    for found_values in values.values():
        complete &= ~is_missing(found_values)
    rows = slice(None) if complete.all() else complete
    for key in keys:
        values[key] = values[key][rows]
        design.variables[key].check_finite(values[key], frame.index[rows])
    return frame.index.copy(), coding.build(values, int(complete.sum())), design.offset_of(values), complete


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
        others = [level for level in column.dropna().unique() if level not in fitted.cat.categories]
        return column.astype(object).astype(pd.CategoricalDtype([*fitted.cat.categories, *others], fitted.cat.ordered))
    kind = _KINDS.get(fitted.dtype.kind)
    if kind and kind != _KINDS.get(column.dtype.kind):
        raise GpError(
            f"The column '{name}' held {kind} when the model was fitted, but the new one does not. Convert it."
        )
    return column


def _evaluate(design: Design, key: str, columns: Mapping[str, pd.Series], index: pd.Index, unseen: str) -> Values:
    variable = design.variables[key]
    if not variable.expression.columns:  # such as cars$weight, which would give the fitted rows' values again
        raise GpError(
            f"{variable.label} uses none of the data's columns, so it has no values for new rows. "
            "Refit with it as a column."
        )
    values = variable.evaluate(columns, index)
    fitted, matrix = variable.custom_contrast or (design.values[key], None)
    if not isinstance(fitted, Factor):
        return design.one_number(key, values) if key in design.offsets else values
    if not isinstance(values, Factor):
        values = to_values(pd.Series(values, index).astype("category"), index, variable.label, {})
    assert isinstance(values, Factor)
    values = values.recoded_as(fitted, variable.label, unseen == "error")
    return values if matrix is None else np.where(values.codes[:, None] < 0, np.nan, matrix[values.codes])
