"""What all plots share: axes, colours, and users' names as labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpformula.errors import GpError

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREY, PALE = "#0072B2", "#D55E00", "#777777", "#C4C4C4"
SERIES = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MOST_TERMS = 60
LONGEST_LABEL = 38


def axes(ax: Any, n_rows: int | None = None) -> Any:
    """The user's axes, or new ones with room for `n_rows` labelled rows."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        height = 4.2 if n_rows is None else max(2.3, 1.4 + 0.17 * n_rows)
        ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise GpError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: object, longest: int = LONGEST_LABEL) -> str:
    """A label that fits, and that matplotlib will not read as mathematics."""
    label = " ".join(str(text).split())
    if len(label) > longest:
        label = label[: longest // 2] + "…" + label[-(longest - longest // 2 - 1) :]
    return label.replace("$", r"\$")


def label_rows(ax: Any, names: Sequence[str], bold: Sequence[str] = ()) -> None:
    """One row for each name, from the top."""
    ax.set_yticks(
        range(len(names)), [plain(name.replace("`", "")) for name in names], fontsize=9 if len(names) < 20 else 8
    )
    for name, label in zip(names, ax.get_yticklabels(), strict=True):
        label.set_fontweight("bold" if name in bold else "normal")
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def note_hidden(ax: Any, count: int, what: str) -> None:
    ax.set_ylabel(f"{count:,} {what} are not shown" if count else "", color=GREY, fontsize=8)


def legend_above(ax: Any, columns: int = 4) -> None:
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize=8, columnspacing=1.2)


def label_points(ax: Any, x: Any, y: Any, labels: Sequence[object]) -> None:
    """Label points, most important first, each in the nearest place that is still free."""
    ax.figure.draw_without_rendering()
    per_point = ax.figure.dpi / 72
    spots = ax.transData.transform(np.column_stack([x, y])) / per_point
    left, bottom, right, top = ax.get_window_extent().extents / per_point
    taken = [(px - 3, py - 3, px + 3, py + 3) for px, py in spots]
    places = [
        (side * reach, rise) for reach in (5, 18, 32) for rise in (0, 9, -9, 18, -18, 27, -27) for side in (1, -1)
    ]
    places.sort(key=lambda place: np.hypot(*place))
    for point, (px, py), label in zip(zip(x, y, strict=True), spots, labels, strict=True):
        text = plain(label, 20)
        width = 4.8 * len(text) + 2
        for dx, dy in places:
            x0, y0 = px + dx - width * (dx < 0), py + dy - 4
            inside = left < x0 and x0 + width < right and bottom < y0 and y0 + 8 < top
            if inside and not any(x0 < c and a < x0 + width and y0 < d and b < y0 + 8 for a, b, c, d in taken):
                taken.append((x0, y0, x0 + width, y0 + 8))
                line = {"arrowstyle": "-", "color": PALE, "lw": 0.6, "shrinkA": 0, "relpos": (dx < 0, 0.5)}
                note = ax.annotate(
                    text,
                    point,
                    (dx, dy),
                    textcoords="offset points",
                    ha="left" if dx > 0 else "right",
                    va="center",
                    fontsize=8,
                    zorder=1,
                    arrowprops=line if np.hypot(dx, dy) > 11 else None,
                )
                note.set_in_layout(False)
                break
