gp_select <- function(formula, data, ..., weights = NULL, cluster = NULL) {
  formula <- as_model_formula(formula, parent.frame())
  env <- environment(formula)
  for (name in intersect(...names(), c("subset", "na.action", "contrasts", "context"))) {
    refuse("gp_select() has no `", name, "`. ", switch(name,
      subset = "Pass subset(data, ...) as the data.",
      na.action = 'Use missing = "drop", "raise" or "fill".',
      contrasts = "Write them in the formula, as in C(f, sum).",
      context = "Names are found where the formula was written."
    ))
  }
  data <- if (missing(data)) list2DF(nrow = NROW(compute(formula[[2]], NULL, env))) else as_frame(data, "data")
  options <- list(...)
  if (length(options) > sum(nzchar(names(options)))) refuse("Every option needs its name, as in max_terms = 3.")

  read <- read_formula(formula, data)
  options <- lapply(options, with_stand_ins, read$pieces)
  # An argument that came through another function's dots was not written in the calling frame.
  written <- names(sys.call())
  caller <- parent.frame()
  home_of <- function(option) if (option %in% written) caller else env
  by_row <- list(
    weights = by_row_option(substitute(weights), weights, data, home_of("weights"), read$hidden),
    cluster = by_row_option(substitute(cluster), cluster, data, home_of("cluster"), read$hidden)
  )
  is_name <- vapply(by_row, function(x) is.character(x) && length(x) == 1, NA)
  packed <- ask(
    "select",
    as_utf8(read$text),
    pack_frame(as.list(data)[!names(data) %in% read$hidden], data),
    pack_pieces(read$pieces),
    list(columns = lapply(read$columns, pack_vector), constants = lapply(read$constants, pack_constant)),
    c(options, by_row[is_name]),
    lapply(Filter(Negate(is.null), by_row[!is_name]), pack_vector)
  )

  used <- c(packed[["columns"]], unlist(lapply(read$pieces, `[[`, "inputs")))
  outside <- unlist(lapply(read$pieces, function(piece) free_names(piece$for_new_rows)))
  outside <- Filter(function(name) !name %in% names(data) || is.function(get0(name, env)), unique(outside))
  unpack(packed, list(
    call = match.call(),
    pieces = read$pieces,
    penalty = if (is.function(options[["penalty"]])) self_contained(options[["penalty"]]),
    env = snapshot(outside, env),
    data = structure(as.list(data)[names(data) %in% used], row.names = .row_names_info(data, 0L), class = "data.frame")
  ))
}

as_model_formula <- function(formula, env) {
  if (is.character(formula) || is_call_to(formula, "~")) {
    formula <- tryCatch(stats::as.formula(formula, env), error = function(error) {
      refuse("That text is not a formula: ", conditionMessage(error))
    })
  }
  if (!inherits(formula, "formula") || length(formula) != 3) {
    refuse("The first argument must be a formula with a response, such as y ~ x1 + x2. In a pipe, write data = _.")
  }
  if (is.null(environment(formula))) environment(formula) <- env
  formula
}

# `weights = w`, `1 / w`, `d$w`, `"w"` or `~w`, as the name of a column if it is one, and otherwise as the values.
# `promise` is forced only when the expression needs no column, so that it is found wherever it was written.
by_row_option <- function(expr, promise, data, env, hidden = NULL) {
  value <- if (!is_call_to(expr, "~") && any(free_names(expr, FALSE) %in% names(data))) {
    compute(expr, data, env)
  } else {
    tryCatch(promise, error = function(error) {
      refuse(code_of(expr), " could not be computed: ", conditionMessage(error))
    })
  }
  option <- as.character(substitute(promise))
  one_column <- function() refuse("`", option, "` takes one column. To combine several groups, use interaction(a, b).")
  if (inherits(value, "formula")) {
    expr <- value[[length(value)]]
    if (option == "cluster" && is_call_to(expr, c("+", ":", "*"))) one_column()
    value <- compute(expr, data, environment(value))
  }
  if (NCOL(value) > 1) one_column()
  if (is.data.frame(value)) value <- value[[1]]
  if (!(is.null(value) || is.atomic(value))) {
    refuse("`", option, "` must be a column, but ", code_of(expr), " is a ", class(value)[1], ".")
  }
  if (is.character(value) && length(value) == 1 && value %in% hidden) return(data[[value]])
  mentioned <- c(all.vars(expr), if (is.call(expr)) unlist(Filter(is.character, as.list(expr))))
  for (name in setdiff(intersect(mentioned, names(data)), hidden)) {
    if (identical(data[[name]], value)) return(name)
  }
  value
}

pack_pieces <- function(pieces) {
  lapply(unname(pieces), function(piece) {
    list(label = as_utf8(piece$label), keys = texts(piece$keys), suffixes = texts(piece$suffixes))
  })
}

pack_constant <- function(value) if (!is.null(value)) pack_vector(value)

gp_bootstrap <- function(x, ..., seed = sample.int(.Machine$integer.max, 1)) {
  call_method(checked(x, "gp_selection"), "bootstrap", ..., seed = seed)
}

gp_average <- function(x, ...) call_method(checked(x, "gp_selection"), "average", ...)

gp_by_size <- function(x, ...) call_method(checked(x, "gp_selection"), "by_size", ...)

gp_table <- function(..., names = NULL, labels = NULL, conf.int = FALSE, conf.level = 0.95) {
  given <- list(...)
  is_result <- vapply(given, inherits, NA, c("gp_selection", "gp_fit", "gp_average"))
  options <- split_arguments(given[!is_result])
  if (length(options$positional)) refuse("gp_table() takes selections, fits and averages, and options by name.")
  headings <- base::names(given)[is_result]
  if (is.null(names) && length(headings) && all(nzchar(headings))) names <- headings
  options <- c(options$named, list(names = names, conf_int = conf.int, alpha = alpha_of(conf.level)))
  unpack(ask("table", lapply(unname(given[is_result]), held), as.list(labels), options))
}

checked <- function(x, classes) {
  if (!inherits(x, classes)) refuse("`x` must be a result of gp_select(), not an object of class ", class(x)[1], ".")
  x
}
