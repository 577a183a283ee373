"""The least-squares problem that bounds a criterion, once some blocks are decided.

The kernel needs independent columns, and aliased ones are not. So the columns that are linked by relations go
into a pool: one more block, whose columns are a basis of their joint span, and which their own blocks need. Every
true model lies inside a model of this problem, so its bounds hold. Unrelated relations make separate pools, and a
pool that is plainly useless is fixed out like any block.

Often each holder of a pool spans all of it, as when factors share a level. Then the pool is just a shared block.
Otherwise the kernel hands a node back when a holder enters, and the problem is built afresh with a smaller pool,
or none. Columns that are nearly aliased are pooled too, since their Gram matrix would have no digits left.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpformula.linalg.arrays import EPS, Bools, Floats, Ints, r_factor
from gpformula.search.kernels import FREE, IN, Blocks, Pools, Scratch, Status
from gpformula.search.space import Space, orthonormal_rows, tied_blocks

LEAST_ERROR = 1e-11  # The relative rounding of a long chain of eliminations, however good the columns are.
ILL_CONDITIONED = 1e10  # Above this sum of variance inflation factors, rounding would blunt the bounds.
INFLATED = 1e5  # A column with a larger factor then takes part in the near alias.
RELATED = 0.1  # Two such columns go in one pool if their coefficients have a larger correlation.
HOPELESS_ERROR = 0.2
CLEARLY_INDEPENDENT = 1e-6  # A singular value of unit columns that rounding cannot explain.


@dataclass(frozen=True)
class Bound:
    """A model's ss is at least `ss` + the least (x - beta)' gram (x - beta) over x that are zero outside it."""

    gram: Floats
    inverse: Floats
    beta: Floats
    ss: float
    error: float  # The rounding of a sum of squares, relative to its size.
    noise: float  # The rounding of its root, in absolute terms.
    status: Status  # Of the layout's blocks, and then of the pools.
    blocks: Blocks  # Only the free ones have columns.
    pools: Pools
    fixed_rank: int  # The p of the blocks that are in.

    @classmethod
    def build(cls, space: Space, status: Status) -> Bound:
        """`status` has FREE, IN or OUT for each of the layout's blocks, and respects what is tied to each."""
        if space.aliases is None and not np.count_nonzero(status[space.layout.n_forced :]):
            widths = space.blocks.widths
            part = _Part(space.columns, space.target, 0.0, space.forced_rank, space.reach)
            bound = cls._of(part, space.columns, status, space.blocks, _no_pools(len(widths))._replace(sizes=widths))
            if bound.is_well_conditioned:
                return bound
        part, owners, is_spare, relations = _project(space, status)
        pool_of = _components(relations != 0)
        bound, group_of = cls._pooled(space, status, part, owners, is_spare, pool_of)
        if not bound.is_well_conditioned:
            sizes = np.sqrt(bound.inverse.diagonal())
            inflated = np.flatnonzero(sizes**2 > INFLATED)
            related = np.abs(bound.inverse[np.ix_(inflated, inflated)]) > RELATED * np.outer(*2 * [sizes[inflated]])
            groups = np.repeat(np.arange(len(bound.status)), bound.blocks.widths)[inflated]
            pool_of = _components(np.concatenate([relations != 0, related @ (groups[:, None] == group_of)]))
            bound = cls._pooled(space, status, part, owners, is_spare, pool_of)[0]
        if bound.error > HOPELESS_ERROR:  # Only the penalty can then prune.
            return cls._of(part._replace(target=0 * part.target), np.eye(len(bound.beta)), *bound._arrangement)
        return bound

    @property
    def is_well_conditioned(self) -> bool:
        return self.error < 16 * EPS * ILL_CONDITIONED

    @property
    def _arrangement(self) -> tuple[Status, Blocks, Pools]:
        return self.status, self.blocks, self.pools

    @classmethod
    def _of(cls, part: _Part, columns: Floats, status: Status, blocks: Blocks, pools: Pools) -> Bound:
        undo = np.linalg.inv(columns.T)
        inverse = undo @ undo.T
        condition = float(inverse.trace())
        error, noise = LEAST_ERROR + 16 * EPS * condition, 16 * EPS * part.reach * math.sqrt(1 + condition)
        gram, beta = columns @ columns.T, undo @ part.target
        return cls(gram, inverse, beta, part.ss, error, noise, status, blocks, pools, part.rank)

    @classmethod
    def _pooled(
        cls, space: Space, status: Status, part: _Part, owners: Ints, is_spare: Bools, pool_of: Ints
    ) -> tuple[Bound, Ints]:
        """The problem with these pools, and the block that each of the part's columns went to."""
        n_blocks, n_pools = len(status), int(pool_of.max(initial=-1)) + 1
        group_of = np.where(pool_of < 0, owners, n_blocks + pool_of)
        widths = np.bincount(group_of[~is_spare], minlength=n_blocks + n_pools)
        starts, least = np.cumsum(widths) - widths, 1.0
        columns = part.columns[~is_spare][np.argsort(group_of[~is_spare], kind="stable")]
        for width in set(widths[widths > 1].tolist()):
            own = starts[widths == width, None] + np.arange(width)
            columns[own], left = orthonormal_rows(columns[own])
            least = min(least, left)

        needs, clashes = np.zeros((2, len(widths), len(widths)), bool)
        needs[:n_blocks, :n_blocks], clashes[:n_blocks, :n_blocks] = space.blocks.needs, space.blocks.clashes
        sizes, payers, is_pool = widths.copy(), np.full(len(widths), -1), np.zeros(len(widths), bool)
        seats: list[tuple[int, int, Floats]] = []
        for pool in range(n_blocks, len(widths)):
            mine = np.flatnonzero(group_of == pool)
            members = part.columns[mine] @ columns[starts[pool] : starts[pool] + widths[pool]].T
            holders = np.unique(owners[mine])
            shares = [members[owners[mine] == holder] for holder in holders]
            needs[:n_blocks, pool] = space.blocks.needs[:, holders].any(axis=1)
            needs[holders, pool] = True
            sizes[pool] = min(1 if len(rows) == 1 else _clear_rank(rows) for rows in shares)
            if sizes[pool] < widths[pool] or not widths[holders].all():
                is_pool[pool] = True
                payers[holders[(widths[holders] == 0) & space.blocks.is_term[holders]]] = pool
                seats += [(pool, holder, rows) for holder, rows in zip(holders, shares, strict=True)]
        is_term, is_shared = np.zeros(len(widths), bool), np.ones(len(widths), bool)
        is_term[:n_blocks], is_shared[:n_blocks] = space.blocks.is_term, space.blocks.is_shared
        blocks = tied_blocks(widths, is_term, is_shared, is_pool, needs, clashes)
        status = np.concatenate([status, np.full(n_pools, FREE, np.int8)])
        part = part._replace(reach=part.reach + space.reach / least)
        return cls._of(part, columns, status, blocks, _seated(seats, sizes, payers)), group_of


