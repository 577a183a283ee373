"""Compare our results with R's numbers, live or frozen."""

import numpy as np

from gpformula import gp_select

SETTINGS = {
    "p1": {"penalty": "p1"},
    "p2": {"penalty": "p2"},
    "p3": {},
    "paper": {"scale": "paper", "penalty": "p2"},
    **{name: {"criterion": name} for name in ("rfpe", "rbic", "aic", "bic", "cp")},
}


def term_set(terms):
    """R orders the variables of an interaction, and spaces calls, in its own way."""
    return frozenset(frozenset(term.replace(" ", "").split(":")) for term in terms if term)


def assert_fit(fit, expected):
    np.testing.assert_allclose(fit.params, expected["coef"], rtol=1e-8)
    np.testing.assert_allclose(fit.bse, expected["se"], rtol=1e-8)
    np.testing.assert_allclose(fit.scale, expected["scale"][0], rtol=1e-8)
    np.testing.assert_allclose(fit.robust_weights, expected["weights"], rtol=1e-8, atol=1e-12)


def assert_ranking(formula, data, expected, column, **options):
    """Every score, and the five best as the bounded search finds them."""
    scores = {
        term_set(terms.split(" + ")): score for terms, score in zip(expected["terms"], expected[column], strict=True)
    }
    for n_best in (None, 5):
        table = gp_select(formula, data, n_best=n_best, **SETTINGS[column], **options).table
        models = [term_set(terms) for terms in table["terms"]]
        assert models == sorted(scores, key=scores.get)[:n_best]
        np.testing.assert_allclose(table["score"], [scores[model] for model in models], rtol=1e-8)
