"""Compiled M-estimation in an orthonormal basis.

Every step is the reweighting step of `MASS::rlm`, because Huber's estimator with a MAD scale can have
several fixed points and the answer is the one that this path reaches. Orthonormality makes the step cheap:
its matrix is the identity less the downweighted rows. One short cut is exact: while no residual crosses
a corner of Huber's psi and the same rows give the median, the fixed point solves a linear system, and it is
taken only if it lies on that same piece. With very many rows the pieces are tiny, so the last stretch to that
piece is made by Newton steps, once the path is near its end and the loss is firmly convex there.

Matrices hold one column of the design in each row.
"""

import math
from typing import NamedTuple

import numpy as np

from gpformula.linalg.arrays import Bools, Floats, IntMatrix, IntVector, Mask, MaskMatrix, Matrix, SingleVector, Vector
from gpformula.linalg.jit import inlined, inner, int64, kernel

HUBER, BISQUARE, HAMPEL = 0, 1, 2  # The families of psi.
MAD_SCALE, FIXED_SCALE, S_SCALE, PROPOSAL_2 = 0, 1, 2, 3  # How the scale is found at each step.
MAD_CONSTANT = 0.6745  # The normal law's MAD, rounded as in MASS.
REVERSALS_BEFORE_DAMPING = 40  # A scale that converges does not change direction this often.
LEAST_DAMPING = 1 / 64  # Smaller steps could not converge within the limit on steps.
TALL = 20_000  # With this many rows, the path seldom stays on one piece for two steps.
NEAR = 0.02  # After a step of this many scales, the path is near enough its end for Newton's method.
MOST_NEWTON_STEPS = 8  # They converge in three or four, or never.
FIRMLY_CONVEX = 0.2  # Newton's method needs this share of least squares' curvature in every direction.
SOLVABLE = 1e-4  # With less curvature than this, a piece's fixed point is not worth solving for.
SINGULAR = 1e-13  # A smaller pivot is rounding.
RIDGE = 1e-3  # This keeps rounding in a direction without weight below the tolerance.
REFINEMENTS = 3  # Each takes the ridge's effect on the other directions down by that factor, to the tolerance.
ALIASED = 1e-9  # Among aliased columns, one that adds this share of its length to the others adds nothing.
ROUNDING = 8e-16  # The relative error of a coordinate.
PROBED = 1024  # A sample of this size brackets a median within a tenth of the values, 999 times in 1,000.
CHUNK = 4096  # This many rows are handled at a time, to stay in the cache.

# The fields of the array that `follow_mad` keeps.
SCALE, DAMPING, REVERSALS, DIRECTION = 0, 1, 2, 3


class Psi(NamedTuple):
    """A family and its constants. Only Hampel's has `a` and `b`."""

    family: int
    a: float
    b: float
    c: float


class Rule(NamedTuple):
    """How the scale is found, and when a fit ends."""

    scaling: int
    least_scale: float  # A fit ends when its scale falls to this.
    tolerance: float  # It has converged when the fitted values move by less than this many scales.
    max_steps: int


class Absorbed(NamedTuple):
    """The levels of a factor that every model has; see `groups.py`. Without one, these are empty."""

    codes: IntVector
    entries: Vector
    effects: Vector  # The fit's coordinate on each level's vector. The last fit leaves its own here.


class Subsets(NamedTuple):
    """The models to fit. The design's columns are `loadings @ vectors`, and each mask picks some."""

    vectors: Matrix  # (r, n), orthonormal
    loadings: Matrix  # (k, r)
    masks: MaskMatrix  # (models, k)
    absorbed: Absorbed


class Fits(NamedTuple):
    """Several fits, as coordinates in one basis."""

    coordinates: Matrix  # (models, r)
    scales: Vector
    converged: Mask


class _Work(NamedTuple):
    """The arrays of the fit in progress."""

    resid: Floats
    weights: Floats
    pull: Floats  # Each row's weight times its residual.
    coef: Floats
    step: Floats
    drift: Floats
    gram: Floats
    rows: Floats  # The downweighted rows of a chunk.
    packed: Floats  # Their values, side by side.
    absorbed: Absorbed
    by_level: Floats  # Each level's weighted sums: with the p vectors, with itself, and of the pull.


