psi <- function(u) u
slope <- function(u) rep(1, length(u))
rho <- function(u) u^2 / 2

estimate <- function(x, y, ...) {
  fit <- lm.fit(x, y, tol = 1e-11)
  list(coef = coef(fit), scale = sqrt(sum(fit$residuals^2) / fit$df.residual))
}
