import errno
import os
from pathlib import Path

import pytest

from gpformula import GpError
from gpformula.export.writing import FIRST_LINE, PLOT_MARK, check_destinations, write_files

OURS = f"{FIRST_LINE} 0.1\nold\n"


def held(folder):
    return {path.name: path.read_text("utf-8") for path in folder.iterdir()}


def test_new_empty_and_our_own_files_are_written(tmp_path):
    (tmp_path / "ours.R").write_text(OURS)
    (tmp_path / "empty.R").touch()
    write_files({tmp_path / "ours.R": "é", tmp_path / "empty.R": b"b", tmp_path / "new.R": "c"})
    assert held(tmp_path) == {"ours.R": "é", "empty.R": "b", "new.R": "c"}


@pytest.mark.parametrize("theirs", ["fit <- lm(y ~ x)", f"# Mine\n{OURS}", f"%PDF-1.5\n{' ' * 2000}({PLOT_MARK})"])
def test_another_file_is_replaced_only_if_asked(tmp_path, theirs):
    (tmp_path / "analysis.R").write_text(theirs)
    contents = {tmp_path / "data.csv": "a", tmp_path / "analysis.R": "b"}
    with pytest.raises(GpError, match="analysis.R exists and was not written by gpformula.*overwrite=True"):
        write_files(contents)
    assert held(tmp_path) == {"analysis.R": theirs}
    write_files(contents, overwrite=True)
    assert held(tmp_path) == {"data.csv": "a", "analysis.R": "b"}


def test_a_full_disk_leaves_every_file_as_it_was(tmp_path, monkeypatch):
    def write_half(path, content):
        path.write_text("half")
        if content == b"second":
            raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.csv").write_text(OURS)
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(GpError, match="b.R: No space left"):
        write_files({tmp_path / "a.csv": "first", tmp_path / "b.R": "second"})
    assert held(tmp_path) == {"a.csv": OURS}


def test_a_file_held_open_elsewhere_undoes_those_before_it(tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if target.name == "locked.csv":
            raise PermissionError(errno.EACCES, "The file is in use")
        real(source, target)

    (tmp_path / "old.R").write_text(OURS)
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(GpError, match="locked.csv: The file is in use"):
        write_files({tmp_path / name: "new" for name in ("old.R", "new.R", "locked.csv")})
    assert held(tmp_path) == {"old.R": OURS}


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither modes nor links for ordinary users")
def test_a_link_stays_a_link_and_a_private_file_stays_private(tmp_path):
    (tmp_path / "real.R").write_text(OURS)
    (tmp_path / "real.R").chmod(0o600)
    (tmp_path / "link.R").symlink_to("real.R")
    write_files({tmp_path / "link.R": "new"})
    assert (tmp_path / "link.R").is_symlink() and (tmp_path / "real.R").read_text() == "new"
    assert (tmp_path / "real.R").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("names", "message"), [(["."], "folder that exists"), (["no/a.R"], "folder that exists"), (["a", "a"], "Two")]
)
def test_bad_destinations_are_named_even_with_overwrite(tmp_path, names, message):
    with pytest.raises(GpError, match=message):
        check_destinations([tmp_path / name for name in names], overwrite=True)
