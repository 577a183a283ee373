# V = A^-1 M A^-1, worked out in an orthonormal basis q of the columns. Without clusters each
# row is its own, which is HC3. A direction that one cluster has to itself gets the usual variance.
parts <- function(fit, cluster) {
  q <- qr.Q(qr(fit$x, tol = 1e-11))
  u <- fit$resid / fit$scale
  pull <- fit$scale * psi(u)
  bread <- crossprod(q, q * slope(u))
  if (min(eigen(bread, TRUE, TRUE)$values) < 1e-8) {
    bread <- crossprod(q, q * pmax(slope(u), 0.1 * MASS::psi.huber(u), 1e-8))
  }
  usual <- fit$tau * mean(slope(u))
  if (is.null(cluster)) {
    h <- rowSums(q^2)
    sums <- q * ifelse(h < 1 - 1e-9, pull / (1 - h), usual)
  } else {
    sums <- do.call(rbind, lapply(split(seq_along(u), cluster), function(rows) {
      s <- svd(q[rows, , drop = FALSE])
      own <- s$d^2 >= 1 - 1e-9
      along <- crossprod(s$u, pull[rows]) * ifelse(own, 0, s$d / (1 - s$d^2))
      rbind(t(s$v %*% along), usual * t(s$v[, own, drop = FALSE]))
    }))
  }
  list(q = q, pull = pull, bread = bread, meat = crossprod(sums))
}

covariance <- function(fit, cluster) {
  with(parts(fit, cluster), {
    to_coef <- qr.coef(qr(fit$x, tol = 1e-11), q) %*% solve(bread)
    to_coef %*% meat %*% t(to_coef)
  })
}

# For the search, no direction of the meat has less than one ordinary row would give it.
floored <- function(q, pull, meat) {
  root <- t(chol(mean(pull^2) * crossprod(q, q * rowSums(q^2))))
  relative <- eigen(forwardsolve(root, t(forwardsolve(root, meat))), TRUE)
  axes <- root %*% relative$vectors
  axes %*% (t(axes) * pmax(relative$values, 1))
}

# With clusters, it is blended with the meat of a model in which each cluster has a random effect.
# The variances come from a fit in the basis q, and the meat is in the basis `wider`.
blended <- function(q, pull, meat, cluster, wider = q) {
  if (is.null(cluster)) cluster <- seq_len(n)
  sizes <- as.vector(table(cluster))
  totals <- rowsum(q, cluster)
  df <- n - ncol(q)
  spare <- n - sum(totals^2)
  spare_squared <- sum(sizes * (sizes - 2 * rowSums(totals^2))) + sum(crossprod(totals)^2)
  determinant <- df * spare_squared - spare^2
  shared <- (df * sum(rowsum(pull, cluster)^2) - spare * sum(pull^2)) / determinant
  shared <- if (determinant > 1e-9 * n * sum(sizes^2)) min(max(shared, 0), 0.999 * sum(pull^2) / spare) else 0
  working <- (sum(pull^2) - shared * spare) / df * diag(k) + shared * crossprod(rowsum(wider, cluster))
  trust <- length(sizes) / (length(sizes) + 4 * k)
  trust * meat + (1 - trust) * working
}

# The Wald statistic, in the full fit, of all that the columns x leave out.
wald <- function(x, unit) {
  cluster <- data$.cluster[searched]
  with(parts(full, cluster), {
    meat <- if (is.null(cluster)) floored(q, pull, meat) else blended(q, pull, meat, cluster)
    whiten <- forwardsolve(t(chol(meat)), bread) %*% t(q)
    sum(qr.resid(qr(whiten %*% x, tol = 1e-11), whiten %*% full$fitted)^2)
  })
}
