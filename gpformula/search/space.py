"""The columns that the search chooses among, with the forced ones projected out.

Only a model's span matters, so a block's columns may be replaced by others that give every allowed model the same
span. Two such changes tighten the bounds:

- A block's margins come with it, so they are taken out of it. That removes most of its correlation with them.
- A factor that shares one level with another may have all its columns in that relation. The shared direction is
  made a column of its own, which leaves the others free of aliases.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpformula.linalg.aliases import Aliases
from gpformula.linalg.arrays import Bools, Floats, Ints, length
from gpformula.linalg.layout import Layout
from gpformula.search.kernels import Blocks


@dataclass(frozen=True)
class Space:
    layout: Layout
    columns: Floats  # One a row. Each has length 1, or 0 if the forced columns explain it.
    target: Floats
    owners: Ints  # Each column's block.
    aliases: Aliases | None
    blocks: Blocks  # All the layout's blocks. The forced ones have no columns here.
    forced_rank: int
    reach: float  # The target's length over the least share of a column that was kept. Rounding scales with it.

    @classmethod
    def build(cls, loadings: Floats, target: Floats, layout: Layout) -> Space:
        first = int(layout.starts[layout.n_forced])
        rank, aliases = first, None
        if layout.aliases:
            is_forced = np.arange(len(loadings)) < first
            rank -= int(layout.aliases.redundant(is_forced).sum())
            relations = layout.aliases.among(~is_forced, is_forced)[1][:, first:]
        # The loadings are triangular with forced columns first, so this corner has those projected out.
        columns, owners = loadings[first:, rank:].copy(), layout.owners[first:]
        if layout.aliases:
            for block in np.flatnonzero(np.bincount(owners[relations.any(axis=0)]) > 1):
                own = slice(layout.starts[block] - first, layout.starts[block + 1] - first)
                _isolate_aliases(columns[own], relations[:, own])
            columns[relations[np.count_nonzero(relations, axis=1) == 1].any(axis=0)] = 0.0
            aliases = Aliases.of(relations)
        lengths = np.sqrt(np.einsum("ij,ij->i", columns, columns))
        columns /= np.maximum(lengths, 1e-300)[:, None]

        widths, least = layout.widths.copy(), 1.0
        widths[: layout.n_forced] = 0
        if layout.has_margins or len(columns) > len(widths) - layout.n_forced:
            least = _take_out_margins(columns, owners, aliases, layout)
        none = np.zeros(len(widths), bool)
        if layout.has_margins or layout.rules:
            blocks = tied_blocks(widths, layout.is_candidate, layout.is_shared, none, layout.needs, layout.clashes)
        else:
            blocks = Blocks(widths, layout.is_candidate, none, none, none, layout.needs, layout.needs)
        return cls(layout, columns, target[rank:], owners, aliases, blocks, rank, length(target) / least)


def tied_blocks(widths: Ints, is_term: Bools, is_shared: Bools, is_pool: Bools, needs: Bools, clashes: Bools) -> Blocks:
    return Blocks(widths, is_term, is_shared, is_pool, np.any(needs | needs.T | clashes, axis=0), needs, clashes)


def orthonormal_rows(rows: Floats) -> tuple[Floats, float]:
    """An orthonormal basis whose first vectors span the first rows, and the least length that a row adds.

    Given a stack of matrices, it treats each.
    """
    basis, triangle = np.linalg.qr(rows.mT)
    return basis.mT, float(np.abs(np.linalg.diagonal(triangle)).min(initial=1.0))


def _isolate_aliases(columns: Floats, relations: Floats) -> None:
    """Recombine one block's columns so that as few as possible are in relations. Changes both in place."""
    across = Aliases(np.arange(len(relations)), np.ascontiguousarray(relations.T))
    leading, weights = across.among(np.ones(len(relations), bool))
    directions, count = relations[leading], len(leading)
    others = np.linalg.qr(directions.T, mode="complete")[0].T[count:]
    columns[:] = np.concatenate([directions, others]) @ columns
    relations[:, :count], relations[:, count:] = weights.T / weights[np.arange(count), leading], 0.0


def _take_out_margins(columns: Floats, owners: Ints, aliases: Aliases | None, layout: Layout) -> float:
    """Make each block's unaliased columns orthonormal, and orthogonal to those that always come with them.

    Returns the least share of a column that was left.
    """
    is_aliased, least = np.zeros(len(columns), bool), 1.0
    if aliases:
        is_aliased[aliases.columns] = True
    for block in np.flatnonzero(layout.margins[:, layout.n_forced :].any(axis=1) | (layout.widths > 1)):
        own = (owners == block) & ~is_aliased
        if own.any():
            company = layout.margins[block, owners] | ((owners == block) & is_aliased)
            company &= ~aliases.redundant(company) if aliases else True
            basis, left = orthonormal_rows(np.concatenate([columns[company], columns[own]]))
            columns[own], least = basis[company.sum() :], min(least, left)
    return least
