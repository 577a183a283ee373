"""Where a formula's names are found."""

import builtins
from collections import ChainMap
from collections.abc import Mapping
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd

from gpformula.formula.borrowed import SavedContext, Unavailable
from gpformula.formula.frame import Frame, aligned, tidied
from gpformula.formula.functions import FUNCTIONS, R_PACKAGES, VALUES

NOT_FOUND = object()


def caller_names(frame: FrameType) -> Mapping[str, Any]:
    """The names that code in this frame could use, including those of a function around a comprehension."""
    scopes, code, outer = [frame.f_locals], frame.f_code, frame.f_back
    while outer is not None:
        if any(constant is code for constant in outer.f_code.co_consts):
            scopes.append(outer.f_locals)
            code = outer.f_code
        outer = outer.f_back
    return ChainMap(*scopes, frame.f_globals)


class Scope:
    """Where names are found: the data, then the caller's variables, then the built-in functions."""

    def __init__(self, frame: Frame, caller: Mapping[str, Any]) -> None:
        self.frame, self._caller = frame, caller
        self.vectors: dict[str, pd.Series] = {}  # the caller's, one value a row, which count as columns
        self.captured: dict[str, Any] = {}  # the caller's other objects that the formula uses
        self.saved = caller.borrowed if isinstance(caller, SavedContext) else {}

    def column(self, name: str) -> pd.Series:
        return tidied(self.vectors[name] if name in self.vectors else self.frame[name], name)

    def find_column(self, name: str) -> str | None:
        if (found := self.frame.find(name)) is not None:
            return found
        value: Any = self._caller.get(name)
        is_vector = isinstance(value, (list, pd.Categorical)) or getattr(value, "ndim", 0) == 1
        if is_vector and len(value) == len(self.frame.index):
            self.vectors[name] = aligned(value, self.frame.index, name)
            return name
        return None

    def find_object(self, name: str, called: bool) -> Any:
        """As in R, a call skips whatever is not a function. `math`'s functions cannot take a column."""
        package, _, own_name = name.rpartition("::")
        if package in R_PACKAGES and own_name in (known := FUNCTIONS if called else FUNCTIONS | VALUES):
            return known[own_name]
        value = self._caller.get(name, NOT_FOUND)
        is_outranked = name in FUNCTIONS and getattr(value, "__module__", "") in ("math", "patsy.state", "statistics")
        is_callable = callable(value) or isinstance(value, Unavailable)
        if value is not NOT_FOUND and (is_callable or not called) and not is_outranked:
            self.captured[name] = value.copy() if isinstance(value, (np.ndarray, list, dict, pd.DataFrame)) else value
            return self.captured[name]
        for known in (FUNCTIONS, vars(builtins)) if called else (VALUES, FUNCTIONS, vars(builtins)):
            if name in known:
                return known[name]
        return NOT_FOUND
