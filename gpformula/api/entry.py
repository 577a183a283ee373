"""The main entry point: design, search, result."""

import sys
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import Any

from gpformula.api.selection import Selection
from gpformula.design.design import Design
from gpformula.errors import GpError, names_unknown_options, warn
from gpformula.formula.expression import caller_names
from gpformula.inference.selections import select_terms
from gpformula.options import Options, Penalty
from gpformula.selecting.method import Method


@names_unknown_options
def gp_select(
    formula: str,
    data: Any,
    *,
    criterion: str = Options.criterion,
    penalty: Penalty = Options.penalty,
    scale: str | float = Options.scale,
    estimator: str = Options.estimator,
    tuning: float | tuple[float, float, float] | None = None,
    force_in: str | Iterable[str] = (),
    max_terms: int | None = None,
    n_best: int | None = Options.n_best,
    weights: Any = None,
    missing: str = "drop",
    backend: str = Options.backend,
    time_limit: float | None = Options.time_limit,
    progress: bool | None = None,
    context: Mapping[str, Any] | None = None,
) -> Selection:
    """Choose the best subset of a formula's terms, exactly, with a fit that resists outliers.

    Parameters
    ----------
    formula : str
        The full model, in R's or patsy's spelling. It is code: never pass text that you do not trust.
    data : pandas or polars DataFrame, or dict of columns
    criterion : {"gp", "aic", "bic", "cp", "rfpe", "rbic"}
        The smallest value wins. AIC, BIC and Cp fit by least squares.
    penalty : {"p3", "p2", "p1"}, float or callable
        G_p's price of a model with p of k columns and t of m terms: p log n + t log m; p log n; 2p - k;
        that number times p; or f(n, p, k).
    scale : {"robust", "paper"} or float
        What divides G_p's sum of squares: the full fit's tau squared; n; or that number squared.
    estimator : {"huber", "mm", "bisquare", "hampel", "ols"}
        Only "mm" also resists outliers in the predictors.
    tuning : float, or three for "hampel"
        The loss's constants; by default those of R.
    force_in : str or iterable of str
        Terms that every model holds, with their margins.
    max_terms : int, optional
        The most terms in a model, forced ones included.
    n_best : int or None
        How many models `table` lists; None lists every subset.
    weights : str or array of shape (n,), optional
        Inverse variances, or the name of their column.
    missing : {"drop", "raise"}
    backend : {"numba", "statsmodels"}
        What scores the candidates. Both give the same table.
    time_limit : float or None
        Seconds after which the search returns the best that it has found, with a warning.
    progress : bool or None
        None shows a bar on a terminal or in a notebook, after two seconds.
    context : mapping, optional
        Functions and variables for the formula. By default they are the caller's, if there is a caller.

    Returns
    -------
    Selection

    Raises
    ------
    GpError
        For input that cannot be used.
    """
    options = Options(criterion, penalty, scale, estimator, tuning, max_terms, n_best, backend, time_limit, progress)
    method = Method.of(options)
    design = Design(formula, data, _names(context), weights, missing)
    if method.ignored:
        warn(f"criterion={criterion!r} does not use {' or '.join(method.ignored)}; leave that out.")
    record, objective = select_terms(
        design, method, design.find_terms(() if force_in is None else force_in, "force_in")
    )
    for message in record.cautions:
        warn(message)
    return Selection(record, objective=objective)


def _names(context: Any) -> Mapping[str, Any]:
    """The names that a formula may use. A call from R, or from a bare thread, has no Python caller."""
    if context is None:
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_globals.get("__name__", "").startswith("gpformula."):
            frame = frame.f_back
        return caller_names(frame) if frame else {}
    if not isinstance(context, Mapping):
        raise GpError(f"context must be a dict from names to objects, such as globals(), not {type(context).__name__}.")
    return context
