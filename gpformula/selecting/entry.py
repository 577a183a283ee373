"""The one array entry: `gp_select`, `GpSelector` and the studies all call `select`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np

from gpformula.criteria.objective import Objective
from gpformula.estimators.fitting import Fitter
from gpformula.estimators.problem import Problem
from gpformula.linalg.arrays import Floats
from gpformula.progress import progress_bar
from gpformula.search.search import Ranking, search
from gpformula.selecting.method import Method
from gpformula.selecting.regression import Regression

# Work that selections on the same rows and columns can share. Each caller keeps its own.
Shared = dict[Any, Any]


@dataclass(frozen=True)
class Outcome:
    objective: Objective
    ranking: Ranking

    @property
    def terms(self) -> tuple[int, ...]:
        """The winner's terms, as places in the formula."""
        return self.objective.layout.terms(self.ranking.models[0])

    @property
    def score(self) -> float:
        return float(self.ranking.scores[0] + self.objective.constant)

    def coefficients(self) -> Floats:
        """The winner's coefficient for each of the regression's columns; 0 for those that it does not use."""
        problem = self.objective.fitter.problem
        chosen = problem.columns(self.ranking.models[0])
        coefficients = np.zeros(len(problem.basis.kept))
        coefficients[np.flatnonzero(problem.basis.kept)[chosen]] = problem.coefficients(
            self.ranking.coordinates, chosen
        )
        return coefficients


def prepare(regression: Regression, method: Method, shared: Shared | None = None) -> Objective:
    """Fit the full model, and return what scores the others."""
    shared = {} if shared is None else shared
    layout, key = regression.layout, regression.layout.max_terms
    if layout.n_candidates > 40:  # That is plainly too many to list, whatever turns out to be constant.
        method.check_enumerable(layout)
    if key not in shared:
        shared[key] = Problem.build(regression.columns.copy(), regression.y, regression.root_weights, layout)
    method.check_enumerable(shared[key].layout)
    if (key, method.estimator) not in shared:
        shared[key, method.estimator] = Fitter(shared[key], method.estimator, method.options.backend)
    return method.objective(shared[key, method.estimator])


def select(regression: Regression, method: Method, shared: Shared | None = None) -> Outcome:
    objective, options = prepare(regression, method, shared), method.options
    del regression  # Its columns are as large as the data, and the search needs the room.
    deadline = math.inf if options.time_limit is None else monotonic() + options.time_limit
    if options.progress is False:
        return Outcome(objective, search(objective, options.n_best, deadline))
    with progress_bar("searching", options.progress) as report:
        return Outcome(objective, search(objective, options.n_best, deadline, report))
