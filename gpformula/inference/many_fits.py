"""The coefficients and covariances of many models, each as `refit` gives them, from one matrix.

How a factor is coded depends on its company, so the matrix has every named column that any of the models has. A model
is then a mask over those columns. Least squares with the classical covariance needs the rows only once; any other fit
gets a basis of its own.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpformula.design.design import Design
from gpformula.design.values import Factor
from gpformula.estimators.final import Request, final_fit
from gpformula.estimators.problem import Regressand
from gpformula.linalg.arrays import Bools, Floats, Ints, length
from gpformula.linalg.basis import orthonormalise
from gpformula.results.records import Analysis, Places

BATCH_CELLS = 2_000_000  # The matrices of the models that are solved together have about this many cells.


class Columns(NamedTuple):
    names: tuple[str, ...]
    codings: tuple[Places, ...]  # Between them, these models have every column.
    masks: Bools  # (models, columns)


class Batch(NamedTuple):
    """Some models with p coefficients each."""

    models: Ints
    columns: Ints  # (models, p)
    estimates: Floats  # (models, p)
    roots: Floats  # (models, p, p); a covariance is its root times the transpose.
    df: int
    converged: bool = True


def named_columns(design: Design, holds: Bools) -> Columns:
    """The columns of the models in `holds`, starting with those of the model that has all their terms."""
    union = tuple(np.flatnonzero(holds.any(axis=0)).tolist())
    places = {name: at for at, name in enumerate(design.coding(union).names)}
    codings, found = [union], []
    for group in _coded_together(design, union):
        _, firsts, kinds = np.unique(_keys(holds[:, group]), return_index=True, return_inverse=True)
        columns = []
        for first in firsts:
            terms = tuple(place for place in group if holds[first, place])
            names = design.coding(terms).names
            if any(name not in places for name in names):
                codings.append(terms)
            columns.append([places.setdefault(name, len(places)) for name in names])
        found.append((kinds, columns))
    masks = np.zeros((len(holds), len(places)), bool)
    masks[:, : design.intercept] = True
    for kinds, columns in found:
        patterns = np.zeros((len(columns), len(places)), bool)
        for pattern, chosen in zip(patterns, columns, strict=True):
            pattern[chosen] = True
        masks |= patterns[kinds]
    return Columns(tuple(places), tuple(codings), masks)


def _keys(masks: Bools) -> np.ndarray:
    """One value for each row, which sorts far faster than rows do."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    return packed.view(f"V{packed.shape[1]}")[:, 0]


def _coded_together(design: Design, places: Places) -> list[list[int]]:
    """Groups of terms, such that a term's columns depend only on which of its own group are in the model."""
    uses = Counter(key for place in places for key in design.terms[place])
    factors = {key for key in uses if isinstance(design.values[key], Factor)}
    shared = {key for key in factors if uses[key] > 1 or not design.intercept}
    for place in places:  # Whether x:f has a slope for every level depends on whether x is there.
        if len(term := design.terms[place]) > 1 and factors.intersection(term):
            shared.update(term)
    tangled = [place for place in places if shared.intersection(design.terms[place])]
    return [[place] for place in places if place not in tangled] + [tangled] * bool(tangled)


def stacked(names: Sequence[str], parts: Sequence[tuple[list[str], Floats]]) -> Floats:
    """The named columns, from the names and matrices of some codings."""
    rows = {name: row for own, matrix in parts for name, row in zip(own, matrix, strict=True)}
    return np.array([rows[name] for name in names]).reshape(len(names), parts[0][1].shape[1])


def fitted_matrix(analysis: Analysis, names: Sequence[str], codings: Sequence[Places]) -> Floats:
    """The named columns on the rows that the fits use."""
    design = analysis.design
    parts = [(coding.names, design.matrix(coding)[:, analysis.used]) for coding in map(design.coding, codings)]
    return stacked(names, parts)


def fit_many(analysis: Analysis, matrix: Floats, masks: Bools) -> Iterator[list[Batch]]:
    """Each step gives the fits of the next few models."""
    intercept, estimator = analysis.design.intercept, analysis.method.estimator
    if not estimator.is_robust and analysis.covariance.is_classical and not analysis.is_exact:
        data = Regressand(orthonormalise(matrix.copy(), analysis.root_weights, intercept), analysis.response)
        if data.basis.kept.all():
            yield from _least_squares(data, masks)
            return
    request = Request(estimator, analysis.full_fitted, analysis.full_scale)
    for at, mask in enumerate(masks):
        data = Regressand(orthonormalise(matrix[mask], analysis.root_weights, intercept), analysis.response)
        fit, evidence = final_fit(data, request)
        root = np.zeros((data.k, data.k))
        if evidence and data.k:
            root = evidence.description.tau * data.basis.coefficient_map() @ analysis.covariance.root(evidence)
        columns, estimates = np.flatnonzero(mask)[data.basis.kept], data.coefficients(fit.coordinates)
        df = analysis.covariance.df(data.n, data.k)
        yield [Batch(np.array([at]), columns[None], estimates[None], root[None], df, fit.converged)]


def _least_squares(data: Regressand, masks: Bools) -> Iterator[list[Batch]]:
    """The triangle of a model's columns with the response beside them holds its whole fit."""
    basis, values, spread = data.basis, data.response.values, data.response.spread
    target = basis.vectors @ values
    stack = np.zeros((data.k + 1, data.k + 1))
    stack[:-1, :-1], stack[-1] = basis.loadings, np.r_[target, length(values - target @ basis.vectors)] / spread
    sizes, step = masks.sum(axis=1), 1 + BATCH_CELLS // len(stack) ** 2

    def solve(models: Ints, p: int) -> Batch:
        columns = np.nonzero(masks[models])[1].reshape(len(models), p)
        triangles = np.asarray(np.linalg.qr(stack[np.c_[columns, np.full(len(models), data.k)]].mT, mode="r"))
        to_raw = np.linalg.inv(triangles[:, :p, :p]) * (spread / basis.units[columns, None])
        if basis.intercept:
            to_raw[:, :1] -= basis.centres[columns][:, None] @ to_raw
        estimates = (to_raw @ triangles[:, :p, p:])[..., 0]
        estimates[:, :1] += data.response.centre
        return Batch(models, columns, estimates, to_raw * triangles[:, p:, p:] / (data.n - p) ** 0.5, data.n - p)

    for start in range(0, len(masks), step):
        some = sizes[start : start + step]
        yield [solve(start + np.flatnonzero(some == p), p) for p in np.unique(some).tolist()]
