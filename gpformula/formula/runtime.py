"""What a compiled expression calls: our functions with R's vectors, and Python's with pandas' objects."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from gpformula.errors import GpError
from gpformula.formula.arguments import Arguments, Builtin, Refusal
from gpformula.formula.bases import stateful
from gpformula.formula.factors import Coded
from gpformula.formula.frame import aligned
from gpformula.formula.functions import BUILTINS
from gpformula.formula.operators import OPERATORS
from gpformula.formula.vectors import Memory, Vector, is_readable, plain, read

_ABOUT_MISSING = {"isna", "isnull", "notna", "notnull", "isnan", "isfinite", "fillna"}
_FROM_PATSY = {
    id(getattr(patsy.builtins, name)): BUILTINS[name] for name in ("C", "bs", "cr", "cc", "te", "center", "standardize")
}
_IN_PYTHON = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "%%": operator.mod,
    "%/%": operator.floordiv,
    "%*%": operator.matmul,
    "&": operator.and_,
    "|": operator.or_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_SHORT_CONTRASTS = {id(BUILTINS["sum"]): patsy.Sum, id(BUILTINS["poly"]): patsy.Poly}  # As in R's C(f, sum).
NO_SITE = -1  # A call on a lambda's or a loop's variable, which remembers nothing.


@dataclass(frozen=True)
class Step:
    """How a value came about. For one of our functions, `vectors` has each argument as it was read."""

    function: Any
    arguments: dict[str, Any]
    vectors: dict[str, Vector]
    memory: Memory
    result: Any


def _is_logical(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "kind", "") == "b"


class Runtime:
    """One evaluation of one expression. `memories` has an entry for each call's site in it."""

    def __init__(self, memories: dict[int, Memory], index: pd.Index, keeps_steps: bool = False) -> None:
        self.memories, self.index = memories, index
        self.may_make_missing = False  # Otherwise a new NaN comes from arithmetic, such as log(-1).
        self.steps: dict[int, Step] | None = {} if keeps_steps else None  # By the identity of their results.

    def _note(self, result: Any, function: Any, arguments: Any, vectors: Any = None, memory: Memory = None) -> Any:
        if self.steps is not None and not any(result is argument for argument in arguments.values()):
            self.steps[id(result)] = Step(function, arguments, vectors or {}, memory, result)
        return result

    def plain(self, value: Any) -> Any:
        if isinstance(value, Builtin):  # As in x.apply(log).
            return lambda *values: self.plain(self.call(NO_SITE, value.name, value, [("", v) for v in values]))
        if isinstance(value, Coded):
            return Coded(self.plain(value.values), value.contrast)
        return self._note(plain(value, self.index), plain, {"x": value})

    def once(self, site: int, compute: Callable[[], Any]) -> Any:
        """A value that involves no column, such as `df[df.g > 0].x.mean()`, stays as it was at the fit."""
        if self.steps is not None:
            return compute()
        if site not in self.memories:
            self.memories[site] = {"value": compute(), "makes missing": self.may_make_missing}
        self.may_make_missing |= self.memories[site]["makes missing"]
        return self.memories[site]["value"]

    def attribute(self, value: Any, names: str) -> Any:
        owner = self.plain(value)
        return self._note(operator.attrgetter(names)(owner), getattr, {"x": owner, "names": names})

    def subscript(self, value: Any, key: Any) -> Any:
        """Python's indexing, but for R's named vectors, and a number that the two would count differently."""
        if isinstance(value, Vector) and value.names:
            key = read(key, {})
            if key.kind == "text":
                places = {name: place for place, name in reversed(list(enumerate(value.names)))}
                found = key.by_level(value.values[places[text]] if text in places else np.nan for text in key.levels)
                self.may_make_missing = True
                return Vector(value.kind, found, value.levels, unit=value.unit, zone=value.zone)
            raise Refusal("A named vector needs text for its subscript. Use as.character() on a factor")
        value, key, is_ours = self.plain(value), self.plain(key), isinstance(value, Vector)
        is_column = isinstance(value, pd.Series) and value.index.equals(self.index)
        if (is_column or (is_ours and isinstance(value, list))) and isinstance(key, (int, float)):
            raise Refusal("R counts a subscript from 1 and Python from 0. Write the value, or x.iloc[0] for the first")
        return value[key]

    def operate(self, site: int, symbol: str, *sides: Any) -> Any:
        kinds = set(map(type, sides))
        if len(sides) == 1 and kinds <= {int, float} and symbol in ("+", "-"):
            return sides[0] if symbol == "+" else -sides[0]
        # Whole numbers stay whole for Python's functions, and a lambda's values follow Python's rules.
        is_whole = kinds == {int} and (symbol in ("+", "-", "*") or (symbol in ("%%", "%/%") and sides[1]))
        is_in_lambda = site == NO_SITE and kinds <= {int, float, np.float64, str} and symbol[0] in "+-*=!<>"
        is_unknown = not all(is_readable(side) or isinstance(side, Coded) for side in sides)
        if len(sides) == 2 and symbol in _IN_PYTHON and (is_whole or is_in_lambda or is_unknown):
            return _IN_PYTHON[symbol](*map(self.plain, sides))
        return self.call(site, symbol, OPERATORS[symbol], [("", side) for side in sides])

    def add_up(self, total: Any, rest: Sequence[tuple[int, str, Any]]) -> Any:
        """A flat sum, so that thousands of terms need no recursion."""
        for site, sign, value in rest:
            total = self.operate(site, sign, total, value)
        return total

    def call(self, site: int, name: str, function: Any, arguments: Arguments) -> Any:
        memory = {} if site == NO_SITE else self.memories.setdefault(site, {})
        function = _FROM_PATSY.get(id(function), function)
        try:
            if isinstance(function, Builtin):
                return self._ours(function, arguments, memory)
            return self._foreign(function, arguments, memory)
        except (GpError, Refusal):
            raise
        except Exception as error:
            reason = str(getattr(error, "message", None) or error).rstrip(".")
            title = function.title if isinstance(function, Builtin) else f"{name}()"
            is_worded = isinstance(function, Builtin) and _is_raised_by_us(error)
            raise Refusal(f"{title} {reason}" if is_worded else f"{title} could not be computed: {reason}") from error

    def _ours(self, function: Builtin, arguments: Arguments, memory: Memory) -> Any:
        self.may_make_missing |= function.makes_missing
        matched, vectors = function.match(arguments), dict[str, Vector]()
        for name in ("contrast", "constraints"):  # These go to patsy.
            if name in matched:
                matched[name] = _SHORT_CONTRASTS.get(id(matched[name])) or self.plain(matched[name])

        def reading(value: Any, key: str) -> Vector:
            if isinstance(value, Coded):
                value = value.values
            elif isinstance(value, pd.Series) and not value.index.equals(self.index):
                is_by_row = len(value) >= len(self.index) and self.index.isin(value.index).all()
                if memory.setdefault(("by row", key), is_by_row) and is_by_row:
                    value = aligned(value, self.index, f"An argument of {function.title}")
            vectors[key] = read(value, memory.setdefault(("unit", key), {}))
            return vectors[key]

        own = memory.setdefault("own", {})
        return self._note(function.apply(matched, reading, own, len(self.index)), function, matched, vectors, own)

    def _foreign(self, function: Any, arguments: Arguments, memory: Memory) -> Any:
        self.may_make_missing |= not isinstance(function, np.ufunc)
        if "value" in memory:
            return memory["value"]
        positional = [self.plain(value) for name, value in arguments if not name]
        keywords = {_keyword(function, name): self.plain(value) for name, value in arguments if name}
        if hasattr(function, "__patsy_stateful_transform__"):
            return stateful(memory, function, *positional, **keywords)
        if getattr(function, "__name__", "") in _ABOUT_MISSING or getattr(function, "handles_missing", False):
            result = function(*positional, **keywords)
        else:
            result = self._shielded(function, positional, keywords)
        if memory.setdefault("is single", pd.api.types.is_scalar(result)):  # x.mean() stays the fitted rows' mean.
            memory["value"] = result
        elif pd.api.types.is_scalar(result) and len(self.index) == 1:  # R gives one row's vector as a single value.
            result = pd.Series([result], self.index)
        return self._note(result, function, {**dict(enumerate(positional)), **keywords})

    def _shielded(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Call a function that knows nothing of R's NA: a logical made from a missing value is missing."""
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        text = getattr(owner, "_orig", owner)  # This is the column behind a `.str` method.
        inputs = [value for value in (text, *arguments) if isinstance(value, pd.Series)]

        def filled(value: Any) -> Any:
            return value.fillna(False).astype(bool) if isinstance(value, pd.Series) and _is_logical(value) else value

        if isinstance(owner, pd.Series) and _is_logical(owner):
            function = getattr(filled(owner), name)
        result = function(*map(filled, arguments), **keywords)
        is_list = isinstance(result, (list, tuple))
        if is_list and not any(_is_logical(value) and value.hasnans for value in inputs):
            return result
        if np.shape(result) != (len(self.index),):
            return result
        result = result if isinstance(result, pd.Series) else pd.Series(result, self.index)
        for value in inputs:
            spreads = _is_logical(result) or _is_logical(value) or name == "astype"
            if spreads and value.hasnans and value.index.equals(result.index):
                result = (result.astype("boolean") if _is_logical(result) else result).mask(value.isna())
        return result


def _keyword(function: Any, name: str) -> str:
    """`na.rm` is `na_rm` for a Python function that has such a parameter. One of R's gets it as written."""
    if "." not in name:
        return name
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return name
    return name.replace(".", "_") if name.replace(".", "_") in parameters else name


def _is_raised_by_us(error: Exception) -> bool:
    """Our messages follow the function's name; a library's are sentences of their own."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    is_here = last is not None and last.tb_frame.f_globals["__name__"].startswith("gpformula.formula")
    return is_here and type(error) in (ValueError, TypeError)
