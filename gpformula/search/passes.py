"""One pass over the whole tree, on as many cores as it repays."""

from __future__ import annotations

import math
import os
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from gpformula.criteria.objective import Prices
from gpformula.linalg.arrays import Bools
from gpformula.search import tree as trees
from gpformula.search.bound import Bound
from gpformula.search.space import Space
from gpformula.search.tree import Branch, Tree, Wanted
from gpformula.search.twins import settled

THREADED_WORK = 1e8  # Multiplications. A pass that ends sooner would not repay starting threads.
MOST_THREADS = 4  # The parts that run in Python leave little for more to gain.
REBUILDING_WORK = 2e6  # What the calls that build a `Bound` cost, whatever its size.


class _Step(NamedTuple):
    left: list[Tree | Branch]
    found: Bools
    work: float


def _n_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)


class Pass:
    """The models come in an order that depends on the threads' timing. Which models are wanted does not."""

    def __init__(self, space: Space, tree: Tree, wanted: Wanted) -> None:
        self.space, self.wanted, self.work = space, wanted, 0.0
        self._waiting: list[Tree | Branch] = [tree]
        self._running: dict[Future[_Step], tuple[float, float]] = {}  # Each one's lowest bound and share at its start.
        self._pool: ThreadPoolExecutor | None = None

    @property
    def is_done(self) -> bool:
        return not (self._waiting or self._running)

    @property
    def has_had_a_slice(self) -> bool:
        return self.work >= trees.SLICE

    @property
    def lowest(self) -> float:
        """No model that is still to come has a lower bound."""
        bounds = [part.lowest for part in self._waiting] + [lowest for lowest, _ in self._running.values()]
        return min(bounds, default=math.inf)

    @property
    def share_done(self) -> float:
        return 1 - sum(part.share for part in self._waiting) - sum(share for _, share in self._running.values())

    def advance(self, prices: Prices, most: int) -> Bools:
        """Do a slice of work, and return up to `most` more models whose bound is within the limit."""
        if self.work < THREADED_WORK or _n_threads() == 1:
            step = self._step(self._waiting.pop(), prices, most)
        else:
            self._keep_busy(prices, most)
            future = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
            del self._running[future]
            step = future.result()
        self._waiting += step.left
        self.work += step.work
        return step.found

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()

    def _keep_busy(self, prices: Prices, most: int) -> None:
        n_threads = _n_threads()
        self._pool = self._pool or ThreadPoolExecutor(n_threads)
        while self._waiting and len(self._running) < n_threads:
            part = self._waiting.pop()
            is_last = not self._waiting and len(self._running) + 1 < n_threads
            if is_last and isinstance(part, Tree) and (other := part.split()):
                self._waiting.append(other)
            at_start = part.lowest, part.share
            self._running[self._pool.submit(self._step, part, prices, most)] = at_start

    def _step(self, part: Tree | Branch, prices: Prices, most: int) -> _Step:
        work = 0.0
        if isinstance(part, Branch):
            if part.lowest > prices.limit or (status := settled(self.space, part.status)) is None:
                return _Step([], np.empty((0, len(part.status)), bool), REBUILDING_WORK)
            part = Tree(Bound.build(self.space, status), part, self.wanted)
            work = REBUILDING_WORK + len(self.space.columns) ** 3
        work -= part.work
        found, handed_back = part.advance(prices, most)
        return _Step([part][part.is_done :] + handed_back, found, work + part.work)
