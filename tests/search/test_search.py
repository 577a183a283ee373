import _thread
import itertools
import signal
import threading

import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, GpWarning, gp_select
from gpformula.linalg.counting import count_closed_sets
from gpformula.search import kernels, leaderboard, levels, passes, proof, search, tree
from gpformula.search.relaxation import best_diagonal, scaled_diagonal
from tests import oracle, samples
from tests.search import brute


@pytest.mark.parametrize("first", range(0, 1000, 50))
def test_table_equals_brute_force(first, monkeypatch):
    for seed in range(first, first + 50):
        data, terms, intercept, options = samples.random_problem(seed)
        formula, n_best = samples.formula_of(terms, intercept), [1, 5, 12][seed % 3]
        expected = oracle.brute_force(data, terms, intercept=intercept, **options)
        for few_terms, backend in [(7, "numba"), (0, "numba"), (seed % 2 * 7, "statsmodels")]:
            monkeypatch.setattr(search, "FEW_TERMS", few_terms)
            result = gp_select(formula, data, n_best=n_best, backend=backend, **options)
            oracle.assert_table(result.table, expected[:n_best])
            assert result.search.optimal and result.search.n_models == len(expected)


@pytest.mark.parametrize("criterion", ["aic", "bic", "cp", "rfpe", "rbic"])
def test_other_criteria_equal_brute_force(criterion, monkeypatch):
    for seed in range(40):
        monkeypatch.setattr(search, "FEW_TERMS", seed % 2 * 7)
        data, terms, intercept, options = samples.random_problem(seed)
        options = {"criterion": criterion, "force_in": options["force_in"], "max_terms": options.get("max_terms")}
        table = gp_select(samples.formula_of(terms, intercept), data, **options).table
        oracle.assert_table(table, oracle.brute_force(data, terms, intercept=intercept, **options)[:5])


@pytest.mark.parametrize("backend", ["numba", "statsmodels"])
@pytest.mark.parametrize("estimator", ["bisquare", "hampel", "ols", "mm"])
def test_other_estimators_equal_brute_force(estimator, backend, monkeypatch):
    for seed in range(24):
        monkeypatch.setattr(search, "FEW_TERMS", seed % 2 * 7)
        data, terms, intercept, options = samples.random_problem(seed)
        options |= {"estimator": estimator}
        result = gp_select(samples.formula_of(terms, intercept), data, backend=backend, **options)
        full = result.full.fittedvalues.to_numpy(), result.full.scale
        expected = oracle.brute_force(data, terms, intercept=intercept, mm_full=full, **options)
        oracle.assert_table(result.table, expected[:5])


