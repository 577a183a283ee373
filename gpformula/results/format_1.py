"""Read what release 0.1 saved.

It pickled the formula's objects and the options together, functions as bytecode, and did not say which Python had
compiled that. So none of its bytecode is ever made into a function: whatever would do that is replaced by a blank.
"""

import io
import pickle
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpformula.formula.borrowed import SavedContext, Unavailable
from gpformula.linalg.arrays import length
from gpformula.linalg.basis import orthonormalise
from gpformula.results.penalties import SavedPenalty
from gpformula.results.records import Model

_MAKE_CODE = {"cloudpickle", "dill", "joblib", "marshal", "numba", "pickle", "_pickle", "types"}
_STABLE = {"builtins", "numpy", "patsy"}  # If the objects do not open as they are, only these libraries' are kept.


def _blank() -> Any:
    """A class that takes the place of any class, function or object while a pickle is read, and fails afterwards."""

    class Kind(type):
        is_reading = True

        def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
            if not cls.is_reading:
                raise TypeError("it was not restored")
            return cls

        def __getattr__(cls, name: str) -> Any:
            if name.startswith("__") and name != "__setstate__":
                raise AttributeError(name)
            return cls

        def __setitem__(cls, key: Any, value: Any) -> None:
            pass

    return Kind("Blank", (), {"__new__": lambda cls, *arguments, **keywords: cls, "__slots__": (), "__reduce__": None})


class _Unpickler(pickle.Unpickler):
    def __init__(self, code: bytes, is_wary: bool) -> None:
        super().__init__(io.BytesIO(code))
        self.blank, self._is_wary = _blank(), is_wary

    def find_class(self, module: str, name: str) -> Any:
        library = module.partition(".")[0]
        is_import = (library, name) == ("cloudpickle", "subimport")
        if not is_import and (library in _MAKE_CODE or (self._is_wary and library not in _STABLE)):
            return self.blank
        try:
            return super().find_class(module, name)
        except Exception:  # Its module is gone, or has changed.
            return self.blank


def _objects(code: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """The caller's objects that the formula used, and the options."""
    try:
        captured, options = (reader := _Unpickler(code, False)).load()
    except Exception:  # As when one pandas reads another's Series.
        captured, options = (reader := _Unpickler(code, True)).load()
    reader.blank.is_reading = False
    captured, options = (
        {name: Unavailable() if value is reader.blank else value for name, value in objects.items()}
        for objects in (captured, options)
    )
    if isinstance(penalty := options["penalty"], Unavailable):
        options["penalty"] = SavedPenalty({}, penalty)
    return captured, options


def _column(values: np.ndarray, levels: Any = None, ordered: bool = False, zone: Any = None) -> Any:
    if levels is not None:
        return pd.Categorical.from_codes(values, levels, ordered)
    return values if zone is None else pd.DatetimeIndex(values, tz="UTC").tz_convert(zone)


def _index(parts: list[dict[str, Any]], names: list[Any]) -> pd.Index:
    arrays = [_column(**part) for part in parts]
    if len(parts) > 1:
        return pd.MultiIndex.from_arrays(arrays, names=names)
    return pd.Index(arrays[0], name=names[0], tupleize_cols=False)


def _record(state: dict[str, Any]) -> dict[str, Any]:
    analysis = {name: state[name] for name in ("full_fitted", "full_scale")}
    analysis |= {"constraints": {"force_in": state["forced"]}, "set_aside": np.empty(0, np.intp), "cov": "classical"}
    analysis["has_normal_limits"] = True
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


def as_it_was_fitted(model: Model) -> Model:
    """If most responses were equal, a robust fit that did not hold the full model's plane was that constant."""
    analysis, design = model.analysis, model.analysis.design
    response, full = analysis.response, analysis.full_fitted
    if not (analysis.is_exact and analysis.method.estimator.is_robust and np.median(np.abs(response.values)) == 0):
        return model
    vectors = orthonormalise(design.matrix(design.coding(model.places)), design.root_weights, design.intercept).vectors
    if length(full - (vectors @ full) @ vectors) < response.exact_unit(full):
        return model
    return replace(model, analysis=replace(analysis, full_fitted=np.zeros(len(full))))


def read_format_1(state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The arguments of the design, the options, and the record's fields."""
    index = _index(**state["index"])
    data = pd.DataFrame({name: _column(**packed) for name, packed in state["columns"].items()}, range(len(index)))
    captured, options = _objects(state["code"])
    design = {
        "formula": state["formula"],
        "data": data.set_axis(index),
        "caller": SavedContext(captured, {}),
        "weights": state["weights"],
        "computed": state["computed"],
    }
    return design, options | {"cov": "classical"}, _record(state)
