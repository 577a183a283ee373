"""The options of a selection, checked once for every interface."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from gpformula.errors import GpError, check_choice

PENALTIES = ("p1", "p2", "p3")
SCALES = ("robust", "paper")
COVARIANCES = ("auto", "classical", "sandwich")
BACKENDS = ("numba", "statsmodels")
PLOT_KINDS = ("criterion", "terms", "residuals", "leverage", "penalty", "qq", "coefficients")
STUDIES = ("table1", "table2", "growing-n", "efficiency", "bootstrap")

MAX_COLUMNS = 2_000
MAX_CELLS = 1_000_000_000
MAX_ENUMERATED = 2**20

Penalty = str | float | Callable[[int, int, int], float]


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(value) <= sys.float_info.max  # type: ignore[operator]


def whole(value: Any) -> Any:
    """3.0 as 3, since that is how R hands over a count. Anything else is left for `check_count` to refuse."""
    return int(value) if is_number(value) and value % 1 == 0 else value


def check_count(option: str, value: Any, least: int, other: str = "") -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise GpError(f"{option}={value!r} is not allowed. Use a whole number of at least {least}{other}.")


def check_alpha(alpha: Any) -> None:
    if not (is_number(alpha) and 0 < alpha < 1):
        raise GpError(f"alpha={alpha!r} is not allowed. Use a number between 0 and 1: 0.05 gives 95%.")


@dataclass(frozen=True)
class Options:
    """See `gp_select` for each field. These are the defaults of every interface. `Method` checks the names."""

    criterion: str = "gp"
    penalty: Penalty = "p3"
    scale: str | float = "robust"
    estimator: str = "auto"
    tuning: Any = None
    max_terms: int | None = None
    n_best: int | None = 5
    backend: str = "numba"
    time_limit: float | str | None = "auto"
    progress: bool | None = None
    cov: str = "auto"

    def __post_init__(self) -> None:
        check_choice("cov", self.cov, COVARIANCES)
        check_choice("backend", self.backend, BACKENDS)
        if not (callable(self.penalty) or (is_number(self.penalty) and float(self.penalty) >= 0)):
            check_choice("penalty", self.penalty, PENALTIES, "a number of at least 0, a function f(n, p, k)")
        if not (is_number(self.scale) and float(self.scale) > 0):
            check_choice("scale", self.scale, SCALES, "a positive number")
        for name in ("max_terms", "n_best"):
            object.__setattr__(self, name, whole(getattr(self, name)))
        if self.max_terms is not None:
            check_count("max_terms", self.max_terms, 0, ", or None")
        if self.n_best is not None:
            check_count("n_best", self.n_best, 1, ", or None for every subset")
        limit: Any = self.time_limit
        if not (limit >= 0 if is_number(limit) else limit is None or str(limit) in ("auto", "inf")):
            raise GpError(f"time_limit={limit!r} is not allowed. Use a number of seconds, 'auto' or None.")
        if not (self.progress is None or isinstance(self.progress, bool)):
            raise GpError(f"progress={self.progress!r} is not allowed. Use True, False or None.")
        tuning = self.tuning.tolist() if hasattr(self.tuning, "tolist") else self.tuning
        is_several = isinstance(tuning, Iterable) and not isinstance(tuning, str)
        object.__setattr__(self, "tuning", tuple(tuning) if is_several else tuning)
