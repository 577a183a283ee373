import base64
import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from gpformula import GpError, GpWarning
from gpformula.interfaces.files import read_table
from gpformula.interfaces.request import request_from

CLEAN = "y,a,b\n26.4,8.0,7.9\n18.0,4.0,1.3\n12.7,1.5,6.8\n23.9,7.0,1.2\n32.8,11.3,2.0\n30.1,10.0,6.4\n"
HEADER, *ROWS = CLEAN.splitlines()
LABELLED = "id,y,a,b\n" + "".join(f"s{at},{row}\n" for at, row in enumerate(ROWS))
FRAME = pd.read_csv(io.StringIO(CLEAN)).set_axis(pd.RangeIndex(1, 7))


def read(content, formula="y ~ .", **options):
    return read_table(content.encode() if isinstance(content, str) else content, request_from(formula, options)[0])


def column(*cells, formula="y ~ x", **options):
    frame = read("y\tx\n" + "".join(f"{at}\t{cell}\n" for at, cell in enumerate(cells)), formula, **options)
    return [None if pd.isna(value) else value for value in frame["x"]]


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def workbook(rows):
    stream = io.BytesIO()
    pd.DataFrame(rows).to_excel(stream, index=False, header=False)
    return stream.getvalue()


SAME = {
    "trailing commas below the header": HEADER + "\n" + "".join(f"{row},\n" for row in ROWS),
    "aligned": "".join("".join(f"{cell:>7}" for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "aligned with tabs": CLEAN.replace(",", " \t").replace("y \t", "y\t\t\t"),
    "aligned under a title": "The fit of y on a and b\n" + CLEAN.replace(",", "   "),
    "comments": '# y, a and "b\n' * 150 + CLEAN.replace("12.7", "# 1,2,3\n#\n#checked\n12.7"),
    "a comment that lists the columns": "# y,a,b\n" + CLEAN,
    "savetxt": "# made today\n# " + CLEAN.replace(",", " "),
    "dollars": CLEAN.replace("\n", "\n$").rstrip("$"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(**{"data/": "", "data/a.csv": CLEAN, "__MACOSX/data/._a.csv": "\0"}),
    "zipped workbook": zipped(book=workbook([FRAME.columns, *FRAME.to_numpy()])),
}


@pytest.mark.parametrize("way", SAME)
def test_ordinary_files_give_the_clean_frame(way):
    assert_frame_equal(read(SAME[way]), FRAME)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LABELLED.replace("s2", '"s2'), "Line 4 opens a quote"),
        (LABELLED.replace("s1", '"s1').replace("s4", 's4"'), "Line 3 opens a quote"),
        (LABELLED.replace("s1", '"s1').replace("s4", '"s4"'), "Line 3 opens a quote"),
        ("# note\n" + LABELLED.replace("s1", '"two\nlines"').replace(",1.2", ""), "Line 7 has 3 fields"),
        (LABELLED.replace("s2,12.7,1.5,6.8", "s2"), "Line 4 has 1 field,"),
        (LABELLED.replace("s0", '"a\nb"').replace("s2", '"s2').replace("s4", 's4"'), "Line 5 opens a quote"),
        ('"t","y"\n"1","2.5","3"\n"2","3.5","4"\n', "--row-labels"),
        (CLEAN.replace("y,a,b", "y,a"), "Line 2 has 3 fields, but the header has 2.*--row-labels"),
        ("t,y\n1,2.5,3\n2,3.5,4\n3,1.5,9\n", "--row-labels"),
        ('g,y\n"N",2.5,3\n"S",3.5,4\n"N",1.5,9\n', "--row-labels"),
        (LABELLED + "Mean,23.98,6.97,4.27\nSD,7.5,3.7,3.1\n", "Line 8, which begins 'Mean'"),
        (LABELLED.replace("s3", "North total,57.1,13.5,16\ns3"), "Line 5, which begins 'North total'"),
        (LABELLED.replace("s0", "TOTAL"), "Line 2.*--keep-totals"),
        ("year,id,y\n2020,a,1\n2020,Total,1\n2021,a,5\n", "Line 3.*summary"),
        (CLEAN + "143.9,41.8,25.6\n", "Line 8.*summary"),
        (workbook([[None, None], ["id", "y"], ["a", 1], ["Total", 1], ["b", 5]]), "Line 4.*summary"),
        ("y;a\n1.5;2,5\n2.5;3,5\n", "y has decimal points, but a has commas"),
        (zipped(a=CLEAN, b=CLEAN), "holds a, b"),
        (gzip.compress(CLEAN.encode())[:-12], "gzip"),
        (b"$FL2" + bytes(50), "SPSS"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(50), "SAS"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "format that is not read"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_could_be_misread_is_named(content, message):
    with pytest.raises(GpError, match=message):
        read(content, "y ~ . - id")


def test_a_note_below_the_table_is_skipped_and_hides_no_total():
    with pytest.warns(GpWarning, match="Source"):
        assert_frame_equal(read(CLEAN + "Source: made up,,\n"), FRAME)
        with pytest.raises(GpError, match="'Total'"):
            read(LABELLED + "Total,143.9,41.8,25.6\nSource: made up,,,\n")


@pytest.mark.parametrize("labels", [["SD", "Max"], ["average", "average"], ["Total Recall", "#12"], ['"a,\nb"', '5"']])
def test_rows_that_only_resemble_summaries_or_comments_are_kept(labels):
    assert_frame_equal(read(LABELLED.replace("s2", labels[0]).replace("s5", labels[1]))[["y", "a", "b"]], FRAME)


def test_options_settle_the_shape():
    assert len(read(LABELLED.replace("s0", "Total"), keep_totals=True)) == 6
    assert read('"y" "a"\n"Fiat 128" 1 2\n"Fiat X1" 3 NA\n').loc["Fiat 128"].to_dict() == {"y": 1, "a": 2}
    assert_frame_equal(read("\n".join(ROWS), "V1 ~ .", no_header=True), FRAME.set_axis(["V1", "V2", "V3"], axis=1))
    for content in (LABELLED, LABELLED.removeprefix("id,")):
        assert read(content, row_labels=True).loc["s1"].to_dict() == {"y": 18.0, "a": 4.0, "b": 1.3}


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ . - answers - day - g - size"])
def test_unused_columns_decide_nothing(formula):
    content = 'y,a,answers,day,g,size\n10.105,1,"1,3",01/02/2020,n,1 kg\n11.250,2,"2,4",01/03/2020,N,2 g\n'
    assert list(read(content, formula)["y"]) == [10.105, 11.25]
    with pytest.raises(GpError, match="--decimal"):
        read(content.replace(",", ";").replace(";3", ",3").replace(";4", ",4"), formula)


def test_a_column_is_read_if_any_term_or_option_still_uses_it():
    for formula, options in [("y ~ . - a:b", {}), ("y ~ .^2 - a", {}), ("y ~ . - a + offset(a)", {})]:
        assert_frame_equal(read(CLEAN, formula, **options), FRAME)
    assert_frame_equal(read(CLEAN, "y ~ b", weights="a"), FRAME)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1.5", "?", "#DIV/0!"], {}, [1.5, None, None]),
        (["₹5", "₹12,34,567.50", "-₹2", ""], {}, [5, 1234567.5, -2, None]),
        (["5,5 €", "1.200,00 €"], {}, [5.5, 1200]),
        (["5%", "-12.5%"], {}, [5, -12.5]),
        (["０．５", "12"], {}, [0.5, 12]),
        (["5 kg", "7.5 kg"], {}, [5, 7.5]),
        (["1st", "2nd", "3rd"], {}, ["1st", "2nd", "3rd"]),
        (["5 kg", "7 kg"], {"formula": "y ~ factor(x)"}, ["5 kg", "7 kg"]),
        (["1.1", "1.10", "1.2"], {"formula": "y ~ factor(x)"}, ["1.1", "1.10", "1.2"]),
        (["01", "1", "NA"], {"formula": "y ~ C(x, Sum)"}, ["01", "1", None]),
        (["1.1", "1.10"], {"formula": "y ~ 1", "cluster": "x"}, ["1.1", "1.10"]),
        (["10", "2", "0.5"], {"formula": "y ~ factor(x)"}, [10, 2, 0.5]),
        (["North", "NORTH"], {"formula": "y ~ factor(x)"}, ["North", "NORTH"]),
        (["-99", "-99.0", "refused", "3"], {"na": ("-99", "refused")}, [None, None, None, 3]),
        (["a", "?", "b"], {"na": ("?",)}, ["a", None, "b"]),
        (["TRUE", "FALSE"], {"na": ("0",)}, [True, False]),
    ],
)
def test_cells(cells, options, values):
    assert column(*cells, **options) == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["North", "West", "NORTH", "North"], r"'North' and 'NORTH'.*factor\(x\)"),
        (["North", "West", "North.", "North"], r"'North' and 'North\.'"),
        (["North", "West", "Ｎｏｒｔｈ", "North"], "'North' and 'Ｎｏｒｔｈ'"),
        (["5 kg", "300 g", "7 kg"], "marked 'kg', 'g'"),
        (["$5", "€6", "$7"], "one unit"),
        (["5%", "0.06", "7%"], "one unit"),
        (["5", "6-", "7"], "marked '-'"),
        (["5", "(6)", "7"], "as 5 or -5"),
        (["1960s", "1970s", "1980s"], r"factor\(x\)"),
    ],
)
def test_ambiguous_cells_are_named(cells, message):
    with pytest.raises(GpError, match=message):
        column(*cells)


