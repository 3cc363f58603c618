import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit
from statsmodels.stats.power import TTestIndPower
from support import EXAMPLES
from threadpoolctl import threadpool_limits

import wilks
from wilks.inference.comparison import TESTS

ARMS = {"x": [0, 1]}
ROWS = pd.DataFrame({"x": np.arange(60) % 2, "z": np.random.default_rng(0).normal(size=60), "g": list("uvw") * 20})
CLASSES = {"b~Intercept": 0, "b~x": 0.7, "b~z": 0.3, "c~Intercept": -0.3, "c~x": 1, "c~z": 0}


def logistic(table=ROWS, **options):
    return wilks.plan("y ~ x + z", table, {"Intercept": -1, "x": 0.8, "z": 0.7}, family="binomial", **options)


def test_a_confounded_exposure_needs_about_360_rows():
    rng = np.random.default_rng(0)
    z = rng.normal(size=50_000)
    table = {"z": z, "x": rng.binomial(1, expit(z - 2))}
    plan = wilks.plan("y ~ x + z", table, {"Intercept": -2.5, "x": np.log(3), "z": 1}, family="binomial")
    assert plan.sample_size("x") == pytest.approx(360, rel=0.04)
    assert plan.sample_size("x", method="simulate", n_simulations=4000) == pytest.approx(360, rel=0.05)


@pytest.mark.parametrize("test", TESTS)
def test_a_linear_model_has_the_noncentral_f(test):
    plan = wilks.plan("~ g + z", ROWS, {"g[T.v]": 1, "g[T.w]": -0.5}, dispersion=4)
    nuisance, effect = sm.add_constant(ROWS.z), ROWS.g.map({"u": 0, "v": 1, "w": -0.5})
    n = np.array([6, 60, 240])
    shift = n * sm.OLS(effect, nuisance).fit().ssr / 60 / 4
    np.testing.assert_allclose(plan.noncentrality("g", n), shift)
    expected = stats.ncf.sf(stats.f.isf(0.01, 2, n - 4), 2, n - 4, shift)
    np.testing.assert_allclose(plan.power("g", n, test=test, alpha=0.01), expected, rtol=1e-8)
    simulated = plan.power("g", 60, test=test, alpha=0.01, method="simulate")
    assert abs(simulated - expected[1]) < 3.5 * simulated.se < 0.02


def test_two_arms_need_what_the_t_test_needs():
    plan = wilks.plan("y ~ x", ARMS, {"x": 0.5})
    assert plan.sample_size("x") == np.ceil(2 * TTestIndPower().solve_power(0.5, alpha=0.05, power=0.8)) == 128


def test_lemma_a2_is_the_schur_complement():
    x, coef = sm.add_constant(ROWS[["x", "z"]]).to_numpy(), np.array([-1, 0.8, 0.7])
    information = (x.T * expit(x @ coef) * expit(-x @ coef)) @ x / 60
    cross = information[1:, :1]
    shift = 50 * coef[1:] @ (information[1:, 1:] - cross @ cross.T / information[0, 0]) @ coef[1:]
    labelled = pd.DataFrame(information, *[["c", "x", "z"]] * 2)
    for plan, hypothesis in [
        (logistic(), ["x", "z"]),
        (wilks.Plan.from_information(information, coef), ["x1", "x2"]),
        (wilks.Plan.from_information(labelled, {"z": 0.7, "x": 0.8, "c": -1}), {"x": 0, "z": 0}),
    ]:
        assert plan.noncentrality(hypothesis, 50) == pytest.approx(shift)
        assert plan.power(hypothesis, 50, method="schur") == pytest.approx(
            stats.ncx2.sf(stats.chi2.isf(0.05, 2), 2, shift)
        )


