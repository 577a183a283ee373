"""Speed as ratios to peers timed in the same run: python -m benchmarks.speed [SECTION ...]

The peers in R need the R environment: r_validation/run python -m benchmarks.speed r
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from threadpoolctl import threadpool_limits

from benchmarks import problems
from gpformula import GpError, gp_select, gp_simulate
from gpformula.interfaces import paper
from gpformula.studies import simulation

SEED = int(os.environ.get("SEED", np.random.default_rng().integers(10**6)))
RNG = np.random.default_rng(SEED)


def seconds(job, repeats=5):
    """The median time. With several repeats, an untimed run comes first."""
    if repeats > 1:
        job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def whole_call(formula, frame, **options):
    result = gp_select(formula, frame, **options)
    assert result.search.optimal
    return result.params


def compare(name, ours, peer, target):
    verdict = "" if peer / ours >= target else "  MISSED"
    print(f"{name:58} {1e3 * ours:9.1f} ms {1e3 * peer:10.0f} ms {peer / ours:8.1f}x (target {target}x){verdict}")


def limit(name, value, most, unit):
    print(f"{name:58} {value:9.2f} {unit} (at most {most}){'' if value <= most else '  MISSED'}")


def rlm_loop(x, y):
    x = sm.add_constant(x)
    for chosen in itertools.product([False, True], repeat=x.shape[1] - 1):
        sm.RLM(y, x[:, [True, *chosen]]).fit()


def arrays(frame):
    return frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()


def calls():
    formula, frame = problems.standard(RNG, 200, 10)
    compare(
        "200 x 10 against an RLM loop",
        seconds(lambda: whole_call(formula, frame), 25),
        seconds(lambda: rlm_loop(*arrays(frame)), 1),
        400,
    )
    for n, m, target in ((2000, 100, 6), (100_000, 20, 10)):
        problem = problems.standard(RNG, n, m)
        ours, peer = (seconds(lambda p=problem: whole_call(*p), 9), seconds(lambda p=problem: smf.rlm(*p).fit(), 3))
        compare(f"{n:,} x {m} against one smf.rlm fit", ours, peer, target)


def selector():
    from abess import LinearRegression

    from gpformula import GpSelector

    for n, m in ((1000, 40), (2000, 100)):
        data = arrays(problems.standard(RNG, n, m)[1])
        ours, peer = (
            seconds(lambda d=data: GpSelector().fit(*d), 9),
            seconds(lambda d=data: LinearRegression().fit(*d)),
        )
        compare(f"GpSelector at {n:,} x {m} against abess", ours, peer, 2)


def r():
    from r_validation import bridge

    bridge.r("options(na.action = na.fail); suppressMessages({library(MASS); library(robust); loadNamespace('MuMIn')})")
    for n, m, estimator, name, code, repeats, target in (
        (200, 10, "huber", "dredge on rlm", "MuMIn::dredge(rlm(y ~ ., frame))", 1, 100),
        (1000, 40, "huber", "regsubsets", "leaps::regsubsets(y ~ ., frame, nvmax = 40, really.big = TRUE)", 1, 50),
        (100_000, 20, "huber", "one MASS::rlm fit", "rlm(y ~ ., frame)", 3, 2),
        (500, 20, "mm", "step.lmRob", "capture.output(step.lmRob(lmRob(y ~ ., frame), trace = FALSE))", 1, 100),
        (10_000, 20, "mm", "one lmrob fit", "robustbase::lmrob(y ~ ., frame)", 3, 2),
    ):
        problem = problems.standard(RNG, n, m)
        bridge.robjects.globalenv["frame"] = bridge.to_r(problem[1])
        ours = seconds(lambda p=problem, e=estimator: whole_call(*p, estimator=e))
        peer = seconds(lambda c=code: bridge.r(f"suppressMessages(suppressWarnings({c})); NULL"), repeats)
        compare(f"{estimator} at {n:,} x {m} against {name}", ours, peer, target)


def studies():
    formula, frame = problems.standard(RNG, 200, 10)
    result, (x, y) = gp_select(formula, frame), arrays(frame)
    with threadpool_limits(1):
        ours = seconds(lambda: result.bootstrap(1000, seed=SEED, n_jobs=1), 3)
        compare(
            "1,000 resamples at 200 x 10 against 200 RLM fits",
            ours,
            200 * seconds(lambda: sm.RLM(y, sm.add_constant(x)).fit(), 101),
            1,
        )
        table = {"design": paper.table_2_design, "errors": paper.LAWS, "efficiency": False, "seed": SEED, "n_jobs": 1}
        parts = [(0, paper.EQUATION_5 | paper.CLASSICAL), ((1, 2, 3), paper.EQUATION_5)]  # as the paper prints it
        ours = seconds(lambda: [gp_simulate(paper.TABLE_2, outliers=o, criteria=c, **table) for o, c in parts], 1)
        runs = [
            simulation.draw_sample(
                RNG, np.array(paper.TABLE_2, float), 40, paper.table_2_design, simulation.ERROR_LAWS[law], count
            )
            for law in paper.LAWS.values()
            for count in [0, 1, 2, 3] * 3
        ]
        sample = seconds(lambda: [rlm_loop(columns[1:].T, y) for columns, y, _ in runs], 1)
        compare("Table 2 against an RLM loop (timed on 48 runs)", ours, sample * 16_000 / len(runs), 200)


def hard():
    for name, problem, most in (
        ("diabetes, 64 free columns", problems.diabetes(False), 10),
        ("diabetes, 64 terms with marginality", problems.diabetes(True), 10),
        ("2,000 x 200 at AR(0.8)", problems.standard(RNG, 2000, 200, 0.8), 10),
        ("5,000 x 500 at AR(0.5)", problems.standard(RNG, 5000, 500), 10),
        ("12 variables with all pairwise interactions", problems.interactions(RNG), 10),
        ("300 x 100 at AR(0.8)", problems.standard(RNG, 300, 100, 0.8), 60),
        ("300 x 100 at AR(0.9)", problems.standard(RNG, 300, 100, 0.9), 60),
    ):
        start = time.perf_counter()
        search = gp_select(*problem, n_best=1).search
        limit(
            f"{name}, {'proven' if search.optimal else f'gap {search.gap:.1f}'}", time.perf_counter() - start, most, "s"
        )


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth():
    costs = []
    for n in (100_000, 1_000_000, 10_000_000):
        problem = problems.standard(np.random.default_rng(SEED), n, 20)  # the same model at each size
        costs.append((seconds(lambda p=problem: whole_call(*p), 3), peak_bytes(lambda p=problem: whole_call(*p))))
        limit(f"{n:,} x 20 in {costs[-1][0]:.2f} s: peak memory", costs[-1][1] / (8 * n * 21), 4, "designs")
        for name, before, after in zip(("time", "memory"), *costs[-2:], strict=True) if len(costs) > 1 else ():
            limit(f"  growth of {name}", after / before, 12, "times")

    frame = problems.standard(RNG, 1_000_000, 10)[1].assign(group=RNG.choice(list("abcdefghijk"), 1_000_000))
    frame["y"] += pd.factorize(frame["group"], sort=True)[0]  # so that both select the same columns
    dummies = pd.get_dummies(frame, drop_first=True, dtype=float)
    ratio = seconds(lambda: whole_call("y ~ .", frame), 3) / seconds(lambda: whole_call("y ~ .", dummies), 3)
    limit("a text factor against its dummies, 1,000,000 rows", ratio, 1.5, "times")

    def refuse():
        try:
            gp_select("y ~ . + group:factor(round(1000 * x0))", frame)
        except GpError:
            return
        raise AssertionError("not refused")

    limit("refusing 70,000 columns on 1,000,000 rows", seconds(refuse, 1), 1, "s")


def python(*arguments, **environment):
    return lambda: subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, env=os.environ | environment
    )


def startup():
    load = "from statsmodels.datasets import stackloss; data = stackloss.load_pandas().data; "
    formula = "'STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC', data"
    ours = python("-c", f"{load}from gpformula import gp_select; print(gp_select({formula}).summary())")
    peer = python("-c", f"{load}import statsmodels.formula.api as smf; print(smf.rlm({formula}).fit().summary())")
    ours(), peer()
    ratio = statistics.median(seconds(ours, 1) / seconds(peer, 1) for _ in range(9))
    limit("a new process with a summary, against smf.rlm's", ratio, 1.3, "times")
    limit("gpformula --help", seconds(python("-m", "gpformula", "--help")), 0.3, "s")
    with tempfile.TemporaryDirectory() as cache:
        load = python("-c", "from gpformula import gp_select", NUMBA_CACHE_DIR=cache)
        limit("the one compile: a first import less a later one", seconds(load, 1) - seconds(load, 1), 10, "s")


def interfaces():
    """Every public call, in units of one smf.rlm fit of the full model."""
    rows = {}
    for n, m in ((200, 10), (2000, 100), (100_000, 20)):
        formula, frame = problem = problems.standard(RNG, n, m)
        result, beta = gp_select(*problem), [1.0] + [1.0, 0, 0, 0, 0] * (m // 5)
        jobs = {
            **{
                name: lambda name=name, p=problem: whole_call(*p, estimator=name)
                for name in ("huber", "bisquare", "hampel", "mm", "ols")
            },
            "huber, then summary": lambda p=problem: gp_select(*p).summary(),
            "predict with intervals": lambda r=result, f=frame: r.predict(f, "prediction"),
            "compare": result.compare,
            "10 resamples": lambda r=result: r.bootstrap(10, seed=0),
            "10 simulated runs": lambda b=beta, n=n: gp_simulate(
                b, n=n, criteria="gp", efficiency=False, n_reps=10, seed=0
            ),
        }
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := f"{folder}/data.csv", index=False)
            unit = seconds(lambda p=problem: smf.rlm(*p).fit(), 3)
            rows[f"{n:,} x {m}"] = {name: seconds(job, 3) / unit for name, job in jobs.items()}
            peer = "import pandas, statsmodels.formula.api as smf\n"
            peer += f"print(smf.rlm({formula!r}, pandas.read_csv({path!r})).fit().summary())"
            ratio = seconds(python("-m", "gpformula", "select", formula, path), 3) / seconds(python("-c", peer), 3)
            rows[f"{n:,} x {m}"]["the command (against a script)"] = ratio
    print(pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"SEED={SEED}")
    sections = {
        section.__name__: section for section in (calls, selector, studies, hard, growth, startup, interfaces, r)
    }
    for name in sys.argv[1:] or [name for name in sections if name != "r"]:
        sections[name]()
