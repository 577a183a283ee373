"""Models beyond the winners, for plots: the best at each size, and the choice under other penalties."""

import copy
import math
from time import monotonic

import numpy as np

from gpformula.criteria.objective import Objective
from gpformula.linalg.arrays import Bools, Floats
from gpformula.search.proof import Root
from gpformula.search.search import search

MOST_CELLS = 5e7  # models times rows times columns that a plot may fit
STEPS = 12
SECONDS_PER_PENALTY = 0.5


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
    """The winner under each multiple of the penalty, and whether it is proven."""
    models = np.zeros((len(multiples), len(objective.layout.widths)), bool)
    proven = np.zeros(len(multiples), bool)

    def solve(at: int) -> None:
        scaled = copy.copy(objective)
        scaled.penalty, scaled.term_price = (objective.penalty * multiples[at], objective.term_price * multiples[at])
        ranking = search(scaled, 1, monotonic() + SECONDS_PER_PENALTY)
        models[at], proven[at] = ranking.models[0], ranking.optimal

    def fill(low: int, high: int) -> None:
        if (models[low] == models[high]).all():  # scores are linear in the multiple
            models[low + 1 : high], proven[low + 1 : high] = models[low], proven[low] and proven[high]
        elif high > low + 1:
            solve(middle := (low + high) // 2)
            fill(low, middle)
            fill(middle, high)

    solve(0)
    solve(len(multiples) - 1)
    fill(0, len(multiples) - 1)
    return models, proven