def enumerated(size, intercept, slope):
    """Each test's exact power with two arms of this size."""
    chances = expit(np.array([intercept, intercept + slope]))
    first, second = np.meshgrid(*[np.arange(size + 1)] * 2)
    mass = stats.binom.pmf(first, size, chances[0]) * stats.binom.pmf(second, size, chances[1])
    cells, pooled = np.array([first, second, size - first, size - second]), (first + second) / 2
    expected = np.array([pooled, pooled, size - pooled, size - pooled])
    with np.errstate(all="ignore"):
        statistics = {
            "rao": ((cells - expected) ** 2 / expected).sum(axis=0),
            "wald": np.log(cells[0] * cells[3] / (cells[1] * cells[2])) ** 2 / (1 / cells).sum(axis=0),
            "lr": 2 * np.nansum(cells * np.log(cells / expected), axis=0),
        }
    return {test: mass[statistic > stats.chi2.isf(0.05, 1)].sum() for test, statistic in statistics.items()}


def test_power_agrees_with_enumerating_every_outcome():
    plan = wilks.plan("~ x", ARMS, [-1.5, 1.2], family="binomial")
    simulated = plan.table("x", 120, method="simulate", n_simulations=40_000).to_frame().loc[120]
    for test, exact in enumerated(60, -1.5, 1.2).items():
        assert abs(simulated[test] - exact) < 3.5 * simulated[f"se_{test}"]
        assert plan.power("x", 120, test=test) == pytest.approx(exact, abs=0.012)


@pytest.mark.parametrize(("size", "intercept", "slope"), [(8, -2, 4), (25, -3, 2.5), (300, -5.5, 2)])
def test_the_default_is_right_with_a_handful_of_events(size, intercept, slope):
    plan = wilks.plan("~ x", ARMS, [intercept, slope], family="binomial")
    line = plan.table("x", 2 * size).to_frame().iloc[0]
    for test, exact in enumerated(size, intercept, slope).items():
        assert line[test] == pytest.approx(exact, abs=0.025)
    assert 0 < plan.power("x", 2 * size, test="wald").se < 0.01


def test_many_levels_with_few_events_each_are_simulated():
    levels, coef = {"g": [f"g{level:02}" for level in range(20)]}, [-2] + [1.5] * 5 + [0] * 14
    plan = wilks.plan("~ g", levels, coef, family="binomial")
    simulated = plan.power("g", 420, test="wald", method="simulate", n_simulations=3000, rng=1)
    assert plan.power("g", 420, test="wald") == pytest.approx(simulated, abs=0.03)


def test_an_effect_that_is_certain_needs_two_rows_an_arm():
    plan = wilks.plan("~ x", ARMS, [-30, 60], family="binomial")
    assert plan.sample_size("x", test="rao") == 4  # Rao's statistic is then n.


