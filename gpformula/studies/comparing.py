"""What other criteria, and least squares, would have chosen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpformula.criteria.criteria import CRITERIA, Aic
from gpformula.errors import GpError, warn
from gpformula.inference.selections import searched_regression
from gpformula.options import MAX_ENUMERATED
from gpformula.results.records import Analysis, Places
from gpformula.selecting.entry import Outcome, select
from gpformula.selecting.method import Method
from gpformula.selecting.preparing import TooWide, prepare
from gpformula.selecting.reference import Shared
from gpformula.selecting.regression import Regression

COMPARE_CELLS = 200_000_000  # Fitting this many subsets times rows times columns takes some seconds.
SECOND_OPINION_SECONDS = 2.0  # A summary must not wait longer for a remark.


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
        size = outcome.objective.sizes(outcome.ranking.models)[0]
        terms = analysis.design.names_of(_winner(analysis, outcome))
        rows[name] = method.estimator.name, terms, size, outcome.score, outcome.ranking.optimal
    for reason in dict.fromkeys(skipped.values()):
        warn(f"Skipped {' and '.join(name for name in skipped if skipped[name] == reason)}: {reason}.")
    columns = ["estimator", "terms", "p", "score", "optimal"]
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="criterion"), columns)


def _winner(analysis: Analysis, outcome: Outcome) -> Places:
    return tuple(np.flatnonzero(analysis.holds(outcome.objective.layout, outcome.ranking.models[:1])).tolist())


def _is_listable(regression: Regression, method: Method, shared: Shared) -> bool:
    objective = prepare(regression, replace(method, criterion=Aic(method.options)), shared).objective
    most = MAX_ENUMERATED if method.estimator.loss.is_convex else COMPARE_CELLS // objective.fit_cost
    return (objective.layout.n_subsets or np.inf) <= most


def least_squares_choice(analysis: Analysis) -> Places | None:
    """The terms that the same criterion selects with least squares; None if that is not quickly proven."""
    if not analysis.method.estimator.is_robust or analysis.is_exact:
        return None
    quickly = {"n_best": 1, "backend": "numba", "time_limit": SECOND_OPINION_SECONDS, "progress": False}
    method = Method.of(replace(analysis.options, estimator="ols", tuning=None, **quickly))  # type: ignore[arg-type]
    try:
        outcome = select(searched_regression(analysis), method)
    except GpError:  # An outlier too large for squares is no reason to withhold the robust result.
        return None
    return _winner(analysis, outcome) if outcome.ranking.optimal else None
