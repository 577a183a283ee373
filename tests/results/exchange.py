"""Save results in one environment, and check in another that they open with the numbers that they were saved with.

    python -m tests.results.exchange write FILE
    python -m tests.results.exchange read FILE...
    python -m tests.results.exchange sample tests/data/format_N.pickle

`write` uses only what release 0.1 had, so that it can be run on that too.
"""

import datetime
import math
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import patsy

from gpformula import GpError, gp_select


def frame(n=60):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    data["f"] = np.resize(["p", "q", "r"], n)
    data["w"] = rng.uniform(0.5, 2, n)
    data["y"] = 1 + 2 * data.a - data.b + (data.f == "q") + rng.normal(size=n)
    data.loc[:2, "y"] += 15
    return data


def functions():
    """They are made here, so that they are saved as bytecode."""
    power = 3
    return {
        "cube": lambda x: x**power,
        "side": lambda x: pd.Series(np.where(x > 0.5, "hi", np.where(x < -0.5, "lo", "mid")), x.index),
        "penalty": lambda n, p, k: power / 2 * p * math.log(n) + k / 7,
    }


def cases():
    """By name: the formula, the data and the options."""
    data, own = frame(), functions()
    n = len(data)
    names = {"np": np, "Sum": patsy.Sum, "df": data, "sizes": pd.Series({"p": 1.0, "q": 4.0, "r": 2.0}), **own}
    hours = pd.date_range("2024-03-29", periods=n, freq="7h", tz="Europe/Paris")
    gaps = data.assign(a=data.a.mask(data.index == 7), w=data.w.mask(data.index == 9, 0))
    tied = data.assign(y=data.y.where(data.index % 3 == 0, 2.0))
    plain = "y ~ a + b + c + f"
    return {
        "default": (plain, data, {}),
        **{name: (plain, data, {"estimator": name}) for name in ("mm", "bisquare", "hampel", "ols")},
        "bic": (plain, data, {"criterion": "bic"}),
        "weights": ("y ~ scale(a) + bs(b, df=4) + f + offset(c)", gaps, {"weights": "w", "force_in": "f"}),
        "margins": ("y ~ 0 + f + a:f + b", data, {}),
        "crowded": ("y ~ a + b + c + d + w + f", data[3:18], {}),
        "tied": (plain, tied, {}),
        "tied mm": (plain, tied, {"estimator": "mm"}),
        "tied weights": (plain, tied, {"weights": "w"}),
        "half tied": (plain, data.assign(y=data.y.where(data.index % 2 == 0, 2.0)), {}),
        "tied by level": (plain, data.assign(y=(data.f == "q") + (data.index < 4) * 1.0), {}),
        "yes or no": ("I(y > 1) ~ a + b + c", data, {}),
        "plane": (plain, data.assign(y=1 + data.a - data.b + 9.0 * (data.index < 4)), {}),
        "library": ("y ~ np.abs(a) + C(f, Sum) + I(b - df.b.mean())", data, {"context": names}),
        "function": ("y ~ cube(a) + C(side(b), Sum) + np.abs(c)", data, {"context": names}),
        "penalty": (plain, data, {"penalty": own["penalty"]}),
        "series": ("y ~ a + I(f.map(sizes))", data, {"context": names}),
        "zones": ("y ~ a + t", data.assign(t=hours[::-1]).set_axis(hours), {}),
        "intervals": (
            "y ~ a + band",
            data.assign(band=pd.cut(data.b, [-9, -0.5, 0.5, 9])).set_axis(pd.interval_range(0, n)),
            {},
        ),
        "periods": (plain, data.set_axis(pd.period_range("2020-01", periods=n, freq="M")), {}),
        "labels": (plain, data.set_index([data.f, [datetime.date(2020, 1, 1 + at % 28) for at in range(n)]]), {}),
    }


