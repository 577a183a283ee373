"""Turn terms into columns, with patsy's choice of contrasts, order and names.

A term's columns are one or more products. A product takes one column from each of its variables, in every
combination, with the first variable changing fastest. patsy says which products a term needs, and whether each factor
enters with all its levels. We multiply them out here, because patsy would hold a levels x levels matrix for a factor.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from gpformula.design.limits import MOST_CONTRAST_LEVELS
from gpformula.design.values import Factor, Filled, Values
from gpformula.errors import GpError
from gpformula.formula.terms import Term
from gpformula.linalg.arrays import Bools, Floats


def custom_contrast(factor: Factor, label: str) -> Floats | None:
    """The factor's contrast matrix if it is a user's own, which makes the factor plain numeric columns."""
    if factor.contrast is None or len(factor.levels) < 2:
        return None
    if len(factor.levels) > MOST_CONTRAST_LEVELS:
        raise GpError(
            f"{label} has {len(factor.levels):,} levels, and the limit with a chosen contrast is "
            f"{MOST_CONTRAST_LEVELS:,}. Leave the contrast out, which gives the same fit, or merge levels."
        )
    try:
        full, reduced = (code_contrast_matrix(whole, factor.levels, factor.contrast).matrix for whole in (True, False))
        if len(reduced) != len(factor.levels):
            raise ValueError(f"it has {len(reduced)} rows")
    except Exception as error:
        reason = getattr(error, "message", error)
        raise GpError(f"The contrast of {label} does not fit its {len(factor.levels)} levels: {reason}.") from error
    return None if full.shape[1] == reduced.shape[1] + 1 == len(factor.levels) else reduced


class _Part(NamedTuple):
    """One variable's share of a product."""

    key: str
    names: list[str]
    contrast: Floats | None = None  # (levels, columns); None for numbers, and for dummies of the last levels

    @classmethod
    def of(cls, key: str, values: Values, label: str, in_full: bool) -> "_Part":
        if not isinstance(values, Factor):
            width = 1 if values.ndim == 1 else values.shape[1] - isinstance(values, Filled)
            names = [label] if width == 1 else [f"{label}[{at}]" for at in range(width)]
            return cls(key, names + [f"{label}[missing]"] * isinstance(values, Filled))
        if values.contrast is not None and len(values.levels) > 1:
            coded = code_contrast_matrix(in_full, values.levels, values.contrast)
            return cls(key, [label + suffix for suffix in coded.column_suffixes], coded.matrix)
        prefix, levels = ("", values.levels) if in_full else ("T.", values.levels[1:])
        return cls(key, [f"{label}[{prefix}{level}]" for level in levels])

    def columns(self, values: Values) -> np.ndarray:
        """One column in each row."""
        if not isinstance(values, Factor):
            return np.atleast_2d(np.asarray(values).T)
        if self.contrast is not None:
            return self.contrast.T[:, values.codes]
        return values.codes == np.arange(len(values.levels) - len(self.names), len(values.levels))[:, None]


def _multiplied(parts: Sequence[_Part], values: Mapping[str, Values], out: Any = None) -> Any:
    """The product of the parts that `values` has. Its axes are the parts from last to first, and then the rows."""
    arrays = [
        np.expand_dims(part.columns(values[part.key]), tuple(range(1, place + 1)))
        for place, part in enumerate(parts)
        if part.key in values
    ]
    with np.errstate(over="ignore", invalid="ignore"):
        return np.multiply(math.prod(arrays[:-1], start=1.0), arrays[-1] if arrays else 1.0, out=out)


class Coding:
    """The columns of some terms, in the terms' order. The empty term is the intercept.

    `constant_is_spanned` codes factors as if there were an intercept, for a model whose constant is absorbed elsewhere.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        values: Mapping[str, Values],
        labels: Mapping[str, str],
        constant_is_spanned: bool = False,
    ) -> None:
        self.terms = terms
        self._fitted = values
        self.names: list[str] = []
        self._plain: dict[int, str] = {}  # The columns that are simply a numeric variable, by their place.
        self._products: dict[int, list[_Part]] = {}  # The others, by the place of their first column.
        products = self._choose_products(labels, constant_is_spanned)
        for term in terms:
            if term not in products:
                self._plain[len(self.names)] = term[0]
                self.names.append(labels[term[0]])
                continue
            for parts in products[term]:
                if all(part.names for part in parts):
                    self._products[len(self.names)] = parts
                    combinations = itertools.product(*(part.names for part in reversed(parts)))
                    self.names += [":".join(reversed(names)) or "Intercept" for names in combinations]

    def _choose_products(self, labels: Mapping[str, str], constant_is_spanned: bool) -> dict[Term, list[list[_Part]]]:
        """For every term but the lone numbers that no other term involves."""
        values = self._fitted
        crossed = {key for term in self.terms if len(term) > 1 for key in term}
        coded = [term for term in self.terms if len(term) != 1 or term[0] in crossed or values[term[0]].ndim != 1]
        spanned: dict[frozenset[str], set[Any]] = {}  # What earlier terms with the same numeric variables cover.
        part = functools.cache(lambda key, in_full: _Part.of(key, values[key], labels[key], in_full))
        products = {}
        for term in [()] * constant_is_spanned + sorted(coded, key=len):
            numeric = frozenset(key for key in term if not isinstance(values[key], Factor))
            picks = pick_contrasts_for_term(_Factors(term), numeric, spanned.setdefault(numeric, set()))
            products[term] = [
                [part(key, in_full.get(key, True)) for key in term if key in numeric or key in in_full]
                for in_full in picks
            ]
        return products

    def build(self, values: Mapping[str, Any], n: int, averaged: Mapping[str, Bools] | None = None) -> Floats:
        """The matrix, one column in each row: (k, n).

        `averaged` marks, for some variables, the rows that get the mean over the fitted rows instead of their value.
        """
        matrix = np.empty((len(self.names), n))
        for place, key in self._plain.items():
            matrix[place] = values[key]
        for place, parts in self._products.items():
            shape = [len(part.names) for part in reversed(parts)]
            block = matrix[place : place + math.prod(shape)].reshape(*shape, n)
            _multiplied(parts, values, block)
            if averaged and (marks := {part.key: averaged[part.key] for part in parts if part.key in averaged}):
                self._average(parts, values, marks, block)
        return matrix

    def _average(self, parts: list[_Part], values: Mapping[str, Values], marks: dict[str, Bools], block: Any) -> None:
        """Variables that are unknown together are averaged together, so that only real combinations count."""
        patterns, kinds = np.unique(np.column_stack(list(marks.values())), axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            if unknown := {key: self._fitted[key] for key in itertools.compress(marks, pattern)}:
                rows = kinds.ravel() == kind
                known = {part.key: values[part.key][rows] for part in parts if part.key not in unknown}
                block[..., rows] = _multiplied(parts, unknown).mean(axis=-1, keepdims=True) * _multiplied(parts, known)


class _Factors(NamedTuple):
    """All that patsy needs to know of a term."""

    factors: Term
