"""Quicker loading of heavy libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Importing and compiling make many objects that all survive, so looking for garbage only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_freeze_count() == 0:  # age them all at once, or the next collection would visit each
                gc.freeze()
                gc.unfreeze()
            gc.enable()
