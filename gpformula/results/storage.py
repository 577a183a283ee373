"""How results are pickled.

A pickle holds a call of `restore` with a dict of plain values and arrays, never our classes or patsy's, nor
pandas' frames, so that any of them can change. The design is built again on loading; the search is not repeated.
`restore` must keep its name and place, and must read every earlier `format`.
"""

import pickle
import pkgutil
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from gpformula.design.constraints import Constraints
from gpformula.design.design import Design
from gpformula.errors import GpError
from gpformula.options import Options
from gpformula.results.records import Analysis, BootstrapRecord, Model, Search, SelectionRecord

FORMAT = 2
# The records that a pickle can hold, by the name that it stores for each.
_RECORDS = {
    "analysis": Analysis,
    "constraints": Constraints,
    "search": Search,
    "selection": SelectionRecord,
    "fit": Model,
    "bootstrap": BootstrapRecord,
}
_KINDS = {record: kind for kind, record in _RECORDS.items()}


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


def _plain(record: Any) -> dict[str, Any]:
    """A record's fields, and those of the records in it. The design and the options are stored apart."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {
        name: _plain(value) if type(value) in _KINDS else value
        for name, value in values.items()
        if not isinstance(value, (Design, Options))
    }


def _record(kind: str, values: dict[str, Any], design: Design, options: Options) -> Any:
    """A field that holds a record is named for its kind."""
    inner = {name: _record(name, values[name], design, options) for name in values if name in _RECORDS}
    shared = {"design": design, "options": options} if kind == "analysis" else {}
    return _RECORDS[kind](**values | inner | shared)


def state_of(record: Any) -> dict[str, Any]:
    import cloudpickle

    analysis = getattr(record, "selection", record).analysis
    design = analysis.design
    options = {field.name: getattr(analysis.options, field.name) for field in fields(Options)}
    try:  # by value where need be, so that a lambda or a notebook's function works in another process
        code = cloudpickle.dumps((design.captured, options))
    except Exception as error:
        raise GpError(
            f"The formula or penalty uses an object that cannot be pickled ({error}). Compute that term as a column."
        ) from error
    return {
        "format": FORMAT,
        "kind": _KINDS[type(record)],
        "formula": design.formula_of(range(len(design.terms))),
        "columns": {name: _pack(column) for name, column in design.columns.items()},
        "index": _pack_index(design.all_rows),
        "weights": design.all_weights,
        "weights_name": design.weights_name,
        "computed": design.computed,
        "settings": design.settings,
        "code": code,
        "record": _plain(record),
    }


def _record_of_format_1(state: dict[str, Any]) -> dict[str, Any]:
    analysis = {name: state[name] for name in ("full_fitted", "full_scale")}
    analysis |= {"constraints": {"force_in": state["forced"]}, "set_aside": np.empty(0, np.intp), "cov": "classical"}
    own = state["own"]
    if state["kind"] == "fit":
        return {"analysis": analysis, "places": own["places"], "start": own["fitted"]}
    selection = {
        **own.get("record", own),
        "analysis": analysis,
        "left_out": {},
        "is_wald": False,
        "takes_model_as_given": True,
    }
    selection["constant"] = selection.pop("offset")
    selection["search"] = dict(zip(("optimal", "gap", "n_models", "n_fitted"), selection["search"], strict=True))
    return selection if state["kind"] == "selection" else {"selection": selection, **own["draws"]}


def restore(state: dict[str, Any]) -> Any:
    if state["format"] > FORMAT:
        raise GpError("This result was saved by a newer gpformula. Upgrade gpformula to open it.")
    index = _unpack_index(**state["index"])
    data = pd.DataFrame({name: _unpack(**packed) for name, packed in state["columns"].items()}, range(len(index)))
    data.index = index
    captured, options = pickle.loads(state["code"])
    if state["format"] == 1:
        state = {**state, "settings": {}, "record": _record_of_format_1(state)}
        options["cov"] = "classical"
    design = Design(state["formula"], data, captured, state["weights"], computed=state["computed"], **state["settings"])
    design.weights_name = state["weights_name"]
    # Like pickle itself, this finds the class to return by its public name.
    holder = pkgutil.resolve_name(f"gpformula:{state['kind'].title()}")
    return holder(_record(state["kind"], state["record"], design, Options(**options)))
