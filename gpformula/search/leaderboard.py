"""Fit and score candidate models, and keep the best."""

import math
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

import numpy as np

from gpformula.criteria.objective import Objective
from gpformula.linalg.arrays import Bools, Floats, Ints

TIE = 1e-10  # Scores this close, relative to their size, differ by rounding alone.
BATCH_CELLS = 2_000_000  # Rows times columns fitted between looks at the clock.
FEWEST_FITTED = 5  # A default table is fitted whole, however little time there is.


def tie_margin(score: float) -> float:
    return TIE * abs(score)


class Entries(NamedTuple):
    models: Bools
    scores: Floats
    converged: Bools

    def take(self, chosen: Bools | Ints) -> "Entries":
        return Entries(self.models[chosen], self.scores[chosen], self.converged[chosen])


class Leaderboard:
    """The best `size` models, of those that score no more than `within` above the best."""

    def __init__(self, objective: Objective, size: int, within: float = math.inf) -> None:
        self.objective, self.size, self.within = objective, size, within
        self.batch = max(2, BATCH_CELLS // objective.fit_cost)  # Models to fit between looks at the clock.
        self.n_fitted = 0
        self.best_score = math.inf
        self.best_model: Bools
        self._best_coordinates: Floats
        self._last_place = math.inf
        self._seen: set[bytes] = set()
        self._batches: list[Entries] = []
        self._n_unsorted = 0

    @property
    def cutoff(self) -> float:
        """The score to beat for a place."""
        return min(self._last_place, self.best_score + self.within)

    def offer(self, models: Bools, deadline: float = math.inf) -> None:
        """Score those of these models that are new. They first lose any idle terms."""
        layout = self.objective.layout
        models = layout.completed(models)
        while layout.aliases and (idle := layout.idle_terms(models)).any():
            models = layout.completed(models & ~(idle & (idle[:, ::-1].cumsum(axis=1)[:, ::-1] == 1)))
        models, step = self._unseen(models), max(self.batch, FEWEST_FITTED)
        for start in range(0, len(models), step):
            if start and monotonic() > deadline:
                self._seen.difference_update(model.tobytes() for model in models[start:])
                return
            self.add(models[start : start + step])

    def _unseen(self, models: Bools) -> Bools:
        fresh = []
        for at in range(len(models)):
            if (key := models[at].tobytes()) not in self._seen:
                self._seen.add(key)
                fresh.append(at)
        return models if len(fresh) == len(models) else models[fresh]

    def add(self, models: Bools) -> None:
        """Score models that are known to be allowed and new."""
        fits = self.objective.fit(models)
        scores = self.objective.score(models, fits.coordinates)
        self.n_fitted += len(models)
        best = scores.argmin()
        if scores[best] < self.best_score:
            self.best_score, self.best_model = float(scores[best]), models[best]
            self._best_coordinates = fits.coordinates[best]
        self._batches.append(Entries(models, scores, fits.converged))
        self._n_unsorted += len(models)
        if self.size == 1:
            self._last_place = self.best_score
        if self.n_fitted > 1 and self._n_unsorted > self.size // 16:  # A long table is not sorted for every batch.
            self.update_cutoff()

    def update_cutoff(self) -> None:
        if not self._batches:
            return
        entries = self._merged()
        if len(entries.scores) >= self.size:
            self._last_place = float(np.partition(entries.scores, self.size - 1)[self.size - 1])
        if self.cutoff < math.inf:
            entries = entries.take(entries.scores <= self.cutoff + tie_margin(self.cutoff))
        self._batches, self._n_unsorted = [entries], 0

    def _merged(self) -> Entries:
        if len(self._batches) == 1:
            return self._batches[0]
        return Entries(*map(np.concatenate, zip(*self._batches, strict=True)))

    def add_twins(self, twins: Callable[[Bools], list[Bools]], deadline: float) -> bool:
        """Enter the models that have the same fit as one in the table. False if time ran out first."""
        expanded: set[bytes] = set()
        while self._batches:
            entries = self.ranked()
            waiting = [at for at, model in enumerate(entries.models) if model.tobytes() not in expanded]
            for at in waiting:
                if len(expanded) >= FEWEST_FITTED and monotonic() > deadline:
                    return False
                expanded.add(entries.models[at].tobytes())
                found = self._unseen(np.array(twins(entries.models[at]), bool).reshape(-1, entries.models.shape[1]))
                self._batches.append(entries.take(np.full(len(found), at))._replace(models=found))
                self._n_unsorted += len(found)
            if not waiting:
                break
        return True

    def ranked(self) -> Entries:
        """The table, best first."""
        if self._n_unsorted and (len(self._batches) > 1 or self.within < math.inf):
            self.update_cutoff()
        entries = self._merged()
        if len(entries.scores) == 1:
            return entries
        entries = entries.take(self._order(entries.models, entries.scores)[: self.size])
        return entries._replace(scores=np.maximum.accumulate(entries.scores))  # Ties may be out of order by rounding.

    def coordinates(self, model: Bools) -> Floats:
        """Of the fit of a model that ties for the best."""
        if model.tobytes() == self.best_model.tobytes():
            return self._best_coordinates
        return self.objective.fit(model[None]).coordinates[0]

    def _order(self, models: Bools, scores: Floats) -> Ints:
        """Ties go to the smaller model, and then to the terms whose names sort first.

        So no fit depends on the order of the formula. That order decides only between models with the same span.
        """
        layout = self.objective.layout
        order = np.argsort(scores, kind="stable")
        steps = np.diff(scores[order]) > TIE * np.abs(scores[order[1:]])
        if steps.all():
            return order
        is_tied = np.r_[False, ~steps] | np.r_[~steps, False]
        tied, terms = models[order[is_tied]], np.flatnonzero(layout.positions >= 0).tolist()
        by_name = sorted(terms, key=lambda block: sorted(layout.names[block].split(":")))
        by_position = sorted(terms, key=lambda block: layout.positions[block])
        holds = np.concatenate([layout.spanned(tied)[:, by_name], tied[:, by_position]], axis=1)
        keys = *np.packbits(~holds, axis=1).T[::-1], layout.sizes(tied), np.r_[0, np.cumsum(steps)][is_tied]
        order[is_tied] = order[is_tied][np.lexsort(keys)]
        return order
