"""What averaging over models, and the search for the best of each size, leave behind."""

from dataclasses import dataclass

import numpy as np

from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.results.records import Places, SelectionRecord


def model_weights(scores: Floats) -> Floats:
    """Each in proportion to exp(-delta / 2)."""
    weights = np.exp((scores.min() - scores) / 2)
    return weights / weights.sum()


@dataclass(frozen=True)
class AverageRecord:
    """A model that lacks a column has the coefficient 0 for it, with no error.

    The variances are in squared `units`, so that they cannot overflow.
    """

    selection: SelectionRecord
    delta: float | None
    holds: Bools  # (models, terms), best first
    sizes: Ints
    scores: Floats  # They include the criterion's constant.
    deltas: Floats
    names: tuple[str, ...]
    codings: tuple[Places, ...]  # Between them, these models have every named column.
    units: Floats
    estimates: Floats
    shares: Floats  # The weight of the models that have each column.
    covariance: Floats  # Within the models, and between them.
    between: Floats  # The weighted squares about the mean, both among the models that have the column.
    dfs: Ints  # The degrees of freedom that the models' tests have.
    within: Floats  # (dfs, columns): the weighted squared errors, summed over the models with each.
    cautions: tuple[str, ...]
    is_complete: bool  # The set is proven to hold every model within `delta`.

    @property
    def weights(self) -> Floats:
        return model_weights(self.deltas)


@dataclass(frozen=True)
class SizesRecord:
    """The best model for each number of terms, from the fewest up."""

    selection: SelectionRecord
    holds: Bools  # (models, terms)
    sizes: Ints
    scores: Floats  # They leave out the selection's `constant`.
    proven: Bools
