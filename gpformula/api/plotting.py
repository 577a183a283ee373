"""Compute what each plot of a selection shows, and have it drawn."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from gpformula.criteria.objective import Objective
from gpformula.design.predictors import predictors_of
from gpformula.errors import GpError, check_choice
from gpformula.estimators.distances import robust_distances
from gpformula.inference.coefficients import Coefficients
from gpformula.options import PLOT_KINDS
from gpformula.report import fit_plots, plots
from gpformula.results.records import FitRecord, SelectionRecord
from gpformula.search.exploring import landscape, penalty_path

PENALTY_POWERS = np.arange(-32, 33) / 8  # The penalty plot multiplies it by 2 to these powers.


def plot_selection(
    record: SelectionRecord,
    kind: str,
    objective: Callable[[], Objective],
    best: Callable[[], FitRecord],
    coefficients: Callable[[], Coefficients],
    ax: Any,
) -> Any:
    """The functions are called only by the plots that need them."""
    check_choice("kind", kind, PLOT_KINDS)
    if kind == "criterion":
        layout = objective().layout
        winner = layout.completed(np.r_[record.holds[0], False][layout.positions][None])[0]
        models, scores, is_complete = landscape(objective(), winner)
        return plots.plot_criterion(record, objective().sizes(models), scores, is_complete, ax)
    if kind == "penalty":
        models, proven = penalty_path(objective(), 2.0**PENALTY_POWERS)
        holds = record.analysis.holds(objective().layout, models)
        return plots.plot_penalty(record, PENALTY_POWERS, holds, proven, ax)
    if kind == "terms":
        return plots.plot_terms(record, ax)
    if kind == "residuals":
        return plots.plot_residuals(best(), ax)
    if kind == "qq":
        return fit_plots.plot_qq(best(), ax)
    if kind == "coefficients":
        return fit_plots.plot_coefficients(best(), coefficients(), ax)
    design, among = record.analysis.design, "all the numeric predictors"
    if record.analysis.is_screened:  # With about as many predictors as rows, or more, every row is far out.
        design, among = copy.copy(design), "the chosen numeric predictors"
        design.terms = [design.terms[place] for place in record.model(0).places]
    distances, cutoff = robust_distances(np.array(predictors_of(design).numeric).reshape(-1, design.n))
    if not cutoff:
        raise GpError("Robust distances need a continuous predictor, and the model has none. Use plot('residuals').")
    return plots.plot_leverage(best(), distances, cutoff, among, ax)
