"""Names for array types, and sums that survive values as large as 1e300."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

# A kernel's arguments also state their number of axes. They must be C-contiguous.
Vector = Annotated[Floats, "f8[:]"]
SingleVector = Annotated[Floats, "f4[:]"]
Matrix = Annotated[Floats, "f8[:,:]"]
IntVector = Annotated[Ints, "i8[:]"]
IntMatrix = Annotated[Ints, "i8[:,:]"]
Mask = Annotated[Bools, "b1[:]"]
MaskMatrix = Annotated[Bools, "b1[:,:]"]
ByteMatrix = Annotated[NDArray[np.int8], "i1[:,:]"]

EPS = float(np.finfo(np.float64).eps)


def length(vector: Floats) -> float:
    """The Euclidean norm, without overflow or underflow."""
    if len(vector) <= 64:
        return math.hypot(*vector.tolist())
    largest = float(np.abs(vector).max(initial=0.0))
    if largest == 0:
        return 0.0
    scaled = vector / largest
    return largest * math.sqrt(scaled @ scaled)


def r_factor(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Slices of rows that fit the cache, so that whole-matrix work needs no second matrix."""
    step = max(4 * n_columns, 2**18 // max(n_columns, 1))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def premultiply(matrix: Floats, columns: Floats) -> None:
    """In place."""
    for rows in row_blocks(columns.shape[1], len(columns)):
        columns[:, rows] = matrix @ columns[:, rows]


def other_rows(n: int, rows: Ints) -> Ints:
    """The positions below n that are not among these."""
    is_other = np.ones(n, bool)
    is_other[rows] = False
    return is_other.nonzero()[0]
