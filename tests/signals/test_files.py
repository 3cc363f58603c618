"""Recordings in files: each format gives the answer of the array, and damage gets a clear error."""

import io
import json
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import sigmf
import soundfile
from support import EXAMPLES

from wilks import InputError, count_signals, simulate_array
from wilks.data import files
from wilks.data.recordings import containers

COMPLEX = np.round(100 * simulate_array(6, 400, angles=[-20, 25], snr_db=5))
REAL = np.round(100 * simulate_array(6, 400, mixing=np.random.default_rng(0).standard_normal((6, 2)), snr_db=5))
NAMES = list("abcdef")


def same_as(expected, path, **options):
    result = count_signals(path, **options)
    np.testing.assert_allclose(result.eigenvalues, count_signals(expected).eigenvalues, rtol=1e-10)
    assert result.count == 2
    return result


def cut(path, n_bytes):
    path.write_bytes(path.read_bytes()[:-n_bytes])
    return path


def write_sigmf(path, x, datatype="ci16_le", part="<i2"):
    data = path.with_suffix(".sigmf-data")
    np.ascontiguousarray(x).view(float).astype(part).tofile(data)
    fields = {"core:datatype": datatype, "core:num_channels": x.shape[1], "core:sample_rate": 1000}
    recording = sigmf.SigMFFile(data_file=data, global_info=fields)
    recording.add_capture(0)
    recording.tofile(path.with_suffix(".sigmf-meta"))
    return recording


def write_mat73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, x in arrays.items():
            file[name] = (
                np.ascontiguousarray(x.T).view([("real", float), ("imag", float)]) if np.iscomplexobj(x) else x.T
            )
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def test_npy_in_any_layout(tmp_path):
    for x in (COMPLEX, np.asfortranarray(COMPLEX), COMPLEX.astype(">c8")):
        np.save(tmp_path / "x.npy", x)
        same_as(COMPLEX, tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", REAL.T.astype("i2"))
    same_as(REAL, tmp_path / "x.npy", channel_axis=0)


@pytest.mark.parametrize("most_whole", [10**8, 0])
def test_npz(tmp_path, monkeypatch, most_whole):
    monkeypatch.setattr(containers, "_MOST_WHOLE_BYTES", most_whole)
    np.savez_compressed(tmp_path / "one.npz", x=COMPLEX, t=np.arange(400), rate=5)
    assert "'x'" in same_as(COMPLEX, tmp_path / "one.npz").notes[0]
    np.savez(tmp_path / "two.npz", x=COMPLEX, y=REAL)
    same_as(REAL, tmp_path / "two.npz", variable="y")
    with pytest.raises(InputError, match=r"'x' \(400 x 6\), 'y'.*variable="):
        count_signals(tmp_path / "two.npz")


def test_pickles_are_never_loaded(tmp_path):
    objects = np.array([[1, "a"], [None, 2]], object)
    np.save(tmp_path / "x.npy", objects)
    np.savez(tmp_path / "x.npz", x=objects)
    for name, message in (("x.npy", "pickled"), ("x.npz", "no array of numbers")):
        with pytest.raises(InputError, match=message):
            count_signals(tmp_path / name)


@pytest.mark.parametrize("write", [lambda path, **arrays: scipy.io.savemat(path, arrays), write_mat73])
def test_matlab(tmp_path, write):
    write(tmp_path / "one.mat", x=COMPLEX, fs=np.array([[8000.0]]))
    same_as(COMPLEX, tmp_path / "one.mat")
    write(tmp_path / "two.mat", x=COMPLEX, eeg=REAL.T)
    same_as(REAL, tmp_path / "two.mat", variable="eeg", channel_axis=0)
    with pytest.raises(InputError, match="Did you mean 'eeg'"):
        count_signals(tmp_path / "two.mat", variable="eg")
    with pytest.raises(InputError, match="Cannot read"):
        count_signals(cut(tmp_path / "one.mat", 5000))


def test_a_field_of_a_matlab_structure(tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"EEG": {"data": REAL, "name": "rest"}})
    same_as(REAL, tmp_path / "x.mat", variable="EEG.data")


@pytest.mark.parametrize("name", ["x.wav", "x.flac"])
def test_sound(tmp_path, name):
    soundfile.write(tmp_path / name, REAL.astype("i2"), 8000)
    same_as(REAL / 32768, tmp_path / name)
    assert count_signals(tmp_path / name, frame=200).times.tolist() == [0.0125, 0.0375]
    with pytest.raises(InputError, match="truncated"):
        count_signals(cut(tmp_path / name, 1200))
    soundfile.write(tmp_path / name, REAL[:, 0].astype("i2"), 8000)
    with pytest.raises(InputError, match="single channel"):
        count_signals(tmp_path / name)


