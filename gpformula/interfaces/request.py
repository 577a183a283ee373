"""What the formula and the command's options say about the file to be read."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from gpformula.formula.syntax import Syntax
from gpformula.formula.terms import Expansion, mentioned, parse

_NAME_NUMBERS, _NAME_CODES = ["weights"], ["cluster"]  # the options that name a column
_TAKES_CODES = {"factor", "as.factor", "ordered", "as.ordered", "C", "relevel", "as.character", "interaction"}


@dataclass(frozen=True)
class Request:
    names: set[str]  # these show which row is the header
    removed: set[str]  # named only to be left out, as in `. - id`
    codes: set[str]  # categories, however they look
    has_dot: bool
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_format: str | None = None
    na: Collection[str] = ()
    no_header: bool = False
    row_labels: bool = False
    keep_totals: bool = False

    def uses(self, name: str) -> bool:
        return name not in self.removed and (self.has_dot or unicodedata.normalize("NFKC", name) in self.names)


def request_from(formula: str, options: dict[str, Any]) -> tuple[Request, dict[str, Any]]:
    """The request, and the options that are left for `gp_select`."""
    reading = {field.name: options[field.name] for field in fields(Request) if field.name in options}
    numbers, codes = ({options[name] for name in group if options.get(name)} for group in (_NAME_NUMBERS, _NAME_CODES))
    syntax = parse(formula)
    names, has_dot = mentioned(syntax)
    right = Expansion(syntax, sorted(names))
    keys = {key for term in right.terms for key in term} | {*right.offsets}
    kept = mentioned(Syntax(" + ".join([syntax.label(syntax.left or syntax.right), *keys])))[0] | numbers | codes
    calls = zip(syntax.tokens, syntax.tokens[1:], syntax.tokens[2:], syntax.tokens[3:], strict=False)
    coded = {
        x.value for f, start, x, end in calls if f.value in _TAKES_CODES and start.value + end.value in ("()", "(,")
    }
    alike = {unicodedata.normalize("NFKC", name) for name in names | kept}
    request = Request(alike, names - kept, coded | codes, has_dot, **reading)
    return request, {name: value for name, value in options.items() if name not in reading}
