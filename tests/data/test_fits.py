"""Fits that depend on how a table was read and coded, against other tools' answers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import REFERENCE, needs_reference

import wilks
from wilks.numerics.bordered import bordered

READERS = pytest.mark.parametrize("read", [str, pd.read_csv, lambda path: pl.read_csv(path, null_values="NA")])


@needs_reference
@READERS
def test_successes_and_failures(read):
    fit = wilks.glm("cbind(s, f) ~ arm * site", read(REFERENCE / "reports/01_anova.csv"), family="binomial")
    np.testing.assert_allclose(fit.anova(calibration="asymptotic").lr, [5.913146670, 13.977938229, 3.976863578])


@needs_reference
@READERS
@pytest.mark.parametrize("response", ["y", "label"])
def test_true_or_the_later_label_is_modelled(read, response):
    fit = wilks.glm(f"{response} ~ x", read(REFERENCE / "reports/03_bool.csv"), family="binomial")
    assert fit.coef["x"] == pytest.approx(1.289154559)


@needs_reference
@READERS
def test_null_fits_and_clusters_follow_the_dropped_rows(read):
    table = read(REFERENCE / "reports/07_missing.csv")
    assert wilks.glm("y ~ x + z", table).test("z").lr.pvalue == pytest.approx(0.95, abs=0.01)
    se = wilks.glm("y ~ x + z", table, cluster="g").se
    np.testing.assert_allclose(se, [0.09308505912, 0.25779679278, 0.19740087891])


def counts(n, **levels):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(size, size=n).astype(str) for name, size in levels.items()})
    table["x"] = rng.normal(size=n)
    return table.assign(y=rng.poisson(np.exp(2 + 0.2 * table.x)))


@pytest.mark.parametrize("coding", ["a * b", "C(a, contr.helmert) * relevel(b, '2')", "C(a, Sum) * C(b, contr.poly)"])
def test_type_three_is_that_of_sum_coding(coding):
    table = counts(200, a=3, b=4)
    expected = sm.stats.anova_lm(smf.ols("y ~ C(a, Sum) * C(b, Sum)", table).fit(), typ=3).iloc[1:4]
    ours = wilks.glm(f"y ~ {coding}", table).anova(type=3, calibration="asymptotic")
    np.testing.assert_allclose(ours.p_lr, expected["PR(>F)"])


@pytest.mark.parametrize("formula", ["y ~ g + a + x", "y ~ 0 + a*x + g"])
def test_a_factor_with_many_levels(formula):
    table = counts(2500, g=260, a=3)
    ours = wilks.glm(formula, table, family="poisson")
    theirs = smf.glm(formula, table, family=sm.families.Poisson()).fit(tol=1e-12)
    np.testing.assert_allclose(ours.coef[theirs.params.index], theirs.params, atol=1e-8)
    np.testing.assert_allclose(ours.se[theirs.params.index], theirs.bse, rtol=1e-6)


def test_a_mostly_diagonal_matrix_is_inverted_by_its_border():
    rng = np.random.default_rng(0)
    levels = np.eye(150)[np.arange(3000) % 150]
    x = np.column_stack([levels, rng.normal(size=(3000, 3)), levels * rng.normal(size=(3000, 1))])
    gram, vectors = x.T @ x, rng.normal(size=(2, 303))
    np.testing.assert_allclose(bordered(gram).inverse(), np.linalg.inv(gram), atol=1e-12)
    np.testing.assert_allclose(bordered(gram).solve(vectors), np.linalg.solve(gram, vectors.T).T, atol=1e-12)
    assert bordered(gram + 1) is None and bordered(gram - np.diag(np.arange(303) == 151) * 1e4) is None
