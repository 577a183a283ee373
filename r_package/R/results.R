# A result holds Python's object while the session lasts, and that object's pickle for the sessions after.

PRINT_DPI <- 300  # Journals ask for this, and a PDF device reports only 72.

new_result <- function(packed, model) {
  live <- new.env(parent = topenv())  # Through this parent, readRDS loads the package and so its methods.
  live$held <- packed[["held"]]
  structure(
    list(live = live, saved = packed[["saved"]], model = model),
    class = c(paste0("gp_", tolower(packed[["class"]])), "gp_result")
  )
}

model_of <- function(x) .subset2(x, "model")

held <- function(x) {
  live <- .subset2(x, "live")
  if (is.null(session$run) || reticulate::py_is_null_xptr(live$held)) {
    live$held <- ask("restore", .subset2(x, "saved"), pack_pieces(model_of(x)$pieces), model_of(x)$penalty)
  }
  live$held
}

member <- function(x, name) {
  packed <- ask("get", held(x), name)
  if (packed[["kind"]] == "method") function(...) call_method(x, name, ...) else unpack(packed, model_of(x))
}

call_method <- function(.x, .name, ...) {
  given <- split_arguments(lapply(list(...), with_stand_ins, model_of(.x)$pieces))
  unpack(ask("call", held(.x), .name, given$positional, given$named), model_of(.x))
}

split_arguments <- function(arguments) {
  is_named <- seq_along(arguments) %in% which(nzchar(names(arguments)))
  list(positional = unname(arguments[!is_named]), named = arguments[is_named])
}

`$.gp_result` <- function(x, name) if (name == "call") model_of(x)$call else member(x, name)

.DollarNames.gp_result <- function(x, pattern = "") grep(pattern, ask("members", held(x)), value = TRUE)

getCall.gp_selection <- function(x, ...) model_of(x)$call

print.gp_result <- function(x, ...) {
  print(unpack(ask("show", held(x))))
  invisible(x)
}

summary.gp_result <- function(object, ...) call_method(object, "summary")

format.gp_summary <- function(x, ...) strsplit(x$text, "\n", fixed = TRUE)[[1]]

print.gp_summary <- function(x, ...) {
  writeLines(format(x))
  invisible(x)
}

toLatex.gp_summary <- function(object, ...) structure(strsplit(object$latex, "\n", fixed = TRUE)[[1]], class = "Latex")

coef.gp_result <- function(object, ...) member(object, "params")

vcov.gp_result <- function(object, ...) as.matrix(call_method(object, "cov_params"))

fitted.gp_result <- function(object, ...) member(object, "fittedvalues")

residuals.gp_result <- function(object, ...) member(object, "resid")

nobs.gp_result <- function(object, ...) member(object, "nobs")

df.residual.gp_result <- function(object, ...) member(object, "df_resid")

sigma.gp_result <- function(object, ...) member(object, "scale")

anova.gp_result <- function(object, ...) {
  if (...length()) refuse("anova() tests the terms of one fit. To compare models, see x$table.")
  call_method(object, "anova")
}

# The formula finds the user's functions as they were when it was fitted, and anything else where it is used.
formula.gp_result <- function(x, ...) {
  kept <- as.list(model_of(x)$env, all.names = TRUE)
  stats::as.formula(member(x, "formula"), if (length(kept)) list2env(kept, parent = parent.frame()) else parent.frame())
}

alpha_of <- function(level) {
  if (!(is.numeric(level) && length(level) == 1 && isTRUE(level > 0 && level < 1))) {
    refuse("The level must be a number between 0 and 1, such as 0.95.")
  }
  1 - level
}

confint.gp_result <- function(object, parm, level = 0.95, ...) {
  alpha <- alpha_of(level)
  limits <- as.matrix(call_method(object, "conf_int", alpha = alpha))
  colnames(limits) <- paste(format(100 * c(alpha / 2, 1 - alpha / 2), trim = TRUE, scientific = FALSE, digits = 3), "%")
  if (missing(parm)) return(limits)
  if (is.character(parm) && length(absent <- setdiff(parm, rownames(limits)))) {
    refuse("The model has no coefficient '", absent[1], "'.")
  }
  limits[parm, , drop = FALSE]
}

predict.gp_result <- function(object, newdata = NULL, interval = c("none", "confidence", "prediction"), level = 0.95,
                              weights = NULL, type = "response", ...) {
  interval <- tryCatch(match.arg(interval), error = function(error) {
    refuse('`interval` must be "none", "confidence" or "prediction".')
  })
  if (!identical(type, "response")) refuse('Only type = "response" is offered.')
  model <- model_of(object)
  options <- c(list(...), if (interval != "none") list(interval = interval, alpha = alpha_of(level)))
  new <- NULL
  if (!is.null(newdata)) {
    newdata <- as_frame(newdata, "newdata")
    needed <- if (length(model$pieces)) ask("needs", held(object))
    new <- pack_frame(columns_for_new_rows(model, newdata, needed), newdata)
  }
  weights <- by_row_option(substitute(weights), weights, newdata, parent.frame())
  if (length(weights) == 1) options$weights <- weights
  by_row <- if (length(weights) > 1) list(weights = pack_vector(weights)) else list()
  found <- unpack(ask("predict", held(object), new, options, by_row))
  found[is.na(found)] <- NA  # Python has only NaN.
  if (is.data.frame(found)) as.matrix(found, rownames.force = TRUE) else found
}

plot.gp_result <- function(x, ..., file = NULL, width = 6.4, height = 4.2) {
  given <- split_arguments(list(...))
  draw <- function(inches, dpi) ask("plot", held(x), given$positional, given$named, inches, dpi, file)
  if (!is.null(file)) {
    file <- path.expand(file)
    draw(c(width, height), PRINT_DPI)
    return(invisible(x))
  }
  before <- graphics::par(mar = rep(0, 4))
  on.exit(graphics::par(before))
  graphics::plot.new()
  device_dpi <- grDevices::dev.size("px")[1] / grDevices::dev.size("in")[1]
  image <- draw(graphics::par("fin"), max(device_dpi, PRINT_DPI))
  pixels <- structure(as.vector(image$pixels), dim = image$size, class = "nativeRaster", channels = 4L)
  graphics::plot.window(0:1, 0:1, xaxs = "i", yaxs = "i")
  graphics::rasterImage(pixels, 0, 0, 1, 1)
  invisible(x)
}
