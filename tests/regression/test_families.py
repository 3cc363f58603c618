"""Every family and link, against statsmodels, SciPy's densities and differences."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from regression_cases import EVERY_LINK, FAMILIES, MEANS, sample, statistics
from scipy import optimize, special, stats

import wilks

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")

LINKS = sm.families.links
PEER_LINKS = {
    "logit": LINKS.Logit,
    "probit": LINKS.Probit,
    "cloglog": LINKS.CLogLog,
    "cauchit": LINKS.Cauchy,
    "log": LINKS.Log,
    "identity": LINKS.Identity,
    "inverse": LINKS.InversePower,
    "sqrt": LINKS.Sqrt,
    "1/mu^2": LINKS.InverseSquared,
}
PEER_FAMILIES = {
    **dict.fromkeys(["binomial", "quasibinomial"], sm.families.Binomial),
    **dict.fromkeys(["poisson", "quasipoisson"], sm.families.Poisson),
    "gaussian": sm.families.Gaussian,
    "gamma": sm.families.Gamma,
    "inverse_gaussian": sm.families.InverseGaussian,
    "tweedie": lambda link, check_link: sm.families.Tweedie(link, 1.5, check_link=check_link),
    "negative_binomial": lambda link, check_link: sm.families.NegativeBinomial(link, 0.4, check_link=check_link),
}
SINGLE_PREDICTOR = [pair for pair in EVERY_LINK if pair[0] != "multinomial"]


def columns(data):
    return np.column_stack([np.ones(len(data)), data.x, data.z])


def peer_model(family, link, data, x, offset):
    law, trials = PEER_FAMILIES[family](PEER_LINKS[link](), check_link=False), data.get("t", 1)
    return sm.GLM((data.y / trials).to_numpy(), x, law, offset=offset, var_weights=(data.w * trials).to_numpy(float))


def converged(model):
    start = np.zeros(model.exog.shape[1])
    start[0] = model.family.link(model.endog.mean())
    return model.fit(start, atol=1e-13, rtol=1e-12, tol_criterion="params", scale="x2")


@pytest.mark.parametrize(("family", "link"), SINGLE_PREDICTOR)
def test_fit_and_three_tests_agree_with_statsmodels(family, link):
    data, options = sample(family, link)
    options |= {"shape": 2.5} if family == "negative_binomial" else {}
    x, offset = columns(data), 1e-4 * data.c.to_numpy()
    fit = wilks.glm("y ~ x + z", data, var_weights="w", offset=offset, **options)
    model = peer_model(family, link, data, x, offset)
    full, null = converged(model), converged(peer_model(family, link, data, x[:, :2], offset))
    dispersion = 1.0 if family in ("binomial", "poisson", "negative_binomial") else full.scale
    covariance, at_null = dispersion * full.normalized_cov_params, np.append(null.params, 0)
    assert_allclose(fit.coef, full.params, rtol=1e-7)
    assert_allclose([fit.deviance, fit.dispersion], [full.deviance, dispersion], rtol=1e-7)
    assert_allclose(fit.cov, covariance, rtol=1e-6)
    score = model.score(at_null, 1.0)
    rao = score @ np.linalg.solve(-model.hessian(at_null, 1.0, observed=False), score) / dispersion
    expected = [rao, full.params[2] ** 2 / covariance[2, 2], (null.deviance - full.deviance) / dispersion]
    assert_allclose(statistics(fit, "z"), expected, rtol=1e-6)
    for kind in ("response", "pearson", "deviance"):
        theirs = model.endog - full.mu if kind == "response" else getattr(full, f"resid_{kind}")
        assert_allclose(fit.residuals(kind), theirs, atol=1e-6)
    reach = np.sqrt(np.vecdot(x @ covariance, x)) * (stats.norm if dispersion == 1 else stats.t(117)).isf(0.05)
    ends = np.sort(MEANS[link]((x @ full.params + offset)[:, None] + np.outer(reach, [-1, 1])))
    assert_allclose(fit.predict(data, level=0.9, offset=offset), np.column_stack([full.mu, ends]), rtol=1e-6)


def differences(function, theta, spacing):
    return np.array([(function(theta + step) - function(theta - step)) / (2 * step.sum()) for step in np.diag(spacing)])


@pytest.mark.parametrize(("family", "link"), EVERY_LINK)
@np.errstate(all="ignore")
def test_derivatives_agree_with_differences(family, link):
    data, options = sample(family, link)
    estimate = wilks.glm("y ~ x + z", data, var_weights="w", information="observed", **options)._estimate
    model, spread = estimate.model, np.sqrt(np.diag(estimate.bread))
    theta = estimate.optimum.theta + spread / 10
    gradient, hessian = (part[0] for part in model.derivatives(theta[None]))
    slopes = differences(lambda point: model.loss(point[None])[0], theta, spread * 1e-4)
    bends = differences(lambda point: model.gradient(point[None])[0], theta, spread * 1e-4)
    assert_allclose(gradient * spread, slopes * spread, atol=1e-6)
    assert_allclose(hessian * np.outer(spread, spread), bends * np.outer(spread, spread), atol=1e-6)
    assert_allclose(estimate.bread, np.linalg.inv(model.derivatives(estimate.optimum.theta[None])[1][0]), rtol=1e-6)


def tweedie_log_density(y, mean, phi):
    """With a power of 1.5: a Poisson number of exponential jumps."""
    rate, scale, jumps = 2 * mean**0.5 / phi, phi * mean**0.5 / 2, np.arange(1, 150)[:, None]
    terms = stats.poisson.logpmf(jumps, rate) + stats.gamma.logpdf(np.where(y > 0, y, 1), jumps, scale=scale)
    return np.where(y > 0, special.logsumexp(terms, axis=0), -rate)


LOG_DENSITIES = {
    "gaussian": lambda y, mean, phi: stats.norm.logpdf(y, mean, phi**0.5),
    "gamma": lambda y, mean, phi: stats.gamma.logpdf(y, 1 / phi, scale=mean * phi),
    "inverse_gaussian": lambda y, mean, phi: stats.invgauss.logpdf(y, mean * phi, scale=1 / phi),
    "tweedie": tweedie_log_density,
}


@pytest.mark.parametrize("family", LOG_DENSITIES)
def test_loglik_is_the_maximum_over_the_dispersion(family):
    data, options = sample(family)
    fit = wilks.glm("y ~ x + z", data, var_weights="w", **options)
    y, mean, weights = data.y.to_numpy(), fit.predict().to_numpy(), data.w.to_numpy()
    best = optimize.minimize_scalar(lambda log: -LOG_DENSITIES[family](y, mean, np.exp(log) / weights).sum(), (-1, 0))
    assert fit.loglik == pytest.approx(-best.fun, rel=1e-9)
    assert_allclose([fit.aic, fit.bic], 2 * best.fun + 4 * np.array([2, np.log(120)]), rtol=1e-9)


@pytest.mark.parametrize("link", ["log", "identity", "sqrt"])
def test_negative_binomial_size_is_estimated_jointly(link):
    data, options = sample("negative_binomial", link)
    fit = wilks.glm("y ~ x + z", data, **options)

    def loss(point):
        size = np.exp(point[3])
        return -stats.nbinom.logpmf(data.y, size, size / (size + MEANS[link](columns(data) @ point[:3]))).sum()

    best = optimize.minimize(loss, [1.5, 0, 0, 1], method="SLSQP", tol=1e-12)
    assert fit.loglik == pytest.approx(-best.fun, rel=1e-9)
    assert_allclose([*fit.coef, np.log(fit.nuisance["shape"])], best.x, atol=1e-4)


def test_negative_binomial_size_runs_to_infinity():
    data, _ = sample("binomial")
    counts, poisson = (wilks.glm("y ~ x", data, family=name, exposure="t") for name in ("negative_binomial", "poisson"))
    assert counts.converged
    assert counts.nuisance == {"shape": np.inf}
    assert any("size is infinite" in note for note in counts.notes)
    assert_allclose(counts.to_frame(), poisson.to_frame(), rtol=1e-7)
    assert_allclose([counts.loglik, *statistics(counts, "x")], [poisson.loglik, *statistics(poisson, "x")], rtol=1e-7)


def test_multinomial_agrees_with_statsmodels():
    data, options = sample("multinomial")
    fit = wilks.glm("y ~ x + z", data, **options)
    codes = data.assign(y=data.y.astype("category").cat.codes)
    full, null = (smf.mnlogit(formula, codes).fit(disp=0, tol=1e-12) for formula in ("y ~ x + z", "y ~ x"))
    assert list(fit.coef.index[2:4]) == ["q~z", "r~Intercept"]
    assert_allclose(fit.to_frame(), np.column_stack([full.params.T.stack(), full.bse.T.stack()]), rtol=1e-7)
    assert_allclose([fit.loglik, fit.aic, fit.bic], [full.llf, full.aic, full.bic])
    assert statistics(fit, "z")[2] == pytest.approx(2 * (full.llf - null.llf))
    assert_allclose(fit.predict(data), full.predict(), rtol=1e-7)


@pytest.mark.parametrize("test", ["rao", "wald", "lr"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("extra", [{}, {"cluster": "c"}])
def test_an_interval_ends_where_its_test_rejects(family, test, extra):
    data, options = sample(family)
    fit = wilks.glm("y ~ x + z", data, **options, **extra)
    name = fit.coef.index[1]
    lower, upper = fit.confint(0.9, test=test, names=name).loc[name]
    assert lower < fit.coef[name] < upper
    for end in (lower, upper):
        assert getattr(fit.test({name: end}, calibration="asymptotic"), test).pvalue == pytest.approx(0.1, rel=1e-5)
