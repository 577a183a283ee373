"""The main entry point: design, search, result."""

import sys
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import Any

from gpformula.api.selection import Selection
from gpformula.design.constraints import Constraints
from gpformula.design.design import Design
from gpformula.errors import GpError, names_unknown_options, warn
from gpformula.formula.expression import caller_names
from gpformula.inference.exposure import with_confounders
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
    cov: str = Options.cov,
    cluster: Any = None,
    force_in: str | Iterable[str] = (),
    exposure: str | Iterable[str] = (),
    never_together: Iterable[Iterable[str]] = (),
    only_with: Mapping[str, str | Iterable[str]] | None = None,
    max_terms: int | None = None,
    n_best: int | None = Options.n_best,
    weights: Any = None,
    missing: str = "drop",
    backend: str = Options.backend,
    time_limit: float | str | None = Options.time_limit,
    progress: bool | None = None,
    context: Mapping[str, Any] | None = None,
) -> Selection:
    """Choose the best subset of a formula's terms, exactly, with a fit that resists outliers.

    Parameters
    ----------
    formula : str
        The full model, in R's or patsy's spelling. It is code: never pass text that you do not trust.
    data : pandas or polars DataFrame, or dict of columns
    criterion : {"gp", "aic", "aicc", "bic", "cp", "rfpe", "rbic"}
        The smallest value wins. AIC, BIC and Cp fit by least squares.
    penalty : {"p3", "p2", "p1"}, float or callable
        G_p's price of a model with p of k columns and t of m terms.
        "p3" is p log n + t log m.
        "p2" is p log n.
        "p1" is 2p - k.
        A number is the price of each column, and a function is called as f(n, p, k).
    scale : {"robust", "paper"} or float
        What divides G_p's sum of squares.
        "robust" is the square of the full fit's effective error scale, tau.
        "paper" is n, as in the paper's equation 5.
        A number is a known error scale, and is squared.
    estimator : {"auto", "huber", "mm", "bisquare", "hampel", "ols"}
        "auto" is Huber's fit without the bad leverage rows, which `set_aside` names.
        "huber", "bisquare" and "hampel" are `MASS::rlm` on every row, and "mm" is `robustbase::lmrob`.
    tuning : float, or three for "hampel"
        The loss's constants; by default those of R.
    cov : {"auto", "classical", "sandwich"}
        The covariance behind the selection and the standard errors. "auto" takes the sandwich when a test says
        that the errors' spread depends on the predictors.
    cluster : str or array of shape (n,), optional
        Each row's group, or the name of that column. Errors within a group may be correlated.
    force_in : str or iterable of str
        Terms that every model holds, with their margins.
    exposure : str or iterable of str
        Terms whose effect is wanted. Every model holds them, and the terms that the same method selects to predict
        them, so that no confounder is dropped.
    never_together : groups of terms
        A model has at most one term of each group.
    only_with : dict
        A model has a key's term only if it has all the terms of that key's value.
    max_terms : int, optional
        The most terms in a model, forced ones included.
    n_best : int or None
        How many models `table` lists; None lists every subset.
    weights : str or array of shape (n,), optional
        Inverse variances, or the name of their column.
    missing : {"drop", "raise", "fill"}
        "fill" keeps every row that has a response: missing text is a level, and a missing number gets the median
        and an indicator.
    backend : {"numba", "statsmodels"}
        What scores the candidates. Both give the same table.
    time_limit : "auto", float or None
        Seconds after which the search returns the best that it has found, with a warning. "auto" is 60, but
        stops sooner if the search plainly cannot finish in that time.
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
    options = Options(
        criterion, penalty, scale, estimator, tuning, max_terms, n_best, backend, time_limit, progress, cov
    )
    method = Method.of(options)
    design = Design(formula, data, _names(context), weights, missing, cluster=cluster)
    if method.ignored:
        warn(f"criterion={criterion!r} does not use {' or '.join(method.ignored)}; leave that out.")
    constraints = Constraints.read(design, force_in, exposure, never_together, only_with)
    constraints = with_confounders(design, method, constraints)
    record, reference = select_terms(design, method, constraints)
    for message in record.cautions:
        warn(message)
    return Selection(record, reference=reference)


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
