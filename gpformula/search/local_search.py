"""Good models found quickly, on the bound alone. They give the exact search a cutoff to prune with."""

import heapq
import math
from time import monotonic

import numpy as np

from gpformula.linalg.arrays import Bools, Floats
from gpformula.search import kernels
from gpformula.search.bound import Bound

SLICE = 5e7  # multiplications between looks at the clock and the keyboard


class LocalSearch:
    """Models are masks of the free blocks."""

    def __init__(self, bound: Bound, room: int, term_price: float, deadline: float) -> None:
        self.bound, self.room, self.term_price, self.deadline = bound, room, term_price, deadline
        self._neighbours = np.empty(len(bound.widths))
        self._scratch = bound.scratch()
        self._restart(full=False)

    def _restart(self, full: bool) -> None:
        bound = self.bound
        cross = bound.beta if full else bound.gram @ bound.beta
        swept = np.empty((len(cross) + 1, len(cross) + 1))
        swept[:-1, :-1] = -bound.inverse if full else bound.gram
        swept[-1, :-1] = swept[:-1, -1] = cross
        swept[-1, -1] = 0.0 if full else cross @ bound.beta
        self._swept, self._held = swept.ravel(), np.full(len(bound.widths), full)

    def _improve(self, model: Bools, floor: Floats, moves: int) -> float:
        bound = self.bound
        return kernels.improve(
            *(self._swept, self._held, model, bound.starts, bound.is_term, bound.needs, self.room),
            *(floor, self.term_price, moves, self._neighbours, *self._scratch),
        )

    def descend(self, model: Bools, floor: Floats) -> tuple[float, Bools]:
        """The local minimum reached from `model`, and its bound."""
        model = model.copy()
        most = 4 * len(model)
        moves = min(most, 1 + int(SLICE / len(self._swept)))
        for _ in range(0, most, moves):
            before = model.tobytes()
            value = self._improve(model, floor, moves)
            if moves == most or model.tobytes() == before or monotonic() > self.deadline:
                break
        return value, model

    def first_guess(self, floor: Floats) -> Bools:
        """The better of the minima reached from the empty model and from the full one."""
        value, model = self.descend(np.zeros(len(self._held), bool), floor)
        if 12 < len(model) <= self.room + (~self.bound.is_term).sum():
            self._restart(full=True)
            other_value, other = self.descend(np.ones(len(model), bool), floor)
            return other if other_value < value else model
        return model

    def around(self, model: Bools, floor: Floats, count: int) -> Bools:
        """`count` low models, by best-first search from `model`."""
        if count == 1:
            return model[None]
        queue, seen, taken = [(0.0, model.tobytes())], {model.tobytes()}, list[Bools]()
        while queue and len(taken) < count:
            taken.append(np.frombuffer(heapq.heappop(queue)[1], bool).copy())
            if monotonic() > self.deadline and len(taken) > 4:
                break
            self._improve(taken[-1], floor, 0)
            for block in np.argsort(self._neighbours)[: 2 * count]:
                key = self._toggled(taken[-1], block).tobytes()
                if key not in seen and self._neighbours[block] < math.inf:
                    seen.add(key)
                    heapq.heappush(queue, (self._neighbours[block], key))
        return np.array(taken)

    def walk(self, start: Bools, floor: Floats, steps: int) -> Bools:
        """`start`, and the models met by making the best drop, or the best addition, again and again."""
        models = [start]
        for dropping in (True, False):
            model = start
            for _ in range(steps):
                self._improve(model, floor, 0)
                values = np.where((model == dropping) & self.bound.is_term, self._neighbours, math.inf)
                if not values.min() < math.inf:
                    break
                models.append(model := self._toggled(model, int(values.argmin())))
        return np.array(models)

    def shake(self, model: Bools, floor: Floats, rng: np.random.Generator) -> tuple[float, Bools]:
        """The local minimum reached after a few random drops and additions."""
        held = np.flatnonzero(model)
        for block in rng.choice(held, min(len(held), int(rng.integers(1, 7))), replace=False):
            model = self._toggled(model, block) if model[block] else model
        for block in rng.integers(len(model), size=rng.integers(0, 7)):
            grown = self._toggled(model, block)
            model = grown if (grown & self.bound.is_term).sum() <= self.room else model
        return self.descend(model, floor)

    def _toggled(self, model: Bools, block: int) -> Bools:
        needs = self.bound.needs
        toggled = model & ~needs[:, block] if model[block] else model | needs[block]
        toggled[block] = not model[block]
        return toggled
