"""Pictures of one test: the likelihood that it reads, and the law of its statistics."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from wilks.api.fit import Fit
from wilks.api.hypothesis import HypothesisResult
from wilks.api.labels import reading
from wilks.errors import InputError, check_probability
from wilks.inference.comparison import Comparison, compare_all
from wilks.numerics.tails import critical_value, log_tail
from wilks.numerics.types import Array
from wilks.plot.canvas import (
    GREY,
    INK,
    TEST_COLOURS,
    TEST_NAMES,
    axes,
    legend_below,
    require,
    short_ticks,
    shown_coefficients,
    titled,
)
from wilks.solver.subspace import Subspace
from wilks.text.document import number

_POINTS = 49


class _Profile(NamedTuple):
    """The log-likelihood, less its maximum, along the tested quantity."""

    values: Array
    heights: Array
    null: float
    estimate: float
    slope: float  # At the null value.


def has_profile(result: HypothesisResult) -> bool:
    """Whether the hypothesis is one linear constraint whose fits converged, and whose likelihood is not flat."""
    comparison = result._calibration.comparison
    is_line = comparison.df == 1 and comparison.hypothesis.surface is None
    if not (is_line and comparison.is_valid and comparison.estimate.dispersion > 0):
        return False
    return comparison.lr > 1e-9 or bool(comparison.big.is_determined(comparison.hypothesis.rows)[0])


def profile(
    result: Fit | HypothesisResult,
    name: str | None = None,
    *,
    null: float = 0.0,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The profile log-likelihood, with what each test measures: LR a drop, Wald a distance, and Rao a slope.

    Args:
        result: A fit, or the test of one linear constraint.
        name: A fit's coefficient. By default, the first after the intercept.
        null: Its value under the null.
        level: That of the interval which a dotted line cuts from the curve.
        ax: Where to draw.
    """
    require(result, Fit | HypothesisResult, "profile", "a fit or the result of a test")
    check_probability("level", level)
    if isinstance(result, Fit):
        name = shown_coefficients(result)[0] if name is None else name
        result = result.test({name: null}, calibration="asymptotic")
    if not has_profile(result):
        raise InputError(
            f"{result.hypothesis:.200} has no profile, which needs one linear constraint that the data bear on."
        )
    comparison = result._calibration.comparison
    with reading(result._verify):
        cut = -critical_value(1 - level, 1, comparison.estimate.df_denominator) / 2
        curve = _profile(comparison, cut)
    ax = axes(ax)
    ax.plot(curve.values, curve.heights, color=INK, lw=2, zorder=3)
    depth = max(result.lr.statistic / 2, -cut)
    ax.set(xlim=curve.values[[0, -1]], ylim=(-1.45 * depth, 0.22 * depth))
    _draw_tests(ax, curve, result, depth)
    if not comparison.estimate.uses_sandwich:
        ax.axhline(cut, color=GREY, ls=":", lw=1, label=f"{100 * level:g}% interval: the curve above this")
    ending = "" if math.isfinite(curve.estimate) else f" (the estimate is {curve.estimate})"
    titled(ax, f"Test of {result.hypothesis}{ending}", name or "Tested quantity", "Log-likelihood less its maximum")
    short_ticks(ax)
    legend_below(ax, 2)
    return ax


def _profile(comparison: Comparison, cut: float) -> _Profile:
    estimate, hypothesis, big = comparison.estimate, comparison.hypothesis, comparison.big
    row = hypothesis.rows[0]
    given = (np.empty((0, len(row))), np.empty(0)) if hypothesis.big is None else hypothesis.big.equations()
    rows, null, best = np.vstack([given[0], row]), float(row @ comparison.null.centre), float(row @ big.centre)
    slope = -np.linalg.lstsq(rows.T, comparison.null.gradient)[0][-1] / estimate.dispersion
    spread = math.sqrt(abs(row @ comparison.null_bread @ row) * estimate.dispersion)
    if not big.is_determined(row[None])[0]:
        best = math.copysign(math.inf, best - null)
        centre = null + math.copysign(min(spread * (2 + 3 * math.sqrt(comparison.lr)), 1e300), best)
    else:
        centre = best
        spread = abs(best - null) / math.sqrt(comparison.lr) if comparison.lr > 1 else spread
    if not 0 < spread < math.inf:
        raise InputError("The likelihood is flat along this quantity, so it has no profile.")

    def heights(values: Array) -> Array:
        spaces = (Subspace.where(rows, np.append(given[1], value), estimate.preference) for value in values)
        fits = compare_all(estimate, [hypothesis._replace(small=space) for space in spaces])
        return np.array([-each.lr / 2 for each in fits])

    reach, margin = np.array([-2.5, 2.5]) * spread, max(abs(centre - null) / 4, spread / 2)
    for _ in range(4 * math.isfinite(best)):  # Until both ends of the interval show.
        reach *= np.where(heights(centre + reach) > 1.3 * cut, 1.3, 1)
    low, high = min(null - margin, centre + reach[0]), max(null + margin, centre + reach[1])
    values = np.union1d(np.linspace(low, high, _POINTS), [null, centre])
    return _Profile(values, heights(values), null, best, slope)


