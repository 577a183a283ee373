"""The functions that a formula can use without importing them, with R's meaning.

A function marked `remembers` gets a dict first, which it fills from the fitted data and reads for new data.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from gpformula.errors import GpError, listing
from gpformula.formula import splines
from gpformula.linalg.arrays import Floats

Memory = Any  # a dict


@dataclass(frozen=True)
class Coded:
    """A factor with a patsy contrast."""

    values: pd.Series
    contrast: Any


def remembers(function: Any) -> Any:
    function.remembers = True
    return function


def is_temporal(values: Any) -> bool:
    return isinstance(values, pd.Series) and values.dtype.kind in "Mm"


def as_number(memory: Memory, values: Any) -> Any:
    """Floats. Dates count from 1970: in days, as R's Date, if all are whole days, else in seconds."""
    if is_temporal(values):
        if values.dtype.kind == "M":
            wall = values.dt.tz_localize(None)
            is_daily = memory.setdefault("daily", bool((wall.dt.normalize() == wall)[wall.notna()].all()))
            values = (wall if is_daily or values.dt.tz is None else values.dt.tz_convert(None)) - np.datetime64(0, "s")
        seconds = values.dt.total_seconds()
        is_daily = memory.setdefault("daily", bool((seconds.dropna() % 86400 == 0).all()))
        return seconds / 86400 if is_daily else seconds
    if isinstance(values, pd.Series):
        if values.dtype.kind not in "biuf":
            raise TypeError("it needs numbers, and was given text or a factor")
        return (
            values if values.dtype == np.float64 else pd.Series(values.to_numpy(float, na_value=np.nan), values.index)
        )
    return np.asarray(values, float)[()]


def on_numbers(function: Callable[..., Any]) -> Any:
    """Row by row arithmetic: a NaN that it makes from a number is an error, not a missing value."""

    def apply(memory: Memory, values: Any, *arguments: Any, **keywords: Any) -> Any:
        return function(as_number(memory, values), *arguments, **keywords)

    return remembers(apply)


def on_complete_rows(function: Callable[..., Any], n_data: int | None = 1) -> Any:
    """Give a transform only the rows where its data is finite, so that one NaN spoils one row."""

    def apply(memory: Memory, *arguments: Any, **keywords: Any) -> Floats:
        count = n_data or max(1, sum(isinstance(value, pd.Series) or np.ndim(value) == 2 for value in arguments))
        data = [np.asarray(as_number(memory.setdefault(f"unit {at}", {}), arguments[at])) for at in range(count)]
        flat = np.column_stack(data)
        rows = np.isfinite(flat).all(axis=1)
        if not rows.any() and "shape" not in memory:
            raise ValueError("all its values are missing or infinite")
        if rows.any():
            part = np.asarray(function(memory, *(values[rows] for values in data), *arguments[count:], **keywords))
            memory["shape"] = part.shape[1:]
        result = np.full((len(rows), *memory["shape"]), np.nan)
        result[np.isinf(flat).any(axis=1)] = np.inf
        if rows.any():
            result[rows] = part
        return result

    return remembers(apply)


def from_patsy(transform: Any) -> Any:
    def apply(memory: Memory, *arguments: Any, **keywords: Any) -> Any:
        if "state" not in memory:
            memory["state"] = transform.__patsy_stateful_transform__()
            memory["state"].memorize_chunk(*arguments, **keywords)
            memory["state"].memorize_finish()
        return memory["state"].transform(*arguments, **keywords)

    is_builtin = transform.__module__.startswith("patsy")
    return on_complete_rows(apply, None if transform is patsy.te else 1) if is_builtin else remembers(apply)


def _scale(
    memory: Memory, x: Floats, center: Any = True, scale: Any = True, rescale: Any = True, ddof: int = 1
) -> Floats:
    x = x - memory.setdefault("centre", x.mean(axis=0) if center is True else center or 0.0)
    if "spread" not in memory:
        largest = np.abs(x).max(axis=0) + 1e-300
        spread = largest * np.sqrt(((x / largest) ** 2).sum(axis=0) / max(len(x) - ddof, 1))
        memory["spread"] = np.where(spread > 0, spread, 1.0) if scale is True else scale or 1.0
    return x / memory["spread"] if rescale else x


