"""Plots of bootstrap and simulation results."""

from typing import Any

import numpy as np
import pandas as pd

from gpformula.errors import GpError, check_choice
from gpformula.report import canvas

_MEASURES = {
    "optimal": "Runs that find exactly the true model",
    "correct": "Runs that keep extra terms",
    "wrong": "Runs that lose a true term",
    "efficiency": "Observed $L_2$ efficiency",
}
_MARKERS = "osD^vPX"


def plot_inclusion(inclusion: pd.Series, selected: tuple[str, ...], ax: Any) -> Any:
    from matplotlib.ticker import PercentFormatter

    shown = inclusion.sort_values(ascending=False, kind="stable").iloc[: canvas.MOST_TERMS]
    ax = canvas.axes(ax, len(shown))
    rows, is_selected = np.arange(len(shown)), shown.index.isin(selected)
    for mask, colour, label in ((is_selected, canvas.BLUE, "selected"), (~is_selected, canvas.PALE, "not selected")):
        if mask.any():
            ax.barh(rows[mask], shown[mask], 0.7, color=colour, label=label)
    canvas.label_rows(ax, list(shown.index), selected)
    hidden = len(inclusion) - len(shown)
    ax.set_ylabel(f"{hidden:,} rarer terms are not shown" if hidden else "", color=canvas.GREY, fontsize=8)
    ax.set(xlabel="Resamples that select the term", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x", color="#EEEEEE")
    ax.set_axisbelow(True)
    if len(shown):
        canvas.legend_above(ax)
    return ax


def plot_simulation(results: pd.DataFrame, measure: str = "optimal", ax: Any = None) -> Any:
    """Plot one measure from `gp_simulate`, with 95% Monte Carlo bars; returns the matplotlib Axes.

    If only n varies, each criterion is a line over n. Otherwise each setting is a row of points.
    """
    from matplotlib.ticker import PercentFormatter

    check_choice("measure", measure, tuple(_MEASURES))
    if not {"n", "errors", "outliers", "criterion", measure, f"{measure}_se"} <= set(getattr(results, "columns", ())):
        raise GpError("plot_simulation needs the DataFrame that gp_simulate returns, or some of its rows.")
    varying = [key for key in ("errors", "n", "outliers") if results[key].nunique() > 1] or ["errors"]
    words = {"errors": "{}", "n": "n = {}", "outliers": "outliers: {}"}
    settings = pd.Series([", ".join(words[key].format(row[key]) for key in varying) for _, row in results.iterrows()])
    names, criteria = list(settings.unique()), list(results["criterion"].unique())
    over_n = varying == ["n"]
    ax = canvas.axes(ax, None if over_n else round(len(names) * max(1.5, 0.45 * len(criteria))))
    for at, criterion in enumerate(criteria):
        own = (results["criterion"] == criterion).to_numpy()
        values, error = results[measure][own], 1.96 * results[f"{measure}_se"][own]
        style = {"color": canvas.SERIES[at % 7], "marker": _MARKERS[at % 7], "ms": 4, "lw": 1}
        if over_n:
            ax.errorbar(results["n"][own], values, error, label=canvas.plain(criterion, 20), **style)
        else:
            rows = settings[own].map(names.index) + 0.7 * (at - (len(criteria) - 1) / 2) / len(criteria)
            ax.errorbar(values, rows, xerr=error, ls="", label=canvas.plain(criterion, 20), **style)
    if over_n:
        ax.set(xscale="log", xlabel="Rows, $n$", ylabel=_MEASURES[measure], ylim=(-0.02, 1.02))
        ax.set_xticks(results["n"].unique(), [f"{n:,}" for n in results["n"].unique()])
        ax.minorticks_off()
    else:
        canvas.label_rows(ax, names)
        for row in range(1, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="#F4F4F4", lw=0, zorder=0)
        ax.set(xlabel=_MEASURES[measure], xlim=(-0.02, 1.02))
    if measure != "efficiency":
        (ax.yaxis if over_n else ax.xaxis).set_major_formatter(PercentFormatter(1))
    canvas.legend_above(ax, min(len(criteria), 5))
    return ax
