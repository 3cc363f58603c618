"""The pictures that go with each kind of result, drawn without pyplot, and so with no display."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from wilks import plot
from wilks.api.analysis import Analysis
from wilks.api.counting_result import SignalCount
from wilks.api.fit import Fit
from wilks.api.hypothesis import HypothesisResult
from wilks.api.planning_result import Plan, PowerAnalysis, PowerTable
from wilks.api.region import Region
from wilks.api.scanning import ScanSummary
from wilks.api.selecting import Selection
from wilks.errors import InputError
from wilks.plot.canvas import SIZE, height_for, shown_coefficients
from wilks.plot.coefficients import MOST_INTERVALS, ROW_HEIGHT
from wilks.plot.planning import MODEL_HEIGHT, MOST_MODELS
from wilks.plot.testing import has_profile

_MOST_OF_A_KIND = 4
_CAPTIONS: dict[Callable[..., Any], str] = {
    plot.profile: "The black curve is how well each value fits, with the other coefficients refitted. The dashed "
    "parabolas are what Wald's and Rao's tests take it to be. Where the three part, the tests disagree.",
    plot.intervals: "The values that each test does not reject. Dots are estimates, and an arrow is an infinite end.",
    plot.region: "The pairs of values that the data allow.",
    plot.bootstrap: "How often data simulated under the null give a statistic as large. A test whose curve lies above "
    "the black one rejects too often.",
    plot.power: "The chance that each test finds the assumed effect, by the size of the study.",
    plot.selection: "Shorter is better. Models within about 2 of the best are supported about as well.",
    plot.eigenvalues: "The power along each principal direction. Signals stand above the noise floor.",
    plot.criteria: "Each criterion chooses the number of signals at which its curve touches zero.",
    plot.counts: "The number of signals that was found.",
    plot.qq: "Candidates with no effect lie in the grey band. If most points rise above it, the model lacks something.",
    plot.manhattan: "Higher is stronger evidence. Candidates above the dotted line pass the threshold.",
}


class Picture(NamedTuple):
    draw: "partial[Any]"
    height: float = SIZE[1]

    @property
    def caption(self) -> str:
        return _CAPTIONS[self.draw.func]


def pictures_of(result: Any) -> list[Picture]:
    """None, if the result has nothing to draw."""
    match result:
        case Analysis():
            tests = [picture for test in result.tests[:_MOST_OF_A_KIND] for picture in pictures_of(test)]
            return _of_fit(result.fit, result.level, tests)
        case Fit():
            return _of_fit(result, 0.95, [])
        case HypothesisResult():
            was_resampled = result._calibration.settings.calibration == "bootstrap"
            drawn: list[Callable[..., Any]] = [plot.profile] * has_profile(result) + [plot.bootstrap] * was_resampled
            return [Picture(partial(draw, result)) for draw in drawn]
        case Region() if len(result.names) == 2:
            return [Picture(partial(plot.region, result))]
        case PowerAnalysis():
            return [Picture(partial(plot.power, table)) for table in result.tables[:_MOST_OF_A_KIND]]
        case Plan() | PowerTable():
            return [Picture(partial(plot.power, result))]
        case Selection():
            rows = min(len(result.table), MOST_MODELS)
            return [Picture(partial(plot.selection, result), height_for(rows, MODEL_HEIGHT))]
        case SignalCount():
            has_many = bool(np.ndim(result.count)) or len(result.by_method) > 1
            shown = {plot.eigenvalues: True, plot.criteria: not np.ndim(result.count), plot.counts: has_many}
            return [Picture(partial(draw, result)) for draw, is_shown in shown.items() if is_shown]
        case ScanSummary():
            manhattan = partial(plot.manhattan, result.table, threshold=result.threshold)
            return [Picture(manhattan), Picture(partial(plot.qq, result.table))]
    return []


def _of_fit(fit: Fit, level: float, tests: list[Picture]) -> list[Picture]:
    names = shown_coefficients(fit)
    if not tests:
        with suppress(InputError):  # The coefficient may be aliased, and so have no test of its own.
            first = fit.test({names[0]: 0.0}, calibration="asymptotic")
            tests = [Picture(partial(plot.profile, first, names[0], level=level))] * has_profile(first)
    height = height_for(min(len(names), MOST_INTERVALS), ROW_HEIGHT)
    return [*tests, Picture(partial(plot.intervals, fit, level=level), height)]


def rendered(pictures: list[Picture], kind: str) -> bytes:
    """One file in a format of Matplotlib's, with the pictures two abreast."""
    if not pictures:
        raise InputError("This result has no picture.")
    lines = [pictures[start : start + 2] for start in range(0, len(pictures), 2)]
    heights = [max(picture.height for picture in line) for line in lines]
    figure, file = Figure((SIZE[0] * len(lines[0]), sum(heights)), layout="constrained"), io.BytesIO()
    panels = figure.subfigures(len(lines), len(lines[0]), squeeze=False, height_ratios=heights)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "wilks", "text.usetex": False}), warnings.catch_warnings():
        if kind == "svg":  # The viewer's own fonts will draw the text.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        for picture, panel, height in zip(pictures, panels.flat, np.repeat(heights, 2), strict=False):
            spare = height - picture.height
            top = panel.subfigures(2, height_ratios=[picture.height, spare])[0] if spare > 1.5 else panel
            picture.draw(ax=top.add_subplot())
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
        figure.savefig(file, format=kind, dpi=110, metadata=undated)
    return file.getvalue()
