"""The least-squares problem that bounds a criterion, reduced to the blocks that are free to choose."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpformula.linalg.arrays import EPS, Bools, Floats, Ints
from gpformula.linalg.layout import Layout


@dataclass(frozen=True)
class Bound:
    """A model's ss is at least the least (x - beta)' gram (x - beta) over x that are zero outside it."""

    gram: Floats
    inverse: Floats
    beta: Floats
    error: float  # rounding, relative to a sum of squares
    noise: float  # rounding, absolute, in its root
    widths: Ints
    starts: Ints
    is_term: Bools
    needs: Bools
    n_forced_columns: int

    @classmethod
    def build(cls, loadings: Floats, target: Floats, layout: Layout) -> Bound:
        first = layout.n_forced
        forced = int(layout.starts[first])
        widths, starts = layout.widths[first:], layout.starts[first:] - forced
        needs = np.ascontiguousarray(layout.needs[first:, first:])
        # The loadings are triangular with forced columns first, so this corner has those projected out.
        columns = loadings[forced:, forced:]
        columns = columns / np.sqrt(np.einsum("ij,ij->i", columns, columns))[:, None]
        if layout.has_margins or len(widths) < len(columns):
            # A block's margins come with it, so taking them out of it changes no allowed model's span. It
            # removes most of the correlation, which is what loosens the bounds.
            owners = layout.owners[forced:] - first
            for block in np.flatnonzero(needs.any(axis=1) | (widths > 1)):
                own = slice(starts[block], starts[block + 1])
                together = np.concatenate([columns[needs[block, owners]], columns[own]])
                columns[own] = np.linalg.qr(together.T)[0].T[-widths[block] :]
        undo = np.linalg.inv(columns.T)
        gram, inverse, beta = columns @ columns.T, undo @ undo.T, undo @ target[forced:]
        condition = float(inverse.trace())
        error = 1e-11 + 16 * EPS * condition
        noise = 16 * EPS * float(np.sqrt((target @ target) * condition))
        if error > 0.2:  # too near collinear to trust: only the penalty prunes
            gram, inverse, beta, error = np.eye(len(beta)), np.eye(len(beta)), 0 * beta, 0.0
        return cls(gram, inverse, beta, error, noise, widths, starts, layout.is_candidate[first:], needs, forced)

    def scratch(self) -> tuple[Ints, Floats]:
        """Integer and matrix work space for the kernels."""
        size = len(self.beta) + 2
        return np.empty((3, size), np.intp), np.empty((size, size))
