import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, GpWarning, gp_select
from gpformula.estimators.kernels import median_size
from tests import oracle, samples

DATA = Path(__file__).parents[1] / "data"
BACKENDS = pytest.mark.parametrize("backend", ["numba", "statsmodels"])
ROBUST = pytest.mark.parametrize("estimator", ["auto", "huber", "bisquare", "hampel", "mm"])


def test_median():
    rng = np.random.default_rng(0)
    for n in [*range(1, 40), 1000, 4097, 9000, 30_001]:
        for values in (rng.standard_cauchy(n), rng.integers(-3, 3, n).astype(float), np.arange(float(n))):
            assert median_size(values) == np.median(np.abs(values))


@BACKENDS
@ROBUST
@pytest.mark.parametrize("factor", [1e-100, 1e-12, 1e-3, -1.0, 1e6, 1e12, 1e200])
def test_units_of_y(data, backend, estimator, factor):
    plain = gp_select("y ~ .", data, estimator=estimator)
    scaled = gp_select("y ~ .", data.assign(y=data.y * factor), estimator=estimator, backend=backend)
    oracle.assert_same_table(scaled.table, plain.table)
    np.testing.assert_allclose(scaled.params / factor, plain.params, rtol=1e-8)
    np.testing.assert_allclose(scaled.best.bse / abs(factor), plain.best.bse, rtol=1e-8)


@BACKENDS
@ROBUST
def test_units_and_order_of_columns_and_rows(data, backend, estimator):
    plain = gp_select("y ~ .", data, estimator=estimator)
    units = pd.Series({"x1": 1e9, "x2": 1e-200, "x3": 1e-9, "x4": 1e200, "x5": 86400.0, "y": 1.0})
    other = (data * units).assign(x5=lambda frame: frame.x5 + 1.7e9).sample(frac=1, random_state=0)
    result = gp_select("y ~ x5 + x3 + x4 + x1 + x2", other, estimator=estimator, backend=backend)
    oracle.assert_same_table(result.table.assign(terms=result.table["terms"].map(sorted).map(tuple)), plain.table)
    np.testing.assert_allclose(result.full.params[units.index[:5]] * units[:5], plain.full.params[1:], rtol=1e-7)


@BACKENDS
def test_a_huge_offset_in_y_costs_no_digits(data, backend):
    shifted = data.assign(y=data.y + 1e12)
    result, plain = (
        gp_select("y ~ .", shifted, backend=backend),
        gp_select("y ~ .", shifted.assign(y=shifted.y - 1e12)),
    )
    oracle.assert_same_table(result.table, plain.table)
    np.testing.assert_allclose(result.params[1:], plain.params[1:], rtol=1e-10)


@BACKENDS
@ROBUST
@pytest.mark.parametrize("outlier", [1e7, 1e12, 1e50, 1e300])
def test_an_outlier_may_grow_without_end(mixed, backend, estimator, outlier):
    def select(value, **options):
        frame = mixed.assign(y=mixed.y.mask(mixed.index == 0, value))
        return gp_select("y ~ a*f + b + c + g", frame, estimator=estimator, **options)

    result, plain = select(outlier, backend=backend), select(1e3)
    oracle.assert_same_table(result.table, plain.table)
    np.testing.assert_allclose(result.params, plain.params, rtol=1e-8)
    np.testing.assert_allclose(result.best.bse, plain.best.bse, rtol=1e-8)
    assert result.best.outliers[0] == 0 and "nan" not in str(result.summary())


@pytest.mark.parametrize("criterion", ["rfpe", "rbic"])
def test_a_huge_outlier_does_not_swallow_robust_differences(data, criterion):
    small, huge = (
        gp_select("y ~ .", data.assign(y=data.y.mask(data.index == 0, v)), criterion=criterion) for v in (1e3, 1e300)
    )
    assert list(huge.table["terms"]) == list(small.table["terms"])
    np.testing.assert_allclose(huge.table["delta"], small.table["delta"], atol=1e-7)


@BACKENDS
@pytest.mark.parametrize("estimator", ["bisquare", "hampel"])
def test_an_outlier_does_not_strand_its_level(mixed, estimator, backend):
    def params(value):
        frame = mixed.assign(y=mixed.y.mask(mixed.index == 0, value))
        return gp_select("y ~ a + b + f", frame, estimator=estimator, backend=backend).full.params

    for value in (1e4, 1e300):
        np.testing.assert_allclose(params(value), params(60.0), rtol=1e-8)


