"""Turn the options' names into a criterion and an estimator."""

from __future__ import annotations

import math
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np

from gpformula.criteria.criteria import CRITERIA, Criterion
from gpformula.criteria.objective import Exact, Objective
from gpformula.errors import GpError, check_choice
from gpformula.estimators.covariances import Covariance
from gpformula.estimators.estimators import ESTIMATORS, Estimator, Huber
from gpformula.estimators.fitting import Fitter
from gpformula.linalg.layout import Layout
from gpformula.options import MAX_ENUMERATED, Options

DEFAULT_SECONDS = 60.0  # Few people will wait longer for a call without having chosen to.
PATIENCE = 5.0  # By then the best model has nearly always been found, and the search can tell if a proof is near.


@dataclass(frozen=True)
class Method:
    options: Options
    criterion: Criterion
    estimator: Estimator  # The one that really fits, since AIC, BIC and Cp mean least squares.
    patience: float = PATIENCE  # Under the default time limit, a hopeless search stops after this many seconds.
    needs_errors: bool = True  # A study reports no standard errors, so it can do without choosing their covariance.
    fewest_rows: int = 20  # Among more columns than rows, fewer cannot tell even one real term from chance.

    @classmethod
    def of(cls, options: Options) -> Method:
        check_choice("criterion", options.criterion, tuple(CRITERIA))
        check_choice("estimator", options.estimator, tuple(ESTIMATORS))
        criterion = CRITERIA[options.criterion](options)
        estimator = ESTIMATORS[options.estimator].tuned(options.tuning)
        if criterion.own_estimator:
            estimator = ESTIMATORS[criterion.own_estimator].tuned(None)
        elif estimator.screens_rows and not criterion.sets_rows_aside:
            estimator = Huber(estimator.tuning)
        return cls(options, criterion, estimator)

    @property
    def ignored(self) -> list[str]:
        """Options that were set although the criterion has no use for them."""
        unused = [name for other in CRITERIA.values() for name in other.own_options]
        if self.criterion.own_estimator not in (None, self.options.estimator):
            unused += ["tuning"] if self.options.estimator == Huber.name else ["estimator", "tuning"]
        unused = [name for name in dict.fromkeys(unused) if name not in self.criterion.own_options]
        return [name for name in unused if getattr(self.options, name) != getattr(Options, name)]

    @property
    def can_absorb(self) -> bool:
        """Whether it can score models without fitting each one's own levels of an absorbed factor."""
        estimator, criterion = self.estimator, self.criterion
        is_quadratic = criterion.uses_covariance or (criterion.is_bounded and not estimator.is_robust)
        return estimator.loss.is_convex and is_quadratic

    @property
    def clock(self) -> dict[str, Any]:
        """The keywords that limit a search that starts now."""
        limit = self.options.time_limit
        if limit == "auto":
            return {"deadline": monotonic() + DEFAULT_SECONDS * self.patience / PATIENCE, "patience": self.patience}
        return {"deadline": math.inf if limit is None else monotonic() + float(limit)}

    def objective(self, fitter: Fitter, covariance: Covariance) -> Objective:
        if fitter.full.is_exact:
            unit = fitter.problem.response.exact_unit(fitter.full.coordinates)
            return Exact(fitter, unit, np.arange(fitter.problem.k + 1.0))
        return self.criterion.objective_under(fitter, covariance)

    def check_enumerable(self, layout: Layout) -> None:
        """Refuse a request that needs more fits than can be made."""
        options = self.options
        if self.criterion.is_bounded and (options.n_best or math.inf) <= MAX_ENUMERATED:
            return
        n_models = layout.n_subsets or math.inf
        if n_models > MAX_ENUMERATED:
            count = f"{n_models:,}" if n_models < 1e30 else f"up to 2^{layout.n_candidates}"
            cause, other = f"n_best={options.n_best}", "a smaller n_best"
            if not self.criterion.is_bounded:
                cause = f"criterion={options.criterion!r} has no bound, so it"
                other = "criterion=" + " or ".join(repr(name) for name, kind in CRITERIA.items() if kind.is_bounded)
            raise GpError(
                f"{cause} must list all {count} subsets, and the limit is {MAX_ENUMERATED:,}. "
                f"Use {other}, or narrow the search with max_terms, force_in or fewer terms."
            )
