"""A forced factor with many levels, fitted without a column for each.

Its levels' vectors are orthonormal and never overlap, so one number for each row holds them all. The other columns
are made orthogonal to them by taking out their means within levels, and only those get a dense basis.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpformula.linalg.arrays import Floats, Ints


@dataclass(frozen=True)
class Groups:
    codes: Ints  # Each row's level, counted from 0 with none skipped.
    levels: Ints  # Each level's code as it was given.
    entries: Floats  # Each row's entry in its level's unit vector.
    lengths: Floats  # The root of each level's total weight.
    means: Floats  # (columns, levels): what was taken out of the other columns

    @classmethod
    def absorb(cls, columns: Floats, codes: Ints, root_weights: Floats | None) -> Groups:
        """Take the levels' means out of `columns`, in place."""
        levels, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
        weights = np.ones(len(codes)) if root_weights is None else root_weights**2
        totals, means = np.bincount(codes, weights), columns[:, firsts]
        for column, mean in zip(columns, means, strict=True):
            column -= mean[codes]  # This leaves exact zeros where a column is constant within levels.
            rest = np.bincount(codes, column * weights) / totals
            column -= rest[codes]
            mean += rest
        return cls(codes, levels, np.sqrt(weights / totals[codes]), np.sqrt(totals), means)

    def coordinates(self, vector: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, self.entries * vector), float)

    def partialled(self, vectors: Floats, slopes: Floats) -> Floats:
        """The vectors less what the levels explain of them, when each row counts by its psi'."""
        stiffness = self.coordinates(slopes * self.entries).clip(1e-300)
        shares = [self.coordinates(slopes * vector) / stiffness for vector in vectors]
        return vectors - np.reshape(shares, (len(vectors), len(stiffness)))[:, self.codes] * self.entries
