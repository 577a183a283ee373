"""Aliased designs, and a brute force for them that takes p from a singular value decomposition."""

import itertools
import math
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from gpformula import gp_select
from gpformula.search import search
from tests import oracle

FAMILIES = [
    ["a", "b", "total"],
    ["a", "b", "c", "total", "grand"],
    ["a", "b", "total", "difference"],
    ["c", "copy"],
    ["c", "copy", "celsius"],
    ["is_p", "is_q", "is_r"],
    ["f", "is_p", "is_q"],
    ["f", "label"],
    ["f", "fine"],
    ["garage", "finish"],
    ["garage", "finish", "quality"],
    ["garage", "finish", "has_garage"],
    ["f", "rare", "a", "b", "a:rare", "b:rare"],
    ["f", "garage", "finish", "f:garage", "f:finish"],
    ["a", "c", "copy", "a:c", "a:copy"],
    ["f", "a:f", "a:garage", "b", "total"],
    ["d"],
    ["e"],
]


def objective_of(formula, data, **options):
    """What the search is given in this selection."""
    with mock.patch.object(search, "_fill", side_effect=InterruptedError) as fill, pytest.raises(InterruptedError):
        gp_select(formula, data, **options)
    return fill.call_args.args[0].objective


def aliased_frame(rng, n):
    data = pd.DataFrame({name: rng.standard_normal(n) for name in "abcde"})
    data["b"] += rng.choice([0, 1]) * data.a
    cells = rng.permutation(n)

    def factor(codes):
        return np.array([f"level {code}" for code in rng.permutation(8)])[codes]

    has_garage = rng.permutation(n) % 4 > 0
    data = data.assign(
        total=data.a + data.b,
        grand=data.a + data.b + data.c,
        difference=data.a - 3 * data.b,
        copy=data.c,
        celsius=(data.c - 32) / 1.8,
        f=factor(cells % 3),
        label=factor(cells % 3),
        fine=factor(cells % 6),
        rare=factor(np.where(cells < 2, 2, rng.permutation(n) % 2)),
        has_garage=has_garage * 1.0,
        **{f"is_{name}": (cells % 3 == code) * 1.0 for code, name in enumerate("pqr")},
        **{name: factor(has_garage * (1 + rng.permutation(n) % 2)) for name in ("garage", "finish", "quality")},
    )
    effects = [data[name] for name in ("a", "b", "c", "d", "total", "is_p", "is_q", "has_garage")]
    effects += [cells % 6 == 4, data.a * data.c]
    data["y"] = sum(rng.choice([0, 0, 0.4, 1.5]) * effect for effect in effects) + rng.standard_t(5, n)
    return data


def aliased_problem(seed, most=8):
    """Data, terms in a random order, and whether there is an intercept."""
    rng = np.random.default_rng(seed)
    terms = []
    for family in rng.permutation(len(FAMILIES))[:6]:
        if len(joined := list(dict.fromkeys(terms + FAMILIES[family]))) <= most:
            terms = joined
    terms = sorted(map(str, rng.permutation(terms)), key=lambda term: term.count(":"))
    return aliased_frame(rng, int(rng.integers(70, 110))), terms, bool(rng.random() < 0.85)


def ranking(
    data, terms, intercept=True, *, criterion="gp", penalty="p3", estimator="ols", force_in=(), max_terms=None,
    never_together=(), only_with=(),
):  # fmt: skip
    """Every candidate as (terms, p, score), best first, with ties in the documented order."""
    y, n = data["y"].to_numpy(), len(data)
    spans = {term: oracle.span(data, [term], False) for term in terms}

    def span(subset):
        u, s, _ = np.linalg.svd(np.hstack([np.ones((n, int(intercept))), *map(spans.get, subset)]), full_matrices=False)
        return u[:, s > 1e-9]

    subsets, forced = oracle.allowed_subsets(terms, force_in, max_terms)
    bases = {
        subset: span(subset)
        for subset in subsets
        if all(len({*group} & {*subset}) < 2 for group in never_together)
        and all({*others} <= {*subset} for term, others in dict(only_with).items() if term in subset)
    }
    subsets = [
        subset
        for subset, basis in bases.items()
        if not any(
            smaller in bases and bases[smaller].shape == basis.shape
            for smaller in itertools.combinations(subset, max(len(subset) - 1, 0))
            if subset
        )
    ]
    fitted, scales = oracle.irls([span(terms), *map(bases.get, subsets)], y, estimator)
    k, m = span(terms).shape[1], len(terms) - len(forced)
    tau = oracle.tau(y - fitted[0], scales[0], k, estimator)
    rows = []
    for subset, fit in zip(subsets, fitted[1:], strict=True):
        p, t = bases[subset].shape[1], len(subset) - len(forced)
        if criterion == "gp":
            price = {"p1": 2 * p - k, "p2": p * math.log(n), "p3": p * math.log(n) + t * math.log(max(m, 1))}[penalty]
            rows.append((subset, p, ((fitted[0] - fit) ** 2).sum() / tau**2 + price))
        else:
            price = p * (2 if criterion == "aic" else math.log(n))
            rows.append((subset, p, n * math.log(((y - fit) ** 2).sum() / n) + price))

    def tie_order(row):
        basis = bases[row[0]]
        by_name = sorted(terms, key=lambda term: sorted(term.split(":")))
        is_outside = [np.abs(spans[term] - basis @ (basis.T @ spans[term])).max() > 1e-9 for term in by_name]
        return row[1], is_outside, [term not in row[0] for term in terms]

    rows.sort(key=lambda row: row[2])
    ties = np.cumsum(np.diff([row[2] for row in rows], prepend=-math.inf) > 1e-8)
    groups = [[row for _, row in group] for _, group in itertools.groupby(zip(ties, rows, strict=True), lambda x: x[0])]
    return [row for group in groups for row in (sorted(group, key=tie_order) if len(group) > 1 else group)]
