"""Find the best models under a criterion, exactly, while fitting few of them."""

import math
from dataclasses import dataclass
from time import monotonic

from gpformula.criteria.objective import Objective, RobustLoss
from gpformula.linalg.arrays import Bools, Floats
from gpformula.options import MAX_ENUMERATED
from gpformula.search.leaderboard import Leaderboard
from gpformula.search.listing import fit_all, in_order_of_bound, sift
from gpformula.search.proof import Clock, Proof, Report, Root

FEW_TERMS = 7  # Up to here, projecting every subset is quicker than setting up a tree.
FEW_COLUMNS = 40


@dataclass(frozen=True)
class Ranking:
    models: Bools  # The best comes first.
    scores: Floats  # These leave out the objective's constant.
    converged: Bools
    coordinates: Floats  # Of the best model's fit.
    optimal: bool  # The whole table is proven.
    gap: float  # No model scores lower than the best less this.
    n_fitted: int
    is_cut: bool = False  # More than `n_best` models are `within` the best.


def search(
    objective: Objective,
    n_best: int | None,
    deadline: float = math.inf,
    report: Report | None = None,
    *,
    within: float | None = None,
    patience: float | None = None,
    root: Root | None = None,
) -> Ranking:
    """The best `n_best` models, or all for None. With `within`, only those that score at most that above the best.

    The search stops at `deadline`, a time of `time.monotonic`. After `patience` seconds it goes on only if it
    expects to finish by then. Searches that differ only in their penalty can share a `root`.
    """
    size = n_best or MAX_ENUMERATED
    board = Leaderboard(objective, size) if within is None else Leaderboard(objective, size + 1, within)
    clock = Clock(deadline, math.inf if patience is None else monotonic() + patience, report)
    lowest = _fill(board, clock, n_best is None and within is None, root)
    models, scores, converged = board.ranked()
    gap = 0.0 if lowest is None else max(0.0, board.best_score - lowest)
    table = models[:size], scores[:size], converged[:size]
    return Ranking(*table, board.coordinates(models[0]), lowest is None, gap, board.n_fitted, len(models) > size)


def _fill(board: Leaderboard, clock: Clock, wants_all: bool, root: Root | None) -> float | None:
    """Returns None if the board is proven, and otherwise the lowest score that a model not on it could have."""
    objective, layout = board.objective, board.objective.layout
    has_bound = not isinstance(objective, RobustLoss)
    if layout.room == 0 or ((wants_all or not has_bound) and (layout.n_subsets or math.inf) <= board.batch):
        board.add(layout.all_models)
        return None
    if has_bound and not wants_all and layout.n_candidates <= FEW_TERMS and objective.fitter.problem.k <= FEW_COLUMNS:
        return in_order_of_bound(board, clock)

    proof = Proof(board, root or Root(objective), clock)
    proof.guess()  # A listing also starts from these, in case time runs out.
    if isinstance(objective, RobustLoss):
        return (sift if objective.is_convex and not wants_all else fit_all)(board, clock)
    if wants_all:
        proof.prove_winner()
        return None if fit_all(board, clock) is None else proof.lowest
    return None if proof.run() else proof.lowest
