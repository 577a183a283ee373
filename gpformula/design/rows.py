"""Choose the rows that every model uses, or refuse the data with all that is wrong with it."""

from collections.abc import Iterator, Mapping

import numpy as np

from gpformula.design.blocks import width_of
from gpformula.design.gaps import by_column, emptiest, union
from gpformula.design.reading import Source
from gpformula.design.values import is_missing
from gpformula.design.variable import why_not_finite
from gpformula.errors import GpError, counted, rows_phrase, warn
from gpformula.formula.syntax import quote
from gpformula.linalg.arrays import Bools, Floats

FEWEST_FOR_WIDE = 20  # Fewer rows than this cannot choose among more columns than there are rows.


def choose_rows(
    source: Source, needed: Mapping[str, Floats | None], weights: Floats | None, missing: str, is_restored: bool
) -> tuple[Bools, list[str]]:
    """The rows to drop, and notes on them. `needed` has what else each row needs, such as its weight."""
    index = source.index
    gaps = {key: rows for key, values in source.values.items() if (rows := is_missing(values)).any()}
    if missing == "fill":
        gaps = {key: rows for key, rows in gaps.items() if source.is_fixed(key)}
    other_gaps = {
        name: rows for name, values in needed.items() if values is not None and (rows := np.isnan(values)).any()
    }
    blamed: dict[str, Bools] = {}
    for name, rows in [*(share for key in gaps for share in _blame(source, key, gaps[key])), *other_gaps.items()]:
        blamed[name] = blamed.get(name, False) | rows
    incomplete = union(blamed.values(), len(index))
    if blamed and missing == "raise":
        raise GpError(
            f"Values are missing in {rows_phrase(index[incomplete])} ({by_column(blamed)}). "
            "Fill them in, or use missing='drop' or 'fill'."
        )
    notes = []
    if blamed:
        notes.append(f"{counted(int(incomplete.sum()), 'row')} dropped for missing values ({by_column(blamed)}).")
    weightless = np.zeros(len(index), bool) if weights is None else weights == 0
    if len(index) and weightless.all():
        raise GpError("Every weight is zero, which leaves no rows. The weights are inverse variances.")
    if count := int((weightless & ~incomplete).sum()):
        notes.append(f"{counted(count, 'row')} of weight 0 dropped.")

    # These rows are usable whichever predictors the formula has.
    fixed_gaps = [gaps.pop(key) for key in list(gaps) if source.is_fixed(key)]
    usable = ~union([*fixed_gaps, *other_gaps.values(), weightless], len(index))
    if (n_usable := int(usable.sum())) < 2:
        raise GpError(" ".join([f"There {_too_few(n_usable)}.", *notes, "Add rows, or choose another response."]))
    dropped = incomplete | weightless
    if is_restored:
        return dropped, notes
    while _find_problems(source, gaps, usable):  # Doing without a variable brings back rows, which may have faults.
        pass
    if source.refusal.problems:
        raise source.refused()
    if (n := len(index) - np.count_nonzero(dropped)) < n_usable / 2:
        warn(
            f"Only {n:,} of {n_usable:,} rows are complete, and the rest are dropped "
            f"({_by_variable(source, gaps, usable)}). Leave out the emptiest columns, or pass missing='fill'."
        )
    return dropped, notes


def _too_few(n: int) -> str:
    return "are no usable rows" if n == 0 else "is only one usable row"


def _by_variable(source: Source, gaps: Mapping[str, Bools], usable: Bools) -> str:
    return by_column({source.variables.labels[key]: rows & usable for key, rows in gaps.items()})


def _blame(source: Source, key: str, rows: Bools) -> Iterator[tuple[str, Bools]]:
    """Share a variable's missing rows among its columns; the rest are the variable's own doing."""
    if (name := source.variables.column_names[key]) is not None:
        yield quote(name), rows
        return
    unexplained = rows
    for name in source.variables.columns_of([key]):
        if (blamed := rows & source.columns[name].isna().to_numpy()).any():
            unexplained = unexplained & ~blamed
            yield quote(name), blamed
    if unexplained.any():
        yield source.variables.labels[key], unexplained


def _find_problems(source: Source, gaps: Mapping[str, Bools], usable: Bools) -> bool:
    """Add to the refusal what is wrong with the formula that it would suggest now. Says whether anything was."""
    refusal, variables = source.refusal, source.variables
    given_up = {key for key, stand_in in refusal.stand_ins.items() if stand_in is None}
    gaps = {key: rows for key, rows in gaps.items() if key not in given_up}
    complete = usable & ~union(gaps.values(), len(usable))
    n, n_usable = int(complete.sum()), int(usable.sum())
    if n < max(n_usable / 2, 2):
        widths = [width_of(values) for key, values in source.values.items() if key not in given_up]
        columns = source.intercept + len(source.terms) - len(given_up) + sum(widths) - len(widths)
        if n < 2 or (n <= columns and (n_usable > columns or n < FEWEST_FOR_WIDE)):
            state = (
                f"There {_too_few(n)}"
                if n < 2
                else f"The full model has {columns:,} columns but only {n:,} usable rows"
            )
            refusal.add(
                f"{state}, because {n_usable - n:,} of {n_usable:,} have missing values "
                f"({_by_variable(source, gaps, usable)}). Pass missing='fill', or leave out the emptiest columns.",
                emptiest(gaps, usable),
            )
            return True
    rows = slice(None) if n == len(usable) else complete
    index, count = source.index[rows], len(refusal.problems)
    for key, values in source.values.items():
        is_column = variables.column_names[key] is not None
        if key not in given_up and (problem := why_not_finite(values[rows], index, variables.labels[key], is_column)):
            if source.is_fixed(key):
                raise GpError("\n".join([problem, *refusal.problems]))
            refusal.add(problem, [key])
    return len(refusal.problems) > count
