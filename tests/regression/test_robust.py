"""Sandwich covariances and the three robust tests, from their definitions."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from regression_cases import sample, statistics
from scipy import integrate, linalg, stats

import wilks
from wilks.inference.intervals import inverted_intervals

DATA, _ = sample("negative_binomial")
X = np.column_stack([np.ones(120), DATA.x, DATA.g == "b", DATA.g == "c"])


def pieces(mean):
    """The Poisson model's inverse information, and each row's score."""
    return np.linalg.inv((X.T * mean) @ X), X * (DATA.y.to_numpy() - mean)[:, None]


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_linear_model_agrees_with_statsmodels(kind):
    theirs = smf.wls("y ~ x + z", DATA, weights=DATA.w).fit(cov_type=kind)
    assert_allclose(wilks.glm("y ~ x + z", DATA, var_weights="w", robust=kind).cov, theirs.cov_params(), rtol=1e-9)


def test_clustered_linear_model_agrees_with_statsmodels():
    theirs = smf.ols("y ~ x + z", DATA).fit(cov_type="cluster", cov_kwds={"groups": DATA.c})
    assert_allclose(wilks.glm("y ~ x + z", DATA, cluster="c", robust="HC1").cov, theirs.cov_params(), rtol=1e-9)


@pytest.mark.parametrize(("kind", "power"), [("HC2", -0.5), ("HC3", -1)])
def test_cluster_leverage_from_the_hat_matrix(kind, power):
    fit = wilks.glm("y ~ x + g", DATA, family="poisson", cluster="c", robust=kind)
    mean = fit.predict().to_numpy()
    bread, z, residuals = pieces(mean)[0], X * np.sqrt(mean)[:, None], (DATA.y.to_numpy() - mean) / np.sqrt(mean)
    scores = np.array(
        [
            z[rows].T
            @ linalg.fractional_matrix_power(np.eye(len(rows)) - z[rows] @ bread @ z[rows].T, power).real
            @ residuals[rows]
            for rows in DATA.groupby("c").indices.values()
        ]
    )
    assert_allclose(fit.cov, bread @ scores.T @ scores @ bread, rtol=1e-7)


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_a_cluster_for_each_row_is_no_clustering(kind):
    data, options = sample("multinomial")
    rows, clusters = (wilks.glm("y ~ x", data, robust=kind, cluster=c, **options) for c in (None, np.arange(120)))
    assert_allclose(rows.cov, clusters.cov, rtol=1e-8)


@pytest.mark.parametrize("extra", [{"robust": "HC0"}, {"cluster": "c"}], ids=str)
def test_three_robust_tests(extra):
    fit, small = (wilks.glm(formula, DATA, family="poisson", **extra) for formula in ("y ~ x + g", "y ~ x"))
    summing = np.eye(120) if "robust" in extra else np.equal.outer(np.arange(15), DATA.c.to_numpy())
    bread, scores = pieces(small.predict().to_numpy())
    influence = summing @ scores @ bread[:, 2:]
    rao = influence.sum(axis=0) @ np.linalg.solve(influence.T @ influence, influence.sum(axis=0))
    bread, scores = pieces(fit.predict().to_numpy())
    influence = summing @ scores @ bread[:, 2:]
    variance, tested = influence.T @ influence * (1 if "robust" in extra else 15 / 14), fit.coef.to_numpy()[2:]
    lr = small.deviance - fit.deviance
    assert_allclose(statistics(fit, "g"), [rao, tested @ np.linalg.solve(variance, tested), lr], rtol=1e-7)
    # Two weighted chi-squares, in polar coordinates.
    a, b = linalg.eigvalsh(variance, bread[2:, 2:])
    tail = integrate.quad(lambda t: stats.chi2.sf(lr / (a * np.cos(t) ** 2 + b * np.sin(t) ** 2), 2), 0, np.pi)[0]
    assert fit.test("g", calibration="asymptotic").lr.pvalue == pytest.approx(tail / np.pi, rel=1e-7)


@np.errstate(all="ignore")
def test_a_test_without_a_value_gives_no_interval():
    estimate = wilks.glm("y ~ x", DATA, family="poisson")._estimate
    assert np.isnan(inverted_intervals(estimate, np.array([1]), 0.95, lambda comparison: np.nan)).all()
