"""Find every model that could take a place on the leaderboard, and so prove that no other can.

Most trees are small, and one pass exhausts them. If one is not, and time is limited, the search turns to passes for
the models whose bound is under some level. A low level prunes far more than the best score does, so its pass is
short, and once it ends, no model that was not seen can score under that level. The levels rise, each pass costing a
few times the last, until they reach the best score, which proves the winner, and then the cutoff, which proves the
runners-up. How fast the cost grows also tells whether they will get there in time.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from time import monotonic

import numpy as np

from gpformula.criteria.objective import Objective, Prices
from gpformula.linalg.arrays import Bools, Floats
from gpformula.search.bound import Bound
from gpformula.search.kernels import FREE, IN, OUT
from gpformula.search.leaderboard import FEWEST_FITTED, Leaderboard, tie_margin
from gpformula.search.levels import Levels
from gpformula.search.local_search import LocalSearch
from gpformula.search.passes import Pass
from gpformula.search.space import Space
from gpformula.search.tree import Branch, Tree, Wanted
from gpformula.search.twins import twins

DIRECT_SHARE = 0.2  # Of the time, for a pass straight to the goal. Losing that much hardly widens a gap.
FIRST_SHAKE = 5e7  # Multiplications. A shorter search would not repay random restarts.
SHAKING_SHARE = 0.05  # Of the work so far, each time that it has grown by half.
SHARPENING_WORK = 2.0  # Times f^3. The root's best diagonal cannot be interrupted, so it waits for as much other work.
MOST_GUESSES = 50  # The tree fills a longer table faster than the local search does.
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
        status = np.full(len(layout.widths), OUT, np.int8)
        status[layout.is_open], status[layout.required] = FREE, IN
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
        self._work, self._next_shake = 0.0, FIRST_SHAKE
        self._tuned_root: Tree | None = None
        self._levels: Levels | None = None
        self._rng: np.random.Generator | None = None

    def guess(self) -> None:
        floor = self.objective.prices(math.inf).floor
        self._offer_around(self.local.first_guess(floor), floor)

    def guess_near(self, model: Bools) -> None:
        self._offer_allowed(self.local.descend(model, self.objective.prices(math.inf).floor)[1][None])

    def prove_winner(self) -> bool:
        return self._try_directly(lambda: self.board.best_score) or self._climb(lambda: self.board.best_score)

    def run(self) -> bool:
        """Fill the board, and say whether it is proven."""
        board = self.board
        if board.cutoff < math.inf:
            is_proven = self._try_directly(lambda: board.cutoff) or self._climb(lambda: board.best_score)
        else:  # Until the board is full, a direct pass would fit whatever it met first.
            is_proven = self.prove_winner()
        is_proven = is_proven and self._climb(lambda: board.cutoff)
        if self.objective.layout.aliases:
            is_proven &= board.add_twins(lambda model: twins(self.root.space, model), self.clock.deadline)
        return is_proven

    def _try_directly(self, goal: Callable[[], float]) -> bool:
        now = monotonic()
        return self._pass(goal, math.inf, now + DIRECT_SHARE * (min(self.clock.deadline, self.clock.give_up_at) - now))

    def _climb(self, goal: Callable[[], float]) -> bool:
        """Raise `lowest` to the goal by passes, and say whether it got there."""
        while self.lowest < goal():
            # A long table that is still filling takes time in proportion to its rows, so it is never hopeless.
            give_up_at = self.clock.give_up_at if goal() < math.inf else math.inf
            if monotonic() > (self.clock.deadline if self._levels else min(self.clock.deadline, give_up_at)):
                return False
            if self._levels is None:
                self._levels = Levels(self.objective)
            if self._tuned_root is None and self._work > SHARPENING_WORK * len(self.root.bound.beta) ** 3:
                self._tuned_root = self._new_tree()
                self._tuned_root.sharpen(self._prices(self.board.best_score))
            plan = self._levels.plan(self.lowest, goal(), monotonic(), give_up_at, self.clock.deadline)
            started, work = monotonic(), self._work
            if plan is None:
                return False
            is_done = self._pass(goal, *plan)
            self._levels.record(min(plan.level, goal()), self._work - work, monotonic() - started, is_done)
            self.board.update_cutoff()
        return True

    def _new_tree(self) -> Tree:
        return self._tuned_root.copy() if self._tuned_root else Tree(self.root.bound, self.root.branch, self.wanted)

    def _prices(self, limit: float) -> Prices:
        return self.objective.prices(limit + 2 * tie_margin(limit))

    def _pass(self, goal: Callable[[], float], level: float, stop_at: float) -> bool:
        """Offer every model whose bound is within the level and the goal, and say whether there was time."""
        board, report = self.board, self.clock.report
        with closing(Pass(self.root.space, self._new_tree(), self.wanted)) as walk:
            while not walk.is_done:
                limit = min(level, goal())
                # Short of the deadline, every pass gets a slice of work, so that a stall cannot spoil an easy search.
                if monotonic() > (stop_at if walk.has_had_a_slice else self.clock.deadline):
                    self.lowest = max(self.lowest, min(self.objective.lowest_score(walk.lowest, limit), limit))
                    return False
                work, n_fitted = walk.work, board.n_fitted
                found = walk.advance(self._prices(limit), min(board.batch, 2 + n_fitted // 8))
                if len(found):
                    self._offer_allowed(found)
                self._work += walk.work - work + (board.n_fitted - n_fitted) * FITTING_WORK * self.objective.fit_cost
                if self._work > self._next_shake and board.n_fitted and not self.wanted.fewest:
                    self._next_shake = 1.5 * self._work
                    self._shake(SHAKING_SHARE * self._work)
                if report:
                    gap = f", gap {max(board.best_score - self.lowest, 0):.1f}" if self._levels else ""
                    report(walk.share_done, f"best {board.best_score + self.objective.constant:.2f}{gap}")
        self.lowest = max(self.lowest, min(level, goal()))
        return True

    def _offer_around(self, model: Bools, floor: Floats) -> None:
        count = min(self.board.size, MOST_GUESSES if self.board.within == math.inf else FEWEST_FITTED)
        self.board.offer(self.local.around(model, floor, count), self.clock.deadline)

    def _offer_allowed(self, models: Bools) -> None:
        layout = self.objective.layout
        if layout.aliases or self.wanted.fewest:
            models = layout.completed(models)
            models = models[layout.allows(models) & (layout.term_counts(models) >= self.wanted.fewest)]
        self.board.offer(models)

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
