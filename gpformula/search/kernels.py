"""Compiled branch and bound, and the local search that gives it a first incumbent.

Both work on a least-squares bound, ss(model) + floor[p] + t * term_price, and know nothing of the estimator.
A node has blocks fixed in (I), fixed out, and free (F). For F's columns it keeps A, their Gram matrix given
I; H, the inverse of A; and beta, their coefficients in the model I + F, whose sum of squares is `ss`. Every
model below the node then has the sum of squares ss + (x - beta)' A (x - beta) for some sparse x, so:

- Dropping block g costs at least beta_g' (H_gg)^-1 beta_g.
- For any diagonal D with A - D positive semidefinite and any vector b, with z = A beta, w = z - (A - D) b,
  no model beats  ss + beta'z - b'(A - D)b - sum over g of max(0, |w_g|^2 / d_g - price_g).  This is the dual
  of the perspective relaxation, and |w_g|^2 / d_g - price_g is block g's gain. Coordinate descent finds a good
  b, and `relaxation.py` a good D. Neither can make the bound wrong, only loose.

A pool is a block that stands for the joint span of aliased columns; see `bound.py`. A model uses a subspace of
it, so its gain is that of its best subspace. It never enters: the node is handed back to be built afresh.

Nodes lie one after another in a flat arena, each as the rows of A, the rows of H, then NODE_VECTORS vectors.
The two searches share this file because they share their arithmetic; see `jit.py`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpformula.linalg.arrays import ByteMatrix, Floats, Ints, IntVector, Mask, MaskMatrix, Matrix, Vector
from gpformula.linalg.jit import bare_kernel, inlined, inner, int64

# A block's status. The last two are decisions that the node's matrices do not yet reflect.
FREE, IN, OUT, ENTERING, LEAVING = range(5)
# What became of a node. `branch` returns the first five, and deals with the others itself.
DONE, PAUSED, NEEDS_MEMORY, NEEDS_DIAGONAL, NEEDS_REBUILDING, PRUNED, NARROWED, STANDS, IS_MODEL = range(9)
# The fields of a node's frame on the stack.
OFFSET = 0  # Where the node starts in the arena.
WIDTH = 1  # Its free columns.
SS = 2
BOUND = 3  # No model below it has a lower bound.
TUNED_AT = 4  # The work done when it was made, or last got a diagonal.
SHARE = 5  # Its share of the whole tree, for the progress bar.
HURDLE = 6  # What the limits on the number of terms last added to a term's price.
FRAME_FIELDS = 7
DEPTH, WORK = range(2)  # The fields of `counters`. Work is counted in multiplications, roughly.
NODE_VECTORS, LASTING_VECTORS = 5, 3  # The vectors of `Node`, and how many of them outlast a change of its columns.

NODE_WORK, BLOCK_WORK = 500, 60  # What the bookkeeping of a node, and of a step on a block, costs.
FEW_COLUMNS = 12  # With no more free columns than this, finishing a subtree is quicker than relaxing it.
# A subtree gets a new diagonal once it has cost TUNING_WORK * f^3 + PYTHON_WORK, a few times what that will cost.
TUNING_WORK, PYTHON_WORK = 150.0, 2e7
LEAST_PRICE = 1e-3  # Branching takes a lower price for this one, so that its weights stay positive.
WHOLE = 1.01  # Just above a relaxed indicator of 1, so that a block which is wholly in can still be branched on.
MOST_SWEEPS = 30
MOST_POOL_WORK = 4e5  # A pool whose subspaces cost more than this to go through is priced as a whole.
SAME_SPAN, NEW_DIRECTION = 1e-26, 1e-12  # Squared lengths that are surely rounding, and surely more than that.
EXPLAINED = 1e-9  # The local search passes over a column of which others leave a smaller squared length.
LEAST_STEP = 1e-9  # A move must improve the bound by this share, so that rounding cannot make it circle.

Status = NDArray[np.int8]


class Blocks(NamedTuple):
    """The blocks that are free at the root, in the order of their columns."""

    widths: IntVector
    is_term: Mask
    is_shared: Mask  # It is in just when a term that needs it is.
    is_pool: Mask
    is_tied: Mask  # It has some entry in `needs` or `clashes`.
    needs: MaskMatrix
    clashes: MaskMatrix


class Pools(NamedTuple):
    """A seat is one block's part in one pool."""

    first_seats: IntVector  # Block g's seats start here. Only pools have any.
    holders: IntVector  # Each seat's block.
    first_rows: IntVector  # Each seat's rows of `members` start here.
    members: Matrix  # The holders' columns, of length 1, in their pool's coordinates.
    sizes: IntVector  # The fewest columns that a block adds to p. This is its width unless it is a pool.
    payers: IntVector  # The pool that bears the price of a term with no columns of its own, or -1.


