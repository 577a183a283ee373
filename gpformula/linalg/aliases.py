"""Linear relations among a design's columns, and the rank that they leave to any subset.

A relation is a set of weights under which the columns sum to zero, such as total - a - b. A subset is short of
full rank by the number of independent relations that use its columns alone. Eliminating the absent columns
from the relations leaves just those. Whether columns are aliased is thus judged once, on the whole design, and
every subset's rank follows from that one judgement.
"""

from dataclasses import dataclass

import numpy as np

from gpformula.linalg.arrays import Bools, ByteMatrix, Floats, Ints, MaskMatrix, Matrix
from gpformula.linalg.jit import bare_kernel

ABSENT, HELD, GIVEN = 0, 1, 2  # A column's role. Relations are read as if the given columns were projected out.
CANCELLED = 1e-7  # A difference this small beside its two parts is their rounding, and stands for 0.


@bare_kernel
def _eliminate(relations: Matrix, roles: ByteMatrix, redundant: MaskMatrix, reduced: Matrix) -> None:
    """For each row of `roles`, mark the held columns that earlier ones and the given ones explain.

    `reduced` ends as the last subset's relations: first those spent on absent columns, then one for each marked
    column, from the last column back.
    """
    n_relations, width = relations.shape
    for subset in range(len(roles)):
        for row in range(n_relations):
            for j in range(width):
                reduced[row, j] = relations[row, j]
        used = 0
        for step in range(2 * width):
            role, column = step // width, width - 1 - step % width
            if used == n_relations or roles[subset, column] != role:
                continue
            pivot = used
            for row in range(used, n_relations):
                if abs(reduced[row, column]) > abs(reduced[pivot, column]):
                    pivot = row
            if reduced[pivot, column] == 0:
                continue
            for j in range(width):
                reduced[used, j], reduced[pivot, j] = reduced[pivot, j], reduced[used, j]
            for row in range(n_relations):
                factor = reduced[row, column] / reduced[used, column]
                for j in range(width if row != used and factor != 0 else 0):
                    left = reduced[row, j] - factor * reduced[used, j]
                    reduced[row, j] = left if abs(left) > CANCELLED * abs(reduced[row, j]) else 0.0
            redundant[subset, column] = role == HELD
            used += 1


@dataclass(frozen=True)
class Aliases:
    """`relations @ design[columns]` is zero, and every relation among the design's columns follows from these."""

    columns: Ints  # The columns that take part in some relation, in order.
    relations: Floats

    @classmethod
    def of(cls, relations: Floats) -> "Aliases | None":
        """From independent relations with a weight for every column. None if there are none."""
        columns = np.flatnonzero(relations.any(axis=0))
        return cls(columns, np.ascontiguousarray(relations[:, columns])) if len(columns) else None

    def redundant(self, subsets: Bools) -> Bools:
        """In each mask of columns, those that its earlier columns explain."""
        roles = np.ascontiguousarray(subsets[..., self.columns], np.int8).reshape(-1, len(self.columns))
        marked = np.zeros(roles.shape, bool)
        _eliminate(self.relations, roles, marked, np.empty(self.relations.shape))
        redundant = np.zeros(subsets.shape, bool)
        redundant[..., self.columns] = marked.reshape(*subsets.shape[:-1], len(self.columns))
        return redundant

    def among(self, held: Bools, given: Bools | None = None) -> tuple[Ints, Floats]:
        """The relations left among the held columns, once any given ones are projected out.

        Returns the held columns that are then redundant, and for each a relation in which no other of them appears.
        """
        roles = (held if given is None else HELD * held + GIVEN * given)[None, self.columns].astype(np.int8)
        marked, reduced = np.zeros(roles.shape, bool), np.empty(self.relations.shape)
        _eliminate(self.relations, roles, marked, reduced)
        is_left = ~reduced[:, roles[0] == ABSENT].any(axis=1) & reduced[:, marked[0]].any(axis=1)
        relations = np.zeros((is_left.sum(), len(held)))
        relations[:, self.columns] = reduced[is_left][::-1]
        return self.columns[marked[0]], relations * held
