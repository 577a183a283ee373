"""What the user demands of every model, with terms as their places in the formula."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpformula.design.design import Design
from gpformula.errors import GpError

Places = tuple[int, ...]


@dataclass(frozen=True)
class Constraints:
    force_in: Places = ()
    exposure: Places = ()
    confounders: Places = ()  # These predict the exposure, so they are forced in with it.
    never_together: tuple[Places, ...] = ()
    only_with: tuple[tuple[int, Places], ...] = ()

    @classmethod
    def read(cls, design: Design, force_in: Any, exposure: Any, never_together: Any, only_with: Any) -> Constraints:
        """From `gp_select`'s options of the same names."""
        only_with = {} if only_with is None else only_with
        if not isinstance(only_with, Mapping):
            raise GpError(f"only_with={only_with!r} is not allowed. Use a dict, such as {{'I(x^2)': 'x'}}.")
        ties = [
            (place, design.find_terms(others, "only_with"))
            for term, others in only_with.items()
            for place in design.find_terms(term, "only_with")
        ]
        return cls(
            force_in=design.find_terms(() if force_in is None else force_in, "force_in"),
            exposure=design.find_terms(() if exposure is None else exposure, "exposure"),
            never_together=_groups(design, () if never_together is None else never_together),
            only_with=tuple((place, sum((found for at, found in ties if at == place), ())) for place in dict(ties)),
        )

    @property
    def forced(self) -> Places:
        return tuple(sorted({*self.force_in, *self.exposure, *self.confounders}))


def _groups(design: Design, given: Any) -> tuple[Places, ...]:
    """Several groups, or one: [("a", "b"), ("c", "d")], ["a + b", "c + d"] or ["a", "b"]."""
    items = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    groups = [design.find_terms(item, "never_together") for item in items]
    if items and all(isinstance(item, str) and len(group) == 1 for item, group in zip(items, groups, strict=True)):
        groups = [design.find_terms(items, "never_together")]
    if any(len(group) < 2 for group in groups):
        raise GpError(f"never_together={given!r} has a group of fewer than two terms. Write it as [('a', 'b'), ...].")
    return tuple(groups)
