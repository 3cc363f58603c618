import json
import math

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import wilks
from wilks.models import autodiff

POSITIVE = (0, None)
RNG = np.random.default_rng(0)
LIVES, NORMAL = 40 * RNG.weibull(1.7, 200), RNG.normal(size=200)
X = np.column_stack([np.ones(300), RNG.normal(size=(300, 2))])
Y = (RNG.random(300) < special.expit(X @ [0.2, 1, 0.2])).astype(float)
WILD = X @ [1, 2, 0] + RNG.standard_t(2, 300)


def weibull(p, x):
    return stats.weibull_min.logpdf(x, p["shape"], scale=p["scale"])


def normal(p, x):
    return -np.log(p["sd"] * math.sqrt(2 * math.pi)) - ((x - p["mean"]) / p["sd"]) ** 2 / 2


def logistic(p, data, xp=np):
    eta = data[0] @ p["b"]
    return data[1] * eta - xp.logaddexp(0, eta)


def jax_logistic(p, data):
    return logistic(p, data, jnp)


def three(result):
    return [result.rao.statistic, result.wald.statistic, result.lr.statistic]


@pytest.mark.parametrize("start", [(1, 1), (20, 1), (0.01, 1e6), (-1, -1)])
def test_weibull_agrees_with_scipy_from_any_start(start):
    fit = wilks.mle(weibull, LIVES, dict(zip(("shape", "scale"), start, strict=True)))
    shape, _, scale = stats.weibull_min.fit(LIVES, floc=0)
    assert_allclose(fit.coef, [shape, scale], rtol=1e-4)
    exponential = stats.expon.logpdf(LIVES, scale=LIVES.mean()).sum()
    best = weibull({"shape": shape, "scale": scale}, LIVES).sum()
    assert_allclose(fit.test({"shape": 1}).lr.statistic, 2 * (best - exponential), atol=1e-6)


@pytest.mark.parametrize(("shape", "unit"), [(0.1, 1), (3, 1e-10), (3, 1e10), (1e4, 1)])
def test_gamma_has_the_exact_standard_errors(shape, unit):
    x = np.random.default_rng(1).gamma(shape, unit, 400)
    bounds = {"a": POSITIVE, "s": POSITIVE}
    fit = wilks.mle(lambda p, x: stats.gamma.logpdf(x, p["a"], scale=p["s"]), x, {"a": 1, "s": 1}, bounds=bounds)
    a, _, s = stats.gamma.fit(x, floc=0)
    information = 400 * np.array([[special.polygamma(1, a), 1], [1, a]])
    assert_allclose(fit.coef, [a, s], rtol=1e-6)
    assert_allclose(fit.se, np.sqrt(np.linalg.inv(information).diagonal()) * [1, s], rtol=1e-5)


@pytest.mark.parametrize("use_jax", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"robust": "HC1"}, {"cluster": np.arange(300) // 6}, {"freq_weights": np.arange(300) % 3}]
)
def test_a_logistic_likelihood_equals_glm(options, use_jax):
    fit = wilks.mle(jax_logistic if use_jax else logistic, (X, Y), {"b": np.zeros(3)}, autodiff=use_jax, **options)
    glm = wilks.glm_xy(X, Y, family="binomial", names=fit.coef.index, **options)
    assert_allclose(fit.cov, glm.cov, rtol=1e-6, atol=1e-10)
    assert_allclose([*fit.coef, fit.n, fit.bic, fit.tic], [*glm.coef, glm.n, glm.bic, glm.tic], rtol=1e-7)
    for hypothesis in ["b[2]", {"b[0]": 0, "b[1]": 1}, ([[0, 1, -1]], [0.5]), lambda b: b[1] * b[2] - 0.1]:
        assert_allclose(three(fit.test(hypothesis)), three(glm.test(hypothesis)), rtol=1e-6)
    assert_allclose(fit.confint(names="b[1]"), glm.confint(names="b[1]"), rtol=1e-6)
    assert fit.anova().df.to_dict() == {"b": 3}


@pytest.mark.parametrize("use_jax", [False, True])
def test_columns_of_years_and_their_squares(use_jax):
    x = np.vander(2000 + 5 * X[:, 1], 3)
    fit = wilks.mle(jax_logistic if use_jax else logistic, (x, Y), {"b": np.zeros(3)}, autodiff=use_jax)
    glm = wilks.glm_xy(x, Y, family="binomial")
    assert_allclose(fit.se, glm.se, rtol=1e-5)
    assert_allclose(three(fit.test("b[0]")), three(glm.test("x0")), atol=1e-6, rtol=1e-5)


