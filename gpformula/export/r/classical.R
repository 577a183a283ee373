covariance <- function(fit, cluster) fit$tau^2 * chol2inv(qr.R(qr(fit$x * sqrt(fit$emphasis), tol = 1e-11)))

# The least that the columns x can leave of the full fit, which is the Wald statistic of the others.
wald <- function(x, unit) sum(qr.resid(qr(x, tol = 1e-11), full$fitted / unit)^2)
