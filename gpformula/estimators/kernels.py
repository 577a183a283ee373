"""Compiled M-estimation in an orthonormal basis.

Every step is the reweighting step of `MASS::rlm`, because Huber's estimator with a MAD scale can have
several fixed points and the answer is the one that this path reaches. Orthonormality makes the step cheap:
its matrix is the identity less the downweighted rows. One short cut is exact: while no residual crosses
a corner of Huber's psi and the same rows give the median, the fixed point solves a linear system, and it is
taken only if it lies on that same piece. With very many rows the pieces are tiny, so the last stretch to that
piece is made by Newton steps, once the path is near its end and the loss is firmly convex there.

Matrices hold one column of the design in each row. A loss is the array (kind, a, b, c).
"""

import math

import numpy as np

from gpformula.linalg.arrays import (
    Bools,
    Floats,
    IntMatrix,
    IntVector,
    Mask,
    MaskMatrix,
    Matrix,
    Vector,
)
from gpformula.linalg.jit import inlined, inner, int64, kernel

HUBER, BISQUARE, HAMPEL = 0, 1, 2
MAD_SCALE, FIXED_SCALE, S_SCALE = 0, 1, 2
MAD_CONSTANT = 0.6745  # rounded as in MASS
REVERSALS_BEFORE_DAMPING = 40
TALL, NEAR = 20_000, 0.02  # rows; and a step of the fitted values, in scales
SINGULAR = 1e-13
ROUNDING = 8e-16
CHUNK = 4096  # rows handled at a time, to stay in the cache


@inner
def _weight(u: float, kind: float, a: float, b: float, c: float) -> float:
    """psi(u) / u for u >= 0."""
    if kind == HUBER:
        return c / max(u, c)
    if kind == BISQUARE:
        inside = max(1.0 - (u / c) * (u / c), 0.0)
        return inside * inside
    return a / max(u, a) * min(max((c - u) / (c - b), 0.0), 1.0)


@inlined
def _rho(u: float, kind: float, a: float, b: float, c: float) -> float:
    if kind == HUBER:
        return min(u, c) * (u - 0.5 * min(u, c))
    if kind == BISQUARE:
        inside = max(1.0 - (u / c) * (u / c), 0.0)
        return c * c / 6.0 * (1.0 - inside * inside * inside)
    descent = min(max(u - b, 0.0), c - b)
    return min(u, a) * (min(u, b) - 0.5 * min(u, a)) + a * descent * (1.0 - 0.5 * descent / (c - b))


@inlined
def _slope(u: float, kind: float, a: float, b: float, c: float) -> float:
    """psi'(u) for u >= 0."""
    if kind == HUBER:
        return 1.0 if u <= c else 0.0
    if kind == BISQUARE:
        square = min((u / c) * (u / c), 1.0)
        return (1.0 - square) * (1.0 - 5.0 * square)
    return 1.0 if u <= a else (-a / (c - b) if b < u <= c else 0.0)


@kernel
def describe(resid: Vector, scale: float, loss: Vector, weights: Vector) -> tuple[float, float, float, float]:
    """Fill in the weights; return the means of rho, psi^2, psi' and psi'^2."""
    kind, a, b, c = loss[0], loss[1], loss[2], loss[3]
    n = len(resid)
    rho = psi2 = slope = slope2 = 0.0
    for i in range(n):
        u = min(abs(resid[i]) / scale, 1e300)
        weights[i] = _weight(u, kind, a, b, c)
        psi, derivative = u * weights[i], _slope(u, kind, a, b, c)
        rho += _rho(u, kind, a, b, c) / n
        psi2 += psi * psi
        slope += derivative
        slope2 += derivative * derivative
    return rho, psi2 / n, slope / n, slope2 / n


