"""Seeded data for the tests."""

import math

import numpy as np
import pandas as pd

PENALTIES = ["p1", "p2", "p3", 0.5, 6.0, lambda n, p, k: 2 * p * n / (n - p - 1), lambda n, p, k: 5 * math.sqrt(p)]
PENALTIES.append(lambda n, p, k: 2.0 * p + 6 * (p % 3))


def noise(rng, n):
    kind = rng.integers(4)
    errors = [rng.standard_normal(n), rng.standard_t(2, n), rng.standard_cauchy(n), rng.standard_normal(n)][kind]
    errors[: n // 12] += 30 * (kind == 3)
    return errors


def linear(seed, n=80, m=5, rho=0.3, beta=(2.0, 0, -1.5)):
    """x1 ... xm, and y with three gross outliers."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, m))
    for j in range(1, m):
        x[:, j] = rho * x[:, j - 1] + math.sqrt(1 - rho**2) * x[:, j]
    data = pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(m)])
    data["y"] = 1 + x[:, : len(beta)] @ beta + rng.standard_normal(n)
    data.loc[:2, "y"] += [25, -30, 40]
    return data


def mixed(rng, n):
    """Numeric a to e, balanced factors f, g and h, and y with effects of all strengths."""
    shared = rng.standard_normal(n) * rng.choice([0, 1, 2])
    data = pd.DataFrame({name: rng.standard_normal(n) + shared + rng.normal() for name in "abcde"})
    cells = rng.permutation(n)
    data["f"], data["g"], data["h"] = (
        np.array(list("pqr"))[cells % 3],
        np.array(list("uv"))[cells // 3 % 2],
        np.array(list("mn"))[cells // 6 % 2],
    )
    effects = [
        *(data[name] for name in "abcde"),
        data.f == "q",
        data.g == "v",
        data.a * data.b,
        data.a * (data.f == "r"),
    ]
    data["y"] = sum(rng.choice([0, 0, 0.3, 1.5]) * effect for effect in effects) + noise(rng, n)
    return data


def random_terms(rng, most):
    """Any set of terms: margins may be missing."""
    terms = {}
    for _ in range(rng.integers(1, most + 1)):
        members = rng.choice(list("aabbcdeffggh"), rng.choice([1, 1, 1, 2, 2, 3]), replace=False)
        members = list(dict.fromkeys(map(str, members)))
        terms.setdefault(frozenset(members), ":".join(members))
        if rng.random() < 0.4:
            terms.setdefault(frozenset(members[:1]), members[0])
    return list(terms.values())[:most]


def random_problem(seed):
    """Data, terms, whether there is an intercept, and options."""
    rng = np.random.default_rng(seed)
    terms = random_terms(rng, 9)
    options = {
        "penalty": PENALTIES[seed % len(PENALTIES)],
        "scale": ["robust", "robust", "paper", 1.5][rng.integers(4)],
        "force_in": [term for term in terms if ":" not in term and rng.random() < 0.15],
    }
    if rng.random() < 0.3:
        options["max_terms"] = len(options["force_in"]) + int(rng.integers(0, 4))
    elif rng.random() < 0.1:
        options["force_in"] = terms[-1:]
    return mixed(rng, int(rng.integers(90, 150))), terms, bool(rng.random() < 0.75), options


def formula_of(terms, intercept=True):
    return "y ~ " + " + ".join(["1" if intercept else "0", *terms])
