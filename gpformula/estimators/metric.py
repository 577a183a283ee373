"""How the distance between two fits is measured.

A fit is a vector of coordinates in an orthonormal basis, so the plain metric is the sum of squared differences
of fitted values. MM weights that sum, and a sandwich covariance V puts V^-1 in its place. Each is the plain metric
after one change of coordinates, which is all that the search needs to know.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpformula.estimators import kernels
from gpformula.linalg.arrays import Bools, Floats


def project(loadings: Floats, masks: Bools, target: Floats) -> Floats:
    """The least-squares fit of `target` on each subset of columns, as coordinates."""
    coordinates = np.zeros((len(masks), len(target)))
    kernels.project(loadings, masks, target, coordinates)
    return coordinates


@dataclass(frozen=True)
class Metric:
    """The squared length of x is that of x @ factor. The factor is lower triangular, or None for the identity."""

    factor: Floats | None = None

    @classmethod
    def of_weights(cls, vectors: Floats, weights: Floats | None) -> Metric:
        """The weighted sum of squares, with the weights scaled to mean 1."""
        if weights is None:
            return cls()
        gram = (vectors * (weights / weights.mean())) @ vectors.T
        return cls(np.linalg.cholesky(gram + kernels.SINGULAR * np.eye(len(gram))))

    def flatten(self, coordinates: Floats) -> Floats:
        """To the coordinates in which this metric is the plain one."""
        return coordinates if self.factor is None else coordinates @ self.factor

    def unflatten(self, flat: Floats) -> Floats:
        return flat if self.factor is None else np.ascontiguousarray(np.linalg.solve(self.factor.T, flat.T).T)

    def nearest(self, loadings: Floats, masks: Bools, target: Floats) -> Floats:
        """For each subset of columns, the fit in its span that is nearest to `target`."""
        return self.unflatten(project(self.flatten(loadings), masks, self.flatten(target)))


PLAIN = Metric()
