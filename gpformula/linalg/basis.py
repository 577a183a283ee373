"""An orthonormal basis for a design, in which every fit is made.

Centring, scaling and orthogonalising once makes all later work blind to the columns' units, and turns each
fitted vector into r coordinates, so that distances between fits never touch the rows again.
"""

from dataclasses import dataclass

import numpy as np

from gpformula.linalg.aliases import Aliases
from gpformula.linalg.arrays import EPS, Bools, Floats, premultiply, r_factor, row_blocks
from gpformula.linalg.layout import Layout

# A column is explained by others when they leave less than this share of its length, beyond its own rounding. R's
# lm() takes 1e-7, which also discards high powers that are merely badly conditioned.
REDUNDANT = 1e-11
CLEAR = 1e-4  # Above this share for every column, the Gram matrix has digits enough, and no QR is needed.
NEGLIGIBLE_WEIGHTS = (1e-2, 1e-5, 1e-8, 1e-11)  # A relation is tried without the columns of lower weight, in turn.


@dataclass(frozen=True)
class Basis:
    """The kept columns, less `centres`, times `root_weights`, over `units`, are `loadings @ vectors`."""

    vectors: Floats  # (r, n), with orthonormal rows.
    loadings: Floats  # (k, r). Without aliases, k is r and this is lower triangular.
    centres: Floats
    units: Floats
    kept: Bools  # Which of the given columns these are.
    intercept: bool
    aliases: Aliases | None = None  # The relations among the kept columns.

    def coefficient_map(self, columns: Bools | None = None) -> Floats:
        """The matrix that takes a fit's coordinates to the coefficients of the columns that it uses.

        A column that earlier ones among them explain gets 0, where R's lm() gives NA.
        """
        chosen = slice(None) if columns is None else columns
        if columns is None and self.aliases is None:
            to_scaled = np.linalg.inv(self.loadings.T)
        else:
            columns = np.ones(len(self.loadings), bool) if columns is None else columns
            used = columns & ~self.aliases.redundant(columns) if self.aliases else columns
            span, triangle = np.linalg.qr(self.loadings[used].T)
            to_scaled = np.zeros((columns.sum(), len(self.vectors)))
            to_scaled[used[columns]] = np.linalg.solve(triangle, span.T)
        to_raw = to_scaled / self.units[chosen, None]
        if self.intercept:
            to_raw[0] -= self.centres[chosen] @ to_raw
        return to_raw


def orthonormalise(
    columns: Floats, root_weights: Floats | None, intercept: bool, layout: Layout | None = None
) -> Basis:
    """Overwrite `columns`, of shape (k, n), with an orthonormal basis of their span.

    Without a layout, a column that earlier ones explain is left out. With one, it is left out only if every model
    that has it explains it; the others stay, as aliases.
    """
    columns = np.ascontiguousarray(columns)
    centres, units = _standardise(columns, root_weights, intercept)
    gram = columns @ columns.T
    lengths = np.sqrt(gram.diagonal())
    lengths += lengths == 0
    # A difference from the centre may be all rounding: 0.1 + 0.2 is not 0.3.
    ones = lengths[0] * units[0] if intercept else 0.0
    rounding = np.abs(centres) / (units * lengths) * (16 * EPS * ones)
    units *= lengths
    try:
        loadings = np.linalg.cholesky(gram / lengths / lengths[:, None])
        if min(loadings.diagonal().tolist(), default=1) > CLEAR + sum(rounding.tolist()) / CLEAR:
            inverse = np.linalg.inv(loadings.T).T
            if np.abs(inverse).max(initial=0) < 10 / CLEAR:  # The pivots alone can hide a poor condition.
                loadings = _orthonormal(columns, loadings, inverse, lengths)
                return Basis(columns, loadings, centres, units, np.ones(len(columns), bool), intercept)
    except np.linalg.LinAlgError:
        pass

    independent, relations, factor, inverse = _relations(_triangle(columns) / lengths, rounding)
    for place, column in enumerate(np.flatnonzero(independent)):
        columns[place] = columns[column]
    columns, loadings = columns[: len(factor)], np.empty((len(independent), len(factor)))
    loadings[independent] = _orthonormal(columns, factor, inverse, lengths[independent])
    loadings[~independent] = -relations[:, independent] @ loadings[independent]
    kept = independent if layout is None else ~_always_redundant(relations, independent, layout)
    aliases = Aliases.of(relations[kept[~independent]][:, kept])
    return Basis(columns, loadings[kept], centres[kept], units[kept], kept, intercept, aliases)


