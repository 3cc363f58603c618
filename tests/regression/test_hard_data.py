"""Separation and its relatives, aliasing, and columns at the limits of floating point."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from regression_cases import FAMILIES, sample, statistics, term_table
from scipy import optimize, special, stats

import wilks


def small_sample(seed, n_classes):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(14), rng.integers(-2, 3, 14), np.arange(14) < 3])
    y = (np.outer(x[:, 1], np.arange(n_classes)) + rng.gumbel(size=(14, n_classes))).argmax(axis=1)
    y[-n_classes:] = np.arange(n_classes)
    return x, y


def unbounded(cone, level=None):
    """Which coefficients can move within the directions that lower no row's likelihood, by linear programmes."""
    equalities = {} if level is None else {"A_eq": level, "b_eq": np.zeros(len(level))}
    return [
        any(
            optimize.linprog(sign * unit, -cone, 0 * cone[:, 0], bounds=(-1, 1), **equalities).fun < -1e-7
            for sign in (1, -1)
        )
        for unit in np.eye(cone.shape[1])
    ]


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", link) for link in ("logit", "probit", "cloglog")]
    + [("poisson", "log"), ("negative_binomial", "log"), ("multinomial", "logit")],
)
def test_infinite_estimates_are_those_that_a_linear_programme_finds(family, link):
    separated = 0
    for seed in range(14):
        x, y = small_sample(seed, 3 if family == "multinomial" else 2)
        if family == "multinomial":
            codes = np.eye(3)[:, 1:]
            expected = unbounded(np.vstack([np.kron(codes[k] - codes, row) for k, row in zip(y, x, strict=True)]))
        else:
            expected = unbounded(x * (2 * y - 1)[:, None]) if family == "binomial" else unbounded(-x[y == 0], x[y > 0])
        fit = wilks.glm_xy(x, y, family=family, link=link)
        assert fit.converged
        assert list(np.isinf(fit.coef)) == list(fit.se.isna()) == expected
        assert any("Separation" in note for note in fit.notes) == any(expected)
        separated += any(expected)
    assert 0 < separated < 14


def test_a_level_of_zeros_leaves_the_other_estimates_as_they_were():
    data, _ = sample("poisson")
    data.loc[data.g == "c", "y"] = 0
    fit, rest = (wilks.glm("y ~ x + g", rows, family="poisson") for rows in (data, data[data.g != "c"]))
    assert fit.coef["g[T.c]"] == -np.inf
    assert_allclose(fit.to_frame()[:3], rest.to_frame(), rtol=1e-8)
    assert_allclose(fit.confint()[:3], rest.confint(), rtol=1e-6)
    assert statistics(fit, "g")[2] == pytest.approx(wilks.glm("y ~ x", data, family="poisson").deviance - rest.deviance)
    assert (fit.predict()[data.g == "c"] == 0).all()


@pytest.mark.parametrize("test", ["lr", "rao"])
def test_a_sandwich_does_not_narrow_the_interval_of_an_infinite_estimate(test):
    data, _ = sample("poisson")
    data.loc[data.g == "c", "y"] = 0
    plain, robust = (wilks.glm("y ~ x + g", data, family="poisson", robust=kind) for kind in (None, "HC3"))
    assert_allclose(robust.confint(test=test, names="g[T.c]"), plain.confint(names="g[T.c]"), rtol=1e-6)


def test_an_exact_fit_says_so():
    assert "exactly" in wilks.glm("y ~ x", {"x": [1, 2, 3, 5], "y": [3, 5, 7, 11]}).notes[-1]


@pytest.mark.parametrize("gap", [1e-1, 1e-6])
def test_profile_interval_under_thin_separation(gap):
    x = np.append(np.linspace(-2, 2, 30), [0.3 - gap, 0.3 + gap])
    signs = np.sign(x - 0.3)
    lower, upper = wilks.glm("y ~ x", {"x": x, "y": signs > 0}, family="binomial").confint().loc["x"]
    least = optimize.minimize_scalar(lambda cut: -2 * special.log_expit(signs * lower * (x - cut)).sum(), (0.2, 0.4))
    assert upper == np.inf
    assert least.fun == pytest.approx(stats.chi2.isf(0.05, 1), rel=1e-5)


