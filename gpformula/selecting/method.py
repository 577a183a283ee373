"""Turn the options' names into a criterion and an estimator."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gpformula.criteria.criteria import CRITERIA, Criterion
from gpformula.criteria.objective import Exact, Objective
from gpformula.errors import GpError, check_choice
from gpformula.estimators.estimators import ESTIMATORS, Estimator
from gpformula.estimators.fitting import Fitter
from gpformula.linalg.layout import Layout
from gpformula.options import MAX_ENUMERATED, Options


@dataclass(frozen=True)
class Method:
    options: Options
    criterion: Criterion
    estimator: Estimator  # The one that really fits, since AIC, BIC and Cp mean least squares.

    @classmethod
    def of(cls, options: Options) -> Method:
        check_choice("criterion", options.criterion, tuple(CRITERIA))
        check_choice("estimator", options.estimator, tuple(ESTIMATORS))
        criterion = CRITERIA[options.criterion](options)
        estimator = ESTIMATORS[options.estimator].tuned(options.tuning)
        if criterion.own_estimator:
            estimator = ESTIMATORS[criterion.own_estimator].tuned(None)
        return cls(options, criterion, estimator)

    @property
    def ignored(self) -> list[str]:
        """Options that were set although the criterion has no use for them."""
        unused = [name for other in CRITERIA.values() for name in other.own_options]
        if self.criterion.own_estimator not in (None, self.options.estimator):
            unused += ["estimator", "tuning"]
        unused = [name for name in dict.fromkeys(unused) if name not in self.criterion.own_options]
        return [name for name in unused if getattr(self.options, name) != getattr(Options, name)]

    def objective(self, fitter: Fitter) -> Objective:
        if fitter.full.is_exact:
            unit = fitter.problem.response.exact_unit(fitter.full.coordinates)
            return Exact(fitter, unit, np.arange(fitter.problem.k + 1.0))
        return self.criterion.objective(fitter)

    def check_enumerable(self, layout: Layout) -> None:
        """Refuse a request that needs more fits than can be made."""
        options = self.options
        if self.criterion.is_bounded and (options.n_best or math.inf) <= MAX_ENUMERATED:
            return
        n_models = layout.n_models or math.inf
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
