"""What the array entry is given."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.linalg.layout import Layout


@dataclass(frozen=True)
class Regression:
    """Columns in term groups, and a response. Nothing changes these arrays."""

    columns: Floats  # (k, n), in the layout's order
    y: Floats
    layout: Layout
    root_weights: Floats | None = None

    @classmethod
    def of_array(
        cls, x: Floats, y: Floats, names: list[str], forced: Bools | None, max_terms: int | None
    ) -> Regression:
        """An intercept, and one term for each column of `x`, which has the shape (n, m)."""
        layout, order = Layout.of_columns(names, forced, max_terms)
        columns = np.ones((len(order), len(y)))
        columns[np.argsort(order)[1:]] = x.T
        return cls(columns, y, layout)

    def on_rows(self, rows: Ints) -> Regression:
        root_weights = None if self.root_weights is None else self.root_weights[rows]
        return replace(self, columns=self.columns.take(rows, axis=1), y=self.y[rows], root_weights=root_weights)
