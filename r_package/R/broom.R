# broom's verbs. They are registered when broom or generics is loaded, so the package needs neither.

as_tidy <- function(frame) if (requireNamespace("tibble", quietly = TRUE)) tibble::as_tibble(frame) else frame

tidy.gp_result <- function(x, conf.int = FALSE, conf.level = 0.95, ...) {
  own <- list(...)[intersect(...names(), "conditional")]  # Table makers pass options that are meant for other models.
  as_tidy(do.call(call_method, c(list(x, "tidy", conf_int = conf.int, alpha = alpha_of(conf.level)), own)))
}

glance.gp_result <- function(x, ...) as_tidy(call_method(x, "glance"))

augment.gp_result <- function(x, data = NULL, newdata = NULL, interval = "none", conf.level = 0.95, ...) {
  predicted <- function(rows) {
    found <- as.matrix(predict(x, rows, interval, conf.level, ...))
    stats::setNames(as.data.frame(unname(found)), c(".fitted", ".lower", ".upper")[seq_len(ncol(found))])
  }
  if (!is.null(newdata)) return(beside(as_frame(newdata, "newdata"), predicted(newdata)))
  found <- unpack(ask("augment", held(checked(x, c("gp_selection", "gp_fit")))))
  own <- model_of(x)$data
  data <- if (is.null(data)) fitted_columns(model_of(x), all.vars(formula(x))) else as_frame(data, "data")
  if (nrow(data) != nrow(own)) {
    refuse("`data` must be the ", nrow(own), " rows that gp_select() was given. For other rows, use `newdata`.")
  }
  if (length(found$rows) < nrow(data)) data <- as.data.frame(data)[found$rows, , drop = FALSE]
  beside(data, c(if (!identical(interval, "none")) predicted(NULL), found$added))
}

beside <- function(data, added) {
  labels <- if (.row_names_info(data) > 0) list(.rownames = rownames(data))
  columns <- c(labels, as.list(data))
  columns[names(added)] <- added
  as_tidy(structure(columns, row.names = .set_row_names(nrow(data)), class = "data.frame"))
}
