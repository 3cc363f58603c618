"""Every way to state a hypothesis: linear, curved, redundant, contradictory, not estimable, or nonsense."""

import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from regression_cases import FAMILIES, sample, statistics
from scipy import optimize, special, stats

import wilks
from wilks import InputError

DATA, _ = sample("poisson")
X = np.column_stack([np.ones(120), DATA.x, DATA.z, DATA.g == "b", DATA.g == "c"])


@pytest.fixture(scope="module")
def fit():
    return wilks.glm("y ~ x + z + g", DATA, family="poisson")


def loss(theta):
    return special.kl_div(DATA.y.to_numpy(), np.exp(X @ theta)).sum()


def rao_at(theta):
    mean = np.exp(X @ theta)
    score = X.T @ (DATA.y - mean)
    return score @ np.linalg.solve((X.T * mean) @ X, score)


@pytest.mark.parametrize(
    "hypothesis",
    [
        ["g[T.b]", "g[T.c]"],
        "g[T.b] = g[T.c] = 0",
        "`g[T.b]` == 0, g[T.b] + g[T.c]",
        {"g[T.b]": 0, "g[T.c]": 0},
        pd.Series({"g[T.c]": 0, "g[T.b]": 0}),
        (np.eye(5)[3:], [0, 0]),
        np.eye(5)[3:],
        pd.DataFrame({"g[T.c]": [1, 1], "g[T.b]": [1, -1]}),
        lambda coef: coef[["g[T.b]", "g[T.c]"]],
        lambda coef: [coef[3], coef[4]],
    ],
)
def test_every_spelling_of_a_term(fit, hypothesis):
    assert_allclose(statistics(fit, hypothesis), statistics(fit, "g"), rtol=1e-7)


def test_naming_every_coefficient_is_the_posters_goodness_of_fit_test(fit):
    null = np.array([1.4, 0.3, 0.1, 0.2, 0])
    gap, hessian = fit.coef.to_numpy() - null, (X.T * fit.predict().to_numpy()) @ X
    expected = [rao_at(null), gap @ hessian @ gap, 2 * (loss(null) - loss(fit.coef))]
    result = fit.test(dict(zip(fit.coef.index, null, strict=True)), calibration="asymptotic")
    assert result.df == 5
    assert_allclose([result.rao.statistic, result.wald.statistic, result.lr.statistic], expected, rtol=1e-8)
    assert result.lr.pvalue == pytest.approx(stats.chi2.sf(expected[2], 5))


