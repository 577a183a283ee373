"""Data with the faults that real data has. Each design returns a frame, its true terms, and options for gp_select."""

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

from benchmarks.problems import predictors


def design(*faults, n=200, m=10, rho=0.3):
    """AR(rho) predictors and y = x0 + x3 + x6 + noise. Each fault is a function of a `Draw`, run in its own stage."""

    def draw(rng):
        data = Draw(rng, predictors(rng, n, m, rho), rng.standard_normal(n))
        for fault in faults:
            fault(data) if fault in BEFORE_Y else None
        data.y = data.x[0] + data.x[3] + data.x[6] + data.errors
        for fault in faults:
            None if fault in BEFORE_Y else fault(data)
        return pd.DataFrame(data.x.T).add_prefix("x").assign(y=data.y), {"x0", "x3", "x6"}, data.options

    return draw


class Draw:
    def __init__(self, rng, x, errors):
        self.rng, self.x, self.errors, self.n, self.y, self.options = rng, x, errors, len(errors), None, {}

    def rows(self, count):
        return self.rng.choice(self.n, count, replace=False)


def skewed(d):
    d.x[[1, 8]] = np.exp(d.x[[1, 8]])


def all_skewed(d):
    d.x[:] = np.exp(d.x)


def heavy_tails(d):
    d.errors *= np.sqrt(3 / d.rng.chisquare(3, d.n))


def widening(d):
    skewed(d)
    d.errors *= 0.3 + 0.5 * d.x[1]


def widening_both_ways(d):
    d.errors *= 0.3 + np.abs(d.x[4])


def noisy_group(d):
    d.x[1] = d.rng.random(d.n) < 0.12
    d.errors *= 1 + 3 * d.x[1]


def _clustered(d, groups):
    count = groups.max() + 1
    d.x[:] = (d.x + predictors(d.rng, count, len(d.x), 0.3)[:, groups]) / np.sqrt(2)
    d.errors = (d.errors + d.rng.standard_normal(count)[groups]) / np.sqrt(2)
    d.options = {"cluster": groups}


def clusters(d):
    _clustered(d, np.arange(d.n) % 30)


def uneven_clusters(d):
    _clustered(d, np.unique((40 * d.rng.random(d.n) ** 2).astype(int), return_inverse=True)[1])


def random_slopes(d):
    clusters(d)
    d.errors += 0.5 * d.rng.standard_normal(30)[d.options["cluster"]] * d.x[1]


def collinear(d):
    d.x[2] = d.x[0] + 0.3 * d.x[2]


BEFORE_Y = {skewed, all_skewed, heavy_tails, widening, widening_both_ways, noisy_group, collinear}
BEFORE_Y |= {clusters, uneven_clusters, random_slopes}


def typo(d):
    d.x[0, d.rows(1)] = 100


def slipped_points(d):
    for column in d.rng.choice(len(d.x), 5):
        d.x[column, d.rows(1)] *= d.rng.choice([10, 100, 1000])


def missing_codes(d):
    d.x[3, d.rows(6)] = -999


def _shifted(d, share, shifts, drop):
    rows = d.rows(int(share * d.n))
    for column, shift in shifts.items():
        d.x[column, rows] += shift
    d.y[rows] -= drop


def far_group(d):
    _shifted(d, 0.1, {0: 6, 2: 6}, 8)


def nearer_group(d):
    _shifted(d, 0.1, {0: 4, 2: 4}, 8)


def large_group(d):
    _shifted(d, 0.25, {0: 8, 5: -8}, 8)


def odd_correlation(d):
    _shifted(d, 0.1, {0: 1.2, 2: -1.2}, 8)


