"""How stable a selection is: the whole search, repeated on resamples of the rows."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from gpformula.errors import GpError, warn
from gpformula.estimators.problem import Problem
from gpformula.inference.selections import searched_regression
from gpformula.options import is_number, whole
from gpformula.results.records import OUTLYING, BootstrapRecord, SelectionRecord
from gpformula.selecting.method import Method
from gpformula.selecting.regression import Regression
from gpformula.studies.parallel import choose_seed, replicate
from gpformula.studies.resampling import Resampler

ROWS_PER_COLUMN = 5  # a default resample grows to this many, as with fewer they begin to fit exactly
FEW_CLUSTERS = 15  # It also grows to this many clusters, as fewer say little about how clusters vary.
# A row that is drawn twice doubles what a noise term can gain, and among thousands of terms many would get in. So a
# screened design is subsampled. It has no rows to spare, so this share of them is kept.
SCREENED_SHARE = 0.8
PATIENCE = 0.05  # Under the default time limit, a resample needs its best model far more than a proof of it.
TOLERATED_FAILURES = 0.05


def _resample_size(size: Any, with_replacement: bool, regression: Regression, k: int) -> int:
    """In rows, or in clusters if there are any."""
    if not isinstance(with_replacement, bool):
        raise GpError(f"replace={with_replacement!r} is not allowed. Use True or False.")
    n = count = len(regression.sample.y)
    units, least, enough = "rows", k + 1, ROWS_PER_COLUMN * k
    if regression.clusters is not None:
        units, count = "clusters", int(regression.clusters.max()) + 1
        least, enough = max(2, math.ceil(least * count / n)), max(FEW_CLUSTERS, math.ceil(enough * count / n))
    if size is None and with_replacement:
        return min(count, max(count // 2, enough))
    size = 0.5 if size is None else size
    drawn = (int(size) if size > 1 and size % 1 == 0 else round(size * count)) if is_number(size) else 0
    most = count if with_replacement else count - 1
    if least > most:
        raise GpError(f"There are too few {units} to leave any out of a resample. Use fewer terms, or more {units}.")
    if not least <= drawn <= most:
        raise GpError(
            f"size={size!r} is not allowed. Use a number of {units} from {least} to {most:,}, or a share such as 0.5."
        )
    return drawn


def bootstrap(
    selection: SelectionRecord,
    n_reps: int,
    seed: int | None,
    n_jobs: Any,
    size: Any,
    with_replacement: bool,
    progress: bool | None,
) -> BootstrapRecord:
    analysis, seed, n_reps, n_jobs = selection.analysis, choose_seed(whole(seed)), whole(n_reps), whole(n_jobs)
    regression = searched_regression(analysis)
    if analysis.is_screened:
        informative, k = np.zeros(len(regression.sample.columns), bool), int(selection.sizes[0])
        if size is None:
            size, with_replacement = SCREENED_SHARE, False
    else:
        sample = regression.sample.of_columns(np.ones(len(regression.sample.columns), bool))
        problem = Problem.build(sample, analysis.response, regression.layout)
        informative, k = problem.basis.kept, problem.k if regression.clusters is not None else problem.p
        del sample, problem
    is_outlier = np.ones(analysis.design.n, bool)
    is_outlier[analysis.used] = np.abs(analysis.full_resid) > max(
        OUTLYING * analysis.full_scale, 10 * analysis.response.exact_scale
    )
    resampler = Resampler(
        regression=regression,
        method=replace(
            Method.of(replace(analysis.options, n_best=1, progress=False)),
            patience=PATIENCE,
            needs_errors=False,
            fewest_rows=int(SCREENED_SHARE * Method.fewest_rows),
        ),
        informative=informative,
        inliers=np.flatnonzero(~is_outlier),
        outliers=np.flatnonzero(is_outlier),
        size=_resample_size(size, with_replacement, regression, k),
        replace=with_replacement,
        scale=analysis.full_scale,
    )
    (outcomes,) = replicate([resampler], n_reps, seed, n_jobs, "bootstrap", progress)
    good = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    columns = np.arange(len(informative))
    if analysis.is_screened:  # Most columns of a wide design are never selected, and need not be stored.
        places = {*selection.model(0).places, *(place for one in good for place in one.terms)}
        layout = regression.layout
        columns = np.flatnonzero(np.isin(layout.positions, [-1, *places])[layout.owners])
    coefficients = np.zeros((len(good), len(columns)))
    for row, one in zip(coefficients, good, strict=True):
        row[columns.searchsorted(one.columns)] = one.coefficients
    always = () if analysis.absorbed is None else (analysis.absorbed,)
    record = BootstrapRecord(
        selection=selection,
        terms=[tuple(sorted((*one.terms, *always))) for one in good],
        coefficients=coefficients,
        undetermined={at: one.undetermined for at, one in enumerate(good) if one.undetermined is not None},
        failures=dict(Counter(outcome for outcome in outcomes if isinstance(outcome, str))),
        n_lost=sum(one.lost_columns for one in good),
        n_unproven=sum(not one.optimal for one in good),
        size=resampler.size,
        replace=resampler.replace,
        seed=seed,
        columns=columns if analysis.is_screened else None,
    )
    if record.n_failed > TOLERATED_FAILURES * n_reps:
        message = f"{record.failures_note} Use fewer terms, merge rare levels, or raise size."
        if not good:
            raise GpError(message)
        warn(message)
    return record
