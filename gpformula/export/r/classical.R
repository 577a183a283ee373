covariance <- function(fit, cluster) fit$tau^2 * chol2inv(qr.R(qr(fit$x * sqrt(fit$emphasis), tol = 1e-11)))
