"""Which columns enter a model together, and which models are allowed.

The search sees blocks of adjacent columns. Most blocks are terms. The others are the intercept, which is
forced, and directions that several terms share although none is a margin of the others (the constant in
`0 + f + g`); a model holds such a shared block exactly when it holds a term that needs it. A model is a
boolean mask over blocks, and its span is always the span of its blocks' columns.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpformula.errors import GpError, listing, suggestion
from gpformula.linalg.arrays import Bools, Ints
from gpformula.linalg.counting import count_closed_sets


@dataclass(frozen=True)
class Layout:
    """Forced blocks come first, and a block comes after all that it needs."""

    names: tuple[str, ...]
    widths: Ints
    positions: Ints  # a term's place in the formula; -1 for other blocks
    links: Ints  # (2, links): a model with block links[0] holds block links[1]; transitive, never the intercept
    n_forced: int
    intercept: bool  # block 0 is a column of ones
    max_terms: int | None = None

    @classmethod
    def arrange(
        cls,
        names: list[str],
        widths: Ints,
        positions: Ints,
        links: Ints,
        forced: Bools,
        *,
        intercept: bool,
        max_terms: int | None,
    ) -> tuple[Layout, Ints]:
        """Order blocks for the search. Also returns each new block's old index."""
        forced = forced.copy()
        forced[links[1, forced[links[0]]]] = True
        order = np.lexsort((np.bincount(links[0], minlength=len(forced)), ~forced))
        held = [names[block] for block in np.flatnonzero(forced & (positions >= 0))]
        if max_terms is not None and len(held) > max_terms:
            raise GpError(
                f"max_terms={max_terms} leaves no room for the {len(held)} forced terms and their margins "
                f"({listing(held)}). Raise max_terms: it counts forced terms too."
            )
        layout = cls(
            tuple(names[block] for block in order.tolist()),
            widths[order],
            positions[order],
            np.argsort(order)[links],
            int(forced.sum()),
            intercept,
            max_terms,
        )
        return layout, order

    @classmethod
    def of_columns(
        cls, names: list[str], forced: Bools | None = None, max_terms: int | None = None
    ) -> tuple[Layout, Ints]:
        """An intercept and one term for each named column."""
        size = len(names) + 1
        return cls.arrange(
            ["Intercept", *names],
            np.ones(size, np.intp),
            np.arange(-1, size - 1),
            np.empty((2, 0), np.intp),
            np.r_[True, np.zeros(size - 1, bool) if forced is None else forced],
            intercept=True,
            max_terms=max_terms,
        )

    def keeping(self, columns: Bools) -> Layout:
        """The layout of some columns only. A block that loses all its columns goes."""
        widths = np.bincount(self.owners[columns], minlength=len(self.widths))
        stays = widths > 0
        return replace(
            self,
            names=tuple(name for name, kept in zip(self.names, stays, strict=True) if kept),
            widths=widths[stays],
            positions=self.positions[stays],
            links=(np.cumsum(stays) - 1)[self.links[:, stays[self.links].all(axis=0)]],
            n_forced=int(stays[: self.n_forced].sum()),
        )

    @cached_property
    def needs(self) -> Bools:
        """needs[i, j]: a model with block i holds block j. A wide design is too large to ask for this."""
        needs = np.zeros((len(self.widths),) * 2, bool)
        needs[self.links[0], self.links[1]] = True
        return needs

    @cached_property
    def owners(self) -> Ints:
        """Each column's block."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    @cached_property
    def starts(self) -> Ints:
        return np.r_[0, np.cumsum(self.widths)]

    @cached_property
    def is_candidate(self) -> Bools:
        return (self.positions >= 0) & (np.arange(len(self.widths)) >= self.n_forced)

    @cached_property
    def is_shared(self) -> Bools:
        return (self.positions < 0) & (np.arange(len(self.widths)) >= self.n_forced)

    @cached_property
    def n_candidates(self) -> int:
        return int(self.is_candidate.sum())

    @cached_property
    def has_margins(self) -> bool:
        return bool(self.links.size)

    @cached_property
    def room(self) -> int:
        """How many candidate terms a model may hold."""
        if self.max_terms is None:
            return self.n_candidates
        return min(self.n_candidates, self.max_terms - int((self.positions[: self.n_forced] >= 0).sum()))

    @cached_property
    def n_models(self) -> int | None:
        """The number of allowed models; None for a web of margins too tangled to count."""
        if not self.has_margins and self.room == self.n_candidates:
            return 2**self.room
        if not self.has_margins:
            return sum(math.comb(self.n_candidates, size) for size in range(self.room + 1))
        return count_closed_sets(self.needs[np.ix_(self.is_candidate, self.is_candidate)], self.room)

    @cached_property
    def all_models(self) -> Bools:
        models = self.completed(np.zeros((1, len(self.widths)), bool))
        for block in np.flatnonzero(self.is_candidate):
            margins = self.needs[block] & self.is_candidate
            grown = models[models[:, margins].all(axis=1) & (self.term_counts(models) < self.room)]
            grown[:, block] = True
            models = np.concatenate([models, grown])
        return self.completed(models)

    def completed(self, models: Bools) -> Bools:
        """Models with the forced blocks in, and the shared blocks as their terms require."""
        models = models.copy()
        models[:, : self.n_forced] = True
        if self.has_margins:
            models[:, self.is_shared] = (models & self.is_candidate) @ self.needs[:, self.is_shared]
        return models

    def sizes(self, models: Bools) -> Ints:
        """Each model's p."""
        return models.dot(self.widths)

    def term_counts(self, models: Bools) -> Ints:
        return (models & self.is_candidate).sum(axis=-1)

    def terms(self, model: Bools) -> tuple[int, ...]:
        """The model's terms, as places in the formula."""
        return tuple(sorted(place for place in self.positions[model].tolist() if place >= 0))

    def by_term(self, models: Bools, n_terms: int) -> Bools:
        """The same models with one column for each of the formula's terms."""
        holds = np.zeros((len(models), n_terms), bool)
        holds[:, self.positions[self.positions >= 0]] = models[:, self.positions >= 0]
        return holds


def forced_columns(force_in: Any, names: list[str]) -> Bools:
    """A mask from the names or positions of plain columns."""
    forced = np.zeros(len(names), bool)
    is_one = isinstance(force_in, str) or not isinstance(force_in, Iterable)
    for item in () if force_in is None else [force_in] if is_one else force_in:
        if isinstance(item, (int, np.integer)) and not isinstance(item, bool) and 0 <= item < len(names):
            forced[item] = True
        elif isinstance(item, str) and item in names:
            forced[names.index(item)] = True
        else:
            hint = suggestion(str(item), names, "columns")
            raise GpError(
                f"force_in: {item!r} is not a column's name, or a position from 0 to {len(names) - 1}. {hint}"
            )
    return forced
