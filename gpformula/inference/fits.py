"""Fit one model in its own formula's coding, and record it."""

from itertools import compress

import numpy as np
import pandas as pd

from gpformula.design.searchable import sample_of
from gpformula.estimators.final import Request, final_fit
from gpformula.estimators.groups import Groups
from gpformula.estimators.problem import Regressand
from gpformula.linalg.arrays import Bools, Floats
from gpformula.results.records import FitRecord, Model


def fit_terms(model: Model) -> FitRecord:
    analysis = model.analysis
    design, used, set_aside = analysis.design, analysis.used, analysis.set_aside
    coding = design.coding(model.places)
    own = coding if model.absorbed is None else design.coding(model.places, model.absorbed)
    sample = sample_of(design, own, model.absorbed)
    aside = (
        coding.build({key: design.values[key][set_aside] for key in design.keys_of(coding)}, len(set_aside))
        if len(set_aside)
        else np.empty((len(coding.names), 0))
    )
    data = Regressand.of(sample.on_rows(used) if len(set_aside) else sample, analysis.response)
    basis, kept = data.basis, data.basis.kept
    full = analysis.full_fitted, analysis.full_scale
    fit, evidence = final_fit(
        data, Request(analysis.method.estimator, *full, model.start, analysis.options.backend, True)
    )
    params, root_covariance = data.coefficients(fit.coordinates), basis.coefficient_map()
    if evidence and data.k:
        root_covariance = root_covariance @ analysis.covariance.root(evidence)
    is_level = np.zeros(len(kept), bool)
    if data.groups:
        is_level = ~np.isin(coding.names, own.names)
        kept, params, root_covariance = _with_levels(data, data.groups, fit.effects, is_level, params, root_covariance)

    def on_all_rows(of_used: Floats, of_aside: Floats | float) -> Floats:
        values = np.empty(design.n)
        values[used], values[set_aside] = of_used, of_aside
        return values

    roots = np.ones(design.n) if design.root_weights is None else design.root_weights
    with np.errstate(over="ignore", invalid="ignore"):
        predicted = np.nan_to_num(params @ aside[kept])
    fitted = on_all_rows(data.fitted(fit.coordinates, fit.effects) / roots[used] + data.response.centre, predicted)
    missed = (design.y - design.offset)[set_aside] - predicted
    weighted_resid = on_all_rows(fit.resid, missed * roots[set_aside])
    return FitRecord(
        model=model,
        coding=coding,
        kept=kept,
        names=pd.Index(list(compress(coding.names, kept))),
        params=params,
        root_covariance=root_covariance,
        tau=evidence.description.tau if evidence else 0.0,
        scale=fit.scale,
        converged=fit.converged,
        is_held=fit.is_held,
        df_resid=data.n - data.p,
        df_tests=analysis.covariance.df(data.n, data.p),
        fitted=fitted + design.offset,
        resid=weighted_resid / roots,
        weighted_resid=weighted_resid,
        is_level=is_level[kept],
        robust_weights=on_all_rows(evidence.description.weights if evidence else (fit.resid == 0) * 1.0, 0.0),
    )


def _with_levels(
    data: Regressand, groups: Groups, effects: Floats, is_level: Bools, params: Floats, root: Floats
) -> tuple[Bools, Floats, Floats]:
    """The kept columns, the coefficients and the root of their covariance, as if the levels had been dummies.

    A level's own share of its variance is the classical one, under any covariance.
    """
    means, count = groups.means[data.basis.kept].T, len(groups.levels)
    levels = data.response.centre + effects / groups.lengths - means @ params
    kept = np.zeros(len(is_level), bool)
    kept[~is_level], kept[np.flatnonzero(is_level)[np.r_[0, groups.levels[1:]]]] = data.basis.kept, True
    places, others = np.flatnonzero(is_level[kept]), np.flatnonzero(~is_level[kept])
    all_params, all_root = np.empty(data.p), np.zeros((data.p, data.p))
    all_params[others], all_root[others, : data.k] = params, root
    all_params[places], all_root[places, : data.k] = levels, -means @ root
    all_root[places, data.k + np.arange(count)] = 1 / groups.lengths
    all_params[places[1:]] -= all_params[0]  # The first level is the baseline, and the intercept.
    all_root[places[1:], : data.k + 1] -= all_root[0, : data.k + 1]
    return kept, all_params, all_root
