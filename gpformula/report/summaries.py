"""What the summaries of a fit and of a selection say."""

from __future__ import annotations

import math
import textwrap

import numpy as np
import pandas as pd

from gpformula.errors import counted, listing, rows_phrase
from gpformula.inference.coefficients import Coefficients
from gpformula.report.layout import Block, Summary, Table, fixed, numbers, p_value
from gpformula.results.records import (
    OUTLYING,
    Analysis,
    BootstrapRecord,
    FitRecord,
    OtherChoice,
    Places,
    SelectionRecord,
)

MOST_MODELS = 10
MOST_ROWS = 12
MOST_INCLUDED = 15  # A screened design's bootstrap lists this many of its terms.
LONGEST_CALL = 600  # A formula of thousands of terms would fill the screen.


def difference(model: tuple[str, ...], reference: tuple[str, ...]) -> str:
    changes = [f"+ {term}" for term in model if term not in reference]
    return " ".join(changes + [f"- {term}" for term in reference if term not in model])


def spelled(terms: tuple[str, ...], intercept: bool) -> str:
    return " + ".join(terms) or ("(intercept only)" if intercept else "(no columns)")


def shown_name(name: str) -> str:
    return "(Intercept)" if name == "Intercept" else name


def _method(analysis: Analysis) -> str:
    estimator, design = analysis.method.estimator, analysis.design
    letters = "abc"[3 - len(estimator.tuning) :]
    constants = ", ".join(f"{letter} = {value:.7g}" for letter, value in zip(letters, estimator.tuning, strict=True))
    rows = "observations" if design.root_weights is None else "weighted observations"
    return f"{estimator.title}{f' ({constants})' if constants else ''}, {analysis.nobs:,} {rows}"


def _how_many(n_models: int | None, n_terms: int) -> str:
    if n_models is None:
        return f"up to 2^{n_terms} models"
    if n_models < 1e9:
        return counted(n_models, "model")
    return f"{'' if n_models.bit_count() == 1 else 'about '}2^{math.log2(n_models):.0f} models"


def _residuals(fit: FitRecord) -> list[Block]:
    quartiles = np.quantile(fit.weighted_resid[fit.model.analysis.used], [0, 0.25, 0.5, 0.75, 1])
    typical = np.abs(quartiles).max() if fit.is_exact else fit.scale
    decimals = max(0, 4 - math.floor(math.log10(typical or 1)))
    cells = [fixed(value, decimals) if decimals < 9 else f"{value:.3e}" for value in quartiles]
    heading = "Residuals:" if fit.design.root_weights is None else "Weighted residuals:"
    width = max(map(len, cells))
    return [heading, Table([f"{name:>{width}}" for name in ("Min", "1Q", "Median", "3Q", "Max")], [cells], "rrrrr")]


def _coefficients(table: Coefficients, fit: FitRecord) -> list[Block]:
    shown, with_tests = np.flatnonzero(~fit.is_level), not fit.is_exact
    absorbed: list[Block] = []
    if (place := fit.model.absorbed) is not None:
        absorbed = [f"Fixed effects: {fit.design.term_names[place]}, {fit.is_level.sum():,} levels (in .params)"]
    if not len(shown):
        return absorbed or ["No coefficients"]
    figures, count = numbers([*table.estimates[shown].tolist(), *table.errors[shown].tolist()]), len(shown)
    rows = []
    for at, (name, t, p) in enumerate(
        zip(table.names[shown], table.statistics[shown], table.pvalues()[shown], strict=True)
    ):
        stars = next((mark for level, mark in ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, ".")) if p < level), "")
        tests = [fixed(t), p_value(p), stars] if with_tests else ["", "", ""]
        rows.append([shown_name(name), figures[at], figures[count + at], *tests])
    legend = ["---", "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"] if with_tests else []
    return [
        "Coefficients:",
        Table(["", "Estimate", "Std. Error", "t value", "Pr(>|t|)", ""], rows, "lrrrrl", 0),
        *absorbed,
        *legend,
    ]


def _fit_blocks(fit: FitRecord, table: Coefficients) -> list[Block]:
    analysis, design = fit.model.analysis, fit.design
    outliers, set_aside = fit.outliers_among(analysis.used), design.index[analysis.set_aside]
    held = ", held up as many responses are equal" if fit.is_held else ""
    blocks: list[Block] = [
        *_residuals(fit),
        "",
        *_coefficients(table, fit),
        "",
        f"{analysis.method.estimator.scale_title}: {fit.scale:.4g} on {fit.df_resid:,} degrees of freedom{held}",
        f"Standard errors: {analysis.covariance.explanation()}",
        f"Outliers (|residual| > {OUTLYING} scales): {rows_phrase(outliers, MOST_ROWS) if len(outliers) else 'none'}",
    ]
    if len(set_aside):
        blocks.append(
            "Set aside as bad leverage (far out in the predictors, and off the pattern of the rest): "
            + rows_phrase(set_aside, MOST_ROWS)
        )
    if not fit.kept.all():
        undefined = [name for name, kept in zip(fit.coding.names, fit.kept, strict=True) if not kept]
        blocks.append(f"Not defined, as they are empty or aliased with earlier columns: {listing(undefined)}")
    low, high = design.y.min(), design.y.max()
    if low < high and ((design.y == low) | (design.y == high)).all():
        unit = "" if high - low == 1 else f", times {high - low:.4g}"
        blocks.append(
            f"The response has two values, so this is a linear probability model: a coefficient is a change in the "
            f"chance that it is {high:.4g}{unit}."
        )
    return blocks + ([] if fit.converged else ["The fit did not converge."])


