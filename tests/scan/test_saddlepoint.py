"""Saddlepoint tails against laws that are known exactly."""

import numpy as np
import pytest
from scipy import stats

import wilks
from wilks.inference.saddlepoint import saddlepoint_log_pvalue


def group_log_pvalue(y, group, *, span=0.0, **options):
    """Of a 0/1 group, given the intercept."""
    estimate = wilks.glm_xy(np.column_stack([np.ones(len(y)), group]), y, **options)._estimate
    null = wilks.glm_xy(np.ones((len(y), 1)), y, **options).coef.iloc[0]
    with np.errstate(all="ignore"):
        return saddlepoint_log_pvalue(
            estimate.model, np.array([null, 0.0]), np.array([0.0, 1.0]), free=np.array([[1.0], [0.0]]), span=span
        )


def exact_two_sided(law, observed):
    support = np.arange(0, 5000)
    return law.pmf(support[np.abs(support - law.mean()) >= abs(observed - law.mean()) - 1e-9]).sum()


@pytest.mark.parametrize(
    ("n", "cases", "carriers", "both"),
    [(1000, 10, 20, 5), (5000, 50, 10, 4), (5000, 50, 10, 9), (2000, 600, 300, 40), (400, 200, 40, 33), (90, 9, 9, 2)],
)
def test_a_table_has_the_hypergeometric_tail(n, cases, carriers, both):
    y, group = np.zeros(n), np.arange(n) < carriers
    y[:both] = y[carriers : carriers + cases - both] = 1
    exact = exact_two_sided(stats.hypergeom(n, cases, carriers), both)
    assert np.exp(group_log_pvalue(y, group, family="binomial", span=1.0)) == pytest.approx(exact, rel=0.06)


def test_counts_have_the_binomial_tail():
    y, group = np.random.default_rng(0).poisson(0.1, 800), np.arange(800) < 10
    y[:3] = 4
    exact = exact_two_sided(stats.binom(y.sum(), 10 / 800), y[group].sum())
    assert np.exp(group_log_pvalue(y, group, family="poisson", span=1.0)) == pytest.approx(exact, rel=0.03)


def test_exponential_responses_have_the_beta_tail():
    y, group = np.random.default_rng(0).exponential(1, 200), np.arange(200) < 3
    y[:3] = 9
    exact = stats.beta(3, 197).sf(27 / y.sum())
    assert np.exp(group_log_pvalue(y, group, family="gamma", link="log")) == pytest.approx(exact, rel=0.03)


def test_a_quasi_family_has_no_saddlepoint():
    assert np.isnan(group_log_pvalue(np.arange(10), np.arange(10) < 3, family="quasipoisson"))
