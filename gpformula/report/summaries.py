"""What the summaries of a fit and of a selection say."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpformula.errors import GpError, counted, listing, rows_phrase
from gpformula.estimators.leverage import misleading_rows
from gpformula.options import Options
from gpformula.report.layout import Block, Summary, Table, fixed, numbers
from gpformula.results.context import Context
from gpformula.search.search import select

if TYPE_CHECKING:
    from gpformula.results.fit import Fit
    from gpformula.results.selection import Selection

OUTLYING = 2.5  # scales
MOST_MODELS = 10
MOST_ROWS = 12
MOST_CHECKED_COLUMNS = 150  # the leverage check needs an MM fit, whose cost grows with the cube of this
SECOND_OPINION_SECONDS = 2.0
CRITERION_NAMES = {"gp": "Gp", "aic": "AIC", "bic": "BIC", "cp": "Cp", "rfpe": "RFPE", "rbic": "RBIC"}
_DEFINITIONS = {
    "aic": "n log(RSS/n) + 2p",
    "bic": "n log(RSS/n) + p log(n)",
    "cp": "RSS/sigma^2 - (n - 2p)",
    "rfpe": "sum(rho(r/s)) + a p",
    "rbic": "2 sum(rho(r/s))/a + p log(n)",
}
_PENALTIES = {"p1": "2p - k", "p2": "p log(n)", "p3": "p log(n) + t log(m)"}


def definition(options: Options) -> str:
    if options.criterion != "gp":
        return f"{CRITERION_NAMES[options.criterion]} = {_DEFINITIONS[options.criterion]}"
    scale, penalty = options.scale, options.penalty
    divisor = {"robust": "tau^2", "paper": "n"}[scale] if isinstance(scale, str) else f"{float(scale):g}^2"
    price = (
        _PENALTIES[penalty]
        if isinstance(penalty, str)
        else "f(n, p, k)"
        if callable(penalty)
        else f"{float(penalty):g} p"
    )
    return f"Gp = SS/{divisor} + {price}"


def difference(model: tuple[str, ...], reference: tuple[str, ...]) -> str:
    changes = [f"+ {term}" for term in model if term not in reference]
    return " ".join(changes + [f"- {term}" for term in reference if term not in model])


def spelled(terms: tuple[str, ...], intercept: bool) -> str:
    return " + ".join(terms) or ("(intercept only)" if intercept else "(no columns)")


def _method(context: Context) -> str:
    name, tuning = context.options.method
    letters = "abc"[3 - len(tuning) :]
    constants = ", ".join(f"{letter} = {value:.7g}" for letter, value in zip(letters, tuning, strict=True))
    title = {"ols": "Least squares", "mm": "MM-estimation"}.get(name, f"{name.title()} M-estimation")
    rows = "observations" if context.design.root_weights is None else "weighted observations"
    return f"{title}{f' ({constants})' if constants else ''}, {context.design.n:,} {rows}"


def _how_many(n_models: int | None, n_terms: int) -> str:
    if n_models is None:
        return f"up to 2^{n_terms} models"
    if n_models < 1e9:
        return counted(n_models, "model")
    return f"{'' if n_models.bit_count() == 1 else 'about '}2^{math.log2(n_models):.0f} models"


def _p_value(p: float) -> str:
    return "<2e-16" if p < 2e-16 else f"{p:.1e}" if p < 1e-3 else f"{p:.4f}"


def _fit_blocks(fit: Fit) -> list[Block]:
    quartiles = np.quantile(fit._solution.weighted_resid, [0, 0.25, 0.5, 0.75, 1])
    typical = np.abs(quartiles).max() if fit.scale == 0 else fit.scale
    decimals = max(0, 4 - math.floor(math.log10(typical or 1)))
    cells = [fixed(value, decimals) if decimals < 9 else f"{value:.3e}" for value in quartiles]
    heading = "Residuals:" if fit._context.design.root_weights is None else "Weighted residuals:"
    width = max(map(len, cells))
    blocks: list[Block] = [
        heading,
        Table([f"{name:>{width}}" for name in ("Min", "1Q", "Median", "3Q", "Max")], [cells], "rrrrr"),
        "",
    ]

    table = fit.tidy()
    figures = numbers([*table["estimate"], *table["std.error"]])
    rows = []
    for at, (name, t, p) in enumerate(zip(table["term"], table["statistic"], table["p.value"], strict=True)):
        stars = next((mark for level, mark in ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, ".")) if p < level), "")
        tests = [fixed(t), _p_value(p), stars] if fit.scale else ["", "", ""]
        rows.append(["(Intercept)" if name == "Intercept" else name, figures[at], figures[len(table) + at], *tests])
    if not rows:
        blocks.append("No coefficients")
    else:
        blocks += ["Coefficients:", Table(["", "Estimate", "Std. Error", "t value", "Pr(>|t|)", ""], rows, "lrrrrl", 0)]
    if rows and fit.scale:
        blocks += ["---", "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"]

    label = "Residual standard error" if fit._context.estimator.name == "ols" else "Robust residual scale"
    outliers = fit.outliers
    return [
        *blocks,
        "",
        f"{label}: {fit.scale:.4g} on {fit.df_resid:,} degrees of freedom",
        f"Outliers (|residual| > {OUTLYING} scales): {rows_phrase(outliers, MOST_ROWS) if len(outliers) else 'none'}",
        *([] if fit.converged else ["The fit did not converge."]),
    ]


def summarise_fit(fit: Fit) -> Summary:
    context = fit._context
    return Summary(("Model:", fit.formula, "", _method(context), *context.design.row_notes, "", *_fit_blocks(fit)))


def summarise_selection(selection: Selection, brief: bool = False) -> Summary:
    """With `brief`, the ranking alone, which needs no fit."""
    context, record, search = selection._context, selection._record, selection.search
    design, options = context.design, context.options
    rule = definition(options) if context.full_scale else "Exact fit, scored by size"
    status = "proven" if search.optimal else f"not proven (gap {search.gap:.3g})"
    limits = [f"Forced in: {listing(design.names_of(context.forced), 12)}."] if context.forced else []
    limits += [] if options.max_terms is None else [f"At most {options.max_terms} terms."]

    rows = []
    for rank in range(min(len(record.scores), MOST_MODELS)):
        terms, score = design.names_of(selection._places(rank)), record.scores[rank]
        model = difference(terms, selection.selected) if rank else spelled(terms, design.intercept)
        rows.append(
            [
                str(rank + 1),
                str(record.sizes[rank]),
                f" {fixed(score + record.offset)}",
                f"{fixed(score - record.scores[0])} ",
                model,
            ]
        )
    header = ["", "p", CRITERION_NAMES[options.criterion] if context.full_scale else "score", " delta ", "model"]
    ranking: list[Block] = [
        _method(context),
        f"{rule}; best of {_how_many(search.n_models, len(record.candidates))}, {status}",
        *limits,
        "",
    ]
    ranking.append(Table(header, rows, "lrrrl", 4))
    if len(record.scores) > MOST_MODELS:
        ranking.append(f"({len(record.scores) - MOST_MODELS:,} more in .table)")
    if brief:
        return Summary((f"Selected: {selection.formula}", *ranking))
    notes = [*record.notes, *record.cautions, *_second_opinions(selection)]
    return Summary(
        (
            *("Call:", f"gp_select({' '.join(record.call.split())})", "", *ranking, "", *_fit_blocks(selection.best)),
            *notes,
            "Standard errors ignore the selection step; see bootstrap().",
        )
    )


def _second_opinions(selection: Selection) -> list[str]:
    """What least squares would have chosen, and whether leverage rows mislead the fit."""
    context = selection._context
    design, estimator = context.design, context.estimator
    if estimator.name == "ols" or context.full_scale == 0:
        return []
    problem, notes = context.problem(), []
    options = replace(
        context.options,
        estimator="ols",
        tuning=None,
        n_best=1,
        backend="numba",
        time_limit=SECOND_OPINION_SECONDS,
        progress=False,
    )
    try:
        ranking = select(problem, options)[1]
        terms = design.names_of(problem.layout.terms(ranking.models[0]))
        if ranking.optimal and terms != selection.selected:
            choice = min(spelled(terms, design.intercept), difference(terms, selection.selected), key=len)
            notes.append(f"Least squares would have chosen another model: {choice}")
    except GpError:  # an outlier too large for squares is no reason to withhold the robust result
        notes.append("Least squares fails on this data.")
    if estimator.name != "mm" and problem.k > MOST_CHECKED_COLUMNS:
        notes.append(f'Over {MOST_CHECKED_COLUMNS} columns, so far-out rows were not sought; estimator="mm" does that.')
    elif estimator.name != "mm" and len(rows := misleading_rows(problem, context.full_resid, estimator)):
        rows[:MOST_ROWS].sort()  # the worst are named, in the data's order
        notes.append(
            f"Bad leverage is misleading this fit: {rows_phrase(design.index[rows], MOST_ROWS)} "
            '(far out in the predictors, and off the pattern of the rest). Use estimator="mm".'
        )
    return notes
