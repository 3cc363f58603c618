"""How often 95% regions cover the best coefficients of a wrong model: python benchmarks/study_regions.py [REPLICATES]

Each population is a large finite table, so its best coefficients are known exactly, and samples are drawn from it with
replacement. They come from statsmodels, which we did not write.
"""

import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

import wilks

POPULATION = 200_000
SIZES = (50, 200, 500, 2000)
PEER_FAMILIES = {
    ("gaussian", None): sm.families.Gaussian(),
    ("binomial", None): sm.families.Binomial(),
    ("binomial", "probit"): sm.families.Binomial(sm.families.links.Probit()),
    ("poisson", None): sm.families.Poisson(),
    ("gamma", "log"): sm.families.Gamma(sm.families.links.Log()),
}


def _zero_inflated(rng, eta, x):
    return rng.poisson(2 * np.exp(eta)) * (rng.random(len(eta)) < 0.5)


# The family and link that are fitted, and the law that the response really has.
TRUTHS = {
    "linear, unequal variances": ("gaussian", None, lambda rng, eta, x: rng.normal(eta, 0.5 + np.abs(x[:, 1]))),
    "linear, omitted square": ("gaussian", None, lambda rng, eta, x: rng.normal(eta + 0.5 * x[:, 1] ** 2)),
    "linear, t(5) errors": ("gaussian", None, lambda rng, eta, x: eta + rng.standard_t(5, len(eta))),
    "logistic, omitted square": ("binomial", None, lambda rng, eta, x: rng.binomial(1, expit(eta - x[:, 1] ** 2))),
    "probit, flipped labels": ("binomial", "probit", lambda rng, eta, x: rng.binomial(1, 0.1 + 0.8 * expit(4 * eta))),
    "Poisson, overdispersed": ("poisson", None, lambda rng, eta, x: rng.poisson(rng.gamma(2, np.exp(eta) / 2))),
    "Poisson, extra zeros": ("poisson", None, _zero_inflated),
    "Gamma, lognormal response": ("gamma", "log", lambda rng, eta, x: rng.lognormal(eta, 0.4 + 0.3 * (x[:, 1] > 0))),
}


def population(truth, width, rng):
    """Correlated normal covariates and one indicator, the responses, and the best coefficients."""
    family, link, respond = TRUTHS[truth]
    x = 0.9 * rng.normal(size=(POPULATION, width)) + 0.4 * rng.normal(size=(POPULATION, 1))
    x[:, 0], x[:, -1] = 1, rng.random(POPULATION) < 0.3
    y = respond(rng, x @ np.append(0.5, np.resize([0.6, -0.6], width - 1) / np.sqrt(width)), x).astype(float)
    return x, y, sm.GLM(y, x, PEER_FAMILIES[family, link]).fit(tol=1e-12).params


def coverage(truth, width, sizes, replicates, seed=0):
    """The percentage of samples that each kind of region covers, by sample size."""
    rng = np.random.default_rng([seed, list(TRUTHS).index(truth), width])
    x, y, best = population(truth, width, rng)
    family, link, _ = TRUTHS[truth]
    lines = {}
    for n in sizes:
        hits = []
        for _ in range(replicates):
            rows = rng.integers(POPULATION, size=n)
            hits.append(covered(wilks.glm_xy(x[rows], y[rows], family=family, link=link), best))
        lines[n] = 100 * pd.DataFrame(hits).mean()
    return pd.DataFrame(lines).T.rename_axis("n")


def covered(fit, best):
    """A sample with no such region, as under separation, counts as a miss."""
    point = dict(zip(fit.coef.index, best, strict=True))
    regions = {
        "default": {},
        "default, two coefficients": {"names": ["x1", "x2"]},
        "closed form": {"radius": "poster"},
        "textbook Wald": {"test": "wald"},
    }
    hits = dict.fromkeys(regions, False)
    for name, options in regions.items():
        with suppress(wilks.InputError):
            hits[name] = fit.region(**options).contains(point)
    return hits


def main(replicates):
    designs = [(truth, width) for truth in TRUTHS for width in (4, 10)]
    table = pd.concat({design: coverage(*design, SIZES, replicates) for design in designs}, names=["truth", "d"])
    print(table.round(1).to_string())
    print(f"\nOver {len(designs)} designs, {replicates:,} samples each:")
    print(table.groupby("n").agg(["min", "max"]).round(1).to_string())
    judged = table.query("n >= 200").filter(like="default").stack()
    print(f"\n{judged.between(93, 97).sum()} of {len(judged)} default regions from n = 200 on cover in 93% to 97%.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
