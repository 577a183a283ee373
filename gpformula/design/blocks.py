"""Split a formula's span into blocks such that every subset of terms is a set of whole blocks.

How a term is coded depends on its company: in `0 + f + g`, g gains a column when f leaves. Slicing the full
matrix would then fit the wrong models. But a term's span never changes. It is the sum of its pieces: its
numeric variables times the contrasts of each subset of its factors. So the search gets the pieces. A piece
belongs to the one smallest term that has it; if there are several, it is a shared block that they all need.

Most terms are a single variable that meets no other. Such a term is its own only piece, and skips all this.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gpformula.design.limits import MOST_MARGINS, refuse_if_oversized
from gpformula.design.values import Factor, Values
from gpformula.errors import GpError
from gpformula.formula.terms import Term
from gpformula.linalg.layout import Layout

Members = frozenset[str]


@dataclass(frozen=True)
class Blocks:
    layout: Layout
    pieces: list[Term]  # in the order of the layout's columns


def width_of(values: Values) -> int:
    """A variable's columns beside an intercept."""
    if values.ndim == 1:
        return 1
    return len(values.levels) - 1 if isinstance(values, Factor) else values.shape[1]


def full_width(variables: Iterable[Values]) -> int:
    """The columns of these variables' interaction, when the model has none of its margins."""
    return math.prod(width_of(values) + isinstance(values, Factor) for values in variables)


def arrange_blocks(
    terms: Sequence[Term],
    names: Sequence[str],
    values: Mapping[str, Values],
    intercept: bool,
    forced: set[int],
    max_terms: int | None,
    n: int,
    absorbed: int | None = None,
) -> Blocks:
    """`absorbed` is the place of a one-factor term that no other term involves, and that the caller fits itself.

    That term spans the constant, so neither it nor the intercept gets a block, and `max_terms` does not count it.
    Code the pieces with `constant_is_spanned=True`.
    """
    has_constant = intercept or absorbed is not None
    intercept = intercept and absorbed is None
    crossed = {key for term in terms if len(term) > 1 for key in term}
    if not has_constant:
        crossed.update(term[0] for term in terms if isinstance(values[term[0]], Factor))
    tangled = {place: term for place, term in enumerate(terms) if term[0] in crossed}

    # Until they are arranged, the blocks are the terms in their places, then the intercept, then the shared ones.
    widths = [width_of(values[term[0]]) for term in terms] + [1]
    for place in (*tangled, *([] if absorbed is None else [absorbed])):
        widths[place] = 0
    own_columns = sum(widths) - 1 + intercept
    _refuse_if_oversized(n, own_columns, names, widths)
    holders = _find_pieces(tangled, names, values, has_constant, n, own_columns)
    margins = _find_margins(tangled)

    labels = [*names, "Intercept"]
    pieces: dict[int, list[Term]] = {place: [] for place in tangled}
    pieces[len(terms)] = [()]
    shared: dict[tuple[int, ...], int] = {}
    links = {(place, margin) for place, held in margins.items() for margin in held}
    for piece, places in holders.items():
        having = set(places)
        owners = tuple(place for place in places if having.isdisjoint(margins[place]))
        block = owners[0] if len(owners) == 1 else shared.setdefault(owners, len(labels))
        if block == len(labels):
            labels.append(" and ".join(names[place] for place in owners))
            widths.append(0)
        if len(owners) > 1:
            links.update((place, block) for place in places)
        widths[block] += math.prod(width_of(values[key]) for key in piece)
        pieces.setdefault(block, []).append(tuple(key for key in terms[places[0]] if key in piece))

    is_forced = np.zeros(len(labels), bool)
    is_forced[[*forced, len(terms)]] = True
    positions = np.arange(len(labels))
    positions[len(terms) :] = -1
    others = np.delete(np.arange(len(labels)), [len(terms)] + ([] if absorbed is None else [absorbed]))
    blocks = np.concatenate([[len(terms)], others]) if intercept else others
    renumbered = np.empty(len(labels), np.intp)
    renumbered[blocks] = np.arange(len(blocks))
    layout, order = Layout.arrange(
        [labels[block] for block in blocks.tolist()],
        np.array(widths, np.intp)[blocks],
        positions[blocks],
        renumbered[np.array(sorted(links), np.intp).reshape(-1, 2).T],
        is_forced[blocks],
        intercept=intercept,
        max_terms=max_terms,
    )
    in_order: list[Term] = []
    for block in blocks[order].tolist():
        if block in pieces:
            in_order += pieces[block]
        elif widths[block]:
            in_order.append(terms[block])
    return Blocks(layout if layout.widths.all() else layout.keeping(np.ones(sum(layout.widths), bool)), in_order)


def _refuse_if_oversized(n: int, columns: int, names: Sequence[str], widths: Sequence[int]) -> None:
    widest = max(widths)
    is_to_blame = 10 * widest > columns and widest > 1
    hint = f" The term {names[widths.index(widest)]} alone has {widest:,}." if is_to_blame else ""
    refuse_if_oversized(n, columns, hint)


def _find_pieces(
    terms: Mapping[int, Term],
    names: Sequence[str],
    values: Mapping[str, Values],
    has_constant: bool,
    n: int,
    columns: int,
) -> dict[Members, list[int]]:
    """The terms that have each piece. `columns` counts those of the terms that are not given here."""
    factors = {}
    n_margins = 0
    for place, term in terms.items():
        factors[place] = [key for key in term if isinstance(values[key], Factor) and width_of(values[key])]
        in_full = full_width(values[key] for key in term)
        _refuse_if_oversized(n, in_full, [names[place]], [in_full])
        n_margins += max(2 ** len(factors[place]), min(2 ** len(term), len(terms)))
        if n_margins > MOST_MARGINS:
            raise GpError(
                f"The formula's interactions have more than {MOST_MARGINS:,} margins in all, which is the limit. "
                "Use a lower order of interaction."
            )
    holders: dict[Members, list[int]] = {}
    for place, term in terms.items():
        numeric = frozenset(key for key in term if not isinstance(values[key], Factor))
        for size in range(0 if numeric or not has_constant else 1, len(factors[place]) + 1):
            for some in combinations(factors[place], size):
                if (piece := numeric.union(some)) not in holders:
                    columns += math.prod(width_of(values[key]) for key in piece)
                holders.setdefault(piece, []).append(place)
        refuse_if_oversized(n, columns)
    return holders


def _find_margins(terms: Mapping[int, Term]) -> dict[int, list[int]]:
    """For each term, those made of some of its variables. We try its subsets or the terms, whichever are fewer."""
    places = {frozenset(term): place for place, term in terms.items()}
    margins = {}
    for members, place in places.items():
        if 2 ** len(members) > len(places):
            margins[place] = [other for some, other in places.items() if some < members]
        else:
            subsets = (frozenset(some) for size in range(1, len(members)) for some in combinations(members, size))
            margins[place] = [places[some] for some in subsets if some in places]
    return margins