@inner
def _weight(u: float, psi: Psi) -> float:
    """psi(u) / u for u >= 0."""
    family, a, b, c = psi
    if family == HUBER:
        return c / max(u, c)
    if family == BISQUARE:
        inside = max(1.0 - (u / c) * (u / c), 0.0)
        return inside * inside
    return a / max(u, a) * min(max((c - u) / (c - b), 0.0), 1.0)


@inlined
def _rho(u: float, psi: Psi) -> float:
    family, a, b, c = psi
    if family == HUBER:
        return min(u, c) * (u - 0.5 * min(u, c))
    if family == BISQUARE:
        inside = max(1.0 - (u / c) * (u / c), 0.0)
        return c * c / 6.0 * (1.0 - inside * inside * inside)
    descent = min(max(u - b, 0.0), c - b)
    return min(u, a) * (min(u, b) - 0.5 * min(u, a)) + a * descent * (1.0 - 0.5 * descent / (c - b))


@inlined
def _slope(u: float, psi: Psi) -> float:
    """psi'(u) for u >= 0."""
    family, a, b, c = psi
    if family == HUBER:
        return 1.0 if u <= c else 0.0
    if family == BISQUARE:
        square = min((u / c) * (u / c), 1.0)
        return (1.0 - square) * (1.0 - 5.0 * square)
    return 1.0 if u <= a else (-a / (c - b) if b < u <= c else 0.0)


@kernel
def describe(
    resid: Vector, scale: float, psi: Psi, weights: Vector, slopes: Vector
) -> tuple[float, float, float, float]:
    """Fill in each row's weight and psi'; return the means of rho, psi^2, psi' and psi'^2."""
    n = len(resid)
    rho = psi2 = slope = slope2 = 0.0
    for i in range(n):
        u = min(abs(resid[i]) / scale, 1e300)
        weights[i], slopes[i] = _weight(u, psi), _slope(u, psi)
        rho += _rho(u, psi) / n
        psi2 += (u * weights[i]) * (u * weights[i])
        slope += slopes[i]
        slope2 += slopes[i] * slopes[i]
    return rho, psi2 / n, slope / n, slope2 / n


@kernel
def follow_mad(state: Vector, mad: float) -> float:
    """The next scale: the MAD itself, or part of the way to it if the scale keeps changing direction."""
    if (mad - state[SCALE]) * state[DIRECTION] < 0:
        state[REVERSALS] += 1
        if state[REVERSALS] % REVERSALS_BEFORE_DAMPING == 0:
            state[DAMPING] = max(0.5 * state[DAMPING], LEAST_DAMPING)
    state[DIRECTION] = 1.0 if mad > state[SCALE] else -1.0
    state[SCALE] = mad if state[DAMPING] == 1.0 else state[SCALE] + state[DAMPING] * (mad - state[SCALE])
    return state[SCALE]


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


@inner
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
def _middle(resid: Floats, low: float, high: float, scratch: Floats, least: float) -> tuple[float, float]:
    """The two middle values, absolute if `least` is 0 and signed if it is -inf. Fast if they are in [low, high]."""
    n = len(resid)
    while True:
        below, kept = 0, np.uintp(0)
        for i in range(n):
            size = abs(resid[i]) if least == 0 else resid[i]
            below += size < low
            scratch[kept] = size
            kept += np.uintp(not ((size < low) | (size > high)))
        if below <= (n - 1) >> 1 and below + np.intp(kept) > n >> 1:
            lower, upper = _order_statistic(scratch, np.intp(kept), ((n - 1) >> 1) - below)
            return lower, (lower if n & 1 else upper)
        low, high = least, math.inf


@inner
def _median(values: Floats, scratch: Floats, least: float) -> float:
    """See `_middle`. Of many values, a sample says where to look."""
    low, high, step = least, math.inf, len(values) // PROBED
    for side in range(2 if step > 4 else 0):
        for i in range(PROBED):
            scratch[i] = abs(values[i * step]) if least == 0 else values[i * step]
        edge = _order_statistic(scratch, np.intp(PROBED), np.intp(PROBED * (0.45 + 0.1 * side)))[0]
        low, high = (low, edge) if side else (edge, high)
    lower, upper = _middle(values, low, high, scratch, least)
    return 0.5 * lower + 0.5 * upper


