"""The losses, and the one call into the compiled M-estimator."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from gpformula.estimators import kernels
from gpformula.estimators.kernels import Absorbed, Fits, Psi, Rule, Subsets
from gpformula.linalg.arrays import Bools, Floats, length

TOLERANCE = 1e-12  # A fit has converged when its fitted values move by less than this many scales.
MAX_STEPS = 10_000  # A damped cycle can take thousands.
TWO_THREAD_CELLS = 200_000_000  # Above this, a second thread's copy of a subset takes too much memory.
THREADED_CELLS = 150_000  # Below this many rows times columns, starting threads costs more than it saves.

_NEVER = np.zeros(1, bool)
NOTHING_ABSORBED = Absorbed(np.empty(0, np.intp), np.empty(0), np.empty(0))


class Description(NamedTuple):
    """What a loss makes of some residuals."""

    weights: Floats  # psi(u) / u
    slopes: Floats  # psi'(u)
    mean_rho: float
    tau: float  # The effective error scale: `stddev` of R's summary.rlm.
    optimism: float  # mean psi^2 / mean psi', which is RFPE's price of a column.


@dataclass(frozen=True)
class Loss:
    """rho, with its constants."""

    tuning: tuple[float, ...] = ()

    family: ClassVar[int]
    rlm_norm: ClassVar[str]  # Its class in statsmodels.robust.norms.
    r_name: ClassVar[str]  # MASS calls it psi.<r_name>.
    r_constants: ClassVar[tuple[str, ...]] = ("c",)
    is_convex: ClassVar[bool] = False
    has_bounded_psi: ClassVar[bool] = True

    @property
    def psi(self) -> Psi:
        return Psi(self.family, *(0.0, 0.0, *self.tuning)[-3:])

    def describe(self, resid: Floats, scale: float, p: int) -> Description:
        n = len(resid)
        weights, slopes = np.empty((2, n))
        rho, psi2, slope, slope2 = kernels.describe(resid, scale, self.psi, weights, slopes)
        if slope <= 0:
            return Description(weights, slopes, rho, math.inf, math.inf)
        kappa = 1 + p * (slope2 - slope**2) / ((n - 1) * slope**2)
        return Description(weights, slopes, rho, scale * math.sqrt(psi2 * n / (n - p)) * kappa / slope, psi2 / slope)

    def iterate(self, subsets: Subsets, y: Floats, starts: Floats, rule: Rule, scale: float = 0.0) -> Fits:
        """Reweight from each start. Only a fixed scale needs to be given."""
        count, (k, r), psi = len(starts), subsets.loadings.shape, self.psi
        fits = Fits(starts.copy(), np.zeros(count) + scale, np.empty(count, bool))
        sizes = subsets.masks.sum(axis=1).tolist()
        scratch_shape = 3 + min(r, max(size * (size < k) for size in sizes)), len(y)
        if len(y) * sum(sizes) < THREADED_CELLS:
            kernels.fit_subsets(subsets, y, fits, psi, rule, _NEVER, np.empty(scratch_shape))
            return fits

        def run(parts: Iterable[slice], stop: Bools) -> None:
            scratch = np.empty(scratch_shape)  # numpy, unlike numba, asks for large pages.
            for part in parts:
                some = subsets._replace(masks=subsets.masks[part])
                own = Fits(fits.coordinates[part], fits.scales[part], fits.converged[part])
                kernels.fit_subsets(some, y, own, psi, rule, stop, scratch)

        # Threads use both cores, and leave this one free to hear Ctrl-C. Each fit is computed alone, so
        # the numbers do not depend on how they are shared out.
        stop, step = np.zeros(1, bool), 1 + count // 8
        waiting = iter([slice(at, at + step) for at in range(0, count, step)])
        pool = ThreadPoolExecutor(2)
        try:
            is_shared = len(subsets.absorbed.effects) > 0  # Two threads would both write the levels' effects.
            n_threads = 2 if count > 1 and not is_shared and math.prod(scratch_shape) < TWO_THREAD_CELLS else 1
            for job in [pool.submit(run, waiting, stop) for _ in range(n_threads)]:
                job.result()
        finally:
            stop[0] = True
            pool.shutdown(wait=False)
        return fits


class HuberLoss(Loss):
    family, rlm_norm, r_name, r_constants, is_convex = kernels.HUBER, "HuberT", "huber", ("k",), True


class BisquareLoss(Loss):
    family, rlm_norm, r_name = kernels.BISQUARE, "TukeyBiweight", "bisquare"


class HampelLoss(Loss):
    family, rlm_norm, r_name, r_constants = kernels.HAMPEL, "Hampel", "hampel", ("a", "b", "c")


class SquaredLoss(Loss):
    """Its fits are projections, so it never reaches the kernel."""

    rlm_norm, r_name, r_constants, is_convex, has_bounded_psi = "LeastSquares", "", (), True, False

    def describe(self, resid: Floats, scale: float, p: int) -> Description:
        n, squares = len(resid), (length(resid) / scale) ** 2
        return Description(np.ones(n), np.ones(n), squares / n / 2, scale * math.sqrt(squares / (n - p)), squares / n)


HUBER = HuberLoss((1.345,))  # It is 95% efficient under normal errors.


def all_columns(vectors: Floats, count: int) -> Subsets:
    """`count` copies of the model that has every vector."""
    return Subsets(vectors, np.empty((len(vectors),) * 2), np.ones((count, len(vectors)), bool), NOTHING_ABSORBED)


def finished(coordinates: Floats) -> Fits:
    """Projections as fits: they need no iteration, and have no scale yet."""
    return Fits(coordinates, np.zeros(len(coordinates)), np.ones(len(coordinates), bool))


def overwrite(fits: Fits, which: Bools, others: Fits) -> None:
    for old, new in zip(fits, others, strict=True):
        old[which] = new
