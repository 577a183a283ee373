"""Fit the full model, then any subsets, with one estimator on one back end."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpformula.errors import GpError
from gpformula.estimators.covariances import Evidence
from gpformula.estimators.estimators import Estimator, Huber, LeastSquares
from gpformula.estimators.kernels import MAD_CONSTANT, MAD_SCALE, PROPOSAL_2, Fits, median_size
from gpformula.estimators.losses import HUBER, TOLERANCE, Description, finished
from gpformula.estimators.m_estimates import Job, m_estimates
from gpformula.estimators.metric import PLAIN, Metric
from gpformula.estimators.problem import Problem, Regressand
from gpformula.linalg.arrays import EPS, Bools, Floats


@dataclass(frozen=True)
class ModelFit:
    coordinates: Floats
    resid: Floats
    scale: float
    converged: bool
    effects: Floats  # The coordinates on the absorbed levels, if there are any.
    is_held: bool = False  # The scale collapsed onto equal responses, and was held up.

    @property
    def is_exact(self) -> bool:
        """Then the scale is 0, and so are the residuals of the rows that the fit passes through."""
        return self.scale == 0


def fit_model(
    data: Regressand,
    estimator: Estimator,
    backend: str = "numba",
    start: Floats | None = None,
    scale: float | None = None,
    tolerance: float = TOLERANCE,
    scaling: int = MAD_SCALE,
) -> ModelFit:
    """Fit all the basis's columns, at the given scale if there is one."""
    everything = np.ones((1, len(data.basis.loadings)), bool)
    job = Job(
        data, everything, None if start is None else start[None], scale, backend, tolerance, scaling, data.absorbed()
    )
    fits, response = estimator.fit(job), data.response
    if not (response.held_scale and estimator.is_robust and fits.scales[0] <= job.least_scale):
        return _checked(job, estimator, fits)
    # The fit has collapsed onto the tied responses. It is exact only if it can pass through the others too.
    if response.clipped is response.values and (plane := fit_model(data, LeastSquares(()))).is_exact:
        return plane
    job = replace(job, starts=None, scale=response.held_scale)
    fits = estimator.fit(replace(job, starts=m_estimates(job, HUBER).coordinates))
    return replace(_checked(job, estimator, fits), is_held=True)


def is_crowded(estimator: Estimator, data: Regressand) -> bool:
    """Such a model can pass through half the rows of any data, so the default takes Huber's proposal 2 for the MAD."""
    return estimator.screens_rows and 2 * data.p >= data.n + (not data.groups)


def evidence_of(
    data: Regressand, resid: Floats, scale: float, description: Description, metric: Metric = PLAIN
) -> Evidence:
    vectors = data.groups.partialled(data.basis.vectors, description.slopes) if data.groups else data.basis.vectors
    return Evidence(vectors, data.leverages, resid, scale, description, metric)


def sparse_fit(data: Regressand, estimator: Estimator, tolerance: float = TOLERANCE) -> ModelFit:
    """A fit whose scale allows for the degrees of freedom, for a model that screening chose.

    Huber's proposal 2 does that. But gross outliers inflate it, so a redescending psi takes the MAD of that fit's
    residuals, each corrected for its leverage, if that is smaller, but at least half as large. Tied responses draw
    proposal 2 far down without collapsing it, so their held scale is its floor.
    """
    if estimator.is_anchored or not estimator.is_robust:
        return fit_model(data, estimator)
    is_huber, held = estimator.loss.is_convex, data.response.held_scale
    fit = fit_model(data, estimator if is_huber else Huber.tuned(None), tolerance=tolerance, scaling=PROPOSAL_2)
    if fit.is_exact or (is_huber and fit.scale >= held):
        return fit
    if held:
        scale = max(fit.scale, held)
    else:
        mad = median_size(fit.resid / np.sqrt((1 - data.leverages).clip(1e-9))) / MAD_CONSTANT
        scale = min(max(mad, 0.5 * fit.scale), fit.scale)
    again = fit_model(data, estimator, start=fit.coordinates, scale=scale, tolerance=tolerance)
    return replace(again, is_held=fit.scale < held)


