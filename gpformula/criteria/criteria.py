"""The criteria. A new one is a subclass of `Criterion`; naming it puts it in `CRITERIA`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpformula.criteria.objective import LogLikelihood, Objective, RobustLoss, Wald
from gpformula.errors import GpError
from gpformula.estimators.covariances import Covariance
from gpformula.estimators.fitting import Fitter
from gpformula.estimators.metric import Metric
from gpformula.linalg.arrays import Floats
from gpformula.options import Options

CRITERIA: dict[str, type[Criterion]] = {}


@dataclass(frozen=True)
class Criterion:
    """A way to score models. The smallest score wins."""

    options: Options

    name: ClassVar[str]  # The value of `criterion=`.
    title: ClassVar[str]
    formula: ClassVar[str]  # The score, as the summary prints it.
    r_formula: ClassVar[str]  # The same in the terms of export/r/check.R.
    own_estimator: ClassVar[str | None] = None  # The estimator that it is defined with, if there is only one.
    own_options: ClassVar[tuple[str, ...]] = ()  # The options that no other criterion uses.
    is_bounded: ClassVar[bool] = True  # Without a least-squares bound, every subset has to be listed.

    def __init_subclass__(cls) -> None:
        CRITERIA[cls.name] = cls

    def objective(self, fitter: Fitter) -> Objective:
        """The scores of this problem's models. The full fit is not exact."""
        raise NotImplementedError

    def objective_under(self, fitter: Fitter, covariance: Covariance) -> Objective:
        """Most criteria are defined without a covariance, which then changes only the standard errors."""
        return self.objective(fitter)

    @property
    def sets_rows_aside(self) -> bool:
        return True

    @property
    def uses_covariance(self) -> bool:
        """Whether it measures in the full fit's covariance. It then needs a sparse fit's once the design is crowded."""
        return False

    @property
    def why_not_wide(self) -> str | None:
        """What keeps it from a design that has no full fit."""
        return f"criterion={self.name!r} is defined by the full model's fit"

    def definition(self, is_wald: bool, is_screened: bool) -> str:
        return self.formula

    def r_definition(self, objective: Objective) -> str:
        return self.r_formula


def _sizes(fitter: Fitter) -> Floats:
    """Every p that a model can have, by its number of columns in the basis."""
    return np.arange(fitter.problem.k + 1.0) + fitter.problem.n_absorbed


class Gp(Criterion):
    name, title, own_options = "gp", "Gp", ("penalty", "scale")

    def objective(self, fitter: Fitter) -> Objective:
        scale, layout = self.options.scale, fitter.problem.layout
        if scale == "robust":
            unit = fitter.description.tau
        else:
            unit = math.sqrt(fitter.problem.n) if scale == "paper" else float(scale)
        term_price = math.log(max(layout.n_candidates, 1)) if self.options.penalty == "p3" else 0.0
        return Objective(fitter, unit, self._size_penalty(fitter), term_price)

    def objective_under(self, fitter: Fitter, covariance: Covariance) -> Objective:
        plain = self.objective(fitter)
        if (covariance.is_classical and not fitter.problem.groups) or not self.uses_covariance:
            return plain
        return Wald(fitter, plain.unit, plain.penalty, plain.term_price, metric=covariance.metric(fitter.evidence))

    @property
    def sets_rows_aside(self) -> bool:
        return self.options.scale != "paper"

    @property
    def uses_covariance(self) -> bool:
        return self.options.scale == "robust"

    @property
    def why_not_wide(self) -> str | None:
        if self.options.scale == "paper":
            return "scale='paper' measures distances from the full model's fit"
        return "penalty='p1' is Mallows', and counts the full model's columns" if self.options.penalty == "p1" else None

    def screened(self, fitter: Fitter, target: Floats, metric: Metric, term_price: float) -> Objective:
        """For a working set that was screened from more terms, which is what `term_price` pays for."""
        plain = self.objective(fitter)
        term_price *= self.options.penalty == "p3"
        return Wald(fitter, plain.unit, plain.penalty, term_price, metric=metric, target=target)

    def _size_penalty(self, fitter: Fitter) -> Floats:
        penalty, problem = self.options.penalty, fitter.problem
        if callable(penalty):
            forced = np.arange(len(problem.layout.widths)) < problem.layout.n_forced
            smallest = int(problem.layout.sizes(forced[None])[0])
            values = [
                _checked(penalty, problem.n, p, problem.p) for p in range(smallest + problem.n_absorbed, problem.p + 1)
            ]
            return np.array(values[:1] * smallest + values)
        if penalty == "p1":
            return 2 * _sizes(fitter) - problem.p
        return _sizes(fitter) * (math.log(problem.n) if isinstance(penalty, str) else float(penalty))

    def definition(self, is_wald: bool, is_screened: bool) -> str:
        scale, penalty = self.options.scale, self.options.penalty
        robust = "Wald" if is_wald else "SS/tau^2"
        distance = {"robust": robust, "paper": "SS/n"}[scale] if isinstance(scale, str) else f"SS/{float(scale):g}^2"
        if is_screened and penalty == "p3":
            return f"{distance} + p log(n) + 2t log(m)"
        if isinstance(penalty, str):
            return f"{distance} + " + {"p1": "2p - k", "p2": "p log(n)", "p3": "p log(n) + t log(m)"}[penalty]
        return f"{distance} + " + ("f(n, p, k)" if callable(penalty) else f"{float(penalty):g} p")

    def r_definition(self, objective: Objective) -> str:
        scale, penalty = self.options.scale, self.options.penalty
        unit = {"robust": "full$tau", "paper": "sqrt(n)"}[scale] if isinstance(scale, str) else repr(float(scale))
        if isinstance(penalty, str):
            price = {"p1": "2 * p - k", "p2": "p * log(n)", "p3": "p * log(n) + t * term_price"}[penalty]
        elif callable(penalty):
            price = f"c({', '.join(map(repr, objective.penalty.tolist()))})[p + 1]"
        else:
            price = f"{float(penalty)!r} * p"
        if isinstance(objective, Wald):
            return f"wald(fit$x, {unit}) + {price}"
        return f"sum(emphasis * ((full$fitted - fit$fitted) / {unit})^2) + {price}"


