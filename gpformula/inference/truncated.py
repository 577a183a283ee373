"""An estimate that follows Student's t, but is seen only when it falls in a union of intervals.

Its p-value is a tail's share of the probability in those intervals, kept between two limits. It is never below the
plain one, so allowing for the selection never adds confidence. And it is never above what the term's own chance of
selection justifies: among the samples that select a term, an error is at most 1 / chance times as common as among
all. Without that ceiling, a close call between other terms could give the strongest term an endless interval.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from gpformula.linalg.arrays import Floats

CAUTION = 4.0  # The ceiling errs this many times less often than the level allows, so it makes 5% at worst 6.25%.
HALVINGS = 44  # A bisection then has about twelve digits.
_HALVES = np.array([[-np.inf, 0.0], [0.0, np.inf]])[..., None]  # The limits of what is below an estimate, and above it.


@dataclass(frozen=True)
class Truncation:
    """Everything is in standard errors. Each estimate has a row of intervals, measured from itself."""

    statistics: Floats
    df: float
    starts: Floats
    ends: Floats
    thresholds: Floats  # A term is selected when its statistic is about this far from 0.

    @cached_property
    def _halves(self) -> list[Floats]:
        """The starts and the ends, each of shape (estimates, halves, intervals)."""
        return [edges[:, None].clip(*_HALVES) for edges in (self.starts, self.ends)]

    def pvalues(self, distances: Floats) -> Floats:
        """Two-sided, for each mean being so far below its estimate."""
        means, plain = self.statistics - distances, 2 * stdtr(self.df, -np.abs(distances))
        chances = stdtr(self.df, means - self.thresholds) + stdtr(self.df, -means - self.thresholds)
        ceiling = np.minimum(CAUTION * plain / chances, 1.0)
        return np.maximum(np.fmin(2 * self._far_tail(distances), ceiling), plain)

    def _far_tail(self, distances: Floats) -> Floats:
        """The share of the probability beyond each estimate. It is NaN only where the ceiling has underflowed too."""
        starts, ends = (edges + distances[..., None, None] for edges in self._halves)
        mirror = np.where(starts > 0, -1.0, 1.0)  # In the lower tail, the probabilities keep their digits.
        masses = np.where(starts < ends, stdtr(self.df, mirror * ends) - stdtr(self.df, mirror * starts), 0.0)
        totals = np.abs(masses).sum(axis=-1)
        with np.errstate(invalid="ignore"):
            return np.where(distances > 0, totals[..., 1], totals[..., 0]) / totals.sum(axis=-1)

    def margins(self, alpha: float) -> Floats:
        """The lower limits less the estimates, and the upper ones."""
        side = np.array([[1.0], [-1.0]])
        near = np.full((2, len(self.statistics)), -stdtrit(self.df, alpha / 2))
        far = -stdtrit(self.df, alpha / 2 * stdtr(self.df, -self.thresholds) / CAUTION)
        # With t's heavy tails the p-value need not fall all the way out. Trying the mean 0 first makes sure that the
        # interval holds 0 just when the test accepts it.
        zero = side * self.statistics
        middle = np.where((near < zero) & (zero < far), zero, np.sqrt(near) * np.sqrt(far))
        for _ in range(HALVINGS):
            is_beyond = self.pvalues(side * middle) < alpha
            near, far = np.where(is_beyond, near, middle), np.where(is_beyond, middle, far)
            middle = np.sqrt(near) * np.sqrt(far)  # With few degrees of freedom they are orders of magnitude apart.
        return -side * middle
