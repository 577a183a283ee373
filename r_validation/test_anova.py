"""Tests by term against drop1 and the sandwich package, and R squared against robustbase."""

import numpy as np
import pytest

from gpformula import gp_select
from r_validation.bridge import call, load, r

r("""
by_term <- function(formula, data, kind) {
  fit <- if (kind == "rlm") MASS::rlm(as.formula(formula), data, acc = 1e-14, maxit = 1000) else lm(formula, data)
  covariance <- if (kind == "sandwich") sandwich::vcovHC(fit, "HC3") else vcov(fit)
  holds <- attr(terms(fit), "factors") > 0
  owners <- attr(model.matrix(fit), "assign")
  wald <- function(terms) {
    b <- coef(fit)[at <- owners %in% terms]
    if (length(b)) sum(b * solve(covariance[at, at], b)) else 0
  }
  statistic <- sapply(seq_len(ncol(holds)), function(term) {
    above <- which(colSums(holds[, term] & !holds) == 0)
    (wald(above) - wald(setdiff(above, term))) / sum(owners == term)
  })
  dropped <- drop1(lm(formula, data), test = "F")[-1, ]
  list(terms = colnames(holds), statistic = statistic, outer = rownames(dropped), p = dropped[["Pr(>F)"]])
}

explained <- function(formula, data) {
  set.seed(1)
  control <- robustbase::lmrob.control(k.max = 5000, max.it = 5000, rel.tol = 1e-12, refine.tol = 1e-12)
  fit <- robustbase::lmrob(as.formula(formula), data, control = control)
  list(mm = unlist(summary(fit)[c("r.squared", "adj.r.squared")]))
}
""")

CASES = {
    "datasets::warpbreaks": "breaks ~ wool * tension",
    "datasets::iris": "Sepal.Length ~ Species * Petal.Length + poly(Sepal.Width, 2)",
    "MASS::birthwt": "bwt ~ factor(race) * smoke * age + log(lwt)",
}
KINDS = {"lm": ("ols", "classical"), "sandwich": ("ols", "sandwich"), "rlm": ("huber", "classical")}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CASES)
def test_anova(name, kind):
    data, (estimator, cov) = load(name), KINDS[kind]
    ours = gp_select(CASES[name], data, estimator=estimator, cov=cov).full.anova()
    theirs = call("by_term", CASES[name], data, kind)
    np.testing.assert_allclose(ours.statistic[theirs["terms"]], theirs["statistic"], rtol=1e-7)
    if kind == "lm":
        np.testing.assert_allclose(ours["p.value"][theirs["outer"]], theirs["p"], rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "formula"),
    [("datasets::stackloss", "stack.loss ~ ."), ("MASS::hills", "time ~ ."), ("datasets::cars", "dist ~ 0 + speed")],
)
def test_r_squared(name, formula):
    ours = gp_select(formula, load(name), estimator="mm").full.glance().loc[0, ["r.squared", "adj.r.squared"]]
    np.testing.assert_allclose(ours.astype(float), call("explained", formula, load(name))["mm"], rtol=1e-5)
