"""What a formula takes from its caller, in the smallest pieces that new rows need.

In `f(x - df.x.mean())` those are the function `f` and the number `df.x.mean()`: the largest parts that involve no
column. A saved result holds these and not `df`, and gives them back by their text when its formula is read again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpformula.errors import GpError, listing

_LIBRARIES = ("builtins", "math", "numpy", "pandas", "patsy", "scipy")


class MissingFunction(GpError):
    """A saved result needs one of the user's functions again."""


@dataclass(frozen=True)
class Unavailable:
    """Stands for a value that was not saved, or cannot be opened here."""

    stored: Any = None  # It is saved again as it came, for a Python that can open it.


@dataclass(frozen=True)
class Borrowed:
    names: tuple[str, ...]  # It was computed from these objects of the caller's.
    value: Any
    makes_missing: bool = False  # A missing value in the expression around it may be intended.

    @property
    def is_users_function(self) -> bool:
        library = str(getattr(self.value, "__module__", None)).partition(".")[0]
        return callable(self.value) and not isinstance(self.value, np.ufunc) and library not in _LIBRARIES


class SavedContext(dict[str, Any]):
    """The caller of a formula that is read again. The pieces in `borrowed` are not computed."""

    def __init__(self, names: Mapping[str, Any], borrowed: Mapping[str, Borrowed]) -> None:
        super().__init__(names)
        self.borrowed = borrowed


def names_to_ask_for(pieces: Mapping[str, Borrowed]) -> list[str]:
    """What to give again when an expression no longer has its saved values."""
    suspects = [piece for piece in pieces.values() if isinstance(piece.value, Unavailable) or piece.is_users_function]
    return list(dict.fromkeys(name for piece in suspects for name in piece.names))


def asking_for(names: list[str], label: str) -> MissingFunction:
    example = ", ".join(f'"{name}": {name if name.isidentifier() else "..."}' for name in names)
    return MissingFunction(
        f"Computing {label} again needs your {listing(names)}, which the saved result does not hold in a form that "
        f"works here. Give {'them' if names[1:] else 'it'} first: result = result.with_context({{{example}}})."
    )
