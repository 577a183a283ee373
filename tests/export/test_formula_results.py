import re

import numpy as np
import pandas as pd
import pytest

from gpformula import GpError, gp_select
from tests.documents import ROOT

CASES = [
    ("y ~ a + f + b", {}),
    ("y ~ a * f + I(b^2) + b + g", {"cov": "sandwich", "weights": "w"}),
    ("log(y + 100) ~ poly(a, 2) + scale(b) + relevel(factor(f), 'r')", {"cluster": "site"}),
    ("y ~ 0 + f + log(w) + a + factor(dose)", {"criterion": "aic"}),
    ("y ~ ns(a, 3) + f + `my x`", {"estimator": "mm"}),
    ("y ~ bs(a, df = 5) + b + f + h", {"estimator": "huber"}),
]


@pytest.fixture
def marginaleffects():
    return pytest.importorskip("marginaleffects")


@pytest.fixture
def frame(mixed):
    data = mixed.assign(
        w=np.linspace(1, 3, 120), site=np.arange(120) % 20, dose=np.arange(120) % 4 * 5, **{"my x": mixed.c}
    )
    data.loc[4, "y"], data.loc[9, "b"] = np.nan, 15
    return data.assign(h=pd.Categorical(data.h, ["unused", "n", "m"]))


@pytest.mark.parametrize(("formula", "options"), CASES)
def test_statsmodels_has_our_numbers(frame, formula, options):
    fit = gp_select(formula, frame, **options).full
    theirs, names = fit.to_statsmodels(), fit.params.index
    for name in ("params", "bse", "pvalues"):
        np.testing.assert_allclose(getattr(theirs, name)[names], getattr(fit, name), rtol=1e-10)
    np.testing.assert_allclose(theirs.conf_int().loc[names], fit.conf_int(), rtol=1e-10)
    np.testing.assert_allclose(theirs.predict(theirs.model.data.frame.head(4)), fit.fittedvalues.head(4), rtol=1e-7)


@pytest.mark.parametrize(("formula", "options"), CASES)
def test_marginaleffects_has_our_predictions_and_errors(marginaleffects, frame, formula, options):
    fit = gp_select(formula, frame, **options).full
    model = fit.to_statsmodels()
    handed = model.model.data.frame
    rows = frame.loc[handed.index]
    ours, theirs = fit.predict(rows.head(3), "confidence"), marginaleffects.predictions(model, newdata=handed.head(3))
    quantile = ((fit.conf_int()[1] - fit.params) / fit.bse).iloc[0]
    np.testing.assert_allclose(theirs["estimate"], ours.fit, rtol=1e-7)
    np.testing.assert_allclose(theirs["std_error"], (ours.upr - ours.fit) / quantile, rtol=1e-4)
    change = (fit.predict(rows.assign(f="q")) - fit.predict(rows.assign(f="p"))).mean()
    assert marginaleffects.avg_comparisons(model, variables="f")["estimate"][0] == pytest.approx(change)


def test_marginal_slopes_of_a_linear_model_are_its_coefficients(marginaleffects, frame):
    fit = gp_select("y ~ a + f + b", frame, cov="sandwich").full
    slopes = marginaleffects.avg_slopes(fit.to_statsmodels()).sort("term", "contrast")
    names = ["a", "b", "f[T.q]", "f[T.r]"]
    np.testing.assert_allclose(slopes["estimate"], fit.params[names], rtol=1e-6)
    np.testing.assert_allclose(slopes["std_error"], fit.bse[names], rtol=1e-4)


def test_stargazer_prints_our_coefficients_and_errors(frame):
    fits = [gp_select(formula, frame, **options).full for formula, options in CASES]
    text = pytest.importorskip("stargazer.stargazer").Stargazer([fit.to_statsmodels() for fit in fits]).render_html()
    for fit in fits:
        for name in fit.params.index:
            assert f"{fit.params[name]:.3f}<" in text and f"({fit.bse[name]:.3f})" in text


def test_the_manuals_hand_offs_run(marginaleffects):
    """They are fenced as `py`, so that the other examples run without these packages."""
    pytest.importorskip("stargazer")
    blocks = re.findall(r"```py(?:thon)?\n(.*?)```", (ROOT / "docs/publishing.md").read_text("utf-8"), re.DOTALL)
    exec("\n".join(blocks), names := {})
    assert len(names["slopes"]) and "tabular" in names["stargazer_latex"]


def test_what_patsy_cannot_hold_is_refused(frame):
    with pytest.raises(GpError, match="offset"):
        gp_select("y ~ a + offset(b)", frame).best.to_statsmodels()
    with pytest.raises(GpError, match="no columns"):
        gp_select("y ~ 0 + a", frame).refit([]).to_statsmodels()
