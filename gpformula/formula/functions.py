"""The names that a formula can use without importing them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from gpformula.formula.arguments import Table
from gpformula.formula.arithmetic import ARITHMETIC
from gpformula.formula.bases import BASES
from gpformula.formula.conversions import CONVERSIONS
from gpformula.formula.dates import DATES
from gpformula.formula.factors import FACTORS, Coded
from gpformula.formula.splines import SPLINES
from gpformula.formula.statistics import STATISTICS
from gpformula.formula.vectors import Memory, Vector, as_number, is_temporal, level_text

__all__ = ["BUILTINS", "FUNCTIONS", "R_PACKAGES", "VALUES", "Coded", "Memory", "as_number", "is_temporal", "level_text"]

R_PACKAGES = ("base", "stats", "splines")  # After one of these and `::`, a name that we offer is ours.
BUILTINS = Table(ARITHMETIC | STATISTICS | BASES | SPLINES | FACTORS | CONVERSIONS | DATES)


@BUILTINS.offer("I", "x")
def _as_is(x: Any) -> Any:
    return x


@BUILTINS.offer("offset", "x")
def _offset(x: Any) -> None:
    raise ValueError("must be a term of its own, as in y ~ x + offset(log(z))")


_CONTRASTS = ("Treatment", "Sum", "Poly", "Helmert", "Diff", "ContrastMatrix")
FUNCTIONS: dict[str, Any] = {**BUILTINS, **{name: getattr(patsy.builtins, name) for name in _CONTRASTS}}
VALUES: dict[str, Any] = {
    "np": np,
    "pd": pd,
    "pi": np.pi,
    "Inf": np.inf,
    "NA": Vector("logical", np.float64(np.nan)),
    "NA_character_": Vector("text", np.float64(np.nan)),
    **dict.fromkeys(("NaN", "NA_real_", "NA_integer_"), np.nan),
    "T": True,
    "F": False,
    "contr.treatment": patsy.Treatment,
    "contr.sum": patsy.Sum,
    "contr.poly": patsy.Poly,
    "contr.helmert": patsy.Helmert,
}
