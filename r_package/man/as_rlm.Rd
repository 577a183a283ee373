\name{as_rlm}
\alias{as_rlm}
\title{The chosen model as an ordinary rlm object}
\description{
Fits the model with \code{MASS::rlm}, on the rows that gpformula used, and checks that it reaches the same fit.
}
\usage{
as_rlm(x)
}
\arguments{
\item{x}{A result of \code{\link{gp_select}}, or a fit such as \code{x$full}.}
}
\details{
The object's standard errors are \code{rlm}'s, which are classical and ignore the selection.

Where the fit's scale is not \code{rlm}'s median residual, as with \code{estimator = "mm"}, the loss's constants are
stretched so that each row keeps its weight. Least squares is Huber's loss with \code{k = Inf}.

A model that \code{rlm} cannot fit is an error: one with filled values or aliased columns, or an exact fit.
}
\value{
An object of class \code{rlm}.
}
