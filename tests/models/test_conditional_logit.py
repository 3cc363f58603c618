import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.discrete.conditional_models import ConditionalLogit

import wilks


def choices(n_groups=150, sizes=(2, 7), seed=0):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), rng.integers(*sizes, n_groups))
    n = len(group)
    table = pd.DataFrame({"set": group, "a": rng.normal(size=n), "b": rng.normal(size=n), "h": rng.normal(size=n)})
    table["brand"] = rng.choice(list("xyz"), n)
    utility = 0.8 * table.a + 0.5 * (table.brand == "y") + rng.gumbel(size=n)
    table["y"] = (utility == utility.groupby(group).transform("max")).astype(int)
    return table


def fitted(table, formula="y ~ a + b", **options):
    return wilks.conditional_logit(formula, table, group="set", **options)


def peer(table, columns):
    return ConditionalLogit(table.y, table[columns], groups=table.set).fit(method="newton", disp=0)


def log_chances(table, eta):
    return eta - eta.groupby(table.set).transform(special.logsumexp)


@pytest.mark.parametrize("sizes", [(2, 3), (2, 7), (2, 60)])
def test_it_agrees_with_statsmodels(sizes):
    table = choices(80, sizes)
    fit, full, null = fitted(table), peer(table, ["a", "b"]), peer(table, ["a"])
    assert_allclose(fit.coef, full.params, rtol=1e-7)
    assert_allclose(fit.se, full.bse, rtol=1e-5)
    assert_allclose([fit.loglik, fit.bic], [full.llf, 2 * np.log(80) - 2 * full.llf])
    assert_allclose(fit.test("b").lr.statistic, 2 * (full.llf - null.llf), atol=1e-8)


def test_pairs_are_a_logistic_regression_on_differences():
    table = choices(sizes=(2, 3))
    first, second = table[::2].reset_index(), table[1::2].reset_index()
    gaps = (first[["a", "b", "h"]] - second[["a", "b", "h"]]).assign(y=first.y, person=first.set // 5)
    table["person"] = table.set // 5
    for options in [{}, {"robust": "HC3"}, {"cluster": "person"}, {"cluster": "person", "robust": "HC2"}]:
        fit = fitted(table, offset="h", **options)
        logistic = wilks.glm("y ~ 0 + a + b", gaps, family="binomial", offset="h", **options)
        assert_allclose(fit.cov, logistic.cov, rtol=1e-7)
        assert_allclose(fit.anova().iloc[:, :7], logistic.anova().iloc[:, :7], rtol=1e-6)
        assert_allclose(fit.confint(), logistic.confint(), rtol=1e-6)
        assert_allclose([fit.tic, fit.geometry.R], [logistic.tic, logistic.geometry.R])


def test_rao_is_mcnemars_test():
    exposed = np.repeat([[1, 0], [0, 1], [1, 1], [0, 0]], [25, 10, 7, 30], axis=0)
    fit = fitted({"y": np.tile([1, 0], 72), "x": exposed.ravel(), "set": np.arange(144) // 2}, "y ~ x")
    result = fit.test("x", calibration="bootstrap")
    assert_allclose([fit.coef["x"], result.rao.statistic], [np.log(2.5), 15**2 / 35])
    assert result.pvalue == pytest.approx(stats.binomtest(25, 35).pvalue, abs=0.004)


def test_row_order_units_and_labels_change_nothing():
    table = choices()
    other = table.sample(frac=1, random_state=1)
    other = other.assign(a=other.a * 1e6 + 1e9 * other.set, set="s" + other.set.astype(str), y=other.y == 1)
    first, second = (fitted(each, "y ~ a + b + brand").anova(calibration="asymptotic") for each in (table, other))
    assert_allclose(first.iloc[:, :4], second.iloc[:, :4], rtol=1e-7)


def test_frequencies_are_repeated_groups():
    table = choices(40).assign(w=lambda rows: rows.set % 3)
    repeated = pd.concat([table[table.w > copy].assign(set=lambda rows, c=copy: rows.set + 99 * c) for copy in (0, 1)])
    weighted, plain = fitted(table, freq_weights="w", robust="HC1"), fitted(repeated, robust="HC1")
    assert_allclose([weighted.n, weighted.bic, *weighted.se], [plain.n, plain.bic, *plain.se])


def test_groups_that_say_nothing_are_left_out_by_name():
    table = choices()
    table.loc[table.set == 3, "y"] = 0
    table.loc[table.set == 4, "y"] = 1
    table.loc[(table.set == 5) & (table.y == 1), "a"] = np.nan
    fit = fitted(table)
    assert fit.n == 147
    assert "2 groups (3, 5) have no chosen row" in " ".join(fit.notes)
    assert "group 4 has no row that was not chosen" in " ".join(fit.notes)
    assert_allclose(fit.coef, fitted(table[~table.set.isin([3, 4, 5])]).coef)


def test_a_column_constant_in_groups_is_aliased_but_can_interact():
    table = choices().assign(age=lambda rows: np.sin(rows.set) + 30)
    fit = fitted(table, "y ~ a * age")
    assert np.isnan(fit.coef["age"])
    assert_allclose(fit.coef.dropna(), peer(table.assign(both=table.a * table.age), ["a", "both"]).params, rtol=1e-6)


def test_separation_gives_an_infinite_estimate_and_valid_tests():
    table = choices().assign(never=lambda rows: ((rows.y == 0) & (rows.index % 9 == 0)).astype(float))
    fit, limit = fitted(table, "y ~ a + b + never"), fitted(table[table.never == 0])
    assert fit.coef["never"] == -np.inf
    assert_allclose(fit.se[:2], limit.se, rtol=1e-6)
    assert_allclose(fit.test("never").lr.statistic, 2 * (limit.loglik - fitted(table).loglik))
    lower, upper = fit.confint().loc["never"]
    assert lower == -np.inf
    assert fit.test({"never": upper}).lr.pvalue == pytest.approx(0.05, rel=1e-5)


def test_predictions_and_printing(tmp_path):
    table = choices()
    table.to_csv(tmp_path / "choices.csv", index=False)
    fit = fitted(tmp_path / "choices.csv", offset="h")
    expected = np.exp(log_chances(table, table[["a", "b"]] @ fit.coef + table.h))
    assert_allclose(fit.predict(), expected)
    assert_allclose(fit.predict(table[::-1]), expected[::-1])
    assert_allclose(fit.loglik, np.log(expected[table.y == 1]).sum())
    assert "Conditional logit" in str(fit)
    assert json.loads(fit.to_json())["n"] == 150


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"y": lambda rows: rows.y | (rows.index == 2) | (rows.index == 3)}, {}, "group 0 has several"),
        ({"y": lambda rows: rows.y * 2}, {}, "holds 2"),
        ({"y": lambda rows: rows.brand}, {}, "levels x, y, z"),
        ({"y": 0}, {}, "No group is left"),
        ({"a": 1.0, "b": lambda rows: rows.set}, {}, "constant within each group"),
        ({}, {"cluster": "brand"}, "cluster must be the same"),
        ({"w": lambda rows: rows.index + 1}, {"freq_weights": "w"}, "freq_weights must be the same"),
        ({}, {"group": [1, 2]}, "group must be a column"),
        ({}, {"group": "sets"}, "Did you mean 'set'"),
    ],
)
def test_bad_input_is_named(changes, options, message):
    with pytest.raises(wilks.InputError, match=message):
        wilks.conditional_logit("y ~ a + b", choices(sizes=(5, 7)).assign(**changes), **{"group": "set"} | options)
