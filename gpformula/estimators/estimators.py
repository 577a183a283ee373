"""The losses, and the one call into the compiled M-estimator."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpformula.estimators import kernels
from gpformula.linalg.arrays import Bools, Floats, length

TOLERANCE = 1e-12  # a step of the fitted values, in scales
MAX_STEPS = 10_000
TWO_THREAD_CELLS = 200_000_000  # above this, a second thread's copy of a subset takes too much memory
THREADED_CELLS = 150_000  # rows times columns; below this, starting threads costs more than it saves

_KINDS = {"huber": kernels.HUBER, "hampel": kernels.HAMPEL}
_NEVER = np.zeros(1, bool)


class Fits(NamedTuple):
    """Several fits, as coordinates in one basis."""

    coordinates: Floats  # (models, k)
    scales: Floats
    converged: Bools

    @classmethod
    def finished(cls, coordinates: Floats) -> "Fits":
        """Projections, which need no iteration and have no scale yet."""
        return cls(coordinates, np.zeros(len(coordinates)), ~np.zeros(len(coordinates), bool))

    def overwrite(self, which: Bools, others: "Fits") -> None:
        for old, new in zip(self, others, strict=True):
            old[which] = new


class Description(NamedTuple):
    weights: Floats
    mean_rho: float
    tau: float  # the effective error scale: `stddev` of R's summary.rlm
    optimism: float  # a = mean psi^2 / mean psi', RFPE's price of a column


@dataclass(frozen=True)
class Estimator:
    name: str
    tuning: tuple[float, ...]

    @property
    def loss(self) -> Floats:
        constants = self.tuning if len(self.tuning) == 3 else (0.0, 0.0, *self.tuning)
        return np.array([_KINDS.get(self.name, kernels.BISQUARE), *constants], float)

    def describe(self, resid: Floats, scale: float, p: int) -> Description:
        n = len(resid)
        if self.name == "ols":
            squares = (length(resid) / scale) ** 2
            return Description(np.ones(n), squares / n / 2, scale * math.sqrt(squares / (n - p)), squares / n)
        weights = np.empty(n)
        rho, psi2, slope, slope2 = kernels.describe(resid, scale, self.loss, weights)
        if slope <= 0:
            return Description(weights, rho, math.inf, math.inf)
        kappa = 1 + p * (slope2 - slope**2) / ((n - 1) * slope**2)
        return Description(weights, rho, scale * math.sqrt(psi2 * n / (n - p)) * kappa / slope, psi2 / slope)

    def iterate(
        self,
        vectors: Floats,
        y: Floats,
        starts: Floats,
        *,
        floor: float,
        subsets: tuple[Floats, Bools] | None = None,
        rule: int = kernels.MAD_SCALE,
        scale: float = 0.0,
        tolerance: float = TOLERANCE,
        max_steps: int = MAX_STEPS,
    ) -> Fits:
        """Reweight from each start, on all of `vectors` or on `subsets`: (loadings, masks of columns)."""
        count, k = starts.shape
        loadings, columns = subsets or (np.empty((k, k)), np.ones((count, k), bool))
        fits = Fits(starts.copy(), np.zeros(count) + scale, np.empty(count, bool))

        sizes = columns.sum(axis=1).tolist()
        scratch_shape = 3 + max(size * (size < k) for size in sizes), len(y)

        def run(parts: Iterable[slice], stop: Bools) -> None:
            scratch = np.empty(scratch_shape)  # numpy, unlike numba, asks for large pages
            for part in parts:
                results = fits.coordinates[part], fits.scales[part], fits.converged[part]
                settings = self.loss, rule, floor, tolerance, max_steps, stop
                kernels.fit_subsets(vectors, loadings, columns[part], y, *results, *settings, scratch)

        if len(y) * sum(sizes) < THREADED_CELLS:
            run([slice(None)], _NEVER)
            return fits
        # Threads use both cores, and leave this one free to hear Ctrl-C. Each fit is computed alone, so
        # the numbers do not depend on how they are shared out.
        stop, step = np.zeros(1, bool), 1 + count // 8
        waiting = iter([slice(at, at + step) for at in range(0, count, step)])
        pool = ThreadPoolExecutor(2)
        try:
            n_threads = 2 if count > 1 and math.prod(scratch_shape) < TWO_THREAD_CELLS else 1
            for job in [pool.submit(run, waiting, stop) for _ in range(n_threads)]:
                job.result()
        finally:
            stop[0] = True
            pool.shutdown(wait=False)
        return fits