def _checked(job: Job, estimator: Estimator, fits: Fits) -> ModelFit:
    """The one fit in `fits`, unless it has lost its digits. If it is exact, it is cleaned of rounding."""
    data, effects = job.data, job.absorbed.effects
    vectors, response = data.basis.vectors, data.response
    coordinates = fits.coordinates[0]
    fitted = data.fitted(coordinates, effects)
    resid = response.values - fitted
    scale = estimator.scale_of(resid, data.p, float(fits.scales[0]))

    rounding = 64 * EPS * float(np.abs(fitted).max())
    if rounding > 1e-4 * max(response.spread, scale):
        raise GpError(
            f"One response, {response.centre + response.values[np.abs(fitted).argmax()]:.3g}, dwarfs the "
            "rest, and the model has to follow it (its row is nearly alone in a level, or far out in a "
            "predictor), which leaves no digits for the other rows. Correct or drop that row, or take the response's "
            "logarithm."
        )
    negligible = max(response.exact_scale, rounding)
    if scale > negligible:
        return ModelFit(coordinates, resid, scale, bool(fits.converged[0]), effects)
    rows = np.abs(resid) <= 10 * negligible
    coordinates = coordinates + np.linalg.lstsq(vectors[:, rows].T, resid[rows], rcond=1e-8)[0]
    resid = response.values - data.fitted(coordinates, effects)
    return ModelFit(coordinates, np.where(np.abs(resid) <= 10 * negligible, 0.0, resid), 0.0, True, effects)


class Fitter:
    """The full fit of a problem, and the fits of its models."""

    def __init__(
        self,
        problem: Problem,
        estimator: Estimator,
        backend: str = "numba",
        full: ModelFit | None = None,
        p: int | None = None,
    ) -> None:
        """`full` is a fit of `p` columns that stands in for the full one."""
        self.problem, self.estimator, self.backend = problem, estimator, backend
        self._known: dict[bytes, Fits] = {}
        scaling = PROPOSAL_2 if is_crowded(estimator, problem) and problem.groups else MAD_SCALE
        self.full, self._p = (
            full or fit_model(problem, estimator, backend, scaling=scaling),
            problem.p if p is None else p,
        )

    @cached_property
    def description(self) -> Description:
        """Of the full fit, which must not be exact."""
        description = self.estimator.loss.describe(self.full.resid, self.full.scale, self._p)
        if not 0 < description.tau < math.inf:
            raise GpError(
                f"With tuning={self.estimator.tuning} almost every row counts as an outlier, so the error "
                "scale cannot be estimated. Use a larger constant, or tuning=None."
            )
        return description

    @property
    def has_ties(self) -> bool:
        """Whether ties among the responses can draw a model's own scale down."""
        return self.problem.response.is_tied or self.full.is_held

    @cached_property
    def metric(self) -> Metric:
        """G_p's own sum of squares, in which rows that an anchored estimator rejects do not count."""
        if self.estimator.is_anchored and not self.full.is_exact:
            return Metric.of_weights(self.problem.basis.vectors, self.description.weights)
        return PLAIN

    @cached_property
    def evidence(self) -> Evidence:
        return evidence_of(self.problem, self.full.resid, self.full.scale, self.description, self.metric)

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
        # With tied responses, small models' own scales would collapse where large ones' do not.
        is_anchored = self.estimator.is_anchored or (self.estimator.is_robust and self.has_ties)
        starts, scale = (self.projections(models), full.scale) if is_anchored else (None, None)
        fits = self.estimator.fit(
            Job(self.problem, masks, starts, scale, self.backend, absorbed=self.problem.absorbed())
        )
        fits.coordinates[masks.all(axis=1)] = full.coordinates  # This makes its distance exactly 0.
        return fits
