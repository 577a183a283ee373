"""How far the data could move, along given steps, before a rival of the chosen model won.

The rivals are the models within one drop, addition or swap. Each is scored by the search's quadratic bound. Where
the real score comes from a robust refit, the bound's margin is a little off, so a close drop is refitted, and its
quadratic is scaled to agree. Another rival's margin can be slightly negative although it lost. Its size is then
taken: if the error is as likely to go either way, the cases that it lets in mirror those that it keeps out. The data
thus always lie inside the intervals, even after a search that stopped short of the best model.
"""

import numpy as np

from gpformula.criteria.objective import LogLikelihood, Objective, Wald
from gpformula.inference.kernels import Contest, Losses, Moves, find_losses
from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.linalg.layout import Layout

MOST_INTERVALS = 12  # Two or three are usual. Any more than this are merged, which only conditions on more.
CLOSE = 10.0  # A term that wins by more than this has a p-value near 0.01 or below, whatever a refit says.
UNSPANNED = 1e-7  # A unit column with more than this in a direction keeps that direction in the span.


def winning_moves(objective: Objective, winner: Bools, score: float, steps: Floats) -> tuple[Floats, Floats]:
    """The starts and ends of the intervals of z in which `winner` wins, when the target moves by z steps.

    Each row of `steps` is in the coordinates of `geometry`, and gets a row of intervals, padded with empty ones.
    """
    layout = objective.layout
    columns, target = objective.geometry()
    columns = columns / np.sqrt(np.vecdot(columns, columns))[:, None]
    vectors = np.concatenate([target[None], steps]).T
    dropped, added, allowed = _neighbourhood(layout, winner)
    independent = layout.independent_columns(winner)
    span, triangle = np.linalg.qr(columns[independent].T)
    inside = span.T @ vectors

    duals = np.linalg.inv(triangle)
    lost, starts = _lost_directions(dropped[:, layout.owners], winner[layout.owners], independent, duals, columns, span)
    drops = Moves(starts, layout.term_counts(dropped), lost, lost @ inside)
    which, places = np.nonzero(added[:, layout.owners])
    within = columns[places] @ span
    outside = columns[places] - within @ span.T
    adds = Moves(_starts(which, len(added)), layout.term_counts(added), outside, outside @ vectors)

    size = len(triangle)
    prices = column_prices(objective, size, float(np.square(target - span @ inside[:, 0]).sum()))
    margins = _refitted_margins(objective, winner, score, dropped, drops, prices[size - np.diff(starts)])
    contest = Contest(within @ lost.T, allowed, prices, size, objective.term_price, margins)
    lows, highs = np.empty((2, len(steps), MOST_INTERVALS))
    losses = Losses(lows, highs, np.zeros(len(steps), np.intp))
    widest = int(np.diff(adds.starts).max())
    scratch = *np.empty((2, widest, widest)), np.empty((widest, len(steps) + 1))
    find_losses(drops, adds, contest, losses, *scratch)
    return _complement(losses)


def column_prices(objective: Objective, size: int, distance: float = 0.0) -> Floats:
    """By size, the squared distance that a model must save to tie with one of this `size` and `distance`."""
    extra = objective.penalty - objective.penalty[size]
    if isinstance(objective, LogLikelihood):
        n = objective.fitter.problem.n
        return -(n + distance) * np.expm1(np.minimum(-extra / n, 300))
    return extra


def _refitted_margins(
    objective: Objective, winner: Bools, score: float, dropped: Bools, drops: Moves, prices: Floats
) -> Floats:
    """The real margins of the close drops, in their quadratics' units, as p-values hang on these. Others are NaN."""
    margins = np.full(len(dropped), np.nan)
    if objective.fitter.estimator.is_robust and not isinstance(objective, Wald):
        owners = np.repeat(np.arange(len(dropped)), np.diff(drops.starts))
        bounds = np.bincount(owners, drops.products[:, 0] ** 2, len(dropped))
        savings = objective.term_price * drops.counts - prices
        if (is_close := (bounds - savings < CLOSE) & (savings > 0)).any():
            models = winner & ~dropped[is_close]
            real = np.abs(objective.score(models, objective.fit(models).coordinates) - score)
            margins[is_close] = bounds[is_close] * real / (real + savings[is_close])
    return margins


def _neighbourhood(layout: Layout, winner: Bools) -> tuple[Bools, Bools, Bools]:
    """The blocks of each drop and of each addition, none first, and which pairs of them the rules allow.

    This is `Layout.neighbours` as a product, since a list of all the swaps would be too large.
    """
    terms, eye = layout.is_open & layout.is_candidate, np.eye(len(winner), dtype=bool)
    brings = layout.needs | eye
    none = np.zeros((1, len(winner)), bool)
    dropped = np.concatenate([none, winner & ~layout.completed(winner & ~brings.T[terms & winner])])
    needed = np.concatenate([none, brings[terms & ~winner]])
    added = needed & (~winner | layout.is_shared)  # A drop may take a shared block that the addition brings back.
    counts = layout.term_counts(added)[:, None] - layout.term_counts(dropped)
    allowed = counts <= layout.room - layout.term_counts(winner)
    if layout.has_margins or layout.rules:
        allowed &= ~_meet(needed & ~added, dropped)
    if layout.rules:
        allowed &= ~_meet(_meet(added, layout.clashes), winner & ~dropped)
    allowed[0, 0] = False
    return dropped, added, allowed


def _meet(some: Bools, others: Bools) -> Bools:
    return some.astype(np.float32) @ others.T.astype(np.float32) > 0


def _starts(owners: Ints, count: int) -> Ints:
    return owners.searchsorted(np.arange(count + 1))


def _lost_directions(
    dropped: Bools, held: Bools, independent: Bools, duals: Floats, columns: Floats, span: Floats
) -> tuple[Floats, Ints]:
    """For each drop, an orthonormal basis of what the winner's span loses, in that span's coordinates.

    Each independent column has a dual vector, which is orthogonal to all the others, and so goes with it.
    """
    which, places = np.nonzero(dropped[:, independent])
    lost, starts = duals[places], _starts(which, len(dropped))
    lost /= np.sqrt(np.vecdot(lost, lost))[:, None]
    for drop in np.flatnonzero(np.diff(starts) > 1).tolist():
        rows = slice(starts[drop], starts[drop + 1])
        lost[rows] = np.linalg.qr(lost[rows].T)[0].T
    if not (spare := held & ~independent).any():
        return lost, starts
    is_lost, spares = np.ones(len(lost), bool), columns[spare] @ span
    for drop in range(len(dropped)):  # An aliased column that stays holds on to some of those directions.
        rows = slice(starts[drop], starts[drop + 1])
        axes, lengths, _ = np.linalg.svd(lost[rows] @ spares[~dropped[drop, spare]].T)
        lost[rows] = axes.T @ lost[rows]
        is_lost[rows][: np.count_nonzero(lengths > UNSPANNED)] = False
    return lost[is_lost], _starts(which[is_lost], len(dropped))


def _complement(losses: Losses) -> tuple[Floats, Floats]:
    most = int(losses.counts.max())
    is_used = np.arange(most) < losses.counts[:, None]
    starts, ends = np.full((len(is_used), most + 1), -np.inf), np.full((len(is_used), most + 1), np.inf)
    starts[:, 1:] = np.sort(np.where(is_used, losses.highs[:, :most], np.inf))
    ends[:, :-1] = np.sort(np.where(is_used, losses.lows[:, :most], np.inf))
    return starts, ends
