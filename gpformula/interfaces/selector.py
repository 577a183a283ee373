"""A scikit-learn feature selector: arrays go straight to the search."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpformula.design.arrays import cluster_codes, root_weights_of
from gpformula.design.limits import refuse_if_oversized
from gpformula.errors import GpError, warn
from gpformula.linalg.layout import Layout, forced_columns
from gpformula.options import Options, Penalty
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
    set_aside_ : int array, the positions of the bad leverage rows
    cov_ : str, the covariance that was used
    """

    def __init__(
        self,
        *,
        criterion: str = Options.criterion,
        penalty: Penalty = Options.penalty,
        scale: str | float = Options.scale,
        estimator: str = Options.estimator,
        tuning: Any = None,
        cov: str = Options.cov,
        force_in: Any = (),
        max_terms: int | None = None,
        time_limit: float | str | None = Options.time_limit,
    ) -> None:
        self.criterion = criterion
        self.penalty = penalty
        self.scale = scale
        self.estimator = estimator
        self.tuning = tuning
        self.cov = cov
        self.force_in = force_in
        self.max_terms = max_terms
        self.time_limit = time_limit

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cluster: Any = None) -> GpSelector:
        """X has the shape (n_samples, n_features), and may be sparse. The others have one value for each row.

        `sample_weight` is `gp_select`'s `weights`: inverse variances. `cluster` is each row's group.
        """
        settings = self.get_params(deep=False)
        force_in = settings.pop("force_in")
        method = Method.of(Options(**settings, n_best=1, progress=False))
        try:
            X, y = validate_data(self, X, y, accept_sparse="csr", y_numeric=True, ensure_min_samples=2)
            y = np.asarray(y, float)
        except ValueError as error:
            raise GpError(str(error)) from error
        n, m = X.shape
        refuse_if_oversized(n, m)
        names = list(getattr(self, "feature_names_in_", [f"x{place}" for place in range(m)]))
        layout, order = Layout.of_columns(names, forced_columns(force_in, names), self.max_terms)
        columns = np.ones((m + 1, n))
        columns[np.argsort(order)[1:]] = (X.toarray() if issparse(X) else X).T
        root_weights = root_weights_of(sample_weight, n)
        regression = Regression.of_columns(columns, y, layout, root_weights, cluster_codes(cluster, n))
        rows = np.arange(n) if root_weights is None else np.flatnonzero(root_weights)
        regression = regression if len(rows) == n else regression.on_rows(rows)
        outcome = select(regression, method)
        for message in cautions(method.options, outcome):
            warn(message)

        params = np.empty(m + 1)
        params[regression.layout.positions + 1] = outcome.coefficients(regression)[0]
        self.support_, self.intercept_, self.coef_ = np.isin(np.arange(m), outcome.terms), float(params[0]), params[1:]
        self.criterion_value_, self.optimal_, self.gap_ = outcome.score, outcome.ranking.optimal, outcome.ranking.gap
        self.cov_, self.set_aside_ = outcome.reference.covariance.name, rows[outcome.set_aside]
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
