"""A summary as paragraphs and tables, shown as text within 80 columns, as HTML or as LaTeX."""

import html
import math
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpformula.report.markup import latex, visible

WIDTH = 80
LATEX_ROWS = 30  # A tabular cannot break across pages, so a longer table is written as several.


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # l or r for each column
    wraps: int | None = None  # the column that gives way when the table is too wide


Block = str | Table  # the empty string separates sections


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def wrap(text: str, width: int, indent: str = "") -> list[str]:
    for room in range(width, 3, -1):
        lines = textwrap.wrap(text, room, subsequent_indent=indent, break_on_hyphens=False)
        if all(_width(line) <= width for line in lines):
            break
    return lines or [""]


def text_table(table: Table) -> list[str]:
    rows = [[visible(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    if table.wraps is not None and (excess := sum(widths) + len(widths) - 1 - WIDTH) > 0:
        widths[table.wraps] = max(12, widths[table.wraps] - excess)
    lines = []
    for row in rows:
        cells = [
            wrap(cell, width, " ") if _width(cell) > width else [cell] for cell, width in zip(row, widths, strict=True)
        ]
        for at in range(max(map(len, cells))):
            parts = []
            for cell, width, side in zip(cells, widths, table.align, strict=True):
                text = cell[at] if at < len(cell) else ""
                padding = " " * (width - _width(text))
                parts.append(text + padding if side == "l" else padding + text)
            lines.append(" ".join(parts).rstrip())
    return lines


def _latex_table(table: Table) -> list[str]:
    columns = list(table.align)
    if table.wraps is not None and any(len(row[table.wraps]) > 36 for row in table.rows):
        columns[table.wraps] = r"p{0.42\linewidth}"
    header, *rows = (" & ".join(latex(cell.strip()) for cell in row) + r" \\" for row in (table.header, *table.rows))
    lines = []
    for start in range(0, len(rows) or 1, LATEX_ROWS):
        lines += [rf"\noindent\begin{{tabular}}{{{''.join(columns)}}}", r"\hline", header, r"\hline"]
        lines += [*rows[start : start + LATEX_ROWS], r"\hline", r"\end{tabular}\par"]
    return lines


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, show it in a notebook, or call `as_text`, `as_html` or `as_latex`."""

    blocks: tuple[Block, ...]

    def as_text(self) -> str:
        lines = []
        for block in self.blocks:
            lines += text_table(block) if isinstance(block, Table) else wrap(visible(block), WIDTH, "  ")
        return "\n".join(lines)

    def as_html(self) -> str:
        parts = ['<div class="gpformula tex2jax_ignore mathjax_ignore">']
        for block in self.blocks:
            if isinstance(block, Table):
                styles = [f'style="text-align:{"left" if side == "l" else "right"}"' for side in block.align]
                parts.append("<table>")
                for tag, row in [("th", block.header), *(("td", row) for row in block.rows)]:
                    cells = (
                        f"<{tag} {style}>{html.escape(cell.strip())}</{tag}>"
                        for style, cell in zip(styles, row, strict=True)
                    )
                    parts.append(f"<tr>{''.join(cells)}</tr>")
                parts.append("</table>")
            elif block != "---":
                parts.append(f"<div>{html.escape(block)}</div>" if block else "<br>")
        return "\n".join([*parts, "</div>"])

    def as_latex(self) -> str:
        """A fragment that needs no package."""
        parts = []
        for block in self.blocks:
            if isinstance(block, Table):
                parts += _latex_table(block)
            elif block != "---":
                parts.append(rf"\noindent {latex(block)}\par" if block else r"\medskip")
        return "\n".join(parts)

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


def numbers(values: Iterable[float], digits: int = 4) -> list[str]:
    """One column of numbers with a common count of decimals, or in scientific form if their sizes demand it."""
    values = list(values)
    sizes = [math.floor(math.log10(abs(value))) for value in values if value and math.isfinite(value)]
    decimals = max(0, digits - 1 - min(sizes, default=0))
    decimals -= decimals > 5
    if decimals > 6 or max(sizes, default=0) + decimals > 10:
        return [f"{value:.{digits - 1}e}" for value in values]
    return [f"{value + 0.0:.{decimals}f}" for value in values]


def fixed(value: float, decimals: int = 2) -> str:
    return f"{value + 0.0:.{decimals}f}" if abs(value) < 1e7 else f"{value:.2e}"


def p_value(p: float) -> str:
    return "<2e-16" if p < 2e-16 else f"{p:.1e}" if p < 1e-3 else f"{p:.4f}"
