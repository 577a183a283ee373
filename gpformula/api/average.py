"""What `Selection.average` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from gpformula.api.holder import Holder
from gpformula.inference.averaged import Averaged, predict_average
from gpformula.report import averages
from gpformula.report.layout import Summary
from gpformula.results.average import AverageRecord
from gpformula.results.plain import decode, encode


class Average(Holder[AverageRecord]):
    """A weighted mean of models. A model that lacks a coefficient counts it as 0, as in MuMIn's full average."""

    selection: Holder[Any]  # The `Selection` that it came from.

    def __repr__(self) -> str:
        return str(self.summary())

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.selection, encode({**vars(self.record), "selection": None}))

    def with_context(
        self, context: Mapping[str, Any] | None = None, *, penalty: Callable[[int, int, int], float] | None = None
    ) -> Self:
        """See `Selection.with_context`."""
        selection = self.selection.with_context(context, penalty=penalty)
        return type(self)(replace(self.record, selection=selection.record), selection=selection)

    @property
    def models(self) -> pd.DataFrame:
        """The models, best first: `terms`, `p`, `score`, `delta` and `weight`."""
        return averages.models(self.record)

    @property
    def importance(self) -> pd.Series:
        """For each term, the sum of the weights of the models that have it; the largest comes first."""
        return averages.importance(self.record)

    @property
    def complete(self) -> bool:
        """False if `max_models` or `time_limit` cut the set."""
        return self.record.is_complete

    @cached_property
    def coefficients(self) -> Averaged:
        return Averaged.over(self.record)

    @property
    def params(self) -> pd.Series:
        return self.coefficients.labelled(self.coefficients.estimates)

    @property
    def bse(self) -> pd.Series:
        """Standard errors, which include the spread of the estimates between models."""
        return self.coefficients.labelled(self.coefficients.errors)

    @property
    def pvalues(self) -> pd.Series:
        return self.coefficients.labelled(self.coefficients.pvalues())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Columns 0 and 1 are the limits."""
        return self.coefficients.conf_int(alpha)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, within the models and between them."""
        return averages.covariance(self.record)

    def tidy(self, conf_int: bool = False, alpha: float = 0.05, *, conditional: bool = False) -> pd.DataFrame:
        """One row a coefficient. With `conditional`, each is averaged over only the models that have it."""
        return Averaged.over(self.record, conditional).tidy(conf_int, alpha)

    def predict(
        self, new: Any = None, interval: str | None = None, alpha: float = 0.05, *, unseen: str = "error"
    ) -> Any:
        """The weighted mean of the models' predictions; with `interval="confidence"`, also `lwr` and `upr`."""
        return predict_average(self.record, new, interval, alpha, unseen)

    def summary(self) -> Summary:
        return averages.summarise_average(self.record)


def restore(selection: Holder[Any], fields: Any) -> Average:
    """Pickles call this by name, with the record's plain values, so it must keep its name and place."""
    return Average(AverageRecord(**decode(fields) | {"selection": selection.record}), selection=selection)