def test_one_overlapping_pair_is_no_separation():
    x = np.append(np.linspace(-2, 2, 30), [1e-6, -1e-6])
    fit = wilks.glm("y ~ x", {"x": x, "y": np.append(x[:30] > 0, [False, True])}, family="binomial")
    assert fit.converged
    assert np.isfinite(fit.to_frame()).all(axis=None)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_empty_cell_costs_a_degree_of_freedom(family):
    data, options = sample(family)
    data = data[(data.g != "c") | (data.h != "v")]
    fit, cells = wilks.glm("y ~ g * h", data, **options), wilks.glm("y ~ k", data.assign(k=data.g + data.h), **options)
    predictors = 2 if family == "multinomial" else 1
    assert list(term_table(fit).df) == [2 * predictors, predictors, predictors]
    assert (fit.n_params, fit.coef.isna().sum()) == (5 * predictors, predictors)
    assert_allclose([fit.deviance, fit.aic, fit.dispersion], [cells.deviance, cells.aic, cells.dispersion], rtol=1e-7)
    assert np.isnan(fit.predict({"g": ["c"], "h": ["v"]}).to_numpy()).all()


@pytest.mark.parametrize("shift", [0, 1e7])
def test_rank_and_estimability_with_several_aliased_columns(shift):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        basis = np.column_stack([np.ones(60), rng.integers(-200, 200, (60, 6)), np.eye(5)[np.arange(60) % 5, 1:]])
        mixing = rng.choice([0, -2, 1, 3], (11, 4), p=[0.79, 0.07, 0.07, 0.07])
        shifted = basis + shift * np.eye(11)[1 + seed % 6]
        order, y = np.append(0, 1 + rng.permutation(14)), rng.normal(size=60)
        fit = wilks.glm_xy(np.hstack([shifted, shifted @ mixing])[:, order] * 10.0 ** rng.integers(-6, 6, 15), y)
        assert fit.n_params == 11
        assert fit.deviance == pytest.approx(np.linalg.lstsq(basis, y)[1][0], rel=1e-7)
        for place in np.flatnonzero(np.isin(order, 1 + np.flatnonzero(~mixing[1:].any(axis=1)))):
            assert fit.test({f"x{place}": 0}, calibration="asymptotic").df == 1


def test_nested_factors_after_a_timestamp():
    data, options = sample("poisson", n=600)
    data = data.assign(x=data.x + 1e6, town=data.c.astype(str), county=(data.c // 3).astype(str))
    nested, plain = (wilks.glm(formula, data, **options) for formula in ("y ~ x + county + town", "y ~ x + town"))
    assert list(term_table(nested).df) == [1, 0, 10]
    assert_allclose(statistics(nested, {"x": 0.1}), statistics(plain, {"x": 0.1}), rtol=1e-7)


def nist(name):
    return pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv")


def test_longley_and_filip_reach_the_certified_values():
    longley = wilks.glm("TOTEMP ~ .", nist("longley")).to_frame()
    assert_allclose(longley[:2], [[-3482258.63459582, 890420.383607373], [15.0618722713733, 84.9149257747669]], 1e-9)
    filip = wilks.glm("y ~ " + " + ".join(f"I(x^{power})" for power in range(1, 11)), nist("filip")).to_frame()
    assert_allclose(filip.iloc[[0, 10]], [[-1467.48961423, 298.084530996], [-4.0296252508e-5, 8.9663283737e-6]], 1e-6)


@np.errstate(all="ignore")
def test_negative_binomial_derivatives_hold_where_a_step_has_overshot():
    data, options = sample("negative_binomial")
    model, theta = wilks.glm("y ~ x", data, **options)._estimate.model, np.array([[60, 0, 2.0]])
    step = np.array([0, 0, 1e-5])
    gradient, hessian = model.derivatives(theta)
    assert gradient[0, 2] == pytest.approx((model.loss(theta + step) - model.loss(theta - step))[0] / 2e-5)
    assert_allclose(hessian[:, 2], (model.gradient(theta + step) - model.gradient(theta - step)) / 2e-5, 1e-6, 1e-6)


@pytest.mark.parametrize("mean", [1e4, 1e9])
def test_rao_survives_large_counts_with_an_infinite_size(mean):
    x = np.column_stack([np.ones(30), np.linspace(-1, 1, 30)])
    y = np.rint(mean + 0.5 * mean**0.5 * (np.cos(np.arange(30)) + x[:, 1]))
    counts, poisson = (wilks.glm_xy(x, y, family=name) for name in ("negative_binomial", "poisson"))
    assert_allclose(statistics(counts, "x1"), statistics(poisson, "x1"), rtol=1e-6)


@pytest.mark.parametrize(
    ("x_unit", "y_unit", "message"),
    [(1e200, 1, "too large"), (1e-155, 1, "too small"), (1e-200, 1, "too small"), (1, 1e200, "too extreme")],
)
def test_what_cannot_be_squared_is_refused(x_unit, y_unit, message):
    data, _ = sample("gaussian")
    with pytest.raises(wilks.InputError, match=message):
        wilks.glm("y ~ x", {"x": x_unit * data.x, "y": y_unit * data.y})


def test_the_lowest_of_several_minima_is_found():
    x, y = np.arange(8), np.array([14.91, 2.0, 0.11, 0.7, 0.52, 0.64, 3.31, 0.09])
    fit = wilks.glm("y ~ x", {"x": x, "y": y}, family="inverse_gaussian", link="log")
    grid = ((-30, 30), (-5, 5))
    least = optimize.brute(lambda b: ((y * np.exp(-b[0] - b[1] * x) - 1) ** 2 / y).sum(), grid, Ns=71, full_output=True)
    assert fit.deviance == pytest.approx(least[1], rel=1e-5)


def groups_with_one_low(low, unit=1.0):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.repeat(list("abc"), 12), "x": rng.normal(size=36)})
    y = np.where(table.g == "c", low + 0.3 * abs(low) * rng.normal(size=36), np.exp(1 + 0.3 * table.x))
    return table.assign(y=unit * (y + (table.g != "c") * rng.normal(0, 0.3, 36)))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("low", [0, -0.5])
