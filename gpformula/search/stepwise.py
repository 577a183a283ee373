"""Stepwise least squares on blocks of columns, for designs too wide for the exact search.

It minimises n log(RSS / (n - p)) plus the blocks' prices. Blocks are first added well past the point where that
stops falling, since real terms can each look weak until the others are in. They are then dropped one at a time, and
the best model on the way down is kept.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpformula.linalg.arrays import Bools, Floats, Ints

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

    def cheapest_drop(self, model: Bools, losses: Any) -> int | None:
        """Of the blocks that the model can do without, the one that loses least for its price."""
        ratios = np.where(model & ~self.required, losses / self.prices, np.inf)
        if self.ties.size:
            ratios[self.ties[1, model[self.ties[0]]]] = np.inf
        return block if ratios[block := int(ratios.argmin())] < np.inf else None

    def of(self, blocks: Bools) -> Menu:
        """The menu of a closed set of blocks."""
        ties = (np.cumsum(blocks) - 1)[self.ties[:, blocks[self.ties[0]]]]
        return Menu(self.widths[blocks], self.prices[blocks], ties, self.required[blocks], self.by_count)


class Choice(NamedTuple):
    value: float
    model: Bools


def penalised(n: float, rss: float, p: int, price: float) -> float:
    return n * math.log(max(rss, 1e-300) / (n - p)) + price if p < n - 0.5 else math.inf


class _Path:
    """A model that grows by whole blocks, with the Cholesky factor of its columns."""

    def __init__(self, columns: Floats, y: Floats, menu: Menu, n: float) -> None:
        self.menu, self.n, self.gram = menu, n, columns @ columns.T
        self.cross, self.total = columns @ y, float(y @ y)
        self.scores, self.left, self.rss = self.cross.copy(), self.gram.diagonal().copy(), self.total
        self.least = SPENT * self.left + 1e-300
        self.factor = np.empty((min(columns.shape), len(columns)))
        self.held, self.entered = np.zeros(len(menu.widths), bool), list[int]()
        self.starts = np.r_[0, np.cumsum(menu.widths)].tolist()

    def add(self, blocks: Ints) -> None:
        for block in blocks.tolist():
            self.held[block] = True
            for column in range(self.starts[block], self.starts[block + 1]):
                if self.left[column] > self.least[column] and (p := len(self.entered)) < len(self.factor):
                    root = math.sqrt(self.left[column])
                    row = self.factor[p] = (self.gram[column] - self.factor[:p, column] @ self.factor[:p]) / root
                    effect = self.scores[column] / root
                    self.scores -= effect * row
                    self.left -= row * row
                    self.rss -= effect * effect
                    self.entered.append(column)

    def value(self, rss: float, p: int, price: float) -> float:
        return penalised(self.n, max(rss, 1e-10 * self.total), p, price)

    def grow(self, most: int) -> None:
        """Add the block that gains most for its price, again and again."""
        menu, best, best_size = self.menu, math.inf, 0
        while True:
            p = len(self.entered)
            if (value := self.value(self.rss, p, menu.price(self.held))) < best:
                best, best_size = value, p
            gains = menu.by_block(self.scores**2 / np.where(self.left > self.least, self.left, np.inf))
            merits = menu.with_needs(gains, self.held) / menu.with_needs(menu.prices, self.held)
            merits[self.held | (menu.with_needs(menu.widths * 1.0, self.held) > most - p)] = 0
            block = int(merits.argmax())
            if merits[block] <= 1e-12 * self.total or p > 2 * best_size + LOOK_AHEAD:
                return
            needs = menu.ties[1, menu.ties[0] == block] if menu.ties.size else menu.ties[1]
            self.add(np.append(needs[~self.held[needs]], block))

    def prune(self) -> Choice:
        """Drop the block that loses least for its price, again and again, and return the best model met."""
        menu, entered = self.menu, np.array(self.entered, np.intp)
        inverse = np.linalg.inv(self.gram[np.ix_(entered, entered)])
        beta, owners = inverse @ self.cross[entered], menu.owners[entered]
        held, rss, p = self.held.copy(), self.rss, len(entered)
        several = {block: np.flatnonzero(owners == block) for block in np.flatnonzero(held & (menu.widths > 1))}
        best = Choice(math.inf, menu.closed(np.zeros_like(held)))
        while True:
            if (value := self.value(rss, p, menu.price(held))) <= best.value:
                best = Choice(value, held.copy())
            costs = np.bincount(owners, beta**2 / inverse.diagonal(), len(held)).astype(float)
            for block, own in several.items():
                costs[block] = beta[own] @ np.linalg.solve(inverse[np.ix_(own, own)], beta[own])
            if (leaver := menu.cheapest_drop(held, costs)) is None:
                return best
            held[leaver] = False
            several.pop(leaver, None)  # type: ignore[call-overload]
            for place in (owners == leaver).nonzero()[0].tolist():
                row = inverse[place] / inverse[place, place]
                rss, p = rss + beta[place] ** 2 / inverse[place, place], p - 1
                beta -= beta[place] * row
                inverse -= row[:, None] * inverse[place]
                inverse[place, place] = 1.0  # This only keeps the next division finite.


def add_then_drop(columns: Floats, y: Floats, menu: Menu, start: Bools, n: float, most: int) -> Choice:
    """From `start`, with at most `most` columns on the way. `n` is the number of rows that count."""
    path = _Path(columns, y, menu, n)
    path.add(np.flatnonzero(start))
    path.grow(most)
    return path.prune()
