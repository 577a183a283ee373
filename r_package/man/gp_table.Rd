\name{gp_table}
\alias{gp_table}
\title{Models side by side, for a paper}
\description{A table with a column for each model and a row for each coefficient.}
\usage{
gp_table(..., names = NULL, labels = NULL, conf.int = FALSE, conf.level = 0.95)
}
\arguments{
\item{\dots}{Selections, fits and averages; and the options \code{caption}, \code{digits} and \code{stars}.}
\item{names}{The columns' headings. By default they are the arguments' names, or numbers.}
\item{labels}{Text to show for coefficients or responses, such as \code{c(wt = "Weight")}.}
\item{conf.int, conf.level}{Whether to show intervals in place of standard errors, and their level.}
}
\value{
An object that prints as text, and has \code{$markdown}, \code{$html} and a method for \code{\link[utils]{toLatex}}.
}
