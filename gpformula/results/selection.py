"""What `gp_select` returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpformula.design.design import Design
from gpformula.errors import warn
from gpformula.estimators.fitting import Fitter
from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.options import CONVEX_ESTIMATORS, CRITERIA, LISTING_CRITERIA, MAX_ENUMERATED, Options
from gpformula.report.layout import Summary
from gpformula.report.summaries import summarise_selection
from gpformula.results import storage
from gpformula.results.context import Context, Immutable
from gpformula.results.fit import Fit
from gpformula.search.cautions import cautions
from gpformula.search.search import Ranking, select

if TYPE_CHECKING:
    from gpformula.export.r_check import RCheck
    from gpformula.studies.bootstrap import Bootstrap

COMPARE_CELLS = 200_000_000  # subsets times rows times columns; some seconds of fitting


@dataclass(frozen=True)
class Search:
    optimal: bool  # the table is proven to be the best
    gap: float  # no model scores lower than the best found less this
    n_models: int | None  # None for a web of interactions too tangled to count
    n_fitted: int


@dataclass(frozen=True)
class Record:
    """All that a search leaves behind. Its fields are part of the pickle format; see `storage.py`."""

    call: str  # the formula as it was given
    candidates: tuple[int, ...]  # the terms that were not left out, as places in the formula
    holds: Bools  # (models, terms), best first
    sizes: Ints
    scores: Floats  # less `offset`
    offset: float
    best_fitted: Floats
    search: tuple[bool, float, int | None, int]
    notes: tuple[str, ...]
    cautions: tuple[str, ...]


class Selection(Immutable):
    """The chosen model, its rivals, and ways to examine the choice."""

    _context: Context
    _record: Record

    def __init__(self, context: Context, record: Record) -> None:
        vars(self).update(_context=context, _record=record)

    @classmethod
    def from_search(
        cls,
        design: Design,
        options: Options,
        forced: tuple[int, ...],
        fitter: Fitter,
        ranking: Ranking,
        notes: list[str],
    ) -> Selection:
        layout, vectors = fitter.problem.layout, fitter.problem.basis.vectors
        record = Record(
            call=design.formula,
            candidates=layout.terms(layout.positions >= 0),
            holds=layout.by_term(ranking.models, len(design.terms)),
            sizes=ranking.models @ layout.widths,
            scores=ranking.scores,
            offset=ranking.offset,
            best_fitted=ranking.coordinates @ vectors,
            search=(ranking.optimal, ranking.gap, layout.n_models, ranking.n_fitted),
            notes=tuple(notes),
            cautions=tuple(cautions(options, fitter, ranking)),
        )
        return cls(Context(design, options, forced, fitter.full.coordinates @ vectors, fitter.full.scale), record)

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.reduce("selection", self._context, vars(self._record))

    def __repr__(self) -> str:
        return str(summarise_selection(self, brief=True))

    def _places(self, rank: int) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self._record.holds[rank]).tolist())

    @property
    def selected(self) -> tuple[str, ...]:
        """The chosen terms, in the formula's order."""
        return self.best.terms

    @property
    def formula(self) -> str:
        """The chosen model."""
        return self.best.formula

    @property
    def table(self) -> pd.DataFrame:
        """The best models, best first: `terms`, `p`, `score` and `delta`."""
        record, names = self._record, np.array(self._context.design.term_names, object)
        return pd.DataFrame(
            {
                "terms": [tuple(names[holds]) for holds in record.holds],
                "p": record.sizes,
                "score": record.scores + record.offset,
                "delta": record.scores - record.scores[0],
            }
        )

    @property
    def search(self) -> Search:
        return Search(*self._record.search)

    @property
    def dropped_rows(self) -> pd.Index:
        """The labels of rows left out, for a missing value or a weight of 0."""
        return self._context.design.dropped_rows.copy()

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, and any warnings, as the summary words them."""
        return (*self._record.notes, *self._record.cautions)

    @cached_property
    def best(self) -> Fit:
        return Fit(self._context, self._places(0), self._record.best_fitted)

    @cached_property
    def full(self) -> Fit:
        return Fit(self._context, self._record.candidates, self._context.full_fitted)

    def refit(self, terms: str | Iterable[str]) -> Fit:
        """Fit any of the formula's terms, on the same rows."""
        return Fit(self._context, self._context.design.find_terms(terms, "refit"))

    @property
    def params(self) -> pd.Series:
        return self.best.params

    def predict(self, new: Any = None, interval: str | None = None, alpha: float = 0.05, weights: Any = None) -> Any:
        """See `Fit.predict`."""
        return self.best.predict(new, interval, alpha, weights)

    def tidy(self, conf_int: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        return self.best.tidy(conf_int, alpha)

    @cached_property
    def _summary(self) -> Summary:
        return summarise_selection(self)

    def summary(self) -> Summary:
        """The best models and the chosen fit, with notes on outliers, leverage and least squares."""
        return self._summary

    def compare(self) -> pd.DataFrame:
        """The model that each criterion picks from the same candidates; one row a criterion.

        A criterion that must fit every subset is skipped, with a warning, when there are too many.
        """
        context = self._context
        problem, rows, skipped = context.problem(), {}, []
        fitters: dict[Any, Fitter] = {}
        is_quick = context.options.estimator in CONVEX_ESTIMATORS
        most_listed = MAX_ENUMERATED if is_quick else COMPARE_CELLS // ((problem.n + 50) * (problem.k + 1))
        for name in CRITERIA:
            options = replace(context.options, criterion=name, n_best=1)
            if name in LISTING_CRITERIA and (problem.layout.n_models or np.inf) > most_listed:
                skipped.append(name)
                continue
            fitters[options.method], ranking = select(problem, options, fitters.get(options.method))
            terms = context.design.names_of(problem.layout.terms(ranking.models[0]))
            size, score = ranking.models[0] @ problem.layout.widths, ranking.scores[0] + ranking.offset
            rows[name] = options.method[0], terms, size, score, ranking.optimal
        if skipped:
            warn(f"Skipped {' and '.join(skipped)}: too many subsets to list. Set max_terms to see them.")
        columns = ["estimator", "terms", "p", "score", "optimal"]
        return pd.DataFrame(rows.values(), pd.Index(list(rows), name="criterion"), columns)

    def bootstrap(
        self,
        n_reps: int = 1000,
        *,
        seed: int | None = None,
        n_jobs: int | None = None,
        size: int | float | None = None,
        replace: bool = True,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Repeat the whole selection on resamples of the rows, stratified on the full fit's residuals.

        `size` is a resample's rows, as a count or a share of n: by default half, but at least five for each
        column. `size=1.0` is the plain bootstrap, and `replace=False` is subsampling.
        The same `seed` gives the same numbers for any `n_jobs`, which is joblib's.
        """
        from gpformula.studies.bootstrap import bootstrap

        return bootstrap(self, n_reps, seed, n_jobs, size, replace, progress)

    def plot(self, kind: str = "criterion", ax: Any = None) -> Any:
        """Draw "criterion", "terms", "residuals", "leverage" or "penalty"; returns the matplotlib Axes."""
        from gpformula.report.plots import plot_selection

        return plot_selection(self, kind, ax)

    def to_r(self, path: str | PathLike[str]) -> Path:
        """Write an R script that refits and scores the listed models, and its data beside it."""
        from gpformula.export.r_script import write_script

        return write_script(self, path)

    def check_r(self) -> RCheck:
        """Run that script through rpy2, and put R's numbers beside ours."""
        from gpformula.export.r_check import check_in_r

        return check_in_r(self)
