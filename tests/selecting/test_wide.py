"""Crowded and wide designs."""

import pickle

import numpy as np
import pandas as pd
import pytest

from benchmarks import faults
from gpformula import GpError, GpSelector, GpWarning, gp_select
from gpformula.options import PLOT_KINDS
from tests import oracle

TRUTH = ("x0", "x100", "x200")


@pytest.fixture
def wide():
    return faults.wide(90, 300, 3, faults.a_tenth_off, size=2)(np.random.default_rng(0))[0]


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("100 x 1,000, 5 terms", 26),
        ("100 x 1,000, 5 terms; 10% of rows replaced", 26),
        ("100 x 1,000, no real term", 26),
        ("100 x 1,000; two opposite pairs of size 2 at AR(0.8)", 22),
        ("200 x 1,000; yes or no", 26),
        ("200 x 1,000; 80% zeros", 24),
        ("60 x 45, 3 terms", 24),
        ("60 x 45, 20 terms of size 2", 24),
        ("the same, of size 2", 22),
    ],
)
def test_the_true_model_is_found(name, least):
    rng = np.random.default_rng(0)
    runs = (faults.WIDE[name](rng) for _ in range(30))
    assert sum(set(gp_select("y ~ .", frame, n_best=1).selected) == truth for frame, truth, _ in runs) >= least


@pytest.mark.parametrize("estimator", ["auto", "huber", "bisquare", "hampel", "mm"])
def test_every_estimator_and_interface(wide, estimator):
    result = gp_select("y ~ .", wide, estimator=estimator)
    selector = GpSelector(estimator=estimator).fit(wide.drop(columns="y"), wide.y)
    assert result.selected == tuple(selector.get_feature_names_out()) == TRUTH
    np.testing.assert_allclose(selector.coef_[selector.support_], result.params[1:], rtol=1e-7)
    assert result.full.terms == result.search.scope and set(TRUTH) < set(result.search.scope) and result.search.optimal
    text = str(result.summary())
    assert f"proven among the {len(result.search.scope)} terms kept from 300" in " ".join(text.split())
    assert len(text.splitlines()) < 42


def test_the_winner_is_hubers_fit_and_no_other_term_would_improve_it(wide):
    wide = wide[wide.y - 2 * wide[list(TRUTH)].sum(axis=1) < 10]
    best = gp_select("y ~ .", wide).best
    np.testing.assert_allclose(best.fittedvalues, oracle.irls([oracle.span(wide, TRUTH)], wide.y.to_numpy())[0][0])

    result, y, n = gp_select("y ~ .", wide, estimator="ols"), wide.y.to_numpy(), len(wide)

    def rss(terms):
        basis = oracle.span(wide, terms)
        return y @ y - np.square(y @ basis).sum()

    def score(terms):
        distance = (rss(terms) - rss(result.search.scope)) / (rss(TRUTH) / (n - 4))
        return distance + (len(terms) + 1) * np.log(n) + 2 * len(terms) * np.log(300)

    one_more = [(*TRUTH, name) for name in wide.columns.drop([*TRUTH, "y"])]
    np.testing.assert_allclose(result.table["score"], sorted(map(score, [TRUTH, *one_more]))[:5])


def test_factors_margins_forced_terms_rules_and_weights(wide):
    rng = np.random.default_rng(1)
    wide = wide.assign(f=rng.choice(list("pqrs"), 90), g=rng.choice(list("uvw"), 90), w=rng.uniform(0.5, 2, 90))
    wide["y"] += 4 * (wide.f == "q") - 4 * (wide.f == "s") + 3 * wide.x7 * wide.x8
    result = gp_select("y ~ . + x7:x8 + x7:x9 + g:x1", wide, weights="w", force_in="x5", only_with={"x0": "x50"})
    assert set(result.selected) == {*TRUTH, "f", "x5", "x7", "x8", "x7:x8", "x50"}
    assert len(gp_select("y ~ . + x7:x8", wide, max_terms=2).selected) == 2


def test_a_mistyped_cell_and_remote_rows_are_named(wide):
    wide.loc[3, "x100"] = 500
    wide.iloc[10:16, :-1] += 6
    result = gp_select("y ~ .", wide)
    assert result.selected == TRUTH and list(result.set_aside) == [3, *range(10, 16)]


def test_units_and_order_do_not_matter(wide):
    other = (wide * np.logspace(-80, 80, 301)).sample(frac=1, random_state=0).iloc[:, ::-1]
    np.testing.assert_allclose(gp_select("y ~ .", other).table["score"], gp_select("y ~ .", wide).table["score"])


def test_exact_and_tied_responses(wide):
    with pytest.warns(GpWarning, match="exact"):
        assert gp_select("y ~ .", wide.assign(y=wide.x3 - 2 * wide.x9)).selected == ("x3", "x9")
    assert gp_select("I(x3 > 0) ~ . + I(x3) - y", wide).selected == ("I(x3)",)


def test_the_bootstrap_screens_again_and_all_else_works(wide):
    result = gp_select("y ~ .", wide)
    boot = result.bootstrap(20, seed=0)
    assert len(boot.inclusion) == 300 and boot.inclusion[list(TRUTH)].min() > 0.8 and boot.inclusion.sum() < 3.5
    assert (boot.conf_int().loc[list(TRUTH), 0] > 1).all() and len(str(boot).splitlines()) < 45
    np.testing.assert_allclose(boot.predict(wide), result.predict(wide), atol=1)
    again, boot_again = pickle.loads(pickle.dumps((result, boot)))
    assert str(again.summary()) == str(result.summary())
    pd.testing.assert_frame_equal(boot_again.conf_int(), boot.conf_int())
    assert all(again.plot(kind).has_data() for kind in PLOT_KINDS)
    with pytest.warns(GpWarning, match="Skipped aic and .* too wide"):
        assert list(result.compare().index) == ["gp"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (90, {"scale": "paper"}, "scale='paper' measures distances from the full model's fit.* 301 columns"),
        (90, {"criterion": "cp"}, "criterion='cp' is defined by the full model's fit"),
        (90, {"penalty": "p1"}, "Mallows"),
        (12, {}, "at least 20 rows"),
    ],
)
def test_what_has_no_meaning_is_refused_with_a_formula_that_runs(wide, rows, options, message):
    with pytest.raises(GpError, match=message) as caught:
        gp_select("y ~ .", wide.head(rows), **options)
    assert gp_select(str(caught.value).splitlines()[-1], wide.head(rows), max_terms=1, **options).search.optimal
