"""Rows so far out, as a missing-value code leaves them, that their means leave the range of floats."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import wilks


@pytest.mark.parametrize("far", [-1e3, -1e5])
@pytest.mark.parametrize(
    "options",
    [{"family": name} for name in ("binomial", "poisson", "quasipoisson", "negative_binomial")]
    + [{"family": "binomial", "link": link} for link in ("probit", "cloglog")]
    + [{"family": "tweedie", "var_power": power} for power in (1.1, 1.5, 1.9)],
)
def test_a_zero_whose_mean_underflows_changes_nothing(options, far):
    rng = np.random.default_rng(2)
    x = rng.normal(size=60)
    y = rng.poisson(rng.gamma(2, np.exp(x) / 2)).clip(0, 1 if options["family"] == "binomial" else None)
    fit = wilks.glm("y ~ x", {"x": np.append(x, far), "y": np.append(y, 0)}, **options)
    plain = wilks.glm("y ~ x", {"x": x, "y": y}, **options)
    assert_allclose([*fit.coef, fit.deviance], [*plain.coef, plain.deviance], rtol=1e-6)
    assert_allclose(fit.confint(), plain.confint(), rtol=0.02)  # A dispersion has one more degree of freedom.
    assert np.isfinite([*fit.se, *fit.residuals("pearson"), fit.test("x").pvalue]).all()


def test_a_row_that_the_fit_rules_out_leaves_no_dispersion():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=5000), 100)
    y = np.append(rng.random(5000) < special.expit(x[:-1]), 0)
    fit = wilks.glm("y ~ x", {"x": x, "y": y}, family="quasibinomial")
    assert np.isnan([fit.dispersion, *fit.confint().loc["x"]]).all()
    assert "outlier" in fit.notes[-1]


def negative_binomial_loss(y, eta, log_size):
    size, total = np.exp(log_size), np.logaddexp(log_size, eta)
    return size * (total - log_size) + y * (total - eta) - special.gammaln(y + size) + special.gammaln(size)


# The options, responses for a predictor, the outlier's x, and each row's loss up to a constant.
MISFITS = {
    "poisson": ({}, lambda rng, eta: rng.poisson(50 * np.exp(eta)), -999, lambda y, eta, _: np.exp(eta) - y * eta),
    "gamma": (
        {"link": "log"},
        lambda rng, eta: rng.gamma(9, np.exp(eta)),
        999,
        lambda y, eta, _: y * np.exp(-eta) + eta,
    ),
    "negative_binomial": ({}, lambda rng, eta: rng.poisson(rng.gamma(9, 5 * np.exp(eta))), 999, negative_binomial_loss),
    "binomial": (
        {"link": "probit", "trials": 20},
        lambda rng, eta: rng.binomial(20, special.ndtr(eta)),
        -60,
        lambda y, eta, _: -y * special.log_ndtr(eta) - (20 - y) * special.log_ndtr(-eta),
    ),
}


@pytest.mark.parametrize("family", MISFITS)
def test_a_large_sample_outweighs_a_row_that_it_fits_very_badly(family):
    options, draw, far, loss = MISFITS[family]
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(30_000), rng.normal(size=30_000)])
    y = draw(rng, x[:, 1])
    x[7, 1], y[7] = far, 3
    fit = wilks.glm_xy(x, y, family=family, **options)

    def total(theta):
        return loss(y, x @ theta[:2], theta[2]).sum()

    found = np.append(fit.coef, np.log(fit.nuisance.get("shape", 1)))
    best = optimize.minimize(total, found + 0.01, method="Nelder-Mead", options={"xatol": 1e-6, "fatol": 1e-6})
    assert fit.converged
    assert abs(far * fit.coef["x1"]) > (40 if family == "binomial" else 750)
    assert total(found) < best.fun + 1e-6
    assert np.isfinite([fit.loglik, fit.test("x1", calibration="asymptotic").lr.statistic]).all()
