# The chosen model as MASS::rlm fits it, for the packages that take an rlm object.

RLM_ACCURACY <- 1e-10  # rlm's default, 1e-4, stops well short of the fit.
RLM_AGREEMENT <- 1e-6  # This is in residual scales, and far above either side's error of convergence.

as_rlm <- function(x) {
  checked(x, c("gp_selection", "gp_fit"))
  if (!requireNamespace("MASS", quietly = TRUE)) refuse('as_rlm() needs MASS: install.packages("MASS").')
  recipe <- unpack(ask("rlm_recipe", held(x)))
  model <- model_of(x)
  psi <- call("::", quote(MASS), as.name(paste0("psi.", recipe$psi)))

  # The call refers to the rows and the weights by name, so that it prints briefly and update() can run it.
  env <- list2env(list(kept_rows = recipe$rows, row_weights = recipe$weights), parent = model$env)
  formula <- stats::as.formula(member(x, "formula"), env)
  for (name in intersect(c("bs", "ns"), all.names(formula))) {
    if (!exists(name, env, mode = "function")) env[[name]] <- getExportedValue("splines", name)
  }
  rows <- c(
    if (length(recipe$rows) < nrow(model$data)) list(subset = quote(kept_rows)),
    if (!is.null(recipe$weights)) list(weights = quote(row_weights))
  )
  settings <- c(list(psi = psi), recipe$constants, list(maxit = 1000, acc = RLM_ACCURACY))

  fit <- tryCatch(
    {
      frame <- rlm_frame(formula, model$data, rows)
      contrasts <- treatment_contrasts(frame)
      # With our robust weights as its first, rlm starts at our fit, which matters for a loss with several minima.
      rlm_on(frame, c(settings, list(contrasts = contrasts, w = recipe$start)))
    },
    error = function(error) {
      refuse("MASS::rlm cannot fit this model (", conditionMessage(error), "). Use the result's own methods.")
    }
  )
  differs <- function(a, b) any(abs(a - b) > RLM_AGREEMENT * recipe$scale + 1e-10 * abs(b))
  if (length(fit$fitted.values) != length(recipe$fitted) || differs(fit$fitted.values, recipe$fitted)) {
    refuse(
      "MASS::rlm does not reach this fit, as R reads its formula or its missing values in another way. ",
      "Use the result's own methods."
    )
  }
  if (!isTRUE(all.equal(sort(unname(coef(fit))), sort(unname(coef(x))), tolerance = 1e-5))) {
    caution("The rlm object has the same fit but other coefficients, as R codes or scales a term in another way.")
  }
  fit$call <- as.call(c(
    quote(MASS::rlm), list(formula = formula), as.list(model$call)[names(model$call) == "data"], rows, settings,
    if (length(contrasts)) list(contrasts = contrasts)
  ))
  fit
}

# rlm would keep the levels that only dropped rows have, and then fail. model.frame() returns a model frame as it is.
rlm_on <- function(frame, arguments) {
  fitter <- utils::getS3method("rlm", "formula", envir = asNamespace("MASS"))
  # rlm looks for a column such as `a b` under its name with the backticks, so it gets a stand-in by that name.
  padded <- frame
  padded[setdiff(as.character(attr(attr(frame, "terms"), "variables"))[-1], names(frame))] <- 0
  fit <- eval(as.call(c(list(fitter, quote(padded)), arguments)))
  fit$model <- frame
  fit
}

rlm_frame <- function(formula, data, rows) {
  collation <- Sys.getlocale("LC_COLLATE")
  on.exit(Sys.setlocale("LC_COLLATE", collation))
  Sys.setlocale("LC_COLLATE", "C")  # Text's levels are in the order of its code points.
  terms <- stats::terms(formula)
  # poly() stops at a missing value, so its basis is learnt from the rows that have its columns.
  learnt <- lapply(as.list(attr(terms, "variables"))[-1], function(variable) {
    columns <- data[intersect(all.vars(variable), names(data))]
    if (is_call_to(variable, "poly")) columns <- stats::na.omit(columns)
    stats::makepredictcall(eval(variable, columns, environment(formula)), variable)
  })
  attr(terms, "predvars") <- as.call(c(quote(list), learnt))
  frame <- eval(as.call(c(
    list(stats::model.frame, quote(terms), quote(data), na.action = stats::na.fail, drop.unused.levels = TRUE), rows
  )))
  for (at in which(vapply(frame, is.character, NA))) frame[[at]] <- factor(frame[[at]])
  frame
}

# Where R would code a factor in another way, as it does an ordered one.
treatment_contrasts <- function(frame) {
  default <- getOption("contrasts")[[1]]
  variables <- as.list(attr(attr(frame, "terms"), "variables"))[-1]
  is_other <- vapply(seq_along(variables), function(at) {
    column <- frame[[at]]
    at > 1 && (is.factor(column) || is.logical(column)) && !is_call_to(variables[[at]], "C") &&
      (is.ordered(column) || !is.null(attr(column, "contrasts")) || default != "contr.treatment")
  }, NA)
  if (any(is_other)) lapply(frame[which(is_other)], function(column) "contr.treatment")
}
