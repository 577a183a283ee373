"""From a design to the arrays that the search works on."""

from dataclasses import replace

import numpy as np

from gpformula.design.blocks import arrange_blocks
from gpformula.design.coding import Coding
from gpformula.design.constraints import Constraints
from gpformula.design.design import Design
from gpformula.design.predictors import predictors_of
from gpformula.design.values import Factor
from gpformula.errors import GpError, listing, rows_phrase
from gpformula.estimators.problem import Sample
from gpformula.linalg.layout import Layout
from gpformula.selecting.reference import Reference
from gpformula.selecting.regression import Regression


def search_coding(
    design: Design, constraints: Constraints, max_terms: int | None, absorbed: int | None = None
) -> tuple[Coding, Layout]:
    if absorbed is not None and max_terms is not None:
        if max_terms == 0:
            raise GpError("max_terms=0 leaves no room for the forced terms. Raise max_terms: it counts them too.")
        max_terms -= 1
    forced = set(constraints.forced) - {absorbed}
    blocks = arrange_blocks(
        design.terms, design.term_names, design.values, design.intercept, forced, max_terms, design.n, absorbed
    )
    layout = blocks.layout
    if constraints.never_together or constraints.only_with:
        layout = layout.with_rules(constraints.never_together, dict(constraints.only_with))
    return Coding(blocks.pieces, design.values, design.labels, constant_is_spanned=absorbed is not None), layout


def sample_of(design: Design, coding: Coding, absorbed: int | None) -> Sample:
    factor = None if absorbed is None else design.values[design.terms[absorbed][0]]
    levels = factor.codes if isinstance(factor, Factor) else None
    intercept = design.intercept and levels is None
    return Sample(design.matrix(coding), design.y - design.offset, design.root_weights, intercept, levels)


def regression_of(design: Design, coding: Coding, layout: Layout, absorbed: int | None = None) -> Regression:
    sample = replace(sample_of(design, coding, absorbed), intercept=layout.intercept)
    return Regression(sample, layout, predictors_of(design), design.clusters)


def unsearched(
    design: Design, coding: Coding, given: Layout, reference: Reference, absorbed: int | None
) -> tuple[dict[str, str], list[str]]:
    """Why some terms are no candidates; and notes on them and on the columns that carry no information."""
    problem, lone = reference.fitter.problem, reference.rows.lone
    alone = f"Fitted exactly by a column of their own, so no evidence for any term: {rows_phrase(design.index[lone])}."
    if reference.anchor is not None:  # The summary already says how many terms the screening kept.
        return {}, [alone] if len(lone) else []
    remaining, notes = {*problem.layout.positions.tolist(), absorbed, *reference.rows.lone_forced}, []
    reason = (
        "constant or repeat their margins" if absorbed is None else f"constant within {design.term_names[absorbed]}"
    )
    reason += ", apart from rows that they fit exactly" if len(lone) else ""
    if terms := [name for place, name in enumerate(design.term_names) if place not in remaining]:
        notes.append(f"Terms left out, as they are {reason}: {listing(terms, 10)}.")
    lost = np.flatnonzero(~problem.basis.kept)
    if len(lone):
        notes.append(alone)
    elif columns := [coding.names[at] for at in lost if given.positions[given.owners[at]] in remaining]:
        notes.append(f"Columns left out, as they are empty cells or redundant: {listing(columns, 10)}.")
    return dict.fromkeys(terms, f"it is among the terms that are {reason}"), notes
