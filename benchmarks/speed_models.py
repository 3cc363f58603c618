"""Conditional logits, score matching, and likelihoods that the user writes. Standard errors are included."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import Job
from scipy import optimize, special, stats
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.regression.linear_model import OLS
from statsmodels.tools import add_constant

import wilks

ROWS = {"small": 300, "usual": 10_000, "large": 200_000}


def figures(fit):
    return np.asarray(fit.coef), np.asarray(fit.se)


def peer_figures(model, **options):
    with warnings.catch_warnings(action="ignore"):
        result = model.fit(disp=0, **options)
        return np.asarray(result.params), np.asarray(result.bse)


def within_errors(ours, peer):
    """The peers stop earlier than we do, so a fiftieth of a standard error counts as agreement."""
    return bool((np.abs(ours[0] - peer[0]) < 0.02 * ours[1]).all())


def choice_job(n_rows, sizes, rng):
    group = np.repeat(np.arange(n_rows), rng.integers(*sizes, n_rows))[:n_rows]
    table = pd.DataFrame(rng.standard_normal((n_rows, 5)), columns=list("abcde"))
    utility = table @ np.linspace(-0.5, 0.5, 5) + rng.gumbel(size=n_rows)
    rows = table.assign(set=group, y=(utility == utility.groupby(group).transform("max")).astype(int))
    return Job(
        f"Conditional logit, {n_rows:,} rows in groups of {sizes[0]} to {sizes[1] - 1}",
        lambda: figures(wilks.conditional_logit("y ~ a + b + c + d + e", rows, group="set")),
        {"statsmodels": lambda: peer_figures(ConditionalLogit(rows.y, table, groups=group))},
        10,
        within_errors,
    )


def edge_tests_by_regression(z):
    """No library fits this model. The usual way is a robust regression of each variable on the rest: Wald alone."""
    others = (add_constant(np.delete(z, column, axis=1)) for column in range(z.shape[1]))
    return [OLS(y, x).fit(cov_type="HC0").pvalues for y, x in zip(z.T, others, strict=True)]


def graph_job(n_rows, rng):
    z = rng.standard_normal((n_rows, 50)).cumsum(axis=1)
    return Job(
        f"Gaussian graph, three tests of 1,225 edges, {n_rows:,} rows",
        lambda: wilks.score_matching("gaussian", z).anova(),
        {"statsmodels, Wald alone": partial(edge_tests_by_regression, z)},
    )


class Likelihood(GenericLikelihoodModel):
    def __init__(self, logpdf, data, n_rows):
        super().__init__(np.zeros(n_rows))
        self.loglikeobs = lambda theta: logpdf({"p": theta}, data)


def scipy_fit(logpdf, data, start):
    with np.errstate(all="ignore"):
        result = optimize.minimize(lambda theta: np.nan_to_num(-logpdf({"p": theta}, data).sum(), nan=1e300), start)
    return result.x, np.sqrt(result.hess_inv.diagonal())


def likelihood_job(name, logpdf, data, start, n_rows, jax_logpdf=None):
    model = Likelihood(logpdf, data, n_rows)
    return Job(
        f"mle, {name}, {n_rows:,} rows",
        lambda: figures(wilks.mle(jax_logpdf or logpdf, data, {"p": start}, autodiff=jax_logpdf is not None)),
        {
            "statsmodels": partial(peer_figures, model, start_params=start, method="bfgs"),
            "SciPy, rough errors": partial(scipy_fit, logpdf, data, start),
        },
        agree=within_errors,
    )


def weibull(params, x):
    return stats.weibull_min.logpdf(x, params["p"][0], scale=params["p"][1])


def logistic(xp, params, data):
    eta = data[0] @ params["p"]
    return data[1] * eta - xp.logaddexp(0, eta)


def log_cosh(params, data):
    gaps = data[1] - data[0] @ params["p"]
    return np.logaddexp(gaps, -gaps)


def loss_job(x, rng):
    data, start = (x, x.sum(axis=1) + rng.standard_t(3, len(x))), np.zeros(x.shape[1])
    peer = {"SciPy, no sandwich": partial(scipy_fit, lambda *given: -log_cosh(*given), data, start)}
    name = f"m_estimate, log cosh in 10 parameters, {len(x):,} rows"
    return Job(name, lambda: figures(wilks.m_estimate(log_cosh, data, {"p": start})), peer, agree=within_errors)


def quartic_by_hand(z):
    """No library does score matching, so this is its closed form, with derivatives worked out for this statistic."""
    slopes, bends = np.array([z**0, 2 * z, 3 * z**2, 4 * z**3]), np.array([0 * z, 2 * z**0, 6 * z, 12 * z**2])
    bread = np.linalg.inv(slopes @ slopes.T)
    coef = -bread @ bends.sum(axis=1)
    influence = bread @ (slopes * (coef @ slopes) + bends)
    return coef, np.linalg.norm(influence, axis=1)


def matching_job(z):
    import jax.numpy as jnp

    def statistic(z):
        return jnp.hstack([z, z**2, z**3, z**4])

    name, peer = f"Score matching, a quartic by JAX, {len(z):,} rows", {"NumPy by hand": partial(quartic_by_hand, z)}
    return Job(name, lambda: figures(wilks.score_matching(statistic, z)), peer, agree=within_errors)


def jobs(size):
    import jax.numpy as jnp

    rng, n = np.random.default_rng(1), ROWS[size]
    yield choice_job(n, (2, 3), rng)
    yield choice_job(n, (2, 12), rng)
    yield graph_job(min(n, 20_000), rng)
    yield likelihood_job("Weibull", weibull, 3 * rng.weibull(1.7, n), np.ones(2), n)
    x = rng.standard_normal((n, 10)) + 0.7 * rng.standard_normal((n, 1))
    data = x, (rng.random(n) < special.expit(x @ np.linspace(-0.5, 0.5, 10))).astype(float)
    plain = partial(logistic, np)
    yield likelihood_job("logistic in 10 parameters", plain, data, np.zeros(10), n)
    yield likelihood_job("the same by JAX, once compiled", plain, data, np.zeros(10), n, partial(logistic, jnp))
    yield loss_job(x, rng)
    yield matching_job(rng.standard_normal(n))
