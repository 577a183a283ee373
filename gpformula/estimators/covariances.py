"""The covariances of a fit. Each gives its standard errors, and the metric that the search uses.

With psi in the units of y, A = sum(psi' x x') and leverages h, the sandwich is V = A^-1 M A^-1, where the meat M is
sum(psi^2 x x' / (1 - h)^2), or its leave-one-cluster-out form. Everything here is in orthonormal coordinates and
in units of tau^2, where the classical V is the identity.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from gpformula.estimators.losses import HUBER, Description
from gpformula.estimators.metric import Metric
from gpformula.linalg.arrays import Floats, Ints, row_blocks

LONE = 1 - 1e-9  # A row with this leverage is fitted exactly by a column of its own.
FLAT = 1e-8  # With less curvature than this in some direction, A is singular.
FLAT_SLOPE = 0.1  # Rows beyond psi's corner then count with this share of their Huber weight.
CLUSTERS_PER_COLUMN = 4.0  # With this many, the clusters' meat and the working model's get equal trust.


class Evidence(NamedTuple):
    """A fit that is not exact, as the covariances need it."""

    vectors: Floats
    leverages: Floats
    resid: Floats
    scale: float
    description: Description
    metric: Metric  # The estimator's own sum of squares.

    @property
    def psi(self) -> Floats:
        """In units of tau."""
        return self.description.weights * self.resid / self.description.tau


def weighted_gram(vectors: Floats, weights: Floats) -> Floats:
    gram = np.zeros((len(vectors), len(vectors)))
    for rows in row_blocks(vectors.shape[1], len(vectors)):
        gram += (vectors[:, rows] * weights[rows]) @ vectors[:, rows].T
    return gram


def _power(matrix: Floats, exponent: float) -> Floats:
    values, axes = np.linalg.eigh(matrix)
    return (axes * values.clip(1e-300) ** exponent) @ axes.T


@dataclass(frozen=True)
class Covariance:
    """The classical one, which takes every error to have the same spread."""

    name: ClassVar[str] = "classical"  # The value of `selection.cov`.
    is_classical: ClassVar[bool] = True

    def root(self, fit: Evidence) -> Floats:
        """R, such that the covariance of the coordinates is tau^2 R R'."""
        return fit.metric.unflatten(np.eye(len(fit.vectors))).T

    def metric(self, fit: Evidence) -> Metric:
        """The one in which a squared distance, over tau^2, is a Wald statistic."""
        return fit.metric

    def metric_of_wider(self, fit: Evidence, vectors: Floats) -> Metric:
        """The same for the pseudo-responses of a sparse fit, in a basis with more columns than it has."""
        return Metric()

    def df(self, n: int, p: int) -> int:
        """The degrees of freedom of a t test."""
        return n - p

    def explanation(self) -> str:
        return "classical (the errors are taken to have one spread)"


@dataclass(frozen=True)
class Sandwich(Covariance):
    name, is_classical = "sandwich", False

    def explanation(self) -> str:
        return "sandwich (HC3), which lets the errors' spread vary"

    def _meat(self, fit: Evidence) -> Floats:
        """A row that is fitted exactly shows nothing of its own spread, so it is given the usual one."""
        h = fit.leverages
        terms = np.where(h < LONE, fit.psi / np.maximum(1 - h, 1 - LONE), fit.description.slopes.mean())
        return weighted_gram(fit.vectors, terms**2)

    def _steady_meat(self, fit: Evidence) -> Floats:
        """The meat for the search, in which no direction has less than one ordinary row would give it.

        A level whose few residuals happen to be small would otherwise get an enormous Wald statistic.
        """
        one_row = weighted_gram(fit.vectors, fit.leverages) * np.mean(fit.psi**2)
        meat = self._meat(fit)
        root, inverse = _power(one_row, 0.5), _power(one_row, -0.5)
        values, axes = np.linalg.eigh(inverse @ meat @ inverse)
        short = root @ axes[:, values < 1]
        return meat + (short * (1 - values[values < 1])) @ short.T

    @staticmethod
    def _bread(fit: Evidence) -> Floats:
        slopes = fit.description.slopes
        bread = weighted_gram(fit.vectors, slopes)
        if np.linalg.eigvalsh(bread).min(initial=1) < FLAT:
            least = FLAT_SLOPE * HUBER.describe(fit.resid, fit.scale, 0).weights
            bread = weighted_gram(fit.vectors, np.maximum(slopes, least.clip(FLAT)))
        return bread

    def root(self, fit: Evidence) -> Floats:
        return np.linalg.solve(self._bread(fit), _power(self._meat(fit), 0.5))

    def metric(self, fit: Evidence) -> Metric:
        triangle = np.linalg.qr(_power(self._steady_meat(fit), -0.5) @ self._bread(fit), mode="r")
        return Metric(np.ascontiguousarray(np.asarray(triangle).T))

    def metric_of_wider(self, fit: Evidence, vectors: Floats) -> Metric:
        errors = fit.psi / np.sqrt(np.maximum(1 - fit.leverages, 1 - LONE))
        meat = self._blended(*self._sums_meat(vectors, errors), self._working_meat(fit, vectors))
        return Metric(np.linalg.cholesky(_power(meat, -1.0)) * fit.description.slopes.mean())

    def _sums_meat(self, vectors: Floats, errors: Floats) -> tuple[Floats, int]:
        """The meat of these errors, and how many independent parts it has."""
        return weighted_gram(vectors, errors**2), len(errors)

    def _working_meat(self, fit: Evidence, vectors: Floats) -> Floats:
        return fit.psi @ fit.psi / (len(fit.psi) - len(fit.vectors)) * np.eye(len(vectors))

    @staticmethod
    def _blended(meat: Floats, count: int, working: Floats) -> Floats:
        """A few clusters or rows cannot estimate a large matrix, so the search leans on a working model of it."""
        trust = count / (count + CLUSTERS_PER_COLUMN * len(meat))
        return trust * meat + (1 - trust) * working