def _poly(memory: Memory, x: Floats, degree: Any = 1, raw: bool = False) -> Floats:
    if np.ndim(degree) or degree < 1 or degree != int(degree):
        raise ValueError("it takes one variable and a whole degree, as in poly(x, 2)")
    if "steps" not in memory and degree >= len(np.unique(x)):
        raise ValueError(f"the degree must be less than the number of distinct values, {len(np.unique(x))}")
    if raw:
        memory["steps"] = []
        return x[:, None] ** np.arange(1.0, degree + 1)
    # Orthonormal polynomials by their three-term recurrence, whose constants are all that new data needs.
    x = _scale(memory, x)
    steps = memory.setdefault("steps", [])
    columns, length = [0 * x, 0 * x + memory.setdefault("first", len(x) ** -0.5)], 0.0
    for order in range(int(degree)):
        raised = x * columns[-1] - length * columns[-2]
        if len(steps) == order:
            shift = raised @ columns[-1]
            steps.append((shift, np.linalg.norm(raised - shift * columns[-1])))
        shift, length = steps[order]
        columns.append((raised - shift * columns[-1]) / length)
    return np.column_stack(columns[2:])


def _series(values: Any) -> pd.Series:
    return (
        values.values if isinstance(values, Coded) else values if isinstance(values, pd.Series) else pd.Series(values)
    )


@remembers
def _factor(memory: Memory, x: Any, levels: Any = None, labels: Any = None, ordered: bool = False) -> pd.Series:
    x = _series(x).astype("category")
    if levels is not None:
        x = x.cat.set_categories(list(levels))
    if labels is not None:
        order = memory.setdefault(
            "order", x.cat.remove_unused_categories().cat.categories if levels is None else levels
        )
        names = dict(zip(order, labels, strict=True))
        x = x.map(lambda level: names.get(level, level), na_action="ignore").astype("category")
        x = x.cat.set_categories(list(dict.fromkeys([*labels, *x.cat.categories])))
    return x


def _coded(data: Any, contrast: Any = None, levels: Any = None) -> Coded:
    values = _series(data).astype("category")
    if levels is not None:
        if unlisted := [level for level in values.dropna().unique() if level not in list(levels)]:
            raise ValueError(f"the values {listing(unlisted)} are not among its levels")
        values = values.cat.set_categories(list(levels))
    return Coded(values, getattr(data, "contrast", None) if contrast is None else contrast)


@remembers
def _relevel(memory: Memory, x: Any, ref: Any) -> pd.Series:
    x = _series(x).astype("category")
    if "ref" not in memory:
        levels = list(x.cat.categories)
        by_text = {level_text(level): level for level in levels}
        if not (ref in by_text if isinstance(ref, str) else 1 <= ref <= len(levels)):
            raise ValueError(f"{ref!r} is not one of the levels {listing(by_text)}")
        memory["ref"] = by_text[ref] if isinstance(ref, str) else levels[int(ref) - 1]
    return x.cat.set_categories([memory["ref"], *(level for level in x.cat.categories if level != memory["ref"])])


@remembers
def _cut(
    memory: Memory, x: Any, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True
) -> Any:
    x = _series(as_number(memory, x))
    if "breaks" not in memory:
        memory["breaks"] = np.sort(breaks) if np.ndim(breaks) else np.linspace(x.min(), x.max(), int(breaks) + 1)
        if not np.ndim(breaks):
            memory["breaks"][[0, -1]] += np.array([-0.001, 0.001]) * (x.max() - x.min())
    edges = memory["breaks"]
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x.to_numpy() == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    codes[codes >= len(edges) - 1] = -1
    if labels is False:
        return pd.Series(np.where(codes < 0, np.nan, codes + 1), x.index)
    if labels is None:
        digits = next((d for d in range(3, 17) if len({f"{edge:.{d}g}" for edge in edges}) == len(edges)), 17)
        pairs = [f"{low:.{digits}g},{high:.{digits}g}" for low, high in zip(edges, edges[1:], strict=False)]
        labels = [f"({pair}]" if right else f"[{pair})" for pair in pairs]
    return pd.Series(pd.Categorical.from_codes(codes, list(labels)), x.index)


@remembers
def _as_numeric(memory: Memory, x: Any) -> Any:
    x = _series(x)
    if isinstance(x.dtype, pd.CategoricalDtype) or "levels" in memory:  # as in R: the level's number
        places = memory.setdefault("levels", x.astype("category").cat.categories).get_indexer(x) + 1.0
        if (unseen := x[(places == 0) & x.notna()]).size:
            raise ValueError(f"the level {unseen.iloc[0]!r} was not in the fitted data")
        return pd.Series(np.where(places > 0, places, np.nan), x.index)
    return as_number(memory, x if x.dtype.kind in "biufMm" else pd.to_numeric(x, errors="coerce"))


