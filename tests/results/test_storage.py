import copy
import datetime
import decimal
import enum
import lzma
import os
import pickle
import pickletools
import subprocess
import sys
import threading
import types
import uuid
import zoneinfo
from pathlib import Path

import dateutil.tz
import numpy as np
import pandas as pd
import patsy
import polars
import pytest

from gpformula import GpError, gp_select
from gpformula.design.design import Design
from gpformula.formula import expression
from gpformula.results import functions
from gpformula.results.designs import open_design, save_design
from gpformula.results.plain import decode, encode
from tests.results import exchange

SECRET = 123456.789
# Release 0.1 wrote these with `exchange.py`, under Python 3.13 and pandas 2.2.
OLD_FILE = Path(__file__).parents[1] / "data" / "release_0.1_cases.xz"
OLD_VERSION, OLD = pickle.loads(lzma.decompress(OLD_FILE.read_bytes()))
OWN = exchange.functions()


@pytest.fixture
def frame():
    return exchange.frame()


def reopened(result):
    return pickle.loads(pickle.dumps(result))


def reopened_elsewhere(result):
    """As if another version of Python had saved it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(functions, "INTERPRETER", "another")
        code = pickle.dumps(result)
    return pickle.loads(code)


def holds(result, number=SECRET):
    code = pickle.dumps(result)
    return any(np.array(number, order + "f8").tobytes() in code for order in "<>")


def assert_same_fit(found, expected, new):
    pd.testing.assert_series_equal(found.params, expected.params)
    pd.testing.assert_series_equal(found.predict(new), expected.predict(new))


def test_a_pickle_predicts_in_another_process(mixed, tmp_path):
    rng, power = np.random.default_rng(0), 2  # noqa: F841

    def jitter(x):
        return x + rng.normal(size=len(x))

    twice = lambda x: 2 * x  # noqa: E731, F841
    mixed.loc[3, "a"] = np.nan
    formula = "y ~ bs(a, df=4) + twice(center(b)) + C(f, Sum) + np.abs(I(c^power)) + jitter(d) + offset(e/9)"
    result = gp_select(formula, mixed, penalty=lambda n, p, k: 6 * p, weights=np.linspace(1, 2, 120))
    boot = result.bootstrap(5, seed=0, size=1.0)
    (tmp_path / "in").write_bytes(pickle.dumps((result, result.full, boot, mixed)))
    code = """
import pickle
result, full, boot, data = pickle.load(open("in", "rb"))
pickle.dump((result.predict(data), full.params, str(result.summary()), boot.conf_int()), open("out", "wb"))
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, env=os.environ)
    predictions, params, summary, limits = pickle.loads((tmp_path / "out").read_bytes())
    pd.testing.assert_series_equal(predictions, result.predict(mixed))
    pd.testing.assert_series_equal(params, result.full.params)
    pd.testing.assert_frame_equal(limits, boot.conf_int())
    assert summary == str(result.summary())


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "data").glob("format_*.pickle")), ids=lambda path: path.stem
)
def test_every_stored_format_opens(path):
    """Each file holds a selection, its full fit and a bootstrap of the frozen R case "synthetic"."""
    from r_validation.comparing import assert_fit
    from tests.test_frozen_r_values import CASES

    result, full, boot = pickle.loads(path.read_bytes())
    case = CASES["synthetic"]
    assert_fit(full, case["fits"]["huber"])
    np.testing.assert_allclose(result.table["score"], sorted(case["ranking"]["p3"])[:5], rtol=1e-8)
    np.testing.assert_allclose(result.predict(case["data"]), result.best.fittedvalues)
    assert boot.n_reps == 20 and "Inclusion" in str(boot.summary())


@pytest.mark.filterwarnings("ignore::gpformula.GpWarning")
@pytest.mark.parametrize("name", OLD)
def test_release_0_1_opens_with_its_numbers(name):
    if b"pytz" in OLD[name][0]:
        pytest.importorskip("pytz")
    exchange.check(name, OLD_VERSION, *OLD[name])


def test_a_bootstrap_asks_for_a_penalty_that_was_not_saved():
    with pytest.raises(GpError, match=r"with_context\(penalty=f\)"):
        pickle.loads(OLD["penalty"][0])[0].bootstrap(3, seed=0)