def _draw_tests(ax: Axes, curve: _Profile, result: HypothesisResult, depth: float) -> None:
    """Each test is twice the height of a bar, on the true curve or on the parabola that the test takes for it."""
    fine = np.linspace(curve.values[0], curve.values[-1], 200)
    rao, wald, floor = result.rao.statistic, result.wald.statistic, -result.lr.statistic / 2
    width, gap = fine[-1] - fine[0], fine - curve.null

    def named(test: str, meaning: str) -> dict[str, Any]:
        statistic = getattr(result, test).statistic
        text = f"{number(statistic, 3)}: {meaning}" if math.isfinite(statistic) else "has no value"
        return {"color": TEST_COLOURS[test], "label": f"{TEST_NAMES[test]} {text}", "lw": 2.5}

    ax.axhline(0, color=GREY, lw=0.6)
    ax.plot([curve.null] * 2, [floor, 0], marker="_", **named("lr", "twice the drop"))
    reach = min(width / 8, depth / 3 / abs(curve.slope or 1e-300)) * np.array([-1, 1])
    ax.plot(curve.null + reach, floor + curve.slope * reach, zorder=4, **named("rao", "the slope at the null"))
    if 1e-8 < rao < math.inf:
        parabola = floor + curve.slope * gap - (curve.slope * gap) ** 2 / (2 * rao)
        ax.plot(fine, parabola, color=TEST_COLOURS["rao"], ls="--", lw=0.9)
    ends = [curve.null, curve.estimate] if math.isfinite(wald) else [math.nan] * 2
    ax.plot(ends, [0.1 * depth] * 2, marker="|", **named("wald", "the distance to the estimate"))
    if 1e-8 < wald < math.inf:
        parabola = -wald / 2 * ((fine - curve.estimate) / (curve.null - curve.estimate)) ** 2
        ax.plot(fine, parabola, color=TEST_COLOURS["wald"], ls="--", lw=0.9)
    ax.plot([curve.null, curve.estimate], [floor, 0], "o", color=INK, ms=5, zorder=5)


def bootstrap(result: HypothesisResult, *, ax: Axes | None = None) -> Axes:
    """The tail of each statistic in parametric refits under the null, against the textbook law.

    A curve above the black one marks a test that rejects too often. Dots mark the observed statistics.
    """
    require(result, HypothesisResult, "bootstrap", "the result of fit.test")
    resampled, df_denominator = result.resampled, result._calibration.comparison.estimate.df_denominator
    ax, lowest = axes(ax), 1 / (len(resampled) + 1)
    observed = {test: getattr(result, test).statistic for test in ("lr", "rao", "wald")}
    top = 1.3 * critical_value(lowest, result.df, df_denominator)
    grid = np.linspace(0, top, 400)
    textbook = np.exp([log_tail(value, result.df, df_denominator) for value in grid])
    law = f"Chi-square, {result.df} df" if df_denominator == math.inf else f"F({result.df}, {df_denominator:g})"
    ax.plot(grid, textbook, color=INK, lw=2, label=law)
    for test, statistic in observed.items():
        draws = np.sort(resampled[test].dropna().to_numpy())
        tail = (len(draws) - np.searchsorted(draws, np.append(grid, statistic))) / len(resampled)
        text = f"{TEST_NAMES[test]}, observed {number(statistic, 3)}"
        ax.plot(grid, np.where(tail > 0, tail, np.nan)[:-1], color=TEST_COLOURS[test], label=text)
        if statistic <= top:
            ax.plot(statistic, max(tail[-1], lowest), "o", color=TEST_COLOURS[test], zorder=4)
    ax.axhline(0.05, color=GREY, ls=":", lw=1)
    ax.set(yscale="log", xlim=(0, top), ylim=(lowest / 1.5, 1.1))
    ax.legend(frameon=False, fontsize="small", loc="upper right")
    return titled(ax, f"{len(resampled):,} refits under {result.hypothesis}", "Statistic", "Chance of one as large")
