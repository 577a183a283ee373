# Values on their way to Python and back. The other half is gpformula/interfaces/r_values.py.
# reticulate copies a vector item by item, but shares an array's memory, so numbers travel as arrays.

# Text that was read in the wrong encoding keeps its odd bytes as <e9> and the like, since Python cannot hold them.
as_utf8 <- function(x) {
  x <- enc2utf8(as.character(x))
  is_broken <- !validUTF8(x)
  x[is_broken] <- iconv(x[is_broken], "UTF-8", "UTF-8", sub = "byte")
  x
}

texts <- function(x) as.list(as_utf8(x))

pack_vector <- function(x) {
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  packed <- function(kind, values, ...) {
    list(kind = kind, values = array(as.double(values), if (NCOL(values) > 1) dim(values) else length(values)), ...)
  }
  if (is.factor(x)) {
    levels <- make.unique(ifelse(is.na(levels(x)), "NA", levels(x)))
    packed("factor", unclass(x), levels = texts(levels), ordered = is.ordered(x))
  } else if (is.character(x)) {
    levels <- unique(x[!is.na(x)])
    packed("text", match(x, levels), levels = texts(levels))
  } else if (inherits(x, "Date")) {
    packed("time", unclass(x) * 86400)
  } else if (inherits(x, "POSIXct")) {
    packed("time", unclass(x), zone = zone_of(x))
  } else if (inherits(x, "difftime")) {
    packed("duration", as.double(x, units = "secs"))
  } else if (is.logical(x)) {
    packed(if (NCOL(x) > 1) "number" else "logical", x)
  } else if (is.double(x) || is.integer(x)) {
    packed("number", x)
  } else {
    packed("other", numeric(NROW(x)))
  }
}

# A time without a zone of its own is in the session's.
zone_of <- function(x) {
  zone <- c(attr(x, "tzone"), "")[1]
  if (!nzchar(zone)) zone <- suppressWarnings(Sys.timezone())
  if (is.null(session$zones)) session$zones <- OlsonNames()
  if (zone %in% session$zones) zone else "UTC"
}

# `columns` is a named list, and `rows` is the frame whose rows they have.
pack_frame <- function(columns, rows) {
  n <- nrow(rows)
  is_plain <- vapply(columns, function(x) is.numeric(x) && !is.object(x), NA) & lengths(columns) == n
  numbers <- as.double(unlist(columns[is_plain], use.names = FALSE))
  dim(numbers) <- c(n, sum(is_plain))
  labels <- if (.row_names_info(rows) > 0) attr(rows, "row.names")
  list(
    n = n,
    rows = if (is.character(labels)) texts(labels) else if (!is.null(labels)) array(labels),
    names = texts(names(columns)),
    is_plain = array(is_plain),
    numbers = numbers,
    others = lapply(unname(columns[!is_plain]), function(x) pack_vector(if (NCOL(x) > 1) vector("list", n) else x))
  )
}

# `model` is what R keeps of the selection, which every result that comes of it shares.
unpack <- function(packed, model = NULL) {
  if (is.null(packed)) return(NULL)
  values <- packed[["values"]]
  value <- switch(packed[["kind"]],
    result = return(new_result(packed, model)),
    summary = return(structure(packed[names(packed) != "kind"], class = "gp_summary")),
    single = values,
    vector = as.vector(values),
    text = as.character(values),
    list = ,
    frame = lapply(values, unpack)
  )
  if (!is.null(packed[["names"]])) names(value) <- unpack(packed[["names"]])
  if (packed[["kind"]] != "frame") return(value)
  rows <- unpack(packed[["rows"]])
  if (is.null(rows)) rows <- .set_row_names(if (length(value)) length(value[[1]]) else 0L)
  structure(value, row.names = rows, class = "data.frame")
}

as_frame <- function(data, argument) {
  if (is.data.frame(data)) return(data)
  if (!(is.list(data) || is.matrix(data))) {
    refuse("`", argument, "` must be a data frame, not an object of class ", class(data)[1], ".")
  }
  tryCatch(
    if (is.matrix(data)) as.data.frame(data) else list2DF(data),
    error = function(error) refuse("The columns of `", argument, "` do not make a table. Give each the same length.")
  )
}
