"""The plots of a selection."""

from typing import Any

import numpy as np

from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.report import canvas
from gpformula.report.canvas import BLUE, GREY, PALE, RED
from gpformula.report.frames import n_offered
from gpformula.report.layout import fixed
from gpformula.results.records import OUTLYING, FitRecord, SelectionRecord

MOST_MODELS = 12
MOST_LABELS = 15


def _score_name(record: SelectionRecord) -> str:
    name = record.analysis.method.criterion.title
    return "Score" if record.analysis.is_exact else {"Gp": "$G_p$", "Cp": "$C_p$"}.get(name, name)


def plot_criterion(record: SelectionRecord, sizes: Ints, scores: Floats, is_complete: bool, ax: Any) -> Any:
    """`scores` are those of all models, or else of a stepwise walk each way from the best."""
    from matplotlib.ticker import MaxNLocator

    if not is_complete:
        sizes, scores = np.r_[sizes, record.sizes[:500]], np.r_[scores, record.scores[:500] + record.constant]
    steps = np.unique(sizes)
    lowest = np.array([scores[sizes == size].min() for size in steps])
    chosen, least = record.sizes[0], record.scores[0] + record.constant

    # Leaving out a strong term can cost thousands, which would flatten everything near the minimum.
    rise = lowest[steps >= chosen].max() - least or 0.5 * (lowest[-2:].max() - least)
    ceiling = min(scores.max(), least + max(2.5 * rise, 25.0))
    margin = 0.06 * (ceiling - least or 1.0)
    ax = canvas.axes(ax)
    shown, off = scores <= ceiling, lowest > ceiling
    ax.plot(sizes[shown], scores[shown], "o", color=PALE, ms=3.5, label="all models" if is_complete else "runners-up")
    ax.plot(
        steps,
        lowest.clip(max=ceiling + 1e3 * margin),
        "-o",
        color=BLUE,
        ms=4,
        lw=1.2,
        label="best of its size" if is_complete else "stepwise from the best",
    )
    if off.any():
        ax.plot(steps[off], np.full(off.sum(), ceiling + 0.6 * margin), "^", color=BLUE, ms=5, label="off the scale")
    ax.plot(chosen, least, "o", color=RED, ms=8, label="selected")
    ax.set(xlabel="Columns in the model, $p$", ylabel=_score_name(record), ylim=(least - margin, ceiling + margin))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    canvas.legend_above(ax)
    return ax


def _term_rows(record: SelectionRecord, holds: Bools, interest: Floats, ax: Any) -> tuple[Any, Bools]:
    """Axes with a row for each term, and `holds` for those rows. Of many terms, the most interesting in play."""
    places = np.array(record.candidates, int)
    if n_offered(record) > canvas.MOST_TERMS:
        in_play = np.flatnonzero(holds.any(axis=0))
        places = np.sort(in_play[np.argsort(-interest[in_play], kind="stable")[: canvas.MOST_TERMS]])
    ax = canvas.axes(ax, len(places))
    canvas.label_rows(ax, record.analysis.design.names_of(places), record.model(0).terms)
    canvas.note_hidden(ax, n_offered(record) - len(places), "more terms")
    ax.grid(axis="y", color="#EEEEEE", lw=0.8)
    ax.set_axisbelow(True)
    return ax, holds[:, places]


def plot_terms(record: SelectionRecord, ax: Any) -> Any:
    shares = record.holds[:MOST_MODELS].mean(axis=0)
    # The terms on which the models differ come first, since they are what this plot is for.
    ax, holds = _term_rows(record, record.holds[:MOST_MODELS], shares + (shares < 1), ax)
    model, term = np.nonzero(holds)
    ax.bar(model, 0.76, 0.86, term - 0.38, color=[BLUE if rank else RED for rank in model])
    scores = [fixed(score + record.constant, 1) for score in record.scores[: len(holds)]]
    is_crowded = len(scores) * max(map(len, scores)) > 40
    ax.set_xticks(
        range(len(scores)), [score.replace("-", "−") for score in scores], rotation=90 * is_crowded, fontsize=9
    )
    ax.set(xlabel=f"{_score_name(record)} of the best models", xlim=(-0.6, len(scores) - 0.4))
    return ax


