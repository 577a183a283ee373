"""How kernels are compiled: once, when their module is imported, into numba's disk cache.

Each entry point declares its one signature, so no input can cause a second compile. The cache misses an
edit in another file, so kernels that call each other share a file. `np.intp(0)` in a kernel keeps numba
from compiling a callee again for the literal.
"""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from gpformula.loading import collector_paused

# Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning.
_FLAGS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


class _CompileNotice(event.Listener):
    given = False

    def on_start(self, _: Any) -> None:
        if not self.given:
            self.given = True
            print("gpformula: compiling its kernels; this happens once and takes seconds.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


_NOTICE = _CompileNotice()


def kernel(arguments: str) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function that Python calls. `arguments` gives numba types; arrays are C-contiguous."""

    def compile_now(function: Callable[..., Any]) -> Any:
        signature = "(" + arguments.replace(":]", "::1]") + ",)"
        with event.install_listener("numba:compile", _NOTICE), collector_paused():
            try:
                return numba.njit(signature, cache=True, **_FLAGS)(function)
            except RuntimeError:  # numba found no folder that it may write to
                return numba.njit(signature, **_FLAGS)(function)

    return compile_now


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is cached inside them."""
    return numba.njit(no_cpython_wrapper=True, **_FLAGS)(function)
