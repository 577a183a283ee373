"""The Python half of the R package, which is in r_package/.

R calls only `run`, once for each thing that the user asks for. A result stays here as a `Held`. R also gets its
pickle, because `saveRDS` gives no chance to make one later.

No R function is called from a formula. R computes such a part itself, and sends its values as a *piece*: a column, or
a constant, named for its code. So it has R's meaning exactly, and R computes it again for new rows.
"""

import inspect
import pickle
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpformula.api.average import Average
from gpformula.api.bootstrap import Bootstrap
from gpformula.api.entry import gp_select
from gpformula.api.fit import Fit
from gpformula.api.holder import Holder
from gpformula.api.selection import Selection
from gpformula.api.table import gp_table
from gpformula.design.design import Design
from gpformula.errors import GpError, GpWarning, suggestion
from gpformula.formula.functions import BUILTINS, VALUES
from gpformula.interfaces.r_names import Names, Spelling, advice_for_r, with_words_quoted
from gpformula.interfaces.r_values import Packed, packed_for_r, read_constant, read_frame, read_vector
from gpformula.options import whole
from gpformula.report.layout import Summary
from gpformula.report.summaries import summarise_ranking

PROTOCOL = 1  # The R half refuses another, as it may find a Python with another release.
MAD_CONSTANT = 0.6745  # MASS::rlm's scale is the median absolute residual over this.
# These are for Python alone; check_r would start R inside R.
_HIDDEN = {"check_r", "patsy_formula", "plot", "rlm", "to_statsmodels", "with_context"}
_HIDDEN |= {"coefficients", "record", "reference", "solution"}


