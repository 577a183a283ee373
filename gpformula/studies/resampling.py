"""One bootstrap replicate: draw rows, select again, and report the winner's coefficients."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpformula.errors import CollinearTerms, GpError
from gpformula.estimators.problem import Problem
from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.linalg.layout import Layout
from gpformula.options import Options
from gpformula.search.search import select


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

    columns: Floats
    y: Floats
    root_weights: Floats | None
    layout: Layout
    options: Options
    inliers: Ints
    outliers: Ints
    size: int
    replace: bool
    is_exact: bool

    def draw(self, rng: np.random.Generator) -> Ints:
        n_outliers = int(self.size * len(self.outliers) / len(self.y) + rng.random())
        strata = (self.outliers, n_outliers), (self.inliers, self.size - n_outliers)
        if self.replace:
            return np.concatenate([rows[(rng.random(count) * len(rows)).astype(np.intp)] for rows, count in strata])
        return np.concatenate([rng.permutation(rows)[:count] for rows, count in strata])

    def __call__(self, rng: np.random.Generator) -> Replicate | str:
        """A replicate, or why there is none."""
        rows = self.draw(rng)
        root_weights = None if self.root_weights is None else self.root_weights[rows]
        try:
            problem = Problem.build(self.columns.take(rows, axis=1), self.y[rows], root_weights, self.layout)
            fitter, ranking = select(problem, self.options)
        except CollinearTerms:
            return "collinear terms"
        except GpError:
            return "no usable fit"
        if fitter.full.scale == 0 and not self.is_exact:
            return "an exact fit"
        kept, chosen = problem.basis.kept, problem.columns(ranking.models[0])
        used = kept.copy()
        used[kept] = chosen
        coefficients = np.zeros(len(kept))
        coefficients[used] = problem.basis.coefficient_map(chosen) @ ranking.coordinates
        coefficients[:1] += problem.response.centre
        terms = problem.layout.terms(ranking.models[0])
        is_whole = problem.k == len(kept)
        return Replicate(
            terms, coefficients, None if is_whole else self._undetermined(rows, used), not is_whole, ranking.optimal
        )

    def _undetermined(self, rows: Ints, used: Bools) -> Floats | None:
        """For each column that a chosen term lost, the combination of columns that is 0 on this resample."""
        owners = self.layout.owners
        lost = np.flatnonzero(np.isin(owners, owners[used]) & ~used)
        if not len(lost):
            return None
        units = np.abs(self.columns).max(axis=1)
        sample = self.columns[:, rows] / units[:, None]
        directions = np.zeros((len(lost), len(used)))
        directions[:, used] = -np.linalg.lstsq(sample[used].T, sample[lost].T)[0].T
        directions[np.arange(len(lost)), lost] = 1
        return np.where(np.abs(directions) > 1e-7, directions / units, 0.0)
