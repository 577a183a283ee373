"""One variable of a formula as code for patsy, in numpy's terms.

The expression is evaluated once more, keeping the step that made each value, and the code follows those steps. A
value that is not one for each row, such as a mean or a knot, is written as the number that it was. A step that has no
spelling but depends on one column of few values is written as a table of them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from gpformula.export.code_pieces import NoEqual, Operation, bare, basis_code, call, column_code, literal, operation
from gpformula.formula.arguments import DOTS, Builtin
from gpformula.formula.arithmetic import UFUNCS
from gpformula.formula.dates import alike
from gpformula.formula.expression import Expression
from gpformula.formula.factors import Coded
from gpformula.formula.runtime import Step
from gpformula.formula.vectors import SECONDS, TEMPORAL, TEXTUAL, Vector, distinct, plain, read

_LONGEST_TABLE = 200  # A longer one would bury the formula.
_INFIX = {"+": "+", "-": "-", "*": "*", "/": "/", "^": "**", "%%": "%", "%/%": "//"}
_COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
_KEEP_LABELS = ("factor", "ordered", "as.factor", "as.ordered", "relevel", "C")
_PATSYS_OWN = ("center", "standardize", "cr", "cc", "te")
_CONTRASTS = ("Treatment", "Sum", "Poly", "Helmert", "Diff")


class Speller:
    def __init__(self, expression: Expression, columns: Mapping[str, pd.Series], index: pd.Index) -> None:
        self._result, self._names, self._steps = expression.trace(columns, index)
        self._columns, self._index = columns, index

    def term(self) -> str:
        """The variable as numbers."""
        result = self._result
        if id(result) in self._names and result.dtype.kind in "fiu" and not result.hasnans:
            return column_code(self._names[id(result)])
        code = self._number(result)
        return call("I", code) if isinstance(code, Operation) else code

    def text_dates(self, is_daily: bool) -> str:
        unit = "days" if is_daily else "secs"
        return call("I", self._count(column_code(self._names[id(self._result)]), Vector("time", None, unit=unit)))

    def factor(self, levels: list[Any], contrast: Any) -> str:
        """The variable as a factor with these levels."""
        result, vector = self._result, self._vector(self._result)
        if vector.kind == "logical" and not vector.missing.any():
            code = self._truth(result)
            return call("I", code) if isinstance(code, Operation) else code
        step = self._step(result)
        if step and getattr(step.function, "name", "") == "interaction":
            return call("C", self._cell(step))
        code, options = self._labels(result), [] if contrast is None else [self._contrast(contrast)]
        if code != column_code(next(iter(self._columns), "")):
            return call("C", code, *options, f"levels={literal(levels)}")
        own = read(next(iter(self._columns.values())), {})
        is_in_order = list(distinct(own).levels) == levels
        if is_in_order and own.kind in TEXTUAL and not options:
            return code
        return call("C", code, *options, *[f"levels={literal(levels)}"] * (not is_in_order))

    def _contrast(self, contrast: Any) -> str:
        for name in _CONTRASTS:
            if contrast is getattr(patsy.builtins, name):
                return name
            if type(contrast) is getattr(patsy.builtins, name):
                return call(name, *(literal(value) for value in vars(contrast).values()))
        return literal(contrast)

    def _source(self, value: Any) -> Any:
        """The value before it was made plain for Python's code."""
        step = self._steps.get(id(value))
        return step.arguments["x"] if step and step.function is plain else value

    def _step(self, value: Any) -> Step | None:
        return self._steps.get(id(self._source(value)))

    def _vector(self, value: Any) -> Vector:
        value = self._source(value)
        return read(value.values if isinstance(value, Coded) else value, {})

    def _is_constant(self, value: Any) -> bool:
        values = value.values if isinstance(value, Vector) else value
        return not isinstance(value, Coded) and np.shape(values)[:1] != (len(self._index),)

    def _used(self, value: Any) -> set[str]:
        """The columns that a value depends on, row by row."""
        if id(value) in self._names:
            return {self._names[id(value)]}
        if not (step := self._steps.get(id(value))) or (self._is_constant(value) and step.function is not getattr):
            return set()
        arguments = [*step.arguments.values(), step.function, *(item for _, item in step.arguments.get(DOTS, ()))]
        return set().union(*map(self._used, arguments))

    def _table(self, value: Any, entries: Any, error: NoEqual) -> str:
        names = self._used(value)
        column = self._columns[min(names)] if len(names) == 1 else None
        if column is None or column.dtype.kind in "Mm" or column.nunique() > _LONGEST_TABLE or np.ndim(entries) > 1:
            raise error
        if column.dtype.kind == "f" and not (column.dropna() % 1 == 0).all():  # New data would not be in the table.
            raise error
        table = dict(sorted(dict(zip(column.dropna().tolist(), entries[column.notna()], strict=True)).items(), key=str))
        code = f"{column_code(min(names))}.astype('object').map({literal(table)})"
        if column.hasnans and not pd.isna(entry := entries[column.isna()][0]):
            return call("np.where", f"{column_code(min(names))}.isna()", literal(entry), code)
        return code

    def _number(self, value: Any) -> str:
        """Floats, with NaN where missing. Those of a factor are its codes."""
        value, vector = self._source(value), self._vector(value)
        if self._is_constant(value) and vector.kind not in TEXTUAL:
            code = literal(vector.values)
            return operation(code) if code.startswith("-") else code
        try:
            if id(value) in self._names and vector.kind not in TEXTUAL:
                return self._column(column_code(self._names[id(value)]), vector)
            if (step := self._step(value)) is None or vector.kind == "text":
                raise NoEqual("it uses code that only gpformula can run")
            if not isinstance(step.function, Builtin):
                if vector.kind not in ("number", "logical"):
                    raise NoEqual(f"it makes {vector.noun} with Python's code")
                code = self._python(value)
                return operation("1.0 *", code) if vector.kind == "logical" else code
            if vector.kind == "logical" and step.function.name != "ifelse":
                return self._logical(step)
            return self._computed(step)
        except NoEqual as error:
            return self._table(value, vector.values, error)

    def _column(self, code: str, vector: Vector) -> str:
        if vector.kind in TEMPORAL:
            return self._count(code, vector)
        may_be_integers = (np.nan_to_num(vector.values) % 1 == 0).all()  # Those overflow, and logicals add as "or".
        return f"{code}.astype('float')" if may_be_integers or vector.missing.any() else code

    @staticmethod
    def _count(code: str, vector: Vector) -> str:
        if vector.zone is not None:
            code += f".dt.tz_{'localize' if vector.kind == 'date' else 'convert'}(None)"
        if vector.kind != "duration":
            code = f"({code}.astype('datetime64[us]') - np.datetime64(0, 's'))"
        return operation(code, "/", f"np.timedelta64(1, '{'D' if vector.unit == 'days' else 's'}')")

    def _in_unit(self, value: Any, unit: str) -> str:
        own, code = self._vector(value).unit, self._number(value)
        if not own or not unit or own == unit:
            return code
        return operation(code, "*", str(SECONDS[own]), "/", str(SECONDS[unit]))

    def _missing(self, *values: Any) -> str:
        """Code for the rows where any of these is missing, or nothing if there are none."""
        tests = [
            f"{column_code(self._names[id(value)])}.isna()"
            if id(value) in self._names
            else call("np.isnan", self._number(value))
            for value in values
            if self._vector(value).missing.any()
        ]
        return " | ".join(dict.fromkeys(tests))

    def _truth(self, value: Any) -> str:
        """Booleans, which are false where the value is missing."""
        vector, step = self._vector(value), self._step(value)
        if vector.kind == "logical" and not vector.missing.any():
            if id(value) in self._names:
                return column_code(self._names[id(value)])
            if step and isinstance(step.function, Builtin) and not self._is_constant(value):
                try:
                    return self._test(step)
                except NoEqual:
                    pass
        return operation(
            call("np.abs", self._number(value)) if vector.kind != "logical" else self._number(value), "> 0"
        )

    def _test(self, step: Step) -> str:
        """Booleans, which are right wherever the step's result is not missing."""
        name, sides = step.function.name, list(step.arguments.values())
        vectors = [self._vector(side) for side in sides] if DOTS not in step.arguments else []
        if name in ("&", "|"):
            return operation(self._truth(sides[0]), name, self._truth(sides[1]))
        if name == "!":
            return call("np.logical_not", self._truth(sides[0]))
        if name == "is.na":
            return operation(self._missing(sides[0]) or f"{self._number(sides[0])} > np.inf")
        if name not in (*_COMPARISONS, "%in%"):
            raise NoEqual(f"it uses {step.function.title}")
        if any(vector.kind in TEMPORAL for vector in vectors) and name != "%in%":
            same = alike(vectors)
            left, right = (
                literal(vector.values) if self._is_constant(side) else self._in_unit(side, vector.unit)
                for side, vector in zip(sides, same, strict=True)
            )
            return operation(left, name, right)
        if all(vector.kind not in TEXTUAL for vector in vectors):
            left, right = map(self._number, sides)
            return call("np.isin", left, right) if name == "%in%" else operation(left, name, right)
        if id(sides[0]) in self._names and self._is_constant(sides[1]):
            column = self._columns[self._names[id(sides[0])]]
            chosen = column[(step.result.values == (name != "!=")) & column.notna()].drop_duplicates().tolist()
            if len(chosen) <= _LONGEST_TABLE and not (column.hasnans and step.result.values[column.isna()][0] == 1):
                code = f"{column_code(self._names[id(sides[0])])}.isin({literal(sorted(chosen, key=str))})"
                return operation(f"~{code}") if name == "!=" else code
        raise NoEqual("it compares text or factors")

    def _logical(self, step: Step) -> str:
        test, sides = self._test(step), list(step.arguments.values())
        if not step.result.missing.any():
            return operation("1.0 *", test)
        missing = self._missing(*sides)
        if step.function.name in ("&", "|"):  # One side can settle the result although the other is missing.
            left, right = (operation(self._number(side), "== 0") for side in sides)
            missing = f"({missing}) & ~{test if step.function.name == '|' else f'({left} | {right})'}"
        return call("np.where", missing, "np.nan", test)

    def _computed(self, step: Step) -> str:
        name, given, result = step.function.name, step.arguments, step.result
        dots = [value for _, value in given.get(DOTS, ())]

        def number(formal: str, default: str = "") -> str:
            return default if given.get(formal) is None else self._number(given[formal])

        if name in _INFIX and "e2" not in given:
            return operation(name + number("e1"))
        if name in _INFIX:
            unit = result.unit or self._vector(given["e1"]).unit
            sides = [self._in_unit(given[side], unit) for side in ("e1", "e2")]
            if np.ndim(result.values) == 2:  # numpy matches a vector with the columns, and R with the rows.
                is_row_wise = [np.ndim(self._vector(given[side]).values) == 1 for side in ("e1", "e2")]
                sides = [f"np.c_[{side}]" if is_one else side for side, is_one in zip(sides, is_row_wise, strict=True)]
            return operation(sides[0], _INFIX[name], sides[1])
        if name in UFUNCS:
            return call(f"np.{'abs' if name == 'abs' else UFUNCS[name].__name__}", number("x"))
        if name in ("pmin", "pmax"):
            skips = "na.rm" in step.vectors and step.vectors["na.rm"].values
            function, code = f"np.f{name[1:]}" if skips else f"np.{name[1:]}imum", self._number(dots[0])
            for value in dots[1:]:
                code = call(function, code, self._number(value))
            return code
        if name in _PATSYS_OWN:
            options = [f"{key}={self._python(value)}" for key, value in given.items() if key not in ("x", DOTS)]
            return call(name, *map(self._number, dots or [given["x"]]), *options)
        if name in ("poly", "bs", "ns"):
            return basis_code(step, number("x"))
        match name:
            case "log" if given.get("base") is not None:
                return operation(call("np.log", number("x")), "/", call("np.log", number("base")))
            case "log":
                return call("np.log", number("x"))
            case "round":
                return call("np.round", number("x"), number("digits", "0"))
            case "plogis":
                shifted = f"({number('location', '0')} - {number('q')}) / {number('scale', '1')}"
                return operation(f"1 / (1 + np.exp({shifted}))")
            case "qlogis":
                odds = f"{number('p')} / (1 - {number('p')})"
                return operation(f"{number('location', '0')} + {number('scale', '1')} * np.log({odds})")
            case "scale":
                centred = operation(number("x"), "-", literal(step.memory["centre"]))
                return operation(centred, "/", literal(step.memory["spread"]))
            case "as.numeric" | "as.integer" if step.vectors["x"].kind != "text":
                units = step.vectors["units"].levels[0] if "units" in step.vectors else ""
                code = self._in_unit(given["x"], units if units in SECONDS else "")
                return code if name == "as.numeric" else call("np.trunc", code)
            case "as.Date" if id(given["x"]) in self._names and step.vectors["x"].kind in TEXTUAL:
                return self._count(column_code(self._names[id(given["x"])]), result)
            case "as.Date":
                return call("np.floor", self._in_unit(given["x"], "days"))
            case "difftime":
                later, earlier = (self._in_unit(given[end], result.unit) for end in ("time1", "time2"))
                return operation(later, "-", earlier)
            case "ifelse":
                return self._choice(given["test"], number("yes"), number("no"), "np.nan")
            case "cbind":
                return f"np.column_stack([{', '.join(bare(self._number(value)) for value in dots)}])"
            case "cut":
                return self._interval(step, [np.nan, *_codes_of_intervals(step), np.nan], "")
        raise NoEqual(f"it uses {step.function.title}")

    def _choice(self, test: Any, yes: str, no: str, blank: str) -> str:
        code = call("np.where", self._truth(test), yes, no)
        return call("np.where", missing, blank, code) if (missing := self._missing(test)) else code

    def _interval(self, step: Step, entries: list[Any], options: str) -> str:
        """`entries` has one for each interval, and one for each side beyond them. NaN sorts last."""
        flags = {name: bool(vector.values) for name, vector in step.vectors.items() if np.ndim(vector.values) == 0}
        edges, is_right = step.memory["edges"].copy(), flags.get("right", True)
        if flags.get("include.lowest"):
            end = 0 if is_right else -1
            edges[end] = np.nextafter(edges[end], -np.inf if is_right else np.inf)
        places = call(
            "np.searchsorted", literal(edges), self._number(step.arguments["x"]), repr("left" if is_right else "right")
        )
        return f"np.array({literal(entries)}{options})[{places}]"

    def _labels(self, value: Any) -> str:
        """Each row's level itself, or None or NaN."""
        value, vector, step = self._source(value), self._vector(value), self._step(value)
        is_as_given = vector.kind in TEXTUAL or not (vector.kind in TEMPORAL or vector.missing.any())
        if id(value) in self._names and is_as_given:  # patsy cannot read pandas' nullable numbers and logicals.
            return column_code(self._names[id(value)])
        if vector.kind in ("number", "logical"):
            return self._number(value)
        factor = distinct(vector)
        entries = factor.by_level(factor.levels, None, object)
        if self._is_constant(value):
            return literal(entries)
        name = step.function.name if step and isinstance(step.function, Builtin) else ""
        try:
            if step and name in _KEEP_LABELS and step.arguments.get("labels") is None:
                inner = step.arguments.get("x", step.arguments.get("data"))
                own = distinct(self._vector(inner))
                if (own.by_level(own.levels, None, object) == entries).all():
                    return self._labels(inner)
            if step and name == "cut":
                labels = [factor.levels[code - 1] for code in _codes_of_intervals(step)]
                return self._interval(step, [None, *labels, None], ", 'object'")
            if step and name == "ifelse":
                yes, no = (self._text(step.arguments[branch]) for branch in ("yes", "no"))
                return self._choice(step.arguments["test"], yes, no, "None")
            raise NoEqual(f"it uses {name}()" if name else "it makes text with Python's code")
        except NoEqual as error:
            return self._table(value, entries, error)

    def _text(self, value: Any) -> str:
        vector = self._vector(value)
        if self._is_constant(value):
            return "None" if vector.missing else literal(distinct(vector).texts[0])
        if vector.kind != "text":
            raise NoEqual("it mixes text and numbers")
        return self._labels(value)

    def _cell(self, step: Step) -> str:
        """A number for each combination of an interaction's factors."""
        parts, stride = [], 1
        for _, value in step.arguments[DOTS]:
            vector = self._vector(value)
            factor = distinct(vector)
            has_codes = vector.kind in ("logical", "factor")
            code = (
                self._number(value) if has_codes else self._table(value, factor.values, NoEqual("it has many levels"))
            )
            parts.append(code if stride == 1 else f"{stride} * {code}")
            stride *= max(len(factor.levels), 2)
        return " + ".join(parts)

    def _python(self, value: Any) -> str:
        """numpy's functions and pandas' methods, as they were written."""
        if value is np:
            return "np"
        if id(value) in self._names:
            code, vector = column_code(self._names[id(value)]), self._vector(value)
            return self._column(code, vector) if vector.kind == "number" else code
        step = self._steps.get(id(value))
        if step and step.function is getattr and (callable(value) or not self._is_constant(value)):
            return f"{self._python(step.arguments['x'])}.{step.arguments['names']}"
        if isinstance(value, list) and any(isinstance(item, pd.Series) for item in value):
            return f"[{', '.join(map(self._python, value))}]"
        if callable(value) or step is None or self._is_constant(value):
            return literal(plain(value, self._index))
        if step.function is plain or isinstance(step.function, Builtin):
            return self._truth(value) if self._vector(value).kind == "logical" else self._number(value)
        arguments = [
            self._python(item) if isinstance(key, int) else f"{key}={self._python(item)}"
            for key, item in step.arguments.items()
        ]
        return call(self._python(step.function), *arguments)


def _codes_of_intervals(step: Step) -> list[int]:
    n_intervals = len(step.memory["edges"]) - 1
    if step.result.kind == "factor" and len(step.result.levels) != n_intervals:
        raise NoEqual("it gives two intervals one label")
    return list(range(1, n_intervals + 1))
