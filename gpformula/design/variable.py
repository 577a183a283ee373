"""The variables of a formula."""

import copy
import pickle
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from gpformula.design.values import Factor, Values, is_missing, to_values
from gpformula.design.vetting import iso_dates
from gpformula.errors import GpError, rows_phrase
from gpformula.formula.expression import Expression, Scope
from gpformula.formula.frame import Frame
from gpformula.formula.functions import Memory
from gpformula.formula.syntax import Node, Syntax
from gpformula.formula.terms import Expansion
from gpformula.linalg.arrays import Floats

LARGEST = 1e305  # sums of larger numbers overflow


def as_dates(column: pd.Series, label: str) -> pd.Series:
    if (dates := iso_dates(column)) is None:
        raise GpError(
            f"The column {label} held dates when the model was fitted, but the new one does not. "
            "Convert it, or write each date as 2024-12-31."
        )
    return dates


class Variable:
    """A column, or an expression in columns."""

    def __init__(self, syntax: Syntax, node: Node, scope: Scope, label: str) -> None:
        self.label, self.node = label, node
        self.expression = Expression(syntax, node, scope)
        self.units: Memory = {}
        self.reads_dates = False  # The column is ISO dates as text.
        self.custom_contrast: tuple[Factor, Floats] | None = None

    def unlearnt(self) -> "Variable":
        """A copy that will take its knots, means and units from the next rows that it is given."""
        other = copy.copy(self)
        other.expression, other.units = self.expression.unlearnt(), {}
        return other

    def has_learnt_as(self, other: "Variable") -> bool:
        """What is learnt can be any object, so it is compared as bytes. That errs only towards a difference."""
        try:
            first, second = (pickle.dumps((one.units, one.expression.memories)) for one in (self, other))
        except Exception:
            return False
        return first == second

    def evaluate(self, columns: Mapping[str, pd.Series], index: pd.Index) -> Values:
        """Missing where an input is. A NaN made by arithmetic is marked infinite, to be refused with those."""
        expression = self.expression
        result, may_make_missing = expression.evaluate(columns, index)
        if self.reads_dates and result.dtype.kind != "M":
            result = as_dates(result, self.label)
        values = to_values(result, index, self.label, self.units, expression.is_column)
        if not (expression.is_column or may_make_missing or isinstance(values, Factor)):
            made = is_missing(values)
            for name in expression.columns if made.any() else ():
                made &= columns[name].notna().to_numpy()
            if made.any() and expression.columns:
                values = values.copy()
                values[made] = np.inf
        return values


def why_not_finite(values: Values, index: pd.Index, label: str, is_column: bool) -> str | None:
    """A message, if some values are infinite. Missing ones pass."""
    if isinstance(values, Factor) or not (is_huge := np.abs(np.asarray(values)) > LARGEST).any():
        return None
    rows = rows_phrase(index[is_huge.reshape(len(index), -1).any(axis=1)])
    if is_column:
        return f"{label} is infinite in {rows}. Correct those values, or set them to NaN to make them missing."
    return (
        f"{label} is infinite or undefined in {rows}. "
        "Change the transform (log needs values above 0), or drop those rows."
    )


class Variables(Mapping[str, Variable]):
    """A formula's variables by key. One that is just a column of the frame is made only when it is asked for."""

    def __init__(self, syntax: Syntax, right: Expansion, response: Variable, keys: list[str]) -> None:
        """The first key is the response's. Those that the formula spells out must then be set."""
        self._syntax, self._nodes, self._dot_node = syntax, right.nodes, right.dot_node
        self._made: dict[str, Variable] = {}
        self.labels = dict(zip(keys, keys, strict=True))
        self.column_names = dict(zip(keys, map(right.dot_columns.get, keys), strict=True))  # None for an expression.
        self.set_variable(keys[0], response)

    def set_column(self, key: str, name: str) -> None:
        if key in self.labels:
            self.column_names[key] = name

    def set_variable(self, key: str, variable: Variable) -> None:
        if key in self.labels:
            self._made[key], self.labels[key] = variable, variable.label
            self.column_names[key] = variable.expression.columns[0] if variable.expression.is_column else None

    @property
    def spelled_out(self) -> list[str]:
        """The keys of the variables that have been made, which include all but the frame's plain columns."""
        return [key for key in self._made if key in self.labels]

    def keep_only(self, keys: list[str]) -> None:
        self.labels = {key: self.labels[key] for key in keys}
        self.column_names = {key: self.column_names[key] for key in keys}

    def columns_of(self, keys: Iterable[str]) -> list[str]:
        names: list[str] = []
        for key in keys:
            if (name := self.column_names[key]) is None:
                names += self._made[key].expression.columns
            else:
                names.append(name)
        return list(dict.fromkeys(names))

    @cached_property
    def _scope(self) -> Scope:
        """It has the columns' names alone, so that the caller's frame is not kept alive."""
        return Scope(Frame.of_names([name for name in self.column_names.values() if name is not None]), {})

    def __getitem__(self, key: str) -> Variable:
        name = self.column_names[key]
        if key not in self._made:
            node = self._nodes.get(key) or self._dot_node._replace(kind="quoted", value=str(name))
            self._made[key] = Variable(self._syntax, node, self._scope, key)
        return self._made[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)
