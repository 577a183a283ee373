"""Models beyond the winners, for plots: those around the best, and the choice under other penalties."""

import copy
import math
from collections import deque
from time import monotonic

import numpy as np

from gpformula.criteria.objective import Objective
from gpformula.linalg.arrays import Bools, Floats
from gpformula.search.proof import Root
from gpformula.search.search import search

MOST_CELLS = 5e7  # Models times rows times columns that a plot may fit.
STEPS = 12  # Each way from the best model. More would crowd the plot.
PROVING_SECONDS = 2.0  # For the proofs along a whole path, which is about as long as one waits for a plot.
PROVING_SHARE = 0.1  # Of the time that is left, for one multiple.
GUESSING_SECONDS = 0.2  # The local search gets this long even when no time is left for proofs.


def landscape(objective: Objective, best: Bools) -> tuple[Bools, Floats, bool]:
    """Models and scores, and whether these are all models or a stepwise walk each way from the best."""
    layout, problem = objective.layout, objective.fitter.problem
    is_complete = (layout.n_models or math.inf) <= min(4096, max(16, MOST_CELLS / (problem.n * problem.k + 1)))
    if is_complete:
        models = layout.all_models
    else:
        models = layout.completed(Root(objective).local.walk(best, objective.prices(math.inf).floor, STEPS))
        models = models[layout.allows(models)]
    return (models, objective.score(models, objective.fit(models).coordinates) + objective.constant, is_complete)


def penalty_path(objective: Objective, multiples: Floats) -> tuple[Bools, Bools]:
    """The winner under each multiple of the penalty, in order, and whether it is proven.

    A model's score is linear in the multiple, so one that wins under two multiples wins under all between.
    """
    last, root, end = len(multiples) - 1, Root(objective), monotonic() + PROVING_SECONDS
    models = np.zeros((len(multiples), len(objective.layout.widths)), bool)
    lacks, proven = np.zeros(len(multiples)), np.zeros(len(multiples), bool)

    def solve(at: int) -> None:
        scaled, now = copy.copy(objective), monotonic()
        scaled.penalty, scaled.term_price = (objective.penalty * multiples[at], objective.term_price * multiples[at])
        seconds = max((end - now) * PROVING_SHARE, GUESSING_SECONDS)
        ranking = search(scaled, 1, now + seconds, patience=max(end - now, 0) * PROVING_SHARE / 4, root=root)
        models[at], proven[at] = ranking.models[0], ranking.optimal
        lacks[at] = ranking.scores[0] - scaled.price(ranking.models)[0]

    solve(0)
    solve(last)
    stretches = deque([(0, last)])
    while stretches:  # The wide ones come first, so that what time there is goes to all parts of the path.
        low, high = stretches.popleft()
        if (models[low] == models[high]).all():
            between = slice(low + 1, high)
            models[between], lacks[between], proven[between] = models[low], lacks[low], proven[low] and proven[high]
        elif high > low + 1:
            solve(middle := (low + high) // 2)
            stretches += (low, middle), (middle, high)
    # Where the winner is not proven, the model that was found for another multiple may be better.
    best = (lacks + multiples[:, None] * objective.price(models)).argmin(axis=1)
    return np.where(proven[:, None], models, models[best]), proven
