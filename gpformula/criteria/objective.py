"""A criterion applied to one problem: a score for each fit, and a least-squares bound that the search can use.

Whatever made a subset's fit, it lies in the span of the subset's columns, so its distance from the full fit
is at least that of the projection. A criterion tells the search how that bound turns into a score.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpformula.errors import GpError
from gpformula.estimators.fitting import Fitter
from gpformula.estimators.kernels import Fits
from gpformula.estimators.losses import finished
from gpformula.estimators.m_estimates import Job
from gpformula.estimators.metric import Metric
from gpformula.linalg.arrays import Bools, Floats, Ints, length

LOG_CEILING = 1e6  # stands for "too many columns", as kernels prefer finite prices


class Prices(NamedTuple):
    """A model can reach the cutoff only if ss + floor[p] + t * term_price <= limit."""

    floor: Floats  # never decreases
    slopes: Floats  # floor[q] >= floor[p] + slopes[p] * (q - p)
    limit: float


class Objective:
    """constant + ss + penalty[p] + t * term_price, where ss is a fit's squared distance from a target.

    Scores leave out `constant`, which can be so large that it would swallow their differences.
    """

    constant = 0.0

    def __init__(
        self,
        fitter: Fitter,
        unit: float,
        penalty: Floats,
        term_price: float = 0.0,
        *,
        metric: Metric | None = None,
        target: Floats | None = None,
    ) -> None:
        """Distances are in `unit`s. By default they are from the full fit, in the fitter's own metric."""
        self.fitter, self.unit, self.penalty, self.term_price = fitter, unit, penalty, term_price
        self.layout = fitter.problem.layout
        self.metric = metric or fitter.metric
        self.target = fitter.full.coordinates if target is None else target
        if length(self.target) / 1e140 > unit:
            raise GpError("The response is too large for this scale: scores would overflow. Use scale='robust'.")

    @property
    def fit_cost(self) -> int:
        """About how many cells one call of `fit` reads for each model."""
        problem = self.fitter.problem
        return (1 if self.fitter.backend == "numba" else 100) * (problem.n + 50) * (problem.k + 1)

    def geometry(self) -> tuple[Floats, Floats]:
        """The columns, one a row like the loadings, and the target, in coordinates where ss is Euclidean."""
        return self.metric.flatten(self.fitter.problem.basis.loadings), self.metric.flatten(self.target) / self.unit

    def projections(self, models: Bools) -> Floats:
        """Each model's nearest fit to the target."""
        problem = self.fitter.problem
        return self.metric.nearest(problem.basis.loadings, problem.columns(models), self.target)

    def fit(self, models: Bools) -> Fits:
        """The fits that `score` takes."""
        return self.fitter.fit(models)

    def score(self, models: Bools, coordinates: Floats) -> Floats:
        return self._lack_of_fit(coordinates) + self.price(models)

    def sizes(self, models: Bools) -> Ints:
        """Each model's p, with the levels of an absorbed factor."""
        return self.layout.sizes(models) + self.fitter.problem.n_absorbed

    def price(self, models: Bools) -> Floats:
        prices = self.penalty[self.layout.sizes(models)]
        return prices + self.term_price * self.layout.term_counts(models) if self.term_price else prices

    def bounds(self, models: Bools) -> Floats:
        """The scores that the models would have if their fits were projections of the target."""
        return self.score(models, self.projections(models))

    def _lack_of_fit(self, coordinates: Floats) -> Floats:
        gaps = self.metric.flatten((coordinates - self.target) / self.unit)
        return np.vecdot(gaps, gaps)

    def prices(self, cutoff: float) -> Prices:
        return Prices(*_minorants(self.penalty.tobytes()), cutoff)

    def lowest_score(self, bound: float, cutoff: float) -> float:
        """The least score of a model whose bound, under `prices(cutoff)`, is at least `bound`."""
        return max(bound, float(self.penalty.min()))


class Wald(Objective):
    """ss is the Wald statistic of the columns that a model drops. The bound is then the score, and needs no fit."""

    @property
    def fit_cost(self) -> int:
        return (self.fitter.problem.k + 10) ** 2

    def fit(self, models: Bools) -> Fits:
        return finished(self.projections(models))


class Exact(Objective):
    """When the full fit is exact there is no error to scale by: the smallest model with that fit wins."""

    def _lack_of_fit(self, coordinates: Floats) -> Floats:
        return np.floor(super()._lack_of_fit(coordinates))

    def prices(self, cutoff: float) -> Prices:
        return super().prices(cutoff + 1)

    def lowest_score(self, bound: float, cutoff: float) -> float:
        return super().lowest_score(bound - 1, cutoff)


