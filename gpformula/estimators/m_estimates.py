"""M-estimates of subsets of columns, by either back end, with the cures for their failures."""

import numpy as np

from gpformula.estimators import kernels
from gpformula.estimators.estimators import Estimator, Fits
from gpformula.estimators.problem import Response
from gpformula.linalg.arrays import Bools, Floats, length
from gpformula.linalg.basis import Basis
from gpformula.options import DEFAULT_TUNING

HUBER = Estimator("huber", DEFAULT_TUNING["huber"])


def project(loadings: Floats, columns: Bools, target: Floats) -> Floats:
    """The least-squares fit of `target` on each subset of columns, as coordinates."""
    coordinates = np.zeros(columns.shape)
    kernels.project(loadings, columns, target, coordinates)
    return coordinates


def m_estimates(
    basis: Basis,
    response: Response,
    estimator: Estimator,
    columns: Bools,
    starts: Floats | None = None,
    fixed_scale: float | None = None,
    backend: str = "numba",
) -> Fits:
    """Fit each subset of columns, from `starts` or else from least squares."""

    def iterate(y: Floats, subsets: Bools, first: Floats, estimator: Estimator, scale: float | None) -> Fits:
        if backend == "statsmodels":
            return _by_rlm(basis, y, subsets, first, estimator, response.floor, scale)
        rule = kernels.MAD_SCALE if scale is None else kernels.FIXED_SCALE
        where = basis.loadings, subsets
        return estimator.iterate(
            basis.vectors, y, first, floor=response.floor, subsets=where, rule=rule, scale=scale or 0.0
        )

    def fit(y: Floats, chosen: slice | Bools) -> Fits:
        subsets = columns[chosen]
        first = project(basis.loadings, subsets, basis.vectors @ y) if starts is None else starts[chosen]
        if estimator.name == "ols":  # any scale will do, as no row is downweighted
            scale = max(length(y), response.spread)
            return Fits.finished(first) if backend == "numba" else iterate(y, subsets, first, estimator, scale)
        fits = iterate(y, subsets, first, estimator, fixed_scale)
        if starts is None and estimator.name != "huber":
            # An outlier can drag a whole level so far that all its rows get weight 0, and stay there.
            stranded = _stranded(basis, y, subsets, fits, estimator)
            if stranded.any():
                first = iterate(y, subsets[stranded], first[stranded], HUBER, None).coordinates
                fits.overwrite(stranded, iterate(y, subsets[stranded], first, estimator, None))
        return fits

    if estimator.name == "ols" or response.clipped is response.values:
        return fit(response.values, slice(None))
    fits = fit(response.clipped, slice(None))
    if (again := response.follows_clipped_rows(basis.vectors, fits.coordinates)).any():
        fits.overwrite(again, fit(response.values, again))
    return fits


def _span(basis: Basis, subset: Bools) -> Floats:
    """Orthonormal coordinates for a subset of columns, one in each row."""
    return np.eye(len(subset)) if subset.all() else np.linalg.qr(basis.loadings[subset].T)[0].T


def _stranded(basis: Basis, y: Floats, subsets: Bools, fits: Fits, estimator: Estimator) -> Bools:
    """Which fits have a direction that only rejected rows support."""
    stranded = np.zeros(len(subsets), bool)
    for at, subset in enumerate(subsets):
        is_rejected = np.abs(y - fits.coordinates[at] @ basis.vectors) >= estimator.tuning[-1] * fits.scales[at]
        rejected = basis.vectors[:, is_rejected]
        if np.vdot(rejected, rejected) > 0.99:
            rejected = _span(basis, subset) @ rejected
            stranded[at] = np.linalg.eigvalsh(rejected @ rejected.T).max(initial=0) > 1 - 1e-9
    return stranded


def _by_rlm(
    basis: Basis, y: Floats, subsets: Bools, starts: Floats, estimator: Estimator, floor: float, scale: float | None
) -> Fits:
    from gpformula.estimators.rlm import fit_with_rlm

    fits = Fits.finished(starts.copy())
    for at, subset in enumerate(subsets):
        span = _span(basis, subset)
        own = basis.vectors if subset.all() else span @ basis.vectors
        coef, fits.scales[at], fits.converged[at] = fit_with_rlm(own, y, span @ starts[at], estimator, floor, scale)
        fits.coordinates[at] = coef @ span
    return fits