@dataclass(frozen=True, eq=False)
class Clustered(Sandwich):
    codes: Ints  # Each row's cluster, counted from 0 with none skipped.

    name = "cluster"

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def df(self, n: int, p: int) -> int:
        return self.count - 1

    def explanation(self) -> str:
        return f"cluster-robust (CR3), from {self.count:,} clusters"

    def _meat(self, fit: Evidence) -> Floats:
        """The sum over clusters of s s', where s = X' (I - H)^-1 psi on the cluster's own rows."""
        k, psi = len(fit.vectors), fit.psi
        order, sizes = np.argsort(self.codes, kind="stable"), np.bincount(self.codes)
        firsts, meat = np.cumsum(sizes) - sizes, np.zeros((k, k))
        for size in np.unique(sizes):  # Clusters of one size are solved together.
            alike = firsts[sizes == size]
            for some in np.array_split(alike, 1 + len(alike) * size * k // 2**20):
                rows = order[some[:, None] + np.arange(size)]
                x = fit.vectors.T[rows]
                meat += _left_out_sums(x, psi[rows], fit.description.slopes.mean())
        return meat

    def _steady_meat(self, fit: Evidence) -> Floats:
        return self._blended(self._meat(fit), self.count, self._working_meat(fit, fit.vectors))

    def _totals(self, vectors: Floats) -> Floats:
        return np.array([np.bincount(self.codes, vector) for vector in vectors], float).reshape(-1, self.count)

    def _sums_meat(self, vectors: Floats, errors: Floats) -> tuple[Floats, int]:
        sums = self._totals(vectors * errors)
        return sums @ sums.T, self.count

    def _working_meat(self, fit: Evidence, vectors: Floats) -> Floats:
        """The meat if each error were its cluster's effect plus its own, with both variances found by moments."""
        k, n, psi = round(fit.leverages.sum()), len(fit.resid), fit.psi
        sizes = np.bincount(self.codes).astype(float)
        totals = self._totals(fit.vectors)
        between, fitted = totals @ totals.T, np.square(totals).sum(axis=0)
        spare, spare_squared = n - fitted.sum(), sizes @ (sizes - 2 * fitted) + np.vdot(between, between)
        within, summed = psi @ psi, np.square(np.bincount(self.codes, psi)).sum()
        determinant = (n - k) * spare_squared - spare**2
        is_told_apart = determinant > 1e-9 * n * (sizes @ sizes)
        shared = ((n - k) * summed - spare * within) / determinant if is_told_apart else 0.0
        shared = float(np.clip(shared, 0.0, 0.999 * within / max(spare, 1e-9)))
        totals = totals if vectors is fit.vectors else self._totals(vectors)
        return (within - shared * spare) / (n - k) * np.eye(len(vectors)) + shared * totals @ totals.T


def _left_out_sums(x: Floats, psi: Floats, usual: float) -> Floats:
    """The meat of clusters of one size; `x` is (clusters, size, k). Each uses the smaller of its two Gram matrices."""
    _, size, k = x.shape
    is_telling = np.einsum("ijk,ijk->i", x, x) < LONE  # Then it cannot have a column of its own.
    safe, pulls = x[is_telling], psi[is_telling, :, None]
    if size < k:
        sums = (safe.mT @ np.linalg.solve(np.eye(size) - safe @ safe.mT, pulls))[..., 0]
    else:
        sums = np.linalg.solve(np.eye(k) - safe.mT @ safe, safe.mT @ pulls)[..., 0]
    left, lengths, right = np.linalg.svd(x[~is_telling], full_matrices=False)
    is_own = lengths**2 >= LONE  # As with a lone row, such a direction is given the usual spread.
    along = np.einsum("ijk,ij->ik", left, psi[~is_telling]) * lengths / np.where(is_own, np.inf, 1 - lengths**2)
    parts = np.concatenate([sums, np.einsum("ij,ijk->ik", along, right), usual * right[is_own]])
    return parts.T @ parts


def covariance_named(name: str, clusters: Ints | None) -> Covariance:
    if clusters is not None:
        return Clustered(np.unique(clusters, return_inverse=True)[1])
    return {kind.name: kind for kind in (Covariance, Sandwich)}[name]()
