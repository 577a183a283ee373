"""One model, fitted by statsmodels' RLM and labelled with the user's names."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.new_rows import rows_to_predict, weights_to_predict
from gpformula.errors import GpError, check_choice, rows_phrase, warn
from gpformula.estimators.fitting import Anchor, fit_model, weighted_factor
from gpformula.formula.frame import Frame
from gpformula.linalg.arrays import Floats, length
from gpformula.linalg.basis import Basis, orthonormalise
from gpformula.options import check_alpha
from gpformula.report.layout import Summary
from gpformula.report.summaries import OUTLYING, summarise_fit
from gpformula.results import storage
from gpformula.results.context import Context, Immutable


class _Solution:
    """A fit's numbers. Coefficients are `to_params @ coordinates`, plus the response's centre."""

    def __init__(self, context: Context, places: tuple[int, ...], fitted: Floats | None) -> None:
        design, response, estimator = context.design, context.response, context.estimator
        self.coding = design.coding(places)
        basis = orthonormalise(design.matrix(self.coding), design.root_weights, design.intercept)
        self.kept, p = basis.kept, len(basis.vectors)
        self.names = pd.Index([name for name, kept in zip(self.coding.names, basis.kept, strict=True) if kept])
        fit = fit_model(basis, response, estimator, "statsmodels", *self._start(context, basis, fitted))
        self.scale, self.converged, self.weighted_resid = fit.scale, fit.converged, fit.resid

        to_params = basis.coefficient_map()
        self.params = to_params @ fit.coordinates
        self.params[:1] += response.centre
        root_weights = 1.0 if design.root_weights is None else design.root_weights
        self.resid = fit.resid / root_weights
        self.fitted = fit.coordinates @ basis.vectors / root_weights + response.centre + design.offset
        self.tau, self.weights = 0.0, (fit.resid == 0).astype(float)
        if fit.scale > 0:
            self.weights, _, self.tau, _ = estimator.describe(fit.resid, fit.scale, p)
        # Rows that MM rejects must not make its coefficients look precise.
        self.root_covariance = to_params
        if estimator.name == "mm" and fit.scale > 0 and p:
            self.root_covariance = np.linalg.solve(weighted_factor(basis.vectors, self.weights), to_params.T).T

    @staticmethod
    def _start(context: Context, basis: Basis, fitted: Floats | None) -> tuple[Floats | None, float | None]:
        """The search's solution, found again if it was not kept, and the scale if that is fixed."""
        estimator, response = context.estimator, context.response
        fixed_scale = context.full_scale if estimator.name == "mm" else None
        if context.full_scale == 0:
            start = basis.vectors @ context.full_fitted
            if length(context.full_fitted - start @ basis.vectors) < response.exact_unit(context.full_fitted):
                return start, None if fixed_scale is None else response.floor
            fit = fit_model(basis, response, estimator, "numba")
            return fit.coordinates, None if fixed_scale is None else max(fit.scale, response.floor)
        if fitted is not None:
            return basis.vectors @ fitted, fixed_scale
        first = None
        if fixed_scale:
            weights = estimator.describe(context.full_resid, fixed_scale, 0).weights
            first = Anchor.weighted_projection(basis.vectors, context.full_fitted, weights)
        return fit_model(
            basis, response, estimator, context.options.backend, first, fixed_scale
        ).coordinates, fixed_scale


