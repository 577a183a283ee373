"""How stable a selection is: the whole search, repeated on resamples of the rows."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.coding import Coding
from gpformula.design.new_rows import rows_to_predict
from gpformula.design.searchable import build_problem, search_coding
from gpformula.errors import GpError, check_choice, counted, listing, warn
from gpformula.formula.frame import Frame
from gpformula.linalg.arrays import Floats, row_blocks
from gpformula.linalg.basis import orthonormalise
from gpformula.options import check_alpha, is_number
from gpformula.report.layout import Block, Summary, Table
from gpformula.report.summaries import OUTLYING, difference, spelled
from gpformula.results import storage
from gpformula.results.context import Immutable
from gpformula.results.selection import Selection
from gpformula.studies.parallel import choose_seed, replicate
from gpformula.studies.resampling import Resampler

ROWS_PER_COLUMN = 5  # a default resample grows to this many, as with fewer they begin to fit exactly
TOLERATED_FAILURES = 0.05


def _resample_size(size: Any, with_replacement: bool, n: int, k: int) -> int:
    if not isinstance(with_replacement, bool):
        raise GpError(f"replace={with_replacement!r} is not allowed. Use True or False.")
    if size is None and with_replacement:
        return min(n, max(n // 2, ROWS_PER_COLUMN * k))
    size = 0.5 if size is None else size
    is_count = isinstance(size, Integral) and int(size) > 1
    rows = (int(size) if is_count else round(size * n)) if is_number(size) else 0
    most = n if with_replacement else n - 1
    if not k < rows <= most:
        raise GpError(
            f"size={size!r} is not allowed. Use a number of rows from {k + 1} to {most:,}, or a share of n such as 0.5."
        )
    return rows


def bootstrap(
    selection: Selection,
    n_reps: int,
    seed: int | None,
    n_jobs: Any,
    size: Any,
    with_replacement: bool,
    progress: bool | None,
) -> Bootstrap:
    context, seed = selection._context, choose_seed(seed)
    design = context.design
    coding, layout = search_coding(design, context.forced, context.options.max_terms)
    problem = build_problem(design, coding, layout)
    kept, layout = problem.basis.kept, problem.layout
    del problem
    size = _resample_size(size, with_replacement, design.n, int(kept.sum()))
    is_outlier = np.abs(context.full_resid) > max(OUTLYING * context.full_scale, 10 * context.response.floor)
    resampler = Resampler(
        columns=design.matrix(coding)[kept],
        y=design.y - design.offset,
        root_weights=design.root_weights,
        layout=layout,
        options=replace(context.options, n_best=1, progress=False),
        inliers=np.flatnonzero(~is_outlier),
        outliers=np.flatnonzero(is_outlier),
        size=size,
        replace=with_replacement,
        is_exact=context.full_scale == 0,
    )
    (outcomes,) = replicate([resampler], n_reps, seed, n_jobs, "bootstrap", progress)
    good = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    failures = dict(Counter(outcome for outcome in outcomes if isinstance(outcome, str)))
    if len(good) < (1 - TOLERATED_FAILURES) * n_reps:
        message = f"{_failures_note(failures)} Use fewer terms, merge rare levels, or raise size."
        if not good:
            raise GpError(message)
        warn(message)
    coefficients = np.zeros((len(good), len(kept)))
    coefficients[:, kept] = [outcome.coefficients for outcome in good]
    undetermined = {}
    for at, outcome in enumerate(good):
        if outcome.undetermined is not None:
            undetermined[at] = np.zeros((len(outcome.undetermined), len(kept)))
            undetermined[at][:, kept] = outcome.undetermined
    draws = {
        "terms": [outcome.terms for outcome in good],
        "coefficients": coefficients,
        "undetermined": undetermined,
        "failures": failures,
        "n_lost": sum(outcome.lost_columns for outcome in good),
        "n_unproven": sum(not outcome.optimal for outcome in good),
        "size": resampler.size,
        "replace": resampler.replace,
        "seed": seed,
    }
    return Bootstrap(selection, draws)


def _failures_note(failures: dict[str, int]) -> str:
    reasons = listing([f"{reason}: {count:,}" for reason, count in failures.items()])
    return f"{counted(sum(failures.values()), 'resample')} failed" + (f" ({reasons})." if failures else ".")


class Bootstrap(Immutable):
    """Frequencies and intervals are over the resamples that did not fail."""

    _selection: Selection
    _draws: dict[str, Any]  # part of the pickle format; see `storage.py`

    def __init__(self, selection: Selection, draws: dict[str, Any]) -> None:
        vars(self).update(_selection=selection, _draws=draws)

    def __reduce__(self) -> tuple[Any, ...]:
        own = {"record": vars(self._selection._record), "draws": self._draws}
        return storage.reduce("bootstrap", self._selection._context, own)

    def __repr__(self) -> str:
        return str(self.summary())

    @property
    def n_reps(self) -> int:
        return len(self._draws["terms"]) + self.n_failed

    @property
    def n_failed(self) -> int:
        return sum(self._draws["failures"].values())

    @property
    def size(self) -> int:
        return self._draws["size"]

    @property
    def seed(self) -> int:
        return self._draws["seed"]

    @property
    def inclusion(self) -> pd.Series:
        """The share of resamples that select each term."""
        places, chosen = self._selection._record.candidates, self._draws["terms"]
        counts = Counter(place for terms in chosen for place in terms)
        index = pd.Index(self._selection._context.design.names_of(places), name="term")
        return pd.Series([counts[place] / len(chosen) for place in places], index, float, name="inclusion")

    @property
    def models(self) -> pd.DataFrame:
        """Each model that was selected, most frequent first: `terms`, `count` and `frequency`."""
        chosen, design = self._draws["terms"], self._selection._context.design
        counts = sorted(Counter(chosen).items(), key=lambda pair: (-pair[1], len(pair[0]), pair[0]))
        rows = [(design.names_of(terms), count, count / len(chosen)) for terms, count in counts]
        return pd.DataFrame(rows, columns=["terms", "count", "frequency"])

    @cached_property
    def _coding(self) -> Coding:
        context = self._selection._context
        return search_coding(context.design, context.forced, context.options.max_terms)[0]

    @cached_property
    def _replicates(self) -> pd.DataFrame:
        design, pieces = self._selection._context.design, self._coding
        coding = design.coding(self._selection._record.candidates)
        basis = orthonormalise(design.matrix(coding), None, design.intercept)
        names = [name for name, kept in zip(coding.names, basis.kept, strict=True) if kept]
        if set(coding.names) <= set(pieces.names):
            recode = np.eye(len(pieces.names))[[pieces.names.index(name) for name in names]]
        else:  # the search codes formulas that lack a margin in its own way
            matrix = design.matrix(pieces)
            recode = basis.coefficient_map() @ (basis.vectors @ matrix.T)
            recode[np.abs(recode * basis.units[:, None]) < 1e-10 * np.linalg.norm(matrix, axis=1)] = 0
        values = self._draws["coefficients"] @ recode.T
        for at, directions in self._draws["undetermined"].items():
            values[at, _moves(directions, recode.T)] = np.nan
        return pd.DataFrame(values, columns=names)

    @property
    def replicates(self) -> pd.DataFrame:
        """The full model's coefficients in each resample: 0 if not selected, NaN if their level was lost."""
        return self._replicates.copy()

    @property
    def _stretch(self) -> float:
        """From the spread of the resamples' estimates to that of an estimate from all n rows."""
        n = self._selection._context.design.n
        return (self.size / (n if self._draws["replace"] else n - self.size)) ** 0.5

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals that include the selection step. Columns 0 and 1 are the limits."""
        check_alpha(alpha)
        values = self._replicates
        centres = values.where(values != 0).mean()
        values = (centres + self._stretch * (values - centres)).where(values != 0, 0.0)
        return values.quantile([alpha / 2, 1 - alpha / 2]).T.set_axis([0, 1], axis=1)

    def predict(self, new: Any = None, interval: str | None = None, alpha: float = 0.05) -> Any:
        """The mean of the resamples' predictions; with `interval="confidence"`, also their percentiles."""
        if interval is not None:
            check_choice("interval", interval, ("confidence",), "None")
            check_alpha(alpha)
        design, draws = self._selection._context.design, self._draws
        needed = {key for place in set().union(*draws["terms"]) for key in design.terms[place]}
        coding = Coding(
            [piece for piece in self._coding.terms if needed.issuperset(piece)], design.values, design.labels
        )
        columns = [self._coding.names.index(name) for name in coding.names]
        index, matrix, offset, complete = rows_to_predict(design, coding, None if new is None else Frame(new))
        coefficients = draws["coefficients"][:, columns]
        found = np.empty((3 if interval else 1, matrix.shape[1]))
        if interval is None and not draws["undetermined"]:
            found[0] = coefficients.mean(axis=0) @ matrix
        else:
            for rows in row_blocks(matrix.shape[1], len(coefficients)):
                each = coefficients @ matrix[:, rows]
                for at, directions in draws["undetermined"].items():
                    each[at, _moves(directions[:, columns], matrix[:, rows])] = np.nan
                with warnings.catch_warnings(action="ignore"):  # a level that every resample lost
                    found[0, rows] = np.nanmean(each, axis=0)
                    if interval:
                        quantile = np.nanquantile if draws["undetermined"] else np.quantile
                        limits = quantile(each, [alpha / 2, 1 - alpha / 2], axis=0)
                        found[1:, rows] = found[0, rows] + self._stretch * (limits - found[0, rows])
        table = np.full((len(index), len(found)), np.nan)
        table[complete] = (found + offset).T
        return pd.DataFrame(table, index, ["fit", "lwr", "upr"]) if interval else pd.Series(table[:, 0], index)

    def summary(self) -> Summary:
        selection, draws = self._selection, self._draws
        design, selected = selection._context.design, selection.selected
        terms = [[term, f"{share:.1%}", "*" * (term in selected)] for term, share in self.inclusion.items()]
        models = [
            [f"{share:.1%}", " " + (difference(model, selected) or f"* {spelled(model, design.intercept)}")]
            for model, _, share in self.models.head(5).itertuples(index=False)
        ]
        limits = self.conf_int()
        estimates = [selection.params.get(name, 0.0) for name in limits.index]
        cells = [
            [f"{value:#.4g}" if value else "0" for value in row]
            for row in zip(estimates, limits[0], limits[1], strict=True)
        ]
        rows = [
            ["(Intercept)" if name == "Intercept" else name, *row]
            for name, row in zip(limits.index, cells, strict=True)
        ]
        blocks: list[Block] = [
            f"Bootstrap: {self.n_reps:,} resamples, seed {self.seed}",
            f"Each has {self.size:,} of {design.n:,} rows, drawn with{'' if draws['replace'] else 'out'} replacement.",
            _failures_note(draws["failures"]),
        ]
        if draws["n_lost"]:
            blocks.append(f"{counted(draws['n_lost'], 'resample')} lost a level or cell, and selected without it.")
        if draws["n_unproven"]:
            blocks.append(f"{counted(draws['n_unproven'], 'resample')} stopped at time_limit, unproven.")
        blocks += ["", "Terms (* selected on the whole data):", Table(["", "Inclusion", ""], terms, "lrl", 0)]
        blocks += ["", "Most frequent models:", Table(["Frequency", " model"], models, "rl", 1)]
        blocks += ["", "Percentile intervals, selection included (0 when a term is out):"]
        return Summary((*blocks, Table(["", "Estimate", "2.5%", "97.5%"], rows, "lrrr", 0)))

    def plot(self, ax: Any = None) -> Any:
        """Inclusion frequencies; returns the matplotlib Axes."""
        from gpformula.report.study_plots import plot_inclusion

        return plot_inclusion(self.inclusion, self._selection.selected, ax)


def _moves(directions: Floats, functionals: Floats) -> Any:
    """Which linear functions of the coefficients (columns) change along any of the directions (rows)."""
    return (np.abs(directions @ functionals) > 1e-6 * (np.abs(directions) @ np.abs(functionals))).any(axis=0)
