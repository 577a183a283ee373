"""A scikit-learn feature selector: arrays go straight to the search."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpformula.errors import GpError, warn
from gpformula.estimators.problem import Problem
from gpformula.linalg.layout import Layout, forced_columns
from gpformula.options import Options, Penalty, check_size
from gpformula.search.cautions import cautions
from gpformula.search.search import check_enumerable, select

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
        criterion: str = "gp",
        penalty: Penalty = "p3",
        scale: str | float = "robust",
        estimator: str = "huber",
        tuning: Any = None,
        force_in: Any = (),
        max_terms: int | None = None,
        time_limit: float | None = 60.0,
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
        options = Options(**settings, n_best=1, progress=False)
        try:
            X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
            y = np.asarray(y, float)
        except ValueError as error:
            raise GpError(str(error)) from error
        n, m = X.shape
        check_size(n, m + 1)
        names = list(getattr(self, "feature_names_in_", [f"x{place}" for place in range(m)]))
        layout, order = Layout.of_columns(names, forced_columns(force_in, names), self.max_terms)
        check_enumerable(options, layout)
        columns = np.ones((m + 1, n))
        columns[np.argsort(order)[1:]] = X.T
        problem = Problem.build(columns, y, None, layout)
        fitter, ranking = select(problem, options)
        for message in cautions(options, fitter, ranking):
            warn(message)

        model = ranking.models[0]
        params = problem.basis.coefficient_map(model) @ ranking.coordinates
        chosen = problem.layout.positions[model][1:]
        self.support_, self.coef_ = np.isin(np.arange(m), chosen), np.zeros(m)
        self.coef_[chosen] = params[1:]
        self.intercept_ = float(params[0] + problem.response.centre)
        self.criterion_value_ = float(ranking.scores[0] + ranking.offset)
        self.optimal_, self.gap_ = ranking.optimal, ranking.gap
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
