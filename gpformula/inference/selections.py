"""Run the array entry on a design, and record what it found."""

from gpformula.criteria.objective import Objective
from gpformula.design.design import Design
from gpformula.design.searchable import left_out, regression_of, search_coding
from gpformula.results.records import Analysis, Places, Search, SelectionRecord
from gpformula.selecting.cautions import cautions
from gpformula.selecting.entry import select
from gpformula.selecting.method import Method
from gpformula.selecting.regression import Regression


def select_terms(design: Design, method: Method, forced: Places) -> tuple[SelectionRecord, Objective]:
    """The objective is returned too, since it takes a full fit to build again."""
    options = method.options
    coding, given = search_coding(design, forced, options.max_terms)
    outcome = select(regression_of(design, coding, given), method)
    objective, ranking = outcome.objective, outcome.ranking
    fitter, layout = objective.fitter, objective.layout
    vectors = fitter.problem.basis.vectors
    record = SelectionRecord(
        analysis=Analysis(design, options, forced, fitter.full.coordinates @ vectors, fitter.full.scale),
        call=design.formula,
        candidates=layout.terms(layout.positions >= 0),
        holds=layout.by_term(ranking.models, len(design.terms)),
        sizes=layout.sizes(ranking.models),
        scores=ranking.scores,
        constant=objective.constant,
        best_fitted=ranking.coordinates @ vectors,
        search=Search(ranking.optimal, ranking.gap, layout.n_models, ranking.n_fitted),
        notes=(*design.row_notes, *design.notes, *left_out(design, coding, given, fitter.problem)),
        cautions=tuple(cautions(options, outcome)),
    )
    return record, objective


def searched_regression(analysis: Analysis) -> Regression:
    """The arrays that the selection was made on."""
    return regression_of(analysis.design, *search_coding(analysis.design, analysis.forced, analysis.options.max_terms))
