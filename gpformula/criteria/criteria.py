"""The criteria, each as a score for a fit and a least-squares bound that the search can use.

Whatever made a subset's fit, it lies in the span of the subset's columns, so its distance from the full fit
is at least that of the projection. A criterion tells the search how that bound turns into a score.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpformula.errors import GpError
from gpformula.estimators.fitting import Fitter
from gpformula.estimators.m_estimates import m_estimates
from gpformula.linalg.arrays import Bools, Floats, Ints, length
from gpformula.options import CONVEX_ESTIMATORS, Options, Penalty

LOG_CEILING = 1e6  # stands for "too many columns", as kernels prefer finite prices


class Prices(NamedTuple):
    """A model can reach the cutoff only if ss + floor[p] + t * term_price <= limit."""

    floor: Floats  # never decreases
    slopes: Floats  # floor[q] >= floor[p] + slopes[p] * (q - p)
    limit: float


class Criterion:
    """offset + ss + penalty[p] + t * term_price, where ss is the squared distance from a target.

    Scores leave out `offset`, which can be so large that it would swallow their differences.
    """

    offset = 0.0

    def __init__(
        self, fitter: Fitter, unit: float, penalty: Floats, term_price: float = 0.0, target: Floats | None = None
    ) -> None:
        """Distances are in `unit`s, from `target` or else from the full fit."""
        self.fitter, self.unit, self.penalty, self.term_price = fitter, unit, penalty, term_price
        self.layout = fitter.problem.layout
        self._centre = fitter.full.coordinates if target is None else target
        self._target = target
        self._anchor = fitter.anchor if target is None else None
        if length(self._centre) / 1e140 > unit:
            raise GpError("The response is too large for this scale: scores would overflow. Use scale='robust'.")

    def geometry(self) -> tuple[Floats, Floats]:
        """The columns (one a row, lower triangular) and the target, in coordinates where ss is Euclidean."""
        if self._anchor:
            return self._anchor.loadings, self._anchor.target / self.unit
        return self.fitter.problem.basis.loadings, self._centre / self.unit

    def score(self, models: Bools, coordinates: Floats) -> Floats:
        return self._lack_of_fit(coordinates) + self.price(models)

    def price(self, models: Bools) -> Floats:
        prices = self.penalty[models.dot(self.layout.widths)]
        return prices + self.term_price * self.layout.term_counts(models) if self.term_price else prices

    def bounds(self, models: Bools) -> Floats:
        """The scores that the models would have if their fits were projections of the target."""
        is_shared = self._target is None and models is self.layout.all_models
        return self.score(
            models, self.fitter.all_projections if is_shared else self.fitter.projections(models, self._target)
        )

    def _lack_of_fit(self, coordinates: Floats) -> Floats:
        gaps = (coordinates - self._centre) / self.unit
        if self._anchor:
            gaps = gaps @ self._anchor.factor
        return np.vecdot(gaps, gaps)

    def prices(self, cutoff: float) -> Prices:
        return Prices(*_minorants(self.penalty.tobytes()), cutoff)

    def lowest_score(self, bound: float, cutoff: float) -> float:
        """The least score of a model whose bound, under `prices(cutoff)`, is at least `bound`."""
        return max(bound, float(self.penalty.min()))


class Exact(Criterion):
    """When the full fit is exact there is no error to scale by: the smallest model with that fit wins."""

    def _lack_of_fit(self, coordinates: Floats) -> Floats:
        return np.floor(super()._lack_of_fit(coordinates))

    def prices(self, cutoff: float) -> Prices:
        return super().prices(cutoff + 1)

    def lowest_score(self, bound: float, cutoff: float) -> float:
        return super().lowest_score(bound - 1, cutoff)


class LogLikelihood(Criterion):
    """n log(RSS / n) + penalty[p]. In units of the full model's RSS / n, RSS is n + ss."""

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
        last = max(int((allowance >= 0).sum()) - 1, 0)  # concave up to here, so the chord lies below
        slopes = (floor[last] - floor).clip(0) / np.maximum(last - np.arange(len(floor)), 1)
        return Prices(floor, slopes, 0.0)

    def lowest_score(self, bound: float, cutoff: float) -> float:
        n = self.fitter.problem.n
        ss = (bound + self._allowance(cutoff)).clip(0) if cutoff < math.inf else 0.0
        return float((n * np.log1p(ss / n) + self.penalty).min())


