"""The predictors as variables, and how far out each row is among them.

Squares, splines and dummies would make ordinary rows look remote, and would make the answer depend on how terms
are coded. So farness, and the test for unequal variances, look at the variables themselves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpformula.estimators.kernels import score
from gpformula.linalg.arrays import Bools, Floats, Ints, premultiply

FAR = 3.5  # About one normal value in 2,000 is beyond this many MADs.
FARTHEST = 1e6  # Scores stop here, so that their squares are safe.
MOST_TIED = 0.25  # A variable with this share of its rows at the median is discrete, and hides no cluster.
START_CELLS = 4_000  # Rows times starts in the search for a cluster. Small data needs every row as a start.
LEAST_STARTS = 3  # In large data the overall skewness alone points to a cluster.
N_TURNS = 4  # Its power iteration converges cubically or not at all.


@dataclass(frozen=True)
class Predictors:
    numeric: Floats | Sequence[Floats]  # Each has a value for every row.
    factors: Sequence[Ints] = ()

    def on_rows(self, rows: Ints) -> Predictors:
        numeric = self.numeric
        taken = numeric.take(rows, axis=1) if isinstance(numeric, np.ndarray) else [one[rows] for one in numeric]
        return Predictors(taken, [codes[rows] for codes in self.factors])

    @cached_property
    def _standardised(self) -> tuple[Floats, Bools]:
        return robust_scores(self.numeric)

    @property
    def scores(self) -> Floats:
        """(variables, n): each value's distance from its variable's median, in MADs."""
        return self._standardised[0]

    def farness(self) -> Floats:
        """Each row's largest score, on a variable or on a combination of them that has outliers of its own."""
        scores, is_continuous = self._standardised
        farness = np.maximum(scores.max(axis=0), -scores.min(axis=0))
        central = farness <= FAR
        q, n = int(is_continuous.sum()), int(central.sum())
        if q > 1 and n > 2 * q:
            some = (scores if is_continuous.all() else scores[is_continuous]).compress(central, axis=1)
            hidden = np.abs(robust_scores(_suspicious_combinations(some))[0]).max(axis=0)
            farness[central] = np.maximum(farness[central], hidden)
        return farness


def robust_scores(variables: Floats | Sequence[Floats]) -> tuple[Floats, Bools]:
    """Each value's distance from its variable's median in MADs, in single precision; and which are continuous."""
    n = len(variables[0])
    scores, scratch = np.empty((len(variables), n), np.float32), np.empty((2, n))
    n_tied = [
        score(
            values if values.flags.carray and values.dtype == float else np.array(values, float), FARTHEST, out, scratch
        )
        for values, out in zip(variables, scores, strict=True)
    ]
    return scores, np.array(n_tied) < max(MOST_TIED * n, 2)


def _suspicious_combinations(scores: Floats) -> Floats:
    """Combinations of the variables in which a cluster that is odd only in its correlations would stand out.

    After whitening, such a cluster makes one direction skewed. The power iteration on third moments finds it, from
    the rows that are farthest out and from the overall skewness.
    """
    scores = (
        scores.astype(float) if scores.shape[1] < START_CELLS else scores
    )  # Few rows give ties and exact relations.
    scores -= scores.mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(scores @ scores.T)
    varies = spreads > 1e-5 * spreads[-1]
    premultiply((axes / np.sqrt(np.where(varies, spreads, np.inf))).T, scores)
    white = scores
    squares = np.einsum("ij,ij->j", white, white)
    # The choice is by value and not by rank, so that tied rows are treated alike in any order.
    n_starts = max(LEAST_STARTS, START_CELLS // len(squares))
    edge = np.partition(squares, -n_starts - 1)[-n_starts - 1] if len(squares) > n_starts else 0.0
    starts = np.flatnonzero(squares > edge * (1 + 1e-5))
    directions = np.vstack([white @ squares, white[:, starts].T])
    for _ in range(N_TURNS):
        along = directions @ white
        directions = np.square(along, out=along) @ white.T
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-9
    return directions @ white
