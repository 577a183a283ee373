"""Double selection: keep the terms that predict the exposure, as well as those that predict the response.

A confounder that is close to the exposure adds little to a model that has the exposure, so it is easily dropped,
and its effect then goes to the exposure. For the same reason it is easily found by predicting the exposure. A term
that both selections miss is weak in both, and the bias that it leaves is the product of two small things.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from gpformula.design.absorbing import absorbed_term
from gpformula.design.coding import Coding
from gpformula.design.constraints import Constraints, Places
from gpformula.design.design import Design
from gpformula.design.searchable import regression_of, search_coding
from gpformula.design.values import Factor
from gpformula.errors import GpError, listing, warn
from gpformula.estimators.estimators import Huber
from gpformula.linalg.arrays import Floats
from gpformula.selecting.entry import select
from gpformula.selecting.method import Method
from gpformula.selecting.preparing import TooWide


def with_confounders(design: Design, method: Method, constraints: Constraints) -> Constraints:
    """The constraints, with the terms that `method` selects to predict any column of the exposure."""
    if not constraints.exposure:
        return constraints
    options = replace(method.options, n_best=1, scale="robust")  # Any other scale is in the response's units.
    required, allowed = _required_and_allowed(design, constraints, method)
    found: set[int] = set()
    for place in constraints.exposure:
        candidates = _candidates(design, place, [at for at in allowed if at not in constraints.exposure])
        for column in _columns(design, place) if candidates else ():
            # Separate choices could together break a rule, so each then builds on those before it.
            given = replace(constraints, force_in=(*required, *(found if constraints.never_together else ())))
            found.update(_predicting(design, place, column, candidates, given, Method.of(options)))
    constraints = replace(constraints, confounders=tuple(sorted(found.difference(required))))
    count = len(_required_and_allowed(design, constraints, method)[0])
    if options.max_terms is not None and count > options.max_terms:
        raise GpError(
            f"max_terms={options.max_terms} leaves no room for the terms that predict the exposure "
            f"({listing(design.names_of(constraints.confounders))}). Raise max_terms to {count} or more: it counts "
            "them and the exposure too."
        )
    return constraints


def _required_and_allowed(design: Design, constraints: Constraints, method: Method) -> tuple[Places, Places]:
    """The terms that every model holds, and those that some model may."""
    absorbed = absorbed_term(design, constraints, method)
    limit = None if constraints.confounders else method.options.max_terms  # Too many of those get their own error.
    layout, always = search_coding(design, constraints, limit, absorbed)[1], () if absorbed is None else (absorbed,)
    return layout.terms(layout.required) + always, layout.terms(layout.required | layout.is_open) + always


def _candidates(design: Design, exposure: int, places: list[int]) -> Places:
    """A term that is made from the exposure, as its square or its interactions are, is no confounder."""
    term = design.terms[exposure]
    sources = set(design.columns_of(term))

    def is_derived(place: int) -> bool:
        other = design.terms[place]
        return set(term) <= set(other) or (bool(sources) and sources <= set(design.columns_of(other)))

    return tuple(place for place in places if not is_derived(place))


def _columns(design: Design, place: int) -> Iterator[Floats]:
    """A factor has a dummy for every level, so that its baseline does not matter. Of two, one is enough."""
    term = design.terms[place]
    columns = design.matrix(Coding([term], design.values, design.labels))
    is_pair = len(columns) == 2 and len(term) == 1 and isinstance(design.values[term[0]], Factor)
    return (column for column in columns[int(is_pair) :] if np.ptp(column) > 0)


def _predicting(
    design: Design, exposure: int, column: Floats, candidates: Places, given: Constraints, method: Method
) -> list[int]:
    """The candidates that are selected to predict one column, on the design's rows, weights and clusters."""
    other, numbers = copy(design), {place: at for at, place in enumerate(candidates)}
    other.terms, other.term_names = [design.terms[place] for place in candidates], list(design.names_of(candidates))
    other.y, other.offset = column, 0.0
    other.intercept |= all(isinstance(design.values[key], Factor) for key in design.terms[exposure])

    def renumbered(places: Places) -> Places:
        return tuple(numbers[place] for place in places if place in numbers)

    rules = Constraints(
        force_in=renumbered(given.force_in),
        never_together=tuple(map(renumbered, given.never_together)),
        only_with=tuple((numbers[term], renumbered(others)) for term, others in given.only_with if term in numbers),
    )
    try:
        absorbed = absorbed_term(other, rules, method)
        coding, layout = search_coding(other, rules, method.options.max_terms, absorbed)
        outcome = select(regression_of(other, coding, layout, absorbed), method)
    except TooWide as error:
        raise design.too_wide(str(error), error.most_columns) from None
    name, chosen = design.term_names[exposure], [candidates[at] for at in outcome.terms]
    if not outcome.reference.fitter.full.resid.any():
        if method.estimator.screens_rows and len(outcome.reference.rows.searched) < design.n:
            # The rows that were left out may be all that a rare level has.
            on_all_rows = Method.of(replace(method.options, estimator=Huber.name))
            return _predicting(design, exposure, column, candidates, given, on_all_rows)
        raise GpError(
            f"The exposure {name} is determined exactly by {listing(design.names_of(chosen))}, so the data cannot "
            "tell their effects apart. Take one of those terms out of the formula."
        )
    if outcome.ranking.gap > 0:
        warn(f"The search for the terms that predict {name} stopped before its proof. Set a longer time_limit.")
    return chosen