class Costs(NamedTuple):
    """A model is wanted if ss + floor[p] + t * term_price <= limit, and fewest <= t <= most."""

    floor: Vector
    slopes: Vector  # floor[q] >= floor[p] + slopes[p] * (q - p) for q > p.
    term_price: float
    limit: float
    fewest: int
    most: int
    error: float  # The relative rounding error to allow for.


class Stack(NamedTuple):
    """The open nodes of a depth-first search."""

    arena: Vector
    frames: Matrix
    statuses: ByteMatrix
    counters: Vector


class Scratch(NamedTuple):
    """Work space. In the tree, the first six have an entry for each free block of the node in hand."""

    blocks: IntVector
    starts: IntVector
    prices: Vector  # The least that adding it costs.
    tolls: Vector  # Its price in the relaxation.
    losses: Vector  # The least that dropping it costs.
    gains: Vector
    columns: IntVector
    counts: IntVector
    values: Vector
    matrix: Matrix


class Node(NamedTuple):
    """A node's width, and where its parts start in the arena."""

    f: int
    gram: int
    inverse: int
    beta: int
    dual: int
    diagonal: int
    spare: int
    gradient: int  # A (beta - b).


class Tally(NamedTuple):
    """What a node's decisions come to."""

    n_free: int
    base: float  # The bound if the free blocks cost nothing.
    slope: float  # The least price of one more column.
    need: int  # The fewest terms that must still enter.
    room: int  # The most that can.
    cheapest: float  # The least price of a free term.
    only_terms: bool  # Every free block is a term.
    is_capped: bool  # The limits on the number of terms are what set `need` or `room`.


