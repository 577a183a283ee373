"""A regression made ready for fitting: an orthonormal basis, and a response of known spread."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gpformula.estimators.kernels import median_size
from gpformula.linalg.arrays import EPS, Bools, Floats, length
from gpformula.linalg.basis import Basis, orthonormalise
from gpformula.linalg.layout import Layout

EXACT = 1e-11  # a scale this far below the response's spread is rounding
FAR = 1e7  # spreads; a robust fit cannot tell a response this far out from one farther still


@dataclass(frozen=True)
class Response:
    """The response less `centre`, times the root weights."""

    values: Floats
    clipped: Floats  # within FAR spreads; the same object when nothing is that far
    centre: float
    spread: float
    exact_scale: float  # A scale this small is rounding, so the fit is exact.
    is_mostly_constant: bool

    @classmethod
    def build(cls, y: Floats, root_weights: Floats | None, intercept: bool) -> Response:
        centre = float(np.partition(y, len(y) // 2)[len(y) // 2]) if intercept else 0.0
        values, rounding = y - centre, 4 * EPS * abs(centre)
        if root_weights is not None:
            values *= root_weights
            rounding *= median_size(root_weights)
        spread = median_size(values)
        is_mostly_constant = spread <= rounding / 4
        if is_mostly_constant:
            others = values[np.abs(values) > rounding / 4]
            spread = median_size(others) if len(others) else max(abs(centre), 1.0)
        reach = FAR * spread
        clipped = values if np.abs(values).max() <= reach else values.clip(-reach, reach)
        return cls(values, clipped, centre, spread, EXACT * spread + rounding, is_mostly_constant)

    def exact_unit(self, fit: Floats) -> float:
        """A fitted vector within this distance of an exact fit is the same fit."""
        return max(100 * self.exact_scale * math.sqrt(len(self.values)), 1e-12 * length(fit))

    def follows_clipped_rows(self, vectors: Floats, coordinates: Floats) -> Bools:
        """Which fits come near a clipped row, and so must be made again without the clipping."""
        if self.clipped is self.values:
            return np.zeros(len(coordinates), bool)
        fitted = coordinates @ vectors[:, self.clipped != self.values]
        return np.abs(fitted).max(axis=1) > 1e-3 * FAR * self.spread


@dataclass(frozen=True)
class Regressand:
    """A response, and the basis to fit it in."""

    basis: Basis
    response: Response

    def coefficients(self, coordinates: Floats, columns: Bools | None = None) -> Floats:
        """A fit's coefficients in the user's units, for the columns that it uses."""
        coefficients = self.basis.coefficient_map(columns) @ coordinates
        coefficients[:1] += self.response.centre
        return coefficients

    @property
    def n(self) -> int:
        return self.basis.vectors.shape[1]

    @property
    def k(self) -> int:
        """The rank of the full model."""
        return len(self.basis.vectors)


@dataclass(frozen=True)
class Problem(Regressand):
    layout: Layout  # It describes the columns that the basis kept.

    @classmethod
    def build(cls, columns: Floats, y: Floats, root_weights: Floats | None, layout: Layout) -> Problem:
        """`columns`, of shape (k, n), is overwritten."""
        basis = orthonormalise(columns, root_weights, layout.intercept, layout)
        if not basis.kept.all():
            layout = layout.keeping(basis.kept)
        return cls(basis, Response.build(y, root_weights, layout.intercept), layout)

    def columns(self, models: Bools) -> Bools:
        return models.take(self.layout.owners, axis=-1)
