"""Expand a formula's operators into terms, as R does."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import accumulate, combinations

from gpformula.errors import GpError
from gpformula.formula.syntax import COMPARISONS, Node, Syntax, quote

MOST_TERMS = 150_000  # On the way, where `-` may yet remove some; a design has at most 100,000 columns.
MOST_CHARACTERS = 3_000_000  # This is enough to spell out 100,000 columns with long names.

Term = tuple[str, ...]  # its variables' keys
Terms = dict[Term, Term]  # Each term as written, under its keys in sorted order.


class Expansion:
    """The right side of a formula: `terms`, `offsets` and `intercept`, and each variable's node."""

    def __init__(self, syntax: Syntax, dot: Iterable[str]) -> None:
        """`dot` lists the columns that `.` stands for."""
        self.syntax, self._dot = syntax, dot
        self.nodes: dict[str, Node] = {}  # The variables that the text spells out.
        self.asked_for: set[str] = set()  # Those of them that it adds, and does not just subtract.
        self.dot_columns: dict[str, str] = {}  # The columns under `.` by key, if there is a `.`.
        self.dot_node = syntax.right
        self.offsets: list[str] = []
        self.intercept = True
        try:
            self.terms = list(self._expand(syntax.right, True).values())
        except RecursionError:
            raise GpError("The formula is nested too deeply. Write its terms as a sum.") from None
        if offsets := set(self.offsets):
            if any(len(term) > 1 and offsets.intersection(term) for term in self.terms):
                raise GpError("offset() cannot be part of an interaction. Add it on its own: y ~ x + offset(z).")
            self.terms = [term for term in self.terms if term[0] not in offsets]

    def _expand(self, node: Node, adding: bool) -> Terms:
        kind, value, children = node.kind, node.value, node.children
        if kind == "number":
            if float(value.rstrip("L")) not in (0, 1):
                raise self.syntax.error(
                    f"The number {value} is not a term. Put arithmetic inside I(), as in I(2 * x), and a "
                    "column's name in `backticks`.",
                    node,
                )
            self.intercept = adding == (float(value.rstrip("L")) == 1)
            return {}
        if kind == "symbol":
            if not self.dot_columns:
                self.dot_node, self.dot_columns = node, {quote(column): column for column in self._dot}
            return self._limited({term: term for term in zip(self.dot_columns)}, node)
        if kind == "sum" or (kind == "unary" and value in ("+", "-")):
            terms: Terms = {}
            for sign, child in zip(value, children, strict=True):
                for members, term in self._expand(child, adding == (sign == "+")).items():
                    terms.setdefault(members, term) if sign == "+" else terms.pop(members, None)
            return self._limited(terms, node)
        if kind == "binary" and value in ("^", "**"):
            return self._power(node, adding)
        if kind == "binary" and value in (":", "*", "/", "%in%"):
            return self._product(node, adding)
        if kind == "(" and len(children) == 1 and not self._is_logical(children[0]):
            return self._expand(children[0], adding)
        self._check_variable(node)
        key = self.syntax.key(node)
        self.nodes.setdefault(key, node)
        if adding:
            self.asked_for.add(key)
        if kind == "call" and children[0].value == "offset" and key not in self.offsets:
            self.offsets.append(key)
        return {(key,): (key,)}

    @staticmethod
    def _is_logical(node: Node) -> bool:
        is_operator = node.kind in ("binary", "unary")
        return is_operator and node.value in (*COMPARISONS, "&", "!", "%%", "%/%", "%", "//")

    def _check_variable(self, node: Node) -> None:
        if node.kind == "binary" and node.value in ("|", "||"):
            problem = "'|' is not supported: there are no random effects. For a logical 'or', use I(a | b)."
        elif node.kind == "string":
            problem = "A string is not a term. Put a column's name in `backticks`."
        elif node.kind in ("binary", "unary"):  # R and patsy group `a + x > 2` differently
            problem = f"'{node.value}' is not a formula operator. Put that term inside I(), as in I(x > 2)."
        else:
            return
        raise self.syntax.error(problem, node)

    def _product(self, node: Node, adding: bool) -> Terms:
        if any(child.kind == "number" for child in node.children):
            raise self.syntax.error(
                f"Between terms, '{node.value}' makes an interaction. For arithmetic, use "
                f"I({self.syntax.label(node)}).",
                node,
            )
        left, right = (self._expand(child, adding) for child in node.children)
        if node.value == ":":
            return self._cross(left, right, node)
        if node.value == "*":
            return self._union(left, right, self._cross(left, right, node))
        if node.value == "/":
            return self._union(left, self._cross(self._joined(left), right, node))
        return self._cross(left, self._joined(right), node)

    def _power(self, node: Node, adding: bool) -> Terms:
        base, exponent = node.children
        while exponent.kind == "(" and len(exponent.children) == 1:
            exponent = exponent.children[0]
        order = float(exponent.value.rstrip("L")) if exponent.kind == "number" else 0.0
        if order < 1 or not order.is_integer():
            raise self.syntax.error(
                "Between terms, '^' is followed by the highest order of interaction, a whole number. For a "
                "power, use I(), as in I(x^0.5).",
                node,
            )
        terms = newest = singles = self._expand(base, adding)
        sizes = range(1, min(int(order), len(singles)) + 1)
        if all(len(term) == 1 for term in singles):  # Then the count is known, and too many are refused at once.
            if any(count > MOST_TERMS for count in accumulate(math.comb(len(singles), size) for size in sizes)):
                raise self._too_many(node)
            keys = [key for (key,) in singles]
            return {tuple(sorted(term)): term for size in sizes for term in combinations(keys, size)}
        for _ in sizes[1:]:
            newest = {key: term for key, term in self._cross(newest, singles, node).items() if key not in terms}
            terms = self._limited(terms | newest, node)
        return terms

    def _cross(self, left: Terms, right: Terms, node: Node) -> Terms:
        terms: Terms = {}
        for left_members, left_term in left.items():
            for members, term in right.items():
                if (both := tuple(sorted({*left_members, *members}))) not in terms:
                    terms[both] = left_term + tuple(key for key in term if key not in left_members)
            self._limited(terms, node)
        return terms

    @staticmethod
    def _union(*groups: Terms) -> Terms:
        terms: Terms = {}
        for group in groups:
            terms |= {members: term for members, term in group.items() if members not in terms}
        return terms

    @staticmethod
    def _joined(terms: Terms) -> Terms:
        keys = tuple(dict.fromkeys(key for term in terms.values() for key in term))
        return {tuple(sorted(keys)): keys} if keys else {}

    def _limited(self, terms: Terms, node: Node) -> Terms:
        if len(terms) > MOST_TERMS:
            raise self._too_many(node)
        return terms

    def _too_many(self, node: Node) -> GpError:
        return self.syntax.error(
            f"This expands to more than {MOST_TERMS:,} terms, which is past the limit. "
            "Use fewer terms or a lower order of interaction.",
            node,
        )


def parse(formula: object) -> Syntax:
    if not isinstance(formula, str):
        raise GpError(
            f"The formula must be a string such as 'y ~ x1 + x2', not a {type(formula).__name__}. "
            "It comes first: gp_select(formula, data)."
        )
    if len(formula) > MOST_CHARACTERS:
        raise GpError(f"The formula has {len(formula):,} characters; the limit is {MOST_CHARACTERS:,}.")
    syntax = Syntax(formula)
    if syntax.left is None:
        raise GpError("The formula has no '~'. Write it as 'y ~ x1 + x2', or 'y ~ .' for every column.")
    return syntax


def mentioned(syntax: Syntax) -> tuple[set[str], bool]:
    """The names that may be columns, and whether the formula has a `.`."""
    pairs = list(zip(syntax.tokens, syntax.tokens[1:], strict=False))
    names = {
        token.value for token, after in pairs if token.kind in ("name", "quoted") and after.spelling not in ("(", "=")
    }
    names |= {token.value.split(".")[0] for token, _ in pairs if token.kind == "name" and ".dt." in token.value}
    return names, any(token.spelling == "." for token, _ in pairs)
