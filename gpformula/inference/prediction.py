"""A fit's predictions for new rows."""

from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.new_rows import rows_to_predict, weights_to_predict
from gpformula.errors import check_choice, rows_phrase, warn
from gpformula.formula.frame import Frame
from gpformula.inference.coefficients import t_quantile
from gpformula.inference.new_errors import error_limits
from gpformula.linalg.arrays import Floats
from gpformula.linalg.estimable import is_estimable
from gpformula.results.records import FitRecord


def predict(fit: FitRecord, new: Any, interval: str | None, alpha: float, weights: Any, unseen: str) -> Any:
    """See `Fit.predict`."""
    design = fit.design
    if interval is not None:
        check_choice("interval", interval, ("confidence", "prediction"), "None")
    elif new is None:
        return pd.Series(fit.fitted, design.index.copy(), copy=True)
    frame = None if new is None else Frame(new)
    index, matrix, offset, complete = rows_to_predict(design, fit.coding, frame, unseen)
    if not fit.kept.all():
        _warn_if_not_estimable(fit, matrix, index[complete])
        matrix = matrix[fit.kept]
    centre = np.full(len(index), np.nan)
    centre[complete] = fit.params @ matrix + offset
    if interval is None:
        return pd.Series(centre, index)
    spread = np.full(len(index), np.nan)
    spread[complete] = np.linalg.norm(fit.root_covariance.T @ matrix, axis=0)
    margin = t_quantile(fit.df_tests, alpha) * fit.tau * spread
    low, high = -margin, margin
    if interval == "prediction":
        low, high = _with_new_error(fit, margin, weights_to_predict(design, weights, frame) ** -0.5, alpha)
    return pd.DataFrame({"fit": centre, "lwr": centre + low, "upr": centre + high}, index)


def _with_new_error(fit: FitRecord, margin: Floats, sizes: Any, alpha: float) -> tuple[Floats, Floats]:
    """The fit's own margin and a new error's are independent, so they add as squares."""
    analysis = fit.model.analysis
    is_empirical = analysis.method.estimator.is_robust or not analysis.covariance.is_classical
    if is_empirical and not analysis.has_normal_limits:
        low, middle, high = error_limits(fit, alpha)
    else:  # This is R's predict.lm, which takes the errors to be normal.
        high = t_quantile(fit.df_tests, alpha) * fit.tau
        low, middle = -high, 0.0
    below, above = (np.hypot(margin, sizes * reach) for reach in (middle - low, high - middle))
    return sizes * middle - below, sizes * middle + above


def _warn_if_not_estimable(fit: FitRecord, matrix: Floats, index: pd.Index) -> None:
    fitted = fit.design.matrix(fit.coding)[:, fit.model.analysis.used]
    if (departs := ~is_estimable(fitted, fit.kept, matrix)).any():
        warn(
            f"The fitted data had no rows like {rows_phrase(index[departs])} (an empty cell, or a column that "
            "was constant), so their predictions take the effects that were left out to be 0."
        )
