"""The best model for each number of terms."""

import math
from time import monotonic
from typing import NamedTuple

import numpy as np

from gpformula.criteria.objective import Objective, RobustLoss
from gpformula.linalg.arrays import Bools, Floats
from gpformula.search.leaderboard import Leaderboard
from gpformula.search.proof import Clock, Proof, Root


class BestBySize(NamedTuple):
    """One model for each number of terms that a model can have, from the fewest up."""

    models: Bools
    scores: Floats  # These leave out the objective's constant.
    proven: Bools  # No model with as many terms scores lower.


def best_by_size(objective: Objective, deadline: float = math.inf) -> BestBySize:
    """If time runs out, sizes keep the best model that was found for them, and any with none are left out."""
    layout, root = objective.layout, Root(objective)
    boards = {count: Leaderboard(objective, 1) for count in layout.possible_term_counts()}
    model = layout.required
    for count, board in boards.items():  # Each size gets a good model before any takes time over its proof.
        Proof(board, root, Clock(deadline), count).guess_near(model)
        model = board.best_model if board.n_fitted else model
        if monotonic() > deadline:
            break
    if isinstance(objective, RobustLoss):
        proven = dict.fromkeys(boards, _fit_all(objective, boards, deadline))
    else:
        proven = _prove(root, boards, deadline)
    tables = {count: board.ranked() for count, board in boards.items() if board.n_fitted}
    return BestBySize(
        np.array([table.models[0] for table in tables.values()]),
        np.array([table.scores[0] for table in tables.values()]),
        np.array([proven[count] for count in tables]),
    )


def _prove(root: Root, boards: dict[int, Leaderboard], deadline: float) -> dict[int, bool]:
    """The sizes share the time evenly, and then the hard ones share what the easy ones left."""
    proven = dict.fromkeys(boards, False)
    for _ in range(2):
        waiting = [count for count in boards if not proven[count]]
        for done, count in enumerate(waiting):
            if (now := monotonic()) < deadline:
                clock = Clock(now + (deadline - now) / (len(waiting) - done))
                proven[count] = Proof(boards[count], root, clock, count).run()
    return proven


def _fit_all(objective: Objective, boards: dict[int, Leaderboard], deadline: float) -> bool:
    for models in objective.layout.batches():
        counts = objective.layout.term_counts(models)
        for count in np.unique(counts).tolist():
            boards[count].offer(models[counts == count], deadline)
            if monotonic() > deadline:
                return False
    return True
