"""Every kind of candidate gives the scan of the plain matrix, and bad ones are named."""

import json
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dask.distributed import Client
from scipy import sparse
from threadpoolctl import threadpool_limits

import wilks
from wilks.data import files
from wilks.inference.scan import scanner

N = 400
RNG = np.random.default_rng(0)
Z = RNG.binomial(2, 0.15, (N, 30)).astype(np.int8)
FRAME = pd.DataFrame(Z).add_prefix("x")
TABLE = pd.DataFrame({"y": RNG.random(N) < 0.1 + 0.3 * Z[:, 3], "age": RNG.normal(size=N), "site": np.arange(N) % 37})
TABLE["w"] = RNG.integers(0, 5, N)
TABLE.loc[::9, "age"] = np.nan
KEPT = (TABLE.age.notna() & (TABLE.w > 0)).to_numpy()
OPTIONS = {"family": "binomial", "freq_weights": "w"}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(scanner, "BLOCK_CELLS", 1)


@pytest.fixture(scope="module")
def fit():
    return wilks.glm("y ~ age", TABLE, **OPTIONS)


@pytest.fixture(scope="module")
def expected():
    return wilks.glm("y ~ age", TABLE[KEPT], **OPTIONS).scan(Z[KEPT].astype(float))


def saved(path, write):
    write(path)
    return path


