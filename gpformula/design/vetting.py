"""Judge what a column is: a predictor, a label that `.` should pass over, or text that was meant as something else.

Leaving out a real predictor is worse than offering a useless one, which the selection will reject. So numbers are
taken for an identifier only when their name and their values both say so: a dose or a year may well run 1, 2, 3.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpformula.design.values import Factor, Values, is_missing
from gpformula.errors import listing
from gpformula.formula.frame import LARGEST_EXACT
from gpformula.linalg.arrays import Floats

FEW_LEVELS = 12  # Rating scales, months and capped counts have no more values than this.
MOST_LEVELS = 500  # Countries and other real groupings have fewer; beyond it are names of people, places and things.
_SAMPLED_LEVELS = 2_000  # This many values show what kind of text a column holds.

# What pandas, R and their file readers call a frame's own row labels.
_ROW_LABELS = re.compile(r"row[._ ]?names?|unnamed: 0(\.\d+)?|\.\.\.1|__index_level_0__|", re.IGNORECASE)
_NAMES_A_UNIT = re.compile(
    r"(.*[\W_])?(id|identifier)([\W_]?(no|num|number|code))?|id[\W_].*|pid|seqn"
    r"|(subj|subject|patient|participant|respondent|person|student|household|hh|user|customer|case|row|record)[\W_]?"
    r"(id|no|nr|num|number)|subj|subject|patient|participant|respondent",
    re.IGNORECASE,
)
_CAMEL_CASE_ID = re.compile(r".*[a-z]I[dD]")
_MAY_COUNT_ROWS = re.compile(r"(index|idx|row|obs|observation|case|record|serial|no|nr|#)\.?", re.IGNORECASE)

_NUMBER = re.compile(r"\s*[-+−(]?\s*[$€£¥₹]?\s*[-+]?(\d[\d,.' \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s*[%€$£¥₹)]?\s*")
_NUMBER_WITH_UNIT = re.compile(r"\s*[-+]?\d[\d,.]* [A-Za-zµ°/]{1,5}\s*")
_DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?"
    r"|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}"
    r"|\d{4} (Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4})([T ]\d.*)?\s*"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[-+]\d\d(:?\d\d)?)?)?")
_MAY_MEAN_MISSING = re.compile(r"\W*(n\W?a|nan|null|missing)?\W*", re.IGNORECASE)


def may_identify(name: str) -> bool:
    """Whether numbers under this name need a look. X is what R's read.csv calls unnamed row labels."""
    patterns = (_ROW_LABELS, _NAMES_A_UNIT, _CAMEL_CASE_ID, _MAY_COUNT_ROWS)
    return name == "X" or any(pattern.fullmatch(name) for pattern in patterns)


def why_identifier(name: str, values: Values, leads_others: bool) -> str | None:
    """The reason, if the column's name and values agree that it labels rows.

    `leads_others` says that it is the frame's first column, and not the only predictor.
    """
    if not may_identify(name):
        return None
    present = values[~is_missing(values)]
    numbers = present.codes if isinstance(present, Factor) else present
    distinct = np.unique(numbers)
    is_unique = len(distinct) == len(numbers) > 2
    if _ROW_LABELS.fullmatch(name):
        return "row labels" if len(distinct) == len(numbers) or not isinstance(present, Factor) else None
    if (distinct != np.round(distinct)).any():
        return None
    if _NAMES_A_UNIT.fullmatch(name) or _CAMEL_CASE_ID.fullmatch(name):
        # Repeated text is a sound factor, but the codes of many groups mean nothing as a number.
        is_numeric = not isinstance(values, Factor) or (values.is_text and read_text(values).kind == "numbers")
        is_code = is_numeric and (len(distinct) > FEW_LEVELS or (distinct >= LARGEST_EXACT).any())
        return "an identifier" if is_unique or is_code else None
    counts_rows = is_unique and distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    return "row numbers" if counts_rows and not isinstance(values, Factor) and (name != "X" or leads_others) else None


def why_too_varied(factor: Factor) -> str | None:
    """The reason, if a dummy for each level would mostly fit single rows, or the levels are too many to be groups."""
    counts = _counts(factor)
    n_levels, n = np.count_nonzero(counts), int(counts.sum())
    if n_levels > 2 and (n_levels > 0.9 * n or n_levels > min(max(n / 2, 10), MOST_LEVELS)):
        return f"an identifier or free text, with {n_levels:,} values in {n:,} rows"
    return None


def _counts(factor: Factor) -> np.ndarray:
    return np.bincount(factor.codes + 1, minlength=len(factor.levels) + 1)[1:]


def iso_dates(column: pd.Series) -> pd.Series | None:
    """The dates, if all the text is ISO dates or timestamps. Blank text is missing."""
    if not all(_ISO_DATE.fullmatch(text) for text in map(str, column.dropna().unique()) if text):
        return None
    try:
        return pd.to_datetime(column.astype(object), format="ISO8601", utc=True).dt.tz_localize(None)
    except ValueError:
        return None


class Reading(NamedTuple):
    """What a column of text looks like."""

    kind: str  # "text", "counts" for a few levels such as 1, 2 and 3+, "numbers" or "dates"
    examples: str = ""


def read_text(factor: Factor) -> Reading:
    step = 1 + len(factor.levels) // _SAMPLED_LEVELS
    levels, weights = factor.levels[::step], _counts(factor)[::step]
    patterns = [(_DATE, "dates"), (_NUMBER, "numbers")] + [(_NUMBER_WITH_UNIT, "numbers")] * (len(levels) > FEW_LEVELS)
    for pattern, kind in patterns:
        fits = np.array([bool(pattern.fullmatch(level)) for level in levels], bool)
        if weights[fits].sum() > 0.5 * weights.sum() and fits.sum() >= 0.5 * len(fits):
            alike = [level for level, fit in zip(levels, fits, strict=True) if fit]
            others = [level for level, fit in zip(levels, fits, strict=True) if not fit]
            is_counts = len(levels) <= FEW_LEVELS and all(level.strip().isdigit() for level in alike)
            if is_counts and others and not any(map(_MAY_MEAN_MISSING.fullmatch, others)):
                return Reading("counts", listing(levels))
            also = f", beside {listing([repr(level) for level in others], 3)}" if others else ""
            return Reading(kind, f"{alike[0]!r}{also}")
    return Reading("text")


def may_be_whole(numbers: Floats) -> np.ndarray:
    """Which columns, one in each row, start with whole numbers. It spares a wide frame a look at every name."""
    start = numbers[:, :8]
    return (start == np.round(start)).all(axis=1)
