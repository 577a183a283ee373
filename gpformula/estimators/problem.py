"""A regression made ready for fitting: an orthonormal basis, and a response of known spread."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpformula.estimators.groups import Groups
from gpformula.estimators.kernels import Absorbed, median_size
from gpformula.estimators.losses import NOTHING_ABSORBED
from gpformula.linalg.arrays import EPS, Bools, Floats, Ints, length
from gpformula.linalg.basis import Basis, orthonormalise
from gpformula.linalg.layout import Layout

EXACT = 1e-11  # a scale this far below the response's spread is rounding
FAR = 1e7  # spreads; a robust fit cannot tell a response this far out from one farther still
HELD = 0.5  # A yes/no response is then fitted at the scale 1/2, the largest standard deviation that it can have.
FEW_VALUES = 12  # Ratings and small counts have no more.


@dataclass(frozen=True)
class Sample:
    """Columns and a response as they were given. Nothing changes these arrays."""

    columns: Floats  # (k, n)
    y: Floats
    root_weights: Floats | None
    intercept: bool  # The first column is all ones.
    levels: Ints | None = None  # Each row's level of an absorbed factor, which then stands in for the intercept.
    held_scale: float = 0.0  # If a fit's own scale collapses, it takes at least this one.

    def on_rows(self, rows: Ints) -> Sample:
        root_weights = None if self.root_weights is None else self.root_weights[rows]
        levels = None if self.levels is None else self.levels[rows]
        is_all = len(rows) == len(self.y) and (rows == np.arange(len(rows))).all()  # A plain copy is much quicker.
        columns = self.columns.copy() if is_all else self.columns.take(rows, axis=1)
        return Sample(columns, self.y[rows], root_weights, self.intercept, levels, self.held_scale)

    def response(self) -> Response:
        response = Response.build(self.y, self.root_weights, self.intercept or self.levels is not None)
        return replace(response, held_scale=self.held_scale) if self.held_scale > response.held_scale else response

    def absorb(self) -> Groups | None:
        """The columns are overwritten."""
        return None if self.levels is None else Groups.absorb(self.columns, self.levels, self.root_weights)

    def of_columns(self, chosen: Bools) -> Sample:
        return replace(self, columns=self.columns[chosen])


@dataclass(frozen=True)
class Response:
    """The response less `centre`, times the root weights."""

    values: Floats
    clipped: Floats  # within FAR spreads; the same object when nothing is that far
    centre: float
    spread: float
    exact_scale: float  # A scale this small is rounding, so the fit is exact.
    held_scale: float  # If the responses are tied or coarse, the MAD can collapse, and this is the scale then. Else 0.
    is_tied: bool  # Half of them are equal.

    @classmethod
    def build(cls, y: Floats, root_weights: Floats | None, intercept: bool) -> Response:
        ordered = np.partition(y, len(y) // 2)
        upper, lower = float(ordered[len(y) // 2]), float(ordered[: max(len(y) // 2, 1)].max())
        centre = upper if intercept else 0.0
        values, rounding = y - centre, 4 * EPS * abs(centre)
        if root_weights is not None:
            values *= root_weights
            rounding *= median_size(root_weights)
        tied_scale = max(_tied_scale(y, root_weights, middle) for middle in {lower, upper})
        spread = median_size(values)
        if spread <= rounding / 4:
            spread = tied_scale / HELD or max(abs(centre), 1.0)
        exact_scale, held_scale = EXACT * spread + rounding, tied_scale or _coarse_scale(y, root_weights)
        return cls(values, _clipped(values, spread), centre, spread, exact_scale, held_scale, tied_scale > 0)

    def with_values(self, values: Floats) -> Response:
        """Other values, such as those of some rows, with the same centre and scales."""
        return replace(self, values=values, clipped=_clipped(values, self.spread))

    def exact_unit(self, fit: Floats) -> float:
        """A fitted vector within this distance of an exact fit is the same fit."""
        return max(100 * self.exact_scale * math.sqrt(len(self.values)), 1e-12 * length(fit))

    def follows_clipped_rows(self, vectors: Floats, coordinates: Floats) -> Bools:
        """Which fits come near a clipped row, and so must be made again without the clipping."""
        if self.clipped is self.values:
            return np.zeros(len(coordinates), bool)
        fitted = coordinates @ vectors[:, self.clipped != self.values]
        return np.abs(fitted).max(axis=1) > 1e-3 * FAR * self.spread


def _clipped(values: Floats, spread: float) -> Floats:
    reach = FAR * spread
    return values if np.abs(values).max() <= reach else values.clip(-reach, reach)


def _coarse_scale(y: Floats, root_weights: Floats | None) -> float:
    """If the responses take a few values many times each, a share of the usual step between those."""
    if len(set(y[: 4 * FEW_VALUES].tolist())) > FEW_VALUES:
        return 0.0
    values = np.unique(y)
    if not 1 < len(values) <= min(FEW_VALUES, len(y) / 3):
        return 0.0
    return HELD * median_size(np.diff(values)) * (1.0 if root_weights is None else median_size(root_weights))


def _tied_scale(y: Floats, root_weights: Floats | None, middle: float) -> float:
    """If at least half the responses equal `middle`, a share of the others' median distance from it."""
    gaps = y - middle
    differs = np.abs(gaps) > EPS * abs(middle)
    if not 0 < np.count_nonzero(differs) <= len(y) / 2:
        return 0.0
    return HELD * median_size((gaps if root_weights is None else gaps * root_weights)[differs])


