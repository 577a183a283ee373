"""Average the models near the best, and find the best of each size. Both use the bounded search."""

import math
from time import monotonic
from typing import Any

import numpy as np

from gpformula.criteria.objective import Objective
from gpformula.errors import GpError, counted, warn
from gpformula.inference.many_fits import fit_many, fitted_matrix, named_columns
from gpformula.linalg.arrays import Bools, Floats
from gpformula.options import MAX_ENUMERATED, check_count, is_number, whole
from gpformula.progress import progress_bar
from gpformula.results.average import AverageRecord, SizesRecord, model_weights
from gpformula.results.records import Analysis, SelectionRecord
from gpformula.search.search import Ranking, search
from gpformula.search.sizes import best_by_size

MAX_MODELS = 10_000  # So many take seconds. With a weak penalty and dozens of terms, millions can be within delta.


def average(record: SelectionRecord, objective: Objective, delta: Any, max_models: Any) -> AverageRecord:
    """See `Selection.average`."""
    if not (delta is None or delta == math.inf or (is_number(delta) and delta >= 0)):
        raise GpError(f"delta={delta!r} is not allowed. Use a number of at least 0, or None for every model.")
    analysis, layout = record.analysis, objective.layout
    if max_models is None:
        can_list_all = delta in (None, math.inf) and (layout.n_subsets or math.inf) <= MAX_ENUMERATED
        max_models = MAX_ENUMERATED if can_list_all else MAX_MODELS
    check_count("max_models", max_models := whole(max_models), 1, ", or None")
    if max_models > MAX_ENUMERATED:
        raise GpError(f"max_models={max_models:,} is too many; the limit is {MAX_ENUMERATED:,}.")
    # An exact fit has no error to weigh models by, and every larger model has the same coefficients.
    within = 0.0 if analysis.is_exact else math.inf if delta is None else float(delta)
    ranking = _nearest(analysis, objective, within, max_models)
    holds, deltas = analysis.holds(layout, ranking.models), ranking.scores - ranking.scores[0]
    count, n_unconverged, sums = _combine(analysis, holds, deltas)

    cautions = []
    if ranking.is_cut:
        cautions.append(
            f"The set was cut at the best {max_models:,} models, which reach a delta of {deltas[-1]:.3g}. "
            "Raise max_models, or lower delta."
        )
    if count < len(holds):
        cautions.append(f"The set was cut by time_limit, at the best {count:,} of {len(holds):,} models. Raise it.")
    if not ranking.optimal:
        cautions.append("The search stopped at time_limit, so the set may lack some models. Raise it, or lower delta.")
    is_complete = not cautions
    if n_unconverged:
        cautions.append(f"{counted(n_unconverged, 'fit')} did not converge. Try another estimator.")
    for caution in cautions:
        warn(caution)
    return AverageRecord(
        selection=record,
        delta=None if within == math.inf else within,
        holds=holds[:count],
        sizes=objective.sizes(ranking.models[:count]),
        scores=ranking.scores[:count] + objective.constant,
        deltas=deltas[:count],
        cautions=tuple(cautions),
        is_complete=is_complete,
        **sums,
    )


def _nearest(analysis: Analysis, objective: Objective, within: float, max_models: int) -> Ranking:
    with progress_bar("searching", analysis.options.progress) as report:
        if within == math.inf and (objective.layout.n_subsets or math.inf) <= max_models:
            return search(objective, None, report=report, **analysis.method.clock)
        return search(objective, max_models, report=report, within=within, **analysis.method.clock)


def _combine(analysis: Analysis, holds: Bools, deltas: Floats) -> tuple[int, int, dict[str, Any]]:
    """Fit the models, best first, while time lasts. Returns how many, how many failed, and the record's sums."""
    names, codings, masks = named_columns(analysis.design, holds)
    matrix, k = fitted_matrix(analysis, names, codings), len(names)
    sizes = np.abs(matrix).max(axis=1, initial=0)
    units = analysis.response.spread / np.where(sizes > 0, sizes, 1)
    weights, estimates, present = model_weights(deltas), np.zeros(masks.shape), np.zeros(masks.shape, bool)
    covariance, within = np.zeros(k * k), dict[int, Floats]()
    count, n_unconverged, deadline = 0, 0, analysis.method.clock["deadline"]
    with progress_bar("averaging", analysis.options.progress) as report:
        for batches in fit_many(analysis, matrix, masks):
            for models, columns, found, roots, df, converged in batches:
                estimates[models[:, None], columns], present[models[:, None], columns] = found / units[columns], True
                roots = roots / units[columns, None]
                parts = weights[models, None, None] * (roots @ roots.mT)
                np.add.at(covariance, (k * columns[:, :, None] + columns[:, None]).ravel(), parts.ravel())
                np.add.at(within.setdefault(df, np.zeros(k)), columns, np.diagonal(parts, 0, 1, 2))
                count, n_unconverged = count + len(models), n_unconverged + (not converged)
            report(count / len(masks), f"{count:,} models fitted")
            if monotonic() > deadline:
                break

    kept, total = present.any(axis=0), weights[:count].sum()
    weights, estimates, present = weights[:count] / total, estimates[:count, kept], present[:count, kept]
    mean, shares = weights @ estimates, weights @ present
    gaps, own_gaps = estimates - mean, (estimates - mean / np.where(shares > 0, shares, 1)) * present
    sums = {
        "names": tuple(names[at] for at in np.flatnonzero(kept)),
        "codings": codings,
        "units": units[kept],
        "estimates": mean * units[kept],
        "shares": shares,
        "covariance": covariance.reshape(k, k)[kept][:, kept] / total + (gaps.T * weights) @ gaps,
        "between": weights @ own_gaps**2,
        "dfs": np.array(list(within)),
        "within": np.array(list(within.values()))[:, kept] / total,
    }
    return count, n_unconverged, sums


def by_size(record: SelectionRecord, objective: Objective) -> SizesRecord:
    """See `Selection.by_size`."""
    layout, best = objective.layout, best_by_size(objective, record.analysis.method.clock["deadline"])
    if not best.proven.all():
        warn("The search stopped at time_limit, so some sizes are unproven or missing. Raise it, or set max_terms.")
    holds = record.analysis.holds(layout, best.models)
    return SizesRecord(record, holds, objective.sizes(best.models), best.scores, best.proven)
