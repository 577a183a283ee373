# Speed from R, as ratios in one run. With the R package installed: Rscript benchmarks/from_r.R

set.seed(as.integer(Sys.getenv("SEED", sample.int(1e6, 1))))

# As in problems.py: AR(0.5) predictors of which a fifth are active, and t3 errors with 5% gross outliers.
standard <- function(n, m) {
  x <- matrix(rnorm(n * m), n, dimnames = list(NULL, paste0("x", seq_len(m))))
  for (j in seq_len(m)[-1]) x[, j] <- 0.5 * x[, j - 1] + sqrt(0.75) * x[, j]
  beta <- replace(numeric(m), sample(m, m %/% 5), sample(c(-1, 1), m %/% 5, TRUE) * runif(m %/% 5, 0.5, 1.5))
  data.frame(x, y = 1 + drop(x %*% beta) + rt(n, 3) + 50 * (seq_len(n) %in% sample(n, n %/% 20)))
}

seconds <- function(job) {
  start <- Sys.time()
  job()
  as.numeric(Sys.time() - start, units = "secs")
}

# The jobs take turns, so that a busy machine slows them alike. An untimed turn comes first.
medians <- function(jobs, repeats) apply(replicate(repeats + 1, vapply(jobs, seconds, 0))[, -1], 1, median)

from_r <- function(frame) function() coef(gpformula::gp_select(y ~ ., frame))

frame <- standard(200, 10)
cat(sprintf("The first call of a session, which starts Python: %.1f s\n", seconds(from_r(frame))))

options(na.action = na.fail)
rlm <- MASS::rlm
invisible(loadNamespace("MuMIn"))
dredge <- function() suppressMessages(suppressWarnings(MuMIn::dredge(rlm(y ~ ., frame))))
CALLS <- 100  # Many calls make a turn, so that it includes its share of garbage collection.
times <- medians(list(dredge, function() for (call in seq_len(CALLS)) from_r(frame)()), 3) / c(1, CALLS)
cat(sprintf(
  "200 x 10: %.1f ms, and dredge on rlm %.1f s: %.0f times faster\n",
  1000 * times[2], times[1], times[1] / times[2]
))

# Python's own call, on a frame that is already there.
select <- reticulate::import("gpformula", convert = FALSE)$gp_select
for (size in list(c(200, 10, 51), c(500000, 20, 3), c(5000, 500, 3))) {
  frame <- standard(size[1], size[2])
  in_python <- reticulate::r_to_py(frame)
  times <- medians(list(from_r(frame), function() select("y ~ .", in_python)$params), size[3])
  cat(sprintf(
    "%d x %d: %.1f ms from R, %.1f ms in Python: %.2f times as long\n",
    size[1], size[2], 1000 * times[1], 1000 * times[2], times[1] / times[2]
  ))
}
