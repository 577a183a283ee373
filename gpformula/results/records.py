"""What a selection, a fit and a bootstrap leave behind. Everything that users see is a function of these."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.coding import Coding
from gpformula.design.constraints import Constraints, Places
from gpformula.design.design import Design
from gpformula.errors import counted, listing
from gpformula.estimators.covariances import Covariance, covariance_named
from gpformula.estimators.problem import Response
from gpformula.linalg.arrays import Bools, Floats, Ints, length, other_rows
from gpformula.linalg.layout import Layout
from gpformula.options import Options
from gpformula.selecting.method import Method

OUTLYING = 2.5  # A residual beyond this many scales is an outlier; about 1% of normal errors are.


@dataclass(frozen=True)
class Analysis:
    """What a selection and all its fits share."""

    design: Design
    options: Options
    constraints: Constraints
    full_fitted: Floats  # It is on the rows and the scale of `response`.
    full_scale: float
    set_aside: Ints  # These positions among the design's rows are bad leverage.
    cov: str  # The name of the covariance that was used.
    anchor: Places | None = None  # If the terms were screened, the sparse model whose fit stands in for the full one.
    absorbed: int | None = None  # This forced factor is fitted without columns, and the search does not see it.
    lone_forced: Places = ()  # Nor does it see these forced terms, which only fit single rows.
    has_normal_limits: bool = False  # It was saved with prediction limits for normal errors, and keeps them.

    def holds(self, layout: Layout, models: Bools) -> Bools:
        """The search's models, with a column for each of the formula's terms."""
        holds = layout.by_term(models, len(self.design.terms))
        holds[:, [*self.lone_forced, *([] if self.absorbed is None else [self.absorbed])]] = True
        return holds

    @property
    def is_screened(self) -> bool:
        return self.anchor is not None

    @cached_property
    def used(self) -> Any:
        """An index for the rows that the fits use."""
        return other_rows(self.design.n, self.set_aside) if len(self.set_aside) else slice(None)

    @property
    def nobs(self) -> int:
        return self.design.n - len(self.set_aside)

    @property
    def root_weights(self) -> Floats | None:
        return None if self.design.root_weights is None else self.design.root_weights[self.used]

    @cached_property
    def covariance(self) -> Covariance:
        return covariance_named(self.cov, None if self.design.clusters is None else self.design.clusters[self.used])

    @cached_property
    def method(self) -> Method:
        return Method.of(self.options)

    @cached_property
    def response(self) -> Response:
        design = self.design
        return Response.build((design.y - design.offset)[self.used], self.root_weights, design.intercept)

    @property
    def full_resid(self) -> Floats:
        return self.response.values - self.full_fitted

    @property
    def is_exact(self) -> bool:
        return self.full_scale == 0


@dataclass(frozen=True)
class Model:
    """Some terms to fit."""

    analysis: Analysis
    places: Places
    start: Floats | None = None  # The fitted values that the search found, like `full_fitted`.

    @property
    def terms(self) -> tuple[str, ...]:
        return self.analysis.design.names_of(self.places)

    @property
    def absorbed(self) -> int | None:
        return self.analysis.absorbed if self.analysis.absorbed in self.places else None

    @property
    def formula(self) -> str:
        return self.analysis.design.formula_of(self.places)


@dataclass(frozen=True)
class FitRecord:
    model: Model
    coding: Coding
    kept: Bools  # These columns of the coding have coefficients; the others are redundant.
    names: pd.Index
    params: Floats
    root_covariance: Floats  # The covariance of `params` is tau^2 times this times its transpose.
    tau: float
    scale: float
    converged: bool
    is_held: bool  # The responses are tied, and the scale was held up.
    df_resid: int
    df_tests: int  # With clusters, the t tests have fewer degrees of freedom than the residuals.
    fitted: Floats  # This and the rest cover the rows that were set aside too.
    resid: Floats
    weighted_resid: Floats  # The residuals times the roots of the user's weights.
    robust_weights: Floats
    is_level: Bools  # These coefficients are the intercept and levels of an absorbed factor.

    @property
    def design(self) -> Design:
        return self.model.analysis.design

    @property
    def is_exact(self) -> bool:
        return self.scale == 0

    @property
    def bse(self) -> Floats:
        return self.tau * np.array([length(row) for row in self.root_covariance])

    @property
    def standardised(self) -> Floats:
        """Residuals in scales. For an exact fit they are 0 or infinite."""
        with np.errstate(all="ignore"):
            return np.where(self.weighted_resid == 0, 0.0, self.weighted_resid / self.scale)

    def outliers_among(self, rows: Any) -> pd.Index:
        """Their labels, farthest first."""
        sizes = np.abs(self.weighted_resid[rows])
        beyond = np.flatnonzero(sizes > OUTLYING * self.scale)
        return self.design.index[rows][beyond[np.argsort(-sizes[beyond], kind="stable")]]

    @property
    def outliers(self) -> pd.Index:
        return self.outliers_among(slice(None))


@dataclass(frozen=True)
class Search:
    optimal: bool  # The table is proven to be the best.
    gap: float  # No model scores lower than the best found less this.
    n_models: int | None  # It is None for a web of terms too tangled to count.
    n_fitted: int
    scope: tuple[str, ...] = ()  # `Selection.search` fills in the terms that were searched: all, or the working set.


@dataclass(frozen=True)
class SelectionRecord:
    analysis: Analysis
    call: str  # The formula as it was given.
    candidates: Places  # The terms that were searched, forced ones included.
    holds: Bools  # (models, terms), best first
    sizes: Ints
    scores: Floats  # They leave out `constant`.
    constant: float
    best_fitted: Floats | None  # It is None if the search's fits are not the final ones.
    is_wald: bool  # The scores are Wald statistics under the sandwich.
    search: Search
    left_out: dict[str, str]  # Why each column or term that is not among the candidates is not.
    notes: tuple[str, ...]
    cautions: tuple[str, ...]
    takes_model_as_given: bool = False  # It was saved with tests that ignore the selection, and keeps them.

    def model(self, rank: int) -> Model:
        places = tuple(np.flatnonzero(self.holds[rank]).tolist())
        return Model(self.analysis, places, None if rank else self.best_fitted)

    @property
    def full(self) -> Model:
        return Model(self.analysis, self.candidates, None if self.best_fitted is None else self.analysis.full_fitted)


@dataclass(frozen=True)
class OtherChoice:
    """A model that another method prefers to the winner."""

    places: Places
    is_its_best: bool


@dataclass(frozen=True)
class BootstrapRecord:
    """`terms` and `coefficients` have a row for each resample that did not fail."""

    selection: SelectionRecord
    terms: list[Places]
    coefficients: Floats  # They are for the search's columns, and 0 for those not selected.
    undetermined: dict[int, Floats]  # By resample, the directions in which it says nothing about them.
    failures: dict[str, int]  # By reason.
    n_lost: int  # This many resamples lost a column.
    n_unproven: int
    size: int
    replace: bool
    seed: int
    columns: Ints | None = None  # After screening, the arrays cover only these of the search's columns.

    @property
    def n_failed(self) -> int:
        return sum(self.failures.values())

    @property
    def n_reps(self) -> int:
        return len(self.terms) + self.n_failed

    @property
    def population(self) -> tuple[int, str]:
        """How many things the resamples were drawn from, and what they are."""
        design = self.selection.analysis.design
        return (design.n, "rows") if design.clusters is None else (int(design.clusters.max()) + 1, "clusters")

    @property
    def failures_note(self) -> str:
        reasons = listing([f"{reason}: {count:,}" for reason, count in self.failures.items()])
        return f"{counted(self.n_failed, 'resample')} failed" + (f" ({reasons})." if self.failures else ".")
