"""Files read in parts give the rows that the same table gives in memory."""

import os
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

import wilks
from wilks import InputError
from wilks.data import delimited, files
from wilks.data.formula import read_regression
from wilks.numerics import progress


def sorted_table(n=4000):
    """Sorted by outcome, with a level in the last rows alone, and a stretch of rows that all lack a value."""
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=n), rng.choice(["m", "n", "o"], n)
    table = pd.DataFrame({"y": rng.poisson(np.exp(0.3 * x + 0.2 * (g == "n"))), "x": x, "g": g})
    table = table.assign(z=rng.integers(0, 50, n) / 4, w=rng.integers(0, 3, n), site=rng.integers(0, 300, n))
    table = table.sort_values("y", ignore_index=True)
    table.loc[n - 9 :, "g"] = "a"
    table.loc[:1100, "z"] = np.nan
    return table


TABLE = sorted_table()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(files, "MOST_WHOLE_BYTES", 0)
    monkeypatch.setattr(files, "BATCH_CELLS", 1)
    monkeypatch.setattr(delimited, "BATCH_BYTES", 30_000)


@pytest.fixture(scope="module", params=["table.csv", "table.parquet", "csv folder", "parquet folder"])
def path(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write = pd.DataFrame.to_csv if "csv" in request.param else pd.DataFrame.to_parquet
    if "folder" not in request.param:
        write(TABLE, folder / request.param, index=False)
        return folder / request.param
    for number, rows in enumerate([TABLE[:1500], TABLE[:0], TABLE[1500:]]):
        write(rows, folder / f"{number}.{request.param.split()[0]}", index=False)
    return folder


def arrays(rows):
    parts = rows.reduce(lambda block: [np.column_stack([block.x.toarray(), *(v for v in block[1:] if v is not None)])])
    return np.concatenate(parts)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x*g + z", {"cluster": "site", "exposure": 2.0}),
        ("y ~ scale(x) + ns(z, df=3) + poly(x, 2):g + cut(x, 3)", {"freq_weights": "w"}),
        ("g ~ C(site) + I(z > median(z))", {"cluster": "g"}),
    ],
)
def test_parts_give_the_rows_of_the_whole(path, formula, options):
    ours, whole = read_regression(formula, path, options), read_regression(formula, TABLE, options)
    assert ours.rows.whole is None and ours.rows.shape == whole.rows.shape
    for field in ("levels", "n_clusters", "notes"):
        assert getattr(ours, field) == getattr(whole, field)
    assert ours.layout.names == whole.layout.names
    np.testing.assert_allclose(arrays(ours.rows), arrays(whole.rows), atol=1e-11)


def test_a_sample_is_spread_over_sorted_rows_and_rows_can_be_pickled(path):
    rows = pickle.loads(pickle.dumps(read_regression("y ~ x", path, {}).rows))
    sample = rows.sample(400).whole
    assert 395 < len(sample.y) < 405 and sample.y.mean() == pytest.approx(TABLE.y.mean(), abs=0.03)


def test_folders_named_by_a_value_give_a_column(tmp_path):
    TABLE.to_parquet(tmp_path, partition_cols=["g"])
    ours = read_regression("y ~ x + g", tmp_path, {})
    expected = read_regression("y ~ x + g", TABLE.sort_values("g", kind="stable"), {})
    np.testing.assert_array_equal(arrays(ours.rows), arrays(expected.rows))


def test_the_last_row_counts_in_how_a_column_is_read(tmp_path):
    def read(formula, last):
        (tmp_path / "late.csv").write_text("y,x\n" + "1,07\n" * 20_000 + f"2,{last}\n")
        return read_regression(formula, tmp_path / "late.csv", {})

    assert arrays(read("y ~ x", "0.5").rows)[-2:, 1].tolist() == [7, 0.5]
    assert read("y ~ 0 + C(x)", "b").layout.names == ("C(x)[07]", "C(x)[b]")
    with pytest.raises(InputError, match="row 20,001 has '5 mg'"):
        read("y ~ x", "5 mg")
    with pytest.raises(InputError, match="row 20,001 has -inf"):
        read("y ~ log(x)", "0")


