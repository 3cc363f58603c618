"""Whole runs of the commands that fit a regression, beside a statsmodels script that reads the same file."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import Job
from speed_formula import counts_table

ROWS = {"small": 200, "usual": 20_000, "large": 200_000}
FORMULA = "y ~ a + b + x"
START = """
import sys, pandas, statsmodels.api as sm, statsmodels.formula.api as smf
table = pandas.read_csv(sys.argv[1])
def fit(formula):
    return smf.glm(formula, table, family=sm.families.Poisson()).fit()
"""
SCRIPTS = {
    "test": f"print(fit({FORMULA!r}).summary())",
    "select": "print(min((fit('y ~ 1' + a + b + x).aic, a, b, x) "
    "for a in ('', '+a') for b in ('', '+b') for x in ('', '+x')))",
    "scan": f"null = fit({FORMULA!r}); "
    "print([null.score_test(table[[name]].to_numpy(float))[1] for name in table.filter(like='z')])",
    "power": f"print(7.85 * len(table) / fit({FORMULA!r}).tvalues['x'] ** 2)",  # Wald's rule for 80% power.
}
OPTIONS = {"select": ["--criterion", "aic"], "power": ["--hypothesis", "x"]}


def run(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def jobs(size):
    n, rng = ROWS[size], np.random.default_rng(0)
    table = counts_table(n, {"a": 3, "b": 5}).assign(**{f"z{at}": rng.integers(3, size=n) for at in range(50)})
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        table.to_csv(path, index=False)
        for name, script in SCRIPTS.items():
            ours = partial(run, "-m", "wilks", name, path, FORMULA, "--family", "poisson", *OPTIONS.get(name, ()))
            peer = {"statsmodels script": partial(run, "-c", START + script, path)}
            yield Job(f"wilks {name}, {n:,} rows of {table.shape[1]} columns", ours, peer)
