"""For each coefficient, the moves of the data under which some rival would have won.

A rival drops some directions of the winner's span and adds some columns. With the target moved z steps, it loses
|l + z l'|^2 by the drop and gains |g + z g'|^2 by the addition, so its margin of defeat is a quadratic in z.
The l are given. The g take one Cholesky factor as small as the addition, so no rival is ever projected.
"""

import math
from typing import NamedTuple

import numpy as np

from gpformula.linalg.arrays import IntVector, MaskMatrix, Matrix, Vector
from gpformula.linalg.jit import bare_kernel, inner

CANCELLED = 1e-9  # A difference this small beside its parts is rounding, as when a rival has the winner's own span.
SPANNED = 1e-20  # A unit column with less than this square outside a span is in it.
REACH = 100.0  # Moves of more standard errors than this are too improbable to matter.


class Moves(NamedTuple):
    """Drops or additions; the first is of nothing. Move i has the rows from starts[i] to starts[i + 1]."""

    starts: IntVector
    counts: IntVector  # How many terms each takes away or brings.
    vectors: Matrix  # A drop's orthonormal directions, or an addition's columns less their part in the winner's span.
    products: Matrix  # Of each vector with the target, and then with each coefficient's step.


class Contest(NamedTuple):
    overlaps: Matrix  # (added columns, dropped directions)
    allowed: MaskMatrix  # (additions, drops)
    prices: Vector  # By the rival's size, less the winner's.
    size: int
    term_price: float
    margins: Vector  # By how much each drop alone really lost, or NaN to go by its quadratic.


class Losses(NamedTuple):
    """Coefficient j has counts[j] disjoint intervals of z in which the winner loses. None holds 0."""

    lows: Matrix
    highs: Matrix
    counts: IntVector


@inner
def _record(losses: Losses, j: int, low: float, high: float) -> None:
    """Add an interval, and merge it with those that it meets. A full list also gives up one on the same side."""
    if high < -REACH or low > REACH:
        return
    lows, highs, count, at = losses.lows, losses.highs, losses.counts[j], 0
    while at < count:
        is_crowded = count >= lows.shape[1] - 1 and (lows[j, at] > 0) == (low > 0)
        if is_crowded or (lows[j, at] <= high and low <= highs[j, at]):
            low, high, count = min(low, lows[j, at]), max(high, highs[j, at]), count - 1
            lows[j, at], highs[j, at], at = lows[j, count], highs[j, count], 0
        else:
            at += 1
    lows[j, count], highs[j, count], losses.counts[j] = low, high, count + 1


@bare_kernel
def find_losses(
    drops: Moves, adds: Moves, contest: Contest, losses: Losses, gram: Matrix, factor: Matrix, gains: Matrix
) -> None:
    """The last three are scratch, with a row for each column of the widest addition."""
    n_vectors, overlaps = gains.shape[1], contest.overlaps
    for add in range(len(adds.counts)):
        first, width = adds.starts[add], adds.starts[add + 1] - adds.starts[add]
        for i in range(width):
            for k in range(i + 1):
                total = 0.0
                for at in range(adds.vectors.shape[1]):
                    total += adds.vectors[first + i, at] * adds.vectors[first + k, at]
                gram[i, k] = total
        for drop in range(len(drops.counts)):
            if not contest.allowed[add, drop]:
                continue
            start, end = drops.starts[drop], drops.starts[drop + 1]
            size = contest.size - (end - start)
            for i in range(width):
                own = left = 0.0
                for k in range(i + 1):
                    own = gram[i, k]
                    for at in range(start, end):
                        own += overlaps[first + i, at] * overlaps[first + k, at]
                    left = own
                    for at in range(k):
                        left -= factor[i, at] * factor[k, at]
                    if k < i:
                        factor[i, k] = left * factor[k, k]
                is_new = left > CANCELLED * own + SPANNED
                factor[i, i] = 1 / math.sqrt(left) if is_new else 0.0  # The diagonal is kept as its inverse.
                size += is_new
                for j in range(n_vectors):
                    gains[i, j] = adds.products[first + i, j]
                for at in range(start, end):
                    for j in range(n_vectors):
                        gains[i, j] += overlaps[first + i, at] * drops.products[at, j]
                for k in range(i):
                    for j in range(n_vectors):
                        gains[i, j] -= factor[i, k] * gains[k, j]
                for j in range(n_vectors):
                    gains[i, j] *= factor[i, i]

            price = contest.prices[min(size, len(contest.prices) - 1)]
            price += contest.term_price * (adds.counts[add] - drops.counts[drop])
            margin = extent = 0.0
            for j in range(n_vectors):
                lost = gained = b = 0.0
                for at in range(start, end):
                    lost += drops.products[at, j] ** 2
                    b += drops.products[at, j] * drops.products[at, 0]
                for i in range(width):
                    gained += gains[i, j] ** 2
                    b -= gains[i, j] * gains[i, 0]
                if j == 0:  # See `rivals.py` for why a negative margin counts as a positive one.
                    extent = lost + gained
                    is_known = add == 0 and not math.isnan(contest.margins[drop])
                    margin = contest.margins[drop] if is_known else b + price
                    margin = max(abs(margin), CANCELLED * (extent + abs(price)), 1e-300)
                    continue
                a = lost - gained if abs(lost - gained) > CANCELLED * (lost + gained) else 0.0
                if margin > REACH * (2 * abs(b) - REACH * min(a, 0.0)):
                    continue
                b = b / margin if abs(b) > CANCELLED * math.sqrt(extent) * math.sqrt(lost + gained) else 0.0
                a /= margin  # The rival now wins where a z^2 + 2 b z + 1 is negative.
                if not 0 < b * b - a < np.inf:
                    continue
                pivot = -(b + math.copysign(math.sqrt(b * b - a), b))
                near = 1 / pivot
                far = pivot / a if a > 0 else math.copysign(np.inf, near)
                _record(losses, j - 1, min(near, far), max(near, far))
                if a < 0:
                    near = pivot / a
                    _record(losses, j - 1, min(near, -far), max(near, -far))
