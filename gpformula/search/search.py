"""Find the best models under a criterion, exactly, while fitting few of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

import numpy as np

from gpformula.criteria.objective import Objective, Prices, RobustLoss
from gpformula.linalg.arrays import Bools, Floats
from gpformula.options import MAX_ENUMERATED
from gpformula.search.bound import Bound
from gpformula.search.leaderboard import Leaderboard, tie_margin
from gpformula.search.local_search import LocalSearch
from gpformula.search.tree import Tree

FEW_TERMS = 7  # up to here, projecting every subset is quicker than setting up a tree
FEW_COLUMNS = 40
BATCH_CELLS = 2_000_000  # rows times columns fitted between looks at the clock
LONG_SEARCH = 2e8  # multiplications

Report = Callable[[float, str], None]


@dataclass(frozen=True)
class Ranking:
    models: Bools  # best first
    scores: Floats  # without the objective's constant
    converged: Bools
    coordinates: Floats  # of the best model's fit
    optimal: bool
    gap: float  # no model scores lower than the best less this
    n_fitted: int


def search(
    objective: Objective, n_best: int | None, deadline: float = math.inf, report: Report | None = None
) -> Ranking:
    layout, problem = objective.layout, objective.fitter.problem
    board = Leaderboard(objective, n_best or MAX_ENUMERATED)
    batch = max(2, BATCH_CELLS // objective.fit_cost)
    if n_best is None or layout.room == 0:
        lowest = _enumerate(board, batch, deadline, report)
    elif isinstance(objective, RobustLoss):
        is_worth_it = objective.is_convex and len(layout.all_models) > batch
        lowest = (_sift if is_worth_it else _enumerate)(board, batch, deadline, report)
    elif layout.n_candidates <= FEW_TERMS and problem.k <= FEW_COLUMNS:
        lowest = _in_order_of_bound(board, batch, deadline)
    else:
        lowest = _BranchAndBound(board, batch, deadline, report).run()
    models, scores, converged, coordinates = board.ranked()
    gap = 0.0 if lowest is None else max(0.0, board.best_score - lowest)
    return Ranking(models, scores, converged, coordinates, lowest is None, gap, board.n_fitted)


def _enumerate(board: Leaderboard, batch: int, deadline: float, report: Report | None) -> float | None:
    """Fit every model. If time runs out, return the lowest score that the rest could have."""
    objective, models = board.objective, board.objective.layout.all_models
    if len(models) <= batch:
        board.add(models)
        return None
    # The most promising first, in case time runs out: those nearest the bound's own choice.
    guess = _BranchAndBound(board, batch, deadline, None).first_guesses(1)
    models = models[np.argsort((models[:, objective.layout.n_forced :] != guess).sum(axis=1), kind="stable")]
    for start in range(0, len(models), batch):
        if start and monotonic() > deadline:
            return objective.lowest_score(-math.inf, math.inf)
        board.add(models[start : start + batch])
        if report:
            report(board.n_fitted / len(models), f"{board.n_fitted:,} models fitted")
    return None


def _sift(board: Leaderboard, batch: int, deadline: float, report: Report | None) -> float | None:
    """Split the list of models on one term after another, and drop a part when its union fits too badly."""
    objective, layout = board.objective, board.objective.layout
    assert isinstance(objective, RobustLoss)
    without_one = ~np.eye(len(layout.widths), dtype=bool)
    by_importance = np.argsort(objective.price(without_one) - objective.bounds(without_one))
    board.offer(_BranchAndBound(board, batch, deadline, None).first_guesses())
    stack, remaining = [(layout.all_models, 0.0, False)], len(layout.all_models)
    while stack:
        if monotonic() > deadline:
            return objective.lowest_score(min(part[1] for part in stack) + objective.penalty[0], math.inf)
        models, least, is_tight = stack.pop()
        remaining -= len(models)
        models = models[least + objective.price(models) <= board.cutoff + tie_margin(board.cutoff)]
        if len(models) > 1 and not is_tight:
            parts = [(models, objective.least_lack_of_fit(np.any(models, axis=0)), True)]
        elif len(models) > 1:
            block = next(block for block in by_importance if models[:, block].any() and not models[:, block].all())
            parts = [(models[~models[:, block]], least, False), (models[models[:, block]], least, True)]
        else:
            parts = []
            board.offer(models[:, layout.n_forced :])
        stack += parts
        remaining += sum(len(part[0]) for part in parts)
        if report:
            report(1 - remaining / len(layout.all_models), f"{board.n_fitted:,} models fitted")
    return None


def _in_order_of_bound(board: Leaderboard, batch: int, deadline: float) -> float | None:
    """Bound every model, and fit from the lowest bound up until the rest cannot matter."""
    models = board.objective.layout.all_models
    bounds = board.objective.bounds(models)
    order = bounds.argsort()
    bounds, done, needed = bounds[order], 0, min(board.size, len(models))
    while done < needed:
        if done and monotonic() > deadline:
            return float(bounds[done])
        board.add(models[order[done : (done := min(needed, done + max(batch, 5)))]])
        if done >= board.size:
            needed = int(bounds.searchsorted(board.cutoff + 1e3 * tie_margin(board.cutoff), "right"))
    return None


class _BranchAndBound:
    def __init__(self, board: Leaderboard, batch: int, deadline: float, report: Report | None) -> None:
        self.board, self.batch, self.deadline, self.report = board, batch, deadline, report
        self.objective = objective = board.objective
        self.bound = Bound.build(*objective.geometry(), objective.layout)
        self.settings = self.bound, objective.layout.room, objective.term_price
        self.local = LocalSearch(*self.settings, deadline)
        self.rng: np.random.Generator | None = None

    def _prices(self, cutoff: float) -> Prices:
        """For the free columns, with room for ties and rounding."""
        floor, slopes, limit = self.objective.prices(cutoff + 2 * tie_margin(cutoff))
        forced, noise = self.bound.n_forced_columns, self.bound.noise
        limit += noise * (noise + 2 * math.sqrt(max(limit - floor[forced], 0.0))) if limit < math.inf else 0.0
        return Prices(floor[forced:], slopes[forced:], limit)

    def first_guesses(self, most: int | None = None) -> Bools:
        floor = self._prices(math.inf).floor
        return self.local.around(self.local.first_guess(floor), floor, min(self.board.size, most or self.batch + 5))

    def run(self) -> float | None:
        """Fill the board. If time runs out, return the lowest score that an unseen model could have."""
        board = self.board
        guesses = self.first_guesses(board.size)
        for start in range(0, len(guesses), max(self.batch, 5)):
            if start == 0 or monotonic() < self.deadline:
                board.offer(guesses[start : start + max(self.batch, 5)])
        tree = Tree(*self.settings)
        if board.size > 1 and not self._grow(tree, lambda: board.cutoff, LONG_SEARCH):
            # A hard search proves its winner first, which is much cheaper than proving the runners-up.
            winner = Tree(*self.settings)
            if not self._grow(winner, lambda: board.best_score):
                return max(self._lowest(tree, board.cutoff), self._lowest(winner, board.best_score))
            return None if self._grow(tree, lambda: board.cutoff) else math.inf
        return None if self._grow(tree, lambda: board.cutoff) else self._lowest(tree, board.cutoff)

    def _lowest(self, tree: Tree, cutoff: float) -> float:
        return self.objective.lowest_score(tree.lowest_open_bound, cutoff)

    def _grow(self, tree: Tree, cutoff: Callable[[], float], most_work: float = math.inf) -> bool:
        """Search until the tree is exhausted, and say whether it was."""
        board, next_shake = self.board, LONG_SEARCH / 4
        while not tree.is_done:
            if tree.work > most_work or monotonic() > self.deadline:
                return False
            found = tree.advance(self._prices(cutoff()), min(self.batch, 2 + board.n_fitted // 8))
            if len(found):
                board.offer(found)
            if tree.work > next_shake:
                next_shake = 1.5 * tree.work
                self._shake(tree.work / 20)
            if self.report:
                self.report(tree.share_done, f"best {board.best_score + self.objective.constant:.2f}")
        return True

    def _shake(self, work: float) -> None:
        """Look for better incumbents far from the tree's present branch."""
        self.rng = self.rng or np.random.default_rng(0)
        board, first = self.board, self.objective.layout.n_forced
        model = board.best_model[first:]
        for _ in range(1 + int(work / (40 * self.bound.gram.size + 1e5))):
            if monotonic() > self.deadline:
                return
            prices, leading = self._prices(board.best_score), board.best_score
            value, found = self.local.shake(model, prices.floor, self.rng)
            if value <= prices.limit:
                board.offer(found[None])
                if board.best_score < leading:
                    board.offer(self.local.around(found, prices.floor, min(board.size, self.batch)))
            # Wander among models nearly as good as the best, so as to leave its basin.
            model = found if value <= prices.limit + prices.slopes[0] + self.objective.term_price else model
