"""The state of one branch and bound, advanced a slice of work at a time."""

import math
from contextlib import suppress

import numpy as np

from gpformula.criteria.objective import Prices
from gpformula.linalg.arrays import Bools, Floats
from gpformula.search import kernels
from gpformula.search.bound import Bound
from gpformula.search.relaxation import best_diagonal, scaled_diagonal

SLICE = 5e7  # multiplications between looks at the clock and the keyboard
MOST_TUNED = 600  # free columns; the Newton steps for more would hold up the clock


class Tree:
    def __init__(self, bound: Bound, room: int, term_price: float) -> None:
        self.bound, self.room, self.term_price = bound, room, term_price
        f, n_blocks = len(bound.beta), len(bound.widths)
        root = np.concatenate([bound.gram.ravel(), bound.inverse.ravel(), bound.beta, np.zeros(4 * f)])
        self._arena = np.empty(8 * len(root))
        self._arena[: len(root)] = root
        self._frames = np.empty((n_blocks + 1, 6))
        self._frames[0] = 0, f, 0, -math.inf, -math.inf, 1
        self._statuses = np.zeros((n_blocks + 1, n_blocks), np.int8)
        self._counters = np.zeros(2)
        integers, work = bound.scratch()
        self._scratch = integers, np.empty((3, n_blocks)), work

    @property
    def is_done(self) -> bool:
        return self._counters[kernels.DEPTH] < 0

    @property
    def work(self) -> float:
        return float(self._counters[kernels.WORK])

    @property
    def _open(self) -> Floats:
        return self._frames[: int(self._counters[kernels.DEPTH]) + 1]

    @property
    def lowest_open_bound(self) -> float:
        return float(self._open[:, kernels.BOUND].min(initial=math.inf))

    @property
    def share_done(self) -> float:
        return 1 - float(self._open[:, kernels.SHARE].sum())

    def advance(self, prices: Prices, most: int) -> Bools:
        """Up to `most` more models, as masks of the free blocks, whose bound is within the limit."""
        bound, counters = self.bound, self._counters
        found = np.empty((most, len(bound.widths)), bool)
        reason, count = kernels.branch(
            *(self._arena, self._frames, self._statuses, counters),
            *(bound.widths, bound.is_term, bound.needs, self.room),
            *(prices.floor, prices.slopes, self.term_price, prices.limit, bound.error),
            *(counters[kernels.WORK] + SLICE, found, *self._scratch),
        )
        if reason == kernels.NEEDS_MEMORY:
            self._arena = np.concatenate([self._arena, np.empty(len(self._arena))])
        elif reason == kernels.NEEDS_DIAGONAL:
            self._tune(prices)
        return found[:count]

    def _tune(self, prices: Prices) -> None:
        depth = int(self._counters[kernels.DEPTH])
        offset, f = self._frames[depth, [kernels.OFFSET, kernels.WIDTH]].astype(int)
        node = self._arena[offset : offset + (2 * f + kernels.NODE_VECTORS) * f].reshape(-1, f)
        status, widths = self._statuses[depth], self.bound.widths
        free = status == kernels.FREE
        slope = prices.slopes[widths[status == kernels.IN].sum()]
        block_prices = slope * widths[free] + self.term_price * self.bound.is_term[free]
        beta, dual, diagonal = node[2 * f : 2 * f + 3]
        gram, inverse, widths = node[:f], node[f : 2 * f], widths[free]
        d = scaled_diagonal(inverse, widths)
        if diagonal[0] > 0 and block_prices.min() > 0 and f <= MOST_TUNED:  # the quick choice was not enough
            with suppress(np.linalg.LinAlgError):
                d, dual[:] = best_diagonal(gram, beta, d, widths, block_prices)
        diagonal[:] = np.repeat(d, widths) / (1.001 + 4 * self.bound.error)
