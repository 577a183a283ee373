import numpy as np
import pandas as pd
import pytest

from gpformula import gp_select
from gpformula.search import search
from tests import oracle, samples
from tests.search import brute


def random_options(seed, terms):
    rng = np.random.default_rng([seed, 1])
    options = [
        {"penalty": "p3", "estimator": "ols"},
        {"penalty": "p2", "estimator": "ols"},
        {"penalty": "p1", "estimator": "ols"},
        {"criterion": "aic"},
        {"criterion": "bic"},
        {"estimator": "huber"},
    ][seed % 6]
    options["force_in"] = [term for term in terms if ":" not in term and rng.random() < 0.08]
    if rng.random() < 0.2:
        options["max_terms"] = len(options["force_in"]) + int(rng.integers(1, 4))
    return options


@pytest.mark.parametrize("first", range(0, 1000, 50))
def test_aliased_tables_equal_brute_force(first, monkeypatch):
    for seed in range(first, first + 50):
        data, terms, intercept = brute.aliased_problem(seed, 6 if seed % 6 == 5 else 7)
        options, n_best = random_options(seed, terms), [1, 5, 12, 3, None][seed % 5]
        expected = brute.ranking(data, terms, intercept, **options)
        monkeypatch.setattr(search, "FEW_TERMS", 7 * (seed % 7 == 0))
        result = gp_select(samples.formula_of(terms, intercept), data, n_best=n_best, **options)
        oracle.assert_table(result.table, expected[:n_best])
        assert result.search.optimal and result.search.n_models == len(expected)
        backwards = gp_select(samples.formula_of(terms[::-1], intercept), data, n_best=1, **options)
        np.testing.assert_allclose(backwards.best.fittedvalues, result.best.fittedvalues, atol=1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_pools_prune_no_winner(seed, no_first_guess):
    """These are wide enough for the relaxation. Listing every model uses no bound."""
    data, terms, intercept = brute.aliased_problem(seed, 13)
    formula, options = samples.formula_of(terms, intercept), random_options(seed % 5, terms)
    everything = gp_select(formula, data, n_best=None, **options).table
    for n_best in (1, 6):
        oracle.assert_same_table(gp_select(formula, data, n_best=n_best, **options).table, everything.head(n_best))


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "bisquare"},
        {"estimator": "hampel"},
        {"estimator": "mm"},
        {"estimator": "huber", "backend": "statsmodels"},
        {"criterion": "cp"},
        {"criterion": "rfpe", "estimator": "huber"},
        {"criterion": "rbic", "estimator": "huber"},
    ],
)
def test_every_estimator_and_criterion_takes_aliases(options, monkeypatch):
    monkeypatch.setattr(search, "FEW_TERMS", 0)
    terms = ["total", "a", "b", "garage", "finish"]
    for seed in range(3):
        data = brute.aliased_frame(np.random.default_rng(seed), 120)
        result = gp_select(samples.formula_of(terms), data, **options)
        full = result.full.fittedvalues.to_numpy(), result.full.scale
        rows = oracle.brute_force(data, terms, mm_full=full, **{k: v for k, v in options.items() if k != "backend"})
        rows = [row for row in rows if not {"total", "a", "b"} <= {*row[0]}]
        np.testing.assert_allclose(result.table["score"], [row[2] for row in rows[:5]], rtol=1e-7)
        assert list(result.table["p"]) == [row[1] for row in rows[:5]]


def test_a_rare_level_under_all_interactions():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"f": [*"uv" * 14, "w", "w"], "a": rng.standard_normal(30), "b": rng.standard_normal(30)})
    data["y"] = 2 * data.a + 0.3 * rng.standard_normal(30)
    result = gp_select("y ~ .^2", data, criterion="bic")
    assert result.selected == ("a",)
    oracle.assert_table(result.table, brute.ranking(data, ["f", "a", "b", "f:a", "f:b", "a:b"], criterion="bic")[:5])


@pytest.mark.parametrize("kind", ["totals", "copies", "dummies"])
def test_many_unrelated_aliases_take_few_fits(kind):
    """The winner has over a thousand twins, and there are at least 2^30 ways to resolve the aliases."""
    rng, n = np.random.default_rng(1), 3000
    columns, y = {}, rng.standard_normal(n)
    for group in range(30):
        a, b = rng.standard_normal((2, n))
        if kind == "dummies":
            a, b = (rng.integers(3, size=n) == np.arange(2)[:, None]) * 1.0
        columns |= {
            f"a{group}": a,
            f"b{group}": b,
            f"c{group}": {"totals": a + b, "copies": a, "dummies": 1 - a - b}[kind],
        }
        y = y + (group % 2) * (a - b)
    result = gp_select("y ~ .", pd.DataFrame(columns).assign(y=y), estimator="ols", time_limit=None)
    assert result.selected == tuple(f"{part}{group}" for group in range(1, 30, 2) for part in "ab")
    assert result.search.optimal and result.search.n_fitted < 100
    assert result.table["score"].nunique() == 1 and result.table["terms"].nunique() == 5


@pytest.mark.parametrize(("low", "high", "degree"), [(0, 1, 10), (1, 100, 10), (1900, 2020, 5)])
def test_high_powers_are_not_called_aliased(low, high, degree, no_first_guess):
    rng = np.random.default_rng(2)
    x = rng.uniform(low, high, 200)
    data = pd.DataFrame({f"x{power}": x**power for power in range(1, degree + 1)})
    data = data.assign(**{name: rng.standard_normal(200) for name in "abc"})
    data["y"] = np.sin(5 * (x - low) / (high - low)) + data.a + 0.1 * rng.standard_normal(200)
    everything = gp_select("y ~ .", data, estimator="ols", n_best=None)
    assert len(everything.table) == 2 ** (degree + 3) and everything.table["p"].max() == degree + 4
    oracle.assert_same_table(gp_select("y ~ .", data, estimator="ols").table, everything.table.head(), 1e-5)


def test_totals_that_were_rounded_do_not_blunt_the_search():
    data = samples.linear(3, 400, 60, beta=[1.0, 0, 0, 0, 0] * 12).iloc[3:]
    data = data.assign(**{f"t{j}": (data[f"x{j}"] + data[f"x{j + 1}"]).round(8) for j in (1, 12, 30)})
    result = gp_select("y ~ .", data, estimator="ols", time_limit=None)
    assert result.selected == tuple(f"x{j}" for j in range(1, 61, 5)) and result.search.n_fitted < 100