def test_a_far_response_that_belongs_to_the_line_is_not_clipped(data, plain_huber):
    data.loc[5, ["x1", "y"]] = 1e9, 2e9
    expected = oracle.irls([oracle.span(data, ["x1", "x3"])], data.y.to_numpy() - 2 * data.x1.to_numpy())[1][0]
    assert gp_select("y ~ x1 + x3", data).full.scale == pytest.approx(expected, rel=1e-5)


def test_a_response_that_leaves_no_digits_is_refused(data, plain_huber):
    data["alone"] = data.index == 4
    data.loc[4, "y"] = 1e300
    with pytest.raises(GpError, match="dwarfs"):
        gp_select("y ~ .", data)


@BACKENDS
def test_of_two_fixed_points_the_one_from_least_squares(backend, plain_huber):
    result = gp_select("y ~ .", pd.read_csv(DATA / "two_fixed_points.csv"), backend=backend)
    assert result.full.scale == pytest.approx(2.329710311, rel=1e-9)  # MASS::rlm's
    assert result.refit(result.full.terms).scale == pytest.approx(2.329710311, rel=1e-9)


@BACKENDS
def test_a_cycle_is_damped_to_its_fixed_point(backend, plain_huber):
    data = pd.read_csv(DATA / "two_cycle.csv")
    full = gp_select("y ~ .", data, backend=backend).full
    fitted, scales = oracle.irls([oracle.span(data, full.terms)], data.y.to_numpy())
    assert full.converged and 3.538 < full.scale < 3.729
    assert full.scale == pytest.approx(scales[0], rel=1e-9)
    np.testing.assert_allclose(full.fittedvalues, fitted[0], atol=1e-8)


def test_small_fits_land_where_plain_reweighting_does(plain_huber):
    """Here fixed points are often not unique, so a short cut could pick another."""
    rng = np.random.default_rng(0)
    for _ in range(150):
        data = pd.DataFrame(rng.standard_t(2, (int(rng.integers(18, 32)), 6)), columns=[*"abcde", "y"])
        table = gp_select("y ~ .", data, n_best=None).table
        oracle.assert_table(table, oracle.brute_force(data, list("abcde")), 1e-7)


def test_threads_give_the_same_numbers(monkeypatch):
    data = samples.linear(3, 3000, 10)
    alone = gp_select("y ~ .", data).table
    monkeypatch.setattr("gpformula.estimators.losses.THREADED_CELLS", 0)
    pd.testing.assert_frame_equal(gp_select("y ~ .", data).table, alone, check_exact=True)
    oracle.assert_table(alone.head(1), oracle.brute_force(data, list(data.columns[:10]), max_terms=2)[:1])


EXACT = {
    "all rows": (lambda d: 3 + 2 * d.x1 - d.x4, {"Intercept": 3, "x1": 2, "x4": -1}),
    "most rows": (lambda d: (1 + 2 * d.x2).mask(d.index < 12, d.y), {"Intercept": 1, "x2": 2}),
    "tiny units": (lambda d: 1e-12 * d.x3, {"Intercept": 0, "x3": 1e-12}),
    "large offset": (lambda d: 1e9 + d.x3, {"Intercept": 1e9, "x3": 1}),
    "constant": (lambda d: 0 * d.y + 0.1, {"Intercept": 0.1}),
    "zero": (lambda d: 0 * d.y, {"Intercept": 0}),
}


@BACKENDS
@ROBUST
@pytest.mark.parametrize("m", [5, 14])
@pytest.mark.parametrize("case", EXACT)
def test_an_exact_fit_gives_the_smallest_such_model(case, m, estimator, backend):
    data, (response, params) = samples.linear(1, m=m), EXACT[case]
    with pytest.warns(GpWarning, match="exact on .* smallest model"):
        result = gp_select("y ~ .", data.assign(y=response(data)), estimator=estimator, backend=backend)
    assert result.params.to_dict() == pytest.approx(params, rel=1e-7, abs=1e-20)
    assert result.best.scale == 0 and np.isfinite(result.table["score"]).all()
    assert not result.tidy().isna().any().any() and not result.best.augment().isna().any().any()
    assert "nan" not in str(result.summary()) + str(result.refit(["x5"]).summary())


@pytest.mark.parametrize("criterion", ["aic", "cp", "rfpe"])
def test_an_exact_fit_under_other_criteria(data, criterion):
    with pytest.warns(GpWarning, match="exact"):
        assert gp_select("y ~ .", data.assign(y=data.x2 - data.x5), criterion=criterion).selected == ("x2", "x5")


