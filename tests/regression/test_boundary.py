"""Maxima on the edge of a link's domain, against SciPy's constrained optimiser."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import wilks

X = np.column_stack([np.ones(12), np.arange(12) // 2])
COUNTS = np.array([0, 0, 0, 0, 0, 1, 2, 3, 5, 9, 8, 14.0])
SUCCESSES = np.array([1, 0, 2, 1, 3, 2, 5, 4, 5, 5, 5, 5]) / 5
EXPLODING = np.array([0.5, 0.6, 0.9, 1.1, 3, 4, 30, 50, 400, 300, 900, 2000])
FLAT_THEN_STEEP = np.array([-1, -2, -1, -1.5, -1, -0.5, 0.1, -0.2, 3, 4, 12, 14])


def binomial_loss(mean):
    return 5 * (special.rel_entr(SUCCESSES, mean) + special.rel_entr(1 - SUCCESSES, 1 - mean))


# The options, the response, half the deviance as a function of the predictor, and the predictor's range.
CASES = {
    "poisson identity": ({}, COUNTS, lambda eta: special.kl_div(COUNTS, eta), (0, np.inf)),
    "poisson sqrt": ({}, COUNTS, lambda eta: special.kl_div(COUNTS, eta**2), (0, np.inf)),
    "binomial log": ({"trials": 5 * X[:, 0]}, 5 * SUCCESSES, lambda eta: binomial_loss(np.exp(eta)), (-np.inf, 0)),
    "binomial identity": ({"trials": 5 * X[:, 0]}, 5 * SUCCESSES, binomial_loss, (0, 1)),
    "inverse_gaussian inverse": ({}, EXPLODING, lambda eta: (EXPLODING * eta - 1) ** 2 / (2 * EXPLODING), (0, np.inf)),
    "gaussian sqrt": ({}, FLAT_THEN_STEEP, lambda eta: (FLAT_THEN_STEEP - eta**2) ** 2 / 2, (0, np.inf)),
}


def least_deviance(loss, ends, slope=None):
    """The predictor is a line, so its two ends are parameters with plain bounds."""
    low, high = max(ends[0], -9) + 1e-12, min(ends[1], 30) - 1e-12

    def deviance(first, last):
        return 2 * loss(first + (last - first) * X[:, 1] / 5).sum()

    def least(function, low, high):
        return optimize.minimize_scalar(function, bounds=(low, high), options={"xatol": 1e-11}).fun

    if slope is None:
        return least(lambda last: least(lambda first: deviance(first, last), low, high), low, high)
    return least(
        lambda first: deviance(first, first + 5 * slope), max(low, low - 5 * slope), min(high, high - 5 * slope)
    )


@pytest.mark.parametrize("case", CASES)
def test_boundary_maximum_with_its_test_and_interval(case):
    (family, link), (options, y, loss, ends) = case.split(), CASES[case]
    fit = wilks.glm_xy(X, y, family=family, link=link, **options)
    assert fit.converged
    assert any("boundary" in note for note in fit.notes)
    assert fit.se.isna().all()
    assert fit.deviance == pytest.approx(least_deviance(loss, ends), rel=1e-5)
    lr = fit.test("x1", calibration="asymptotic").lr.statistic
    assert lr == pytest.approx((least_deviance(loss, ends, 0.0) - fit.deviance) / fit.dispersion, rel=1e-5)
    critical = stats.chi2.isf(0.05, 1) if fit.dispersion == 1 else stats.f.isf(0.05, 1, 10)
    for end in fit.confint(names="x1").loc["x1"]:
        assert (least_deviance(loss, ends, end) - fit.deviance) / fit.dispersion == pytest.approx(critical, rel=1e-4)


def test_a_null_outside_the_domain_is_rejected():
    fit = wilks.glm_xy(X, COUNTS, family="poisson", link="identity")
    result = fit.test({"x0": -1}, calibration="asymptotic")
    assert (result.lr.statistic, result.lr.pvalue) == (np.inf, 0)
    assert fit.confint(names="x0").loc["x0", "lower"] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    ("family", "link", "y"), [("poisson", "identity", COUNTS), ("binomial", "log", np.arange(12) % 5 < 2)]
)
def test_a_null_on_the_edge_is_possible_only_if_the_data_are_there_too(family, link, y):
    fit = wilks.glm_xy(X, y, family=family, link=link)
    edge = wilks.glm_xy(X[2:, 1:], y[2:], family=family, link=link)
    result = fit.test("x0", calibration="asymptotic")
    assert result.lr.statistic == pytest.approx(edge.deviance - fit.deviance, abs=1e-6)
    off_the_edge = wilks.glm_xy(X, np.append(1 - y[0], y[1:]), family=family, link=link)
    assert off_the_edge.test("x0", calibration="asymptotic").lr.statistic == np.inf


def test_walking_to_a_null_keeps_the_negative_binomial_size_valid():
    x = np.array([[1, 0, 1], [1, 1, 3], [1, 1, 0], [1, 2, 1], [1, 3, 0], [1, 2, 4], [1, 0, 0], [1, 3, 2.0]])
    y = np.array([0, 0, 2, 3, 5, 1, 1, 4])
    counts, poisson = (wilks.glm_xy(x, y, family=name, link="identity") for name in ("negative_binomial", "poisson"))
    null = {"x2": -1.0}
    lr, poisson_lr = (fit.test(null, calibration="asymptotic").lr.statistic for fit in (counts, poisson))
    assert lr == pytest.approx(poisson_lr, rel=1e-6)


def test_an_interval_does_not_end_where_floating_point_does():
    data = pd.DataFrame({"x": [3, 0, 1, 2, 3, 1], "y": [0, 0, 1, 0, 0, 0], "w": [2, 3, 2, 1, 4, 1]})
    fit = wilks.glm("y ~ x", data, family="negative_binomial", freq_weights="w")
    assert fit.test({"x": -20}, calibration="asymptotic").rao.pvalue > 0.5
    assert fit.confint(test="rao", names="x").loc["x", "lower"] == -np.inf


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_start_from_a_subsample_may_leave_the_domain(unit):
    rng = np.random.default_rng(3)
    x = np.column_stack([np.ones(30_000), rng.standard_t(3, size=(30_000, 3))])
    y = np.exp(0.3 * x[:, 1].clip(-9, 9) - 7) * rng.exponential(size=30_000)
    fit = wilks.glm_xy(x * [1, unit, 1 / unit, 1], y, family="inverse_gaussian")
    mean = fit.predict().to_numpy()
    assert fit.converged
    np.testing.assert_allclose(x.T @ (y - mean) / (np.abs(x.T) @ y), 0, atol=1e-8)


def test_a_lone_zero_whose_best_predictor_is_exactly_the_edge():
    rng, group = np.random.default_rng(14), np.repeat(list("abc"), [1, 15, 15])
    table = pd.DataFrame({"g": group, "y": rng.poisson(rng.gamma(2, 4, 31)) * (group != "a"), "x": rng.normal(size=31)})
    fit, rest = (wilks.glm("y ~ g + x", rows, family="negative_binomial", link="sqrt") for rows in (table, table[1:]))
    assert fit.loglik == pytest.approx(rest.loglik, abs=1e-6)
