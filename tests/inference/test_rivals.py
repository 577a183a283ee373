"""The closed-form intervals against projecting every neighbour."""

import warnings

import numpy as np
import pytest

from gpformula import GpError, gp_select
from gpformula.criteria.objective import LogLikelihood
from gpformula.inference.rivals import winning_moves
from tests import samples


def margins(objective, winner, step, moves):
    """Each neighbour's bound less the winner's, at each move; and whether it has another span."""
    layout = objective.layout
    columns, target = objective.geometry()
    models = np.concatenate([winner[None], layout.neighbours(winner)])
    targets = target[:, None] + step[:, None] * moves
    scores = []
    for model in models:
        own = columns[model[layout.owners]].T
        squares = np.square(targets - own @ np.linalg.lstsq(own, targets, rcond=1e-9)[0]).sum(axis=0)
        n = objective.fitter.problem.n
        scores.append(n * np.log1p(squares / n) if isinstance(objective, LogLikelihood) else squares)
    scores = np.array(scores) + objective.price(models)[:, None]
    return scores[1:] - scores[0]


def problem(seed):
    data, terms, intercept, options = samples.random_problem(seed)
    options |= {"scale": "robust", "estimator": "ols", "cov": ["classical", "sandwich"][seed % 2]}
    if seed % 5 == 1:
        options = {"criterion": "bic", "force_in": options["force_in"]}
    if seed % 3 == 1:  # A total, and a factor that shares a level with f.
        data = data.assign(total=data.a + data.b, k=np.where(data.f == "p", "none", data.g))
        terms = list(dict.fromkeys([*terms, "a", "b", "total", "f", "k"]))
        options["penalty"] = "p3"
    if seed % 4 == 2 and len(terms) > 3:
        options |= {"never_together": [terms[:2]], "only_with": {terms[2]: terms[3]}}
    return samples.formula_of(terms, intercept), data, options


@pytest.mark.parametrize("seed", range(90))
def test_the_winner_wins_just_inside_the_intervals(seed):
    formula, data, options = problem(seed)
    with warnings.catch_warnings(action="ignore"):
        try:
            result = gp_select(formula, data, **options)
        except GpError:  # The random rules contradict each other.
            result = gp_select(formula, data, estimator="ols")
    objective, rng = result.reference.objective, np.random.default_rng(seed)
    layout, (columns, target) = objective.layout, objective.geometry()
    winner = layout.completed((layout.positions >= 0) & result.record.holds[0][layout.positions])
    own = columns[winner[layout.owners]]
    steps = rng.standard_normal((4, len(own))) @ own
    if not isinstance(objective, LogLikelihood):  # Only there does the winner's own distance matter.
        steps[2:] = rng.standard_normal((2, len(target)))
    steps /= np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-300)
    moves = np.r_[0, rng.uniform(-30, 30, 400)]
    for step, starts, ends in zip(
        steps, *winning_moves(objective, winner, result.record.scores[0], steps), strict=True
    ):
        inside = ((starts < moves[:, None]) & (moves[:, None] < ends)).any(axis=1)
        np.testing.assert_array_equal(inside, (margins(objective, winner, step, moves) > -1e-7).all(axis=0))
