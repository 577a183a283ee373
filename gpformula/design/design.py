"""A formula applied to a frame: the rows that every model uses, and each variable's values on them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpformula.design.blocks import full_width, width_of
from gpformula.design.clusters import numbered, read_clusters
from gpformula.design.coding import Coding, custom_contrast
from gpformula.design.gaps import filled
from gpformula.design.reading import RESPONSE, Source
from gpformula.design.rows import choose_rows
from gpformula.design.values import Factor, Values, is_missing
from gpformula.design.variable import LARGEST
from gpformula.design.weights import read_weights
from gpformula.errors import GpError, check_choice, listing, suggestion
from gpformula.formula.expression import Scope
from gpformula.formula.frame import Frame
from gpformula.formula.syntax import Syntax, quote
from gpformula.formula.terms import Expansion, Term, parse
from gpformula.linalg.arrays import Floats

MISSING = ("drop", "raise", "fill")


class Design:
    """`terms` are in the formula's order; `values`, `y`, `offset` and `root_weights` cover the rows in `index`."""

    response = RESPONSE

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
        """`computed` and `remembered` come from a pickle, whose design is built again without warnings or refusals.

        The first has the values of expressions, which need not give the same numbers twice. The second has what
        was learnt from columns that the pickle does not hold.
        """
        check_choice("missing", missing, MISSING)
        is_restored = computed is not None
        self.formula, self.syntax = formula, Syntax(formula) if is_restored else parse(formula)
        frame = Frame(data)
        scope = Scope(frame, caller)
        self.all_rows, self.fills = frame.index, missing == "fill"
        self.weights_name, self.cluster_name = frame.named_by("weights", weights), frame.named_by("cluster", cluster)
        source = Source(self.syntax, scope, {self.weights_name, self.cluster_name})
        source.evaluate(computed or {})
        source.vet(self.fills, is_restored)
        self.terms, self.intercept, self.offsets = source.terms, source.intercept, source.offsets
        self.variables, self.labels, self.columns = source.variables, source.variables.labels, source.columns
        self.term_names = [self.labels[term[0]] if len(term) == 1 else self._spell(term) for term in self.terms]
        self.captured, self.computed, self.notes = scope.captured, source.computed, source.notes
        self.left_out = source.left_out  # Each column under `.` that is no candidate, and why.

        self.all_weights = None if weights is None else read_weights(weights, frame)
        self.all_clusters = None
        if cluster is not None:
            given = cluster if self.cluster_name is None else frame[self.cluster_name]
            self.all_clusters = read_clusters(given, frame.index)
        if remembered:
            self.cluster_name, self.left_out = remembered["cluster_name"], remembered["left_out"]
        self.settings: dict[str, Any] = {  # Plain values that a pickle passes back as keywords.
            "missing": missing,
            "cluster": self.all_clusters,
            "remembered": {"cluster_name": self.cluster_name, "left_out": self.left_out},
        }
        if self.left_out:
            reasons = [f"{quote(name)} ({reason})" for name, reason in self.left_out.items()]
            self.notes.append(f"Left out of '.': {listing(reasons, 8)}.")
        self._keep_rows(source, missing, is_restored)

    def _spell(self, term: Term) -> str:
        return ":".join([self.labels[key] for key in term])

    def _keep_rows(self, source: Source, missing: str, is_restored: bool) -> None:
        needed = {
            self.weights_name or "weights": self.all_weights,
            quote(self.cluster_name or "cluster"): self.all_clusters,
        }
        dropped, self.row_notes = choose_rows(source, needed, self.all_weights, missing, is_restored)
        self.kept: Any = ~dropped if dropped.any() else slice(None)
        self.index, self.dropped_rows = self.all_rows[self.kept], self.all_rows[dropped]
        numbers = self.columns.numbers
        rows = list(numbers.compress(~dropped, axis=1) if dropped.any() else numbers)
        self.values: dict[str, Values] = {key: rows[place] for key, place in source.clean.items()}
        counts = []
        for key, values in source.values.items():
            values = values[self.kept]
            if self.fills and (count := np.count_nonzero(is_missing(values))):
                values = filled(values)
                counts.append((count, self.labels[key]))
            is_plain = self.variables.column_names[key] in self.columns.places
            self.values[key] = values if is_plain else self._finished(key, values)
        if counts:
            counts.sort(key=lambda pair: -pair[0])
            self.notes.append(
                "Missing values are filled, numbers with the median and an indicator, and text with a level "
                f"({listing([f'{label}: {count:,}' for count, label in counts])})."
            )
        self.offset = self.offset_of(self.values)
        self.y: Any = self.values[self.response]
        self.root_weights = None if self.all_weights is None else np.sqrt(self.all_weights[self.kept])
        self.clusters = None if self.all_clusters is None else numbered(self.all_clusters[self.kept], self.cluster_name)

    def _finished(self, key: str, values: Values) -> Values:
        variable = self.variables[key]
        if "daily" in variable.units:
            self.notes.append(f"{variable.label} is counted in {'days' if variable.units['daily'] else 'seconds'}.")
        if unit := variable.expression.unit:
            unit = {"secs": "seconds", "mins": "minutes"}.get(unit, unit)
            self.notes.append(f"{variable.label} is counted in {unit}.")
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

    def coding(self, places: Iterable[int], absorbed: int | None = None) -> Coding:
        """The columns of these terms as their own formula has them: low orders first, as in R.

        The term in the place `absorbed` is a factor that the caller fits itself, and the intercept with it.
        """
        terms = sorted((self.terms[place] for place in places if place != absorbed), key=len)
        intercept: list[Term] = [()] * (self.intercept and absorbed is None)
        return Coding(intercept + terms, self.values, self.labels, constant_is_spanned=absorbed is not None)

    def matrix(self, coding: Coding) -> Floats:
        matrix = coding.build(self.values, self.n)
        if (
            max(map(len, coding.terms), default=0) > 1
            and not max(matrix.max(initial=0), -matrix.min(initial=0)) <= LARGEST
        ):
            name = coding.names[int((~(np.abs(matrix) <= LARGEST)).any(axis=1).argmax())]
            raise GpError(f"The product {name} overflows. Rescale its variables.")
        return matrix

    def offset_of(self, values: Mapping[str, Any]) -> Any:
        return sum((values[key] for key in self.offsets), 0.0)

    def keys_of(self, coding: Coding) -> list[str]:
        """The variables that a model with these columns needs."""
        return list(dict.fromkeys([*(key for term in coding.terms for key in term), *self.offsets]))

    def columns_of(self, keys: Iterable[str]) -> list[str]:
        return self.variables.columns_of(keys)

    def find_terms(self, terms: Any, option: str) -> tuple[int, ...]:
        """The places of terms given by name, as 'a' or ['a', 'b:c'] or 'a + b:c'."""
        names = [terms] if isinstance(terms, str) or not np.iterable(terms) else list(terms)
        if not names:
            return ()
        by_name = {name: place for place, name in enumerate(self.term_names)}
        by_members: dict[frozenset[str], int] = {}
        places: set[int] = set()
        for name in names:
            if not isinstance(name, str):
                raise GpError(f"{option} takes the names of terms, such as ['x1', 'x2'], not {name!r}.")
            if (place := by_name.get(name, by_name.get(quote(name)))) is not None:
                places.add(place)
                continue
            if reason := self.left_out.get(name):
                raise GpError(
                    f"{option}: '.' left out '{name}' ({reason}). To use it, name it in the formula, as in "
                    f"y ~ . + {quote(name)}, or y ~ . + factor({quote(name)}) for a dummy for each value."
                )
            by_members = by_members or {frozenset(term): place for place, term in enumerate(self.terms)}
            try:
                syntax = Syntax(name)
                places.update(by_members[frozenset(term)] for term in Expansion(syntax, ["."]).terms)
            except (GpError, KeyError):
                hint = suggestion(name, self.term_names, "terms")
                raise GpError(f"{option}: '{name}' is not a term of the formula. {hint}") from None
        return tuple(sorted(places))

    def names_of(self, places: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.term_names[place] for place in places)

    def too_wide(self, problem: str, most_columns: int) -> GpError:
        """An error that states the problem, and ends in a formula with the first terms that fit in so many columns."""
        places, room = [], most_columns - 1  # One column is the constant, whether as an intercept or as a level.
        for place, term in sorted(enumerate(self.terms), key=lambda pair: len(pair[1])):
            parts = [self.values[key] for key in term]
            width = width_of(parts[0]) if len(parts) == 1 else full_width(parts)
            if width <= room:
                places.append(place)
                room -= width
        return GpError(
            " ".join([problem, *self.row_notes])
            + f"\nChoose the terms that matter most. This formula has the first that fit:\n{self.formula_of(places)}"
        )

    def formula_of(self, places: Sequence[int], labels: Mapping[str, str] | None = None) -> str:
        labels = labels or self.labels
        terms: list[Term] = [*(self.terms[place] for place in places), *((key,) for key in self.offsets)]
        start = ["0"] if not self.intercept else [] if places else ["1"]
        return f"{labels[self.response]} ~ " + " + ".join(
            start + [":".join(labels[key] for key in term) for term in terms]
        )
