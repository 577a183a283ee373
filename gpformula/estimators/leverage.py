"""Find bad leverage rows that are misleading an M-estimate.

Such rows pull the fit towards themselves, so its own residuals do not show them. An MM fit to a sample does.
Rows are reported only if they are far from that fit, far out among the predictors, and leaving them out
moves the M-estimate by much more than its own uncertainty.
"""

import numpy as np

from gpformula.estimators.estimators import MM, Estimator
from gpformula.estimators.fitting import fit_model
from gpformula.estimators.problem import Problem, Regressand, Response
from gpformula.linalg.arrays import Bools, Floats, Ints, length
from gpformula.linalg.basis import orthonormalise

SAMPLE_ROWS = 2_000
NEGLIGIBLE = 0.01  # of the largest leverage; many rows always include a few mild cases
NOTICEABLE = 0.25  # the root mean square shift of the fitted values, in scales


def _refit(problem: Problem, resid: Floats, rows: Ints | Bools, estimator: Estimator) -> tuple[Floats, float]:
    """How a fit to some rows differs from the present one, on all rows; and its scale."""
    loadings, vectors = problem.basis.loadings, problem.basis.vectors
    basis = orthonormalise(loadings @ vectors[:, rows], None, False)
    fit = fit_model(Regressand(basis, Response.build(resid[rows], None, False)), estimator, "numba")
    return (basis.coefficient_map() @ fit.coordinates) @ loadings[basis.kept] @ vectors, fit.scale


def misleading_rows(problem: Problem, resid: Floats, estimator: Estimator) -> Ints:
    """The rows' positions, worst first. `resid` is from the full model's fit by `estimator`."""
    from scipy.special import chdtri

    n, k = problem.n, problem.k
    nothing = np.empty(0, np.intp)
    if k < 2 or n < 2 * k + 4:  # so few rows cannot outvote any
        return nothing
    sample = np.random.default_rng(0).choice(n, SAMPLE_ROWS, replace=False) if n > SAMPLE_ROWS else np.arange(n)
    shift, scale = _refit(problem, resid, sample, MM.tuned(None))
    if scale == 0:
        return nothing
    distance = np.abs(resid - shift).clip(max=1e100 * scale) / scale
    far = distance > 3.5 + 15 * k / (n - k)  # with few rows for each column, the S-scale is often too small
    if not far.any() or length(shift[~far]) < NOTICEABLE * scale * np.sqrt(n):
        return nothing

    outliers = problem.basis.vectors[:, far]
    others = np.eye(k) * (1 + 1e-12) - outliers @ outliers.T
    leverage = np.einsum("ij,ij->j", outliers, np.linalg.solve(others, outliers))
    usual = (1 + chdtri(k - 1, 0.025)) / (n - far.sum())
    bad = np.flatnonzero(far)[leverage > max(usual, NEGLIGIBLE * leverage.max())]
    if not len(bad):
        return nothing
    keep = np.ones(n, bool)
    keep[bad] = False
    shift, scale = _refit(problem, resid, keep, estimator)
    enough = np.sqrt(max(chdtri(k, 0.001), NOTICEABLE**2 * n))
    return bad[np.argsort(-distance[bad], kind="stable")] if length(shift[keep]) > enough * scale else nothing
