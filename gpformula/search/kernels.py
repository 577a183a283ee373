"""Compiled branch and bound, and the local search that gives it a first incumbent.

Both work on a least-squares bound, ss(model) + floor[p] + t * term_price, and know nothing of the estimator.
A node has blocks fixed in (I), fixed out, and free (F). For F's columns it keeps A, their Gram matrix given
I; H, the inverse of A; and beta, their coefficients in the model I + F, whose sum of squares is `ss`. Every
model below the node then has the sum of squares ss + (x - beta)' A (x - beta) for some sparse x, so:

- Dropping block g costs at least beta_g' (H_gg)^-1 beta_g.
- For any diagonal D with A - D positive semidefinite and any vector b, with z = A beta, w = z - (A - D) b,
  no model beats  ss + beta'z - b'(A - D)b - sum over g of max(0, |w_g|^2 / d_g - price_g).  This is the dual
  of the perspective relaxation. Coordinate descent finds a good b, and `relaxation.py` a good D. Neither can
  make the bound wrong, only loose.

Nodes lie one after another in a flat arena, each as the rows of A, the rows of H, then NODE_VECTORS vectors.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gpformula.linalg.arrays import (
    Bools,
    ByteMatrix,
    Floats,
    IntMatrix,
    Ints,
    IntVector,
    Mask,
    MaskMatrix,
    Matrix,
    Vector,
)
from gpformula.linalg.jit import inlined, inner, int64, kernel

FREE, IN, OUT, ENTERING, LEAVING = 0, 1, 2, 3, 4  # a block's status; the last two are not yet applied
DONE, PAUSED, NEEDS_MEMORY, NEEDS_DIAGONAL = 0, 1, 2, 3
OFFSET, WIDTH, SS, BOUND, TUNED_AT, SHARE = 0, 1, 2, 3, 4, 5  # the fields of a frame of the stack
DEPTH, WORK = 0, 1  # the fields of `counters`
BETA, DUAL, DIAGONAL, SPARE, GRADIENT, NODE_VECTORS = 0, 1, 2, 3, 4, 5
MOST_SWEEPS = 30

Status = NDArray[np.int8]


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
def _quadratic(arena: Floats, matrix: int, f: int, vector: int, columns: Ints, w: int, work: Floats) -> float:
    """v' M^-1 v on the first w of `columns`."""
    total = 0.0
    for i in range(w + 1):  # the LDL' factors of M bordered by v
        row = matrix + columns[i] * f if i < w else vector
        for j in range(min(i + 1, w)):
            value = arena[row + columns[j]]
            for inner_j in range(j):
                value -= work[i, inner_j] * work[j, inner_j] * work[inner_j, inner_j]
            work[i, j] = value if i == j else value / work[j, j]
            if i == w:
                total += value * work[i, j]
    return total


@inner
def _decide(status: Status, needs: Bools, block: int, enters: bool) -> bool:
    """Fix a block and what marginality ties to it. False if that contradicts an earlier decision."""
    verdict = ENTERING if enters else LEAVING
    for other in range(len(status)):
        if other == block or (needs[block, other] if enters else needs[other, block]):
            if status[other] == FREE:
                status[other] = verdict
            elif status[other] == ENTERING + LEAVING - verdict:
                return False
    return True


@inlined
def _apply(arena: Floats, frame: Floats, status: Status, widths: Ints, fate: Ints) -> None:
    """Eliminate the entering columns from A and the leaving ones from H, then close the gaps."""
    a, f = int(frame[OFFSET]), int(frame[WIDTH])
    h, beta = a + f * f, a + 2 * f * f
    column = left = 0
    for block in range(len(status)):
        if status[block] != IN and status[block] != OUT:
            for _ in range(widths[block]):
                fate[column] = status[block]
                column += 1
            if status[block] == FREE:
                left += widths[block]
            else:
                status[block] -= ENTERING - IN
    if left == f:
        return
    for j in range(f):
        if fate[j] != FREE:
            matrix = a if fate[j] == ENTERING else h
            pivot = matrix + j * f
            inverse = -1.0 / arena[pivot + j]
            if fate[j] == LEAVING:
                frame[SS] -= arena[beta + j] * arena[beta + j] * inverse
                _add(arena, arena[beta + j] * inverse, pivot, beta, f)
            for i in range(f):
                if fate[i] == FREE or (i > j and fate[i] == fate[j]):
                    _add(arena, arena[pivot + i] * inverse, pivot, matrix + i * f, f)
    left = 0
    for j in range(f):
        if fate[j] == FREE:
            fate[left] = j
            left += 1
    target = a
    for i in range(2 * left + SPARE):
        row = fate[i] if i < left else (f + fate[i - left] if i < 2 * left else 2 * (f - left) + i)
        for j in range(left):
            arena[np.uintp(target + j)] = arena[np.uintp(a + row * f + fate[j])]
        target += left
    frame[WIDTH] = left


