test_that("an integer NA is missing", {
  result <- gp_select(Ozone ~ ., airquality)
  expect_equal(nobs(result) + length(result$set_aside), 111)
  expect_equal(result$dropped_rows, which(!complete.cases(airquality)))
})

test_that("every type of column, and its NA, is read as lm reads it", {
  d <- mixed()
  expect_like_lm(y ~ ., d, newdata = d[1:10, ], contrasts = list(grade = "contr.treatment"))
  expect_equal(gp_select(y ~ ., d)$dropped_rows, paste0("r", 1:7))
})

test_that("tibbles, lists, matrices and variables without data give the frame's result", {
  expected <- coef(gp_select(stack.loss ~ ., stackloss))
  for (data in list(tibble::as_tibble(stackloss), as.list(stackloss), as.matrix(stackloss))) {
    expect_equal(coef(gp_select(stack.loss ~ ., data)), expected)
  }
  expect_equal(with(stackloss, coef(gp_select(stack.loss ~ Air.Flow + Water.Temp + Acid.Conc.))), expected)
})

test_that("a subset keeps its row names", {
  july <- airquality[airquality$Month == 7, ]
  expect_named(fitted(gp_select(Wind ~ Temp, july)), rownames(july))
})

test_that("a matrix column is one term, under '.' too", {
  d <- mixed()[c("y", "x")]
  d$m <- cbind(a = rnorm(120), b = rnorm(120))
  expect_like_lm(y ~ ., d)
  expect_equal(gp_select(y ~ ., d, force_in = "m")$selected, c("x", "m"))
})

test_that("odd names are only names", {
  d <- mixed()[c("y", "x")]
  for (name in c("None", "True", "lambda", "not", "or", "Intercept", "a b")) d[[name]] <- rnorm(120)
  expect_like_lm(y ~ ., d)
  expect_like_lm(y ~ None + not + lambda + `a b` + I(x * True), d)
})

test_that("text in the wrong encoding and a level that is NA are levels", {
  d <- mixed()
  d$broken <- sample(c("caf\xe9", "b"), 120, TRUE)
  d$known <- addNA(factor(d$text))
  expect_equal(fitted(full_ols(y ~ broken + known, d)), fitted(lm(y ~ I(broken == "b") + known, d)))
})

test_that("a list column does no harm unless the formula uses it", {
  d <- mixed()
  d$items <- as.list(1:120)
  expect_like_lm(y ~ x, d)
  expect_error(gp_select(y ~ x + items, d), "items holds values of the type list", class = "gpformula_error")
})

test_that("weights are written as for lm, and are no predictor", {
  d <- mixed()[c("y", "x", "w")]
  expected <- coef(lm(y ~ x, d, weights = w))
  inside <- function(data, given) full_ols(y ~ x, data, weights = given)
  for (fit in list(
    full_ols(y ~ ., d, weights = w), full_ols(y ~ ., d, weights = "w"), full_ols(y ~ ., d, weights = ~w),
    full_ols(y ~ ., d, weights = d$w), full_ols(y ~ x, d, weights = 2 * w), inside(d, d$w)
  )) {
    expect_equal(coef(fit), expected)
  }
  local({
    power <- 2
    expect_equal(coef(full_ols(y ~ x, d, weights = w^power)), coef(lm(y ~ x, d, weights = w^power)))
  })
})

test_that("clusters give the sandwich, however they are written", {
  d <- mixed()[c("y", "x", "group")]
  named <- gp_select(y ~ ., d, cluster = "group")
  expect_equal(named$cov, "cluster")
  expect_equal(named$full$terms, "x")
  expect_equal(vcov(gp_select(y ~ ., d, cluster = group)), vcov(named))
  expect_equal(vcov(gp_select(y ~ ., d, cluster = ~group)), vcov(named))
  expect_equal(vcov(gp_select(y ~ x, d, cluster = letters[group])), vcov(named))
  expect_error(gp_select(y ~ x, d, cluster = ~ group + x), "interaction", class = "gpformula_error")
})