def test_release_0_1s_bytecode_is_never_made_into_code():
    code = """
import lzma, pickle, sys
import gpformula
saved = pickle.load(lzma.open(sys.argv[1]))[1]
gpformula.Selection, pickle.loads(saved["library"][0])
made = []
sys.addaudithook(lambda event, details: event == "code.__new__" and made.append(details[1]))
pickle.loads(saved["function"][0]), pickle.loads(saved["penalty"][0])
assert not [file for file in made if "exchange" in file], made
(lambda: 0).__code__.replace(co_filename="seen")
assert "seen" in made
"""
    assert b"CodeType" in OLD["function"][0] and b"CodeType" in OLD["penalty"][0]
    subprocess.run([sys.executable, "-c", code, OLD_FILE], check=True)


@pytest.mark.parametrize("name", ["weights", "library"])
def test_a_function_that_has_changed_keeps_its_saved_values(name, monkeypatch):
    evaluate = expression.Expression.evaluate

    def changed(self, columns, index):
        values, flag = evaluate(self, columns, index)
        return (values + 1 if self.columns == ["a"] else values), flag

    monkeypatch.setattr(expression.Expression, "evaluate", changed)
    objects = pickle.loads(OLD[name][0])
    for result, full, first, boot in (objects, reopened(objects)):
        exchange.assert_same(exchange.numbers(result, full, first, boot), OLD[name][1])
        with pytest.raises(GpError, match="in another way"):
            full.predict(exchange.frame())


@pytest.mark.filterwarnings("ignore::gpformula.GpWarning")
def test_every_case_opens_and_names_nothing_but_restore(tmp_path):
    exchange.write(tmp_path / "saved")
    version, saved = pickle.loads((tmp_path / "saved").read_bytes())
    for name, case in saved.items():
        exchange.check(name, version, *case)
        operations = [operation.name for operation, _, _ in pickletools.genops(case[0])]
        assert sum("GLOBAL" in operation for operation in operations) == 1, name


def test_another_pythons_functions_are_asked_for_only_to_predict(frame):
    class Doubled(patsy.Sum):
        def code_without_intercept(self, levels):
            coded = super().code_without_intercept(levels)
            return patsy.ContrastMatrix(2 * coded.matrix, coded.column_suffixes)

    names = {**OWN, "Doubled": Doubled, "np": np}
    result = gp_select("y ~ cube(a) + C(side(b), Doubled) + np.abs(c)", frame, penalty=OWN["penalty"], context=names)
    found = reopened_elsewhere(result)
    assert str(found.summary()) == str(result.summary())
    pd.testing.assert_series_equal(found.full.params, result.full.params)
    pd.testing.assert_frame_equal(found.compare(), result.compare())
    pd.testing.assert_frame_equal(found.bootstrap(20, seed=0).replicates, result.bootstrap(20, seed=0).replicates)
    exchange.examine(found)
    assert_same_fit(found.refit("np.abs(c)"), result.refit("np.abs(c)"), frame)
    with pytest.raises(GpError, match=r'with_context\(\{"cube": cube\}\)'):
        found.full.predict(frame)
    partly = found.with_context({"cube": OWN["cube"], "unneeded": 1})
    with pytest.raises(GpError, match="side, Doubled"):
        partly.full.predict(frame)
    assert_same_fit(partly.with_context(names).full, result.full, frame)


def test_bytecode_survives_a_visit_to_another_python(frame, monkeypatch):
    fit = gp_select("y ~ cube(a)", frame, context=OWN).full
    code = pickle.dumps(fit)
    with monkeypatch.context() as patch:
        patch.setattr(functions, "INTERPRETER", "another")
        code = pickle.dumps(pickle.loads(code))
    assert_same_fit(pickle.loads(code), fit, frame)


def test_the_wrong_function_is_refused(frame):
    found = reopened_elsewhere(gp_select("y ~ cube(a) + b", frame, penalty=OWN["penalty"], context=OWN))
    with pytest.raises(GpError, match="does not have the values"):
        found.with_context({"cube": lambda x: x**2})
    with pytest.raises(GpError, match="other values"):
        found.with_context(penalty=lambda n, p, k: p)
    with pytest.raises(GpError, match="must be a dict"):
        found.with_context(OWN["cube"])
    with pytest.raises(GpError, match="not a function"):
        gp_select("y ~ a", frame).with_context(penalty=OWN["penalty"])


