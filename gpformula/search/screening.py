"""Find a sparse model among more columns than the rows can support, and its nearest rivals.

A pilot alternates stepwise least squares on the safe columns with robust weights for the rows. Each round looks at
every column once, and then works in a pool of the most promising blocks, so its cost grows in step with the number
of columns.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gpformula.estimators.estimators import Bisquare, Estimator, Huber
from gpformula.estimators.fitting import sparse_fit
from gpformula.estimators.leverage import ROUGHLY
from gpformula.estimators.problem import Regressand, Response, Sample
from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.linalg.basis import Basis, orthonormalise
from gpformula.linalg.layout import Layout
from gpformula.search.safe_columns import decorrelate, made_safe
from gpformula.search.stepwise import SPENT, Menu, add_then_drop

POOL = 150  # A round works among this many new columns. A real term that misses one round's pool makes the next.
MOST_ROUNDS = 8  # The pilot nearly always settles in three.
GENEROUS = 0.8  # The first rounds pay this share of the price, as the weights of a poor fit hide real terms.
N_GENEROUS = 2  # The second has the weights of a model with most of the real terms.
SPARSE = 1 / 3  # With more columns for each row than this, the best of many noise terms can fit any response.
MOST_COLUMNS = 1_000  # The working set has to stay within reach of the exact search.
N_PAIRED = 60  # A term that its partner hides is still nearly always among this many best.


def term_price(layout: Layout) -> float:
    """The largest of m noise terms gains about 2 log m, so that is the price of choosing among them."""
    return 2 * math.log(max(layout.n_candidates, 1))


def _screening_estimator(sample: Sample) -> Estimator:
    """The bisquare, as outliers cost Huber's psi the power that screening needs.

    But among tied or coarse responses it would reject the rows that differ, which hold the signal.
    """
    return (Huber if sample.response().held_scale else Bisquare).tuned(None)


def _discounts(layout: Layout, n: int) -> Floats:
    """What the pilot takes off the search's price, by number of blocks.

    It judges a model whole, at that model's own scale, so real terms must first pay for each other's absence. It
    therefore pays only for choosing them. While the full model leaves some degrees of freedom, noise terms run out
    before they can fit the response, and the extended BIC is enough: p log n + 2 log(m choose t).
    """
    m, blocks = layout.n_candidates, np.arange(len(layout.widths) + 1)
    t = (blocks - layout.n_forced).clip(0, m)
    if layout.starts[-1] >= n:
        return -t * math.log(n)
    return 2 * (gammaln(m + 1) - gammaln(t + 1) - gammaln(m - t + 1)) - t * term_price(layout)


class _Found(NamedTuple):
    value: float  # By its robust scale.
    model: Bools
    weights: Floats  # Those that its fit gives the rows.
    losses: Floats  # What dropping each block would cost, on the scale of chi-squared.


class _View(NamedTuple):
    """A model's weighted least-squares fit, and every column's inner products with it."""

    basis: Basis
    effects: Floats
    resid: Floats
    scores: Floats  # With the residuals.
    shares: Floats  # With the basis's vectors.
    lengths: Floats  # With itself.


class Screen:
    """Models are masks of the layout's blocks."""

    def __init__(self, sample: Sample, layout: Layout, estimator: Estimator) -> None:
        self.layout, n = layout, len(sample.y)
        self.estimator = _screening_estimator(sample) if estimator.is_robust else estimator
        prices = layout.widths * math.log(n) + layout.is_candidate * term_price(layout)
        ties = layout.rules.ties if layout.rules else layout.links
        self.menu = Menu(layout.widths, prices, ties, layout.required, _discounts(layout, n))
        self._columns, self.remote = made_safe(sample.columns, estimator.is_robust)
        self._roots = np.ones(n) if sample.root_weights is None else sample.root_weights / sample.root_weights.max()
        self._roots[self.remote] = 0
        self._columns *= self._roots.astype(np.float32)
        self._rows = np.flatnonzero(self._roots)
        forced = int(layout.widths[layout.required].sum())
        self._most = forced + min(int(SPARSE * (len(self._rows) - forced)), MOST_COLUMNS)
        for block in np.flatnonzero(layout.widths > 1):
            own = self._columns[layout.starts[block] : layout.starts[block + 1]]
            if len(own) < min(n, MOST_COLUMNS) or layout.required[block]:
                decorrelate(own, self._roots)
            else:  # No model could hold it.
                own[:] = 0
        self._squares = np.square(self._columns)
        self._is_live = self._squares @ np.ones(n, np.float32) > 0  # A constant column is all zeros now.
        self._response = Response.build(sample.y[self._rows], self._roots[self._rows], True)

    def _live_columns(self, model: Bools) -> Ints:
        return (model[self.menu.owners] & self._is_live).nonzero()[0]

    def _own_columns(self, model: Bools) -> Floats:
        """With a constant first, since the safe columns are centred whether or not the model has one."""
        return np.vstack([self._roots, self._columns[self._live_columns(model)]])

    def _refit(self, model: Bools) -> _Found:
        columns, weights = self._own_columns(model)[:, self._rows], np.zeros(len(self._roots))
        data = Regressand(orthonormalise(columns, None, False), self._response)
        weights[self._rows] = 1.0
        if data.k >= data.n:
            return _Found(math.inf, model, weights, np.zeros(len(model)))
        fit = sparse_fit(data, self.estimator, ROUGHLY)
        least = 1e-5 * self._response.spread  # The columns have single precision.
        description = self.estimator.loss.describe(fit.resid, max(fit.scale, least), data.k)
        weights[self._rows], tau = description.weights, max(description.tau, least)
        value = 2 * data.n * math.log(tau / self._response.spread) + self.menu.price(model)
        walds = np.square(_unique_directions(data.basis) @ fit.coordinates / tau)
        owners, df = self.menu.owners[self._live_columns(model)][data.basis.kept[1:]], data.n - data.k
        losses = df * np.log1p(np.bincount(owners, walds, len(model)) / df)
        return _Found(value, model, weights, losses)

    def _weighted_response(self, weights: Floats) -> Floats:
        y = np.zeros(len(weights))
        y[self._rows] = self._response.clipped / self._response.spread
        return y * np.sqrt(weights)

    def _seen_from(self, model: Bools, y: Floats, weights: Floats) -> _View:
        roots = np.sqrt(weights)
        own = orthonormalise(self._own_columns(model) * roots, None, False)
        effects = own.vectors @ y
        resid: Floats = y - effects @ own.vectors
        seen = (np.vstack([resid, own.vectors]) * roots).astype(np.float32) @ self._columns.T
        return _View(own, effects, resid, seen[0], seen[1:], self._squares @ weights.astype(np.float32))

    def merits(self, model: Bools, y: Floats, weights: Floats) -> Floats:
        """How near each block is to earning a place, by being added or by taking the place of a column.

        `y` is already times the roots of the weights. The largest merits are the best, and 0 is none.
        """
        own, effects, resid, scores, shares, lengths = self._seen_from(model, y, weights)
        left = lengths - np.einsum("ij,ij->j", shares, shares)
        is_new = left > SPENT * lengths
        gains: Floats = scores**2 / np.where(is_new, left, np.inf)

        unique = _unique_directions(own)
        along, lost = unique.astype(np.float32) @ shares, (unique @ effects).astype(np.float32)[:, None]
        swaps = (scores + along * lost) ** 2 / (np.maximum(left, SPENT * lengths) + along**2 + 1e-30) - lost**2
        variance = resid @ resid / max(weights.sum() - len(effects), 1)
        menu = self.menu
        gains = np.maximum(
            gains, swaps.max(axis=0, initial=-np.inf) + variance * menu.prices[menu.owners] / menu.widths[menu.owners]
        )
        gains = menu.by_block(np.where(lengths > 0, gains, 0).astype(float))
        return np.where(model, 0.0, menu.with_needs(gains, model) / menu.with_needs(menu.prices, model))

    def with_rivals(self, model: Bools, merits: Floats, n_blocks: int, n_columns: int) -> Bools:
        """The model, and up to so many of the best other blocks as fit in so many columns."""
        best = np.argpartition(-merits, n_blocks)[:n_blocks] if len(merits) > n_blocks else np.arange(len(merits))
        best = best[np.argsort(-merits[best], kind="stable")]
        widths = self.menu.with_needs(self.menu.widths * 1.0, model)
        best = best[(merits[best] > 0) & (widths[best] <= n_columns)]
        chosen = model.copy()
        chosen[best[np.cumsum(widths[best]) <= n_columns]] = True
        return self.menu.closed(chosen)

    def _round(self, start: Bools, weights: Floats, discount: float = 1.0) -> Bools:
        y, pool = self._weighted_response(weights), np.ones(len(start), bool)
        if len(self._columns) > POOL:
            pool = self.with_rivals(start, self.merits(start, y, weights), POOL, POOL + self._most)
        constant = self._roots * np.sqrt(weights)
        constant /= np.linalg.norm(constant)
        columns = np.vstack([self._columns[pool[self.menu.owners]] * np.sqrt(weights), y])
        columns -= np.outer(columns @ constant, constant)
        model = np.zeros_like(pool)
        n = int(np.count_nonzero(weights)) - 1
        menu = self.menu.of(pool)
        menu = replace(menu, prices=discount * menu.prices, by_count=discount * menu.by_count)
        model[pool] = add_then_drop(columns, menu, start[pool], n, self._most)
        return model

    def _best_pair(self, model: Bools, weights: Floats) -> Bools:
        """The model with the two blocks whose columns gain most together, one of which looks promising alone.

        Correlated terms of opposite sign hide each other from a search that adds one at a time.
        """
        view = self._seen_from(model, self._weighted_response(weights), weights)
        scores, shares, lengths = view.scores, view.shares, view.lengths
        left = lengths - np.einsum("ij,ij->j", shares, shares)
        norms = np.sqrt(np.where(left > SPENT * lengths, left, np.inf))
        scores /= norms
        first = np.argsort(-np.abs(scores))[:N_PAIRED]
        weighted = self._columns[first] * (weights / norms[first, None]).astype(np.float32)
        own = shares[:, first] / norms[first]
        correlations = (weighted - own.T @ (view.basis.vectors * np.sqrt(weights)).astype(np.float32)) @ self._columns.T
        correlations /= norms
        gains = correlations * scores[first, None]
        gains -= scores
        np.square(correlations, out=correlations)
        np.square(gains, out=gains)
        gains /= np.subtract(np.float32(1.001), correlations, out=correlations)
        at = int((gains.max(axis=1) + scores[first] ** 2).argmax())
        paired = model.copy()
        paired[self.menu.owners[[first[at], gains[at].argmax()]]] = True
        return self.menu.closed(paired)

    def _settle(self, start: Bools, weights: Floats, best: _Found) -> _Found:
        """Make rounds from `start` while they improve. Returns the best of those models and `best`."""
        model = start
        for done in range(MOST_ROUNDS):
            model = self._round(start if start.all() else model, weights)
            if (model == best.model).all():
                break
            found = self._refit(model)
            if found.value < best.value:
                best = found
            elif done:
                break
            weights = found.weights
        return best

    def pilot(self) -> Bools:
        """The best model that the rounds reach, less the blocks that do not earn the search's full price.

        Among very many noise terms the tail of a Wald statistic matters, so it is taken as F, not as chi-squared.
        """
        found = self._explore()
        while len(self._columns) >= len(self._rows):
            model = found.model.copy()
            ratios = np.where(model & ~self.menu.required, found.losses / self.menu.prices, np.inf)
            ratios[self.menu.ties[1, model[self.menu.ties[0]]]] = np.inf
            if ratios[weakest := ratios.argmin()] > 1:
                break
            model[weakest] = False
            found = self._refit(model)
        return found.model

    def _explore(self) -> _Found:
        """The best model that the rounds reach: from the smallest, from the full one, and by adding pairs."""
        smallest = self.menu.closed(self.menu.required)
        best = found = self._refit(smallest)
        for _ in range(N_GENEROUS):
            model = self._round(found.model, found.weights, GENEROUS)
            found = found if (model == found.model).all() else self._refit(model)
        best = self._settle(found.model, found.weights, best)
        if len(self._columns) < min(len(self._rows) - 1, MOST_COLUMNS):
            return self._settle(np.ones_like(smallest), best.weights, best)
        for _ in range(MOST_ROUNDS):
            paired = self._refit(self._best_pair(best.model, best.weights))
            if paired.value + 2 * math.log(len(self._rows)) >= best.value:  # There are many more pairs than terms.
                break
            best = self._settle(paired.model, paired.weights, paired)
        return best


def _unique_directions(basis: Basis) -> Floats:
    """For each column after the constant, the direction that it alone contributes."""
    unique = np.linalg.inv(basis.loadings.T)[1:]
    return unique / np.linalg.norm(unique, axis=1, keepdims=True)