def test_a_regular_likelihood_takes_few_calls():
    calls, x = [], np.column_stack([X, np.random.default_rng(1).normal(size=(300, 7))])
    fit = wilks.mle(lambda p, data: calls.append(p) or logistic(p, data), (x, Y), {"b": np.zeros(10)})
    assert_allclose(fit.se, sm.Logit(Y, x).fit(disp=0, tol=1e-12).bse, rtol=1e-6)
    assert len(calls) < 400


@pytest.mark.parametrize("size", [3e2, 4e3, 1e4, 1e5])
def test_rounding_that_all_rows_share_keeps_the_standard_errors(size):
    def logpdf(p, y):
        a, b = p["b"]
        return (a + size) * (b + 1) - a * b - size * b - size - a - (y - X[:, :2] @ p["b"]) ** 2 / 2

    fit = wilks.mle(logpdf, X[:, 2] + 1, {"b": [0.5, 0.3]})
    assert_allclose(fit.se, np.sqrt(np.linalg.inv(X[:, :2].T @ X[:, :2]).diagonal()), rtol=1e-5)


def test_a_location_far_from_zero():
    fit = wilks.mle(normal, NORMAL + 1e9, {"mean": 0, "sd": 1})
    assert_allclose(fit.se, NORMAL.std() / np.sqrt([200, 400]), rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_hubers_loss_has_the_sandwich_in_any_unit(unit):
    fit = wilks.m_estimate(lambda p, y: unit * special.huber(1.3, y - X @ p["b"]), WILD, {"b": [500] * 3})
    residuals = WILD - X @ fit.coef
    scores, inner = X * residuals.clip(-1.3, 1.3)[:, None], X[np.abs(residuals) < 1.3]
    assert_allclose(scores.sum(axis=0), 0, atol=1e-5)
    influence = scores @ np.linalg.inv(inner.T @ inner)
    assert_allclose(fit.se, np.sqrt((influence**2).sum(axis=0)), rtol=1e-5)
    assert math.isnan(fit.aic)
    assert fit.test({"b[1]": -100}).pvalue < 1e-20


def test_least_squares_agrees_with_statsmodels():
    fit = wilks.m_estimate(lambda p, y: (y - X @ p["b"]) ** 2, WILD, {"b": np.zeros(3)})
    assert_allclose(fit.se, sm.OLS(WILD, X).fit(cov_type="HC0").bse, rtol=1e-7)
    glm = wilks.glm_xy(X, WILD, robust="HC0")
    assert_allclose(three(fit.test("b[2]"))[:2], three(glm.test("x2"))[:2], rtol=1e-6)


def test_the_larger_of_two_distant_clusters_is_found():
    x = np.append(NORMAL[:20], 500 + NORMAL[20:50])
    fit = wilks.mle(lambda p, x: -np.log1p((x - p["at"]) ** 2), x, {"at": 0})
    assert fit.coef["at"] == pytest.approx(500, abs=1)
    assert "several local optima" in fit.notes[0]


def test_the_search_goes_past_a_point_of_inflection():
    x = stats.skewnorm.rvs(3, size=200, random_state=0)
    start = {"skew": 0, "at": x.mean(), "scale": x.std()}  # The gradient is zero here.
    fit = wilks.mle(lambda p, x: stats.skewnorm.logpdf(x, *p.values()), x, start, restarts=2)
    assert_allclose(fit.coef, stats.skewnorm.fit(x, 3), atol=1e-3)


def test_a_redescending_loss_from_a_start_on_its_plateau():
    def tukey(p, y):
        return 1 - (1 - ((y - X @ p["b"]) / 4.685) ** 2).clip(0) ** 3

    near, far = (wilks.m_estimate(tukey, WILD + 30, {"b": start}) for start in ([31, 2, 0], [0, 0, 0]))
    assert_allclose(far.coef, near.coef, atol=1e-6)


@pytest.mark.parametrize("baseline", [False, True])
def test_separation_is_found_as_by_glm(baseline):
    rare = (Y == 1) & (np.arange(300) % 15 == 0)
    x = np.column_stack([X[:, :2], rare != baseline])
    fit, glm = wilks.mle(logistic, (x, Y), {"b": np.zeros(3)}), wilks.glm_xy(x, Y, family="binomial")
    assert_allclose([*fit.coef, *fit.se], [*glm.coef, *glm.se], rtol=1e-6)
    for place in (1, 2):
        assert_allclose(three(fit.test(f"b[{place}]")), three(glm.test(f"x{place}")), rtol=1e-6)
    assert_allclose(fit.confint(names="b[2]"), glm.confint(names="x2"), rtol=1e-6)


def test_a_row_that_is_fitted_exactly_is_no_ridge():
    x, y = np.column_stack([np.ones(15), 30 + (np.arange(15) == 0)]), np.arange(15) % 4 + 2
    fit = wilks.mle(lambda p, y: y * (x @ p["b"]) - np.exp(x @ p["b"]), y, {"b": [0, 0]})
    assert_allclose(fit.se, wilks.glm_xy(x, y, family="poisson").se, rtol=1e-5)


def test_degrees_of_freedom_run_to_infinity_on_light_tails():
    x = np.random.default_rng(3).uniform(-1, 1, 100)
    start = {"df": 5, "mean": 0, "sd": 1}
    fit = wilks.mle(lambda p, x: stats.t.logpdf(x, *p.values()), x, start, bounds={"df": POSITIVE}, restarts=2)
    assert fit.test({"df": fit.confint(names="df").lower["df"]}).pvalue == pytest.approx(0.05, rel=1e-4)
    assert_allclose([*fit.coef, *fit.se], [np.inf, x.mean(), x.std(), np.nan, x.std() / 10, x.std() / 200**0.5], 1e-4)
    assert_allclose(fit.test("mean").lr.statistic, 100 * np.log(np.mean(x**2) / x.var()), atol=1e-6)
    assert "infinite: df (+inf)" in fit.notes[0]


def test_a_profile_does_not_follow_rounding_towards_infinity():
    """SciPy's negative binomial loses all its digits as its size grows, and then seems to fit better than Poisson."""
    y = np.random.default_rng(0).binomial(10, 0.4, 200)
    fit = wilks.mle(lambda p, y: stats.nbinom.logpmf(y, p["k"], p["k"] / (p["k"] + p["m"])), y, {"k": 1, "m": 1})
    poisson = wilks.glm("y ~ 1", {"y": y}, family="poisson")
    assert fit.coef["k"] == np.inf
    assert_allclose(fit.confint(names="m"), np.exp(poisson.confint()), rtol=1e-5)


@pytest.mark.parametrize("use_jax", [False, True])
@pytest.mark.parametrize("sign", ["+", "*"])
def test_unidentified_parameters_are_named_and_the_rest_is_right(sign, use_jax):
    def logpdf(p, x):
        mean = p["a"] + p["b"] if sign == "+" else p["a"] * p["b"]
        return -(jnp if use_jax else np).log(p["sd"]) - ((x - mean) / p["sd"]) ** 2 / 2

    fit = wilks.mle(logpdf, NORMAL + 2, {"a": 1, "b": 3, "sd": 2, "unused": 1}, autodiff=use_jax, restarts=2)
    plain = wilks.mle(normal, NORMAL + 2, {"mean": 0, "sd": 1})
    assert fit.notes == ["Not identified, as the loss is flat in them: a, b, unused."]
    assert_allclose([fit.n_params, fit.se["sd"]], [2, plain.se["sd"]], rtol=1e-6)
    assert_allclose(three(fit.test("sd = 1")), three(plain.test("sd = 1")), rtol=1e-5)
    assert_allclose(three(fit.test(f"a {sign} b = 2.1"))[::2], three(plain.test("mean = 2.1"))[::2], atol=1e-6)


@pytest.mark.parametrize(
    ("logpdf", "data", "reason"),
    [
        (lambda p, x: -np.abs(x - p["t"]), NORMAL[:51], "not smooth in t"),
        (lambda p, x: -np.abs(x - p["t"]), NORMAL[:50], "not smooth in t"),
        (lambda p, x: np.where(x <= p["t"], -np.log(p["t"]), -np.inf), NORMAL, "t lies at the edge"),
        (lambda p, x: normal({"mean": 1, "sd": p["t"]}, x), np.ones(9), "without limit as t"),
    ],
)
def test_what_cannot_be_tested_says_why(logpdf, data, reason):
    fit = wilks.mle(logpdf, data, {"t": 5}, restarts=2)
    assert not fit.converged
    assert reason in fit.notes[0]
    assert math.isnan(fit.test("t = 1").pvalue)
    assert "did not converge" in str(fit)


def test_a_kink_at_zero_is_not_taken_for_infinity():
    fit = wilks.m_estimate(lambda p, x: (x - p["m"]) ** 2 + jnp.abs(p["m"]), NORMAL, {"m": 1}, autodiff=True)
    assert not fit.converged
    assert fit.coef["m"] == pytest.approx(0, abs=1e-3)


def test_errors_outside_the_domain_are_stepped_around():
    fit = wilks.mle(lambda p, x: math.log(p["rate"]) - p["rate"] * x, LIVES, {"rate": -3})
    assert_allclose(fit.coef["rate"], 1 / LIVES.mean())
    with pytest.raises(ValueError, match="broadcast"):
        wilks.mle(lambda p, x: x + p["b"], LIVES, {"b": [0, 0]})


@pytest.mark.parametrize("use_jax", [False, True])
def test_tables_with_missing_values(use_jax):
    table = pd.DataFrame({"y": WILD, "x": X[:, 1], "unused": np.nan, "firm": [f"f{i // 5}" for i in range(300)]})
    table.loc[[4, 9], "x"] = np.nan
    start = {"b": pd.Series([0, 0], ["one", "x"])}
    fit = wilks.m_estimate(
        lambda p, d: (d.y - p["b"][0] - p["b"][1] * d["x"]) ** 2, table, start, cluster="firm", autodiff=use_jax
    )
    assert_allclose(fit.se, wilks.glm("y ~ x", table, cluster="firm").se, rtol=1e-6)
    assert fit.notes == ["Dropped 2 of 300 rows with missing values."]
    assert list(json.loads(fit.to_json())["coef"]) == ["b[one]", "b[x]"]


def test_later_edits_never_give_a_wrong_answer():
    data, shift = NORMAL.copy(), np.zeros(1)
    fit = wilks.mle(lambda p, x: normal(p, x + shift), data, {"mean": 0, "sd": 1})
    before = fit.test("mean").lr.statistic
    data += 1
    assert fit.test("mean").lr.statistic == before
    shift += 1
    with pytest.raises(wilks.InputError, match="no longer gives the same values"):
        fit.test("mean")


def test_jax_compiles_once_for_data_of_one_shape():
    wilks.mle(jax_logistic, (X, Y), {"b": np.zeros(3)}, autodiff=True)
    compiled = autodiff._loss_functions.cache_info().misses
    fit = wilks.mle(jax_logistic, (X, 1 - Y), {"b": np.zeros(3)}, autodiff=True)
    assert autodiff._loss_functions.cache_info().misses == compiled
    assert_allclose(fit.coef, wilks.glm_xy(X, 1 - Y, family="binomial").coef)


def test_fits_to_the_same_data_can_be_compared():
    fit = wilks.mle(normal, WILD, {"mean": 0, "sd": 1})
    assert_allclose(wilks.compare([fit, wilks.glm_xy(X[:, :1], WILD)]).aic, fit.aic)
    with pytest.raises(wilks.InputError):
        wilks.compare([fit, wilks.mle(normal, WILD + 1, {"mean": 0, "sd": 1})])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"logpdf": lambda p, x: weibull(p, x).sum()}, "Do not sum"),
        ({"logpdf": lambda p, x: weibull(p, x) + x[:, None]}, r"shape \(200, 200\)"),
        ({"logpdf": lambda p, x: None}, "array of numbers"),
        ({"logpdf": "weibull"}, "must be a function"),
        ({"data": np.append(LIVES, -1)}, "-inf for row 201"),
        ({"data": []}, "one value for each row"),
        ({"start": [1, 1]}, "start must be a dict"),
        ({"start": {"shape": np.nan}}, "finite number"),
        ({"start": {"shape": np.ones(501)}}, "Too many parameters"),
        ({"bounds": {"shap": POSITIVE}}, "Did you mean 'shape'"),
        ({"bounds": {"shape": (2, 3)}}, "outside its bounds"),
        ({"bounds": {"shape": (3, 0)}}, "must be below"),
        ({"bounds": {"shape": 0}}, "must be a pair"),
        ({"autodiff": True}, "jax.numpy"),
        ({"cluster": [1, 2]}, "one value for each of the 200"),
        ({"freq_weights": -np.ones(200)}, "zero or more"),
        ({"restarts": -1}, "restarts must be"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(wilks.InputError, match=message):
        wilks.mle(**{"logpdf": weibull, "data": LIVES, "start": {"shape": 1, "scale": 1}} | changes)
