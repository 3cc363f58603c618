"""Tail probabilities and special functions, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from wilks.numerics.special import divergence, log_poisson_peak
from wilks.numerics.tails import critical_value, log_tail, log_weighted_tail, weighted_critical_value


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(50):
        yield


@pytest.mark.parametrize("df", [1, 2, 7, 300, 5000])
@pytest.mark.parametrize("statistic", [1e-9, 3.0, 250, 1400, 6000, 2e4, 1e9])
def test_chi_square(statistic, df):
    exact = mp.log(mp.gammainc(mp.mpf(df) / 2, mp.mpf(statistic) / 2, regularized=True))
    assert log_tail(statistic, df) == pytest.approx(float(exact), rel=1e-10, abs=1e-14)


@pytest.mark.parametrize(("df", "df_resid"), [(1, 1), (1, 30), (4, 500), (60, 3000)])
@pytest.mark.parametrize("statistic", [0.5, 40, 3000, 1e6, 1e30, 1e200])
def test_f(statistic, df, df_resid):
    exact = mp.betainc(df_resid / 2, df / 2, 0, df_resid / (df_resid + mp.mpf(statistic)), regularized=True)
    assert log_tail(statistic, df, df_resid) == pytest.approx(float(mp.log(exact)), rel=1e-9, abs=1e-14)


@pytest.mark.parametrize("df_resid", [5, np.inf])
@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-6])
def test_critical_value_inverts_the_tail(alpha, df_resid):
    assert log_tail(critical_value(alpha, 3, df_resid), 3, df_resid) == pytest.approx(np.log(alpha), rel=1e-9)


def paired_tail(statistic, weights):
    """With each weight taken twice the sum is of exponentials, and its tail has a closed form."""
    weights = [mp.mpf(weight) for weight in weights]
    return mp.fsum(
        mp.exp(-statistic / (2 * own)) * mp.fprod(own / (own - other) for other in weights if other != own)
        for own in weights
    )


@pytest.mark.parametrize(
    "weights",
    [[1, 0.999], [3, 1e-9], np.geomspace(1, 1e-12, 100), 1 / np.arange(1, 61), np.linspace(0.5, 1, 25)],
    ids=["close", "far apart", "200 geometric", "120 harmonic", "50 even"],
)
@pytest.mark.parametrize("multiple", [0.05, 0.9, 1, 3, 40, 1e4])
def test_weighted_chi_squares(weights, multiple):
    statistic = multiple * 2 * np.sum(weights)
    exact = float(mp.log(paired_tail(statistic, weights)))
    assert log_weighted_tail(statistic, np.repeat(weights, 2)) == pytest.approx(exact, rel=1e-8, abs=1e-10)


def test_weighted_chi_squares_agree_with_compquadform():
    assert np.exp(log_weighted_tail(20, np.array([3, 1.5, 0.7, 0.2]))) == pytest.approx(0.018465723612, rel=1e-9)


@pytest.mark.parametrize("count", [1, 5, 1000])
@pytest.mark.parametrize("statistic", [0.1, 1, 30])
def test_one_weight_beside_many_small_ones(count, statistic):
    weights, law = np.append(1, np.full(count, 1e-4)), stats.chi2(count, scale=1e-4)
    exact = stats.chi2.sf(statistic - law.ppf((np.arange(20_000) + 0.5) / 20_000), 1).mean()
    assert np.exp(log_weighted_tail(statistic, weights)) == pytest.approx(exact, rel=1e-6, abs=0)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_weighted_critical_value(unit):
    assert weighted_critical_value(0.05, np.full(6, unit)) == pytest.approx(
        unit * stats.chi2.isf(0.05, 6), abs=0, rel=1e-9
    )
    point = weighted_critical_value(0.01, unit * np.array([5, 5, 0.1, 0.1, 0]))
    assert float(paired_tail(point / unit, [5, 0.1])) == pytest.approx(0.01, rel=1e-8)


@pytest.mark.parametrize("count", [1, 14, 16, 1e6, 1e15])
def test_poisson_terms_do_not_cancel(count):
    y, mean = mp.mpf(count), count + count**0.5
    assert log_poisson_peak(np.array([count]))[0] == pytest.approx(float(y * mp.log(y) - y - mp.loggamma(y + 1)), 1e-13)
    assert divergence(np.array([count]), np.array([mean]))[0] == pytest.approx(
        float(y * mp.log(y / mean) - y + mean), 1e-7
    )
