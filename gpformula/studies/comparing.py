"""What other criteria, and least squares, would have chosen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpformula.criteria.criteria import CRITERIA, Aic
from gpformula.criteria.objective import Objective
from gpformula.errors import GpError, warn
from gpformula.estimators.covariances import Covariance
from gpformula.estimators.fitting import Fitter
from gpformula.inference.selections import searched_regression
from gpformula.options import MAX_ENUMERATED
from gpformula.results.records import Analysis, OtherChoice, Places, SelectionRecord
from gpformula.search.search import Ranking, search
from gpformula.selecting.entry import select
from gpformula.selecting.method import Method
from gpformula.selecting.preparing import TooWide, prepare
from gpformula.selecting.reference import Reference, Shared
from gpformula.selecting.regression import Regression

COMPARE_CELLS = 200_000_000  # Fitting this many subsets times rows times columns takes some seconds.
MOST_PROVEN = 30  # Among more terms, a proof of what least squares chooses can take longer than the selection did.
SECOND_OPINION_PATIENCE = 0.1  # A summary must not wait long for a remark.


def compare(analysis: Analysis) -> pd.DataFrame:
    """See `Selection.compare`."""
    regression, shared, rows, skipped = searched_regression(analysis), Shared(), {}, dict[str, str]()
    for name in CRITERIA:
        method = Method.of(replace(analysis.options, criterion=name, n_best=1))
        if analysis.absorbed is not None and not method.can_absorb:
            skipped[name] = "they would have to fit the forced factor's levels in every subset"
            continue
        try:
            if not method.criterion.is_bounded and not _is_listable(regression, method, shared):
                skipped[name] = "too many subsets to list. Set max_terms to see them"
                continue
            outcome = select(regression, method, shared)
        except TooWide:
            skipped[name] = "they need the full model's fit, and the design is too wide for one"
            continue
        except GpError as error:
            if name == analysis.options.criterion:
                raise
            skipped[name] = str(error).rstrip(".")
            continue
        size = outcome.objective.sizes(outcome.ranking.models)[0]
        terms = analysis.design.names_of(_winner(analysis, outcome.objective, outcome.ranking))
        rows[name] = method.estimator.name, terms, size, outcome.score, outcome.ranking.optimal
    for reason in dict.fromkeys(skipped.values()):
        warn(f"Skipped {' and '.join(name for name in skipped if skipped[name] == reason)}: {reason}.")
    columns = ["estimator", "terms", "p", "score", "optimal"]
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="criterion"), columns)


def _winner(analysis: Analysis, objective: Objective, ranking: Ranking) -> Places:
    return tuple(np.flatnonzero(analysis.holds(objective.layout, ranking.models[:1])).tolist())


def _is_listable(regression: Regression, method: Method, shared: Shared) -> bool:
    objective = prepare(regression, replace(method, criterion=Aic(method.options)), shared).objective
    most = MAX_ENUMERATED if method.estimator.loss.is_convex else COMPARE_CELLS // objective.fit_cost
    return (objective.layout.n_subsets or np.inf) <= most


def least_squares_choice(record: SelectionRecord, reference: Reference) -> OtherChoice | None:
    """A model that the same criterion and covariance prefer to the winner, with least squares on every row."""
    analysis, problem = record.analysis, reference.fitter.problem
    if not analysis.method.estimator.is_robust or analysis.is_exact:
        return None
    cov = "sandwich" if record.is_wald or analysis.design.clusters is not None else "classical"
    limit = "auto" if len(record.candidates) <= MOST_PROVEN else 0.0
    options = replace(analysis.options, estimator="ols", tuning=None, cov=cov, n_best=1, backend="numba")
    method = replace(Method.of(replace(options, time_limit=limit, progress=False)), patience=SECOND_OPINION_PATIENCE)
    try:
        if problem.n == analysis.design.n and not analysis.is_screened:  # The selection's own basis serves.
            covariance = reference.covariance if record.is_wald else Covariance()
            objective = method.objective(Fitter(problem, method.estimator), covariance)
        else:
            objective = prepare(searched_regression(analysis), method).objective
    except GpError:  # An outlier too large for squares is no reason to withhold the robust result.
        return None
    ranking, layout = search(objective, 1, **method.clock), objective.layout
    places, ours = (
        _winner(analysis, objective, ranking),
        layout.completed(np.r_[record.holds[0], False][layout.positions]),
    )
    if places == record.model(0).places or not (ranking.optimal or ranking.scores[0] < objective.bounds(ours[None])[0]):
        return None
    return OtherChoice(places, ranking.optimal)
