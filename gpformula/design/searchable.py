"""From a design to the arrays that the search works on."""

import numpy as np

from gpformula.design.blocks import arrange_blocks
from gpformula.design.coding import Coding
from gpformula.design.design import Design
from gpformula.errors import listing
from gpformula.estimators.problem import Problem
from gpformula.linalg.basis import orthonormalise
from gpformula.linalg.layout import Layout
from gpformula.options import check_size
from gpformula.selecting.regression import Regression


def search_coding(design: Design, forced: tuple[int, ...], max_terms: int | None) -> tuple[Coding, Layout]:
    blocks = arrange_blocks(
        design.terms, design.term_names, design.values, design.intercept, set(forced), max_terms, design.n
    )
    return Coding(blocks.pieces, design.values, design.labels), blocks.layout


def regression_of(design: Design, coding: Coding, layout: Layout) -> Regression:
    columns = design.matrix(coding)
    if design.n <= len(columns):  # Redundant columns do not count.
        rank = len(orthonormalise(columns.copy(), None, design.intercept).vectors)
        hint = "".join(f" {note}" for note in design.row_notes)
        check_size(design.n, len(columns) if rank >= design.n else rank, hint)
    return Regression(columns, design.y - design.offset, layout, design.root_weights)


def left_out(design: Design, coding: Coding, layout: Layout, problem: Problem) -> list[str]:
    """Notes on the terms and columns that carry no information."""
    remaining = set(problem.layout.positions.tolist())
    notes = []
    if terms := [name for place, name in enumerate(design.term_names) if place not in remaining]:
        notes.append(f"Terms left out, as they are constant or repeat their margins: {listing(terms, 10)}.")
    lost = np.flatnonzero(~problem.basis.kept)
    if columns := [coding.names[at] for at in lost if layout.positions[layout.owners[at]] in remaining]:
        notes.append(f"Columns left out, as they are empty cells or redundant: {listing(columns, 10)}.")
    return notes
