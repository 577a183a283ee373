test_that("bases keep their knots, and coefficients have R's names", {
  d <- na.omit(mixed())
  expect_like_lm(y ~ poly(x, 2) + splines::ns(w, 3) + scale(count) + text * flag + offset(w), d)
  suppressWarnings(expect_like_lm(y ~ C(factor(count %% 3), sum) + C(factor(group %% 5), contr.poly), d))
})

test_that("the user's functions, operators and variables have R's meaning", {
  d <- na.omit(mixed())
  degree <- 2
  knots <- c(0.8, 1.2)
  since <- as.Date("2020-06-01")
  wanted <- c("a", "b")
  soft <- function(v, by = 1) log1p(abs(v) * by)
  `%times%` <- function(a, b) a * b
  expect_like_lm(y ~ soft(x, by = degree) + poly(soft(count), degree) + I(w > knots[1]) + x %times% w, d)
  expect_like_lm(y ~ splines::bs(w, knots = knots) + I(day > since) + I(text %in% wanted) + I(x * pi), d)
  expect_like_lm(y ~ sapply(x, function(v) v^2) + toupper(text) + format(day, "%Y") + outer(w, 1:2, "^"), d)
})

test_that("a function that the user redefined is theirs, also when a column has its name", {
  d <- na.omit(mixed())
  log <- function(v) v^2
  w <- function(v) sin(v)
  expect_like_lm(y ~ log(x), d)
  expect_like_lm(y ~ w(x) + w, d)
})

test_that("'.' leaves out what the response uses", {
  half <- function(v) v / 2
  expect_like_lm(half(stack.loss) ~ ., stackloss)
})

test_that("a number keeps all its digits", {
  d <- data.frame(x = rep(1:6 / 3, 5), y = sin(1:30))
  formula <- eval(bquote(y ~ I(x > .(1 / 3))))
  expect_equal(fitted(full_ols(formula, d)), fitted(lm(formula, d)))
})

test_that("new rows must bring a vector from outside the data, and the fitted levels are kept", {
  d <- na.omit(mixed())
  z <- rnorm(nrow(d))
  code <- function(f) as.integer(f)
  fit <- full_ols(y ~ z + code(grade), d)
  expect_error(predict(fit, d), "needs the column 'z'", class = "gpformula_error")
  expect_equal(predict(fit, data.frame(z = 0, grade = "top"))[[1]], sum(coef(fit) * c(1, 0, 3)))
})

test_that("a function that mixes rows is refused for new ones, but a lag and a package's basis are not", {
  centred <- function(v) v - mean(v)
  hidden <- function(v) splines::ns(v, 2)
  for (formula in c(mpg ~ centred(wt), mpg ~ hidden(wt), mpg ~ rank(wt))) {
    fit <- full_ols(formula, mtcars)
    expect_error(predict(fit, mtcars[1:9, ]), "depends on other rows", class = "gpformula_error")
    expect_equal(predict(fit, mtcars), fitted(fit))
  }
  lagged <- function(v) c(NA, v[-length(v)])
  expect_like_lm(mpg ~ lagged(wt), mtcars)
  ns <- function(...) splines::ns(...)
  expect_like_lm(mpg ~ ns(wt, 2), mtcars)
})

test_that("predictions need only the chosen terms, and outlast a change of the user's variables", {
  power <- 2
  raised <- function(v) v^power
  result <- gp_select(mpg ~ raised(wt) + rank(qsec), mtcars, force_in = ~ raised(wt), max_terms = 1)
  power <- 3
  expect_equal(predict(result, mtcars["wt"]), fitted(result))
})

test_that("options name terms by formula or by text", {
  root <- function(v) sqrt(v)
  formula <- mpg ~ root(wt) + hp + qsec + drat
  result <- gp_select(formula, mtcars, force_in = "root(wt)", never_together = list(~ hp + qsec), n_best = NULL,
                      only_with = c(drat = "hp"))
  expect_setequal(
    vapply(result$table$terms, paste, "", collapse = " "),
    c("root(wt)", "root(wt) hp", "root(wt) qsec", "root(wt) hp drat")
  )
  expect_equal(result$refit(~ root(wt) + drat)$terms, c("root(wt)", "drat"))
})

test_that("a sum of thousands of terms is read", {
  wide <- as.data.frame(matrix(1, 2, 3000))
  formula <- reformulate(c("rev(V2)", names(wide)[-(1:2)]), "V1")
  expect_match(gpformula:::read_formula(formula, wide)$text, "^V1 ~ `rev\\(V2\\)` \\+ V3 .* V3000$")
})
