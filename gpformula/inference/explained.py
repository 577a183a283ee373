"""R squared, which outliers do not ruin.

This is Renaud and Victoria-Feser's, as in robustbase's summary of lmrob: the weighted sum of squares of the fitted
values, over that plus the residuals'. A robust fit's rows get the bisquare's weights whatever its own loss is, since
under Huber's a single gross error could still take R squared to 0.
"""

import math

import numpy as np

from gpformula.estimators.estimators import MM
from gpformula.linalg.arrays import length
from gpformula.results.records import FitRecord

CONSISTENCY = 1.207617  # E(w) / E(w z^2) for the bisquare's weights w and normal z; it makes up for their shrinkage.


def r_squared(fit: FitRecord) -> tuple[float, float]:
    """The plain one, and the one adjusted for the number of coefficients. An offset does not count as explained."""
    analysis, design = fit.model.analysis, fit.design
    fitted, resid = (fit.fitted - design.offset)[analysis.used], fit.weighted_resid[analysis.used]
    roots, factor = np.ones(len(resid)), 1.0
    if fit.is_exact:
        roots = 1.0 * (resid == 0)
    elif analysis.method.estimator.is_robust:
        roots, factor = np.sqrt(MM.tuned(None).loss.describe(resid, fit.scale, 0).weights), CONSISTENCY
    unexplained = math.sqrt(factor) * length(roots * resid)
    if analysis.root_weights is not None:
        roots = roots * analysis.root_weights
    if design.intercept and roots.any():
        fitted = fitted - np.average(fitted, weights=(roots / roots.max()) ** 2)
    explained = length(roots * fitted) if len(fit.params) > design.intercept else 0.0
    total = math.hypot(explained, unexplained)
    share = (explained / total) ** 2 if total else math.nan
    return share, 1 - (1 - share) * (len(resid) - design.intercept) / fit.df_resid if fit.df_resid else math.nan
