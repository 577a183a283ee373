# Computing a formula's pieces again, for new rows.

PROBED_ROWS <- 1000  # These are enough to show that a function mixes rows, and keep the test quick on any data.

# The new rows' columns, with those of the pieces that are `needed`.
columns_for_new_rows <- function(model, newdata, needed) {
  columns <- as.list(newdata)
  for (piece in model$pieces) {
    if (!piece$varies || !any(piece$keys %in% needed)) next
    if (length(absent <- setdiff(piece$inputs, names(newdata)))) {
      refuse("The model needs the column '", absent[1], "', which `newdata` lacks.")
    }
    fitted <- fitted_columns(model, piece$inputs)
    is_same <- identical(as.list(newdata)[names(fitted)], as.list(fitted))
    if (!is_same && mixes_rows(piece, fitted, model$env)) {
      refuse(
        piece$label, " depends on other rows than its own, so it would mean something else for `newdata`. Make it a ",
        "column of both frames; or write scale(), mean(), poly() or ns() in the formula itself, which keeps ",
        "what they learn."
      )
    }
    value <- compute(piece$for_new_rows, like_fitted(newdata, fitted), model$env)
    if (NROW(value) != nrow(newdata) || NCOL(value) != length(piece$keys)) {
      refuse(
        piece$label, " has ", NROW(value), " rows and ", NCOL(value), " columns for `newdata`, where ", nrow(newdata),
        " and ", length(piece$keys), " are needed. Make it a column of the data, and select again."
      )
    }
    columns[piece$keys] <- columns_of(value)
  }
  columns
}

# A function of a factor may read its codes, so new rows get the fitted levels first.
like_fitted <- function(newdata, data) {
  for (name in names(data)) {
    if (is.factor(fitted <- data[[name]]) && !identical(levels(fitted), levels(newdata[[name]]))) {
      values <- as.character(newdata[[name]])
      newdata[[name]] <- factor(values, union(levels(fitted), values), ordered = is.ordered(fitted))
    }
  }
  newdata
}

# Whether a piece's value in a row depends on later rows, as a mean, a rank or knots that a wrapper hides do. New rows
# would then be put on another scale than the fitted ones. A lag depends only on earlier rows, and passes.
mixes_rows <- function(piece, fitted, env) {
  rows <- unique(round(seq(1, nrow(fitted), length.out = PROBED_ROWS)))
  on_first <- function(count) {
    # A function may need more rows than this probe has, which shows nothing.
    tryCatch(
      as.matrix(suppressWarnings(eval(piece$for_new_rows, fitted[rows[seq_len(count)], , drop = FALSE], env))),
      error = function(error) NULL
    )
  }
  whole <- on_first(length(rows))
  differs <- function(count) {
    part <- on_first(count)
    if (NROW(whole) != length(rows) || NROW(part) != count || ncol(part) != ncol(whole)) return(FALSE)
    same_rows <- whole[seq_len(count), , drop = FALSE]
    is_known <- !is.na(part) & !is.na(same_rows)
    !isTRUE(all.equal(part[is_known], same_rows[is_known], check.attributes = FALSE))
  }
  differs(2) || differs(length(rows) %/% 2)
}

# The fitted rows' values of these variables, from the data or from beside it.
fitted_columns <- function(model, names) {
  data <- model$data
  outside <- Filter(function(value) is.atomic(value) && NROW(value) == nrow(data), as.list(model$env))
  for (name in setdiff(names(outside), names(data))) data[[name]] <- outside[[name]]
  data[intersect(names, names(data))]
}
