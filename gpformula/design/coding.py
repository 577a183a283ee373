"""Have patsy turn terms into columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
from patsy.contrasts import code_contrast_matrix

from gpformula.design.values import Factor, Values
from gpformula.errors import GpError
from gpformula.formula.terms import Term
from gpformula.linalg.arrays import Floats, row_blocks


class _Evaluated:
    """A patsy factor whose values are already known, so that patsy evaluates no text."""

    origin = None

    def __init__(self, key: str, label: str) -> None:
        self.key, self.label = key, label

    def name(self) -> str:
        return self.label

    def memorize_passes_needed(self, state: Any, environment: Any) -> int:
        return 0

    def eval(self, state: Any, data: Mapping[str, Any]) -> Any:
        return data[self.key]


class _Complete(patsy.NAAction):
    """Missing values have been dealt with."""

    def is_numerical_NA(self, values: Any) -> None:
        return None

    def handle_NA(self, values: Any, is_NAs: Any, origins: Any) -> Any:
        return values


def custom_contrast(factor: Factor, label: str) -> Floats | None:
    """The factor's contrast matrix if it is a user's own, which makes the factor plain numeric columns."""
    if factor.contrast is None or len(factor.levels) < 2:
        return None
    try:
        full, reduced = (code_contrast_matrix(whole, factor.levels, factor.contrast).matrix for whole in (True, False))
        if len(reduced) != len(factor.levels):
            raise ValueError(f"it has {len(reduced)} rows")
    except Exception as error:
        reason = getattr(error, "message", error)
        raise GpError(f"The contrast of {label} does not fit its {len(factor.levels)} levels: {reason}.") from error
    return None if full.shape[1] == reduced.shape[1] + 1 == len(factor.levels) else reduced


class Coding:
    """The columns of some terms, in the terms' order. The empty term is the intercept."""

    def __init__(self, terms: Sequence[Term], values: Mapping[str, Values], labels: Mapping[str, str]) -> None:
        self.terms = terms
        # A lone numeric variable is its own column, unless patsy needs to see it to code another term.
        involved = {key for term in terms if len(term) > 1 for key in term}
        involved |= {term[0] for term in terms if term and getattr(values[term[0]], "ndim", 0) != 1}
        self._involved = involved
        self._slices: dict[Term, slice] = {}
        self.names: list[str] = []
        coded_names = self._consult_patsy(values, labels) if involved else []
        for term in terms:
            if term in self._slices:
                self.names += coded_names[self._slices[term]]
            else:
                self.names.append(labels[term[0]] if term else "Intercept")

    def _consult_patsy(self, values: Mapping[str, Values], labels: Mapping[str, str]) -> list[str]:
        factors = {key: _Evaluated(key, labels[key]) for key in self._involved}
        terms = {
            term: patsy.Term([factors[key] for key in term]) for term in self.terms if not term or term[0] in factors
        }
        self._dtypes, first_row = {}, {}
        for key in factors:
            first_row[key] = sample = values[key][:1]
            if isinstance(sample, Factor):
                self._dtypes[key] = pd.CategoricalDtype(pd.Index(sample.levels, dtype=object))
                first_row[key] = patsy.builtins.C(
                    [], sample.contrast if len(sample.levels) > 1 else None, sample.levels
                )
        (self._info,) = patsy.design_matrix_builders(
            [list(terms.values())], lambda: [first_row], patsy.EvalEnvironment([])
        )
        self._slices = {term: self._info.term_slices[coded] for term, coded in terms.items() if term}
        return self._info.column_names

    def build(self, values: Mapping[str, Values], n: int) -> Floats:
        """The matrix, one column in each row: (k, n)."""
        matrix = np.empty((len(self.names), n))
        targets, sources, place = list[int](), list[int](), 0
        for term in self.terms:
            if term in self._slices:
                coded = range(self._slices[term].start, self._slices[term].stop)
                sources += coded
                targets += range(place, place + len(coded))
                place += len(coded)
            else:
                matrix[place] = np.asarray(values[term[0]]) if term else 1.0
                place += 1
        for rows in row_blocks(n, len(sources)) if sources else ():
            data = {key: values[key][rows] for key in self._involved}
            for key, dtype in self._dtypes.items():
                data[key] = pd.Categorical.from_codes(data[key].codes, dtype=dtype, validate=False)  # type: ignore[union-attr]
            with np.errstate(over="ignore", invalid="ignore"):
                (block,) = patsy.build_design_matrices([self._info], data, NA_action=_Complete())
            matrix[targets, rows] = np.asarray(block).T[sources]
        return matrix
