"""How results are pickled.

A pickle holds a call of `restore` with a dict of plain values, arrays and one DataFrame, never our classes or
patsy's, so the code can change freely. The design is built again on loading; the search is not repeated.
`restore` must keep its name and place, and must read every earlier `format`.
"""

from dataclasses import fields
from typing import Any

import pandas as pd

from gpformula.design.design import Design
from gpformula.errors import GpError
from gpformula.options import Options
from gpformula.results.context import Context

FORMAT = 1


def reduce(kind: str, context: Context, own: dict[str, Any]) -> tuple[Any, ...]:
    import cloudpickle

    design = context.design
    options = {field.name: getattr(context.options, field.name) for field in fields(Options)}
    try:  # by value where need be, so that a lambda or a notebook's function works in another process
        code = cloudpickle.dumps((design.captured, options))
    except Exception as error:
        raise GpError(f"The formula or penalty uses an object that cannot be pickled ({error}). Compute that term as a column.") from error
    state = {
        "format": FORMAT,
        "kind": kind,
        "formula": design.formula_of(range(len(design.terms))),
        "data": pd.DataFrame({name: column.array for name, column in design.columns.items()}, design.all_rows, copy=False),
        "weights": design.all_weights,
        "weights_name": design.weights_name,
        "computed": design.computed,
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
    captured, options = pickle.loads(state["code"])
    design = Design(state["formula"], state["data"], captured, state["weights"], computed=state["computed"])
    design.weights_name = state["weights_name"]
    context = Context(design, Options(**options), state["forced"], state["full_fitted"], state["full_scale"])
    own = state["own"]
    if state["kind"] == "bootstrap":
        from gpformula.studies.bootstrap import Bootstrap

        return Bootstrap(Selection(context, Record(**own["record"])), own["draws"])
    return Fit(context, **own) if state["kind"] == "fit" else Selection(context, Record(**own))
