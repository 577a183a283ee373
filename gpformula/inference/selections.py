"""Run the array entry on a design, and record what it found."""

from dataclasses import replace

import numpy as np

from gpformula.design.absorbing import absorbed_term
from gpformula.design.constraints import Constraints
from gpformula.design.design import Design
from gpformula.design.searchable import regression_of, search_coding, unsearched
from gpformula.errors import listing
from gpformula.linalg.arrays import Bools
from gpformula.linalg.layout import Layout
from gpformula.results.records import Analysis, Search, SelectionRecord
from gpformula.selecting.cautions import cautions
from gpformula.selecting.entry import select
from gpformula.selecting.method import Method
from gpformula.selecting.preparing import TooWide
from gpformula.selecting.reference import Reference
from gpformula.selecting.regression import Regression


def select_terms(design: Design, method: Method, constraints: Constraints) -> tuple[SelectionRecord, Reference]:
    """The reference is returned too, since it takes a full fit to build again."""
    options = method.options
    absorbed = absorbed_term(design, constraints, method)
    coding, given = search_coding(design, constraints, options.max_terms, absorbed)
    try:
        outcome = select(regression_of(design, coding, given, absorbed), method)
    except TooWide as error:
        raise design.too_wide(str(error), error.most_columns) from None
    reference, ranking = outcome.reference, outcome.ranking
    fitter, layout = reference.fitter, reference.objective.layout
    analysis = Analysis(
        design,
        options,
        constraints,
        np.empty(0),
        fitter.full.scale,
        outcome.set_aside,
        reference.covariance.name,
        reference.anchor,
        absorbed,
        reference.rows.lone_forced,
    )
    centre = analysis.response.centre if len(reference.rows.lone) else fitter.problem.response.centre
    full_fitted = outcome.full_fitted(design.y - design.offset, design.root_weights, centre)
    left_out, notes = unsearched(design, coding, given, reference, absorbed)
    searched = np.flatnonzero(analysis.holds(layout, np.ones((1, len(layout.widths)), bool))).tolist()
    candidates = tuple(sorted({*searched, *reference.rows.lone_terms}))
    record = SelectionRecord(
        analysis=replace(analysis, full_fitted=full_fitted),
        call=design.formula,
        candidates=candidates,
        holds=analysis.holds(layout, ranking.models),
        sizes=reference.objective.sizes(ranking.models),
        scores=ranking.scores,
        constant=reference.objective.constant,
        best_fitted=ranking.coordinates @ fitter.problem.basis.vectors if outcome.has_final_fits else None,
        is_wald=reference.is_wald,
        search=Search(ranking.optimal, ranking.gap, layout.n_models, ranking.n_fitted),
        left_out=design.left_out | left_out,
        notes=(*design.row_notes, *design.notes, *notes, *_interchangeable(design, layout, ranking.models[0])),
        cautions=tuple(cautions(options, outcome)),
    )
    return record, reference


def _interchangeable(design: Design, layout: Layout, winner: Bools) -> list[str]:
    swaps = [
        f"{design.term_names[outsider]} for {' or '.join(design.names_of(places))}"
        for outsider, places in (layout.interchangeable(winner) if layout.aliases else {}).items()
    ]
    return [f"These swaps give the same fit, so the data cannot choose: {listing(swaps)}."] if swaps else []


def searched_regression(analysis: Analysis) -> Regression:
    """The arrays that the selection was made on."""
    coding, layout = search_coding(analysis.design, analysis.constraints, analysis.options.max_terms, analysis.absorbed)
    return replace(regression_of(analysis.design, coding, layout, analysis.absorbed), may_screen=analysis.is_screened)
