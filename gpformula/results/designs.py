"""Save a design as the columns that it used, its expressions' values, and what they borrowed from the caller."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gpformula.design.contrasts import FixedContrast
from gpformula.design.design import Design
from gpformula.design.values import Factor
from gpformula.design.withholding import without_dropped_values
from gpformula.errors import GpError, listing
from gpformula.formula.borrowed import Borrowed, SavedContext
from gpformula.results.functions import open_object, save_object
from gpformula.results.plain import decode, encode


def _contrast(design: Design, key: str) -> Any:
    """As matrices, since the contrast may be a class of the user's."""
    fitted = (design.variables[key].custom_contrast or (design.values[key],))[0]
    if not isinstance(fitted, Factor) or fitted.contrast is None or len(fitted.levels) < 2:
        return None
    return FixedContrast.of(fitted).codings


def save_design(design: Design) -> dict[str, Any]:
    shown = without_dropped_values(design)
    words = [token.value.strip("'\"") for token in design.syntax.tokens] if shown.computed else []
    words += [part for word in words for part in word.split(".")]
    outside = {
        name for key in design.variables.spelled_out for name in design.variables[key].expression.outside_columns
    }
    data = {
        "formula": design.formula_of(range(len(design.terms))),
        "index": design.all_rows,
        "names": list(design.columns.places),
        "numbers": shown.numbers,
        "others": {name: column.array for name, column in shown.others.items()},
        "outside": sorted(outside.intersection(shown.others)),
        "weights": shown.weights,
        "computed": {
            key: (*values[:2], _contrast(design, key)) if isinstance(values, tuple) else values
            for key, values in shown.computed.items()
        },
        "settings": design.settings | {"cluster": shown.clusters},
    }
    return {
        "data": encode(data, is_label=True),
        "borrowed": {
            text: [list(piece.names), piece.makes_missing, save_object(piece.value, words)]
            for text, piece in borrowed_by(design).items()
        },
    }


def borrowed_by(design: Design) -> dict[str, Borrowed]:
    expressions = [design.variables[key].expression for key in design.variables.spelled_out]
    return {text: piece for one in expressions for text, piece in one.borrowed(design.all_rows).items()}


def open_design(stored: dict[str, Any], context: Mapping[str, Any], at_hand: Mapping[str, Borrowed]) -> dict[str, Any]:
    """`Design`'s arguments. A piece that is not data comes from `context` or `at_hand`, if they have it."""
    saved = decode(stored["data"])
    index, outside = saved["index"], saved["outside"]
    others = {name: pd.Series(column, dtype=column.dtype) for name, column in saved["others"].items()}
    names = {name: others.pop(name).set_axis(index) for name in outside}
    numbers = pd.DataFrame(saved["numbers"].T, columns=pd.Index(saved["names"], object), copy=False)
    data = pd.concat([numbers, pd.DataFrame(others)], axis=1) if others else numbers
    borrowed = {}
    for text, (sources, makes_missing, value) in stored["borrowed"].items():
        if "data" not in value and all(name in context for name in sources):
            names = {name: context[name] for name in sources} | names
        else:
            borrowed[text] = at_hand.get(text) or Borrowed(tuple(sources), open_object(value), makes_missing)
    computed = {
        key: (*values[:2], values[2] and FixedContrast(values[2])) if isinstance(values, tuple) else values
        for key, values in saved["computed"].items()
    }
    return {
        "formula": saved["formula"],
        "data": data.set_axis(index),
        "caller": SavedContext(names, borrowed),
        "weights": saved["weights"],
        "computed": computed,
        **saved["settings"],
    }


def check_given(design: Design, context: Mapping[str, Any]) -> None:
    """Refuse objects that are not the ones that the result was fitted with."""
    for key in design.computed:
        variable = design.variables[key]
        if (wanted := variable.expression.wanted) and all(name in context for name in wanted):
            raise GpError(
                f"With this {listing(wanted)}, {variable.label} does not have the values that the result was fitted "
                "to. Give what it was fitted with, or fit again."
            )
