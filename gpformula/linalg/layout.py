"""Which columns enter a model together, and which models are allowed.

The search sees blocks of adjacent columns. Most blocks are terms. The others are the intercept, which is
forced, and directions that several terms share although none is a margin of the others (the constant in
`0 + f + g`); a model holds such a shared block exactly when it holds a term that needs it. A model is a
boolean mask over blocks, and its span is always the span of its blocks' columns. Blocks may be aliased, as a
total is with its parts. A model's p is then its rank, and it may hold no term that it could drop for nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpformula.errors import GpError, listing, suggestion
from gpformula.linalg.aliases import Aliases
from gpformula.linalg.arrays import Bools, Ints
from gpformula.linalg.counting import count_by_size, count_closed_sets, list_closed_sets
from gpformula.linalg.rules import Rules, renumbered, transitive

MOST_COUNTED = 4096  # Aliased models are counted by listing them, which must not slow a small selection.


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
    aliases: Aliases | None = None
    rules: Rules | None = None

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
        """Order blocks for the search, and complete their links. Also returns each new block's old index."""
        forced, links = forced.copy(), transitive(links)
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

    def with_aliases(self, aliases: Aliases | None) -> Layout:
        """The layout that knows these relations among its columns."""
        return self if aliases is self.aliases else replace(self, aliases=aliases)

    def keeping(self, columns: Bools) -> Layout:
        """The layout of some columns only, with no aliases known. A block that loses all its columns goes."""
        widths = np.bincount(self.owners[columns], minlength=len(self.widths))
        stays = widths > 0
        return replace(
            self,
            names=tuple(name for name, kept in zip(self.names, stays, strict=True) if kept),
            widths=widths[stays],
            positions=self.positions[stays],
            links=renumbered(self.links, stays),
            n_forced=int(stays[: self.n_forced].sum()),
            aliases=None,
            rules=self.rules and self.rules.keeping(stays),
        )

    def with_rules(
        self, never_together: Iterable[Iterable[int]] = (), only_with: Mapping[int, Iterable[int]] | None = None
    ) -> Layout:
        """The layout under these rules alone. Terms are places in the formula; those that it lacks are ignored.

        A model has at most one term of each group in `never_together`. It has a key of `only_with` only if it
        has all that key's terms.
        """
        blocks = {place: block for block, place in enumerate(self.positions.tolist()) if place >= 0}

        def known(places: Iterable[int]) -> list[int]:
            return sorted({blocks[place] for place in places if place in blocks})

        groups = [group for group in map(known, never_together) if len(group) > 1]
        ties = [
            (key, other)
            for term, others in (only_with or {}).items()
            for key in known([term])
            for other in known(others)
        ]
        if not (groups or ties):
            return replace(self, rules=None) if self.rules else self
        pairs = np.concatenate([self.links, np.array(ties, np.intp).reshape(-1, 2).T], axis=1)
        rules = Rules.derive(pairs, groups, np.arange(len(self.widths)) < self.n_forced)
        for group in groups:
            if len(held := [self.names[block] for block in group if rules.required[block]]) > 1:
                raise GpError(
                    f"never_together keeps {listing(held)} apart, but every model must hold them, through force_in, "
                    "a forced term's margins or only_with. Drop one of those rules."
                )
        held = [self.names[block] for block in np.flatnonzero(rules.required & (self.positions >= 0))]
        if self.max_terms is not None and len(held) > self.max_terms:
            raise GpError(
                f"max_terms={self.max_terms} leaves no room for the forced terms and those that only_with ties to "
                f"them ({listing(held)}). Raise max_terms to {len(held)} or more."
            )
        return replace(self, rules=rules)

    def _matrix(self, pairs: Ints | None) -> Bools:
        """A wide design has too many blocks to ask for one of these."""
        matrix = np.zeros((len(self.widths),) * 2, bool)
        if pairs is not None:
            matrix[pairs[0], pairs[1]] = True
        return matrix

    @cached_property
    def margins(self) -> Bools:
        """margins[i, j]: block j is a margin of block i, or a shared part of it."""
        return self._matrix(self.links)

    @cached_property
    def needs(self) -> Bools:
        """needs[i, j]: a model with block i holds block j, as a margin or by a rule."""
        return self._matrix(self.rules.ties) if self.rules else self.margins

    @cached_property
    def clashes(self) -> Bools:
        """clashes[i, j]: no model holds both blocks."""
        return self._matrix(self.rules.clashes if self.rules else None)

    @cached_property
    def required(self) -> Bools:
        """The blocks that every model holds, which are the smallest model."""
        return self.rules.required if self.rules else np.arange(len(self.widths)) < self.n_forced

    @cached_property
    def is_open(self) -> Bools:
        """The blocks that a model may hold or lack."""
        return ~(self.required | self.rules.banned) if self.rules else ~self.required

    @cached_property
    def owners(self) -> Ints:
        """Each column's block."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    @cached_property
    def starts(self) -> Ints:
        return np.concatenate(([0], self.widths)).cumsum()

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

    def _choices(self) -> tuple[Bools, tuple[Bools, int, Bools]]:
        """The terms that are open to choice, and their needs, room and clashes."""
        terms = self.is_open & self.is_candidate
        room = self.room - int(self.term_counts(self.required))
        return terms, (self.needs[terms][:, terms], room, self.clashes[terms][:, terms])

    @cached_property
    def n_subsets(self) -> int | None:
        """How many subsets a listing goes through: `n_models`, and any that aliases rule out. None if too tangled."""
        if self.has_margins or self.rules:
            return count_closed_sets(*self._choices()[1])
        if self.room == self.n_candidates:
            return 2**self.room
        return sum(math.comb(self.n_candidates, size) for size in range(self.room + 1))

    @cached_property
    def n_models(self) -> int | None:
        """The number of allowed models; None if margins, rules or aliases are too tangled to count them."""
        if self.aliases is None:
            return self.n_subsets
        return len(self.all_models) if (self.n_subsets or math.inf) <= MOST_COUNTED else None

    def possible_term_counts(self) -> list[int]:
        """Every number of candidate terms that a model can have, and perhaps a few that none has."""
        fewest, most = int(self.term_counts(self.required)), self.room
        if self.aliases:  # Each term adds a column, unless it is there only because another needs it.
            columns = self.sizes(np.ones(len(self.widths), bool)) - self.sizes(self.required)
            most = min(most, fewest + int(columns + (self.is_replaceable & self.needs.any(axis=0)).sum()))
        counts = count_by_size(*self._choices()[1]) if self.rules else None
        return [count for count in range(fewest, most + 1) if counts is None or counts[count - fewest]]

    def batches(self) -> Iterator[Bools]:
        """Every allowed model, some at a time."""
        terms, choices = self._choices()
        for sets in list_closed_sets(*choices):
            models = np.zeros((len(sets), len(terms)), bool)
            models[:, terms] = sets
            models = self.completed(models)
            yield models[~self.idle_terms(models).any(axis=1)] if self.aliases else models

    @cached_property
    def all_models(self) -> Bools:
        if self.has_margins or self.rules or self.aliases or self.room < len(self.widths) - self.n_forced:
            return np.concatenate(list(self.batches()))
        models = np.ones((2**self.room, len(self.widths)), bool)
        models[:, self.n_forced :] = np.arange(len(models))[:, None] >> np.arange(self.room) & 1
        return models

    def completed(self, models: Bools) -> Bools:
        """Models with the required blocks in, and the shared blocks as their terms require."""
        models = models | self.required
        if self.has_margins and self.is_shared.any():
            models[..., self.is_shared] = (models & self.is_candidate) @ self.margins[:, self.is_shared]
        return models

    def allows(self, models: Bools) -> Bools:
        """Which masks are candidates: they respect margins, `max_terms` and the rules, and have no idle term."""
        allowed = (models == self.completed(models)).all(axis=-1) & (self.term_counts(models) <= self.room)
        allowed &= (models[..., self.links[0]] <= models[..., self.links[1]]).all(axis=-1)
        if self.rules:
            allowed &= self.rules.allow(models)
        return allowed & ~self.idle_terms(models).any(axis=-1) if self.aliases else allowed

    @cached_property
    def is_replaceable(self) -> Bools:
        """The blocks of which every column takes part in an alias. Only these can lie in the span of others."""
        aliased = self.owners[self.aliases.columns] if self.aliases else np.empty(0, np.intp)
        return np.bincount(aliased, minlength=len(self.widths)) == self.widths

    def idle_terms(self, models: Bools) -> Bools:
        """The terms that a model could drop, one at a time, and keep its span."""
        rows = models.reshape(-1, len(self.widths))
        sizes = self.sizes(rows)
        suspects = rows & (self.is_replaceable & self.is_candidate & ~self.required)
        suspects &= (sizes < rows.dot(self.widths))[:, None]
        at, blocks = np.nonzero(suspects)
        smaller = rows[at]
        smaller[np.arange(len(at)), blocks] = False
        is_idle = self.sizes(self.completed(smaller)) == sizes[at]
        if self.has_margins or self.rules:
            is_idle &= ~(smaller & self.needs.T[blocks]).any(axis=1)
        suspects[at, blocks] = is_idle
        return suspects.reshape(models.shape)

    def spanned(self, models: Bools) -> Bools:
        """The blocks that lie in each model's span. Two models have the same span just if they agree in these."""
        spanned = models.copy()
        at, blocks = np.nonzero(~models & self.is_replaceable)
        larger = models[at]
        larger[np.arange(len(at)), blocks] = True
        spanned[at, blocks] = self.sizes(larger) == self.sizes(models)[at]
        return spanned

    def neighbours(self, model: Bools) -> Bools:
        """The allowed models within one drop, addition or swap, each with the terms that it takes along."""
        brings = self.needs | np.eye(len(model), dtype=bool)
        terms = self.is_open & self.is_candidate
        smaller = np.concatenate([model[None], model & ~brings.T[terms & model]])
        additions = np.concatenate([np.zeros_like(model)[None], brings[terms & ~model]])
        models = self.completed((smaller[:, None] | additions).reshape(-1, len(model))[1:])
        if self.has_margins or self.rules:  # Different moves may then end in one model.
            models = models[np.sort(np.unique(np.packbits(models, axis=1), axis=0, return_index=True)[1])]
        return models[self.allows(models) & (models != model).any(axis=1)]

    def interchangeable(self, model: Bools) -> dict[int, tuple[int, ...]]:
        """For each outside term that could replace a chosen one and leave the fit the same, those chosen terms.

        Terms are places in the formula.
        """
        chosen = np.flatnonzero(model & self.is_candidate & ~self.required)
        found = {}
        for outsider in np.flatnonzero(self.spanned(model[None])[0] & ~model & self.is_candidate):
            swapped = np.repeat(model[None], len(chosen), axis=0)
            swapped[:, outsider], swapped[np.arange(len(chosen)), chosen] = True, False
            swapped = self.completed(swapped)
            is_same = (self.sizes(swapped) == self.sizes(model)) & (self.sizes(swapped | model) == self.sizes(model))
            if len(places := self.positions[chosen[is_same & self.allows(swapped)]]):
                found[int(self.positions[outsider])] = tuple(sorted(places.tolist()))
        return dict(sorted(found.items()))

    def independent_columns(self, models: Bools) -> Bools:
        """Each model's columns, less those that its earlier columns explain."""
        columns = models.take(self.owners, axis=-1)
        return columns & ~self.aliases.redundant(columns) if self.aliases else columns

    def sizes(self, models: Bools) -> Ints:
        """Each model's p, which is its rank."""
        return self.independent_columns(models).sum(axis=-1) if self.aliases else models.dot(self.widths)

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
