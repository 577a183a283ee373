"""Fit the full model, then any subsets, with one estimator on one back end."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpformula.errors import GpError
from gpformula.estimators.estimators import Estimator
from gpformula.estimators.kernels import Fits
from gpformula.estimators.losses import Description, finished
from gpformula.estimators.m_estimates import Job
from gpformula.estimators.metric import PLAIN, Metric
from gpformula.estimators.problem import Problem, Regressand
from gpformula.linalg.arrays import EPS, Bools, Floats


@dataclass(frozen=True)
class ModelFit:
    coordinates: Floats
    resid: Floats
    scale: float
    converged: bool

    @property
    def is_exact(self) -> bool:
        """Then the scale is 0, and so are the residuals of the rows that the fit passes through."""
        return self.scale == 0


def fit_model(
    data: Regressand, estimator: Estimator, backend: str, start: Floats | None = None, scale: float | None = None
) -> ModelFit:
    """Fit all the basis's columns, at the given scale if there is one."""
    vectors, response = data.basis.vectors, data.response
    everything = np.ones((1, len(data.basis.loadings)), bool)
    fits = estimator.fit(Job(data, everything, None if start is None else start[None], scale, backend))
    coordinates = fits.coordinates[0]
    fitted = coordinates @ vectors
    resid = response.values - fitted
    scale = estimator.scale_of(resid, len(vectors), float(fits.scales[0]))

    rounding = 64 * EPS * float(np.abs(fitted).max())
    if rounding > 1e-4 * max(response.spread, scale):
        raise GpError(
            f"One response, {response.centre + response.values[np.abs(fitted).argmax()]:.3g}, dwarfs the "
            "rest, and the model has to follow it (its row is nearly alone in a level, or far out in a "
            "predictor), which leaves no digits for the other rows. Correct or drop that row."
        )
    negligible = max(response.exact_scale, rounding)
    if scale > negligible and not (response.is_mostly_constant and estimator.is_robust):
        return ModelFit(coordinates, resid, scale, bool(fits.converged[0]))

    # An exact fit is the plane through the most rows: a constant, or the iteration's limit once it is
    # cleaned of what is left of the scale.
    planes = [np.zeros(len(vectors))]
    if scale <= negligible:
        rows = np.abs(resid) <= 10 * negligible
        planes.append(coordinates + np.linalg.lstsq(vectors[:, rows].T, resid[rows], rcond=1e-8)[0])
    resids = [response.values - plane @ vectors for plane in planes]
    for resid in resids:
        resid[np.abs(resid) <= 10 * negligible] = 0.0
    best = int(np.argmin([np.count_nonzero(resid) for resid in resids]))
    return ModelFit(planes[best], resids[best], 0.0, True)


class Fitter:
    """The full fit of a problem, and the fits of its models."""

    def __init__(self, problem: Problem, estimator: Estimator, backend: str = "numba") -> None:
        self.problem, self.estimator, self.backend = problem, estimator, backend
        self._known: dict[bytes, Fits] = {}
        self.full = fit_model(problem, estimator, backend)

    @cached_property
    def description(self) -> Description:
        """Of the full fit, which must not be exact."""
        description = self.estimator.loss.describe(self.full.resid, self.full.scale, self.problem.k)
        if not 0 < description.tau < math.inf:
            raise GpError(
                f"With tuning={self.estimator.tuning} almost every row counts as an outlier, so the error "
                "scale cannot be estimated. Use a larger constant, or tuning=None."
            )
        return description

    @cached_property
    def metric(self) -> Metric:
        """G_p's own sum of squares, in which rows that an anchored estimator rejects do not count."""
        if self.estimator.is_anchored and not self.full.is_exact:
            return Metric.of_weights(self.problem.basis.vectors, self.description.weights)
        return PLAIN

    def projections(self, models: Bools) -> Floats:
        return self.metric.nearest(self.problem.basis.loadings, self.problem.columns(models), self.full.coordinates)

    def fit(self, models: Bools) -> Fits:
        """Fit each model. A lone model's fit is kept, since the next criterion often picks it too."""
        if len(models) > 1:
            return self._fit(models)
        if (key := models.tobytes()) not in self._known:
            self._known[key] = self._fit(models)
        return self._known[key]

    def _fit(self, models: Bools) -> Fits:
        full, masks = self.full, self.problem.columns(models)
        if full.is_exact or (not self.estimator.is_robust and self.backend == "numba"):
            return finished(self.projections(models))
        starts, scale = (self.projections(models), full.scale) if self.estimator.is_anchored else (None, None)
        fits = self.estimator.fit(Job(self.problem, masks, starts, scale, self.backend))
        fits.coordinates[masks.all(axis=1)] = full.coordinates  # This makes its distance exactly 0.
        return fits
