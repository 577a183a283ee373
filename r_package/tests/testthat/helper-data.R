# A frame with a column of each type, and a gap in each of its first seven rows.
mixed <- function(n = 120) {
  set.seed(1)
  d <- data.frame(
    x = rnorm(n),
    grade = factor(sample(c("low", "mid", "top"), n, TRUE), c("low", "mid", "top", "unused"), ordered = TRUE),
    flag = runif(n) > 0.5,
    day = as.Date("2020-01-01") + sample(500, n, TRUE),
    text = sample(c("a", "b", "c:d]"), n, TRUE),
    time = as.POSIXct("2020-01-01", tz = "Europe/Paris") + runif(n) * 1e7,
    count = sample(9L, n, TRUE),
    w = runif(n) + 0.5,
    group = rep(1:20, length.out = n),
    row.names = paste0("r", seq_len(n))
  )
  d$y <- d$x + as.integer(d$grade) + d$flag + rt(n, 3)
  for (at in 1:7) d[at, at] <- NA
  d
}

# The full least-squares fit, which lm() can check.
full_ols <- function(...) gp_select(..., estimator = "ols", cov = "classical")$full

expect_like_lm <- function(formula, data, newdata = data[11:13, ], ...) {
  ours <- full_ols(formula, data)
  theirs <- lm(formula, data, ...)
  expect_equal(coef(ours), coef(theirs), tolerance = 1e-8)
  expect_equal(fitted(ours), fitted(theirs), tolerance = 1e-8)
  expect_equal(predict(ours, newdata), predict(theirs, newdata), tolerance = 1e-8)
}

# Run code in a new R session, and give what it prints.
in_new_session <- function(code) {
  writeLines(deparse(code), script <- tempfile(fileext = ".R"))
  output <- system2(file.path(R.home("bin"), "Rscript"), shQuote(script), stdout = TRUE, stderr = TRUE)
  expect_null(attr(output, "status"), label = paste(output, collapse = "\n"))
  output
}
