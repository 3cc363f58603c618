"""Fits from a formula and a table: factors, small data and files."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from harness import Job

import wilks

ROWS = {"small": 5_000, "usual": 500_000, "large": 5_000_000}
LEVELS = {"a": 3, "b": 5, "c": 10, "d": 15, "e": 25, "f": 40}


def counts_table(n, levels):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n)})
    predictor = 1 + 0.2 * table.x
    for name, size in levels.items():
        codes = rng.integers(size, size=n)
        table[name] = pd.Categorical.from_codes(codes, [f"{name}{level:04}" for level in range(size)])
        predictor += rng.normal(0, 0.15, size)[codes]
    return table.assign(y=rng.poisson(np.exp(predictor)))


def ours(formula, table):
    fit = wilks.glm(formula, table, family="poisson")
    return fit.coef, fit.se


def with_glum(formula, table):
    model = GeneralizedLinearRegressor(
        family="poisson", alpha=0, formula=formula, drop_first=True, gradient_tol=1e-8, robust=False
    )
    model.fit(table, store_covariance_matrix=True)
    return [model.intercept_, *model.coef_], model.std_errors()


def with_statsmodels(formula, table):
    fit = smf.glm(formula, table, family=sm.families.Poisson()).fit()
    return fit.params, fit.bse


def same_estimates(first, second):
    return np.allclose(np.sort(first[0]), np.sort(second[0]), atol=1e-5)  # Each orders the columns in its own way.


def fit_job(name, formula, table, peers, goal=2.0):
    calls = {peer.__name__.removeprefix("with_"): partial(peer, formula, table) for peer in peers}
    return Job(f"{name}, {len(table):,} rows", partial(ours, formula, table), calls, goal, same_estimates)


def jobs(size):
    n, factors = ROWS[size], "y ~ " + " + ".join(LEVELS)
    table = counts_table(n, LEVELS)
    yield fit_job("Poisson formula, 6 factors with 98 levels", factors, table, [with_glum], goal=3)
    as_text = dict.fromkeys(LEVELS, "str")
    yield fit_job("Poisson formula, 98 levels as text", factors, table.astype(as_text), [with_glum])
    yield fit_job("Poisson formula, interactions", "y ~ b*d + x*c", table, [with_glum])
    wide = counts_table(n, {"g": min(n // 25, 2000)})
    yield fit_job(f"Poisson formula, a factor with {wide.g.nunique():,} levels", "y ~ g + x + z", wide, [with_glum])
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        table.to_csv(path, index=False)
        peers = {"pandas and glum": lambda: with_glum(factors, pd.read_csv(path))}
        yield Job(f"Poisson formula from CSV, {n:,} rows", partial(ours, factors, path), peers, 2, same_estimates)
        if size == "small":
            yield from tiny_jobs(table[:200].astype(as_text), path)


def tiny_jobs(table, path):
    yield fit_job("Poisson formula, 2 factors", "y ~ a + b + x + z", table, [with_glum, with_statsmodels])
    formula = "y ~ a + b + x"
    table.to_csv(path, index=False)
    peers = {"pandas and statsmodels": lambda: with_statsmodels(formula, pd.read_csv(path))}
    yield Job("Poisson formula from CSV, 200 rows", partial(ours, formula, path), peers, 2, same_estimates)
