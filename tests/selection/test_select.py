import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit
from support import EXAMPLES
from threadpoolctl import threadpool_limits

import wilks

TERMS = ["a", "b", "c", "g", "a:b", "a:g"]
FAMILIES = {
    "normal": {},
    "flag": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "count": {"family": "poisson", "exposure": "time"},
    "spread": {"family": "negative_binomial"},
    "size": {"family": "gamma", "link": "log"},
    "wait": {"family": "gamma"},
    "claim": {"family": "tweedie", "var_power": 1.5},
    "kind": {"family": "multinomial"},
}


def table(seed=0, n=150):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n)) + 0.6 * rng.normal(size=n)
    g, time = rng.choice(list("uvw"), n), rng.uniform(1, 2, n)
    eta = 0.35 * a + 0.2 * b + 0.15 * a * b + 0.4 * (g == "v")
    mean = np.exp(eta / 2)
    responses = {
        "normal": eta + rng.normal(size=n),
        "flag": rng.binomial(1, expit(1.5 * eta)),
        "probit": rng.binomial(1, expit(1.5 * eta)),
        "count": rng.poisson(mean * time),
        "spread": rng.poisson(rng.gamma(2, mean)),
        "size": rng.gamma(3, mean),
        "wait": rng.gamma(9, mean**0.4),
        "claim": rng.gamma(2 * rng.poisson(mean), 0.5),
        "kind": np.digitize(eta + rng.logistic(size=n), [-0.5, 0.8]),
    }
    return pd.DataFrame({"a": a, "b": b, "c": c, "g": g, "time": time, **responses})


def marginal_subsets(terms):
    subsets = (set(subset) for size in range(len(terms) + 1) for subset in combinations(terms, size))
    return [subset for subset in subsets if all(set(term.split(":")) <= subset for term in subset)]


def formula(response, terms):
    return f"{response} ~ {' + '.join(terms) or 1}"


def brute_force(response, terms, data, criterion, **options):
    fits = (wilks.glm(formula(response, subset), data, **options) for subset in marginal_subsets(terms))
    return sorted(getattr(fit, criterion) for fit in fits)


@pytest.mark.parametrize("response", FAMILIES)
def test_the_exact_search_equals_fitting_every_formula(response):
    data, options = table(), FAMILIES[response]
    criterion = "aic" if response in ("flag", "size", "kind", "probit") else "bic"
    chosen = wilks.glm(formula(response, TERMS), data, **options).select(criterion, search="exact", top=5)
    expected = brute_force(response, TERMS, data, criterion, **options)
    np.testing.assert_allclose(chosen.table[criterion], expected[:5], atol=1e-5, rtol=0)
    assert getattr(chosen.best, criterion) == pytest.approx(expected[0], abs=1e-7)


@pytest.mark.parametrize("response", ["normal", "count", "spread", "size", "kind"])
def test_tic_is_each_models_own(response):
    data, options = table(1), FAMILIES[response]
    chosen = wilks.glm(formula(response, "abg"), data, **options).select("tic")
    np.testing.assert_allclose(
        chosen.table.tic, brute_force(response, "abg", data, "tic", **options), atol=1e-4, rtol=0
    )


def test_the_table_agrees_with_statsmodels():
    data = table(2)
    chosen = wilks.glm(formula("flag", TERMS), data, family="binomial").select("aic", top=100)
    assert len(chosen.table) == len(marginal_subsets(TERMS))
    for line in chosen.table.itertuples():
        theirs = smf.glm(f"flag ~ {line.terms.replace('(none)', '1')}", data, family=sm.families.Binomial()).fit()
        assert (line.aic, line.loglik, line.k) == pytest.approx((theirs.aic, theirs.llf, len(theirs.params)), abs=1e-5)