class Fit(Immutable):
    """A fitted model. Its members have statsmodels' and broom's names; it is computed on first use."""

    _context: Context
    _places: tuple[int, ...]
    _fitted: Floats | None

    def __init__(self, context: Context, places: tuple[int, ...], fitted: Floats | None = None) -> None:
        vars(self).update(_context=context, _places=places, _fitted=fitted)

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduce("fit", self._context, {"places": self._places, "fitted": self._fitted})

    def __repr__(self) -> str:
        return f"<Fit {self.formula}; {self._context.estimator.name}, {self.nobs:,} rows>"

    @cached_property
    def _solution(self) -> _Solution:
        solution = _Solution(self._context, self._places, self._fitted)
        if not solution.converged:
            warn(f"The fit of {self.formula} did not converge. Try fewer terms or another estimator.")
        return solution

    def _by_name(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._solution.names.copy(), copy=True)

    def _by_row(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._context.design.index.copy(), copy=True)

    @property
    def terms(self) -> tuple[str, ...]:
        return self._context.design.names_of(self._places)

    @property
    def formula(self) -> str:
        return self._context.design.formula_of(self._places)

    @property
    def nobs(self) -> int:
        return self._context.design.n

    @property
    def df_resid(self) -> int:
        return self.nobs - len(self._solution.params)

    @property
    def scale(self) -> float:
        """The residual scale, in the response's units: R's `s`, or `sigma` for least squares."""
        return self._solution.scale

    @property
    def converged(self) -> bool:
        return self._solution.converged

    @property
    def params(self) -> pd.Series:
        return self._by_name(self._solution.params)

    @property
    def bse(self) -> pd.Series:
        """Standard errors, as R's `summary.rlm` gives them. They ignore the selection step."""
        return self._by_name(self._solution.tau * np.array([length(row) for row in self._solution.root_covariance]))

    @property
    def tvalues(self) -> pd.Series:
        params = self.params
        return (params / self.bse).where(params != 0, 0.0)

    @property
    def pvalues(self) -> pd.Series:
        from scipy.special import stdtr

        return 2 * stdtr(self.df_resid, -self.tvalues.abs())

    def _quantile(self, alpha: float) -> float:
        from scipy.special import stdtrit

        check_alpha(alpha)
        return -float(stdtrit(self.df_resid, alpha / 2))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Columns 0 and 1 are the lower and upper limits, as in statsmodels."""
        margin = self._quantile(alpha) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    @property
    def resid(self) -> pd.Series:
        return self._by_row(self._solution.resid)

    @property
    def fittedvalues(self) -> pd.Series:
        return self._by_row(self._solution.fitted)

    @property
    def robust_weights(self) -> pd.Series:
        return self._by_row(self._solution.weights)

    @property
    def _standardised(self) -> Floats:
        """Residuals in scales. For an exact fit they are 0 or infinite."""
        resid = self._solution.weighted_resid
        with np.errstate(all="ignore"):
            return np.where(resid == 0, 0.0, resid / self.scale)

    @property
    def outliers(self) -> pd.Index:
        """The labels of rows whose residual is beyond 2.5 scales, farthest first."""
        sizes = np.abs(self._solution.weighted_resid)
        rows = np.flatnonzero(sizes > OUTLYING * self.scale)
        return self._context.design.index[rows[np.argsort(-sizes[rows], kind="stable")]]

    @property
    def rlm(self) -> Any:
        """statsmodels' results for this fit. As RLM has neither, weights and offsets are applied to its data."""
        from gpformula.estimators.rlm import results_in_user_units

        design, solution = self._context.design, self._solution
        if not len(solution.params):
            raise GpError("This model has no columns, and statsmodels cannot hold one without any.")
        root_weights = 1.0 if design.root_weights is None else design.root_weights
        exog = pd.DataFrame(
            (design.matrix(solution.coding)[solution.kept] * root_weights).T, design.index, solution.names
        )
        endog = self._by_row((design.y - design.offset) * root_weights).rename(design.labels[design.response])
        unscaled = solution.root_covariance @ solution.root_covariance.T
        return results_in_user_units(
            endog, exog, self._context.estimator, solution.params.copy(), unscaled, solution.scale, solution.tau
        )

    def predict(self, new: Any = None, interval: str | None = None, alpha: float = 0.05, weights: Any = None) -> Any:
        """Predictions for new rows, or for the fitted ones, as a Series with their index.

        With `interval="confidence"` or `"prediction"`, a DataFrame of `fit`, `lwr` and `upr`. A prediction
        interval is for a row that is not an outlier, and after a weighted fit it needs the new rows' `weights`.
        """
        if interval is not None:
            check_choice("interval", interval, ("confidence", "prediction"), "None")
        elif new is None:
            return self.fittedvalues
        design, solution = self._context.design, self._solution
        frame = None if new is None else Frame(new)
        index, matrix, offset, complete = rows_to_predict(design, solution.coding, frame)
        if not solution.kept.all():
            self._warn_if_not_estimable(matrix, index[complete])
            matrix = matrix[solution.kept]
        fit = np.full(len(index), np.nan)
        fit[complete] = solution.params @ matrix + offset
        if interval is None:
            return pd.Series(fit, index)
        spread = np.full(len(index), np.nan)
        spread[complete] = np.linalg.norm(solution.root_covariance.T @ matrix, axis=0)
        if interval == "prediction":
            spread = np.hypot(spread, weights_to_predict(design, weights, frame) ** -0.5)
        margin = self._quantile(alpha) * solution.tau * spread
        return pd.DataFrame({"fit": fit, "lwr": fit - margin, "upr": fit + margin}, index)

    def _warn_if_not_estimable(self, matrix: Floats, index: pd.Index) -> None:
        kept = self._solution.kept
        fitted = self._context.design.matrix(self._solution.coding)
        units = np.abs(fitted).max(axis=1, keepdims=True)
        units[units == 0] = 1.0
        fitted, matrix = fitted / units, matrix / units
        makeup = np.linalg.lstsq(fitted[kept].T, fitted[~kept].T)[0].T
        departs = (np.abs(matrix[~kept] - makeup @ matrix[kept]) > 1e-6 * np.abs(matrix).max(axis=0)).any(axis=0)
        if departs.any():
            warn(
                f"The fitted data had no rows like {rows_phrase(index[departs])} (an empty cell, or a column that "
                "was constant), so their predictions take the effects that were left out to be 0."
            )

    def tidy(self, conf_int: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """One row a coefficient."""
        columns = {"estimate": self.params, "std.error": self.bse, "statistic": self.tvalues, "p.value": self.pvalues}
        if conf_int:
            limits = self.conf_int(alpha)
            columns |= {"conf.low": limits[0], "conf.high": limits[1]}
        return pd.DataFrame(columns).rename_axis("term").reset_index()

    def glance(self) -> pd.DataFrame:
        """One row for the model."""
        row = {"sigma": self.scale, "tau": self._solution.tau, "converged": self.converged, "nobs": self.nobs}
        return pd.DataFrame([row | {"df.residual": self.df_resid, "n.outliers": len(self.outliers)}])

    def augment(self) -> pd.DataFrame:
        """One row an observation: the model's columns, and what the fit made of it."""
        design, solution = self._context.design, self._solution
        names = design.columns_of([design.response, *design.keys_of(solution.coding)])
        added = {
            ".fitted": solution.fitted,
            ".resid": solution.resid,
            ".std.resid": self._standardised,
            ".weight": solution.weights,
            ".outlier": np.abs(self._standardised) > OUTLYING,
        }
        return pd.DataFrame(
            {name: design.columns[name].array[design.kept] for name in names} | added, design.index, copy=True
        )

    def summary(self) -> Summary:
        return summarise_fit(self)
