"""Read `cluster=`."""

from typing import Any

import numpy as np
import pandas as pd

from gpformula.errors import GpError
from gpformula.formula.frame import aligned, tidied
from gpformula.linalg.arrays import Floats, Ints


def read_clusters(cluster: Any, index: pd.Index) -> Floats:
    """A number for each row's cluster, NaN where it is missing. The labels themselves are not kept."""
    column = aligned(cluster, index, "cluster")
    try:
        codes, _ = pd.factorize(column if column.dtype == object else tidied(column, "cluster"), sort=True)
    except TypeError:  # The labels cannot be hashed or put in order, but their text can.
        codes, _ = pd.factorize(column.map(repr, na_action="ignore"), sort=True)
    return np.where(codes < 0, np.nan, codes)


def numbered(clusters: Floats, name: str | None) -> Ints:
    """The clusters of the kept rows, counted from 0."""
    found, codes = np.unique(clusters, return_inverse=True)
    if len(found) < 2:
        raise GpError(
            f"{f'cluster={name!r}' if name else 'cluster'} puts every usable row in one cluster, and at least 2 are "
            "needed. Name the column that groups the rows, or leave the option out."
        )
    return codes
