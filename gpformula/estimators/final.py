"""The fit of one model that users get, in a basis of its own. The kernel finds it, and RLM can confirm it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpformula.estimators.covariances import LONE, Evidence
from gpformula.estimators.estimators import Estimator
from gpformula.estimators.fitting import ModelFit, evidence_of, fit_model, is_crowded
from gpformula.estimators.groups import Groups
from gpformula.estimators.kernels import MAD_SCALE, PROPOSAL_2
from gpformula.estimators.metric import Metric
from gpformula.estimators.problem import Regressand
from gpformula.linalg.arrays import Bools, Floats, length


class Request(NamedTuple):
    """How to fit. Fitted values are on the scale of the response's `values`."""

    estimator: Estimator
    full_fitted: Floats
    full_scale: float
    start: Floats | None = None  # This model's own fitted values, if the search found them.
    backend: str = "numba"
    is_confirmed: bool = False
    scaling: int = MAD_SCALE


def final_fit(data: Regressand, request: Request) -> tuple[ModelFit, Evidence | None]:
    """The evidence is None for an exact fit."""
    vectors, estimator = data.basis.vectors, request.estimator
    if is_crowded(estimator, data):
        request = request._replace(scaling=PROPOSAL_2, start=None)
    is_free = data.leverages < LONE if estimator.screens_rows else np.ones(data.n, bool)
    if data.groups:
        is_free |= data.groups.entries < LONE
        fit = _fit_with_levels(data, data.groups, request, is_free)
    else:
        fit = _fit(data, request) if is_free.all() else _fit_around(data, request, is_free)
    if fit.is_exact:
        return fit, None
    description = estimator.loss.describe(fit.resid, fit.scale, data.p)
    if n_lone := data.n - int(is_free.sum()):
        tau = estimator.loss.describe(fit.resid[is_free], fit.scale, data.p - n_lone).tau
        description = description._replace(tau=tau)
    metric = Metric.of_weights(vectors, description.weights if estimator.is_anchored else None)
    return fit, evidence_of(data, fit.resid, fit.scale, description, metric)


def _fit_with_levels(data: Regressand, groups: Groups, request: Request, is_free: Bools) -> ModelFit:
    """The rows that are not free are alone in their level, so the basis is 0 on them. RLM cannot absorb a factor."""
    has_company = groups.coordinates(is_free * 1.0) > 0
    codes = (np.cumsum(has_company) - 1)[groups.codes[is_free]]
    others = replace(groups, codes=codes, levels=groups.levels[has_company], entries=groups.entries[is_free])
    basis = replace(data.basis, vectors=data.basis.vectors.compress(is_free, axis=1))
    rest = Regressand(basis, data.response.with_values(data.response.values[is_free]), groups=others)
    fit = fit_model(rest, request.estimator, scaling=request.scaling)
    effects, resid = data.absorbed().effects, np.zeros(data.n)
    effects[has_company], resid[is_free] = fit.effects, fit.resid
    return replace(fit, effects=effects, resid=resid)


def _fit_around(data: Regressand, request: Request, is_free: Bools) -> ModelFit:
    """Give each lone row its own direction, and fit the other rows in the directions that are left."""
    vectors, values = data.basis.vectors, data.response.values
    lone = vectors[:, ~is_free]
    through_lone = lone @ values[~is_free]
    if not length(through_lone) < 1e10 * data.response.spread:  # The plain fit then says whether digits are left.
        return _fit(data, request)
    others = np.linalg.qr(lone, mode="complete")[0][:, lone.shape[1] :].T
    shift = (through_lone @ vectors)[is_free]
    basis = replace(data.basis, vectors=others @ vectors.compress(is_free, axis=1), loadings=np.eye(len(others)))
    rest = Regressand(basis, data.response.with_values(values[is_free] - shift))
    fit = _fit(rest, request._replace(full_fitted=request.full_fitted[is_free] - shift, start=None))
    resid = np.zeros(data.n)
    resid[is_free] = fit.resid
    return replace(fit, coordinates=through_lone + fit.coordinates @ others, resid=resid)


def _fit(data: Regressand, request: Request) -> ModelFit:
    estimator, vectors, full = request.estimator, data.basis.vectors, request.full_fitted
    scale = request.full_scale if estimator.is_anchored else None
    start: Floats | None = None
    if request.full_scale == 0:  # A model that holds the exact plane has it as its fit; any other starts afresh.
        if length(full - (vectors @ full) @ vectors) < data.response.exact_unit(full):
            data, start = replace(data, response=replace(data.response, held_scale=0.0)), vectors @ full
        scale = data.response.exact_scale if estimator.is_anchored and start is not None else None
    elif request.start is not None:
        start = vectors @ request.start
        if request.is_confirmed:
            return fit_model(data, estimator, "statsmodels", start, scale)
    elif scale:
        roots = np.sqrt(estimator.loss.describe(data.response.values - full, scale, 0).weights)
        start = np.linalg.lstsq((vectors * roots).T, full * roots)[0]
    fit = fit_model(data, estimator, request.backend, start, scale, scaling=request.scaling)
    if fit.is_exact or not request.is_confirmed:
        return fit
    scale = fit.scale if fit.is_held or estimator.is_anchored or request.scaling != MAD_SCALE else None
    return replace(fit_model(data, estimator, "statsmodels", fit.coordinates, scale), is_held=fit.is_held)
