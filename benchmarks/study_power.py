"""How far each power formula is from simulation, on seeded logistic and Poisson designs.

Run: python benchmarks/study_power.py [DESIGNS] [SIMULATIONS]
"""

import sys

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

import wilks

TESTS = ["rao", "wald", "lr"]
POPULATION_ROWS = 10_000


def covariates(rng, n_rows, n_tested, n_nuisance):
    """Correlated columns: normal, skewed or 0/1, and sometimes rarely 1."""
    correlation = rng.uniform(0, 0.5)
    normal = np.sqrt(1 - correlation) * rng.normal(size=(n_tested + n_nuisance, n_rows))
    normal += np.sqrt(correlation) * rng.normal(size=n_rows)
    kinds = (lambda z: z, lambda z: np.exp(z / 2), lambda z: 1.0 * (z > rng.uniform(0, 1.3)))
    return pd.DataFrame({f"x{place}": kinds[rng.integers(3)](column) for place, column in enumerate(normal)})


def scenario(seed):
    """A plan, a hypothesis and an n at which the LR test has a power of 0.5 to 0.9."""
    rng = np.random.default_rng(seed)
    family, is_drawn = ("binomial", "poisson")[seed % 2], seed % 4 >= 2
    n, n_tested = round(10 ** rng.uniform(2, 3)), rng.choice([1, 3])
    table = covariates(rng, POPULATION_ROWS if is_drawn else n, n_tested, rng.integers(1, 5))
    tested, is_tested = list(table.columns[:n_tested]), np.arange(table.shape[1]) < n_tested
    slopes = rng.normal(0, 0.3, table.shape[1]) / table.std().to_numpy()
    slopes[is_tested] /= np.abs(slopes * table.std().to_numpy())[is_tested].max()
    mean, power = rng.uniform(0.1, 0.5) if family == "binomial" else 10 ** rng.uniform(-1, 0.3), rng.uniform(0.5, 0.9)

    def plan(size):
        coef = np.where(is_tested, size * slopes, slopes)
        eta = table.to_numpy() @ coef
        if family == "binomial":
            intercept = brentq(lambda shift: expit(eta + shift).mean() - mean, logit(mean) - 30, logit(mean) + 30)
        else:
            intercept = np.log(mean / np.exp(eta).mean())
        return wilks.plan("~ .", table, [intercept, *coef], family=family)

    size = 0.02
    while plan(size).power(tested, n) < power and size < 3:
        size *= 1.15
    return (family, "drawn" if is_drawn else "fixed"), plan(size), tested, n


def errors(seeds, n_simulations):
    """Each formula less the simulation, in points, for each design and test."""
    lines = []
    for seed in seeds:
        kind, plan, tested, n = scenario(seed)
        truth = plan.table(tested, n, method="simulate", n_simulations=n_simulations, rng=seed).to_frame().loc[n]
        for method in ("auto", "schur"):
            gaps = 100 * (plan.table(tested, n, method=method).to_frame().loc[n, TESTS] - truth[TESTS])
            lines.append((*kind, method, *gaps, 100 * truth["se_lr"]))
    return pd.DataFrame(lines, columns=["family", "covariates", "method", *TESTS, "se"])


def main(n_designs=200, n_simulations=10_000):
    gaps = errors(range(n_designs), n_simulations)
    sizes = gaps.set_index(["family", "covariates", "method"])[TESTS].abs()
    print(f"{n_designs} designs; the simulations' mean standard error is {gaps.se.mean():.2f} points.")
    summary = sizes.groupby("method").agg(["mean", lambda values: values.quantile(0.95), "max"])
    print(summary.rename(columns={"<lambda_0>": "95%"}).round(2), end="\n\n")
    print(sizes.groupby(["method", "family", "covariates"]).mean().round(2), end="\n\n")
    print("Signed means:", gaps.groupby("method")[TESTS].mean().round(2), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
