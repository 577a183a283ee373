import itertools

import numpy as np
import pytest

from gpformula.linalg.basis import orthonormalise
from gpformula.linalg.layout import Layout


def tangled_columns(seed, n=40):
    """An intercept, then sparse columns, and sums, copies and zeros made from them, in a random order."""
    rng = np.random.default_rng(seed)
    parts = rng.standard_normal((4, n)) * (rng.random((4, n)) < 0.7)
    parts[3] = np.arange(n) == rng.integers(8)
    made = rng.choice([0, 0, 1, -2], (4, 4)) @ parts + rng.choice([0, 3], (4, 1))
    return np.vstack([np.ones(n), rng.permutation(np.vstack([parts, made]))])


def layout_of(columns):
    return Layout.of_columns([f"x{j}" for j in range(len(columns) - 1)])[0]


@pytest.mark.parametrize("seed", range(30))
def test_every_subset_has_its_rank_and_its_coefficients(seed):
    columns, rng = tangled_columns(seed), np.random.default_rng(seed)
    units, y = 10.0 ** rng.integers(-30, 30, len(columns)), rng.standard_normal(40)
    units[0] = 1
    basis = orthonormalise(columns * units[:, None], None, True, layout := layout_of(columns))
    assert list(basis.kept[1:]) == list(np.ptp(columns[1:], axis=1) > 0)
    np.testing.assert_allclose(basis.vectors @ basis.vectors.T, np.eye(np.linalg.matrix_rank(columns)), atol=1e-12)

    layout, columns, units = (
        layout.keeping(basis.kept).with_aliases(basis.aliases),
        columns[basis.kept],
        units[basis.kept],
    )
    masks = np.array([(True, *mask) for mask in itertools.product([False, True], repeat=len(columns) - 1)])
    assert list(layout.sizes(masks)) == [np.linalg.matrix_rank(columns[mask]) for mask in masks]
    for mask in masks[::7]:
        chosen = columns[mask]
        adds = np.diff([np.linalg.matrix_rank(chosen[: j + 1]) for j in range(len(chosen))], prepend=0) > 0
        expected = np.zeros(len(chosen))
        expected[adds] = np.linalg.lstsq(chosen[adds].T, y)[0]
        found = basis.coefficient_map(mask) @ (basis.vectors @ (expected @ chosen))
        np.testing.assert_allclose(found * units[mask], expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_without_a_layout_later_redundant_columns_go(seed):
    columns = tangled_columns(seed)
    ranks = [np.linalg.matrix_rank(columns[: j + 1]) for j in range(len(columns))]
    basis = orthonormalise(columns.copy(), None, True)
    assert list(basis.kept) == list(np.diff(ranks, prepend=0) > 0) and basis.aliases is None


def test_a_difference_that_is_all_rounding_is_an_alias():
    a, b = np.random.default_rng(0).standard_normal((2, 50))
    columns = np.array([np.ones(50), a, b, a - 2 * b + 1e9])
    assert orthonormalise(columns, None, True, layout_of(columns)).loadings.shape == (4, 3)


def test_interchangeable_terms():
    a, b, c, d = np.random.default_rng(0).standard_normal((4, 50))
    columns = np.array([np.ones(50), a, b, a + b, c, 2 * c, d])
    layout = layout_of(columns)
    layout = layout.with_aliases(orthonormalise(columns, None, True, layout).aliases)

    def model(*places):
        return np.isin(layout.positions, (-1, *places))

    assert layout.interchangeable(model(0, 1, 4, 5)) == {2: (0, 1), 3: (4,)}
    assert layout.interchangeable(model(0, 5)) == {}
    assert layout.with_rules([[2, 5]]).interchangeable(model(0, 1, 5)) == {}


def test_rules_outlast_the_terms_that_carried_them():
    layout = Layout.of_columns(list("abcde"), np.arange(5) == 4)[0].with_rules([[1, 2]], {0: [1], 4: [3]})
    layout = layout.keeping(~np.isin(layout.positions, (1, 4)))
    assert {layout.terms(model) for model in layout.all_models} == {(3,), (0, 3), (2, 3)}
    assert layout.n_models == 3
