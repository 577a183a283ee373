"""The default against R: `rlm` on the kept rows, the sandwich package, and the exported script."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import faults
from gpformula import gp_select
from gpformula.estimators.estimators import ESTIMATORS
from r_validation import bridge
from r_validation.comparing import assert_fit


@pytest.mark.parametrize(
    ("name", "formula", "selected", "bad_rows"),
    [
        ("robustbase::hbk", "Y ~ .", (), range(1, 11)),
        ("robustbase::wood", "y ~ .", ("x1", "x3", "x4", "x5"), (4, 6, 8, 19)),
        ("robustbase::starsCYG", "log.light ~ log.Te", ("log.Te",), (11, 20, 30, 34)),
    ],
)
def test_the_classic_leverage_examples(name, formula, selected, bad_rows):
    data = bridge.load(name)
    result = gp_select(formula, data)
    assert result.selected == gp_select(formula, data, estimator="mm").selected == selected
    assert list(result.set_aside) == list(map(str, bad_rows))
    kept = data.drop(result.set_aside)
    for fit in (result.full, result.best):
        expected = bridge.call("describe_rlm", fit.formula, kept, "huber")
        expected["weights"] = np.insert(expected["weights"], np.array(bad_rows) - 1 - np.arange(len(bad_rows)), 0)
        assert_fit(fit, expected)
    assert result.check_r().ok


COVARIANCES = """function(formula, data, by) {
  plain <- lm(as.formula(formula), data)
  robust <- converged_rlm(as.formula(formula), data, "huber")
  x <- model.matrix(plain)
  u <- residuals(robust) / robust$s
  psi <- robust$s * pmin(pmax(u, -1.345), 1.345)
  bread <- solve(crossprod(x[abs(u) <= 1.345, ]))
  hat <- x %*% solve(crossprod(x), t(x))
  sums <- sapply(split(seq_along(u), data[[by]]), function(rows) {
    crossprod(x[rows, , drop = FALSE], solve(diag(length(rows)) - hat[rows, rows], psi[rows]))
  })
  list(
    ols = as.vector(sandwich::vcovHC(plain, "HC3")),
    ols_cluster = as.vector(sandwich::vcovCL(plain, data[[by]], type = "HC3")),
    huber = as.vector(bread %*% crossprod(x * psi / (1 - diag(hat))) %*% bread),
    huber_cluster = as.vector(bread %*% tcrossprod(sums) %*% bread),
    huber_hc0 = as.vector(bread %*% crossprod(x * psi) %*% bread),
    package_hc0 = as.vector(sandwich::sandwich(robust))
  )
}"""


@pytest.mark.parametrize(
    ("name", "formula", "by"),
    [
        ("datasets::ChickWeight", "weight ~ Time * Diet", "Chick"),
        ("MASS::Cars93", "Price ~ Type + Weight + Origin * log(Horsepower)", "Manufacturer"),
        ("MASS::Boston", "medv ~ crim + rm + lstat + nox", "rad"),
    ],
)
def test_covariances(name, formula, by):
    data = bridge.load(name)
    expected = bridge.call(COVARIANCES, formula, data, by)
    for estimator in ("ols", "huber"):
        for key, options in ((estimator, {"cov": "sandwich"}), (f"{estimator}_cluster", {"cluster": by})):
            ours = gp_select(formula, data, estimator=estimator, **options).full.cov_params()
            np.testing.assert_allclose(ours.to_numpy().ravel(), expected[key], rtol=1e-8)
    # The package's method for rlm is our definition without the leverages, as "Coming from R" says.
    np.testing.assert_allclose(expected["package_hc0"], expected["huber_hc0"], rtol=1e-8)


@pytest.mark.parametrize("name", [name for name in faults.DESIGNS if "40 in" not in name])
def test_r_repeats_the_default(name):
    frame, _, options = faults.DESIGNS[name](np.random.default_rng(0))
    check = gp_select("y ~ .", frame, **options).check_r()
    assert check.ok, check


@pytest.mark.parametrize("estimator", ["bisquare", "hampel", "mm", "ols"])
@pytest.mark.parametrize("name", ["80% zeros", "600 rows in 30 clusters", "error SD 0.3 + abs(x4)"])
def test_r_repeats_the_other_estimators(name, estimator):
    frame, _, options = faults.DESIGNS[name](np.random.default_rng(0))
    check = gp_select("y ~ .", frame, estimator=estimator, **options).check_r()
    assert check.ok, check


@pytest.mark.parametrize("cov", ["classical", "sandwich"])
@pytest.mark.parametrize("n_levels", [12, 30])
def test_r_repeats_fits_with_lone_rows(n_levels, cov):
    data = bridge.load("MASS::Cars93").head(45)
    data["g"] = np.minimum(np.arange(45), n_levels - 1 - np.arange(45) % 8).astype(float)
    check = gp_select("Price ~ Weight + factor(g)", data, force_in="factor(g)", cov=cov).check_r()
    assert check.ok, check


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("100 x 1,000, 5 terms; t3, and +20 on 10% of y", {"estimator": name}) for name in ESTIMATORS),
        ("100 x 1,000, 5 terms; 10% of rows replaced", {"penalty": "p2", "max_terms": 6}),
        ("100 x 1,000, no real term", {"scale": 1.5}),
        ("200 x 1,000; error SD 0.3 + abs(x4)", {"cov": "sandwich"}),
        ("300 x 1,000 in 30 clusters", {}),
        *(("200 x 1,000; 80% zeros", {"estimator": name}) for name in ("auto", "bisquare")),
        ("200 x 1,000; yes or no", {}),
        ("60 x 45, 3 terms", {}),
        ("the same, of size 2", {}),
    ],
)
def test_r_repeats_a_screened_selection(name, options):
    frame, _, more = faults.WIDE[name](np.random.default_rng(0))
    check = gp_select("y ~ .", frame, **options, **more).check_r()
    assert check.ok, check


@pytest.mark.parametrize("size", [3, 30])
def test_r_repeats_a_coarse_response(size):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"f": np.arange(150) // size, "x": rng.integers(0, 2, 150), "y": rng.integers(1, 4, 150)})
    check = gp_select("y ~ factor(f) + x", frame).check_r()
    assert check.ok, check


def test_r_repeats_an_absorbed_factor():
    frame = faults.design(n=600)(np.random.default_rng(0))[0].assign(g=np.arange(600) // 5)
    check = gp_select("y ~ x0 + x1 + x3 + factor(g)", frame, force_in="factor(g)", cov="classical", n_best=2).check_r()
    assert check.ok, check


@pytest.mark.parametrize("forced", [(), "odd"])
def test_r_repeats_a_dummy_for_one_row(forced):
    frame = faults.design()(np.random.default_rng(0))[0].assign(odd=1.0 * (np.arange(200) == 0))
    check = gp_select("y ~ .", frame, force_in=forced).check_r()
    assert check.ok, check
