"""Export a selection as an R script that refits and scores its models with R's own fitters.

Users' text reaches the script only inside escaped strings, and the script is pure ASCII. The data
file has plain names and holds factors as codes, so neither R's locale nor a spreadsheet can reinterpret it.
"""

from __future__ import annotations

import re
import unicodedata
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpformula import __version__
from gpformula.criteria.criteria import make_criterion
from gpformula.design.design import Design
from gpformula.design.values import Factor, Values
from gpformula.errors import GpError
from gpformula.estimators.fitting import Fitter
from gpformula.export.r_spelling import r_spelling
from gpformula.formula.functions import level_text
from gpformula.report.summaries import definition

if TYPE_CHECKING:
    from gpformula.results.selection import Selection

MOST_MODELS = 1_000
FIRST_LINE = "# Written by gpformula"
_PENALTIES = {"p1": "2 * p - k", "p2": "p * log(n)", "p3": "p * log(n) + t * log(max(m, 1))"}
_SCORES = {
    "aic": "n * log(sum(fit$resid^2) / n) + 2 * p",
    "bic": "n * log(sum(fit$resid^2) / n) + p * log(n)",
    "cp": "sum(fit$resid^2) / full$scale^2 - (n - 2 * p)",
    "rfpe": "sum(rho(fit$resid / full$scale)) + optimism * p",
    "rbic": "2 * sum(rho(fit$resid / full$scale)) / optimism + p * log(n)",
}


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

    def __init__(self, design: Design) -> None:
        self.design = design
        self.file: dict[str, Any] = {}
        self.lines: list[str] = []
        self.labels: dict[str, str] = {}
        self.computed: list[str] = []
        self._names: dict[str, str] = {}
        for key, variable in design.variables.items():
            is_kept_as_numbers = not isinstance(design.values[key], Factor) and variable.custom_contrast is None
            spelled = r_spelling(design, variable, self._column) if is_kept_as_numbers else None
            if spelled is None:
                self.computed += [] if variable.expression.is_column else [variable.label]
                spelled = self._add(variable.label.strip("`"), design.values[key], only_kept=True)
            self.labels[key] = f"offset({spelled})" if key in design.offsets else spelled

    def _column(self, name: str) -> str:
        if name not in self._names:
            self._names[name] = self._add(name, self.design.columns[name].to_numpy(float), only_kept=False)
        return self._names[name]

    def _add(self, name: str, values: Values, only_kept: bool) -> str:
        """Put values in the file, and the line that reads them in the script. Returns their name in R."""
        design = self.design
        symbol = r_name(name, set(self.file))
        numbers = values.codes + 1.0 if isinstance(values, Factor) else values
        if only_kept:
            numbers, kept = np.full((len(design.all_rows), *numbers.shape[1:]), np.nan), numbers
            numbers[design.kept] = kept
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


def _score(selection: Selection) -> str:
    context = selection._context
    options = context.options
    if options.criterion != "gp":
        return _SCORES[options.criterion]
    scale, penalty = options.scale, options.penalty
    unit = {"robust": "full$tau", "paper": "sqrt(n)"}[scale] if isinstance(scale, str) else repr(float(scale))
    if callable(penalty):
        table = make_criterion(options, Fitter(context.problem(), context.estimator)).penalty
        price = f"c({', '.join(map(repr, table.tolist()))})[p + 1]"
    else:
        price = _PENALTIES[penalty] if isinstance(penalty, str) else f"{float(penalty)!r} * p"
    return f"sum(emphasis * ((full$fitted - fit$fitted) / {unit})^2) + {price}"


def write_script(selection: Selection, path: str | PathLike[str]) -> Path:
    context, record = selection._context, selection._record
    design, (estimator, tuning) = context.design, context.options.method
    if context.full_scale == 0:
        raise GpError("The fit is exact, so there is no criterion for R to recompute. Check the relation with lm().")
    if not isinstance(path, (str, PathLike)) or Path(path).is_dir() or not Path(path).parent.is_dir():
        raise GpError(
            f"Cannot write a script at {path}. Give a file's name in a folder that exists, such as 'check.R'."
        )
    script = Path(path)
    data = script.with_name(f"{script.stem}_data.csv")
    _refuse_to_overwrite(script, data)

    export = _Export(design)
    count = min(len(record.scores), MOST_MODELS)
    formulas = [design.formula_of(selection._places(rank), export.labels) for rank in range(count)]
    templates = files("gpformula.export") / "r"
    fitter = {"mm": "mm", "ols": "ols"}.get(estimator, "rlm")
    used = np.zeros(len(design.all_rows), int)
    used[design.kept] = 1
    names = {"huber": ["k"], "hampel": ["a", "b", "c"]}.get(estimator, ["c"])
    notes = [f"# Computed by gpformula, not by R: {', '.join(map(r_string, export.computed))}"] * bool(export.computed)
    text = Template((templates / "check.R").read_text()).safe_substitute(
        FIRST_LINE=f"{FIRST_LINE} {__version__}",
        CALL=r_string(" ".join(record.call.split())),
        DATA_FILE=r_string(data.name),
        COLUMNS="\n".join([*notes, *export.lines]),
        FITTER=Template((templates / f"{fitter}.R").read_text()).safe_substitute(
            PSI=estimator, TUNING=", ".join(f"{name} = {value!r}" for name, value in zip(names, tuning, strict=False))
        ),
        FULL=design.formula_of(record.candidates, export.labels),
        MODELS=",\n  ".join(formulas),
        N_FORCED=len(record.candidates) - context.problem().layout.n_candidates,
        DEFINITION=definition(context.options),
        SCORE=_score(selection),
        OURS=_vector(map(repr, (record.scores[:count] + record.offset).tolist())),
    )
    weights = np.ones(len(used)) if design.all_weights is None else design.all_weights
    try:
        with data.open("w", newline="") as stream:
            stream.write(f"{FIRST_LINE}; read by the R script of the same name.\n")
            pd.DataFrame({**export.file, ".weight": weights, ".used": used}).to_csv(stream, index=False, na_rep="NA")
        script.write_text(text)
    except OSError as error:
        raise GpError(f"Cannot write {error.filename}: {error.strerror}. Choose another place.") from None
    return script


def _refuse_to_overwrite(script: Path, data: Path) -> None:
    """The user named the script, but not its data file; and a data set's name given by mistake is no script."""
    for path in (data,) if script.suffix.lower() == ".r" else (data, script):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as stream:
                if stream.read(len(FIRST_LINE)) != FIRST_LINE.encode():
                    raise GpError(f"{path} exists and was not written by gpformula. Give the script another name.")
