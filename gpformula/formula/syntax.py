"""Parse a formula into a tree.

One grammar serves both the terms and the expressions inside calls. It has R's precedence, and accepts
Python's spellings beside R's. Where the two read the same text differently (`^`, `&`, `|`), R wins.
"""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from gpformula.errors import GpError

_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f\s])"
_NAME = rf"\.*{_LETTER}(?:{_LETTER}|[0-9.])*"
_PLAIN_NAME = re.compile(_NAME)
_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>{_NAME}(?::::?{_NAME})?)
    |(?P<quoted>`(?:[^`\\]|\\.)*`)
    |(?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
    |(?P<symbol>%(?:in|/|\*)?%|\*\*|//|::|[<>=!]=|&&|\|\||[-+*/:^~<>=!&|%@$.,()\[\]{{}}])""",
    re.VERBOSE | re.DOTALL,
)
CONSTANTS = {"TRUE": "True", "FALSE": "False", "NULL": "None", "True": "True", "False": "False", "None": "None"}
_RESERVED = {*CONSTANTS, "and", "or", "not", "if", "else", "for", "in", "lambda", "Intercept"}
_ESCAPES = {"\\": "\\", "`": "`", "n": "\n", "r": "\r", "t": "\t"}

COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_KEYWORD, _NOT, _SUM, _RANGE, _SIGN = 1, 4, 6, 9, 10
_POWERS = {
    **dict.fromkeys(("if", "else", "for", "in"), _KEYWORD),
    **dict.fromkeys(("|", "||", "or"), 2),
    **dict.fromkeys(("&", "&&", "and"), 3),
    **dict.fromkeys(COMPARISONS, 5),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%", "@"), 7),
    **dict.fromkeys(("%in%", "%%", "%/%", "%*%"), 8),
    ":": _RANGE,
    **dict.fromkeys(("^", "**"), 11),
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    kind: str
    value: str  # for a quoted name, without the quotes
    start: int
    end: int

    @property
    def spelling(self) -> str:
        return quote(self.value) if self.kind == "quoted" else self.value


class Node(NamedTuple):
    kind: str  # a token's kind, or: unary, binary, sum, call, index, attribute, keyword, lambda, slice, ( [ {
    value: str
    children: tuple[Node, ...]
    first: int  # the tokens that it covers
    last: int


def backticked(name: str) -> str:
    for letter, character in _ESCAPES.items():
        name = name.replace(character, "\\" + letter)
    return f"`{name}`"


def quote(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if name not in _RESERVED and _PLAIN_NAME.fullmatch(name) else backticked(name)


def _ends_in_patsys_quote(tokens: list[Token]) -> bool:
    return [token[:2] for token in tokens[-3:-1]] == [("name", "Q"), ("symbol", "(")] and tokens[-1].kind == "string"


class Syntax:
    """A formula's text, tokens and trees. `left` is None if the text has no `~`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = self._tokenize()
        self._at = 0
        try:
            self.left, self.right = None, self._expression()
            if self._take("~"):
                self.left, self.right = self.right, self._expression()
        except RecursionError:
            raise GpError("The formula is nested too deeply. Compute that part as a column.") from None
        if self._next.kind != "end":
            raise self._unexpected()

    def error(self, message: str, place: Node | Token) -> GpError:
        """An error that underlines its place in the formula."""
        ends = (self.tokens[place.first], self.tokens[place.last]) if isinstance(place, Node) else (place, place)
        start, end = ends[0].start, ends[1].end
        cut = max(0, start - 40)
        shown = re.sub(r"\s", " ", self.text[cut : cut + 74])
        return GpError(f"{message}\n    {shown}\n    {' ' * (start - cut)}{'^' * max(1, min(end, cut + 74) - start)}")

    def label(self, node: Node) -> str:
        """The user's spelling, on one line and with Q("a b") as `a b`."""
        tokens = self.tokens[node.first : node.last + 1]
        gaps = [""] + [" " * (before.end < after.start) for before, after in zip(tokens, tokens[1:], strict=False)]
        return "".join(gap + token.spelling for gap, token in zip(gaps, tokens, strict=True))

    def key(self, node: Node) -> str:
        """The same for spellings that differ only in spaces."""
        tokens = self.tokens[node.first : node.last + 1]
        return " ".join("^" if token.spelling == "**" else token.spelling for token in tokens)

    def _tokenize(self) -> list[Token]:
        tokens: list[Token] = []
        at = 0
        while at < len(self.text):
            match = _TOKEN.match(self.text, at)
            if match is None:
                character = self.text[at]
                problem = (
                    "This quote is never closed." if character in "`'\"" else f"{character!r} has no meaning here."
                )
                raise self.error(f"{problem} Put odd column names in `backticks`.", Token("", "", at, at + 1))
            token = Token(match.lastgroup or "", match.group(), at, match.end())
            at = match.end()
            if token.kind == "quoted":
                name = re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), token.value[1:-1])
                token = token._replace(value=name)
            elif token[:2] == ("symbol", ")") and _ends_in_patsys_quote(tokens):
                token = Token("quoted", self.string(tokens[-1]), tokens[-3].start, at)
                del tokens[-3:]
            if token[:2] == ("symbol", "::"):
                tokens += [Token("symbol", ":", place, place + 1) for place in (at - 2, at - 1)]
            elif token.kind != "space":
                tokens.append(token)
        return [*tokens, Token("end", "", at, at + 1)]

    def string(self, token: Token) -> str:
        try:
            return ast.literal_eval(token.value)
        except (SyntaxError, ValueError):
            raise self.error("This string has a bad escape. Write a backslash as \\\\.", token) from None

    @property
    def _next(self) -> Token:
        return self.tokens[self._at]

    def _sees(self, *values: str) -> bool:
        return self._next.kind in ("symbol", "name") and self._next.value in values

    def _take(self, value: str) -> bool:
        seen = self._sees(value)
        self._at += seen
        return seen

    def _node(self, kind: str, value: str, children: list[Node], first: int) -> Node:
        return Node(kind, value, tuple(children), first, self._at - 1)

    def _unexpected(self) -> GpError:
        token = self._next
        if token.kind == "end":
            return self.error("The formula ends too soon: a term or a closing bracket is missing.", token)
        if self._at == 0 and token.value == "~":
            return self.error("The formula has no response. Write it as 'y ~ x1 + x2'.", token)
        return self.error(
            f"Unexpected '{token.value}' in the formula. Join terms with +, and put column names that hold "
            "spaces or symbols in `backticks`.",
            token,
        )

    def _expression(self, above: int = 0, colon_ends: bool = False) -> Node:
        first, left = self._at, self._operand(colon_ends)
        while self._next.kind in ("symbol", "name") and (power := _POWERS.get(self._next.value, 0)) > above:
            operator = self._next.value
            if operator == ":" and colon_ends:
                break
            if power == _SUM:  # flat, so that thousands of terms need no recursion
                signs, parts = "+", [left]
                while self._sees("+", "-"):
                    signs += self._next.value
                    self._at += 1
                    parts.append(self._expression(_SUM, colon_ends))
                left = self._node("sum", signs, parts, first)
            else:
                self._at += 1
                right = self._expression(_RANGE if operator in ("^", "**") else power, colon_ends)
                left = self._node("binary", operator, [left, right], first)
        return left

    def _operand(self, colon_ends: bool) -> Node:
        first, token = self._at, self._next
        following = self.tokens[min(first + 1, len(self.tokens) - 1)]
        has_operand = following.kind in ("name", "quoted") or following[:2] == ("symbol", "(")
        if self._sees("+", "-", "!") or (first and self._sees("~")) or (self._sees("not") and has_operand):
            self._at += 1
            operand = self._expression(_NOT if token.value in ("!", "not") else _SIGN, colon_ends)
            return self._node("unary", token.value, [operand], first)
        if self._sees("lambda") and following.kind == "name":
            self._at += 1
            parameters: list[Node] = []
            while not parameters or self._take(","):
                parameters.append(self._expression(_RANGE))
            if not self._take(":"):
                raise self._unexpected()
            return self._node("lambda", "", [*parameters, self._expression()], first)
        if self._sees(*_CLOSERS):
            node = self._node(token.value, "", self._items(), first)
        elif token.kind in ("name", "quoted", "number", "string") or self._sees("."):
            self._at += 1
            node = self._node(token.kind, token.value, [], first)
        else:
            raise self._unexpected()
        return self._postfixes(node)

    def _postfixes(self, node: Node) -> Node:
        while True:
            token = self._next
            if self._sees("(", "["):
                kind = "call" if token.value == "(" else "index"
                node = self._node(kind, "", [node, *self._items(slices=kind == "index")], node.first)
            elif token.kind == "name" and token.value[0] == "." and token.start == self.tokens[self._at - 1].end:
                self._at += 1
                node = self._node("attribute", token.value, [node], node.first)
            elif self._take("$"):
                if self._next.kind not in ("name", "quoted"):
                    raise self._unexpected()
                self._at += 1
                node = self._node("member", self.tokens[self._at - 1].value, [node], node.first)
            else:
                return node

    def _items(self, slices: bool = False) -> list[Node]:
        """What stands between a pair of brackets."""
        closer = _CLOSERS[self._next.value]
        self._at += 1
        items = []
        while not self._take(closer):
            first = self._at
            if self._next.kind in ("name", "quoted", "string") and self.tokens[first + 1][:2] == ("symbol", "="):
                name = self.string(self._next) if self._next.kind == "string" else self._next.value
                self._at += 2
                items.append(self._node("keyword", name, [self._expression()], first))
            elif slices or closer == "}":
                parts: list[Node] = []
                while not parts or self._take(":"):
                    is_blank = self._sees(":", ",", closer)
                    parts.append(self._node("blank", "", [], first) if is_blank else self._expression(0, True))
                items.append(self._node("slice", "", parts, first))
            else:
                items.append(self._expression())
            if not self._take(",") and not self._sees(closer):
                raise self._unexpected()
        return items
