"""The progress bar of searches and studies."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

QUIET_SECONDS = 2.0


@contextmanager
def progress_bar(label: str, show: bool | None) -> Iterator[Callable[[float, str], None]]:
    """Yield `report(share done, remark)`. With `show=None`, long jobs on a screen get a bar."""
    bar, start = None, monotonic()

    def report(share: float, remark: str) -> None:
        nonlocal bar
        if bar is None:
            if show is None and monotonic() - start > QUIET_SECONDS:
                if not ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
                    return
            elif not show:
                return
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            bar = tqdm(total=1.0, desc=label, leave=False, miniters=0, bar_format=layout)
        bar.n = min(share, 1.0)
        bar.set_postfix_str(remark, refresh=False)
        bar.update(0)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()
