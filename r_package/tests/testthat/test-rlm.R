test_that("the rlm object has the same coefficients under every estimator", {
  d <- mixed()
  d$`a b` <- rnorm(120)
  for (estimator in c("auto", "huber", "mm", "bisquare", "hampel", "ols")) {
    fit <- gp_select(y ~ poly(x, 2) + grade + text + flag + day + `a b`, d, weights = w, estimator = estimator)$full
    rlm <- expect_no_warning(as_rlm(fit))
    expect_s3_class(rlm, "rlm")
    expect_equal(coef(rlm), coef(fit), tolerance = 1e-7)
    expect_equal(predict(rlm, d[11:13, ]), predict(fit, d[11:13, ]), tolerance = 1e-7)
  }
})

test_that("it is rlm's own fit on the rows that were kept", {
  d <- mixed()
  d[20:22, c("x", "y")] <- list(15:17, -40)
  result <- gp_select(y ~ x + flag + count, d, force_in = ~ x + flag, max_terms = 2, cov = "classical")
  expect_true(all(paste0("r", 20:22) %in% result$set_aside))
  kept <- d[!rownames(d) %in% c(result$set_aside, result$dropped_rows), ]
  own <- MASS::rlm(y ~ x + flag, kept, acc = 1e-12, maxit = 500)
  expect_equal(coef(summary(as_rlm(result))), coef(summary(own)), tolerance = 1e-7)
  expect_equal(coef(result), coef(own), tolerance = 1e-7)
  expect_equal(coef(update(as_rlm(result), . ~ . - flag)), coef(MASS::rlm(y ~ x, kept, acc = 1e-12, maxit = 500)), tolerance = 1e-7)
})

test_that("a model that rlm cannot fit is refused", {
  expect_error(as_rlm(gp_select(y ~ x, mixed(), missing = "fill")), "cannot fit", class = "gpformula_error")
})
