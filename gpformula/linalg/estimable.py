"""Which new rows a fit can speak for, when some of its columns were redundant."""

import numpy as np

from gpformula.linalg.arrays import Bools, Floats


def is_estimable(fitted: Floats, kept: Bools, new: Floats) -> Bools:
    """Whether each new row obeys the relations that made columns redundant. Both matrices are (k, rows)."""
    if kept.all():
        return np.ones(new.shape[1], bool)
    units = np.abs(fitted).max(axis=1, keepdims=True)
    units = np.where(units > 0, units, np.abs(new).max(axis=1, keepdims=True, initial=1e-300))
    with np.errstate(all="ignore"):
        fitted, new = fitted / units, new / units
        makeup = np.linalg.lstsq(fitted[kept].T, fitted[~kept].T)[0].T
        return (np.abs(new[~kept] - makeup @ new[kept]) <= 1e-6 * np.abs(new).max(axis=0)).all(axis=0)
