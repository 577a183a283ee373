"""Tests and intervals for the chosen model's coefficients, given that it was chosen.

Move the data so that one estimate changes, and all that is independent of it stays. The chosen model wins for some
of those moves only (`rivals.py`), so the estimate follows a truncated t (`truncated.py`).
"""

from __future__ import annotations

import math
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass

import numpy as np

from gpformula.criteria.objective import Objective, Wald
from gpformula.design.coding import Coding
from gpformula.design.searchable import sample_of
from gpformula.estimators.covariances import FLAT, FLAT_SLOPE
from gpformula.estimators.metric import Metric
from gpformula.estimators.problem import Regressand
from gpformula.inference.coefficients import Coefficients
from gpformula.inference.fits import fit_terms
from gpformula.inference.rivals import column_prices, winning_moves
from gpformula.inference.truncated import Truncation
from gpformula.linalg.arrays import Bools, Floats, length
from gpformula.options import check_alpha
from gpformula.results.records import FitRecord, Model, SelectionRecord
from gpformula.selecting.reference import Reference

HIGHEST_THRESHOLD = 10.0  # Noise never gets this many standard errors out, so a higher one changes nothing.
REMARK = "The p-values allow for the selection; the standard errors and t values do not."


@dataclass(frozen=True, kw_only=True)
class Selective(Coefficients):
    truncation: Truncation
    forced: Coefficients | None = None  # The reference fit's figures for the forced terms, and ours for the rest.

    def pvalues(self) -> Floats:
        pvalues = self.truncation.pvalues(self.statistics)
        if self.forced is None:
            return pvalues
        agrees = np.sign(self.forced.estimates) == np.sign(self.estimates)
        return np.where(agrees, np.maximum(pvalues, self.forced.pvalues()), 1.0)

    def limits(self, alpha: float) -> tuple[Floats, Floats]:
        check_alpha(alpha)
        low, high = self.estimates + self.errors * self.truncation.margins(alpha)
        if self.forced is None:
            return low, high
        others = self.forced.limits(alpha)
        return np.minimum(low, others[0]), np.maximum(high, others[1])


def after_selection(record: SelectionRecord, reference: Reference, best: FitRecord) -> Coefficients:
    """An exact fit has no error to condition on, so it keeps the plain figures."""
    plain, objective = Coefficients.of(best), reference.objective
    if record.analysis.is_exact or best.is_exact or not len(best.params):
        return plain
    layout, exposure = objective.layout, record.analysis.constraints.exposure
    winner = layout.completed(np.r_[record.holds[0], False][layout.positions])
    if reference.anchor is not None:
        objective = _at_screening_price(objective, winner)
    steps = objective.metric.flatten(_steps(reference, best, plain.errors) / objective.unit)
    remark = REMARK
    if exposure:  # Double selection is what makes its plain interval right.
        steps[_columns_of(best, exposure)] = 0.0
        remark += " The exposure's are those of double selection."
    if (forced := _in_reference_fit(record, best, plain)) is not None:
        remark += " A forced term's p-value is at least that of the full model."
    starts, ends = winning_moves(objective, winner, record.scores[0], steps)
    truncation = Truncation(plain.statistics, best.df_tests, starts, ends, _thresholds(objective, winner, steps))
    return Selective(plain.names, plain.estimates, plain.errors, plain.df, remark, truncation=truncation, forced=forced)


def _steps(reference: Reference, best: FitRecord, errors: Floats) -> Floats:
    """How the full fit's coordinates move when each estimate moves by a standard error: by their regression on it.

    The estimates are linear in the responses, to first order. That holds in any coding, and on any rows.
    """
    analysis, fitter = best.model.analysis, reference.fitter
    design, searched, lone = analysis.design, reference.rows.searched, reference.rows.lone
    absorbed = best.model.absorbed
    sample = sample_of(
        design, best.coding if absorbed is None else design.coding(best.model.places, absorbed), absorbed
    )
    sample = sample.on_rows(analysis.used) if len(analysis.set_aside) else sample
    basis = Regressand.of(sample, analysis.response).basis
    effects: Floats = basis.coefficient_map()
    units = np.array([length(row) for row in effects])
    effects /= units[:, None]
    is_searched = np.isin(np.arange(design.n)[analysis.used], searched) if len(lone) else slice(None)
    pulls = basis.vectors
    if (stiffness := _stiffness(reference)) is not None:
        pulls = pulls.copy()
        pulls[:, is_searched] *= stiffness / stiffness.mean()
        effects = np.linalg.solve(pulls @ basis.vectors.T, effects.T).T
    metric = _precision(reference)
    slopes: Floats = effects @ (pulls[:, is_searched] @ fitter.problem.basis.vectors.T)
    if metric.factor is not None:
        slopes = np.linalg.solve(metric.factor, slopes.T).T
    variances = np.vecdot(slopes, slopes)
    if len(lone):  # Such a row moves an estimate, but not the search.
        variances += np.square(effects @ np.delete(pulls, is_searched, axis=1)).sum(axis=1)
    steps = np.zeros((len(errors), slopes.shape[1]))  # The search does not see an absorbed factor's levels.
    steps[~best.is_level] = metric.unflatten(slopes) * (errors[~best.is_level] / units / variances)[:, None]
    return steps


