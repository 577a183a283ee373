test_that("a fit's methods give what lm's do", {
  ours <- full_ols(Ozone ~ Wind + factor(Month), airquality)
  theirs <- lm(Ozone ~ Wind + factor(Month), airquality)
  for (method in list(coef, vcov, confint, fitted, residuals, nobs, sigma, df.residual, formula, predict)) {
    expect_equal(method(ours), method(theirs), ignore_formula_env = TRUE)
  }
  expect_equal(confint(ours, "Wind", 0.9), confint(theirs, "Wind", 0.9))
  expect_equal(predict(ours, airquality[1, ], "conf", 0.8), predict(theirs, airquality[1, ], interval = "conf", level = 0.8))
  expect_equal(anova(ours)$p.value, drop1(theirs, test = "F")[-1, "Pr(>F)"])
  expect_equal(broom::tidy(ours, conf.int = TRUE), broom::tidy(theirs, conf.int = TRUE))
  expect_equal(broom::glance(ours)[c("sigma", "nobs")], broom::glance(theirs)[c("sigma", "nobs")])
})

test_that("augment keeps the rows' names and the columns' types", {
  d <- mixed()
  fit <- full_ols(y ~ day + flag, d)
  shared <- c(".rownames", "y", "day", "flag", ".fitted", ".resid")
  expect_equal(broom::augment(fit)[shared], broom::augment(lm(y ~ day + flag, d))[shared], ignore_attr = c("terms", "na.action"))
  expect_equal(broom::augment(fit, data = d)$text, d$text[-(3:4)])
  new <- broom::augment(fit, newdata = d[1:4, ], interval = "confidence")
  expect_equal(new$.upper, unname(predict(lm(y ~ day + flag, d), d[1:4, ], interval = "confidence")[, "upr"]))
  expect_error(broom::augment(fit, data = d[1:9, ]), "newdata", class = "gpformula_error")
})

test_that("a selection prints, and can be updated", {
  result <- gp_select(Sepal.Length ~ ., iris)
  expect_output(print(result), "^Selected: Sepal.Length ~ Sepal.Width")
  expect_output(print(summary(result$full)), "\nSpeciesversicolor +-0")
  expect_match(toLatex(summary(result)), "tabular", all = FALSE)
  expect_length(update(result, max_terms = 1)$selected, 1)
  expect_true(result$search$optimal)
  expect_true("selected" %in% utils::.DollarNames(result, "^sel"))
})

test_that("the selection under BIC is the best of every lm", {
  terms <- c("wt", "hp", "qsec", "factor(cyl)")
  subsets <- unlist(lapply(1:4, combn, x = terms, simplify = FALSE), recursive = FALSE)
  scores <- vapply(subsets, function(model) BIC(lm(reformulate(model, "mpg"), mtcars)), 0)
  result <- gp_select(reformulate(terms, "mpg"), mtcars, criterion = "bic", cov = "classical")
  expect_equal(result$selected, subsets[[which.min(scores)]])
  sizes <- gp_by_size(result)
  expect_equal(sizes$delta[-1], as.vector(tapply(scores, lengths(subsets), min)) - min(scores))

  average <- gp_average(result, delta = NULL)
  weights <- exp(-scores / 2) / sum(exp(-c(scores, BIC(lm(mpg ~ 1, mtcars))) / 2))
  expect_equal(average$importance[["hp"]], sum(weights[vapply(subsets, is.element, NA, el = "hp")]))
  expect_equal(predict(average, mtcars), drop(model.matrix(reformulate(terms), mtcars) %*% coef(average)[
    colnames(model.matrix(reformulate(terms), mtcars))
  ]))
})

test_that("set.seed governs the bootstrap", {
  result <- gp_select(stack.loss ~ ., stackloss)
  draws <- lapply(c(1, 1, 2), function(seed) {
    set.seed(seed)
    gp_bootstrap(result, n_reps = 30, size = 1)
  })
  expect_identical(confint(draws[[1]]), confint(draws[[2]]))
  expect_false(identical(confint(draws[[1]]), confint(draws[[3]])))
  expect_equal(draws[[1]]$size, 21)
  expect_named(draws[[1]]$inclusion, names(stackloss)[1:3], ignore.order = TRUE)
  expect_output(print(draws[[1]]), "30 resamples")
})

test_that("a table has R's names, or the user's labels", {
  result <- gp_select(Sepal.Length ~ ., iris)
  table <- gp_table(Best = result, Full = result$full, labels = c(Speciesvirginica = "Virginica"))
  for (text in c("Best +Full", "\nSpeciesversicolor", "\nVirginica")) expect_output(print(table), text)
})

test_that("plots are drawn on R's device, or in a file", {
  result <- gp_select(stack.loss ~ ., stackloss)
  sizes <- vapply(list(function() plot.new(), function() plot(result, "residuals")), function(draw) {
    pdf(file <- tempfile())
    margins <- par("mar")
    draw()
    expect_equal(par("mar"), margins)
    dev.off()
    file.size(file)
  }, 0)
  expect_gt(sizes[2], 5 * sizes[1])
  plot(result, file = file <- tempfile(fileext = ".svg"))
  expect_match(readLines(file), "<svg", all = FALSE)
})

test_that("errors and warnings are conditions with classes", {
  refused <- function(code, message) expect_error(code, message, class = "gpformula_error")
  broken <- function(v) stop("my own words")
  refused(gp_select(mpg ~ wtt, mtcars), "Did you mean 'wt'")
  refused(gp_select(mpg ~ wt, mtcars, max_term = 1), "Did you mean 'max_terms'")
  refused(gp_select(mpg ~ wt, mtcars, max_terms = 1.5), "or NULL")
  refused(gp_select(mpg ~ broken(wt), mtcars), "broken\\(wt\\) could not be computed: my own words")
  refused(gp_select(mtcars, mpg ~ wt), "must be a formula")
  refused(gp_select(mpg ~ wt, mtcars, subset = cyl > 4), "subset\\(data")
  result <- gp_select(mpg ~ wt, mtcars)
  refused(result$selcted, "Did you mean 'selected'")
  refused(predict(result, se.fit = TRUE), "no option 'se.fit'")
  refused(confint(result, level = 95), "between 0 and 1")
  for (again in 1:2) {
    expect_warning(gp_select(mpg ~ wt, mtcars, criterion = "aic", penalty = 3), "penalty", class = "gpformula_warning")
  }
})

test_that("a plain reticulate call works", {
  result <- reticulate::import("gpformula")$gp_select("Ozone ~ .", airquality, max_terms = 3)
  expect_equal(unname(c(result$params)), unname(coef(gp_select(Ozone ~ ., airquality, max_terms = 3))))
  expect_equal(length(result$best$resid), 111)
})
