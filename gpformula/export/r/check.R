$FIRST_LINE. Refits the best models of
#   $CALL
# and scores them again. Run it with Rscript or source(); its data file lies beside it.

beside_script <- function(name) {
  sourced <- unlist(lapply(sys.frames(), function(frame) frame[["ofile"]]))
  run <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
  folder <- dirname(c(rev(sourced), gsub("~+~", " ", run, fixed = TRUE), ".")[1])
  if (file.exists(file.path(folder, name))) file.path(folder, name) else name
}

# ---- The data. `.used` marks the rows that are complete and have a positive weight.
data <- read.csv(beside_script($DATA_FILE), skip = 1, colClasses = "numeric")
$COLUMNS
used <- data$.used == 1
n <- sum(used)

# In x:z + x:f, R would drop the slope of f's first level although x is not a term.
whole_levels <- function(terms) {
  holds <- attr(terms, "factors") > 0
  for (cell in which(holds)) {
    margin <- replace(holds, cell, FALSE)[, col(holds)[cell]]
    if (any(margin) && !any(colSums(holds != margin) == 0)) attr(terms, "factors")[cell] <- 2L
  }
  terms
}

# Transforms see every row, as in lm(). Rows are multiplied by the roots of their
# weights, as in rlm(wt.method = "inv.var"), and redundant columns are left out.
design <- function(formula) {
  frame <- suppressWarnings(model.frame(formula, data, na.action = na.pass))[used, , drop = FALSE]
  x <- model.matrix(whole_levels(attr(frame, "terms")), frame)
  offset <- if (is.null(model.offset(frame))) 0 else model.offset(frame)
  root <- sqrt(data$.weight[used])
  pivoted <- qr(x, tol = 1e-11)
  x <- x[, sort(pivoted$pivot[seq_len(pivoted$rank)]), drop = FALSE]
  list(x = x * root, y = as.vector(model.response(frame) - offset) * root)
}

# ---- The fit
$FITTER
fit_model <- function(formula, full = NULL) {
  model <- design(formula)
  fit <- if (ncol(model$x)) estimate(model$x, model$y, full) else list(coef = numeric())
  fit$fitted <- drop(model$x %*% fit$coef)
  fit$resid <- model$y - fit$fitted
  fit$p <- ncol(model$x)
  fit
}

# ---- The models, best first
full_model <- $FULL
models <- list(
  $MODELS
)

# ---- $DEFINITION
count_terms <- function(formula) length(labels(terms(formula))) - $N_FORCED  # less the forced ones
full <- fit_model(full_model)
k <- full$p
m <- count_terms(full_model)
emphasis <- if (is.null(full$emphasis)) 1 else full$emphasis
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
best <- fits[[1]]

print(result, digits = 10, right = FALSE)
cat("\nThe best model:\n")
if (best$p) print(cbind(Estimate = best$coef, "Std. Error" = best$se), digits = 10)
cat("Scale:", format(best$scale, digits = 10), "\n")
cat("Largest difference from gpformula's scores:", format(max(abs(result$score - result$gpformula))), "\n")
