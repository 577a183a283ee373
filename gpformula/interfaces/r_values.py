"""R's vectors as pandas' objects, and results as plain lists that R can read.

reticulate's own conversions turn a missing logical into false and fail on a missing date, so only arrays of doubles
and lists of text cross the bridge, each with a `kind`. The R half is r_package/R/values.R.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Packed = dict[str, Any]
Rename = Callable[[str], str]


def read_vector(packed: Packed) -> Any:
    """An array of numpy's or of pandas'. `values` holds numbers, codes counted from 1, or seconds."""
    kind, values = packed["kind"], np.asarray(packed["values"], float)
    missing = np.isnan(values)
    values = np.where(missing, np.nan, values)  # R's NA is a signalling NaN, which makes numpy warn.
    if kind == "number":
        return values
    if kind == "logical":
        return pd.arrays.BooleanArray(values == 1, missing) if missing.any() else values == 1
    if kind in ("factor", "text"):
        codes = np.nan_to_num(values).astype(np.intp)
        if kind == "text":
            return np.array([None, *packed["levels"]], object)[codes]
        return pd.Categorical.from_codes(codes - 1, packed["levels"], packed["ordered"])
    if kind in ("time", "duration"):
        ticks = np.round(np.where(np.isinf(values), np.nan, values) * 1e6)
        if kind == "duration":
            return ticks.astype("timedelta64[us]")
        moments = pd.DatetimeIndex(ticks.astype("datetime64[us]"))
        return moments.tz_localize("UTC").tz_convert(packed["zone"]).array if packed.get("zone") else moments.array
    # This stands for a list or a complex column, which is refused by name if the formula uses it.
    return pd.Series([[]] * len(values), dtype=object).to_numpy()


def read_constant(packed: Packed | None) -> Any:
    """A value that does not vary by row, such as a degree or some knots."""
    if packed is None:
        return None
    values = read_vector(packed)
    if np.ndim(values) == 2 or packed["kind"] == "factor":
        return values
    items = pd.Series(values).tolist()
    return items[0] if len(items) == 1 else items


def read_frame(packed: Packed) -> pd.DataFrame:
    """The plain numeric columns come as one matrix, so that a wide frame crosses as quickly as a tall one."""
    index = pd.RangeIndex(1, packed["n"] + 1) if packed["rows"] is None else pd.Index(packed["rows"])
    is_plain = np.asarray(packed["is_plain"], bool)
    frame = pd.DataFrame(packed["numbers"], index, copy=False)
    if packed["others"]:
        others = pd.DataFrame(dict(enumerate(map(read_vector, packed["others"]))), index)
        places = np.r_[np.flatnonzero(is_plain), np.flatnonzero(~is_plain)]
        frame = pd.concat([frame, others], axis=1, ignore_index=True).take(places.argsort(), axis=1)
    frame.columns = pd.Index(packed["names"], object)
    return frame


def _column(values: Any, rename: Rename) -> Packed:
    values = np.asarray(values)
    if values.dtype.kind in "iu" and np.abs(values).max(initial=0) < 2**31:
        return {"kind": "vector", "values": values.astype(np.int32)}
    if values.dtype.kind in "iufb":
        return {"kind": "vector", "values": np.ascontiguousarray(values, bool if values.dtype == bool else float)}
    items = values.tolist()
    if all(isinstance(item, str) for item in items):
        return {"kind": "text", "values": list(map(rename, items))}
    return {"kind": "list", "values": [packed_for_r(item, rename) for item in items]}


def packed_for_r(value: Any, rename: Rename) -> Packed:
    """`rename` gives R's spelling of a term or a coefficient."""
    if isinstance(value, pd.DataFrame):
        is_counted = value.index.equals(pd.RangeIndex(len(value)))
        return {
            "kind": "frame",
            "values": [_column(column, rename) for _, column in value.items()],
            "names": _column([str(name) for name in value.columns], rename) if value.shape[1] else None,
            "rows": None if is_counted else _column(value.index, rename),
        }
    if isinstance(value, pd.Series):
        return _column(value, rename) | {"names": _column(value.index, rename)}
    if isinstance(value, (tuple, list)):
        return _column(pd.Series(value, dtype=None if value else object), rename)
    if isinstance(value, (pd.Index, np.ndarray)):
        return _column(value, rename)
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        items = [packed_for_r(item, rename) for item in value.values()]
        return {"kind": "list", "values": items, "names": {"kind": "text", "values": list(value)}}
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is int and abs(value) >= 2**31:  # R's integers have 32 bits, and a count of models can be 2^2000.
        value = float(value) if value.bit_length() < 1024 else np.inf
    value = str(value) if isinstance(value, Path) else rename(value) if isinstance(value, str) else value
    return {"kind": "single", "values": value}
