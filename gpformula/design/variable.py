"""One variable of a formula."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gpformula.design.values import Factor, Values, is_missing, to_values
from gpformula.errors import GpError, rows_phrase
from gpformula.formula.expression import Expression, Scope
from gpformula.formula.functions import Memory
from gpformula.formula.syntax import Node, Syntax
from gpformula.linalg.arrays import Floats

LARGEST = 1e305  # sums of larger numbers overflow


class Variable:
    """A column, or an expression in columns."""

    def __init__(self, syntax: Syntax, node: Node, scope: Scope, label: str) -> None:
        self.label, self.node = label, node
        self.expression = Expression(syntax, node, scope)
        self.units: Memory = {}
        self.custom_contrast: tuple[Factor, Floats] | None = None

    def evaluate(self, columns: Mapping[str, pd.Series], index: pd.Index) -> Values:
        """Missing where an input is. A NaN made by arithmetic is marked infinite, to be refused with those."""
        expression = self.expression
        result, may_make_missing = expression.evaluate(columns, index)
        values = to_values(result, index, self.label, self.units, expression.is_column)
        if not (expression.is_column or may_make_missing or isinstance(values, Factor)):
            made = is_missing(values)
            for name in expression.columns if made.any() else ():
                made &= columns[name].notna().to_numpy()
            if made.any() and expression.columns:
                values = values.copy()
                values[made] = np.inf
        return values

    def check_finite(self, values: Values, index: pd.Index) -> None:
        if isinstance(values, Factor) or not len(values) or max(values.max(), -values.min()) <= LARGEST:
            return
        rows = index[(np.abs(values) > LARGEST).reshape(len(index), -1).any(axis=1)]
        if self.expression.is_column:
            problem, fix = "infinite", "Correct those values, or set them to NaN to drop the rows."
        else:
            problem, fix = (
                "infinite or undefined",
                "Change the transform (log needs values above 0), or drop those rows.",
            )
        raise GpError(f"{self.label} is {problem} in {rows_phrase(rows)}. {fix}")