@kernel
def median_size(values: Vector) -> float:
    """median(|values|), of at least one value."""
    return _median(values, np.empty(len(values)), 0.0)


@kernel
def score(values: Vector, farthest: float, scores: SingleVector, scratch: Matrix) -> int:
    """Fill in each value's distance from the median in MADs, and return how many tie with the median.

    Those are left out of the MAD, so that a dummy or a mostly-zero amount has a spread too.
    """
    centre, gaps, kept = _median(values, scratch[0], -math.inf), scratch[1], np.uintp(0)
    for i in range(len(values)):
        gaps[kept] = values[i] - centre
        kept += np.uintp(abs(values[i] - centre) > 1e-14 * abs(centre))
    spread = _median(gaps[:kept], scratch[0], 0.0) / MAD_CONSTANT if kept else math.inf
    for i in range(len(values)):
        scores[i] = min(max((values[i] - centre) / spread, -farthest), farthest)
    return len(values) - int64(kept)  # type: ignore[arg-type]


@inlined
def _residuals(basis: Floats, y: Floats, coef: Floats, resid: Floats) -> None:
    for start in range(0, len(y), CHUNK):
        part, source = resid[start : start + CHUNK], y[start:]
        for i in range(len(part)):
            part[i] = source[i]
        for j in range(len(basis)):
            _add(-coef[j], basis[j][start:], part, len(part))


@inner
def _normal_equations(basis: Floats, work: _Work) -> None:
    """Set the lower half of `gram` to Q'WQ, from the rows with w < 1 alone, and `step` to Q'pull."""
    weights, pull, gram, cross, rows, packed = work.weights, work.pull, work.gram, work.step, work.rows, work.packed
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


@inlined
def _proposal_2(resid: Floats, scale: float, c: float, df: int) -> float:
    """A step towards the scale at which sum(psi^2) is what `df` normal errors would give."""
    inside = math.erf(c / math.sqrt(2.0))
    expected = inside + c * c * (1.0 - inside) - c * math.sqrt(2.0 / math.pi) * math.exp(-0.5 * c * c)
    total = 0.0
    for i in range(len(resid)):
        u = min(abs(resid[i]) / scale, c)
        total += u * u
    return scale * math.sqrt(total / (df * expected))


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


@kernel
def find_span(loadings: Matrix, columns: Mask, span: Matrix) -> int:
    """Put an orthonormal basis for the chosen rows of `loadings` in `span`, and return its size."""
    k, r = loadings.shape
    rank = chosen = int64(0)
    for j in range(k):
        chosen += columns[j]
    if chosen == k:
        for j in range(r):
            _clear(span[j], r)
            span[j, j] = 1.0
        return r
    least = 0.0 if k == r else ALIASED * ALIASED
    for j in range(k):
        if columns[j] and rank < r and _extend(span, rank, loadings[j], least) > 0:
            rank += 1
    return rank


@kernel
def project(loadings: Matrix, masks: MaskMatrix, target: Vector, coordinates: Matrix) -> None:
    """Add to each row of `coordinates` the least-squares fit of `target` on that subset of columns."""
    r = loadings.shape[1]
    span = np.empty((r, r))
    for model in range(len(masks)):
        for j in range(find_span(loadings, masks[model], span)):
            _add(_dot(span[j], target, r), span[j], coordinates[model], r)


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


@inner
def _eliminate_levels(basis: Floats, work: _Work) -> None:
    """Take the absorbed levels out of the normal equations. Their own block is diagonal, so that is cheap."""
    p, codes, entries, sums = len(basis), work.absorbed.codes, work.absorbed.entries, work.by_level
    for level in range(len(sums)):
        _clear(sums[level], p + 2)
    for i in range(len(codes)):
        own = sums[codes[i]]
        own[p] += work.weights[i] * entries[i] * entries[i]
        own[p + 1] += work.pull[i] * entries[i]
        for j in range(p if work.weights[i] < 1.0 else 0):  # With weights of 1, the vectors are orthogonal to a level.
            own[j] -= (1.0 - work.weights[i]) * entries[i] * basis[j, i]
    for level in range(len(sums)):
        own = sums[level]
        for j in range(p):
            work.step[j] -= own[j] / own[p] * own[p + 1]
            _add(-own[j] / own[p], own, work.gram[j], j + 1)


