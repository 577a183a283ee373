"""The package's error and warning, and the phrases that their messages share."""

import difflib
import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class GpError(ValueError):
    """Input that gpformula cannot use. The message names the cause and the fix."""


class GpWarning(UserWarning):
    """A result that needs a second look."""


def warn(message: str) -> None:
    """Issue a GpWarning that points at the user's line, however deep the call."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("gpformula.", "functools")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, GpWarning, stacklevel=level)


def listing(items: Any, most: int = 6) -> str:
    """'a, b, c and 4 more', from anything with a length."""
    shown = ", ".join(str(item) for item in islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def rows_phrase(labels: Any, most: int = 6) -> str:
    return ("row " if len(labels) == 1 else "rows ") + listing(labels, most)


def suggestion(word: str, known: Iterable[str], noun: str) -> str:
    """A sentence with the nearest of `known`, or with the list when none is near."""
    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if near:
        return f"Did you mean '{by_folded[near[0]]}'?"
    return f"The {noun} are: {listing(by_folded.values(), 16) or 'none'}."


def check_choice(option: str, value: object, allowed: Sequence[str], other: str = "") -> None:
    if not (isinstance(value, str) and value in allowed):
        choices = ", ".join(map(repr, allowed)) + (f", {other}" if other else "")
        raise GpError(f"{option}={value!r} is not allowed. Use one of: {choices}.")


class UnknownOption(GpError, TypeError):
    """A misspelt keyword, which is a TypeError in any Python call."""


def names_unknown_options(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for name in options:
            if name not in known:
                raise UnknownOption(f"There is no option '{name}'. {suggestion(name, known, 'options')}")
        return function(*arguments, **options)

    return checked
