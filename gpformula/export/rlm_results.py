"""A finished fit as statsmodels' results, in the user's units and with our standard errors."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.robust.robust_linear_model import RLM, RLMResults, RLMResultsWrapper

from gpformula.errors import GpError
from gpformula.estimators.rlm import norm_of
from gpformula.results.records import FitRecord

_LARGEST = 1e150  # The square of a larger number, or of its inverse, is near the limits of a float.


class _Results(RLMResults):
    converged: bool

    def summary(self, *arguments: Any, **options: Any) -> Any:
        """RLM only confirmed this fit, so it has no count of iterations to show."""
        shown = copy.copy(self)
        shown.fit_history = {"iteration": 0}
        summary = RLMResults.summary(shown, *arguments, **options)
        for label, value, *_ in summary.tables[0]:
            if "Iterations" in label.data:
                label.data, value.data = "Converged:", str(self.converged)
        return summary


def rlm_results(fit: FitRecord) -> Any:
    """As RLM has neither, weights and offsets are applied to its data."""
    analysis = fit.model.analysis
    design, estimator, used = analysis.design, analysis.method.estimator, analysis.used
    if not len(fit.params):
        raise GpError("This model has no columns, and statsmodels cannot hold one without any.")
    sizes = np.append(fit.bse, fit.scale)
    if not fit.is_exact and ((sizes > _LARGEST) | ((sizes > 0) & (sizes < 1 / _LARGEST))).any():
        raise GpError(
            "statsmodels works with variances, and this fit's are too large or too small for a float. Rescale the "
            "response or the predictors, or use params, bse and conf_int(), which need no variances."
        )
    root_weights = 1.0 if design.root_weights is None else design.root_weights
    exog = pd.DataFrame((design.matrix(fit.coding)[fit.kept] * root_weights).T, design.index, fit.names)
    endog = pd.Series((design.y - design.offset) * root_weights, design.index, name=design.labels[design.response])
    with np.errstate(all="ignore"):
        model = RLM(endog.iloc[used], exog.iloc[used], M=norm_of(estimator.loss))
        unscaled = fit.root_covariance @ fit.root_covariance.T
        model.df_resid, model.df_model = float(fit.df_resid), float(len(fit.params) - 1)
        model.scale, model.normalized_cov_params, model.weights = fit.scale, unscaled, fit.robust_weights[used].copy()
        results = _Results(model, fit.params.copy(), unscaled, fit.scale)
        results.cov_params_default = results._cache["bcov_scaled"] = fit.tau * unscaled * fit.tau
    results.converged, results.fit_history = fit.converged, {}
    results.fit_options = {
        "cov": "H1" if analysis.covariance.is_classical else analysis.cov,
        "scale_est": "held" if fit.is_held else estimator.scale_rule,
        "norm": estimator.loss.rlm_norm,
        "conv": "coefs",
    }
    return RLMResultsWrapper(results)
