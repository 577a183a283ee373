"""Write files all or nothing, and never over someone else's work.

Each file is first written in full in a hidden folder beside its destination. Only then are the files renamed
into place, and if one rename fails, those before it are undone. A file is ours if it carries one of the marks.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gpformula.errors import GpError

FIRST_LINE = "# Written by gpformula"  # how a script and its data begin
PLOT_MARK = "Drawn by gpformula"  # in a plot's metadata
_HEAD_BYTES = 1024  # every format of plot but PDF has its metadata within these
_MATPLOTLIB_PDF = b"%PDF-1.4\n%\xac\xdc \xab\xba"


def write_files(contents: Mapping[Any, str | bytes], overwrite: bool = False) -> None:
    """Write each content at its path, text as UTF-8. After a GpError, every path is as it was."""
    check_destinations(contents, overwrite)
    with ExitStack() as folders, ExitStack() as undo:
        staged = []
        for path, content in contents.items():
            with _errors_naming(path):
                target = Path(os.path.realpath(path))  # a link stays a link
                folder = TemporaryDirectory(prefix=".gpformula-", dir=target.parent, ignore_cleanup_errors=True)
                new = Path(folders.enter_context(folder), "new")
                new.write_bytes(content.encode() if isinstance(content, str) else content)
                if target.exists():
                    shutil.copymode(target, new)
                    shutil.copy2(target, new.with_name("old"))
                staged.append((path, new, target))
        for path, new, target in staged:
            with _errors_naming(path):
                os.replace(new, target)
            old = new.with_name("old")
            undo.callback(os.replace, old, target) if old.exists() else undo.callback(target.unlink)
        undo.pop_all()


def check_destinations(paths: Iterable[str | os.PathLike[str]], overwrite: bool = False) -> None:
    """Raise what `write_files` would raise about these paths, so that long work need not come first."""
    seen = set()
    for path in paths:
        if not isinstance(path, (str, os.PathLike)):
            raise GpError(f"Cannot write at {path!r}. Give a file's name in a folder that exists.")
        with _errors_naming(path):
            target = Path(os.path.realpath(path))
            exists = Path(path).exists()
            if not target.parent.is_dir() or (exists and not target.is_file()):
                raise GpError(f"Cannot write at {path}. Give a file's name in a folder that exists.")
            if not os.access(target.parent, os.W_OK) or (exists and not os.access(target, os.W_OK)):
                raise GpError(f"Cannot write {path}: it or its folder is read-only. Choose another place.")
            if target in seen:
                raise GpError(f"Two outputs would be written to {path}. Give each its own name.")
            if exists and not overwrite and not _is_replaceable(target):
                raise GpError(
                    f"{path} exists and was not written by gpformula. Choose another name, or replace it with "
                    "overwrite=True (--overwrite on the command line)."
                )
        seen.add(target)


def _is_replaceable(path: Path) -> bool:
    """Whether the file is ours, or is empty, as a temporary file is when it has just been made."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
        # A paper that includes our plot may include its metadata too, but does not begin as matplotlib's PDFs do.
        if head.startswith(_MATPLOTLIB_PDF):
            head += stream.read()
    return not head or head.startswith(FIRST_LINE.encode()) or PLOT_MARK.encode() in head


@contextmanager
def _errors_naming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GpError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None
