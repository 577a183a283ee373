"""Brute force from the definitions, sharing no code with the package: every subset is built and fitted."""

import itertools
import math
from functools import reduce

import numpy as np
import pandas as pd

WEIGHTS = {
    "huber": lambda u: 1.345 / np.maximum(u, 1.345),
    "bisquare": lambda u: np.maximum(1 - (u / 4.685) ** 2, 0) ** 2,
    "hampel": lambda u: 2 / np.maximum(u, 2) * np.clip((8 - u) / 4, 0, 1),
    "mm": lambda u: np.maximum(1 - (u / 4.685061) ** 2, 0) ** 2,
    "ols": np.ones_like,
}


def span(data, terms, intercept=True):
    """An orthonormal basis, from a dummy for every level, so that no choice of contrasts enters."""

    def columns(name):
        column = data[name]
        return column.to_numpy()[:, None] if column.dtype.kind == "f" else pd.get_dummies(column).to_numpy(float)

    def product(a, b):
        return (a[:, :, None] * b[:, None, :]).reshape(len(data), -1)

    blocks = [reduce(product, map(columns, term.split(":"))) for term in terms]
    u, s, _ = np.linalg.svd(np.hstack([np.ones((len(data), int(intercept))), *blocks]), full_matrices=False)
    return u[:, s > 1e-9]


def irls(bases, y, estimator="huber", starts=None, scale=None):
    """Fitted values and scales by MASS's iteration, for several bases at once."""
    width = max(basis.shape[1] for basis in bases)
    q = np.array([np.pad(basis, ((0, 0), (0, width - basis.shape[1]))) for basis in bases])
    padding = np.eye(width) * ~q.any(axis=1)[:, None, :]
    fitted = (q @ (y @ q)[:, :, None])[:, :, 0] if starts is None else np.array(starts)
    scales, moving = np.full(len(q), scale or 0.0), np.arange(len(q))
    for step in range(20_000):
        resid, x = y - fitted[moving], q[moving]
        if scale is None:
            damping = 1.0 if step < 1500 else 0.1
            scales[moving] += damping * (np.median(np.abs(resid), axis=1) / 0.6745 - scales[moving])
        xw = x.transpose(0, 2, 1) * WEIGHTS[estimator](np.abs(resid) / scales[moving, None])[:, None, :]
        change = (x @ np.linalg.solve(xw @ x + padding[moving], xw @ resid[:, :, None]))[:, :, 0]
        fitted[moving] += change
        moving = moving[np.abs(change).max(axis=1) > 1e-12 * scales[moving]]
        if not len(moving):
            return fitted, scales
    raise AssertionError("the oracle did not converge")


def tau(resid, scale, k, estimator="huber"):
    n, u = len(resid), np.abs(resid) / scale

    def psi(v):
        return v * WEIGHTS[estimator](v)

    slope = (psi(u + 1e-6) - psi(u - 1e-6)) / 2e-6
    slope = slope if estimator in ("bisquare", "mm") else slope.round(6)
    kappa = 1 + k * slope.var(ddof=1) / (n * slope.mean() ** 2)
    return scale * math.sqrt((psi(u) ** 2).sum() / (n - k)) * kappa / slope.mean()


def allowed_subsets(terms, force_in=(), max_terms=None):
    def margins(term):
        return {other for other in terms if set(other.split(":")) <= set(term.split(":"))}

    needs = {term: margins(term) for term in terms}
    forced = set().union(*(needs[term] for term in force_in))
    sizes = range(len(terms) + 1 if max_terms is None else max_terms + 1)
    subsets = (subset for size in sizes for subset in itertools.combinations(terms, size))
    return [s for s in subsets if forced <= set(s) and all(needs[term] <= set(s) for term in s)], forced


def brute_force(
    data, terms, *, intercept=True, criterion="gp", penalty="p3", scale="robust", estimator="huber",
    force_in=(), max_terms=None, mm_full=None,
):  # fmt: skip
    """Every allowed subset as (terms, p, score), best first. `mm_full` is MM's full (fitted, scale)."""
    subsets, forced = allowed_subsets(terms, force_in, max_terms)
    y, n = data["y"].to_numpy(), len(data)
    bases = [span(data, subset, intercept) for subset in [terms, *subsets]]
    k, m = bases[0].shape[1], len(terms) - len(forced)
    estimator = "ols" if criterion in ("aic", "bic", "cp") else estimator
    emphasis = np.ones(n)
    if estimator == "mm":
        emphasis = WEIGHTS["mm"](np.abs(y - mm_full[0]) / mm_full[1])
        emphasis /= emphasis.mean()
        root = np.sqrt(emphasis)
        starts = [basis @ np.linalg.lstsq(basis * root[:, None], mm_full[0] * root)[0] for basis in bases]
        fitted, scales = irls(bases, y, "mm", starts, mm_full[1])
    else:
        fitted, scales = irls(bases, y, estimator)
    s, u_full = scales[0], np.abs(y - fitted[0]) / scales[0]
    d = {"robust": tau(y - fitted[0], s, k, estimator) ** 2, "paper": n}.get(scale) or scale**2

    rows = []
    for subset, basis, fit in zip(subsets, bases[1:], fitted[1:], strict=True):
        p, t, rss = basis.shape[1], len(subset) - len(forced), ((y - fit) ** 2).sum()
        if criterion == "gp":
            named = {"p1": 2 * p - k, "p2": p * math.log(n), "p3": p * math.log(n) + t * math.log(max(m, 1))}
            price = penalty(n, p, k) if callable(penalty) else named[penalty] if penalty in named else penalty * p
            score = emphasis @ (fitted[0] - fit) ** 2 / d + price
        elif criterion in ("rfpe", "rbic"):
            u, a = np.abs(y - fit) / s, (np.minimum(u_full, 1.345) ** 2).mean() / (u_full <= 1.345).mean()
            rho = np.where(u <= 1.345, u**2 / 2, 1.345 * u - 1.345**2 / 2).sum()
            score = rho + a * p if criterion == "rfpe" else 2 * rho / a + p * math.log(n)
        elif criterion == "cp":
            score = rss / (((y - fitted[0]) ** 2).sum() / (n - k)) - (n - 2 * p)
        else:
            score = n * math.log(rss / n) + p * (2 if criterion == "aic" else math.log(n))
        rows.append((subset, p, score))
    return sorted(rows, key=lambda row: row[2])


def assert_table(table, expected, rtol=1e-8):
    assert len(table) == len(expected)
    assert list(table["terms"]) == [row[0] for row in expected]
    assert list(table["p"]) == [row[1] for row in expected]
    np.testing.assert_allclose(table["score"], [row[2] for row in expected], rtol=rtol, atol=rtol)


def assert_same_table(table, other, rtol=1e-8):
    assert_table(table, other[["terms", "p", "score"]].to_numpy().tolist(), rtol)
