import numpy as np
import pandas as pd
import pytest

from benchmarks import faults
from gpformula import GpError, GpSelector, gp_select, gp_simulate
from gpformula.studies.resampling import Resampler
from tests import oracle, samples


def definition(x, fit, clusters=None):
    """A and M, for Huber's fit, in the coordinates of x."""
    u = fit.resid.to_numpy() / fit.scale
    psi, hat = fit.scale * u.clip(-1.345, 1.345), x @ np.linalg.pinv(x)
    groups = np.arange(len(x)) if clusters is None else clusters
    rows = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    sums = np.array([x[own].T @ np.linalg.solve(np.eye(len(own)) - hat[np.ix_(own, own)], psi[own]) for own in rows])
    return x.T @ (x * (np.abs(u) <= 1.345)[:, None]), sums.T @ sums, psi


def steadied(x, meat, psi, clusters):
    """The blend with a random-effects model, whose variances solve their moment equations."""
    n, k = x.shape
    members = pd.get_dummies(clusters).to_numpy(float)
    together, left = members @ members.T, np.eye(n) - x @ np.linalg.pinv(x)
    forms = np.eye(n), together
    expected = [[np.trace(form @ left @ part @ left) for part in forms] for form in forms]
    own, shared = np.linalg.solve(expected, [psi @ form @ psi for form in forms])
    own, shared = (own, shared) if shared > 0 else (psi @ psi / (n - k), 0)
    trust = members.shape[1] / (members.shape[1] + 4 * k)
    return trust * meat + (1 - trust) * x.T @ (own * np.eye(n) + shared * together) @ x


def uneven(seed, n=240):
    rng = np.random.default_rng(seed)
    data = samples.mixed(rng, n)
    data["y"] += rng.standard_normal(n) * np.abs(data.a) + rng.standard_normal(n)[np.arange(n) // 9]
    return data, np.arange(n) // 9


@pytest.mark.parametrize("is_clustered", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_the_search_equals_brute_force_wald(seed, is_clustered):
    data, clusters = uneven(seed)
    clusters, terms = clusters if is_clustered else None, ["a", "b", "c", "d", "e", "f", "g", "a:f"]
    result = gp_select(samples.formula_of(terms), data, estimator="huber", cov="sandwich", cluster=clusters)
    x = oracle.span(data, terms)
    bread, meat, psi = definition(x, result.full, clusters)
    precision = bread @ np.linalg.solve(steadied(x, meat, psi, clusters) if is_clustered else meat, bread)
    beta, rows = x.T @ result.full.fittedvalues.to_numpy(), []
    for subset in oracle.allowed_subsets(terms)[0]:
        own = x.T @ oracle.span(data, subset)
        gap = beta - own @ np.linalg.solve(own.T @ precision @ own, own.T @ precision @ beta)
        rows.append(
            (subset, own.shape[1], gap @ precision @ gap + own.shape[1] * np.log(240) + len(subset) * np.log(8))
        )
    oracle.assert_table(result.table, sorted(rows, key=lambda row: row[2])[:5])
    assert result.cov == ("cluster" if is_clustered else "sandwich") and "Gp = Wald + " in str(result)


@pytest.mark.parametrize("size", [None, 2, 9, 60])
def test_standard_errors_follow_the_definition(size):
    from scipy import stats

    data, clusters = uneven(0)[0], size and np.arange(240) // size
    fit = gp_select("y ~ a*f + b", data, cov="sandwich", cluster=clusters).full
    bread, meat, _ = definition(fit.rlm.model.exog, fit, clusters)
    np.testing.assert_allclose(fit.cov_params(), np.linalg.solve(bread, np.linalg.solve(bread, meat).T), atol=1e-10)
    np.testing.assert_allclose(fit.bse**2, np.diag(fit.cov_params()))
    np.testing.assert_allclose(fit.pvalues, 2 * stats.t.sf(fit.tvalues.abs(), clusters.max() if size else 233))


def test_auto_takes_the_sandwich_only_when_the_spread_varies():
    rng = np.random.default_rng(0)

    def share(name):
        return np.mean(
            [gp_select("y ~ .", faults.DESIGNS[name](rng)[0], n_best=1).cov != "classical" for _ in range(100)]
        )

    assert share("t3 errors, and 5% of y off by 50") < 0.05 and share("lognormal x1; error SD 0.3 + 0.5 x1") > 0.9
    assert "Standard errors: sandwich" in str(gp_select("y ~ .", samples.linear(0), cov="sandwich").summary())


def test_other_criteria_keep_their_scores():
    data, clusters = uneven(1)
    for options in ({"criterion": "bic"}, {"scale": "paper"}, {"scale": 2.0}, {"criterion": "rbic"}):
        plain, robust = (
            gp_select("y ~ .", data, **options, **more) for more in ({"cov": "classical"}, {"cluster": clusters})
        )
        oracle.assert_same_table(robust.table, plain.table)
        assert not np.allclose(robust.best.bse, plain.best.bse, rtol=0.01)


def test_a_small_level_with_equal_responses_is_not_overwhelming():
    data = samples.linear(2, 200).iloc[3:].assign(pair=lambda frame: frame.index < 5)
    data.loc[[3, 4], "y"] = gp_select("y ~ . - pair", data).full.fittedvalues + 0.5
    assert gp_select("y ~ .", data, cov="sandwich").selected == ("x1", "x3")


def test_the_bootstrap_draws_whole_clusters(monkeypatch):
    data, clusters = uneven(2)
    drawn, draw = [], Resampler.draw
    monkeypatch.setattr(Resampler, "draw", lambda self, rng: drawn.append(draw(self, rng)) or drawn[-1])
    boot = gp_select("y ~ a + b + c + f", data.assign(site=clusters), cluster="site").bootstrap(10, seed=0)
    assert boot.size == 15 and "15 of 27 clusters" in str(boot)
    for some, (_, replicate) in zip(drawn, boot.replicates.iterrows(), strict=True):
        frame = pd.concat([data[clusters == old].assign(site=new) for new, old in enumerate(some)])
        params = gp_select("y ~ a + b + c + f", frame, cluster="site").params
        np.testing.assert_allclose(replicate, params.reindex(replicate.index, fill_value=0), atol=1e-8)


def test_clusters_in_the_other_interfaces():
    data, clusters = samples.linear(0, 240), np.arange(240) // 8
    result = gp_select("y ~ .", data, cluster=clusters)
    selector = GpSelector().fit(data.drop(columns="y"), data.y, cluster=clusters)
    assert selector.cov_ == "cluster" and selector.criterion_value_ == pytest.approx(result.table["score"][0])
    np.testing.assert_allclose(selector.coef_[selector.support_], result.params[1:])
    shared = {
        "design": lambda rng, n: rng.standard_normal((30, 4))[clusters],
        "errors": lambda rng, n: rng.standard_normal(30)[clusters] + rng.standard_normal(n),
    }
    plain, aware = (
        gp_simulate([0, 2, 0, 0, 0], n=240, criteria="gp", cluster=groups, n_reps=60, seed=0, **shared)["optimal"][0]
        for groups in (None, clusters)
    )
    assert plain < 0.7 and aware > 0.85
    with pytest.raises(GpError, match="cov='classical'"):
        gp_select("y ~ .", data, cluster=clusters, cov="classical")
