# Selection by brute force, from R's own fitters and formulas.

converged_rlm <- function(formula, data, psi, weights = NULL) {
  arguments <- list(formula, data, psi = get(paste0("psi.", psi), asNamespace("MASS")), acc = 1e-13, maxit = 5000)
  arguments$weights <- weights
  do.call(MASS::rlm, arguments)
}

describe_rlm <- function(formula, data, psi, weights = NULL) {
  fit <- converged_rlm(as.formula(formula), data, psi, weights)
  list(
    names = names(coef(fit)), coef = unname(coef(fit)), se = unname(coef(summary(fit))[, 2]), scale = fit$s,
    weights = unname(fit$w), resid = unname(fit$wresid)
  )
}

describe_lmrob <- function(formula, data, ...) {
  set.seed(1)
  fit <- robustbase::lmrob(
    as.formula(formula), data, k.max = 2000, max.it = 500, refine.tol = 1e-9, rel.tol = 1e-9, ...
  )
  list(coef = unname(coef(fit)), scale = fit$scale, weights = unname(fit$rweights))
}

# lmrob's usual 500 draws can stop at a local minimum of the S-scale.
thorough_lmrob <- function(formula, data) describe_lmrob(formula, data, nResample = 10000, best.r.s = 50)

# Every subset of the terms that holds the margins of its members.
subsets <- function(formula, data) {
  holds <- attr(terms(formula, data = data), "factors") > 0
  is_margin <- crossprod(holds) == colSums(holds) # [i, j]: term i lies within term j
  grid <- as.matrix(expand.grid(rep(list(c(FALSE, TRUE)), ncol(holds))))
  allowed <- apply(grid, 1, function(chosen) !any(is_margin[!chosen, chosen]))
  lapply(which(allowed), function(row) colnames(holds)[grid[row, ]])
}

brute_force <- function(formula, data, psi = "huber", weights = NULL) {
  formula <- as.formula(formula)
  w <- if (is.null(weights)) 1 else weights
  full <- converged_rlm(formula, data, psi, weights)
  n <- nrow(data)
  k <- length(coef(full))
  tau <- summary(full)$stddev
  s <- full$s
  u <- abs(full$wresid) / s
  a <- mean(pmin(u, 1.345)^2) / mean(u <= 1.345)
  sigma2 <- summary(lm(formula, data))$sigma^2
  models <- subsets(formula, data)
  m <- max(lengths(models))
  rows <- lapply(models, function(terms) {
    own <- reformulate(c("1", terms), formula[[2]])
    fit <- converged_rlm(own, data, psi, weights)
    plain <- lm(own, data)
    p <- length(coef(fit))
    ss <- sum(w * (fitted(full) - fitted(fit))^2)
    v <- abs(fit$wresid) / s
    rho <- sum(ifelse(v <= 1.345, v^2 / 2, 1.345 * v - 1.345^2 / 2))
    c(
      p = p, p1 = ss / tau^2 + 2 * p - k, p2 = ss / tau^2 + p * log(n),
      p3 = ss / tau^2 + p * log(n) + length(terms) * log(m), paper = ss / n + p * log(n),
      rfpe = rho + a * p, rbic = 2 * rho / a + p * log(n),
      aic = extractAIC(plain)[2], bic = extractAIC(plain, k = log(n))[2], cp = extractAIC(plain, scale = sigma2)[2]
    )
  })
  c(list(terms = unname(sapply(models, paste, collapse = " + "))), as.list(as.data.frame(do.call(rbind, rows))))
}

# The full model as R reads the formula. Redundant columns are dropped, since rlm refuses them.
read_formula <- function(formula, data) {
  frame <- model.frame(as.formula(formula), data, drop.unused.levels = TRUE)
  x <- model.matrix(attr(frame, "terms"), frame)
  pivoted <- qr(x)
  x <- x[, pivoted$pivot[seq_len(pivoted$rank)], drop = FALSE]
  offset <- if (is.null(model.offset(frame))) 0 else model.offset(frame)
  fit <- MASS::rlm(x, as.numeric(model.response(frame)) - offset, acc = 1e-13, maxit = 5000)
  list(rows = rownames(frame), terms = labels(attr(frame, "terms")), fitted = drop(x %*% coef(fit)) + offset, p = ncol(x))
}