def test_a_decimal_comma_leaves_a_workbooks_true_numbers_alone():
    frame = read(workbook([["y", "x"], [1.234, "2,5"], [2.345, 3.5]]), decimal=",")
    assert frame.to_numpy().tolist() == [[1.234, 2.5], [2.345, 3.5]]
    assert read(workbook([["y", "x"], ["1.234", "2,5"], ["2.345", 3]])).to_numpy().tolist() == [[1234, 2.5], [2345, 3]]


SURVEY = pd.DataFrame(
    {
        "y": [1.5, 2.5, np.nan, 4.0],
        "g": [2.0, 1.0, 9.0, 2.0],
        "s": ["a", "", "b", "a"],
        "day": pd.to_datetime(["2020-01-31", "2020-02-01", None, "2021-01-01"]),
    }
)


@pytest.mark.parametrize("kind", ["dta", "sav", "xport"])
def test_other_programs_files(kind, tmp_path):
    labels = {"variable_value_labels": {"g": {1: "low", 2: "high", 9: "refused"}}}
    data, options = {
        "dta": (
            SURVEY.assign(g=pd.Series([2, 1, "a", 2], dtype=object)),
            labels | {"missing_user_values": {"g": ["a"]}},
        ),
        "sav": (SURVEY, labels | {"missing_ranges": {"g": [9]}}),
        "xport": (SURVEY, {}),
    }[kind]
    getattr(pyreadstat, f"write_{kind}")(data, tmp_path / "file", **options)
    frame = read((tmp_path / "file").read_bytes())
    levels = SURVEY.g if kind == "xport" else pd.Categorical(["high", "low", None, "high"], ["low", "high"])
    expected = SURVEY.assign(g=levels, s=["a", np.nan, "b", "a"]).set_axis(pd.RangeIndex(1, 5))
    assert_frame_equal(frame, expected, check_dtype=False)


