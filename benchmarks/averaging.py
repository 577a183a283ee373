"""average() and by_size() beside one smf.rlm fit of the full model: python -m benchmarks.averaging"""

import statistics
import warnings

import numpy as np
import statsmodels.formula.api as smf
from threadpoolctl import threadpool_limits

from benchmarks import problems
from benchmarks.speed import SEED, seconds
from gpformula import GpWarning, gp_select

N_PROBLEMS = 9
CASES = [(200, 10, "gp"), (1000, 40, "gp"), (200, 10, "aicc"), (1000, 40, "aicc")]  # The last takes minutes.


def ratios(formula, frame, criterion):
    """Each result is new, so that no fit is left over from the last call."""
    peer = seconds(lambda: smf.rlm(formula, frame).fit())
    results = [gp_select(formula, frame, criterion=criterion) for _ in range(2)]
    averages = []
    averaging = seconds(lambda: averages.append(results[0].average()), 1)
    return len(averages[0].models), averaging / peer, seconds(results[1].by_size, 1) / peer


def main():
    warnings.simplefilter("ignore", GpWarning)  # AICc's sets at 40 terms are cut, as the count shows.
    ratios(*problems.standard(np.random.default_rng(0), 200, 10), "gp")  # This loads the kernels.
    rng = np.random.default_rng(SEED)
    print(f"Seed {SEED}. Times in smf.rlm fits: the median of {N_PROBLEMS} problems, and the worst.")
    print(f"{'rows x terms':>12} {'criterion':>9} {'models':>7} {'average()':>16} {'by_size()':>16}")
    for n, m, criterion in CASES:
        counts, *times = zip(
            *(ratios(*problems.standard(rng, n, m), criterion) for _ in range(N_PROBLEMS)), strict=True
        )
        cells = " ".join(f"{statistics.median(values):7.2f} ({max(values):6.2f})" for values in times)
        print(f"{n:>7} x {m} {criterion:>9} {statistics.median(counts):7} {cells}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
