# The full model is lmrob's MM fit. A subset gets the M-step alone, at the full
# model's scale, from the weighted projection of the full fit.
tuning <- list($TUNING)
psi <- function(u) robustbase::Mpsi(u, tuning$c, "bisquare")
slope <- function(u) robustbase::Mpsi(u, tuning$c, "bisquare", deriv = 1)
rho <- function(u) robustbase::Mpsi(u, tuning$c, "bisquare", deriv = -1)
control <- robustbase::lmrob.control(
  tuning.psi = tuning$c, nResample = 2000, best.r.s = 10, k.max = 5000, max.it = 5000,
  refine.tol = 1e-10, rel.tol = 1e-12, fast.s.large.n = Inf
)

estimate <- function(x, y, full) {
  if (is.null(full)) {
    set.seed(1)
    start <- suppressWarnings(robustbase::lmrob.S(x, y, control))
  } else {
    start <- list(coefficients = coef(lm.wfit(x, full$fitted, full$emphasis)), scale = full$scale)
  }
  fit <- robustbase::lmrob..M..fit(x, y, start$coefficients, start$scale, control, method = "M")
  u <- drop(y - x %*% fit$coefficients) / start$scale
  kappa <- 1 + ncol(x) * var(slope(u)) / (n * mean(slope(u))^2)
  tau <- start$scale * sqrt(sum(psi(u)^2) / (n - ncol(x))) * kappa / mean(slope(u))
  emphasis <- robustbase::Mwgt(u, tuning$c, "bisquare")
  emphasis <- emphasis / mean(emphasis)
  se <- tau * sqrt(diag(chol2inv(qr.R(qr(x * sqrt(emphasis), tol = 1e-11)))))
  list(coef = setNames(fit$coefficients, colnames(x)), se = se, scale = start$scale, tau = tau, emphasis = emphasis)
}