def test_a_module_that_has_changed_or_gone_is_asked_for(frame, monkeypatch):
    module = types.ModuleType("mine")
    exec("def bend(x): return x**3", vars(module))
    monkeypatch.setitem(sys.modules, "mine", module)
    bend = module.bend
    fit = gp_select("y ~ bend(a)", frame, context={"bend": bend}).full
    assert_same_fit(reopened_elsewhere(fit), fit, frame)
    code = pickle.dumps(fit)
    for change in ("def bend(x): return x**2", "del bend"):
        exec(change, vars(module))
        with pytest.raises(GpError, match="with_context"):
            pickle.loads(code).predict(frame)
        assert_same_fit(pickle.loads(code).with_context({"bend": bend}), fit, frame)


def test_a_function_that_cannot_be_pickled_stops_nothing(frame):
    lock = threading.Lock()
    names = {"cube": lambda x: lock and x**3, "half": lambda x: lock and x / 2}
    result = gp_select("y ~ cube(a) + half(b)", frame, penalty=lambda n, p, k: lock and 3 * p, context=names)
    assert_same_fit(copy.deepcopy(result).full, result.full, frame)
    found = reopened(result)
    assert str(found.summary()) == str(result.summary())
    for name, function in names.items():
        found = found.with_context({name: function})
    assert_same_fit(found.full, result.full, frame)


@pytest.mark.parametrize(
    "term",
    [
        "I(a - df.a.mean())",
        "I(a - df['a'].mean())",
        "I(a - mean(df$a))",
        "I(a - df[df.b > 0].a.median())",
        "I(a - df.mean(numeric_only=True)['a'])",
        "I(a - df.a.apply(lambda v: v * settings['k']).max())",
        "I(a * settings['k'])",
        "I(a * holder.k)",
        "np.interp(a, df.a.sort_values(), df.b)",
        "I(a.map(lambda k: k * k) * k)",
        "centred(a)",
        "from_polars(a)",
    ],
)
def test_only_what_the_formula_used_is_saved(frame, term):
    df = frame.assign(salary=SECRET)
    names = {"df": df, "table": polars.DataFrame({"a": frame.a.to_numpy(), "salary": df.salary.to_numpy()}), "np": np}
    names |= {
        "settings": {"k": 2, "key": SECRET},
        "holder": types.SimpleNamespace(k=2, key=SECRET),
        "k": 3,
        "x": SECRET,
    }
    exec("centred = lambda v: v - df.a.mean()\nfrom_polars = lambda v: v - table['a'].mean()", names)
    fit = gp_select(f"y ~ {term}", df, context=names).full
    assert holds(df) and not holds(fit) and b"salary" not in pickle.dumps(fit)
    assert_same_fit(reopened(fit), fit, frame[:7])
    if not term.startswith(("centred", "from_polars")):
        assert_same_fit(reopened_elsewhere(fit), fit, frame[:7])


def test_a_function_that_needs_columns_that_it_does_not_name_is_asked_for(frame):
    df = frame[["a", "b"]].assign(salary=SECRET)
    names = {"shifted": lambda v: v - df.to_numpy().mean()}
    fit = gp_select("y ~ shifted(a)", frame, context=names).full
    assert not holds(fit)
    with pytest.raises(GpError, match="with_context"):
        reopened(fit).predict(frame)
    assert_same_fit(reopened(fit).with_context(names), fit, frame)


@pytest.mark.parametrize("terms", ["a + b", "log(abs(a)) + f * b", "I(a^2) + np.abs(a) + C(f, Sum) + offset(b)"])
def test_the_values_of_dropped_rows_are_not_saved(frame, terms):
    frame.loc[5, ["y", "a", "b", "w"]] = SECRET, SECRET, SECRET, 0
    frame.loc[6, ["y", "a", "b", "w"]] = SECRET, SECRET, np.nan, SECRET
    frame.loc[7, ["y", "f"]] = np.nan, "rare"
    result = gp_select(f"y ~ {terms}", frame, weights="w", context={"np": np, "Sum": patsy.Sum})
    assert not any(holds(result, number) for number in (SECRET, SECRET**2, np.log(SECRET)))
    found = reopened(reopened(result))
    assert list(found.dropped_rows) == [5, 6, 7] and str(found.summary()) == str(result.summary())
    assert_same_fit(found.full, result.full, frame[8:])
    if "offset" not in terms:
        assert found.full.patsy_formula == result.full.patsy_formula


