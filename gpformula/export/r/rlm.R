# rlm's own test of convergence can pass too early beside a gross outlier, so
# acc = -1 turns it off and the fit continues until it stands still.
tuning <- list($TUNING)
weight <- function(u, deriv = 0) do.call(MASS::psi.$PSI, c(list(u, deriv = deriv), tuning))
psi <- function(u) u * weight(u)
slope <- function(u) weight(u, deriv = 1)
rho <- function(u) {
  u <- abs(u)
  with(tuning, switch("$PSI",
    huber = pmin(u, k) * (u - pmin(u, k) / 2),
    bisquare = c^2 / 6 * (1 - pmax(1 - (u / c)^2, 0)^3),
    hampel = pmin(u, a) * (pmin(u, b) - pmin(u, a) / 2) + a / 2 * ((c - b) - (c - pmin(pmax(u, b), c))^2 / (c - b))
  ))
}

estimate <- function(x, y, rule = "MAD") {
  if (qr(x)$rank < ncol(x)) {  # rlm refuses columns that are only badly conditioned, so it gets a basis of them.
    pivoted <- qr(x, tol = 1e-11)
    fit <- estimate(qr.Q(pivoted), y, rule)
    if (fit$scale > 0) fit$coef <- qr.coef(pivoted, drop(qr.Q(pivoted) %*% fit$coef))
    return(fit)
  }
  step <- function(start, steps) {
    suppressWarnings(MASS::rlm(x, y, psi = weight, init = start, scale.est = rule, k2 = tuning[[1]], acc = -1, maxit = steps))
  }
  fit <- step("ls", 25)
  for (round in 1:400) {
    if (fit$s <= held_scale / 10) return(list(scale = 0))
    before <- fit
    fit <- step(coef(fit), if (rule == "MAD") 25 else 2000)  # Each call starts its scale from the MAD.
    if (max(abs(fitted(fit) - fitted(before))) <= 1e-12 * fit$s + 1e-14 * max(abs(fitted(fit)))) break
    if (round > 100) fit$coefficients <- (coef(fit) + coef(before)) / 2  # This damps a cycle.
  }
  list(coef = coef(fit), scale = fit$s, tau = summary(fit, method = "XtX")$stddev)
}
