# The value of an expression in R, in a form that Python can compare.

value_of <- function(text, data, functions) {
  tryCatch(suppressWarnings(described(eval(str2lang(text), data, functions))), error = function(e) list(kind = "error"))
}

described <- function(value) {
  unit <- if (inherits(value, "Date")) "days" else if (inherits(value, "POSIXct")) "secs" else
    if (inherits(value, "difftime")) units(value)
  kind <- if (is.ordered(value)) "ordered" else if (is.factor(value)) "factor" else if (is.character(value)) "text" else
    if (is.logical(value) && NCOL(value) == 1) "logical" else "number"
  is_text <- is.factor(value) || is.character(value)
  list(
    kind = kind, unit = c(unit, "")[1], levels = as.character(levels(value)), missing = as.vector(is.na(value)),
    values = if (is_text) as.character(value) else as.numeric(unclass(value))
  )
}

# R with the differences that "Coming from R" lists. `differs` records the row of that table that was needed.
listed <- new.env(parent = globalenv())
needed <- character()
differs <- function(topic, value) {
  needed <<- union(needed, topic)
  value
}
original <- function(name) get(name, globalenv())
is_moment <- function(x) inherits(x, c("Date", "POSIXct"))
is_temporal <- function(x) is_moment(x) || inherits(x, "difftime")
as_number <- function(x) if (is_temporal(x) || is.logical(x)) differs("A date, a duration or a logical as a number", as.numeric(x)) else x

# `change` takes R's function and the call's arguments.
amend <- function(names, change) for (name in names) local({
  inner <- get(name, listed)
  assign(name, function(...) change(inner, ...), listed)
})
listed$`::` <- function(package, name) get(as.character(substitute(name)), listed)

for (name in c("mean", "median", "sd", "var", "quantile")) local({
  inner <- original(name)
  formals <- switch(name, mean = mean.default, quantile = stats:::quantile.default, inner)
  assign(name, envir = listed, function(x, ...) {
    is_given <- "na.rm" %in% names(match.call(formals, as.call(list(inner, x, ...))))
    if (!is_given && anyNA(x)) differs("`poly(x, 2)` or `mean(x)` with NA", inner(x, ..., na.rm = TRUE)) else inner(x, ...)
  })
})
amend(c("min", "max", "sum"), function(inner, ..., na.rm = NULL) {
  if (is.null(na.rm) && anyNA(list(...), TRUE)) differs("`poly(x, 2)` or `mean(x)` with NA", inner(..., na.rm = TRUE))
  else inner(..., na.rm = isTRUE(as.logical(na.rm)))
})
amend("poly", function(inner, x, ...) {
  if (!anyNA(x)) return(inner(as.vector(x), ...))
  basis <- inner(x[!is.na(x)], ...)
  differs("`poly(x, 2)` or `mean(x)` with NA", basis[match(seq_along(x), which(!is.na(x))), , drop = FALSE])
})
amend(c("poly", "bs", "ns"), function(inner, x, ...) {
  if (!any(is.infinite(x))) return(inner(x, ...))
  basis <- inner(replace(x, is.infinite(x), NA), ...)
  basis[is.infinite(x), ] <- differs("An infinite value in `scale` or a basis", Inf)
  basis
})
amend("scale", function(inner, x, ...) {
  if (!any(is.infinite(x))) return(inner(x, ...))
  scaled <- inner(replace(x, is.infinite(x), NA), ...)
  differs("An infinite value in `scale` or a basis", replace(scaled, is.infinite(x), x[is.infinite(x)]))
})
amend(c("quantile"), function(inner, x, ...) {
  if (!inherits(x, "Date")) return(inner(x, ...))
  .Date(inner(as_number(x), ...))
})
amend("median", function(inner, x, ...) inner(if (is.logical(x)) as_number(x) else x, ...))
amend(
  c("exp", "expm1", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh",
    "asinh", "acosh", "atanh", "log", "plogis", "qlogis", "poly", "bs", "ns", "cut", "scale", "%*%"),
  function(inner, ...) do.call(inner, lapply(list(...), function(x) if (length(x) > 1 && !is.matrix(x)) as_number(x) else x))
)
amend("relevel", function(inner, x, ...) {
  if (!is.factor(x)) x <- differs("`relevel` or `C` on text, numbers or an ordered factor", as.factor(x))
  if (is.ordered(x))
    x <- differs("`relevel` or `C` on text, numbers or an ordered factor", factor(x, levels(x), ordered = FALSE))
  inner(x, ...)
})
amend("C", function(inner, x, ...) {
  if (!is.factor(x)) x <- differs("`relevel` or `C` on text, numbers or an ordered factor", as.factor(x))
  if (nlevels(x) < 2) differs("`scale` or `C` of a constant", x) else inner(x, ...)
})
amend("var", function(inner, x, ...) if (is.matrix(x)) differs("A matrix of one column", drop(inner(x, ...))) else inner(x, ...))
amend(c("==", "!="), function(inner, a, b) {
  if (is.factor(a) && is.factor(b) && !setequal(levels(a), levels(b)))
    differs("`f == g` with different levels", inner(as.character(a), as.character(b)))
  else inner(a, b)
})
amend(c("-", "==", "!=", "<", ">", "<=", ">=", "difftime"), function(inner, a, b, ...) {
  if (missing(b)) return(inner(a))
  zone <- c(attr(a, "tzone"), attr(b, "tzone"), "UTC")[1]
  in_zone <- function(x) if (is.character(x) && zone != "UTC") differs("A time compared with text", as.POSIXct(x, zone)) else x
  a <- in_zone(a)
  b <- in_zone(b)
  if (is_moment(a) && is_moment(b) && inherits(a, "Date") != inherits(b, "Date"))
    differs("A date less a time, or compared with one", inner(as.POSIXct(a), as.POSIXct(b), ...))
  else inner(a, b, ...)
})
amend("/", function(inner, a, b) {
  if (!inherits(a, "difftime") || !inherits(b, "difftime")) return(inner(a, b))
  differs("A duration divided by another", as.numeric(a, units = units(b)) / as.numeric(b))
})
amend("scale", function(inner, x, ...) {
  scaled <- inner(x, ...)
  is_constant <- attr(scaled, "scaled:scale") == 0
  if (any(is_constant)) scaled[, is_constant] <- differs("`scale` or `C` of a constant", 0 * as.matrix(x)[, is_constant])
  scaled
})

listed$I <- function(x) differs("`I()` inside another call", x)
amend(c("-", "*", "/", "%%", "%/%"), function(inner, ...) {
  do.call(inner, lapply(list(...), function(x) if (is.integer(x) && !is.factor(x)) differs("Integers", x + 0) else x))
})

# Every number is a double, and NaN is NA.
amend(
  c("+", "-", "*", "/", "^", "%%", "%/%", "%*%", ":", "sqrt", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos",
    "acosh", "atanh", "qlogis", "plogis", "mean", "median", "quantile", "sd", "var", "sum", "scale", "as.integer", "round"),
  function(inner, ...) {
    arguments <- list(...)
    is_whole <- vapply(arguments, function(x) !is.factor(x) && (is.integer(x) || is.logical(x)), NA)
    if (is.primitive(inner) && length(arguments) == 2 && all(is_whole))
      arguments <- differs("Integers", lapply(arguments, function(x) x + 0))
    value <- do.call(inner, arguments)
    if (is.double(value) && any(is.nan(value))) value[is.nan(value)] <- differs("NaN", NA)
    value
  }
)

with_differences <- function(text, data) {
  needed <<- character()
  c(value_of(text, data, listed), list(needed = needed))
}
