"""Arrays, tables and spectra in memory and on a cluster; and what is refused."""

import json
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from scipy import signal
from threadpoolctl import threadpool_limits

from wilks import Eigenspectrum, InputError, count_signals, simulate_array

X = simulate_array(6, 300, mixing=np.random.default_rng(0).standard_normal((6, 2)), snr_db=5)


def faulty(n):
    rng = np.random.default_rng(0)
    x = simulate_array(8, n, angles=[0, 30]) / np.sqrt(rng.chisquare(3, (n, 1)))
    return signal.lfilter([1], [1, -0.7], x, axis=0) + 50


def test_tables_of_every_library():
    columns = {"time": np.cumsum(np.abs(X[:, 0])), "label": ["a"] * 300} | dict(zip("uvwxyz", X.T, strict=True))
    table = pd.DataFrame(columns)
    for data in (columns, table, pl.DataFrame(columns), pa.table(columns), dd.from_pandas(table, 3), X.tolist()):
        np.testing.assert_allclose(count_signals(data).eigenvalues, np.linalg.eigvalsh(np.cov(X.T))[::-1])


def test_frames_on_several_axes_and_channels_on_any():
    stack = simulate_array(5, 60, angles=[0, 40], snr_db=10, frames=6).reshape(2, 3, 60, 5)
    result = count_signals(np.moveaxis(stack, 3, 1), channel_axis=1, method="mdl")
    assert result.count.tolist() == [[2] * 3] * 2
    alone = count_signals(stack[1, 2], method="mdl")
    np.testing.assert_allclose(result.covariance[1, 2], alone.covariance)
    np.testing.assert_allclose(result.table.loc[1, 2], alone.table)
    assert result.subspace.shape == (2, 3, 5, 2)


def test_wide_data_work_on_the_small_side():
    x = simulate_array(50_000, 20, mixing=np.random.default_rng(0).standard_normal((50_000, 2)), snr_db=-5)
    result = count_signals(x, channel_axis=1)
    _, singular, right = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    assert result.count == 2
    np.testing.assert_allclose(result.eigenvalues[:19], singular[:19] ** 2 / 19)
    np.testing.assert_allclose(np.abs(right[:2] @ result.subspace), np.eye(2), atol=1e-8)
    assert result.noise_power == pytest.approx(np.sum(singular[2:] ** 2) / 19 / 49_998)


def test_the_mean_is_kept_only_by_textbook_criteria_on_complex_data():
    x = simulate_array(8, 300, angles=[20]) + 2
    assert count_signals(x, method="mdl").count == count_signals(x, center=False).count == 2
    assert count_signals(x, method="mdl", center=True).count == count_signals(x).count == 1
    assert "carrier" in count_signals(x).notes[0]


def test_a_large_offset_loses_no_digits():
    x = np.tile(X, (300, 1))
    np.testing.assert_allclose(
        count_signals(x + 1e8, method="mdl").eigenvalues, count_signals(x, method="mdl").eigenvalues, rtol=1e-6
    )


def test_a_spectrum_gives_the_answer_of_the_samples():
    expected = count_signals(X, method="all")
    by_covariance = Eigenspectrum.from_covariance(np.cov(X.T), 299)
    by_values = Eigenspectrum.from_eigenvalues(by_covariance.values[::-1], 299, complex=False)
    assert count_signals(by_covariance, method="all").by_method == expected.by_method
    np.testing.assert_allclose(count_signals(by_values).table, expected.table, atol=1e-8)
    assert count_signals(by_values).count == 2
    assert "6 channels, from 299 real snapshots" in str(by_values)


def test_results_outlive_their_input_and_export():
    x = X.copy()
    result = count_signals(x)
    x[:] = 0
    np.testing.assert_allclose(pickle.loads(pickle.dumps(result)).covariance, count_signals(X).covariance)
    assert json.loads(result.to_json())["table"][2]["mdl"] == result.to_frame().loc[2, "mdl"]
    assert "&lt;b&gt;" in count_signals(pd.DataFrame(X).assign(**{"<b>": 1.0}))._repr_html_()


def test_threads_do_not_change_the_answer():
    x = faulty(60_000)
    with threadpool_limits(1):
        alone = count_signals(x)
    with threadpool_limits(2):
        np.testing.assert_allclose(count_signals(x).eigenvalues, alone.eigenvalues, rtol=1e-12)
    assert alone.count == 2


def test_on_a_cluster_only_sums_travel():
    x = faulty(200_000)
    expected = count_signals(x)
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster) as client:
        parts = [
            client.scatter(part, workers=worker) for part, worker in zip(np.split(x, 2), client.nthreads(), strict=True)
        ]
        array = da.concatenate([da.from_delayed(part, (100_000, 8), complex) for part in parts])
        result = count_signals(array)
        moved = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    assert (result.count, result.notes) == (2, expected.notes)
    np.testing.assert_allclose(result.eigenvalues, expected.eigenvalues)
    assert sum(moved.values()) < x.nbytes / 20


def test_dask_chunks_of_any_shape():
    for chunks in ((7, 2), (299, 6)):
        np.testing.assert_allclose(count_signals(da.from_array(X, chunks)).eigenvalues, count_signals(X).eigenvalues)
    assert count_signals(da.from_array(X.reshape(3, 100, 6), 50)).count.tolist() == [2, 2, 2]


def with_value(value):
    x = X.copy()
    x[17, 4] = value
    return x


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (with_value(np.nan), {}, "NaN .* snapshot 17 of channel 4"),
        (with_value(np.inf), {"nfft": 16}, "infinite value, at snapshot 17"),
        (with_value(-np.inf).reshape(30, 10, 6), {}, "snapshot 7 of channel 4 in frame 1"),
        (X * 1e200, {}, "too large"),
        (X[:0], {}, "empty"),
        (X[:2], {}, "Too few snapshots"),
        (X[:, 0], {}, "single channel"),
        (X[:, :1], {}, "single channel"),
        (X.T, {}, "channel_axis=0"),
        (X.astype(str), {}, "real or complex numbers"),
        ([[1, 2], [3]], {}, "differ in length"),
        (None, {}, "real or complex numbers"),
        (np.broadcast_to(1.0, (10**6, 20_000)), {}, "Too many channels: 20,000"),
        (np.broadcast_to(1.0, (5000, 10**6)), {"channel_axis": 1}, "Too many samples"),
        (X, {"channel_axis": 2}, "no axis 2"),
        (X, {"alpha": 5}, "false alarm"),
        (X, {"subarray": 7}, "does not fit"),
        (X, {"frame": 301}, "longer than the recording"),
        (X, {"hop": 5}, "needs frame"),
        (X, {"nfft": 256}, "Too few snapshots"),
        (X, {"nfft": 16, "band": (100, 200)}, "no sample_rate"),
        (X, {"variable": "x"}, "does not apply"),
    ],
)
def test_bad_input_is_refused(x, options, message):
    with pytest.raises(InputError, match=message):
        count_signals(x, **options)


@pytest.mark.parametrize(
    ("matrix", "n", "message"),
    [
        (X, 9, "square"),
        ([[1, 2], [0, 1]], 9, "symmetric"),
        ([[1, 2], [2, 1]], 9, "not a covariance"),
        (np.eye(2), 1, "at least 2"),
    ],
)
def test_bad_covariances_are_refused(matrix, n, message):
    with pytest.raises(InputError, match=message):
        Eigenspectrum.from_covariance(matrix, n)
