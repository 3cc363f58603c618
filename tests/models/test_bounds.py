import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import wilks
from wilks.inference.mixture import chi_bar_weights

POSITIVE = (0, None)
NOISE = np.random.default_rng(0).normal(size=(50, 4))
NOISE -= NOISE.mean(axis=0)


def means(shift, precision=None, bounds=POSITIVE, **options):
    """Normal means with a known covariance, for which the three tests coincide."""
    precision = np.eye(len(shift)) if precision is None else np.array(precision)

    def logpdf(p, z):
        return -np.vecdot((z - p["m"]) @ precision, z - p["m"]) / 2

    start = {"m": np.full(len(shift), 0.5 if bounds[0] is not None else -0.5)}
    return wilks.mle(logpdf, NOISE[:, : len(shift)] + shift, start, bounds={"m": bounds}, **options)


def pvalues(result):
    return [result.rao.pvalue, result.wald.pvalue, result.lr.pvalue, result.pvalue]


@pytest.mark.parametrize("sign", [1, -1])
def test_one_bound_gives_the_one_sided_test(sign):
    result = means([0.25 * sign], bounds=POSITIVE[::sign]).test("m")
    assert_allclose(pvalues(result), stats.norm.sf(0.25 * 50**0.5), rtol=1e-6)
    assert result.method == "LR, chi-bar-square"


def test_the_sandwich_is_one_sided_too():
    result, z = means([0.25], robust="HC0").test("m"), NOISE[:, 0] + 0.25
    wald = stats.norm.sf(z.mean() / z.std() * 50**0.5)
    rao = stats.norm.sf(z.sum() / np.linalg.norm(z))
    assert_allclose(pvalues(result), [rao, wald, wald, rao], rtol=1e-6)


def test_an_estimate_on_its_bound():
    fit = means([-0.1, 0.5], bounds=([0, None], None))
    assert_allclose([*fit.coef, *fit.se], [0, 0.5, np.nan, 50**-0.5], rtol=1e-7)
    assert "On a bound, and so without a standard error: m[0]" in fit.notes[0]
    assert pvalues(fit.test("m[0]")) == [1, 1, 1, 1]
    assert_allclose(fit.confint().loc["m[0]"], [0, math.sqrt(0.01 + stats.chi2.isf(0.05, 1) / 50) - 0.1], rtol=1e-6)
    assert math.isnan(fit.test("m[0] = 0.1").wald.statistic)
    assert fit.test("m[0] = -1").method == "impossible null"
    assert "rests on a bound under the null" in fit.test("m[1]").notes[0]


def test_an_interval_stops_at_the_bound():
    assert_allclose(means([0.1]).confint().iloc[0], [0, 0.1 + stats.norm.isf(0.025) / 50**0.5], rtol=1e-6)


@pytest.mark.parametrize("shift", [[0.2, 0.1], [0.4, -0.3]])
def test_two_correlated_bounds(shift):
    result = means(shift, np.linalg.inv([[1, 0.6], [0.6, 1]])).test("m")
    both = 0.25 + math.asin(0.6) / (2 * math.pi)
    expected = stats.chi2.sf(result.lr.statistic, [1, 2]) @ [0.5, both]
    assert_allclose(pvalues(result), expected, rtol=1e-5)


def test_a_bounded_and_a_free_parameter_together():
    result = means([0.2, -0.1], bounds=([0, None], None)).test("m")
    assert_allclose(pvalues(result), stats.chi2.sf(2.5, [1, 2]).mean(), rtol=1e-6)


@pytest.mark.parametrize(("k", "tolerance"), [(3, 1e-4), (4, 0.01)])
def test_weights_are_sums_of_orthant_probabilities(k, tolerance):
    covariance = np.cov(np.random.default_rng(k).normal(size=(k, 7)))

    def orthant(matrix):
        return stats.multivariate_normal.cdf(np.zeros(len(matrix)), cov=matrix, rng=0) if len(matrix) else 1

    expected = np.zeros(k + 1)
    for held in map(np.array, itertools.product([False, True], repeat=k)):
        parts = np.linalg.inv(covariance)[np.ix_(~held, ~held)], covariance[np.ix_(held, held)]
        expected[held.sum()] += math.prod(orthant(np.linalg.inv(part)) for part in parts)
    assert_allclose(chi_bar_weights(covariance), expected, atol=tolerance)


@pytest.mark.parametrize("shift", [[2, 0.2], [0.2, 2]])
def test_an_equation_that_drives_a_parameter_to_its_bound(shift):
    assert_allclose(means(shift).test("m[0] + m[1] = 1").lr.statistic, 50 * (1 + 0.04), rtol=1e-7)


def test_a_standard_deviation_does_not_stick_at_zero():
    """The slope is always zero there. The variance has no such trap, and LR must be the same in both."""
    errors = np.linspace(0.5, 1.5, 50)

    def fitted(power):
        def logpdf(p, y):
            variance = p["t"] ** power + errors**2
            return -(np.log(variance) + (y - p["mean"]) ** 2 / variance) / 2

        return wilks.mle(logpdf, NOISE[:, 0] * np.hypot(errors, 0.6), {"mean": 0, "t": 0}, bounds={"t": POSITIVE})

    variance, deviation = fitted(1), fitted(2)
    assert variance.coef["t"] > 0
    assert_allclose(deviation.test("t").pvalue, variance.test("t").pvalue, rtol=1e-6)
    assert_allclose(deviation.confint(names="t") ** 2, variance.confint(names="t"), rtol=1e-5)


def mixture(p, x):
    return np.log((1 - p["w"]) * np.exp(-(x**2) / 2) + p["w"] * np.exp(-((x - p["at"]) ** 2) / 2))


def test_a_parameter_lost_under_the_null_is_flagged_and_can_be_bootstrapped():
    x = np.append(NOISE[:, 0], 3 + NOISE[:8, 1])
    options = {"bounds": {"w": (0, 1)}, "simulate": lambda p, x, rng: rng.normal(size=len(x)), "restarts": 2}
    fit = wilks.mle(mixture, x, {"w": 0.5, "at": 1}, **options)
    result = fit.test("w")
    assert np.isnan(pvalues(result)).all()
    assert "not identified" in result.notes[0]
    assert fit.test("w", calibration="bootstrap", n_resamples=19).pvalue <= 0.05


def test_resampled_statistics_are_one_sided_on_a_bound():
    fit = means([0.1], simulate=lambda p, z, rng: rng.normal(p["m"], size=z.shape))
    result = fit.test("m", calibration="bootstrap", n_resamples=199)
    assert_allclose(pvalues(result), stats.norm.sf(0.1 * 50**0.5), atol=3 * result.pvalue_se)


def test_the_bootstrap_gives_the_exact_law_of_lr():
    """For an exponential rate, the mean of five rows has a gamma law."""
    x = np.array([0.1, 0.9, 0.3, 0.5, 0.4])
    options = {"simulate": lambda p, x, rng: rng.exponential(1 / p["rate"], len(x))}
    fit = wilks.mle(lambda p, x: np.log(p["rate"]) - p["rate"] * x, x, {"rate": 1}, **options)
    other = -special.lambertw(-x.mean() * np.exp(-x.mean()), -1).real
    exact = stats.gamma.cdf(x.sum(), 5) + stats.gamma.sf(5 * other, 5)
    result = fit.test("rate = 1", calibration="bootstrap", n_resamples=499)
    assert result.method == "bootstrap LR"
    assert result.pvalue == pytest.approx(exact, abs=3 * result.pvalue_se)
    with pytest.raises(wilks.InputError, match="simulator"):
        means([0.2]).test("m", calibration="bootstrap")