def plot_penalty(record: SelectionRecord, powers: Floats, holds: Bools, proven: Bools, ax: Any) -> Any:
    """`holds` has the winner's terms when the penalty is multiplied by 2 to each power."""
    ax, holds = _term_rows(record, holds, holds.mean(axis=0) + record.holds[0], ax)  # The chosen, then the strongest.
    edges = 2.0 ** np.r_[powers - 1 / 16, powers[-1] + 1 / 16]

    def runs(mask: Bools) -> list[tuple[float, float]]:
        ends = edges[np.flatnonzero(np.diff(np.r_[False, mask, False]))].reshape(-1, 2)
        return [(low, high - low) for low, high in ends]

    for row, held in enumerate(holds.T):
        ax.broken_barh(runs(held), (row - 0.3, 0.6), color=BLUE, lw=0)
    for at, (low, width) in enumerate(runs(~proven)):
        ax.axvspan(
            low, low + width, fc="white", alpha=0.5, hatch="//", ec=GREY, lw=0, label=None if at else "not proven"
        )
    ax.axvline(1, color=RED, lw=1.2, label="penalty used")
    ax.set_xscale("log")
    ax.set_xticks(
        [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16], ["1/16", "1/8", "1/4", "1/2", "1", "2", "4", "8", "16"]
    )
    ax.minorticks_off()
    ax.set(xlabel="Multiple of the penalty", xlim=(edges[0], edges[-1]))
    canvas.legend_above(ax)
    return ax


def residuals_against(fit: FitRecord, x: Floats, name: str, ax: Any, cutoff: float | None = None) -> Any:
    y = (fit.standardised if fit.scale else fit.weighted_resid).clip(-1e100, 1e100)
    limit = OUTLYING if fit.scale else 0.0
    is_outlier = np.abs(y) > limit
    ax = canvas.axes(ax)
    style = {"ms": 4 if len(y) < 1000 else 2, "mew": 0, "rasterized": len(y) > 5000}
    rest, outliers = np.flatnonzero(~is_outlier), np.flatnonzero(is_outlier)
    ax.plot(x[rest], y[rest], "o", color=BLUE, alpha=0.75, **style)
    ax.plot(x[outliers], y[outliers], "o", color=RED, **style)
    ax.axhline(0, color=GREY, lw=0.6, zorder=0)
    if len(aside := fit.model.analysis.set_aside):
        ax.plot(x[aside], y[aside], "o", ms=8, mfc="none", mec="black", mew=0.8, label="set aside")
        canvas.legend_above(ax)
    for level in (-limit, limit):
        ax.axhline(level, color=GREY, lw=0.8, ls="--", zorder=0)
    if fit.scale and np.abs(y).max() > 30:
        ax.set_yscale("symlog", linthresh=OUTLYING, linscale=1.0)
        powers = 10.0 ** np.arange(1, np.log10(np.abs(y).max()) + 1, 1 + np.log10(np.abs(y).max()) // 5)
        ticks = [
            tick
            for tick in (*-powers, -OUTLYING, 0, OUTLYING, *powers)
            if min(2 * y.min(), -3) < tick < max(2 * y.max(), 3)
        ]
        ax.set_yticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
    is_crowded = len(outliers) > 2 * MOST_LABELS  # then only what chance cannot explain gets a label
    importance = np.abs(y) / (limit or 1.0) * (np.abs(y) > limit + is_crowded * np.sqrt(np.log(len(y))))
    if cutoff:
        ax.axvline(cutoff, color=GREY, lw=0.8, ls="--", zorder=0)
        importance = np.maximum(importance, x / cutoff * (x > 1.3 * cutoff))
        if x.max() > 30 * cutoff:
            ax.set_xscale("symlog", linthresh=cutoff)
        ax.set_xlim(0, 1.08 * max(x.max(), cutoff))
    ax.margins(y=0.08)
    ax.set(xlabel=name, ylabel="Residual / scale" if fit.scale else "Residual")
    rows = np.argsort(-importance, kind="stable")[: min(MOST_LABELS, np.count_nonzero(importance))]
    canvas.label_points(ax, x[rows], y[rows], fit.design.index[rows].tolist())
    return ax


def plot_residuals(fit: FitRecord, ax: Any) -> Any:
    name = f"Fitted {canvas.plain(fit.design.labels[fit.design.response], 60)}"
    return residuals_against(fit, fit.fitted, name, ax)


def plot_leverage(fit: FitRecord, distances: Floats, cutoff: float, among: str, ax: Any) -> Any:
    return residuals_against(fit, distances, f"Robust distance among {among}", ax, cutoff)
