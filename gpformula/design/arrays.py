"""Weights and clusters for the interfaces that take plain arrays, where no row may be missing."""

from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.clusters import numbered, read_clusters
from gpformula.design.weights import read_weights
from gpformula.errors import GpError
from gpformula.formula.frame import Frame
from gpformula.linalg.arrays import Floats, Ints


def cluster_codes(cluster: Any, n: int) -> Ints | None:
    if cluster is None:
        return None
    codes = read_clusters(np.asarray(cluster), pd.RangeIndex(n))
    if np.isnan(codes).any():
        raise GpError("cluster has missing values. Give every row a group.")
    return numbered(codes, None)


def root_weights_of(sample_weight: Any, n: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = read_weights(np.asarray(sample_weight), Frame(pd.DataFrame(index=range(n))))
    if np.isnan(weights).any():
        raise GpError("sample_weight has missing values. Use 0 to leave a row out.")
    if np.count_nonzero(weights) < 2:
        raise GpError("The weights are zero for all rows, or all but one. Give more rows a positive weight.")
    return np.sqrt(weights)
