"""Turn one variable of a formula, such as `log(Air.Flow + 1)`, into code that computes it.

Names are resolved here, and the code refers to them by number. A column's name therefore never reaches
Python's parser, whatever it holds.
"""

from __future__ import annotations

import copy
import keyword
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpformula.errors import GpError, suggestion
from gpformula.formula.arguments import Builtin, Refusal
from gpformula.formula.borrowed import Borrowed, Unavailable, asking_for, names_to_ask_for
from gpformula.formula.functions import FUNCTIONS, VALUES
from gpformula.formula.runtime import NO_SITE, Runtime, Step
from gpformula.formula.scope import NOT_FOUND, Scope, caller_names
from gpformula.formula.syntax import COMPARISONS, CONSTANTS, Node, Syntax
from gpformula.formula.vectors import TEMPORAL, Memory, Vector, flat, number

__all__ = ["Expression", "Scope", "caller_names"]

_IN_R = {  # Other spellings of R's operators.
    "**": "^",
    "%": "%%",
    "//": "%/%",
    "@": "%*%",
    "&&": "&",
    "and": "&",
    "||": "|",
    "or": "|",
    "not": "!",
    "~": "!",
}
_NEED_DATA = ("I", "log", "sqrt", "exp", "poly", "scale")  # Their arguments are never functions.
_VALUES = ("call", "attribute", "index", "member")  # With names, these are the parts that can be saved on their own.
_COLUMN = -1  # A column is bound outside every lambda and loop.


class _Piece(NamedTuple):
    """A part that uses the caller's objects and no column."""

    text: str
    source: str
    names: tuple[str, ...]
    makes_missing: bool = False


