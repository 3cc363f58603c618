import json
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import wilks
from wilks.data.layouts import PlainNames
from wilks.inference.estimate import Estimate
from wilks.models import autodiff, score_matching
from wilks.models.observed import Sampling
from wilks.solver.optimum import minimise

PRECISION = np.array([[2.0, -0.8, 0], [-0.8, 1.5, 0.5], [0, 0.5, 1]])
FIRST, SECOND = np.triu_indices(3)


def normal_rows(n=300, seed=0):
    return np.random.default_rng(seed).multivariate_normal([1, -2, 0.5], np.linalg.inv(PRECISION), n)


def normal_statistic(z):
    return {"k": -z[FIRST] * z[SECOND] * np.where(FIRST == SECOND, 0.5, 1), "shift": z}


def test_one_normal_variable_by_hand():
    """The precision is one over the mean square, with the delta method's variance."""
    z = np.random.default_rng(0).normal(0, 0.5, 700)
    fit, square = wilks.score_matching(lambda z: -(z**2) / 2, z), np.mean(z**2)
    assert_allclose([fit.coef["t0"], fit.se["t0"]], [1 / square, np.std(z**2) / square**2 / np.sqrt(700)])
    scores = 3.5 * z**2 - 1
    assert_allclose(fit.test({"t0": 3.5}).rao.statistic, scores.sum() ** 2 / (scores @ scores))
    assert_allclose(fit.tic, -700 / square + 2 * np.var(z**2) / square**3)


def test_the_loss_is_hyvarinens_score():
    z = np.random.default_rng(1).normal(size=200)
    fit = wilks.score_matching(lambda z: jnp.array([z, z**2]), z, base=lambda z: -(z**4) / 4, names=["a", "b"])

    def hyvarinen(p, z):
        return (p["a"] + 2 * p["b"] * z - z**3) ** 2 / 2 + 2 * p["b"] - 3 * z**2

    slopes = np.column_stack([np.ones(200), 2 * z])
    assert_allclose(fit.coef, np.linalg.solve(slopes.T @ slopes, slopes.T @ z**3 - [0, 400]))
    assert_allclose(fit.deviance, 2 * hyvarinen(fit.coef, z).sum())


@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(300) // 4}, {"freq_weights": np.arange(300) % 3}])
def test_the_graphical_model_is_the_general_one_in_standard_units(options):
    z = normal_rows()
    covariance = np.cov(z.T, ddof=0, fweights=options.get("freq_weights"))
    spread = np.sqrt(covariance.diagonal())
    graph = wilks.score_matching("gaussian", z, **options)
    general = wilks.score_matching(normal_statistic, z / spread, **options)
    assert_allclose(graph.coef, np.linalg.inv(covariance)[FIRST, SECOND])
    assert_allclose(graph.se * spread[FIRST] * spread[SECOND], general.se[:6])
    ours, theirs = graph.test(["x2:x0", "x1:x2"]), general.test(["k[2]", "k[4]"])
    for test in ("rao", "wald", "lr"):
        assert_allclose(getattr(ours, test).log10_pvalue, getattr(theirs, test).log10_pvalue)


