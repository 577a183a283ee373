"""The 50%-breakdown S-estimate that starts an MM fit.

Many rough starts are improved a little on a sample of rows, and the best are run to convergence on all rows.
Starts are planes through k rows, drawn with a fixed seed after the rows are put in an order that depends on
neither their units nor their order in the frame, and fits to the rows nearest the data's centre, which
still work when k is too large for a draw to miss every outlier.
"""

import numpy as np

from gpformula.core.arrays import Floats
from gpformula.core.basis import Basis
from gpformula.core.distances import central_rows
from gpformula.core.estimators import Estimator
from gpformula.core.fit_kernels import S_SCALE, interpolate

HALF_BREAKDOWN = Estimator("bisquare", (1.54764,))
MOST_DRAWS = 500
DRAW_WORK = 1e9  # multiplications that the draws may cost
SAMPLE_ROWS = 600
N_REFINED, N_FINALISTS = 10, 3


def s_estimate(basis: Basis, y: Floats, floor: float, tolerance: float = 1e-9) -> tuple[Floats, float]:
    """The coordinates and the scale."""
    vectors = basis.vectors
    k, n = vectors.shape
    rng = np.random.default_rng(0)
    rows = np.argsort(np.abs(y - (vectors @ y) @ vectors), kind="stable")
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
    cores = [np.arange(len(rows)), central_rows(columns), central_rows(np.vstack([columns, sample_y]))]
    starts = np.vstack([planes, *(np.linalg.lstsq(sample[core], sample_y[core])[0] for core in cores)])

    def refine(on: Floats, of: Floats, starts: Floats, tolerance: float, steps: int) -> tuple[Floats, Floats]:
        fits = HALF_BREAKDOWN.iterate(on, of, starts, floor=floor, rule=S_SCALE, tolerance=tolerance, max_steps=steps)
        order = np.argsort(fits.scales, kind="stable")
        return fits.coordinates[order], fits.scales[order]

    sample = np.ascontiguousarray(sample.T)
    rough, _ = refine(sample, sample_y, starts, 0.0, 2)
    good, scales = refine(sample, sample_y, np.vstack([rough[:N_REFINED], starts[-2:]]), 1e-5, 200)
    distinct = np.r_[True, np.diff(scales) > 1e-6 * scales[1:]]
    finalists = np.ascontiguousarray(np.linalg.solve(triangle, good[distinct][:N_FINALISTS].T).T)
    if len(finalists) > 1:
        finalists = refine(vectors, y, finalists, 1e-4, 200)[0][:1]
    best, scales = refine(vectors, y, finalists, tolerance, 2000)
    return best[0], float(scales[0])
