# saveRDS does not save the workspace, so a result keeps its own copy of the functions and variables that its formula
# uses, and of whatever those functions use in turn. Changing them later therefore does not change its predictions.

# The names that code reads from outside itself.
free_names <- function(expr, with_functions = TRUE) {
  assigned <- character()
  walk <- function(expr) {
    if (is.name(expr)) return(setdiff(as.character(expr), assigned))
    if (!is.call(expr) || is_call_to(expr, c("::", ":::"))) return(character())
    parts <- as.list(expr)
    if (is_call_to(expr, "function")) {
      inner <- as.call(c(quote(`{`), as.list(expr[[2]]), list(expr[[3]])))
      return(setdiff(free_names(inner, with_functions), c(names(expr[[2]]), assigned)))
    }
    if (is_call_to(expr, c("<-", "=", "for")) && is.name(expr[[2]])) {
      before <- walk(expr[[3]])
      assigned <<- c(assigned, as.character(expr[[2]]))
      return(c(before, unlist(lapply(parts[-(1:3)], walk))))
    }
    if (is_call_to(expr, c("$", "@"))) parts <- parts[1:2]
    unlist(lapply(if (is.name(expr[[1]]) && !with_functions) parts[-1] else parts, walk))
  }
  setdiff(as.character(walk(expr)), c("", "..."))
}

# An environment with the values that `env` has for these names. `homes` pairs each environment with its copy.
snapshot <- function(names, env, homes = new.env()) {
  home <- homes[[address <- format.default(env)]]
  if (is.null(home)) home <- homes[[address]] <- new.env(parent = topenv(env))
  for (name in names) {
    if (exists(name, home, inherits = FALSE)) next
    value <- tryCatch(get0(name, env), error = function(error) NULL)  # An argument that was not given has no value.
    if (is.null(value) || identical(value, get0(name, baseenv()))) next
    home[[name]] <- value  # It is set early, so that a function that calls itself is copied once.
    home[[name]] <- self_contained(value, homes)
  }
  home
}

self_contained <- function(value, homes = new.env()) {
  if (is.list(value) && !is.object(value)) {
    return(rapply(value, self_contained, "function", how = "replace", homes = homes))
  }
  is_users <- typeof(value) == "closure" && !isNamespace(environment(value))
  if (!is_users || exists("...", environment(value), inherits = FALSE)) return(value)
  uses <- free_names(call("function", formals(value), body(value)))
  environment(value) <- snapshot(uses, environment(value), homes)
  value
}