def _orthonormal(columns: Floats, factor: Floats, inverse: Floats, lengths: Floats) -> Floats:
    """Make independent columns orthonormal in place, by their Gram matrix's factor, and return their loadings."""
    premultiply(inverse / lengths, columns)
    if np.abs(inverse).max(initial=0) > 30:  # One pass loses orthogonality with the condition squared.
        correction = np.linalg.cholesky(columns @ columns.T)
        premultiply(np.linalg.inv(correction.T).T, columns)
        factor = factor @ correction
    return np.ascontiguousarray(factor)


def _standardise(columns: Floats, root_weights: Floats | None, intercept: bool) -> tuple[Floats, Floats]:
    centres = np.zeros(len(columns))
    if intercept:  # any value amid the bulk will do, so a sample's median saves a pass
        sample = np.sort(columns[1:, :: 1 + columns.shape[1] // 64], axis=1)
        centres[1:] = sample[:, sample.shape[1] // 2]
        columns -= centres[:, None]
    if root_weights is not None:
        columns *= root_weights
    units = np.ones(len(columns))
    for column, squares in enumerate(np.einsum("ij,ij->i", columns, columns).tolist()):
        if not 1e-200 < squares < 1e200:
            units[column] = np.abs(columns[column]).max() or 1.0
            columns[column] /= units[column]
    return centres, units


def _triangle(columns: Floats) -> Floats:
    """R of the Householder QR, a block of rows at a time."""
    triangle: Floats = np.zeros((len(columns), len(columns)))
    for rows in row_blocks(columns.shape[1], len(columns)):
        triangle = r_factor(np.concatenate([triangle, columns[:, rows].T]))
    return triangle


def _relations(triangle: Floats, rounding: Floats) -> tuple[Bools, Floats, Floats, Floats]:
    """The columns that earlier ones do not explain; each other column's relation to those; their R; and its inverse.

    The triangle's diagonal is only a first guess, since a redundant column spoils the later ones. Each round judges
    every column against those before it that are taken to be independent, which settles at least one more.
    """
    independent, settled = np.abs(triangle.diagonal()) > REDUNDANT + rounding, 0
    while True:
        order, rank = np.argsort(~independent, kind="stable"), int(independent.sum())
        shares = r_factor(triangle[:, order])[:, np.argsort(order)]
        is_earlier = np.arange(len(order))[:, None] < np.cumsum(independent) - independent
        left = np.linalg.norm(shares * ~is_earlier, axis=0)
        factor = shares[:rank, independent]
        inverse = np.linalg.inv(factor + np.diag(left[independent] < EPS))  # A wrong guess must not overflow.
        makeup = np.zeros_like(triangle)
        makeup[:, independent] = (inverse @ (shares * is_earlier)[:rank]).T
        tolerance = REDUNDANT + rounding + np.abs(makeup) @ (rounding + 16 * EPS)
        changes = np.flatnonzero((left > tolerance)[settled:] != independent[settled:])
        if not len(changes):
            break
        independent[settled:], settled = (left > tolerance)[settled:], settled + int(changes[0]) + 1
    relations = np.eye(len(triangle))[~independent]
    for relation, column in zip(relations, np.flatnonzero(~independent), strict=True):
        relation -= _sparse(makeup[column], triangle[: column + 1], triangle[: column + 1, column], tolerance[column])
    return independent, relations, factor.T, inverse.T


def _sparse(weights: Floats, columns: Floats, total: Floats, tolerance: float) -> Floats:
    """The weights that make `total` from `columns`, with exact zeros where they are only rounding."""
    for negligible in NEGLIGIBLE_WEIGHTS:
        used = np.abs(weights) > negligible
        sparse = weights * used
        if np.abs(weights - sparse).max(initial=0) > REDUNDANT / 100:  # The others must make up for what goes.
            sparse[used] = np.linalg.lstsq(columns[:, used], total, rcond=EPS)[0]
        if np.linalg.norm(columns[:, used] @ sparse[used] - total) <= tolerance:
            return sparse
    return weights


def _always_redundant(relations: Floats, independent: Bools, layout: Layout) -> Bools:
    """The columns that their own block and its margins explain."""
    redundant = np.zeros(len(independent), bool)
    if aliases := Aliases.of(relations):
        for block in np.unique(layout.owners[~independent]):
            company = np.zeros(len(layout.widths), bool)
            company[[block, *layout.links[1, layout.links[0] == block]]] = True
            company[0] |= layout.intercept
            redundant |= aliases.redundant(company[layout.owners]) & (layout.owners == block)
    return redundant & ~independent
