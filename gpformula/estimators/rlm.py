"""Fits by statsmodels' RLM, arranged so that its defaults cannot go wrong.

RLM is given an orthonormal design and, as its response, the residuals of the current fit in units of their
scale. Its test on the coefficients is then free of units, its pseudo-inverse is well conditioned, and a
huge offset or outlier costs no digits.
"""

import math
from typing import Any

import numpy as np
from statsmodels.robust import norms
from statsmodels.robust.robust_linear_model import RLM, RLMResults, RLMResultsWrapper

from gpformula.estimators.estimators import MAX_STEPS, TOLERANCE, Estimator
from gpformula.estimators.kernels import MAD_CONSTANT, REVERSALS_BEFORE_DAMPING, ROUNDING, median_size
from gpformula.linalg.arrays import Floats

STEPS_PER_ROUND = 50
FARTHEST = 1e8  # scales; psi is flat long before this


class _OrthonormalRLM(RLM):
    def _initialize(self) -> None:
        """Skip three singular value decompositions whose answers are known."""
        n, p = self.exog.shape
        self.normalized_cov_params = np.eye(p)
        self.nobs, self.df_resid, self.df_model = float(n), float(n - p), float(p - 1)


class _Scale:
    """The MAD as MASS defines it, damped if it keeps changing direction."""

    def __init__(self, floor: float) -> None:
        self.floor, self.value, self.unit = floor, 0.0, 1.0
        self.rising, self.reversals, self.damping = True, 0, 1.0

    def __call__(self, model: Any, resid: Floats) -> float:
        mad = max(median_size(resid) / MAD_CONSTANT * self.unit, self.floor)
        if mad != self.value and (mad > self.value) != self.rising:
            self.rising, self.reversals = not self.rising, self.reversals + 1
            if self.reversals % REVERSALS_BEFORE_DAMPING == 0:
                self.damping = max(self.damping / 2, 1 / 64)
        self.value = self.damping * mad + (1 - self.damping) * self.value
        return self.value / self.unit


def _norm(estimator: Estimator) -> Any:
    by_name = {"huber": norms.HuberT, "hampel": norms.Hampel, "ols": norms.LeastSquares}
    return by_name.get(estimator.name, norms.TukeyBiweight)(*estimator.tuning)


def fit_with_rlm(
    vectors: Floats, y: Floats, start: Floats, estimator: Estimator, floor: float, fixed_scale: float | None
) -> tuple[Floats, float, bool]:
    """Returns the coordinates in `vectors`, the scale, and whether it converged."""
    p, n = vectors.shape
    coef, rule = start.copy(), _Scale(floor)
    resid = y - coef @ vectors
    scale = fixed_scale or rule(None, resid)
    for _ in range(MAX_STEPS // STEPS_PER_ROUND):
        if p == 0 or scale <= floor:
            return coef, scale, True
        rule.unit = scale
        tolerance = rule.damping * TOLERANCE * math.sqrt(n) + ROUNDING * p * np.abs(coef).max() / scale
        endog = resid.clip(-FARTHEST * scale, FARTHEST * scale) / scale
        with np.errstate(all="ignore"):
            result = _OrthonormalRLM(endog, vectors.T, M=_norm(estimator), hasconst=False).fit(
                start_params=np.zeros(p),
                start_scale=1.0,
                scale_est=rule,
                update_scale=fixed_scale is None,
                conv="coefs",
                tol=tolerance,
                maxiter=STEPS_PER_ROUND + 1,
            )
        coef += scale * result.params
        scale = fixed_scale or rule.value
        if result.fit_history["iteration"] == 2:  # the first step, from fresh residuals, was negligible
            return coef, scale, True
        resid = y - coef @ vectors
    return coef, scale, False


def results_in_user_units(
    endog: Any, exog: Any, estimator: Estimator, params: Floats, unscaled: Floats, scale: float, tau: float
) -> Any:
    """RLM's results object for a finished fit, with R's standard errors."""
    model = RLM(endog, exog, M=_norm(estimator))
    model.df_resid, model.df_model = float(len(endog) - len(params)), float(len(params) - 1)
    model.scale, model.normalized_cov_params = scale, unscaled
    with np.errstate(all="ignore"):
        resid = model.endog - model.exog @ params
        model.weights = model.M.weights(resid / scale) if scale else np.ones(len(resid))
        results = RLMResults(model, params, unscaled, scale)
        results.cov_params_default = results._cache["bcov_scaled"] = tau * unscaled * tau
    results.fit_history = {"iteration": 1}
    results.fit_options = {"cov": "H1", "scale_est": "mad", "norm": type(model.M).__name__, "conv": "coefs"}
    return RLMResultsWrapper(results)
