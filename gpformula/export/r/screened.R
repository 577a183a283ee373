# The m terms were screened, and full_model is the working set. The sparse anchor stands in for its
# fit: the scores are least-squares statistics of the anchor's pseudo-responses.
anchor <- $ANCHOR
anchor_weight <- $ANCHOR_WEIGHT
if (is.null(anchor_weight)) {
  full <- fit_model(anchor)
  u <- full$resid / full$scale
  full$pull <- full$scale * psi(u)
  mean_slope <- mean(slope(u))
} else {
  full <- design(anchor, searched)
  fit <- with(full, suppressWarnings(
    MASS::rlm(x, y, k = $HUBER_CONSTANT, k2 = $HUBER_CONSTANT, scale.est = "proposal 2", acc = -1, maxit = 3000)
  ))
  if (fit$s <= held_scale / 10) fit <- reweight(full$x, full$y, coef(fit), held_scale, MASS::psi.huber)
  start <- fit$coef
  full$scale <- max(fit[["s"]], held_scale)
  if ($IS_REDESCENDING && held_scale == 0) {
    corrected <- drop(full$y - full$x %*% start) / sqrt(pmax(1 - rowSums(qr.Q(qr(full$x))^2), 1e-9))
    full$scale <- min(max(median(abs(corrected)) / 0.6745, full$scale / 2), full$scale)
  }
  full$fitted <- drop(full$x %*% reweight(full$x, full$y, start, full$scale, anchor_weight)$coef)
  full$emphasis <- rep(1, n)
  u <- (full$y - full$fitted) / full$scale
  full$pull <- full$scale * u * anchor_weight(u)
  mean_slope <- mean(anchor_weight(u, 1))
  kappa <- 1 + ncol(full$x) * var(anchor_weight(u, 1)) / (n * mean_slope^2)
  full$tau <- sqrt(sum(full$pull^2) / (n - ncol(full$x))) * kappa / mean_slope
}
pseudo <- full$fitted + full$pull / mean_slope
q <- qr.Q(qr(design(full_model, searched)$x, tol = 1e-11))
k <- ncol(q)
term_price <- 2 * log(max(m, 1))

wald <- function(x, unit) {
  whiten <- t(q) / unit
  if ($IS_WALD) {
    cluster <- data$.cluster[searched]
    own <- qr.Q(qr(full$x, tol = 1e-11))
    sums <- q * full$pull / sqrt(pmax(1 - rowSums(own^2), 1e-9))
    meat <- crossprod(if (is.null(cluster)) sums else rowsum(sums, cluster))
    whiten <- mean_slope * forwardsolve(t(chol(blended(own, full$pull, meat, cluster, q))), t(q)) * full$tau / unit
  }
  sum(qr.resid(qr(whiten %*% x, tol = 1e-11), whiten %*% pseudo)^2)
}
