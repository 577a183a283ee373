"""Decide whether a design's full fit can be its reference, and refuse what has no meaning when it cannot."""

from __future__ import annotations

from gpformula.errors import GpError
from gpformula.options import MAX_COLUMNS
from gpformula.selecting.method import Method
from gpformula.selecting.reference import Reference, Shared, full_problem, full_reference
from gpformula.selecting.regression import Regression

CROWDED = 0.4  # With more columns than this for each row, the full fit's MAD falls far below the errors' spread.


class TooWide(GpError):
    """The method needs the full fit, and the design is too wide for one."""

    def __init__(self, problem: str, most_columns: int = 0) -> None:
        super().__init__(problem)
        self.most_columns = most_columns


def prepare(regression: Regression, method: Method, shared: Shared | None = None) -> Reference:
    """Make the reference fit, and return what scores the models."""
    shared = {} if shared is None else shared
    if regression.clusters is not None and method.options.cov == "classical":
        raise GpError("cluster= asks for the sandwich, so it cannot go with cov='classical'. Leave one of them out.")
    if regression.sample.levels is not None:  # A factor is absorbed only if that leaves rows enough.
        return full_reference(regression, method, shared)
    k, n = regression.sample.columns.shape
    obstacle = method.criterion.why_not_wide
    # Redundant columns do not count. They are sought only where that is cheap and could change the answer.
    if CROWDED * n < k <= MAX_COLUMNS and (k < n or (k <= 4 * n and (obstacle or n < method.fewest_rows))):
        k = full_problem(regression, shared).k
    if k < n and k <= MAX_COLUMNS:
        if k <= CROWDED * n or not (regression.may_screen and method.criterion.uses_covariance):
            return full_reference(regression, method, shared)
    elif obstacle:
        size = f"only {n:,} usable rows" if k >= n else f"the limit for that is {MAX_COLUMNS:,}"
        raise TooWide(
            f"{obstacle}, but it has {len(regression.sample.columns):,} columns and {size}. Use the default "
            f"criterion, scale and penalty, which screen the terms first, or drop terms.",
            min(n // 2, MAX_COLUMNS),
        )
    elif n < method.fewest_rows:
        raise TooWide(
            f"The full model has {len(regression.sample.columns):,} columns but only {n:,} usable rows. Screening "
            f"so many terms takes at least {method.fewest_rows} rows: drop terms or add rows.",
            n // 2,
        )
    _check_forced(regression)
    from gpformula.selecting.wide import wide_reference  # Its kernel is compiled only for those who need it.

    reference = wide_reference(regression, method)
    method.check_enumerable(reference.objective.layout)
    return reference


def _check_forced(regression: Regression) -> None:
    layout, n = regression.layout, len(regression.sample.y)
    forced = int(layout.widths[layout.required].sum())
    if forced >= min(n - 1, MAX_COLUMNS) and len(regression.sample.columns) >= min(n, MAX_COLUMNS):
        raise GpError(
            f"The forced terms alone have {forced:,} columns, and there are {n:,} usable rows. Force fewer: they need "
            f"fewer columns than rows, and at most {MAX_COLUMNS:,}."
        )
