"""A table of models in LaTeX, sized for an article's page."""

import re
from collections.abc import Sequence

from gpformula.errors import GpError
from gpformula.report.markup import latex

PAGE_LINES = 36  # More lines than this may not fit on a page with their caption and notes.
LEAST_LABEL = 20  # Labels wrap at no fewer characters than this.
# Ways to set the table, the roomiest first: the characters that then fit across a page, and those between columns.
SETTINGS = {"": (68, 2.4), r"\footnotesize\setlength{\tabcolsep}{5pt}": (80, 2.3)}

# Without booktabs, its rules are plain lines.
_RULES = "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom"))

Rows = list[list[str]]


def latex_table(
    header: list[str], body: Rows, footer: Rows, notes: Sequence[str], caption: str | None, label: str | None
) -> str:
    """All are plain text. `body` has a row of estimates, each with a space and its stars, and then a row of errors."""
    if label is not None and not (isinstance(label, str) and re.fullmatch(r"[\w:.-]+", label, re.ASCII)):
        raise GpError(f"label={label!r} is not allowed. Use letters, digits and : . - _, as in 'tab:models'.")
    setting, room = _fit_to_page([header, *body, *footer])
    is_long = sum(1 + len(row[0]) // (room + 1) for row in body + footer) > PAGE_LINES
    stay = r" \\*" if is_long else r" \\"  # No page may break between an estimate and its error.
    head = [r"\toprule", " & ".join(map(latex, header)) + r" \\", r"\midrule"]
    rows = [
        " & ".join([_label(title, room), *map(_number, cells)]) + (r" \\" if at % 2 else stay)
        for at, (title, *cells) in enumerate(body)
    ]
    rows += [r"\midrule", *(" & ".join(map(latex, row)) + stay for row in footer), r"\bottomrule"]
    key = rf"\label{{{label}}}" if label else ""
    captions = [rf"\caption{{{latex(caption or '')}}}{key}"] if caption or label else []
    columns = "l" + "c" * (len(header) - 1)
    note = rf"\parbox[t]{{0.9\linewidth}}{{\footnotesize\centering {latex(' '.join(notes))}}}"
    if is_long:
        lines = [r"% This needs \usepackage{longtable}.", rf"\begingroup{_RULES}{setting}"]
        lines += [rf"\begin{{longtable}}{{{columns}}}", *(line + r" \\" for line in captions), *head, r"\endfirsthead"]
        lines += [*head, r"\endhead", r"\bottomrule", r"\endfoot", r"\endlastfoot", *rows]
        lines += [rf"\multicolumn{{{len(header)}}}{{c}}{{\makebox[0pt]{{{note}}}}}", r"\end{longtable}", r"\endgroup"]
    else:
        lines = [r"\begin{table}[htbp]", *captions, rf"\smallskip\centering{_RULES}{setting}"]
        lines += [
            rf"\begin{{tabular}}{{{columns}}}",
            *head,
            *rows,
            r"\end{tabular}\par\smallskip",
            note,
            r"\end{table}",
        ]
    return "\n".join(lines)


def _fit_to_page(rows: Rows) -> tuple[str, int]:
    """The roomiest setting that leaves room for the labels, and how many characters that is."""
    longest, *widths = (max(len(cell.rstrip("* ")) for cell in column) for column in zip(*rows, strict=True))
    rooms = {setting: int(line - sum(widths) - gap * len(rows[0])) for setting, (line, gap) in SETTINGS.items()}
    setting = next((name for name, room in rooms.items() if room >= min(longest, LEAST_LABEL)), [*SETTINGS][-1])
    return setting, max(rooms[setting], LEAST_LABEL)


def _label(text: str, room: int) -> str:
    """A long one wraps upwards, to keep an estimate beside its error. It may break after punctuation."""
    if len(text) <= room:
        return latex(text)
    parts = r"\allowbreak{}".join(map(latex, re.split(r"(?<=[:_.(\[])(?=.)", text)))
    return rf"\parbox[b]{{{room / 2:g}em}}{{\raggedright\strut {parts}}}"


def _number(cell: str) -> str:
    """Stars hang in the margin, so that the digits are centred over their error. A power leaves no margin."""
    number = cell.rstrip("* ")
    stars = cell[len(number) :].strip()
    number, n_powers = re.subn(r"e([+-]\d+)", lambda power: rf"{{\cdot}}10^{{{int(power[1])}}}", number)
    hanging = (r"\,$^{%s}$" if n_powers else r"\rlap{$^{%s}$}") % stars if stars else ""
    return "$" + number.replace("inf", r"\infty") + "$" + hanging if number else ""
