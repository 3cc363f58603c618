"""The poster's quantities, from their definitions."""

import json

import numpy as np
import pandas as pd
import pytest
import study_regions
from numpy.testing import assert_allclose
from regression_cases import FAMILIES, TESTS, sample
from scipy import linalg, special

import wilks
from wilks import InputError

DATA, _ = sample("negative_binomial")
X = np.column_stack([np.ones(120), DATA.x, DATA.z])
FIT = wilks.glm("y ~ x + z", DATA, family="poisson")
MEAN = FIT.predict().to_numpy()
HESSIAN, SCORES = (X.T * MEAN) @ X, X * (DATA.y.to_numpy() - MEAN)[:, None]


def test_omega_effective_dimension_and_tic():
    omega = linalg.eigvalsh(SCORES.T @ SCORES, HESSIAN)[::-1]
    assert_allclose(FIT.omega, omega, rtol=1e-8)
    assert_allclose([FIT.effective_dimension, FIT.tic], [omega.sum(), 2 * (omega.sum() - FIT.loglik)], rtol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_omega_is_near_one_in_a_right_model(family):
    data, options = sample(family, n=4000)
    assert_allclose(wilks.glm("y ~ x + g", data, **options).omega, 1, atol=0.2)


@pytest.mark.parametrize("shift", [0, 1e4])
def test_constants_of_a_log_linear_model(shift):
    x = X + np.array([0, shift, 0])
    geometry = wilks.glm_xy(x, DATA.y, family="poisson").geometry
    least = linalg.svdvals(x * np.sqrt(MEAN / 120)[:, None])[-1] ** 2
    critical = np.log(6 / 0.05) + 3 * np.vecdot(X @ np.linalg.inv(HESSIAN / 120), X).max()
    expected = [np.linalg.norm(x, axis=1).max(), 2, least, critical]
    assert_allclose([geometry.R, geometry.nu, geometry.lambda_min, geometry.critical_n], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", None), ("gamma", None), ("gamma", "log"), ("tweedie", None), ("multinomial", None)],
)
@np.errstate(all="ignore")
def test_r_and_nu_bound_the_third_derivative(family, link):
    data, options = sample(family, link)
    fit = wilks.glm("y ~ x + z", data, **options)
    model, theta, (bound, nu) = fit._estimate.model, fit._estimate.optimum.theta, (fit.geometry.R, fit.geometry.nu)
    for step in 1e-6 * np.random.default_rng(0).normal(size=(20, len(theta))):
        here, there = model.derivatives(np.array([theta, theta + step]))[1] / fit.dispersion
        change = np.abs(linalg.eigvalsh(there - here, here)).max()
        assert 0 < change <= bound * np.linalg.norm(step) ** (3 - nu) * (step @ here @ step) ** (nu / 2 - 1)


def test_hessian_error_covers_the_true_error_and_is_not_far_above_it():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 4))
    chance = special.expit(x[:, 0])
    population, y, ratios = (x.T * chance * (1 - chance)) @ x / len(x), rng.random(len(x)) < chance, []
    for rows in rng.integers(len(x), size=(40, 1000)):
        hessian = (x[rows].T * (chance * (1 - chance))[rows]) @ x[rows] / 1000
        error = np.abs(linalg.eigvalsh(hessian, population) - 1).max()
        ratios.append(error / wilks.glm_xy(x[rows], y[rows], family="binomial").geometry.hessian_error)
    assert np.quantile(ratios, 0.95) < 1
    assert np.median(ratios) > 0.25


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_a_loss_outside_the_theory_says_so(link):
    data, options = sample("binomial", link)
    geometry = wilks.glm("y ~ x", data, **options).geometry
    assert np.isnan([geometry.R, geometry.nu, geometry.critical_n]).all()
    assert "outside the theory" in str(geometry)
    assert json.loads(geometry.to_json())["lambda_min"] > 0


def test_the_bound_is_the_dikin_ellipsoid():
    corrected = SCORES / (1 - MEAN * np.vecdot(X @ np.linalg.inv(HESSIAN), X))[:, None]
    omega, t = linalg.eigvalsh(corrected.T @ corrected, HESSIAN), np.log(10)
    exact, poster = FIT.region(level=0.9), FIT.region(level=0.9, test="bound", radius="poster")
    assert_allclose(exact.matrix, HESSIAN, rtol=1e-7)
    draws = np.random.default_rng(0).chisquare(1, (400_000, 3)) @ omega
    assert exact.radius == pytest.approx(np.quantile(draws, 0.9), rel=0.01)
    assert poster.radius == pytest.approx(omega.sum() + 2 * np.sqrt(t * omega @ omega) + 2 * t * omega.max())
    for region in (exact, poster):
        reach = np.sqrt(region.radius / HESSIAN[1, 1]) * np.outer([0, 0.999, 1.001], [0, 1, 0])
        assert list(region.contains(FIT.coef.to_numpy() + reach)) == [True, True, False]


def test_the_bound_for_one_coefficient_is_its_robust_interval():
    robust = wilks.glm("y ~ x + z", DATA, family="poisson", robust="HC3")
    assert_allclose(FIT.region("x").to_frame()[["lower", "upper"]], robust.confint(test="wald", names="x"), rtol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("test", TESTS)
def test_an_outline_is_where_the_test_rejects(family, test):
    data, options = sample(family)
    fit = wilks.glm("y ~ x + z", data, **options)
    region = fit.region(fit.coef.index[[2, 1]], 0.9, test=test)
    outline = region.outline(4)
    for _, point in outline[1:].iterrows():
        assert getattr(fit.test(point, calibration="asymptotic"), test).pvalue == pytest.approx(0.1, rel=1e-4)
    assert region.contains(0.99 * outline + 0.01 * region.centre).all()
    assert not region.contains(1.01 * outline - 0.01 * region.centre).any()
    assert fit.coef in region


def test_under_separation_the_default_region_inverts_the_likelihood_ratio():
    fit = wilks.glm("y ~ x", {"x": np.arange(10) - 4.5, "y": np.arange(10) > 4}, family="binomial")
    region = fit.region()
    assert region.test == "lr"
    assert list(region.contains([[0, 500], [0, 0]])) == [True, False]
    assert fit.geometry.critical_n == np.inf
    with pytest.raises(InputError, match="finite estimates"):
        fit.region(test="bound")


def test_terms_name_their_coefficients_and_aliased_ones_are_left_out():
    fit = wilks.glm("y ~ x + I(2 * x) + g", DATA, family="poisson")
    assert fit.region("g").names == ("g[T.b]", "g[T.c]")
    assert fit.region().radius == pytest.approx(wilks.glm("y ~ x + g", DATA, family="poisson").region().radius)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: FIT.region(["x", "zz"]), "Did you mean 'z'"),
        (lambda: FIT.region(level=95), "between 0 and 1"),
        (lambda: FIT.region(test="lr", radius="poster"), "belongs to"),
        (lambda: FIT.region().contains([1, 2]), "one value for each"),
        (lambda: FIT.region().contains(pd.Series({"x": 0})), "no value for Intercept, z"),
        (lambda: FIT.region().outline(), "two coefficients"),
    ],
)
def test_mistakes_name_the_cause(use, message):
    with pytest.raises(InputError, match=message):
        use()


def test_the_default_region_covers_under_overdispersion(monkeypatch):
    monkeypatch.setattr(study_regions, "POPULATION", 20_000)
    coverage = study_regions.coverage("Poisson, overdispersed", 4, [200], 600).loc[200]
    assert 93 <= coverage["default"] <= 97
    assert coverage["textbook Wald"] < 75
