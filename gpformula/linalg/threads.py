"""Hold BLAS to one thread for a while. The setting is the whole process's, so overlapping holds share one limit."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

BLAS_THREADED_CELLS = 100_000  # BLAS gives smaller products one thread anyway.
OWN_THREADS = 2  # The fits and the search use this many.

_lock, _limit = threading.Lock(), ExitStack()
_n_holders = 0
_thread_pools = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _n_holders
    with _lock:
        if not _n_holders:
            _limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders -= 1
            if not _n_holders:
                _limit.close()


def cores_kept_free(n_cells: int) -> AbstractContextManager[None]:
    """BLAS's threads spin between products. With no core to spare, that takes more from ours than they give."""
    is_contended = n_cells >= BLAS_THREADED_CELLS and (os.cpu_count() or 1) <= OWN_THREADS
    return one_blas_thread() if is_contended else nullcontext()