@inner
def _dot(x: Floats, y: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += x[i] * y[i]
    return total


@inner
def _add(factor: float, x: Floats, y: Floats, n: int) -> None:
    for i in range(n):
        y[i] += factor * x[i]


@inner
def _clear(y: Floats, n: int) -> None:
    for i in range(n):
        y[i] = 0.0


@inlined
def _order_statistic(values: Floats, n: int, rank: int) -> tuple[float, float]:
    """The value of this rank, and the next one. Overwrites `values`; its loops have no branches."""
    above = math.inf
    while True:
        first, middle, last = values[0], values[n >> 1], values[n - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        less = greater = 0
        for i in range(n):
            less += values[i] < pivot
            greater += values[i] > pivot
        if less <= rank < n - greater:
            for i in range(n):
                above = min(above, values[i] if values[i] > pivot else above)
            return pivot, (pivot if rank + 1 < n - greater else above)
        sign = 1.0 if rank < less else -1.0
        if rank < less:
            above = pivot
        else:
            rank -= n - greater
        kept = np.uintp(0)
        for i in range(n):
            value = values[i]
            values[kept] = value
            kept += np.uintp(sign * value < sign * pivot)
        n = less if sign > 0 else greater


@inner
def _middle(resid: Floats, low: float, high: float, scratch: Floats) -> tuple[float, float]:
    """The two middle absolute residuals. Fast when they lie in [low, high], right in any case."""
    n = len(resid)
    while True:
        below, kept = 0, np.uintp(0)
        for i in range(n):
            size = abs(resid[i])
            below += size < low
            scratch[kept] = size
            kept += np.uintp(not ((size < low) | (size > high)))
        if below <= (n - 1) >> 1 and below + np.intp(kept) > n >> 1:
            lower, upper = _order_statistic(scratch, np.intp(kept), ((n - 1) >> 1) - below)
            return lower, (lower if n & 1 else upper)
        low, high = 0.0, math.inf


@kernel
def median_size(values: Vector) -> float:
    """median(|values|), of at least one value."""
    lower, upper = _middle(values, 0.0, math.inf, np.empty(len(values)))
    return 0.5 * lower + 0.5 * upper


@inlined
def _residuals(basis: Floats, y: Floats, coef: Floats, resid: Floats) -> None:
    for start in range(0, len(y), CHUNK):
        part, source = resid[start : start + CHUNK], y[start:]
        for i in range(len(part)):
            part[i] = source[i]
        for j in range(len(basis)):
            _add(-coef[j], basis[j][start:], part, len(part))


@inner
def _normal_equations(
    basis: Floats, weights: Floats, pull: Floats, gram: Floats, cross: Floats, rows: Floats, packed: Floats
) -> None:
    """gram (lower half) = Q'WQ, from the rows with w < 1 alone; cross = Q'pull."""
    p = len(basis)
    for j in range(p):
        _clear(gram[j], p + 4)
        gram[j, j], cross[j] = 1.0, 0.0
    roots = packed[len(packed) - 1]
    for start in range(0, len(weights), len(rows)):
        part = weights[start : start + len(rows)]
        kept = np.uintp(0)
        for i in range(len(part)):
            rows[kept], roots[kept] = i, 1.0 - part[i]
            kept += np.uintp(part[i] < 1.0)
        count = np.intp(kept)
        for i in range(count):
            roots[i] = math.sqrt(roots[i])
        for j in range(p):
            column = basis[j][start:]
            cross[j] += _dot(column, pull[start:], len(part))
            for i in range(count):
                packed[j, i] = column[np.uintp(rows[i])] * roots[i]
            for other in range(0, j + 1, 4):  # four sums share each load; gram and packed are padded
                s0 = s1 = s2 = s3 = 0.0
                for i in range(count):
                    s0 += packed[j, i] * packed[other, i]
                    s1 += packed[j, i] * packed[other + 1, i]
                    s2 += packed[j, i] * packed[other + 2, i]
                    s3 += packed[j, i] * packed[other + 3, i]
                gram[j, other] -= s0
                gram[j, other + 1] -= s1
                gram[j, other + 2] -= s2
                gram[j, other + 3] -= s3


@inner
def _factor(gram: Floats, p: int) -> float:
    """Cholesky in place, with the diagonal inverted. A direction without weight gets no step."""
    smallest = 1.0
    for j in range(p):
        for i in range(j):
            gram[j, i] = (gram[j, i] - _dot(gram[j], gram[i], i)) * gram[i, i]
        pivot = gram[j, j] - _dot(gram[j], gram[j], j)
        smallest = min(smallest, pivot)
        gram[j, j] = 1.0 / math.sqrt(pivot) if pivot > SINGULAR else 0.0
    return smallest


@inner
def _solve(factor: Floats, x: Floats, p: int) -> None:
    for j in range(p):
        x[j] = (x[j] - _dot(factor[j], x, j)) * factor[j, j]
    for j in range(p - 1, -1, -1):
        x[j] *= factor[j, j]
        _add(-x[j], factor[j], x, j)


@inlined
def _piece(resid: Floats, corner: float, lower: float, upper: float) -> int:
    """A fingerprint of the linear piece: who is beyond the corner, on which side, and who is the median."""
    total = 0
    for i in range(len(resid)):
        size = abs(resid[i])
        role = (size > corner) + 3 * ((size == lower) | (size == upper))
        mixed = (i + 1) * 0x2545F491 & 0x7FFFFFFF
        total += (role if resid[i] > 0 else -role) * (mixed ^ (mixed * mixed >> 23 & 0x7FFFFFFF))
    return total


@inlined
def _s_scale(resid: Floats, scale: float, c: float, goal: float) -> float:
    """Move `scale` towards the root of sum(rho(r / s)) = goal, for the bisquare rho with maximum 1."""
    for _ in range(100):
        total = slope = 0.0
        reach = 1.0 / (scale * c)
        for i in range(len(resid)):
            square = min((resid[i] * reach) * (resid[i] * reach), 1.0)
            total += 1.0 - (1.0 - square) * (1.0 - square) * (1.0 - square)
            slope += 6.0 * square * (1.0 - square) * (1.0 - square)
        change = min(max((total - goal) / max(slope, 0.3 * goal), -0.5), 0.5)
        scale *= 1.0 + change
        if abs(change) < 1e-6:  # Newton's next change would be about its square
            break
    return scale


@inner
def _extend(span: Floats, rank: int, vector: Floats, least: float) -> float:
    """Put in span[rank] the unit vector that `vector` adds. Returns its length, or 0 if it adds too little."""
    k = len(vector)
    new = span[rank]
    for i in range(k):
        new[i] = vector[i]
    original = left = _dot(new, new, k)
    for _ in range(2):  # once more only after heavy cancellation
        for j in range(rank):
            _add(-_dot(span[j], new, k), span[j], new, k)
        left = _dot(new, new, k)
        if left > 0.01 * original:
            break
    if left <= least * original:
        return 0.0
    for i in range(k):
        new[i] /= math.sqrt(left)
    return math.sqrt(left)


@inner
def _span(loadings: Floats, columns: Bools, span: Floats) -> int:
    """Put an orthonormal basis for the chosen rows of `loadings` in `span`, and return its size."""
    k = len(loadings)
    rank = chosen = int64(0)
    for j in range(k):
        chosen += columns[j]
    for j in range(k):
        if chosen == k:
            _clear(span[j], k)
            span[j, j], rank = 1.0, k
        elif columns[j] and _extend(span, rank, loadings[j], 0.0) > 0:
            rank += 1
    return rank


@kernel
def project(loadings: Matrix, subsets: MaskMatrix, target: Vector, coordinates: Matrix) -> None:
    """Add to each row of `coordinates` the least-squares fit of `target` on that subset of columns."""
    k = len(target)
    span = np.empty((k, k))
    for subset in range(len(subsets)):
        for j in range(_span(loadings, subsets[subset], span)):
            _add(_dot(span[j], target, k), span[j], coordinates[subset], k)


@inlined
def _restrict(basis: Floats, span: Floats, own: Floats) -> None:
    """own = span @ basis: an orthonormal basis for a subset."""
    for start in range(0, basis.shape[1], CHUNK):
        count = min(CHUNK, basis.shape[1] - start)
        for j in range(len(own)):
            _clear(own[j][start:], count)
            for i in range(len(basis)):
                if span[j, i] != 0:
                    _add(span[j, i], basis[i][start:], own[j][start:], count)


@inlined
def _jump(basis: Floats, resid: Floats, lower: float, upper: float, step: Floats, drift: Floats) -> bool:
    """Make `step` lead to this piece's fixed point, if that attracts the iteration.

    `step` leads to the minimum at the present scale, and `drift` is how that minimum moves with the scale.
    """
    shift = feedback = 0.0
    middles = 0
    for i in range(len(resid)):
        if abs(resid[i]) == lower or abs(resid[i]) == upper:
            middles += 1
            side = -1.0 if resid[i] > 0 else 1.0
            for j in range(len(basis)):
                shift += side * basis[j, i] * step[j]
                feedback += side * basis[j, i] * drift[j]
    _add(shift / (middles * MAD_CONSTANT - feedback), drift, step, len(basis))
    return middles == 2 - (len(resid) & 1) and feedback < 0.99 * middles * MAD_CONSTANT


@kernel
def fit_subsets(
    full_basis: Matrix,
    loadings: Matrix,
    subsets: MaskMatrix,
    y: Vector,
    coordinates: Matrix,
    scales: Vector,
    converged: Mask,
    loss: Vector,
    rule: int,
    floor: float,
    tolerance: float,
    max_steps: int,
    stop: Mask,
    scratch: Matrix,
) -> None:
    """Fit each subset of columns. `coordinates` and `scales` hold the starts and get the fits.

    A fit also ends when its scale falls to `floor` (an exact fit), or when another thread sets `stop`.
    `scratch` needs three rows of n, and one more for each column of the largest proper subset.
    """
    k, n = full_basis.shape
    kind, a, b, c = loss[0], loss[1], loss[2], loss[3]
    resid, weights, pull = scratch[0], scratch[1], scratch[2]
    coef, step, drift, rows = np.empty(k), np.empty(k), np.empty(k), np.empty(min(n, CHUNK if k <= 32 else 1024))
    span, gram, packed = np.empty((k, k)), np.empty((k, k + 4)), np.empty((k + 4, len(rows) + 8))
    for j in range(k + 4):
        _clear(packed[j], packed.shape[1])
    for fit in range(len(subsets)):
        if stop[0]:
            return
        p = _span(loadings, subsets[fit], span)
        basis = full_basis
        if p < k:
            basis = scratch[3 : 3 + p]
            _restrict(full_basis, span, basis)
        for j in range(p):
            coef[j] = _dot(span[j], coordinates[fit], k)

        scale, lower, upper, last_change = scales[fit], 0.0, 0.0, 0.0
        moved, damping, reversals = math.inf, 1.0, 0
        last_piece = tried_piece = 0
        newton_steps = 8 if n >= max(TALL, 200 * p) else 0
        jumped = settled = False
        for count in range(max_steps + 1):
            _residuals(basis, y, coef, resid)
            if rule == MAD_SCALE or (rule == S_SCALE and count == 0):
                reach = 2.0 * moved / math.sqrt(n)
                lower, upper = _middle(resid, lower - reach, upper + reach, pull)
                mad = (0.5 * lower + 0.5 * upper) / MAD_CONSTANT
                if not jumped and (mad - scale) * last_change < 0:  # a cycle is damped to its fixed point
                    reversals += 1
                    if reversals % REVERSALS_BEFORE_DAMPING == 0:
                        damping = max(0.5 * damping, 1.0 / 64)
                last_change = 1.0 if mad > scale else -1.0
                scale = mad if damping == 1.0 else scale + damping * (mad - scale)
            if rule == S_SCALE:
                scale = _s_scale(resid, max(scale, floor), c, 0.5 * (n - p))
            piece = _piece(resid, c * scale, lower, upper) if kind == HUBER and rule == MAD_SCALE else 0
            if jumped and piece != last_piece:
                _add(-1.0, step, coef, p)
                moved, last_piece, jumped = math.inf, 0, False
                continue
            settled = settled or jumped or scale <= floor
            if settled or count == max_steps or stop[0]:
                break

            can_jump = piece == last_piece and piece != tried_piece and damping == 1.0
            is_newton = piece != last_piece and newton_steps > 0 and moved < NEAR * scale * math.sqrt(n)
            last_piece = piece
            if can_jump or is_newton:
                for i in range(n):
                    weights[i] = 1.0 if abs(resid[i]) <= c * scale else 0.0
                    pull[i] = min(max(resid[i], -c * scale), c * scale)
                _normal_equations(basis, weights, pull, gram, step, rows, packed)
                curvature = _factor(gram, p)
                _solve(gram, step, p)
                is_newton = is_newton and curvature > 0.2
                newton_steps = newton_steps - 1 if is_newton else 0
                if can_jump and curvature > 1e-4:
                    for i in range(n):
                        pull[i] *= (1.0 - weights[i]) / scale
                    for j in range(p):
                        drift[j] = _dot(basis[j], pull, n)
                    _solve(gram, drift, p)
                    jumped = _jump(basis, resid, lower, upper, step, drift)
                tried_piece = piece if can_jump else tried_piece
            if not (jumped or is_newton):
                for i in range(n):
                    weights[i] = _weight(abs(resid[i]) / scale, kind, a, b, c)
                    pull[i] = weights[i] * resid[i]
                _normal_equations(basis, weights, pull, gram, step, rows, packed)
                _factor(gram, p)
                _solve(gram, step, p)
            moved = size = 0.0
            for j in range(p):
                coef[j] += step[j]
                moved += abs(step[j])
                size = max(size, abs(coef[j]))
            settled = not jumped and moved <= damping * tolerance * scale * math.sqrt(n) + ROUNDING * size * p

        scales[fit], converged[fit] = scale, settled
        _clear(coordinates[fit], k)
        for j in range(p):
            _add(coef[j], span[j], coordinates[fit], k)


@kernel
def interpolate(rows: Matrix, y: Vector, draws: IntMatrix, coefs: Matrix, used: IntVector) -> None:
    """Add to each row of `coefs` the plane through k drawn rows of the data. `used` lists the last set.

    A row that adds no direction is skipped, and when the draws run out the rows are taken in turn, so a
    rare level of a factor never spoils a draw.
    """
    n, k = rows.shape
    span = np.empty((k, k))
    for start in range(len(draws)):
        coef, rank, row = coefs[start], int64(0), 0
        for i in range(draws.shape[1] + n):
            if rank == k:
                break
            row = draws[start, i] if i < draws.shape[1] else (row + 1) % n
            reach = _extend(span, rank, rows[row], 1e-12)
            if reach > 0:
                _add((y[row] - _dot(rows[row], coef, k)) / reach, span[rank], coef, k)
                used[rank] = row
                rank += 1
