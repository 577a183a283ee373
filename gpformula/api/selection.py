"""What `gp_select` returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from gpformula.api.average import Average
from gpformula.api.bootstrap import Bootstrap
from gpformula.api.fit import Fit
from gpformula.api.holder import Holder
from gpformula.api.plotting import plot_selection
from gpformula.export.r_check import RCheck, check_in_r
from gpformula.export.r_script import write_script
from gpformula.formula.borrowed import MissingFunction
from gpformula.inference.coefficients import Coefficients
from gpformula.inference.selections import searched_regression
from gpformula.inference.selective import after_selection
from gpformula.report import frames
from gpformula.report.layout import Summary
from gpformula.report.summaries import summarise_ranking, summarise_selection
from gpformula.results.records import Model, Search, SelectionRecord
from gpformula.selecting.preparing import prepare
from gpformula.selecting.reference import Reference
from gpformula.studies.averaging import average, by_size
from gpformula.studies.comparing import compare, least_squares_choice


class Selection(Holder[SelectionRecord]):
    """The chosen model, its rivals, and ways to examine the choice."""

    def __repr__(self) -> str:
        return str(summarise_ranking(self.record))

    @cached_property
    def reference(self) -> Reference:
        """The full fit, and what scored the models. A pickle does not hold it, so it is built again there."""
        return prepare(searched_regression(self.record.analysis), self.record.analysis.method)

    @property
    def selected(self) -> tuple[str, ...]:
        """The chosen terms, in the formula's order."""
        return self.best.terms

    @property
    def formula(self) -> str:
        """The chosen model."""
        return self.best.formula

    @property
    def patsy_formula(self) -> str:
        """The chosen model in patsy's spelling, for statsmodels' formula functions."""
        return self.best.patsy_formula

    @property
    def table(self) -> pd.DataFrame:
        """The best models, best first: `terms`, `p`, `score` and `delta`."""
        return frames.ranking(self.record)

    @property
    def search(self) -> Search:
        return replace(self.record.search, scope=self.record.full.terms)

    @property
    def dropped_rows(self) -> pd.Index:
        """The labels of rows left out, for a missing value or a weight of 0."""
        return self.record.analysis.design.dropped_rows.copy()

    @property
    def set_aside(self) -> pd.Index:
        """The labels of the bad leverage rows. The fits ignore them, but give them residuals, with weight 0."""
        return self.record.analysis.design.index[self.record.analysis.set_aside]

    @property
    def cov(self) -> str:
        """The covariance that was used: "classical", "sandwich" or "cluster"."""
        return self.record.analysis.cov

    @property
    def left_out(self) -> pd.Series:
        """Why some columns or terms were no candidates."""
        return pd.Series(self.record.left_out, dtype=object, name="reason")

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, and any warnings, as the summary words them."""
        return (*self.record.notes, *self.record.cautions)

    @cached_property
    def best(self) -> Fit:
        return Fit(self.record.model(0))

    @cached_property
    def full(self) -> Fit:
        return Fit(self.record.full)

    def refit(self, terms: str | Iterable[str]) -> Fit:
        """Fit any of the formula's terms, on the same rows."""
        analysis = self.record.analysis
        return Fit(Model(analysis, analysis.design.find_terms(terms, "refit")))

    @property
    def params(self) -> pd.Series:
        return self.best.params

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        alpha: float = 0.05,
        weights: Any = None,
        *,
        unseen: str = "error",
    ) -> Any:
        """See `Fit.predict`."""
        return self.best.predict(new, interval, alpha, weights, unseen=unseen)

    @cached_property
    def coefficients(self) -> Coefficients:
        """The chosen model's tests and intervals, behind `pvalues`, `conf_int`, `tidy` and `summary`."""
        if self.record.takes_model_as_given:
            return Coefficients.of(self.best.solution)
        return after_selection(self.record, self.reference, self.best.solution)

    @property
    def pvalues(self) -> pd.Series:
        """They allow for the selection; `best.pvalues` do not."""
        return self.coefficients.labelled(self.coefficients.pvalues())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals that allow for the selection. Columns 0 and 1 are the limits."""
        return self.coefficients.conf_int(alpha)

    def tidy(self, conf_int: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """One row a coefficient. The p-values and intervals allow for the selection."""
        return self.coefficients.tidy(conf_int, alpha)

    @cached_property
    def _summary(self) -> Summary:
        try:
            second_opinion = least_squares_choice(self.record, self.reference)
        except MissingFunction:  # A saved result without its penalty function still prints what it holds.
            second_opinion = None
        return summarise_selection(self.record, self.best.solution, self.coefficients, second_opinion)

    def summary(self) -> Summary:
        """The best models and the chosen fit, with notes on outliers, leverage and least squares."""
        return self._summary

    def compare(self) -> pd.DataFrame:
        """The model that each criterion picks from the same candidates; one row a criterion.

        A criterion that must fit every subset is skipped, with a warning, when there are too many.
        """
        return compare(self.record.analysis)

    def average(self, delta: float | None = 10, *, max_models: int | None = None) -> Average:
        """Average the models that score within `delta` of the best, or all for None, with weights exp(-delta/2).

        If there are more than `max_models`, or `time_limit` runs out, the best are used, with a warning. By default
        `max_models` is 10,000, but `delta=None` takes every model if there are no more than 2^20.
        """
        return Average(average(self.record, self.reference.objective, delta, max_models), selection=self)

    def by_size(self) -> pd.DataFrame:
        """The best model for each number of terms, forced ones included: `terms`, `p`, `score`, `delta`, `optimal`."""
        return frames.by_size(by_size(self.record, self.reference.objective))

    def bootstrap(
        self,
        n_reps: int = 1000,
        *,
        seed: int | None = None,
        n_jobs: int | None = None,
        size: int | float | None = None,
        replace: bool = True,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Repeat the whole selection on resamples of the rows, stratified on the full fit's residuals.

        With `cluster=`, whole clusters are drawn.
        `size` is a resample's rows or clusters,
        as a count or a share of n: by default half, but at least five for each
        column. `size=1.0` is the plain bootstrap, and `replace=False` is subsampling.
        The same `seed` gives the same numbers for any `n_jobs`, which is joblib's.
        """
        from gpformula.studies.bootstrap import bootstrap  # joblib is slow to load.

        return Bootstrap(bootstrap(self.record, n_reps, seed, n_jobs, size, replace, progress))

    def plot(self, kind: str = "criterion", ax: Any = None) -> Any:
        """Draw "criterion", "terms", "residuals", "leverage", "penalty", "qq" or "coefficients"; returns the Axes."""
        return plot_selection(
            self.record,
            kind,
            lambda: self.reference.objective,
            lambda: self.best.solution,
            lambda: self.coefficients,
            ax,
        )

    def to_r(self, path: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write an R script that refits and scores the listed models, and its data beside it.

        A file that gpformula did not write is replaced only with `overwrite=True`.
        """
        return write_script(self.record, self.reference, path, overwrite)

    def check_r(self) -> RCheck:
        """Run that script through rpy2, and put R's numbers beside ours."""
        return check_in_r(self.record, self.reference, self.best.solution)
