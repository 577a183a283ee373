"""What a variable evaluates to: numbers, or the levels of a factor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gpformula.errors import GpError, listing
from gpformula.formula.frame import aligned, tidied
from gpformula.formula.functions import Coded, Memory, as_number, is_temporal
from gpformula.linalg.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Factor:
    codes: Ints  # -1 where missing
    levels: tuple[Any, ...]
    contrast: Any = None
    is_text: bool = False  # it came as plain text, which may be a mistake
    ndim: ClassVar[int] = 0  # Only a plain column of numbers has 1, which is quicker to ask than its type.

    def __getitem__(self, rows: Any) -> Factor:
        return replace(self, codes=self.codes[rows])

    def used(self) -> tuple[Factor, list[Any]]:
        """Without the levels that no row has, and those levels."""
        present = np.bincount(self.codes, minlength=len(self.levels)) > 0
        if present.all():
            return self, []
        levels = tuple(level for level, here in zip(self.levels, present, strict=True) if here)
        unused = [level for level, here in zip(self.levels, present, strict=True) if not here]
        return replace(self, codes=(np.cumsum(present) - 1)[self.codes], levels=levels), unused

    def recoded_as(self, fitted: Factor, label: str, is_strict: bool) -> Factor:
        """With the fitted levels. Any other level is refused if `is_strict`, and otherwise missing."""
        places = {level: place for place, level in enumerate(fitted.levels)}
        places |= {str(level): place for level, place in places.items() if str(level) not in places}
        mapping = np.array([places.get(level, places.get(str(level), -1)) for level in self.levels] + [-1])
        codes = mapping[self.codes]
        unseen = [repr(self.levels[code]) for code in np.unique(self.codes[(codes < 0) & (self.codes >= 0)])]
        if unseen and is_strict:
            raise GpError(
                f"{label} has the level {listing(unseen)}, which the fitted rows did not have. Its levels are "
                f"{listing(fitted.levels, 12)}. Recode those rows, or pass unseen='missing' or 'average'."
            )
        return replace(fitted, codes=codes)


class Filled(np.ndarray):
    """Numbers whose gaps hold their median. The last column is 1 in those rows."""


Values = Floats | Factor  # numbers have the shape (n,) or (n, columns)


def is_missing(values: Values) -> Bools:
    if isinstance(values, Factor):
        return values.codes < 0
    return np.isnan(values if values.ndim == 1 else values.max(axis=1))


def to_values(result: Any, index: pd.Index, label: str, memory: Memory, is_tidy: bool = False) -> Values:
    """`memory` keeps the unit of a date."""
    contrast = None
    if isinstance(result, Coded):
        result, contrast = result.values, result.contrast
    if not is_tidy:
        if getattr(result, "ndim", 1) == 2 and len(result) == len(index) and result.shape[1]:
            try:
                matrix = np.array(result, float)
            except (TypeError, ValueError):
                raise GpError(f"{label} has several columns that are not all numbers.") from None
            return matrix[:, 0] if matrix.shape[1] == 1 else matrix
        if not hasattr(result, "__len__") or isinstance(result, (str, bytes, dict, set, type)):
            raise GpError(
                f"{label} is a single {type(result).__name__}, not a column. A term needs a value for each row."
            )
        result = tidied(aligned(result, index, label), label)
    if result.dtype.kind in "iuf" or is_temporal(result):
        return as_number(memory, result).to_numpy()
    if result.dtype.kind == "b":
        return Factor(
            result.to_numpy(np.intp, na_value=-1) if result.hasnans else result.to_numpy(np.intp), (False, True)
        )
    if isinstance(result.dtype, pd.CategoricalDtype):
        return Factor(result.cat.codes.to_numpy(np.intp), tuple(map(_plain, result.cat.categories.tolist())), contrast)
    codes, levels = pd.factorize(result)
    order = levels.argsort()
    return Factor(np.r_[np.argsort(order), -1][codes], tuple(levels[order].tolist()), is_text=True)


def _plain(level: Any) -> Any:
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, (str, int, float)) else str(level)
