"""The plots of the chosen fit's errors and coefficients."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from gpformula.inference.coefficients import Coefficients
from gpformula.linalg.arrays import Floats, length
from gpformula.report import canvas
from gpformula.report.canvas import BLUE, GREY
from gpformula.report.plots import residuals_against
from gpformula.results.records import FitRecord

REACH = 1.0  # An interval is cut where it passes the farthest estimate by this share of the estimates' range.


def plot_qq(fit: FitRecord, ax: Any) -> Any:
    n = len(fit.resid)
    quantiles, offset = np.empty(n), 3 / 8 if n <= 10 else 1 / 2  # These are the positions of R's qqnorm.
    quantiles[np.argsort(fit.weighted_resid, kind="stable")] = ndtri(
        (np.arange(1, n + 1) - offset) / (n + 1 - 2 * offset)
    )
    ax = residuals_against(fit, quantiles, "Normal quantile", ax)
    if not fit.is_exact:  # It is drawn through many points, since it bends if the axis is compressed.
        line = np.linspace(quantiles.min(), quantiles.max(), 200)
        ax.plot(line, line, color="black", lw=0.8, zorder=0, scalex=False, scaley=False)
    return ax


def _steps(fit: FitRecord) -> Floats:
    """A typical change in each column: its standard deviation, or the gap between its values if it has two."""
    steps = []
    for column in fit.design.matrix(fit.coding)[fit.kept][:, fit.model.analysis.used]:
        low, high = column.min(), column.max()
        has_two = ((column == low) | (column == high)).all()
        steps.append(high - low if has_two else length(column - column.mean()) / (len(column) - 1) ** 0.5)
    return np.array(steps)


def plot_coefficients(fit: FitRecord, table: Coefficients, ax: Any) -> Any:
    """Coefficients in different units cannot share an axis, so each is multiplied by a typical step of its column."""
    steps, first = _steps(fit), int(fit.design.intercept and len(fit.params) > 1)
    steps[steps == 0] = 1.0  # A constant is shown as it is.
    rows = first + np.sort(np.argsort(-np.abs(table.statistics[first:]), kind="stable")[: canvas.MOST_TERMS])
    effects, low, high = (np.array([table.estimates, *table.limits(0.05)]) * steps)[:, rows]
    least, most = effects.min(initial=0), effects.max(initial=0)
    room = max(REACH * (most - least), 4 * (table.errors * steps)[rows].max(initial=0)) or 1.0
    left, right = low.clip(least - room), high.clip(max=most + room)

    ax, y = canvas.axes(ax, len(rows)), np.arange(len(rows))
    ax.plot(effects, y, "o", color=BLUE, ms=5)
    ax.hlines(y, left, right, color=BLUE, lw=1.4)
    for ends, is_cut, marker in ((left, low < left, "<"), (right, high > right, ">")):
        ax.plot(ends[is_cut], y[is_cut], marker, color=BLUE, ms=4)
    ax.axvline(0, color=GREY, lw=0.8, zorder=0)
    canvas.label_rows(ax, list(table.names[rows]))
    canvas.note_hidden(ax, len(steps) - first - len(rows), "weaker coefficients")
    response = canvas.plain(fit.design.labels[fit.design.response].replace("`", ""), 30)
    ax.set_xlabel(f"Change in {response}, with its 95% interval,\nfor one standard deviation or one level")
    return ax