@pytest.mark.parametrize("seed", range(48))
def test_the_relaxation_never_prunes_a_winner(seed):
    """Above 12 free columns the perspective bound is in play; listing every subset uses no bound."""
    rng = np.random.default_rng(seed)
    if seed % 2:
        data, formula = (
            samples.mixed(rng, 150),
            "y ~ (a + b + f + g)^2 + c*f + d + e:h + e:f" + " - 1" * (seed % 3 == 0),
        )
    else:
        beta = rng.choice([0, 0, 0.3, 0.6], 16)
        data, formula = samples.linear(seed, 60, 16, rng.choice([0, 0.6, 0.95]), beta).iloc[3:], "y ~ ."
    options = [
        {"criterion": "aic"},
        {"criterion": "bic"},
        {"estimator": "ols"},
        {"estimator": "ols", "penalty": "p1", "max_terms": 3},
        {"estimator": "ols", "penalty": samples.PENALTIES[6], "max_terms": 6},
        {"penalty": "p2", "max_terms": 4},
    ][seed // 2 % 6]
    everything = gp_select(formula, data, n_best=None, **options)
    for n_best in (1, 7):
        result = gp_select(formula, data, n_best=n_best, **options)
        oracle.assert_same_table(result.table, everything.table.head(n_best))
        assert result.search.n_fitted < everything.search.n_fitted


@pytest.mark.parametrize("criterion", ["gp", "bic"])
def test_the_tree_alone_finds_the_winner(criterion, no_first_guess):
    """Good first guesses would hide a bound that prunes too much."""
    options = {"criterion": criterion, "estimator": "ols"}
    for seed in range(20):
        rng = np.random.default_rng(seed)
        data = samples.linear(seed, 70, 15, 0.8, rng.choice([0, 0.4, 0.8], 15)).iloc[3:]
        formula = "y ~ ."
        if seed % 2:
            data, formula = samples.mixed(rng, 150), "y ~ (a + b + f + g)^2 + c*f + d + e"
        expected = gp_select(formula, data, n_best=None, **options).table.head(1)
        oracle.assert_same_table(gp_select(formula, data, n_best=1, **options).table, expected)


def hard_problem(seed):
    """Fourteen correlated columns with weak effects, and the brute force's table for them."""
    data = samples.linear(seed, 63, 14, 0.9, np.random.default_rng(seed).choice([0, -0.6, 0.6], 14)).iloc[3:]
    options = {"estimator": "ols", "penalty": "p2", "max_terms": 4}
    return data, options, oracle.brute_force(data, list(data.columns[:14]), **options)


@pytest.mark.parametrize("seed", range(6))
def test_the_semidefinite_diagonal_prunes_no_winner(seed, monkeypatch, no_first_guess):
    calls, advance = [], tree.Tree.advance

    def advance_with_tuning_overdue(self, prices, most):
        if not calls:
            self._stack.frames[:, kernels.TUNED_AT] = -np.inf
        return advance(self, prices, most)

    monkeypatch.setattr(tree, "SLICE", 1e3)
    monkeypatch.setattr(tree.Tree, "advance", advance_with_tuning_overdue)
    monkeypatch.setattr(tree, "best_diagonal", lambda *problem: calls.append(1) or best_diagonal(*problem))
    data, options, expected = hard_problem(seed)
    oracle.assert_table(gp_select("y ~ .", data, n_best=1, **options).table, expected[:1])
    assert calls


@pytest.mark.parametrize("seed", range(6))
def test_random_restarts_keep_the_table_exact(seed, monkeypatch, no_first_guess):
    calls, shake = [], proof.LocalSearch.shake
    monkeypatch.setattr(proof.LocalSearch, "shake", lambda *arguments: calls.append(1) or shake(*arguments))
    monkeypatch.setattr(proof, "FIRST_SHAKE", 1e3)
    monkeypatch.setattr(tree, "SLICE", 1e3)
    data, options, expected = hard_problem(seed)
    oracle.assert_table(gp_select("y ~ .", data, **options).table, expected[:5])
    assert calls


@pytest.mark.parametrize("seed", range(12))
def test_passes_and_threads_give_the_table_of_a_full_listing(seed, monkeypatch, no_first_guess):
    data, terms, intercept = brute.aliased_problem(seed, 13)
    formula = samples.formula_of(terms, intercept)
    if seed % 2:
        data, formula = hard_problem(seed)[0], "y ~ ."
    options = [{"estimator": "ols"}, {"criterion": "aic"}, {"estimator": "ols", "max_terms": 5}][seed % 3]
    everything = gp_select(formula, data, n_best=None, **options).table
    monkeypatch.setattr(proof, "DIRECT_SHARE", 0.0)
    monkeypatch.setattr(passes, "THREADED_WORK", 0.0)
    monkeypatch.setattr(passes, "_n_threads", lambda: 3)
    monkeypatch.setattr(tree, "SLICE", 3e4)
    for n_best in (1, 5, 300):
        result = gp_select(formula, data, n_best=n_best, time_limit=1e6, **options)
        oracle.assert_same_table(result.table, everything.head(n_best))
        assert result.search.optimal


@pytest.mark.parametrize("noise", [1e-3, 1e-5, 1e-6])
def test_nearly_collinear_columns(noise):
    data = samples.linear(3, m=9)
    data["x9"] = data.x1 + data.x2 + noise * data.x9
    oracle.assert_table(gp_select("y ~ .", data).table, oracle.brute_force(data, list(data.columns[:9]))[:5], 1e-6)


def test_a_signal_far_above_the_noise():
    data = samples.linear(4, m=14, beta=(1e8, 0, 1e7, 1.0))
    oracle.assert_same_table(gp_select("y ~ .", data).table, gp_select("y ~ .", data, n_best=None).table.head(), 1e-6)


def test_ties_go_to_the_smaller_model_then_by_name():
    half = samples.linear(5, m=2, beta=(1.0, 1.0))
    data = pd.concat([half, half.rename(columns={"x1": "x2", "x2": "x1"})])
    assert gp_select("y ~ x1 + x2", data, max_terms=1).selected == ("x1",)
    assert gp_select("y ~ x2 + x1", data, max_terms=1, n_best=1).selected == ("x1",)
    flat = gp_select("y ~ x1 + x2", data, scale=1e12, penalty=lambda n, p, k: 1.0)
    assert list(flat.table["terms"]) == [(), ("x1",), ("x2",), ("x1", "x2")]


def test_two_to_the_hundred_models_with_a_handful_of_fits():
    result = gp_select("y ~ .", samples.linear(6, 2000, 100, 0.5, [1.0, 0, 0, 0, 0] * 20))
    assert result.selected == tuple(f"x{j}" for j in range(1, 101, 5))
    assert (result.search.optimal, result.search.gap, result.search.n_models) == (True, 0, 2**100)
    assert result.search.n_fitted < 50
    assert "best of 2^100 models, proven" in str(result)


@pytest.fixture
def ticking(monkeypatch):
    """A clock that moves on by one second each time that the search looks at it."""
    clock = itertools.count()
    for module in (search, proof):
        monkeypatch.setattr(module, "monotonic", clock.__next__)
    monkeypatch.setattr(levels, "TRIFLE", levels.TRIFLE * 2e4 / tree.SLICE)
    monkeypatch.setattr(tree, "SLICE", 2e4)
    return clock


@pytest.mark.parametrize("criterion", ["gp", "aic"])
def test_the_gap_of_a_search_cut_short_is_true_and_narrows(criterion, request):
    data = samples.linear(7, 200, 60, 0.95, [0.5, 0, 0] * 20).iloc[3:]
    objective = brute.objective_of("y ~ .", data, criterion=criterion)
    best, clock, gaps = search.search(objective, 1).scores[0], request.getfixturevalue("ticking"), []
    for ticks in (0, 8, 40, 300, 1000):
        ranking = search.search(objective, 5, next(clock) + ticks)
        assert not ranking.optimal
        assert ranking.scores[0] - ranking.gap <= best + 1e-9 <= ranking.scores[0] + 2e-9
        gaps.append(ranking.gap)
    assert gaps[-1] < 0.7 * gaps[0]


def test_a_search_cut_short_says_so():
    with pytest.warns(GpWarning, match="time_limit.*gap"):
        result = gp_select("y ~ .", samples.linear(8, 330, 120, 0.9, [0.2] * 120), penalty="p1", time_limit=0.01)
    assert "not proven" in str(result.summary())


def test_patience_runs_out_only_if_the_deadline_cannot_be_met(ticking):
    hopeless = brute.objective_of("y ~ .", samples.linear(8, 330, 100, 0.9, [0.2] * 100), penalty="p1")
    start = next(ticking)
    assert not search.search(hopeless, 1, start + 6000, patience=300).optimal
    assert next(ticking) < start + 600
    assert not search.search(hopeless, 1, start + 2000).optimal
    assert next(ticking) > start + 2000

    hard = brute.objective_of("y ~ .", samples.linear(7, 120, 36, 0.9, [0.5, 0, 0] * 12).iloc[3:], criterion="bic")
    start = next(ticking)
    assert search.search(hard, 1, start + 10**6, patience=100).optimal
    assert next(ticking) > start + 200


def test_a_long_table_is_filled_whatever_the_patience(ticking):
    objective = brute.objective_of("y ~ .", samples.linear(1, 200, 25), estimator="ols")
    ranking = search.search(objective, 3000, 10**6, patience=10)
    assert len(ranking.models) == 3000 and ranking.gap == 0


def test_ctrl_c_stops_a_long_search(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    data = samples.linear(8, 330, 150, 0.9, [0.2] * 150)
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        gp_select("y ~ .", data, penalty="p1", time_limit=30)


def test_progress_is_shown_on_request_only(capsys):
    data = samples.linear(9, m=12)
    gp_select("y ~ .", data)
    assert capsys.readouterr().err == ""
    gp_select("y ~ .", data, progress=True)
    assert "searching" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"criterion": "rfpe"}, {"criterion": "rbic"}, {"n_best": None}])
