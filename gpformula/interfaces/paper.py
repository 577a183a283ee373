"""The experiments of Kurane and Waliv's paper, rerun as it describes them and with nothing tuned."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpformula.api.entry import gp_select
from gpformula.options import STUDIES
from gpformula.report.layout import Block, Summary, Table
from gpformula.report.study_plots import plot_simulation
from gpformula.studies.simulation import ERROR_LAWS, gp_simulate

Draw = Callable[[], Any] | None
Outcome = tuple[list[Block], Draw]

TABLE_1 = (1, 2, 0, 0, 4, 0)
TABLE_2 = (1, 5, 0, 0, 10, 0)
TRUE_MODEL = ("x1", "x4")
LAWS = {"E1": "normal25", "E2": "mixture", "E3": "cauchy", "E4": "slash"}
_AS_PUBLISHED = {"scale": "paper", "estimator": "huber", "cov": "classical"}  # The paper sets no rows aside.
EQUATION_5 = {"P1": _AS_PUBLISHED | {"penalty": "p1"}, "P2": _AS_PUBLISHED | {"penalty": "p2"}}
CLASSICAL = {"BIC": {"criterion": "bic"}, "AIC": {"criterion": "aic"}}
ALL = {**EQUATION_5, "default": {}, **CLASSICAL}

# Optimal choices in 1,000 runs, by number of outliers.
PUBLISHED_1 = {"BIC": (794, 352), "AIC": (531, 308)}
PUBLISHED_2 = {
    "E1": {"P1": (835, 825, 794, 790), "P2": (955, 969, 957, 951), "BIC": (744,), "AIC": (724,)},
    "E2": {"P1": (996, 996, 994, 992), "P2": (1000, 1000, 1000, 1000), "BIC": (714,), "AIC": (727,)},
    "E3": {"P1": (891, 866, 885, 884), "P2": (925, 913, 906, 885), "BIC": (650,), "AIC": (670,)},
    "E4": {"P1": (844, 826, 788, 781), "P2": (899, 890, 868, 853), "BIC": (612,), "AIC": (640,)},
}
_READING = (
    "Optimal choices per 1,000 runs. 'all' searches every subset; 'supersets' only those that hold x1 and x4, "
    "since the paper never reports a wrong model under Gp. ! marks a figure more than 3 Monte Carlo errors "
    "from the paper's."
)


def table_2_design(rng: np.random.Generator, n: int) -> np.ndarray:
    return 2 * rng.random((n, 5))


def _per_thousand(frame: pd.DataFrame) -> pd.Series:
    return 1000 * frame.set_index(["errors", "outliers", "criterion"])["optimal"]


def _beside_published(
    title: str, published: dict[str, Any], outliers: range, settings: dict[str, Any], **experiment: Any
) -> Outcome:
    frames = [
        gp_simulate(outliers=outliers, force_in=forced, efficiency=False, **experiment, **settings)
        for forced in ((), TRUE_MODEL)
    ]
    both = [_per_thousand(frame) for frame in frames]
    rows, n_compared, n_agree = [], 0, [0, 0]
    for law, count, criterion in both[0].index:
        figures = published[law].get(criterion, ())
        paper = figures[count] if count < len(figures) else None
        n_compared += paper is not None
        cells = []
        for reading, ours in enumerate(table[law, count, criterion] for table in both):
            share = (ours + (paper or 0)) / 2000
            error = 1000 * np.sqrt(share * (1 - share) * (1 / 1000 + 1 / settings["n_reps"]))
            agrees = paper is not None and abs(ours - paper) <= 3 * error
            n_agree[reading] += agrees
            cells += [f"{ours:.0f}", "" if agrees or paper is None else "!"]
        rows.append([law, criterion, str(count), "-" if paper is None else str(paper), *cells])
    order = list(experiment["criteria"])
    rows.sort(key=lambda row: (row[0], order.index(row[1])))
    header = ["errors", "criterion", "outliers", " paper", "  all", "", "supersets", ""]
    verdict = f"Of {n_compared} published figures, {n_agree[0]} reproduce on all subsets and {n_agree[1]} on supersets."
    return [title, _READING, "", Table(header, rows, "llrrrlrl"), verdict], partial(plot_simulation, frames[0])


def _table_1(settings: dict[str, Any]) -> Outcome:
    experiment = {"coefficients": TABLE_1, "design": "uniform", "criteria": {**CLASSICAL, "default": {}}}
    title = "Table 1: one outlier breaks AIC and BIC ('default' is gp_select's Gp)"
    return _beside_published(title, {"normal": PUBLISHED_1}, range(2), settings, **experiment)


def _table_2(settings: dict[str, Any]) -> Outcome:
    experiment = {"coefficients": TABLE_2, "design": table_2_design, "errors": LAWS, "criteria": ALL}
    title = "Table 2: equation 5 with P1 and P2. Errors: E1 N(0, 25), E2 a normal mixture, E3 Cauchy, E4 slash"
    return _beside_published(title, PUBLISHED_2, range(4), settings, **experiment)


def _by_criterion(frame: pd.DataFrame, keys: list[str], value: str, layout: str) -> Table:
    wide = frame.pivot(index=keys, columns="criterion", values=value)[list(ALL)]
    rows = [[*map(str, key), *(format(cell, layout) for cell in row)] for key, row in wide.iterrows()]
    return Table([*keys, *(f"{name:>7}" for name in ALL)], rows, "lr" + "r" * len(ALL))


def _growing_n(settings: dict[str, Any]) -> Outcome:
    frame = gp_simulate(
        TABLE_2, n=(20, 40, 160, 640), design=table_2_design, errors=LAWS, criteria=ALL, efficiency=False, **settings
    )
    title = "Growing n: the share of optimal choices on Table 2's design (the paper prints none)"
    return [title, "", _by_criterion(frame, ["errors", "n"], "optimal", ".1%")], partial(plot_simulation, frame)


def _efficiency(settings: dict[str, Any]) -> Outcome:
    frame = gp_simulate(TABLE_2, design=table_2_design, errors=LAWS, outliers=(0, 1), criteria=ALL, **settings)
    return [
        "Observed L2 efficiency on Table 2's design (the paper prints none)",
        "The best subset's squared error over the chosen one's, both by the criterion's own estimator:",
        *("", _by_criterion(frame, ["errors", "outliers"], "efficiency", ".3f"), ""),
        "The chosen model's median squared error per row, which also compares the estimators:",
        *("", _by_criterion(frame, ["errors", "outliers"], "loss", ".2f")),
    ], partial(plot_simulation, frame, "efficiency")


def _bootstrap(settings: dict[str, Any]) -> Outcome:
    rng, rows = np.random.default_rng(settings["seed"]), []
    for label, law in LAWS.items():
        data = pd.DataFrame(table_2_design(rng, 40), columns=["x1", "x2", "x3", "x4", "x5"])
        data["y"] = TABLE_2[0] + data.to_numpy() @ TABLE_2[1:] + ERROR_LAWS[law](rng, 40)
        for name, options in ALL.items():
            models = gp_select("y ~ .", data, **options).bootstrap(**settings).models  # type: ignore[arg-type]
            share = models["frequency"][[terms == TRUE_MODEL for terms in models["terms"]]].sum()
            rows.append({"errors": label, "n": 40, "criterion": name, "share": share})
    title = "Bootstrap: the share of resamples of one sample that choose x1 + x4 (the paper prints none)"
    return [title, "", _by_criterion(pd.DataFrame(rows), ["errors", "n"], "share", ".1%")], None


_RUNNERS = dict(zip(STUDIES, (_table_1, _table_2, _growing_n, _efficiency, _bootstrap), strict=True))


def run_study(name: str, n_reps: int, seed: int, n_jobs: int | None) -> tuple[Summary, Draw]:
    """The study's report, and a function that plots it, if it is a simulation."""
    blocks, draw = _RUNNERS[name]({"n_reps": n_reps, "seed": seed, "n_jobs": n_jobs})
    return Summary(tuple(blocks)), draw
