"""Make a wide design's columns safe to screen with least squares.

Each is centred and scaled robustly, and a far cell is replaced by the median, so that no cell has much leverage.
Rows that are far out across most columns at once are found too.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.special import ndtri

from gpformula.estimators.predictors import FAR, robust_scores
from gpformula.linalg.arrays import Floats, Ints, row_blocks
from gpformula.linalg.basis import orthonormalise

TAIL = 0.15  # A side's spread is read at this quantile, beyond the share of bad cells that a column is likely to have.
REMOTE = 2.0  # A remote row's cells are on average this many times as far out as an ordinary row's.
FEWEST_TO_JUDGE = 10  # An average over fewer continuous columns says little about a row.


def made_safe(columns: Floats, is_robust: bool) -> tuple[Floats, Ints]:
    """The columns, centred, scaled and in single precision, and the remote rows."""
    k, n = columns.shape
    safe, parts = np.empty((k, n), np.float32), row_blocks(k, 4 * n)

    def fill(some: slice) -> tuple[Floats, int]:
        return _standardise(columns[some], safe[some], is_robust)

    if len(parts) == 1:
        found = [fill(parts[0])]
    else:
        with ThreadPoolExecutor(2) as pool:
            found = list(pool.map(fill, parts))
    totals, count = np.sum([sizes for sizes, _ in found], axis=0), sum(count for _, count in found)
    if count < FEWEST_TO_JUDGE:
        return safe, np.empty(0, np.intp)
    is_remote = (totals > REMOTE * np.median(totals)) & (robust_scores([totals])[0][0] > FAR)
    return safe, np.flatnonzero(is_remote)


def _standardise(columns: Floats, out: Floats, is_robust: bool) -> tuple[Floats, int]:
    """Fill `out`. Returns each row's total distance from the medians of the continuous columns, and their number.

    Each side of a column has its own spread, so that a skewed column keeps most of its tail.
    """
    n, ordered = columns.shape[1], np.sort(columns, axis=1)
    edge, centres = int(TAIL * n), 0.5 * ordered[:, (n - 1) // 2] + 0.5 * ordered[:, n // 2]
    below, above, lowest, highest = (np.abs(ordered[:, at] - centres) for at in (edge, -edge - 1, 0, -1))
    units = np.where(below + above > 0, (below + above) / (2 * -ndtri(TAIL)), np.maximum(lowest, highest))
    units[units <= 1e-14 * np.abs(centres)] = np.inf
    with np.errstate(over="ignore"):
        np.divide(np.subtract(columns, centres[:, None], out=ordered), units[:, None], out=out)
    if not is_robust:
        out.clip(-1e15, 1e15, out=out)
        return np.zeros(n), 0
    is_continuous = (below > 0) & (above > 0)
    totals = is_continuous.astype(np.float32) @ np.abs(out).clip(max=FAR)
    # A side with no spread of its own, as a dummy has, takes the other side's or the whole range.
    low, high = (np.where(side > 0, side / -ndtri(TAIL) / units, 1.0).astype(np.float32) for side in (below, above))
    out[(out < -FAR * low[:, None]) | (out > FAR * high[:, None])] = 0
    return totals.astype(float), int(is_continuous.sum())


def decorrelate(block: Floats, constant: Floats) -> None:
    """Make a block's columns orthonormal in place, so that their gains add up. Redundant ones become 0."""
    vectors = orthonormalise(np.vstack([constant, block]), None, False).vectors[1:]
    block[: len(vectors)], block[len(vectors) :] = vectors, 0
