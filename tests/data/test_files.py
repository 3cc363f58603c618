"""A table reads the same however it was saved, and a doubtful cell is named."""

import gzip
import io
import os
import threading
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from wilks import InputError
from wilks.data.formula import read_regression
from wilks.data.tables import read_table

TABLE = pd.DataFrame(
    {
        "y": [1, 0, 1, 1, 0, 0],
        "dose": [0.25, 1.125, np.nan, 1200.5, -3.0, 2.0],
        "city": ["Zürich", "São Paulo", "None", "NA", "Zürich", "None"],
    }
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")


def csv(**keywords):
    return TABLE.to_csv(index=False, lineterminator="\n", **keywords)


def each_line(pattern):
    return "".join(pattern.format(line) + "\n" for line in CLEAN.splitlines())


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "thousands marks": CLEAN.replace("1200.5", '"1,200.5"'),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "aligned": csv(sep=" ", na_rep=".").replace(" ", "    ").replace("São    ", "São "),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Trial results, March\nExported by the lab\n\n" + CLEAN,
    "comments": "# dose in mg\n" + CLEAN + "# end\n",
    "Excel's hint": "sep=;\n" + csv(sep=";"),
    "empty rows": each_line("{}\n,,\n"),
    "empty columns": each_line(",{},,"),
    "spaces": each_line(" {} ").replace(",", " , "),
    "hard spaces": CLEAN.replace("São Paulo", "São\u00a0Paulo\u00a0"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "all quoted": csv(quoting=1),
    "row names": TABLE.to_csv(),
    "NA": csv(na_rep="NA"),
    "dot": csv(na_rep="."),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
}


def save(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def assert_as_clean(path, **keywords):
    ours, clean = read_regression("y ~ dose + city", path, {}, **keywords), read_regression("y ~ .", TABLE, {})
    assert ours.layout.names == clean.layout.names
    np.testing.assert_array_equal(ours.rows.whole.x.toarray(), clean.rows.whole.x.toarray())
    np.testing.assert_array_equal(ours.rows.whole.y, clean.rows.whole.y)


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_text_as_people_save_it(content, tmp_path):
    path = save(tmp_path, content)
    assert_as_clean(path)
    pd.testing.assert_frame_equal(read_table(path), TABLE, check_dtype=False)


def test_a_preamble_longer_than_the_table(tmp_path):
    assert_as_clean(save(tmp_path, "Exported by: lab 4\n" * 30 + CLEAN))


LABELS = {
    "cp1252": "año niño Málaga",
    "cp1250": "płeć Łódź Kraków",
    "cp1251": "город Москва Пермь",
    "cp1253": "πόλη Αθήνα Πάτρα",
    "cp1254": "ağırlık Eskişehir İstanbul",  # noqa: RUF001
    "shift_jis": "地域 東京 プラセボ",
    "gbk": "城市 北京 对照组",
    "big5": "劑量 台北 對照組",
    "euc_kr": "지역 서울 대조군",
    **dict.fromkeys(("utf-8", "utf-16", "utf-16-be", "utf-32"), "地域 ミルク दिल्ली"),
}


@pytest.mark.parametrize("encoding", LABELS)
def test_labels_in_other_encodings(encoding, tmp_path):
    name, *levels = LABELS[encoding].split()
    table = pd.DataFrame({"y": np.arange(60) * 1.25, name: levels * 30})
    table.to_csv(tmp_path / "table.csv", index=False, encoding=encoding)
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.csv"), table, check_dtype=False)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding, tmp_path):
    path = save(tmp_path, ("y,city\n" + "1,Bern\n" * 20_000 + "2,Zürich\n").encode(encoding))
    assert read_table(path).city.iloc[-1] == "Zürich"


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), (";", ".")])
def test_many_distinct_numbers_with_gaps(separator, decimal, tmp_path):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=900).round(5), "k": np.arange(900.0) * 1000})
    table.iloc[100::7] = np.nan, 3
    text = table.to_csv(index=False, sep=separator, decimal=decimal, na_rep=" NA")
    pd.testing.assert_frame_equal(read_table(save(tmp_path, text)), table)
    with pytest.raises(InputError, match="row 901 has '2 mg'"):
        read_regression("k ~ x", save(tmp_path, f"{text}2 mg{separator}1\n"), {})


