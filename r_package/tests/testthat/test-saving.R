test_that("results open in a new session, with the workspace's functions and variables", {
  file <- tempfile()
  in_new_session(bquote({
    power <- 2
    helper <- function(v) v^power
    curve <- function(v) log(helper(v))
    price <- function(n, p, k) power * p
    result <- gpformula::gp_select(mpg ~ curve(wt) + poly(hp, power) + qsec, mtcars, penalty = price)
    results <- list(result, result$full, gpformula::gp_average(result), gpformula::gp_bootstrap(result, 20, size = 1, seed = 1))
    seen <- lapply(results, function(x) list(predict(x, mtcars[1:5, ]), confint(x), format(summary(x))))
    saveRDS(list(results = results, seen = seen), .(file))
  }))
  saved <- readRDS(file)
  expect_equal(lapply(saved$results, function(x) list(predict(x, mtcars[1:5, ]), confint(x), format(summary(x)))), saved$seen)
  result <- saved$results[[1]]
  expect_true("curve(wt)" %in% result$selected)
  expect_equal(confint(gp_bootstrap(result, 20, size = 1, seed = 1)), saved$seen[[4]][[2]])
  expect_equal(coef(as_rlm(result)), coef(result), tolerance = 1e-7)
  expect_named(coef(lm(formula(result), mtcars)), names(coef(result)))

  # Here nothing has started Python, or even loaded the package, before the result is read.
  printed <- in_new_session(bquote({
    result <- readRDS(.(file))$results[[1]]
    cat(format(predict(result, mtcars[1, ]), digits = 12))
  }))
  expect_equal(as.numeric(printed[length(printed)]), saved$seen[[1]][[1]][[1]])
})

test_that("a saved result holds nothing that its formula does not use", {
  select <- function() {
    secret <- "a-private-value"
    double <- function(v) {
      secret <- 2
      v * secret
    }
    gp_select(mpg ~ double(wt), transform(mtcars, patient = paste0(secret, seq_along(wt))))
  }
  environment(select) <- globalenv()
  result <- utils::removeSource(select)()
  expect_length(grepRaw("a-private-value", serialize(result, NULL), fixed = TRUE), 0)
})
