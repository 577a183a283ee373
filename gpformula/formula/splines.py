"""Spline bases with R's knots. Unlike patsy's `bs`, they extrapolate, so `predict` works on any row."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpformula.formula.arguments import Column, Table
from gpformula.formula.bases import on_complete_rows
from gpformula.formula.limits import check_width
from gpformula.formula.statistics import quantiles_of
from gpformula.formula.vectors import Memory, Vector, numbers
from gpformula.linalg.arrays import Floats

SPLINES = Table()
_SHOVE = 1 / 8  # R moves a knot that falls on the boundary this share of the way to the next knot.


def _knots_at_quantiles(x: Floats, n_inner: float, low: float, high: float) -> Floats:
    """For a fractional count, R spaces the next whole count of knots, and moves the last of them to the top."""
    inside = x[(x >= low) & (x <= high)]
    if n_inner <= 0:
        return np.empty(0)
    if not len(inside):
        raise ValueError("has no values between its boundary knots")
    knots = quantiles_of(inside, np.delete(np.linspace(0, 1, math.ceil(n_inner) + 2), [0, int(n_inner) + 1]))
    for end, nearest in ((low, np.min), (high, np.max)):
        if (is_on_end := knots == end).all():
            raise ValueError("would put every knot on the boundary, as values are tied. Change df or give knots")
        knots[is_on_end] += (nearest(knots[~is_on_end]) - end) * _SHOVE
    return knots


def _spline(x: Floats, n_inner: float, knots: Floats | None, degree: int, ends: Any) -> Any:
    """All the B-splines."""
    from scipy.interpolate import BSpline

    check_width(max(n_inner if knots is None else knots.size, 0) + degree, len(x))
    if len(ends) != 2:
        raise ValueError("needs two Boundary.knots")
    low = x.min() if ends[0] is None else ends[0]
    high = x.max() if ends[1] is None else ends[1]
    if not -np.inf < low < high < np.inf:
        raise ValueError("needs a variable that varies, and boundary knots that differ")
    if knots is None:
        knots = _knots_at_quantiles(x, n_inner, low, high)
    elif not ((low < knots) & (knots < high)).all():
        raise ValueError(f"needs knots strictly between {low:g} and {high:g}")
    sequence = np.r_[[low] * (degree + 1), np.sort(np.ravel(knots)), [high] * (degree + 1)]
    return BSpline(sequence, np.eye(len(sequence) - degree - 1), degree)


@SPLINES.offer(
    "bs", "x df knots degree intercept Boundary.knots warn.outside ... include_intercept lower_bound upper_bound"
)
def _b_spline(
    memory: Memory,
    x: Column,
    df: float | None = None,
    knots: Floats | None = None,
    degree: float = 3,
    intercept: bool = False,
    Boundary_knots: Floats | None = None,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Vector:
    """The last three are patsy's names."""
    whole = int(intercept or include_intercept)
    if not 0 <= degree < np.inf:
        raise ValueError("needs a degree of at least 0")

    def basis(x: Floats) -> Floats:
        if "spline" not in memory:
            ends = (lower_bound, upper_bound) if Boundary_knots is None else np.sort(np.ravel(Boundary_knots))
            memory["spline"] = _spline(x, (df or 0) - int(degree) - whole, knots, int(degree), ends)
        return memory["spline"](x)[:, 1 - whole :]

    return on_complete_rows(memory, basis, numbers(x))


def natural_basis(spline: Any, x: Floats, intercept: bool) -> Floats:
    """The cubic splines with no curvature at the boundary, continued as straight lines."""
    ends, first = spline.t[[0, -1]], 1 - int(intercept)
    inside = x.clip(*ends)
    values = spline(inside) + spline(inside, nu=1) * (x - inside)[:, None]
    uncurved = np.linalg.qr(spline(ends, nu=2)[:, first:].T, mode="complete")[0][:, 2:]
    return values[:, first:] @ uncurved


@SPLINES.offer("ns", "x df knots intercept Boundary.knots")
def _natural_spline(
    memory: Memory,
    x: Column,
    df: float | None = None,
    knots: Floats | None = None,
    intercept: bool = False,
    Boundary_knots: Floats | None = None,
) -> Vector:
    if Boundary_knots is not None and (df or 0) % 1:
        raise ValueError("needs a whole df when it has Boundary.knots")

    def basis(x: Floats) -> Floats:
        if "spline" not in memory:
            ends = (None, None) if Boundary_knots is None else np.sort(np.ravel(Boundary_knots))
            memory["spline"] = _spline(x, (df or 0) - 1 - intercept, knots, 3, ends)
        return natural_basis(memory["spline"], x, intercept)

    return on_complete_rows(memory, basis, numbers(x))
