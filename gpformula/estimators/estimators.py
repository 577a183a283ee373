"""The estimators. A new one is a subclass of `Estimator`; naming it puts it in `ESTIMATORS`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from gpformula.errors import GpError
from gpformula.estimators.kernels import Fits
from gpformula.estimators.losses import HUBER, BisquareLoss, HampelLoss, HuberLoss, Loss, SquaredLoss, finished
from gpformula.estimators.m_estimates import Job, iterate, m_estimates
from gpformula.estimators.s_estimate import s_estimate
from gpformula.linalg.arrays import Floats, length
from gpformula.options import is_number

ESTIMATORS: dict[str, type[Estimator]] = {}


@dataclass(frozen=True)
class Estimator:
    """An M-estimate as `MASS::rlm` makes it: from least squares, with each fit's own MAD as the scale."""

    tuning: tuple[float, ...]

    name: ClassVar[str]  # The value of `estimator=`.
    title: ClassVar[str]
    loss_type: ClassVar[type[Loss]]
    default_tuning: ClassVar[tuple[float, ...]]
    tuning_help: ClassVar[str] = "one positive number"
    scale_title: ClassVar[str] = "Robust residual scale"
    scale_rule: ClassVar[str] = "mad"  # What `.rlm` reports as its scale estimate.
    r_fitter: ClassVar[str] = "rlm"  # The file in export/r that makes this fit in R.
    r_tolerance: ClassVar[float] = 1e-7  # How closely R can repeat it.
    screens_rows: ClassVar[bool] = False  # It ignores bad leverage rows, and rows that are fitted exactly.
    is_anchored: ClassVar[bool] = False  # Subsets take the full fit's scale and row weights, and start from it.

    def __init_subclass__(cls) -> None:
        ESTIMATORS[cls.name] = cls

    @classmethod
    def tuned(cls, tuning: Any) -> Estimator:
        """With the user's constants, or with its own for None."""
        if tuning is None:
            return cls(cls.default_tuning)
        values = tuning if isinstance(tuning, tuple) else (tuning,)
        is_positive = all(is_number(value) and value > 0 for value in values)
        if not (is_positive and len(values) == len(cls.default_tuning) > 0 and cls.accepts(values)):
            raise GpError(f"tuning={tuning!r} does not suit estimator={cls.name!r}. Use {cls.tuning_help}.")
        return cls(tuple(map(float, values)))

    @staticmethod
    def accepts(tuning: tuple[float, ...]) -> bool:
        return True

    @cached_property
    def loss(self) -> Loss:
        return self.loss_type(self.tuning)

    @property
    def is_robust(self) -> bool:
        return self.loss.has_bounded_psi

    def fit(self, job: Job) -> Fits:
        return m_estimates(job, self.loss)

    def scale_of(self, resid: Floats, p: int, iterated: float) -> float:
        """The scale to report, given the one at which the iteration ended."""
        return iterated


class Huber(Estimator):
    name, title, loss_type, default_tuning = "huber", "Huber M-estimation", HuberLoss, HUBER.tuning


class Auto(Huber):
    name, screens_rows = "auto", True


class MM(Estimator):
    """An S-estimate with 50% breakdown, then an M-step at its scale, as `robustbase::lmrob` makes it."""

    name, title, loss_type, default_tuning = "mm", "MM-estimation", BisquareLoss, (4.685061,)
    scale_rule, r_fitter, is_anchored = "S-estimate", "mm", True
    r_tolerance = 1e-4  # There are two random searches for one S-estimate.

    def fit(self, job: Job) -> Fits:
        if job.starts is None:
            basis, response = job.data.basis, job.data.response
            start, scale = s_estimate(basis, response.clipped, job.least_scale)
            if response.follows_clipped_rows(basis.vectors, start[None])[0]:
                start, scale = s_estimate(basis, response.values, job.least_scale)
            job = replace(job, starts=start[None], scale=max(scale, response.exact_scale))
        return super().fit(job)


class Bisquare(Estimator):
    name, title, loss_type, default_tuning = "bisquare", "Bisquare M-estimation", BisquareLoss, (4.685,)


class Hampel(Estimator):
    name, title, loss_type, default_tuning = "hampel", "Hampel M-estimation", HampelLoss, (2.0, 4.0, 8.0)
    tuning_help = "three numbers with 0 < a <= b < c"

    @staticmethod
    def accepts(tuning: tuple[float, ...]) -> bool:
        return tuning[0] <= tuning[1] < tuning[2]


class LeastSquares(Estimator):
    name, title, loss_type, default_tuning = "ols", "Least squares", SquaredLoss, ()
    tuning_help, scale_title, scale_rule, r_fitter = "None", "Residual standard error", "root mean square", "ols"

    def fit(self, job: Job) -> Fits:
        response = job.data.response
        if job.backend == "numba" or job.data.groups:
            return finished(job.first(response.values))
        any_scale = max(length(response.values), response.spread)  # No row is downweighted.
        return iterate(replace(job, scale=any_scale), self.loss, response.values)

    def scale_of(self, resid: Floats, p: int, iterated: float) -> float:
        return length(resid) / math.sqrt(len(resid) - p)