class RobustLoss(Criterion):
    """weight * sum(rho(r / s)) + penalty[p], with r from the subset's fit and s from the full one.

    Least squares gives no bound on this, so every subset must be listed; see `_sift` in `search.py`.
    """

    def __init__(self, fitter: Fitter, weight: float, penalty: Floats) -> None:
        # In this unit the squared distance approximates the rise in the loss, which steers the first guesses.
        super().__init__(
            fitter, fitter.description.tau * math.sqrt(2 / (weight * fitter.description.optimism)), penalty
        )
        self.is_convex = fitter.estimator.name in CONVEX_ESTIMATORS
        self._weight = weight * fitter.problem.n
        self.offset = self._weight * fitter.description.mean_rho
        # Far out, rho is linear or flat: moving such a row in changes every model's sum by the same amount.
        reach = (
            math.inf if fitter.estimator.name == "ols" else 1e5 * max(fitter.problem.response.spread, fitter.full.scale)
        )
        self._resid = fitter.full.resid.clip(-reach, reach)
        self._least = self._mean_rho(self._resid)

    def _mean_rho(self, resid: Floats) -> float:
        return self.fitter.estimator.describe(resid, self.fitter.full.scale, 0).mean_rho

    def _lack_of_fit(self, coordinates: Floats) -> Floats:
        vectors = self.fitter.problem.basis.vectors
        means = [self._mean_rho(self._resid + gap @ vectors) for gap in self._centre - coordinates]
        return self._weight * (np.array(means) - self._least)

    def least_lack_of_fit(self, model: Bools) -> float:
        """What no model inside this one can beat: the least loss at the full fit's scale, if that is convex."""
        fitter = self.fitter
        if not self.is_convex:
            return -self.offset
        columns = fitter.problem.columns(model[None])
        start = fitter.projections(model[None])
        fit = m_estimates(
            fitter.problem.basis, fitter.problem.response, fitter.estimator, columns, start, fitter.full.scale
        )
        return (
            float(self._lack_of_fit(fit.coordinates)[0]) - 1e-9 * self._weight * self._least
            if fit.converged[0]
            else 0.0
        )

    def lowest_score(self, bound: float, cutoff: float) -> float:
        return max(bound, float(self.penalty.min()) - (0.0 if self.is_convex else self.offset))


def make_criterion(options: Options, fitter: Fitter) -> Criterion:
    problem = fitter.problem
    n, k = problem.n, problem.k
    sizes = np.arange(k + 1.0)
    if fitter.full.scale == 0:
        return Exact(fitter, problem.response.exact_unit(fitter.full.coordinates), sizes)
    if options.criterion in ("aic", "bic"):
        unit = fitter.full.scale * math.sqrt((n - k) / n)
        criterion = LogLikelihood(fitter, unit, sizes * (2 if options.criterion == "aic" else math.log(n)))
        criterion.offset = 2 * n * math.log(unit)
        return criterion
    if options.criterion == "cp":
        return Criterion(fitter, fitter.full.scale, 2 * sizes - k)
    if options.criterion == "rfpe":
        return RobustLoss(fitter, 1.0, fitter.description.optimism * sizes)
    if options.criterion == "rbic":
        return RobustLoss(fitter, 2 / fitter.description.optimism, math.log(n) * sizes)

    if options.scale == "robust":
        unit = fitter.description.tau
    else:
        unit = math.sqrt(n) if options.scale == "paper" else float(options.scale)
    term_price = math.log(max(problem.layout.n_candidates, 1)) if options.penalty == "p3" else 0.0
    smallest = int(problem.layout.starts[problem.layout.n_forced])
    return Criterion(fitter, unit, _size_penalty(options.penalty, n, k, smallest), term_price)


def _size_penalty(penalty: Penalty, n: int, k: int, smallest: int) -> Floats:
    sizes = np.arange(k + 1.0)
    if callable(penalty):
        values = []
        for p in range(smallest, k + 1):
            try:
                values.append(float(penalty(n, p, k)))
            except Exception as error:
                raise GpError(f"penalty({n}, {p}, {k}) failed: {error}. It must be a function f(n, p, k).") from error
            if not math.isfinite(values[-1]):
                raise GpError(
                    f"penalty({n}, {p}, {k}) returned {values[-1]}. It must return a finite number for every "
                    "size; to cap the size, use max_terms."
                )
        return np.array(values[:1] * smallest + values)
    if penalty == "p1":
        return 2 * sizes - k
    return sizes * (math.log(n) if isinstance(penalty, str) else float(penalty))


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
