# From an R formula to the text that Python reads.
#
# Python computes what it knows, such as log(), poly() and ns(), and so learns their knots once. Any other part is a
# *piece*: a call of the user's function, a subscript, an operator of their own, or a variable from outside the data.
# R computes a piece, and the text refers to it by a backticked name. One with a value for each row travels as a
# column, and is computed again for new rows. Any other is a constant, and stays as it was fitted.

TERM_OPERATORS <- c("~", "+", "-", "*", "/", ":", "^", "%in%", "(")
OPERATORS <- c(TERM_OPERATORS[-1], "%%", "%/%", "<", ">", "<=", ">=", "==", "!=", "!", "&", "|")

code_of <- function(expr) paste(trimws(deparse(expr, 500L, backtick = TRUE)), collapse = " ")

is_call_to <- function(expr, names) is.call(expr) && is.name(expr[[1]]) && as.character(expr[[1]]) %in% names

# Whether a name means what it does in a plain R session, or nothing at all.
is_standard <- function(name, env, mode = "any") {
  found <- get0(name, env, mode)
  is.null(found) || identical(found, get0(name, baseenv(), mode)) ||
    (is.function(found) && environmentName(environment(found)) %in% c("stats", "splines"))
}

is_known_call <- function(expr, env) {
  head <- expr[[1]]
  if (is_call_to(head, "::")) {
    is_rs_own <- as.character(head[[2]]) %in% c("base", "stats", "splines")
    return(is_rs_own && as.character(head[[3]]) %in% vocabulary()$functions)
  }
  if (!is.name(head)) return(FALSE)
  name <- as.character(head)
  if (name %in% OPERATORS) return(TRUE)
  # Python also gets a function that does not exist, and suggests one that does.
  !exists(name, env, mode = "function") || (name %in% vocabulary()$functions && is_standard(name, env, "function"))
}

# Apply `change` to a call's arguments. A sum of thousands of terms is walked by a loop, as recursion would overflow.
change_arguments <- function(expr, change) {
  sums <- list()
  while (is_call_to(expr, c("+", "-")) && length(expr) == 3 && is_call_to(expr[[2]], c("+", "-"))) {
    sums[[length(sums) + 1]] <- expr
    expr <- expr[[2]]
  }
  for (at in seq_along(expr)[-1]) {
    if (!identical(expr[[at]], quote(expr = ))) expr[at] <- list(change(expr[[at]]))
  }
  for (sum in rev(sums)) expr <- as.call(list(sum[[1]], expr, change(sum[[3]])))
  expr
}

# The formula's `text` for Python, its `pieces`, and the `columns` and `constants` that they stand for.
read_formula <- function(formula, data) {
  env <- environment(formula)
  found <- list(pieces = list(), columns = list(), constants = list())
  attributes(formula) <- NULL
  is_matrix <- vapply(data, function(x) is.atomic(x) && !is.null(dim(x)) && NCOL(x) > 1, NA)
  matrices <- names(data)[is_matrix]
  plain <- c(names(data)[!is_matrix], ".")
  found$hidden <- matrices
  variables <- all.vars(formula, unique = FALSE)
  has_no_calls <- sum(!all.names(formula) %in% TERM_OPERATORS) == length(variables)
  if (has_no_calls && !length(matrices) && all(variables %in% plain)) return(c(found, text = code_of(formula)))

  add_piece <- function(expr, is_term) {
    label <- code_of(expr)
    if (is.null(found$pieces[[label]])) {
      value <- compute(expr, data, env)
      # A term that makes text, as format(day, "%Y") does, is meant as a factor even if it looks like numbers.
      if (is_term && is.call(expr) && is.character(value)) value <- factor(value, sort(unique(value), method = "radix"))
      piece <- new_piece(expr, value, data, env)
      if (piece$varies) {
        found$columns[piece$keys] <<- columns_of(value)
      } else {
        found$constants[piece$keys] <<- list(value)
      }
      found$pieces[[label]] <<- piece
    }
    found$pieces[[label]]$stand_in
  }
  translate <- function(expr, is_term = FALSE) {
    if (is.name(expr)) {
      name <- as.character(expr)
      is_data <- name %in% matrices || !(name %in% plain || is.function(get0(name, env)) || !exists(name, env))
      if (is_data && !(name %in% vocabulary()$values && is_standard(name, env))) add_piece(expr, is_term) else expr
    } else if (is.call(expr)) {
      if (!is_known_call(expr, env)) return(add_piece(expr, is_term))
      joins_terms <- is_term && is_call_to(expr, TERM_OPERATORS)
      change_arguments(expr, function(argument) translate(argument, joins_terms))
    } else if (is.null(expr) || (length(expr) == 1 && identical(str2lang(code_of(expr)), expr))) {
      expr
    } else {
      add_piece(expr, is_term)  # This is a value that bquote() put in, or a number whose text would lose digits.
    }
  }

  # As in R, `.` leaves out whatever the response uses. Python cannot see into a piece, so those columns are hidden.
  response <- intersect(all.vars(formula[[2]]), names(data))
  left <- translate(formula[[2]])
  found$hidden <- union(matrices, setdiff(response, all.vars(left)))
  for (name in setdiff(found$hidden, matrices)) found$columns[[name]] <- data[[name]]
  right <- formula[[3]]
  if (length(others <- setdiff(matrices, response))) {
    dot <- Reduce(function(sum, name) call("+", sum, as.name(name)), others, quote(.))
    right <- do.call(substitute, list(right, list(. = call("(", dot))))
  }
  right <- translate(right, TRUE)
  c(found, text = code_of(call("~", left, right)))
}