def test_sigmf_recordings_archives_and_collections(tmp_path):
    write_sigmf(tmp_path / "x", COMPLEX).archive(tmp_path / "packed.sigmf")
    for name in ("x.sigmf-meta", "x.sigmf-data", "packed.sigmf"):
        assert same_as(COMPLEX, tmp_path / name).sample_rate == 1000
    for channel in range(6):
        write_sigmf(tmp_path / f"s{channel}", COMPLEX[:, [channel]] / 3, "cf64_be", ">f8")
    sigmf.SigMFCollection([f"s{at}.sigmf-meta" for at in range(6)], base_path=tmp_path).tofile(tmp_path / "all")
    same_as(COMPLEX / 3, tmp_path / "all.sigmf-collection")


@pytest.mark.parametrize(("lost", "message"), [(5, "truncated"), (24, "truncated or damaged")])
def test_truncated_sigmf(tmp_path, lost, message):
    write_sigmf(tmp_path / "x", COMPLEX)
    with pytest.raises(InputError, match=message):
        count_signals(cut(tmp_path / "x.sigmf-data", lost))


@pytest.mark.parametrize(
    ("dtype", "part"), [("ci16", "<i2"), ("sc16", "<i2"), ("cf32_be", ">f4"), (np.complex128, "<f8")]
)
def test_raw_iq(tmp_path, dtype, part):
    (tmp_path / "x.dat").write_bytes(b"header" + COMPLEX.view(float).astype(part).tobytes())
    same_as(COMPLEX, tmp_path / "x.dat", dtype=dtype, channels=6, header_bytes=6)


def test_unsigned_iq_has_its_zero_in_the_middle(tmp_path):
    (np.floor(COMPLEX.view(float) / 10) + 128).astype("u1").tofile(tmp_path / "x.iq")
    assert count_signals(tmp_path / "x.iq", dtype="cu8", channels=6, method="mdl").count == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--dtype ci16 --channels 4"),
        ({"dtype": "int16", "channels": 6}, "ci16 if so"),
        ({"dtype": "ci16", "channels": 7}, "truncated"),
    ],
)
def test_raw_iq_is_never_guessed(tmp_path, options, message):
    COMPLEX.view(float).astype("i2").tofile(tmp_path / "x.iq")
    with pytest.raises(InputError, match=message):
        count_signals(tmp_path / "x.iq", **options)


def test_any_raw_bytes_give_a_result_or_an_input_error(tmp_path):
    rng, path, counted = np.random.default_rng(0), tmp_path / "x.iq", 0
    types = [
        f"{kind}{part}{order}"
        for kind in "cr"
        for part in ("f16", "f32", "f64", "i8", "u8", "i16", "u32")
        for order in ("", "_be")
    ]
    for _ in range(400):
        pattern = rng.bytes(rng.choice([1, 3, 48, 4000]))
        path.write_bytes((pattern * 4000)[: rng.choice([0, 7, 96, 960, 3840, 3840])])
        options = {
            "dtype": rng.choice(types) if rng.random() < 0.9 else rng.bytes(3).decode("latin-1"),
            "channels": int(rng.choice([-1, 1, 2, 3, 4, 5, 12, 40, 10**12])),
            "header_bytes": int(rng.choice([0, 0, 0, 1, 960, 10**6])),
        }
        try:
            result = count_signals(path, method=rng.choice(["mdl", "all"]), **options)
        except InputError:
            continue
        counted += 1
        assert 0 <= result.dominant <= result.count <= options["channels"]
        assert json.loads(result.to_json())["count"] == int(str(result).split()[0])
    assert counted > 50


@pytest.mark.parametrize(
    "clock",
    [np.arange(400), (np.arange(400) / 44.1).round(3), pd.date_range("2020-01-01", periods=400, freq="s").astype(str)],
)
@pytest.mark.parametrize("header", [True, False])
def test_tables_skip_a_time_column_and_say_so(tmp_path, clock, header):
    pd.DataFrame(REAL, columns=NAMES, index=pd.Index(clock, name="when")).to_csv(tmp_path / "x.csv", header=header)
    result = same_as(REAL, tmp_path / "x.csv")
    assert result.notes[0].startswith("Skipped 'when'" if header else "Skipped '0'")


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_a_dated_first_row_on_standard_input_is_a_snapshot(monkeypatch, style):
    text = pd.DataFrame(REAL / 4, index=pd.date_range("2020-01-01", periods=400, freq="s")).to_csv(
        header=False, **style
    )
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert same_as(REAL / 4, "-").n == 400
    with pytest.raises(InputError, match="Cannot read standard input: it is empty"):
        count_signals("-")


