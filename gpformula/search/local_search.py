"""Good models found quickly, on the bound alone. They give the exact search a cutoff to prune with."""

import heapq
import math
from time import monotonic

import numpy as np

from gpformula.linalg.arrays import Bools, Floats
from gpformula.search import kernels
from gpformula.search.bound import Bound, new_scratch
from gpformula.search.kernels import Costs, Sweeps
from gpformula.search.space import Space
from gpformula.search.tree import Wanted

SLICE = 2e8  # Multiplications between looks at the clock and the keyboard.
SECOND_START = 12  # With no more terms than this, the tree mends a poor guess sooner than a second start would.
MOST_SHAKEN = 6  # Drops, and additions, in one random restart.


class LocalSearch:
    """`floor` is the price of each p, as in `Prices`. Models may have idle terms; see `Leaderboard.offer`."""

    def __init__(self, space: Space, root: Bound, wanted: Wanted, deadline: float) -> None:
        self.space, self.layout, self.deadline = space, space.layout, deadline
        self.wanted = wanted  # It may be changed between calls.
        self._root = root if root.blocks is space.blocks else None  # Then its matrices are those of all the columns.
        self._scratch = new_scratch(space.blocks, len(space.columns))
        starts = np.maximum(self.layout.starts - self.layout.starts[self.layout.n_forced], 0)
        width = len(space.columns)
        self._sweeps = Sweeps(np.empty((width + 1) ** 2), np.zeros(width, bool), starts, self.layout.is_open)
        self.restart()

    def restart(self, full: bool = False) -> None:
        """Forget the rounding of all earlier moves."""
        columns, target, root = self.space.columns, self.space.target, self._root
        matrix = self._sweeps.matrix.reshape(len(columns) + 1, -1)
        if full and root:
            matrix[:-1, :-1], matrix[-1, :-1], matrix[-1, -1] = -root.inverse, root.beta, 0.0
        else:
            matrix[:-1, :-1] = root.gram if root else columns @ columns.T
            matrix[-1, :-1], matrix[-1, -1] = columns @ target, target @ target
        matrix[:-1, -1], self._sweeps.is_swept[:] = matrix[-1, :-1], full and root is not None

    def _improve(self, model: Bools, floor: Floats, moves: int) -> float:
        """Make up to `moves` moves in place, and return the bound. It is infinite if time runs out."""
        floor = floor[self.space.forced_rank :]
        costs = Costs(floor, floor, self.wanted.term_price, math.inf, self.wanted.fewest, self.wanted.most, 0.0)
        while True:
            value, made = kernels.improve(self._sweeps, model, self.space.blocks, costs, moves, SLICE, self._scratch)
            moves -= made
            if value < math.inf or monotonic() > self.deadline:
                return value

    def _toggles(self, model: Bools, floor: Floats) -> Floats:
        """The bound after toggling each block."""
        is_in_time = self._improve(model, floor, 0) < math.inf
        return self._scratch.values[: len(model)] if is_in_time else np.full(len(model), math.inf)

    def descend(self, model: Bools, floor: Floats) -> tuple[float, Bools]:
        """The local minimum reached from `model`, and its bound."""
        model = model.copy()
        return self._improve(model, floor, 4 * len(model)), model

    def first_guess(self, floor: Floats) -> Bools:
        """The better of the minima reached from the smallest model and from the full one."""
        layout = self.layout
        value, model = self.descend(layout.required, floor)
        if SECOND_START < layout.n_candidates <= self.wanted.most and not layout.rules:
            self.restart(full=True)
            other_value, other = self.descend(np.ones(len(model), bool), floor)
            return other if other_value < value else model
        return model

    def around(self, model: Bools, floor: Floats, count: int) -> Bools:
        """Up to `count` low models, by best-first search from `model`."""
        if count == 1:
            return model[None]
        queue, seen, taken = [(0.0, model.tobytes())], {model.tobytes()}, list[Bools]()
        while queue:
            taken.append(np.frombuffer(heapq.heappop(queue)[1], bool).copy())
            if len(taken) == count or (monotonic() > self.deadline and len(taken) > 4):
                break
            values = self._toggles(taken[-1], floor)
            for block in np.argsort(values)[: 2 * (count - len(taken))].tolist():
                key = self._toggled(taken[-1], block).tobytes()
                if key not in seen and values[block] < math.inf:
                    seen.add(key)
                    heapq.heappush(queue, (values[block], key))
        return np.array(taken)

    def walk(self, start: Bools, floor: Floats, steps: int) -> Bools:
        """`start`, and the models met by making the best drop, or the best addition, again and again."""
        models = [start]
        for dropping in (True, False):
            model = start.copy()
            for _ in range(steps):
                values = np.where((model == dropping) & self.layout.is_candidate, self._toggles(model, floor), math.inf)
                if not values.min() < math.inf:
                    break
                models.append(model := self._toggled(model, int(values.argmin())))
        return np.array(models)

    def shake(self, model: Bools, floor: Floats, rng: np.random.Generator) -> tuple[float, Bools]:
        """The local minimum reached after a few random drops and additions."""
        layout = self.layout
        held, lacked = np.flatnonzero(model & layout.is_open), np.flatnonzero(~model & layout.is_open)
        for block in rng.permutation(held)[: rng.integers(MOST_SHAKEN) + 1]:
            model = self._toggled(model, block) if model[block] else model
        for block in rng.permutation(lacked)[: rng.integers(MOST_SHAKEN + 1)]:
            grown = self._toggled(model, block)
            if layout.term_counts(grown) <= self.wanted.most and not (layout.clashes[block] & grown).any():
                model = grown
        return self.descend(model, floor)

    def _toggled(self, model: Bools, block: int) -> Bools:
        needs = self.layout.needs
        toggled = model & ~needs[:, block] if model[block] else model | needs[block]
        toggled[block] = not model[block]
        return toggled
