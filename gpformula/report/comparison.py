"""What a table of models side by side says."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpformula.errors import GpError, suggestion
from gpformula.inference.coefficients import Coefficients
from gpformula.inference.explained import r_squared
from gpformula.report.markup import visible
from gpformula.report.model_table import Entry, ModelTable
from gpformula.report.summaries import shown_name
from gpformula.results.average import AverageRecord
from gpformula.results.records import Analysis, FitRecord

STARS = (0.05, 0.01, 0.001)  # A p-value gets a star for each of these that it is below.
MOST_DECIMALS, MOST_DIGITS = 8, 9  # Beyond either, a row is written with powers of ten.
_COVARIANCES = {"classical": "classical", "sandwich": "HC3", "cluster": "CR3"}


class Column(NamedTuple):
    analysis: Analysis
    coefficients: Coefficients
    source: FitRecord | AverageRecord
    allows_for_selection: bool = False


class Style(NamedTuple):
    """See `gp_table`."""

    labels: Mapping[str, str]
    digits: int
    stars: bool
    alpha: float | None  # With one, intervals take the place of the standard errors.


def side_by_side(columns: Sequence[Column], names: Sequence[str], style: Style, caption: str | None) -> ModelTable:
    rows = list(dict.fromkeys(name for column in columns for name in column.coefficients.names))
    rows.sort(key=lambda name: name != "Intercept")
    responses = [column.analysis.design.labels[column.analysis.design.response] for column in columns]
    shown = _labelled([*rows, *responses], style.labels)
    figures = [_figures(column, style) for column in columns]
    body = [(shown[name], _entries([own.get(name) for own in figures], style.digits)) for name in rows]
    facts = [_facts(column, shown[response]) for column, response in zip(columns, responses, strict=True)]
    footer = [(title, [own[title] for own in facts]) for title in facts[0] if any(own[title] for own in facts)]
    return ModelTable(
        tuple(map(visible, names)), body, footer, _notes(columns, names, style), caption and visible(caption)
    )


def _labelled(names: Sequence[str], labels: Mapping[str, str]) -> dict[str, str]:
    """A label may be given under a name as the results have it, or as the table would show it."""
    plain = {name: re.sub("`([^`]*)`", r"\1", shown_name(name)) for name in names}
    for key in labels:
        if key not in plain and key not in plain.values():
            hint = suggestion(str(key), plain.values(), "names")
            raise GpError(f"labels: {key!r} is not a coefficient or a response of these models. {hint}")
    return {name: visible(str(labels.get(name, labels.get(text, text)))) for name, text in plain.items()}


def _figures(column: Column, style: Style) -> dict[str, list[float]]:
    """By name: the number of stars, the error, the estimate, and what goes under it."""
    table = column.coefficients
    stars = (table.pvalues()[:, None] < STARS).sum(axis=1) * (table.errors > 0) if style.stars else 0 * table.errors
    below = [table.errors] if style.alpha is None else table.limits(style.alpha)
    return dict(zip(table.names, np.column_stack([stars, table.errors, table.estimates, *below]).tolist(), strict=True))


def _entries(row: Sequence[list[float] | None], digits: int) -> list[Entry]:
    """A row's numbers share the decimals that give its smallest error, or else estimate, so many digits."""
    present = [figures for figures in row if figures]
    sizes = [size for _, error, estimate, *_ in present if 0 < (size := error or abs(estimate)) < math.inf]
    last = math.floor(math.log10(min(sizes, default=1))) - digits + 1  # The power of ten of the last digit.
    decimals = max(0, -last)
    is_plain = decimals <= max(MOST_DECIMALS, digits + 3) and all(abs(own[2]) < 10**MOST_DIGITS for own in present)

    def written(value: float) -> str:
        if is_plain or not (value and math.isfinite(value)):
            return f"{value:z.{decimals * is_plain}f}"
        return f"{value:.{np.clip(math.floor(math.log10(abs(value))) - last, 0, max(digits, MOST_DIGITS))}e}"

    def entry(stars: float, _: float, *values: float) -> Entry:
        estimate, *below = map(written, values)
        return Entry(estimate, "*" * int(stars), f"({below[0]})" if len(below) == 1 else f"[{', '.join(below)}]")

    return [entry(*figures) if figures else Entry() for figures in row]


def _facts(column: Column, response: str) -> dict[str, str]:
    analysis, source = column.analysis, column.source
    estimator = analysis.method.estimator
    share = f"{r_squared(source)[0]:.3f}" if isinstance(source, FitRecord) else ""
    return {
        "Response": response,
        "Estimator": re.sub(" M-estimation|-estimation", "", estimator.title),
        "Standard errors": _COVARIANCES.get(analysis.cov, analysis.cov),
        "Observations": f"{analysis.nobs:,}",
        "Set aside": f"{len(analysis.set_aside):,}" if len(analysis.set_aside) else "",
        "Clusters": "" if analysis.design.clusters is None else f"{analysis.covariance.df(0, 0) + 1:,}",
        "Models averaged": f"{len(source.holds):,}" if isinstance(source, AverageRecord) else "",
        "R²": "" if estimator.is_robust else share,
        "Robust R²": share if estimator.is_robust else "",
    }


def _notes(columns: Sequence[Column], names: Sequence[str], style: Style) -> list[str]:
    notes = ["Standard errors in parentheses."]
    if style.alpha is not None:
        notes = [f"{100 * (1 - style.alpha):g}% intervals in brackets."]
    if style.stars:
        notes.append("; ".join(f"{'*' * count}p<{level}" for count, level in enumerate(STARS, 1)) + ".")
    tests = " and ".join(["stars"] * style.stars + ["intervals"] * (style.alpha is not None))
    selected = [visible(name) for name, column in zip(names, columns, strict=True) if column.allows_for_selection]
    if tests and selected:
        notes.append(f"{tests.capitalize()} allow for the selection in {' and '.join(selected)}.")
    if any(isinstance(column.source, AverageRecord) for column in columns):
        notes.append("In an average, a model that lacks a coefficient counts it as 0.")
    return notes
