# Finding or making the Python side, and calling it. Its half is gpformula/interfaces/r_bridge.py.

PROTOCOL <- 1L
session <- new.env(parent = emptyenv())

refuse <- function(..., class = NULL) {
  stop(errorCondition(paste0(...), class = c(class, "gpformula_error")))
}

caution <- function(...) {
  warning(warningCondition(paste0(...), class = "gpformula_warning"))
}

# One crossing of the bridge.
ask <- function(action, ...) {
  if (is.null(session$run)) start_python()
  answer <- session$run(action, list(...))
  for (message in answer[["warnings"]]) caution(message)
  if (!is.null(answer[["error"]])) refuse(answer[["error"]])
  answer[["value"]]
}

# The functions and values that Python's formulas know.
vocabulary <- function() {
  if (is.null(session$run)) start_python()
  session$vocabulary
}

start_python <- function() {
  if (!reticulate::py_available() && !has_chosen_python()) use_own_python()
  reticulate::py_config()
  # Python looks in the working directory first, and in a clone it would take that source for the installed one.
  before <- setwd(tempdir())
  on.exit(setwd(before))
  bridge <- tryCatch(reticulate::import("gpformula.interfaces.r_bridge"), error = function(error) {
    refuse_python(sprintf("cannot load gpformula (%s)", sub("\n.*", "", conditionMessage(error))))
  })
  known <- bridge$run("vocabulary", list())[["value"]]
  if (!identical(known$protocol, PROTOCOL)) refuse_python("has another release of gpformula")
  session$vocabulary <- known
  session$run <- bridge$run
}

refuse_python <- function(problem) {
  refuse(
    "This session's Python ", problem, ".\nEither restart R without choosing a Python, and call gp_select() before ",
    "anything else starts one; or install gpformula there:\n  ",
    shQuote(reticulate::py_exe()), " -m pip install ", shQuote(python_source()),
    class = "gpformula_setup_error"
  )
}

# Whether the user named a Python, or works in an environment that has gpformula.
has_chosen_python <- function() {
  if (nzchar(Sys.getenv("RETICULATE_PYTHON")) || nzchar(Sys.getenv("RETICULATE_PYTHON_ENV"))) return(TRUE)
  # Merely asking would otherwise make reticulate download a Python of its own.
  before <- Sys.getenv("RETICULATE_USE_MANAGED_VENV", NA)
  Sys.setenv(RETICULATE_USE_MANAGED_VENV = "no")
  on.exit(Sys.unsetenv("RETICULATE_USE_MANAGED_VENV"))
  if (!is.na(before)) on.exit(Sys.setenv(RETICULATE_USE_MANAGED_VENV = before))
  found <- tryCatch(suppressWarnings(reticulate::py_discover_config("gpformula")), error = function(error) NULL)
  any(grepl("use_python()", found$forced, fixed = TRUE)) ||
    (!is.null(found$required_module_path) && !is.null(found$libpython))
}

# In a clone, inst/python holds links to the Python package, and R copies what they point to when it installs.
python_source <- function() {
  source <- system.file("python", package = "gpformula")
  if (!file.exists(file.path(source, "gpformula", "__init__.py"))) {
    refuse(
      "This copy of the R package lacks its Python source, as it does when the clone has no symbolic links. ",
      "Run `python -m pip install .` in the clone, and set RETICULATE_PYTHON to that Python.",
      class = "gpformula_setup_error"
    )
  }
  source
}

# A private environment, which is brought up to date whenever the source that this package carries has changed.
use_own_python <- function() {
  source <- python_source()
  home <- file.path(tools::R_user_dir("gpformula", "cache"), "python")
  python <- file.path(home, if (.Platform$OS.type == "windows") "Scripts/python.exe" else "bin/python")
  stamp <- file.path(home, "source.md5")
  files <- grep("__pycache__", list.files(source, recursive = TRUE), fixed = TRUE, invert = TRUE, value = TRUE)
  sums <- sort(unname(tools::md5sum(file.path(source, files))), method = "radix")

  if (!(file.exists(python) && file.exists(stamp) && identical(readLines(stamp), sums))) {
    starter <- reticulate::virtualenv_starter(">=3.11")
    if (is.null(starter)) {
      message("gpformula: found no Python 3.11 or later, so reticulate will fetch one.")
      return(reticulate::py_require(paste("gpformula @", paste0("file://", utils::URLencode(source))), ">=3.11"))
    }
    message("gpformula: installing its Python side in ", home, ". This happens once, and takes a minute or two.")
    # The stamp is written last, so an environment without one was left half made.
    if (!(file.exists(python) && file.exists(stamp))) set_up(starter, "-m", "venv", "--clear", home)
    unlink(stamp)
    set_up(python, "-m", "pip", "install", "--quiet", source)
    writeLines(sums, stamp)
  }
  reticulate::use_virtualenv(home, required = TRUE)
}

set_up <- function(program, ...) {
  output <- suppressWarnings(system2(program, shQuote(c(...)), stdout = TRUE, stderr = TRUE))
  if (!is.null(attr(output, "status"))) {
    refuse(
      "The Python side could not be installed. `", paste(c(program, ...), collapse = " "), "` said:\n",
      paste(utils::tail(output, 15), collapse = "\n"),
      "\nCorrect that and try again, or set RETICULATE_PYTHON to a Python that has gpformula.",
      class = "gpformula_setup_error"
    )
  }
}
