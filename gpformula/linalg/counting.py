"""Count the models that respect marginality, without listing them.

Take a term that needs nothing: a model either holds it, or lacks it and all that need it. What is left
splits into unrelated parts, whose counts multiply, and parts of the same shape are counted once. That
makes `.^2` and its like polynomial.
"""

import numpy as np

from gpformula.linalg.arrays import Bools

_MOST_WORK = 3_000_000  # terms visited; a second or two

Shape = tuple[tuple[int, ...], ...]  # for each term, the earlier terms that it needs


class _TooTangled(Exception):
    pass


def count_closed_sets(needs: Bools, most: int) -> int | None:
    """How many sets of at most `most` terms hold all that their members need; None if too costly."""
    known: dict[Shape, int] = {}
    work = 0
    # Counts by size are the digits of one integer, so that multiplying them is convolving them.
    digit = len(needs) + 1 if most < len(needs) else 0
    digits = (1 << digit * (most + 1)) - 1 if digit else -1

    def count(shape: Shape, remaining: list[int]) -> int:
        nonlocal work
        work += len(shape)
        if work > _MOST_WORK:
            raise _TooTangled
        total = 1
        for part in _parts(shape, remaining):
            if part not in known:
                rest = range(1, len(part))
                without = count(part, [term for term in rest if 0 not in part[term]])
                known[part] = (without + (count(part, list(rest)) << digit)) & digits
            total = total * known[part] & digits
        return total

    try:
        total = count(tuple(tuple(np.flatnonzero(row).tolist()) for row in needs), list(range(len(needs))))
    except (_TooTangled, RecursionError):
        return None
    return sum((total >> digit * size) % (1 << digit) for size in range(most + 1)) if digit else total


def _parts(shape: Shape, remaining: list[int]) -> list[Shape]:
    """The connected parts of the remaining terms, each renumbered from zero."""
    leader = {term: term for term in remaining}

    def find(term: int) -> int:
        while leader[term] != term:
            leader[term] = leader[leader[term]]
            term = leader[term]
        return term

    for term in remaining:
        for margin in shape[term]:
            if margin in leader:
                leader[find(term)] = find(margin)
    groups: dict[int, dict[int, int]] = {}
    for term in remaining:
        group = groups.setdefault(find(term), {})
        group[term] = len(group)
    return [
        tuple(tuple(group[margin] for margin in shape[term] if margin in group) for term in group)
        for group in groups.values()
    ]
