\name{gp_select}
\alias{gp_select}
\alias{gpformula}
\title{Choose the predictors of a linear regression that has outliers}
\description{
Ranks every subset of a formula's terms by the robust criterion \eqn{G_p}, and proves which is best while fitting only
a few.
}
\usage{
gp_select(formula, data, ..., weights = NULL, cluster = NULL)
}
\arguments{
\item{formula}{The full model, as for \code{\link[stats]{lm}}. It may use your own functions and variables.}
\item{data}{A data frame, a tibble or a list of columns. Without it, variables are found where the formula was written.}
\item{\dots}{Named options, which go to the Python function of the same name and have its defaults. See below.}
\item{weights}{Inverse variances: a column, as in \code{w}, \code{"w"} or \code{~w}; an expression in columns; or a vector.}
\item{cluster}{Each row's group, written like \code{weights}. Errors within a group may be correlated.}
}
\section{Options}{
\describe{
\item{\code{criterion}}{\code{"gp"}, \code{"aic"}, \code{"aicc"}, \code{"bic"}, \code{"cp"}, \code{"rfpe"} or \code{"rbic"}.}
\item{\code{penalty}, \code{scale}}{The price of a model's size in \eqn{G_p}, which may be a function of \code{n},
\code{p} and \code{k}; and what divides its sum of squares.}
\item{\code{estimator}, \code{tuning}}{\code{"auto"}, \code{"huber"}, \code{"mm"}, \code{"bisquare"}, \code{"hampel"} or
\code{"ols"}; and the loss's constants.}
\item{\code{cov}}{\code{"auto"}, \code{"classical"} or \code{"sandwich"}.}
\item{\code{force_in}, \code{exposure}}{Terms that every model holds, as \code{~ a + b} or \code{c("a", "b")}. An exposure
also keeps the terms that predict it.}
\item{\code{never_together}, \code{only_with}}{Rules on terms, such as \code{list(~ a + b, ~ c + d)} and
\code{list("I(x^2)" = "x")}.}
\item{\code{max_terms}, \code{n_best}}{The most terms in a model, and how many models \code{$table} lists.}
\item{\code{missing}}{\code{"drop"}, \code{"raise"} or \code{"fill"}.}
\item{\code{time_limit}, \code{progress}}{Seconds after which the best so far is returned, and whether to show a bar.}
}
}
\section{Python}{
The first call installs the Python side in \code{tools::R_user_dir("gpformula", "cache")}, which needs Python 3.11 or
later and the network. To use a Python of your own that has gpformula, set \env{RETICULATE_PYTHON}.
}
\section{Conditions}{
Errors have the class \code{gpformula_error}, and warnings \code{gpformula_warning}. An error in finding or installing
Python is also a \code{gpformula_setup_error}.
}
\value{
A \code{gp_selection}, which has the methods in \code{\link{gp_result}} and survives \code{\link{saveRDS}}.
}
\examples{
\dontrun{
# The first call installs the Python side.
result <- gp_select(Ozone ~ ., airquality)
summary(result)
}
}
