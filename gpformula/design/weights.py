"""Read `weights=`."""

from typing import Any

import numpy as np

from gpformula.errors import GpError, rows_phrase
from gpformula.formula.frame import Frame, aligned, tidied
from gpformula.linalg.arrays import Floats


def read_weights(weights: Any, frame: Frame) -> Floats:
    name = frame.named_by("weights", weights)
    column = tidied(aligned(weights, frame.index, "weights") if name is None else frame[name], "weights")
    if column.dtype.kind not in "biuf":
        raise GpError("The weights must be numbers: the inverse of each row's variance.")
    values = column.to_numpy(float, na_value=np.nan)
    if (bad := (values < 0) | np.isinf(values)).any():
        raise GpError(
            f"The weights are negative or infinite in {rows_phrase(frame.index[bad])}. They are inverse "
            "variances; use 0 to leave a row out."
        )
    return values