@inner
def _solve_for_step(basis: Floats, work: _Work) -> float:
    """Set `step` from `weights` and `pull`. Returns the least curvature, where least squares has 1."""
    _normal_equations(basis, work)
    _eliminate_levels(basis, work)
    curvature = _factor(work.gram, len(basis))
    if curvature <= SINGULAR:  # With a ridge the fit stays put where no row has weight, whatever the basis.
        _normal_equations(basis, work)
        _eliminate_levels(basis, work)
        for j in range(len(basis)):
            work.gram[j, j] += RIDGE
        _factor(work.gram, len(basis))
    _solve(work.gram, work.step, len(basis))
    for done in range(REFINEMENTS if curvature <= SINGULAR else 0):
        for j in range(len(basis)):
            work.drift[j] = RIDGE * (work.drift[j] if done else work.step[j])
        _solve(work.gram, work.drift, len(basis))
        _add(1.0, work.drift, work.step, len(basis))
    return curvature


@inlined
def _reweighting_step(basis: Floats, scale: float, psi: Psi, work: _Work) -> None:
    resid, weights, pull = work.resid, work.weights, work.pull
    for i in range(len(resid)):
        weights[i] = _weight(abs(resid[i]) / scale, psi)
        pull[i] = weights[i] * resid[i]
    _solve_for_step(basis, work)


@inlined
def _newton_step(basis: Floats, corner: float, work: _Work) -> float:
    """The step to the minimum of Huber's loss, if no row were to cross a corner. Returns the least curvature."""
    resid, weights, pull = work.resid, work.weights, work.pull
    for i in range(len(resid)):
        weights[i] = 1.0 if abs(resid[i]) <= corner else 0.0
        pull[i] = min(max(resid[i], -corner), corner)
    return _solve_for_step(basis, work)


@inlined
def _find_drift(basis: Floats, scale: float, work: _Work) -> None:
    """After a Newton step, set `drift` to how its end moves with the scale."""
    weights, pull = work.weights, work.pull
    for i in range(len(pull)):
        pull[i] *= (1.0 - weights[i]) / scale
    for j in range(len(basis)):
        work.drift[j] = _dot(basis[j], pull, len(pull))
    _solve(work.gram, work.drift, len(basis))


@inlined
def _take_step(work: _Work, p: int) -> tuple[float, float]:
    """Returns how far the coordinates moved, and how much of that may be rounding."""
    moved = size = 0.0
    for j in range(p):
        work.coef[j] += work.step[j]
        moved += abs(work.step[j])
        size = max(size, abs(work.coef[j]))
    effects = work.absorbed.effects
    for level in range(len(effects)):
        own = work.by_level[level]
        step = (own[p + 1] - _dot(own, work.step, p)) / own[p]
        effects[level] += step
        moved, size = moved + abs(step) / len(effects), max(size, abs(effects[level]))
    return moved, ROUNDING * size * max(p, 1)


