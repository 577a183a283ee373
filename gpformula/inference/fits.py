"""Fit one model in its own formula's coding. The kernel finds the solution, and statsmodels' RLM confirms it."""

import numpy as np
import pandas as pd

from gpformula.estimators.fitting import fit_model
from gpformula.estimators.metric import Metric
from gpformula.estimators.problem import Regressand
from gpformula.linalg.arrays import Floats, length
from gpformula.linalg.basis import orthonormalise
from gpformula.results.records import FitRecord, Model


def fit_terms(model: Model) -> FitRecord:
    analysis = model.analysis
    design, estimator = analysis.design, analysis.method.estimator
    coding = design.coding(model.places)
    basis = orthonormalise(design.matrix(coding), design.root_weights, design.intercept)
    data = Regressand(basis, analysis.response)
    fit = fit_model(data, estimator, "statsmodels", *_start(model, data))

    root_covariance, tau, weights = basis.coefficient_map(), 0.0, (fit.resid == 0).astype(float)
    if not fit.is_exact:
        description = estimator.loss.describe(fit.resid, fit.scale, data.k)
        tau, weights = description.tau, description.weights
        factor = Metric.of_weights(basis.vectors, weights if estimator.is_anchored else None).factor
        if factor is not None and data.k:  # Rows that MM rejects must not make its coefficients look precise.
            root_covariance = np.linalg.solve(factor, root_covariance.T).T
    root_weights = 1.0 if design.root_weights is None else design.root_weights
    return FitRecord(
        model=model,
        coding=coding,
        kept=basis.kept,
        names=pd.Index([name for name, kept in zip(coding.names, basis.kept, strict=True) if kept]),
        params=data.coefficients(fit.coordinates),
        root_covariance=root_covariance,
        tau=tau,
        scale=fit.scale,
        converged=fit.converged,
        df_resid=data.n - data.k,
        fitted=fit.coordinates @ basis.vectors / root_weights + data.response.centre + design.offset,
        resid=fit.resid / root_weights,
        weighted_resid=fit.resid,
        robust_weights=weights,
    )


def _start(model: Model, data: Regressand) -> tuple[Floats, float | None]:
    """The search's solution, found again if it was not kept, and the scale if that is fixed."""
    analysis, vectors, response = model.analysis, data.basis.vectors, data.response
    estimator, full = analysis.method.estimator, analysis.full_fitted
    if analysis.is_exact:
        start: Floats = vectors @ full
        scale = 0.0
        if length(full - start @ vectors) >= response.exact_unit(full):
            fit = fit_model(data, estimator, "numba")
            start, scale = fit.coordinates, fit.scale
        return start, max(scale, response.exact_scale) if estimator.is_anchored else None
    fixed_scale = analysis.full_scale if estimator.is_anchored else None
    if model.start is not None:
        return vectors @ model.start, fixed_scale
    first = None
    if fixed_scale:
        roots = np.sqrt(estimator.loss.describe(analysis.full_resid, fixed_scale, 0).weights)
        first = np.linalg.lstsq((vectors * roots).T, full * roots)[0]
    return fit_model(data, estimator, analysis.options.backend, first, fixed_scale).coordinates, fixed_scale
