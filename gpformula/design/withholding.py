"""A design's data without the values of the rows that it dropped, for a saved result.

Such a row keeps its label and its gaps, so that it is dropped again for the same reason, but takes its values from a
row that was kept. A column stays whole only if a term learnt from those rows, as `scale(x)` learns the mean of all.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpformula.design.design import Design
from gpformula.design.values import Factor, Values, is_missing
from gpformula.errors import GpError
from gpformula.linalg.arrays import Bools, Floats


class Shown(NamedTuple):
    numbers: Floats  # One row for each of `design.columns.places`, in that order.
    others: dict[str, pd.Series]
    computed: dict[str, Any]
    weights: Floats | None
    clusters: Floats | None


def without_dropped_values(design: Design) -> Shown:
    columns = design.columns
    numbers = columns.numbers[list(columns.places.values())]
    others = {name: columns[name] for name in columns if name not in columns.places}
    computed = {key: values for key, values in design.computed.items() if key in design.labels}
    weights, clusters = design.all_weights, design.all_clusters
    if not len(design.dropped_rows):
        return Shown(numbers, others, computed, weights, clusters)

    dropped = np.ones(len(design.all_rows), bool)
    dropped[design.kept] = False
    keys = [key for key, name in design.variables.column_names.items() if name not in columns.places]
    factors = {design.variables.column_names[key] for key in keys if isinstance(design.values[key], Factor)}
    hidden = {name: _hidden(columns[name], dropped, name in factors) for name in design.columns_of(keys)}
    whole: set[str] = set()
    pending = keys
    while pending:
        key, *pending = pending
        names = design.columns_of([key])
        found = _if_unchanged(design, key, {name: hidden[name] for name in names}, computed.get(key))
        if key in computed:
            values = design.computed[key] if found is None else found
            computed[key] = (values.codes, values.levels) if isinstance(values, Factor) else values
        if found is None and not whole.issuperset(names):
            whole.update(names)
            hidden |= {name: columns[name] for name in names}
            pending += [other for other in keys if other not in pending and whole & set(design.columns_of([other]))]

    is_hidden = dropped & ~np.isnan(numbers)
    is_hidden[[name in whole for name in columns.places]] = False
    donors = (~dropped & ~np.isnan(numbers)).argmax(axis=1)
    return Shown(
        np.where(is_hidden, numbers[np.arange(len(numbers)), donors][:, None], numbers),
        {name: hidden[name] for name in others},
        computed,
        None if weights is None else np.where(dropped, np.sign(weights), weights),
        None if clusters is None else np.where(dropped, 0 * clusters, clusters),
    )


def _hidden(column: pd.Series, dropped: Bools, keeps_levels: bool) -> pd.Series:
    """A level that only dropped rows have is kept, since the summary names it."""
    present = column.notna().to_numpy()
    is_hidden = dropped & present
    if keeps_levels:
        is_hidden &= column.isin(column[~dropped]).to_numpy(bool)
    rows = np.where(is_hidden, (~dropped & present).argmax(), np.arange(len(column)))
    return column.iloc[rows].set_axis(column.index)


def _if_unchanged(design: Design, key: str, columns: dict[str, pd.Series], stored: Any) -> Values | None:
    """The variable's values from these columns, if it learns the same from them and the fit would not change."""
    variable, index = design.variables[key], design.all_rows
    if variable.expression.is_retired or variable.expression.calls_users_code(index):
        return None
    before, after = variable.unlearnt(), variable.unlearnt()
    try:
        true = before.evaluate({name: design.columns[name] for name in columns}, index)
        found = after.evaluate(columns, index)
    except GpError:
        return None
    if isinstance(true, Factor) and isinstance(found, Factor):
        is_same = true.levels == found.levels and np.array_equal(true.codes[design.kept], found.codes[design.kept])
    elif isinstance(true, Factor) or isinstance(found, Factor):
        return None
    else:
        fitted = true if stored is None else stored
        is_same = np.array_equal(fitted[design.kept], found[design.kept], equal_nan=True)
    return found if is_same and before.has_learnt_as(after) and (is_missing(true) == is_missing(found)).all() else None
