"""A scikit-learn regressor that selects its own terms, on a frame of any mix of columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gpformula.api.entry import gp_select
from gpformula.design.new_rows import UNSEEN
from gpformula.errors import GpError, check_choice
from gpformula.formula.frame import Frame
from gpformula.formula.terms import parse
from gpformula.options import Options, Penalty

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise GpError("GpRegressor needs scikit-learn 1.6 or later: pip install -U scikit-learn") from error


class GpRegressor(RegressorMixin, BaseEstimator):
    """Select terms with `gp_select`, and predict from the best model.

    Cross-validating this estimator repeats the whole selection in each fold, so the score allows for it.

    Parameters
    ----------
    formula : str
        The full model's right side, in the columns of X. An array's columns are x0, x1 and so on. A left side, if
        there is one, only names y. It is code: never pass text that you do not trust.
    missing : {"fill", "drop", "raise"}
        By default every row is fitted and gets a prediction.
    unseen : {"average", "missing", "error"}
        What a level that the fitted rows did not have predicts. A fold often has such levels.
    cluster : str, optional
        The column of X that groups the rows.
    context : mapping, optional
        The functions and variables of your own that the formula uses.

    The other parameters are those of `gp_select`.

    Attributes
    ----------
    selection_ : Selection, with the chosen terms, the coefficients and `summary()`
    """

    def __init__(
        self,
        formula: str = "~ .",
        *,
        criterion: str = Options.criterion,
        penalty: Penalty = Options.penalty,
        scale: str | float = Options.scale,
        estimator: str = Options.estimator,
        tuning: Any = Options.tuning,
        cov: str = Options.cov,
        cluster: str | None = None,
        force_in: str | Iterable[str] = (),
        exposure: str | Iterable[str] = (),
        never_together: Iterable[Iterable[str]] = (),
        only_with: Mapping[str, str | Iterable[str]] | None = None,
        max_terms: int | None = Options.max_terms,
        n_best: int | None = Options.n_best,
        missing: str = "fill",
        unseen: str = "average",
        backend: str = Options.backend,
        time_limit: float | str | None = Options.time_limit,
        progress: bool | None = Options.progress,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula = formula
        self.criterion = criterion
        self.penalty = penalty
        self.scale = scale
        self.estimator = estimator
        self.tuning = tuning
        self.cov = cov
        self.cluster = cluster
        self.force_in = force_in
        self.exposure = exposure
        self.never_together = never_together
        self.only_with = only_with
        self.max_terms = max_terms
        self.n_best = n_best
        self.missing = missing
        self.unseen = unseen
        self.backend = backend
        self.time_limit = time_limit
        self.progress = progress
        self.context = context

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> GpRegressor:
        """X is a frame or an array of shape (n_samples, n_features), and y has the shape (n_samples,).

        `sample_weight` holds inverse variances, as `weights` does in `gp_select`. A weight of 2 is thus a row with half
        the variance, not two rows, and multiplying all the weights by one number changes nothing.
        """
        options = self.get_params(deep=False)
        formula, context = options.pop("formula"), options.pop("context")
        check_choice("unseen", options.pop("unseen"), UNSEEN)
        if not (context is None or isinstance(context, Mapping)):
            raise GpError(f"context must be a dict from names to objects, not {type(context).__name__}.")
        with _as_gp_error():
            if y is None:
                raise ValueError("GpRegressor requires y to be passed, but the target y is None.")
            self._is_mixed = _is_frame(X)
            X = self._checked(X, is_fitting=True)
            y = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True)
            check_consistent_length(X, y)
        self._names = Frame(X).names if self._is_mixed else [f"x{place}" for place in range(X.shape[1])]
        formula, response = _with_response(formula, {*self._names, *(context or ())})
        self.selection_ = gp_select(
            formula,
            self._framed(X),
            weights=None if sample_weight is None else np.asarray(sample_weight),
            context={**(context or {}), response: y},
            **options,
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The best model's predictions, of shape (n_samples,)."""
        check_is_fitted(self, "selection_")
        with _as_gp_error():
            X = self._checked(X, is_fitting=False)
        return self.selection_.predict(self._framed(X), unseen=self.unseen).to_numpy(copy=True)

    def _checked(self, X: Any, is_fitting: bool) -> Any:
        """A frame stays as it is. Anything else becomes an array, of numbers unless the fit was to a frame."""
        if self._is_mixed and _is_frame(X):
            return validate_data(self, X, reset=is_fitting, skip_check_array=True)
        return validate_data(
            self,
            X,
            reset=is_fitting,
            accept_sparse=["csr", "csc", "coo"],
            dtype=None if self._is_mixed else "numeric",
            ensure_all_finite=False if self._is_mixed else "allow-nan",
            ensure_min_samples=2 if is_fitting else 1,
        )

    def _framed(self, X: Any) -> Any:
        if _is_frame(X):
            return X
        return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, columns=self._names, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        tags.input_tags.sparse = True
        return tags


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


@contextmanager
def _as_gp_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise GpError(str(error)) from error


def _with_response(formula: Any, taken: set[str]) -> tuple[str, str]:
    """The whole formula, and the name in it that stands for y."""
    if isinstance(formula, str) and (formula.lstrip().startswith("~") or "~" not in formula):
        name = "y"
        while name in taken:
            name += "_"
        return f"{name} ~ {formula.lstrip().removeprefix('~').strip()}", name
    left = parse(formula).left
    if left is None or left.kind not in ("name", "quoted") or left.value in taken:
        raise GpError(
            "The response is fit()'s y, so the formula's left side can only be a name that is not in X. Write the "
            "formula as '~ x1 + x2', and pass y already transformed, or use TransformedTargetRegressor."
        )
    return formula, left.value
