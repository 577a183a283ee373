"""Choose the diagonal D of the perspective bound; see `kernels.py`.

The best D solves a semidefinite program. With w = z - (A - D) b, it minimises the convex function

    sum over g of max(0, |w_g|^2 / d_g - price_g)  +  (z - w)' (A - D)^-1 (z - w),

which a few Newton steps do here under a logarithmic barrier. Stopping early costs nothing but tightness, and
the barrier leaves every d_g some room, which the nodes below will need. D is constant on each block.
"""

import numpy as np

from gpformula.linalg.arrays import Floats, Ints

BARRIER = 0.06  # of the mean price; a smaller one suits this node better, and those below it worse
MOST_STEPS = 8


def scaled_diagonal(inverse: Floats, widths: Ints) -> Floats:
    """The largest D that is proportional to each block's information given the others. One d a block."""
    d = widths / np.add.reduceat(inverse.diagonal(), widths.cumsum() - widths)
    root = np.sqrt(d).repeat(widths)
    return d / np.linalg.eigvalsh(inverse * root * root[:, None])[-1]


def best_diagonal(gram: Floats, beta: Floats, start: Floats, widths: Ints, prices: Floats) -> tuple[Floats, Floats]:
    """One d a block, and the b that goes with it. `start` must be a valid diagonal."""
    f, g = len(beta), len(widths)
    owners, firsts = np.repeat(np.arange(g), widths), np.cumsum(widths) - widths
    mu = BARRIER * prices.mean()
    z, columns, same = gram @ beta, np.arange(f), owners[:, None] == owners

    def by_block(values: Floats, axis: int = 0) -> Floats:
        return values if f == g else np.add.reduceat(values, firsts, axis)

    def evaluate(w: Floats, d: Floats) -> tuple[float, Floats, Floats, Floats]:
        rest = gram - np.diag(d[owners])
        log_det = 2 * np.log(np.linalg.cholesky(rest).diagonal()).sum()
        inverse = np.linalg.inv(rest)
        excess = by_block(w * w) / d - prices
        radius = np.hypot(excess, 2 * mu)
        smooth = (excess + radius) / 2 - mu * np.log(radius + 2 * mu)  # max(0, excess) under its barrier
        b = inverse @ (z - w)
        return smooth.sum() + (z - w) @ b - mu * (log_det + np.log(d).sum()), inverse, b, excess

    d = 0.7 * start
    w = d[owners] * beta
    value, inverse, b, excess = evaluate(w, d)
    for _ in range(MOST_STEPS):
        radius = np.hypot(excess, 2 * mu)
        share = 0.5 + 0.5 * excess / (radius + 2 * mu)  # the relaxed indicator
        curvature = mu / (radius * (radius + 2 * mu))
        by_w, by_d = 2 * w / d[owners], -(excess + prices) / d
        gradient = np.concatenate(
            [share[owners] * by_w - 2 * b, share * by_d - mu / d + by_block(b * b + mu * inverse.diagonal())]
        )
        hessian = np.empty((f + g, f + g))
        hessian[:f, :f] = (
            2 * inverse + same * np.outer(curvature[owners] * by_w, by_w) + np.diag((2 * share / d)[owners])
        )
        hessian[:f, f:] = by_block(-2 * inverse * b, 1)
        hessian[columns, f + owners] += by_w * (curvature * by_d - share / d)[owners]
        hessian[f:, :f] = hessian[:f, f:].T
        hessian[f:, f:] = by_block(by_block(inverse * (2 * np.outer(b, b) + mu * inverse)), 1)
        hessian[f:, f:] += np.diag(curvature * by_d**2 + (mu / d - 2 * share * by_d) / d)
        step = -np.linalg.solve(hessian, gradient)
        decrease = -(gradient @ step)
        length = min(1.0, 0.8 / max((-step[f:] / d).max(), 1e-9))
        while length > 1e-3:
            try:
                trial = evaluate(w + length * step[:f], d + length * step[f:])
                if trial[0] < value - 0.1 * length * decrease:
                    w, d = w + length * step[:f], d + length * step[f:]
                    value, inverse, b, excess = trial
                    break
            except np.linalg.LinAlgError:  # the step left the feasible set
                pass
            length /= 2
        if length <= 1e-3 or decrease < 4 * mu:
            break
    return d, b
