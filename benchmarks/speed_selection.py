"""Comparing fits, searching sub-models and choosing lags. The searches' baseline refits with statsmodels."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Job
from scipy.signal import lfilter
from scipy.special import expit
from scipy.stats import chi2
from statsmodels.tsa.api import VAR
from statsmodels.tsa.ar_model import ar_select_order

import wilks


def logistic_data(n, n_terms, coef):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, n_terms)) + 0.5 * rng.normal(size=(n, 1))])
    return x, rng.binomial(1, expit(x[:, 1 : 1 + len(coef)] @ coef - 0.5))


def bic(x, y, terms):
    return sm.Logit(y, x[:, [0, *terms]]).fit(disp=0).bic


def every_subset(x, y):
    terms = range(1, x.shape[1])
    return min(bic(x, y, subset) for size in range(len(terms) + 1) for subset in combinations(terms, size))


def backward(x, y):
    terms = list(range(1, x.shape[1]))
    best = bic(x, y, terms)
    while terms:
        score, weakest = min((bic(x, y, [other for other in terms if other != term]), term) for term in terms)
        if score >= best:
            break
        best = score
        terms.remove(weakest)
    return best


def select(x, y, search):
    return wilks.glm_xy(x, y, family="binomial").select(search=search).best.bic


def is_close(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-7)


def search_jobs(size):
    n, few = {"small": (300, 6), "usual": (10_000, 8), "large": (100_000, 8)}[size]
    data = logistic_data(n, few, np.full(4, 0.3))
    yield Job(
        f"best subset, {n:,} x {few}",
        lambda: select(*data, "exact"),
        {"statsmodels, every subset": lambda: every_subset(*data)},
        agree=is_close,
    )
    wide = logistic_data(n, 20, np.full(8, 0.3))
    steps = {"statsmodels, backward steps": lambda: backward(*wide)}
    yield Job(f"stepwise, {n:,} x 20", lambda: select(*wide, "stepwise"), steps, agree=is_close)
    # A million refits would take hours, so the exact search stands beside the peer's greedy one.
    if size != "small":
        yield Job(f"best subset, {n:,} x 20", lambda: select(*wide, "exact"), steps, agree=lambda a, b: a <= b + 1e-6)

    def their_table():
        fits = [sm.Logit(wide[1], wide[0][:, :width]).fit(disp=0) for width in (5, 10, 21)]
        lines = [{"loglik": fit.llf, "aic": fit.aic, "bic": fit.bic, "tic": fit.info_criteria("tic")} for fit in fits]
        for line, (small, big) in zip(lines[1:], pairwise(fits), strict=True):
            added = slice(len(small.params), len(big.params))
            line["p_rao"] = small.score_test(exog_extra=wide[0][:, added])[1].item()
            line["p_wald"] = big.wald_test(np.eye(len(big.params))[added], scalar=True).pvalue
            line["p_lr"] = chi2.sf(2 * (big.llf - small.llf), added.stop - added.start)
        return pd.DataFrame(lines).bic

    def our_table():
        fits = [wilks.glm_xy(wide[0][:, :width], wide[1], family="binomial") for width in (5, 10, 21)]
        return wilks.compare(fits, calibration="asymptotic").bic

    yield Job(f"fit and compare 3 models, {n:,} rows", our_table, {"statsmodels": their_table}, agree=is_close)


def lag_jobs(size):
    n, most = {"small": (200, 10), "usual": (10_000, 30), "large": (100_000, 30)}[size]
    series = lfilter([1], [1, -0.5, 0.3], np.random.default_rng(0).normal(size=(n, 5)), axis=0)
    yield Job(
        f"ar_order, {n:,} times, {most} lags",
        lambda: wilks.ar_order(series[:, 0], most).order,
        {"statsmodels": lambda: len(ar_select_order(series[:, 0], most).ar_lags)},
        goal=10,
        agree=is_close,
    )
    yield Job(
        f"ar_order, {n:,} times of 5 series, {most // 2} lags",
        lambda: wilks.ar_order(series, most // 2).order,
        {"statsmodels": lambda: VAR(series).select_order(most // 2).bic},
        goal=10,
        agree=is_close,
    )


def jobs(size):
    yield from search_jobs(size)
    yield from lag_jobs(size)
