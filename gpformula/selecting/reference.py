"""The reference fit: which rows it uses, the full model's fit to them, and the covariance that suits it."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpformula.criteria.objective import Objective, Wald
from gpformula.estimators.covariances import LONE, Covariance, Sandwich, covariance_named
from gpformula.estimators.estimators import Estimator
from gpformula.estimators.fitting import Fitter
from gpformula.estimators.leverage import bad_leverage, far_rows
from gpformula.estimators.problem import Problem
from gpformula.estimators.spread import has_unequal_spread
from gpformula.linalg.arrays import Ints, other_rows
from gpformula.search.search import Ranking
from gpformula.selecting.method import Method
from gpformula.selecting.regression import Regression

# Work that selections on the same rows and columns can share. Each caller keeps its own.
Shared = dict[Any, Any]

# A smaller design does not repay a thread for fitting ahead, and a larger one cannot spare the extra copy.
AHEAD_CELLS = range(150_000, 50_000_000)
NO_ROWS: Ints = np.empty(0, np.intp)


class Rows(NamedTuple):
    """What became of a regression's rows, by position."""

    searched: Ints
    set_aside: Ints = NO_ROWS  # They are bad leverage, and no fit uses them.
    lone: Ints = NO_ROWS  # A column of its own fits each exactly. The search ignores them, but the final fits do not.
    far: Ints = NO_ROWS
    lone_terms: tuple[int, ...] = ()  # These terms do nothing but fit lone rows, so the search never sees them.
    lone_forced: tuple[int, ...] = ()  # Every model holds these of them all the same.


@dataclass(frozen=True)
class Reference:
    objective: Objective
    rows: Rows
    covariance: Covariance
    is_wald: bool = False  # The sandwich drives the selection.
    anchor: tuple[int, ...] | None = None  # If the terms were screened, those of the sparse model that gave tau.
    n_terms: int | None = None  # This many candidates were screened.
    winner: Ranking | None = None  # The best model, if screening has found it already.

    @property
    def fitter(self) -> Fitter:
        return self.objective.fitter


def full_reference(regression: Regression, method: Method, shared: Shared) -> Reference:
    """Fit the full model, and return what scores the others."""
    estimator = method.estimator
    if regression.layout.n_candidates > 40:  # That is plainly too many to list, whatever turns out to be constant.
        method.check_enumerable(regression.layout)
    if estimator.screens_rows and regression.sample.columns.size in AHEAD_CELLS:
        _fit_while_screening(regression, method, shared)
    problem, rows = choose_rows(regression, estimator, shared)
    method.check_enumerable(problem.layout)
    fitter, is_needed = _fitter(problem, method, shared), method.needs_errors or method.criterion.uses_covariance
    covariance, selects_by = choose_covariance(
        regression, fitter, rows, method.options.cov if is_needed else "classical"
    )
    objective = method.objective(fitter, selects_by)
    return Reference(objective, rows, covariance, isinstance(objective, Wald) and not selects_by.is_classical)


def _fitter(problem: Problem, method: Method, shared: Shared) -> Fitter:
    if (key := (id(problem), method.estimator.loss, method.estimator.is_anchored)) not in shared:
        shared[key] = Fitter(problem, method.estimator, method.options.backend)
    return shared[key]


def _fit_while_screening(regression: Regression, method: Method, shared: Shared) -> None:
    """Most data loses no row, so a second thread fits them all meanwhile. If it fails, so will the fit that counts."""
    if "far and bad" not in shared:
        ahead = dict(shared)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: _fitter(full_problem(regression, ahead), method, ahead))
            _, bad = shared["far and bad"] = _far_and_bad(regression, NO_ROWS)
        shared.update({} if len(bad) else ahead)


def full_problem(regression: Regression, shared: Shared, set_aside: Ints = NO_ROWS) -> Problem:
    if (key := (regression.layout.max_terms, set_aside.tobytes())) not in shared:
        sample = regression.sample.on_rows(other_rows(len(regression.sample.y), set_aside))
        shared[key] = Problem.build(sample, sample.response(), regression.layout)
    return shared[key]


def choose_rows(
    regression: Regression, estimator: Estimator, shared: Shared, remote: Ints = NO_ROWS
) -> tuple[Problem, Rows]:
    """The default does without the `remote` rows, the bad leverage ones, and those that are fitted exactly."""
    sample, n = regression.sample, len(regression.sample.y)
    if not estimator.screens_rows:
        return full_problem(regression, shared), Rows(np.arange(n))
    if (key := (regression.layout.max_terms, "screened")) not in shared:
        far, set_aside = shared.get("far and bad") or _far_and_bad(regression, remote)
        problem, used = full_problem(regression, shared, set_aside), other_rows(n, set_aside)
        copies = 1 if regression.copies is None else regression.copies[used]
        is_lone = problem.leverages * copies >= LONE
        is_lone &= not is_lone.all()
        rows = Rows(used[~is_lone], set_aside, used[is_lone], far)
        if is_lone.any():
            before = problem.layout
            response = problem.response.with_values(problem.response.values[~is_lone])
            problem = Problem.build(sample.on_rows(used[~is_lone]), response, regression.layout)
            is_gone = ~np.isin(before.positions, problem.layout.positions)
            rows = rows._replace(lone_terms=before.terms(is_gone), lone_forced=before.terms(is_gone & before.required))
        shared[key] = problem, rows
    return shared[key]


def _far_and_bad(regression: Regression, remote: Ints) -> tuple[Ints, Ints]:
    if not len(regression.predictors.numeric):
        return NO_ROWS, remote
    if len(remote):
        others = other_rows(len(regression.sample.y), remote)
        far, bad = _far_and_bad(regression.on_rows(others), NO_ROWS)
        return others[far], np.union1d(remote, others[bad])
    far = far_rows(regression.predictors.farness(), len(regression.sample.columns))
    return far, bad_leverage(regression.sample, regression.predictors, far)


def choose_covariance(regression: Regression, fitter: Fitter, rows: Rows, wanted: str) -> tuple[Covariance, Covariance]:
    """The covariance of the standard errors, and the one to select by."""
    if regression.clusters is not None or wanted != "auto":
        given = covariance_named(wanted, None if regression.clusters is None else regression.clusters[rows.searched])
        return given, given
    full, sample = fitter.full, regression.sample
    if full.is_exact or not has_unequal_spread(
        fitter.evidence, full.coordinates, sample, regression.predictors, rows.searched
    ):
        return Covariance(), Covariance()
    # Tied responses vary in spread because their mean does. The few that differ would limit any Wald statistic,
    # which would let real terms go.
    return Sandwich(), Covariance() if fitter.has_ties else Sandwich()
