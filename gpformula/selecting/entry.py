"""The one array entry: `gp_select`, `GpSelector` and the studies all call `select`."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpformula.criteria.objective import Objective, Wald
from gpformula.estimators.final import Request, final_fit
from gpformula.estimators.leverage import bad_leverage
from gpformula.estimators.problem import Regressand
from gpformula.linalg.arrays import Bools, Floats, Ints, other_rows
from gpformula.linalg.threads import cores_kept_free
from gpformula.progress import progress_bar
from gpformula.search.search import Ranking, search
from gpformula.selecting.method import Method
from gpformula.selecting.preparing import prepare
from gpformula.selecting.reference import Reference, Shared
from gpformula.selecting.regression import Regression


@dataclass(frozen=True)
class Outcome:
    method: Method
    reference: Reference
    ranking: Ranking
    set_aside: Ints  # The final fits ignore these rows.

    @property
    def objective(self) -> Objective:
        return self.reference.objective

    @property
    def terms(self) -> tuple[int, ...]:
        """The winner's terms, as places in the formula."""
        return tuple(sorted(self.objective.layout.terms(self.ranking.models[0]) + self.reference.rows.lone_forced))

    @property
    def score(self) -> float:
        return float(self.ranking.scores[0] + self.objective.constant)

    @property
    def columns(self) -> Bools:
        """Which of the regression's columns the winner has."""
        problem = self.objective.fitter.problem
        chosen = problem.basis.kept.copy()
        chosen[problem.basis.kept] = problem.columns(self.ranking.models[0])
        return chosen

    def whole_columns(self, regression: Regression) -> Bools:
        """The same with the columns that the search did without, such as a level of one row."""
        layout = regression.layout
        return regression.whole_terms(
            self.columns | np.isin(layout.positions, self.reference.rows.lone_forced)[layout.owners]
        )

    @property
    def has_final_fits(self) -> bool:
        """Whether the search fitted each model just as it would be fitted on its own."""
        problem = self.objective.fitter.problem
        return not (
            isinstance(self.objective, Wald)
            or len(self.reference.rows.lone)
            or problem.response.held_scale
            or problem.groups
        )

    def full_fitted(self, y: Floats, root_weights: Floats | None, centre: float) -> Floats:
        """The reference fit on the rows that are not set aside: less `centre`, times the root weights."""
        problem, full, rows = self.objective.fitter.problem, self.objective.fitter.full, self.reference.rows
        fitted = problem.fitted(full.coordinates, full.effects)
        if not len(rows.lone):
            return fitted
        roots = np.ones(len(y)) if root_weights is None else root_weights
        everywhere = (y - centre) * roots
        everywhere[rows.searched] = fitted + (problem.response.centre - centre) * roots[rows.searched]
        return np.delete(everywhere, self.set_aside)

    def coefficients(self, regression: Regression) -> tuple[Floats, Bools]:
        """The winner's coefficient for each of the regression's columns, and which it has; the rest are 0."""
        fitter, chosen, sample = self.objective.fitter, self.columns, regression.sample
        coefficients = np.zeros(len(chosen))
        if self.has_final_fits:
            coefficients[chosen] = fitter.problem.coefficients(
                self.ranking.coordinates, chosen[fitter.problem.basis.kept]
            )
            return coefficients, chosen
        chosen = self.whole_columns(regression)
        data = Regressand.of(sample.of_columns(chosen).on_rows(other_rows(len(sample.y), self.set_aside)))
        full = self.full_fitted(sample.y, sample.root_weights, data.response.centre)
        fit, _ = final_fit(data, Request(self.method.estimator, full, fitter.full.scale))
        chosen[np.flatnonzero(chosen)] = data.basis.kept
        coefficients[chosen] = data.coefficients(fit.coordinates)
        return coefficients, chosen


def select(regression: Regression, method: Method, shared: Shared | None = None) -> Outcome:
    with cores_kept_free(regression.sample.columns.size):
        reference, options = prepare(regression, method, shared), method.options
        rows = reference.rows
        unjudged = np.intersect1d(rows.far, rows.lone) if len(rows.lone) else rows.lone
        kept = regression if len(unjudged) else None
        del regression  # Its columns are as large as the data, and the search needs the room.

        if reference.winner and options.n_best == 1:
            ranking = reference.winner
        elif options.progress is False:
            ranking = search(reference.objective, options.n_best, **method.clock)
        else:
            with progress_bar("searching", options.progress) as report:
                ranking = search(reference.objective, options.n_best, report=report, **method.clock)
    outcome = Outcome(method, reference, ranking, rows.set_aside)
    return outcome if kept is None else replace(outcome, set_aside=_with_bad_lone_rows(kept, outcome, unjudged))


def _with_bad_lone_rows(regression: Regression, outcome: Outcome, far_and_lone: Ints) -> Ints:
    """A far row that the full model fits exactly can still be bad leverage to a winner that lacks its column."""
    used = other_rows(len(regression.sample.y), outcome.set_aside)
    winner = regression.sample.of_columns(outcome.whole_columns(regression)).on_rows(used)
    bad = bad_leverage(winner, regression.predictors.on_rows(used), used.searchsorted(far_and_lone))
    return np.union1d(outcome.set_aside, used[bad])
