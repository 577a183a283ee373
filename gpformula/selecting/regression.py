"""What the array entry is given."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpformula.estimators.predictors import Predictors
from gpformula.estimators.problem import Sample
from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.linalg.layout import Layout


@dataclass(frozen=True)
class Regression:
    """Columns in term groups, a response, and the variables that the columns were made from."""

    sample: Sample  # Its columns are in the layout's order.
    layout: Layout
    predictors: Predictors
    clusters: Ints | None = None
    copies: Ints | None = None  # In a resample, how often each row's original was drawn.
    may_screen: bool = True  # Without this, a crowded design keeps its full fit as the reference.

    @classmethod
    def of_columns(
        cls,
        columns: Floats,
        y: Floats,
        layout: Layout,
        root_weights: Floats | None = None,
        clusters: Ints | None = None,
    ) -> Regression:
        """An intercept, and then columns that are each a variable."""
        return cls(Sample(columns, y, root_weights, True), layout, Predictors(columns[1:]), clusters)

    def on_rows(self, rows: Ints) -> Regression:
        """A row may be taken more than once."""
        return replace(
            self,
            sample=self.sample.on_rows(rows),
            predictors=self.predictors.on_rows(rows),
            clusters=None if self.clusters is None else self.clusters[rows],
            copies=np.bincount(rows)[rows],
        )

    def whole_terms(self, columns: Bools) -> Bools:
        """All the columns of the blocks that these belong to."""
        is_held = np.zeros(len(self.layout.widths), bool)
        is_held[self.layout.owners[columns]] = True
        return is_held[self.layout.owners]
