import html
import re
import shutil
import subprocess

import pytest

from gpformula import GpError, gp_select, gp_table
from gpformula.report.markup import latex
from tests import samples

NAMES = ["β_μ", "age≥65", "a&b", "größe", "=1+1", "<b>|*x*", "50%{$#~^}", 'ąþ"m²"', "收入"]


@pytest.fixture
def awkward():
    return gp_select("y ~ .", samples.linear(0, 200, 9, beta=[1] * 9).set_axis([*NAMES, "y"], axis=1))


def figures(cell):
    return [float(number) for number in re.findall(r"-?[\d.]+(?:e[+-]\d+)?", cell.replace("−", "-"))]


@pytest.mark.parametrize("unit", [1, 1e-4, 1e4, 1e12, 1e-12])
def test_each_column_has_its_results_numbers(data, unit):
    result = gp_select("y ~ .", data.assign(x1=data.x1 * unit))
    results = result, result.full, result.average()
    errors, intervals = (gp_table(*results, conf_int=flag, alpha=0.1).as_frame() for flag in (False, True))
    for column, own in zip(errors, results, strict=True):
        for name, estimate, error, _, p, low, high in own.tidy(True, 0.1).itertuples(index=False):
            row = name.replace("Intercept", "(Intercept)")
            assert figures(errors[column][row]) == pytest.approx([estimate, error], abs=error / 200, rel=0)
            assert figures(intervals[column][row]) == pytest.approx([estimate, low, high], abs=error / 200, rel=0)
            assert errors[column][row].count("*") == int(p < 0.05) + int(p < 0.01) + int(p < 0.001)
    assert errors["(1)"]["x5"] == "" and list(errors.loc["Observations"]) == ["80"] * 3


def test_options(mixed):
    result = gp_select("y ~ a + f", mixed.assign(site=mixed.index % 20), cluster="site")
    table = gp_table(result, names="Ours", labels={"f[T.q]": "Treated", "y": "Yield"}, stars=False, caption="Trial")
    assert table.as_frame().Ours[["Response", "Clusters"]].tolist() == ["Yield", "20"]
    for text in (table.as_text(), table.as_html(), table.as_latex("tab:a"), table.as_markdown().replace("**", "")):
        assert "Treated" in text and "Trial" in text and "*" not in text


def test_users_text_stays_text(awkward):
    table = gp_table(awkward, names=["@me"], caption="<i>&")
    assert [html.unescape(cell) for cell in re.findall(r'normal">([^<]+)</th>', table.as_html())][1:10] == NAMES
    assert "<i>" not in table.as_html()
    rows = [re.split(r"(?<!\\)\|", line) for line in table.as_markdown().splitlines() if line.startswith("|")]
    assert {len(row) for row in rows} == {4}
    assert [re.sub(r"\\(.)", r"\1", row[1].strip()) for row in rows[4:22:2]] == NAMES
    frame = table.as_frame()
    assert not any(cell.startswith(tuple("=+-@(")) for cell in [*frame, *frame.index[1:], *frame.iloc[:, 0]])


def test_latex_spells_what_pdflatex_cannot_read():
    assert [latex(name) for name in NAMES[:4]] == [r"$\beta$\_$\mu$", r"age$\geq$65", r"a\&b", r"gr\"{o}\ss{}e"]
    assert latex("µm³") == r"$\mu$m\textsuperscript{3}" and "[U+6536]" in latex("收")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
@pytest.mark.parametrize("packages", ["longtable", "longtable,booktabs"])
def test_latex_compiles_and_a_long_table_breaks(awkward, tmp_path, packages):
    long = gp_select("y ~ .", samples.linear(0, 300, 70)).full
    every_letter = "".join(map(chr, [*range(32, 0x250), *range(0x300, 0x400), *range(0x2000, 0x2300)]))
    parts = [gp_table(awkward, awkward.average(), caption="a_b").as_latex(), awkward.summary().as_latex()]
    parts += [gp_table(long, conf_int=True).as_latex("tab:long"), long.summary().as_latex()]
    parts.append("\n".join(map(latex, every_letter)))
    start = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text("\n".join([start, *parts, r"\end{document}"]), "utf-8")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0, run.stdout[-500:]
    assert rb"Overfull \vbox" not in run.stdout and b"Float too large" not in run.stdout


def test_messages(data):
    result = gp_select("y ~ .", data)
    for call, message in [
        (gp_table, "at least one"),
        (lambda: gp_table([result]), "not a list"),
        (lambda: gp_table(result, names=["a", "b"]), "one heading for each"),
        (lambda: gp_table(result, labels={"x11": "A"}), "Did you mean 'x1'"),
        (lambda: gp_table(result, digits=0), "digits"),
        (lambda: gp_table(result).as_latex("a}b"), "label"),
    ]:
        with pytest.raises(GpError, match=message):
            call()
