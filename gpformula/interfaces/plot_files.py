"""A plot as the bytes of a file, marked as ours so that the next run may replace it."""

import io
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from gpformula.errors import GpError
from gpformula.export.writing import PLOT_MARK

# What savefig needs to put the mark in each format's metadata.
_MARKING: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("pdf", "svg", "eps", "ps"), {"metadata": {"Creator": PLOT_MARK}}),
    "png": {"metadata": {"Software": PLOT_MARK}},
    **dict.fromkeys(("jpg", "jpeg"), {"pil_kwargs": {"comment": PLOT_MARK}}),
    **dict.fromkeys(("tif", "tiff"), {"pil_kwargs": {"software": PLOT_MARK}}),
}


def check_format(path: Path) -> str:
    if (ending := path.suffix[1:].lower()) not in _MARKING:
        reason = "That format needs TeX, which can include a PDF instead. " if ending == "pgf" else ""
        raise GpError(f"Cannot save a plot as {path}. {reason}End its name with .png, .pdf, .svg, .eps, .tif or .jpg.")
    return ending


def plot_file(draw: Callable[[], Any], path: Path) -> bytes:
    import matplotlib

    matplotlib.use("agg")
    stream, ending = io.BytesIO(), check_format(path)
    draw().figure.savefig(stream, format=ending, dpi=200, **deepcopy(_MARKING[ending]))
    return stream.getvalue()