def _stiffness(reference: Reference) -> Floats | None:
    """How hard each searched row holds a fit, as the covariance has it. None means that all are alike."""
    fitter = reference.fitter
    if reference.covariance.is_classical:
        return fitter.description.weights.clip(FLAT) if fitter.estimator.is_anchored else None
    return np.maximum(fitter.description.slopes, FLAT_SLOPE * fitter.description.weights).clip(FLAT)


def _precision(reference: Reference) -> Metric:
    """The inverse covariance of the full fit's coordinates."""
    objective = reference.objective
    return objective.metric if isinstance(objective, Wald) else reference.covariance.metric(objective.fitter.evidence)


def _price(objective: Objective, winner: Bools) -> float:
    """The squared distance that the winner's last term of one column had to save."""
    size = int(objective.layout.sizes(winner))
    return max(float(objective.term_price - column_prices(objective, size)[max(size - 1, 0)]), 0.0)


def _at_screening_price(objective: Objective, winner: Bools) -> Objective:
    """Screening asks more of a term than the final scores show.

    A term stays by a Wald test, at the scale of the model that has it. But it may have had to enter by a score test, at
    the larger scale of the model without it. The likelihood ratio's threshold lies between those two.
    """
    price, n, dearer = _price(objective, winner), objective.fitter.problem.n, copy(objective)
    dearer.term_price += n * math.expm1(min(price / n, 1.0)) - min(price, n)
    return dearer


def _thresholds(objective: Objective, winner: Bools, steps: Floats) -> Floats:
    """How many of each coefficient's standard errors from 0 a column must be to pay its price."""
    layout = objective.layout
    with np.errstate(over="ignore"):
        squares = _price(objective, winner) / np.vecdot(steps, steps).clip(1e-300)
    if layout.rules or layout.term_counts(winner) == layout.room < layout.n_candidates:
        # It may also have had to beat the others to a place, and the best of m noise terms has about this square.
        squares += 2 * math.log(max(layout.n_candidates, 1))
    return np.minimum(np.sqrt(squares), HIGHEST_THRESHOLD)


def _columns_of(fit: FitRecord, places: Collection[int]) -> Bools:
    """Which coefficients belong to these terms. A term's columns depend only on the terms before it."""
    design, terms = fit.design, list(fit.coding.terms)
    marks = np.zeros(len(fit.kept), bool)
    for at in (terms.index(design.terms[place]) for place in places if place in fit.model.places):
        start, end = (len(Coding(terms[:stop], design.values, design.labels).names) for stop in (at, at + 1))
        marks[start:end] = True
    return marks[fit.kept]


def _in_reference_fit(record: SelectionRecord, best: FitRecord, plain: Coefficients) -> Coefficients | None:
    """A forced term may have lost a confounder to the selection, and the reference fit has them all.

    A coefficient must mean the same in both fits. So the chosen terms come first, which keeps their coding and their
    aliased columns, and a forced term's interactions stay out unless they were chosen.
    """
    analysis, chosen = record.analysis, best.model.places
    terms, given = analysis.design.terms, analysis.constraints
    named = [set(terms[place]) for place in given.force_in if place != analysis.absorbed]
    forced = [at for at in chosen if at not in given.exposure and any(set(terms[at]) <= term for term in named)]
    if not forced:
        return None
    held = [set(terms[place]) for place in forced]
    others = [at for at in record.candidates if at not in chosen and not any(term < set(terms[at]) for term in held)]
    if not others:
        return None
    is_full = len(chosen) + len(others) == len(record.candidates)
    full = fit_terms(Model(analysis, (*chosen, *others), record.full.start if is_full else None))
    places = {name: at for at, name in enumerate(full.names)}
    estimates, errors, full_errors = plain.estimates.copy(), plain.errors.copy(), full.bse
    df = np.full(len(errors), plain.df)
    for at in np.flatnonzero(_columns_of(best, forced)):
        if (place := places.get(plain.names[at])) is not None:
            estimates[at], errors[at], df[at] = full.params[place], full_errors[place], full.df_tests
    return Coefficients(plain.names, estimates, errors, df)
