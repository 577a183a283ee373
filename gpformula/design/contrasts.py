"""A contrast that needs no code to apply it."""

from dataclasses import dataclass
from typing import Any

from patsy.contrasts import ContrastMatrix, code_contrast_matrix

from gpformula.design.values import Factor
from gpformula.linalg.arrays import Floats


@dataclass(frozen=True)
class FixedContrast:
    """It has the methods that patsy asks of a contrast, for the levels that it was made for."""

    codings: list[tuple[Floats, list[str]]]  # The matrix and its columns' suffixes: reduced, and then in full.

    @classmethod
    def of(cls, factor: Factor) -> "FixedContrast":
        coded = [code_contrast_matrix(in_full, factor.levels, factor.contrast) for in_full in (False, True)]
        return cls([(one.matrix, list(one.column_suffixes)) for one in coded])

    def code_without_intercept(self, levels: Any) -> ContrastMatrix:
        return ContrastMatrix(*self.codings[0])

    def code_with_intercept(self, levels: Any) -> ContrastMatrix:
        return ContrastMatrix(*self.codings[1])
