"""Spline bases with R's knots. Unlike patsy's `bs`, they extrapolate, so `predict` works on any row."""

from typing import Any

import numpy as np

from gpformula.linalg.arrays import Floats
from gpformula.options import MAX_COLUMNS


def _spline(x: Floats, n_inner: int, knots: Any, degree: int, ends: Any) -> Any:
    """All B-splines, with inner knots at quantiles unless they are given."""
    from scipy.interpolate import BSpline

    low = x.min() if ends[0] is None else ends[0]
    high = x.max() if ends[1] is None else ends[1]
    if not low < high or degree < 0 or max(n_inner, 0) + degree > min(len(x), MAX_COLUMNS):
        raise ValueError("it needs a variable that varies, and fewer degrees of freedom than rows")
    if knots is None:
        inside = x[(x >= low) & (x <= high)]
        knots = np.quantile(inside, np.linspace(0, 1, max(n_inner, 0) + 2)[1:-1])
        if n_inner > 0 and not (low < knots[0] and knots[-1] < high):
            raise ValueError("so many values are tied that a knot falls on the boundary; lower df or give knots")
    elif not all(low < knot < high for knot in np.ravel(knots)):
        raise ValueError(f"its knots must lie strictly between {low:g} and {high:g}")
    sequence = np.r_[[low] * (degree + 1), np.sort(np.ravel(knots)), [high] * (degree + 1)]
    return BSpline(sequence, np.eye(len(sequence) - degree - 1), degree)


def b_spline(
    memory: dict[str, Any],
    x: Floats,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    include_intercept: bool = False,
    Boundary_knots: Any = None,
) -> Floats:
    """`bs`, with R's argument names or patsy's."""
    whole = int(intercept or include_intercept)
    if "spline" not in memory:
        ends = (lower_bound, upper_bound) if Boundary_knots is None else Boundary_knots
        memory["spline"] = _spline(x, int((df or 0) - degree - whole), knots, int(degree), ends)
    return memory["spline"](x)[:, 1 - whole :]


def natural_spline(
    memory: dict[str, Any],
    x: Floats,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = (None, None),
) -> Floats:
    """`ns`: the cubic splines with no curvature at the boundary, continued as straight lines."""
    whole = int(intercept)
    if "spline" not in memory:
        memory["spline"] = _spline(x, int((df or 0) - 1 - whole), knots, 3, Boundary_knots)
    spline = memory["spline"]
    ends = spline.t[[0, -1]]
    inside = x.clip(*ends)
    values = spline(inside) + spline(inside, nu=1) * (x - inside)[:, None]
    uncurved = np.linalg.qr(spline(ends, nu=2)[:, 1 - whole :].T, mode="complete")[0][:, 2:]
    return values[:, 1 - whole :] @ uncurved
