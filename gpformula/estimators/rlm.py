"""Fits by statsmodels' RLM, arranged so that its defaults cannot go wrong.

RLM is given an orthonormal design and, as its response, the residuals of the current fit in units of their
scale. Its test on the coefficients is then free of units, its pseudo-inverse is well conditioned, and a
huge offset or outlier costs no digits.
"""

import math
from typing import Any

import numpy as np
from statsmodels.robust import norms
from statsmodels.robust.robust_linear_model import RLM

from gpformula.estimators.kernels import DAMPING, MAD_CONSTANT, ROUNDING, SCALE, Rule, follow_mad, median_size
from gpformula.estimators.losses import Loss
from gpformula.linalg.arrays import Floats

STEPS_PER_ROUND = 50  # After this many, RLM gets fresh residuals, which lets it converge to the last digit.
FARTHEST = 1e8  # psi is flat long before this many scales.


class _OrthonormalRLM(RLM):
    def _initialize(self) -> None:
        """Skip three singular value decompositions whose answers are known. RLM has no public way to do that."""
        n, p = self.exog.shape
        self.normalized_cov_params = np.eye(p)
        self.nobs, self.df_resid, self.df_model = float(n), float(n - p), float(p - 1)


class _Scale:
    """The kernel's rule for the scale, for residuals that are in `unit`s."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.unit, self.state = rule, 1.0, np.zeros(4)
        self.state[DAMPING] = 1.0

    def __call__(self, model: Any, resid: Floats) -> float:
        mad = max(median_size(resid) / MAD_CONSTANT * self.unit, self.rule.least_scale)
        return follow_mad(self.state, mad) / self.unit


def norm_of(loss: Loss) -> Any:
    return getattr(norms, loss.rlm_norm)(*loss.tuning)


def fit_with_rlm(
    vectors: Floats, y: Floats, start: Floats, loss: Loss, rule: Rule, fixed_scale: float | None
) -> tuple[Floats, float, bool]:
    """Returns the coordinates in `vectors`, the scale, and whether it converged."""
    p, n = vectors.shape
    coef, find_scale = start.copy(), _Scale(rule)
    resid = y - coef @ vectors
    scale = fixed_scale or find_scale(None, resid)
    # Where no row has weight, RLM goes back to the round's start. With rounds of one step it stays, as the kernel does.
    steps = STEPS_PER_ROUND if loss.is_convex else 1
    for _ in range(rule.max_steps // steps):
        if p == 0 or scale <= rule.least_scale:
            return coef, scale, True
        find_scale.unit = scale
        rounding = ROUNDING * p * np.abs(coef).max() / scale
        negligible = find_scale.state[DAMPING] * rule.tolerance * math.sqrt(n) + rounding
        endog = resid.clip(-FARTHEST * scale, FARTHEST * scale) / scale
        with np.errstate(all="ignore"):
            result = _OrthonormalRLM(endog, vectors.T, M=norm_of(loss), hasconst=False).fit(
                start_params=np.zeros(p),
                start_scale=1.0,
                scale_est=find_scale,
                update_scale=fixed_scale is None,
                conv="coefs",
                tol=negligible,
                maxiter=steps + 1,
            )
        coef += scale * result.params
        scale = fixed_scale or float(find_scale.state[SCALE])
        if result.fit_history["iteration"] == 2 and np.abs(result.params).max() <= negligible:
            return coef, scale, True
        resid = y - coef @ vectors
    return coef, scale, False