WRITERS = {
    **{f"csv.{kind}": lambda path: TABLE.to_csv(path, index=False) for kind in ("gz", "bz2", "xz", "zip")},
    "xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": TABLE.to_parquet,
    "feather": TABLE.to_feather,
    "dta": lambda path: TABLE.to_stata(path, write_index=False, version=118),
    "sav": lambda path: pytest.importorskip("pyreadstat").write_sav(TABLE, path),
    "jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats(suffix, tmp_path):
    WRITERS[suffix](tmp_path / f"table.{suffix}")
    assert_as_clean(tmp_path / f"table.{suffix}")


def test_a_folder_is_one_table(tmp_path):
    TABLE[:2].to_csv(tmp_path / "1.csv", index=False)
    TABLE[2:][["city", "y", "dose"]].to_csv(tmp_path / "2.csv.gz", index=False, sep="\t")
    assert_as_clean(tmp_path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16"))))
    assert_as_clean("-")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "table.csv")
    threading.Thread(target=save, args=(tmp_path, CLEAN), daemon=True).start()
    assert_as_clean(tmp_path / "table.csv")


def test_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["A trial"]}).to_excel(book, sheet_name="Notes", index=False)
        TABLE[:4].to_excel(book, sheet_name="Pilot", index=False)
        TABLE.to_excel(book, sheet_name="Main", index=False)
    assert_as_clean(path, sheet="Main")
    assert_as_clean(path, sheet=2)
    assert read_regression("y ~ dose", path, {}).notes[0] == "Read the sheet 'Pilot', one of 3."
    with pytest.raises(InputError, match="Did you mean 'Main'"):
        read_regression("y ~ dose", path, {}, sheet="main")


def test_a_workbooks_text_may_hold_thousands_but_its_numbers_cannot(tmp_path):
    pd.DataFrame({"a": ["0,5", "1,5"], "b": [1.125, 2.375], "c": ["1.125", "980"]}).to_excel(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx")[["a", "b"]].sum().tolist() == [2, 3.5]
    with pytest.raises(InputError, match="two ways"):
        read_regression("a ~ c", tmp_path / "book.xlsx", {})


def column_file(folder, cells, separator=","):
    return save(folder, f"y{separator}x\n" + "".join(f"{at}{separator}{cell}\n" for at, cell in enumerate(cells)))


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-02-13"],
        ["2024/02/01", "2024/02/13"],
        ["01/02/2024", "13/02/2024"],
        ["2/1/2024", "2/13/2024"],
        ["01.02.2024", "13.02.2024"],
        ["1 Feb 2024", "13-Feb-2024"],
        ["2024-02-01T01:00+01:00", "2024-02-13 00:00:00"],
    ],
)
def test_dates_with_one_reading(cells, tmp_path):
    assert read_table(column_file(tmp_path, cells)).x.tolist() == list(pd.to_datetime(["2024-02-01", "2024-02-13"]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["0.5", "0.25 mg", "1"], "'x' holds numbers, but row 2 has '0.25 mg'"),
        (["1", "2", "None"], "row 3 has 'None'"),
        (["<0.1", "<0.1", "0.5"], "row 1 has '<0.1'"),
        (["male", "female", "Male"], "row 1 has 'male', row 3 has 'Male'"),
        (["1.234", "980"], "two ways: row 1 has '1.234'"),
        (["1,5", "2.5"], "mixes decimal marks"),
        (["01/02/2024", "03/04/2024"], "not all are clear: row 1 has '01/02/2024'"),
        (["13/02/2024", "02/13/2024"], "not all are clear"),
        (["2024-02-30", "2024-02-01"], "clear: row 1 has '2024-02-30'"),
        (["TRUE", "FALSE", "maybe"], "row 3 has 'maybe'"),
    ],
)
def test_a_doubtful_cell_is_named_unless_its_column_is_unused(cells, message, tmp_path):
    path = column_file(tmp_path, cells, ";")
    with pytest.raises(InputError, match=message):
        read_regression("y ~ x", path, {})
    assert read_regression("y ~ 1", path, {}).rows.shape == (len(cells), 1)
    assert len(read_table(path)) == len(cells)


