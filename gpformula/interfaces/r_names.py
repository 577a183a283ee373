"""Terms and coefficients under the names that R gives them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from patsy.contrasts import code_contrast_matrix

from gpformula.design.design import Design
from gpformula.design.values import Factor
from gpformula.formula.functions import level_text
from gpformula.formula.syntax import quote
from gpformula.report.layout import Summary, Table

MOST_COLONS = 10  # No level has more, and a formula with thousands must not take cubic time.
_POLYNOMIAL = {".Linear": ".L", ".Quadratic": ".Q", ".Cubic": ".C"}
# Advice in the package's messages, as an R user would type it.
_ADVICE = {
    "pd.to_numeric": "as.numeric",
    "pd.to_datetime": "as.Date",
    "True, False or None": "TRUE, FALSE or NULL",
    " or None": " or NULL",
    " more in .table": " more in $table",
    "see bootstrap()": "see gp_bootstrap()",
    "set them to NaN": "set them to NA",
}
_ADVICE_PATTERN = re.compile("|".join(map(re.escape, _ADVICE)))
_PYTHON_WORDS = ("True", "False", "None", "not", "lambda")
# Strings and backticked names are matched first, to be passed over.
_WORD_PATTERN = re.compile(rf"""(["`])(?:\\.|.)*?\1|(?<![\w.])(?P<word>{"|".join(_PYTHON_WORDS)})(?![\w.])""")


def advice_for_r(message: str) -> str:
    return _ADVICE_PATTERN.sub(lambda found: _ADVICE[found[0]], message)


def with_words_quoted(formula: str) -> str:
    """A formula of R's, whose columns may be named for Python's words."""
    return _WORD_PATTERN.sub(lambda found: f"`{found[0]}`" if found["word"] else found[0], formula)


class Spelling:
    """`pieces` are the parts of the formula that R computed, which reach the design as columns with odd names.

    Each has R's `label`, the `keys` of its columns, and for a matrix the `suffixes` of its coefficients.
    """

    def __init__(self, pieces: Sequence[dict[str, Any]]) -> None:
        self._labels = {f"`{word}`": word for word in (*_PYTHON_WORDS, "and", "or", "Intercept")}
        self.suffixes = {}
        for piece in pieces:
            keys = list(map(quote, piece["keys"]))
            spelling = keys[0] if len(keys) == 1 else f"cbind({', '.join(keys)})"
            self.suffixes[spelling] = piece["suffixes"]
            if "`" in spelling:
                self._labels[spelling] = piece["label"]
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._labels, key=len, reverse=True))))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._labels[found[0]], text) if "`" in text else text


class Names:
    """R's names for one design's coefficients."""

    def __init__(self, design: Design, spelling: Spelling) -> None:
        self._design, self._in_text = design, spelling

    @cached_property
    def _parts(self) -> dict[str, str]:
        """R's name for each column of a factor or a matrix: `typeVan` for `type[T.Van]`."""
        parts: dict[str, str] = {}
        for key, values in self._design.values.items():
            if values.ndim == 1:
                continue
            label = self._design.labels[key]
            if isinstance(values, Factor):
                endings = _factor_endings(values)
            else:
                suffixes = self._in_text.suffixes.get(label) or range(1, values.shape[1] + 1)
                endings = {f"[{at}]": str(suffix) for at, suffix in enumerate(suffixes)}
            shown = self._in_text(label)
            parts |= {label + ours: shown + theirs for ours, theirs in endings.items()}
        return parts

    def __call__(self, text: str) -> str:
        """A coefficient's name, a term, or a formula."""
        if text == "Intercept":
            return "(Intercept)"
        if ":" not in text:
            return self._parts.get(text) or self._in_text(text)
        # A level can hold a colon too, so each part is the longest run of fragments that names a column.
        fragments, parts = text.split(":"), []
        while fragments:
            ends = range(min(len(fragments), MOST_COLONS + 1), 0, -1)
            end = next((end for end in ends if ":".join(fragments[:end]) in self._parts), 1)
            part, fragments = ":".join(fragments[:end]), fragments[end:]
            parts.append(self._parts.get(part, part))
        return self._in_text(":".join(parts))

    def in_summary(self, summary: Summary) -> Summary:
        """The names are changed before the tables are laid out, so that their columns stay aligned."""
        blocks = [
            replace(block, rows=[[self(cell) for cell in row] for row in block.rows])
            if isinstance(block, Table)
            else advice_for_r(self._in_text(block))
            for block in summary.blocks
        ]
        return replace(summary, blocks=tuple(blocks))


def _factor_endings(factor: Factor) -> dict[str, str]:
    endings = {f"[{prefix}{level}]": level_text(level) for level in factor.levels for prefix in ("T.", "")}
    if factor.contrast is not None and len(factor.levels) > 1:
        suffixes = code_contrast_matrix(False, factor.levels, factor.contrast).column_suffixes
        for number, suffix in enumerate(suffixes, 1):
            endings.setdefault(suffix, _POLYNOMIAL.get(suffix, suffix if suffix[0] == "^" else str(number)))
    return endings
