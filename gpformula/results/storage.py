"""How results are pickled.

A pickle holds a call of `restore` with a dict of plain values and arrays, never our classes or patsy's, nor
pandas' frames, so that any of them can change. The design is built again on loading; the search is not repeated.
`restore` must keep its name and place, and must read every earlier `format`.
"""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.design import Design
from gpformula.errors import GpError
from gpformula.options import Options
from gpformula.results.context import Context

FORMAT = 1


def _pack(column: pd.Series | pd.Index) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return {"values": column.array.codes, "levels": dtype.categories.tolist(), "ordered": dtype.ordered}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"values": column.array.tz_convert(None).to_numpy(), "zone": dtype.tz}
    return {"values": column.to_numpy() if isinstance(dtype, np.dtype) else column.to_numpy(object, na_value=None)}


def _unpack(values: np.ndarray, levels: Any = None, ordered: bool = False, zone: Any = None) -> Any:
    if levels is not None:
        return pd.Categorical.from_codes(values, levels, ordered)
    return values if zone is None else pd.DatetimeIndex(values, tz="UTC").tz_convert(zone)


def _pack_index(index: pd.Index) -> dict[str, Any]:
    return {"parts": [_pack(index.get_level_values(at)) for at in range(index.nlevels)], "names": list(index.names)}


def _unpack_index(parts: list[dict[str, Any]], names: list[Any]) -> pd.Index:
    arrays = [_unpack(**part) for part in parts]
    return pd.MultiIndex.from_arrays(arrays, names=names) if len(parts) > 1 else pd.Index(arrays[0], name=names[0])


def reduce(kind: str, context: Context, own: dict[str, Any]) -> tuple[Any, ...]:
    import cloudpickle

    design = context.design
    options = {field.name: getattr(context.options, field.name) for field in fields(Options)}
    try:  # by value where need be, so that a lambda or a notebook's function works in another process
        code = cloudpickle.dumps((design.captured, options))
    except Exception as error:
        raise GpError(
            f"The formula or penalty uses an object that cannot be pickled ({error}). Compute that term as a column."
        ) from error
    state = {
        "format": FORMAT,
        "kind": kind,
        "formula": design.formula_of(range(len(design.terms))),
        "columns": {name: _pack(column) for name, column in design.columns.items()},
        "index": _pack_index(design.all_rows),
        "weights": design.all_weights,
        "weights_name": design.weights_name,
        "computed": design.computed,
        "settings": design.settings,
        "code": code,
        "forced": context.forced,
        "full_fitted": context.full_fitted,
        "full_scale": context.full_scale,
        "own": own,
    }
    return restore, (state,)


def restore(state: dict[str, Any]) -> Any:
    import pickle

    from gpformula.results.fit import Fit
    from gpformula.results.selection import Record, Selection

    if state["format"] > FORMAT:
        raise GpError("This result was saved by a newer gpformula. Upgrade gpformula to open it.")
    index = _unpack_index(**state["index"])
    data = pd.DataFrame({name: _unpack(**packed) for name, packed in state["columns"].items()}, range(len(index)))
    data.index = index
    captured, options = pickle.loads(state["code"])
    design = Design(
        state["formula"], data, captured, state["weights"], computed=state["computed"], **state.get("settings", {})
    )
    design.weights_name = state["weights_name"]
    context = Context(design, Options(**options), state["forced"], state["full_fitted"], state["full_scale"])
    own = state["own"]
    if state["kind"] == "bootstrap":
        from gpformula.studies.bootstrap import Bootstrap

        return Bootstrap(Selection(context, Record(**own["record"])), own["draws"])
    return Fit(context, **own) if state["kind"] == "fit" else Selection(context, Record(**own))