def numbers(result, full, first, boot):
    """What needs none of the user's functions, as plain values."""
    found = {
        "terms": [*result.table["terms"], result.selected],
        "scores": result.table["score"].tolist(),
        "dropped": list(map(str, result.dropped_rows)),
        "inclusion": boot.inclusion.tolist(),
        "replicates": boot.replicates.to_numpy().tolist(),
        "percentiles": boot.conf_int().to_numpy().tolist(),
        "bagged": boot.predict().tolist(),
    }
    fits = {"best": result.best, "full": full, "first": first, "last": result.refit(full.terms[-1:])}
    for name, fit in fits.items():
        found |= {
            f"{name} {part}": getattr(fit, part).tolist() for part in ("params", "bse", "resid", "robust_weights")
        }
        found[f"{name} scale"] = [fit.scale]
        found[f"{name} limits"] = fit.predict(interval="prediction").to_numpy().tolist()
        found[f"{name} names"] = [*fit.params.index, *map(str, fit.resid.index), *sorted(map(str, fit.outliers))]
    return found


def write(path):
    saved = {}
    for name, (formula, data, options) in cases().items():
        names = {"select": gp_select, "arguments": (formula, data), **options.pop("context", {}), "options": options}
        result = eval("select(*arguments, **options)", names)  # Release 0.1 knew only its caller's names.
        boot = result.bootstrap(8, seed=0, size=0.9, replace=False)
        objects = result, result.full, result.refit(result.full.terms[:1]), boot
        saved[name] = pickle.dumps(objects), numbers(*objects), result.full.predict(data[10:]).tolist()
    Path(path).write_bytes(pickle.dumps((sys.version_info[:2], saved)))


def assert_same(found, expected):
    for name, values in expected.items():
        if name in ("terms", "dropped") or name.endswith("names"):
            assert found[name] == values, name
        else:
            np.testing.assert_allclose(found[name], values, rtol=1e-6, atol=1e-8, err_msg=name)


def check(name, version, code, expected, predictions):
    result, full, first, boot = pickle.loads(code)
    assert_same(numbers(result, full, first, boot), expected)
    for one in (result, full, boot):
        assert str(one.summary())
    is_first_format = result.record.takes_model_as_given
    new = cases()[name][1][10:]
    if name == "function" and (is_first_format or version != sys.version_info[:2]):
        try:
            full.predict(new)
        except GpError as error:
            assert 'with_context({"cube": cube})' in str(error)
        else:
            raise AssertionError("Bytecode that may be another Python's was run.")
        full = full.with_context(functions())
    # Release 0.1 saved the caller's frames as pandas pickles them, and pandas 2 cannot read those of pandas 3.
    if name in ("series", "library") and is_first_format and pd.__version__.startswith("2."):
        full = full.with_context(cases()[name][2]["context"])
    np.testing.assert_allclose(full.predict(new), predictions, rtol=1e-6, atol=1e-8)
    if name == "penalty" and is_first_format:
        result = result.with_context(penalty=functions()["penalty"])
    assert_same(numbers(*pickle.loads(pickle.dumps((result, full, first, boot)))), expected)
    return result


def examine(result):
    """Whatever searches again, draws or exports."""
    import matplotlib.pyplot as plt

    assert len(result.compare()) and result.bootstrap(4, seed=1, size=1.0).n_reps == 4
    for kind in ("criterion", "terms", "residuals", "leverage", "penalty"):
        plt.close(result.plot(kind).figure)
    with tempfile.TemporaryDirectory() as folder:
        assert result.to_r(Path(folder, "check.R")).exists()


def read(*paths):
    for path in paths:
        version, saved = pickle.loads(Path(path).read_bytes())
        for name, case in saved.items():
            try:
                result = check(name, version, *case)
                if name in ("function", "penalty"):
                    examine(result)
            except Exception as error:
                error.add_note(f"This is the case {name!r} of {path}.")
                raise
        print(f"{len(saved)} results in {Path(path).name} open under pandas {pd.__version__}.")


def sample(path):
    """The file that stands for the present format among the tests' data."""
    from tests.test_frozen_r_values import CASES

    case = CASES["synthetic"]
    result = gp_select(case["formula"], case["data"], estimator="huber", cov="classical")
    with open(path, "xb") as file:
        pickle.dump((result, result.full, result.bootstrap(20, seed=0)), file)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"write": write, "read": read, "sample": sample}[sys.argv[1]](*sys.argv[2:])