@inner
def _dot(arena: Floats, x: int, y: int, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += arena[np.uintp(x + i)] * arena[np.uintp(y + i)]
    return total


@inner
def _add(arena: Floats, factor: float, x: int, y: int, n: int) -> None:
    for i in range(n):
        arena[np.uintp(y + i)] += factor * arena[np.uintp(x + i)]


@inner
def _copy(arena: Floats, x: int, y: int, n: int) -> None:
    for i in range(n):
        arena[np.uintp(y + i)] = arena[np.uintp(x + i)]


@inner
def _quadratic(
    arena: Floats, matrix: int, f: int, vector: int, columns: Ints, w: int, work: Floats, least: float
) -> tuple[float, int]:
    """v' M^-1 v on the first w of `columns`, and M's positive pivots. Pivots under `least` in size are skipped."""
    total, positive = 0.0, 0
    for i in range(w + 1):  # These are the LDL' factors of M bordered by v. The diagonal holds 1 / D.
        row = matrix + columns[i] * f if i < w else vector
        for j in range(min(i + 1, w)):
            value = arena[row + columns[j]]
            for earlier in range(j):
                value -= work[i, np.uintp(earlier)] * work[j, np.uintp(earlier)] * work[w + 1, np.uintp(earlier)]
            work[i, j] = value
            if i == j:
                work[w + 1, j] = 1.0 / value if abs(value) > least else 0.0
                positive += value > least
            elif i == w:
                total += value * value * work[w + 1, j]
    return total, positive


@inner
def _node(frame: Floats) -> Node:
    a, f = int(frame[OFFSET]), int(frame[WIDTH])
    beta = a + 2 * f * f
    return Node(f, a, a + f * f, beta, beta + f, beta + 2 * f, beta + 3 * f, beta + 4 * f)


@inner
def _decide(status: Status, blocks: Blocks, block: int, verdict: int) -> bool:
    """Mark a block, and what is tied to it, as ENTERING or LEAVING. False if that contradicts an earlier mark."""
    first, last = (0, len(status)) if blocks.is_tied[block] else (block, block + 1)
    for other in range(first, last):
        mark = FREE
        if other == block or (blocks.needs[block, other] if verdict == ENTERING else blocks.needs[other, block]):
            mark = verdict
        elif verdict == ENTERING and blocks.clashes[block, other]:
            mark = LEAVING
        if status[other] == FREE:
            status[other] = mark
        elif mark != FREE and status[other] == ENTERING + LEAVING - mark:
            return False
    return True


@inner
def _eliminate(arena: Floats, node: Node, fate: Ints) -> float:
    """Eliminate the entering columns from A, and the leaving ones from H and beta. Returns the rise in ss."""
    f, rise = node.f, 0.0
    for j in range(f):
        if fate[j] != FREE:
            matrix = node.gram if fate[j] == ENTERING else node.inverse
            pivot = matrix + j * f
            inverse = -1.0 / arena[pivot + j]
            if fate[j] == LEAVING:
                rise -= arena[node.beta + j] * arena[node.beta + j] * inverse
                _add(arena, arena[node.beta + j] * inverse, pivot, node.beta, f)
            for i in range(f):
                if fate[i] == FREE or (i > j and fate[i] == fate[j]):
                    _add(arena, arena[pivot + i] * inverse, pivot, matrix + i * f, f)
    return rise


@inner
def _close_gaps(arena: Floats, node: Node, fate: Ints, runs: Ints) -> None:
    """Keep the free columns' part of A, of H and of the lasting vectors."""
    f, target = node.f, node.gram
    n_ends = 0  # `runs` has the start and the end of each run of free columns.
    for j in range(f + 1):
        if (j < f and fate[j] == FREE) != (n_ends % 2 == 1):
            runs[n_ends], n_ends = j, n_ends + 1
    for row in range(2 * f + LASTING_VECTORS):
        for run in range(0, n_ends if row >= 2 * f or fate[row - f * (row >= f)] == FREE else 0, 2):
            _copy(arena, node.gram + row * f + runs[run], target, runs[run + 1] - runs[run])
            target += runs[run + 1] - runs[run]


@inner
def _commit(status: Status, widths: Ints, fate: Ints) -> int:
    """Make the pending decisions final, note each column's fate, and return how many columns stay free."""
    column = left = 0
    for block in range(len(status)):
        if status[block] != IN and status[block] != OUT:
            for _ in range(widths[block]):
                fate[column], column = status[block], column + 1
            left += widths[block] * (status[block] == FREE)
            status[block] -= (ENTERING - IN) * (status[block] != FREE)
    return left


@inner
def _settle_shared(status: Status, blocks: Blocks) -> int:
    """A shared block leaves with the last term that needs it. If it is in, that term must enter."""
    outcome = STANDS
    for shared in range(len(status)):
        if blocks.is_shared[shared] and (status[shared] == FREE or status[shared] == IN):
            holders = last = int64(0)
            for term in range(len(status)):
                if blocks.needs[term, shared] and blocks.is_term[term] and status[term] != OUT:
                    holders, last = holders + 1, term
            if holders == 0:
                if status[shared] == IN or not _decide(status, blocks, shared, int64(LEAVING)):
                    return PRUNED
                outcome = NARROWED
            elif holders == 1 and status[shared] == IN and status[last] == FREE:
                if not _decide(status, blocks, last, int64(ENTERING)):
                    return PRUNED
                outcome = NARROWED
    return outcome


@inner
def _tally(ss: float, status: Status, blocks: Blocks, pools: Pools, costs: Costs, scratch: Scratch) -> Tally:
    """List the free blocks and their prices."""
    p = t = n_free = n_terms = scratch.starts[0] = 0
    for block in range(len(status)):
        if status[block] == IN:
            p += blocks.widths[block]
            t += blocks.is_term[block]
        elif status[block] == FREE:
            scratch.blocks[n_free], scratch.starts[n_free + 1] = block, scratch.starts[n_free] + blocks.widths[block]
            n_free += 1
            n_terms += blocks.is_term[block]
    base, cheapest = ss * (1 - costs.error) + costs.floor[p] + t * costs.term_price, math.inf
    for i in range(n_free):
        block = scratch.blocks[i]
        scratch.prices[i] = costs.slopes[p] * pools.sizes[block] + costs.term_price * blocks.is_term[block]
        scratch.tolls[i] = scratch.prices[i] if pools.payers[block] < 0 else 0.0
        if blocks.is_term[block]:
            cheapest = min(cheapest, scratch.prices[i])
    room, cheapest = min(costs.most - t, n_terms), cheapest if n_terms else 0.0
    if base > costs.limit:
        room = -1
    elif cheapest * room > costs.limit - base:
        room = int((costs.limit - base) / cheapest)
    need = max(costs.fewest - t, 0)
    is_capped = need > 0 or room == costs.most - t < n_terms
    return Tally(n_free, base, costs.slopes[p], need, room, cheapest, n_terms == n_free, is_capped)


@inner
def _screen(
    arena: Floats, node: Node, tally: Tally, status: Status, blocks: Blocks, costs: Costs, scratch: Scratch
) -> int:
    """Fix the blocks that are too costly to drop, or too dear to add, one at a time."""
    slack = costs.limit - tally.base - tally.need * tally.cheapest
    outcome = STANDS
    for i in range(tally.n_free):
        block, width = scratch.blocks[i], scratch.starts[i + 1] - scratch.starts[i]
        for j in range(width):
            scratch.columns[j] = scratch.starts[i] + j
        loss = _quadratic(arena, node.inverse, node.f, node.beta, scratch.columns, width, scratch.matrix, 0.0)[0]
        scratch.losses[i] = loss * (1 - costs.error)
        is_term = blocks.is_term[block]
        must_enter = scratch.losses[i] > slack or (tally.only_terms and tally.need == tally.n_free)
        must_leave = scratch.prices[i] - tally.cheapest * (is_term and tally.need > 0) > slack
        must_leave = must_leave or (is_term and tally.room == 0)
        if must_leave or (must_enter and not blocks.is_pool[block]):
            if (must_enter and must_leave) or not _decide(status, blocks, block, LEAVING if must_leave else ENTERING):
                return PRUNED
            outcome = NARROWED
    return outcome


@inner
def _descend(arena: Floats, node: Node, start: int, end: int, price: float) -> tuple[float, int]:
    """One proximal step on a block of b. Returns the block's relaxed price, and how many entries moved."""
    f, d = node.f, arena[node.diagonal + start]
    curvature = pull = 0.0
    for i in range(start, end):
        row_sum = 0.0
        for j in range(start, end):
            row_sum += abs(arena[node.gram + i * f + j])
        curvature = max(curvature, row_sum)
    for i in range(start, end):
        arena[node.spare + i] = curvature * arena[node.dual + i] + arena[node.gradient + i]
        pull += arena[node.spare + i] * arena[node.spare + i]
    pull, threshold = math.sqrt(pull), math.sqrt(price * d)
    size = min((pull - threshold) / (curvature - d), pull / curvature) if pull > threshold else 0.0
    moved = 0
    for i in range(start, end):
        change = (arena[node.spare + i] * size / pull if size > 0 else 0.0) - arena[node.dual + i]
        if change != 0:
            arena[node.dual + i] += change
            _add(arena, -change, node.gram + i * f, node.gradient, f)
            moved += 1
    return (2 * threshold * size - d * size * size if size * d < threshold else price), moved


@inner
def _extend(span: Floats, rank: int, member: Floats, width: int) -> float:
    """Put in span[rank] the unit vector that `member` adds to the rows before. Returns the squared length added."""
    left = 0.0
    for i in range(width):
        span[rank, i] = member[i]
    for step in range(2 * rank):  # The second round removes what rounding left of the first.
        row, share = step % rank, 0.0
        for i in range(width):
            share += span[row, i] * span[rank, i]
        for i in range(width):
            span[rank, i] -= share * span[row, i]
    for i in range(width):
        left += span[rank, i] * span[rank, i]
    for i in range(width):
        span[rank, i] /= math.sqrt(left)
    return left


@inner
def _pool_gain(
    w: Floats, pool: int, crude: float, slope: float, status: Status, pools: Pools, term_price: float, scratch: Scratch
) -> tuple[float, float]:
    """The most that some of a pool's free holders gain from the pull w, and the work of finding it.

    Subsets come in counting order, so each extends the span of the last one that had a member fewer.
    """
    seats, ranks, span, width = scratch.columns, scratch.counts, scratch.matrix, len(w)
    n_seats, n_rows, whole = 0, 0, 0.0
    for seat in range(pools.first_seats[pool], pools.first_seats[pool + 1]):
        if status[pools.holders[seat]] == FREE:
            seats[n_seats], n_seats = seat, n_seats + 1
            n_rows = max(n_rows, pools.first_rows[seat + 1] - pools.first_rows[seat])
    work = 2.0 * (1 << min(n_seats, 30)) * n_rows * width * width
    if work > MOST_POOL_WORK:
        return crude, 0.0
    for i in range(width):
        whole += w[i] * w[i]
    explained, paid = span[width], span[width + 1]
    best, ranks[0], explained[0], paid[0] = -math.inf, 0, 0.0, 0.0
    for subset in range(1, 1 << n_seats):
        size = seat = 0
        for bit in range(n_seats - 1, -1, -1):
            if subset >> bit & 1:
                size, seat = size + 1, seats[bit]
        rank, explained[size] = ranks[size - 1], explained[size - 1]
        for row in range(pools.first_rows[seat], pools.first_rows[seat + 1]):
            left = _extend(span, rank, pools.members[row], width) if rank < width else 0.0
            if left > NEW_DIRECTION:
                share = 0.0
                for i in range(width):
                    share += span[rank, i] * w[i]
                rank, explained[size] = rank + 1, explained[size] + share * share
            elif left > SAME_SPAN:  # Rounding hides which way this column points, so it may explain anything.
                explained[size] = whole
        ranks[size], paid[size] = rank, paid[size - 1] + term_price * (pools.payers[pools.holders[seat]] == pool)
        best = max(best, min(explained[size], whole) - slope * rank - paid[size])
    return min(best + NEW_DIRECTION**0.5 * 1e-3 * whole, crude), work


@inner
def _best_gains(tally: Tally, is_term: Mask, scratch: Scratch) -> tuple[float, float, float]:
    """The most that the free blocks can gain with an allowed number of terms.

    Also returns the gain that would replace a chosen term's, and the gain that one more term would displace.
    """
    gains, top = scratch.gains, scratch.values
    total = of_terms = 0.0
    positive = 0
    for i in range(tally.n_free):
        if not is_term[scratch.blocks[i]]:
            total += max(gains[i], 0.0)
        elif gains[i] > 0:
            of_terms, positive = of_terms + gains[i], positive + 1
    if tally.need <= positive <= tally.room:
        return total + of_terms, 0.0, 0.0
    chosen = tally.room if positive > tally.room else tally.need
    for place in range(chosen + 1):
        top[place] = -math.inf
    for i in range(tally.n_free):
        if is_term[scratch.blocks[i]] and gains[i] > top[chosen]:
            place = chosen
            while place > 0 and top[place - 1] < gains[i]:
                top[place], place = top[place - 1], place - 1
            top[place] = gains[i]
    for place in range(chosen):
        total += top[place]
    return total, top[chosen], top[chosen - 1]


@inner
def _dual(
    arena: Floats, node: Node, tally: Tally, is_exact: bool, error: float, scratch: Scratch
) -> tuple[float, float]:
    """Fill in each block's gain before its price. Returns the bound before any gain, and the ss that b adds."""
    bound, added = tally.base, 0.0
    for i in range(tally.n_free):
        gain, start, end = 0.0, scratch.starts[i], scratch.starts[i + 1]
        for j in range(start, end):
            beta, b, d = arena[node.beta + j], arena[node.dual + j], arena[node.diagonal + j]
            pull = arena[node.gradient + j]
            share = pull * (beta + b) + d * b * b
            bound += share - error * (abs(share) + scratch.losses[i])
            added += pull * (beta - b)
            gain += (pull + d * b) * (pull + d * b) / d
            scratch.columns[j - start] = j
        if is_exact:
            gain = _quadratic(
                arena, node.gram, node.f, node.gradient, scratch.columns, end - start, scratch.matrix, 0.0
            )[0]
        scratch.gains[i] = gain * (1 + error)
    return bound, added


@inlined
def _relax(stack: Stack, node: Node, tally: Tally, blocks: Blocks, pools: Pools, costs: Costs, scratch: Scratch) -> int:
    """Bound what the free blocks can gain together, and fix those whose gain settles the matter.

    If just one more term fits, the gains are exact. Otherwise they are the relaxation's.
    """
    arena, depth = stack.arena, int(stack.counters[DEPTH])
    frame, status, f = stack.frames[depth], stack.statuses[depth], node.f
    is_exact = tally.room == 1 and tally.only_terms
    for j in range(f):
        arena[node.dual + j] = 0.0 if is_exact else arena[node.dual + j]
        arena[node.spare + j] = arena[node.beta + j] - arena[node.dual + j]
    for j in range(f):
        arena[node.gradient + j] = _dot(arena, node.gram + j * f, node.spare, f)

    slack = replacement = displaced = 0.0
    for sweep in range(MOST_SWEEPS):
        hurdle = frame[HURDLE] if tally.is_capped else 0.0
        relaxed = tally.base - hurdle * (tally.room if hurdle > 0 else tally.need)
        for i in range(0 if is_exact else tally.n_free):
            price = scratch.tolls[i] + hurdle * blocks.is_term[scratch.blocks[i]]
            paid, moved = _descend(arena, node, scratch.starts[i], scratch.starts[i + 1], max(price, 0.0))
            relaxed += paid + min(price, 0.0)
            stack.counters[WORK] += moved * f + BLOCK_WORK
        bound, added = _dual(arena, node, tally, is_exact, costs.error, scratch)
        for i in range(tally.n_free):
            block, start, end = scratch.blocks[i], scratch.starts[i], scratch.starts[i + 1]
            if blocks.is_pool[block] and scratch.gains[i] > scratch.prices[i]:
                root, pull = math.sqrt(arena[node.diagonal + start]), scratch.values[: end - start]
                for j in range(start, end):
                    pull[j - start] = arena[node.gradient + j] / root + root * arena[node.dual + j]
                allowance, crude = costs.error * scratch.gains[i], scratch.gains[i] - scratch.prices[i]
                gain, work = _pool_gain(pull, block, crude, tally.slope, status, pools, costs.term_price, scratch)
                scratch.tolls[i] = scratch.gains[i] - gain - allowance
                stack.counters[WORK] += work
            elif blocks.is_pool[block]:
                scratch.tolls[i] = scratch.prices[i]
            scratch.gains[i] -= scratch.tolls[i]
        gain, replacement, displaced = _best_gains(tally, blocks.is_term, scratch)
        frame[BOUND], slack = max(frame[BOUND], bound - gain), costs.limit - (bound - gain)
        margin = 0.5 * (displaced + (replacement if replacement > -math.inf else displaced))
        frame[HURDLE] = 0.5 * (hurdle + margin) * tally.is_capped
        if slack < 0:
            return PRUNED
        # No b gives a bound above the relaxed solution's own value. Early on, one that is nearly as high will do.
        if is_exact or (sweep > 0 and costs.limit - relaxed - added > (0.5 * slack if sweep < 3 else 0.0)):
            break

    outcome = STANDS
    for i in range(tally.n_free):
        block, is_term = scratch.blocks[i], blocks.is_term[scratch.blocks[i]]
        must_leave = (displaced if is_term else 0.0) - scratch.gains[i] > slack
        if must_leave or (scratch.gains[i] - (replacement if is_term else 0.0) > slack and not blocks.is_pool[block]):
            if not _decide(status, blocks, block, LEAVING if must_leave else ENTERING):
                return PRUNED
            outcome = NARROWED
    return outcome


@inlined
def _examine(stack: Stack, blocks: Blocks, pools: Pools, costs: Costs, scratch: Scratch) -> tuple[int, int]:
    """Bring the top node up to date and bound it. Returns what became of it, and its number of free blocks."""
    arena, depth = stack.arena, int(stack.counters[DEPTH])
    frame, status = stack.frames[depth], stack.statuses[depth]
    stack.counters[WORK] += 4 * frame[WIDTH] * frame[WIDTH] + 8 * len(status) + NODE_WORK
    if frame[BOUND] > costs.limit:
        return PRUNED, 0
    for block in range(len(status)):
        if status[block] == ENTERING and blocks.is_pool[block]:
            return NEEDS_REBUILDING, 0
    node, left = _node(frame), _commit(status, blocks.widths, scratch.columns)
    if left < node.f:
        stack.counters[WORK] += (node.f - left) * node.f * node.f / 2
        frame[SS] += _eliminate(arena, node, scratch.columns)
        _close_gaps(arena, node, scratch.columns, scratch.counts)
        frame[WIDTH] = left
    node, tally = _node(frame), _tally(frame[SS], status, blocks, pools, costs, scratch)
    if tally.room < tally.need:
        return PRUNED, 0
    if costs.limit < math.inf:  # Until there is a limit, the prices need not be those of any bound.
        frame[BOUND] = max(frame[BOUND], tally.base)
    outcome = _settle_shared(status, blocks)
    if outcome == STANDS:
        outcome = _screen(arena, node, tally, status, blocks, costs, scratch) if tally.n_free else IS_MODEL
    if outcome != STANDS or costs.limit == math.inf:
        return outcome, tally.n_free

    if tally.room != 1 or not tally.only_terms:
        tuning_work = TUNING_WORK * node.f * node.f * node.f + PYTHON_WORK
        if node.f > FEW_COLUMNS and stack.counters[WORK] - frame[TUNED_AT] > tuning_work:
            return NEEDS_DIAGONAL, 0
        if node.f == 0 or arena[node.diagonal] == 0:
            return STANDS, tally.n_free
    return _relax(stack, node, tally, blocks, pools, costs, scratch), tally.n_free


@inner
def _choose(arena: Floats, node: Node, n_free: int, hurdle: float, scratch: Scratch) -> int:
    """The block whose two branches would both raise the bound most; without a b, the one that best repays its price.

    Leaving costs about the ss that the relaxed solution gets from a block. Entering costs its unpaid price.
    """
    heaviest, choice, fallback = 0.0, -1, 0
    for i in range(n_free):
        weight = ridge = 0.0
        for j in range(scratch.starts[i], scratch.starts[i + 1]):
            square = arena[node.dual + j] * arena[node.dual + j]
            weight += square * arena[node.gram + j * node.f + j]
            ridge += square * arena[node.diagonal + j]
        price = max(scratch.tolls[i] + hurdle, LEAST_PRICE)
        weight *= price * (WHOLE - min(math.sqrt(ridge / price), 1.0))
        if weight > heaviest:
            heaviest, choice = weight, i
        if scratch.losses[i] - scratch.prices[i] > scratch.losses[fallback] - scratch.prices[fallback]:
            fallback = i
    return scratch.blocks[choice if choice >= 0 else fallback]


@inlined
def _split(stack: Stack, blocks: Blocks, pools: Pools, n_free: int, scratch: Scratch) -> int:
    """Make two nodes of the top one: it loses a block, and a copy above it takes that block in."""
    arena, depth = stack.arena, int(stack.counters[DEPTH])
    frame, status = stack.frames[depth], stack.statuses[depth]
    node = _node(frame)
    block = _choose(arena, node, n_free, frame[HURDLE], scratch)
    if blocks.is_pool[block]:
        for seat in range(pools.first_seats[block], pools.first_seats[block + 1]):
            if status[pools.holders[seat]] != FREE:
                return NEEDS_REBUILDING  # Without that holder, the pool may be smaller, or no pool at all.
        block = pools.holders[pools.first_seats[block]]
    child = node.gradient + node.f
    if 2 * child - node.gram > len(arena):
        return NEEDS_MEMORY
    _copy(arena, node.gram, child, child - node.gram)
    frame[SHARE] *= 0.5
    for field in range(FRAME_FIELDS):
        stack.frames[depth + 1, field] = frame[field]
    stack.frames[depth + 1, OFFSET], stack.frames[depth + 1, TUNED_AT] = child, stack.counters[WORK]
    for other in range(len(status)):
        stack.statuses[depth + 1, other] = status[other]
    _decide(stack.statuses[depth + 1], blocks, block, int64(ENTERING))
    _decide(status, blocks, block, int64(LEAVING))
    stack.counters[DEPTH] += 1
    return NARROWED


@bare_kernel
def branch(
    stack: Stack, blocks: Blocks, pools: Pools, costs: Costs, scratch: Scratch, pause_at: float, found: MaskMatrix
) -> tuple[int, int]:
    """Search on until `found` is full of wanted models, the work reaches `pause_at`, or help is needed.

    Returns why it stopped, and how many models it found. A node that needs help is on top of the stack.
    """
    n_found = 0
    while stack.counters[DEPTH] >= 0:
        if stack.counters[WORK] > pause_at or n_found == len(found):
            return PAUSED, n_found
        outcome, n_free = _examine(stack, blocks, pools, costs, scratch)
        if outcome == STANDS:
            outcome = _split(stack, blocks, pools, n_free, scratch)
        if outcome == IS_MODEL:
            for block in range(len(blocks.widths)):
                found[n_found, block] = stack.statuses[int(stack.counters[DEPTH]), block] == IN
            n_found += 1
        if outcome in (IS_MODEL, PRUNED):
            stack.counters[DEPTH] -= 1
        elif outcome != NARROWED:
            return outcome, n_found
    return DONE, n_found


class Sweeps(NamedTuple):
    """The local search's least-squares fit."""

    matrix: Vector  # The flat Gram matrix, bordered by the target, and swept on some columns.
    is_swept: Mask
    starts: IntVector  # Each block's first column.
    is_open: Mask  # The blocks that rules leave free to move.


@inner
def _sweep_to(sweeps: Sweeps, model: Mask, most_work: float) -> float:
    """Sweep out the columns that the model lacks, then sweep in those that add to its span. Returns the work."""
    matrix, f, work = sweeps.matrix, len(sweeps.is_swept) + 1, 0.0
    for step in range(2 * len(model)):
        enters, block = step >= len(model), step % len(model)
        for j in range(sweeps.starts[block], sweeps.starts[block + 1] if model[block] == enters else 0):
            if sweeps.is_swept[j] != enters and (matrix[j * f + j] > EXPLAINED or not enters) and work <= most_work:
                inverse, sign = 1.0 / matrix[j * f + j], 1.0 if enters else -1.0
                for i in range(f):
                    if i != j:
                        _add(matrix, -matrix[j * f + i] * inverse, j * f, i * f, f)
                for i in range(f):
                    matrix[i * f + j] = matrix[j * f + i] = sign * inverse * matrix[j * f + i]
                matrix[j * f + j] = -inverse
                sweeps.is_swept[j], work = enters, work + f * f
    return work


@inner
def _movers(model: Mask, blocks: Blocks, block: int, leaver: int, movers: Ints) -> int:
    """List the blocks that move if `leaver` goes and `block` is toggled, those leaving first. 0 if it is barred."""
    count = 0
    if leaver >= 0:
        movers[0], count = leaver, 1
    movers[count], count = block, count + 1
    for other in range(len(model) if blocks.is_tied[block] else 0):
        is_linked = blocks.needs[other, block] if model[block] else blocks.needs[block, other]
        if other == leaver:
            if is_linked:
                return 0
        elif is_linked and model[other] == model[block]:
            movers[count], count = other, count + 1
        elif model[other] and blocks.clashes[block, other]:
            return 0
    return count


@inlined
def _trial(
    sweeps: Sweeps, model: Mask, blocks: Blocks, costs: Costs, p: int, t: int, n_movers: int, scratch: Scratch
) -> tuple[float, int]:
    """The bound after the listed blocks move, and how many columns that took.

    `scratch.starts` lists the model's blocks that have unswept columns, up to a -1.
    """
    f, w, leaving, new_t = len(sweeps.is_swept) + 1, int64(0), 0, t
    for i in range(n_movers):
        block = scratch.blocks[i]
        new_t += blocks.is_term[block] * (-1 if model[block] else 1)
        for j in range(sweeps.starts[block], sweeps.starts[block + 1]):
            if sweeps.is_swept[j] == model[block]:
                scratch.columns[w], w, leaving = j, w + 1, leaving + model[block]
    if not (min(costs.fewest, t + 1) <= new_t <= max(costs.most, t - 1)):  # It must be allowed, or nearer to that.
        return math.inf, 0
    waiting = 0
    while leaving and scratch.starts[waiting] >= 0:  # Columns that the leavers explained now count.
        block, waiting, stays = scratch.starts[waiting], waiting + 1, True
        for i in range(n_movers):
            stays = stays and scratch.blocks[i] != block
        for j in range(sweeps.starts[block], sweeps.starts[block + 1] if stays else 0):
            if not sweeps.is_swept[j]:
                scratch.columns[w], w = j, w + 1
    target = (f - 1) * f
    gain, entering = _quadratic(sweeps.matrix, int64(0), f, target, scratch.columns, w, scratch.matrix, EXPLAINED)
    new_p = min(p - leaving + entering, len(costs.floor) - 1)
    return sweeps.matrix[target + f - 1] - gain + costs.floor[new_p] + new_t * costs.term_price, w


@inlined
def _best_move(
    sweeps: Sweeps, model: Mask, blocks: Blocks, costs: Costs, swaps: bool, most_work: float, scratch: Scratch
) -> tuple[float, int, int, float]:
    """The model's bound; the block to toggle and the block to swap out, or -1; and the work.

    `scratch.values` gets the bound after toggling each block. Swaps are tried only when none of those helps.
    """
    p = t = n_waiting = int64(0)
    for block in range(len(model)):
        swept = 0
        for j in range(sweeps.starts[block], sweeps.starts[block + 1]):
            swept += sweeps.is_swept[j]
        p, t, scratch.values[block] = p + swept, t + (model[block] and blocks.is_term[block]), math.inf
        if model[block] and swept < blocks.widths[block]:
            scratch.starts[n_waiting], n_waiting = block, n_waiting + 1
    scratch.starts[n_waiting] = -1
    value = sweeps.matrix[-1] + costs.floor[min(p, len(costs.floor) - 1)] + t * costs.term_price
    best = value - LEAST_STEP * abs(value) if costs.fewest <= t <= costs.most else math.inf
    best_block, best_leaver, work = -1, -1, 0.0
    for leaver in range(-1, len(model) if swaps else 0):
        if leaver == 0 and best_block >= 0:
            break
        if leaver >= 0 and not (
            model[leaver] and sweeps.is_open[leaver] and _movers(model, blocks, leaver, int64(-1), scratch.blocks) == 1
        ):
            continue
        for block in range(len(model)):
            if sweeps.is_open[block] and (leaver < 0 or (not model[block] and work <= most_work)):
                n_movers = _movers(model, blocks, block, leaver, scratch.blocks)
                if n_movers:
                    trial, w = _trial(sweeps, model, blocks, costs, p, t, n_movers, scratch)
                    work += w * w * w / 3 + BLOCK_WORK
                    if leaver < 0:
                        scratch.values[block] = trial
                    if trial < best:
                        best, best_block, best_leaver = trial, block, leaver
    return value, best_block, best_leaver, work


@bare_kernel
def improve(
    sweeps: Sweeps, model: Mask, blocks: Blocks, costs: Costs, most_moves: int, most_work: float, scratch: Scratch
) -> tuple[float, int]:
    """Improve `model` in place by adding, dropping and swapping blocks. Returns its bound and the moves made.

    The bound is infinite if the work ran out first; another call then carries on. `scratch.values` gets the
    bound after toggling each block, with what is tied to it.
    """
    work, value = 0.0, math.inf
    for move in range(most_moves + 1):
        work += _sweep_to(sweeps, model, most_work - work)
        if work > most_work:
            return math.inf, move
        value, block, leaver, effort = _best_move(sweeps, model, blocks, costs, move < most_moves, most_work, scratch)
        if block < 0 or move == most_moves:
            return value, move
        for i in range(_movers(model, blocks, int64(block), int64(leaver), scratch.blocks)):
            model[scratch.blocks[i]] = not model[scratch.blocks[i]]
        work += effort
    return value, most_moves
