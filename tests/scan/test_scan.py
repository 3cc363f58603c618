"""A scan's figures against full refits, statsmodels and exact laws."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.multitest import multipletests

import wilks

N = 300


def study(family, seed=0, n=N):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
    z = np.column_stack([rng.binomial(2, 0.3, n), rng.normal(size=n) + x[:, 1], rng.binomial(1, 0.03, n)])
    z = np.column_stack([z, rng.standard_t(2, n)])
    eta = 0.3 * x[:, 1] + 0.25 * z[:, 0]
    draws = {
        "binomial": lambda: rng.random(n) < 1 / (1 + np.exp(1 - eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
        "gaussian": lambda: eta + rng.normal(size=n),
        "gamma": lambda: rng.gamma(3, np.exp(eta / 3)),
        "inverse_gaussian": lambda: rng.wald(np.exp(eta / 3), 9),
        "tweedie": lambda: rng.gamma(rng.poisson(np.exp(eta))),
        "multinomial": lambda: (np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
    }
    return x, draws[family.removeprefix("quasi")](), z


def refits(x, y, z, options):
    for column in z.T:
        full = wilks.glm_xy(np.column_stack([x, column]), y, **options)
        yield full, full.test(f"x{x.shape[1]}", calibration="asymptotic")


RNG = np.random.default_rng(1)
WEIGHTS = {"var_weights": RNG.uniform(0.5, 2, N), "freq_weights": RNG.integers(0, 4, N), "offset": RNG.random(N) / 5}
BRACKETED = [
    {"family": "binomial"},
    {"family": "binomial", "freq_weights": WEIGHTS["freq_weights"], "robust": "HC0"},
    {"family": "binomial", "trials": RNG.integers(1, 4, N)},
    {"family": "poisson", **WEIGHTS},
    {"family": "poisson", "cluster": RNG.integers(40, size=N)},
    {"family": "quasipoisson"},
    {"family": "gaussian", **WEIGHTS},
    {"family": "gaussian", "robust": "HC3"},
    {"family": "gamma", "link": "log"},
    {"family": "gamma", "link": "log", "information": "observed", "robust": "HC0"},
    {"family": "negative_binomial", "shape": 2.0},
    {"family": "tweedie", "var_power": 1.4},
    {"family": "multinomial", "freq_weights": WEIGHTS["freq_weights"]},
    {"family": "multinomial", "cluster": RNG.integers(40, size=N)},
]
UNBRACKETED = [
    {"family": "binomial", "link": "probit"},
    {"family": "binomial", "link": "cloglog", "information": "observed"},
    {"family": "negative_binomial"},
    {"family": "negative_binomial", "information": "observed"},
    {"family": "gamma"},
    {"family": "inverse_gaussian", "link": "log"},
]


@pytest.mark.parametrize(
    "options", BRACKETED + UNBRACKETED, ids=lambda options: "-".join([options["family"], *options])
)
def test_a_scan_agrees_with_refits(options):
    x, y, z = study(options["family"])
    null = wilks.glm_xy(x, y, **options)
    table = null.scan(z, threshold=0.005)
    is_robust, is_bracketed = "robust" in options or "cluster" in options, any(options is each for each in BRACKETED)
    for row, (full, test) in zip(table.itertuples(), refits(x, y, z, options), strict=True):
        rescale = 1 if options["family"] == "gaussian" else full.dispersion / null.dispersion
        assert row.rao == pytest.approx(test.rao.statistic * (1 if is_robust else rescale), rel=1e-5)
        lr = test.lr.statistic * rescale
        if row.refitted or options["family"] == "gaussian":
            assert (row.lr_min, row.lr_max) == pytest.approx((lr, lr), rel=1e-6)
        elif is_bracketed:
            assert row.lr_min <= lr <= row.lr_max
        else:
            assert np.isnan([row.lr_min, row.lr_max]).all() and row.p > 0.5
        if options["family"] == "gaussian":
            assert (row.p, row.one_step) == pytest.approx((test.rao.pvalue, full.coef.iloc[-1]))
    assert is_bracketed != any("no LR bracket" in note for note in table.attrs["notes"])


def test_rao_and_adjusted_pvalues_match_statsmodels():
    x, y, z = study("binomial")
    z = np.column_stack([z, np.random.default_rng(2).normal(size=(N, 20)) + 0.3 * y[:, None]])
    table = wilks.glm_xy(x, y, family="binomial").scan(np.column_stack([z, np.ones(N)])).iloc[:-1]
    peer = sm.GLM(y, x, sm.families.Binomial()).fit(tol=1e-13)
    np.testing.assert_allclose(table.rao, [peer.score_test(column[:, None])[0][0] for column in z.T], rtol=1e-6)
    np.testing.assert_allclose(table.p_holm, multipletests(table.p, method="holm")[1])
    np.testing.assert_allclose(table.p_bh, multipletests(table.p, method="fdr_bh")[1])


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_brackets_hold_for_rare_variants_and_outcomes(family, seed):
    rng = np.random.default_rng(seed)
    x, z = study(family, seed)[0], rng.binomial(2, rng.uniform(0.01, 0.2, 12), (N, 12))
    y = rng.random(N) < 0.06 + 0.3 * z[:, 0]
    table = wilks.glm_xy(x, y, family=family).scan(z)
    lr = np.array([test.lr.statistic for _, test in refits(x, y, z, {"family": family})])
    assert np.isfinite(table.lr_max).all() and (table.lr_min <= lr).all() and (lr <= table.lr_max).all()


def test_only_straddling_brackets_are_refitted():
    x, y, _ = study("binomial")
    z = np.random.default_rng(3).binomial(2, 0.03, (N, 300))
    fit, critical = wilks.glm_xy(x, y, family="binomial"), stats.chi2.isf(0.05, 1)
    before, after = fit.scan(z), fit.scan(z, threshold=0.05)
    assert after.refitted.equals((before.lr_min < critical) & (before.lr_max >= critical))
    assert 0 < after.refitted.sum() < 30
    assert ((after.lr_min >= critical) == (after.lr_max >= critical)).all()


def enumerated(chances, genotype, cases, observed):
    """The exact two-sided p-value of the allele count among cases, given how many cases each stratum has."""
    law = np.ones(1)
    for stratum, count in enumerate(cases):
        sizes = np.bincount(genotype[chances == stratum], minlength=3)
        own = np.zeros(2 * count + 1)
        for ones, twos in np.ndindex(min(sizes[1], count) + 1, min(sizes[2], count) + 1):
            if ones + twos <= count:
                own[ones + 2 * twos] += stats.multivariate_hypergeom.pmf(
                    [count - ones - twos, ones, twos], sizes, count
                )
        law = np.convolve(law, own)
    totals = np.arange(len(law))
    return law[np.abs(totals - totals @ law) >= abs(observed - totals @ law) - 1e-9].sum()


@pytest.mark.parametrize("carrying", [2, 4, 6, 8])
def test_far_tails_match_exact_enumeration(carrying):
    strata, cases = np.arange(6000) % 2, (15, 45)
    y, genotype = np.zeros(6000), np.zeros(6000, dtype=np.int8)
    y[0 : 2 * cases[0] : 2] = y[1 : 2 * cases[1] : 2] = 1
    genotype[:carrying], genotype[-20:], genotype[-1] = 1, 1, 2
    row = wilks.glm_xy(np.eye(2)[strata], y, family="binomial").scan(genotype).iloc[0]
    exact = enumerated(strata, genotype, cases, carrying)
    assert row.method == "saddlepoint" and row.p == pytest.approx(exact, rel=0.15)
    assert stats.chi2.sf(row.rao, 1) < exact / 30


@pytest.mark.parametrize("both", [215, 245, 262, 110])
def test_a_common_variant_has_fishers_tail(both):
    y, group = np.zeros(6000), np.arange(6000) < 1800
    y[:both] = y[1800 : 2400 - both] = 1
    counts = np.arange(601)
    exact = stats.hypergeom(6000, 600, 1800).pmf(counts[np.abs(counts - 180) >= abs(both - 180)]).sum()
    assert wilks.glm_xy(np.ones(6000), y, family="binomial").scan(group).p.iloc[0] == pytest.approx(exact, rel=0.04)


@pytest.mark.parametrize("options", [{}, {"robust": "HC0"}, {"link": "probit"}, {"family": "multinomial"}])
def test_rare_variants_give_no_false_discoveries(options):
    rng = np.random.default_rng(0)
    x, z = study("binomial", n=1500)[0], rng.binomial(1, 0.02, (1500, 1500)).astype(np.int8)
    y = (rng.random(1500) < 0.015) * (rng.integers(1, 3, 1500) if "family" in options else 1)
    table = wilks.glm_xy(x, y, **{"family": "binomial"} | options).scan(z)
    assert table.p_holm.min() > 0.05 and (table.p < 0.01).mean() < 0.015
    textbook = stats.chi2.sf(table.rao, y.max())
    assert (textbook < 0.001).mean() > 0.003


def test_overdispersed_counts_get_robust_pvalues():
    rng = np.random.default_rng(0)
    x, z = study("poisson", n=1000)[0], rng.binomial(2, rng.uniform(0.01, 0.4, 1000), (1000, 1000))
    table = wilks.glm_xy(x, rng.poisson(np.exp(1 + x[:, 1] / 2) * rng.gamma(2, 0.5, 1000)), family="poisson").scan(z)
    assert (stats.chi2.sf(table.rao, 1) < 0.05).mean() > 0.2
    assert 0.03 < (table.p < 0.05).mean() < 0.07 and table.p_holm.min() > 0.05
    assert "robust" in table.attrs["notes"][0]


@pytest.mark.parametrize("options", [{}, {"robust": "HC0"}])
def test_skewed_errors_give_no_false_discoveries(options):
    rng = np.random.default_rng(0)
    x, y, z = study("gaussian", n=800)[0], 50 * rng.lognormal(size=800), rng.binomial(1, 0.03, (800, 2000))
    table = wilks.glm_xy(x, y, **options).scan(z)
    assert (stats.chi2.sf(table.rao, 1) < 0.001).mean() > 0.003
    assert table.p_holm.min() > 0.05 and (table.p < 0.01).mean() < 0.015


def test_two_classes_scan_as_a_binomial_does():
    x, y, z = study("binomial")
    tables = [wilks.glm_xy(x, y, family=family).scan(z)[["one_step", "rao"]] for family in ("binomial", "multinomial")]
    pd.testing.assert_frame_equal(*tables)


def test_units_and_row_order_do_not_matter():
    x, y, z = study("poisson")
    order = np.random.default_rng(0).permutation(N)
    table = wilks.glm_xy(x, y, family="poisson").scan(z)
    changed = wilks.glm_xy(x[order] * [1, 1e6, 1e-5], y[order], family="poisson").scan(1e3 - z[order] * 1e-3)
    pd.testing.assert_frame_equal(changed.assign(one_step=-1e-3 * changed.one_step), table, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_extreme_units_keep_the_saddlepoint(unit):
    z = np.random.default_rng(0).random(N) < 0.05
    fit = wilks.glm_xy(np.ones(N), (np.arange(N) % 30 == 0) | (z & (np.arange(N) < 100)), family="binomial")
    plain, scaled = (fit.scan(z * factor).iloc[0] for factor in (1.0, unit))
    assert scaled.method == "saddlepoint" and scaled.p == pytest.approx(plain.p)


def test_frequency_weights_are_repeated_rows():
    x, y, z = study("binomial")
    z[5:30, 1], repeats = np.nan, WEIGHTS["freq_weights"]
    rows = np.repeat(np.arange(N), repeats)
    weighted = wilks.glm_xy(x, y, family="binomial", freq_weights=repeats).scan(z)
    repeated = wilks.glm_xy(x[rows], y[rows], family="binomial").scan(z[rows])
    pd.testing.assert_frame_equal(weighted.drop(columns="n_missing"), repeated.drop(columns="n_missing"), rtol=1e-6)


def test_a_separated_null_fit_is_scanned_at_its_limit():
    x, y, z = study("binomial")
    x = np.column_stack([x, ~y & (np.arange(N) < 30)])
    table = wilks.glm_xy(x, y, family="binomial").scan(z, threshold=0.5)
    rest = x[:, -1] == 0
    expected = wilks.glm_xy(x[rest, :-1], y[rest], family="binomial").scan(z[rest], threshold=0.5)
    np.testing.assert_allclose(table[["rao", "p"]], expected[["rao", "p"]], rtol=1e-3)
    assert (table.lr_min <= expected.lr_max).all() and (expected.lr_min <= table.lr_max).all()
