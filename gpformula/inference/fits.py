"""Fit one model in its own formula's coding, and record it."""

import numpy as np
import pandas as pd

from gpformula.estimators.final import Request, final_fit
from gpformula.estimators.problem import Regressand
from gpformula.linalg.arrays import Floats
from gpformula.linalg.basis import orthonormalise
from gpformula.results.records import FitRecord, Model


def fit_terms(model: Model) -> FitRecord:
    analysis = model.analysis
    design, used, set_aside = analysis.design, analysis.used, analysis.set_aside
    coding = design.coding(model.places)
    matrix = design.matrix(coding)
    aside = matrix[:, set_aside]
    basis = orthonormalise(matrix[:, used], analysis.root_weights, design.intercept)
    data = Regressand(basis, analysis.response)
    full = analysis.full_fitted, analysis.full_scale
    fit, evidence = final_fit(
        data, Request(analysis.method.estimator, *full, model.start, analysis.options.backend, True)
    )
    params = data.coefficients(fit.coordinates)

    def on_all_rows(of_used: Floats, of_aside: Floats | float) -> Floats:
        values = np.empty(design.n)
        values[used], values[set_aside] = of_used, of_aside
        return values

    roots = np.ones(design.n) if design.root_weights is None else design.root_weights
    with np.errstate(over="ignore", invalid="ignore"):
        predicted = np.nan_to_num(params @ aside[basis.kept])
    fitted = on_all_rows(fit.coordinates @ basis.vectors / roots[used] + data.response.centre, predicted)
    missed = (design.y - design.offset)[set_aside] - predicted
    weighted_resid = on_all_rows(fit.resid, missed * roots[set_aside])
    root_covariance = basis.coefficient_map()
    if evidence and data.k:
        root_covariance = root_covariance @ analysis.covariance.root(evidence)
    return FitRecord(
        model=model,
        coding=coding,
        kept=basis.kept,
        names=pd.Index([name for name, kept in zip(coding.names, basis.kept, strict=True) if kept]),
        params=params,
        root_covariance=root_covariance,
        tau=evidence.description.tau if evidence else 0.0,
        scale=fit.scale,
        converged=fit.converged,
        is_held=fit.is_held,
        df_resid=data.n - data.k,
        df_tests=analysis.covariance.df(data.n, data.k),
        fitted=fitted + design.offset,
        resid=weighted_resid / roots,
        weighted_resid=weighted_resid,
        robust_weights=on_all_rows(evidence.description.weights if evidence else (fit.resid == 0) * 1.0, 0.0),
    )
