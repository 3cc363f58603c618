"""The p-value to report, against exact answers and on the cases that the rule is meant for."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from threadpoolctl import threadpool_limits

import wilks


def logistic(n, d, seed, intercept=0.0, effect=0.0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, d - 1))])
    return x, rng.random(n) < special.expit(intercept + 0.5 * x[:, 1] + effect * x[:, -1])


def overdispersed(n=300):
    rng = np.random.default_rng(1)
    return pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "y": rng.negative_binomial(1, 0.2, n)})


def test_two_equal_groups_get_the_t_test():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=12), rng.normal(1, size=12)
    result = wilks.glm("y ~ g", {"y": np.r_[first, second], "g": np.repeat(["a", "b"], 12)}).test("g")
    assert (result.method, result.pvalue_se, result.lr.trust) == ("exact F", None, "yes")
    assert result.pvalue == pytest.approx(stats.ttest_ind(first, second).pvalue)


def test_bootstrap_matches_enumeration_with_separated_tables_counted():
    fit = wilks.glm("s ~ g", {"s": [1, 5], "g": ["a", "b"]}, family="binomial", trials=6)
    result = fit.test("g", calibration="bootstrap", n_resamples=40_000)
    first, second = np.array(list(itertools.product(range(7), repeat=2))).T
    chance, pooled = stats.binom.pmf(first, 6, 0.5) * stats.binom.pmf(second, 6, 0.5), (first + second) / 2

    def fitted(successes):
        return special.xlogy(successes, successes / 6) + special.xlogy(6 - successes, 1 - successes / 6)

    rao = (first - second) ** 2 / np.maximum(2 * pooled * (1 - pooled / 6), 1e-9)
    lr = 2 * (fitted(first) + fitted(second) - 2 * fitted(pooled))
    for found, statistics in ((result.rao, rao), (result.lr, lr)):
        assert found.pvalue == pytest.approx(chance @ (statistics > found.statistic - 1e-6), abs=3.5 * result.pvalue_se)
    assert len(result.resampled) == 40_000
    assert np.isfinite(result.resampled).all(axis=None)


@pytest.mark.parametrize(
    ("family", "law"), [("poisson", sm.families.Poisson()), ("gamma", sm.families.Gamma(sm.families.links.Log()))]
)
def test_resampled_statistics_are_those_of_separate_fits(family, law):
    table = overdispersed(40).assign(y=lambda rows: rows.y + 1)
    result = wilks.glm("y ~ x + z", table, family=family, link="log").test("z", n_resamples=4)
    comparison = result._calibration.comparison
    drawn = comparison.null.model.simulate(
        comparison.null.theta, comparison.estimate.dispersion, np.random.default_rng([0, 0]), 4
    )
    x = sm.add_constant(table[["x", "z"]].to_numpy())
    for y, found in zip(drawn.rows.whole.y, result.resampled.itertuples(), strict=True):
        full, null = (sm.GLM(y, columns, law).fit(tol=1e-13) for columns in (x, x[:, :2]))
        assert found.wald == pytest.approx(full.tvalues[2] ** 2, rel=1e-4)
        assert found.lr == pytest.approx((null.deviance - full.deviance) / full.scale, rel=1e-4)


def test_gaussian_bootstrap_agrees_with_f():
    result = wilks.glm("y ~ x * z", overdispersed(25)).test("z", calibration="bootstrap")
    exact = stats.f.sf(result.lr.statistic, 1, 21)
    assert [result.rao.pvalue, result.wald.pvalue, result.lr.pvalue] == pytest.approx(
        [exact] * 3, abs=4 * result.pvalue_se
    )


@pytest.mark.parametrize("calibration", ["bootstrap", "robust", "auto"])
def test_resampling_depends_on_the_seed_and_not_on_threads(calibration):
    fit = wilks.glm_xy(*logistic(30, 6, 5, intercept=-2), family="binomial")
    usual = fit.test("x5", calibration=calibration)
    with threadpool_limits(1):
        assert fit.test("x5", calibration=calibration).pvalue == usual.pvalue
    other = fit.test("x5", calibration=calibration, rng=np.random.default_rng(1))
    assert 0 < abs(other.pvalue - usual.pvalue) < 6 * usual.pvalue_se


@pytest.mark.parametrize("calibration", ["auto", "bootstrap", "robust"])
@pytest.mark.parametrize("hypothesis", ["x3", ["x2", "x3"]])
def test_a_tiny_pvalue_is_not_the_resampling_floor(calibration, hypothesis):
    result = wilks.glm_xy(*logistic(120, 4, 0, intercept=-1, effect=4), family="binomial").test(
        hypothesis, calibration=calibration
    )
    assert 1e-30 < result.pvalue < 1e-7


def test_a_rare_exposure_is_not_given_the_chi_square_tail():
    table = {"y": [1, 0, 1, 0], "g": [1, 1, 0, 0], "w": [2, 3, 20, 3000]}
    result = wilks.glm("y ~ g", table, family="binomial", freq_weights="w").test("g")
    assert result.rao.pvalue < 1e-20
    assert 0.1 < result.pvalue / stats.fisher_exact([[2, 3], [20, 3000]]).pvalue < 10
    assert result.rao.trust == "no"


def test_overdispersion_is_named_and_allowed_for():
    table = overdispersed()
    fit = wilks.glm("y ~ x + z", table, family="poisson")
    result = fit.test("x")
    quasi = sm.GLM(table.y, sm.add_constant(table[["x", "z"]]), sm.families.Poisson()).fit(cov_type="HC0")
    assert result.pvalue == pytest.approx(quasi.pvalues["x"], abs=0.08)
    assert (result.lr.trust, result.lr.critical_n) == ("no", np.inf)
    assert "overdispersion" in str(fit)


def test_a_weighted_table_of_outcomes_is_not_overdispersion():
    table = {"y": [0, 1, 0, 1], "g": [0, 0, 1, 1], "w": [300, 200, 270, 230]}
    weighted, repeated = (
        wilks.glm("y ~ g", table, family="binomial", **{kind: "w"}) for kind in ("var_weights", "freq_weights")
    )
    assert weighted.test("g").pvalue == pytest.approx(repeated.test("g").pvalue)
    assert "dispersion" not in str(weighted)


def test_sign_flips_of_a_mean_match_the_exact_randomisation_test():
    y = np.random.default_rng(2).normal(0.6, size=14)
    signs = np.array(list(itertools.product([-1, 1], repeat=14)))
    result = wilks.glm("y ~ 1", {"y": y}).test("Intercept", calibration="robust", n_resamples=100_000)
    assert result.pvalue == pytest.approx(np.mean(np.abs(signs @ y) >= abs(y.sum()) - 1e-9), abs=4 * result.pvalue_se)


def test_flipping_repeats_equals_flipping_repeated_rows():
    table = overdispersed(15).assign(w=np.arange(15) % 3 + 1)
    counted = wilks.glm("y ~ x + z", table, family="poisson", freq_weights="w").test(
        "x", calibration="robust", n_resamples=200_000
    )
    repeated = wilks.glm("y ~ x + z", table.loc[table.index.repeat(table.w)], family="poisson").test(
        "x", calibration="robust", n_resamples=200_000
    )
    assert counted.pvalue == pytest.approx(repeated.pvalue, abs=5 * counted.pvalue_se)


def test_few_clusters_cannot_give_a_tiny_pvalue():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(6), 50)
    fit = wilks.glm("y ~ t", {"t": g % 2, "y": 10 * (g % 2) + rng.normal(size=300), "g": g}, cluster="g")
    result = fit.test("t")
    assert result.wald.pvalue < 1e-50
    assert 2**-6 <= result.pvalue < 0.05
    assert result.wald.trust == "no"
    with pytest.raises(wilks.InputError, match="robust"):
        fit.test("t", calibration="bootstrap")


def test_a_huge_effect_in_three_rows_is_found():
    rng = np.random.default_rng(0)
    group = np.arange(40) < 3
    for _ in range(15):
        assert wilks.glm("y ~ g", {"y": rng.normal(size=40) + 50 * group, "g": group}).test("g").pvalue < 1e-3


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
def test_a_large_regular_fit_gets_no_lecture(family):
    x, y = logistic(30_000, 4, 0)
    rng = np.random.default_rng(0)
    fit = wilks.glm_xy(
        x,
        {"binomial": y, "poisson": rng.poisson(2, len(y)), "gaussian": rng.normal(size=len(y))}[family],
        family=family,
    )
    result = fit.test("x3")
    assert (result.pvalue, result.pvalue_se) == (pytest.approx(result.rao.pvalue), None)
    assert {result.rao.trust, result.wald.trust, result.lr.trust} == {"yes"}
    assert "mislead" not in str(fit)


def test_a_few_rows_among_many_are_noticed():
    x, y = logistic(30_000, 3, 0)
    result = wilks.glm_xy(np.column_stack([x, np.arange(len(y)) % 7500 == 7]), y, family="binomial").test(
        "x3", n_resamples=19
    )
    assert result.wald.trust == "no"
    assert "rests on about 4 rows" in " ".join(result.notes)


def test_repeating_the_rows_to_the_critical_size_earns_trust():
    x, y = logistic(40, 5, 1, intercept=-1)
    small = wilks.glm_xy(x, y, family="binomial").test("x4").lr
    assert small.trust == "no"
    enough = (
        wilks.glm_xy(x, y, family="binomial", freq_weights=np.full(40, np.ceil(small.critical_n / 40))).test("x4").lr
    )
    assert enough.trust == "yes"


@pytest.mark.parametrize(
    "options", [{"family": "binomial"}, {"family": "binomial", "robust": "HC3"}, {"family": "poisson"}]
)
def test_auto_intervals_end_where_the_reported_pvalue_is_five_percent(options):
    fit = wilks.glm_xy(*logistic(45, 3, 4, effect=1), **options)
    for end in fit.confint(test="auto", names="x2").iloc[0]:
        result = fit.test({"x2": end})
        assert result.pvalue == pytest.approx(0.05, abs=2 * (result.pvalue_se or 1e-4))


def test_repr_and_asymptotic_never_resample(monkeypatch):
    monkeypatch.setattr("wilks.inference.resampling._batch_sizes", None)
    fit = wilks.glm_xy(*logistic(25, 5, 3, intercept=-2), family="binomial")
    assert "x4" in repr(fit)
    assert "Rao" in repr(fit.test("x4"))
    result = fit.test("x4", calibration="asymptotic")
    assert result.pvalue == pytest.approx(result.rao.pvalue)
    with pytest.raises(TypeError):
        str(fit)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"calibration": "boot"}, "bootstrap"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"n_resamples": 10**9}, "limit"),
        ({"rng": "a"}, "rng"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(wilks.InputError, match=cause):
        wilks.glm_xy(*logistic(30, 2, 0), family="binomial").test("x1", **options)


def test_six_events_for_sixteen_coefficients_keep_the_level():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(90), rng.normal(size=(90, 15))])
    fits = (wilks.glm_xy(x, rng.random(90) < 6 / 90, family="binomial") for _ in range(200))
    assert np.mean([fit.test("x15", n_resamples=19).pvalue <= 0.05 + 1e-9 for fit in fits]) < 0.09


def test_sign_flips_do_not_make_a_few_events_look_certain():
    result = wilks.glm_xy(*logistic(40, 6, 3, intercept=-2), family="binomial").test("x5", calibration="robust")
    assert result.pvalue > result.lr.pvalue / 2


@pytest.mark.parametrize(
    ("family", "link"),
    [("poisson", "inverse"), ("poisson", "identity"), ("negative_binomial", "log"), ("binomial", "cauchit")],
)
@pytest.mark.parametrize("options", [{}, {"information": "observed"}, {"cluster": "c"}])
def test_tiny_sparse_tables_always_get_a_pvalue(family, link, options):
    rng = np.random.default_rng(0)
    for _ in range(3):
        y = rng.negative_binomial(0.5, 0.4, 12).clip(0, 1 if family == "binomial" else None)
        table = {"y": y, "x": rng.random(12), "g": np.resize(list("abc"), 12), "c": np.arange(12) // 3}
        result = wilks.glm("y ~ x + g", table, family=family, link=link, **options).test("x", n_resamples=19)
        assert 0 < result.pvalue <= 1 or np.isnan(result.lr.statistic)