@inlined
def _descend(arena: Floats, a: int, f: int, start: int, end: int, price: float) -> tuple[float, float]:
    """One proximal step on a block of b. Returns the block's relaxed price and the work done."""
    vectors = a + 2 * f * f
    b, gradient, d = vectors + DUAL * f, vectors + GRADIENT * f, arena[vectors + DIAGONAL * f + start]
    curvature = pull = work = 0.0
    for i in range(start, end):
        row_sum = 0.0
        for j in range(start, end):
            row_sum += abs(arena[a + i * f + j])
        curvature = max(curvature, row_sum)
    for i in range(start, end):
        arena[vectors + SPARE * f + i] = curvature * arena[b + i] + arena[gradient + i]
        pull += arena[vectors + SPARE * f + i] * arena[vectors + SPARE * f + i]
    pull, threshold = math.sqrt(pull), math.sqrt(price * d)
    size = min(max(pull - threshold, 0.0) / (curvature - d), pull / curvature)
    for i in range(start, end):
        change = (arena[vectors + SPARE * f + i] * size / pull if size > 0 else 0.0) - arena[b + i]
        if change != 0:
            arena[b + i] += change
            _add(arena, -change, a + i * f, gradient, f)
            work += f
    return (2 * threshold * size - d * size * size if size * d < threshold else price), work


@inlined
def _best_gains(gains: Floats, counted: Bools, free: Ints, n_free: int, room: int) -> tuple[float, float]:
    """The most that `room` terms can gain, and the gain that a term needs to earn a place."""
    total, positive = 0.0, 0
    for i in range(n_free):
        total += max(gains[i], 0.0)
        positive += counted[free[i]] and gains[i] > 0
    if positive <= room:
        return total, 0.0
    hurdle, places = math.inf, room
    while places >= 0:
        best, ties = 0.0, 0
        for i in range(n_free):
            if counted[free[i]] and best <= gains[i] < hurdle:
                ties = ties + 1 if gains[i] == best else 1
                best = gains[i]
        hurdle, places = best, places - max(ties, 1)
    total = hurdle * room
    for i in range(n_free):
        total += max(gains[i] - hurdle * counted[free[i]], 0.0)
    return total, hurdle