@pytest.mark.parametrize("statistic", ["gaussian", normal_statistic])
@pytest.mark.parametrize("options", [{"robust": "HC1"}, {"cluster": np.arange(300) // 4}])
def test_closed_forms_equal_null_fits(statistic, options, monkeypatch):
    fit = wilks.score_matching(statistic, normal_rows(), **options)
    a, b, c = fit.coef.index[:3]

    def figures():
        tables = [fit.anova().iloc[:, :8], fit.test(f"{a} + 2*{b} = 0.3, {c} = 0.1").to_frame().iloc[:, :2]]
        return np.concatenate([np.ravel(table) for table in [*tables, fit.confint(test="rao")]]).astype(float)

    quick = figures()
    monkeypatch.setattr(score_matching.ScoreMatching, "has_meat_along", False)
    assert_allclose(quick, figures(), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(30) // 2}, {"freq_weights": np.arange(30) % 3 + 1}])
def test_a_graph_with_fewer_rows_than_coefficients_has_the_sandwichs_wald(options):
    fit = wilks.score_matching("gaussian", np.random.default_rng(0).normal(size=(30, 9)), **options)
    table = fit.anova()
    assert_allclose(table.wald, ((fit.coef / fit.se) ** 2)[table.index], rtol=1e-7)


def test_edges_do_not_depend_on_units_or_row_order():
    z = normal_rows()
    tables = [wilks.score_matching("gaussian", rows).anova() for rows in (z, (z * [1e6, 1, 1e-5] + [1e9, 0, 0])[::-1])]
    assert list(tables[0].index) == ["x0:x1", "x0:x2", "x1:x2"]
    assert_allclose(tables[0].iloc[:, :8], tables[1].iloc[:, :8], rtol=1e-6)


@pytest.mark.parametrize("n", [100, 600])
def test_absent_edges_are_rejected_at_the_stated_level(n):
    """Heavy tails, and a variance at which the plain chi-square would reject most of them."""
    rng = np.random.default_rng(2)
    z = rng.standard_t(8, (n, 40)) / 2
    z[:, 1] += z[:, 0]
    p = wilks.score_matching("gaussian", z).anova().p
    assert p["x0:x1"] < 0.01
    assert 0.03 < (p.drop("x0:x1") < 0.05).mean() < 0.07


@pytest.mark.parametrize("tested", [["t3"], ["t2", "t3"]])
def test_a_quartic_term_is_rejected_at_the_stated_level(tested):
    rng, powers = np.random.default_rng(3), np.arange(1, 5)
    naming, results = PlainNames("", ("t0", "t1", "t2", "t3")), []
    for z in rng.normal(size=(500, 200, 1, 1)):  # The derivatives are written out, as tracing each fit is slow.
        terms = powers * z ** (powers - 1), (powers * (powers - 1) * z ** (powers - 2).clip(0))[:, 0], np.zeros(200)
        model = score_matching.GeneralFamily(*terms, Sampling(200))
        result = wilks.Fit(Estimate(model, minimise(model)), naming, "").test(tested)
        results.append((result.pvalue, result.rao.pvalue))
    reported, textbook = (np.array(results) < 0.05).mean(axis=0)
    assert 0.03 < reported < 0.075 and textbook > 0.11


@pytest.mark.parametrize("size", [1, 6])
def test_the_jackknife_equals_refits_without_each_cluster(size):
    z, groups = np.random.default_rng(4).normal(size=30), np.arange(30) // size
    fit = wilks.score_matching(lambda z: [z, z**2], z, cluster=groups if size > 1 else None)
    kept = (z[groups != group] for group in np.unique(groups))
    moves = np.array([[rest.mean() / rest.var(), -0.5 / rest.var()] for rest in kept]) - fit.coef.to_numpy()
    assert_allclose(fit._estimate.model.jackknife, moves.T @ moves, rtol=1e-4)


def test_a_selected_model_reports_what_a_fit_of_its_terms_does():
    z = np.random.default_rng(0).normal(size=(300, 2))
    best = wilks.score_matching(lambda z: {"square": z**2, "cross": z[0] * z[1]}, z).select("tic").best
    direct = wilks.score_matching(lambda z: {"square": z**2}, z)
    for hypothesis in ("square[0] = -0.4", "square"):  # At zero, every row has the same score.
        assert best.test(hypothesis).log10_pvalue == pytest.approx(direct.test(hypothesis).log10_pvalue)
    assert direct.test("square").pvalue < 1e-20


def test_it_compiles_once_and_still_sees_changes():
    def fitted(n):
        return wilks.score_matching(lambda z: -scale * weights * z**2, normal_rows(n)).coef

    scale, weights = 1.0, np.ones(3)
    first, compiled = fitted(300), autodiff._matching_terms.cache_info().misses
    weights = np.array([1, 2, 4.0])
    fitted(1300)
    assert_allclose(fitted(300), first / weights)
    assert autodiff._matching_terms.cache_info().misses == compiled
    scale = 3.0
    assert_allclose(fitted(300), first / weights / 3)


def test_tables_missing_values_and_printing():
    table = pd.DataFrame(normal_rows(), columns=["a", "b", "c"]).assign(firm=np.arange(300) // 5)
    table.loc[3, "b"] = np.nan
    fit = wilks.score_matching("gaussian", table, cluster="firm")
    assert (fit.n, fit.notes) == (299, ["Dropped 1 of 300 rows with missing values."])
    assert "a:c" in str(fit)
    assert json.loads(fit.to_json())["loglik"] is None
    assert fit.test(lambda k: k["a:b"] / np.sqrt(k["a:a"] * k["b:b"]) + 0.8 / np.sqrt(3)).pvalue > 0.01


def test_a_repeated_entry_is_aliased():
    fit = wilks.score_matching(lambda z: [z, z**2, 3 * z, 1.0], normal_rows()[:, 0])
    assert list(fit.coef.isna()) == [False, False, True, True]


def test_the_graphical_model_needs_no_jax():
    fit = "wilks.score_matching('gaussian', [[1, 2], [3, 1], [0, 0]])"
    code = f"import sys, wilks; {fit}.se; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("statistic", "data", "options", "message"),
    [
        ("gausian", normal_rows(), {}, "Did you mean 'gaussian'"),
        ("gaussian", normal_rows(3), {}, "more than 3 rows"),
        ("gaussian", np.ones((200, 101)), {}, "Too many variables"),
        ("gaussian", normal_rows() * [1, 0, 1] + 0.1, {}, "constant or combinations of the others: x1"),
        ("gaussian", {"a": [1, 2, 4], "b": ["x", "y", "z"]}, {}, "Cannot use b"),
        ("gaussian", [[1, np.inf], [2, 3]], {}, "x1 must be finite, but row 1"),
        ("gaussian", normal_rows(), {"robust": "HC3"}, "Use HC0 or HC1"),
        (np.exp, normal_rows(), {}, "jax.numpy"),
        (jnp.sqrt, [1.0, -1.0, 2.0], {}, "at row 2"),
        (lambda z: [z, z**2], [2.0, 2.0], {}, "no minimum"),
        (jnp.square, normal_rows(), {"base": jnp.square}, "a single number"),
    ],
)
def test_bad_input_is_named(statistic, data, options, message):
    with pytest.raises(wilks.InputError, match=message):
        wilks.score_matching(statistic, data, **options)
