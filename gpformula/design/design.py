"""A formula applied to a frame: the rows that every model uses, and each variable's values on them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpformula.design.clusters import numbered, read_clusters
from gpformula.design.coding import Coding, custom_contrast
from gpformula.design.values import Factor, Values, check_text, is_missing
from gpformula.design.variable import LARGEST, Variable
from gpformula.design.weights import read_weights
from gpformula.errors import GpError, check_choice, counted, listing, rows_phrase, suggestion
from gpformula.formula.expression import Scope
from gpformula.formula.frame import Frame
from gpformula.formula.syntax import Syntax, quote
from gpformula.formula.terms import Expansion, Term, parse
from gpformula.linalg.arrays import Bools, Floats
from gpformula.options import MAX_CELLS, MAX_COLUMNS, check_size


class Design:
    """`terms` are in the formula's order; `values`, `y`, `offset` and `root_weights` cover the rows in `index`."""

    def __init__(
        self,
        formula: str,
        data: Any,
        caller: Mapping[str, Any],
        weights: Any = None,
        missing: str = "drop",
        computed: Mapping[str, Any] | None = None,
        cluster: Any = None,
        remembered: Mapping[str, Any] | None = None,
    ) -> None:
        """`computed` and `remembered` come from a pickle.

        The first has the values of expressions, which need not give the same numbers twice. The second has what
        was learnt from columns that the pickle does not hold.
        """
        check_choice("missing", missing, ("drop", "raise"))
        self.settings: dict[str, Any] = {"missing": missing}  # Plain values that a pickle passes back as keywords.
        self.formula, self.syntax = formula, parse(formula)
        frame = Frame(data)
        scope = Scope(frame, caller)
        self.all_rows, self.notes = frame.index, list[str]()
        self.weights_name = frame.named_by("weights", weights)
        self.cluster_name = frame.named_by("cluster", cluster)
        self.left_out: dict[str, str] = {}  # Each column under `.` that is no candidate, and why.
        self.all_clusters = None
        if cluster is not None:
            given = cluster if self.cluster_name is None else frame[self.cluster_name]
            self.settings["cluster"] = self.all_clusters = read_clusters(given, frame.index)
        if remembered:
            self.cluster_name, self.left_out = remembered["cluster_name"], remembered["left_out"]
        self.settings["remembered"] = {"cluster_name": self.cluster_name, "left_out": self.left_out}
        under_dot = self._read_terms(scope)
        self.captured = scope.captured
        if len(self.terms) > MAX_COLUMNS or len(self.terms) * len(frame.index) > MAX_CELLS:
            check_size(len(frame.index), len(self.terms) + self.intercept)

        self.columns = {name: scope.column(name) for name in self.columns_of(self.variables)}
        values = {key: variable.evaluate(self.columns, frame.index) for key, variable in self.variables.items()}
        for key, stored in (computed or {}).items():
            values[key] = (
                Factor(stored[0], stored[1], getattr(values[key], "contrast", None))
                if isinstance(stored, tuple)
                else stored
            )
        self.computed = {
            key: (found.codes, found.levels) if isinstance(found, Factor) else found
            for key, found in values.items()
            if not self.variables[key].expression.is_column
        }
        for key, found in values.items():
            if isinstance(found, Factor) and self.variables[key].expression.is_column:
                check_text(found, self.labels[key], key in under_dot, key in (self.response, *self.offsets))
        for key in (self.response, *self.offsets):
            values[key] = self.one_number(key, values[key])
        self.all_weights = None if weights is None else read_weights(weights, frame)
        self._keep_rows(values, missing)

    def _read_terms(self, scope: Scope) -> set[str]:
        """Returns the variables that only `.` names."""
        syntax = self.syntax
        assert syntax.left is not None
        response = Variable(syntax, syntax.left, scope, syntax.label(syntax.left))
        taken = {*response.expression.columns, self.weights_name, self.cluster_name}
        right = Expansion(syntax, [name for name in scope.frame.names if name not in taken])
        self.intercept, self.offsets = right.intercept, right.offsets
        self.terms = [term for term in right.terms if term != (syntax.key(syntax.left),)]
        if len(self.terms) < len(right.terms):
            self.notes.append(f"{response.label} is the response, so it is not a predictor.")
        self.response = "~"  # a key of its own: as a predictor in y:x, a logical y is a factor
        self.variables = {self.response: response}
        used = dict.fromkeys([*(key for term in self.terms for key in term), *self.offsets])
        if len(used) > MAX_COLUMNS:
            check_size(len(self.all_rows), len(used))
        for key in used | dict.fromkeys(sorted(right.named)):  # a misspelt `- id` is an error too
            node = right.nodes[key]
            label = syntax.label(node) if key in right.named else key
            if key in self.offsets:
                if len(node.children) != 2:
                    raise syntax.error("offset() takes one argument.", node)
                node = node.children[1]
            variable = Variable(syntax, node, scope, label)
            if key in used:
                self.variables[key] = variable
        self.labels = {key: variable.label for key, variable in self.variables.items()}
        self.term_names = [":".join(self.labels[key] for key in term) for term in self.terms]
        return used.keys() - right.named

    def one_number(self, key: str, values: Values) -> Floats:
        role = f"The {'response' if key == self.response else 'offset'} {self.labels[key]}"
        if isinstance(values, Factor):
            if values.levels == (False, True) and values.levels[0] is False:
                return np.where(values.codes < 0, np.nan, values.codes)
            raise GpError(
                f"{role} is text or a factor, with values such as {listing([repr(v) for v in values.levels[:3]])}. "
                "It must be numeric: convert it with pd.to_numeric, or choose another column."
            )
        if values.ndim > 1:
            raise GpError(f"{role} has {values.shape[1]} columns. Select for one at a time.")
        return values

    def _blame(self, key: str, rows: Bools) -> Iterator[tuple[str, Bools]]:
        """Share a variable's missing rows among its columns; the rest are the variable's own doing."""
        unexplained = rows
        for name in self.variables[key].expression.columns:
            if (blamed := rows & self.columns[name].isna().to_numpy()).any():
                unexplained = unexplained & ~blamed
                yield quote(name), blamed
        if unexplained.any():
            yield self.labels[key], unexplained

    def _keep_rows(self, values: dict[str, Values], missing: str) -> None:
        gaps: dict[str, Bools] = {}
        for key, found in values.items():
            if (rows := is_missing(found)).any():
                for name, blamed in self._blame(key, rows):
                    gaps[name] = gaps.get(name, False) | blamed
        if self.all_weights is not None and (rows := np.isnan(self.all_weights)).any():
            gaps[self.weights_name or "weights"] = rows
        if self.all_clusters is not None and (rows := np.isnan(self.all_clusters)).any():
            gaps[quote(self.cluster_name) if self.cluster_name else "cluster"] = rows
        dropped = np.zeros(len(self.all_rows), bool)
        for rows in gaps.values():
            dropped |= rows
        counts = sorted(((int(rows.sum()), name) for name, rows in gaps.items()), key=lambda pair: -pair[0])
        by_column = listing([f"{name}: {count:,}" for count, name in counts], 8)
        if gaps and missing == "raise":
            raise GpError(
                f"Values are missing in {rows_phrase(self.all_rows[dropped])} ({by_column}). "
                "Fill them in, or use missing='drop'."
            )
        self.row_notes = (
            [f"{counted(int(dropped.sum()), 'row')} dropped for missing values ({by_column})."] if gaps else []
        )
        if self.all_weights is not None and (rows := (self.all_weights == 0) & ~dropped).any():
            self.row_notes.append(f"{counted(int(rows.sum()), 'row')} of weight 0 dropped.")
            dropped |= rows
        if len(dropped) - dropped.sum() < 2:
            count = "are no usable rows" if dropped.all() else "is only one usable row"
            raise GpError(" ".join([f"There {count}.", *self.row_notes, "Drop the emptiest columns or add rows."]))

        self.kept: Any = ~dropped if dropped.any() else slice(None)
        self.index, self.dropped_rows = self.all_rows[self.kept], self.all_rows[dropped]
        self.values = {key: self._on_kept_rows(key, found[self.kept]) for key, found in values.items()}
        self.offset = self.offset_of(self.values)
        self.y: Any = self.values[self.response]
        self.root_weights = None if self.all_weights is None else np.sqrt(self.all_weights[self.kept])
        self.clusters = None if self.all_clusters is None else numbered(self.all_clusters[self.kept], self.cluster_name)

    def _on_kept_rows(self, key: str, values: Values) -> Values:
        variable = self.variables[key]
        variable.check_finite(values, self.index)
        if "daily" in variable.units:
            self.notes.append(f"{variable.label} is counted in {'days' if variable.units['daily'] else 'seconds'}.")
        if not isinstance(values, Factor):
            return values
        values, unused = values.used()
        if unused and len(values.levels) > 1:
            self.notes.append(f"Levels of {variable.label} with no rows, left out: {listing(unused)}.")
        if (matrix := custom_contrast(values, variable.label)) is None:
            return values
        variable.custom_contrast = values, matrix
        return matrix[values.codes]

    @property
    def n(self) -> int:
        return len(self.index)

    def coding(self, places: Iterable[int]) -> Coding:
        """The columns of these terms as their own formula has them: low orders first, as in R."""
        terms = sorted((self.terms[place] for place in places), key=len)
        return Coding([()] * self.intercept + terms, self.values, self.labels)

    def matrix(self, coding: Coding) -> Floats:
        matrix = coding.build(self.values, self.n)
        if any(len(term) > 1 for term in coding.terms) and not max(matrix.max(), -matrix.min()) <= LARGEST:
            name = coding.names[int((~(np.abs(matrix) <= LARGEST)).any(axis=1).argmax())]
            raise GpError(f"The product {name} overflows. Rescale its variables.")
        return matrix

    def offset_of(self, values: Mapping[str, Any]) -> Any:
        return sum((values[key] for key in self.offsets), 0.0)

    def keys_of(self, coding: Coding) -> list[str]:
        """The variables that a model with these columns needs."""
        return list(dict.fromkeys([*(key for term in coding.terms for key in term), *self.offsets]))

    def columns_of(self, keys: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(name for key in keys for name in self.variables[key].expression.columns))

    def find_terms(self, terms: Any, option: str) -> tuple[int, ...]:
        """The places of terms given by name, as 'a' or ['a', 'b:c'] or 'a + b:c'."""
        names = [terms] if isinstance(terms, str) or not isinstance(terms, Iterable) else list(terms)
        if not names:
            return ()
        by_name = {name: place for place, name in enumerate(self.term_names)}
        by_members = {frozenset(term): place for place, term in enumerate(self.terms)}
        places: set[int] = set()
        for name in names:
            if not isinstance(name, str):
                raise GpError(f"{option} takes the names of terms, such as ['x1', 'x2'], not {name!r}.")
            if (place := by_name.get(name, by_name.get(quote(name)))) is not None:
                places.add(place)
                continue
            try:
                syntax = Syntax(name)
                places.update(by_members[frozenset(term)] for term in Expansion(syntax, ["."]).terms)
            except (GpError, KeyError):
                hint = suggestion(name, self.term_names, "terms")
                raise GpError(f"{option}: '{name}' is not a term of the formula. {hint}") from None
        return tuple(sorted(places))

    def names_of(self, places: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.term_names[place] for place in places)

    def formula_of(self, places: Sequence[int], labels: Mapping[str, str] | None = None) -> str:
        labels = labels or self.labels
        terms: list[Term] = [*(self.terms[place] for place in places), *((key,) for key in self.offsets)]
        start = ["0"] if not self.intercept else [] if places else ["1"]
        return f"{labels[self.response]} ~ " + " + ".join(
            start + [":".join(labels[key] for key in term) for term in terms]
        )