def test_a_partly_labelled_column_stays_a_number(tmp_path):
    SURVEY.to_stata(tmp_path / "file", write_index=False, value_labels={"g": {9: "refused"}})
    with pytest.warns(GpWarning, match="'refused'.*--na"):
        assert list(read((tmp_path / "file").read_bytes())["g"]) == [2, 1, 9, 2]
    assert read((tmp_path / "file").read_bytes(), na=("9",))["g"].dropna().tolist() == [2, 1, 2]


# R 4.5's saveRDS() of data.frame(y = c(1.5, NA, 3), f = factor(c("b", "a", NA), c("b", "a")), day = as.Date(c(
# "2020-01-31", NA, "2021-01-01")), row.names = c("p", "q", "r")), with a column h of 2, 9, 1 labelled as haven does.
RDS = """
H4sIAAAAAAAAA3VRS07DMBCdxA6lkaiQeoPuqcSOXbNAnAAkdtEkcQiSSYrzqVjBWbgR7LlDl6wA27FDbYEl28/jmTfv2bcxABCgEQESSQjRzfXV2YWM
LeWByrlQCZtP0ON5r9bZa3IMZpATTQAQyBm+6BgN9ZnCXO5HnA2MtxKdqgwTDTIL0MuPco6tTZ9ISsy7Rkj0JbtpScnbhyvp/dxIUnTht8dAL7FjTr3J
TlbjvtnDQf2BfMy0/HB8CJPlV/smanxg1gQxQcKbnVVT3d9VBs8EK/uWFaM4h2ZeYzog7zWV6h+4/SaX1BQsKxxYnWrNnBVpu5VPOV4t3CsTjYe8E22q
Vmu4aPqMs1811G8SPFlQWmcFTrHK9yCa3fqv5wi2FjxaIP75vLjADtelkCxK1w93g6TjtQIAAA==
"""


