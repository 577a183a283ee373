"""How stable a selection is: the whole search, repeated on resamples of the rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from gpformula.errors import GpError, warn
from gpformula.inference.selections import searched_regression
from gpformula.options import is_number
from gpformula.results.records import OUTLYING, BootstrapRecord, SelectionRecord
from gpformula.selecting.entry import prepare
from gpformula.selecting.method import Method
from gpformula.studies.parallel import choose_seed, replicate
from gpformula.studies.resampling import Resampler

ROWS_PER_COLUMN = 5  # a default resample grows to this many, as with fewer they begin to fit exactly
TOLERATED_FAILURES = 0.05


def _resample_size(size: Any, with_replacement: bool, n: int, k: int) -> int:
    if not isinstance(with_replacement, bool):
        raise GpError(f"replace={with_replacement!r} is not allowed. Use True or False.")
    if size is None and with_replacement:
        return min(n, max(n // 2, ROWS_PER_COLUMN * k))
    size = 0.5 if size is None else size
    is_count = isinstance(size, Integral) and int(size) > 1
    rows = (int(size) if is_count else round(size * n)) if is_number(size) else 0
    most = n if with_replacement else n - 1
    if not k < rows <= most:
        raise GpError(
            f"size={size!r} is not allowed. Use a number of rows from {k + 1} to {most:,}, or a share of n such as 0.5."
        )
    return rows


def bootstrap(
    selection: SelectionRecord,
    n_reps: int,
    seed: int | None,
    n_jobs: Any,
    size: Any,
    with_replacement: bool,
    progress: bool | None,
) -> BootstrapRecord:
    analysis, seed = selection.analysis, choose_seed(seed)
    regression = searched_regression(analysis)
    problem = prepare(regression, analysis.method).fitter.problem
    kept = problem.basis.kept
    is_outlier = np.abs(analysis.full_resid) > max(OUTLYING * analysis.full_scale, 10 * analysis.response.exact_scale)
    resampler = Resampler(
        regression=replace(regression, columns=regression.columns[kept], layout=problem.layout),
        method=Method.of(replace(analysis.options, n_best=1, progress=False)),
        inliers=np.flatnonzero(~is_outlier),
        outliers=np.flatnonzero(is_outlier),
        size=_resample_size(size, with_replacement, problem.n, problem.k),
        replace=with_replacement,
        is_exact=analysis.is_exact,
    )
    del regression, problem
    (outcomes,) = replicate([resampler], n_reps, seed, n_jobs, "bootstrap", progress)
    good = [outcome for outcome in outcomes if not isinstance(outcome, str)]

    def widened(rows: Any) -> Any:
        """With a 0 for each column that the whole data left out."""
        matrix = np.zeros((len(rows), len(kept)))
        matrix[:, kept] = np.reshape(rows, (len(rows), kept.sum()))
        return matrix

    record = BootstrapRecord(
        selection=selection,
        terms=[one.terms for one in good],
        coefficients=widened([one.coefficients for one in good]),
        undetermined={at: widened(one.undetermined) for at, one in enumerate(good) if one.undetermined is not None},
        failures=dict(Counter(outcome for outcome in outcomes if isinstance(outcome, str))),
        n_lost=sum(one.lost_columns for one in good),
        n_unproven=sum(not one.optimal for one in good),
        size=resampler.size,
        replace=resampler.replace,
        seed=seed,
    )
    if record.n_failed > TOLERATED_FAILURES * n_reps:
        message = f"{record.failures_note} Use fewer terms, merge rare levels, or raise size."
        if not good:
            raise GpError(message)
        warn(message)
    return record
