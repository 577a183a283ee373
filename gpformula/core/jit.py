"""How kernels are compiled: once, when their module is imported, into numba's disk cache.

Each entry point declares its one signature, so no input can cause a second compile. The cache misses an
edit in another file, so kernels that call each other share a file. `int64(0)` in a kernel keeps numba
from compiling a callee again for the literal.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from gpformula.loading import collector_paused

int64: Callable[[int], int] = np.int64  # type: ignore[assignment]
_IN_HELPER = "gpformula.core.search_kernels"

# Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning.
_FLAGS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "no_cfunc_wrapper": True}


class _FirstCompile(event.Listener):
    """Say what is going on, and have a second process fill the cache for the other file of kernels."""

    announced = False
    helper: subprocess.Popen[bytes] | None = None

    def on_start(self, _: Any) -> None:
        if self.announced:
            return
        self.announced = True
        print("gpformula: compiling its kernels; this happens once and takes seconds.", file=sys.stderr)
        is_python = Path(sys.executable or "").name.lower().startswith("python")  # not so in a frozen app
        if _IN_HELPER not in sys.modules and is_python and (os.cpu_count() or 1) > 1:
            code = f"import sys; sys.path.insert(0, sys.argv[1]); import {_IN_HELPER}"
            with suppress(OSError):  # without the helper, that file is compiled here
                self.helper = subprocess.Popen(
                    [sys.executable, "-P", "-c", code, Path(__file__).parents[2]], stderr=subprocess.DEVNULL
                )

    def on_end(self, _: Any) -> None:
        pass


_FIRST_COMPILE = _FirstCompile()


def kernel(arguments: str) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function that Python calls. `arguments` gives numba types; arrays are C-contiguous."""

    def compile_now(function: Callable[..., Any]) -> Any:
        if function.__module__ == _IN_HELPER and _FIRST_COMPILE.helper:
            _FIRST_COMPILE.helper.wait()
        signature = "(" + arguments.replace(":]", "::1]") + ",)"
        with event.install_listener("numba:compile", _FIRST_COMPILE), collector_paused():
            try:
                return numba.njit(signature, cache=True, **_FLAGS)(function)
            except RuntimeError:  # numba found no folder that it may write to
                return numba.njit(signature, **_FLAGS)(function)

    return compile_now


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is cached inside them."""
    return numba.njit(no_cpython_wrapper=True, **_FLAGS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """As `inner`, for a function with one caller, which then need not be compiled twice."""
    return numba.njit(inline="always", **_FLAGS)(function)