@pytest.mark.parametrize("form", ["{0.real:g}{0.imag:+g}i", "{0.real:g}{0.imag:+g}j", "({0.real:e}{0.imag:+e}j)"])
def test_complex_cells(tmp_path, form):
    (tmp_path / "x.csv").write_text("\n".join(",".join(map(form.format, row)) for row in COMPLEX))
    same_as(COMPLEX, tmp_path / "x.csv")


def test_negative_numbers_in_brackets(tmp_path):
    table = pd.DataFrame(REAL / 4, columns=NAMES).map(lambda value: f"({-value})" if value < 0 else value)
    table.to_csv(tmp_path / "x.csv", index=False)
    same_as(REAL / 4, tmp_path / "x.csv")


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("x", [REAL, COMPLEX])
def test_column_numbers_are_not_a_snapshot(tmp_path, x, index):
    pd.DataFrame(x).to_csv(tmp_path / "x.csv", index=index)
    same_as(x, tmp_path / "x.csv")


def test_pairs_of_columns_and_chosen_columns(tmp_path):
    table = pd.DataFrame(COMPLEX.view(float), columns=[f"ch{at}_{part}" for at in range(6) for part in "IQ"])
    table.to_parquet(tmp_path / "x.parquet")
    assert "Joined" in same_as(COMPLEX, tmp_path / "x.parquet").notes[0]
    same_as(REAL, pd.DataFrame(REAL, columns=NAMES).assign(other=COMPLEX.real[:, 0]), columns=NAMES)


def test_a_large_table_is_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_WHOLE_BYTES", 0)
    x = np.tile(REAL, (3, 1)) + np.random.default_rng(0).normal(0, 1, (1200, 6))
    monkeypatch.setattr(files, "BATCH_CELLS", 1)
    pd.DataFrame(x, columns=NAMES).reset_index().to_parquet(tmp_path / "x.parquet")
    np.testing.assert_allclose(count_signals(tmp_path / "x.parquet").eigenvalues, count_signals(x).eigenvalues)


@pytest.mark.parametrize(
    ("cell", "message"), [("", r"NaN.*snapshot 7 of column 'c'"), ("3 mV", r"'c'.*row 8 has '3 mV'")]
)
def test_a_bad_cell_is_named(tmp_path, cell, message):
    table = pd.DataFrame(REAL, columns=NAMES).astype(object)
    table.loc[7, "c"] = cell
    table.to_csv(tmp_path / "x.csv", index=False)
    with pytest.raises(InputError, match=message):
        count_signals(tmp_path / "x.csv")


@pytest.mark.parametrize("options", [{}, {"frame": 1000, "method": "mdl"}])
def test_a_long_file_is_read_in_blocks(tmp_path, options):
    np.save(tmp_path / "x.npy", np.tile(simulate_array(8, 10_000, angles=[0]).astype("c8"), (60, 1)))
    for source in (tmp_path / "x.npy", np.load(tmp_path / "x.npy", mmap_mode="r")):
        tracemalloc.start()
        count_signals(source, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 600_000 * 8 * 16 / 2


def test_the_command_finds_the_sources_in_the_bundled_recording(run):
    assert run("count", EXAMPLES / "array.npy").out.startswith("3 signals")
    printed = run("count", EXAMPLES / "array.npy", "--method", "all").out
    assert max(map(len, printed.splitlines())) <= 80
    assert "hard_threshold" in printed
    figures = json.loads(run("count", EXAMPLES / "array.npy", "--json", "--frame", 250, "--method", "mdl").out)
    assert (figures["count"], figures["times"], figures["overall"]) == ([3, 3], [125, 375], 3)


def test_the_command_reports_mistakes_in_one_line(run, tmp_path):
    np.save(tmp_path / "x.npy", REAL)
    cases = {"No such file": [tmp_path / "y.npy"], "Did you mean 'mdl'": [tmp_path / "x.npy", "--method", "mld"]}
    for message, arguments in (cases | {"truncated": [cut(tmp_path / "x.npy", 8)]}).items():
        status, out, err = run("count", *arguments)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert message in err
