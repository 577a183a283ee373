"""Columns and blocks, against patsy and against the ranks of each subset's own matrix."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest

from gpformula import GpError
from gpformula.design.blocks import arrange_blocks
from gpformula.design.coding import Coding
from gpformula.design.design import Design

VARIABLES = ["a", "b", "f", "g", "flag", "C(h, Sum)", "cr(c, df=3)"]


def random_frame(rng, n=400):
    numbers = {name: rng.standard_normal(n) for name in "abcy"}
    factors = {name: rng.choice(list("pqrs")[:size], n) for name, size in zip("fghk", (3, 2, 3, 4), strict=True)}
    return pd.DataFrame(numbers | factors | {"flag": rng.random(n) < 0.5})


def random_terms(rng):
    drawn = [rng.choice(VARIABLES, rng.integers(1, 4), replace=False) for _ in range(rng.integers(1, 6))]
    return list({frozenset(term): ":".join(term) for term in drawn}.values())


def blocks_of(design, forced=(), absorbed=None):
    arguments = design.terms, design.term_names, design.values, design.intercept, set(forced), None, design.n
    return arrange_blocks(*arguments, absorbed=absorbed)


def assert_same_span(ours, theirs):
    ranks = [np.linalg.matrix_rank(matrix) if len(matrix) else 0 for matrix in (ours, theirs, np.r_[ours, theirs])]
    assert len(set(ranks)) == 1


@pytest.mark.parametrize("seed", range(60))
def test_columns_and_names_are_patsys(seed):
    rng = np.random.default_rng(seed)
    data, right = random_frame(rng), " + ".join([str(seed % 2), *random_terms(rng)])
    design = Design(f"y ~ {right}", data, {})
    coding = design.coding(range(len(design.terms)))
    expected = patsy.dmatrix(right, data, return_type="dataframe")
    assert sorted(coding.names) == sorted(expected.columns)
    np.testing.assert_allclose(design.matrix(coding).T, expected[coding.names], atol=1e-12)


@pytest.mark.parametrize("is_absorbed", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_every_model_spans_what_its_own_formula_does(seed, is_absorbed):
    rng = np.random.default_rng(seed)
    data, terms = random_frame(rng), ["k", *random_terms(rng)]
    design = Design(f"y ~ {seed % 2} + {' + '.join(terms)}", data, {})
    absorbed = 0 if is_absorbed else None
    blocks = blocks_of(design, absorbed=absorbed)
    layout, matrix = blocks.layout, design.matrix(Coding(blocks.pieces, design.values, design.labels, is_absorbed))
    dummies = pd.get_dummies(data.k).to_numpy(float).T[: 4 * is_absorbed]
    assert layout.intercept == (design.intercept and not is_absorbed) and len(matrix) == layout.widths.sum()
    for model in layout.all_models:
        places = sorted({*layout.terms(model), *[0] * is_absorbed})
        expected = np.asarray(patsy.dmatrix(" + ".join([str(seed % 2), *(terms[at] for at in places)]), data)).T
        assert_same_span(np.r_[dummies, matrix[model[layout.owners]]], expected)
        own = design.matrix(design.coding(places, absorbed))
        assert_same_span(np.r_[dummies, own], expected)
        assert len(own) + len(dummies) == len(expected)


def test_a_wide_frame_keeps_its_columns_apart():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((30, 5_000))).add_prefix("x")
    data["x7"], data["x9"] = np.arange(30, dtype=np.int16), rng.choice(["u", "v"], 30)
    data.loc[4, "x11"] = np.nan
    design = Design("x0 ~ . + x1:x2", data, {})
    blocks = blocks_of(design, design.find_terms("x2:x1", "force_in"))
    coding = Coding(blocks.pieces, design.values, design.labels)
    expected = data.assign(**{"x9[T.v]": data.x9 == "v", "x1:x2": data.x1 * data.x2, "Intercept": 1}).drop(4)
    assert blocks.layout.n_forced == 4 and len(coding.names) == 5_001
    np.testing.assert_array_equal(design.matrix(coding).T, expected[coding.names].astype(float))
    assert design.variables["x4999"].expression.columns == ["x4999"]
    pd.testing.assert_series_equal(design.columns["x4999"], data.x4999, check_names=False)


def test_an_absorbed_factor_costs_no_columns():
    data = pd.DataFrame({"y": np.arange(240_000.0), "g": np.arange(240_000) // 2, "x": 1.0})
    design = Design("y ~ x + factor(g)", data, {})
    assert blocks_of(design, [1], absorbed=1).layout.names == ("x",)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("C(f, Sum)", "49,000 levels"),
        ("factor(f)", r"cells.*factor\(f\) alone has 48,999"),
        ("factor(f):factor(f %% 999)", "the limit is 100,000"),
        ("(. - f)^12", "more than 150,000 terms"),
        (f"({' + '.join('abcdeghijklmnop')})^15", "limit"),
        (":".join(f"I({name} > 0)" for name in "abcdeghijklmnopqrstu"), "the limit is 100,000"),
    ],
    ids=itertools.count(),
)
def test_an_oversized_design_is_refused_before_it_is_built(right, message):
    data = pd.DataFrame(np.random.default_rng(0).standard_normal((49_000, 21)), columns=list("abcdeghijklmnopqrstuy"))
    tracemalloc.start()
    try:
        with pytest.raises(GpError, match=message):
            blocks_of(Design(f"y ~ {right}", data.assign(f=np.arange(49_000)), {}))
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
