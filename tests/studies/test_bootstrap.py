import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, GpWarning, gp_select
from gpformula.studies.resampling import Resampler
from tests import samples


@pytest.fixture
def drawn(monkeypatch):
    rows, draw = [], Resampler.draw
    monkeypatch.setattr(Resampler, "draw", lambda self, rng: rows.append(draw(self, rng)) or rows[-1])
    return rows


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a*f + b + c + offset(d/9)", {"weights": "w"}),
        ("y ~ 0 + g + f + a + b:g", {"penalty": "p1"}),
        ("y ~ a + b + c", {"estimator": "mm", "force_in": "c"}),
    ],
)
def test_each_replicate_is_the_selection_on_its_rows(mixed, drawn, formula, options):
    data = mixed.assign(w=np.linspace(1, 3, 120))
    result = gp_select(formula, data, **options)
    boot = result.bootstrap(25, seed=1, size=1.0)
    again = [gp_select(formula, data.iloc[rows], **options) for rows in drawn]
    assert boot.inclusion.to_dict() == {t: np.mean([t in r.selected for r in again]) for t in result.full.terms}
    assert (
        dict(zip(boot.models["terms"], boot.models["count"], strict=True))
        == pd.Series([r.selected for r in again]).value_counts().to_dict()
    )
    each = np.array([r.predict(data) for r in again])
    np.testing.assert_allclose(boot.predict(data), each.mean(axis=0), atol=1e-7)
    np.testing.assert_allclose(boot.predict(data, "confidence")["upr"], np.quantile(each, 0.975, axis=0), atol=1e-7)
    exog = result.full.rlm.model.exog / (np.sqrt(data[["w"]].to_numpy()) if "weights" in options else 1)
    offset = data.d.to_numpy() / 9 * ("offset" in formula)
    np.testing.assert_allclose(boot.replicates @ exog.T + offset, each, atol=1e-7)
    np.testing.assert_allclose(boot.conf_int(0.2)[0], np.quantile(boot.replicates, 0.1, axis=0))


def test_no_resample_is_flooded_with_outliers(data, drawn):
    result = gp_select("y ~ .", data)
    for options, rows in (({"size": 1.0}, 80), ({"size": 30}, 30), ({}, 40), ({"replace": False}, 40)):
        drawn.clear()
        result.bootstrap(100, seed=0, **options)
        counts = [np.isin(sample, result.full.outliers).sum() for sample in drawn]
        assert {len(sample) for sample in drawn} == {rows}
        assert all(len(set(sample)) == rows for sample in drawn) == ("replace" in options)
        assert np.abs(np.array(counts) - len(result.full.outliers) * rows / 80).max() < 1


@pytest.mark.parametrize("rare", ["a", "z"])
def test_a_lost_level(mixed, plain_huber, drawn, rare):
    data = mixed.assign(
        f=mixed.f.mask(mixed.index < 2, rare), y=mixed.y.mask(mixed.index < 2, 2 * mixed.a - 2 * mixed.b + 50)
    )
    boot = gp_select("y ~ a + b + f", data).bootstrap(60, seed=0, size=1.0)
    lost = np.array([rows.min() >= 2 for rows in drawn])
    assert lost.any() and boot.n_failed == 0 and f"{lost.sum()} resamples lost a level" in str(boot.summary())
    unknown = ["f[T.z]"] if rare == "z" else ["Intercept", "f[T.p]", "f[T.q]", "f[T.r]"]
    assert (boot.replicates.isna() == np.outer(lost, boot.replicates.columns.isin(unknown))).all().all()
    np.testing.assert_allclose(boot.predict(data.head(2)), data.y.head(2), atol=1)


@pytest.mark.parametrize("estimator", ["auto", "bisquare", "mm"])
def test_rows_drawn_twice_do_not_fail_a_small_sample(estimator):
    data = samples.linear(0, 23, 5, beta=[4.0, 0, 0, 0, 0]).iloc[3:]
    boot = gp_select("y ~ .", data, estimator=estimator).bootstrap(100, seed=0)
    assert boot.n_failed == 0 and boot.inclusion["x1"] > 0.95


def test_the_smallest_wide_design_can_be_resampled():
    boot = gp_select("y ~ .", samples.linear(0, 23, 30, beta=[9.0] + [0] * 29).iloc[3:]).bootstrap(20, seed=0)
    assert boot.n_failed == 0 and boot.inclusion["x1"] > 0.9


def test_failures_are_counted_and_shown():
    result = gp_select("y ~ .", samples.linear(0, 14, 7).iloc[3:], scale=1.0, estimator="huber")
    with pytest.warns(GpWarning, match="resamples failed"):
        boot = result.bootstrap(100, seed=0)
    assert boot.n_failed + boot.models["count"].sum() == boot.n_reps == 100
    assert f"{boot.n_failed} resamples failed (" in str(boot.summary())


@pytest.mark.parametrize("options", [{}, {"size": 1.0}, {"size": 0.3}, {"size": 0.8, "replace": False}], ids=str)
def test_intervals_of_a_sure_term_have_the_classical_width(options):
    result = gp_select("y ~ x1", samples.linear(0, 1003, 2, beta=[2.0]).iloc[3:], estimator="ols")
    ours, classical = result.bootstrap(1500, seed=0, **options).conf_int(), result.best.conf_int()
    np.testing.assert_allclose(ours[1] - ours[0], classical[1] - classical[0], rtol=0.15)


def test_seed_plot_and_bad_options(data):
    result = gp_select("y ~ .", data)
    boot = result.bootstrap(20)
    pd.testing.assert_frame_equal(result.bootstrap(20, seed=boot.seed).replicates, boot.replicates)
    assert sorted(bar.get_width() for bar in boot.plot().patches) == sorted(boot.inclusion)
    for options in ({"n_reps": 0}, {"n_reps": 10**9}, {"size": 3}, {"size": 1.5}, {"seed": -1}, {"n_jobs": 0}):
        with pytest.raises(GpError, match=next(iter(options))):
            result.bootstrap(**options)
