"""A table of models side by side, in each format."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from gpformula.report.latex_table import latex_table
from gpformula.report.layout import Table, text_table, wrap
from gpformula.report.markup import markdown

_FORMULA_STARTS = ("=", "+", "-", "@")  # A spreadsheet computes a cell that starts with one.


class Entry(NamedTuple):
    """One coefficient of one model. It is empty if the model lacks it."""

    estimate: str = ""
    stars: str = ""
    below: str = ""  # The standard error or the interval, with its brackets.


def _with_minus(number: str) -> str:
    return number.replace("-", "−")


@dataclass(frozen=True, repr=False)
class ModelTable:
    """What `gp_table` returns. Print it, show it in a notebook, or call one of its `as_` methods."""

    names: Sequence[str]
    body: Sequence[tuple[str, Sequence[Entry]]]
    footer: Sequence[tuple[str, Sequence[str]]]
    notes: Sequence[str]
    caption: str | None = None

    def _rows(
        self, text: Callable[[str], str], estimate: Callable[[Entry], str], below: Callable[[str], str]
    ) -> tuple[list[str], list[list[str]], list[list[str]]]:
        """The header, two rows for each coefficient, and the footer."""
        body = []
        for label, entries in self.body:
            body.append([text(label), *(estimate(entry) if entry.estimate else "" for entry in entries)])
            body.append(["", *(below(entry.below) if entry.below else "" for entry in entries)])
        return ["", *map(text, self.names)], body, [[text(title), *map(text, cells)] for title, cells in self.footer]

    def as_text(self) -> str:
        header, body, footer = self._rows(str, lambda entry: f"{entry.estimate}{entry.stars:3}", "{}  ".format)
        header, *footer = ([row[0], *(f"{cell}  " for cell in row[1:])] for row in (header, *footer))
        top, *lines = text_table(Table(header, body + footer, "l" + "r" * len(self.names)))
        rule = "-" * max(map(len, [top, *lines]))
        table = [rule, top, rule, *lines[: len(body)], rule, *lines[len(body) :], rule]
        return "\n".join([*filter(None, [self.caption]), *table, *wrap(" ".join(self.notes), max(len(rule), 60))])

    def as_markdown(self) -> str:
        """A pipe table, as GitHub, pandoc and Quarto read it."""
        header, body, footer = self._rows(markdown, lambda entry: entry.estimate + markdown(entry.stars), markdown)
        rows = [header, [":--", *[":-:"] * len(self.names)], *body, *footer]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        caption = [f"**{markdown(self.caption.strip())}**"] if self.caption else []
        return "\n\n".join([*caption, table, markdown(" ".join(self.notes))])

    def as_html(self) -> str:
        """Its styles are inline, so that they survive being pasted into a word processor."""

        def estimate(entry: Entry) -> str:
            return _with_minus(entry.estimate) + (f"<sup>{entry.stars}</sup>" if entry.stars else "")

        def section(tag: str, rows: list[list[str]], cell: str = "td") -> list[str]:
            lines = [
                f'<tr><th style="text-align:left;font-weight:normal">{label}</th>'
                + "".join(f'<{cell} style="text-align:center;padding:0 0.8em">{text}</{cell}>' for text in cells)
                + "</tr>"
                for label, *cells in rows
            ]
            return [f'<{tag} style="border-top:1px solid;border-bottom:1px solid">', *lines, f"</{tag}>"]

        header, body, footer = self._rows(html.escape, estimate, _with_minus)
        notes = f'<td colspan="{len(header)}" style="text-align:left;font-size:smaller">'
        return "\n".join(
            [
                '<table class="gpformula tex2jax_ignore mathjax_ignore" style="border-collapse:collapse">',
                *([f"<caption>{html.escape(self.caption)}</caption>"] if self.caption else []),
                *section("thead", [header], "th"),
                *section("tbody", body),
                *section("tbody", footer),
                f"<tfoot><tr>{notes}{html.escape(' '.join(self.notes))}</td></tr></tfoot>",
                "</table>",
            ]
        )

    def as_latex(self, label: str | None = None) -> str:
        """A `table`, or, if it is too long for a page, a `longtable`, which needs that package.

        It has booktabs' rules if the document loads them. `label` is the key for references to it.
        """
        return latex_table(
            *self._rows(str, lambda entry: f"{entry.estimate} {entry.stars}", str), self.notes, self.caption, label
        )

    def as_frame(self) -> pd.DataFrame:
        """One column of text for each model, which a spreadsheet leaves as it is.

        An error shares its estimate's cell, since a spreadsheet would read "(0.5)" alone as -0.5.
        """

        def text(cell: str) -> str:
            return "'" + cell if cell.lstrip().startswith(_FORMULA_STARTS) else cell

        cells = [[_with_minus(f"{e.estimate}{e.stars} {e.below}").strip() for e in row] for _, row in self.body]
        cells += [list(map(text, row)) for _, row in self.footer]
        titles = [text(title) for title, _ in (*self.body, *self.footer)]
        return pd.DataFrame(cells, pd.Index(titles, name="term"), list(map(text, self.names)))

    __str__ = __repr__ = as_text
    _repr_html_ = as_html
