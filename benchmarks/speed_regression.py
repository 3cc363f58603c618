"""Fits from arrays, standard errors included: every family, and shapes of data that are easy to be slow on."""

from functools import partial

import numpy as np
import peers
from harness import Job
from scipy import sparse, special

import wilks

ROWS = {"small": 1_000, "usual": 500_000, "large": 5_000_000}
FAMILIES = [
    ("gaussian", "identity"),
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("quasibinomial", "logit"),
    ("poisson", "log"),
    ("quasipoisson", "log"),
    ("gamma", "log"),
    ("inverse_gaussian", "log"),
    ("tweedie", "log"),
    ("negative_binomial", "log"),
    ("multinomial", "logit"),
]


def design(n, d, rng):
    """An intercept and correlated columns of unequal scale, with a predictor of unit variance or so."""
    x = rng.standard_normal((n, d))
    x += 0.7 * rng.standard_normal((n, 1))
    slopes = rng.standard_normal(d) / np.sqrt(d)
    x[:, 0] = 0
    eta = x @ slopes
    x *= np.exp(rng.uniform(-2, 2, d))
    x[:, 0] = 1
    return x, eta


def response(family, eta, rng, classes=4):
    mean = np.exp(eta / 2)
    if family == "multinomial":
        return (np.outer(eta, np.linspace(-1, 1, classes)) + rng.gumbel(size=(len(eta), classes))).argmax(axis=1)
    draws = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.random(len(eta)) < special.expit(eta),
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(3, mean / 3),
        "inverse_gaussian": lambda: rng.wald(mean, 5),
        "tweedie": lambda: rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
        "negative_binomial": lambda: rng.poisson(rng.gamma(2, mean / 2)),
    }
    return draws[family.removeprefix("quasi")]().astype(float)


def ours(x, y, family, link):
    fit = wilks.glm_xy(x, y, family=family, link=link, var_power=1.5 if family == "tweedie" else None)
    return fit.coef, fit.se


def within_errors(answer, peer):
    """The peers stop earlier than we do, so a hundredth of a standard error counts as agreement."""
    coef, se = answer
    return bool((np.abs(coef - peer) < 0.01 * se).all())


def fit_job(name, x, y, family="binomial", link="logit", goal=2.0, only=None):
    able = only or peers.able(x, family, link)
    calls = {peer.__name__.replace("_", "-"): partial(peer, x, y, family, link) for peer in able}
    label = f"{name}, {x.shape[0]:,} x {x.shape[1]}"
    return Job(label, partial(ours, x, y, family, link), calls, goal, within_errors)


def headline_jobs(rng):
    for n, d, goal in [(1_000_000, 50, 5), (100_000, 20, 4), (50_000, 400, 4)]:
        x, eta = design(n, d, rng)
        y = response("binomial", eta, rng)
        yield fit_job("Logistic", x, y, goal=goal)
        order = np.argsort(y, kind="stable")
        yield fit_job("Logistic, sorted by outcome", x[order], y[order], goal=goal, only=[peers.scikit_learn])
    x, eta = design(200, 8, rng)
    yield fit_job("Logistic", x, response("binomial", eta, rng), only=[peers.statsmodels])


def jobs(size):
    rng, n = np.random.default_rng(1), ROWS[size]
    if size == "usual":
        yield from headline_jobs(rng)
    x, eta = design(n, 10, rng)
    for family, link in FAMILIES:
        yield fit_job(f"Family {family}, {link} link", x, response(family, eta, rng), family, link)
    y = response("binomial", eta, rng)
    yield fit_job("Logistic, Fortran order", np.asfortranarray(x), y)
    yield fit_job("Logistic, float32", x.astype(np.float32), y)
    yield fit_job("Logistic, rare outcome", x, response("binomial", eta - np.log(n / 30) * 0.7, rng))
    yield fit_job("Logistic, a timestamp column", x + 1e4 * (np.arange(10) == 1), y)
    few = max(n // 10, 1000)
    classes = response("multinomial", eta[:few], rng, 20)
    yield fit_job("Multinomial, 20 classes", x[:few], classes, "multinomial", only=[peers.scikit_learn])
    width = min(n // 50, 300)
    thin = sparse.random_array((n, width - 1), density=5 / width, format="csr", rng=rng)
    y = response("binomial", thin @ rng.normal(0, 0.5, width - 1), rng)
    yield fit_job("Logistic, sparse", sparse.hstack([np.ones((n, 1)), thin], format="csr"), y)