@dataclass(frozen=True)
class Regressand:
    """A response, and the basis to fit it in."""

    basis: Basis
    response: Response
    groups: Groups | None = field(default=None, kw_only=True)

    @staticmethod
    def of(sample: Sample, response: Response | None = None) -> Regressand:
        """The sample's columns are overwritten, so it must be a copy, as `on_rows` and `of_columns` make."""
        groups = sample.absorb()
        basis = orthonormalise(sample.columns, sample.root_weights, sample.intercept)
        return Regressand(basis, response or sample.response(), groups=groups)

    def coefficients(self, coordinates: Floats, columns: Bools | None = None) -> Floats:
        """A fit's coefficients in the user's units, for the columns that it uses."""
        coefficients = self.basis.coefficient_map(columns) @ coordinates
        coefficients[: int(self.basis.intercept)] += self.response.centre
        return coefficients

    @cached_property
    def leverages(self) -> Floats:
        own = np.einsum("ij,ij->j", self.basis.vectors, self.basis.vectors)
        return own + self.groups.entries**2 if self.groups else own

    def absorbed(self) -> Absorbed:
        """For the kernel, with the effects of least squares."""
        groups = self.groups
        return (
            Absorbed(groups.codes, groups.entries, groups.coordinates(self.response.values))
            if groups
            else NOTHING_ABSORBED
        )

    def fitted(self, coordinates: Floats, effects: Floats) -> Floats:
        own = coordinates @ self.basis.vectors
        return own + effects[self.groups.codes] * self.groups.entries if self.groups else own

    @property
    def n_absorbed(self) -> int:
        return len(self.groups.levels) if self.groups else 0

    @property
    def p(self) -> int:
        """The rank of the model, absorbed levels included."""
        return self.k + self.n_absorbed

    @property
    def n(self) -> int:
        return self.basis.vectors.shape[1]

    @property
    def k(self) -> int:
        """The number of vectors in the basis."""
        return len(self.basis.vectors)


@dataclass(frozen=True)
class Problem(Regressand):
    layout: Layout  # It describes the columns that the basis kept.
    root_weights: Floats | None = None

    @classmethod
    def build(cls, sample: Sample, response: Response, layout: Layout) -> Problem:
        """The sample's columns are overwritten."""
        groups = sample.absorb()
        basis = orthonormalise(sample.columns, sample.root_weights, layout.intercept, layout)
        if not basis.kept.all():
            layout = layout.keeping(basis.kept)
        return cls(basis, response, layout.with_aliases(basis.aliases), sample.root_weights, groups=groups)

    def columns(self, models: Bools) -> Bools:
        return models.take(self.layout.owners, axis=-1)
