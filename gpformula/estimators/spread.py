"""The test behind `cov="auto"`: does the errors' spread depend on the predictors?

The sandwich is noisy, so it is used only when it is needed. The size of each residual, capped so that outliers do
not count for much, is compared with each numeric variable and its distance from its median, with the fitted values
in the same two ways, and with each factor. Bonferroni's correction holds the level over all of those.
"""

import numpy as np
from scipy.special import fdtrc

from gpformula.estimators.covariances import LONE, Evidence
from gpformula.estimators.losses import HUBER
from gpformula.estimators.predictors import Predictors, robust_scores
from gpformula.estimators.problem import Sample
from gpformula.linalg.arrays import Floats, Ints, row_blocks

LEVEL = 0.01  # A false alarm costs some recovery, so it must be rare.
FEWEST_DF = 30  # With fewer residual degrees of freedom, the sandwich's own noise outweighs what it corrects.
REACH = 10.0  # Scores stop at this many MADs, so that one wild value cannot hide a trend among the rest.


def _explained(scores: Floats, sizes: Floats) -> Floats:
    """The sums of squares of centred `sizes` that each variable, and each one's absolute value, explains."""
    (q, n), cross, total = scores.shape, np.zeros((2, len(scores))), np.zeros((2, len(scores)))
    squares, single = np.zeros(q), sizes.astype(np.float32)
    for rows in row_blocks(n, q):
        part = scores[:, rows].clip(-REACH, REACH)
        squares += np.einsum("ij,ij->i", part, part)
        for kind in range(2):
            cross[kind] += part @ single[rows]
            total[kind] += part.sum(axis=1)
            np.abs(part, out=part)
    spreads = squares - total**2 / n
    return (cross**2 / np.where(spreads > 1e-4 * squares, spreads, np.inf)).ravel()


def has_unequal_spread(fit: Evidence, coordinates: Floats, sample: Sample, predictors: Predictors, rows: Ints) -> bool:
    """`rows` are the fit's rows among those of the sample and the predictors."""
    if len(rows) - round(fit.leverages.sum()) < FEWEST_DF:
        return False
    fitted = coordinates @ fit.vectors / (1.0 if sample.root_weights is None else sample.root_weights[rows])
    h = fit.leverages
    is_free, corner = h < LONE, HUBER.tuning[0] * fit.scale
    sizes = (np.abs(fit.resid).clip(max=corner) / corner / np.sqrt(np.maximum(1 - h, 1 - LONE))).clip(max=1)
    sizes = np.where(is_free, sizes - sizes[is_free].mean(), 0.0)
    n, total = int(is_free.sum()), float(sizes @ sizes)

    explained = [_explained(robust_scores(fitted[None])[0], sizes)]
    if len(predictors.numeric):
        scores = predictors.scores
        explained.append(_explained(scores if len(rows) == scores.shape[1] else scores.take(rows, axis=1), sizes))
    tests = [(max(float(part.max()) for part in explained), 1)]
    for codes in predictors.factors:
        counts = np.bincount(codes[rows])
        tests.append(
            (float((np.bincount(codes[rows], sizes) ** 2 / counts.clip(1)).sum()), int(np.count_nonzero(counts)) - 1)
        )
    level = LEVEL / (sum(map(len, explained)) + len(predictors.factors))
    return total > 1e-12 * n and any(
        0 < df < n - 1 and fdtrc(df, n - 1 - df, part / df / max(total - part, 1e-300) * (n - 1 - df)) < level
        for part, df in tests
    )
