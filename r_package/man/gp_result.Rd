\name{gp_result}
\alias{gp_result}
\alias{predict.gp_result}
\alias{confint.gp_result}
\alias{plot.gp_result}
\alias{tidy.gp_result}
\alias{augment.gp_result}
\title{Methods for a selection, a fit, an average or a bootstrap}
\description{
A selection and a fit have \code{print}, \code{summary}, \code{coef}, \code{confint}, \code{vcov}, \code{predict},
\code{fitted}, \code{residuals}, \code{formula}, \code{nobs}, \code{sigma}, \code{df.residual} and \code{anova}, and
broom's \code{tidy}, \code{glance} and \code{augment}. A selection also has \code{plot} and \code{update}.

\code{$} gives every other member of the Python object, such as \code{x$selected}, \code{x$table}, \code{x$set_aside},
\code{x$best}, \code{x$full}, \code{x$refit(~ a + b)} and \code{x$compare()}.
}
\usage{
\method{predict}{gp_result}(object, newdata = NULL,
  interval = c("none", "confidence", "prediction"), level = 0.95,
  weights = NULL, type = "response", ...)
\method{confint}{gp_result}(object, parm, level = 0.95, ...)
\method{plot}{gp_result}(x, ..., file = NULL, width = 6.4, height = 4.2)
\method{tidy}{gp_result}(x, conf.int = FALSE, conf.level = 0.95, ...)
\method{augment}{gp_result}(x, data = NULL, newdata = NULL, interval = "none",
  conf.level = 0.95, ...)
}
\arguments{
\item{object, x}{A result.}
\item{newdata}{New rows. By default, the fitted ones are used.}
\item{data}{The data that \code{gp_select} was given, to keep all its columns.}
\item{interval}{The kind of interval.}
\item{level, conf.level}{The intervals' level.}
\item{conf.int}{Whether to add intervals.}
\item{weights}{The new rows' weights, for a prediction interval after a weighted fit.}
\item{type}{Only \code{"response"}.}
\item{parm}{Names or numbers of coefficients.}
\item{file, width, height}{A file to draw in, such as \file{plot.pdf}, and its size in inches. Without one, the plot is
drawn as an image on the current device.}
\item{\dots}{For \code{predict}, \code{unseen = "error"}, \code{"missing"} or \code{"average"} says what a new level
gets. For \code{plot}, the kind: \code{"criterion"}, \code{"terms"}, \code{"residuals"}, \code{"leverage"},
\code{"penalty"}, \code{"qq"} or \code{"coefficients"}. For \code{tidy} of an average, \code{conditional = TRUE}.}
}
\value{
What the same method gives for an \code{lm} object. \code{plot} returns \code{x} invisibly.
}
