"""What a user must be told about a finished search."""

import numpy as np

from gpformula.options import Options
from gpformula.selecting.entry import Outcome


def cautions(options: Options, outcome: Outcome) -> list[str]:
    fitter, ranking = outcome.objective.fitter, outcome.ranking
    n, k = fitter.problem.n, fitter.problem.k
    messages = []
    if fitter.full.is_exact:
        n_exact = n - np.count_nonzero(fitter.full.resid)
        p = fitter.problem.layout.sizes(ranking.models[:1])[0]
        choice = (
            "the smallest model with that exact fit" if ranking.scores[0] == p else "the allowed model nearest to it"
        )
        cause = f" With {k} columns, any {k} rows fit exactly: use fewer terms." if n_exact <= k else ""
        messages.append(
            f"The fit is exact on {n_exact:,} of {n:,} rows, so the error scale is 0 and the criterion is "
            f"undefined. This is {choice}.{cause}"
        )
    if not ranking.optimal:
        state = (
            f"This is the best model found, not proven: another may score up to {ranking.gap:.3g} lower (the gap)."
            if ranking.gap > 0
            else "No model scores lower than this one (the gap is 0), but the runners-up are not proven."
        )
        limit = options.time_limit
        when = "as no proof was in sight" if isinstance(limit, str) else f"at time_limit={limit:g} s"
        messages.append(
            f"The search stopped {when}. {state} Set a longer time_limit, or narrow "
            "the search with n_best=1, max_terms or force_in."
        )
    if not (fitter.full.converged and ranking.converged.all()):
        which = "A listed model" if fitter.full.converged else "The full model"
        messages.append(f"{which} did not converge, so scores are approximate. Try fewer terms or another estimator.")
    return messages