@pytest.mark.parametrize("seed", range(9))
def test_bounds_lose_none_of_the_best_models(seed):
    rng = np.random.default_rng(seed)
    family, n = ("binomial", "poisson", "gaussian")[seed % 3], (150, 1500, 600)[seed // 3]
    x = rng.standard_t(5, (n, 9)) @ (np.eye(9) + (seed % 2) * rng.normal(0, 0.4, (9, 9)))
    eta = x @ rng.normal(0, 4, 9) / np.sqrt(n)
    y = {"binomial": rng.binomial(1, expit(eta)), "poisson": rng.poisson(np.exp(eta / 3))}.get(family, eta)
    fit = wilks.glm_xy(
        np.column_stack([np.ones(n), x]), y + (family == "gaussian") * rng.normal(0, 2, n), family=family
    )
    every, pruned = fit.select(search="exact", top=512), fit.select(search="exact", top=3)
    assert len(set(every.table.terms)) == 512 > pruned.n_fitted
    assert list(pruned.table.terms) == list(every.table.terms[:3])


def greedy(response, data, start, moves, **options):
    allowed, path = marginal_subsets(TERMS), [start]
    aic = {frozenset(terms): wilks.glm(formula(response, terms), data, **options).aic for terms in allowed}
    while True:
        here = path[-1]
        near = [terms for terms in allowed if len(terms ^ here) == 1 and len(terms) - len(here) in moves]
        best = min([here, *near], key=lambda terms: aic[frozenset(terms)])
        if best == here:
            return [aic[frozenset(terms)] for terms in path]
        path.append(best)


@pytest.mark.parametrize("response", ["normal", "flag", "spread"])
@pytest.mark.parametrize(
    ("search", "start", "moves"), [("stepwise", TERMS, (-1, 1)), ("backward", TERMS, (-1,)), ("forward", [], (1,))]
)
def test_each_step_is_the_best_single_change(response, search, start, moves):
    data, options = table(3, 400), FAMILIES[response]
    chosen = wilks.glm(formula(response, TERMS), data, **options).select("aic", search=search)
    np.testing.assert_allclose(chosen.table.aic, greedy(response, data, set(start), moves, **options), atol=1e-5)


def test_the_nested_search_finds_a_polynomials_degree():
    x = np.linspace(-1, 1, 200)
    data = {"x": x, "y": x - 2 * x**3 + np.random.default_rng(0).normal(0, 0.1, 200)}
    chosen = wilks.glm("y ~ x + I(x**2) + I(x**3) + I(x**4) + I(x**5)", data).select(search="nested")
    assert list(chosen.table.k) == [2, 3, 4, 5, 6, 7]
    assert chosen.best.n_params == 4


def test_the_best_fit_keeps_the_rows_and_predicts_from_its_own_columns():
    data = table(4, 600).rename(columns={"a": "my a"})
    data.loc[:20, "c"] = np.nan
    best = wilks.glm("count ~ `my a` + c + g + offset(log(time))", data, family="poisson").select(keep="g").best
    direct = wilks.glm("count ~ `my a` + g + offset(log(time))", data.dropna(), family="poisson")
    assert best.n == 579 and best.to_dict()["formula"] == direct.to_dict()["formula"]
    pd.testing.assert_frame_equal(best.to_frame(), direct.to_frame())
    new = data.drop(columns="c").head()
    pd.testing.assert_frame_equal(best.predict(new, level=0.9), direct.predict(new, level=0.9))
    assert best.test("g").lr.statistic == pytest.approx(direct.test("g").lr.statistic)


def test_a_matrix_keeps_its_intercept_and_predicts_from_all_columns_or_the_chosen():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(200), rng.normal(size=(200, 4))])
    best = wilks.glm_xy(x, x[:, 2] + rng.normal(size=200)).select().best
    assert list(best.coef.index) == ["x0", "x2"]
    np.testing.assert_allclose([best.predict(x), best.predict(x[:, [0, 2]])], [x[:, [0, 2]] @ best.coef] * 2)


