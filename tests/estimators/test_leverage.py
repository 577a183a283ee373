import numpy as np
import pandas as pd
import pytest

from benchmarks import faults
from gpformula import GpSelector, gp_select
from tests import oracle, samples


def clean(seed, n=200, m=6):
    return samples.linear(seed, n + 3, m).iloc[3:].reset_index(drop=True)


@pytest.mark.parametrize("wrong", [100, -999, 1e9, 1e300])
@pytest.mark.parametrize("rows", [[7], [7, 8], [3, 50, 51, 90, 120, 199]])
def test_mistyped_cells_give_hubers_fit_of_the_other_rows(rows, wrong):
    data = clean(0).set_axis([f"r{i}" for i in range(200)])
    data.iloc[rows, 0] = wrong
    result, others = gp_select("y ~ .", data), data.drop(data.index[rows])
    assert list(result.set_aside) == list(data.index[rows])
    oracle.assert_table(result.table, oracle.brute_force(others, list(data.columns[:6]))[:5])
    best, expected = result.best, oracle.irls([oracle.span(others, ["x1", "x3"])], others.y.to_numpy())
    np.testing.assert_allclose(best.fittedvalues[others.index], expected[0][0], atol=1e-9)
    np.testing.assert_allclose(best.fittedvalues, result.predict(data))
    np.testing.assert_allclose(best.resid, data.y - best.fittedvalues, atol=1e-9)
    assert (best.nobs, best.df_resid, best.rlm.nobs) == (len(others), len(others) - 3, len(others))
    assert not best.robust_weights[result.set_aside].any() and set(result.set_aside) <= set(best.outliers)
    assert f"the rest): row{'s' * (len(rows) > 1)} r{rows[0]}" in " ".join(str(result.summary()).split())
    assert list(GpSelector().fit(data.drop(columns="y"), data.y).set_aside_) == rows


def test_with_nothing_set_aside_it_is_huber_to_the_last_digit(data):
    ours, huber = gp_select("y ~ .", data), gp_select("y ~ .", data, estimator="huber", cov="classical")
    assert ours.set_aside.empty and ours.cov == "classical"
    pd.testing.assert_frame_equal(ours.table, huber.table, check_exact=True)
    pd.testing.assert_frame_equal(ours.best.tidy(), huber.best.tidy(), check_exact=True)


@pytest.mark.parametrize("rows", [[], [7]])
def test_tall_data_gives_hubers_fit_of_the_rows_that_stay(rows):
    data = clean(0, 30_000)
    data.loc[rows, "x1"] = 1e300
    ours, huber = gp_select("y ~ .", data), gp_select("y ~ .", data.drop(rows), estimator="huber")
    assert list(ours.set_aside) == rows
    pd.testing.assert_frame_equal(ours.table, huber.table)


@pytest.mark.parametrize(("n", "m"), [(20, 5), (40, 5), (100, 10)])
def test_clean_data_seldom_loses_a_row(n, m):
    assert sum(len(gp_select("y ~ .", clean(seed, n, m), n_best=1).set_aside) > 0 for seed in range(300)) < 6


def test_good_leverage_and_outliers_in_y_stay(data):
    far = pd.DataFrame({"x1": [20.0, 22], "x2": 0.0, "x3": 0.0, "x4": 0.0, "x5": 0.0, "y": [41.0, 45]})
    assert gp_select("y ~ .", pd.concat([data, far])).set_aside.empty


def test_far_rows_with_a_term_of_their_own_stay():
    data = clean(1).assign(giant=lambda frame: frame.index < 8)
    data.loc[:7, ["x1", "y"]] += [30, -200]
    assert gp_select("y ~ .", data).set_aside.empty
    assert list(gp_select("y ~ . - giant", data).set_aside) == list(range(8))


@pytest.mark.parametrize("name", [name for name in faults.DESIGNS if "rows" in name and "clusters" not in name])
def test_groups_of_bad_rows_do_not_mislead(name):
    rng = np.random.default_rng(0)
    runs = [faults.DESIGNS[name](rng) for _ in range(40)]
    assert sum(set(gp_select("y ~ .", frame, n_best=1).selected) == truth for frame, truth, _ in runs) >= 32


def test_the_papers_scale_and_least_squares_use_every_row():
    data = clean(2)
    data.loc[5, "x1"] = 100
    for options in ({"scale": "paper"}, {"criterion": "aic"}, {"estimator": "huber"}):
        assert gp_select("y ~ .", data, **options).set_aside.empty
    table = gp_select("y ~ .", data).compare()
    for name, rows in (("rbic", data.drop(5)), ("bic", data)):
        oracle.assert_table(table.loc[[name]], oracle.brute_force(rows, list(data.columns[:6]), criterion=name)[:1])
    assert gp_select("y ~ .", data).bootstrap(40, seed=0).inclusion[["x1", "x3"]].min() > 0.9


