"""Find the bad leverage rows: far out among the predictors, off the pattern of the rest, and pulling the fit.

Such rows draw Huber's fit to themselves, so its own residuals do not show them. The far rows are therefore all left
out, and judged as new observations against the fit of the rest. Which rows are far does not depend on the response,
so on clean data that is an honest test. Those that fail it are set aside only if they would move the fit by more
than its own uncertainty, since Huber's estimator copes with the others as it does with any outlier.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from gpformula.errors import GpError
from gpformula.estimators.covariances import Sandwich, weighted_gram
from gpformula.estimators.estimators import Auto
from gpformula.estimators.fitting import evidence_of, fit_model, is_crowded
from gpformula.estimators.kernels import MAD_SCALE, PROPOSAL_2
from gpformula.estimators.predictors import FAR, Predictors
from gpformula.estimators.problem import Regressand, Sample
from gpformula.estimators.spread import has_unequal_spread
from gpformula.linalg.arrays import Bools, Floats, Ints, other_rows
from gpformula.linalg.estimable import is_estimable

SCALE_EFFICIENCY = 0.7  # tau is as precise as a standard deviation with this share of the degrees of freedom.
HARMFUL = 1.0  # A shift of less than one standard error is within the fit's own uncertainty.
UNUSUAL = 2.0  # With few rows for each column any outlier pulls that much, so it must also be twice an ordinary row's.
AGREEMENT = 0.6  # The net pull is this share of the gross pull when four rows in five pull the same way.
REMOTE = 10.0  # A row with this many times another's leverage could hide behind it, so it waits for a later round.
OUTVOTING = 10.0  # If this many rows contradict each one that the fit rests on, the few are the likelier to be wrong.
ROUGHLY = 1e-3  # The fit of the rest need only converge to this many scales.
MOST_ROUNDS = 6  # That spans a factor of a million in leverage.

_NONE: Ints = np.empty(0, np.intp)


class _Verdict(NamedTuple):
    """What the fit of the other rows makes of some suspects."""

    is_bad: Bools
    leverages: Floats


def far_rows(farness: Floats, k: int) -> Ints:
    """Their positions. They are at most half the spare rows, so that the rest can outvote them."""
    most = max((len(farness) - k) // 2, 0)
    limit = max(FAR, np.partition(farness, -most - 1)[-most - 1] * (1 + 1e-5))
    return np.flatnonzero(farness > limit)


def bad_leverage(sample: Sample, predictors: Predictors, suspects: Ints) -> Ints:
    """Those of the suspects that must be set aside.

    Rows that are cleared join the fit, the nearest first, and so make the test of the others sharper.
    """
    bad, was_bad = _NONE, np.zeros(len(suspects), bool)
    for _ in range(MOST_ROUNDS if len(suspects) else 0):
        try:
            verdict = _judge(sample, predictors, suspects, was_bad)
        except GpError:  # The fit of all the rows will say what is wrong.
            return bad
        is_bad = verdict.is_bad
        bad, nearest = suspects[is_bad], verdict.leverages[~is_bad].min(initial=np.inf)
        stays = is_bad | (verdict.leverages > max(1.0, REMOTE * nearest))
        if stays.all() or not stays.any():
            break
        suspects, was_bad = suspects[stays], is_bad[stays]
    return bad


def _judge(sample: Sample, predictors: Predictors, suspects: Ints, was_bad: Bools) -> _Verdict:
    others = other_rows(len(sample.y), suspects)
    if sample.y[others].min() == sample.y[others].max():  # There is no pattern to be off. The far rows have the signal.
        return _Verdict(np.zeros(len(suspects), bool), np.zeros(len(suspects)))
    data, judged = Regressand.of(sample.on_rows(others)), sample.on_rows(suspects)
    basis, huber = data.basis, Auto.tuned(None)
    fit = fit_model(data, huber, tolerance=ROUGHLY, scaling=PROPOSAL_2 if is_crowded(huber, data) else MAD_SCALE)
    scale = max(fit.scale, data.response.exact_scale, sample.held_scale)
    description = huber.loss.describe(fit.resid, scale, data.p)
    tau = max(description.tau, scale if fit.is_exact or fit.is_held else 0.0)

    roots = 1.0 if judged.root_weights is None else judged.root_weights
    centres, from_level = np.full(len(suspects), data.response.centre), np.zeros(len(suspects))
    if groups := data.groups:  # A row is judged from its own level, and not at all if no other row has that.
        assert judged.levels is not None
        at = groups.levels.searchsorted(judged.levels).clip(max=len(groups.levels) - 1)
        judged.columns[:] -= groups.means[:, at]
        centres += (fit.effects / groups.lengths)[at]
        from_level = np.where(groups.levels[at] == judged.levels, (roots / groups.lengths[at]) ** 2, np.inf)
    with np.errstate(all="ignore"):
        scaled = (judged.columns[basis.kept] - basis.centres[:, None]) * roots / basis.units[:, None]
        rows = scaled.clip(-1e100, 1e100).T @ np.linalg.inv(basis.loadings).T
        resid = (judged.y - centres) * roots - rows @ fit.coordinates
        leverages = np.vecdot(rows, rows)
        quantile = -stdtrit(SCALE_EFFICIENCY * (data.n - data.p), ndtr(-FAR))
        excess = np.fmin(np.abs(resid) / tau / np.sqrt(1 + leverages + from_level) / quantile, np.inf)  # NaN is off.
    strength = huber.tuning[0] * scale / (description.slopes.mean() * tau)
    pulls, is_off = rows * np.where(resid > 0, strength, -strength)[:, None], excess > 1
    tilt = np.sign(fit.resid[np.abs(fit.resid) > quantile * tau]).sum() / data.n
    usual = tilt * (np.minimum(strength, HARMFUL / np.sqrt(leverages.clip(1e-300))) @ rows)
    limit = max(HARMFUL, UNUSUAL * strength * np.sqrt(data.k / (data.n - data.p)))
    if not _harmful(pulls, is_off, usual, limit).any():  # What follows is costly, and could only clear more rows.
        return _Verdict(np.zeros_like(is_off), leverages)
    evidence = evidence_of(data, fit.resid, scale, description)
    if not fit.is_exact and has_unequal_spread(evidence, fit.coordinates, sample, predictors, others):
        widening = np.linalg.norm(rows @ Sandwich().root(evidence), axis=1) / np.sqrt(leverages.clip(1e-300))
        is_off &= excess > widening  # That is how much wider the errors are on each suspect's side of the data.
    if not basis.kept.all():  # A level that only far rows have is theirs to determine.
        rest = sample.on_rows(others)
        rest.absorb()
        is_off &= is_estimable(rest.columns, basis.kept, judged.columns)
    if (are_many := _outvoting(rows, is_off & ~was_bad, basis.vectors)).any():
        is_off &= ~are_many
        leverages[are_many] = _leverages_together(rows[are_many])  # A wild row among them then waits its turn.
    return _Verdict(_harmful(pulls, is_off, usual, limit), leverages)


def _outvoting(rows: Floats, is_off: Bools, vectors: Floats) -> Bools:
    """The off rows that far outnumber the rows on which the fit rests in their direction.

    A direction that rests on g rows, as a small level's does, adds 1/g to the leverage of each of them.
    """
    directions = rows[is_off] / np.linalg.norm(rows[is_off], axis=1, keepdims=True).clip(1e-300)
    n_alike = np.vecdot(directions @ (directions.T @ directions), directions)
    leverages = np.einsum("ij,ij->j", vectors, vectors)
    added = np.vecdot(directions @ weighted_gram(vectors, leverages - leverages.mean()), directions)
    are_many = is_off.copy()
    are_many[is_off] = n_alike * added > OUTVOTING
    return are_many


def _leverages_together(rows: Floats) -> Floats:
    """Each row's leverage as a new observation, once the others have joined the fit."""
    shares = np.square(np.linalg.qr(np.vstack([rows, np.eye(rows.shape[1])]))[0][: len(rows)]).sum(axis=1)
    return shares / (1 - shares).clip(1e-300)


def _harmful(pulls: Floats, is_off: Bools, usual: Floats, limit: float) -> Bools:
    """The off rows that move the fit, alone or with others that pull the same way.

    Rows whose errors are merely wide pull both ways, and cancel. They stay, and the sandwich allows for them.
    `pulls` has a row for each suspect: how it would move the fit, in standard errors. `usual` is their total
    pull if they had outliers as often as the other rows have. That much is no harm, and removing it would tilt the fit.
    """
    if not is_off.any():
        return is_off
    pulls = pulls[is_off]
    own = np.linalg.norm(pulls, axis=1)
    directions = pulls / own[:, None].clip(1e-300)
    lent = own.clip(max=HARMFUL)  # One wild row must not decide for the others.
    net = own - lent + directions @ (lent @ directions - usual)
    gross = own - lent + np.vecdot(directions @ ((directions.T * lent) @ directions), directions)
    is_bad = is_off.copy()
    is_bad[is_off] = (net > limit) & (net > AGREEMENT * gross)
    return is_bad
