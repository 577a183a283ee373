"""Searches that go through a list of every model: when there are few, when all are wanted, or when no tree can help.

Each returns None if it finishes, and otherwise the lowest score that a model which it has not fitted could have.
"""

import math
from time import monotonic

import numpy as np

from gpformula.criteria.objective import RobustLoss
from gpformula.search.leaderboard import FEWEST_FITTED, Leaderboard, tie_margin
from gpformula.search.proof import Clock

# A bound and a score come from different arithmetic, so they are compared with this many times a tie's margin.
BOUND_MARGINS = 1e3


def in_order_of_bound(board: Leaderboard, clock: Clock) -> float | None:
    """Bound every model, and fit from the lowest bound up until the rest cannot matter."""
    models = board.objective.layout.all_models
    bounds = board.objective.bounds(models)
    order = bounds.argsort()
    bounds, done = bounds[order], 0
    needed = min(board.size, len(models)) if board.within == math.inf else 1
    while done < needed:
        if done and monotonic() > clock.deadline:
            return float(bounds[done])
        board.add(models[order[done : (done := min(needed, done + max(board.batch, FEWEST_FITTED)))]])
        needed = int(bounds.searchsorted(board.cutoff + BOUND_MARGINS * tie_margin(board.cutoff), "right"))
    return None


def fit_all(board: Leaderboard, clock: Clock) -> float | None:
    objective = board.objective
    for models in objective.layout.batches():
        for start in range(0, len(models), board.batch):
            if board.n_fitted and monotonic() > clock.deadline:
                return objective.lowest_score(-math.inf, math.inf)
            board.offer(models[start : start + board.batch])
            if clock.report:
                clock.report(
                    board.n_fitted / (objective.layout.n_subsets or math.inf), f"{board.n_fitted:,} models fitted"
                )
    return None


def sift(board: Leaderboard, clock: Clock) -> float | None:
    """Split the list of models on one term after another, and drop a part when its union fits too badly."""
    objective, layout = board.objective, board.objective.layout
    assert isinstance(objective, RobustLoss)
    without_one = ~np.eye(len(layout.widths), dtype=bool)
    by_importance = np.argsort(objective.price(without_one) - objective.bounds(without_one))
    stack, remaining = [(layout.all_models, 0.0, False)], len(layout.all_models)
    while stack:
        if monotonic() > clock.deadline:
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
            board.offer(models)
        stack += parts
        remaining += sum(len(part[0]) for part in parts)
        if clock.report:
            clock.report(1 - remaining / len(layout.all_models), f"{board.n_fitted:,} models fitted")
    return None
