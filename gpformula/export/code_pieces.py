"""The pieces of Python code that a formula in patsy's spelling is made of. Users' text enters only through `repr`."""

from __future__ import annotations

import keyword
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from gpformula.formula.runtime import Step
from gpformula.formula.splines import natural_basis


class NoEqual(Exception):
    """Says why patsy cannot be given the same values."""


def column_code(name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name != "Intercept"
    return name if is_plain else f"Q({name!r})"


def literal(value: Any) -> str:
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, float):
        is_short = value.is_integer() and abs(value) < 2**31
        return str(int(value)) if is_short else repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    if value is None or isinstance(value, (str, int)):
        return repr(value)
    raise NoEqual(f"it uses a {type(value).__name__} of your own")


def bare(code: str) -> str:
    return code[1:-1] if isinstance(code, Operation) else code


class Operation(str):
    """Code in brackets, which an argument does not need."""


def operation(*parts: str) -> str:
    return Operation(f"({' '.join(parts)})")


def call(function: str, *arguments: str) -> str:
    return f"{function}({', '.join(map(bare, arguments))})"


def basis_code(step: Step, x: str) -> str:
    """The same columns, not just the same span, so that the coefficients are the same too."""
    memory, width = step.memory, step.result.values.shape[1]
    if step.function.name == "poly":
        if "steps" not in memory:
            return f"np.vander({bare(x)}, {width + 1}, increasing=True)[:, 1:]"
        columns, length = [Polynomial([0.0]), Polynomial([memory["first"]])], 0.0
        for shift, next_length in memory["steps"]:
            columns.append((Polynomial([-shift, 1]) * columns[-1] - length * columns[-2]) / next_length)
            length = next_length
        weights = np.array([np.pad(column.coef, (0, width + 1 - len(column.coef))) for column in columns[2:]]).T
        scaled = f"({x} - {literal(memory['centre'])}) / {literal(memory['spread'])}"
        return f"np.dot(np.vander({scaled}, {width + 1}, increasing=True), {literal(weights)})"
    spline = memory["spline"]
    knots = spline.t[spline.k : len(spline.t) - spline.k]
    options = [f"knots={literal(knots[1:-1])}", f"lower_bound={literal(knots[0])}", f"upper_bound={literal(knots[-1])}"]
    if step.function.name == "bs":
        return call("bs", x, *options, f"degree={spline.k}", f"include_intercept={width == len(spline.c)}")
    # Each column of patsy's natural splines is 1 at one knot and 0 at the others.
    return call("np.dot", call("cr", x, *options), literal(natural_basis(spline, knots, width == len(knots))))
