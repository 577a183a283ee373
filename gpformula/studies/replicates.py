"""Frequencies, intervals and predictions from a bootstrap's replicates."""

import warnings
from collections import Counter
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.coding import Coding
from gpformula.design.new_rows import rows_to_predict
from gpformula.design.searchable import sample_of, search_coding
from gpformula.errors import GpError, check_choice
from gpformula.estimators.problem import Regressand
from gpformula.formula.frame import Frame
from gpformula.linalg.arrays import Floats, row_blocks
from gpformula.options import check_alpha
from gpformula.results.records import BootstrapRecord, Places


def _places(record: BootstrapRecord) -> Places:
    """The terms of the full model, or of a screened design those that were ever selected."""
    selection = record.selection
    if record.columns is None:
        return tuple(sorted(set(selection.candidates).union(*record.terms)))
    return tuple(sorted(set(selection.model(0).places).union(*record.terms)))


def inclusion(record: BootstrapRecord) -> pd.Series:
    counts = Counter(place for terms in record.terms for place in terms)
    places = _places(record) if record.columns is None else range(len(record.selection.analysis.design.terms))
    index = pd.Index(record.selection.analysis.design.names_of(places), name="term")
    return pd.Series([counts[place] / len(record.terms) for place in places], index, float, name="inclusion")


def models(record: BootstrapRecord) -> pd.DataFrame:
    design = record.selection.analysis.design
    counts = sorted(Counter(record.terms).items(), key=lambda pair: (-pair[1], len(pair[0]), pair[0]))
    rows = [(design.names_of(terms), count, count / len(record.terms)) for terms, count in counts]
    return pd.DataFrame(rows, columns=["terms", "count", "frequency"])


def _search_coding(record: BootstrapRecord) -> tuple[Coding, dict[str, int]]:
    """The search's columns, and by name the place of each among the record's."""
    analysis = record.selection.analysis
    pieces = search_coding(analysis.design, analysis.constraints, analysis.options.max_terms, analysis.absorbed)[0]
    stored = range(len(pieces.names)) if record.columns is None else record.columns.tolist()
    return pieces, {pieces.names[column]: place for place, column in enumerate(stored)}


def coefficients(record: BootstrapRecord) -> pd.DataFrame:
    """Each resample's coefficients, in the full model's own coding."""
    design, (pieces, places) = record.selection.analysis.design, _search_coding(record)
    absorbed = record.selection.analysis.absorbed
    coding = design.coding(_places(record), absorbed)
    basis = Regressand.of(replace(sample_of(design, coding, absorbed), root_weights=None)).basis
    if set(coding.names) <= set(places):  # An aliased column is not in the full fit, but resamples may select it.
        is_used = basis.kept | record.coefficients[:, [places[name] for name in coding.names]].any(axis=0)
        names = list(compress(coding.names, is_used))
        recode = np.eye(len(places))[[places[name] for name in names]]
    else:  # The search codes formulas that lack a margin in its own way.
        names, matrix = list(compress(coding.names, basis.kept)), design.matrix(pieces)
        matrix = matrix if record.columns is None else matrix[record.columns]
        recode = basis.coefficient_map() @ (basis.vectors @ matrix.T)
        recode[np.abs(recode * basis.units[:, None]) < 1e-10 * np.linalg.norm(matrix, axis=1)] = 0
    values = record.coefficients @ recode.T
    for at, directions in record.undetermined.items():
        values[at, _moves(directions, recode.T)] = np.nan
    return pd.DataFrame(values, columns=names)


def _stretch(record: BootstrapRecord) -> float:
    """From the spread of the resamples' estimates to that of an estimate from all the data."""
    n = record.population[0]
    return (record.size / (n if record.replace else n - record.size)) ** 0.5


def percentiles(record: BootstrapRecord, values: pd.DataFrame, alpha: float) -> pd.DataFrame:
    check_alpha(alpha)
    centres = values.where(values != 0).mean()
    values = (centres + _stretch(record) * (values - centres)).where(values != 0, 0.0)
    return values.quantile([alpha / 2, 1 - alpha / 2]).T.set_axis([0, 1], axis=1)


def predict(record: BootstrapRecord, new: Any, interval: str | None, alpha: float, unseen: str) -> Any:
    if record.selection.analysis.absorbed is not None:
        raise GpError("The resamples do not keep the forced factor's many levels. Use the selection's own predict().")
    if interval is not None:
        check_choice("interval", interval, ("confidence",), "None")
        check_alpha(alpha)
    design, (pieces, places) = record.selection.analysis.design, _search_coding(record)
    needed = {key for place in set().union(*record.terms) for key in design.terms[place]}
    coding = Coding([piece for piece in pieces.terms if needed.issuperset(piece)], design.values, design.labels)
    is_stored = np.array([name in places for name in coding.names], bool)
    columns = [places[name] for name in compress(coding.names, is_stored)]
    index, matrix, offset, complete = rows_to_predict(design, coding, None if new is None else Frame(new), unseen)
    used, matrix = record.coefficients[:, columns], matrix[is_stored]
    found = np.empty((3 if interval else 1, matrix.shape[1]))
    if interval is None and not record.undetermined:
        found[0] = used.mean(axis=0) @ matrix
    else:
        for rows in row_blocks(matrix.shape[1], len(used)):
            each = used @ matrix[:, rows]
            for at, directions in record.undetermined.items():
                each[at, _moves(directions[:, columns], matrix[:, rows])] = np.nan
            with warnings.catch_warnings(action="ignore"):  # Every resample may have lost a level.
                found[0, rows] = np.nanmean(each, axis=0)
                if interval:
                    quantile = np.nanquantile if record.undetermined else np.quantile
                    limits = quantile(each, [alpha / 2, 1 - alpha / 2], axis=0)
                    found[1:, rows] = found[0, rows] + _stretch(record) * (limits - found[0, rows])
    table = np.full((len(index), len(found)), np.nan)
    table[complete] = (found + offset).T
    return pd.DataFrame(table, index, ["fit", "lwr", "upr"]) if interval else pd.Series(table[:, 0], index)


def _moves(directions: Floats, functionals: Floats) -> Any:
    """Which linear functions of the coefficients (columns) change along any of the directions (rows)."""
    return (np.abs(directions @ functionals) > 1e-6 * (np.abs(directions) @ np.abs(functionals))).any(axis=0)