def test_too_many_subsets_to_list_are_refused(options):
    data = samples.linear(9, m=30)
    with pytest.raises(GpError, match="1,073,741,824 subsets.*1,048,576.*max_terms"):
        gp_select("y ~ .", data, **options)
    assert gp_select("y ~ .", data, max_terms=2, **options).search.n_models == 1 + 30 + 435


def test_counting_all_pairwise_interactions():
    from math import comb

    pairs = [(i, j) for i in range(30) for j in range(i)]
    needs = np.zeros((30 + len(pairs),) * 2, bool)
    for row, pair in enumerate(pairs):
        needs[30 + row, pair] = True
    assert count_closed_sets(needs, len(needs)) == sum(comb(30, size) * 2 ** comb(size, 2) for size in range(31))
    assert count_closed_sets(needs, 3) == 1 + 30 + 2 * comb(30, 2) + comb(30, 3)


@pytest.mark.parametrize("criterion", ["rfpe", "rbic"])
def test_sifting_drops_no_winner(criterion, monkeypatch):
    monkeypatch.setattr(leaderboard, "BATCH_CELLS", 0)
    for seed in range(40):
        data, terms, intercept, options = samples.random_problem(seed)
        options = {"criterion": criterion, "force_in": options["force_in"], "max_terms": options.get("max_terms")}
        table = gp_select(samples.formula_of(terms, intercept), data, n_best=1 + seed % 3, **options).table
        oracle.assert_table(table, oracle.brute_force(data, terms, intercept=intercept, **options)[: 1 + seed % 3])
    assert gp_select("y ~ .", samples.linear(0, 300, 16), criterion=criterion).search.n_fitted < 1000


@pytest.mark.parametrize("seed", range(12))
def test_the_tuned_diagonal_is_valid_and_tighter(seed):
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 2 + 2 * (seed % 2), 10)
    x = samples.linear(seed, 60, widths.sum(), 0.8).to_numpy()[:, :-1]
    gram, beta, prices = x.T @ x, rng.normal(0, 0.3, widths.sum()), 4.0 + widths
    owners, z = np.repeat(np.arange(10), widths), gram @ beta

    def objective(model):
        held = np.array(model)[owners]
        return z @ beta - z[held] @ np.linalg.solve(gram[np.ix_(held, held)], z[held]) + prices @ model

    def dual(d, b):
        rest = gram - np.diag(d[owners])
        return z @ beta - b @ rest @ b - (np.bincount(owners, (z - rest @ b) ** 2) / d - prices).clip(0).sum()

    start = scaled_diagonal(np.linalg.inv(gram), widths)
    d, b = best_diagonal(gram, beta, start, widths, prices)
    assert np.linalg.eigvalsh(gram - np.diag(d[owners]))[0] > 0
    assert dual(start, 0 * b) < dual(d, b) <= min(map(objective, itertools.product([False, True], repeat=10)))
