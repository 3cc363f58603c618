import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import wilks

TESTS = ["df", "rao", "wald", "lr"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 240))
    mean = np.exp(0.3 * a + 0.2 * b)
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "c": c,
            "g": rng.choice(list("uvw"), 240),
            "y": rng.poisson(rng.gamma(3, mean / 3)),
            "size": rng.gamma(2, mean),
            "flag": rng.binomial(1, mean / (1 + mean)),
            "set": np.arange(240) // 4,
            "chosen": pd.Series(a + rng.gumbel(size=240)).groupby(np.arange(240) // 4).rank() == 4,
        }
    )


def figures(result):
    return [result.df, result.rao.statistic, result.wald.statistic, result.lr.statistic]


def test_criteria_and_tests_agree_with_statsmodels(data):
    formulas = ["y ~ a", "y ~ a + b + g"]
    table = wilks.compare([wilks.glm(formula, data, family="poisson") for formula in formulas])
    small, big = (smf.glm(formula, data, family=sm.families.Poisson()).fit(tol=1e-12) for formula in formulas)
    assert list(table.index) == formulas
    for line, theirs in zip(table.itertuples(), (small, big), strict=True):
        sizes = theirs.llf, 240, len(theirs.params)
        measures = sm.tools.eval_measures
        expected = [theirs.llf, *(getattr(measures, name)(*sizes) for name in ("aic", "aicc", "bic", "hqic"))]
        assert [line.loglik, line.aic, line.aicc, line.bic, line.hq] == pytest.approx(expected)
        scores = theirs.model.score_obs(theirs.params)
        assert line.tic == pytest.approx(2 * np.trace(theirs.cov_params() @ scores.T @ scores) - 2 * theirs.llf)
    rao = small.score_test(exog_extra=big.model.exog[:, [1, 2, 4]])[0].item()
    wald = big.wald_test(np.eye(5)[[1, 2, 4]], scalar=True).statistic
    assert table[TESTS].iloc[1].tolist() == pytest.approx([3, rao, wald, 2 * (big.llf - small.llf)])
    assert table.p_lr.iloc[1] == pytest.approx(stats.chi2.sf(2 * (big.llf - small.llf), 3))
    assert table[TESTS].iloc[0].isna().all()
    assert table.aic_weight.iloc[1] == pytest.approx(1 / (1 + np.exp((big.aic - small.aic) / 2)))


@pytest.mark.parametrize(
    ("small", "big", "hypothesis"),
    [
        ("I(a + b)", "a + b", "a = b"),
        ("a + offset(b)", "a + b", "b = 1"),
        ("I(1e6 * a + 3e9)", "a + b", "b"),
        ("a + I(g == 'u')", "a + g", "g[T.v] = g[T.w]"),
        ("a", "a + b + I(a - b)", ["b", "I(a - b)"]),
    ],
)
@pytest.mark.parametrize("family", ["poisson", "gaussian", "negative_binomial"])
def test_nesting_is_found_from_the_columns_in_either_order(data, small, big, hypothesis, family):
    fits = [wilks.glm(f"y ~ {right}", data, family=family) for right in (small, big)]
    expected = figures(fits[1].test(hypothesis))
    for ordered in (fits, fits[::-1]):
        table = wilks.compare(ordered, calibration="asymptotic")
        assert table[TESTS].iloc[1].tolist() == pytest.approx(expected, rel=1e-6)


def test_a_line_lies_within_a_spline(data):
    fits = [wilks.glm(f"size ~ {right}", data) for right in ("a", "bs(a, df=5)")]
    theirs = sm.stats.anova_lm(*(smf.ols(f"size ~ {right}", data).fit() for right in ("a", "bs(a, df=5)")))
    assert wilks.compare(fits).p_lr.iloc[1] == pytest.approx(theirs["Pr(>F)"].iloc[1])


def test_names_do_not_make_models_nested(data):
    small = wilks.glm("flag ~ a", data, family="binomial")
    others = [
        wilks.glm("flag ~ a + b", data.assign(a=data.c), family="binomial"),
        wilks.glm("flag ~ a + b", data, family="binomial", link="probit"),
        wilks.glm("flag ~ a + b + offset(c)", data, family="binomial"),
        wilks.glm("flag ~ I(a + c / 1000) + b", data, family="binomial"),
    ]
    for other in others:
        assert wilks.compare([small, other])[TESTS].isna().all(axis=None)


def test_classes_and_separated_fits(data):
    small, big = (wilks.glm(f"g ~ {right}", data, family="multinomial") for right in ("a", "a + b"))
    assert wilks.compare([small, big])[TESTS].iloc[1].tolist() == pytest.approx(figures(big.test("b")))
    recoded = wilks.glm("g ~ a", data, family="multinomial", reference="w")
    assert wilks.compare([small, recoded]).aic.diff().iloc[1] == pytest.approx(0, abs=1e-8)
    data = data.assign(rare=data.flag * (data.index % 20 == 0))
    small, big = (wilks.glm(f"flag ~ {right}", data, family="binomial") for right in ("rare", "rare + a"))
    assert wilks.compare([small, big])[TESTS].iloc[1].tolist() == pytest.approx(figures(big.test("a")))


