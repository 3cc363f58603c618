"""Arrays, results and `wilks test`, as a user meets them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from regression_cases import FAMILIES, sample, term_table
from support import EXAMPLES

import wilks
from wilks import InputError

DATA, _ = sample("poisson")
X, Y = np.column_stack([np.ones(120), DATA.x]), DATA.y.to_numpy()
CHALLENGER = ("test", EXAMPLES / "challenger.csv", "damaged ~ temperature", "--family", "binomial")


def test_every_form_of_a_binomial_response():
    data, _ = sample("binomial")
    long = data.loc[data.index.repeat(data.t)]
    long = long.assign(y=long.groupby(level=0).cumcount() < long.y)
    fits = [
        wilks.glm("y ~ x", data, family="binomial", trials="t"),
        wilks.glm("cbind(y, t - y) ~ x", data, family="binomial"),
        wilks.glm("I(y / t) ~ x", data, family="binomial", var_weights="t"),
        *(wilks.glm_xy(np.c_[np.ones(len(y)), long.x], y, family="binomial") for y in (long.y, long.y * 1)),
        wilks.glm("y ~ x", long.assign(y=np.where(long.y, "yes", "no")), family="binomial"),
    ]
    assert_allclose([fit.to_frame() for fit in fits], [fits[0].to_frame()] * 6, rtol=1e-8)


def test_exposure_is_a_log_offset():
    fit = wilks.glm("y ~ x", DATA, family="poisson", exposure="w")
    for other in (
        wilks.glm("y ~ x + offset(log(w))", DATA, family="poisson"),
        wilks.glm_xy(X, Y, family="poisson", offset=np.log(DATA.w)),
    ):
        assert_allclose(other.to_frame(), fit.to_frame(), rtol=1e-9)
    assert_allclose(fit.predict({"x": [0, 0], "w": [1, 5]}), np.exp(fit.coef["Intercept"]) * np.array([1, 5]))


def test_predictions_keep_their_rows_and_name_an_unseen_level():
    fit = wilks.glm("y ~ x + g", DATA, family="poisson")
    new = pd.DataFrame({"x": [0, np.nan], "g": ["b", "a"]}, ["first", "second"])
    means = fit.predict(new)
    assert means["first"] == pytest.approx(np.exp(fit.coef["Intercept"] + fit.coef["g[T.b]"]))
    assert np.isnan(means["second"])
    with pytest.raises(InputError, match="zebra"):
        fit.predict(new.assign(x=0, g="zebra"))


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (np.where(X > 0.9, np.nan, X), Y, {}, "column x0 has nan in row 1"),
        (X, np.where(Y > 5, np.inf, Y), {}, "finite"),
        (X[:0], Y[:0], {}, "empty"),
        (X, Y[1:], {}, "120"),
        (X * 1j, Y, {}, "real numbers"),
        (X, Y, {"names": ["a", "a"]}, "must differ"),
        (X, Y, {"family": "binomial"}, "between 0 and 1"),
        (X, -Y, {"family": "poisson"}, "zero or more"),
        (X, Y, {"family": "gamma"}, "positive"),
        (X, Y, {"family": "poison"}, "Did you mean 'poisson'"),
        (X, Y, {"family": "poisson", "link": "logit"}, "no link"),
        (X, Y, {"family": "tweedie"}, "var_power"),
        (X, Y, {"var_weights": X[:, 1]}, "zero or more"),
        (X, Y, {"robust": "HC9"}, "robust"),
        (X, Y, {"cluster": X[:, 0]}, "one cluster"),
    ],
)
def test_bad_input_names_the_cause(x, y, options, message):
    with pytest.raises(InputError, match=message):
        wilks.glm_xy(x, y, **options)


def test_editing_the_arrays_never_gives_a_wrong_answer():
    x, y = X.copy(), Y.astype(float)
    fit, expected = wilks.glm_xy(x, y, family="poisson"), term_table(wilks.glm_xy(X, Y, family="poisson"))
    x[:], y[:] = 1, 1
    assert_allclose(term_table(fit), expected)
    large = np.random.default_rng(0).normal(size=(30_000, 20))
    fit = wilks.glm_xy(large, large[:, 0] + np.resize([-2, 2], 30_000) > 0, family="binomial")
    large[12_345, 7] += 1
    with pytest.raises(InputError, match="changed since the fit"):
        term_table(fit)


def test_a_fit_prints_exports_and_pickles():
    name = "<b>" + "long " * 30
    fit = wilks.glm_xy(X, Y, names=["Intercept", name], family="poisson")
    assert max(map(len, str(fit).splitlines())) <= 80
    assert "<b>" not in fit._repr_html_()
    assert json.loads(fit.to_json())["coef"] == fit.coef.to_dict()
    assert_allclose(term_table(pickle.loads(pickle.dumps(fit))), term_table(fit))


def test_challenger_prints_the_three_tests(run):
    result = run(*CHALLENGER)
    assert result.status == 0
    assert all(figure in result.out for figure in ("7.952", "7.231", "4.601"))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_command_line_gives_pythons_figures(run, tmp_path, family):
    data, options = sample(family)
    data.to_parquet(tmp_path / "data.parquet")
    options |= {"freq_weights": "w", "cluster": "c", "robust": "HC1"}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items() if value]
    result = run(
        "test", tmp_path / "data.parquet", "y ~ x * g", *flags, "--type=3", "--calibration=asymptotic", "--json"
    )
    fit, figures = wilks.glm("y ~ x * g", data, **options), json.loads(result.out)
    assert figures["se"] == pytest.approx(fit.se.to_dict())
    assert [term["lr"]["statistic"] for term in figures["terms"].values()] == pytest.approx(list(term_table(fit, 3).lr))


def test_the_command_line_adds_hypotheses_intervals_and_predictions(run):
    extras = (
        "--hypothesis",
        "temperature = -0.1",
        "--confint",
        "lr",
        "--predict",
        CHALLENGER[1],
        "--residuals=pearson",
    )
    figures = json.loads(run(*CHALLENGER, *extras, "--calibration=asymptotic", "--json").out)
    fit = wilks.glm(CHALLENGER[2], CHALLENGER[1], family="binomial")
    assert (
        figures["tests"][0]["lr"]["statistic"] == fit.test({"temperature": -0.1}, calibration="asymptotic").lr.statistic
    )
    assert figures["confint"] == fit.confint().to_dict("index")
    assert figures["predictions"]["1"] == pytest.approx(fit.predict(level=0.95).iloc[0].to_dict())
    assert figures["residuals"]["23"]["pearson"] == pytest.approx(fit.residuals("pearson").iloc[-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("absent.csv", "y ~ x"), "absent.csv"),
        ((CHALLENGER[1], "damaged ~ temprature"), "Did you mean 'temperature'"),
        ((CHALLENGER[1], "temperature ~ damaged", "--family", "binomial"), "between 0 and 1"),
        ((*CHALLENGER[1:], "--hypothesis", "temperature > 0"), "equality"),
        ((*CHALLENGER[1:], "--confint", "lr", "--level", "95"), "between 0 and 1"),
        ((*CHALLENGER[1:], "--type", "1"), "type of table"),
    ],
)
def test_a_mistake_is_a_short_message(run, arguments, message):
    result = run("test", *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert len(result.err.splitlines()) <= 2
