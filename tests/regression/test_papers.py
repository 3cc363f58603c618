"""The command that reproduces the papers, on its quickest figure."""

import papers
import papers_three_tests
from matplotlib.figure import Figure
from support import ROOT


def test_the_manual_shows_every_figure():
    page = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
    for name in papers.FIGURES:
        assert f"images/paper-{name}.png" in page
        assert (ROOT / "docs" / "images" / f"paper-{name}.png").exists()


def test_the_effective_dimension_follows_the_truth_in_every_regime():
    assert (papers_three_tests.dimension(Figure()) < 0.1).all()
