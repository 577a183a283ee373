"""Turn one variable of a formula, such as `log(Air.Flow + 1)`, into code that computes it.

Names are resolved here, and the code refers to them by number. A column's name therefore never reaches
Python's parser, whatever it holds.
"""

from __future__ import annotations

import builtins
import keyword
from collections import ChainMap
from collections.abc import Mapping
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd

from gpformula.errors import GpError, suggestion
from gpformula.formula.frame import Frame, aligned, tidied
from gpformula.formula.functions import FUNCTIONS, VALUES, Memory
from gpformula.formula.operators import Runtime
from gpformula.formula.syntax import COMPARISONS, CONSTANTS, Node, Syntax

_MISSING = object()
_ARITHMETIC = {"%%": "%", "%/%": "//", "%*%": "@"}
_HELPERS = {
    **dict.fromkeys(("^", "**"), "power"),
    **dict.fromkeys(("&", "&&", "and"), "both"),
    **dict.fromkeys(("|", "||", "or"), "either"),
    ":": "sequence",
    "%in%": "among",
}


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
        value = self._caller.get(name, _MISSING)
        is_outranked = name in FUNCTIONS and getattr(value, "__module__", "") in ("math", "patsy.state", "statistics")
        if value is not _MISSING and (callable(value) or not called) and not is_outranked:
            self.captured[name] = value.copy() if isinstance(value, (np.ndarray, list, dict, pd.DataFrame)) else value
            return self.captured[name]
        for known in (FUNCTIONS, vars(builtins)) if called else (VALUES, FUNCTIONS, vars(builtins)):
            if name in known:
                return known[name]
        return _MISSING


