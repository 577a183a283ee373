"""Find every model that could take a place on the leaderboard, and so prove that no other can.

Most trees are small, and one pass exhausts them. A hard one is searched in passes, each for the models whose bound
is under some level. A low level prunes far more than the best score does, so its pass is short, and once it ends,
no model that was not seen can score under that level. The levels rise, each pass costing a few times the last,
until they reach the best score, which proves the winner, and then the cutoff, which proves the runners-up.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic

import numpy as np

from gpformula.criteria.objective import Objective, Prices
from gpformula.linalg.arrays import Bools, Floats
from gpformula.search.bound import Bound
from gpformula.search.kernels import FREE, IN, OUT
from gpformula.search.leaderboard import FEWEST_FITTED, Leaderboard, tie_margin
from gpformula.search.local_search import LocalSearch
from gpformula.search.space import Space
from gpformula.search.tree import Branch, Tree, Wanted
from gpformula.search.twins import settled, twins

LONG_SEARCH = 2e8  # Multiplications; about a tenth of a second. Passes, restarts and threads repay only beyond it.
MOST_GUESSES = 50  # The tree fills a longer table faster than the local search does.
GROWTH = 4.0  # What a pass should cost, in units of the one before.
MOST_THREADS = 4  # The parts that run in Python leave little for more to gain.
REBUILDING_WORK = 2e6  # What the calls that build a `Bound` cost, whatever its size.
FITTING_WORK = 30  # Multiplications for each cell that a fit reads.

Report = Callable[[float, str], None]


@dataclass(frozen=True)
class Clock:
    deadline: float = math.inf
    give_up_at: float = math.inf  # From then on, the search goes on only if it expects to finish by the deadline.
    report: Report | None = None


class Root:
    """What the searches of one objective share, whatever their prices and their limits on terms."""

    def __init__(self, objective: Objective) -> None:
        layout = objective.layout
        self.space = Space.build(*objective.geometry(), layout)
        status = np.where(layout.is_open, FREE, np.where(layout.required, IN, OUT)).astype(np.int8)
        self.branch, self.bound = Branch(status), Bound.build(self.space, status)
        self.local = LocalSearch(self.space, self.bound, Wanted(objective.term_price, 0, layout.room), math.inf)


class Proof:
    def __init__(self, board: Leaderboard, root: Root, clock: Clock, n_terms: int | None = None) -> None:
        """With `n_terms`, only the models with just that many candidate terms count."""
        self.board, self.root, self.clock, self.objective = board, root, clock, board.objective
        fewest, most = (0, self.objective.layout.room) if n_terms is None else (n_terms, n_terms)
        self.wanted = Wanted(self.objective.term_price, fewest, most)
        self.local = root.local
        self.local.wanted, self.local.deadline = self.wanted, clock.deadline
        self.lowest = -math.inf  # No model that the board has not seen scores lower.
        self.work = 0.0
        self._next_shake = LONG_SEARCH / 4
        self._rng: np.random.Generator | None = None

    def guess(self) -> None:
        floor = self.objective.prices(math.inf).floor
        self._offer_around(self.local.first_guess(floor), floor)

    def _offer_around(self, model: Bools, floor: Floats) -> None:
        count = min(self.board.size, MOST_GUESSES if self.board.within == math.inf else FEWEST_FITTED)
        self.board.offer(self.local.around(model, floor, count), self.clock.deadline)

    def guess_near(self, model: Bools) -> None:
        self._offer_allowed(self.local.descend(model, self.objective.prices(math.inf).floor)[1][None])

    def _offer_allowed(self, models: Bools) -> None:
        layout = self.objective.layout
        if layout.aliases or self.wanted.fewest:
            models = layout.completed(models)
            models = models[layout.allows(models) & (layout.term_counts(models) >= self.wanted.fewest)]
        self.board.offer(models)

    def prove_winner(self) -> bool:
        return self._pass(lambda: self.board.best_score, LONG_SEARCH) or self._climb(lambda: self.board.best_score)

    def run(self) -> bool:
        """Fill the board, and say whether it is proven."""
        board = self.board
        if board.cutoff < math.inf:
            is_proven = self._pass(lambda: board.cutoff, LONG_SEARCH) or self._climb(lambda: board.best_score)
        else:
            is_proven = self.prove_winner()
        is_proven = is_proven and self._climb(lambda: board.cutoff)
        if self.objective.layout.aliases:
            is_proven &= board.add_twins(partial(twins, self.root.space), self.clock.deadline)
        return is_proven

    def _climb(self, goal: Callable[[], float]) -> bool:
        """Raise `lowest` to the goal by passes, and say whether it got there."""
        objective = self.objective
        if self.lowest >= goal():
            return True
        step = max(float(np.ptp(objective.penalty)) / len(objective.penalty) + objective.term_price, 1e-3) / 2
        highest = float(objective.bounds(objective.layout.required[None])[0]) + float(np.ptp(objective.penalty))
        highest += objective.term_price * self.wanted.most
        last = 0.0
        while self.lowest < goal():
            level, before = self.lowest + step, self.work
            if not -math.inf < level < min(goal(), highest) - step / 2:
                level = math.inf
            if not self._pass(partial(lambda level: min(level, goal()), level), math.inf):
                return False
            self.board.update_cutoff()
            work = self.work - before
            growth = math.log(max(work / last, 1.01)) if last else math.log(GROWTH)
            step, last = step * min(math.log(GROWTH) / growth, 2.0), work
        return True

    def _prices(self, limit: float) -> Prices:
        return self.objective.prices(limit + 2 * tie_margin(limit))

    def _pass(self, limit: Callable[[], float], most_work: float) -> bool:
        """Offer every model whose bound is within the limit, and say whether the pass got to its end."""
        board, clock, end = self.board, self.clock, self.work + most_work
        waiting: list[Tree | Branch] = [Tree(self.root.bound, self.root.branch, self.wanted)]
        while waiting:
            if self.work > end or monotonic() > clock.deadline:
                lowest = self.objective.lowest_score(min(part.lowest for part in waiting), limit())
                self.lowest = max(self.lowest, min(lowest, limit()))
                return False
            tree, found, work = self._advance(waiting.pop(), self._prices(limit()))
            if tree:
                waiting += [tree] * (not tree.is_done) + tree.handed_back
                tree.handed_back = []
            self._collect(found, work)
            if clock.report:
                clock.report(
                    1 - sum(part.share for part in waiting), f"best {board.best_score + self.objective.constant:.2f}"
                )
        self.lowest = max(self.lowest, limit())
        return True

    def _advance(self, part: Tree | Branch, prices: Prices) -> tuple[Tree | None, Bools | None, float]:
        work = 0.0
        if isinstance(part, Branch):
            space = self.root.space
            work = REBUILDING_WORK + len(space.columns) ** 3
            if part.lowest > prices.limit or (status := settled(space, part.status)) is None:
                return None, None, REBUILDING_WORK
            part = Tree(Bound.build(space, status), part, self.wanted)
        work -= part.work
        found = part.advance(prices, min(self.board.batch, 2 + self.board.n_fitted // 8))
        return part, found, work + part.work

    def _collect(self, found: Bools | None, work: float) -> None:
        board, before = self.board, self.board.n_fitted
        if found is not None and len(found):
            self._offer_allowed(found)
        self.work += work + (board.n_fitted - before) * FITTING_WORK * self.objective.fit_cost
        if self.work > self._next_shake and board.n_fitted and not self.wanted.fewest:
            self._next_shake = 1.5 * self.work
            self._shake(self.work / 20)

    def _shake(self, work: float) -> None:
        """Look for better incumbents far from the tree's present branch."""
        self._rng = self._rng or np.random.default_rng(0)
        board, model = self.board, self.board.best_model
        self.local.restart()
        for _ in range(1 + int(work / (40 * len(self.root.space.columns) ** 2 + 1e5))):
            if monotonic() > self.clock.deadline:
                return
            prices, leading = self._prices(board.best_score), board.best_score
            value, found = self.local.shake(model, prices.floor, self._rng)
            if value <= prices.limit:
                board.offer(found[None])
                if board.best_score < leading:
                    self._offer_around(found, prices.floor)
            # Wander among models nearly as good as the best, so as to leave its basin.
            model = found if value <= prices.limit + prices.slopes[0] + self.objective.term_price else model
