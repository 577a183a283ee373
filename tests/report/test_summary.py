import re

import numpy as np
import pytest

from gpformula import gp_select
from tests import samples

LAYOUT = """\
Call:
gp_select(stack.loss ~ Air.Flow + Water.Temp + Acid.Conc.)

Huber M-estimation (c = 1.345), 21 observations
Gp = SS/tau^2 + p log(n) + t log(m); best of 8 models, proven

  p     Gp  delta  model
1 3  12.32   0.00  Air.Flow + Water.Temp
2 4  15.47   3.16  + Acid.Conc.
3 2  17.51   5.19  - Water.Temp

Residuals:
    Min      1Q  Median      3Q     Max
-9.2175 -1.7542  0.6067  1.1678  6.4554

Coefficients:
            Estimate Std. Error t value Pr(>|t|)
(Intercept) -49.8804     4.2653  -11.69  5.3e-08 ***
Air.Flow      0.7951     0.1052    7.56  8.4e-06 ***
Water.Temp    0.9220     0.3050    3.02   0.1257
---
Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1

Robust residual scale: 2.521 on 18 degrees of freedom
Standard errors: classical (the errors are taken to have one spread)
Outliers (|residual| > 2.5 scales): rows 21, 4
The p-values allow for the selection; the standard errors and t values do not."""


def prose(result):
    return " ".join(str(result.summary()).split())


def test_layout(stackloss):
    assert str(gp_select("stack.loss ~ Air.Flow + Water.Temp + Acid.Conc.", stackloss, n_best=3).summary()) == LAYOUT


def test_long_names_and_wide_numbers_stay_within_80_columns():
    data = samples.linear(0, 200, 12, beta=[1.0] * 8) * 10.0 ** np.linspace(-60, 60, 13)
    data = data.rename(columns=lambda name: name if name == "y" else "a_long_name_" * 9 + name)
    result = gp_select("y ~ .", data.set_axis([f"row number {i} " * 9 for i in data.index]), n_best=30)
    for text in (result.summary(), result, result.full.summary(), result.bootstrap(5, seed=0)):
        assert max(map(len, str(text).splitlines())) <= 80


def test_users_text_stays_text(mixed):
    name = "<script>&\\input{x}_$%\x1b[2J"
    summary = gp_select("y ~ .", mixed.rename(columns={"a": name})).summary()
    assert "<script>" not in summary._repr_html_() and "&lt;script&gt;&amp;" in summary._repr_html_()
    assert "\x1b" not in str(summary)
    latex = summary.as_latex()
    assert r"\input" not in latex and r"\&\textbackslash{}\textbackslash{}input\{x\}\_\$\%" in latex
    assert not re.search(r"(?<!\\)[_$%#^]", latex) and latex.count(r"\begin{tabular}") == 3


def test_it_says_when_least_squares_disagrees(data):
    assert "Least squares" not in prose(gp_select("y ~ .", data.iloc[3:]))
    data.loc[0, "y"] = 1e4
    assert gp_select("y ~ .", data, estimator="ols").selected == ()
    assert "Least squares would have chosen another model: - x1 - x3" in prose(gp_select("y ~ .", data))


@pytest.mark.parametrize(("n", "rows"), [(80, range(8)), (30_000, range(3))])
def test_bad_leverage_is_named(n, rows):
    data = samples.linear(0, n + 3).iloc[3:].set_axis([f"r{i}" for i in range(n)])
    data.iloc[rows, 0] += n / 10
    named = ", ".join(f"r{i}" for i in rows)
    assert f"off the pattern of the rest): rows {named} " in prose(gp_select("y ~ .", data))
    assert "Set aside" not in prose(gp_select("y ~ .", data, estimator="mm"))


def test_among_many_terms_least_squares_is_only_said_to_differ_if_it_must():
    data = samples.linear(0, 400, 40)
    assert "Least squares" not in prose(gp_select("y ~ .", data.iloc[3:]))
    data.loc[0, "y"] = 1e4
    assert "Least squares would have chosen another model, such as: - x1 - x3" in prose(gp_select("y ~ .", data))