def test_fits_to_other_data_are_refused(data):
    def poisson(formula, table=data, **options):
        return wilks.glm(formula, table, family="poisson", **options)

    gaps = data.assign(y=data.y.mask(data.index < 2, 0), a=data.a.mask(data.index == 0), b=data.b.mask(data.index == 1))
    pairs = [
        (poisson("y ~ a"), poisson("y ~ a + b", data[1:]), "different rows"),
        (poisson("y ~ a", gaps), poisson("y ~ b", gaps), "different rows"),
        (poisson("y ~ a"), poisson("flag ~ a"), "different responses"),
        (poisson("y ~ a"), poisson("y ~ a", data.assign(y=data.y.to_numpy()[::-1])), "different responses"),
        (poisson("y ~ a"), poisson("y ~ a", var_weights="size"), "weights"),
        (wilks.glm("size ~ a", data), wilks.glm("log(size) ~ a", data), "different responses"),
    ]
    for first, second, message in pairs:
        with pytest.raises(wilks.InputError, match=message):
            wilks.compare([first, second])
    with pytest.raises(wilks.InputError, match="list or a dict"):
        wilks.compare(poisson("y ~ a"))


def test_one_response_may_be_written_in_several_ways(data):
    fits = [
        wilks.glm("flag ~ a", data, family="binomial", freq_weights=np.ones(240)),
        wilks.glm("cbind(flag, 1 - flag) ~ a", data, family="binomial"),
        wilks.glm("flag ~ a", data, family="multinomial", reference=1),
    ]
    np.testing.assert_allclose(wilks.compare(fits).bic_weight, 1 / 3)


def test_families_are_compared_by_name(data):
    table = wilks.compare({name: wilks.glm("y ~ a", data, family=name) for name in ("poisson", "negative_binomial")})
    assert list(table.k) == [2, 3] and table.aic.idxmin() == "negative_binomial"
    assert table.bic_weight.sum() == pytest.approx(1)


def test_conditional_logits(data):
    small, big = (wilks.conditional_logit(f"chosen ~ {right}", data, group="set") for right in ("I(a + set)", "a + g"))
    assert wilks.compare([small, big])[TESTS].iloc[1].tolist() == pytest.approx(figures(big.test("g")))
    best = wilks.conditional_logit("chosen ~ a + b + g + I(2 * set)", data, group="set").select(keep="b").best
    direct = wilks.conditional_logit("chosen ~ a + b", data, group="set")
    pd.testing.assert_frame_equal(best.to_frame(), direct.to_frame())
    pd.testing.assert_series_equal(best.predict(data), direct.predict(data))
    assert best.test("b").pvalue == pytest.approx(direct.test("b").pvalue, abs=0.02)
    assert wilks.compare([small, best]).lr.iloc[1] == pytest.approx(direct.test("b").lr.statistic)


def test_probabilities_are_not_weighed_against_densities(data):
    table = wilks.compare([wilks.glm("flag ~ a", data, family=family) for family in ("binomial", "gaussian")])
    assert table.aic.notna().all() and table.aic_weight.isna().all()


def poisson_logpdf(params, data):
    eta = params["level"] + sum(params[name] * data[name] for name in "abc" if name in params)
    return stats.poisson.logpmf(data["y"], np.exp(eta))


def test_a_users_likelihood_is_compared_and_searched_like_a_glm(data):
    ours = [wilks.mle(poisson_logpdf, data, dict.fromkeys(["level", *names], 0.0)) for names in ("a", "abc")]
    glms = [wilks.glm(f"y ~ {right}", data, family="poisson") for right in ("a", "a + b + c")]
    columns = ["loglik", "k", "bic", "tic", *TESTS]
    np.testing.assert_allclose(wilks.compare(ours)[columns], wilks.compare(glms)[columns], rtol=1e-5)
    assert wilks.compare([ours[0], glms[0]]).aic_weight.tolist() == pytest.approx([0.5, 0.5])
    with pytest.raises(wilks.InputError, match="different responses"):
        wilks.compare([ours[0], wilks.glm("I(2 * y) ~ a", data, family="poisson")])
    chosen, expected = ours[1].select("aic", keep="level"), glms[1].select("aic")
    np.testing.assert_allclose(chosen.table.aic, expected.table.aic, atol=1e-5)
    np.testing.assert_allclose(chosen.best.to_frame(), expected.best.to_frame(), rtol=1e-5)
    assert ours[1].plan().sample_size("a") == glms[1].plan().sample_size("a", method="schur")


def test_losses_that_are_no_likelihood_have_tests_and_tic_alone(data):
    def squares(params, data):
        return (data["size"] - params["level"] - params.get("a", 0) * data["a"]) ** 2 / 2

    small, big = (wilks.m_estimate(squares, data, dict.fromkeys(names, 0.0)) for names in (["level"], ["level", "a"]))
    table = wilks.compare([small, big])
    assert table.aic.isna().all()
    assert table.wald.iloc[1] == pytest.approx(
        smf.ols("size ~ a", data).fit(cov_type="HC0").tvalues["a"] ** 2, rel=1e-4
    )
    graph = wilks.score_matching("gaussian", data[["a", "b", "c"]].assign(d=data.a + data["size"] / 4))
    with pytest.raises(wilks.InputError, match="tic"):
        graph.select()
    chosen = graph.select("tic")
    best = chosen.best
    assert any({"a", "d"} <= set(term) for term in chosen.terms) and best.n_params < graph.n_params
    assert chosen.table.tic[0] == pytest.approx(best.deviance + 2 * best.effective_dimension)
    assert wilks.compare([best, graph]).df.iloc[1] == graph.n_params - best.n_params
