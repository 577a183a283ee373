"""M-estimates of subsets of columns, by either back end, with the cures for their failures."""

from dataclasses import dataclass, replace

import numpy as np

from gpformula.estimators import kernels
from gpformula.estimators.kernels import Absorbed, Fits, Rule, Subsets
from gpformula.estimators.losses import HUBER, MAX_STEPS, NOTHING_ABSORBED, TOLERANCE, Loss, finished, overwrite
from gpformula.estimators.metric import project
from gpformula.estimators.problem import Regressand
from gpformula.linalg.arrays import Bools, Floats
from gpformula.linalg.basis import Basis

NUDGE = 1e-6  # This share of the response's spread is far above rounding, and far below anything that matters.
MOST_NUDGES = 4  # Each settles at least one level, and seldom do more than two unsettle each other.
ELSEWHERE = 0.5  # A level that leaves the middle for one of its rows moves by several scales.
UNSOUND = 0.1  # With tied responses, a MAD below this share of the held scale is on its way to 0.


@dataclass(frozen=True)
class Job:
    """Some subsets of columns to fit."""

    data: Regressand
    masks: Bools
    starts: Floats | None = None  # None is least squares.
    scale: float | None = None  # None lets each fit find its own.
    backend: str = "numba"
    tolerance: float = TOLERANCE
    scaling: int = kernels.MAD_SCALE  # How each fit finds its own scale. RLM knows only the MAD.
    absorbed: Absorbed = NOTHING_ABSORBED

    def of(self, chosen: Bools) -> "Job":
        return replace(self, masks=self.masks[chosen], starts=None if self.starts is None else self.starts[chosen])

    @property
    def least_scale(self) -> float:
        """A fit that finds its own scale ends when that falls to this."""
        response = self.data.response
        return max(response.exact_scale, UNSOUND * response.held_scale if self.scale is None else 0.0)

    def first(self, y: Floats) -> Floats:
        basis = self.data.basis
        return project(basis.loadings, self.masks, basis.vectors @ y) if self.starts is None else self.starts


def m_estimates(job: Job, loss: Loss) -> Fits:
    """Far responses are moved in, where psi is the same, unless a fit then comes near them."""
    response = job.data.response
    fits = _unstranded(job, loss, response.clipped)
    if response.clipped is not response.values:
        again = response.follows_clipped_rows(job.data.basis.vectors, fits.coordinates)
        if again.any():
            overwrite(fits, again, _unstranded(job.of(again), loss, response.values))
    return fits


def _unstranded(job: Job, loss: Loss, y: Floats) -> Fits:
    """An outlier can drag a whole level so far that all its rows get weight 0. Such a fit restarts from Huber's.

    If they still have none, the level could stay anywhere between them, so it is put in their middle.
    """
    if loss.is_convex or job.starts is not None:
        return iterate(job, loss, y)
    fits = _settled(job, loss, y)
    if (stranded := _stranded(job, y, fits, loss)[0]).any():
        job = job.of(stranded)
        again = _settled(replace(job, starts=iterate(job, HUBER, y).coordinates), loss, y)
        still, centred = _stranded(job, y, again, loss)
        if still.any():
            overwrite(again, still, _settled(replace(job, starts=centred).of(still), loss, y))
        overwrite(fits, stranded, again)
    return fits


def _settled(job: Job, loss: Loss, y: Floats) -> Fits:
    """Steps at a larger scale can wear a nudge away, so a fit is nudged again until it comes back to where it was."""
    nudges = replace(job, starts=None).first(nudged(job.data.basis, y) - y)
    fits = iterate(replace(job, starts=job.first(y) + nudges, tolerance=max(NUDGE, job.tolerance)), loss, y)
    moves = np.ones(len(job.masks), bool)
    for _ in range(MOST_NUDGES):
        before = fits.coordinates + nudges
        overwrite(fits, moves, iterate(replace(job, starts=before).of(moves), loss, y))
        moves &= fits.converged & (np.abs(fits.coordinates - before).sum(axis=1) > ELSEWHERE * fits.scales)
        if not moves.any():
            break
    return fits


def nudged(basis: Basis, y: Floats) -> Floats:
    """The response, drawn very slightly towards its mean.

    When the two rows of a level disagree, least squares puts the fit exactly between them, and a redescending psi
    then follows whichever row rounding favours. From this start it follows the one nearer the other responses.
    """
    constant = basis.vectors[: int(basis.intercept)]
    gaps = y - (constant @ y) @ constant
    typical = float(np.abs(gaps).mean()) or 1.0
    return y - NUDGE * typical * (gaps / (np.abs(gaps) + typical))


def iterate(job: Job, loss: Loss, y: Floats) -> Fits:
    """Plain reweighting, by the job's back end."""
    basis, starts = job.data.basis, job.first(y)
    scaling = job.scaling if job.scale is None else kernels.FIXED_SCALE
    rule = Rule(scaling, job.least_scale, job.tolerance, MAX_STEPS)
    if job.backend == "numba" or scaling == kernels.PROPOSAL_2 or job.data.groups:
        return loss.iterate(
            Subsets(basis.vectors, basis.loadings, job.masks, job.absorbed), y, starts, rule, job.scale or 0.0
        )

    from gpformula.estimators.rlm import fit_with_rlm  # statsmodels is slow to load.

    fits = finished(starts.copy())
    for at, mask in enumerate(job.masks):
        span = _span(basis.loadings, mask)
        own = basis.vectors if mask.all() else span @ basis.vectors
        coef, fits.scales[at], fits.converged[at] = fit_with_rlm(own, y, span @ starts[at], loss, rule, job.scale)
        fits.coordinates[at] = coef @ span
    return fits


def _span(loadings: Floats, mask: Bools) -> Floats:
    """Orthonormal coordinates for a subset of columns, one in each row."""
    span = np.empty((loadings.shape[1],) * 2)
    return span[: kernels.find_span(loadings, mask, span)]


def _stranded(job: Job, y: Floats, fits: Fits, loss: Loss) -> tuple[Bools, Floats]:
    """Which fits have directions that only rejected rows support, and the fits with least squares along those."""
    basis, stranded, centred = job.data.basis, np.zeros(len(job.masks), bool), fits.coordinates.copy()
    for at, mask in enumerate(job.masks):
        resid = y - fits.coordinates[at] @ basis.vectors
        rejected = basis.vectors[:, np.abs(resid) >= loss.tuning[-1] * fits.scales[at]]
        if np.vdot(rejected, rejected) > 0.99:
            span = _span(basis.loadings, mask)
            rejected = span @ rejected
            shares, axes = np.linalg.eigh(rejected @ rejected.T)
            free = axes[:, shares > 1 - 1e-9].T @ span
            stranded[at] = len(free) > 0
            centred[at] += (free @ basis.vectors @ resid) @ free
    return stranded, centred
