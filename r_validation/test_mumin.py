"""AICc, model averaging and rules against MuMIn, and the best of each size against leaps."""

import re

import numpy as np
import pytest

from gpformula import gp_select
from r_validation.bridge import call, load, r

r("""
dredged <- function(formula, data, delta, rule = NULL, weights = NULL) {
  data$.w <- if (is.null(weights)) 1 else weights
  full <- eval(bquote(lm(.(as.formula(formula)), data, weights = .w, na.action = na.fail)))
  rule <- if (!is.null(rule)) parse(text = rule)
  models <- suppressMessages(MuMIn::dredge(full, subset = rule))
  models <- models[models$delta <= delta, ]
  fits <- MuMIn::get.models(models, TRUE)
  average <- MuMIn::model.avg(fits)
  tables <- summary(average)
  importance <- MuMIn::sw(models)
  list(terms = unname(sapply(fits, function(fit) paste(labels(terms(fit)), collapse = " "))),
       score = models$AICc, weight = as.numeric(models$weight),
       important = names(importance), importance = as.numeric(importance),
       names = rownames(tables$coefmat.full), full = c(tables$coefmat.full), conditional = c(tables$coefmat.subset),
       limits = c(confint(average, level = 0.9, full = TRUE)),
       predictions = c(predict(average, data)))
}

leaps_by_size <- function(formula, data) {
  which <- summary(leaps::regsubsets(as.formula(formula), data, nvmax = 30))$which[, -1]
  list(terms = unname(apply(which, 1, function(row) paste(colnames(which)[row], collapse = " "))))
}
""")

CASES = {
    "MuMIn::Cement": "y ~ X1 + X2 + X3 + X4",
    "datasets::swiss": "Fertility ~ Agriculture + Examination + Education + Catholic + Infant.Mortality",
    "datasets::mtcars": "mpg ~ wt * hp + factor(cyl) + qsec + am + drat",
    "MASS::birthwt": "bwt ~ age + log(lwt) + factor(race) * smoke + ht + ui",
    "datasets::iris": "Sepal.Length ~ Species * Petal.Length + Sepal.Width + Petal.Width",
    "MASS::UScrime": "log(y) ~ M + So + Ed + Po1 + Po2 + U2 + Ineq + Prob",
}


def key(name):
    """The same for R's and our name of a term or a coefficient."""
    return frozenset(re.sub(r"\[T\.|\]", "", name.replace("(Intercept)", "Intercept")).split(":"))


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-12)


def assert_equal_to_mumin(average, data, theirs):
    assert [set(map(key, terms)) for terms in average.models.terms] == [
        set(map(key, terms.split())) for terms in theirs["terms"]
    ]
    close(average.models.score, theirs["score"])
    close(average.models.weight, theirs["weight"])
    importance = dict(zip(map(key, theirs["important"]), theirs["importance"], strict=True))
    close(average.importance, [importance.get(key(term), 0) for term in average.importance.index])
    assert len(average.params) == len(theirs["names"])
    order = [list(map(key, theirs["names"])).index(key(name)) for name in average.params.index]
    for kind in ("full", "conditional"):
        ours, table = average.tidy(conditional=kind == "conditional"), np.reshape(theirs[kind], (5, -1)).T[order]
        close(ours[["estimate", "std.error"]], table[:, :2])
        close(ours.statistic.abs(), table[:, 3])
    close(average.conf_int(0.1), np.reshape(theirs["limits"], (2, -1)).T[order])
    close(average.predict(data), theirs["predictions"])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("delta", "is_weighted"), [(None, False), (10, False), (6, True)])
def test_averages(name, delta, is_weighted):
    data = load(name)
    weights = np.random.default_rng(0).uniform(0.5, 4, len(data)) if is_weighted else None
    result = gp_select(CASES[name], data, criterion="aicc", cov="classical", weights=weights)
    theirs = call("dredged", CASES[name], data, delta or np.inf, weights=weights)
    assert_equal_to_mumin(result.average(delta), data, theirs)


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        ("!(Po1 && Po2)", {"never_together": [["Po1", "Po2"]]}),
        ("dc(Ed, Ineq) && (!M || (So && U2))", {"only_with": {"Ineq": "Ed", "M": ["So", "U2"]}}),
        (
            "Prob && (Po1 + Po2 + Ed <= 1) && dc(Po2, So)",
            {"force_in": "Prob", "never_together": [["Po1", "Po2", "Ed"]], "only_with": {"So": "Po2"}},
        ),
    ],
)
def test_rules(rule, options):
    data, formula = load("MASS::UScrime"), CASES["MASS::UScrime"]
    result = gp_select(formula, data, criterion="aicc", cov="classical", **options)
    for delta in (8, None):
        assert_equal_to_mumin(result.average(delta), data, call("dredged", formula, data, delta or np.inf, rule))


@pytest.mark.parametrize("weights", [None, "wt"])
@pytest.mark.parametrize("formula", ["mpg ~ hp + qsec + factor(cyl)", "mpg ~ 0 + hp + qsec"])
def test_the_script_scores_by_aicc(formula, weights):
    assert gp_select(formula, load("datasets::mtcars"), criterion="aicc", weights=weights).check_r().ok


@pytest.mark.parametrize("criterion", ["aicc", "cp"])
@pytest.mark.parametrize(
    ("name", "response"),
    [("datasets::swiss", "Fertility"), ("datasets::mtcars", "mpg"), ("MASS::UScrime", "y"), ("MASS::Boston", "medv")],
)
def test_by_size(name, response, criterion):
    data, formula = load(name), f"{response} ~ ."
    table = gp_select(formula, data, criterion=criterion).by_size()
    assert table.optimal.all()
    assert [" ".join(terms) for terms in table.terms] == ["", *call("leaps_by_size", formula, data)["terms"]]
