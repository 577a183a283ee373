"""The benchmarks' data."""

import numpy as np
import pandas as pd


def predictors(rng, n, m, rho):
    """AR(rho) columns, one in each row."""
    x = rng.standard_normal((m, n))
    for j in range(1, m):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    return x


def errors(rng, n):
    """t3, with 5% gross outliers."""
    noise = rng.standard_t(3, n)
    noise[rng.choice(n, n // 20, replace=False)] += 50
    return noise


def standard(rng, n, m, rho=0.5, is_skewed=False):
    """A random fifth of the predictors is active, with coefficients of size 0.5 to 1.5."""
    beta = np.zeros(m)
    beta[rng.choice(m, m // 5, replace=False)] = rng.choice([-1, 1], m // 5) * rng.uniform(0.5, 1.5, m // 5)
    x, names = predictors(rng, n, m, rho), [f"x{j}" for j in range(m)]
    x = np.exp(x) if is_skewed else x
    frame = pd.DataFrame(x.T, columns=names, copy=False).assign(y=1 + beta @ x + errors(rng, n))
    return "y ~ " + " + ".join(names), frame


def interactions(rng, n=2000):
    """Eight numeric variables and four factors with all 66 pairwise interactions; a fifth of the terms is active."""
    frame = pd.DataFrame(predictors(rng, n, 8, 0.5).T).add_prefix("x")
    for j, levels in enumerate((3, 4, 4, 5)):
        frame[f"f{j}"] = rng.choice(list("abcde")[:levels], n)
    effects = [frame[name] if name[0] == "x" else frame[name] == "b" for name in frame]
    effects += [effects[i] * 1.0 * effects[j] for i in range(12) for j in range(i)]
    active = rng.choice(len(effects), len(effects) // 5, replace=False)
    return "y ~ .^2", frame.assign(y=sum(rng.uniform(0.5, 1.5) * effects[j] for j in active) + errors(rng, n))


def diabetes(marginality):
    """scikit-learn's diabetes data with all 64 quadratic terms, as interactions or as free columns."""
    from sklearn.datasets import load_diabetes

    frame = load_diabetes(as_frame=True).frame
    names = list(frame.columns[:-1])
    squares = [f"I({name}^2)" for name in names if name != "sex"]
    products = [f"{a}:{b}" if marginality else f"I({a}*{b})" for i, a in enumerate(names) for b in names[:i]]
    return "target ~ " + " + ".join(names + squares + products), frame
