"""A variable as R code, when R would compute exactly the same thing."""

from collections.abc import Callable

from gpformula.design.design import Design
from gpformula.design.variable import Variable

_SAME = [
    "I",
    "log",
    "log2",
    "log10",
    "log1p",
    "exp",
    "expm1",
    "sqrt",
    "abs",
    "sin",
    "cos",
    "tan",
    "floor",
    "pmin",
    "pmax",
]
_SAME_WITHOUT_GAPS = {"poly": "poly", "scale": "scale", "bs": "splines::bs", "ns": "splines::ns"}
_KEYWORDS = ("df", "degree", "raw", "base")
_SYMBOLS = {**{symbol: symbol for symbol in "+-*/^(),="}, "**": "^", "TRUE": "TRUE", "True": "TRUE"}


def r_spelling(design: Design, variable: Variable, name_in_r: Callable[[str], str]) -> str | None:
    """None if it needs anything but plain numeric columns, arithmetic and the functions that both share."""
    expression = variable.expression
    columns = [design.columns[name] for name in expression.columns]
    if not expression.is_builtin or any(
        column.dtype.kind != "f" or column.iloc[design.kept].hasnans for column in columns
    ):
        return None
    if expression.is_column:
        return name_in_r(expression.columns[0])
    functions = {name: name for name in _SAME} | {f"np.{name}": name for name in _SAME}
    if not len(design.dropped_rows):  # R gets only the kept rows, so it would find other knots and centres.
        functions |= _SAME_WITHOUT_GAPS
    tokens = design.syntax.tokens
    parts: list[tuple[str, bool]] = []
    for at in range(variable.node.first, variable.node.last + 1):
        token, following = tokens[at], tokens[at + 1].spelling
        is_name = token.kind in ("name", "quoted")
        if is_name and following == "(":
            part = functions.get(token.value.rpartition("::")[2])
        elif is_name and following == "=":
            part = token.value if token.value in _KEYWORDS else None
        elif is_name and token.value in expression.columns:
            parts.append((token.value, True))
            continue
        else:
            part = token.value if token.kind == "number" else _SYMBOLS.get(token.spelling)
        if part is None:
            return None
        parts.append(({",": ", ", "=": " = ", "+": " + ", "*": " * "}.get(part, part), False))
    return "".join(name_in_r(text) if is_column else text for text, is_column in parts)
