"""What a compiled expression calls, so that missing values spread as they do in R."""

import operator
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from gpformula.formula.functions import ARITHMETIC, FUNCTIONS, Memory, as_number, from_patsy, level_text

_COMPARISONS = {"<": "lt", ">": "gt", "<=": "le", ">=": "ge", "==": "eq", "!=": "ne"}
_ABOUT_MISSING = {"isna", "isnull", "notna", "notnull", "isnan", "isfinite", "fillna"}
_OURS = {id(function) for function in FUNCTIONS.values()}
_ARITHMETIC = {id(function) for function in ARITHMETIC.values()}
_PATSY = {id(getattr(patsy.builtins, name)): FUNCTIONS[name] for name in ("C", "bs")}


def _is_logical(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "kind", "") == "b"


class Runtime:
    """One evaluation of one expression. `memories` has an entry for each call in it."""

    def __init__(self, memories: dict[int, Memory], index: pd.Index) -> None:
        self.memories, self.index = memories, index
        self.may_make_missing = False  # else a new NaN comes from arithmetic, such as log(-1)

    def number(self, values: Any) -> Any:
        if isinstance(values, (pd.Series, np.ndarray)) and values.dtype.kind in "biu":
            values = as_number({}, values)
        elif isinstance(values, (list, range)):
            return np.asarray(values)
        elif isinstance(values, pd.Series) and pd.api.types.infer_dtype(values) in ("string", "categorical"):
            raise TypeError("arithmetic needs numbers, and was given text or a factor")
        return values

    def power(self, base: Any, exponent: Any) -> Any:
        base, exponent = self.number(base), self.number(exponent)
        if isinstance(base, int) and isinstance(exponent, int):  # Python would build a huge integer
            base = np.float64(base)
        return base**exponent

    def sequence(self, first: float, last: float) -> Any:
        if abs(last - first) > 1e8:
            raise ValueError("the sequence is too long")
        return np.arange(first, last + 0.5) if last >= first else np.arange(first, last - 0.5, -1)

    def _logical(self, values: Any) -> Any:
        if np.ndim(values) == 0:
            return pd.NA if pd.isna(values) else bool(values)
        values = pd.Series(values, self.index) if not isinstance(values, pd.Series) else values
        return values.astype("boolean") if _is_logical(values) else (values != 0).astype("boolean").mask(values.isna())

    def compare(self, symbol: str, left: Any, right: Any) -> Any:
        sides = [left, right]
        for at, side in enumerate(sides):
            is_factor = isinstance(getattr(side, "dtype", None), pd.CategoricalDtype)
            if isinstance(side, pd.Series) and side.dtype.kind not in "Mm" and not (is_factor and side.cat.ordered):
                sides[at] = self._comparable(side, sides[1 - at], is_factor)
            elif np.ndim(side) == 2 and np.shape(side)[1] == 1:
                sides[at] = np.asarray(side)[:, 0]
        if any(isinstance(side, pd.Series) and side.dtype == "string" for side in sides):  # R compares as text
            sides = [level_text(side) if np.ndim(side) == 0 else side for side in sides]
        result = self._logical(getattr(operator, _COMPARISONS[symbol])(*sides))
        return result.mask(pd.isna(left) | pd.isna(right)) if np.ndim(result) else result

    @staticmethod
    def _comparable(side: pd.Series, other: Any, is_factor: bool) -> pd.Series:
        is_numeric = (side.cat.categories if is_factor else side).dtype.kind in "biuf"
        if is_numeric and not isinstance(other, str):
            return side.astype(float) if is_factor else side
        return side.astype(object).map(level_text, na_action="ignore").astype("string")

    def both(self, left: Any, right: Any) -> Any:
        return self._logical(left) & self._logical(right)

    def either(self, left: Any, right: Any) -> Any:
        return self._logical(left) | self._logical(right)

    def negate(self, values: Any) -> Any:
        return ~self._logical(values) if np.ndim(values) else not values

    def among(self, values: pd.Series, choices: Any) -> pd.Series:
        texts = [level_text(choice) for choice in np.ravel(np.asarray(choices, object))]
        return values.isin([value for value in values.dropna().unique() if level_text(value) in texts])

    def call(self, site: int, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """A negative `site` is a call inside a lambda or a loop, which remembers nothing."""
        memory = self.memories.setdefault(site, {}) if site >= 0 else {}
        function = _PATSY.get(id(function), function)
        is_stateful = hasattr(function, "__patsy_stateful_transform__")
        if id(function) not in _ARITHMETIC and not isinstance(function, np.ufunc):
            self.may_make_missing = True
        if is_stateful or id(function) in _OURS:
            function = from_patsy(function) if is_stateful else function
            return function(*[memory] * getattr(function, "remembers", False), *arguments, **keywords)
        if "value" in memory:
            return memory["value"]
        result = self._foreign(function, arguments, keywords)
        if pd.api.types.is_scalar(result):  # x.mean() stays the fitted data's mean
            memory["value"] = result
        return result

    def _foreign(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Call a function that knows nothing of R's NA: a logical made from a missing value is missing."""
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        if name in _ABOUT_MISSING:
            return function(*arguments, **keywords)
        text = getattr(owner, "_orig", owner)  # the column behind a `.str` method
        inputs = [value for value in (text, *arguments) if isinstance(value, pd.Series)]

        def plain(value: Any) -> Any:
            return value.fillna(False).astype(bool) if isinstance(value, pd.Series) and _is_logical(value) else value

        if isinstance(owner, pd.Series) and _is_logical(owner):
            function = getattr(plain(owner), name)
        result = function(*map(plain, arguments), **keywords)
        if np.shape(result) != (len(self.index),) or isinstance(result, (list, tuple)):
            return result
        result = result if isinstance(result, pd.Series) else pd.Series(result, self.index)
        for value in inputs:
            spreads = _is_logical(result) or _is_logical(value) or name == "astype"
            if spreads and value.hasnans and value.index.equals(result.index):
                result = (result.astype("boolean") if _is_logical(result) else result).mask(value.isna())
        return result
