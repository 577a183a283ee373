"""Missing values: which rows go, which columns are to blame, and how `missing="fill"` keeps the rows."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from gpformula.design.values import Factor, Filled, Values, is_missing
from gpformula.errors import listing
from gpformula.linalg.arrays import Bools, Floats

MISSING_LEVEL = "(missing)"


def union(masks: Iterable[Bools], n: int) -> Bools:
    rows = np.zeros(n, bool)
    for mask in masks:
        rows |= mask
    return rows


def by_column(gaps: Mapping[str, Bools]) -> str:
    """'a: 12, b: 3', with the emptiest first."""
    counts = sorted(((np.count_nonzero(rows), name) for name, rows in gaps.items()), key=lambda pair: -pair[0])
    return listing([f"{name}: {count:,}" for count, name in counts if count], 8)


def emptiest(gaps: Mapping[str, Bools], usable: Bools) -> list[str]:
    """Variables to do without, so that at least half the usable rows are complete. The fullest are kept first."""
    complete, needed, culprits = usable, max(np.count_nonzero(usable) / 2, 2), []
    for key in sorted(gaps, key=lambda key: np.count_nonzero(gaps[key] & usable)):
        if np.count_nonzero(remaining := complete & ~gaps[key]) >= needed:
            complete = remaining
        else:
            culprits.append(key)
    return culprits[::-1]


def filled(values: Values) -> Values:
    """Missing text becomes a level. A missing number gets the median, and a column that marks it."""
    gaps = is_missing(values)
    if isinstance(values, Factor):
        levels = values.levels if MISSING_LEVEL in values.levels else (*values.levels, MISSING_LEVEL)
        return replace(values, codes=np.where(gaps, levels.index(MISSING_LEVEL), values.codes), levels=levels)
    return _with_median(values, gaps, values[~gaps], is_marked=True)


def filled_like(fitted: Floats, values: Floats) -> Floats:
    """New numbers, filled as the fitted ones were. Filling with the median left their median as it was."""
    gaps = is_missing(values)
    if isinstance(fitted, Filled):
        return _with_median(values, gaps, np.asarray(fitted)[:, :-1], is_marked=True)
    return _with_median(values, gaps, fitted, is_marked=False) if gaps.any() else values


def _with_median(values: Floats, gaps: Bools, known: Floats, is_marked: bool) -> Floats:
    values = values.copy()
    if gaps.any():
        values[gaps] = np.median(known, axis=0) if len(known) else 0.0
    return np.column_stack([values, gaps]).view(Filled) if is_marked else values
