"""Run the Python examples of a Markdown page. A `text` block right after one is what it must print."""

import contextlib
import io
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCUMENTS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("vignettes/*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def run_examples(path, skip=lambda code: False):
    names = {}
    for code, shown in EXAMPLE.findall(path.read_text(encoding="utf-8")):
        if not skip(code):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, names)
            assert not shown or printed.getvalue().split() == shown.split(), printed.getvalue()
    return names
