import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

from gpformula import GpError, GpWarning, gp_select
from gpformula.estimators.distances import robust_distances
from gpformula.options import PLOT_KINDS
from tests import oracle, samples


@pytest.mark.parametrize("kind", PLOT_KINDS)
@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ .", {}), ("y ~ (a + b + f + g)^2 + c*d", {"criterion": "bic"}), ("y ~ a", {"force_in": "a"})],
)
def test_every_plot_draws_on_given_axes(mixed, kind, formula, options):
    result, ax = gp_select(formula, mixed.rename(columns={"e": r"$\bad{$"}), **options), pyplot.subplots()[1]
    assert result.plot(kind, ax) is ax and ax.get_xlabel()
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize("kind", PLOT_KINDS)
def test_plots_of_extreme_results(data, kind):
    with pytest.warns(GpWarning):
        exact = gp_select("y ~ .", data.assign(y=data.x1))
    for result in (exact, gp_select("y ~ .", data.assign(y=data.y.mask(data.index == 0, 1e300)))):
        assert result.plot(kind).has_data()


def test_the_criterion_plot_shows_the_best_of_each_size(data):
    line = gp_select("y ~ .", data).plot("criterion").lines[1]
    expected = oracle.brute_force(data, list(data.columns[:5]))
    assert line.get_ydata() == pytest.approx([min(s for _, p, s in expected if p == size) for size in range(1, 7)])


def test_the_penalty_plot_shows_each_penaltys_choice(data):
    ax = gp_select("y ~ .", data, penalty=2.0).plot("penalty")
    for multiple in (1 / 16, 1 / 4, 1, 16):
        shown = [
            f"x{row + 1}"
            for row, bars in enumerate(ax.collections)
            if any(p.contains_point((multiple, row)) for p in bars.get_paths())
        ]
        assert tuple(shown) == oracle.brute_force(data, list(data.columns[:5]), penalty=2 * multiple)[0][0]


def test_outliers_carry_their_labels(stackloss):
    assert [text.get_text() for text in gp_select("stack.loss ~ .", stackloss).plot("residuals").texts] == ["21", "4"]


def test_robust_distances_unmask_a_cluster():
    x = samples.linear(0, 300).to_numpy().T[:5].copy()
    x[:, :60] = 5 + 0.1 * x[:, :60]
    distances, cutoff = robust_distances(x)
    assert distances[:60].min() > 2 * cutoff and np.mean(distances[60:] > cutoff) < 0.05


def test_messages(mixed):
    with pytest.raises(GpError, match="'criterion', 'terms'"):
        gp_select("y ~ a", mixed).plot("pie")
    with pytest.raises(GpError, match="continuous predictor"):
        gp_select("y ~ f", mixed).plot("leverage")


def test_robust_distances_flag_few_clean_rows_among_many_columns():
    distances, cutoff = robust_distances(samples.linear(0, 300, 40).to_numpy().T[:40].copy())
    assert np.mean(distances > cutoff) < 0.06


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_qq_plot_pairs_residuals_with_normal_quantiles(data):
    result = gp_select("y ~ .", data)
    points = np.concatenate([line.get_xydata() for line in result.plot("qq").lines[:2]])
    expected = np.c_[stats.norm.ppf((np.arange(80) + 0.5) / 80), np.sort(result.best.resid) / result.best.scale]
    np.testing.assert_allclose(np.sort(points, axis=0), expected)


def test_the_coefficient_plot_has_the_selections_intervals_whatever_the_units(mixed):
    result = gp_select("y ~ a + b + f", mixed.assign(a=mixed.a * 1e6))
    ax, steps = result.plot("coefficients"), np.array([mixed.a.std() * 1e6, mixed.b.std(), 1, 1])
    assert row_labels(ax) == ["a", "b", "f[T.q]", "f[T.r]"]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), result.params[1:] * steps)
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, result.conf_int()[1:] * steps[:, None])
    assert row_labels(gp_select("y ~ 1", mixed).plot("coefficients")) == ["Intercept"]


def test_of_many_terms_the_strongest_are_shown_and_the_idle_are_not():
    result = gp_select("y ~ .", samples.linear(0, 3000, 66, rho=0, beta=[5, 5]), penalty=0.1)
    assert {"x1", "x2"} <= set(row_labels(result.plot("penalty")))
    result = gp_select("y ~ .", samples.linear(0, 1000, 90, rho=0, beta=[5, 5]))
    assert set(row_labels(result.plot("terms"))) == set().union(*result.table.terms)


@pytest.mark.parametrize("kind", ["terms", "penalty"])
def test_a_wide_designs_plots_count_every_hidden_term(kind):
    ax = gp_select("y ~ .", samples.linear(0, 100, 300)).plot(kind)
    assert {"x1", "x3"} <= set(row_labels(ax)) and ax.get_ylabel().startswith(f"{300 - len(row_labels(ax))} more")


def test_a_wide_designs_leverage_is_among_the_chosen_predictors():
    data = samples.linear(0, 100, 300)
    ax = gp_select("y ~ .", data).plot("leverage")
    shown = np.concatenate([line.get_xdata() for line in ax.lines[:2]])
    np.testing.assert_allclose(np.sort(shown), np.sort(robust_distances(data[["x1", "x3"]].to_numpy().T)[0]))
