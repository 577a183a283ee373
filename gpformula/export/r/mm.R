# The full model is lmrob's MM fit. A subset gets the M-step alone, at the full
# model's scale, from the weighted projection of the full fit.
tuning <- list($TUNING)
weight <- function(u) robustbase::Mwgt(u, tuning$c, "bisquare")
psi <- function(u) robustbase::Mpsi(u, tuning$c, "bisquare")
slope <- function(u) robustbase::Mpsi(u, tuning$c, "bisquare", deriv = 1)
rho <- function(u) robustbase::Mpsi(u, tuning$c, "bisquare", deriv = -1)
control <- robustbase::lmrob.control(
  tuning.psi = tuning$c, nResample = 2000, best.r.s = 10, k.max = 5000, max.it = 5000,
  refine.tol = 1e-10, rel.tol = 1e-12, fast.s.large.n = Inf
)

estimate <- function(x, y, ...) {
  set.seed(1)
  start <- suppressWarnings(robustbase::lmrob.S(x, y, control))
  if (start$scale <= held_scale / 10) return(list(scale = 0))
  fit <- robustbase::lmrob..M..fit(x, y, start$coefficients, start$scale, control, method = "M")
  list(coef = setNames(fit$coefficients, colnames(x)), scale = start$scale)
}