def test_dates_may_be_written_in_two_ways_in_different_batches(tmp_path):
    (tmp_path / "a.csv").write_text("y,t\n" + "1,1970-01-03\n" * 5000 + "2,5 Jan 1970\n")
    assert arrays(read_regression("y ~ t", tmp_path / "a.csv", {}).rows)[[0, -1], 1].tolist() == [2, 4]


def test_a_file_that_has_changed_is_refused(tmp_path):
    TABLE.to_parquet(tmp_path / "a.parquet")
    data = read_regression("y ~ x", tmp_path / "a.parquet", {})
    os.utime(tmp_path / "a.parquet", (0, 0))
    for use in (data.verify, lambda: arrays(data.rows)):
        with pytest.raises(InputError, match="have changed"):
            use()


def test_a_callers_function_must_work_row_by_row(parquet):
    names = {"double": lambda x: 2 * x, "centred": lambda x: x - x.mean()}
    assert read_regression("y ~ double(x)", parquet, {}, names_from=names).notes == ()
    assert "depends on other rows" in read_regression("y ~ centred(x)", TABLE, {}, names_from=names).notes[0]
    with pytest.raises(InputError, match="depends on other rows"):
        read_regression("y ~ centred(x)", parquet, {}, names_from=names)


def test_an_identifier_is_refused_before_the_last_rows_are_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BYTES_PER_PREVIEWED_BATCH", 60_000)
    (tmp_path / "a.csv").write_text("y,id\n" + "".join(f"1,{at}\n" for at in range(50_000)) + "1,2,3\n")
    with pytest.raises(InputError, match="an identifier"):
        read_regression("y ~ C(id)", tmp_path / "a.csv", {})


def test_levels_of_rows_that_do_not_count_are_no_sign_of_an_identifier():
    rows = np.arange(1 << 20)
    for table in ({"y": np.where(rows < 50, 1, np.nan), "w": rows + 1}, {"y": rows, "w": rows < 50}):
        assert read_regression("y ~ C(id)", table | {"id": rows}, {"freq_weights": "w"}).rows.shape == (50, 50)


def test_options_must_be_columns(path):
    with pytest.raises(InputError, match="name of one of its columns"):
        read_regression("y ~ x", path, {"offset": TABLE.x})


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "table.parquet"
    TABLE.assign(b=TABLE.x + TABLE.site / 100 > 2, t=TABLE.y + TABLE.site + 1, stamp=1.7e9 + TABLE.site).to_parquet(
        path
    )
    return path


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x*g + z", {"family": "poisson", "cluster": "site"}),
        ("y ~ x + g", {"family": "quasipoisson", "cluster": "site", "robust": "HC2"}),
        ("y ~ x + z", {"family": "negative_binomial", "robust": "HC1"}),
        ("b ~ x + g", {"family": "binomial", "link": "probit", "freq_weights": "w"}),
        ("t ~ x + g", {"family": "gamma", "link": "log"}),
        ("y ~ stamp + x + I(2*x)", {"family": "gaussian", "robust": "HC0"}),
        ("C(w) ~ x + z", {"family": "multinomial", "cluster": "site", "reference": 1}),
        ("y > 0 ~ x + g", {"family": "binomial"}),  # The last level separates.
        ("cbind(y, w) ~ x", {"family": "binomial"}),
    ],
)
def test_a_fit_in_parts_equals_the_fit_in_memory(parquet, formula, options):
    ours, whole = wilks.glm(formula, parquet, **options), wilks.glm(formula, pd.read_parquet(parquet), **options)
    assert ours.notes == whole.notes
    for name in ("coef", "se", "loglik", "dispersion", "tic"):
        np.testing.assert_allclose(getattr(ours, name), getattr(whole, name), rtol=1e-6)
    np.testing.assert_allclose(ours.residuals(), whole.residuals(), atol=1e-6)
    pd.testing.assert_frame_equal(*(fit.anova(calibration="asymptotic") for fit in (ours, whole)), rtol=1e-5)


def test_a_long_pass_shows_a_progress_bar_on_a_terminal(parquet, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    read_regression("y ~ x", parquet, {})
    assert "Passing over the rows" in capsys.readouterr().err
