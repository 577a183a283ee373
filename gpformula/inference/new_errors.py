"""How far a new row's error can be from 0, judged by the residuals and not by a normal curve.

A new error is as likely to fall in any of the n + 1 gaps between n earlier ones. So the limit that it passes with
chance q is the error of rank q (n + 1), whatever their distribution. Residuals stand in for the errors, once the
pull of each row on its own fitted value is undone.
"""

import math
from dataclasses import replace

import numpy as np

from gpformula.design.searchable import sample_of
from gpformula.estimators.covariances import FLAT, LONE
from gpformula.estimators.problem import Regressand
from gpformula.inference.coefficients import t_quantile
from gpformula.linalg.arrays import Floats
from gpformula.results.records import FitRecord


def error_limits(fit: FitRecord, alpha: float) -> tuple[float, float, float]:
    """The lower limit, the median and the upper limit of a new error of weight 1."""
    normal, errors = t_quantile(fit.df_tests, alpha) * fit.tau, np.sort(_errors(fit))
    middle = float(np.median(errors))
    below, above = (_reach(side, alpha / 2, normal) for side in (middle - errors, errors[::-1] - middle))
    return middle - below, middle, middle + above


def _errors(fit: FitRecord) -> Floats:
    """A row of leverage h has a residual that is sqrt(1 - h) of its error, in the part that the fit follows."""
    analysis = fit.model.analysis
    resid = fit.weighted_resid[analysis.used]
    if fit.is_exact or not len(fit.params):
        return resid
    described = analysis.method.estimator.loss.describe(resid, fit.scale, 0)
    roots = np.sqrt(described.weights.clip(FLAT)) * (1.0 if analysis.root_weights is None else analysis.root_weights)
    design, absorbed = fit.design, fit.model.absorbed
    sample = sample_of(design, design.coding(fit.model.places, absorbed), absorbed)
    sample = sample.on_rows(analysis.used) if len(analysis.set_aside) else sample
    h = Regressand.of(replace(sample, root_weights=roots), analysis.response).leverages
    pulls = described.weights * resid / described.slopes.mean()
    is_free = h < LONE  # A row that is fitted exactly shows nothing of its error.
    return resid[is_free] + pulls[is_free] * ((1 - h[is_free]) ** -0.5 - 1)


def _reach(descending: Floats, chance: float, normal: float) -> float:
    """The value that a new one passes with this chance.

    Beyond the largest there are no data. The tail is then taken as exponential, at the rate of the largest few, with
    that rate's uncertainty allowed for; and as no shorter than the `normal` one.
    """
    n = len(descending)
    if (rank := chance * (n + 1)) >= 1:
        return float(np.interp(rank, np.arange(1, n + 1), descending))
    count = min(math.ceil(math.sqrt(n)), n - 1)  # This is the usual balance of noise and bias in a tail's rate.
    excess = float((descending[:count] - descending[count]).sum())
    return max(float(descending[0]) + excess * math.expm1(-math.log(rank) / max(count, 1)), normal)
