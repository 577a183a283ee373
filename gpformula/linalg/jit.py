"""How kernels are compiled: once, when their module is imported, into numba's disk cache.

Each entry point declares its one signature, so no input can cause a second compile. The cache misses an
edit in another file, so kernels that call each other share a file. `int64(0)` in a kernel keeps numba
from compiling a callee again for the literal.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core import event

int64: Callable[[int], int] = np.int64  # type: ignore[assignment]

# Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning.
_FLAGS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "no_cfunc_wrapper": True}
_SCALARS = {"f8": numba.float64, "f4": numba.float32, "i8": numba.int64, "i1": numba.int8, "b1": numba.boolean}


class _Announcer(event.Listener):
    """Says once why the import is slow."""

    has_spoken = False

    def on_start(self, _: Any) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            print("gpformula: compiling its kernels; this happens once and takes up to half a minute.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


_ANNOUNCER = _Announcer()


def _numba_type(annotation: Any) -> Any:
    """The numba type of `Annotated[..., "f8[:,:]"]`, of a plain scalar type, or of a NamedTuple of those."""
    if hasattr(annotation, "_fields"):
        members = [_numba_type(member) for member in annotation.__annotations__.values()]
        return numba.types.BaseTuple.from_types(members, annotation)
    code = {float: "f8", int: "i8", bool: "b1"}.get(annotation) or annotation.__metadata__[0]
    return numba.types.Array(_SCALARS[code[:2]], code.count(":"), "C") if ":" in code else _SCALARS[code]


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. Its annotations are its signature; see `arrays.py`."""
    signature = tuple(_numba_type(kind) for name, kind in function.__annotations__.items() if name != "return")
    flags = _FLAGS | options
    with event.install_listener("numba:compile", _ANNOUNCER):
        # A cache can fail in many ways: no folder to write to, a full disk, a file cut short.
        with suppress(Exception):
            return numba.njit(signature, cache=True, **flags)(function)
        with suppress(Exception):
            numba.njit(cache=True)(function).recompile()  # This empties the function's cache.
            return numba.njit(signature, cache=True, **flags)(function)
        return numba.njit(signature, **flags)(function)


def bare_kernel(function: Callable[..., Any]) -> Any:
    """As `kernel`, for a function that makes no arrays, and whose callees make none.

    Numba then counts no references to arrays, which is slow to compile and to run when they travel in tuples.
    """
    return kernel(function, _nrt=False)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is cached inside them."""
    return numba.njit(no_cpython_wrapper=True, **_FLAGS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """As `inner`, for a function with one caller, which then need not be compiled twice."""
    return numba.njit(inline="always", **_FLAGS)(function)
