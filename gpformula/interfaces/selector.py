"""A scikit-learn feature selector: arrays go straight to the search."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpformula.errors import GpError, warn
from gpformula.linalg.layout import forced_columns
from gpformula.options import Options, Penalty, check_size
from gpformula.selecting.cautions import cautions
from gpformula.selecting.entry import select
from gpformula.selecting.method import Method
from gpformula.selecting.regression import Regression

try:
    from sklearn.base import BaseEstimator
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise GpError("GpSelector needs scikit-learn 1.6 or later: pip install -U scikit-learn") from error


class GpSelector(SelectorMixin, BaseEstimator):
    """Keep the columns of the best robust linear model with an intercept.

    The parameters are those of `gp_select`; `force_in` takes columns' positions or names. Constant columns
    are never kept.

    Attributes
    ----------
    support_ : bool array of shape (n_features,)
    coef_ : array of shape (n_features,), 0 for the columns left out
    intercept_, criterion_value_ : float
    optimal_ : bool, whether the choice is proven the best
    gap_ : float, how much lower an unseen model could score
    """

    def __init__(
        self,
        *,
        criterion: str = Options.criterion,
        penalty: Penalty = Options.penalty,
        scale: str | float = Options.scale,
        estimator: str = Options.estimator,
        tuning: Any = None,
        force_in: Any = (),
        max_terms: int | None = None,
        time_limit: float | None = Options.time_limit,
    ) -> None:
        self.criterion = criterion
        self.penalty = penalty
        self.scale = scale
        self.estimator = estimator
        self.tuning = tuning
        self.force_in = force_in
        self.max_terms = max_terms
        self.time_limit = time_limit

    def fit(self, X: Any, y: Any) -> GpSelector:
        """X has the shape (n_samples, n_features), and y (n_samples,)."""
        settings = self.get_params(deep=False)
        force_in = settings.pop("force_in")
        method = Method.of(Options(**settings, n_best=1, progress=False))
        try:
            X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
            y = np.asarray(y, float)
        except ValueError as error:
            raise GpError(str(error)) from error
        n, m = X.shape
        check_size(n, m + 1)
        names = list(getattr(self, "feature_names_in_", [f"x{place}" for place in range(m)]))
        regression = Regression.of_array(X, y, names, forced_columns(force_in, names), self.max_terms)
        outcome = select(regression, method)
        for message in cautions(method.options, outcome):
            warn(message)

        params = np.empty(m + 1)
        params[regression.layout.positions + 1] = outcome.coefficients()
        self.support_, self.intercept_, self.coef_ = np.isin(np.arange(m), outcome.terms), float(params[0]), params[1:]
        self.criterion_value_, self.optimal_, self.gap_ = outcome.score, outcome.ranking.optimal, outcome.ranking.gap
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