class Expression:
    """`columns` lists the columns that it reads. The first evaluation fixes knots, means and the like."""

    def __init__(self, syntax: Syntax, node: Node, scope: Scope) -> None:
        self.columns: list[str] = []
        self.is_column = False
        self.is_retired = False
        self.wanted: list[str] = []  # Once retired: the caller's objects that could mend it.
        self._syntax, self._node, self._scope = syntax, node, scope
        self._objects: dict[str, Any] = {}
        self.memories: dict[int, Memory] = {}
        self._n_sites = 0
        self._pieces: list[_Piece] = []
        self._depths: list[int] = []  # For each use of a column or a local variable, its place in `_locals`.
        self._locals: list[str] = []  # The variables of the lambdas and loops around the part being compiled.
        self._n_local_uses = 0
        self.unit = ""  # Once evaluated: what a computed date or duration is counted in, such as "days".
        try:
            source = self._source(node, whole=True)
            self.is_column = source == "_c0"
            self._code = None if self.is_column else compile(source, "<formula>", "eval")
        except (SyntaxError, RecursionError, MemoryError, ValueError) as error:
            if isinstance(error, GpError):
                raise
            raise syntax.error("This is not a valid expression, or is too long.", node) from None
        self.outside_columns = [name for name in self.columns if name in scope.vectors]  # These are the caller's.
        self.is_builtin = not self._pieces  # It uses nothing of the caller's.
        del self._scope  # it holds the caller's frame

    def evaluate(self, columns: Mapping[str, pd.Series], index: pd.Index) -> tuple[Any, bool]:
        """The result, and whether a new missing value in it may be intended."""
        if self._code is None:
            return columns[self.columns[0]], False
        if self.wanted:
            raise asking_for(self.wanted, self._syntax.label(self._node))
        if self.is_retired:
            message = (
                "The saved result computed this in another way, so it cannot be applied to new rows. Fit it again."
            )
            raise self._syntax.error(message, self._node)
        runtime = Runtime(self.memories, index)
        result = self._run(self._code, runtime, [columns[name].copy() for name in self.columns])
        if isinstance(result, Vector) and result.kind in TEMPORAL:
            self.unit, result = result.unit, number(result.values)
        if isinstance(result, Vector) and result.kind != "number" and np.shape(result.values)[1:] == (1,):
            result = flat(result)
        uses_na = any(value is np.nan or value is VALUES["NA"] for value in self._objects.values())
        may_make_missing = runtime.may_make_missing or any(piece.makes_missing for piece in self._pieces)
        return runtime.plain(result), may_make_missing or uses_na

    def retire(self, index: pd.Index) -> None:
        """For a stored result whose values cannot be computed again, so that new rows would not match."""
        self.is_retired, self.wanted = True, names_to_ask_for(self.borrowed(index))

    def unlearnt(self) -> Expression:
        """A copy that has not been evaluated."""
        other = copy.copy(self)
        other.memories = {}
        return other

    def borrowed(self, index: pd.Index) -> dict[str, Borrowed]:
        """What it takes from the caller, by the text of each piece."""
        found = {}
        for text, source, names, makes_missing in self._pieces:
            runtime = Runtime(self.memories, index)
            try:
                value = self._run(source, runtime, [])
            except GpError:
                value = Unavailable()
            found[text] = Borrowed(names, value, makes_missing or runtime.may_make_missing)
        return found

    def calls_users_code(self, index: pd.Index) -> bool:
        return bool(names_to_ask_for(self.borrowed(index)))

    def trace(self, columns: Mapping[str, pd.Series], index: pd.Index) -> tuple[Any, dict[int, str], dict[int, Step]]:
        """The result, and by each value's identity, the column that it is or the step that made it."""
        runtime, copies = Runtime(self.memories, index, True), [columns[name].copy() for name in self.columns]
        result = copies[0] if self._code is None else self._run(self._code, runtime, copies)
        steps = runtime.steps or {}
        steps[id(copies)] = Step(list, {}, {}, None, copies)  # An identity is unique only while its object lives.
        return result, dict(zip(map(id, copies), self.columns, strict=True)), steps

    def _run(self, code: Any, runtime: Runtime, columns: list[pd.Series]) -> Any:
        names = {f"_c{place}": column for place, column in enumerate(columns)}
        try:
            with np.errstate(all="ignore"):
                return eval(code, {"_r": runtime, "_key": np.s_, **names, **self._objects})
        except GpError:
            raise
        except Refusal as error:
            raise self._syntax.error(f"{error}.", self._node) from error.__cause__
        except Exception as error:
            reason = getattr(error, "message", None) or error
            raise self._syntax.error(f"This could not be computed: {reason}.", self._node) from error

    def _site(self, earlier_local_uses: int) -> int:
        self._n_sites += 1
        return self._n_sites if self._n_local_uses == earlier_local_uses else NO_SITE

    def _source(self, node: Node, whole: bool = False) -> str:
        """Code whose value may be one of R's vectors."""
        if node.kind in ("name", "quoted"):
            return self._piece(node, lambda: self._name(node, called=False, whole=whole))
        if node.kind in _VALUES:
            return self._piece(node, lambda: self._compound(node, whole))
        return self._compound(node, whole)

    def _piece(self, node: Node, compile_it: Callable[[], str], suffix: str = "") -> str:
        """The node's code. If it uses the caller's objects and no column, it replaces the pieces inside it."""

        def text() -> str:
            return "".join(f"{name}: " for name in self._locals) + self._syntax.label(node) + suffix

        if self._scope.saved and (saved := self._scope.saved.get(text())) is not None:
            self._pieces.append(_Piece(text(), self._object(saved.value), saved.names, saved.makes_missing))
            return self._pieces[-1].source
        n_pieces, n_uses = len(self._pieces), len(self._depths)
        source = compile_it()
        if (inner := self._pieces[n_pieces:]) and all(depth >= len(self._locals) for depth in self._depths[n_uses:]):
            names = tuple(dict.fromkeys(name for piece in inner for name in piece.names))
            if node.kind in ("call", "index"):
                source = f"_r.once({self._site(self._n_local_uses)}, lambda: {source})"
            self._pieces[n_pieces:] = [_Piece(text(), source, names, any(piece.makes_missing for piece in inner))]
        return source

    def _object(self, value: Any) -> str:
        self._objects[name := f"_o{len(self._objects)}"] = value
        return name

    def _compound(self, node: Node, whole: bool) -> str:
        kind, value, children = node.kind, node.value, node.children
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
            return self._call(node)
        if kind in ("sum", "binary", "unary"):
            return self._operation(node)
        if kind == "attribute":
            return f"_r.attribute({self._source(children[0])}, {value[1:]!r})"
        if kind == "index":
            keys = children[1:]
            is_one = len(keys) == 1 and len(keys[0].children) == 1
            key = self._source(keys[0].children[0]) if is_one else ", ".join(map(self._plain, keys))
            return f"_r.subscript({self._source(children[0])}, _key[{key}])"
        if kind == "(" and len(children) == 1:
            return f"({self._source(children[0], whole)})"
        if kind == "keyword":
            raise self._syntax.error("Only a function's argument can have a name. To compare, use ==.", node)
        joined = (":" if kind == "slice" else ", ").join(map(self._plain, children))
        brackets = {"(": f"({joined})", "[": f"[{joined}]", "{": f"{{{joined}}}", "member": f"{joined}[{value!r}]"}
        return brackets.get(kind, joined)

    def _plain(self, node: Node) -> str:
        """Code whose value is one of Python's own."""
        is_clause = node.kind == "binary" and node.value in ("if", "else", "for", "in")
        source = self._source(node)
        return source if is_clause or node.kind in ("slice", "blank", "number", "string") else f"_r.plain({source})"

    def _call(self, node: Node) -> str:
        head, earlier = node.children[0], self._n_local_uses
        is_named = head.kind in ("name", "quoted")
        function = self._piece(head, lambda: self._name(head, called=True), "()") if is_named else self._source(head)
        arguments = []
        for child in node.children[1:]:
            name, argument = (child.value, child.children[0]) if child.kind == "keyword" else ("", child)
            source = self._source(argument, whole=head.kind == "name" and head.value in _NEED_DATA)
            arguments.append(f"({name!r}, ({source}))")
        name = head.value.lstrip(".") if head.kind == "attribute" or is_named else "The function"
        return f"_r.call({self._site(earlier)}, {name!r}, {function}, [{', '.join(arguments)}])"

    def _operation(self, node: Node) -> str:
        first, earlier = node.children[0], self._n_local_uses
        if node.value in COMPARISONS and first.kind == "binary" and first.value in COMPARISONS:
            raise self._syntax.error("Comparisons do not chain. Write a < x & x < b.", node)
        parts = [self._source(child, whole=True) for child in node.children]
        if node.kind != "sum":
            return f"_r.operate({self._site(earlier)}, {_IN_R.get(node.value, node.value)!r}, {', '.join(parts)})"
        rest = [f"({self._site(earlier)}, {sign!r}, {part})" for sign, part in zip(node.value, parts, strict=True)]
        return f"_r.add_up({parts[0]}, [{', '.join(rest[1:])}])"

    def _python_clause(self, node: Node) -> str:
        """A lambda, a comprehension or a conditional, which mean what they do in Python."""
        outer = list(self._locals)
        if node.kind == "lambda":
            self._locals += [child.value for child in node.children[:-1]]
            source = f"(lambda {', '.join(map(self._source, node.children[:-1]))}: {self._plain(node.children[-1])})"
        else:
            clause = node
            while clause.kind == "binary" and clause.value in ("if", "else", "for", "in"):
                self._locals += [clause.children[1].value] * (clause.value == "for")
                clause = clause.children[0]
            second = (self._source if node.value == "for" else self._plain)(node.children[1])
            source = f"{self._plain(node.children[0])} {node.value} {second}"
        self._locals = outer
        return source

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
            with_attributes = f"_r.attribute({{}}, {'.'.join(rest)!r})" if rest else "{}"
            if root in self._locals:
                self._n_local_uses += 1
                self._depths.append(len(self._locals) - 1 - self._locals[::-1].index(root))
                return with_attributes.format(f"_l{root}")
            column = None if called and not rest else scope.find_column(root)
            is_usable = column is not None and (not rest or hasattr(pd.Series, rest[0]))
            found = NOT_FOUND if is_usable and not called else scope.find_object(root, called and not rest)
            if found is not NOT_FOUND and rest and not (hasattr(found, rest[0]) or isinstance(found, Unavailable)):
                found = NOT_FOUND
            if column is not None and is_usable and type(found) is not type(np):
                if column not in self.columns:
                    self.columns.append(column)
                self._depths.append(_COLUMN)
                return with_attributes.format(f"_c{self.columns.index(column)}")
            if found is not NOT_FOUND and not (whole and not rest and (callable(found) or isinstance(found, Builtin))):
                source = with_attributes.format(self._object(found))
                if scope.captured.get(root, NOT_FOUND) is found:
                    self._pieces.append(_Piece(name, source, (root,)))
                return source
        if "::" in name and node.kind == "name":
            raise self._syntax.error(f"'{name}' is not built in. Pass it in context=, under that name.", node)
        if called:
            hint = suggestion(name, FUNCTIONS, "built-in functions")
            raise self._syntax.error(f"There is no function '{name}'. {hint}", node)
        raise self._syntax.error(
            f"The data has no column '{name}'. {suggestion(name, scope.frame.names, 'columns')}", node
        )
