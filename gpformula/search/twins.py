"""Models that differ only by interchangeable terms, and so have the same fit and score.

Twenty totals beside their two parts give the best model 3^20 such twins. The tree therefore gives up a node in
which a term could be exchanged for an earlier one, and the few twins that the table has room for are put back
afterwards. Only terms with no margins or rules are exchanged, so a twin of an allowed model is always allowed.
"""

from collections.abc import Iterator

import numpy as np

from gpformula.linalg.arrays import Bools
from gpformula.search.kernels import FREE, IN, OUT, Status
from gpformula.search.space import Space


def exchanges(space: Space, model: Bools, outsiders: Bools) -> Iterator[tuple[int, int]]:
    """The pairs of a term of the model and an outsider that can take its place, whatever else the model gains."""
    layout = space.layout
    assert layout.aliases
    is_plain = layout.is_replaceable & layout.is_candidate & layout.is_open & ~space.blocks.is_tied
    if not (model & is_plain).any():
        return
    for outsider in np.flatnonzero(outsiders & is_plain & layout.spanned(model[None])[0]).tolist():
        columns = model[layout.owners] | (layout.owners == outsider)
        relations = layout.aliases.among(columns)[1]
        partners = relations[relations[:, layout.owners == outsider].any(axis=1)].any(axis=0)
        for block in set(layout.owners[partners].tolist()) - {outsider}:
            if is_plain[block] and (
                layout.widths[block] == layout.widths[outsider] == 1 or _have_one_span(space, block, outsider)
            ):
                yield block, outsider


def _have_one_span(space: Space, block: int, other: int) -> bool:
    models = np.repeat(space.layout.required[None], 3, axis=0)
    models[:2, block] = models[1:, other] = True
    return len(set(space.layout.sizes(models).tolist())) == 1


def twins(space: Space, model: Bools) -> list[Bools]:
    """The models one exchange away."""
    found = []
    for block, outsider in exchanges(space, model, ~model):
        found.append(model.copy())
        found[-1][[block, outsider]] = False, True
    return found


def settled(space: Space, status: Status) -> Status | None:
    """A node's status with the terms out that could add nothing; or None if the search can do without the node."""
    layout = space.layout
    if layout.aliases is None:
        return status
    model = layout.completed((status == IN) & layout.is_candidate)
    may_be_needed = layout.needs[status != OUT].any(axis=0)
    if (layout.idle_terms(model) & ~may_be_needed).any():
        return None
    is_alone = ~(layout.needs & ~model).any(axis=1)  # It would bring no other block in.
    is_useless = (status == FREE) & layout.is_candidate & is_alone & ~may_be_needed & layout.spanned(model[None])[0]
    status = np.where(is_useless, np.int8(OUT), status)
    pairs = exchanges(space, model, status == OUT)
    return None if any(layout.positions[outsider] < layout.positions[block] for block, outsider in pairs) else status
