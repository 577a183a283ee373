import pickle

import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, gp_select


def confounded(seed=0, n=300):
    """z predicts x, and u predicts y. The effect of z on y is too weak to select beside x."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_normal((n, 6)), columns=["x", "z", "u", "v", "w", "y"])
    return data.assign(x=0.8 * data.z + 0.6 * data.x, y=0.1 * data.z + data.u + data.y)


def test_the_confounder_is_kept_and_the_interval_is_plain():
    data = confounded()
    assert gp_select("y ~ .", data, force_in="x").selected == ("x", "u")
    result = gp_select("y ~ .", data, exposure="x")
    assert result.selected == ("x", "z", "u")
    np.testing.assert_allclose(result.conf_int().loc["x"], result.best.conf_int().loc["x"])
    assert result.pvalues["x"] == pytest.approx(result.best.pvalues["x"])
    assert "Kept as they predict it: z." in str(pickle.loads(pickle.dumps(result)).summary())


def test_the_interval_covers_where_the_forced_terms_plain_one_does_not():
    covered = []
    for seed in range(150):
        data = confounded(seed).eval("y = y + 0.15 * z")
        results = gp_select("y ~ .", data, exposure="x"), gp_select("y ~ .", data, force_in="x")
        covered.append([source.conf_int().loc["x"].prod() < 0 for source in (*results, results[1].best)])
    double, forced, plain = np.mean(covered, axis=0)
    assert min(double, forced) > 0.9 and plain < 0.6


@pytest.mark.parametrize("options", [{}, {"weights": np.linspace(1, 2, 300), "cluster": np.arange(300) % 50}])
def test_it_keeps_what_the_same_call_selects_for_the_exposure(options):
    data = confounded(1).eval("x = x + 0.1 * v + 0.15 * w")
    expected = gp_select("x ~ z + u + v + w", data, criterion="aic", **options).selected
    result = gp_select("y ~ .", data, criterion="aic", exposure="x", **options)
    assert result.record.analysis.design.names_of(result.record.analysis.constraints.confounders) == expected


@pytest.mark.parametrize("levels", ["abc", "bca", "cab"])
@pytest.mark.parametrize("start", ["", "0 +"])
def test_a_factors_baseline_does_not_matter(levels, start):
    data = confounded()
    arm = np.where(data.x > 0.5, "a", np.where(data.v + data.w.to_numpy()[::-1] > 0, "b", "c"))
    result = gp_select(f"y ~ {start} .", data.assign(x=pd.Categorical(arm, list(levels))), exposure="x")
    assert result.selected == ("x", "z", "u", "v")


def test_a_rare_yes_or_no_exposure():
    data = confounded(n=600)
    assert gp_select("y ~ .", data.assign(x=data.x > 1.3), exposure="x").selected == ("x", "z", "u")


def test_terms_made_from_the_exposure_are_no_confounders():
    data = confounded().eval("x = x + 5\nv = v + 5")
    assert gp_select("y ~ x * v + I(x^2) + log(x) + z + u", data, exposure="x").selected == ("x", "z", "u")


def test_rules_hold():
    data = confounded().eval("x = x + 0.4 * v")
    assert gp_select("y ~ .", data, exposure="x", never_together=["z", "v"]).selected == ("x", "z", "u")
    assert "z" not in gp_select("y ~ .", data, exposure="x", never_together=["x", "z"]).selected
    assert "w" in gp_select("y ~ .", data, exposure="x", only_with={"z": "w"}).selected
    assert gp_select("y ~ .", data, exposure="x", max_terms=3).selected == ("x", "z", "v")
    with pytest.raises(GpError, match=r"predict the exposure \(z, v\). Raise max_terms to 3"):
        gp_select("y ~ .", data, exposure="x", max_terms=2)


def test_an_exposure_that_other_terms_determine_is_refused():
    with pytest.raises(GpError, match="x is determined exactly by z, v"):
        gp_select("y ~ .", confounded().eval("x = z - v"), exposure="x")


def test_an_exposure_with_no_other_terms():
    assert gp_select("y ~ x", confounded(), exposure="x").selected == ("x",)


def test_a_wide_design():
    data = confounded(n=150).join(pd.DataFrame(np.random.default_rng(1).standard_normal((150, 600))).add_prefix("g"))
    result = gp_select("y ~ .", data, exposure="x")
    assert result.selected == ("x", "z", "u") and result.conf_int().loc["x"].prod() < 0
    with pytest.raises(GpError, match="screen the terms"):
        gp_select("y ~ .", data, exposure="x", criterion="bic")


def test_a_rare_level_whose_rows_are_far_out_is_not_taken_for_a_determined_one():
    data = confounded().assign(x=lambda frame: np.where(frame.index < 4, "rare", "usual"))
    data.loc[:3, "z"] += 12
    assert gp_select("y ~ .", data, exposure="x").selected == ("x", "z", "u")


def test_beside_fixed_effects():
    data = confounded(n=1200).assign(firm=np.arange(1200) % 120).eval("x = x + firm % 7").astype({"firm": "category"})
    result = gp_select("y ~ x + z + u + v + firm", data, exposure="x", force_in="firm")
    assert result.selected == ("x", "z", "u", "firm") and result.conf_int().loc["x"].prod() < 0
    limits = result.predict(data.head(200), "prediction")
    assert limits.eval("upr - lwr").mean() == pytest.approx(2 * 1.96 * np.sqrt(1.1), rel=0.1)
