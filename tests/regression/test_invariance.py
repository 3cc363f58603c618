"""What no figure may depend on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from regression_cases import FAMILIES, sample, statistics, term_table
from scipy import sparse
from threadpoolctl import threadpool_limits

import wilks

FORMULA = "y ~ x + g * h"
every_family = pytest.mark.parametrize("family", FAMILIES)
every_covariance = pytest.mark.parametrize("extra", [{}, {"robust": "HC3"}, {"cluster": "c"}], ids=str)


def figures(data, formula=FORMULA, **options):
    fit = wilks.glm(formula, data, **options)
    scalars = [fit.n, fit.df_resid, fit.loglik, fit.bic, fit.dispersion, *fit.omega, fit.geometry.critical_n]
    return np.array([*scalars, *term_table(fit).to_numpy().ravel(), *term_table(fit, 3).to_numpy().ravel()])


@every_family
@every_covariance
def test_units_row_order_and_baselines(family, extra):
    data, options = sample(family)
    expected = figures(data, **options, **extra)
    changed = data.sample(frac=1, random_state=1).replace({"g": {"a": "z"}, "h": {"u": "w"}})
    if family == "multinomial":
        options["reference"] = "r"
    for x in (1e-12 * changed.x, 1e9 * changed.x, 1.7e9 + 86_400 * changed.x):
        assert_allclose(figures(changed.assign(x=x), **options, **extra), expected, rtol=2e-6, atol=1e-8)


@every_family
@every_covariance
def test_frequency_weights_are_repeated_rows(family, extra):
    data, options = sample(family)
    data.loc[:5, "w"] = 0
    repeated = data.loc[data.index.repeat(data.w)]
    weighted = figures(data, freq_weights="w", **options, **extra)
    assert_allclose(weighted, figures(repeated, **options, **extra), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian", "tweedie", "quasipoisson"])
@pytest.mark.parametrize("unit", [1e-10, 1e10])
def test_units_of_the_response_and_of_precisions(family, unit):
    data, options = sample(family)
    tables = [
        term_table(wilks.glm(FORMULA, table, var_weights="w", **options))
        for table in (data, data.assign(y=unit * data.y), data.assign(w=unit * data.w))
    ]
    assert_allclose(tables[1:], [tables[0]] * 2, rtol=1e-6, atol=1e-8)


@every_family
def test_type_three_is_the_test_under_sum_coding(family):
    data, options = sample(family)
    g = [(data.g == level) * 1.0 - (data.g == "c") for level in "ab"]
    h = np.where(data.h == "u", 1.0, -1.0)
    coded = data.assign(g1=g[0], g2=g[1], h1=h, i1=g[0] * h, i2=g[1] * h)
    summed = wilks.glm("y ~ x + g1 + g2 + h1 + i1 + i2", coded, **options)
    expected = [statistics(summed, terms) for terms in (["x"], ["g1", "g2"], ["h1"], ["i1", "i2"])]
    assert_allclose(term_table(wilks.glm(FORMULA, data, **options), 3).iloc[:, 1:], expected, rtol=1e-6)


@every_family
def test_large_fits_in_any_layout_and_on_any_threads(family):
    """Past 12,000 rows a fit starts from a subsample and takes quasi-Newton steps. Its repeats show the answer."""
    data, options = sample(family, n=300)
    dummies = pd.get_dummies(data.c, drop_first=True)
    x = np.column_stack([np.ones(300), data.x, dummies]).astype(np.float32)

    def fitted(x, rows, **more):
        trials = {"trials": data.t.to_numpy()[rows]} if "t" in data else {}
        fit = wilks.glm_xy(x, data.y.to_numpy()[rows], **options | trials | more)
        return np.array([*fit.coef, *fit.se, fit.deviance, *statistics(fit, "x1")])

    expected = fitted(x.astype(float), np.arange(300), freq_weights=np.full(300, 120))
    rows = np.repeat(np.argsort(data.y.to_numpy()), 120)
    with threadpool_limits(1):
        alone = fitted(x[rows], rows)
    with threadpool_limits(2):
        assert_allclose(fitted(x[rows], rows), alone, rtol=1e-12)
    assert_allclose([alone, fitted(sparse.csr_array(x[rows]), rows)], [expected] * 2, rtol=1e-6)


def test_every_kind_of_table_gives_the_same_fit():
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    data, options = sample("poisson")
    lists = data.to_dict("list")
    for table in (lists, polars.DataFrame(lists), arrow.table(lists)):
        assert_allclose(figures(table, **options), figures(data, **options), rtol=1e-12)
