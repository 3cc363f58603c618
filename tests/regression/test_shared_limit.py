"""Tests and intervals of the finite coefficients of a separated fit are those of the fit without its faded rows."""

import numpy as np
import pandas as pd
import pytest

import wilks


@pytest.mark.parametrize("family", ["poisson", "binomial", "negative_binomial"])
def test_levels_without_events_change_nothing_else(family):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": rng.choice(list("abcde"), 300), "x": rng.normal(size=300), "z": rng.normal(size=300)})
    counts = rng.negative_binomial(2, 0.6, 300) * ~table.g.isin(["b", "e"])
    table["y"] = counts.clip(0, 1 if family == "binomial" else None)
    whole, rest = (
        wilks.glm("y ~ g + x * z", rows, family=family) for rows in (table, table[~table.g.isin(["b", "e"])])
    )
    assert np.isinf(whole.coef).sum() == 2
    tests = ["rao", "wald", "lr"]
    pd.testing.assert_frame_equal(*(fit.anova(calibration="asymptotic")[tests].drop("g") for fit in (whole, rest)))
    pd.testing.assert_frame_equal(whole.confint().loc[rest.coef.index], rest.confint())


@pytest.mark.parametrize("family", ["quasibinomial", "quasipoisson"])
def test_separation_that_leaves_no_residual_gives_no_pvalue(family):
    trials = 10 if family == "quasibinomial" else None
    fit = wilks.glm("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [0, 0, 0, 0, 1]}, family=family, trials=trials)
    assert np.isnan([fit.dispersion, fit.test("x").pvalue, fit.test("x").lr.pvalue]).all()
    assert "estimate the dispersion" in str(fit)