@pytest.mark.parametrize("term", ["scale(a)", "I(a > mean(a))", "ns(a, 3)", "I(a - a.mean())", "cut(a, 3)", "t"])
def test_dropped_rows_that_a_term_learnt_from_still_teach_it(frame, term):
    frame["t"] = pd.date_range("2024-01-01", periods=len(frame))
    frame.loc[5, ["y", "a", "b", "t"]] = np.nan, 2.9, SECRET, pd.Timestamp("2024-01-06 12:00")
    fit = gp_select(f"y ~ I(a * b) + {term}", frame).full
    assert not holds(fit)
    new = frame[6:].assign(a=np.linspace(-0.3, 0.3, len(frame) - 6))
    assert_same_fit(reopened(fit), fit, new)


DAYS = pd.date_range("2024-03-30", periods=3, freq="D", name="day")
INDEXES = [
    pd.RangeIndex(2, 8, 2, name=("a", 1)),
    DAYS,
    DAYS.as_unit("s").tz_localize("America/New_York"),
    DAYS.tz_localize("UTC"),
    DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
    DAYS - DAYS[0],
    DAYS.to_period("W"),
    pd.IntervalIndex.from_breaks(DAYS.tz_localize("Asia/Tokyo"), closed="left"),
    pd.CategoricalIndex(pd.cut([1, 5, np.nan], [0, 2, 9])),
    pd.MultiIndex.from_arrays([DAYS, ["a", None, "b"]]),
    pd.Index([1, None, 3], dtype="Int32"),
    pd.Index(["a", None, "c"], dtype="string"),
    pd.Index(["a", np.nan, "c"]),
    pd.Index(["a", "b", "c"], dtype=object),
    pd.Index([(1, "a"), (2, "b"), (3,)], tupleize_cols=False),
    pd.Index([decimal.Decimal("1.10"), uuid.UUID(int=7), Path("a/b"), 1j, b"x", np.float32(2), pd.NA]),
    pd.Index([datetime.time(1), datetime.date(2020, 1, 1), datetime.timedelta(1), pd.Period("2020Q1"), pd.NaT, 2**70]),
    pd.Index([datetime.datetime(2020, 1, 1, tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo")), DAYS[0], pd.Interval(0, 1), "a"]),
]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_labels_and_columns_of_every_type_are_plain_values(index):
    table = pd.DataFrame({"labels": pd.Series(index.to_flat_index(), dtype=index.dtype).array, 2: 1.0}, index)
    stored = encode(table)
    assert not any("GLOBAL" in operation.name for operation, _, _ in pickletools.genops(pickle.dumps(stored)))
    pd.testing.assert_frame_equal(decode(stored), table, check_index_type=True)


def test_a_zone_of_any_library_is_saved_by_its_name():
    assert str(decode(encode(DAYS.tz_localize(dateutil.tz.gettz("Europe/Paris")))).tz) == "Europe/Paris"


def test_a_label_of_the_users_own_class_becomes_its_text(frame):
    labels = list(enum.Enum("Row", [f"r{at}" for at in range(len(frame))]))
    assert list(reopened(gp_select("y ~ a", frame.set_axis(labels))).best.resid.index) == list(map(str, labels))


def test_a_wide_design_takes_work_in_proportion_to_its_columns():
    def calls(width):
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, width))).add_prefix("x")
        table.iloc[0, 1] = np.nan
        design, count = Design("x0 ~ .", table, {}), iter(range(10**9))
        sys.setprofile(lambda *event: next(count))
        try:
            found = Design(**open_design(save_design(design), {}, {}))
        finally:
            sys.setprofile(None)
        assert found.term_names == design.term_names
        return next(count)

    assert calls(4000) < 4.1 * calls(1000)