@inlined
def _iterate(
    basis: Floats, y: Floats, scale: float, psi: Psi, rule: Rule, stop: Bools, work: _Work
) -> tuple[float, bool]:
    """Reweight from `work.coef` to the fixed point. Returns the scale, and whether it converged."""
    p, n = basis.shape
    resid, state = work.resid, np.empty(4)
    codes, entries, effects = work.absorbed
    state[SCALE], state[DAMPING], state[REVERSALS], state[DIRECTION] = scale, 1.0, 0.0, 0.0
    has_pieces = psi.family == HUBER and rule.scaling == MAD_SCALE and len(effects) == 0
    newton_steps = MOST_NEWTON_STEPS if n >= max(TALL, 200 * p) else 0
    lower, upper, moved = 0.0, 0.0, math.inf
    last_piece = tried_piece = 0
    jumped = settled = False
    for count in range(rule.max_steps + 1):
        # Find the residuals and their scale.
        _residuals(basis, y, work.coef, resid)
        for i in range(len(codes)):
            resid[i] -= effects[codes[i]] * entries[i]
        if rule.scaling == MAD_SCALE or (rule.scaling != FIXED_SCALE and count == 0):
            reach = 2.0 * moved / math.sqrt(n)
            lower, upper = _middle(resid, lower - reach, upper + reach, work.pull, 0.0)
            state[DIRECTION] *= not jumped  # A jump is no reversal.
            scale = follow_mad(state, (0.5 * lower + 0.5 * upper) / MAD_CONSTANT)
        if rule.scaling == S_SCALE:
            scale = _s_scale(resid, max(scale, rule.least_scale), psi.c, 0.5 * (n - p))
        last_scale = scale
        if rule.scaling == PROPOSAL_2:
            scale = _proposal_2(resid, max(scale, 2 * rule.least_scale), psi.c, n - p - len(effects))

        # A jump that stayed on its piece has reached the fixed point. Any other is taken back.
        piece = _piece(resid, psi.c * scale, lower, upper) if has_pieces else 0
        if jumped and piece != last_piece:
            _add(-1.0, work.step, work.coef, p)
            moved, last_piece, jumped = math.inf, 0, False
            continue
        settled = settled or jumped or scale <= rule.least_scale
        if settled or count == rule.max_steps or stop[0]:
            break

        # Take a short cut if there is one, or else a step of plain reweighting.
        can_jump = piece == last_piece and piece != tried_piece and state[DAMPING] == 1.0
        is_newton = piece != last_piece and newton_steps > 0 and moved < NEAR * scale * math.sqrt(n)
        last_piece = piece
        if can_jump or is_newton:
            curvature = _newton_step(basis, psi.c * scale, work)
            is_newton = is_newton and curvature > FIRMLY_CONVEX
            newton_steps = newton_steps - 1 if is_newton else 0
            if can_jump and curvature > SOLVABLE:
                _find_drift(basis, scale, work)
                jumped = _jump(basis, resid, lower, upper, work.step, work.drift)
            tried_piece = piece if can_jump else tried_piece
        if not (jumped or is_newton):
            _reweighting_step(basis, scale, psi, work)
        moved, rounding = _take_step(work, p)
        moved += abs(scale - last_scale)
        settled = not jumped and moved <= state[DAMPING] * rule.tolerance * scale * math.sqrt(n) + rounding
    return scale, settled


@inlined
def _make_work(r: int, scratch: Floats, absorbed: Absorbed) -> _Work:
    rows = np.empty(min(scratch.shape[1], CHUNK if r <= 32 else CHUNK // 4))
    gram, packed = np.empty((r, r + 4)), np.empty((r + 4, len(rows) + 8))
    for j in range(r + 4):
        _clear(packed[j], packed.shape[1])
    coef, step, drift, by_level = np.empty(r), np.empty(r), np.empty(r), np.empty((len(absorbed.effects), r + 2))
    return _Work(scratch[0], scratch[1], scratch[2], coef, step, drift, gram, rows, packed, absorbed, by_level)


@kernel
def fit_subsets(subsets: Subsets, y: Vector, fits: Fits, psi: Psi, rule: Rule, stop: Mask, scratch: Matrix) -> None:
    """Fit each subset. `fits` holds the starts, and gets the fits. Another thread may set `stop`.

    `scratch` needs three rows of n, and one more for each column of the largest proper subset.
    """
    r = len(subsets.vectors)
    work, span = _make_work(r, scratch, subsets.absorbed), np.empty((r, r))
    for model in range(len(subsets.masks)):
        if stop[0]:
            return
        coordinates = fits.coordinates[model]
        p = find_span(subsets.loadings, subsets.masks[model], span)
        basis = subsets.vectors
        if p < len(scratch) - 2:  # Only the full model is wider.
            basis = scratch[3 : 3 + p]
            _restrict(subsets.vectors, span, basis)
        for j in range(p):
            work.coef[j] = _dot(span[j], coordinates, r)
        codes, entries, effects = subsets.absorbed
        _clear(effects, len(effects))
        for i in range(len(codes)):  # The levels start from least squares.
            effects[codes[i]] += entries[i] * y[i]
        fits.scales[model], fits.converged[model] = _iterate(basis, y, fits.scales[model], psi, rule, stop, work)
        _clear(coordinates, r)
        for j in range(p):
            _add(work.coef[j], span[j], coordinates, r)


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
