"""How often criteria find a known model, by simulation."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gpformula.criteria.criteria import CRITERIA
from gpformula.criteria.objective import Objective
from gpformula.design.arrays import cluster_codes
from gpformula.design.limits import refuse_if_oversized
from gpformula.errors import GpError, check_choice, names_unknown_options, warn
from gpformula.estimators.fitting import Fitter
from gpformula.estimators.metric import PLAIN
from gpformula.linalg.arrays import Floats, Ints
from gpformula.linalg.layout import Layout, forced_columns
from gpformula.options import Options, check_count
from gpformula.search.search import search
from gpformula.selecting.entry import select
from gpformula.selecting.method import Method
from gpformula.selecting.reference import Shared
from gpformula.selecting.regression import Regression
from gpformula.studies.parallel import choose_seed, replicate

Law = Callable[[np.random.Generator, int], Any]

ERROR_LAWS: dict[str, Law] = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "normal25": lambda rng, n: 5 * rng.standard_normal(n),
    "mixture": lambda rng, n: rng.standard_normal(n) * np.where(rng.random(n) < 0.4, 7.0, 1.0),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "slash": lambda rng, n: rng.standard_normal(n) / (1 - rng.random(n)),
    "t3": lambda rng, n: rng.standard_t(3, n),
}
OUTLIER_FACTOR = 50
MOST_NOISE_TERMS = 12  # efficiency must fit nearly every superset of the true model
_SETTINGS = ("criterion", "penalty", "scale", "estimator", "tuning", "cov", "max_terms", "time_limit")

Choice = tuple[tuple[int, ...], float, float, bool]  # the terms, their loss, the least loss, whether proven


def draw_sample(
    rng: np.random.Generator, coefficients: Floats, n: int, design: Any, errors: Law, n_outliers: int
) -> tuple[Floats, Floats, Floats]:
    """The columns, intercept first and one in each row; the response; and its true mean."""
    m = len(coefficients) - 1
    if isinstance(design, str):
        x: Floats = rng.random((n, m)) if design == "uniform" else rng.standard_normal((n, m))
    else:
        x = _checked(design(rng, n), (n, m), "design") if callable(design) else design
    columns = np.ones((m + 1, n))
    columns[1:] = x.T
    mean = coefficients @ columns
    y = mean + _checked(errors(rng, n), (n,), "errors")
    if n_outliers:
        resid = y - np.linalg.lstsq(columns.T, y)[0] @ columns
        y[np.abs(resid).argsort()[-n_outliers:]] *= OUTLIER_FACTOR
    return columns, y, mean


@dataclass(frozen=True)
class _Experiment:
    """One cell of a simulation. Calling it runs one replicate under every criterion."""

    coefficients: Floats
    design: Any
    errors: Law
    n: int
    n_outliers: int
    criteria: list[tuple[Method, Layout]]
    order: Any  # of the columns, as the layouts have them
    efficiency: bool
    clusters: Ints | None

    def __call__(self, rng: np.random.Generator) -> list[Choice]:
        columns, y, mean = draw_sample(rng, self.coefficients, self.n, self.design, self.errors, self.n_outliers)
        regression = Regression.of_columns(columns[self.order], y, self.criteria[0][1], clusters=self.clusters)
        shared, least, choices = Shared(), dict[Fitter, float](), []
        for method, layout in self.criteria:
            outcome = select(replace(regression, layout=layout), method, shared)
            fitter, gaps = (
                outcome.objective.fitter,
                outcome.coefficients(regression)[0] @ regression.sample.columns - mean,
            )
            if self.efficiency and fitter not in least:
                least[fitter] = _least_loss(fitter, mean, outcome.reference.rows.searched)
            choices.append((outcome.terms, float(gaps @ gaps), least.get(fitter, math.nan), outcome.ranking.optimal))
        return choices


def _least_loss(fitter: Fitter, mean: Floats, rows: Ints) -> float:
    """The squared error of the subset that is nearest the truth on the rows that were used, scaled up to all rows."""
    problem = fitter.problem
    centred = mean[rows] - problem.response.centre
    truth = problem.basis.vectors @ centred
    oracle = Objective(fitter, 1.0, np.zeros(problem.k + 1), metric=PLAIN, target=truth)
    beyond = centred - truth @ problem.basis.vectors
    return float(search(oracle, 1).scores[0] + beyond @ beyond) * len(mean) / len(rows)


def _checked(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise GpError(f"{name} must be numbers. Code factors as dummy columns.") from None
    if array.shape != shape or not np.isfinite(array).all():
        found = "values that are not finite" if array.shape == shape else f"the shape {array.shape}"
        raise GpError(
            f"{name} has {found}; finite numbers of the shape {shape} are needed. "
            "The first coefficient is the intercept."
        )
    return array


def _several(value: Any, option: str) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, (str, Mapping)) else [value]
    if not values:
        raise GpError(f"{option} is empty. Give at least one.")
    return values


def _laws(errors: Any) -> dict[str, Law]:
    if not isinstance(errors, Mapping):
        labelled: dict[str, Any] = {}
        for law in _several(errors, "errors"):
            label = law if isinstance(law, str) else getattr(law, "__name__", "custom").strip("<>")
            labelled[label if label not in labelled else f"{label} {len(labelled) + 1}"] = law
        errors = labelled
    for law in _several(errors.values(), "errors"):
        if not callable(law):
            check_choice("errors", law, tuple(ERROR_LAWS), "a function f(rng, n)")
    return {label: law if callable(law) else ERROR_LAWS[law] for label, law in errors.items()}


def _criteria(criteria: Any) -> dict[str, Method]:
    if not isinstance(criteria, Mapping):
        for name in (names := _several(criteria, "criteria")):
            check_choice("criteria", name, tuple(CRITERIA), "or a dict from labels to options of gp_select")
        criteria = {name: {"criterion": name} for name in names}
    for settings in _several(criteria.values(), "criteria"):
        if not isinstance(settings, Mapping):
            raise GpError(
                f"criteria maps labels to options, as in {{'Gp P2': {{'penalty': 'p2'}}}}, not to {settings!r}."
            )
        for name in settings:
            check_choice("an option in criteria", name, _SETTINGS)
    return {
        label: replace(Method.of(Options(**settings, n_best=1, progress=False)), needs_errors=False)
        for label, settings in criteria.items()
    }


@names_unknown_options
def gp_simulate(
    coefficients: Iterable[float],
    *,
    n: int | Iterable[int] | None = None,
    design: Any = "normal",
    errors: Any = "normal",
    outliers: int | Iterable[int] = 0,
    criteria: Any = ("gp", "bic", "aic"),
    force_in: Any = (),
    cluster: Any = None,
    efficiency: bool = True,
    n_reps: int = 1000,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Draw data from a known linear model many times, and count what each criterion selects.

    Parameters
    ----------
    coefficients : sequence of m + 1 numbers
        The intercept, then one for each predictor. The true model is those that are not 0.
    n : int or several
        Sample sizes; by default 40, or the rows of a fixed design.
    design : "normal", "uniform", f(rng, n), or an array or DataFrame of shape (n, m)
        Independent N(0, 1) or U(0, 1) predictors, your own draw, or fixed predictors.
    errors : name or f(rng, n); several; or a dict from labels to these
        "normal", "t3", and the paper's four: "normal25", "mixture", "cauchy" and "slash".
    outliers : int or several
        The responses of this many rows, those with the largest least-squares residuals, are multiplied by 50.
    criteria : names, or a dict from labels to options of `gp_select`
        All see the same data.
    force_in : names or positions of predictors
        Unless the design is a DataFrame, they are named x1, x2, ...
    cluster : array of shape (n,), optional
        Each row's group, as for `gp_select`. Give `design` and `errors` functions that draw rows in those groups.
    efficiency : bool
        Whether to compute it. With more than 12 zero coefficients it is NaN.
    seed, n_jobs
        The same seed gives the same numbers for any `n_jobs`, which is joblib's.

    Returns
    -------
    DataFrame
        One row for each `n`, `errors`, `outliers` and `criterion`, with the shares of runs that are `optimal`
        (the true model), `correct` (a proper superset) and `wrong`; mean L2 `efficiency`; a Monte Carlo
        error `*_se` for each; the median `loss`, |mean - fit|^2 / n; and `models`, a count for each model.
    """
    given = _several(coefficients, "coefficients")
    beta = _checked(given, (len(given),), "coefficients")
    m = len(beta) - 1
    names = [str(name) for name in getattr(design, "columns", [f"x{place + 1}" for place in range(m)])]
    if isinstance(design, str):
        check_choice("design", design, ("normal", "uniform"), "a function f(rng, n), an array")
    elif not callable(design):
        design = _checked(design, (len(np.atleast_1d(design)), m), "design")
        if n is not None and _several(n, "n") != [len(design)]:
            raise GpError(f"n={n} does not match the fixed design's {len(design)} rows. Leave n out.")
        n = len(design)
    sizes, counts, laws, options = (
        _several(40 if n is None else n, "n"),
        _several(outliers, "outliers"),
        _laws(errors),
        _criteria(criteria),
    )
    for size, count in product(sizes, counts):
        check_count("n", size, 2)
        refuse_if_oversized(size, m + 1)
        check_count("outliers", count, 0)
        if count > size:
            raise GpError(f"outliers={count} is more than n={size}. It is a number of rows.")
    searches = []
    for method in options.values():
        layout, order = Layout.of_columns(names, forced_columns(force_in, names), method.options.max_terms)
        searches.append((method, layout))

    efficiency = efficiency and int((beta[1:] == 0).sum()) <= MOST_NOISE_TERMS
    cells = list(product(sizes, laws, counts))
    tasks = [
        _Experiment(beta, design, laws[law], size, count, searches, order, efficiency, cluster_codes(cluster, size))
        for size, law, count in cells
    ]
    seed = choose_seed(seed)
    rows, n_unproven = [], 0
    for (size, law, count), runs in zip(
        cells, replicate(tasks, n_reps, seed, n_jobs, "simulating", progress), strict=True
    ):
        for label, choices in zip(options, zip(*runs, strict=True), strict=True):
            cell = {"n": size, "errors": law, "outliers": count, "criterion": label}
            rows.append(cell | _tally(choices, set(np.flatnonzero(beta[1:]).tolist()), names, size))
            n_unproven += sum(not choice[3] for choice in choices)
    if n_unproven:
        warn(f"{n_unproven:,} searches stopped at time_limit, so their choices are not proven. Raise it in criteria.")
    table = pd.DataFrame(rows)
    table.attrs["seed"] = seed
    return table


def _tally(choices: tuple[Choice, ...], truth: set[int], names: list[str], n: int) -> dict[str, Any]:
    runs = len(choices)
    models = Counter(choice[0] for choice in choices)
    kinds = dict.fromkeys(("optimal", "correct", "wrong"), 0)
    for terms, count in models.items():
        kinds["optimal" if set(terms) == truth else "correct" if set(terms) > truth else "wrong"] += count
    row: dict[str, Any] = {kind: count / runs for kind, count in kinds.items()}
    row |= {f"{kind}_se": math.sqrt(row[kind] * (1 - row[kind]) / runs) for kind in kinds}
    loss, least = np.array([choice[1:3] for choice in choices]).T
    ratios = np.minimum((least + 1e-300) / (loss + 1e-300), 1.0)
    return row | {
        "efficiency": float(ratios.mean()),
        "efficiency_se": float(ratios.std() / math.sqrt(max(runs - 1, 1))),
        "loss": float(np.median(loss)) / n,
        "n_reps": runs,
        "models": {tuple(names[place] for place in terms): count for terms, count in models.most_common()},
    }
