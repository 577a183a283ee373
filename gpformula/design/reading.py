"""Read a formula's variables from a frame, on all its rows, and judge the columns that they come from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpformula.design import vetting
from gpformula.design.columns import Columns
from gpformula.design.limits import refuse_if_oversized
from gpformula.design.refusal import Refusal
from gpformula.design.reopening import reopened
from gpformula.design.values import Factor, Values, is_missing
from gpformula.design.variable import LARGEST, Variable, Variables
from gpformula.errors import GpError, listing
from gpformula.formula.expression import Scope
from gpformula.formula.syntax import CONSTANTS, Syntax
from gpformula.formula.terms import Expansion
from gpformula.linalg.arrays import Floats

RESPONSE = "~"  # The response has a key of its own, because as a predictor in y:x a logical y is a factor.


def one_number(values: Values, label: str, role: str) -> Floats:
    """The values of the response or of an offset."""
    if isinstance(values, Factor):
        if values.levels == (False, True) and values.levels[0] is False:
            return np.where(values.codes < 0, np.nan, values.codes)
        raise GpError(
            f"The {role} {label} is text or a factor, with values such as "
            f"{listing([repr(level) for level in values.levels[:3]])}. "
            "It must be numeric: convert it with pd.to_numeric, or choose another column."
        )
    if values.ndim > 1:
        raise GpError(f"The {role} {label} has {values.shape[1]} columns. Select for one at a time.")
    return values


class Source:
    """The terms, their variables, and the variables' values before any row is dropped.

    A variable is clean if it is a plain numeric column with nothing missing or infinite. A clean one needs no further
    look, so `clean` holds just its place in `columns.numbers`. `values` holds the others.
    """

    def __init__(self, syntax: Syntax, scope: Scope, reserved: set[str | None]) -> None:
        """`reserved` names the columns that options use, which `.` passes over."""
        assert syntax.left is not None
        self._syntax, self._scope = syntax, scope
        self.index = scope.frame.index
        self.notes: list[str] = []
        self.refusal = Refusal()
        self.left_out: dict[str, str] = {}
        response = Variable(syntax, syntax.left, scope, syntax.label(syntax.left))
        reserved = reserved.union(response.expression.columns)
        self._dot = [name for name in scope.frame.names if name not in reserved]
        right = self._expand()
        self.intercept, self.offsets = right.intercept, right.offsets
        if len(self.terms) < len(right.terms):
            self.notes.append(f"{response.label} is the response, so it is not a predictor.")
        refuse_if_oversized(len(self.index), len(self.terms))
        self._asked_for = right.asked_for
        self.variables = Variables(syntax, right, response, self._keys())
        for key, node in right.nodes.items():  # A misspelt `- id` is an error too.
            label = syntax.label(node)
            if node.kind in ("name", "quoted") and label not in CONSTANTS and node.value in scope.frame:
                self.variables.set_column(key, node.value)
                continue
            if key in self.offsets:
                if len(node.children) != 2:
                    raise syntax.error("offset() takes one argument.", node)
                node = node.children[1]
            self.variables.set_variable(key, Variable(syntax, node, scope, label))
        self.columns = Columns(self.variables.columns_of(self.variables), scope)

    def _expand(self) -> Expansion:
        assert self._syntax.left is not None
        right = Expansion(self._syntax, self._dot)
        response = (self._syntax.key(self._syntax.left),)
        self.terms = [term for term in right.terms if term != response] if response[0] in right.nodes else right.terms
        return right

    def _keys(self) -> list[str]:
        return [RESPONSE, *(key for term in self.terms for key in term), *self.offsets]

    def evaluate(self, computed: Mapping[str, Any]) -> None:
        """`computed` gives stored values for expressions."""
        columns, variables, index = self.columns, self.variables, self.index
        numbers, places = columns.numbers, columns.places
        is_clean = ((numbers.max(axis=1, initial=0) <= LARGEST) & (numbers.min(axis=1, initial=0) >= -LARGEST)).tolist()
        self.clean: dict[str, int] = {}
        self.values: dict[str, Values] = {}
        self.computed: dict[str, Any] = {}
        for key, name in variables.column_names.items():
            if (place := places.get(name, -1)) >= 0:  # type: ignore[arg-type]
                if is_clean[place]:
                    self.clean[key] = place
                else:
                    self.values[key] = numbers[place]
            elif name in columns.unreadable and not self.is_fixed(key):
                self.refusal.add(str(columns.unreadable[name]), [key])
            else:
                if key in computed:
                    found = reopened(variables[key], computed[key], columns, self._syntax, self._scope)
                else:
                    found = variables[key].evaluate(columns, index)
                self.values[key] = found
                if name is None:
                    self.computed[key] = (found.codes, found.levels) if isinstance(found, Factor) else found
        for key in (RESPONSE, *self.offsets):
            if key in self.values:
                role = "response" if key == RESPONSE else "offset"
                self.values[key] = one_number(self.values[key], variables.labels[key], role)

    def is_fixed(self, key: str) -> bool:
        """Whether every model needs this variable, as the response or an offset."""
        return key == RESPONSE or key in self.offsets

    def vet(self, fills: bool, is_restored: bool) -> None:
        """Read text as dates where it is, leave out what `.` should not offer, and note what is ambiguous.

        A restored design was vetted when it was fitted, perhaps by other rules, so nothing in it is refused.
        """
        names, numbers = self.variables.column_names, self.columns.numbers
        rows = ~is_missing(self.values[RESPONSE]) if RESPONSE in self.values else slice(None)
        is_whole = vetting.may_be_whole(numbers).tolist()
        suspects = {
            key: numbers[place]
            for key, place in self.clean.items()
            if is_whole[place] and vetting.may_identify(str(names[key]))
        }
        for key, values in (suspects | self.values).items():
            if (name := names[key]) is None or self.is_fixed(key):
                continue
            is_optional = key not in self._asked_for
            reason = self._why_unfit(name, values, rows, fills) if is_optional else None
            if reason is None and isinstance(values, Factor):
                is_settled = values.is_text and self._read_text(key, name, values, is_restored)
                reason = vetting.why_too_varied(values[rows]) if is_optional and not is_settled else None
            if reason is not None:
                self.left_out[name] = reason
        if self.left_out:
            self._leave_out()

    def _why_unfit(self, name: str, values: Values, rows: Any, fills: bool) -> str | None:
        gaps = is_missing(values)[rows]
        if (count := np.count_nonzero(gaps)) > len(gaps) / 2 and (count == len(gaps) or not fills):
            return f"missing in {count:,} of {len(gaps):,} rows"
        return vetting.why_identifier(name, values, len(self._dot) > 1 and name == self._scope.frame.names[0])

    def _read_text(self, key: str, name: str, text: Factor, is_restored: bool) -> bool:
        """Whether the text is something other than a factor's levels."""
        kind, examples = vetting.read_text(text)
        variable = self.variables[key]
        if kind == "counts":
            self.notes.append(f"{variable.label} is a factor, with the levels {examples}.")
        elif kind == "dates" and vetting.iso_dates(self.columns[name]) is not None:
            variable.reads_dates = True
            self.values[key] = variable.evaluate(self.columns, self.index)
        elif kind != "text" and not is_restored:
            convert = "pd.to_datetime" if kind == "dates" else "pd.to_numeric"
            as_factor = f"factor({variable.label})"
            is_few = len(text.levels) <= vetting.FEW_LEVELS and not vetting.why_too_varied(text)
            self.refusal.add(
                f"The column {variable.label} holds {kind} stored as text, such as {examples}. Correct any odd "
                f"cells and convert it ({convert}); or, if these are categories, write {as_factor}.",
                [key],
                as_factor if is_few else None,
            )
        return kind != "text"

    def refused(self) -> GpError:
        labels = self.variables.labels
        fixed = [labels[key] for key in self.offsets] + ["0"] * (not self.intercept)
        return self.refusal.error(self._syntax, self.terms, labels, fixed)

    def _leave_out(self) -> None:
        self.left_out = {name: self.left_out[name] for name in self._dot if name in self.left_out}
        self._dot = [name for name in self._dot if name not in self.left_out]
        self._expand()
        self.variables.keep_only(self._keys())
        kept = self.variables.labels
        self.columns.keep_only(self.variables.columns_of(kept))
        self.clean = {key: place for key, place in self.clean.items() if key in kept}
        self.values = {key: values for key, values in self.values.items() if key in kept}
