"""Names, order and values of a formula's columns, against formulaic's own matrices."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest

from wilks.data.formula import matrix, read_design, read_regression
from wilks.numerics.coded import CodedDesign


def design_of(right, table):
    data = read_design(right, table, {})
    return data.rows.whole.x, data.layout


def make_table(n=300, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 2, n),
            "my x": rng.normal(size=n),
            "k": rng.integers(1, 5, n),
            "flag": rng.random(n) < 0.4,
            "a": rng.choice(["b", "A", "a"], n),
            "b": pd.Categorical(rng.choice(["lo", "hi"], n), categories=["lo", "hi"]),
            "c": rng.choice(list("pqrs"), n),
        }
    )


TABLE = make_table()
FORMULAS = [
    "1",
    "x + z",
    "a",
    "0 + a + b",
    "a*b - 1",
    "a*b*c",
    "a:b",
    "a:b:c",
    "0 + a:b",
    "a*b - a",
    "b + a:b + c:b:a",
    "x:a",
    "a/x",
    "(a + b)/c",
    "a*x*z",
    "(a + b + x + c)**2",
    "(a + b + x)^3 - a:b",
    "(a + x):(b + z)",
    "flag*a + C(flag):x",
    "C(k) + C(k):z",
    "log(z) + np.exp(x) + I(x**2) + I(x*z/2 - 1) + {x+1}",
    "`my x` + I(`my x`**2):a",
    "I((x > 0) & (z < 1.5)) + I(a == 'b')",
    "C(a, contr.sum)*C(c, contr.helmert) + x:C(k, contr.poly)",
    "C(a, contr.treatment('b')) + C(c, Treatment(reference='r')) + C(k, contr.diff) + C(b, contr.SAS)",
    "C(a, levels=['b', 'a', 'A']) + C(c, Sum)",
    "C(a, [[1, 0], [0, 2], [-1, -1]])",
    "poly(x, 3)*a + poly(z, 2, raw=True)",
    "b:poly(x, 2):c:poly(z, 2)",
    "scale(x) + center(z) + standardize(k) + scale(log(scale(z) + 5))",
    "bs(x, df=6) + bs(z, knots=[1.3, 1.6], degree=2):b",
    ".",
    ". - a - x + k:z",
]


@pytest.fixture(params=["dense", "coded"])
def form(request, monkeypatch):
    if request.param == "coded":
        monkeypatch.setattr(matrix, "MOST_DENSE_CELLS", 0)
        monkeypatch.setattr(matrix, "_COLUMNS_PER_STRAND", 0)


def assert_as_formulaic(right):
    expected = formulaic.model_matrix(f"y ~ {right}", TABLE).rhs
    data = read_regression(f"y ~ {right}", TABLE, {})
    assert data.layout.names == tuple(expected.columns), right
    np.testing.assert_allclose(data.rows.whole.x.toarray(), expected.to_numpy(float), atol=1e-12)
    terms = {str(term): tuple(at) for term, at in expected.model_spec.term_indices.items() if str(term) != "1" and at}
    assert {name: term.columns for name, term in data.layout.terms.items()} == terms
    return data


@pytest.mark.parametrize("right", FORMULAS)
def test_columns_are_formulaics_and_new_rows_are_coded_alike(right, form):
    data = pickle.loads(pickle.dumps(assert_as_formulaic(right)))
    new = data.layout.encode(TABLE.iloc[5:8].drop(columns="y"), {})
    np.testing.assert_allclose(new.x.toarray(), data.rows.whole.x.toarray()[5:8], atol=1e-12)
    assert list(new.labels) == [5, 6, 7]


def random_terms(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "c", "x", "z", "C(k)"])
    operator = rng.choice(["+", "+", "*", ":", ":", "/"])
    return f"({random_terms(rng, depth - 1)} {operator} {random_terms(rng, rng.integers(depth))})"


def test_random_formulas_match_formulaic(form):
    rng = np.random.default_rng(1)
    for _ in range(40):
        assert_as_formulaic(random_terms(rng, 3) + rng.choice(["", " - 1", " - a"]))


@pytest.mark.parametrize("right", ["{a}*{c}*x", "{c}:{a} + {a} + {c} + {b}:{a}:{c}", "{a}*poly(x, 2)", "{a}*{c} - {a}"])
@pytest.mark.parametrize("coding", ["treatment", "helmert", "SAS"])
def test_balanced_contrasts_give_the_sum_coded_coefficients(right, coding):
    def fitted(kind):
        x, layout = design_of(right.format(**{name: f"C({name}, contr.{kind})" for name in "abc"}), TABLE)
        return np.linalg.lstsq(x.toarray(), TABLE.y)[0], layout

    (coef, layout), (sum_coef, sum_layout) = fitted(coding), fitted("sum")
    pairs = zip(layout.balanced_contrasts().values(), sum_layout.balanced_contrasts().items(), strict=True)
    for contrast, (name, sum_contrast) in pairs:
        np.testing.assert_allclose(contrast @ coef, sum_contrast @ sum_coef, atol=1e-10)
        others = np.setdiff1d(np.arange(len(coef)), sum_layout.terms[name].columns)
        if right.count("*") and "-" not in right:
            np.testing.assert_allclose(contrast @ coef, np.delete(sum_coef, others), atol=1e-10)


def test_a_boolean_is_balanced_like_a_factor():
    def effect_of_a(right):
        x, layout = design_of(right, TABLE)
        return layout.balanced_contrasts()["a"] @ np.linalg.lstsq(x.toarray(), TABLE.y)[0]

    np.testing.assert_allclose(effect_of_a("a*flag"), effect_of_a("a*C(flag)"))


@pytest.mark.parametrize(
    "right",
    ["a + b + c + C(k)", "a*c + x", "a*x + c*z + x:z + I(x**2) + b:poly(z, 2)", "g + h + a*x", "C(g, Sum)*x + b"],
)
def test_coded_products_equal_dense_ones(right, monkeypatch):
    monkeypatch.setattr(matrix, "MOST_DENSE_CELLS", 0)
    monkeypatch.setattr(matrix, "_COLUMNS_PER_STRAND", 0)
    rng = np.random.default_rng(2)
    table = make_table(1000).assign(g=pd.Categorical(np.arange(1000) % 410), h=pd.Categorical(np.arange(1000) % 7))
    x = design_of(right, table)[0]
    assert isinstance(x, CodedDesign)
    dense = formulaic.model_matrix(right, table).to_numpy(float)
    for rows in (slice(None), rng.integers(0, 1000, 50), slice(0, 0)):
        part, expected = x.take(rows), dense[rows]
        n, p = expected.shape
        close = lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-8)  # noqa: E731
        close(part.gram(None), expected.T @ expected)
        for batch in ((), (2, 2)):
            theta, values = rng.normal(size=(*batch, p)), rng.normal(size=(*batch, n))
            close(part.matvec(theta), theta @ expected.T)
            close(part.rmatvec(values), values @ expected)
            if n:
                close(part.gram(values), (expected.T * values[..., None, :]) @ expected)
        square = rng.normal(size=(p, p))
        close(part.quadratic(square), ((expected @ square) * expected).sum(axis=1))
        for n_groups in (2, 300):
            groups, values = rng.integers(0, n_groups, n), rng.normal(size=n)
            close(part.group_sums(values, groups, n_groups), (np.eye(n_groups)[groups].T * values) @ expected)
