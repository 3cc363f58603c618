"""Faults that users of other tools have reported, each on a small table of our own."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from regression_cases import statistics, term_table

import wilks


def table(name):
    return pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv")


def test_saturated_binomial_table_is_no_separation():
    fit = wilks.glm("cbind(s, f) ~ arm * site", table("01_anova"), family="binomial")
    assert_allclose(term_table(fit).lr, [5.913146670, 13.977938229, 3.976863578], rtol=1e-8)
    assert not any("Separation" in note for note in fit.notes)


def test_leverage_corrections_differ():
    errors = [wilks.glm("y ~ x", table("02_hc3"), family="poisson", robust=f"HC{kind}").se["x"] for kind in range(4)]
    assert_allclose(errors, [0.06299031315, 0.06733947729, 0.08434525954, 0.12520931772], rtol=1e-8)


@pytest.mark.parametrize("response", ["y", "label"])
def test_true_or_the_later_label_is_the_event(response):
    fit = wilks.glm(f"{response} ~ x", table("03_bool"), family="binomial")
    assert fit.coef["x"] == pytest.approx(1.289154559)
    assert f"chance that {response} is" in repr(fit)


def test_separation_has_no_wald_test_robust_or_not():
    fit, robust = (wilks.glm("y ~ carrier", table("04_separation"), family="binomial", robust=r) for r in (None, "HC0"))
    assert fit.coef["carrier"] == np.inf
    assert_allclose(statistics(fit, "carrier"), [5.76923, np.nan, 7.696881588], rtol=1e-6)
    assert_allclose(fit.confint().loc["carrier"], [1.008605607, np.inf], rtol=1e-7)
    assert np.isnan([statistics(robust, "carrier")[1], robust.se["carrier"]]).all()


def test_wald_shrinks_as_the_effect_grows():
    a, b = (
        wilks.glm("cbind(s, f) ~ g", rows, family="binomial") for _, rows in table("05_hauck_donner").groupby("table")
    )
    assert_allclose(statistics(a, "g"), [92.4519, 66.27, 103.2298], rtol=1e-4)
    assert_allclose(statistics(b, "g"), [116.2139, 30.49, 141.9583], rtol=2e-4)
    assert any("Wald" in note for note in b.test("g").notes)


def test_every_model_and_cluster_follows_the_dropped_rows():
    data = table("07_missing")
    assert wilks.glm("y ~ x + z", data).test("z", calibration="asymptotic").lr.pvalue == pytest.approx(0.95, abs=0.005)
    assert_allclose(wilks.glm("y ~ x + z", data, cluster="g").se, [0.09308505912, 0.25779679278, 0.19740087891])


def test_frequencies_equal_the_expanded_rows():
    options = {"family": "poisson", "freq_weights": "w"}
    fit, robust = (wilks.glm("y ~ x", table("08_weights"), robust=kind, **options) for kind in (None, "HC0"))
    figures = [fit.coef["x"], robust.se["x"], statistics(fit, "x")[0], statistics(robust, "x")[0]]
    assert_allclose(figures, [0.35606774061, 0.07169044579, 12.01557821, 4.78792605])


def test_gamma_has_one_likelihood_ratio():
    fit = wilks.glm("y ~ x", table("10_gamma"), family="gamma", link="log")
    assert statistics(fit, "x")[2] == pytest.approx(32.974, abs=5e-4)
    assert fit.aic == pytest.approx(70.21751463)


def test_cluster_rao():
    fit = wilks.glm("y ~ x + t", table("11_cluster"), family="poisson", cluster="g")
    assert statistics(fit, "t")[0] == pytest.approx(0.1361457364)


def test_multinomial_tests_ignore_the_baseline():
    data = table("12_multinomial")
    for baseline in data.y.unique():
        options = {"family": "multinomial", "reference": baseline}
        fit, robust = (wilks.glm("y ~ x + z", data, robust=kind, **options) for kind in (None, "HC0"))
        assert_allclose(
            [*statistics(fit, "z")[::2], statistics(robust, "z")[0]], [20.58346165, 30.5566787, 19.27124465]
        )