@pytest.mark.parametrize(
    ("text", "gap"),
    [
        ("2*x - z = 1e-3", lambda t: 2 * t[1] - t[2] - 1e-3),
        ("x * z = 0.1", lambda t: t[1] * t[2] - 0.1),
        ("x^2 + z^2 = 0.25", lambda t: t[1] ** 2 + t[2] ** 2 - 0.25),
        ("exp(Intercept + x) - exp(Intercept) = 2", lambda t: np.exp(t[0] + t[1]) - np.exp(t[0]) - 2),
    ],
)
def test_equations_against_a_constrained_optimiser(fit, text, gap):
    estimate = fit.coef.to_numpy()
    null = optimize.minimize(loss, estimate, method="SLSQP", constraints={"type": "eq", "fun": gap}, tol=1e-13).x
    slope = optimize.approx_fprime(estimate, gap)
    expected = [rao_at(null), gap(estimate) ** 2 / (slope @ fit.cov @ slope), 2 * (loss(null) - loss(estimate))]
    assert_allclose(statistics(fit, text), expected, rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("robust", [None, "HC0"])
def test_rao_and_lr_do_not_change_when_a_hypothesis_is_rewritten(family, robust):
    data, options = sample(family)
    fit = wilks.glm("y ~ x + z", data, robust=robust, **options)
    a, b = (f"`{name}`" for name in fit.coef.index[1:3])
    # The last two are far from the estimate: across a pole, and where some links leave little room.
    for line, curve in [
        (f"{a} - 2*{b} = 0", f"{a} / {b} = 2"),
        (f"{b} = 0.7", f"exp({b}) = exp(0.7)"),
        (f"{a} = -1.4, {b} = -0.1", f"{a} / {b} = 14, {b} = -0.1"),
    ]:
        assert_allclose(statistics(fit, curve)[::2], statistics(fit, line)[::2], rtol=1e-5)


def test_a_curved_hypothesis_under_separation():
    data = DATA.assign(y=np.where(DATA.g == "c", 0, DATA.y))
    fit = wilks.glm("y ~ x + z + g", data, family="poisson")
    assert_allclose(statistics(fit, "x / z = 2")[::2], statistics(fit, "x = 2*z")[::2], rtol=1e-6)
    assert_allclose(statistics(fit, "exp(g[T.c]) = 0.5"), statistics(fit, {"g[T.c]": np.log(0.5)}), rtol=1e-6)


@pytest.mark.parametrize("hypothesis", ["x = z, 2*x = 2*z", ["x - z", "z = x"], "x / z = 1, x = z"])
def test_redundant_constraints_reduce_df(fit, hypothesis):
    result = fit.test(hypothesis, calibration="asymptotic")
    assert result.df == 1
    assert result.lr.statistic == pytest.approx(statistics(fit, "x = z")[2])
    assert any("repeat" in note for note in result.notes)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x = 0, x = 1", "contradictory"),
        ("x + z = 1, 2*x + 2*z = 3", "contradictory"),
        ("x / z = 1, x / z = 2", "contradictory"),
        ("x^2 = -1", "contradictory"),
        ("1 = 2", "does not depend"),
        ("x > 0", "equality"),
        ("Intercep", "Did you mean 'Intercept'"),
        ({"x": np.nan}, "finite"),
        ((np.eye(3), 0), "a column for each of 5"),
        ((np.eye(5), [1, 2]), "5 rows but 2"),
        ([], "empty"),
        ("__import__('os').getcwd() = x", "no term or coefficient"),
    ],
)
def test_bad_hypotheses_name_the_cause(fit, hypothesis, message):
    with pytest.raises(InputError, match=message):
        fit.test(hypothesis)


def test_only_estimable_functions_of_aliased_columns_are_tested(fit):
    aliased = wilks.glm("y ~ x + z + s + g", DATA.assign(s=DATA.x + DATA.z), family="poisson")
    assert_allclose(statistics(aliased, "x + s = 0.1"), statistics(fit, "x = 0.1"), rtol=1e-8)
    assert_allclose(statistics(aliased, ["x", "z", "s"]), statistics(fit, ["x", "z"]), rtol=1e-8)
    for hypothesis in ("x = 0.1", {"s": 0}, "x * z = 1"):
        with pytest.raises(InputError, match="not estimable"):
            aliased.test(hypothesis)


def test_pvalues_go_on_where_a_float_underflows(fit):
    wald = fit.test({"Intercept": -5}, calibration="asymptotic").wald
    assert wald.pvalue == 0
    assert wald.log10_pvalue * np.log(10) == pytest.approx(np.log(2) + special.log_ndtr(-(wald.statistic**0.5)))


ATOMS = ["x", "z", "`g[T.b]`", "g[T.c]", "Intercept", "0", "1", "2.5", "1e308", "1e-320", "9" * 400]
DEBRIS = [*"+-*/^=,()[]`'\"\\.:~%<!#; \n\0é", "**", "==", "exp(", "lambda", "1j", "g", "_coefficient_9", "True", "..."]


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(ATOMS)
    if rng.random() < 0.25:
        return f"{rng.choice(['exp', 'log', 'sqrt', 'abs', 'logit', '-'])}({expression(rng, depth - 1)})"
    return f"({expression(rng, depth - 1)} {rng.choice('+-*/^')} {expression(rng, depth - 1)})"


def fuzzed(seed):
    rng = random.Random(seed)
    text = ", ".join(f"{expression(rng, 2)} = {expression(rng, 1)}" for _ in range(rng.choice([1, 1, 2])))
    for _ in range(rng.choice([0, 1, 1, 2, 6])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(DEBRIS) + text[at + rng.randrange(4) :]
    return text


@pytest.mark.filterwarnings("error")
def test_any_text_gives_a_result_or_an_input_error(fit):
    results = 0
    for text in [*map(fuzzed, range(250)), "", "(" * 5000, "-" * 5000 + "x", "x+" * 5000 + "z", "x" * 10**6]:
        try:
            results += fit.test(text, calibration="asymptotic").df > 0
        except InputError as error:
            assert len(str(error)) < 600
    assert results > 15
