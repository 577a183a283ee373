"""Match a call's arguments as R does, and turn each into what the function's annotation asks for.

R matches whole names first, then names that are the start of exactly one parameter, then positions. A function is
declared with all of R's parameters in R's order, so that positions agree. One that its Python signature lacks is
refused by name. A function says why it refuses in words that follow its name: "needs numbers".
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpformula.formula.vectors import Memory, Vector, flat, numbers

Arguments = Sequence[tuple[str, Any]]  # Each has its name, or "".
DOTS = "..."


class Refusal(ValueError):
    """A call that cannot be given R's value. The message starts with the function's name."""


def _single(vector: Vector, name: str, wanted: str) -> Vector:
    if np.size(vector.values) != 1 or vector.missing.any() or (vector.kind == "text") != (wanted == "string"):
        raise ValueError(f"needs one {wanted} for {name}")
    return vector


def _flag(vector: Vector, name: str) -> bool:
    if name == "na.rm" and vector.kind != "logical":  # R's mean() takes 1 for FALSE, and its sum() for TRUE.
        raise ValueError("needs TRUE or FALSE for na.rm")
    return bool(numbers(_single(vector, name, "TRUE or FALSE")).item())


_CONVERSIONS: dict[str, Callable[[Vector, str], Any]] = {
    "Vector": lambda vector, name: vector,
    "Column": lambda vector, name: flat(vector),
    "Floats": lambda vector, name: numbers(vector),
    "float": lambda vector, name: numbers(_single(vector, name, "number")).item(),
    "bool": _flag,
    "str": lambda vector, name: _single(vector, name, "string").levels[int(vector.values.item()) - 1],
}
Column = Vector  # As an annotation, it refuses a matrix.


class Builtin:
    """One function or operator. Parameters named `memory`, `n_rows` and `names` are filled in, not matched."""

    def __init__(self, name: str, formals: str, function: Callable[..., Any], makes_missing: bool) -> None:
        self.name, self.formals, self.function, self.makes_missing = name, formals.split(), function, makes_missing
        self.title = f"{name}()" if name[0].isalpha() else f"'{name}'"
        self._parameters = {
            DOTS if parameter.kind is parameter.VAR_POSITIONAL else key: parameter
            for key, parameter in inspect.signature(function).parameters.items()
        }

    def __repr__(self) -> str:
        return self.title

    def takes(self, formal: str) -> bool:
        return formal.replace(".", "_") in self._parameters or formal in self._parameters

    def match(self, arguments: Arguments) -> dict[str, Any]:
        """Each parameter's argument. That of `...` is a list of names and arguments."""
        before_dots = self.formals[: self.formals.index(DOTS)] if DOTS in self.formals else self.formals
        matched: dict[str, Any] = {}
        rest = []
        whole = {name.replace("_", ".") for name, _ in arguments}
        for name, value in arguments:
            spelled = name.replace("_", ".")
            formals = [formal for formal in self.formals if formal.replace("_", ".") == spelled]
            if name and not formals:
                formals = [formal for formal in before_dots if formal.startswith(name) and formal not in whole]
            if len(formals) > 1 or (formals and formals[0] in matched):
                raise TypeError(f"cannot tell which argument '{name}' is. Name each once, in full")
            if formals:
                matched[formals[0]] = value
            elif name and not (self.takes(DOTS) and self.takes("names")):
                raise TypeError(f"has no argument '{name}' here. It takes {self._offered}")
            else:
                rest.append((name, value))
        for formal in before_dots:
            if formal not in matched and (places := [at for at, (name, _) in enumerate(rest) if not name]):
                matched[formal] = rest.pop(places[0])[1]
        if rest and not self.takes(DOTS):
            raise TypeError(f"was given too many arguments. It takes {self._offered}")
        for formal in matched:
            if not self.takes(formal):
                raise TypeError(f"does not support R's argument '{formal}'. It takes {self._offered}")
        return matched | ({DOTS: rest} if self.takes(DOTS) else {})

    @property
    def _offered(self) -> str:
        return ", ".join(filter(self.takes, self.formals))

    def apply(self, matched: dict[str, Any], read: Callable[[Any, str], Vector], memory: Memory, n_rows: int) -> Any:
        def converted(value: Any, parameter: inspect.Parameter, formal: str, key: str) -> Any:
            wanted, _, optional = parameter.annotation.partition(" | ")
            if wanted == "Any" or (value is None and optional):
                return value
            if value is None:
                raise TypeError(f"cannot take NULL for {formal}")
            return _CONVERSIONS[wanted](read(value, key), formal)

        dots = [pair for pair in matched.get(DOTS, ()) if pair[1] is not None]
        given = {formal.replace(".", "_"): formal for formal in matched}
        own = {"memory": memory, "n_rows": n_rows, "names": [name for name, _ in dots]}
        positional, keywords = [], {}
        for key, parameter in self._parameters.items():
            if key == DOTS:
                positional += [converted(value, parameter, DOTS, f"..{at}") for at, (_, value) in enumerate(dots)]
                continue
            if key in given:
                value = converted(matched[given[key]], parameter, given[key], given[key])
            elif (value := own.get(key, parameter.default)) is parameter.empty:
                raise TypeError(f"needs the argument '{key}'")
            if parameter.kind is parameter.KEYWORD_ONLY:
                keywords[key] = value
            else:
                positional.append(value)
        return self.function(*positional, **keywords)


class Table(dict[str, Builtin]):
    """A module's functions, by their names in a formula."""

    def offer(self, name: str, formals: str, makes_missing: bool = False) -> Callable[[Any], Any]:
        """Unless a function `makes_missing`, a NaN that it makes from numbers is an error, as log(-1) is."""

        def declare(function: Any) -> Any:
            self[name] = Builtin(name, formals, function, makes_missing)
            return function

        return declare
