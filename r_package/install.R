# Installs the R package from a clone, with reticulate if that is missing: Rscript r_package/install.R

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)[1])
package <- dirname(gsub("~+~", " ", script, fixed = TRUE))  # Rscript writes a space in its path as ~+~.

# Outside an interactive session, R does not offer to make a personal library.
if (file.access(.libPaths()[1], 2) != 0) {
  personal <- strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1]
  dir.create(personal, recursive = TRUE, showWarnings = FALSE)
  .libPaths(c(personal, .libPaths()))
}

if (!nzchar(system.file(package = "reticulate")) || packageVersion("reticulate") < "1.41") {
  repos <- getOption("repos")
  install.packages("reticulate", repos = replace(repos, repos == "@CRAN@", "https://cloud.r-project.org"))
}
options(warn = 2)  # A failed install is only a warning otherwise.
install.packages(package, repos = NULL, type = "source")
