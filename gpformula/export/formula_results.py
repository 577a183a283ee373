"""A fit as statsmodels' results of a formula, which is what packages such as marginaleffects and stargazer read."""

import re
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.base.model import LikelihoodModelResults, LikelihoodResultsWrapper
from statsmodels.robust.robust_linear_model import RLM

from gpformula.errors import GpError
from gpformula.export.code_pieces import column_code
from gpformula.export.patsy_spelling import patsy_formula
from gpformula.inference.explained import r_squared
from gpformula.linalg.arrays import Floats, Ints
from gpformula.results.records import FitRecord

TOLERANCE = 1e-6  # A share of a column's size. It passes rounding, and no difference of meaning.


def formula_results(fit: FitRecord) -> Any:
    """See `Fit.to_statsmodels`. The model only holds the data and the formula; statsmodels fits nothing."""
    analysis, design = fit.model.analysis, fit.design
    if not len(fit.params):
        raise GpError("This model has no columns, and statsmodels cannot hold one without any.")
    terms = patsy_formula(design, fit.model.places).split(" ~ ", 1)[1]
    frame, response = _frame(fit, terms), design.labels[design.response].replace("`", "")
    frame[response] = design.y[analysis.used]
    formula = f"{column_code(response)} ~ {terms}"
    model = RLM.from_formula(formula, frame, eval_env={"np": np})
    ours = _our_columns(fit, formula, frame, model.exog)
    model.data.xnames, model.data.ynames = [fit.coding.names[at] for at in ours], response

    params, root = np.zeros(len(fit.kept)), np.zeros((len(fit.kept), len(fit.params)))
    params[fit.kept], root[fit.kept] = fit.params, fit.tau * fit.root_covariance
    results = LikelihoodModelResults(model, params[ours], root[ours] @ root[ours].T, use_t=True)
    results.nobs, results.df_resid = analysis.nobs, fit.df_tests
    if analysis.method.estimator.is_robust:
        results.prsquared = r_squared(fit)[0]
    else:
        results.rsquared, results.rsquared_adj = r_squared(fit)
    return LikelihoodResultsWrapper(results)


def _frame(fit: FitRecord, terms: str) -> pd.DataFrame:
    """The predictors on the rows that the fit uses. marginaleffects wants every factor as categories of text."""
    design = fit.design
    names = design.columns_of(design.keys_of(fit.coding))
    frame = pd.DataFrame({name: design.columns[name].array[design.kept] for name in names}, design.index)
    for name in names:
        code = column_code(name)
        is_coded = 0 < terms.count(f"C({code})") == len(re.findall(rf"(?<!\w){re.escape(code)}(?!\w)", terms))
        if is_coded or frame[name].dtype.kind == "O":
            levels = frame[name].astype("category").cat.remove_unused_categories()
            frame[name] = levels.cat.rename_categories(str) if is_coded else levels
    return frame.iloc[fit.model.analysis.used].copy()


def _our_columns(fit: FitRecord, formula: str, frame: pd.DataFrame, theirs: Floats) -> Ints:
    """Our column for each of patsy's, which puts the terms in another order."""
    description = patsy.ModelDesc.from_formula(formula)
    info = patsy.dmatrix(patsy.ModelDesc([], description.rhs_termlist), frame, patsy.EvalEnvironment([{"np": np}]))
    slices = [info.design_info.term_slices[term] for term in sorted(description.rhs_termlist, key=_order)]
    order = np.concatenate([np.arange(part.start, part.stop) for part in slices])
    ours = fit.design.matrix(fit.coding)[:, fit.model.analysis.used]
    if (
        theirs.T.shape != ours.shape
        or (np.abs(theirs.T[order] - ours).max(axis=1) > TOLERANCE * np.abs(ours).max(axis=1)).any()
    ):
        raise GpError(f"patsy would code {fit.model.formula} differently. Compute its terms as columns, or use .rlm.")
    return np.argsort(order)


def _order(term: patsy.Term) -> int:
    return len(term.factors)
