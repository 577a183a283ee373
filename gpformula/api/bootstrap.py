"""What `Selection.bootstrap` returns."""

from functools import cached_property
from typing import Any

import pandas as pd

from gpformula.api.fit import Fit
from gpformula.api.holder import Holder
from gpformula.report.layout import Summary
from gpformula.report.study_plots import plot_inclusion
from gpformula.report.summaries import summarise_bootstrap
from gpformula.results.records import BootstrapRecord
from gpformula.studies import replicates


class Bootstrap(Holder[BootstrapRecord]):
    """Frequencies and intervals are over the resamples that did not fail."""

    def __repr__(self) -> str:
        return str(self.summary())

    @property
    def n_reps(self) -> int:
        return self.record.n_reps

    @property
    def n_failed(self) -> int:
        return self.record.n_failed

    @property
    def size(self) -> int:
        return self.record.size

    @property
    def seed(self) -> int:
        return self.record.seed

    @property
    def inclusion(self) -> pd.Series:
        """The share of resamples that select each term."""
        return replicates.inclusion(self.record)

    @property
    def models(self) -> pd.DataFrame:
        """Each model that was selected, most frequent first: `terms`, `count` and `frequency`."""
        return replicates.models(self.record)

    @cached_property
    def _replicates(self) -> pd.DataFrame:
        return replicates.coefficients(self.record)

    @property
    def replicates(self) -> pd.DataFrame:
        """The full model's coefficients in each resample: 0 if not selected, NaN if their level was lost."""
        return self._replicates.copy()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals that include the selection step. Columns 0 and 1 are the limits."""
        return replicates.percentiles(self.record, self._replicates, alpha)

    def predict(
        self, new: Any = None, interval: str | None = None, alpha: float = 0.05, *, unseen: str = "error"
    ) -> Any:
        """The mean of the resamples' predictions; with `interval="confidence"`, also their percentiles."""
        return replicates.predict(self.record, new, interval, alpha, unseen)

    def summary(self) -> Summary:
        params = Fit(self.record.selection.model(0)).params
        return summarise_bootstrap(self.record, self.inclusion, self.models, params, self.conf_int())

    def plot(self, ax: Any = None) -> Any:
        """Inclusion frequencies; returns the matplotlib Axes."""
        return plot_inclusion(self.inclusion, self.record.selection.model(0).terms, ax)
