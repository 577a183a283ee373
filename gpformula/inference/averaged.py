"""Tests, intervals and predictions for an average of models.

A coefficient's variance is the weighted mean, over the models, of its squared error plus its squared distance from the
average (Burnham and Anderson's revised formula). For tests and intervals, each model's error is first widened by the
ratio of its own t quantile to the normal one. That is the adjusted error.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gpformula.design.new_rows import rows_to_predict
from gpformula.errors import check_choice, rows_phrase, warn
from gpformula.formula.frame import Frame
from gpformula.inference.coefficients import Coefficients, t_quantile
from gpformula.inference.many_fits import fitted_matrix, stacked
from gpformula.linalg.arrays import Floats, Ints
from gpformula.linalg.estimable import is_estimable
from gpformula.results.average import AverageRecord

TEST_LEVEL = 0.05  # The errors behind the p-values are adjusted as those of 95% intervals are.


@dataclass(frozen=True, kw_only=True)
class Averaged(Coefficients):
    dfs: Ints
    within: Floats  # For each of `dfs`, the share of each variance that comes from within such models.

    @classmethod
    def over(cls, record: AverageRecord, conditional: bool = False) -> Averaged:
        """Over all the models, or, if `conditional`, over those that have the coefficient."""
        variances, shares = record.covariance.diagonal(), np.ones(len(record.names))
        if conditional:
            variances = record.within.sum(axis=0) + record.between
            shares = np.where(record.shares > 0, record.shares, np.nan)
        return cls(
            pd.Index(record.names),
            record.estimates / shares,
            record.units * np.sqrt(variances / shares),
            np.inf,
            dfs=record.dfs,
            within=record.within / np.where(variances > 0, variances, 1),
        )

    def adjusted_errors(self, alpha: float = TEST_LEVEL) -> Floats:
        ratios = t_quantile(self.dfs, alpha) / ndtri(alpha / 2)
        return self.errors * np.sqrt(1 + (ratios**2 - 1) @ self.within)

    @property
    def statistics(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.estimates == 0, 0.0, self.estimates / self.adjusted_errors())

    def pvalues(self) -> Floats:
        return 2 * ndtr(-np.abs(self.statistics))

    def limits(self, alpha: float) -> tuple[Floats, Floats]:
        margin = self.adjusted_errors(alpha) * -ndtri(alpha / 2)
        return self.estimates - margin, self.estimates + margin


def predict_average(record: AverageRecord, new: Any, interval: str | None, alpha: float, unseen: str) -> Any:
    """The models are linear, so the mean of their predictions is the prediction of their mean."""
    if interval is not None:
        check_choice("interval", interval, ("confidence",), "None")
    analysis, frame = record.selection.analysis, None if new is None else Frame(new)
    codings = [analysis.design.coding(places) for places in record.codings]
    (index, matrix, offset, complete), *others = (
        rows_to_predict(analysis.design, coding, frame, unseen) for coding in codings
    )
    parts = [(codings[0].names, matrix)]
    parts += [(coding.names, rows[1][:, complete[rows[3]]]) for coding, rows in zip(codings[1:], others, strict=True)]
    if frame is not None and (lost := [name for name in codings[0].names if name not in record.names]):
        names = [*record.names, *lost]
        kept = np.arange(len(names)) < len(record.names)
        if (
            departs := ~is_estimable(fitted_matrix(analysis, names, record.codings), kept, stacked(names, parts))
        ).any():
            warn(f"No model has a coefficient for the cell of {rows_phrase(index[complete][departs])}, so it is 0.")
    matrix = stacked(record.names, parts)
    centre, spread = np.full((2, len(index)), np.nan)
    centre[complete] = record.estimates @ matrix + offset
    if interval is None:
        return pd.Series(centre, index)
    size = analysis.response.spread
    scaled = matrix * (record.units / size)[:, None]
    spread[complete] = size * np.sqrt((record.covariance @ scaled * scaled).sum(axis=0).clip(0))
    margin = t_quantile(record.dfs[0], alpha) * spread
    return pd.DataFrame({"fit": centre, "lwr": centre - margin, "upr": centre + margin}, index)
