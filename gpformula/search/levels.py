"""Choose the level of each pass of a hard search; see `proof.py`.

The logarithm of a pass's work is nearly linear in its level, so the last two passes predict the next.
"""

import math
from typing import NamedTuple

import numpy as np

from gpformula.criteria.objective import Objective

GROWTH = 4.0  # What a pass should cost, in units of the one before. Then all of them cost a third more than the last.
LEAST_GROWTH = 1.3  # A pass that there is no time to make this much longer than the last would hardly raise the level.
CAUTION = 1.5  # Passes are planned to end with time to spare by this factor, since an unfinished one proves nothing.
FEWEST_STEPS = 6  # No step covers more than this part of the way to the goal, since the cost can rise suddenly.
TRIFLE = 1e7  # Multiplications. Below this, the work of a pass says little about the next.
OVERRUN = 4.0  # A pass is abandoned for a lower one once it has taken this many times its predicted time,
BRIEF = 0.02  # or this share of the search's time, if that is longer.


class Plan(NamedTuple):
    level: float
    stop_at: float


class Levels:
    def __init__(self, objective: Objective) -> None:
        spread, layout = float(np.ptp(objective.penalty)), objective.layout
        self._price = max(spread / len(objective.penalty) + objective.term_price, 1e-3)  # About that of one term.
        # No model has a higher bound.
        self._highest = float(objective.bounds(layout.required[None])[0]) + spread + objective.term_price * layout.room
        self._step = self._price / 2  # The rise in level that multiplies the work by GROWTH.
        self._wary_step = 0.0  # The same, but no more than the last two passes showed.
        self._last: tuple[float, float] | None = None  # The last finished pass's level and work.
        self._seconds = 0.0  # And its time.
        self._too_high = math.inf  # The level of a pass that was just abandoned.

    def record(self, level: float, work: float, seconds: float, is_done: bool) -> None:
        self._too_high = math.inf if is_done else level
        if not is_done:
            self._step, self._wary_step = self._step / 2, self._wary_step / 2
            return
        if self._last and self._last[0] < level < math.inf:
            growth = math.log((work + TRIFLE) / (self._last[1] + TRIFLE), GROWTH)
            rise = level - self._last[0]
            measured = rise / max(growth, 1e-9)
            # Single passes are erratic, so the step moves half way, on a log scale, and at most doubles the rise.
            self._step = min(math.sqrt(measured * self._step), 2 * rise)
            self._wary_step = min(self._step, measured)
        self._last, self._seconds = (level, work), seconds

    def plan(self, lowest: float, goal: float, now: float, give_up_at: float, deadline: float) -> Plan | None:
        """The next pass, or None to give up."""
        distance = min(goal, self._highest) - lowest
        if goal < math.inf and deadline == give_up_at == math.inf:  # No gap will be reported.
            return Plan(math.inf, math.inf)
        is_hopeful = now < deadline and self._steps_within(deadline - now) * self._wary_step >= distance
        end = deadline if is_hopeful else min(deadline, give_up_at)
        steps = self._steps_within(end - now)
        if steps < math.log(LEAST_GROWTH, GROWTH):
            if give_up_at < deadline:
                return None
            return Plan(math.inf, deadline)  # The user's time is spent in full. This pass may yet find a better model.

        rise = min(
            self._step * min(steps, 1.0), max(self._price, distance / FEWEST_STEPS), (self._too_high - lowest) / 2
        )
        if distance <= (1.5 * rise if steps >= 1.5 and self._too_high == math.inf else rise):
            return Plan(math.inf, end)
        if self._last is None:
            return Plan(lowest + rise, end)
        return Plan(lowest + rise, min(end, now + max(OVERRUN * GROWTH * self._seconds, BRIEF * (end - now))))

    def _steps_within(self, seconds: float) -> float:
        """How many steps above the last pass is the highest that would end in time."""
        return math.log(seconds / (CAUTION * self._seconds + 1e-9), GROWTH) if seconds > 0 else -math.inf
