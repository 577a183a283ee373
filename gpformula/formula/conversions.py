"""R's functions that convert, choose and combine. Where types mix, text outranks numbers, and numbers logicals."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np

from gpformula.formula.arguments import Table
from gpformula.formula.dates import alike, in_unit
from gpformula.formula.factors import ranks
from gpformula.formula.vectors import (
    TEMPORAL,
    Memory,
    Vector,
    as_texts,
    logical,
    number,
    numbers,
    side_by_side,
    truths,
)

CONVERSIONS = Table()
_RANKS = ("logical", "number", "text")
_DECIMAL = re.compile(r"\s*[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([ed][-+]?[0-9]+)?|inf|infinity)\s*", re.IGNORECASE)
_HEXADECIMAL = re.compile(r"\s*[-+]?0x[0-9a-f]+\s*", re.IGNORECASE)
_LARGEST_INTEGER = 2**31 - 1


def _number_in(text: str) -> float:
    if _DECIMAL.fullmatch(text):
        return float(text.lower().replace("d", "e"))
    return float.fromhex(text) if _HEXADECIMAL.fullmatch(text) else np.nan


@CONVERSIONS.offer("as.numeric", "x units", makes_missing=True)
def _as_numeric(memory: Memory, x: Vector, units: str | None = None) -> Vector:
    if x.kind == "factor":
        values = ranks(memory, x)
    elif x.kind == "text":
        values = x.by_level(map(_number_in, x.levels))
    else:
        values = numbers(in_unit(x, units) if x.kind == "duration" and units not in (None, "auto") else x)
    return number(np.ravel(values, "F") if np.ndim(values) == 2 else values)


@CONVERSIONS.offer("as.integer", "x", makes_missing=True)
def _as_integer(memory: Memory, x: Vector) -> Vector:
    values = np.trunc(_as_numeric(memory, x).values)
    if (np.abs(values) > _LARGEST_INTEGER).any():
        raise ValueError(f"was given a number beyond {_LARGEST_INTEGER:,}, which R makes missing. Use trunc()")
    return number(values + 0.0)


@CONVERSIONS.offer("as.character", "x")
def _as_character(x: Vector) -> Vector:
    return as_texts([x.holding(np.ravel(x.values, "F")) if np.ndim(x.values) == 2 else x])[0]


@CONVERSIONS.offer("is.na", "x")
def _is_na(x: Vector) -> Vector:
    return logical(x.missing)


def _of_kind(kind: str, vectors: list[Vector]) -> list[Vector]:
    return as_texts(vectors) if kind == "text" else [Vector(kind, vector.values) for vector in vectors]


def _bare(vector: Vector) -> Vector:
    """R drops the class of a date, which leaves its number. Of a factor it leaves the codes, which nobody means."""
    if vector.kind == "factor":
        raise TypeError("would take a factor's codes in R, not its labels. Use as.character() or as.numeric() on it")
    return number(vector.values) if vector.kind in TEMPORAL else vector


@CONVERSIONS.offer("ifelse", "test yes no", makes_missing=True)
def _ifelse(memory: Memory, test: Vector, yes: Vector, no: Vector) -> Vector:
    """As in R, only a branch that some row takes has a say in the result's type."""
    chosen, branches = truths(test), [_bare(yes), _bare(no)]
    if any(np.ndim(branch.values) > np.ndim(chosen) and np.size(branch.values) > chosen.size for branch in branches):
        raise ValueError("needs a test with a value for each of its results")
    is_taken = [(chosen == 1).any(), (chosen == 0).any()]
    branches = [branch if taken else logical(np.nan) for branch, taken in zip(branches, is_taken, strict=True)]
    needed = max((branch.kind for branch in branches), key=_RANKS.index)
    kind = max(needed, memory.setdefault("kind", needed), key=_RANKS.index)
    if kind == "text" != memory["kind"]:
        raise ValueError("gives text for these rows, but gave numbers for all the fitted ones")
    yes, no = _of_kind(kind, branches)
    chosen, first, second = side_by_side(chosen, yes.values, no.values)
    return yes.holding(np.where(np.isnan(chosen), np.nan, np.where(chosen == 1, first, second)))


@CONVERSIONS.offer("c", "... recursive use.names", makes_missing=True)
def _combine(*vectors: Vector, names: Any) -> Vector | None:
    if not vectors:
        return None
    if vectors[0].kind in TEMPORAL:
        same = alike(list(vectors))
    else:
        bare = [_bare(vector) for vector in vectors]
        same = _of_kind(max((vector.kind for vector in bare), key=_RANKS.index), bare)
    values = np.concatenate([np.ravel(vector.values, "F") for vector in same])
    has_names = any(names) and len(names) == len(values)
    is_single = len(vectors) == 1 and np.ndim(vectors[0].values) == 0 and not has_names
    return replace(same[0], values=values[0] if is_single else values, names=tuple(names) if has_names else ())


@CONVERSIONS.offer("cbind", "... deparse.level")
def _bind(memory: Memory, *vectors: Vector, names: Any) -> Vector:
    if not vectors:
        raise TypeError("needs at least one column")
    parts = [ranks(memory.setdefault(at, {}), x) if x.kind == "factor" else numbers(x) for at, x in enumerate(vectors)]
    firsts = np.broadcast_arrays(*side_by_side(*(part[:, 0] if part.ndim == 2 else part for part in parts)))
    matrix = np.column_stack([part if part.ndim == 2 else first for part, first in zip(parts, firsts, strict=True)])
    return Vector("logical" if all(vector.kind == "logical" for vector in vectors) else "number", matrix)
