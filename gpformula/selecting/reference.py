"""The reference fit: which rows it uses, the full model's fit to them, and the covariance that suits it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpformula.criteria.objective import Objective
from gpformula.errors import GpError
from gpformula.estimators.covariances import LONE, Covariance, Sandwich, covariance_named, leverages
from gpformula.estimators.fitting import Fitter
from gpformula.estimators.leverage import bad_leverage, far_rows
from gpformula.estimators.problem import Problem, Response
from gpformula.estimators.spread import has_unequal_spread
from gpformula.linalg.arrays import Ints
from gpformula.selecting.method import Method
from gpformula.selecting.regression import Regression

# Work that selections on the same rows and columns can share. Each caller keeps its own.
Shared = dict[Any, Any]

NO_ROWS: Ints = np.empty(0, np.intp)


class Rows(NamedTuple):
    """What became of a regression's rows, by position."""

    searched: Ints
    set_aside: Ints = NO_ROWS  # They are bad leverage, and no fit uses them.
    lone: Ints = NO_ROWS  # A column of its own fits each exactly. The search ignores them, but the final fits do not.
    far: Ints = NO_ROWS


@dataclass(frozen=True)
class Reference:
    objective: Objective
    rows: Rows
    covariance: Covariance

    @property
    def fitter(self) -> Fitter:
        return self.objective.fitter


def prepare(regression: Regression, method: Method, shared: Shared | None = None) -> Reference:
    """Fit the full model, and return what scores the others."""
    shared = {} if shared is None else shared
    layout, estimator = regression.layout, method.estimator
    if layout.n_candidates > 40:  # That is plainly too many to list, whatever turns out to be constant.
        method.check_enumerable(layout)
    if regression.clusters is not None and method.options.cov == "classical":
        raise GpError("cluster= asks for the sandwich, so it cannot go with cov='classical'. Leave one of them out.")
    problem, rows = _screened(regression, shared) if estimator.screens_rows else _problem(regression, NO_ROWS, shared)
    method.check_enumerable(problem.layout)
    if (key := (id(problem), type(estimator.loss), estimator.tuning, estimator.is_anchored)) not in shared:
        shared[key] = Fitter(problem, estimator, method.options.backend)
    fitter = shared[key]
    covariance = _covariance(regression, fitter, rows.searched, method.options.cov)
    # Tied responses vary in spread because their mean does. The few that differ then limit any sandwich's Wald
    # statistic, which would let real terms go, so unless it was asked for it gives only the standard errors.
    is_by_nature = method.options.cov == "auto" and regression.clusters is None and problem.response.held_scale > 0
    return Reference(method.objective(fitter, Covariance() if is_by_nature else covariance), rows, covariance)


def _problem(regression: Regression, set_aside: Ints, shared: Shared) -> tuple[Problem, Rows]:
    if (key := (regression.layout.max_terms, set_aside.tobytes())) not in shared:
        used = np.delete(np.arange(len(regression.sample.y)), set_aside)
        sample = regression.sample.on_rows(used)
        response = Response.build(sample.y, sample.root_weights, sample.intercept)
        shared[key] = Problem.build(sample, response, regression.layout), Rows(used, set_aside)
    return shared[key]


def _screened(regression: Regression, shared: Shared) -> tuple[Problem, Rows]:
    """Without the bad leverage rows, and without those that are no evidence as they are fitted exactly."""
    if (key := (regression.layout.max_terms, "screened")) not in shared:
        sample = regression.sample
        far = (
            far_rows(regression.predictors.farness(), len(sample.columns))
            if len(regression.predictors.numeric)
            else NO_ROWS
        )
        problem, rows = _problem(regression, bad_leverage(sample, regression.predictors, far), shared)
        copies = 1 if regression.copies is None else regression.copies[rows.searched]
        is_lone = leverages(problem.basis.vectors) * copies >= LONE
        if is_lone.any() and not is_lone.all():
            rows = rows._replace(searched=rows.searched[~is_lone], lone=rows.searched[is_lone])
            response = problem.response.with_values(problem.response.values[~is_lone])
            problem = Problem.build(sample.on_rows(rows.searched), response, regression.layout)
        shared[key] = problem, rows._replace(far=far)
    return shared[key]


def _covariance(regression: Regression, fitter: Fitter, searched: Ints, wanted: str) -> Covariance:
    if regression.clusters is not None or wanted != "auto":
        return covariance_named(wanted, None if regression.clusters is None else regression.clusters[searched])
    if fitter.full.is_exact:
        return Covariance()
    varies = has_unequal_spread(
        fitter.evidence, fitter.full.coordinates, regression.sample, regression.predictors, searched
    )
    return Sandwich() if varies else Covariance()
