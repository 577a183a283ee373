"""Export a selection as an R script that refits and scores its models with R's own fitters.

Users' text reaches the script only inside escaped strings, and the script is pure ASCII. The data
file has plain names and holds factors as codes, so neither R's locale nor a spreadsheet can reinterpret it.
"""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Iterable
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import pandas as pd

from gpformula import __version__
from gpformula.design.design import Design
from gpformula.design.values import Factor, Values
from gpformula.errors import GpError
from gpformula.estimators.estimators import Estimator
from gpformula.estimators.losses import HUBER
from gpformula.export.r_spelling import r_spelling
from gpformula.export.writing import FIRST_LINE, check_destinations, write_files
from gpformula.formula.functions import level_text
from gpformula.report.summaries import LONGEST_CALL
from gpformula.results.records import SelectionRecord
from gpformula.selecting.reference import Reference

MOST_MODELS = 1_000


def r_string(text: str) -> str:
    def escaped(character: str) -> str:
        if character in '\\"':
            return "\\" + character
        return character if " " <= character <= "~" else f"\\U{{{ord(character) or 0xFFFD:x}}}"

    return '"' + "".join(map(escaped, text)) + '"'


def _vector(items: Any) -> str:
    items = list(items)
    text = ", ".join(items)
    return f"c({text})" if len(text) < 70 else "c(\n  " + ",\n  ".join(items) + "\n)"


class _Export:
    """The data as R gets it, and each variable's spelling there."""

    def __init__(self, design: Design, places: Iterable[int]) -> None:
        self.design = design
        self.file: dict[str, Any] = {}
        self.lines: list[str] = []
        self.labels: dict[str, str] = {}
        self.computed: list[str] = []
        self._names: dict[str, str] = {}
        for key in dict.fromkeys(
            [design.response, *(key for place in places for key in design.terms[place]), *design.offsets]
        ):
            variable = design.variables[key]
            is_kept_as_numbers = type(design.values[key]) is np.ndarray and variable.custom_contrast is None
            spelled = r_spelling(design, variable, self._column) if is_kept_as_numbers else None
            if spelled is None:
                self.computed += [] if variable.expression.is_column else [variable.label]
                spelled = self._add(variable.label.strip("`"), design.values[key])
            self.labels[key] = f"offset({spelled})" if key in design.offsets else spelled

    def _column(self, name: str) -> str:
        if name not in self._names:
            self._names[name] = self._add(name, self.design.columns[name].to_numpy(float)[self.design.kept])
        return self._names[name]

    def _add(self, name: str, values: Values) -> str:
        """Put values in the file, and the line that reads them in the script. Returns their name in R."""
        symbol = r_name(name, set(self.file))
        numbers = values.codes + 1.0 if isinstance(values, Factor) else np.asarray(values)
        if symbol != name:
            self.lines.append(f"# {symbol} is {r_string(name)}")
        if numbers.ndim == 2:
            parts = {r_name(f"{symbol}.{at + 1}", set(self.file)): column for at, column in enumerate(numbers.T)}
            self.file |= {symbol: np.zeros(len(numbers)), **parts}
            self.lines.append(f"data${symbol} <- unname(as.matrix(data[{_vector(map(r_string, parts))}]))")
            return symbol
        self.file[symbol] = numbers
        if isinstance(values, Factor) and len(values.levels) > 1:
            levels = _vector(r_string(level_text(level)) for level in values.levels)
            self.lines.append(f"data${symbol} <- factor(data${symbol}, 1:{len(values.levels)}, make.unique({levels}))")
        return symbol


def r_name(name: str, taken: set[str]) -> str:
    """A plain R name like the user's. Backticks would keep accents, but only in some locales."""
    base = re.sub(r"[^A-Za-z0-9._]+", "_", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode())
    base = base.strip("_")[:60]
    reserved = "if else repeat while function for next break in TRUE FALSE NULL Inf NaN pi T F"
    if not base[:1].isalpha() or base in reserved.split() or re.fullmatch(r"NA(_\w+)?", base):
        base = f"x_{base}"
    return next(symbol for at in range(len(taken) + 1) if (symbol := f"{base}_{at + 1}" if at else base) not in taken)


def _template(name: str, **fields: object) -> str:
    return Template((files("gpformula.export") / "r" / f"{name}.R").read_text()).safe_substitute(fields)


