"""How far each row lies from the bulk of the predictors, measured so that outliers cannot hide each other."""

import numpy as np

from gpformula.linalg.arrays import Floats, Ints, row_blocks

SAMPLE_ROWS = 2_000
CUTOFF_LEVEL = 0.975


def _standardised(columns: Floats) -> Floats:
    """Columns in MADs from their medians, without those that are mostly one value, such as dummies."""
    centred = columns - np.median(columns, axis=1, keepdims=True)
    spreads = np.median(np.abs(centred), axis=1)
    varies = spreads > 1e-9 * np.abs(centred).mean(axis=1) + 1e-12 * np.abs(columns).mean(axis=1)
    return (centred[varies] / spreads[varies, None]).clip(-1e6, 1e6)


def central_rows(columns: Floats) -> Ints:
    """A little over half the rows: those nearest the columns' medians."""
    squares = (_standardised(columns) ** 2).sum(axis=0)
    return np.argsort(squares, kind="stable")[: (columns.shape[1] + len(columns) + 1) // 2]


def one_sided_rows(columns: Floats, n_directions: int) -> list[Ints]:
    """The lower and the upper 60% of the rows along a few directions. One of them misses a shifted cluster."""
    standard = _standardised(columns).clip(-10, 10)
    standard -= standard.mean(axis=1, keepdims=True)
    components = np.linalg.eigh(standard @ standard.T)[1].T[::-1][:3]
    leading = np.argsort(-np.abs(components[:1]).sum(axis=0), kind="stable")[:n_directions]
    orders = np.argsort(np.vstack([components @ standard, standard[leading]]), axis=1, kind="stable")
    kept = max(int(0.6 * columns.shape[1]), len(columns) + 1)
    return [*orders[:, :kept], *orders[:, -kept:]]


def squared_distances(columns: Floats, reference: Floats) -> tuple[Floats, float]:
    """Mahalanobis distances from the reference rows, and the log determinant of their covariance."""
    centre = reference.mean(axis=1, keepdims=True)
    units = np.abs(reference - centre).max(axis=1, keepdims=True) + 1e-300
    covariance = np.atleast_2d(np.cov((reference - centre) / units)) + 1e-12 * np.eye(len(centre))
    factor = np.linalg.cholesky(covariance)
    whitener = np.linalg.inv(factor)
    squares = np.empty(columns.shape[1])
    with np.errstate(over="ignore"):
        for rows in row_blocks(len(squares), len(columns)):
            standard = ((columns[:, rows] - centre) / units).clip(-1e100, 1e100)
            squares[rows] = ((whitener @ standard) ** 2).sum(axis=0)
    return squares, 2 * float(np.log(factor.diagonal() * units[:, 0]).sum())


def robust_distances(columns: Floats) -> tuple[Floats, float]:
    """Reweighted minimum-covariance-determinant distances, and the usual cutoff. Discrete columns are ignored."""
    from scipy.special import chdtr, chdtri, fdtri

    n = columns.shape[1]
    rng = np.random.default_rng(0)
    size = max(SAMPLE_ROWS, 5 * len(columns))
    sample = columns[:, rng.choice(n, size, replace=False)] if n > size else columns
    rows = sample.shape[1]
    # Half the rows could sit on one value of a discrete column, and make the determinant zero.
    varies = [np.unique(column, return_counts=True)[1].max() < rows / 2 for column in sample]
    columns, sample = columns if all(varies) else columns[varies], sample[varies]
    q = len(columns)
    if q == 0:
        return np.zeros(n), 0.0
    half, standard = (rows + q + 1) // 2, _standardised(sample)
    radius = np.median((standard**2).sum(axis=0))

    def concentrate(core: Ints, steps: int) -> tuple[tuple[bool, float], Ints]:
        for _ in range(steps):
            squares, volume = squared_distances(sample, sample[:, core])
            core, before = np.sort(np.argsort(squares, kind="stable")[:half]), core
            if np.array_equal(core, before):
                break
        # A tight cluster of outliers can shrink the determinant, but drags the centre from the medians.
        is_central = (standard[:, core].mean(axis=1) ** 2).sum() <= radius / 2
        return (not is_central, volume), core

    order = np.argsort(squared_distances(sample, sample)[0], kind="stable")  # makes row order irrelevant
    n_draws = int(min(200, 3e7 / (rows * q * q)))
    starts = [central_rows(sample), order[:half]]
    starts += [order[rng.choice(rows, min(q + 1, rows), replace=False)] for _ in range(n_draws)]
    rough = sorted((concentrate(start, 3) for start in starts), key=lambda found: found[0])
    _, core = min((concentrate(core, 50) for _, core in rough[:5]), key=lambda found: found[0])

    # Take back the rows that fit in. A row outside the core looks farther than one inside it, much so with
    # many columns, so it is judged by the F law of a new observation.
    median, inside = chdtri(q, 0.5), np.isin(np.arange(rows), core)
    for _ in range(10):
        h = int(inside.sum())
        squares = squared_distances(sample, sample[:, inside])[0]
        truncation = h / rows / chdtr(q + 2, chdtri(q, 1 - h / rows))
        limit = truncation * q * (h * h - 1) / (h * max(h - q, 1)) * fdtri(q, max(h - q, 1), CUTOFF_LEVEL)
        if not (joining := ~inside & (squares <= limit)).any():
            break
        inside |= joining
    squares = squared_distances(columns, sample[:, inside])[0]
    return np.sqrt(squares * median / max(np.median(squares), 1e-300)), float(np.sqrt(chdtri(q, 1 - CUTOFF_LEVEL)))
