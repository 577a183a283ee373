"""How often the default finds the true model in faulty data: python -m benchmarks.recovery [designs] [real] [wide]

Each run draws a fresh seed; SEED=n repeats one, and RUNS=n sets the number of runs.
"""

import os
import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import faults, planted
from benchmarks.criteria import markdown
from gpformula import gp_select

SEED = int(os.environ.get("SEED", np.random.default_rng().integers(10**6)))
RUNS = int(os.environ.get("RUNS", 500))
JOBS = int(os.environ.get("JOBS", -1))
PLAIN = {"estimator": "huber", "cov": "classical"}


def select(frame, **options):
    with warnings.catch_warnings(action="ignore"):
        return gp_select("y ~ .", frame, n_best=1, **options)


def run_design(draw, place):
    rng, rows = np.random.default_rng([SEED, place]), []
    for _ in range(RUNS):
        frame, truth, options = draw(rng)
        ours = select(frame, **options)
        others = select(frame, **PLAIN), select(frame, criterion="bic", cov="classical")
        hits = [set(result.selected) == truth for result in (ours, *others)]
        rows.append([*hits, len(ours.set_aside) > 0, ours.cov != "classical"])
    return np.mean(rows, axis=0)


def designs():
    chosen = {name: draw for name, draw in faults.DESIGNS.items() if os.environ.get("ONLY", "") in name}
    rows = Parallel(JOBS)(delayed(run_design)(draw, place) for place, draw in enumerate(chosen.values()))
    columns = ["default", "plain Huber", "BIC", "sets rows aside", "uses a sandwich"]
    print(markdown(pd.DataFrame(rows, list(chosen), columns), ".1%"))


def run_wide(draw, place):
    """A numeric scale keeps the full fit as the reference, so giving it that fit's tau turns the screening off."""
    rng, rows = np.random.default_rng([SEED, place]), []
    for _ in range(max(RUNS // 2, 1)):
        frame, truth, options = draw(rng)
        results = [select(frame, **options)]
        if frame.shape[1] <= len(frame) - 5:
            tau = select(frame, scale=1.0, max_terms=0, **PLAIN).full.glance()["tau"][0]
            results += [
                select(frame, scale=tau or 1e-9, time_limit=0.1, **PLAIN),
                select(frame, criterion="bic", time_limit=0.1),
            ]
        rows.append([set(result.selected) == truth for result in results] + [np.nan] * (3 - len(results)))
    return np.mean(rows, axis=0)


def wide():
    chosen = {name: draw for name, draw in faults.WIDE.items() if os.environ.get("ONLY", "") in name}
    rows = Parallel(JOBS)(delayed(run_wide)(draw, place) for place, draw in enumerate(chosen.values()))
    print(markdown(pd.DataFrame(rows, list(chosen), ["default", "unscreened", "BIC"]), ".1%").replace("nan%", ""))


def run_planted(place, *data):
    rng, rows = np.random.default_rng([SEED, place]), []
    for _ in range(max(RUNS // 25, 1)):
        (frame, beta), (mistyped, others) = planted.plant(rng, *data), planted.plant(rng, *data, n_typos=3)
        for options in ({}, PLAIN):
            result = select(frame, **options)
            limits = result.full.conf_int().drop("Intercept")
            covered = beta.reindex(limits.index, fill_value=0).between(limits[0], limits[1]).mean()
            found = set(select(mistyped, **options).selected) == set(others.index)
            rows.append([set(result.selected) == set(beta.index), found, covered, len(result.set_aside) > 0])
    return np.reshape(rows, (-1, 2, 4)).mean(axis=0)


def real():
    frames = list(planted.real_frames(np.random.default_rng(SEED), 100))
    found = np.array(Parallel(JOBS)(delayed(run_planted)(at, *data[1:]) for at, data in enumerate(frames)))
    columns = ["recovery", "with three typos", "coverage", "sets rows aside"]
    print(
        f"{len(frames)} data sets",
        markdown(pd.DataFrame(found.mean(axis=0), ["default", "plain Huber"], columns), ".1%"),
        sep="\n",
    )
    table = pd.DataFrame(found[:, 0], [data[0] for data in frames], columns)
    print("The worst:", table.loc[table.iloc[:, :3].sum(axis=1).nsmallest(8).index].round(2), sep="\n")


if __name__ == "__main__":
    print(f"SEED={SEED}")
    sections = {section.__name__: section for section in (designs, real, wide)}
    for name in sys.argv[1:] or sections:
        sections[name]()
