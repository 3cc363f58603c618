"""A seeded data set for every family and link."""

import numpy as np
import pandas as pd
from scipy import special

MEANS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "cauchit": lambda eta: 0.5 + np.arctan(eta) / np.pi,
    "log": np.exp,
    "identity": lambda eta: eta,
    "inverse": lambda eta: 1 / eta,
    "sqrt": np.square,
    "1/mu^2": lambda eta: eta**-0.5,
}
POSITIVE = ("log", "identity", "sqrt", "inverse", "1/mu^2")
LINKS = {
    "gaussian": ("identity", "log", "inverse", "sqrt"),
    "binomial": ("logit", "probit", "cloglog", "cauchit", "log", "identity"),
    "quasibinomial": ("logit", "probit"),
    "poisson": POSITIVE,
    "quasipoisson": ("log", "sqrt"),
    "gamma": ("inverse", "log", "identity", "sqrt", "1/mu^2"),
    "inverse_gaussian": ("1/mu^2", "inverse", "log", "identity", "sqrt"),
    "tweedie": POSITIVE,
    "negative_binomial": POSITIVE,
    "multinomial": ("logit",),
}
EVERY_LINK = [(family, link) for family, links in LINKS.items() for link in links]
FAMILIES = list(LINKS)
TESTS = ["rao", "wald", "lr"]


def sample(family, link=None, n=120, seed=0):
    """A table with covariates x, z, g and h, a response y, weights w and clusters c; and the options that fit it."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(-1, 1, n), "z": rng.uniform(-1, 1, n), "w": rng.integers(1, 4, n)})
    data["g"], data["h"] = rng.choice(list("abc"), n, p=[0.45, 0.3, 0.25]), rng.choice(list("uv"), n, p=[0.6, 0.4])
    data["c"] = rng.integers(15, size=n)
    effect = (0.3 * data.x + 0.15 * data.z + 0.2 * (data.g == "b")).to_numpy()
    options, mean = {"family": family, "link": link}, 4 * np.exp(effect)
    if family in ("binomial", "quasibinomial"):
        data["t"], options["trials"] = rng.integers(2, 9, n), "t"
        data["y"] = rng.binomial(data.t, 0.1 * mean)
    elif family == "multinomial":
        data["y"] = np.array(list("pqr"))[(np.outer(effect, [0, 2, -2]) + rng.gumbel(size=(n, 3))).argmax(axis=1)]
    elif family == "tweedie":
        data["y"], options["var_power"] = rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2), 1.5
    elif family == "gaussian":
        data["y"] = rng.normal(mean)
    elif family in ("gamma", "inverse_gaussian"):
        data["y"] = rng.gamma(6, mean / 6) if family == "gamma" else rng.wald(mean, 30)
    else:
        data["y"] = rng.poisson(mean if family == "poisson" else rng.gamma(3, mean / 3))
    return data, options


def statistics(fit, hypothesis):
    result = fit.test(hypothesis, calibration="asymptotic")
    return np.array([getattr(result, test).statistic for test in TESTS])


def term_table(fit, kind=2):
    return fit.anova(kind, calibration="asymptotic")[["df", *TESTS]].astype(float)
