$FIRST_LINE. Refits the best models of
#   $CALL
# and scores them again. Run it with Rscript or source(); its data file lies beside it.

beside_script <- function(name) {
  sourced <- unlist(lapply(sys.frames(), function(frame) frame[["ofile"]]))
  run <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
  folder <- dirname(c(rev(sourced), gsub("~+~", " ", run, fixed = TRUE), ".")[1])
  if (file.exists(file.path(folder, name))) file.path(folder, name) else name
}

# ---- The data: the rows that are complete and have a positive weight. `.used` is 0 for those that were
# set aside as bad leverage, and `.searched` also for those that the full model fits exactly.
data <- read.csv(beside_script($DATA_FILE), skip = 1, colClasses = "numeric")
$COLUMNS
used <- data$.used == 1
searched <- data$.searched == 1
n <- sum(searched)

# In x:z + x:f, R would drop the slope of f's first level although x is not a term.
whole_levels <- function(terms) {
  holds <- attr(terms, "factors") > 0
  for (cell in which(holds)) {
    margin <- replace(holds, cell, FALSE)[, col(holds)[cell]]
    if (any(margin) && !any(colSums(holds != margin) == 0)) attr(terms, "factors")[cell] <- 2L
  }
  terms
}

independent <- function(x) {
  pivoted <- qr(x, tol = 1e-11)
  x[, sort(pivoted$pivot[seq_len(pivoted$rank)]), drop = FALSE]
}

# Transforms see every row, as in lm(). Rows are multiplied by the roots of their
# weights, as in rlm(wt.method = "inv.var"), and redundant columns are left out.
design <- function(formula, rows) {
  frame <- model.frame(formula, data)[rows, , drop = FALSE]
  x <- independent(model.matrix(whole_levels(attr(frame, "terms")), frame))
  offset <- if (is.null(model.offset(frame))) 0 else model.offset(frame)
  root <- sqrt(data$.weight[rows])
  list(x = x * root, y = as.vector(model.response(frame) - offset) * root)
}

# ---- The fit
$FITTER
reweight <- function(x, y, start, scale, weigh = weight) {
  for (step in 1:20000) {
    resid <- drop(y - x %*% start)
    change <- coef(lm.wfit(x, resid, weigh(resid / scale), tol = 1e-11))
    change[is.na(change)] <- 0
    start <- start + change
    if (max(abs(x %*% change)) <= 1e-13 * scale) break
  }
  list(coef = start, scale = scale)
}

# When many responses are equal the MAD can collapse. The scale is then held at this.
held_scale <- $HELD_SCALE

# With `full`, the model takes that fit's scale and starts from its projection.
fit_columns <- function(x, y, full = NULL, ...) {
  if (!ncol(x)) {
    fit <- list(coef = numeric(), scale = 1)
  } else if (!is.null(full)) {
    fit <- reweight(x, y, coef(lm.wfit(x, full$fitted, full$emphasis, tol = 1e-11)), full$scale)
  } else if ((fit <- estimate(x, y, ...))$scale <= held_scale / 10) {
    start <- reweight(x, y, qr.coef(qr(x, tol = 1e-11), y), held_scale, MASS::psi.huber)$coef
    fit <- reweight(x, y, start, held_scale)
  }
  fit <- c(fit, list(x = x, p = ncol(x), fitted = drop(x %*% fit$coef)))
  fit$resid <- y - fit$fitted
  u <- fit$resid / fit$scale
  kappa <- 1 + fit$p * var(slope(u)) / (length(y) * mean(slope(u))^2)
  if (is.null(fit$tau)) fit$tau <- fit$scale * sqrt(sum(psi(u)^2) / (length(y) - fit$p)) * kappa / mean(slope(u))
  fit$emphasis <- if (is_anchored) weight(u) / mean(weight(u)) else rep(1, length(y))
  fit
}
is_anchored <- $IS_ANCHORED

fit_model <- function(formula, full = NULL, ...) {
  model <- design(formula, searched)
  fit_columns(model$x, model$y, if (is_anchored || $HAS_TIES) full, ...)
}

# The fit that is reported. A row that its own column fits exactly stays out of the scale, and a
# model with more columns than half the rows takes Huber's proposal 2 in place of the MAD.
screens_rows <- $SCREENS_ROWS
final_fit <- function(formula, full) {
  model <- design(formula, used)
  x <- model$x
  free <- !screens_rows | rowSums(qr.Q(qr(x, tol = 1e-11))^2) < 1 - 1e-9
  rule <- if (screens_rows && 2 * ncol(x) > nrow(x)) "proposal 2" else "MAD"
  fit <- fit_columns(independent(x[free, , drop = FALSE]), model$y[free], if (is_anchored) full, rule = rule)
  if (!all(free)) {
    fit$fitted <- replace(model$y, free, fit$fitted)
    fit[c("x", "p", "resid", "emphasis")] <- list(x, ncol(x), model$y - fit$fitted, 1)
    fit$coef <- qr.coef(qr(x, tol = 1e-11), fit$fitted)
  }
  fit$se <- if (fit$p) sqrt(diag(covariance(fit, data$.cluster[used]))) else numeric()
  fit
}

# ---- The covariance
$COVARIANCE
# ---- The models, best first
full_model <- $FULL
models <- list(
  $MODELS
)

# ---- $DEFINITION
count_terms <- function(formula) length(labels(terms(formula))) - $N_FORCED  # less the forced ones
m <- $N_CANDIDATES
$REFERENCE
emphasis <- full$emphasis
optimism <- mean(psi(full$resid / full$scale)^2) / mean(slope(full$resid / full$scale))
score <- function(fit, formula) {
  p <- fit$p
  t <- count_terms(formula)
  $SCORE
}

fits <- lapply(models, fit_model, full = full)
result <- data.frame(p = sapply(fits, function(fit) fit$p), score = mapply(score, fits, models))
result$gpformula <- $OURS
result$model <- sapply(models, function(formula) paste(trimws(deparse(formula[[3]])), collapse = " "))
best <- final_fit(models[[1]], full)

print(result, digits = 10, right = FALSE)
cat("\nThe best model:\n")
if (best$p) print(cbind(Estimate = best$coef, "Std. Error" = best$se), digits = 10)
cat("Scale:", format(best$scale, digits = 10), "\n")
cat("Largest difference from gpformula's scores:", format(max(abs(result$score - result$gpformula))), "\n")
