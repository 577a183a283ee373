"""Save the user's functions and other objects that are more than data.

Bytecode crashes a Python other than the one that compiled it. So each object is pickled apart, into bytes that are
opened only by the same version of Python, unless they merely name something to import. An object that cannot be saved
or opened becomes `Unavailable`, which matters only when new rows need it.
"""

import importlib.util
import io
import pickle
import pickletools
import sys
import types
from collections.abc import Iterable
from typing import Any

import pandas as pd

from gpformula.formula.borrowed import Unavailable
from gpformula.results.plain import NotPlain, decode, encode

# The magic number changes whenever the bytecode does.
INTERPRETER = f"{sys.implementation.name} {importlib.util.MAGIC_NUMBER.hex()}"
_ONLY_NAMING = {"PROTO", "FRAME", "SHORT_BINUNICODE", "MEMOIZE", "BINGET", "STACK_GLOBAL", "STOP"}
_PROTOCOL = 4  # In this one, an array of any layout opens under every numpy 2.


def save_object(value: Any, words: Iterable[str] = ()) -> dict[str, Any]:
    """Plain values. `words` are those of the formula, which may name a frame's columns."""
    if isinstance(value, Unavailable):
        return value.stored or {}
    try:
        if not isinstance(getattr(value, "__self__", None), pd.DataFrame):
            return {"data": encode(value)}
    except (NotPlain, RecursionError):
        pass
    if isinstance(value, types.ModuleType):
        return {"module": value.__name__}
    if type(value).__module__ == "patsy.contrasts":
        return {"class": save_object(type(value)), "attributes": save_object(vars(value))}
    try:
        code = _dumps(value, set(words))
    except Exception:  # An object may refuse in any way, as R's functions, locks and connections do.
        return {}
    is_name = all(operation.name in _ONLY_NAMING for operation, _, _ in pickletools.genops(code))
    return {"code": code, "interpreter": None if is_name else INTERPRETER}


def open_object(stored: dict[str, Any]) -> Any:
    try:
        if "data" in stored:
            return decode(stored["data"])
        if "module" in stored:
            return importlib.import_module(stored["module"])
        if "class" in stored:
            contrast = object.__new__(open_object(stored["class"]))
            vars(contrast).update(open_object(stored["attributes"]))
            return contrast
        if "code" in stored and stored["interpreter"] in (None, INTERPRETER):
            return _Unpickler(io.BytesIO(stored["code"])).load()
    except Exception:  # Its module is gone, or has changed.
        pass
    return Unavailable(stored)


def _is_table(value: Any) -> bool:
    library, name = str(type(value).__module__).partition(".")[0], type(value).__name__
    return isinstance(value, pd.DataFrame) or (library, name) in (("polars", "DataFrame"), ("pyarrow", "Table"))


def _dumps(value: Any, words: set[Any]) -> bytes:
    """Of a frame that a function refers to, only the columns that it names are kept.

    If it needs others, it will not give its saved values when the result is opened, and will be asked for.
    """
    import cloudpickle

    class Reader(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> Any:
            if isinstance(item, types.CodeType):
                words.update(constant for constant in item.co_consts if type(constant) is int)
            elif isinstance(item, str):
                words.add(item)
            return "table" if _is_table(item) or type(item) is pd.Series else None

    class Writer(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> Any:
            if isinstance(item, pd.DataFrame):
                return encode(pd.DataFrame(item.loc[:, [name in words for name in item.columns]]))
            if _is_table(item):
                return pickle.dumps(item.select([name for name in _column_names(item) if name in words]))
            return encode(item) if type(item) is pd.Series else None

    Reader(io.BytesIO(), _PROTOCOL).dump(value)
    Writer(file := io.BytesIO(), _PROTOCOL).dump(value)
    return file.getvalue()


def _column_names(table: Any) -> list[str]:
    return getattr(table, "column_names", None) or table.columns


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, stored: Any) -> Any:
        return pickle.loads(stored) if isinstance(stored, bytes) else decode(stored)
