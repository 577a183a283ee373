"""Fit the full model, then any subsets, with one estimator on one back end."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpformula.errors import GpError
from gpformula.estimators import kernels
from gpformula.estimators.estimators import Description, Estimator, Fits
from gpformula.estimators.m_estimates import m_estimates, project
from gpformula.estimators.problem import Problem, Response
from gpformula.estimators.s_estimate import s_estimate
from gpformula.linalg.arrays import EPS, Bools, Floats, length
from gpformula.linalg.basis import Basis


@dataclass(frozen=True)
class ModelFit:
    coordinates: Floats
    resid: Floats
    scale: float  # 0 for an exact fit, whose residuals are then exactly 0 on the rows that it passes through
    converged: bool


def weighted_factor(vectors: Floats, weights: Floats) -> Floats:
    """L, with |L'x|^2 the weighted sum of squares of the vector at x, for weights scaled to mean 1."""
    gram = (vectors * (weights / weights.mean())) @ vectors.T
    return np.linalg.cholesky(gram + kernels.SINGULAR * np.eye(len(gram)))


@dataclass(frozen=True)
class Anchor:
    """What an MM subset takes from the full fit: its scale, and a weighted projection to start from."""

    scale: float
    factor: Floats
    loadings: Floats  # the design and the full fit, where the weighted sum of squares is the plain one
    target: Floats

    @classmethod
    def build(cls, basis: Basis, coordinates: Floats, scale: float, weights: Floats) -> Anchor:
        factor = weighted_factor(basis.vectors, weights)
        return cls(scale, factor, basis.loadings @ factor, coordinates @ factor)

    @staticmethod
    def weighted_projection(vectors: Floats, fitted: Floats, weights: Floats) -> Floats:
        """What `starts` gives, for a model that has a basis of its own."""
        factor = weighted_factor(vectors, weights)
        return np.linalg.solve(factor @ factor.T, vectors @ (fitted * weights / weights.mean()))

    def starts(self, columns: Bools) -> Floats:
        weighted = project(self.loadings, columns, self.target)
        return np.ascontiguousarray(np.linalg.solve(self.factor.T, weighted.T).T)


def fit_model(
    basis: Basis,
    response: Response,
    estimator: Estimator,
    backend: str,
    start: Floats | None = None,
    fixed_scale: float | None = None,
) -> ModelFit:
    """Fit all the basis's columns. MM without a start begins with an S-estimate."""
    k, n = basis.vectors.shape
    if estimator.name == "mm" and start is None:
        start, fixed_scale = s_estimate(basis, response.clipped, response.floor)
        if response.follows_clipped_rows(basis.vectors, start[None])[0]:
            start, fixed_scale = s_estimate(basis, response.values, response.floor)
        fixed_scale = max(fixed_scale, response.floor)
    starts = None if start is None else start[None]
    fits = m_estimates(basis, response, estimator, np.ones((1, k), bool), starts, fixed_scale, backend)
    coordinates, scale = fits.coordinates[0], float(fits.scales[0])
    fitted = coordinates @ basis.vectors
    resid = response.values - fitted
    if estimator.name == "ols":
        scale = length(resid) / math.sqrt(n - k)

    rounding = 64 * EPS * float(np.abs(fitted).max())
    if rounding > 1e-4 * max(response.spread, scale):
        raise GpError(
            f"One response, {response.centre + response.values[np.abs(fitted).argmax()]:.3g}, dwarfs the "
            "rest, and the model has to follow it (its row is nearly alone in a level, or far out in a "
            "predictor), which leaves no digits for the other rows. Correct or drop that row."
        )
    floor = max(response.floor, rounding)
    if scale > floor and not (response.is_mostly_constant and estimator.name != "ols"):
        return ModelFit(coordinates, resid, scale, bool(fits.converged[0]))

    # An exact fit is the plane through the most rows: a constant, or the iteration's limit once it is
    # cleaned of what is left of the scale.
    planes = [np.zeros(k)]
    if scale <= floor:
        rows = np.abs(resid) <= 10 * floor
        planes.append(coordinates + np.linalg.lstsq(basis.vectors[:, rows].T, resid[rows], rcond=1e-8)[0])
    resids = [response.values - plane @ basis.vectors for plane in planes]
    for resid in resids:
        resid[np.abs(resid) <= 10 * floor] = 0.0
    best = int(np.argmin([np.count_nonzero(resid) for resid in resids]))
    return ModelFit(planes[best], resids[best], 0.0, True)


class Fitter:
    def __init__(self, problem: Problem, estimator: Estimator, backend: str = "numba") -> None:
        self.problem, self.estimator, self.backend = problem, estimator, backend
        self._known: dict[bytes, Fits] = {}
        self.full = fit_model(problem.basis, problem.response, estimator, backend)

    @cached_property
    def description(self) -> Description:
        """Of the full fit, which must not be exact."""
        description = self.estimator.describe(self.full.resid, self.full.scale, self.problem.k)
        if not 0 < description.tau < math.inf:
            raise GpError(
                f"With tuning={self.estimator.tuning} almost every row counts as an outlier, so the error "
                "scale cannot be estimated. Use a larger constant, or tuning=None."
            )
        return description

    @cached_property
    def anchor(self) -> Anchor | None:
        if self.estimator.name != "mm" or self.full.scale == 0:
            return None
        return Anchor.build(self.problem.basis, self.full.coordinates, self.full.scale, self.description.weights)

    def projections(self, models: Bools, target: Floats | None = None) -> Floats:
        """Each model's nearest fit to `target`, or else to the full fit in G_p's own sum of squares."""
        loadings, columns = self.problem.basis.loadings, self.problem.columns(models)
        if target is None and self.anchor:
            return self.anchor.starts(columns)
        return project(loadings, columns, self.full.coordinates if target is None else target)

    @cached_property
    def all_projections(self) -> Floats:
        return self.projections(self.problem.layout.all_models)

    def fit(self, models: Bools) -> Fits:
        """Fit each model. A lone model's fit is kept, since the next criterion often picks it too."""
        if len(models) > 1:
            return self._fit(models)
        if (key := models.tobytes()) not in self._known:
            self._known[key] = self._fit(models)
        return self._known[key]

    def _fit(self, models: Bools) -> Fits:
        problem, full = self.problem, self.full
        if full.scale == 0 or (self.estimator.name == "ols" and self.backend == "numba"):
            return Fits.finished(self.projections(models))
        columns = problem.columns(models)
        starts, scale = (self.anchor.starts(columns), self.anchor.scale) if self.anchor else (None, None)
        fits = m_estimates(problem.basis, problem.response, self.estimator, columns, starts, scale, self.backend)
        fits.coordinates[columns.all(axis=1)] = full.coordinates  # so that its distance is exactly 0
        return fits