def test_a_row_alone_in_its_level_is_no_evidence():
    data = clean(3).assign(kind=np.resize(["a", "b"], 200))
    data.loc[0, ["kind", "y"]] = "odd", 40.0
    result, without = gp_select("y ~ .", data), data.drop(0)
    oracle.assert_table(result.table, oracle.brute_force(without, [*data.columns[:6], "kind"])[:5])
    assert result.selected == ("x1", "x3") and result.set_aside.empty and result.best.nobs == 200
    full, expected = result.full, oracle.irls([oracle.span(without, result.full.terms)], without.y.to_numpy())
    np.testing.assert_allclose(full.fittedvalues, [40.0, *expected[0][0]], atol=1e-9)
    assert full.scale == pytest.approx(expected[1][0]) and "kind[T.odd]" in full.params
    assert result.bootstrap(60, seed=0).inclusion["kind"] < 0.2


def test_a_typo_in_a_row_that_is_alone_in_its_level():
    data = clean(4).assign(kind=np.resize(["a", "b"], 200))
    data.loc[0, ["kind", "x1"]] = "odd", 500.0
    result = gp_select("y ~ .", data)
    assert list(result.set_aside) == [0]
    pd.testing.assert_series_equal(result.params, gp_select("y ~ .", data.drop(0)).params)


def test_many_small_levels_leave_the_scale_alone():
    rng, scales = np.random.default_rng(0), []
    for _ in range(40):
        data = pd.DataFrame({"g": rng.integers(30, size=40), "z": rng.standard_normal(40)})
        scales.append(gp_select("y ~ z + factor(g)", data.assign(y=data.g + rng.standard_normal(40))).full.scale)
    assert np.mean(scales) == pytest.approx(1, abs=0.1)


def test_farness_is_judged_on_the_variables():
    data = clean(5).assign(x1=lambda frame: np.abs(frame.x1))

    def distances(formula):
        return np.sort(
            np.concatenate([line.get_xdata() for line in gp_select(formula, data).plot("leverage").lines[:2]])
        )

    for formula in ("y ~ x1 + I(x1^2) + x2", "y ~ bs(x1, df=4) + x2", "y ~ x1 * x2"):
        np.testing.assert_allclose(distances(formula), distances("y ~ x1 + x2"))


def test_far_rows_keep_their_share_of_one_sided_outliers():
    """Setting aside only those among the far rows would bias the slopes."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.lognormal(size=(30_000, 3)), columns=list("abc"))
    data["y"] = data.a + rng.standard_normal(30_000) + 50 * (rng.random(30_000) < 0.1)
    result = gp_select("y ~ .", data)
    assert result.selected == ("a",) and len(result.set_aside) < 5


def test_a_dummy_for_one_row_is_no_candidate_but_can_be_forced():
    data = clean(6).assign(odd=lambda frame: 1.0 * (frame.index == 0))
    data.loc[0, "y"] = 40.0
    result = gp_select("y ~ .", data)
    assert result.selected == ("x1", "x3") and "odd" in result.left_out and result.full.resid[0] == 0
    forced, expected = gp_select("y ~ .", data, force_in="odd"), gp_select("y ~ . - odd", data.drop(0)).params
    assert forced.selected == ("x1", "x3", "odd") and forced.left_out.empty and forced.conf_int().loc["odd", 0] > 30
    pd.testing.assert_series_equal(forced.params.drop("odd"), expected)
    selector = GpSelector(force_in="odd").fit(data.drop(columns="y"), data.y)
    np.testing.assert_allclose(selector.coef_[selector.support_], forced.params[1:])


@pytest.mark.parametrize("typos", [[], [100]])
def test_three_rows_of_a_group_do_not_condemn_its_other_rows(typos):
    """The group is far out on x2, but for three rows whose wide errors happen to agree."""
    data, rng = clean(0, 1000), np.random.default_rng(0)
    data["group"] = data.index < 300
    data.loc[3:299, "x2"] = rng.uniform(-30, -8, 297)
    data.loc[:299, "y"] += np.r_[40, 41, 42, 20 * rng.standard_normal(297)]
    data.loc[typos, "x1"] = 500
    result = gp_select("y ~ .", data)
    assert list(result.set_aside) == typos and set(result.selected) == {"x1", "x3"}