def _checked(penalty: Callable[[int, int, int], float], n: int, p: int, k: int) -> float:
    try:
        value = float(penalty(n, p, k))
    except GpError:
        raise
    except Exception as error:
        raise GpError(f"penalty({n}, {p}, {k}) failed: {error}. It must be a function f(n, p, k).") from error
    if not math.isfinite(value):
        raise GpError(
            f"penalty({n}, {p}, {k}) returned {value}. It must return a finite number for every size; to cap "
            "the size, use max_terms."
        )
    return value


class Aic(Criterion):
    name, title, own_estimator = "aic", "AIC", "ols"
    formula, r_formula = "n log(RSS/n) + 2p", "n * log(sum(fit$resid^2) / n) + 2 * p"

    def objective(self, fitter: Fitter) -> Objective:
        return LogLikelihood(fitter, 2 * _sizes(fitter))


class Aicc(Criterion):
    """Hurvich and Tsai's AIC for small samples, with every constant. K counts the error variance too: it is p + 1."""

    name, title, own_estimator = "aicc", "AICc", "ols"
    formula = "-2 log(L) + 2K n/(n - K - 1), K = p + 1"

    # AICc is not defined without spare rows. Dividing by this instead costs more than any fit can gain.
    NO_SPARE_ROWS = 1e-3

    def objective(self, fitter: Fitter) -> Objective:
        problem = fitter.problem
        n, counts = problem.n, _sizes(fitter) + 1
        if n <= (needed := int(problem.layout.sizes(problem.layout.required)) + problem.n_absorbed + 2):
            raise GpError(f"AICc needs more than {needed} rows for the smallest model, and has {n}. Use 'aic'.")
        objective = LogLikelihood(fitter, 2 * counts * n / np.maximum(n - counts - 1, self.NO_SPARE_ROWS))
        objective.constant += n * math.log(2 * math.pi * math.e)
        if problem.root_weights is not None:
            objective.constant -= 2 * float(np.log(problem.root_weights).sum())
        return objective

    def r_definition(self, objective: Objective) -> str:
        price = f"2 * (p + 1) * n / max(n - p - 2, {self.NO_SPARE_ROWS})"
        return f"n * (log(2 * pi * sum(fit$resid^2) / n) + 1) - sum(log(data$.weight[searched])) + {price}"


class Bic(Criterion):
    name, title, own_estimator = "bic", "BIC", "ols"
    formula, r_formula = "n log(RSS/n) + p log(n)", "n * log(sum(fit$resid^2) / n) + p * log(n)"

    def objective(self, fitter: Fitter) -> Objective:
        return LogLikelihood(fitter, math.log(fitter.problem.n) * _sizes(fitter))


class Cp(Criterion):
    name, title, own_estimator = "cp", "Cp", "ols"
    formula, r_formula = "RSS/sigma^2 - (n - 2p)", "sum(fit$resid^2) / full$scale^2 - (n - 2 * p)"

    def objective(self, fitter: Fitter) -> Objective:
        return Objective(fitter, fitter.full.scale, 2 * _sizes(fitter) - fitter.problem.p)


class Rfpe(Criterion):
    name, title, is_bounded = "rfpe", "RFPE", False
    formula, r_formula = "sum(rho(r/s)) + a p", "sum(rho(fit$resid / full$scale)) + optimism * p"

    def objective(self, fitter: Fitter) -> Objective:
        return RobustLoss(fitter, 1.0, fitter.description.optimism * _sizes(fitter))


class RobustBic(Criterion):
    name, title, is_bounded = "rbic", "RBIC", False
    formula, r_formula = "2 sum(rho(r/s))/a + p log(n)", "2 * sum(rho(fit$resid / full$scale)) / optimism + p * log(n)"

    def objective(self, fitter: Fitter) -> Objective:
        return RobustLoss(fitter, 2 / fitter.description.optimism, math.log(fitter.problem.n) * _sizes(fitter))
