"""One bootstrap replicate: draw rows, select again, and report the winner's coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpformula.errors import GpError
from gpformula.estimators.m_estimates import UNSOUND
from gpformula.formula.borrowed import MissingFunction
from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.selecting.entry import select
from gpformula.selecting.method import Method
from gpformula.selecting.preparing import TooWide
from gpformula.selecting.regression import Regression


class Replicate(NamedTuple):
    terms: tuple[int, ...]
    columns: Ints  # These have coefficients.
    coefficients: Floats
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
    informative: Bools  # A resample that does without one of these columns has lost it.
    inliers: Ints
    outliers: Ints
    size: int
    replace: bool
    scale: float  # Of the data's own reference fit.

    @cached_property
    def _members(self) -> list[Ints]:
        """Each cluster's rows."""
        clusters = self.regression.clusters
        assert clusters is not None
        return np.split(np.argsort(clusters, kind="stable"), np.cumsum(np.bincount(clusters))[:-1])

    def _pick(self, rng: np.random.Generator, among: Ints, count: int) -> Ints:
        return (
            among[(rng.random(count) * len(among)).astype(np.intp)] if self.replace else rng.permutation(among)[:count]
        )

    def draw(self, rng: np.random.Generator) -> Ints:
        """Rows, or clusters if there are any."""
        if self.regression.clusters is not None:
            return self._pick(rng, np.arange(len(self._members)), self.size)
        n_outliers = int(self.size * len(self.outliers) / len(self.regression.sample.y) + rng.random())
        strata = (self.outliers, n_outliers), (self.inliers, self.size - n_outliers)
        return np.concatenate([self._pick(rng, rows, count) for rows, count in strata])

    def _resample(self, drawn: Ints) -> Regression:
        if self.regression.clusters is None:
            return self.regression.on_rows(drawn)
        members = [self._members[cluster] for cluster in drawn]
        anew = np.repeat(np.arange(len(drawn)), list(map(len, members)))  # A cluster that is drawn twice is two.
        return replace(self.regression.on_rows(np.concatenate(members)), clusters=anew)

    def __call__(self, rng: np.random.Generator) -> Replicate | str:
        """A replicate, or why there is none."""
        resample = self._resample(self.draw(rng))
        try:
            outcome = select(resample, self.method)
            if outcome.objective.fitter.full.scale < UNSOUND * self.scale:
                # A fit through a few rows that were each drawn several times passes through half the resample.
                resample = replace(resample, sample=replace(resample.sample, held_scale=self.scale))
                outcome = select(resample, self.method)
            if outcome.objective.fitter.full.is_exact and self.scale:
                return "an exact fit"
            coefficients, determined = outcome.coefficients(resample)
        except MissingFunction:  # The resample is not at fault.
            raise
        except TooWide:
            return "too few rows for the columns"
        except GpError:
            return "no usable fit"
        has_lost = bool((self.informative & ~outcome.objective.fitter.problem.basis.kept).any())
        undetermined = self._undetermined(resample, determined)
        return Replicate(
            outcome.terms,
            np.flatnonzero(determined),
            coefficients[determined],
            undetermined,
            has_lost,
            outcome.ranking.optimal,
        )

    def _undetermined(self, resample: Regression, determined: Bools) -> Floats | None:
        """For each column that a chosen term lost, the combination of columns that is 0 on this resample."""
        lost = np.flatnonzero(resample.whole_terms(determined) & ~determined & self.informative)
        if not len(lost):
            return None
        units = np.abs(self.regression.sample.columns).max(axis=1).clip(1e-300)
        columns = resample.sample.columns / units[:, None]
        directions = np.zeros((len(lost), len(determined)))
        directions[:, determined] = -np.linalg.lstsq(columns[determined].T, columns[lost].T)[0].T
        directions[np.arange(len(lost)), lost] = 1
        return np.where(np.abs(directions) > 1e-7, directions / units, 0.0)
