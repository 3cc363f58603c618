"""The files that commands write."""

import base64
import csv
import io
import json
import os
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support import EXAMPLES

import wilks
from wilks.text.document import Table, as_text

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAME = r"=1+1<script>alert(1)</script>[bold]$\x{$"
MODEL = ("y ~ .", "--family", "binomial")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@pytest.fixture
def table(tmp_path):
    shuttle = pd.read_csv(EXAMPLES / "challenger.csv").rename(columns={"temperature": NAME, "damaged": "y"})
    shuttle.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.mark.parametrize("command", ["test", "power", "select", "scan", "count"])
def test_every_command_writes_every_file(run, command, table, tmp_path):
    given = {"count": [EXAMPLES / "array.npy"], "scan": [table, "y ~ 1", *MODEL[1:]]}.get(command, [table, *MODEL])
    paths = {"--csv": tmp_path / "out.csv", "--plot": tmp_path / "out.png", "--report": tmp_path / "out.html"}
    status, out, err = run(command, *given, "--json", *(part for pair in paths.items() for part in pair))
    assert (status, err) == (0, "") and json.loads(out)
    assert paths["--plot"].read_bytes().startswith(b"\x89PNG")
    rows = list(csv.reader(io.StringIO(paths["--csv"].read_text())))
    assert len(rows) > 1 and not any(cell.startswith("=") for row in rows for cell in row)
    page = Page(paths["--report"].read_text())
    assert "script" not in page.tags and {"h1", "table", "img"} <= page.tags
    assert command == "count" or NAME in page.text
    for source in page.sources:
        picture = ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
        assert not any(element.tag.endswith("script") for element in picture.iter())
    assert len(list(tmp_path.iterdir())) == 4


def test_labels_reach_the_picture_as_they_were_written(run, table, tmp_path):
    run("test", table, *MODEL, "--plot", tmp_path / "out.svg")
    assert NAME in ElementTree.parse(tmp_path / "out.svg").getroot().itertext()


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("--csv", "table.csv", "already reads"),
        ("--report", "missing/out.html", "folder does not exist"),
        ("--report", ".", "not an ordinary file"),
        ("--plot", "out.docx", ".png, .svg or .pdf"),
    ],
)
def test_bad_paths_are_refused_before_the_work(run, table, option, name, message):
    before = table.read_bytes()
    status, out, err = run("test", table, "no formula", option, table.parent / name)
    assert (status, out) == (2, "") and message in err and table.read_bytes() == before


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(wilks.InputError, match="No space"):
        wilks.to_csv(pd.DataFrame({"a": [1]}), path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_stays_private(tmp_path):
    path = tmp_path / "out.html"
    path.touch(0o600)
    wilks.write_report(wilks.count_signals(EXAMPLES / "array.npy"), path)
    assert path.stat().st_mode & 0o777 == 0o600 and path.read_text().endswith("</html>\n")


@pytest.mark.parametrize("separator", ",;\t")
def test_no_text_becomes_a_formula(separator):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("=+-@ \t\r\n;,\"a'"), 5)) for _ in range(500)]
    frame = pd.DataFrame({"=a": words, "@b": pd.Categorical(words)}, pd.Index(words, name="+c"))
    cells = [
        cell for row in csv.reader(io.StringIO(wilks.to_csv(frame), newline=""), delimiter=separator) for cell in row
    ]
    assert len(cells) >= 500 and not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


def test_numbers_survive_csv():
    fit = wilks.glm_xy(np.array([[1, 0, 2], [1, 1, 2], [1, 2, 2], [1, 4, 2]]), [3, 2, 2, -1 / 3])
    read = pd.read_csv(io.StringIO(fit.to_csv()), index_col=0)
    pd.testing.assert_frame_equal(read, fit.to_frame(), rtol=1e-14)


def test_wide_letters_keep_the_columns_in_line():
    lines = as_text([Table(["", "n"], [["東京", "1"], ["Bern", "2"], ["Ko\u0308ln", "3"]])]).splitlines()
    assert lines[1:] == ["東京  1", "Bern  2", "Ko\u0308ln  3"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["test", "a.csv"], "FORMULA"),
        (["test", "a.csv", "y ~ x", "--famly", "poisson"], "--family"),
        (["count", "a.npy", "--frame", "long"], "--frame"),
        (["count", "a.npy", "--frame"], "--frame"),
        (["fit"], "'fit'"),
    ],
)
def test_a_mistyped_command_gets_two_lines(run, arguments, cause):
    status, out, err = run(*arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 2) and cause in err


def test_the_bare_command_lists_the_others(run):
    assert "select" in run().out


def test_ctrl_c_has_its_own_status(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("wilks.api.regression.glm", interrupt)
    assert run("test", "a.csv", "y ~ x").status == 130
