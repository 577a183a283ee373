"""Coverage of 95% intervals, and how stable noise looks, by resampling scheme: python -m benchmarks.coverage"""

import warnings

import joblib
import numpy as np
import pandas as pd

from benchmarks.problems import predictors
from benchmarks.recovery import markdown
from gpformula import gp_select

N_ROWS, N_SAMPLES, N_REPS = 120, 300, 200
BETA = pd.Series({"x0": 1.0, "x1": 0, "x2": 0.3, "x3": 0, "x4": 0, "x5": -1.0, "x6": 0, "x7": -0.3})
KINDS = {"strong": BETA.abs() == 1, "weak": BETA.abs() == 0.3, "noise": BETA == 0}
SCHEMES = {
    "naive: best.conf_int()": None,
    "default: half the rows": {},
    "size=1.0: plain bootstrap": {"size": 1.0},
    "replace=False: subsampling": {"replace": False},
}


def one_sample(seed):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(predictors(rng, N_ROWS, len(BETA), 0.3).T, columns=BETA.index)
    data["y"] = data @ BETA + rng.standard_t(5, N_ROWS) + 20 * (rng.random(N_ROWS) < 0.05)
    result, rows = gp_select("y ~ .", data, n_best=1), {}
    for name, scheme in SCHEMES.items():
        source = result.best if scheme is None else result.bootstrap(N_REPS, seed=seed, **scheme)
        limits = source.conf_int().reindex(BETA.index, fill_value=0.0)  # a dropped term's naive interval is 0
        covered, width = BETA.between(limits[0], limits[1]), limits[1] - limits[0]
        row = {f"{kind} covered": covered[KINDS[kind]].mean() for kind in ("strong", "weak")}
        row["strong width"] = width[KINDS["strong"]].mean()
        if scheme is not None:
            row |= {f"{kind} inclusion": source.inclusion[KINDS[kind]].mean() for kind in KINDS}
            row["a noise term over 0.3"] = float(source.inclusion[KINDS["noise"]].max() > 0.3)
        rows[name] = row
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    samples = joblib.Parallel(-1)(map(joblib.delayed(one_sample), range(N_SAMPLES)))
    print(markdown(sum(samples) / N_SAMPLES, ".3f").replace("nan", ""))
