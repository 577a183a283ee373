import itertools

import numpy as np
import pytest

from gpformula import GpError
from gpformula.search import search as searching
from gpformula.search.search import search
from gpformula.search.sizes import best_by_size
from tests import samples
from tests.search import brute


def ruled_problem(seed):
    """An objective under random rules, its terms, and the brute force's ranking. Every other one is aliased."""
    rng = np.random.default_rng([seed, 2])
    data, terms, intercept = brute.aliased_problem(seed)
    if seed % 2:
        data, terms, intercept, _ = samples.random_problem(seed)
    options = [{"estimator": "ols"}, {"criterion": "aic"}, {"estimator": "ols", "penalty": "p1"}][seed % 3]
    options["force_in"] = [term for term in terms if ":" not in term and rng.random() < 0.08]
    if rng.random() < 0.3:
        options["max_terms"] = len(options["force_in"]) + int(rng.integers(1, 5))

    def some(count):
        return rng.permutation(len(terms))[:count].tolist()

    groups = [some(rng.integers(2, 4)) for _ in range(rng.integers(3))]
    ties = {place: some(rng.integers(1, 3)) for place in some(rng.integers(4))}
    expected = brute.ranking(
        data,
        terms,
        intercept,
        never_together=[[terms[place] for place in group] for group in groups],
        only_with={terms[place]: [terms[other] for other in others] for place, others in ties.items()},
        **options,
    )
    objective = brute.objective_of(samples.formula_of(terms, intercept), data, **options)
    if not expected:
        with pytest.raises(GpError, match="never_together|max_terms"):
            objective.layout.with_rules(groups, ties)
    else:
        objective.layout = objective.layout.with_rules(groups, ties)
    return objective, terms, expected


def assert_models(objective, terms, models, scores, expected):
    assert [tuple(terms[place] for place in objective.layout.terms(model)) for model in models] == [
        row[0] for row in expected
    ]
    np.testing.assert_allclose(scores + objective.constant, [row[2] for row in expected], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("first", range(0, 300, 30))
def test_searches_under_random_rules_equal_brute_force(first, monkeypatch):
    for seed in range(first, first + 30):
        monkeypatch.setattr(searching, "FEW_TERMS", 7 * (seed % 5 == 0))
        objective, terms, expected = ruled_problem(seed)
        if not expected:
            continue
        assert objective.layout.n_models == len(expected)
        for n_best in (1, 6, None):
            ranking = search(objective, n_best)
            assert_models(objective, terms, ranking.models, ranking.scores, expected[:n_best])

        near = [row for row in expected if row[2] <= expected[0][2] + 12]
        for n_best in (4, None):
            ranking = search(objective, n_best, within=12)
            assert_models(objective, terms, ranking.models, ranking.scores, near[:n_best])
            assert ranking.optimal and ranking.is_cut == (len(near) > len(ranking.models))

        by_size = best_by_size(objective)
        best = {len(row[0]): row for row in reversed(expected)}
        assert_models(objective, terms, by_size.models, by_size.scores, [best[size] for size in sorted(best)])
        assert by_size.proven.all()


@pytest.mark.parametrize("seed", range(40))
def test_allowed_masks_and_neighbours(seed):
    objective, terms, expected = ruled_problem(seed)
    layout = objective.layout
    if not expected:
        return
    masks = np.array(list(itertools.product([False, True], repeat=len(layout.widths))))
    allowed = {frozenset(layout.terms(model)): model for model in masks[layout.allows(masks)]}
    assert layout.allows(masks).sum() == len(expected)
    assert set(allowed) == {frozenset(map(terms.index, row[0])) for row in expected}
    for held, model in list(allowed.items())[::5]:
        neighbours = [frozenset(layout.terms(other)) for other in layout.neighbours(model)]
        one_step = {other for other in allowed if len(other - held) <= 1 and len(held - other) <= 1} - {held}
        assert len(set(neighbours)) == len(neighbours) and one_step <= set(neighbours) <= set(allowed) - {held}
        if not layout.needs.any():
            assert set(neighbours) == one_step


@pytest.mark.parametrize("seed", range(12))
def test_sizes_and_rules_where_the_relaxation_is_in_play(seed):
    rng = np.random.default_rng(seed)
    data, formula = samples.linear(seed, 70, 15, 0.7, rng.choice([0, 0.3, 0.6], 15)).iloc[3:], "y ~ ."
    if seed % 2:
        data, formula = samples.mixed(rng, 150), "y ~ (a + b + f + g)^2 + c*f + d + e"
    objective = brute.objective_of(formula, data, **[{"estimator": "ols"}, {"criterion": "bic"}][seed // 2 % 2])
    if seed % 3:
        places = rng.permutation(14).tolist()
        objective.layout = objective.layout.with_rules([places[:3], places[2:4]], {places[5]: places[6:8]})
    everything = search(objective, None)
    counts = objective.layout.term_counts(everything.models)
    np.testing.assert_array_equal(search(objective, 5).models, everything.models[:5])
    np.testing.assert_array_equal(best_by_size(objective).models, everything.models[np.unique(counts, True)[1]])
    is_near = everything.scores <= everything.scores[0] + 8
    np.testing.assert_array_equal(search(objective, None, within=8).models, everything.models[is_near])


@pytest.mark.parametrize("criterion", ["gp", "rbic"])
def test_sizes_with_robust_fits(criterion):
    objective = brute.objective_of("y ~ .", samples.linear(1, m=8), criterion=criterion, estimator="huber")
    everything = search(objective, None)
    firsts = np.unique(objective.layout.term_counts(everything.models), True)[1]
    np.testing.assert_array_equal(best_by_size(objective).models, everything.models[firsts])


def test_sizes_out_of_time_are_not_called_proven():
    by_size = best_by_size(brute.objective_of("y ~ .", samples.linear(1, m=20), estimator="ols"), deadline=0.0)
    assert len(by_size.models) >= 1 and not by_size.proven.any()