compute <- function(expr, data, env) {
  tryCatch(eval(expr, data, env), error = function(error) {
    refuse(code_of(expr), " could not be computed: ", conditionMessage(error))
  })
}

columns_of <- function(value) {
  if (NCOL(value) > 1) lapply(seq_len(ncol(value)), function(at) unclass(value)[, at]) else list(value)
}

new_piece <- function(expr, value, data, env) {
  label <- code_of(expr)
  if (!is.language(expr) && !identical(eval(str2lang(label), baseenv()), expr)) {
    label <- deparse1(expr, control = c("digits17", "showAttributes"))
  }
  if (!(is.null(value) || is.atomic(value) || inherits(value, "POSIXlt"))) {
    refuse(label, " is a ", class(value)[1], ", but a formula needs a vector or a matrix there.")
  }
  has_rows <- function(x) !is.function(x) && NROW(x) == nrow(data)
  varies <- has_rows(value)
  keys <- if (varies && NCOL(value) > 1) {
    sprintf("%s[, %d]", label, seq_len(ncol(value)))
  } else {
    if (is.name(expr)) as.character(expr) else label
  }
  while (any(keys %in% names(data))) keys <- paste0(keys, " ")
  symbols <- lapply(keys, as.name)
  list(
    label = label,
    expr = expr,
    keys = keys,
    suffixes = colnames(value),
    varies = varies,
    stand_in = if (length(keys) > 1) as.call(c(quote(cbind), symbols)) else symbols[[1]],
    # New rows must bring these. Finding the fitted rows' values in their place would give wrong predictions.
    inputs = Filter(function(name) name %in% names(data) || has_rows(get0(name, env)), free_names(expr, FALSE)),
    # This is how a package's basis keeps its knots for new rows. Some methods fail on a wrapper that they cannot see.
    for_new_rows = if (!is.call(expr)) expr else tryCatch(stats::makepredictcall(value, expr), error = function(e) expr)
  )
}

# An option that names terms, such as force_in = ~ a + f(x) or "f(x)", in the spelling that Python got.
with_stand_ins <- function(value, pieces) {
  swap <- function(expr) {
    piece <- pieces[[code_of(expr)]]
    if (!is.null(piece)) piece$stand_in else if (is.call(expr)) change_arguments(expr, swap) else expr
  }
  swap_text <- function(text) {
    expr <- tryCatch(str2lang(text), error = function(error) NULL)
    if (identical(swapped <- swap(expr), expr)) text else code_of(swapped)
  }
  if (inherits(value, "formula")) {
    if (length(value) != 2) refuse("To name terms, use a formula with no left side, such as ~ a + b.")
    return(code_of(swap(value[[2]])))
  }
  if (is.list(value)) {
    value[] <- lapply(value, with_stand_ins, pieces)
  } else if (is.character(value) && length(pieces)) {
    value[] <- vapply(value, swap_text, "")
  }
  if (is.null(names(value))) return(value)
  if (is.character(value)) value <- as.list(value)  # only_with = c(b = "a")
  stats::setNames(value, vapply(names(value), swap_text, ""))
}
