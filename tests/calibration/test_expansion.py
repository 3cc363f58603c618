"""The second-order terms, against a published vector, exact enumeration and simulation."""

import itertools

import numpy as np
import pytest
from scipy import stats

import wilks


def expansion_of(fit, hypothesis):
    return fit.test(hypothesis)._calibration.diagnosis.expansion


def twenty_rows():
    i = np.arange(20)
    return np.column_stack([np.ones(20), (i - 9.5) / 5, i % 3 == 0]), np.array(list("00010010010101011001"), dtype=int)


def test_logistic_terms_match_the_checked_vector():
    found = expansion_of(wilks.glm_xy(*twenty_rows(), family="binomial"), "x2")
    assert found[1:] == pytest.approx([0.14626, 1.17850, -0.56808, 0.00853, -0.09537, 0.32511, 0.45941], abs=1e-5)


def test_two_classes_have_the_terms_of_the_logistic_model():
    classes = expansion_of(wilks.glm_xy(*twenty_rows(), family="multinomial"), "x2")
    assert classes[:7] == pytest.approx(expansion_of(wilks.glm_xy(*twenty_rows(), family="binomial"), "x2")[:7])


@pytest.mark.parametrize("link", ["log", "identity", "sqrt"])
def test_three_poisson_groups_against_enumeration(link):
    """The tests of equal means do not depend on the link, so neither may their moments."""
    counts = np.array(list(itertools.product(range(75), repeat=3)))[1:]
    chance = stats.poisson.pmf(counts, 30).prod(axis=1)
    mean = counts.mean(axis=1, keepdims=True)
    rao, lr = (
        ((counts - mean) ** 2 / mean).sum(axis=1),
        2 * stats.entropy(counts, mean + 0 * counts, axis=1) * counts.sum(axis=1),
    )
    found = expansion_of(wilks.glm("y ~ g", {"y": [30, 30, 30], "g": list("abc")}, family="poisson", link=link), "g")
    assert found.bartlett == pytest.approx(chance @ lr - 2, rel=0.06)
    assert found.a1 / 12 == pytest.approx(chance @ rao - 2, abs=1e-6)
    assert (found.a1 + found.a2) / 3 == pytest.approx(chance @ (rao - 2) ** 2 - 4, rel=0.03)


def test_bartlett_term_of_a_contingency_table_is_williams():
    table = np.array([[20, 30, 10], [40, 60, 20], [10, 15, 5]])
    rows = {"g": np.repeat(list("abc"), 3), "y": np.tile(list("uvw"), 3), "w": table.ravel()}
    found = expansion_of(wilks.glm("y ~ g", rows, family="multinomial", freq_weights="w"), "g")
    n = table.sum()
    assert found.bartlett == pytest.approx(np.prod([n * (1 / table.sum(axis)).sum() - 1 for axis in (0, 1)]) / (6 * n))


def test_probit_terms_predict_the_means_of_refits():
    x, y = twenty_rows()
    result = wilks.glm_xy(x, 2 * y + 1, trials=4, family="binomial", link="probit").test(
        ["x1", "x2"], n_resamples=60_000
    )
    found, means = result._calibration.diagnosis.expansion, result.resampled.mean()
    assert means.lr - means.rao == pytest.approx(found.bartlett - found.a1 / 12, rel=0.15)
