"""Models side by side, for a paper."""

from collections.abc import Iterable, Mapping
from typing import Any

from gpformula.api.average import Average
from gpformula.api.fit import Fit
from gpformula.api.selection import Selection
from gpformula.errors import GpError, names_unknown_options
from gpformula.inference.coefficients import Coefficients
from gpformula.options import check_alpha, check_count, whole
from gpformula.report.comparison import Column, Style, side_by_side
from gpformula.report.model_table import ModelTable


@names_unknown_options
def gp_table(
    *results: Selection | Fit | Average,
    names: Iterable[str] | None = None,
    labels: Mapping[str, str] | None = None,
    caption: str | None = None,
    digits: int = 3,
    stars: bool = True,
    conf_int: bool = False,
    alpha: float = 0.05,
) -> ModelTable:
    """Put models side by side, with a row for each coefficient.

    Parameters
    ----------
    *results : Selection, Fit or Average
        A selection's stars and intervals allow for the selection, and a fit's take its model as given.
    names : iterable of str, optional
        The columns' headings; by default (1), (2) and so on.
    labels : dict, optional
        Text to show in place of a coefficient's or a response's name.
    caption : str, optional
    digits : int
        The significant digits of the smallest standard error in a row. The row's numbers share its decimals.
    stars : bool
        Whether to mark p-values below 0.05, 0.01 and 0.001.
    conf_int : bool
        Whether to show intervals, at the level 1 - `alpha`, in place of standard errors.

    Returns
    -------
    ModelTable
        It has `as_text`, `as_markdown`, `as_latex`, `as_html` and `as_frame`.
    """
    if not results:
        raise GpError("gp_table needs at least one selection, fit or average.")
    columns = [_column(result) for result in results]
    if names is None:
        names = [f"({count})" for count in range(1, len(results) + 1)]
    headings = list(map(str, names)) if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]
    if len(headings) != len(results):
        raise GpError(f"names must have one heading for each result: {len(results)}, not {len(headings)}.")
    if not isinstance(labels, Mapping | None):
        raise GpError("labels must be a dict from names to the text to show, such as {'wt': 'Weight'}.")
    check_count("digits", digits := whole(digits), 1)
    check_alpha(alpha)
    style = Style(labels or {}, digits, bool(stars), alpha if conf_int else None)
    return side_by_side(columns, headings, style, None if caption is None else str(caption))


def _column(result: Any) -> Column:
    if isinstance(result, Selection):
        allows = not result.record.takes_model_as_given
        return Column(result.record.analysis, result.coefficients, result.best.solution, allows)
    if isinstance(result, Fit):
        return Column(result.record.analysis, Coefficients.of(result.solution), result.solution)
    if isinstance(result, Average):
        return Column(result.record.selection.analysis, result.coefficients, result.record)
    raise GpError(
        f"gp_table takes selections, fits and averages, not a {type(result).__name__}. Write gp_table(first, second), "
        "or gp_table(*results) for a list."
    )