class LogLikelihood(Objective):
    """n log(RSS / n) + penalty[p]. In units of the full model's RSS / n, RSS is n + ss."""

    def __init__(self, fitter: Fitter, penalty: Floats) -> None:
        """The penalty must rise with p."""
        n, k = fitter.problem.n, fitter.problem.p
        super().__init__(fitter, fitter.full.scale * math.sqrt((n - k) / n), penalty)
        self.constant = 2 * n * math.log(self.unit)

    def _lack_of_fit(self, coordinates: Floats) -> Floats:
        n = self.fitter.problem.n
        return n * np.log1p(super()._lack_of_fit(coordinates) / n)

    def _allowance(self, cutoff: float) -> Floats:
        """The largest ss with which a model of each size reaches the cutoff."""
        n = self.fitter.problem.n
        return n * np.expm1(np.minimum((cutoff - self.penalty) / n, 300))

    def prices(self, cutoff: float) -> Prices:
        if cutoff == math.inf:  # these only steer the first guesses
            return super().prices(cutoff)
        allowance = self._allowance(cutoff)
        floor = np.where(allowance >= 0, -allowance, LOG_CEILING + allowance[0] * np.arange(len(allowance)))
        last = max(int((allowance >= 0).sum()) - 1, 0)  # Up to here it is concave in the penalty, so above its chord.
        chords = (floor[last] - floor).clip(0) / np.maximum(self.penalty[last] - self.penalty, 1e-300)
        slopes = chords * _minorants(self.penalty.tobytes())[1]
        return Prices(floor, slopes, 0.0)

    def lowest_score(self, bound: float, cutoff: float) -> float:
        n = self.fitter.problem.n
        ss = (bound + self._allowance(cutoff)).clip(0) if cutoff < math.inf else 0.0
        return float((n * np.log1p(ss / n) + self.penalty).min())


class RobustLoss(Objective):
    """weight * sum(rho(r / s)) + penalty[p], with r from the subset's fit and s from the full one.

    Least squares gives no bound on this, so every subset must be listed; see `_sift` in `search.py`.
    """

    def __init__(self, fitter: Fitter, weight: float, penalty: Floats) -> None:
        # In this unit the squared distance approximates the rise in the loss, which steers the first guesses.
        super().__init__(
            fitter, fitter.description.tau * math.sqrt(2 / (weight * fitter.description.optimism)), penalty
        )
        self.is_convex = fitter.estimator.loss.is_convex
        self._weight = weight * fitter.problem.n
        self.constant = self._weight * fitter.description.mean_rho
        # Far out, rho is linear or flat: moving such a row in changes every model's sum by the same amount.
        reach = 1e5 * max(fitter.problem.response.spread, fitter.full.scale) if fitter.estimator.is_robust else math.inf
        self._resid = fitter.full.resid.clip(-reach, reach)
        self._least = self._mean_rho(self._resid)

    def _mean_rho(self, resid: Floats) -> float:
        return self.fitter.estimator.loss.describe(resid, self.fitter.full.scale, 0).mean_rho

    def _lack_of_fit(self, coordinates: Floats) -> Floats:
        vectors = self.fitter.problem.basis.vectors
        means = [self._mean_rho(self._resid + gap @ vectors) for gap in self.target - coordinates]
        return self._weight * (np.array(means) - self._least)

    def least_lack_of_fit(self, model: Bools) -> float:
        """What no model inside this one can beat: the least loss at the full fit's scale, if that is convex."""
        fitter = self.fitter
        if not self.is_convex:
            return -self.constant
        masks = fitter.problem.columns(model[None])
        fit = fitter.estimator.fit(Job(fitter.problem, masks, self.projections(model[None]), fitter.full.scale))
        return (
            float(self._lack_of_fit(fit.coordinates)[0]) - 1e-9 * self._weight * self._least
            if fit.converged[0]
            else 0.0
        )

    def lowest_score(self, bound: float, cutoff: float) -> float:
        return max(bound, float(self.penalty.min()) - (0.0 if self.is_convex else self.constant))


@lru_cache(maxsize=16)
def _minorants(table: bytes) -> tuple[Floats, Floats]:
    """A monotone floor under any penalty, and the steepest line under that floor from each size."""
    floor = np.minimum.accumulate(np.frombuffer(table)[::-1])[::-1].copy()
    steps = np.diff(floor)
    if (np.diff(steps) >= -1e-12 * np.abs(floor).max()).all():  # convex, as every named penalty is
        return floor, np.r_[np.minimum.accumulate(steps[::-1])[::-1], 0.0]
    ahead: Ints = np.arange(1, len(floor))
    return floor, np.array(
        [((floor[p + 1 :] - floor[p]) / ahead[: len(steps) - p]).min() for p in range(len(steps))] + [0.0]
    )
