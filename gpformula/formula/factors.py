"""R's functions that make factors, with R's levels in R's order.

The fitted rows fix a factor's levels. A value that only new rows have becomes a further level, after those, so that
`predict` can name it.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpformula.errors import listing
from gpformula.formula.arguments import Column, Table
from gpformula.formula.limits import check_levels
from gpformula.formula.vectors import (
    Memory,
    Vector,
    distinct,
    level_text,
    number,
    numbers,
    side_by_side,
    with_levels,
)
from gpformula.linalg.arrays import Floats
from gpformula.options import MAX_COLUMNS

FACTORS = Table()
_MARGIN_PARTS = 1000  # `cut` moves its outer breaks out by one part in this many of the range.
_MOST_LABEL_DIGITS = 12


@dataclass(frozen=True)
class Coded:
    """A factor with a patsy contrast."""

    values: Any  # A Vector inside an expression, and a Series once it is evaluated.
    contrast: Any


def _used(factor: Vector) -> list[Any]:
    counts = np.bincount(np.nan_to_num(np.ravel(factor.values)).astype(np.intp), minlength=len(factor.levels) + 1)
    return list(itertools.compress(factor.levels, counts[1:]))


def _outside(factor: Vector, levels: Any) -> list[Any]:
    if tuple(levels) == factor.levels:
        return []
    known = set(map(level_text, levels))
    return [level for level in _used(factor) if level_text(level) not in known]


def _as_fitted(memory: Memory, factor: Vector, levels: Any) -> Vector:
    fitted = memory.setdefault("levels", tuple(levels))
    return with_levels(factor, [*fitted, *_outside(factor, fitted)])


def ranks(memory: Memory, factor: Vector) -> Floats:
    """Each value's place among the fitted levels."""
    fitted = memory.setdefault("levels", factor.levels)
    if unseen := _outside(factor, fitted):
        raise ValueError(f"was given the level {unseen[0]!r}, which is not among the fitted levels {listing(fitted)}")
    return with_levels(factor, fitted).values


def _listed(vector: Vector, what: str, n_rows: int) -> list[Any]:
    """The values of an argument that lists levels or labels."""
    if np.size(vector.values) > n_rows:
        check_levels(np.size(vector.values))
    factor = distinct(vector)
    if what == "labels" and factor.missing.any():
        raise ValueError("cannot take NA among its labels")
    return [factor.levels[int(place) - 1] for place in np.ravel(factor.values) if place > 0]


def _labelled(factor: Vector, labels: list[Any]) -> Vector:
    """Levels that are given the same label merge."""
    renamed = replace(factor, levels=tuple(labels))
    return with_levels(renamed, dict(zip(renamed.texts, labels, strict=True)).values())


def _on_levels(x: Vector, levels: Vector) -> Vector:
    factor, listed = distinct(x), _listed(levels, "levels", np.size(x.values))
    if {x.kind, levels.kind} == {"logical", "number"}:  # TRUE matches 1, though their text differs.
        equal = {level: level for level in listed}
        factor = replace(factor, levels=tuple(equal.get(level, level) for level in factor.levels))
    if len(set(map(level_text, listed))) < len(listed):
        raise ValueError("was given the same level twice")
    return with_levels(factor, listed)


@FACTORS.offer("factor", "x levels labels exclude ordered nmax", makes_missing=True)
def _factor(
    memory: Memory, x: Column, levels: Vector | None = None, labels: Vector | None = None, ordered: bool | None = None
) -> Vector:
    factor = distinct(x) if levels is None else _on_levels(x, levels)
    factor = replace(factor, ordered=x.ordered if ordered is None else ordered)
    factor = _as_fitted(memory, factor, _used(factor) if levels is None else factor.levels)
    if labels is None:
        return factor
    names, n_fitted = _listed(labels, "labels", np.size(x.values)), len(memory["levels"])
    if len(names) == 1 < n_fitted:
        names = [f"{level_text(names[0])}{place + 1}" for place in range(n_fitted)]
    if len(names) != n_fitted:
        raise ValueError(f"has {len(names)} labels for the {n_fitted} levels {listing(memory['levels'])}")
    if set(factor.texts[n_fitted:]) & set(map(level_text, names)):
        ranks(memory, factor)  # An unseen value must not pass for the label that it looks like.
    return _labelled(factor, [*names, *factor.levels[n_fitted:]])


@FACTORS.offer("ordered", "x levels labels exclude", makes_missing=True)
def _ordered(memory: Memory, x: Column, levels: Vector | None = None, labels: Vector | None = None) -> Vector:
    return _factor(memory, x, levels, labels, ordered=True)


@FACTORS.offer("as.factor", "x")
def _as_factor(memory: Memory, x: Column) -> Vector:
    """Unlike `factor`, it keeps levels that no row has."""
    factor = distinct(x)
    return _as_fitted(memory, factor, factor.levels)


@FACTORS.offer("as.ordered", "x")
def _as_ordered(memory: Memory, x: Column) -> Vector:
    return _as_factor(memory, x) if x.ordered else _ordered(memory, x)


@FACTORS.offer("relevel", "x ref")
def _relevel(memory: Memory, x: Column, ref: Vector) -> Vector:
    """A number is the level's place, not its name."""
    factor = _as_factor(memory, x)
    levels, given = list(memory["levels"]), _listed(ref, "levels", 1)
    choices = factor.texts[: len(levels)] if ref.kind == "text" else range(1, len(levels) + 1)
    if ref.kind not in ("text", "number") or len(given) != 1 or given[0] not in choices:
        raise ValueError(f"needs one of the levels {listing(levels)} for ref, in quotes, or its place among them")
    first = factor.levels[choices.index(given[0])]
    return replace(with_levels(factor, [first, *(level for level in factor.levels if level != first)]), ordered=False)