def _constants(estimator: Estimator) -> str:
    return ", ".join(
        f"{name} = {value!r}" for name, value in zip(estimator.loss.r_constants, estimator.tuning, strict=True)
    )


def _reference(record: SelectionRecord, reference: Reference, export: _Export) -> str:
    """The code that makes the fit from which distances are measured."""
    if record.analysis.anchor is None:
        return _template("full")
    estimator = reference.fitter.estimator
    weight = f"function(u, deriv = 0) MASS::psi.{estimator.loss.r_name}(u, {_constants(estimator)}, deriv = deriv)"
    return _template(
        "screened",
        ANCHOR=export.design.formula_of(record.analysis.anchor, export.labels),
        ANCHOR_WEIGHT=weight if estimator.is_robust and not estimator.is_anchored else "NULL",
        HUBER_CONSTANT=(estimator.tuning or HUBER.tuning if estimator.loss.is_convex else HUBER.tuning)[0],
        IS_REDESCENDING=str(not estimator.loss.is_convex).upper(),
        IS_WALD=str(record.is_wald).upper(),
    )


def write_script(record: SelectionRecord, reference: Reference, path: str | PathLike[str], overwrite: bool) -> Path:
    analysis = record.analysis
    design, criterion, estimator = analysis.design, analysis.method.criterion, analysis.method.estimator
    if analysis.is_exact:
        raise GpError("The fit is exact, so there is no criterion for R to recompute. Check the relation with lm().")
    if analysis.absorbed is not None and not analysis.covariance.is_classical:
        raise GpError(
            "The script cannot repeat the sandwich beside a forced factor of so many levels. To check the fit in R, "
            "select again with cov='classical' and no cluster."
        )
    check_destinations([path], overwrite)
    script = Path(path)
    data = script.with_name(f"{script.stem}_data.csv")

    export, layout = _Export(design, record.candidates), reference.objective.layout
    count = min(len(record.scores), MOST_MODELS)
    formulas = [design.formula_of(record.model(rank).places, export.labels) for rank in range(count)]
    notes = [f"# Computed by gpformula, not by R: {', '.join(map(r_string, export.computed))}"] * bool(export.computed)
    text = _template(
        "check",
        FIRST_LINE=f"{FIRST_LINE} {__version__}",
        CALL=r_string(textwrap.shorten(record.call, LONGEST_CALL)),
        DATA_FILE=r_string(data.name),
        COLUMNS="\n".join([*notes, *export.lines]),
        FITTER=_template(estimator.r_fitter, PSI=estimator.loss.r_name, TUNING=_constants(estimator)),
        HELD_SCALE=repr(analysis.response.held_scale if estimator.is_robust else 0.0),
        HAS_TIES=str(estimator.is_robust and reference.fitter.has_ties).upper(),
        IS_ANCHORED=str(estimator.is_anchored).upper(),
        SCREENS_ROWS=str(estimator.screens_rows).upper(),
        COVARIANCE=_template("classical" if analysis.covariance.is_classical else "sandwich"),
        N_CANDIDATES=reference.n_terms or layout.n_candidates,
        REFERENCE=_reference(record, reference, export),
        FULL=design.formula_of(record.candidates, export.labels),
        MODELS=",\n  ".join(formulas),
        N_FORCED=int(analysis.holds(layout, (~layout.is_candidate)[None]).sum()),
        DEFINITION=f"{criterion.title} = {criterion.definition(record.is_wald, analysis.is_screened)}",
        SCORE=criterion.r_definition(reference.objective),
        OURS=_vector(map(repr, (record.scores[:count] + record.constant).tolist())),
    )
    positions = np.arange(design.n)
    marks = {
        ".weight": np.ones(design.n) if design.all_weights is None else design.all_weights[design.kept],
        ".used": 1 - np.isin(positions, analysis.set_aside),
        ".searched": 1 * np.isin(positions, reference.rows.searched),
    }
    table = pd.DataFrame(export.file | marks | ({} if design.clusters is None else {".cluster": design.clusters}))
    rows = table.to_csv(index=False, na_rep="NA", lineterminator="\n")
    write_files({script: text, data: f"{FIRST_LINE}; read by the R script of the same name.\n{rows}"}, overwrite)
    return script