def _as_character(x: Any) -> pd.Series:
    return _series(x).astype(object).map(level_text, na_action="ignore")


def _interaction(*factors: Any) -> pd.Series:
    texts = [_as_character(factor).astype("string") for factor in factors]
    for text in texts:  # an escaped dot keeps (1, 1.5) apart from (1.1, 5)
        text[:] = text.str.replace(".", "\\.", regex=False)
    return functools.reduce(lambda left, right: left + "." + right, texts).astype("category")


def _ifelse(test: Any, yes: Any, no: Any) -> pd.Series:
    test = _series(test)
    chosen = np.where(test.fillna(False).to_numpy(bool), np.asarray(yes, object), np.asarray(no, object))
    return pd.Series(chosen, test.index).mask(test.isna()).infer_objects()


def _summary(function: Callable[..., Any]) -> Any:
    """A statistic of the fitted data's non-missing values. New data gets the same number."""

    def apply(memory: Memory, x: Any, *arguments: Any, na_rm: bool = True, **keywords: Any) -> Any:
        if "value" not in memory:
            x = _series(x).dropna()
            x = x if is_temporal(x) else as_number({}, x)
            memory["value"] = function(x, *arguments, **keywords)
        return memory["value"]

    return remembers(apply)


def level_text(level: Any) -> str:
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _not_here(*_: Any) -> None:
    raise GpError("offset() must be a term of its own, as in y ~ x + offset(log(z)).")


_UFUNCS = "exp expm1 log2 log10 log1p sqrt abs sign floor trunc sin cos tan sinh cosh tanh"
ARITHMETIC: dict[str, Any] = {
    **{name: on_numbers(getattr(np, name)) for name in _UFUNCS.split()},
    **{f"a{name}": on_numbers(getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "log": on_numbers(_log),
    "ceiling": on_numbers(np.ceil),
    "round": on_numbers(lambda x, digits=0: np.round(x, int(digits))),
    "qlogis": on_numbers(lambda p: np.log(p / (1 - p))),
    "plogis": on_numbers(lambda x: 1 / (1 + np.exp(-x))),
    "pmin": on_numbers(lambda *values: functools.reduce(np.minimum, values)),
    "pmax": on_numbers(lambda *values: functools.reduce(np.maximum, values)),
    "I": lambda x: x,
    "poly": on_complete_rows(_poly),
    "scale": on_complete_rows(_scale),
    "bs": on_complete_rows(splines.b_spline),
    "ns": on_complete_rows(splines.natural_spline),
    "mean": _summary(lambda x: x.mean()),
    "median": _summary(lambda x: x.median()),
    "sd": _summary(lambda x: x.std()),
    "var": _summary(lambda x: x.var()),
    "min": _summary(lambda x: x.min()),
    "max": _summary(lambda x: x.max()),
    "sum": _summary(lambda x: x.sum()),
    "quantile": _summary(lambda x, probs=(0, 0.25, 0.5, 0.75, 1): np.quantile(x, probs)),
    **{name: from_patsy(getattr(patsy.builtins, name)) for name in ("center", "standardize", "cr", "cc", "te")},
}
FUNCTIONS: dict[str, Any] = {
    **ARITHMETIC,
    **dict.fromkeys(("factor", "as.factor", "ordered", "as.ordered"), _factor),
    "C": _coded,
    "relevel": _relevel,
    "cut": _cut,
    "interaction": _interaction,
    "as.numeric": _as_numeric,
    "as.integer": remembers(lambda memory, x: np.trunc(_as_numeric(memory, x))),
    "as.character": _as_character,
    "as.Date": lambda x, format="ISO8601": pd.to_datetime(x, format=format),
    "is.na": lambda x: _series(x).isna(),
    "ifelse": _ifelse,
    "c": lambda *values: [item for value in values for item in np.ravel(value).tolist()],
    "cbind": lambda *columns: np.column_stack([as_number({}, column) for column in columns]),
    "offset": _not_here,
    **{
        name: getattr(patsy.builtins, name)
        for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff", "ContrastMatrix")
    },
}
VALUES: dict[str, Any] = {
    "np": np,
    "pd": pd,
    "pi": np.pi,
    "Inf": np.inf,
    "NA": np.nan,
    "NaN": np.nan,
    "T": True,
    "F": False,
    "contr.treatment": patsy.Treatment,
    "contr.sum": patsy.Sum,
    "contr.poly": patsy.Poly,
    "contr.helmert": patsy.Helmert,
}