class Expression:
    """`columns` lists the columns that it reads. The first evaluation fixes knots, means and the like."""

    def __init__(self, syntax: Syntax, node: Node, scope: Scope) -> None:
        self.columns: list[str] = []
        self.is_column = False
        self.is_builtin = True  # it uses nothing of the caller's
        self._syntax, self._node, self._scope = syntax, node, scope
        self._objects: dict[str, Any] = {}
        self._memories: dict[int, Memory] = {}
        self._n_calls = 0
        self._locals: set[str] = set()
        try:
            source = self._source(node, whole=True)
            self.is_column = source == "_c0"
            self._code = None if self.is_column else compile(source, "<formula>", "eval")
        except (SyntaxError, RecursionError, MemoryError, ValueError) as error:
            if isinstance(error, GpError):
                raise
            raise syntax.error("This is not a valid expression, or is too long.", node) from None
        del self._scope  # it holds the caller's frame

    def evaluate(self, columns: Mapping[str, pd.Series], index: pd.Index) -> tuple[Any, bool]:
        """The result, and whether a new missing value in it may be intended."""
        if self._code is None:
            return columns[self.columns[0]], False
        runtime = Runtime(self._memories, index)
        names = {f"_c{place}": columns[name].copy() for place, name in enumerate(self.columns)}
        try:
            with np.errstate(all="ignore"):
                result = eval(self._code, {"_r": runtime, **names, **self._objects})
        except GpError:
            raise
        except Exception as error:
            reason = getattr(error, "message", None) or error
            raise self._syntax.error(f"This could not be computed: {reason}.", self._node) from error
        return result, runtime.may_make_missing or any(value is np.nan for value in self._objects.values())

    def _source(self, node: Node, whole: bool = False) -> str:
        kind, value, children = node.kind, node.value, node.children
        if kind in ("name", "quoted"):
            return self._name(node, called=False, whole=whole)
        if kind == "number":
            digits = value.rstrip("L")
            return str(int(digits)) if digits.isdigit() else digits
        if kind == "string":
            return repr(self._syntax.string(self._syntax.tokens[node.first]))
        if kind == "symbol":
            raise self._syntax.error("'.' stands for the other columns only as a term, as in y ~ .", node)
        if kind == "lambda" or (kind == "binary" and value in ("if", "else", "for", "in")):
            return self._python_clause(node)
        if kind == "call":
            head = children[0]
            function = self._name(head, called=True) if head.kind in ("name", "quoted") else self._source(head)
            self._n_calls += 1
            site = -1 if self._locals else self._n_calls
            is_arithmetic = head.kind == "name" and head.value in ("I", "log", "sqrt", "exp", "poly", "scale")
            arguments = [self._source(child, whole=is_arithmetic) for child in children[1:]]
            return f"_r.call({', '.join([str(site), function, *arguments])})"
        parts = [self._source(child, whole=kind in ("sum", "binary", "unary")) for child in children]
        if kind == "sum":
            return (
                "(" + " ".join(f"{sign} _r.number({part})" for sign, part in zip(value, parts, strict=True))[2:] + ")"
            )
        if kind == "unary":
            return f"({value}_r.number({parts[0]}))" if value in ("+", "-") else f"_r.negate({parts[0]})"
        if kind == "binary" and value in COMPARISONS:
            if children[0].kind == "binary" and children[0].value in COMPARISONS:
                raise self._syntax.error("Comparisons do not chain. Write a < x & x < b.", node)
            return f"_r.compare({value!r}, {parts[0]}, {parts[1]})"
        if kind == "binary" and value in _HELPERS:
            return f"_r.{_HELPERS[value]}({parts[0]}, {parts[1]})"
        if kind == "binary":
            return f"(_r.number({parts[0]}) {_ARITHMETIC.get(value, value)} _r.number({parts[1]}))"
        joined = ", ".join(parts)
        return {
            "attribute": f"{joined}{value}",
            "member": f"{joined}[{value!r}]",
            "keyword": f"{value.replace('.', '_')}={joined}",
            "index": f"{''.join(parts[:1])}[{', '.join(parts[1:])}]",
            "slice": ":".join(parts),
            "blank": "",
            "(": f"({joined})",
            "[": f"[{joined}]",
            "{": f"{{{joined}}}",
        }[kind]

    def _python_clause(self, node: Node) -> str:
        """A lambda, a comprehension or a conditional, which mean what they do in Python."""
        if node.kind == "lambda":
            self._locals |= {child.value for child in node.children[:-1]}
            *parameters, body = map(self._source, node.children)
            return f"(lambda {', '.join(parameters)}: {body})"
        clause = node
        while clause.kind == "binary":
            if clause.value == "for":
                self._locals.add(clause.children[1].value)
            clause = clause.children[0]
        return f"{self._source(node.children[0])} {node.value} {self._source(node.children[1])}"

    def _name(self, node: Node, called: bool, whole: bool = False) -> str:
        """Resolve `a.b.c` to the longest part that is a column or an object; the rest are its attributes.

        `whole` marks a place that needs data, where a function of the same name is no answer.
        """
        name, scope = node.value, self._scope
        if node.kind == "name" and name in CONSTANTS:
            return CONSTANTS[name]
        parts = name.split(".") if node.kind == "name" else [name]
        for length in range(len(parts), 0, -1):
            root, rest = ".".join(parts[:length]), parts[length:]
            if not all(part.isidentifier() and not keyword.iskeyword(part) for part in rest):
                break
            attributes = "".join(f".{part}" for part in rest)
            if root in self._locals:
                return f"_l{root}{attributes}"
            column = None if called and not rest else scope.find_column(root)
            is_usable = column is not None and (not rest or hasattr(pd.Series, rest[0]))
            found = _MISSING if is_usable and not called else scope.find_object(root, called and not rest)
            if found is not _MISSING and rest and not hasattr(found, rest[0]):
                found = _MISSING
            if column is not None and is_usable and type(found) is not type(np):
                if column not in self.columns:
                    self.columns.append(column)
                return f"_c{self.columns.index(column)}{attributes}"
            if found is not _MISSING and not (whole and not rest and callable(found)):
                self.is_builtin &= root not in scope.captured
                self._objects[f"_o{len(self._objects)}"] = found
                return f"_o{len(self._objects) - 1}{attributes}"
        if called:
            hint = suggestion(name, FUNCTIONS, "built-in functions")
            raise self._syntax.error(f"There is no function '{name}'. {hint}", node)
        raise self._syntax.error(
            f"The data has no column '{name}'. {suggestion(name, scope.frame.names, 'columns')}", node
        )