@pytest.mark.filterwarnings("ignore:Missing constructor")
def test_a_data_frame_saved_by_r():
    expected = {
        "y": [1.5, np.nan, 3],
        "f": pd.Categorical(["b", "a", None], ["b", "a"]),
        "day": pd.to_datetime(["2020-01-31", None, "2021-01-01"]),
        "h": pd.Categorical(["high", None, "low"], ["low", "high"]),
    }
    assert_frame_equal(read(base64.b64decode(RDS)), pd.DataFrame(expected, index=["p", "q", "r"]), check_dtype=False)


def random_frame(rng):
    n = rng.integers(4, 30)
    kinds = [
        lambda: rng.normal(0, 10.0 ** rng.integers(0, 5), n).round(rng.integers(1, 5)),
        lambda: rng.integers(-50, 3000, n).astype(float),
        lambda: rng.choice(["red", "dark blue", "a, b", "x;z", '6" nail', "O'Neil", "é", "two\nlines"], n),
        lambda: rng.choice(["n", "s", "y"], n),
    ]
    frame = pd.DataFrame({f"x{at}": kinds[rng.integers(4)]() for at in range(rng.integers(1, 5))})
    frame = frame.mask((rng.random(frame.shape) < rng.choice([0, 0.1])) & (np.arange(n) > 0)[:, None])
    frame.insert(rng.integers(frame.shape[1] + 1), "y", rng.normal(size=n).round(rng.integers(1, 5)))
    return frame.iloc[:, ::-1] if frame.iloc[-1, 1:].isna().all() else frame  # A lone last word is a note.


def saved(frame, rng):
    """The header and rows, each a string, and the separator."""
    sep = rng.choice([",", ";", "\t", "|", " "])
    decimal = rng.choice([".", ","]) if sep in ";\t" else "."
    way = {"sep": sep, "decimal": decimal, "na_rep": "NA" if sep == " " else rng.choice(["", "NA"]), "index": False}
    way["quoting"] = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item()
    rows = [frame.iloc[[at]].to_csv(header=False, lineterminator="\n", **way)[:-1] for at in range(len(frame))]
    return [frame.head(0).to_csv(lineterminator="\n", **way)[:-1], *rows], sep


@pytest.mark.parametrize("damage", ["none", "quote", "two quotes", "short row", "long row", "short header"])
def test_a_random_file_gives_its_frame_or_an_error(damage):
    rng, read_back = np.random.default_rng(0), 0
    for _ in range(60):
        frame = random_frame(rng)
        lines, sep = saved(frame, rng)
        at, later = np.sort(rng.choice(np.arange(1, len(lines)), 2, replace=False))
        if "quote" in damage:
            lines[at] = '"' + lines[at]
        if damage == "two quotes":
            lines[later] = '"' + lines[later]
        if damage == "long row":
            lines[at] += f"{sep}7"
        if damage.startswith("short"):
            at = 0 if damage == "short header" else at
            cut = lines[at].rpartition(sep)[0]
            lines[at] = cut if cut.strip(f'"{sep}') else lines[at]  # An empty row is no damage.
        above = rng.choice(["", "", "A study of y\n\n", "# saved today, by me\n"])
        content = (above + rng.choice(["\n", "\r\n"]).join(lines)).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        try:
            found = read(gzip.compress(content) if rng.random() < 0.2 else content)
        except GpError:
            continue
        if damage == "short header" and "y" not in found.select_dtypes(float):
            continue  # The header lost the response, which gp_select refuses.
        assert_frame_equal(found.reset_index(drop=True), frame, check_dtype=False, obj=repr(lines))
        read_back += 1
    assert read_back > 50 or damage != "none"  # Three decimals are ambiguous, and so are refused.
