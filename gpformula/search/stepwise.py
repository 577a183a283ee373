"""Stepwise least squares on blocks of columns, for designs too wide for the exact search.

It minimises n log(RSS / (n - p)) plus the blocks' prices. Blocks are first added well past the point where that
stops falling, since real terms can each look weak until the others are in. They are then dropped one at a time, and
the best model on the way down is kept. The sweep operator makes both moves, and gives every column's gain or loss.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gpformula.linalg.arrays import Bools, Floats, IntMatrix, Ints, IntVector, Mask, Matrix, Vector
from gpformula.linalg.jit import bare_kernel, inner

SPENT = 1e-5  # A column with this share of its sum of squares left is explained, to single precision.
LOOK_AHEAD = 8  # The path goes this many columns beyond twice its best model so far.


@dataclass(frozen=True)
class Menu:
    """Some blocks to choose from. A block's columns are adjacent, and about orthonormal."""

    widths: Ints
    prices: Floats
    ties: Ints  # (2, ties): a model with block ties[0] holds block ties[1]. They are transitive.
    required: Bools
    by_count: Floats  # What a model of so many blocks really pays, beyond its blocks' prices.

    @cached_property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.widths)), self.widths)

    def by_block(self, values: Floats) -> Floats:
        is_plain = len(values) == len(self.widths)
        return values if is_plain else np.bincount(self.owners, values, len(self.widths)).astype(float)

    def with_needs(self, values: Floats, held: Bools) -> Floats:
        """Each block's value, plus those of the blocks that it would bring in."""
        if not self.ties.size:
            return values
        return values + np.bincount(self.ties[0], (values * ~held)[self.ties[1]], len(values))

    def price(self, model: Bools) -> float:
        return float(self.prices @ model + self.by_count[np.count_nonzero(model)])

    def closed(self, blocks: Bools) -> Bools:
        blocks = blocks | self.required
        blocks[self.ties[1, blocks[self.ties[0]]]] = True
        return blocks

    def of(self, blocks: Bools) -> Self:
        """The menu of a closed set of blocks."""
        ties = (np.cumsum(blocks) - 1)[self.ties[:, blocks[self.ties[0]]]]
        return type(self)(self.widths[blocks], self.prices[blocks], ties, self.required[blocks], self.by_count)


class _Path(NamedTuple):
    """A model that moves by whole blocks."""

    swept: Matrix  # The Gram matrix, bordered by the response, and swept on the columns that are in.
    least: Vector  # A column with less than this left adds nothing.
    is_in: Mask  # By column.
    held: Mask  # By block.
    starts: IntVector
    prices: Vector
    ties: IntMatrix
    required: Mask
    by_count: Vector
    totals: Matrix  # Scratch: each block's gain, price and width, alone and with what it would bring in.


@inner
def _toggle(path: _Path, block: int) -> None:
    swept, enters = path.swept, not path.held[block]
    path.held[block] = enters
    for j in range(path.starts[block], path.starts[block + 1]):
        if swept[j, j] > path.least[j] if enters else path.is_in[j]:
            path.is_in[j], inverse = enters, 1.0 / swept[j, j]
            pivot = swept[j]
            for i in range(len(swept)):
                factor, row = pivot[i] * inverse, swept[i]
                for other in range(len(swept) if i != j else 0):
                    row[other] -= factor * pivot[other]
            for i in range(len(swept)):
                swept[i, j] = swept[j, i] = swept[j, i] * (inverse if enters else -inverse)
            swept[j, j] = -inverse


@inner
def _value(path: _Path, n: int) -> tuple[float, int]:
    """The model's value, and its number of columns."""
    p = count = 0
    price, last = 0.0, len(path.swept) - 1
    for block in range(len(path.held)):
        count, price = count + path.held[block], price + path.held[block] * path.prices[block]
    for j in range(last):
        p += path.is_in[j]
    rss = max(path.swept[last, last], path.least[last])
    return (n * math.log(rss / (n - p)) + price + path.by_count[count] if p < n else math.inf), p


@inner
def _tally(path: _Path) -> None:
    """Fill in `totals`. A block that is in has the loss from dropping it, which is infinite if another needs it."""
    swept, totals, last = path.swept, path.totals, len(path.swept) - 1
    for block in range(len(path.held)):
        change = 0.0
        for j in range(path.starts[block], path.starts[block + 1]):
            if path.is_in[j] or (not path.held[block] and swept[j, j] > path.least[j]):
                change += swept[last, j] * swept[last, j] / abs(swept[j, j])
        totals[block, 0] = totals[block, 3] = math.inf if path.required[block] else change
        totals[block, 1] = totals[block, 4] = path.prices[block]
        totals[block, 2] = totals[block, 5] = path.starts[block + 1] - path.starts[block]
    for tie in range(path.ties.shape[1]):
        block, needed = path.ties[0, tie], path.ties[1, tie]
        if path.held[block]:
            totals[needed, 3] = math.inf
        elif not path.held[needed]:
            for field in range(3):
                totals[block, 3 + field] += totals[needed, field]


@inner
def _grow(path: _Path, n: int, most: int) -> None:
    """Add the block that gains most for its price, again and again."""
    best, best_size, totals = math.inf, 0, path.totals
    while True:
        value, p = _value(path, n)
        if value < best:
            best, best_size = value, p
        _tally(path)
        chosen, merit = -1, path.least[len(path.least) - 1]
        for block in range(len(path.held)):
            if not path.held[block] and p + totals[block, 5] <= most and totals[block, 3] > merit * totals[block, 4]:
                chosen, merit = block, totals[block, 3] / totals[block, 4]
        if chosen < 0 or p > 2 * best_size + LOOK_AHEAD:
            return
        for tie in range(path.ties.shape[1]):
            if path.ties[0, tie] == chosen and not path.held[path.ties[1, tie]]:
                _toggle(path, path.ties[1, tie])
        _toggle(path, chosen)


@bare_kernel
def _add_then_drop(path: _Path, model: Mask, n: int, most: int) -> None:
    """`model` is the start, and gets the best model on the way down."""
    for block in range(len(model)):
        if model[block]:
            _toggle(path, block)
    _grow(path, n, most)
    best = math.inf
    while True:
        value, _ = _value(path, n)
        if value <= best:
            best = value
            for block in range(len(model)):
                model[block] = path.held[block]
        _tally(path)
        chosen, loss = -1, math.inf
        for block in range(len(model)):
            if path.held[block] and path.totals[block, 3] < loss * path.prices[block]:
                chosen, loss = block, path.totals[block, 3] / path.prices[block]
        if chosen < 0:
            return
        _toggle(path, chosen)


def add_then_drop(columns: Floats, menu: Menu, start: Bools, n: int, most: int) -> Bools:
    """The last of the columns is the response. `n` rows count, and a model has at most `most` columns on the way."""
    swept, model, count = columns @ columns.T, start.copy(), len(start)
    least = SPENT * swept.diagonal() + 1e-300
    least[-1] *= SPENT  # This much of the response is the columns' rounding.
    blocks = (
        np.r_[0, np.cumsum(menu.widths)],
        menu.prices,
        np.ascontiguousarray(menu.ties),
        menu.required,
        menu.by_count,
    )
    path = _Path(swept, least, np.zeros(len(swept), bool), np.zeros(count, bool), *blocks, np.empty((count, 6)))
    _add_then_drop(path, model, n, most)
    return model
