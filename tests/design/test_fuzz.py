"""Random frames and formula text give a result or a GpError, and nothing else."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, GpWarning, gp_select

NAMES = ["a", "b", "c", "d"]
CALLS = [
    "log",
    "sqrt",
    "I",
    "scale",
    "center",
    "factor",
    "C",
    "offset",
    "abs",
    "np.exp",
    "bs",
    "ns",
    "as.numeric",
    "is.na",
    "cut",
    "poly",
    "standardize",
]
PIECES = [
    *NAMES,
    "y",
    *"+-*/:^().,01~`'[]{}$!&|<=%",
    " ",
    "2",
    "%in%",
    "**",
    "lambda",
    "for",
    "in",
    "if",
    "else",
    "Q",
    *CALLS,
]


def random_column(rng, n, is_hostile):
    kinds = [
        *[lambda: rng.standard_normal(n)] * 6,
        lambda: rng.standard_cauchy(n) * 10.0 ** rng.integers(-150, 150),
        lambda: rng.integers(0, rng.integers(1, 6), n),
        lambda: rng.integers(2**60, 2**62, n),
        lambda: rng.random(n) < rng.random(),
        lambda: rng.choice(["u", "v", "w", ""], n, p=[0.6, 0.3, 0.07, 0.03]),
        lambda: pd.Categorical(rng.integers(0, 3, n), range(4), ordered=rng.random() < 0.5),
        lambda: pd.to_datetime(rng.integers(0, 10**4, n), unit="Ds"[rng.integers(2)]),
        lambda: pd.to_timedelta(rng.integers(0, 99, n), unit="h"),
        lambda: np.arange(n, dtype=float),
    ]
    if is_hostile:
        kinds += [
            lambda: np.where(rng.random(n) < 0.1, rng.choice([1e300, 1e15, np.inf]), rng.random(n)),
            lambda: rng.choice(np.array([1, "x", 2.5, None, True], object), n),
        ]
    column = pd.Series(kinds[rng.integers(len(kinds))]())
    if rng.random() < 0.15:
        column = column.mask(rng.random(n) < (rng.choice([0.1, 0.1, 1]) if is_hostile else 0.1))
    with np.errstate(all="ignore"):
        return column.convert_dtypes() if rng.random() < 0.2 else column


def random_term(rng, depth=0):
    roll = rng.random()
    if roll < 0.45 or depth > 2:
        return rng.choice([*NAMES * 3, "."])
    if roll < 0.6:
        return f"{rng.choice(CALLS)}({rng.choice(NAMES)}{rng.choice(['', '', '', ', 3', ' > 1', '^2', ' * b'])})"
    return f"({random_term(rng, depth + 1)} {rng.choice(list('+++*:/-'))} {random_term(rng, depth + 1)})"


def check(seed, is_hostile):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 3, 6, 12, 30, 30, 60, 60]) if is_hostile else 200
    data = pd.DataFrame({name: random_column(rng, n, is_hostile) for name in [*NAMES, "y"]})
    if not is_hostile:
        data["y"] = rng.standard_t(3, n)
    formula = f"y ~ {random_term(rng)} + {random_term(rng)}{rng.choice(['', '', ' - 1'])}"
    for _ in range(rng.choice([0, 0, 0, 1, 4]) if is_hostile else 0):
        at = rng.integers(len(formula) + 1)
        formula = formula[:at] + rng.choice(PIECES) + formula[at + rng.integers(2) :]
    options = [{}, {}, {"estimator": "mm"}, {"estimator": "bisquare"}, {"criterion": "bic"}, {"criterion": "rfpe"}]
    options += [{"weights": rng.integers(0, 5, n)}, {"max_terms": 1}, {"backend": "statsmodels"}, {"scale": "paper"}]
    options += [{"missing": "fill"}] * 3
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GpWarning)
        try:
            result = gp_select(formula, data, **options[seed % len(options)])
            assert np.isfinite(result.table[["score", "delta"]]).all().all()
            assert not result.tidy().isna().any().any()
            assert max(map(len, str(result.summary()).splitlines())) <= 80
        except GpError:
            return False
        rows = data.drop(result.dropped_rows)
        assert pickle.loads(pickle.dumps(result)).predict(rows).notna().all()
    return True


@pytest.mark.parametrize("first", range(0, 1500, 250))
def test_a_result_or_a_gp_error(first):
    assert sum(check(seed, is_hostile=True) for seed in range(first, first + 250)) > 25


@pytest.mark.parametrize("first", [0, 150])
def test_most_ordinary_frames_give_a_result(first):
    """The rest ask for the impossible, such as the log of a negative number."""
    assert sum(check(seed, is_hostile=False) for seed in range(first, first + 150)) > 75