@pytest.mark.parametrize("trouble", ["aliased", "offset far from zero", "separated", "units"])
def test_awkward_designs_give_the_same_as_refitting(trouble):
    data = table(5)
    data["d"] = {
        "aliased": data.a + data.b,
        "offset far from zero": 1e7 + data.normal,
        "separated": data.flag * (data.index % 9 == 0),
        "units": data.normal * 1e-9,
    }[trouble]
    fit = wilks.glm(formula("flag", "abcdg"), data, family="binomial")
    expected = brute_force("flag", "abcdg", data, "aic", family="binomial")
    np.testing.assert_allclose(fit.select("aic", top=8).table.aic, expected[:8], atol=1e-5)
    stepped = fit.select("aic", search="stepwise")
    assert stepped.best.aic == pytest.approx(stepped.table.aic.iloc[-1], abs=1e-5)


def test_every_listed_model_is_its_formula_when_terms_lend_columns():
    data = table(6).assign(h=np.arange(150) % 2 == 0).astype({"h": str})
    for line in wilks.glm("size ~ 0 + g + h + a", data).select().table.itertuples():
        if line.k > 1:
            assert wilks.glm(f"size ~ 0 + {line.terms}", data).bic == pytest.approx(line.bic)


def test_a_quasi_family_is_judged_by_the_scaled_deviance():
    data = table(7)
    whole = wilks.glm("spread ~ a + b + c", data, family="quasipoisson")
    chosen = whole.select("aic")
    assert chosen.table.aic[0] == pytest.approx(chosen.best.deviance / whole.dispersion + 2 * chosen.best.k)
    assert "QAIC" in str(chosen)


def test_repeats_row_order_and_threads_change_nothing():
    data = table(8).assign(copies=np.arange(150) % 3 + 1)
    repeated = data.loc[data.index.repeat(data.copies)].sample(frac=1, random_state=0)
    with threadpool_limits(1):
        first = wilks.glm(formula("flag", TERMS), data, family="binomial", freq_weights="copies").select()
    with threadpool_limits(2):
        second = wilks.glm(formula("flag", TERMS), repeated, family="binomial").select()
    pd.testing.assert_frame_equal(first.table, second.table, atol=1e-5)


def test_the_printout_warns_of_p_values_and_fits_80_columns():
    chosen = wilks.glm(formula("normal", TERMS), table()).select()
    assert "P-values after selection are too small" in str(chosen)
    assert max(map(len, str(chosen).splitlines())) <= 80
    assert any("too small" in note for note in chosen.best.notes)


def test_a_model_with_no_terms_is_its_own_best():
    assert wilks.glm("normal ~ 1", table()).select().best.n_params == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "cp"}, "no criterion"),
        ({"search": "stepwize"}, "stepwise"),
        ({"keep": "z"}, "no term"),
        ({"top": 0}, "top must"),
        ({"search": "exact"}, "Too many terms for an exact search"),
    ],
)
def test_mistakes_are_named(options, message):
    rng = np.random.default_rng(0)
    with pytest.raises(wilks.InputError, match=message):
        wilks.glm_xy(rng.normal(size=(200, 60)), rng.normal(size=200)).select(**options)


def test_a_search_stops_at_the_limit_on_subsets(monkeypatch):
    monkeypatch.setattr("wilks.selection.searches.MAX_SUBSETS", 25)
    with pytest.raises(wilks.InputError, match="Too many subsets to fit"):
        wilks.glm(formula("normal", TERMS), table()).select(top=100)


def test_the_command_prints_json(run):
    arguments = ["select", EXAMPLES / "challenger.csv", "damaged ~ temperature + pressure", "--family", "binomial"]
    figures = json.loads(run(*arguments, "--json").out)
    assert figures["terms"] == ["temperature"] and len(figures["table"]) == 4
    assert figures["best"]["coef"]["temperature"] == pytest.approx(-0.2322, abs=1e-4)
    assert run(*arguments, "--criterion", "r2").status == 2
