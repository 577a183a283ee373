"""What can be checked without R; `r_validation/` runs the scripts."""

import sys

import pandas as pd
import pytest

from gpformula import GpError, gp_select


def test_the_script_and_its_data(mixed, tmp_path):
    data = mixed.assign(f=mixed.f.replace("q", '=cmd|"é')).rename(columns={"a": '");\nquit("'})
    script = gp_select("y ~ . + exp(b) + b.clip(0)", data).to_r(tmp_path / "check.R")
    text = script.read_text()
    assert text.isascii() and "exp(b)" in text and '\nquit("' not in text and r'"=cmd|\"\U{e9}"' in text
    written = pd.read_csv(tmp_path / "check_data.csv", skiprows=1, converters={"y": float})
    assert all(dtype.kind in "if" for dtype in written.dtypes) and written["y"].equals(data["y"])


def test_a_users_file_is_never_overwritten(data, tmp_path):
    result, own = gp_select("y ~ .", data), tmp_path / "study_data.csv"
    own.write_text("mine")
    for path in (tmp_path / "study.R", own):
        with pytest.raises(GpError, match="not written by gpformula"):
            result.to_r(path)
    assert own.read_text() == "mine"
    assert result.to_r(tmp_path / "again.R") == result.to_r(tmp_path / "again.R")
    with pytest.raises(GpError, match="folder that exists"):
        result.to_r(tmp_path / "missing" / "check.R")


def test_without_r_it_says_how_to_get_it(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "rpy2", None)
    with pytest.raises(GpError, match="pip install rpy2"):
        gp_select("y ~ .", data).check_r()
