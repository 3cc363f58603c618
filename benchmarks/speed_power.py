"""Power. No peer has it for a GLM, so the baseline is what users do now: simulate and refit with statsmodels."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Job
from scipy import stats
from scipy.special import expit
from statsmodels.stats.power import FTestAnovaPower

import wilks

COEF = np.array([-2.5, np.log(3), 1])


def population(n_rows):
    rng = np.random.default_rng(0)
    z = rng.normal(size=n_rows)
    return pd.DataFrame({"x": rng.binomial(1, expit(z - 2)), "z": z})


def refitted_power(table, n, n_simulations, family):
    rng, x, rejections = np.random.default_rng(1), sm.add_constant(table).to_numpy(), 0
    model = sm.Logit if family == "binomial" else sm.Poisson
    for _ in range(n_simulations):
        rows = x[rng.integers(len(x), size=n)]
        y = rng.binomial(1, expit(rows @ COEF)) if family == "binomial" else rng.poisson(np.exp(rows @ COEF))
        full, null = (model(y, columns).fit(disp=0).llf for columns in (rows, rows[:, [0, 2]]))
        rejections += 2 * (full - null) > stats.chi2.isf(0.05, 1)
    return rejections / n_simulations


def exemplary_sample_size(table):
    """The plain exemplary-data method, from one statsmodels fit to the true means."""
    x = sm.add_constant(table).to_numpy()
    deviance = sm.GLM(expit(x @ COEF), x[:, [0, 2]], family=sm.families.Binomial()).fit().deviance
    return (stats.norm.isf(0.025) + stats.norm.ppf(0.8)) ** 2 * len(x) / deviance


def jobs(size):
    n_rows, n_simulations = {"small": (1000, 500), "usual": (20_000, 2000), "large": (200_000, 10_000)}[size]
    table = population(n_rows)
    for family, n in (("binomial", 360), ("poisson", 100)):
        yield Job(
            f"simulated power, {family}, {n_simulations:,} studies of {n} rows",
            lambda family=family, n=n: wilks.plan("~ x + z", table, COEF, family=family).power(
                "x", n, method="simulate", n_simulations=n_simulations
            ),
            {"statsmodels": lambda family=family, n=n: refitted_power(table, n, n_simulations, family)},
            agree=lambda ours, theirs: abs(ours - theirs) < 3 / np.sqrt(n_simulations),
        )
    yield Job(
        f"sample size, logistic, table of {n_rows:,} rows",
        lambda: wilks.plan("~ x + z", table, COEF, family="binomial").sample_size("x"),
        {"statsmodels": lambda: exemplary_sample_size(table)},
        agree=lambda ours, theirs: abs(ours / theirs - 1) < 0.1,
    )
    groups = wilks.plan("~ g", {"g": list("abc")}, {"g[T.b]": 0.5})
    yield Job(
        "sample size of a plan, three groups",
        lambda: groups.sample_size("g"),
        {"statsmodels": lambda: FTestAnovaPower().solve_power(np.std([0, 0.5, 0]), alpha=0.05, power=0.8, k_groups=3)},
        agree=lambda ours, theirs: ours == np.ceil(theirs),
    )