@kernel
def branch(
    arena: Vector,
    frames: Matrix,
    statuses: ByteMatrix,
    counters: Vector,
    widths: IntVector,
    is_term: Mask,
    needs: MaskMatrix,
    max_terms: int,
    floor: Vector,
    slopes: Vector,
    term_price: float,
    limit: float,
    error: float,
    pause_at: float,
    found: MaskMatrix,
    integers: IntMatrix,
    reals: Matrix,
    work: Matrix,
) -> tuple[int, int]:
    """Search on until `found` is full of models whose bound is within `limit`, or help is needed.

    Returns why it stopped and how many it found. `floor[q] >= floor[p] + slopes[p] * (q - p)` for q > p, and
    `error` is the relative rounding error to allow for. The last three arguments are scratch space.
    """
    free, starts, columns = integers[0], integers[1], integers[2]
    prices, costs, gains = reals[0], reals[1], reals[2]
    n_found = 0
    while counters[DEPTH] >= 0:
        if counters[WORK] > pause_at or n_found == len(found):
            return PAUSED, n_found
        depth = int(counters[DEPTH])
        frame, status = frames[depth], statuses[depth]
        counters[WORK] += 4 * frame[WIDTH] * frame[WIDTH] + 8 * len(status) + 500
        counters[DEPTH] -= 1  # pruned, unless it is put back
        if frame[BOUND] > limit:
            continue
        _apply(arena, frame, status, widths, columns)
        a, f = int(frame[OFFSET]), int(frame[WIDTH])
        beta = a + 2 * f * f
        b, d, spare, gradient = beta + DUAL * f, beta + DIAGONAL * f, beta + SPARE * f, beta + GRADIENT * f

        p = t = n_free = starts[0] = int64(0)
        for block in range(len(status)):
            if status[block] == IN:
                p += widths[block]
                t += is_term[block]
            elif status[block] == FREE:
                free[n_free], starts[n_free + 1] = block, starts[n_free] + widths[block]
                n_free += 1
        base = frame[SS] * (1 - error) + floor[p] + t * term_price
        if base > limit or t > max_terms:
            continue
        if n_free == 0:
            for block in range(len(status)):
                found[n_found, block] = status[block] == IN
            n_found += 1
            continue

        # Blocks too costly to drop, or too dear to add.
        cheapest, only_terms, feasible, changed, choice = math.inf, True, True, False, 0
        for i in range(n_free):
            block = free[i]
            for j in range(widths[block]):
                columns[j] = starts[i] + j
            costs[i] = _quadratic(arena, a + f * f, f, beta, columns, widths[block], work) * (1 - error)
            prices[i] = slopes[p] * widths[block] + term_price * is_term[block]
            cheapest, only_terms = min(cheapest, prices[i]), only_terms and is_term[block]
            too_dear = base + prices[i] > limit or t + is_term[block] > max_terms
            if base + costs[i] > limit or too_dear:
                feasible = feasible and not (too_dear and base + costs[i] > limit)
                feasible, changed = feasible and _decide(status, needs, block, not too_dear), True
            if costs[i] - prices[i] > costs[choice] - prices[choice]:
                choice = i
        room = max_terms - t
        if cheapest * room > limit - base:
            room = int((limit - base) / cheapest)
        one_more = room == 1 and only_terms
        if not changed and limit < math.inf:
            frame[BOUND] = max(frame[BOUND], base)
            if not one_more and f > 12 and counters[WORK] - frame[TUNED_AT] > 40.0 * f * f * f + 1e7:
                frame[TUNED_AT], counters[DEPTH] = counters[WORK], depth
                return NEEDS_DIAGONAL, n_found

        # What the free blocks can gain together: exactly if one more fits, else by the relaxation.
        if not changed and limit < math.inf and (one_more or arena[d] > 0):
            for j in range(f):
                arena[b + j] = 0.0 if one_more else arena[b + j]
                arena[spare + j] = arena[beta + j] - arena[b + j]
            for j in range(f):
                arena[gradient + j] = _dot(arena, a + j * f, spare, f)
            hurdle = slack = 0.0
            for sweep in range(MOST_SWEEPS):
                relaxed = base - hurdle * room
                for i in range(0 if one_more else n_free):
                    price = prices[i] + hurdle * is_term[free[i]]
                    paid, effort = _descend(arena, a, f, starts[i], starts[i + 1], price)
                    relaxed += paid
                    counters[WORK] += effort + 60
                bound = base
                for i in range(n_free):
                    gain = 0.0
                    for j in range(starts[i], starts[i + 1]):
                        columns[j - starts[i]] = j
                        pull, ridge = arena[gradient + j], arena[d + j] * arena[b + j]
                        relaxed += pull * (arena[beta + j] - arena[b + j])
                        share = pull * (arena[beta + j] + arena[b + j]) + ridge * arena[b + j]
                        bound += share - error * (abs(share) + costs[i])
                        gain += (pull + ridge) * (pull + ridge) / arena[d + j]
                    if one_more:
                        gain = _quadratic(arena, a, f, gradient, columns, widths[free[i]], work)
                    gains[i] = gain * (1 + error) - prices[i]
                gain, needed = _best_gains(gains, is_term, free, n_free, room)
                slack = limit - (bound - gain)
                frame[BOUND] = max(frame[BOUND], bound - gain)
                hopeless = sweep > 0 and limit - relaxed > (
                    0.8 * slack if sweep < 3 else 0.0
                )  # no b would prune this node
                if one_more or slack < 0 or hopeless or sweep + 1 == MOST_SWEEPS:
                    hurdle = needed
                    break
                hurdle = 0.5 * (hurdle + needed)
            feasible = not slack < 0
            heaviest = 0.0
            for i in range(n_free):
                surplus = gains[i] - hurdle * is_term[free[i]]
                if feasible and abs(surplus) > slack:
                    feasible, changed = _decide(status, needs, free[i], surplus > 0), True
                weight = 0.0  # branch on the block that the relaxed solution leans on most
                for j in range(starts[i], starts[i + 1]):
                    weight += arena[b + j] * arena[b + j] * arena[a + j * f + j]
                if weight > heaviest:
                    heaviest, choice = weight, i
        if not feasible:
            continue
        counters[DEPTH] = depth
        if changed:
            continue

        child = a + (2 * f + NODE_VECTORS) * f
        if 2 * child - a > len(arena):
            return NEEDS_MEMORY, n_found
        for j in range(child - a):
            arena[np.uintp(child + j)] = arena[np.uintp(a + j)]
        frame[SHARE] *= 0.5
        for j in range(len(frame)):
            frames[depth + 1, j] = frame[j]
        frames[depth + 1, OFFSET], frames[depth + 1, TUNED_AT] = child, counters[WORK]
        for block in range(len(status)):
            statuses[depth + 1, block] = status[block]
        _decide(statuses[depth + 1], needs, free[choice], np.bool_(True))
        _decide(status, needs, free[choice], np.bool_(False))
        counters[DEPTH] = depth + 1
    return DONE, n_found