class Held:
    """A result, with the pieces of its formula."""

    def __init__(self, result: Any, pieces: list[Packed]) -> None:
        self.result, self.pieces = result, pieces

    @property
    def design(self) -> Design:
        record = self.result.record
        return getattr(record, "selection", record).analysis.design

    @property
    def fit(self) -> Fit:
        return getattr(self.result, "best", self.result)

    @cached_property
    def names(self) -> Names:
        return Names(self.design, Spelling(self.pieces))

    def pack(self, value: Any) -> Packed:
        """Something that came of this result, as R reads it."""
        if isinstance(value, Holder):
            saved = bytearray(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
            return {"kind": "result", "class": type(value).__name__, "held": Held(value, self.pieces), "saved": saved}
        if isinstance(value, Summary):
            shown = self.names.in_summary(value)
            return {"kind": "summary", "text": shown.as_text(), "html": shown.as_html(), "latex": shown.as_latex()}
        return packed_for_r(value, self.names)


def run(action: str, arguments: list[Any]) -> Packed:
    """The action's `value` or its `error`, and its warnings, which R signals as conditions."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GpWarning)
        try:
            answer = {"value": _ACTIONS[action](*arguments)}
        except GpError as error:
            answer = {"error": advice_for_r(str(error))}
    return answer | {"warnings": [advice_for_r(str(warning.message)) for warning in caught]}


def _vocabulary() -> Packed:
    return {"protocol": PROTOCOL, "functions": list(BUILTINS), "values": list(VALUES)}


def _options(options: Any, rows: Any = None) -> dict[str, Any]:
    """R writes 200 for a count, but a `size` of 1 is a share. `rows` has the options with a value for each row."""
    read = {name: value if name == "size" and value == 1 else whole(value) for name, value in dict(options).items()}
    return read | {name: read_vector(packed) for name, packed in dict(rows or {}).items()}


def _select(formula: str, data: Packed, pieces: list[Packed], context: Packed, options: Any, rows: Any) -> Packed:
    """`context` has the `columns` that `.` must not take, and the `constants`."""
    frame = read_frame(data)
    names = {name: read_constant(packed) for name, packed in dict(context["constants"]).items()}
    names |= {name: pd.Series(read_vector(packed), frame.index) for name, packed in dict(context["columns"]).items()}
    try:
        result = gp_select(with_words_quoted(formula), frame, context=names, **_options(options, rows))
    except GpError as error:
        if str(error).endswith("^"):  # It underlines a place in the formula, which must not move.
            raise
        raise GpError(Spelling(pieces)(str(error))) from None
    held = Held(result, pieces)
    return held.pack(result) | {"columns": list(held.design.columns)}


def _restore(saved: bytearray, pieces: list[Packed], penalty: Any) -> Held:
    """A pickle has a penalty function's values, and only a selection's bootstrap needs more than those."""
    result = pickle.loads(saved)
    needs_penalty = penalty is not None and isinstance(result, Selection)
    return Held(result.with_context(penalty=penalty) if needs_penalty else result, pieces)


def _members(held: Held) -> list[str]:
    """A selection also answers for its best fit."""
    names = {*dir(type(held.result)), *dir(type(held.fit))}
    return sorted(name for name in names - _HIDDEN if not name.startswith("_"))


def _member(held: Held, name: str) -> Any:
    if name not in (members := _members(held)):
        raise GpError(f"This result has no '{name}'. {suggestion(name, members, 'members')}")
    return getattr(held.result if hasattr(type(held.result), name) else held.fit, name)


def _get(held: Held, name: str) -> Packed:
    member = _member(held, name)
    return {"kind": "method"} if callable(member) else held.pack(member)


def _checked_call(name: str, method: Callable[..., Any], arguments: list[Any], options: dict[str, Any]) -> Any:
    signature = inspect.signature(method)
    if unknown := [option for option in options if option not in signature.parameters]:
        hint = suggestion(unknown[0], signature.parameters, "options")
        raise GpError(f"{name}() has no option '{unknown[0]}'. {hint}")
    try:
        signature.bind(*arguments, **options)
    except TypeError as error:
        raise GpError(f"{name}() cannot be called so: {error}.") from None
    return method(*arguments, **options)


def _call(held: Held, name: str, arguments: list[Any], options: Any) -> Packed:
    return held.pack(_checked_call(name, _member(held, name), list(map(whole, arguments)), _options(options)))


def _show(held: Held) -> Packed:
    result = held.result
    return held.pack(summarise_ranking(result.record) if isinstance(result, Selection) else result.summary())


def _needs(held: Held) -> list[str]:
    """The columns that predictions read, so that R computes no piece in vain."""
    design, result = held.design, held.result
    if isinstance(result, Bootstrap):
        places = {place for model in result.record.terms for place in model}
    elif isinstance(result, Average):
        places = set(np.flatnonzero(result.record.holds.any(axis=0)).tolist())
    else:
        places = set(held.fit.record.places)
    return design.columns_of([*(key for place in places for key in design.terms[place]), *design.offsets])


def _predict(held: Held, new: Packed | None, options: Any, rows: Any) -> Packed:
    frame = None if new is None else read_frame(new)
    return held.pack(_checked_call("predict", _member(held, "predict"), [frame], _options(options, rows)))


def _kept(design: Design) -> Any:
    """The positions of the design's rows in the data, counted from 1."""
    return np.arange(1, len(design.all_rows) + 1)[design.kept]


def _augment(held: Held) -> Packed:
    """R has the model's columns already, in their own types."""
    table, columns = held.fit.augment(), set(held.design.columns)
    used = [name for name in table if name in columns]
    return held.pack({"rows": _kept(held.design), "added": table.drop(columns=used).reset_index(drop=True)})


def _rlm_recipe(held: Held) -> Packed:
    """What `MASS::rlm` needs to reach this fit.

    rlm takes its scale from the median residual. Where the fit's scale is another, as an MM fit's is, the loss's
    constants are stretched by the ratio of the two, which gives each row the same weight.
    """
    fit, design = held.fit.solution, held.design
    analysis = fit.model.analysis
    estimator, used = analysis.method.estimator, analysis.used
    psi, constants = "huber", {"k": np.inf}  # This is least squares.
    if estimator.is_robust:
        median_scale = np.median(np.abs(fit.weighted_resid[used])) / MAD_CONSTANT
        if fit.is_exact or median_scale == 0:
            raise GpError("Most rows are fitted exactly, so rlm's scale would be 0. Use lm(formula(x), data).")
        stretch = round(float(fit.scale / median_scale), 9)
        psi = estimator.loss.r_name
        constants = {name: c * stretch for name, c in zip(estimator.loss.r_constants, estimator.tuning, strict=True)}
    recipe = {"psi": psi, "constants": constants, "rows": _kept(design)[used], "weights": design.all_weights}
    return held.pack(recipe | {"start": fit.robust_weights[used], "fitted": fit.fitted[used], "scale": fit.scale})


def _table(results: list[Held], labels: Any, options: Any) -> Packed:
    """`labels` has R's names for its keys."""
    given, shown = dict(labels), {}
    for held in results:
        for name in (*held.result.params.index, held.design.labels[held.design.response]):
            shown[name] = given.get(held.names(name), held.names(name))
    table = gp_table(*(held.result for held in results), labels=shown, **_options(options))
    forms = {form: getattr(table, f"as_{form}")() for form in ("text", "markdown", "html", "latex")}
    return {"kind": "summary", **forms}


def _plot(held: Held, arguments: list[Any], options: Any, inches: list[float], dpi: float, file: str | None) -> Any:
    """Write the file, or else give the pixels as R's `nativeRaster` holds them."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    if not hasattr(held.result, "plot"):
        raise GpError("This result has no plot. Plot the selection that it came from.")
    figure = Figure((inches[0], inches[1]), dpi, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    _checked_call("plot", held.result.plot, arguments, _options(options) | {"ax": figure.subplots()})
    if file is not None:
        try:
            return figure.savefig(file)
        except (OSError, ValueError) as error:
            raise GpError(f"The plot cannot be written to '{file}': {error}") from None
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    return {"size": list(pixels.shape[:2]), "pixels": pixels.view(np.int32).ravel().copy()}


_ACTIONS: dict[str, Callable[..., Any]] = {
    action.__name__[1:]: action
    for action in (
        *(_vocabulary, _select, _restore, _members, _get, _call, _show),
        *(_needs, _predict, _augment, _rlm_recipe, _table, _plot),
    )
}
