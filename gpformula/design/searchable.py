"""From a design to the arrays that the search works on."""

import numpy as np

from gpformula.design.blocks import arrange_blocks
from gpformula.design.coding import Coding
from gpformula.design.constraints import Constraints
from gpformula.design.design import Design
from gpformula.design.predictors import predictors_of
from gpformula.errors import listing, rows_phrase
from gpformula.estimators.problem import Sample
from gpformula.linalg.layout import Layout
from gpformula.selecting.reference import Reference
from gpformula.selecting.regression import Regression


def search_coding(design: Design, constraints: Constraints, max_terms: int | None) -> tuple[Coding, Layout]:
    blocks = arrange_blocks(
        design.terms, design.term_names, design.values, design.intercept, set(constraints.forced), max_terms, design.n
    )
    layout = blocks.layout
    if constraints.never_together or constraints.only_with:
        layout = layout.with_rules(constraints.never_together, dict(constraints.only_with))
    return Coding(blocks.pieces, design.values, design.labels), layout


def regression_of(design: Design, coding: Coding, layout: Layout) -> Regression:
    sample = Sample(design.matrix(coding), design.y - design.offset, design.root_weights, layout.intercept)
    return Regression(sample, layout, predictors_of(design), design.clusters)


def unsearched(design: Design, coding: Coding, given: Layout, reference: Reference) -> tuple[dict[str, str], list[str]]:
    """Why some terms are no candidates; and notes on them and on the columns that carry no information."""
    problem, lone = reference.fitter.problem, reference.rows.lone
    alone = f"Fitted exactly by a column of their own, so no evidence for any term: {rows_phrase(design.index[lone])}."
    if reference.anchor is not None:  # The summary already says how many terms the screening kept.
        return {}, [alone] if len(lone) else []
    remaining, notes = set(problem.layout.positions.tolist()), []
    reason = "constant or repeat their margins" + (", apart from rows that they fit exactly" if len(lone) else "")
    if terms := [name for place, name in enumerate(design.term_names) if place not in remaining]:
        notes.append(f"Terms left out, as they are {reason}: {listing(terms, 10)}.")
    lost = np.flatnonzero(~problem.basis.kept)
    if len(lone):
        notes.append(alone)
    elif columns := [coding.names[at] for at in lost if given.positions[given.owners[at]] in remaining]:
        notes.append(f"Columns left out, as they are empty cells or redundant: {listing(columns, 10)}.")
    return dict.fromkeys(terms, "adds nothing to its margins on the rows that are evidence"), notes