@kernel
def improve(
    swept: Vector,
    held: Mask,
    model: Mask,
    starts: IntVector,
    is_term: Mask,
    needs: MaskMatrix,
    max_terms: int,
    floor: Vector,
    term_price: float,
    max_moves: int,
    neighbours: Vector,
    integers: IntMatrix,
    work: Matrix,
) -> float:
    """Improve `model` in place by adding, dropping and swapping blocks, and return its bound.

    `swept` is the flat Gram matrix bordered by the target, swept on the blocks in `held`. `neighbours` gets
    the bound after toggling each block, with what marginality ties to it.
    """
    n_blocks, f = len(model), starts[len(model)] + 1
    target = (f - 1) * f
    columns, tied, ends = integers[0], integers[1], integers[2]
    value = 0.0
    for move in range(max_moves + 1):
        p = t = 0
        for block in range(n_blocks):
            for j in range(starts[block], starts[block + 1]):
                p += model[block]
                if model[block] != held[block]:
                    inverse, sign = 1.0 / swept[j * f + j], 1.0 if model[block] else -1.0
                    for i in range(f):
                        if i != j:
                            _add(swept, -swept[j * f + i] * inverse, j * f, i * f, f)
                    for i in range(f):
                        swept[i * f + j] = swept[j * f + i] = sign * inverse * swept[j * f + i]
                    swept[j * f + j] = -inverse
            held[block] = model[block]
            t += model[block] and is_term[block]
        value = swept[target + f - 1] + floor[p] + t * term_price
        for block in range(n_blocks):
            ends[block] = 0  # how many blocks move with this one
            for other in range(n_blocks):
                link = needs[other, block] if model[block] else needs[block, other]
                ends[block] += link and model[other] == model[block]

        best, best_in, best_out = value - 1e-9 * abs(value), -1, -1
        for leaver in range(-1, n_blocks):
            if leaver == 0 and (best_in >= 0 or move == max_moves):
                break  # swaps only when single moves fail
            if leaver >= 0 and (not model[leaver] or ends[leaver] > 0):
                continue
            for block in range(n_blocks):
                if leaver >= 0 and (model[block] or ends[block] > 0 or needs[block, leaver]):
                    continue
                tied[0], tied[1], count = block, leaver, 1 + (leaver >= 0)
                for other in range(n_blocks if ends[block] else 0):
                    link = needs[other, block] if model[block] else needs[block, other]
                    if link and model[other] == model[block]:
                        tied[count] = other
                        count += 1
                w, new_p, new_t = int64(0), p, t
                for i in range(count):
                    step = -1 if model[tied[i]] else 1
                    new_t += step * is_term[tied[i]]
                    for j in range(starts[tied[i]], starts[tied[i] + 1]):
                        columns[w] = j
                        w, new_p = w + 1, new_p + step
                trial = math.inf
                if new_t <= max_terms:
                    trial = swept[target + f - 1] + floor[new_p] + new_t * term_price
                    trial -= _quadratic(swept, int64(0), f, target, columns, w, work)
                if leaver < 0:
                    neighbours[block] = trial
                if trial < best:
                    best, best_in, best_out = trial, block, leaver
        if best_in < 0 or move == max_moves:
            break
        for other in range(n_blocks):
            if other == best_in or (needs[other, best_in] if held[best_in] else needs[best_in, other]):
                model[other] = not held[best_in]
        if best_out >= 0:
            model[best_out] = False
    return value
