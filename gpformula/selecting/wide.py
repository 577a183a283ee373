"""The reference of a crowded or wide design, where the full fit has too few rows to be one.

A sparse model, the anchor, takes its place. Its fit gives tau and the pseudo-responses, fitted + s psi / mean psi',
whose least-squares statistics are the robust ones: a score test for adding a term, and a Wald test for dropping one.
The anchor and its nearest rivals among all the terms are the working set, which is searched exactly. If another
model wins, it becomes the anchor. So when they agree, no term outside the working set would improve the winner.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpformula.criteria.criteria import Gp
from gpformula.estimators.fitting import Fitter, sparse_fit
from gpformula.estimators.predictors import Predictors
from gpformula.estimators.problem import Problem
from gpformula.linalg.arrays import Bools
from gpformula.options import Options
from gpformula.search.screening import Screen, term_price
from gpformula.search.search import search
from gpformula.selecting.method import Method
from gpformula.selecting.reference import Reference, choose_covariance, choose_rows
from gpformula.selecting.regression import Regression

N_RIVALS = 20  # Rivals further down cannot reach the table, and each doubles the models to search.
FULLEST = 0.8  # The working set has at most this many columns for each row, which keeps its basis well conditioned.
MOST_ANCHORS = 6  # The anchor changes once or twice if at all. Beyond that, two models are taking turns.


def wide_reference(regression: Regression, method: Method) -> Reference:
    # The anchor is found at the default price and without max_terms, so that options cannot bias tau.
    free = replace(regression, layout=replace(regression.layout, max_terms=None))
    usual = replace(method, criterion=Gp(Options()))
    screen = Screen(regression.sample, free.layout, method.estimator)
    model, seen = screen.pilot(), set()
    while True:
        seen.add(model.tobytes())
        anchor = _Anchor(free, method, screen, model)
        reference = anchor.reference(free, usual)
        ranking = search(reference.objective, 1, **method.clock)
        kept = reference.fitter.problem.basis.kept
        model = np.zeros_like(model)
        model[free.layout.owners[kept][reference.fitter.problem.columns(ranking.models[0])]] = True
        model = screen.menu.closed(model)
        if model.tobytes() in seen or len(seen) == MOST_ANCHORS:
            break
    options = method.options
    if (options.max_terms, options.penalty, options.scale) == (None, Options.penalty, Options.scale):
        return replace(reference, winner=ranking)
    return anchor.reference(regression, method)


class _Anchor:
    """A sparse model's fit, and the working set around it."""

    def __init__(self, regression: Regression, method: Method, screen: Screen, model: Bools) -> None:
        layout, estimator = regression.layout, method.estimator
        columns = model[layout.owners]
        sample = regression.sample.of_columns(columns)
        sparse = replace(
            regression,
            sample=sample,
            layout=layout.keeping(columns),
            predictors=Predictors(sample.columns[int(sample.intercept) :]),
        )
        self.sparse, self.rows = choose_rows(sparse, estimator, {}, screen.remote)
        estimator = screen.estimator if estimator.screens_rows else estimator
        self.fit = sparse_fit(self.sparse, estimator)
        self.fitter = Fitter(self.sparse, estimator, full=self.fit)
        self.covariance, self.selects_by = choose_covariance(sparse, self.fitter, self.rows, method.options.cov)
        self.terms = layout.terms(model)

        self.pseudo = self.fit.coordinates @ self.sparse.basis.vectors
        if not self.fit.is_exact:
            evidence = self.fitter.evidence
            self.pseudo = self.pseudo + evidence.psi * evidence.description.tau / evidence.description.slopes.mean()
        self.scope = self._working_set(screen, model, len(sample.y))

    def _working_set(self, screen: Screen, model: Bools, n: int) -> Bools:
        layout, searched = screen.layout, self.rows.searched
        if layout.n_candidates <= 2 * N_RIVALS and layout.starts[-1] < len(searched):
            return np.ones_like(model)
        y, weights = np.zeros((2, n))
        y[searched], weights[searched] = self.pseudo / self.sparse.response.spread, 1.0
        room = max(int(FULLEST * len(searched)) - self.sparse.k, 1)
        return screen.with_rivals(model, screen.merits(model, y.clip(-1e12, 1e12), weights), N_RIVALS, room)

    def reference(self, regression: Regression, method: Method) -> Reference:
        columns = self.scope[regression.layout.owners]
        sample = regression.sample.of_columns(columns).on_rows(self.rows.searched)
        problem = Problem.build(sample, self.sparse.response, regression.layout.keeping(columns))
        columns[np.flatnonzero(columns)] = problem.basis.kept
        problem = replace(problem, basis=replace(problem.basis, kept=columns))
        vectors = problem.basis.vectors
        coordinates = vectors @ (self.fit.coordinates @ self.sparse.basis.vectors)
        fitter = Fitter(
            problem, self.fitter.estimator, full=replace(self.fit, coordinates=coordinates), p=self.sparse.k
        )
        if self.fit.is_exact:
            objective = method.objective(fitter, self.covariance)
        else:
            assert isinstance(method.criterion, Gp)
            metric = self.selects_by.metric_of_wider(self.fitter.evidence, vectors)
            objective = method.criterion.screened(fitter, vectors @ self.pseudo, metric, term_price(regression.layout))
        return Reference(
            objective,
            self.rows,
            self.covariance,
            not self.selects_by.is_classical,
            self.terms,
            regression.layout.n_candidates,
        )
