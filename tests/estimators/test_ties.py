"""Tied responses, and discrete data in which rounding could choose between equal answers."""

import numpy as np
import pandas as pd
import pytest

from gpformula import GpWarning, gp_select
from tests import oracle, samples

ESTIMATORS = ["auto", "huber", "bisquare", "hampel", "mm", "ols"]


def test_a_floor_gives_the_plain_fit_while_its_scale_is_sound():
    x = np.linspace(-2, 2, 31)
    data = pd.DataFrame({"x": x, "y": np.maximum(1, 1 + 1.3 * (x - 0.2) + 0.3 * np.sin(9 * x) * (x > 0.3))})
    result, (fitted, scales) = gp_select("y ~ x", data), oracle.irls([oracle.span(data, ["x"])], data.y.to_numpy())
    assert (data.y == 1).mean() > 0.5 and result.selected == ("x",) and result.best.scale == pytest.approx(scales[0])
    np.testing.assert_allclose(result.best.fittedvalues, fitted[0], atol=1e-9)


@pytest.mark.parametrize("backend", ["numba", "statsmodels"])
@pytest.mark.parametrize("estimator", ESTIMATORS[:4])
def test_a_collapsing_scale_is_held(estimator, backend):
    data = samples.linear(0, 403, 5).iloc[3:]
    data["y"] = np.maximum(data.y - data.y.quantile(0.88), 0)
    result, y = gp_select("y ~ .", data, estimator=estimator, backend=backend), data.y.to_numpy()
    held, bases = np.median(y[y > 0]) / 2, [oracle.span(data, result.full.terms)]
    start = oracle.irls(bases, y, scale=held)[0]
    assert result.full.scale == pytest.approx(held) and "held up" in str(result.full.summary())
    expected = oracle.irls(bases, y, estimator.replace("auto", "huber"), start, held)[0][0]
    np.testing.assert_allclose(result.full.fittedvalues, expected, atol=1e-8)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_yes_or_no(estimator):
    data = samples.linear(1, 403, 5).iloc[3:]
    result = gp_select("I(y > 1) ~ .", data, estimator=estimator)
    assert result.selected == ("x1", "x3") and "linear probability model" in " ".join(str(result.summary()).split())


def test_a_yes_or_no_response_is_exact_only_if_every_row_is():
    data = samples.linear(2, 200).assign(d=np.arange(200) % 2 * 1.0)
    with pytest.warns(GpWarning, match="exact on 200 of 200"):
        assert gp_select("y ~ .", data.assign(y=data.d)).selected == ("d",)
    result = gp_select("y ~ .", data.assign(y=np.where(data.index < 14, 1 - data.d, data.d)))
    assert result.selected == ("d",) and result.best.scale == 0.5


@pytest.mark.parametrize("estimator", ["auto", "huber", "bisquare"])
def test_a_yes_no_response_beside_a_factor_of_many_levels(estimator):
    """Fisher's test of 48 in 49 against 29 in 51 gives p = 4e-7."""
    row = np.arange(100)
    data = pd.DataFrame({"party": row < 49, "state": (row % 50).astype(str), "y": 1.0 * ((row > 0) & (row < 78))})
    assert gp_select("y ~ party + factor(state)", data, estimator=estimator).selected == ("party",)


@pytest.mark.parametrize("estimator", ["auto", "huber", "mm"])
def test_small_levels_that_match_a_rating_by_chance_are_no_exact_fit(estimator):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"f": np.arange(150) // 3, "x": rng.integers(0, 2, 150), "y": rng.integers(1, 4, 150)})
        result = gp_select("y ~ factor(f) + x", data, estimator=estimator)
        assert "factor(f)" not in result.selected and result.full.scale > 0


def test_events_that_are_all_far_out_are_the_signal():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.r_[rng.normal(size=88), rng.normal(-9, 1, 12)], "noise": rng.normal(size=100)})
    result = gp_select("y ~ .", data.assign(y=1.0 * (data.index >= 88)))
    assert result.selected == ("x",) and result.set_aside.empty


BALANCED = [63, 81, 91, 243, 647, 697, 1155]  # The bisquare hangs between a level's two rows, or rejects both.


def discrete(rng):
    n = int(rng.integers(40, 90))
    data = pd.DataFrame(
        {"a": rng.integers(0, 5, n), "b": rng.integers(0, 2, n), "c": rng.integers(-9, 9, n)}, dtype=float
    )
    data["f"] = [*"uuvv", *rng.choice(list("pqr"), n - 4)]
    data["y"] = data.a + 2 * (data.f == "q") + np.round(2 * rng.standard_t(3, n))
    data.loc[:3, "y"] += rng.integers(-14, 14, 4)
    return data


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("seeds", [range(30), range(30, 60), BALANCED], ids=["first", "second", "balanced"])
def test_no_answer_depends_on_order_units_baseline_or_back_end(estimator, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        data, cov = discrete(rng), ["auto", "classical", "sandwich"][seed % 3]
        options = {"estimator": estimator, "cov": cov, "cluster": "site" if seed % 6 == 5 else None}
        data["site"] = np.arange(len(data)) % 13
        plain = gp_select("y ~ a + b + c + f", data, **options)
        levels = rng.permutation(data.f.unique())
        other = data.assign(a=7 - 0.1 * data.a, y=3 - 1.7 * data.y, f=pd.Categorical(data.f, levels))
        other = other.sample(frac=1, random_state=seed)
        result = gp_select("y ~ f + c + b + a", other, backend=["numba", "statsmodels"][seed % 2], **options)
        assert (set(result.selected), set(result.set_aside), result.cov) == (
            set(plain.selected),
            set(plain.set_aside),
            plain.cov,
        ), seed
        np.testing.assert_allclose(result.table["score"], plain.table["score"], rtol=1e-5, err_msg=str(seed))
        for ours, theirs in ((result.best, plain.best), (result.full, plain.full)):
            np.testing.assert_allclose(
                (3 - ours.fittedvalues.sort_index()) / 1.7, theirs.fittedvalues, atol=1e-5, err_msg=str(seed)
            )
