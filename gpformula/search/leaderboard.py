"""Fit and score candidate models, and keep the best."""

import math

import numpy as np

from gpformula.criteria.objective import Objective
from gpformula.linalg.arrays import Bools, Floats, Ints

TIE = 1e-10  # scores this close, relative to their size, differ by rounding alone


def tie_margin(score: float) -> float:
    return TIE * abs(score)


class Leaderboard:
    def __init__(self, objective: Objective, size: int) -> None:
        self.objective, self.size = objective, size
        self.n_fitted = 0
        self.cutoff = math.inf  # the score to beat for a place
        self.best_score = math.inf
        self._seen: set[bytes] = set()
        self._batches: list[tuple[Bools, Floats, Bools]] = []
        self._best: tuple[Bools, Floats]

    @property
    def best_model(self) -> Bools:
        return self._best[0]

    def offer(self, free_blocks: Bools) -> None:
        """Score those of these models, given without their forced blocks, that are new."""
        layout = self.objective.layout
        models = np.empty((len(free_blocks), len(layout.widths)), bool)
        models[:, layout.n_forced :] = free_blocks
        fresh = []
        for model in layout.completed(models):
            if (key := model.tobytes()) not in self._seen:
                self._seen.add(key)
                fresh.append(model)
        if fresh:
            self.add(np.array(fresh))

    def add(self, models: Bools) -> None:
        fits = self.objective.fit(models)
        scores = self.objective.score(models, fits.coordinates)
        self.n_fitted += len(models)
        self._batches.append((models, scores, fits.converged))
        best = scores.argmin()
        if scores[best] < self.best_score:
            self.best_score, self._best = float(scores[best]), (models[best], fits.coordinates[best])
        if self.n_fitted == self.size == 1:
            self.cutoff = self.best_score
        elif self.n_fitted >= self.size:
            models, scores, converged = self._merged()
            self.cutoff = (
                self.best_score if self.size == 1 else float(np.partition(scores, self.size - 1)[self.size - 1])
            )
            stays = scores <= self.cutoff + tie_margin(self.cutoff)
            self._batches = [(models[stays], scores[stays], converged[stays])]

    def _merged(self) -> tuple[Bools, Floats, Bools]:
        if len(self._batches) == 1:
            return self._batches[0]
        models, scores, converged = map(np.concatenate, zip(*self._batches, strict=True))
        return models, scores, converged

    def ranked(self) -> tuple[Bools, Floats, Bools, Floats]:
        """Models, scores and convergence, best first, and the winner's coordinates."""
        models, scores, converged = self._merged()
        if len(models) > 1:
            order = self._order(models, scores)[: self.size]
            models, converged = models[order], converged[order]
            scores = np.maximum.accumulate(scores[order])  # ties may be out of order by rounding
        model, coordinates = self._best
        if model.tobytes() != models[0].tobytes():
            coordinates = self.objective.fit(models[:1]).coordinates[0]
        return models, scores, converged, coordinates

    def _order(self, models: Bools, scores: Floats) -> Ints:
        """Ties go to the smaller model, then to the one with the earlier terms."""
        layout = self.objective.layout
        order = np.argsort(scores, kind="stable")
        steps = np.diff(scores[order]) > TIE * np.abs(scores[order[1:]])
        if steps.all():
            return order
        by_position = np.argsort(layout.positions, kind="stable")[(layout.positions < 0).sum() :]
        lacks = np.packbits(~models[order][:, by_position], axis=1).T
        return order[np.lexsort((*lacks[::-1], models[order] @ layout.widths, np.r_[0, np.cumsum(steps)]))]