class _Part(NamedTuple):
    """The free blocks' columns, of length 1, in coordinates of what they add to the blocks that are in."""

    columns: Floats
    target: Floats
    ss: float  # What no free column can explain.
    rank: int  # Of the blocks that are in.
    reach: float  # As `Space.reach`.


def _project(space: Space, status: Status) -> tuple[_Part, Ints, Bools, Floats]:
    """The part; each of its columns' block; which of them the others explain; and the relations among them."""
    held, free = status[space.owners] == IN, status[space.owners] == FREE
    is_spare = np.zeros(len(free), bool)
    relations: Floats = np.empty((0, len(free)))
    if space.aliases:
        redundant, relations = space.aliases.among(free, held)
        adds_nothing = np.count_nonzero(relations, axis=1) == 1
        is_spare[redundant], free[redundant[adds_nothing]] = True, False
        held, relations = held & ~space.aliases.redundant(held), relations[~adds_nothing]
    order = np.concatenate([np.flatnonzero(which) for which in (held, free & ~is_spare, free & is_spare)])
    triangle = r_factor(np.concatenate([space.columns[order], space.target[None]]).T)
    first, end = int(held.sum()), int((held | (free & ~is_spare)).sum())
    columns = triangle[first:end, first:-1].T
    lengths = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    least = min(np.abs(triangle.diagonal()[:first]).min(initial=1.0), lengths.min(initial=1.0))
    target, rest, order = triangle[first:end, -1], triangle[end:, -1], order[first:]
    part = _Part(columns / lengths[:, None], target, float(rest @ rest), space.forced_rank + first, space.reach / least)
    return part, space.owners[order], is_spare[order], relations[:, order]


def _components(links: Bools) -> Ints:
    """Number the sets of columns that rows of `links` join. A column in no row gets -1."""
    labels = np.full(links.shape[1], -1)
    for number, row in enumerate(links):
        joined = labels[row]
        labels[row] = number
        for other in set(joined[joined >= 0].tolist()):
            labels[labels == other] = number
    labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
    return labels


def _clear_rank(rows: Floats) -> int:
    return int((np.linalg.svd(rows, compute_uv=False) > CLEARLY_INDEPENDENT).sum())


def _seated(seats: list[tuple[int, int, Floats]], sizes: Ints, payers: Ints) -> Pools:
    """The kernel's arrays, from each seat's pool, holder and columns."""
    first_rows = np.cumsum([0] + [len(rows) for _, _, rows in seats])
    members = np.zeros((first_rows[-1], max((rows.shape[1] for _, _, rows in seats), default=0)))
    for start, (_, _, rows) in zip(first_rows, seats, strict=False):
        members[start : start + len(rows), : rows.shape[1]] = rows
    pools, holders = np.array([seat[:2] for seat in seats], np.intp).reshape(-1, 2).T.copy()
    return Pools(pools.searchsorted(np.arange(len(sizes) + 1)), holders, first_rows, members, sizes, payers)


@lru_cache(maxsize=16)
def _no_pools(n_blocks: int) -> Pools:
    return _seated([], np.zeros(n_blocks, np.intp), np.full(n_blocks, -1))


def new_scratch(blocks: Blocks, n_columns: int) -> Scratch:
    size = max(n_columns, len(blocks.widths)) + 2
    whole, real = np.empty((4, size), np.intp), np.empty((5, size))
    matrix = np.empty((n_columns + 2, size))
    return Scratch(whole[0], whole[1], real[0], real[1], real[2], real[3], whole[2], whole[3], real[4], matrix)
