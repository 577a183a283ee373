"""The user's rules on which terms may appear together, with all that follows from them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpformula.linalg.arrays import Bools, Ints


@dataclass(frozen=True)
class Rules:
    """Rules on a layout's blocks. Their consequences are spelt out, so they hold whichever blocks are later dropped."""

    ties: Ints  # (2, ties): a model with block ties[0] holds block ties[1].
    clashes: Ints  # (2, clashes): no model holds both blocks. Each pair is there both ways.
    required: Bools  # Every model holds these: the forced blocks, and what they need.
    banned: Bools  # No model can hold these.

    @classmethod
    def derive(cls, ties: Ints, groups: Iterable[list[int]], required: Bools) -> Rules:
        """From direct ties, margins among them, and groups of blocks of which a model has at most one."""
        groups, ties = list(groups), transitive(ties)
        # A wide design has too many blocks for a matrix of them all.
        blocks = np.unique(np.concatenate([ties.ravel(), *(np.array(group, np.intp) for group in groups)]))
        brings = np.eye(len(blocks), dtype=bool)
        brings[tuple(blocks.searchsorted(ties))] = True
        rivals = np.zeros(brings.shape, np.float32)
        for group in groups:
            rivals[np.ix_(blocks.searchsorted(group), blocks.searchsorted(group))] = 1
        np.fill_diagonal(rivals, 0)
        clashes = brings @ rivals @ brings.T > 0

        required, banned = required.copy(), np.zeros(len(required), bool)
        required[blocks] = brings[required[blocks]].any(axis=0)
        banned[blocks] = clashes.diagonal() | clashes[required[blocks]].any(axis=0)
        return cls(ties, blocks[np.argwhere(clashes).T], required, banned)

    def keeping(self, stays: Bools) -> Rules:
        return Rules(
            renumbered(self.ties, stays), renumbered(self.clashes, stays), self.required[stays], self.banned[stays]
        )

    def allow(self, models: Bools) -> Bools:
        return np.asarray(
            (models[..., self.ties[0]] <= models[..., self.ties[1]]).all(axis=-1)
            & ~(models[..., self.clashes[0]] & models[..., self.clashes[1]]).any(axis=-1)
            & models[..., self.required].all(axis=-1)
            & ~models[..., self.banned].any(axis=-1)
        )


def transitive(pairs: Ints) -> Ints:
    """The pairs (a, c) of different blocks such that a chain of the given pairs leads from a to c."""
    reached: dict[int, set[int]] = {}
    for block, other in pairs.T.tolist():
        reached.setdefault(block, set()).add(other)
    for block, others in reached.items():
        waiting = list(others)
        while waiting:
            new = reached.get(waiting.pop(), others) - others
            others |= new
            waiting += new
        others.discard(block)
    closed = [(block, other) for block, others in reached.items() for other in sorted(others)]
    return np.array(closed, np.intp).reshape(-1, 2).T


def renumbered(pairs: Ints, stays: Bools) -> Ints:
    """The pairs of blocks that both stay, by their new numbers."""
    return (np.cumsum(stays) - 1)[pairs[:, stays[pairs].all(axis=0)]]
