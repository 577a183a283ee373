"""A design's variables, for judging which rows are far out and whether the errors' spread varies."""

import numpy as np
import pandas as pd

from gpformula.design.design import Design
from gpformula.design.values import Factor, Filled
from gpformula.estimators.predictors import Predictors
from gpformula.linalg.arrays import Floats, Ints


def predictors_of(design: Design) -> Predictors:
    """Each numeric column counts once: as itself or its first transform, but not as its square or its spline."""
    numeric: list[Floats] = []
    factors: list[Ints] = []
    seen, sources = set[str | None](), design.variables.column_names
    keys = dict.fromkeys([key for term in design.terms for key in term])
    for key in sorted(keys, key=design.computed.__contains__):
        values = design.values[key]
        if isinstance(values, Factor):
            factors.append(values.codes)
        elif sources[key] is not None:
            numeric.append(values if values.ndim == 1 else np.asarray(values)[:, 0])  # A second column marks gaps.
            seen.add(sources[key])
        else:
            names = design.columns_of([key])
            fresh = [design.columns[name] for name in names if name not in seen]
            seen.update(names)
            if fresh or not names:
                numeric += _as_variables(values, [column.iloc[design.kept] for column in fresh])
    return Predictors(numeric, factors)


def _as_variables(values: Floats, sources: list[pd.Series]) -> list[Floats]:
    """A transform of one column stands for itself, and a basis of several for the columns that it was made from."""
    if values.ndim == 1 or values.shape[1] - isinstance(values, Filled) == 1:
        return [np.asarray(values).reshape(len(values), -1)[:, 0]]
    return [column.fillna(column.median()).to_numpy(float) for column in sources if column.dtype.kind in "iuf"]
