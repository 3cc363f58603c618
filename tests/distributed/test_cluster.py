"""Fits on a real cluster of worker processes equal those in memory."""

import os
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client

import wilks
from wilks.data.dask_parts import DaskParts

FORMULA = "y ~ x + g + scale(z)"


def sorted_table(n=15_000):
    """Sorted by x, with a level in the last partition alone and no complete row in the first."""
    rng = np.random.default_rng(0)
    x, g = np.sort(rng.normal(size=n)), rng.choice(["m", "n", "o"], n)
    g[-40:] = "a"
    y = rng.poisson(np.exp(0.3 * x + 0.05 * (g == "n")) * rng.gamma(4, 0.25, n))
    z = np.where(np.arange(n) < n // 3, np.nan, rng.normal(size=n))
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "site": rng.integers(200, size=n), "w": 1.0 * (x > 0)})


TABLE = sorted_table()
X = np.column_stack([np.ones(len(TABLE)), TABLE.x, TABLE.g == "n"])


@pytest.fixture(scope="module", autouse=True)
def client():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for number, rows in enumerate(np.array_split(np.arange(len(TABLE)), 3)):
        TABLE.iloc[rows].to_parquet(folder / f"{number}.parquet")
    return dd.read_parquet(folder).map_partitions(pd.DataFrame.copy)  # This keeps Dask from joining small files.


def assert_same(ours, expected, tests=True):
    assert (ours.n, ours.notes, ours.converged) == (expected.n, expected.notes, True)
    pd.testing.assert_series_equal(ours.coef, expected.coef, rtol=1e-6, atol=1e-8)
    pd.testing.assert_series_equal(ours.se, expected.se, rtol=1e-6)
    assert ours.loglik == pytest.approx(expected.loglik, rel=1e-10)
    if tests:
        tables = (fit.anova(calibration="asymptotic") for fit in (ours, expected))
        pd.testing.assert_frame_equal(*tables, rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "poisson"},
        {"family": "poisson", "robust": "HC3"},
        {"family": "poisson", "cluster": "site"},
        {"family": "negative_binomial"},
        {"family": "gaussian", "freq_weights": "w"},
    ],
    ids=str,
)
def test_a_dask_table(frame, options):
    assert_same(wilks.glm(FORMULA, frame, **options), wilks.glm(FORMULA, TABLE, **options))


def test_a_dask_array():
    options = {"family": "poisson", "cluster": TABLE.site.to_numpy(), "var_weights": TABLE.w.to_numpy()}
    ours = wilks.glm_xy(da.from_array(X, (5000, 3)), da.from_array(TABLE.y.to_numpy(), 4000), **options)
    assert_same(ours, wilks.glm_xy(X, TABLE.y, **options))


def test_classes_that_only_some_chunks_have():
    x = np.column_stack([X[:, 0], TABLE.site])
    ours = wilks.glm_xy(da.from_array(x, (5000, 2)), TABLE.g, family="multinomial")
    assert_same(ours, wilks.glm_xy(x, TABLE.g, family="multinomial"), tests=False)


def test_a_mistake_on_a_worker_is_an_input_error(frame):
    with pytest.raises(wilks.InputError, match=r"In partition \d: log\(y\) must be finite"):
        wilks.glm("x ~ log(y)", frame)


@pytest.fixture
def passes(monkeypatch):
    """The bytes in the result of each pass."""
    sizes, reduce = [], DaskParts.reduce

    def recorded(*arguments):
        total = reduce(*arguments)
        sizes.append(len(pickle.dumps(total)))
        return total

    monkeypatch.setattr(DaskParts, "reduce", recorded)
    return sizes


def test_only_sums_travel_and_null_fits_share_their_passes(passes):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(40_000, 12))
    fit = wilks.glm_xy(da.from_array(x, (20_000, 12)), rng.random(len(x)) < 0.3, family="binomial", robust="HC0")
    n_to_fit = len(passes)
    assert n_to_fit <= 10 and max(passes) < 4 * 8 * 12**2
    fit.anova(calibration="asymptotic")
    assert len(passes) - n_to_fit <= 6 and max(passes) < 4 * 8 * 12**3


def test_the_terms_share_the_pass_that_judges_their_p_values(passes):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(40_000, 12))
    y = rng.normal(size=len(x)) * np.exp(x[:, 0] / 4)
    fit = wilks.glm_xy(da.from_array(x, (20_000, 12)), y)
    n_to_fit, table = len(passes), fit.anova()
    assert len(passes) - n_to_fit <= 2
    assert table.method.tolist() == wilks.glm_xy(x, y).anova().method.tolist()
    assert table.method["x0"] == "robust Rao"


def test_a_worker_killed_in_the_middle(frame, client, tmp_path):
    def die_once(part):
        """End this worker's process at the tenth partition read, which is some passes into the fit."""
        with (tmp_path / "reads").open("ab", buffering=0) as reads:
            reads.write(b".")
            if reads.tell() == 10:
                os._exit(1)
        return part

    before = set(client.run(os.getpid).values())
    ours = wilks.glm("y ~ x + g", frame.map_partitions(die_once, meta=frame), family="poisson", cluster="site")
    assert_same(ours, wilks.glm("y ~ x + g", TABLE, family="poisson", cluster="site"))
    assert len(before - set(client.run(os.getpid).values())) == 1
