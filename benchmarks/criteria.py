"""How often each criterion finds the true model, and how well its choice fits: python -m benchmarks.criteria"""

import pandas as pd

from benchmarks.problems import predictors
from gpformula import gp_simulate
from gpformula.interfaces.paper import TABLE_2, table_2_design

N_REPS = 300


def correlated(m, rho):
    return lambda rng, n: predictors(rng, n, m, rho).T


DESIGNS = {
    "the paper's (40 x 5)": (TABLE_2, 40, table_2_design),
    "sparse (100 x 8)": ((0, 3, 1.5, 0, 0, 2, 0, 0, 0), 100, correlated(8, 0.5)),
    "many terms (200 x 14)": ((1, 1, 0, 0, 0, 0, -1, 0, 0, 0, 0, 1, 0, 0, 0), 200, correlated(14, 0.5)),
    "correlated (400 x 10)": ((1, 1, 0, 0, -1, 0, 0, 1, 0, 0, 0), 400, correlated(10, 0.85)),
    "dense (100 x 8)": ((1, 1, 1, -1, 1, 1, -1, 1, 0), 100, "normal"),
    "weak (200 x 8)": ((1, 0.4, 0, 0.3, 0, 0.25, 0, 0, 0), 200, "normal"),
}
ERRORS = {"normal": ("normal", 0), "outliers": ("normal", 2), "t3": ("t3", 0), "cauchy": ("cauchy", 0)}
CRITERIA = {
    "default": {},
    "p2": {"penalty": "p2"},
    "p1": {"penalty": "p1"},
    "eq. 5": {"scale": "paper", "penalty": "p2"},
    **{name: {"criterion": name} for name in ("rbic", "rfpe", "bic", "aic", "cp")},
}


def markdown(table, layout):
    rows = [["", *table.columns], ["---"] * (table.shape[1] + 1)]
    rows += [[name, *(format(value, layout) for value in row)] for name, row in table.iterrows()]
    return "\n".join("| " + " | ".join(row) + " |" for row in rows) + "\n"


def main():
    cells = [
        gp_simulate(
            beta, n=n, design=design, errors=law, outliers=count, criteria=CRITERIA, n_reps=N_REPS, seed=1, n_jobs=-1
        ).assign(design=name, errors=kind)
        for name, (beta, n, design) in DESIGNS.items()
        for kind, (law, count) in ERRORS.items()
    ]
    frame = pd.concat(cells)
    for measure, layout in (("optimal", ".0%"), ("efficiency", ".2f")):
        parts = [frame.pivot_table(measure, key, "criterion", sort=False) for key in ("design", "errors")]
        table = pd.concat(parts)
        table.loc["mean"] = parts[0].mean()
        print(measure, markdown(table, layout), sep="\n")
    misses = 1 - frame.groupby("criterion")["optimal"].mean()
    print(
        f"miss rate {misses['default']:.3f}:",
        *(f"{misses['default'] / misses[c]:.2f} of {c}'s" for c in ("bic", "rfpe")),
    )


if __name__ == "__main__":
    main()