def summarise_fit(fit: FitRecord, table: Coefficients) -> Summary:
    heading = "Model:", fit.model.formula, "", _method(fit.model.analysis), *fit.design.row_notes
    return Summary((*heading, "", *_fit_blocks(fit, table)))


def _constraints(analysis: Analysis) -> list[str]:
    given = analysis.constraints

    def named(places: Places) -> str:
        return listing(analysis.design.names_of(places), MOST_ROWS) or "none"

    lines = [f"Forced in: {named(given.force_in)}."] if given.force_in else []
    if given.exposure:
        lines.append(f"Exposure: {named(given.exposure)}. Kept as they predict it: {named(given.confounders)}.")
    if given.never_together:
        lines.append(f"Never together: {listing([f'({named(group)})' for group in given.never_together])}.")
    ties = [f"{named((term,))} only with ({named(others)})" for term, others in given.only_with]
    return lines + ([f"Rules: {listing(ties)}."] if ties else [])


def _ranking(record: SelectionRecord) -> list[Block]:
    analysis, search = record.analysis, record.search
    design, options, criterion = analysis.design, analysis.options, analysis.method.criterion
    rule = (
        "Exact fit, scored by size"
        if analysis.is_exact
        else f"{criterion.title} = {criterion.definition(record.is_wald, analysis.is_screened)}"
    )
    status = "proven" if search.optimal else f"not proven (gap {search.gap:.3g})"
    limits = _constraints(analysis)
    if analysis.is_screened and len(record.candidates) < len(design.terms):
        kept = len(record.candidates)
        status += f" among the {kept:,} term{'s' * (kept != 1)} kept from {len(design.terms):,}"
    if analysis.is_screened:
        limits.insert(0, "There are too few rows for each column to trust the full fit, so tau is a sparse model's.")
    limits += [] if options.max_terms is None else [f"At most {options.max_terms} terms."]

    rows, selected = [], record.model(0).terms
    for rank, score in enumerate(record.scores[:MOST_MODELS]):
        model = difference(record.model(rank).terms, selected) if rank else spelled(selected, design.intercept)
        figures = f" {fixed(score + record.constant)}", f"{fixed(score - record.scores[0])} "
        rows.append([str(rank + 1), str(record.sizes[rank]), *figures, model])
    header = ["", "p", "score" if analysis.is_exact else criterion.title, " delta ", "model"]
    hidden = len(record.scores) - len(rows)
    return [
        _method(analysis),
        f"{rule}; best of {_how_many(search.n_models, len(record.candidates))}, {status}",
        *limits,
        "",
        Table(header, rows, "lrrrl", 4),
        *([f"({hidden:,} more in .table)"] if hidden else []),
    ]


def summarise_ranking(record: SelectionRecord) -> Summary:
    """The ranking alone, which needs no fit."""
    return Summary((f"Selected: {record.model(0).formula}", *_ranking(record)))


def summarise_selection(
    record: SelectionRecord, best: FitRecord, table: Coefficients, by_least_squares: OtherChoice | None
) -> Summary:
    design, notes = record.analysis.design, [*record.notes, *record.cautions]
    if by_least_squares:
        terms, lead = design.names_of(by_least_squares.places), ":" if by_least_squares.is_its_best else ", such as:"
        choice = min(spelled(terms, design.intercept), difference(terms, best.model.terms), key=len)
        notes.append(f"Least squares would have chosen another model{lead} {choice}")
    notes.append(table.remark)
    call = "Call:", f"gp_select({textwrap.shorten(record.call, LONGEST_CALL, placeholder=' ...')})"
    return Summary((*call, "", *_ranking(record), "", *_fit_blocks(best, table), *notes))


def summarise_bootstrap(
    record: BootstrapRecord, inclusion: pd.Series, models: pd.DataFrame, params: pd.Series, limits: pd.DataFrame
) -> Summary:
    design, selected = record.selection.analysis.design, record.selection.model(0).terms
    hidden = len(inclusion) - MOST_INCLUDED if record.selection.analysis.is_screened else 0
    if hidden > 0:
        inclusion = inclusion[inclusion.index.isin([*inclusion.nlargest(MOST_INCLUDED).index, *selected])]
        limits = limits[limits.index.isin(params.index) | limits.any(axis=1)]
    terms = [[term, f"{share:.1%}", "*" * (term in selected)] for term, share in inclusion.items()]
    frequent = [
        [f"{share:.1%}", " " + (difference(model, selected) or f"* {spelled(model, design.intercept)}")]
        for model, _, share in models.head(5).itertuples(index=False)
    ]
    rows = [
        [shown_name(name), *(f"{value:#.4g}" if value else "0" for value in (params.get(name, 0.0), low, high))]
        for name, low, high in limits.itertuples()
    ]
    count, units = record.population
    blocks: list[Block] = [
        f"Bootstrap: {record.n_reps:,} resamples, seed {record.seed}",
        f"Each has {record.size:,} of {count:,} {units}, drawn with{'' if record.replace else 'out'} replacement.",
        record.failures_note,
    ]
    if record.n_lost:
        blocks.append(f"{counted(record.n_lost, 'resample')} lost a level or cell, and selected without it.")
    if record.n_unproven:
        blocks.append(f"{counted(record.n_unproven, 'resample')} stopped at time_limit, unproven.")
    blocks += ["", "Terms (* selected on the whole data):", Table(["", "Inclusion", ""], terms, "lrl", 0)]
    blocks += ["(The rarer terms are in .inclusion)"] if hidden > 0 else []
    blocks += ["", "Most frequent models:", Table(["Frequency", " model"], frequent, "rl", 1)]
    blocks += ["", "Percentile intervals, selection included (0 when a term is out):"]
    return Summary((*blocks, Table(["", "Estimate", "2.5%", "97.5%"], rows, "lrrr", 0)))
