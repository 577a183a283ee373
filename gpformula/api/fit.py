"""One fitted model, as users see it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import pandas as pd

from gpformula.api.holder import Holder
from gpformula.errors import warn
from gpformula.export.patsy_spelling import patsy_formula
from gpformula.inference.anova import anova
from gpformula.inference.coefficients import Coefficients
from gpformula.inference.fits import fit_terms
from gpformula.inference.prediction import predict
from gpformula.linalg.arrays import Floats
from gpformula.report import frames
from gpformula.report.layout import Summary
from gpformula.report.summaries import summarise_fit
from gpformula.results.records import FitRecord, Model


class Fit(Holder[Model]):
    """A fitted model. Its members have statsmodels' and broom's names; it is computed on first use."""

    def __repr__(self) -> str:
        return f"<Fit {self.formula}; {self.record.analysis.method.estimator.name}, {self.nobs:,} rows>"

    @cached_property
    def solution(self) -> FitRecord:
        solution = fit_terms(self.record)
        if not solution.converged:
            warn(f"The fit of {self.formula} did not converge. Try fewer terms or another estimator.")
        return solution

    @cached_property
    def _coefficients(self) -> Coefficients:
        return Coefficients.of(self.solution)

    def _by_row(self, values: Floats) -> pd.Series:
        return pd.Series(values, self.solution.design.index.copy(), copy=True)

    @property
    def terms(self) -> tuple[str, ...]:
        return self.record.terms

    @property
    def formula(self) -> str:
        return self.record.formula

    @property
    def patsy_formula(self) -> str:
        """`formula` in patsy's spelling, for statsmodels' formula functions."""
        return patsy_formula(self.record.analysis.design, self.record.places)

    @property
    def nobs(self) -> int:
        """The number of rows that the fit uses, which leaves out those set aside."""
        return self.record.analysis.nobs

    @property
    def df_resid(self) -> int:
        return self.solution.df_resid

    @property
    def scale(self) -> float:
        """The residual scale, in the response's units: R's `s`, or `sigma` for least squares."""
        return self.solution.scale

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def params(self) -> pd.Series:
        return pd.Series(self.solution.params, self.solution.names.copy(), copy=True)

    @property
    def bse(self) -> pd.Series:
        """Standard errors. Like the tests and intervals here, they take the model as given."""
        return self._coefficients.labelled(self._coefficients.errors)

    @property
    def tvalues(self) -> pd.Series:
        return self._coefficients.labelled(self._coefficients.statistics)

    @property
    def pvalues(self) -> pd.Series:
        return self._coefficients.labelled(self._coefficients.pvalues())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Columns 0 and 1 are the lower and upper limits, as in statsmodels."""
        return self._coefficients.conf_int(alpha)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`."""
        return frames.covariance(self.solution)

    @property
    def resid(self) -> pd.Series:
        return self._by_row(self.solution.resid)

    @property
    def fittedvalues(self) -> pd.Series:
        return self._by_row(self.solution.fitted)

    @property
    def robust_weights(self) -> pd.Series:
        return self._by_row(self.solution.robust_weights)

    @property
    def outliers(self) -> pd.Index:
        """The labels of rows whose residual is beyond 2.5 scales, farthest first."""
        return self.solution.outliers

    @property
    def rlm(self) -> Any:
        """statsmodels' results for this fit. As RLM has neither, weights and offsets are applied to its data."""
        from gpformula.export.rlm_results import rlm_results

        return rlm_results(self.solution)

    def to_statsmodels(self) -> Any:
        """Our coefficients and covariance as the results of a statsmodels formula, for marginaleffects or stargazer."""
        from gpformula.export.formula_results import formula_results

        return formula_results(self.solution)

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        alpha: float = 0.05,
        weights: Any = None,
        *,
        unseen: str = "error",
    ) -> Any:
        """Predictions for new rows, or for the fitted ones, as a Series with their index.

        With `interval="confidence"` or `"prediction"`, a DataFrame of `fit`, `lwr` and `upr`. A prediction
        interval follows the residuals' own distribution, and after a weighted fit it needs the new rows' `weights`.
        A level that the fit did not have is an `"error"`, gives a `"missing"` prediction, or gets the
        `"average"` over the fitted rows' levels, as `unseen` says.
        """
        return predict(self.solution, new, interval, alpha, weights, unseen)

    def tidy(self, conf_int: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """One row a coefficient."""
        return self._coefficients.tidy(conf_int, alpha)

    def anova(self) -> pd.DataFrame:
        """A Wald F test for each term, under the fit's covariance: `df`, `df.residual`, `statistic` and `p.value`.

        A term is tested after all others but the interactions that contain it (type II). The model is taken as given.
        """
        return anova(self.solution)

    def glance(self) -> pd.DataFrame:
        """One row for the model. A robust fit's `r.squared` is Renaud and Victoria-Feser's, with bisquare weights."""
        return frames.glance(self.solution)

    def augment(self) -> pd.DataFrame:
        """One row an observation: the model's columns, and what the fit made of it."""
        return frames.augment(self.solution)

    def summary(self) -> Summary:
        return summarise_fit(self.solution, self._coefficients)
