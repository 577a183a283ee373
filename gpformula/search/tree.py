"""The state of one depth-first branch and bound, advanced a slice of work at a time."""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpformula.criteria.objective import Prices
from gpformula.linalg.arrays import Bools, Floats
from gpformula.search import kernels
from gpformula.search.bound import Bound, new_scratch
from gpformula.search.kernels import Costs, Stack, Status
from gpformula.search.relaxation import best_diagonal, scaled_diagonal

SLICE = 5e7  # Multiplications between looks at the clock and the keyboard.
MOST_TUNED = 600  # Free columns. The Newton steps for more would hold up the clock.
FIRST_DEPTH = 4  # Nodes of the root's size that an arena starts with room for.


class Wanted(NamedTuple):
    """Which models a search is after, apart from their score."""

    term_price: float
    fewest: int  # Candidate terms.
    most: int


class Branch(NamedTuple):
    """An open node, apart from its matrices."""

    status: Status  # FREE, IN or OUT, for each of the layout's blocks.
    lowest: float = -math.inf  # No model below it has a lower bound.
    share: float = 1.0  # Of the whole tree.


class Tree:
    def __init__(self, bound: Bound, branch: Branch, wanted: Wanted) -> None:
        self.bound, self.wanted = bound, wanted
        self._n_blocks = len(branch.status)
        f = len(bound.beta)
        root = np.concatenate([bound.gram.ravel(), bound.inverse.ravel(), bound.beta, np.zeros(4 * f)])
        frame = np.zeros(kernels.FRAME_FIELDS)
        frame[kernels.WIDTH], frame[kernels.SS] = f, bound.ss
        frame[kernels.BOUND], frame[kernels.SHARE], frame[kernels.TUNED_AT] = branch.lowest, branch.share, -math.inf
        self._plant(root, frame, bound.status)

    def _plant(self, node: Floats, frame: Floats, status: Status) -> None:
        frames, statuses = np.empty((len(status) + 1, len(frame))), np.empty((len(status) + 1, len(status)), np.int8)
        self._stack = Stack(np.empty(FIRST_DEPTH * len(node)), frames, statuses, np.zeros(2))
        self._stack.arena[: len(node)], frames[0], statuses[0], frames[0, kernels.OFFSET] = node, frame, status, 0
        self._scratch = new_scratch(self.bound.blocks, len(self.bound.beta))

    @property
    def depth(self) -> int:
        return int(self._stack.counters[kernels.DEPTH])

    @property
    def is_done(self) -> bool:
        return self.depth < 0

    @property
    def work(self) -> float:
        return float(self._stack.counters[kernels.WORK])

    @property
    def lowest(self) -> float:
        """No model that is still to come has a lower bound."""
        return float(self._stack.frames[: self.depth + 1, kernels.BOUND].min(initial=math.inf))

    @property
    def share(self) -> float:
        """How much of the whole search is still open here."""
        return float(self._stack.frames[: self.depth + 1, kernels.SHARE].sum())

    def _costs(self, prices: Prices) -> Costs:
        bound, first = self.bound, self.bound.fixed_rank
        limit = prices.limit
        if limit < math.inf:
            limit += bound.noise * (bound.noise + 2 * math.sqrt(max(limit - prices.floor[first], 0.0)))
        term_price, fewest, room = self.wanted
        return Costs(prices.floor[first:], prices.slopes[first:], term_price, limit, fewest, room, bound.error)

    def advance(self, prices: Prices, most: int) -> tuple[Bools, list[Branch]]:
        """Do a slice of work. Returns up to `most` more models within the limit, and any node to build afresh."""
        bound, costs = self.bound, self._costs(prices)
        found, count, pause_at = np.empty((most, len(bound.status)), bool), 0, self.work + SLICE
        while True:
            reason, more = kernels.branch(
                self._stack, bound.blocks, bound.pools, costs, self._scratch, pause_at, found[count:]
            )
            count += more
            if reason == kernels.NEEDS_MEMORY:
                arena = self._stack.arena
                self._stack = self._stack._replace(arena=np.concatenate([arena, np.empty(len(arena))]))
            elif reason == kernels.NEEDS_DIAGONAL:
                self._tune(costs)
            else:
                return found[:count, : self._n_blocks], [self._pop()] if reason == kernels.NEEDS_REBUILDING else []

    def sharpen(self, prices: Prices) -> None:
        """Give a new tree's root its best diagonal, which holds under any limit."""
        if len(self.bound.beta) > kernels.FEW_COLUMNS:
            self._tune(self._costs(prices))
            self._tune(self._costs(prices))

    def copy(self, depth: int = 0) -> Tree:
        """A tree that has just one of this one's nodes."""
        other = copy.copy(self)
        other._plant(self._node(depth).ravel(), self._stack.frames[depth], self._stack.statuses[depth])
        other._stack.frames[0, kernels.TUNED_AT] -= self.work
        return other

    def split(self) -> Tree | None:
        """Give the largest open node to a new tree, so that another core can take it."""
        frames = self._stack.frames
        open_nodes = np.flatnonzero(frames[: self.depth, kernels.BOUND] < math.inf)
        if not len(open_nodes):
            return None
        other = self.copy(depth := open_nodes[0])
        frames[depth, kernels.BOUND], frames[depth, kernels.SHARE] = math.inf, 0.0
        return other

    def _pop(self) -> Branch:
        frame, status = self._stack.frames[self.depth], self._stack.statuses[self.depth, : self._n_blocks].copy()
        status[status >= kernels.ENTERING] -= kernels.ENTERING - kernels.IN
        self._stack.counters[kernels.DEPTH] -= 1
        return Branch(status, frame[kernels.BOUND], frame[kernels.SHARE])

    def _node(self, depth: int) -> Floats:
        """A node's rows: those of A, those of H, and then its vectors."""
        offset, f = int(self._stack.frames[depth, kernels.OFFSET]), int(self._stack.frames[depth, kernels.WIDTH])
        rows = 2 * f + kernels.NODE_VECTORS
        return self._stack.arena[offset : offset + rows * f].reshape(rows, f)

    def _tune(self, costs: Costs) -> None:
        """Give the top node a diagonal: a quick one if it has none, and otherwise the best."""
        node, status, blocks = self._node(self.depth), self._stack.statuses[self.depth], self.bound.blocks
        f, free = node.shape[1], (status == kernels.FREE) & (blocks.widths > 0)
        beta, dual, diagonal = node[2 * f : 2 * f + kernels.LASTING_VECTORS]
        gram, inverse, widths = node[:f], node[f : 2 * f], blocks.widths[free]
        d = scaled_diagonal(inverse, widths)
        if diagonal[0] > 0 and f <= MOST_TUNED:
            term_price = costs.term_price + self._stack.frames[self.depth, kernels.HURDLE]
            slope = costs.slopes[blocks.widths[status == kernels.IN].sum()]
            prices = slope * widths + term_price * blocks.is_term[free]
            with suppress(np.linalg.LinAlgError):
                if prices.min() > 0:
                    d, dual[:] = best_diagonal(gram, beta, d, widths, prices)
        diagonal[:] = d.repeat(widths) / (1.001 + 4 * self.bound.error)  # A - D must stay clear of singular.
        self._stack.frames[self.depth, kernels.TUNED_AT] = self.work