KINDS = {
    "int8": lambda _: Z,
    "fitted rows": lambda _: Z[KEPT],
    "fortran float32": lambda _: np.asfortranarray(Z, dtype=np.float32),
    "lists": lambda _: Z.tolist(),
    "csr": lambda _: sparse.csr_matrix(Z),
    "coo": lambda _: sparse.coo_array(Z),
    "pandas": lambda _: FRAME,
    "nullable": lambda _: FRAME.astype("Int8"),
    "polars": lambda _: pl.from_pandas(FRAME),
    "arrow": lambda _: pa.table(FRAME),
    "dict": lambda _: dict(FRAME),
    "npy": lambda folder: saved(folder / "z.npy", lambda path: np.save(path, Z)),
    "memmap": lambda folder: np.load(KINDS["npy"](folder), mmap_mode="r"),
    "npz": lambda folder: saved(folder / "z.npz", lambda path: sparse.save_npz(path, sparse.csc_array(Z))),
    "parquet": lambda folder: saved(folder / "z.parquet", FRAME.to_parquet),
    "csv": lambda folder: saved(folder / "z.csv", lambda path: FRAME.to_csv(path, index=False, sep=";")),
    "hdf5": lambda folder: h5py.File(folder / "z.h5", "w").create_dataset("z", data=Z),
    "dask array": lambda _: da.from_array(Z, (150, 7)),
    "dask frame": lambda _: dd.from_pandas(FRAME, npartitions=3),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_candidate(kind, fit, expected, tmp_path):
    pd.testing.assert_frame_equal(fit.scan(KINDS[kind](tmp_path)), expected, rtol=1e-7)


def test_threads_change_nothing(fit):
    with threadpool_limits(1):
        one = fit.scan(Z)
    with threadpool_limits(2):
        pd.testing.assert_frame_equal(fit.scan(Z), one, check_exact=True)


def test_null_fits_in_parts_drop_the_same_rows(expected, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_WHOLE_BYTES", 0)
    for number, rows in enumerate(np.array_split(np.arange(N), 3)):
        TABLE.iloc[rows].to_parquet(tmp_path / f"{number}.parquet")
    pd.testing.assert_frame_equal(wilks.glm("y ~ age", tmp_path, **OPTIONS).scan(Z), expected, rtol=1e-5)
    x = da.from_array(np.column_stack([np.ones(N), TABLE.age.fillna(0)]), (90, 2))
    from_arrays = wilks.glm_xy(x, TABLE.y, family="binomial", freq_weights=TABLE.w * KEPT)
    pd.testing.assert_frame_equal(from_arrays.scan(Z), expected, rtol=1e-5)


def test_a_factor_is_not_written_out_for_a_null_fit_in_parts():
    rng, n = np.random.default_rng(0), 40_000
    table = pd.DataFrame({"g": pd.Categorical(rng.integers(200, size=n)), "y": rng.random(n) < 0.4})
    z, model = rng.binomial(2, 0.2, (n, 2)), {"family": "binomial", "link": "probit"}
    fit = wilks.glm("y ~ g", dd.from_pandas(table, npartitions=3), **model)
    tracemalloc.start()
    found = fit.scan(z[:, 0] + table.y.to_numpy() * (z[:, 1] == 2), threshold=0.01)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    whole = wilks.glm("y ~ g + z", table.assign(z=z[:, 0] + table.y * (z[:, 1] == 2)), **model).test("z")
    assert found.iloc[0][["rao", "lr_max"]].tolist() == pytest.approx([whole.rao.statistic, whole.lr.statistic], 1e-5)
    assert peak < n * 200 * 8 / 2


def test_a_cluster_gives_the_answer_in_memory():
    expected = wilks.glm("y ~ age", TABLE, cluster="site", **OPTIONS).scan(Z)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        fit = wilks.glm("y ~ age", dd.from_pandas(TABLE, npartitions=3), cluster="site", **OPTIONS)
        for candidates in (da.from_array(Z, (150, 7)), dd.from_pandas(FRAME, npartitions=2)):
            pd.testing.assert_frame_equal(fit.scan(candidates), expected, rtol=1e-5)


def test_flawed_candidates_are_noted(fit):
    gappy = np.where(np.arange(N) % 7, Z[:, 3], np.nan)
    columns = {"zero": np.zeros(N), "tenth": np.full(N, 0.1), "months": 12 * TABLE.age + 1e6, "empty": np.nan * gappy}
    columns |= {"inf": np.where(Z[:, 0], np.inf, 1), "id": [f"s{row}" for row in range(N)], "gappy": gappy}
    seen = KEPT & ~np.isnan(gappy)
    columns |= {"filled": np.nan_to_num(gappy, nan=np.average(gappy[seen], weights=TABLE.w[seen]))}
    columns |= {"sex": np.where(Z[:, 1], "m", "f"), "male": Z[:, 1] > 0, "year": 1e9 + (Z[:, 1] > 0)}
    table = fit.scan(pd.DataFrame(columns))
    notes = ["constant", "constant", "aliased", "no numbers", "infinite values", "no numbers", "missing values filled"]
    assert table.note.tolist() == notes + [""] * 4
    assert table.iloc[:6].loc[:, :"p_bh"].isna().all(axis=None)
    assert table.n_missing["gappy"] == (KEPT & ~seen).sum()
    assert table.rao["gappy"] == pytest.approx(table.rao["filled"])
    assert table.rao[["sex", "year"]].tolist() == pytest.approx([table.rao["male"]] * 2, rel=1e-5)
    assert any("zero, tenth" in note for note in table.attrs["notes"])


def test_marks_of_missing_values_agree_and_change_no_input(fit):
    gaps = RNG.random(Z.shape) < 0.05
    floats = np.asfortranarray(np.where(gaps, np.nan, Z)[KEPT])
    expected = fit.scan(floats)
    assert np.isnan(floats).sum() == gaps[KEPT].sum()
    pd.testing.assert_frame_equal(fit.scan(np.where(gaps, np.int8(-9), Z), missing=-9), expected)
    pd.testing.assert_frame_equal(fit.scan(np.ma.array(Z, mask=gaps)), expected)
    pd.testing.assert_frame_equal(fit.scan(FRAME.astype("Int8").mask(gaps)), expected)


@pytest.mark.parametrize(
    ("candidates", "options", "message"),
    [
        (Z.T, {}, "30 rows, but the fit used"),
        (Z[:, :0], {}, "no candidate columns"),
        (Z * 1j, {}, "real numbers"),
        (Z[None], {}, "must be a matrix"),
        (None, {}, "not NoneType"),
        (["x1", "x2"], {}, "give a table"),
        ("nowhere.npy", {}, "Cannot read"),
        (FRAME[::-1], {}, "different orders"),
        (FRAME, {"columns": ["x100"]}, "Did you mean"),
        (Z, {"names": ["a"]}, "1 names"),
        (Z, {"threshold": 5}, "between 0 and 1"),
        (Z, {"missing": "NA"}, "number that marks"),
    ],
)
def test_bad_input_is_named(fit, candidates, options, message):
    with pytest.raises(wilks.InputError, match=message):
        fit.scan(candidates, **options)


def test_the_command_scans_other_columns_or_a_second_file(run, expected, tmp_path):
    table = TABLE.drop(columns="site").assign(id=[f"s{row}" for row in range(N)])
    table.join(FRAME).to_csv(tmp_path / "all.csv", index=False)
    table.to_csv(tmp_path / "people.csv", index=False)
    FRAME.assign(id=table.id).to_parquet(tmp_path / "z.parquet")
    FRAME.assign(id=table.id)[::-1].to_parquet(tmp_path / "reversed.parquet", index=False)
    model = ("y ~ age", "--family", "binomial", "--freq-weights", "w")
    for file, *rest in (["all.csv"], ["people.csv", "--candidates", tmp_path / "z.parquet"]):
        figures = json.loads(run("scan", tmp_path / file, *model, *rest, "--json").out)
        assert (figures["n_candidates"], figures["n_tested"]) == (31, 30)
        assert [figures["candidates"][name]["p"] for name in FRAME] == pytest.approx(expected.p.tolist())
    lines = run("scan", tmp_path / "all.csv", *model, "--threshold", 5e-8, "--top", 3).out.splitlines()
    assert max(map(len, lines)) <= 80 and next(line for line in lines if line.startswith("x")).startswith("x3 ")
    refused = run("scan", tmp_path / "people.csv", *model, "--candidates", tmp_path / "reversed.parquet")
    assert refused.status == 2 and "'id' in different orders" in refused.err
