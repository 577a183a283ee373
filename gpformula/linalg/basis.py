"""An orthonormal basis for a design, in which every fit is made.

Centring, scaling and orthogonalising once makes all later work blind to the columns' units, and turns each
fitted vector into k coordinates, so that distances between fits never touch the rows again.
"""

from dataclasses import dataclass

import numpy as np

from gpformula.errors import CollinearTerms, listing
from gpformula.linalg.arrays import EPS, Bools, Floats, Ints, row_blocks
from gpformula.linalg.layout import Layout

COLLINEAR = 1e-7  # as R's lm(): the share of a column's length that the earlier columns leave
REDUNDANT = 1e-11  # stricter, as a column that its own margins explain is left out without an error


@dataclass(frozen=True)
class Basis:
    """The kept columns, less `centres`, times `root_weights`, over `units`, are `loadings @ vectors`."""

    vectors: Floats  # (k, n), orthonormal rows
    loadings: Floats  # (k, k), lower triangular
    centres: Floats
    units: Floats
    kept: Bools  # which of the given columns these are
    intercept: bool

    def coefficient_map(self, columns: Bools | None = None) -> Floats:
        """The matrix that takes a fit's coordinates to the coefficients of the columns that it uses."""
        chosen = slice(None) if columns is None else columns
        if columns is None:
            to_scaled = np.linalg.inv(self.loadings.T)
        else:
            span, triangle = np.linalg.qr(self.loadings[columns].T)
            to_scaled = np.linalg.solve(triangle, span.T)
        to_raw = to_scaled / self.units[chosen, None]
        if self.intercept:
            to_raw[0] -= self.centres[chosen] @ to_raw
        return to_raw


def orthonormalise(
    columns: Floats, root_weights: Floats | None, intercept: bool, layout: Layout | None = None
) -> Basis:
    """Overwrite `columns`, of shape (k, n), with an orthonormal basis of their span.

    Redundant columns are left out. Given a layout, a column that is redundant only in some models is an
    error, since p would then depend on its company.
    """
    columns = np.ascontiguousarray(columns)
    centres, units = _standardise(columns, root_weights, intercept)
    gram = columns @ columns.T
    lengths = np.sqrt(gram.diagonal())
    lengths += lengths == 0
    # A difference from the centre may be all rounding: 0.1 + 0.2 is not 0.3.
    ones = lengths[0] * units[0] if intercept else 0.0
    rounding = np.abs(centres) / (units * lengths) * (16 * EPS * ones)
    kept = np.ones(len(columns), bool)
    try:
        loadings = np.linalg.cholesky(gram / lengths / lengths[:, None])
        comfortable = min(loadings.diagonal().tolist(), default=1) > 1e-4 + 1e4 * sum(rounding.tolist())
    except np.linalg.LinAlgError:
        comfortable = False
    if not comfortable:
        triangle = _triangle(columns) / lengths
        kept = _independent_columns(triangle, rounding, layout)
        for place, column in enumerate(np.flatnonzero(kept)):
            columns[place] = columns[column]
        columns, centres, units, lengths = columns[: kept.sum()], centres[kept], units[kept], lengths[kept]
        loadings = _r_factor(triangle[:, kept]).T
    inverse = np.linalg.inv(loadings.T).T
    _premultiply(inverse / lengths, columns)
    if np.abs(inverse).max(initial=0) > 30:  # one pass loses orthogonality with the condition squared
        correction = np.linalg.cholesky(columns @ columns.T)
        _premultiply(np.linalg.inv(correction.T).T, columns)
        loadings = loadings @ correction
    return Basis(columns, np.ascontiguousarray(loadings), centres, units * lengths, kept, intercept)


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


def _premultiply(matrix: Floats, columns: Floats) -> None:
    for rows in row_blocks(columns.shape[1], len(columns)):
        columns[:, rows] = matrix @ columns[:, rows]


def _r_factor(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _triangle(columns: Floats) -> Floats:
    """R of the Householder QR, a block of rows at a time."""
    triangle: Floats = np.zeros((len(columns), len(columns)))
    for rows in row_blocks(columns.shape[1], len(columns)):
        triangle = _r_factor(np.concatenate([triangle, columns[:, rows].T]))
    return triangle


def _independent_columns(triangle: Floats, rounding: Floats, layout: Layout | None) -> Bools:
    kept = np.zeros(len(triangle), bool)
    span = np.zeros_like(triangle)
    inverse = np.zeros_like(triangle)  # span = inverse @ (the kept columns)
    for column, vector in enumerate(triangle.T):
        shares = span[:column] @ vector
        rest = vector - shares @ span[:column]
        rest -= (span[:column] @ rest) @ span[:column]
        left = np.linalg.norm(rest)
        makeup = shares @ inverse[:column]
        noise = rounding[column] + np.abs(makeup) @ (rounding + 16 * EPS)
        if left <= noise + (REDUNDANT if layout is None else COLLINEAR):
            if layout is None:
                continue
            own = _left_by_margins(triangle, column, kept, layout)
            if own <= noise + REDUNDANT:
                continue
            if left <= noise + COLLINEAR * own:
                raise _collinear(layout, column, np.flatnonzero(np.abs(makeup) > 1e-6 * own))
        kept[column] = True
        span[column] = rest / left
        inverse[column] = -makeup / left
        inverse[column, column] = 1 / left
    return kept


def _left_by_margins(triangle: Floats, column: int, kept: Bools, layout: Layout) -> float:
    """What the columns that always accompany this one leave of it."""
    block = layout.owners[column]
    company = layout.needs[block].copy()
    company[block] = True
    company[0] |= layout.intercept
    chosen = np.r_[np.flatnonzero(company[layout.owners] & kept), column]
    return abs(float(_r_factor(triangle[:, chosen])[-1, -1]))


def _collinear(layout: Layout, column: int, partners: Ints) -> CollinearTerms:
    block = layout.owners[column]
    others = [layout.names[other] for other in np.unique(layout.owners[partners]) if other != block]
    others = [name for name in others if name != "Intercept"] or others
    subject = "is" if layout.widths[block] == 1 else "has a column that is"
    return CollinearTerms(
        f"The term {layout.names[block]} {subject} exactly collinear with {listing(others, 10)}, so no "
        "criterion can tell them apart. Drop one of these terms from the formula; if they hold factors "
        "with rare levels, merging levels also helps."
    )