def test_a_gaussian_group_at_or_below_zero_has_no_finite_log_mean(low, unit):
    table = groups_with_one_low(low)
    fit = wilks.glm("y ~ g + x", groups_with_one_low(low, unit), link="log")

    def least_squares(effect):
        def gaps(theta):
            return table.y - np.exp(theta[0] + theta[1] * table.x + table.g.map({"a": 0, "b": theta[2], "c": effect}))

        return optimize.least_squares(gaps, [1, 0, 0], xtol=1e-14, ftol=1e-14)

    limit, (lower, upper) = least_squares(-np.inf), fit.confint(names="g[T.c]").iloc[0]
    assert fit.coef["g[T.c]"] == lower == -np.inf
    assert np.isnan(fit.test("g").wald.statistic)
    assert_allclose([fit.coef["x"], fit.deviance / unit**2], [limit.x[1], 2 * limit.cost], rtol=1e-6)
    assert_allclose(32 * (least_squares(upper).cost / limit.cost - 1), stats.f.ppf(0.95, 1, 32), rtol=1e-5)


def test_a_small_gaussian_mean_is_still_finite():
    table = groups_with_one_low(0)
    table.loc[table.g == "c", "y"] = np.tile([-0.3, 0.3], 6) + 1e-3
    assert_allclose(np.exp(wilks.glm("y ~ 0 + g", table, link="log").coef["g[c]"]), 1e-3, rtol=1e-6)


@pytest.mark.parametrize(("link", "power"), [("inverse", 1), ("1/mu^2", 2)])
def test_a_level_of_zeros_under_a_power_link(link, power):
    table = {
        "g": np.repeat(list("abc"), 10),
        "y": np.repeat([0, 3, 5], 10) + np.repeat([0, 1, 1], 10) * np.arange(30) % 2,
    }
    assert wilks.glm("y ~ g", table, family="poisson", link=link).coef.tolist() == [np.inf, -np.inf, -np.inf]
    interval = wilks.glm("y ~ 0 + g", table, family="poisson", link=link).confint().iloc[0]
    assert_allclose(interval, [(20 / stats.chi2.ppf(0.95, 1)) ** power, np.inf], rtol=1e-6)


@pytest.mark.parametrize("column", ["timestamp", "aliased", "rare"])
def test_a_large_fit_that_starts_from_a_sample_is_not_misled_by_its_conditioning(column):
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(40_000), rng.normal(size=(40_000, 2))])
    x[:, 2] = np.isin(np.arange(40_000), range(5, 11)) if column == "rare" else x[:, 2]
    y = rng.poisson(np.exp(0.5 + 0.3 * x[:, 1]))
    hard = {"timestamp": x + np.array([0, 0, 1e7]), "aliased": x[:, [0, 1, 2, 2]], "rare": x + x[:, [1]] * [0, 0, 1]}
    fit, plain = wilks.glm_xy(hard[column], y, family="poisson"), sm.Poisson(y, x).fit(disp=0, tol=1e-12)
    assert fit.n_params == 3
    assert_allclose([fit.coef["x2"], fit.se["x2"], fit.loglik], [plain.params[2], plain.bse[2], plain.llf], rtol=1e-6)


def test_a_null_fit_leaves_the_full_fits_valley_for_a_lower_one():
    rng = np.random.default_rng(31)
    x = np.column_stack([np.ones(15), rng.standard_t(2, 15), rng.random(15) < 0.3])
    y = rng.wald(np.exp(x[:, 1].clip(-3, 3) * 0.75 + x[:, 2] - 2), 0.1)
    fit = wilks.glm_xy(x, y, family="inverse_gaussian", link="log")
    grid = [slice(-8, 8, 0.1)] * 2
    least = optimize.brute(lambda theta: ((y / np.exp(x[:, :2] @ theta) - 1) ** 2 / y).sum(), grid, full_output=True)[1]
    assert_allclose(fit.deviance + fit.test("x2").lr.statistic * fit.dispersion, least, rtol=1e-5)
