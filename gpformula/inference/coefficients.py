"""Tests and intervals for coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from gpformula.linalg.arrays import Floats
from gpformula.options import check_alpha
from gpformula.results.records import FitRecord


def t_quantile(df: Any, alpha: float) -> Any:
    """The half width of a two-sided interval, in standard errors, for one df or an array of them."""
    check_alpha(alpha)
    return -stdtrit(df, alpha / 2)


@dataclass(frozen=True)
class Coefficients:
    """Student's t for a model that is taken as given."""

    names: pd.Index
    estimates: Floats
    errors: Floats
    df: float | Floats
    remark: str = "Standard errors ignore the selection step; see bootstrap()."  # A selection's summary ends with it.

    @classmethod
    def of(cls, fit: FitRecord) -> Coefficients:
        return cls(fit.names, fit.params, fit.bse, fit.df_tests)

    @property
    def statistics(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.estimates == 0, 0.0, self.estimates / self.errors)

    def pvalues(self) -> Floats:
        return 2 * stdtr(self.df, -np.abs(self.statistics))

    def limits(self, alpha: float) -> tuple[Floats, Floats]:
        margin = t_quantile(self.df, alpha) * self.errors
        return self.estimates - margin, self.estimates + margin

    def labelled(self, values: Floats) -> pd.Series:
        return pd.Series(values, self.names.copy(), copy=True)

    def conf_int(self, alpha: float) -> pd.DataFrame:
        return pd.DataFrame(dict(enumerate(self.limits(alpha))), self.names.copy())

    def tidy(self, conf_int: bool, alpha: float) -> pd.DataFrame:
        columns = {"term": self.names, "estimate": self.estimates, "std.error": self.errors}
        columns |= {"statistic": self.statistics, "p.value": self.pvalues()}
        if conf_int:
            columns["conf.low"], columns["conf.high"] = self.limits(alpha)
        return pd.DataFrame(columns)
