psi <- function(u) u
slope <- function(u) 1
rho <- function(u) u^2 / 2

estimate <- function(x, y, full) {
  fit <- lm.fit(x, y, tol = 1e-11)
  sigma <- sqrt(sum(fit$residuals^2) / fit$df.residual)
  list(coef = coef(fit), se = sigma * sqrt(diag(chol2inv(qr.R(fit$qr)))), scale = sigma, tau = sigma)
}