def test_a_factor_that_the_user_declared_is_taken_as_written(tmp_path):
    names = read_regression("y ~ 0 + C(x)", column_file(tmp_path, ["1", "2", "3+"]), {}).layout.names
    assert names == ("C(x)[1]", "C(x)[2]", "C(x)[3+]")


def test_new_rows_may_hold_only_the_labels_that_look_like_numbers(tmp_path):
    layout = read_regression("y ~ 0 + C(x)", column_file(tmp_path, ["1", "2", "3+"]), {}).layout
    assert layout.encode(column_file(tmp_path, ["2", "1"]), {}).x.toarray().tolist() == [[0, 1, 0], [1, 0, 0]]


def test_long_identifiers_stay_apart(tmp_path):
    path = column_file(tmp_path, [10**19, 10**19 + 1, 10**19])
    assert read_regression("y ~ 1", path, {"cluster": "x"}).n_clusters == 2


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_cells_that_fill_several_lines(ending, tmp_path):
    text = 'y,"dose\n(mg)",note\n' + '3,5,"she said, well\nthat it was fine\nand left"\n' * 60
    data = read_regression("y ~ 0 + `dose (mg)` + note", save(tmp_path, text.replace("\n", ending)), {})
    assert data.layout.names == ("dose (mg)", "note[she said, well that it was fine and left]")
    assert data.rows.whole.x.toarray().tolist() == [[5, 1]] * 60


def test_r_writes_missing_text_without_quotes(tmp_path):
    table = read_table(save(tmp_path, '"y" "g"\n"1" 5 "NA"\n"2" 6 NA\n"3" 7 "EU"\n'))
    assert table.y.tolist() == [5, 6, 7] and table.g.isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "it is empty"),
        ("y,x\n", "a.csv", "no rows"),
        ("y,x\n1,2\n3,4,5\n6,7\n", "a.csv", "'3,4,5' has 3 fields"),
        ('y,x\n1,"a\n2,b\n3,c\n', "a.csv", "quote is not closed"),
        ("y,x,x\n1,2,3\n", "a.csv", "2 columns named 'x'"),
        ("id,y,x\na,1,2\nb,3,4\nTotal,4,6\n", "a.csv", "totals"),
        (gzip.compress(b"y,x\n" + b"1,2\n" * 99, mtime=0)[:-12], "a.csv.gz", "Cannot read"),
        ("y,x\n1,2\n", "a.parquet", "Cannot read"),
        ("y,x\n1,2\n", "a.xlsx", "Cannot read"),
    ],
)
def test_a_damaged_file_is_refused(content, name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_regression("y ~ x", save(tmp_path, content, name), {})


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        read_table(tmp_path / "absent.csv")


def test_any_damage_gives_a_table_or_an_input_error(tmp_path):
    rng, marks, read = np.random.default_rng(0), list(b",;\t\"'\n\r .#-e0\x00\xff"), 0
    for _ in range(150):
        content = np.frombuffer(CLEAN.encode(), np.uint8).copy()
        content[rng.integers(len(content), size=3)] = rng.choice(marks, 3)
        with suppress(InputError):
            read += read_regression("y ~ .", save(tmp_path, content.tobytes()), {}).rows.shape[0] > 0
    assert read > 5