def outliers(d):
    d.y[d.rows(d.n // 20)] += 50


def rating(d):
    d.y = np.round(3 + 0.35 * d.y).clip(1, 5)


def zeros_60(d):
    d.y = np.maximum(0, d.y - 0.5)


def zeros_80(d):
    d.y = np.maximum(0, d.y - np.quantile(d.y, 0.8))


def yes_no(d):
    d.y = 1.0 * (d.y > 0)


def rare_event(d):
    d.y = 1.0 * (d.y > np.quantile(d.y, 0.92))


def counts(d):
    d.y = 1.0 * d.rng.poisson(np.exp(0.4 * d.y - 0.8))


DESIGNS = {
    "clean": design(),
    "clean, 40 x 7": design(n=40, m=7),
    "clean, 80 x 20": design(n=80, m=20),
    "clean, all predictors lognormal": design(all_skewed),
    "t3 errors, and 5% of y off by 50": design(heavy_tails, outliers),
    "one cell of x0 is 100": design(typo),
    "six cells of x3 are -999": design(missing_codes),
    "10% of rows: +6 in x0 and x2, -8 in y": design(far_group),
    "the same with +4": design(nearer_group),
    "25% of rows: +8 in x0, -8 in x5 and y": design(large_group),
    "10% of rows odd only in their correlations": design(collinear, odd_correlation),
    "five slipped decimal points": design(slipped_points),
    "one cell is 100, 60 x 8": design(typo, n=60, m=8),
    "lognormal x1; error SD 0.3 + 0.5 x1": design(widening),
    "error SD 4 in a group of 12%": design(noisy_group),
    "error SD 0.3 + abs(x4)": design(widening_both_ways),
    "600 rows in 30 clusters": design(clusters, n=600),
    "600 x 40 in 30 clusters": design(clusters, n=600, m=40),
    "600 rows in 40 clusters of very unequal size": design(uneven_clusters, n=600),
    "30 clusters, each with its own slope": design(random_slopes, n=600),
    "a rating from 1 to 5": design(rating),
    "60% zeros": design(zeros_60),
    "80% zeros": design(zeros_80),
    "yes or no": design(yes_no),
    "an event of 8%": design(rare_event),
    "small counts, 400 rows": design(counts, n=400),
    "-999, lognormal x, t3 and outliers": design(skewed, heavy_tails, missing_codes, outliers),
    "a cell of 100, and widening errors": design(widening, typo),
    "-999, clusters and outliers": design(clusters, missing_codes, outliers, n=600),
    "yes or no, and a cell of 100": design(yes_no, typo),
    "60% zeros, and -999": design(zeros_60, missing_codes),
}


def wide(n, m, n_true, *faults, rho=0.5, size=1.0):
    """AR(rho) predictors, of which `n_true`, evenly spaced, have coefficients of this size."""

    def draw(rng):
        data = Draw(rng, predictors(rng, n, m, rho), rng.standard_normal(n))
        data.beta = np.zeros(m)
        data.beta[np.arange(n_true) * (m // max(n_true, 1))] = size
        for fault in faults:
            fault(data) if fault in BEFORE_Y else None
        data.y = data.beta @ data.x + data.errors
        for fault in faults:
            None if fault in BEFORE_Y else fault(data)
        truth = {f"x{place}" for place in np.flatnonzero(data.beta)}
        return pd.DataFrame(data.x.T).add_prefix("x").assign(y=data.y), truth, data.options

    return draw


def opposite_neighbours(d):
    places = np.flatnonzero(d.beta)
    d.beta[places + 1] = -d.beta[places]


def factorial(d):
    """Ten of the contrasts of a 16-run two-level design."""
    d.x[:] = d.rng.permutation(hadamard(16)[1:])[:10]


BEFORE_Y |= {opposite_neighbours, factorial}


def a_tenth_off(d):
    d.y[d.rows(d.n // 10)] += 20


def replaced_rows(d):
    rows = d.rows(d.n // 10)
    d.x[:, rows] = d.rng.normal(5, 1, (len(d.x), len(rows)))


def bad_in_few_columns(d):
    _shifted(d, 0.1, {0: 8, 1: 8, 7: 8}, 8)


WIDE = {
    **{
        f"{n} x {m:,}, {n_true} terms{name}": wide(n, m, n_true, *faults)
        for n, m, n_true in ((100, 1000, 5), (200, 5000, 10))
        for name, faults in (
            ("", ()),
            ("; t3, and +20 on 10% of y", (heavy_tails, a_tenth_off)),
            ("; 10% of rows replaced", (replaced_rows,)),
        )
    },
    "100 x 1,000, no real term": wide(100, 1000, 0),
    "100 x 1,000, no real term; t3 and outliers": wide(100, 1000, 0, heavy_tails, a_tenth_off),
    "100 x 1,000; bad leverage in three columns": wide(100, 1000, 5, bad_in_few_columns),
    "100 x 1,000; one cell is 100": wide(100, 1000, 5, typo),
    "100 x 1,000, all lognormal": wide(100, 1000, 5, all_skewed),
    "100 x 1,000; two opposite pairs at AR(0.5)": wide(100, 1000, 2, opposite_neighbours),
    "100 x 1,000; two opposite pairs of size 2 at AR(0.8)": wide(100, 1000, 2, opposite_neighbours, rho=0.8, size=2),
    "200 x 1,000; yes or no": wide(200, 1000, 3, yes_no, size=2),
    "200 x 1,000; 80% zeros": wide(200, 1000, 3, zeros_80, size=2),
    "200 x 1,000; error SD 0.3 + abs(x4)": wide(200, 1000, 5, widening_both_ways),
    "300 x 1,000 in 30 clusters": wide(300, 1000, 3, clusters),
    **{f"60 x {m}, 3 terms": wide(60, m, 3) for m in (10, 18, 23, 24, 30, 45, 58, 60, 120)},
    "40 x 30, 3 terms": wide(40, 30, 3),
    "40 x 30, no real term": wide(40, 30, 0),
    "60 x 45, 20 terms": wide(60, 45, 20),
    "60 x 45, 20 terms of size 2": wide(60, 45, 20, size=2),
    "a 16-run factorial, 6 of 10 terms": wide(16, 10, 6, factorial),
    "the same, of size 2": wide(16, 10, 6, factorial, size=2),
}
