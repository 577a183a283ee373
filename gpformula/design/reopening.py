"""An expression in a saved result keeps its saved values, whatever its functions give now."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.values import Factor, Values
from gpformula.design.variable import Variable
from gpformula.errors import GpError, warn
from gpformula.formula.borrowed import Borrowed, SavedContext
from gpformula.formula.expression import Scope
from gpformula.formula.syntax import Syntax


def reopened(variable: Variable, stored: Any, columns: Mapping[str, pd.Series], syntax: Syntax, scope: Scope) -> Values:
    """`stored` is an array, or a factor's codes, levels and (except from release 0.1) contrast.

    Evaluating again only teaches the expression its knots and levels, for new rows. If it gives other values, it must
    not be used for new rows, unless it is random, and so never gave the same values twice.
    """
    index = scope.frame.index
    values = Factor(*stored) if isinstance(stored, tuple) else stored
    found = _evaluated(variable, columns, index)
    is_same = found is not None and _are_same(values, found)
    if not is_same:
        again = None if found is None else _evaluated(variable.unlearnt(), columns, index)
        if found is None or again is None or _are_same(found, again):
            variable.expression.retire(index)
    if not isinstance(values, Factor) or not (is_same or len(stored) == 2):
        return values
    contrast = found.contrast if isinstance(found, Factor) else _own_contrast(variable, values, syntax, scope)
    return Factor(values.codes, values.levels, contrast)


def _evaluated(variable: Variable, columns: Mapping[str, pd.Series], index: pd.Index) -> Values | None:
    try:
        return variable.evaluate(columns, index)
    except GpError:
        return None


def _own_contrast(variable: Variable, values: Factor, syntax: Syntax, scope: Scope) -> Any:
    """The contrast in `C(f(x), Sum)` when `f` is not at hand, found by putting the saved factor in its place."""
    node, index = variable.node, scope.frame.index
    if node.kind != "call" or node.children[0].value.rpartition(".")[2] != "C" or len(node.children) < 3:
        return None
    factor = Borrowed((), pd.Series(pd.Categorical.from_codes(values.codes, list(values.levels)), index))
    context = SavedContext(scope.captured, {syntax.label(node.children[1]): factor})
    try:
        found = Variable(syntax, node, Scope(scope.frame, context), variable.label).evaluate({}, index)
    except (GpError, KeyError):
        warn(
            f"The contrast of {variable.label} was saved as code, which is not run. Its levels are now compared with "
            "the first, which gives the same fit but other coefficients. To get those back, use with_context."
        )
        return None
    return getattr(found, "contrast", None)


def _are_same(stored: Values, found: Values) -> bool:
    if isinstance(stored, Factor) and isinstance(found, Factor):
        first, second = (np.array([*factor.levels, None], object)[factor.codes] for factor in (stored, found))
        return bool((first == second).all())
    if isinstance(stored, Factor) or isinstance(found, Factor) or stored.shape != found.shape:
        return False
    size = np.abs(stored[np.isfinite(stored)]).max(initial=0)
    return np.allclose(stored, found, rtol=0, atol=1e-9 * size, equal_nan=True)
