"""Count the sets of terms that hold all that their members need, and list them a batch at a time.

To count, take any term: a set either holds it and all that it needs, or lacks it and all that need it. What is
left splits into unrelated parts, whose counts multiply, and parts of the same shape are counted once. That
makes `.^2` and its like polynomial.
"""

from collections.abc import Iterator

import numpy as np

from gpformula.linalg.arrays import Bools

_MOST_WORK = 3_000_000  # Terms visited, which takes a second or two.
_BATCH_CELLS = 2**22  # Sets times terms in a batch of the listing, so that it takes milliseconds.

# For each term, the terms that it needs, and the terms that it clashes with.
Shape = tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]


class _TooTangled(Exception):
    pass


def count_closed_sets(needs: Bools, most: int, clashes: Bools | None = None) -> int | None:
    """How many sets of at most `most` terms hold all that their members need; None if too costly.

    `needs` is transitive, and a term clashes with whatever the terms that it needs clash with.
    """
    if most >= len(needs):
        return _count(needs, most, clashes, 0)
    counts = count_by_size(needs, most, clashes)
    return None if counts is None else sum(counts)


def count_by_size(needs: Bools, most: int, clashes: Bools | None) -> list[int] | None:
    """The same count for each size from 0 to `most`."""
    digit = len(needs) + 1
    total = _count(needs, most, clashes, digit)
    return None if total is None else [(total >> digit * size) % (1 << digit) for size in range(most + 1)]


def _count(needs: Bools, most: int, clashes: Bools | None, digit: int) -> int | None:
    """Counts by size are the digits of one integer, of `digit` bits each, so that multiplying them convolves them."""
    known: dict[Shape, int] = {}
    work = 0
    digits = (1 << digit * (most + 1)) - 1 if digit else -1

    def count(shape: Shape, remaining: list[int]) -> int:
        nonlocal work
        work += len(shape)
        if work > _MOST_WORK:
            raise _TooTangled
        total = 1
        for part in _parts(shape, remaining):
            if part not in known:
                rest, (needed, rivals) = range(1, len(part)), part[0]
                lacking = count(part, [term for term in rest if 0 not in part[term][0]])
                holding = count(part, [term for term in rest if term not in needed and term not in rivals])
                known[part] = (lacking + (holding << digit * (1 + len(needed)))) & digits
            total = total * known[part] & digits
        return total

    def members(row: Bools) -> tuple[int, ...]:
        return tuple(np.flatnonzero(row).tolist())

    shape = tuple((members(row), () if clashes is None else members(clashes[at])) for at, row in enumerate(needs))
    try:
        return count(shape, list(range(len(needs))))
    except (_TooTangled, RecursionError):
        return None


def _parts(shape: Shape, remaining: list[int]) -> list[Shape]:
    """The connected parts of the remaining terms, each renumbered from zero."""
    leader = {term: term for term in remaining}

    def find(term: int) -> int:
        while leader[term] != term:
            leader[term] = leader[leader[term]]
            term = leader[term]
        return term

    for term in remaining:
        for other in shape[term][0] + shape[term][1]:
            if other in leader:
                leader[find(term)] = find(other)
    groups: dict[int, dict[int, int]] = {}
    for term in remaining:
        group = groups.setdefault(find(term), {})
        group[term] = len(group)

    def inside(terms: tuple[int, ...], group: dict[int, int]) -> tuple[int, ...]:
        return tuple(group[term] for term in terms if term in group) if terms else ()

    return [
        tuple((inside(shape[term][0], group), inside(shape[term][1], group)) for term in group)
        for group in groups.values()
    ]


def list_closed_sets(needs: Bools, most: int, clashes: Bools) -> Iterator[Bools]:
    """The sets that `count_closed_sets` counts, in batches.

    A set is reached in just one way: by adding its terms in order, each with the later terms that it needs.
    """
    size = len(needs)
    brings, earlier = needs | np.eye(size, dtype=bool), np.tril(needs).T.astype(np.float32)
    rivals, has_ties = clashes.astype(np.float32), needs.any() or clashes.any()
    step = 1 + _BATCH_CELLS // (size * size + 1)
    stack = [(np.zeros((1, size), bool), np.array([-1]))]
    yield stack[0][0]
    while stack:
        sets, last = stack.pop()
        is_open = (np.arange(size) > last[:, None]) & ~sets
        if has_ties:
            is_open &= ~sets @ earlier + sets @ rivals == 0
        parents, last = np.nonzero(is_open)
        sets = sets[parents] | brings[last]
        counts = sets.sum(axis=1)
        if (counts <= most).any():
            yield sets[counts <= most]
        sets, last = sets[counts < most], last[counts < most]
        stack += [(sets[at : at + step], last[at : at + step]) for at in range(0, len(sets), step)]
