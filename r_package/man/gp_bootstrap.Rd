\name{gp_bootstrap}
\alias{gp_bootstrap}
\alias{gp_average}
\alias{gp_by_size}
\title{Look beyond the best model}
\description{
\code{gp_bootstrap} repeats the whole selection on resamples. \code{gp_average} averages the models near the best.
\code{gp_by_size} lists the best model for each number of terms.
}
\usage{
gp_bootstrap(x, ..., seed = sample.int(.Machine$integer.max, 1))
gp_average(x, ...)
gp_by_size(x, ...)
}
\arguments{
\item{x}{A result of \code{\link{gp_select}}.}
\item{\dots}{For the bootstrap: \code{n_reps}, \code{size}, \code{replace}, \code{n_jobs} and \code{progress}. For the
average: \code{delta} and \code{max_models}.}
\item{seed}{By default it comes from R's generator, so \code{\link{set.seed}} makes the result repeatable.}
}
\value{
A \code{gp_bootstrap} has \code{$inclusion}, \code{$models}, \code{$replicates}, \code{summary}, \code{confint},
\code{predict} and \code{plot}.

A \code{gp_average} has \code{$importance}, \code{$models}, \code{summary}, \code{coef}, \code{vcov}, \code{confint},
\code{predict} and \code{tidy}.

\code{gp_by_size} gives a data frame.
}
