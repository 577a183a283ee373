import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import stats

from gpformula import GpError, gp_select, gp_simulate, plot_simulation
from gpformula.studies.simulation import ERROR_LAWS
from tests import oracle

BETA = (1, 0.8, 0, 0.4, 0)
NAMES = ["x1", "x2", "x3", "x4"]


@pytest.mark.parametrize("estimator", ["huber", "ols"])
def test_rates_and_efficiency_equal_brute_force(estimator):
    xs, errors = [], []
    row = gp_simulate(
        BETA,
        design=lambda rng, n: xs.append(rng.normal(size=(n, 4))) or xs[-1],
        errors=lambda rng, n: errors.append(rng.standard_t(4, n)) or errors[-1],
        outliers=1,
        criteria={"it": {"estimator": estimator, "cov": "classical"}},
        n_reps=40,
        seed=0,
    ).iloc[0]
    chosen, ratios = [], []
    for x, noise in zip(xs, errors, strict=True):
        data, mean = pd.DataFrame(x, columns=NAMES), 1 + x @ BETA[1:]
        y, whole = mean + noise, oracle.span(data, NAMES)
        y[np.abs(y - whole @ (y @ whole)).argmax()] *= 50
        subsets = [terms for terms, _, _ in oracle.brute_force(data.assign(y=y), NAMES, estimator=estimator)]
        losses = ((oracle.irls([oracle.span(data, terms) for terms in subsets], y, estimator)[0] - mean) ** 2).sum(
            axis=1
        )
        chosen.append(subsets[0])
        ratios.append(losses.min() / losses[0])
    assert row["models"] == pd.Series(chosen).value_counts().to_dict()
    assert row["optimal"] == np.mean([terms == ("x1", "x3") for terms in chosen])
    assert row["wrong"] == np.mean([not {"x1", "x3"} <= set(terms) for terms in chosen])
    assert row["optimal"] + row["correct"] + row["wrong"] == pytest.approx(1)
    assert (row["efficiency"], row["efficiency_se"]) == pytest.approx((np.mean(ratios), stats.sem(ratios)))


def test_aic_keeps_a_noise_term_as_often_as_theory_says():
    n = 40
    row = gp_simulate((0, 0), n=n, criteria="aic", n_reps=4000, seed=0).iloc[0]
    assert abs(row["correct"] - stats.f.sf((n - 2) * np.expm1(2 / n), 1, n - 2)) < 3.5 * row["correct_se"]


@pytest.mark.parametrize(
    ("name", "cdf"),
    [
        ("normal25", stats.norm(0, 5).cdf),
        ("mixture", lambda x: 0.4 * stats.norm.cdf(x / 7) + 0.6 * stats.norm.cdf(x)),
        ("cauchy", stats.cauchy.cdf),
        ("slash", lambda x: stats.norm.cdf(x) - (stats.norm.pdf(0) - stats.norm.pdf(x)) / x),
    ],
)
def test_the_papers_error_laws(name, cdf):
    assert stats.kstest(ERROR_LAWS[name](np.random.default_rng(0), 20_000), cdf).pvalue > 0.001


def test_a_grid_a_fixed_design_and_plots():
    frame = gp_simulate(BETA, n=[30, 60], errors=["normal", "cauchy"], outliers=[0, 2], n_reps=5, seed=0)
    assert len(frame.drop_duplicates(["n", "errors", "outliers", "criterion"])) == len(frame) == 24
    assert len(plot_simulation(frame).get_yticklabels()) == 8
    line = frame.query("errors == 'normal' and outliers == 0")
    assert list(plot_simulation(line, "efficiency").lines[0].get_ydata()) == list(line["efficiency"][::3])
    design = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)), columns=list("abcd"))
    models = gp_simulate(BETA, design=design, force_in="d", criteria={"two": {"max_terms": 2}}, n_reps=20, seed=0)[
        "models"
    ][0]
    assert all("d" in terms and len(terms) <= 2 for terms in models)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "laplace"}, "'cauchy'"),
        ({"errors": lambda rng, n: [0.0]}, r"shape \(1,\)"),
        ({"design": np.ones((40, 5))}, "intercept"),
        ({"criteria": ["gcv"]}, "'rbic'"),
        ({"criteria": {"a": {"pen": 2}}}, "'penalty'"),
        ({"n": 5}, "only 5 usable rows.*add rows"),
        ({"outliers": 41}, "more than n"),
        ({"force_in": "x9"}, "not a column"),
    ],
)
def test_messages(options, message):
    with pytest.raises(GpError, match=message):
        gp_simulate(BETA, **options)


def test_one_seed_gives_the_same_numbers_on_any_workers(mixed):
    result = gp_select("y ~ a*f + b + c + d", mixed)

    def run(n_jobs):
        laws = {"t": lambda rng, n: rng.standard_t(3, n), "slash": "slash"}
        return result.bootstrap(60, seed=3, n_jobs=n_jobs).replicates, gp_simulate(
            BETA, errors=laws, n_reps=40, seed=3, n_jobs=n_jobs
        )

    one, two = run(1), run(2)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        on_dask = run(None)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    for other in (two, on_dask):
        for ours, theirs in zip(one, other, strict=True):
            pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
