"""One bootstrap replicate: draw rows, select again, and report the winner's coefficients."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpformula.errors import GpError
from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.selecting.entry import select
from gpformula.selecting.method import Method
from gpformula.selecting.regression import Regression


class Replicate(NamedTuple):
    terms: tuple[int, ...]
    coefficients: Floats  # 0 for the columns that were not selected
    undetermined: Floats | None  # directions in which the resample says nothing about the coefficients
    lost_columns: bool
    optimal: bool


@dataclass(frozen=True)
class Resampler:
    """Outliers are a stratum of their own, so that every resample has their share and no more.

    Strata by signed residual would also fix the residuals' mean, and make the intervals too short.
    """

    regression: Regression
    method: Method
    inliers: Ints
    outliers: Ints
    size: int
    replace: bool
    is_exact: bool

    def draw(self, rng: np.random.Generator) -> Ints:
        n_outliers = int(self.size * len(self.outliers) / len(self.regression.y) + rng.random())
        strata = (self.outliers, n_outliers), (self.inliers, self.size - n_outliers)
        if self.replace:
            return np.concatenate([rows[(rng.random(count) * len(rows)).astype(np.intp)] for rows, count in strata])
        return np.concatenate([rng.permutation(rows)[:count] for rows, count in strata])

    def __call__(self, rng: np.random.Generator) -> Replicate | str:
        """A replicate, or why there is none."""
        rows = self.draw(rng)
        try:
            outcome = select(self.regression.on_rows(rows), self.method)
        except GpError:
            return "no usable fit"
        fitter = outcome.objective.fitter
        if fitter.full.is_exact and not self.is_exact:
            return "an exact fit"
        used = fitter.problem.basis.kept.copy()
        has_lost = not used.all()
        used[used] = fitter.problem.columns(outcome.ranking.models[0])
        undetermined = self._undetermined(rows, used) if has_lost else None
        return Replicate(outcome.terms, outcome.coefficients(), undetermined, has_lost, outcome.ranking.optimal)

    def _undetermined(self, rows: Ints, used: Bools) -> Floats | None:
        """For each column that a chosen term lost, the combination of columns that is 0 on this resample."""
        owners = self.regression.layout.owners
        lost = np.flatnonzero(np.isin(owners, owners[used]) & ~used)
        if not len(lost):
            return None
        units = np.abs(self.regression.columns).max(axis=1)
        sample = self.regression.columns[:, rows] / units[:, None]
        directions = np.zeros((len(lost), len(used)))
        directions[:, used] = -np.linalg.lstsq(sample[used].T, sample[lost].T)[0].T
        directions[np.arange(len(lost)), lost] = 1
        return np.where(np.abs(directions) > 1e-7, directions / units, 0.0)
