import re

import pytest

import gpformula
from tests.documents import DOCUMENTS, ROOT, run_examples


@pytest.mark.parametrize("path", DOCUMENTS, ids=lambda path: path.name)
def test_examples_run_and_links_lead_somewhere(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(path, skip=lambda code: "check_r()" in code)  # the live R suite runs those
    for target in re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", path.read_text(encoding="utf-8")):
        assert (path.parent / target).exists()


def test_the_r_package_has_the_same_version():
    assert f"Version: {gpformula.__version__}\n" in (ROOT / "r_package" / "DESCRIPTION").read_text()
