"""Every example in the README and the manual runs: `python` blocks in order, and `$ wilks` lines."""

import re
import shlex
import shutil

import matplotlib
import pytest
from support import EXAMPLES, ROOT

import wilks
from wilks.numerics import limits

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, run, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {"__name__": "manual"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for command in re.findall(r"^\$ wilks (.*)", code.replace("\\\n", " "), re.MULTILINE):
            result = run(*shlex.split(command, comments=True))
            assert result.status == 0, result.err


def test_the_readme_shows_what_its_first_command_prints(run):
    printed = run("test", EXAMPLES / "challenger.csv", "damaged ~ temperature", "--family", "binomial").out
    assert printed in (ROOT / "README.md").read_text(encoding="utf-8")


def test_every_public_name_is_in_the_reference():
    documented = set(re.findall(r"^::: \S+\.(\w+)$", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.MULTILINE))
    assert {*wilks.__all__, *wilks.plot.__all__} <= documented


def test_every_limit_is_in_the_manual():
    page = (ROOT / "docs/methods.md").read_text(encoding="utf-8")
    stated = {name: f"| {value:,} |" in page for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert all(stated.values()), stated