@FACTORS.offer("C", "data contrast levels")
def _coded(memory: Memory, data: Column, contrast: Any = None, levels: Vector | None = None) -> Coded:
    factor = _as_factor(memory, data)
    if levels is not None:
        if np.size(levels.values) == 1:
            raise ValueError("does not support R's argument 'how.many'. Its third argument lists the levels")
        factor, given = _on_levels(factor, levels), factor
        if unlisted := _outside(given, factor.levels):
            raise ValueError(f"was given the values {listing(unlisted)}, which are not among its levels")
    return Coded(factor, contrast)


def _edges(x: Floats, breaks: Floats) -> Floats:
    if np.size(breaks) > 1:
        edges = np.sort(breaks[~np.isnan(breaks)])
        if len(edges) < 2 or (edges[1:] == edges[:-1]).any():
            raise ValueError("needs breaks that all differ")
        return edges
    if not breaks.item() >= 2:
        raise ValueError("needs at least 2 intervals, or a list of breaks")
    if np.isnan(x).all() or np.isinf(x).any():
        raise ValueError("cannot divide a range that is infinite or missing. Give the breaks")
    low, high = np.nanmin(x), np.nanmax(x)
    margin = (high - low or abs(low) or 1) / _MARGIN_PARTS
    ends = low - margin, high + margin
    edges = np.linspace(*((low, high) if low < high else ends), int(breaks.item()) + 1)
    edges[[0, -1]] = ends
    return edges


def _interval_labels(edges: Floats, least_digits: int, right: bool, include_lowest: bool) -> list[str]:
    infinity = " Inf" if edges[0] == -np.inf else "Inf"  # R pads it to the width of -Inf.
    for digits in range(least_digits, max(least_digits, _MOST_LABEL_DIGITS) + 1):
        ends = [{np.inf: infinity, -np.inf: "-Inf"}.get(edge) or f"{edge + 0:.{digits}g}" for edge in edges.tolist()]
        if len(set(ends)) == len(ends):
            break
    else:
        return [f"Range_{place}" for place in range(1, len(edges))]
    labels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in itertools.pairwise(ends)]
    if include_lowest:
        closed = 0 if right else -1
        labels[closed] = f"[{labels[closed][1:-1]}]"
    return labels


@FACTORS.offer("cut", "x breaks labels include.lowest right dig.lab ordered_result", makes_missing=True)
def _cut(
    memory: Memory,
    x: Column,
    breaks: Floats,
    labels: Vector | None = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: float = 3,
    ordered_result: bool = False,
) -> Vector:
    if x.kind in ("date", "time"):  # R cuts these by other rules.
        raise TypeError(f"is not offered for {x.noun}. Use as.numeric() first")
    values = numbers(x)
    if "edges" not in memory:
        check_levels(breaks.item() if breaks.size == 1 else breaks.size - 1, most=MAX_COLUMNS)
        memory["edges"] = _edges(values, breaks)
    edges = memory["edges"]
    places = np.searchsorted(edges, values, side="left" if right else "right")
    if include_lowest:
        places = np.where(values == edges[0 if right else -1], 1 if right else len(edges) - 1, places)
    codes = np.where((places > 0) & (places < len(edges)), places, np.nan)
    if labels is None:
        names = _interval_labels(edges, int(np.clip(dig_lab, 1, 17)), right, include_lowest)
    elif labels.kind == "logical" and np.ravel(labels.values).tolist() == [0]:
        return number(codes)
    elif len(names := _listed(labels, "labels", 1)) != len(edges) - 1:
        raise ValueError(f"has {len(names)} labels for {len(edges) - 1} intervals")
    return _labelled(Vector("factor", codes, ordered=ordered_result), names)


@FACTORS.offer("interaction", "... drop sep lex.order")
def _interaction(
    memory: Memory, *columns: Column, drop: bool = False, sep: str = ".", lex_order: bool = False
) -> Vector:
    if not columns:
        raise TypeError("needs at least one factor")
    factors = [_as_factor(memory.setdefault(at, {}), column) for at, column in enumerate(columns)]
    slowest_first = slice(None, None, 1 if lex_order else -1)
    places = np.broadcast_arrays(*side_by_side(*(factor.values for factor in factors[slowest_first])))
    groups = pd.DataFrame(np.column_stack(places) - 1).groupby(list(range(len(factors))), sort=True)
    if "names" not in memory:
        check_levels(groups.ngroups, "Merge levels", MAX_COLUMNS)
    present = list(groups.size().index.to_frame().astype(int).itertuples(index=False, name=None))
    texts = [factor.texts for factor in factors[slowest_first]]

    def name(cell: tuple[int, ...], escaped: bool) -> str:
        parts = [text[place] for text, place in zip(texts, cell, strict=True)][slowest_first]
        if escaped:
            return (sep or ".").join(p.replace("\\", "\\\\").replace(sep or ".", "\\" + (sep or ".")) for p in parts)
        return sep.join(parts)

    if "names" not in memory:
        if not drop:
            check_levels(math.prod(map(len, texts)), "Use drop = TRUE, which keeps only those that have rows")
        cells = present if drop else list(itertools.product(*(range(len(text)) for text in texts)))
        # R would merge the cells (1, 1.5) and (1.1, 5), whose names are the same.
        are_alike = len({name(cell, False) for cell in cells}) < len(cells)
        memory["names"] = {cell: name(cell, are_alike) for cell in cells}
    fitted, taken = memory["names"], set(memory["names"].values())
    names = [fitted.get(cell) or name(cell, name(cell, False) in taken) for cell in present]
    codes = groups.ngroup().to_numpy(float).reshape(places[0].shape) + 1
    return _as_fitted(memory, Vector("factor", codes, tuple(names)), fitted.values())
