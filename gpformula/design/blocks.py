"""Split a formula's span into blocks such that every subset of terms is a set of whole blocks.

How a term is coded depends on its company: in `0 + f + g`, g gains a column when f leaves. Slicing the full
matrix would then fit the wrong models. But a term's span never changes. It is the sum of its pieces: its
numeric variables times the contrasts of each subset of its factors. So the search gets the pieces. A piece
belongs to the one smallest term that has it; if there are several, it is a shared block that they all need.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gpformula.design.values import Factor, Values
from gpformula.formula.terms import Term
from gpformula.linalg.layout import Layout
from gpformula.options import check_size


@dataclass(frozen=True)
class Blocks:
    layout: Layout
    pieces: list[Term]  # in the order of the layout's columns


def _widths(values: Values) -> tuple[int, int]:
    """A variable's columns as contrasts, and in full."""
    if isinstance(values, Factor):
        return len(values.levels) - 1, len(values.levels)
    width = 1 if values.ndim == 1 else values.shape[1]
    return width, width


def arrange_blocks(
    terms: Sequence[Term],
    names: Sequence[str],
    values: Mapping[str, Values],
    intercept: bool,
    forced: set[int],
    max_terms: int | None,
    n: int,
) -> Blocks:
    widths = {key: _widths(values[key]) for term in terms for key in term}
    sets = [frozenset(term) for term in terms]
    holders: dict[frozenset[str], list[int]] = {}
    spelled: dict[frozenset[str], Term] = dict(zip(sets, terms, strict=True))
    total = int(intercept)

    def width(piece: frozenset[str]) -> int:
        return math.prod(widths[key][0] for key in piece)

    def refuse_if_huge(columns: int) -> None:
        """Empty cells may yet bring a small design below n columns, so that is judged once it is built."""
        widest = max(range(len(terms)), key=lambda place: width(sets[place]), default=0)
        hint = (
            f" The term {names[widest]} alone has {width(sets[widest]):,}."
            if terms and width(sets[widest]) > 20
            else ""
        )
        check_size(max(n, columns + 1) if columns <= 4 * n else n, columns, hint)

    for place, term in enumerate(terms):
        factors = [key for key in term if isinstance(values[key], Factor) and widths[key][0]]
        numeric = frozenset(key for key in term if not isinstance(values[key], Factor))
        if len(factors) > 10 or total > 100_000:
            refuse_if_huge(max(total, math.prod(widths[key][1] for key in term)))
        for size in range(len(factors) + 1):
            for some in combinations(factors, size):
                piece = numeric.union(some)
                if piece or not intercept:
                    total += 0 if piece in holders else width(piece)
                    holders.setdefault(piece, []).append(place)
                    spelled.setdefault(piece, tuple(key for key in term if key in piece))
    refuse_if_huge(total)

    margins = _margins(sets)
    owned: dict[tuple[int, ...], list[frozenset[str]]] = {(place,): [] for place in range(len(terms))}
    for piece, places in holders.items():
        smallest = places if len(places) == 1 else [place for place in places if not margins[place, places].any()]
        owned.setdefault(tuple(smallest), []).append(piece)
    if intercept:
        owned = {(): [frozenset()], **owned}
        spelled[frozenset()] = ()

    first = int(intercept)
    needs = np.zeros((len(owned), len(owned)), bool)
    own = slice(first, first + len(terms))
    needs[own, own] = margins
    for block, owners in list(enumerate(owned))[own.stop :]:
        needs[own, block] = margins[:, owners].any(axis=1)
        needs[first + np.array(owners), block] = True
    positions = np.array([owners[0] if len(owners) == 1 else -1 for owners in owned], np.intp)
    layout, order = Layout.arrange(
        [" and ".join(names[place] for place in owners) or "Intercept" for owners in owned],
        np.array([sum(map(width, pieces)) for pieces in owned.values()], np.intp),
        positions,
        np.argwhere(needs).T,
        np.array([not owners or (len(owners) == 1 and owners[0] in forced) for owners in owned], bool),
        intercept=intercept,
        max_terms=max_terms,
    )
    groups = list(owned.values())
    pieces = [spelled[piece] for block in order for piece in groups[block]]
    return Blocks(layout if layout.widths.all() else layout.keeping(np.ones(total, bool)), pieces)


def _margins(sets: Sequence[frozenset[str]]) -> np.ndarray:
    """margins[i, j]: term j's variables are a proper subset of term i's."""
    if all(len(members) == 1 for members in sets):
        return np.zeros((len(sets), len(sets)), bool)
    places = {key: place for place, key in enumerate(frozenset().union(*sets))}
    holds = np.zeros((len(sets), len(places)), np.float32)
    for row, members in zip(holds, sets, strict=True):
        row[[places[key] for key in members]] = 1
    return ((1 - holds) @ holds.T == 0) & ~np.eye(len(sets), dtype=bool)