def test_a_simulated_default_gives_the_least_n_and_a_curve():
    plan = wilks.plan("~ x", ARMS, [-3, 2.5], family="binomial")
    n, sizes = plan.sample_size("x", 0.6, test="wald"), np.arange(10, 101, 2)
    assert plan.power("x", n - 1, test="wald") < 0.6 <= plan.power("x", n, test="wald")
    exact = [enumerated(size // 2, -3, 2.5)["wald"] for size in sizes]
    assert np.abs(plan.power("x", sizes, test="wald") - exact).mean() < 0.012  # The curve smooths a saw's teeth.


@pytest.mark.parametrize(
    ("family", "options", "coef"),
    [
        ("gaussian", {"link": "log"}, [0, 0.25, 0.3]),
        ("binomial", {"link": "probit"}, [-1, 0.5, 0.5]),
        ("binomial", {"link": "log"}, [-2, 0.6, 0.2]),
        ("binomial", {"trials": 4}, [-1, 0.4, 0.5]),
        ("poisson", {"exposure": 2}, [-1, 0.35, 0.4]),
        ("poisson", {"link": "identity"}, [2, 0.5, 0.2]),
        ("gamma", {"dispersion": 0.5}, [2, 0.6, 0.2]),
        ("inverse_gaussian", {"link": "log", "dispersion": 0.5}, [0, 0.3, 0.2]),
        ("negative_binomial", {"shape": 2}, [1, 0.3, 0.3]),
        ("tweedie", {"var_power": 1.5, "dispersion": 2}, [1, 0.4, 0.3]),
        ("tweedie", {"var_power": 2.5, "dispersion": 0.3}, [1, 0.25, 0.3]),
        ("quasipoisson", {"dispersion": 3}, [1, 0.3, 0.3]),
        ("quasibinomial", {"dispersion": 2.3, "trials": 10}, [-1, 0.4, 0.3]),
        ("multinomial", {}, CLASSES),
    ],
)
def test_every_familys_formula_agrees_with_its_simulation(family, options, coef):
    plan = wilks.plan("~ x + z", ROWS, coef, family=family, **options)
    simulated = plan.table("x", 180, method="simulate", n_simulations=2500).to_frame()[list(TESTS)]
    assert 0.3 < simulated.lr.item() < 0.9
    np.testing.assert_allclose(plan.table("x", 180).to_frame()[list(TESTS)], simulated, atol=0.04)


@pytest.mark.parametrize("hypothesis", ["x", "x:z", "x = 2*z", {"Intercept": -0.8, "z": 0.5}])
def test_any_linear_hypothesis_agrees_with_its_simulation(hypothesis):
    plan = wilks.plan("~ x * z", ROWS, [-1, 0.4, 0.7, 0.5], family="binomial")
    simulated = plan.table(hypothesis, 480, method="simulate", n_simulations=3000).to_frame()[list(TESTS)]
    np.testing.assert_allclose(plan.table(hypothesis, 480).to_frame()[list(TESTS)], simulated, atol=0.035)


def test_the_sample_size_is_the_least_that_will_do():
    plan = logistic()
    for test in TESTS:
        n = plan.sample_size("x", 0.9, test=test, alpha=5e-8)
        below, at = plan.power("x", [n - 1, n], test=test, alpha=5e-8)
        assert isinstance(n, int) and below < 0.9 <= at


def test_units_order_shares_and_threads_change_nothing():
    table = ROWS.assign(share=np.arange(60) % 3 + 1)
    repeated = table.loc[table.index.repeat(table.share)][::-1].assign(z=lambda rows: rows.z * 1e-3 + 1e4)
    plan = logistic(table, freq_weights="share")
    other = wilks.plan("~ x + z", repeated, [-1 - 7e6, 0.8, 700], family="binomial")
    pd.testing.assert_frame_equal(plan.table("x", 200).to_frame(), other.table("x", 200).to_frame(), atol=1e-5)
    runs = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            runs.append(plan.power("x", 200, method="simulate", n_simulations=2000))
    assert runs[0] == runs[1] == pytest.approx(plan.power("x", 200), abs=0.04)


def test_a_pilot_is_a_plan_of_its_rows_and_estimates():
    data = ROWS.assign(y=np.random.default_rng(1).gamma(2, np.exp(0.3 * ROWS.x)))
    fit = wilks.glm("y ~ x + z", data, family="gamma", link="log")
    assert fit.plan().noncentrality("x", 60) == pytest.approx(fit.test("x").wald.statistic)
    coef = fit.coef.to_dict() | {"x": 0.2}
    direct = wilks.plan("~ x + z", ROWS, coef, family="gamma", link="log", dispersion=fit.dispersion)
    assert fit.plan({"x": 0.2}).sample_size("x") == direct.sample_size("x")
    clustered = wilks.glm("y ~ x + z", data, cluster=np.arange(60) // 3)
    assert clustered.plan().noncentrality("x", 120) == pytest.approx(2 * clustered.test("x").wald.statistic)


def test_a_zero_effect_has_the_power_alpha_and_no_sample_size():
    plan = wilks.plan("~ x + z", ROWS, [0.3, 0.1, 0.2], family="poisson")
    for hypothesis in ("x = 0.1", "x + z = Intercept"):
        assert plan.power(hypothesis, 500) == pytest.approx(0.05)
        with pytest.raises(wilks.InputError, match="effect is zero"):
            plan.sample_size(hypothesis)


def test_a_large_effect_on_a_rare_event_is_not_taken_for_a_tiny_one():
    common, rare = (wilks.plan("~ x", ARMS, [level, 2], family="binomial") for level in (-12, -24))
    for test in TESTS:
        sizes = [plan.sample_size("x", test=test, alpha=1e-12) for plan in (rare, common)]
        assert sizes[0] == pytest.approx(sizes[1] * np.e**12, rel=1e-3)


def test_tiny_effects_follow_the_lemma():
    for effect in (1e-3, 1e-4, 1e-6):
        plan = wilks.plan("~ x + z", ROWS, [-1, effect, 0.5], family="binomial")
        for test in TESTS:
            assert plan.sample_size("x", test=test) == pytest.approx(plan.sample_size("x", method="schur"), rel=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: logistic().sample_size("x", 1), "unreachable"),
        (lambda: logistic().sample_size("x = 0.8000000001"), "unreachable"),
        (lambda: logistic().sample_size("x", 80), "between 0 and 1"),
        (lambda: logistic().sample_size("x", 0.01), "above alpha"),
        (lambda: logistic().power("x", -5), "n must"),
        (lambda: logistic().power("x", 2), "at least 3"),
        (lambda: logistic().power("x / z = 1", 50), "linear"),
        (lambda: logistic().power("x", 50, method="exact"), "no method"),
        (lambda: logistic(dispersion=2), "no dispersion"),
        (lambda: wilks.plan("~ x", ARMS, {"x": 1}, family="poisson"), "no finite value for: Intercept"),
        (lambda: wilks.plan("~ x", ARMS, {"w": 1}), "no coefficient"),
        (lambda: wilks.plan("~ x", ARMS, [1, 1], family="negative_binomial"), "shape"),
        (lambda: wilks.plan("~ x", ARMS, [0.5, 1], family="binomial", link="identity"), "no valid binomial mean"),
        (lambda: wilks.plan("~ x", {"x": [1, 1]}, [0, 1]).power("x", 50), "aliased"),
        (lambda: wilks.plan("~ x", ARMS, [0, 1]).power("x", 10**8, method="simulate"), "Too many rows"),
        (lambda: wilks.Plan.from_information(np.ones((2, 2)), [1, 1]), "singular"),
        (lambda: wilks.Plan.from_information([[1, 2], [2, 1]], [1, 1]), "positive definite"),
        (lambda: wilks.Plan.from_information(np.eye(2), [1, 1]).power("x0", 9, method="simulate"), "simulated"),
        (lambda: wilks.glm("x ~ I(x + z / 99)", ROWS, family="binomial").plan(), "no finite estimate"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(wilks.InputError, match=message):
        call()


def test_the_command_plans_from_a_pilot_or_from_coefficients(run):
    arguments = ["power", EXAMPLES / "challenger.csv", "damaged ~ temperature", "--family", "binomial"]
    fit = wilks.glm("damaged ~ temperature", EXAMPLES / "challenger.csv", family="binomial")
    (test,) = json.loads(run(*arguments, "--json").out)["tests"]
    assert test["sample_size"]["lr"] == fit.plan().sample_size("temperature")
    given = run(*arguments, "--coef", "Intercept=6, temperature=-1e-1", "--n", "50,100", "--json")
    powers = [line["rao"] for line in json.loads(given.out)["tests"][0]["power"]]
    assert powers == pytest.approx(fit.plan([6, -0.1]).power("temperature", [50, 100], test="rao"))
    assert max(map(len, run(*arguments, "--method", "simulate", "--n", "30").out.splitlines())) <= 80
    for mistake in (["--coef", "temperature"], ["--n", "many"], ["--coef", "temperature=0", "--pilot"]):
        assert run(*arguments, *mistake).status == 2


def test_covariates_drawn_by_chance_lower_the_power():
    table = {"x": np.random.default_rng(0).lognormal(0, 0.7, 5000)}
    plan = wilks.plan("~ x", table, [-1, 0.24], family="poisson")
    simulated = plan.power("x", 100, method="simulate", n_simulations=3000)
    assert plan.power("x", 100, method="schur") > simulated + 0.08
    assert plan.power("x", 100) == pytest.approx(simulated, abs=0.04)


def test_an_overdispersed_pilot_is_flagged():
    data = ROWS.assign(y=5 * np.random.default_rng(0).poisson(2, 60))
    assert "as much as its family allows" in " ".join(wilks.glm("y ~ x", data, family="poisson").plan().notes)
