"""The peers' fits on arrays whose first column is the intercept. Each gives the coefficients."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
import rustystats as rs
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor, TweedieDistribution
from scipy import sparse
from sklearn import linear_model

POWERS = {"poisson": 1, "quasipoisson": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}
_SM_LINKS = {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog", "log": "Log", "identity": "Identity"}
_SM_DISCRETE = {
    ("binomial", "logit"): sm.Logit,
    ("binomial", "probit"): sm.Probit,
    ("poisson", "log"): sm.Poisson,
    ("negative_binomial", "log"): sm.NegativeBinomial,
    ("multinomial", "logit"): sm.MNLogit,
}


def scikit_learn(x, y, family, link):
    """It gives no standard errors, so it does less than the others."""
    options = {"solver": "newton-cholesky", "tol": 1e-8, "fit_intercept": False}
    if family == "gaussian":
        return linear_model.Ridge(0, solver="cholesky", fit_intercept=False).fit(x, y).coef_
    if link == "log":
        return linear_model.TweedieRegressor(power=POWERS[family], alpha=0, link="log", **options).fit(x, y).coef_
    coef = linear_model.LogisticRegression(C=np.inf, **options).fit(x, y).coef_
    return coef[0] if len(coef) == 1 else (coef[1:] - coef[0]).ravel()


def glum(x, y, family, link):
    law = TweedieDistribution(POWERS[family]) if family in POWERS else family.removeprefix("quasi")
    model = GeneralizedLinearRegressor(family=law, link=link, alpha=0, gradient_tol=1e-8, robust=False)
    model.fit(x[:, 1:], y, store_covariance_matrix=True)
    return np.append(model.intercept_, model.coef_)


def rustystats(x, y, family, link):
    """Its public interface takes a polars table, which is made once and outside the timing."""
    table = _polars_table(Identical(x), Identical(y))
    terms = {name: {"type": "linear"} for name in table.columns[:-1]}
    if family == "multinomial":
        return np.ravel(rs.multinomial_dict("y", table, terms=terms).fit().params)
    options = {"family": "negbinomial", "theta": "estimate"} if family == "negative_binomial" else {"family": family}
    fit = rs.glm_dict("y", terms, table, link=link, **options).fit()
    assert len(fit.bse())
    return fit.params


class Identical(NamedTuple):
    """An array as a cache key."""

    array: np.ndarray

    def __hash__(self):
        return id(self.array)

    def __eq__(self, other):
        return self.array is other.array


@lru_cache(maxsize=1)
def _polars_table(x, y):
    return pl.DataFrame(x.array[:, 1:]).with_columns(y=y.array)


def statsmodels_model(x, y, family, link, **options):
    """The quickest of its classes for the job."""
    if family == "gaussian":
        return sm.OLS(y, x).fit(**options)
    if (family, link) in _SM_DISCRETE:
        return _SM_DISCRETE[family, link](y, x).fit(disp=0, method="newton", **options)
    function = getattr(sm.families.links, _SM_LINKS[link])()
    law = sm.families.Tweedie(function, POWERS[family]) if family in POWERS else sm.families.Binomial(function)
    return sm.GLM(y, x, law).fit(**options)


def statsmodels(x, y, family, link):
    fit = statsmodels_model(x, y, family, link)
    assert fit.bse.size
    return fit.params[:-1] if family == "negative_binomial" else fit.params.T.ravel()


def able(x, family, link):
    """The peers that can do a job. Those that are always far behind on the largest inputs are left out there."""
    plain = link in ("logit", "log", "identity") and family != "negative_binomial"
    rusty_can = family != "inverse_gaussian" and (plain or family == "negative_binomial")
    is_dense = not sparse.issparse(x)
    huge = x.shape[0] * x.shape[1] > (2e7 if family == "multinomial" else 6e7)
    return [
        *[scikit_learn] * plain,
        *[glum]
        * (family not in ("multinomial", "negative_binomial") and link != "probit" and x.dtype == float and not huge),
        *[rustystats] * (rusty_can and is_dense and not huge),
        *[statsmodels] * (is_dense and not (plain and x.shape[0] * x.shape[1] > 1e7)),
    ]
