"""The 50%-breakdown S-estimate that starts an MM fit.

Many rough starts are improved a little on a sample of rows, and the best are run to convergence on all rows.
Starts are planes through k rows, drawn with a fixed seed after the rows are put in an order that depends on
neither their units nor their order in the frame, and fits to central and one-sided parts of the data, which
still work when k is too large for a draw to miss every outlier.
"""

import numpy as np

from gpformula.estimators.distances import central_rows, one_sided_rows
from gpformula.estimators.kernels import S_SCALE, Rule, interpolate
from gpformula.estimators.losses import BisquareLoss, all_columns
from gpformula.estimators.m_estimates import nudged
from gpformula.linalg.arrays import Floats
from gpformula.linalg.basis import Basis

HALF_BREAKDOWN = BisquareLoss((1.54764,))
MOST_DRAWS = 500
DRAW_WORK = 4e8  # multiplications that the draws may cost
SAMPLE_ROWS = 600
N_DIRECTIONS = 8
N_REFINED, N_FINALISTS, N_RIVALS = 8, 2, 3


def _shortlist(fits: Floats, scales: Floats, n: int, count: int) -> Floats:
    """The first `count` fits that are not repeats, and a few rivals that tell a different story.

    On a sample, or after few steps, the fit through the outliers can look best and fill the list.
    """
    chosen = np.flatnonzero(np.r_[True, np.diff(scales) > 1e-5 * scales[1:]])[:count].tolist()
    for _ in range(N_RIVALS):
        gaps = np.abs(fits[:, None] - fits[chosen]).max(axis=2, initial=0).min(axis=1)
        rivals = np.flatnonzero((gaps > 0.5 * scales[0] * n**0.5) & (scales < 1.5 * scales[0]))
        chosen += rivals[:1].tolist()
    return fits[chosen]


def s_estimate(basis: Basis, y: Floats, exact_scale: float) -> tuple[Floats, float]:
    """The coordinates and the scale."""
    vectors = basis.vectors
    k, n = vectors.shape
    rng = np.random.default_rng(0)
    rows = np.argsort(np.abs(y - (vectors @ nudged(basis, y)) @ vectors), kind="stable")
    size = max(SAMPLE_ROWS, 8 * k)
    if n > size:
        rows = rows[rng.choice(n, size, replace=False)]
        if np.linalg.matrix_rank(vectors[:, rows], tol=1e-7) < k:  # a rare level was missed
            spanning = np.zeros(k, np.intp)
            interpolate(vectors.T.copy(), y, rows[None, :], np.zeros((1, k)), spanning)
            rows = np.r_[rows, np.setdiff1d(spanning, rows)]
    sample, triangle = np.linalg.qr(vectors[:, rows].T)
    sample, sample_y = np.ascontiguousarray(sample), y[rows]

    draws = rng.integers(len(rows), size=(int(min(MOST_DRAWS, DRAW_WORK / (size * k * k + 1))), 2 * k))
    planes = np.zeros((len(draws), k))
    interpolate(sample, sample_y, draws, planes, np.zeros(k, np.intp))
    columns = basis.loadings @ vectors[:, rows]
    both = np.vstack([columns, sample_y])
    cores = [*one_sided_rows(both, N_DIRECTIONS), np.arange(len(rows)), central_rows(columns), central_rows(both)]
    ridge = 1e-12 * np.eye(k)
    fits = (np.linalg.solve(sample[core].T @ sample[core] + ridge, sample_y[core] @ sample[core]) for core in cores)
    starts = np.vstack([planes, *fits])

    def refine(on: Floats, of: Floats, starts: Floats, tolerance: float, steps: int) -> tuple[Floats, Floats]:
        fits = HALF_BREAKDOWN.iterate(
            all_columns(on, len(starts)), of, starts, Rule(S_SCALE, exact_scale, tolerance, steps)
        )
        order = np.argsort(fits.scales, kind="stable")
        return fits.coordinates[order], fits.scales[order]

    sample = np.ascontiguousarray(sample.T)
    rough = _shortlist(*refine(sample, sample_y, starts, 0.0, 2), len(rows), N_REFINED)
    good = _shortlist(*refine(sample, sample_y, rough, 1e-3, 20), len(rows), N_FINALISTS)
    finalists = np.ascontiguousarray(np.linalg.solve(triangle, good.T).T)
    if len(finalists) > 1:
        finalists = refine(vectors, y, finalists, 1e-3, 100)[0][:1]
    best, scales = refine(vectors, y, finalists, 1e-7, 2000)  # the scale's error is about the square of this
    return _nearest_of_equals(basis, y, best[0], float(scales[0])), float(scales[0])


def _nearest_of_equals(basis: Basis, y: Floats, fit: Floats, scale: float) -> Floats:
    """When the few rows of a level all disagree, following any one of them gives the same scale.

    Of those fits this is the one nearest the mean response, so that the draws do not decide.
    """
    vectors, resid = basis.vectors, y - fit @ basis.vectors
    followed = np.flatnonzero(np.abs(resid) < 1e-6 * scale)
    if not len(followed):
        return fit
    is_rejected = np.abs(resid) >= HALF_BREAKDOWN.tuning[0] * scale
    rejected = vectors[:, is_rejected]
    directions = np.linalg.pinv(np.eye(len(fit)) - rejected @ rejected.T, 1e-10) @ vectors[:, followed]
    for direction in directions.T[np.vecdot(directions.T, vectors[:, followed].T) > 1 - 1e-9]:
        moves = direction @ vectors
        rows = np.flatnonzero(np.abs(moves) > 1e-6)
        rivals = fit + np.outer((y[rows] - fit @ vectors[:, rows]) / moves[rows], direction)
        gaps = rivals @ vectors[:, rows] - (y.mean() if basis.intercept else 0.0)
        fit = rivals[np.vecdot(gaps, gaps).argmin()]
    return fit