def test_equation_5_depends_on_units_and_the_default_does_not(stackloss):
    def sizes(**options):
        return [len(gp_select(f"I(stack.loss * {unit}) ~ .", stackloss, **options).selected) for unit in (0.01, 1, 100)]

    assert sizes(scale="paper", penalty="p2") == [0, 2, 3]
    assert sizes() == [2, 2, 2]


def test_mm_finds_the_true_model_among_bad_leverage_rows():
    hits = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.standard_normal((80, 5)), columns=list("abcde"))
        data["y"] = data.a + data.b + rng.standard_normal(80)
        data.iloc[:12, :5] = rng.normal(5, 1, (12, 5))
        data.iloc[:12, 5] = rng.normal(-10, 1, 12)
        hits += gp_select("y ~ .", data, estimator="mm", n_best=1).selected == ("a", "b")
    assert hits >= 180


def test_mm_on_many_rows_with_a_rare_level():
    data = samples.linear(2, 20_000)
    data["site"] = np.where(data.index.isin([50, 60, 70, 80, 90]), "rare", "usual")
    data.loc[data.site == "rare", "y"] += 100
    data.loc[10_000:12_000, ["x1", "y"]] = 9, -40
    params = gp_select("y ~ .", data, estimator="mm").params
    assert params[["x1", "x3"]].to_numpy() == pytest.approx([2, -1.5], abs=0.04)
    assert params["site[T.usual]"] == pytest.approx(-100, abs=2)


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True, check=True
    )


def test_the_kernels_are_plain_python_too():
    """Without the compiler, every index is checked."""
    code = """
from gpformula import gp_select
from tests import samples
import numpy as np
data = samples.mixed(np.random.default_rng(3), 100)
print(gp_select("y ~ (a + b + f + g)^2 + c*f + d + e", data, n_best=3).table.score.tolist())
"""
    root = str(Path(__file__).parents[2])
    compiled, plain = (run_python(code, PYTHONPATH=root, NUMBA_DISABLE_JIT=flag).stdout for flag in "01")
    assert eval(plain) == pytest.approx(eval(compiled), rel=1e-9)


def test_one_compile_that_says_so_and_then_none(tmp_path):
    first = run_python("from gpformula import gp_select", NUMBA_CACHE_DIR=str(tmp_path))
    assert first.stderr.count("compiling") == 1
    code = """
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    from gpformula import gp_select
    from statsmodels.datasets import statecrime
    for estimator in ("huber", "mm"):
        gp_select("murder ~ .^2 - violent:.", statecrime.load_pandas().data.iloc[:, :6], estimator=estimator).summary()
print(len(recorder.buffer))
"""
    later = run_python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert later.stdout.strip() == "0" and "compiling" not in later.stderr


@pytest.mark.parametrize("seed", range(6))
def test_tall_fits_land_where_plain_reweighting_does(seed, plain_huber):
    rng = np.random.default_rng(seed)
    data = samples.mixed(rng, 24_000 + seed)
    data["h"] = data.h.mask(data.index < 4 * (seed % 2), "rare")  # four far rows leave the loss flat
    data["y"] += 40 * (rng.random(len(data)) < 0.04 * seed)
    data.loc[:3, "y"] += [-90, -30, 50, 400]
    terms = ["a", "f", "h"]
    oracle.assert_table(gp_select(samples.formula_of(terms), data, n_best=None).table, oracle.brute_force(data, terms))


@pytest.mark.parametrize("seed", range(5))
def test_mm_survives_a_cluster_that_random_draws_rarely_miss(seed):
    data = samples.linear(seed, 2000, 25, 0)
    data.iloc[:600, :2] += 6
    data.iloc[:600, -1] -= 20
    assert gp_select("y ~ .", data, estimator="mm").params[["x1", "x3"]].tolist() == pytest.approx([2, -1.5], abs=0.12)


def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path):
    (tmp_path / "tiny.py").write_text(
        "from gpformula.linalg.jit import kernel\n@kernel\ndef twice(x: float) -> float:\n    return 2 * x\n"
    )

    def run():
        path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
        done = run_python("import tiny; print(tiny.twice(2))", PYTHONPATH=path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        assert done.stdout == "4.0\n"
        return "compiling" in done.stderr

    assert run()
    for suffix in ("nbi", "nbc"):
        (path,) = tmp_path.rglob(f"*.{suffix}")
        path.write_bytes(path.read_bytes()[:40])
        assert [run(), run()] == [True, False]
    path.unlink()
    path.mkdir()  # Now not even root can write that file.
    assert run()
