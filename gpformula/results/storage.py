"""How results are pickled.

A pickle holds one call of `restore` with plain values, and names no other class or function, so that ours and our
libraries' can all change. The design is built again on loading; the search is not repeated.
`restore` must keep its name and place, and must read every earlier `format`.
"""

import pkgutil
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from gpformula.design.constraints import Constraints
from gpformula.design.design import Design
from gpformula.errors import GpError
from gpformula.options import Options
from gpformula.results.designs import borrowed_by, check_given, open_design, save_design
from gpformula.results.format_1 import as_it_was_fitted, read_format_1
from gpformula.results.penalties import Function, open_penalty, save_penalty
from gpformula.results.plain import decode, encode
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


def _fields(record: Any) -> dict[str, Any]:
    """A record's fields, and those of the records in it. The design and the options are stored apart."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {
        name: _fields(value) if type(value) in _KINDS else value
        for name, value in values.items()
        if not isinstance(value, (Design, Options))
    }


def _record(kind: str, values: dict[str, Any], design: Design, options: Options) -> Any:
    """A field that holds a record is named for its kind."""
    inner = {name: _record(name, values[name], design, options) for name in values if name in _RECORDS}
    shared = {"design": design, "options": options} if kind == "analysis" else {}
    return _RECORDS[kind](**values | inner | shared)


def _analysis(record: Any) -> Analysis:
    return getattr(record, "selection", record).analysis


def state_of(record: Any) -> dict[str, Any]:
    analysis = _analysis(record)
    options = _fields(analysis.options)
    if callable(options["penalty"]):
        options["penalty"] = save_penalty(analysis)
    return {
        "format": FORMAT,
        "kind": _KINDS[type(record)],
        "design": save_design(analysis.design),
        "weights_name": analysis.design.weights_name,
        "held_scale": float(analysis.response.held_scale),
        "options": encode(options, is_label=True),  # An option may be given as a member of an enumeration.
        "record": encode(_fields(record)),
    }


def restore(state: dict[str, Any]) -> Any:
    if state["format"] > FORMAT:
        raise GpError("This result was saved by a newer gpformula. Upgrade gpformula to open it.")
    if state["format"] == 1:
        return _result(state, *read_format_1(state))
    return _result(state, open_design(state["design"], {}, {}), decode(state["options"]), decode(state["record"]))


def with_functions(record: Any, context: Mapping[str, Any], penalty: Function | None) -> Any:
    """The result again, with these functions of the user's beside those that it has."""
    analysis, state = _analysis(record), state_of(record)
    options = _fields(analysis.options)
    if penalty is not None:
        if not callable(options["penalty"]):
            raise GpError("This result's penalty was not a function. To use another penalty, select again.")
        options["penalty"] = open_penalty(decode(state["options"])["penalty"], penalty)
    arguments = open_design(state["design"], context, borrowed_by(analysis.design))
    result = _result(state, arguments, options, _fields(record))
    check_given(_analysis(result.record).design, context)
    return result


def _result(state: dict[str, Any], arguments: dict[str, Any], options: dict[str, Any], record: dict[str, Any]) -> Any:
    if isinstance(options["penalty"], dict):
        options["penalty"] = open_penalty(options["penalty"], None)
    design = Design(**arguments)
    design.weights_name = state["weights_name"]
    built = _record(state["kind"], record, design, Options(**options))
    if state["format"] == 1 and state["kind"] == "fit":
        built = as_it_was_fitted(built)
    # Release 0.1 let the scale of tied responses collapse, and its fits keep doing so.
    analysis = _analysis(built)
    vars(analysis)["response"] = replace(analysis.response, held_scale=state.get("held_scale", 0.0))
    # Like pickle itself, this finds the class to return by its public name.
    return pkgutil.resolve_name(f"gpformula:{state['kind'].title()}")(built)
