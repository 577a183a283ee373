"""A design's private copy of the columns that it uses."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from gpformula.errors import GpError
from gpformula.formula.expression import Scope


class Columns(Mapping[str, pd.Series]):
    """Plain numbers share one array, because a Series for each of 100,000 columns would take seconds to make."""

    def __init__(self, names: list[str], scope: Scope) -> None:
        self._names, self._index = names, scope.frame.index
        self.places, self.numbers = scope.frame.numbers(names)  # A plain column is `numbers[places[name]]`.
        self.unreadable: dict[str, GpError] = {}
        self._others: dict[str, pd.Series] = {}
        for name in names if len(self.places) < len(names) else ():
            if name not in self.places:
                try:
                    self._others[name] = scope.column(name)
                except GpError as error:
                    self.unreadable[name] = error

    def keep_only(self, names: Iterable[str]) -> None:
        self._names = list(names)
        self.places = {name: self.places[name] for name in self._names if name in self.places}
        self._others = {name: self._others[name] for name in self._names if name in self._others}
        self.unreadable = {name: self.unreadable[name] for name in self._names if name in self.unreadable}

    def __getitem__(self, name: str) -> pd.Series:
        if name in self.places:
            return pd.Series(self.numbers[self.places[name]], self._index, copy=False)
        if name in self.unreadable:
            raise self.unreadable[name]
        return self._others[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
