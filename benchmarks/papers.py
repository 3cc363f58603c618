"""Reproduce both papers' results as figures in docs/images: python benchmarks/papers.py [FIGURE ...]"""

import io
import sys
from pathlib import Path

import papers_model_order
import papers_three_tests
from matplotlib import cycler, rc_context
from matplotlib.figure import Figure
from PIL import Image

from wilks.plot.canvas import BLUE, GREEN, ORANGE, PINK

FIGURES = papers_model_order.FIGURES | papers_three_tests.FIGURES
STYLE = {
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PINK]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "lines.markersize": 4,
}


def save(name, folder):
    """Each function fills the panels that it asks for, and gives the figures that the manual quotes."""
    with rc_context(STYLE):
        figure, picture = Figure(figsize=(8, 3.1), layout="constrained"), io.BytesIO()
        print(f"{name}:\n{FIGURES[name](figure)}\n")
        figure.savefig(picture, dpi=110)
    Image.open(picture).convert("RGB").quantize(128).save(folder / f"paper-{name}.png", optimize=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or FIGURES:
        save(name, Path(__file__).parent.parent / "docs" / "images")
