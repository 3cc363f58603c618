"""Pictures of a scan."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from wilks.errors import InputError, check_probability
from wilks.numerics.types import Array
from wilks.plot.canvas import BLUE, GREY, INK, ORANGE, axes, label, titled

_MOST_DRAWN = 3000  # Of a QQ plot's points. The others lie on the same line.
_MOST_NAMED = 5


def _heights(result: Any) -> Array:
    """-log10 p, which goes on where p underflows. A p-value of exactly zero is put above the rest."""
    if not isinstance(result, pd.DataFrame) or not {"p", "log10_p"} & set(result.columns):
        raise InputError(f"This picture draws the table from fit.scan, not {type(result).__name__}.")
    with np.errstate(divide="ignore"):
        heights = -(result.log10_p if "log10_p" in result else np.log10(result.p)).to_numpy(float)
    return heights.clip(max=1.1 * heights[np.isfinite(heights)].max(initial=10))


def qq(result: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A scan's p-values against those of candidates with no effect, with a pointwise 95% band.

    The title gives the genomic inflation factor: the median statistic over its expected value.
    """
    heights = _heights(result)
    heights, ax = -np.sort(-heights[~np.isnan(heights)]), axes(ax)
    count, title = len(heights), "No candidate was tested"
    if count:
        ranks = np.unique(np.geomspace(1, count, _MOST_DRAWN).round().astype(int))
        ranks = np.union1d(ranks, np.arange(1, min(count, 500) + 1))
        expected = -np.log10(ranks / (count + 1))
        band = (-np.log10(special.betaincinv(ranks, count + 1 - ranks, share)) for share in (0.025, 0.975))
        ax.fill_between(expected, *band, color=GREY, alpha=0.25, lw=0)
        ax.plot([0, expected[0]], [0, expected[0]], color=INK, lw=0.8)
        ax.plot(expected, heights[ranks - 1], "o", color=BLUE, ms=3, rasterized=count > 500)
        inflation = special.chdtri(1, 10 ** -np.median(heights)) / special.chdtri(1, 0.5)
        title = f"{count:,} tested, inflation {inflation:.2f}"
    return titled(ax, title, "Expected \u2212log10 p", "Observed \u2212log10 p")


def manhattan(
    result: pd.DataFrame,
    *,
    chromosome: Any = None,
    position: Any = None,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each candidate's p-value in order, with names on the strongest of those that pass the threshold.

    Args:
        result: The table from `Fit.scan`.
        chromosome: A group for each candidate: an array, or a column's name. Groups come in order of first appearance.
        position: Each one's place within its group. By default, they are evenly spaced.
        threshold: A p-value. By default, 0.05 over the number of tests.
        ax: Where to draw.
    """
    heights = _heights(result)
    line = 0.05 / max(int(np.count_nonzero(~np.isnan(heights))), 1) if threshold is None else threshold
    check_probability("threshold", line)
    groups, names = pd.factorize(_per_candidate(result, "chromosome", chromosome, 0), use_na_sentinel=False)
    places = _per_candidate(result, "position", position, np.arange(len(result)))
    if places.dtype.kind not in "fiu":
        raise InputError("position must hold numbers.")
    ax, x, middles = axes(ax), *_laid_out(groups, places.astype(float), from_zero=chromosome is not None)
    size = 4 if len(x) < 500 else 2
    for parity, colour in enumerate((BLUE, GREY)):
        chosen = groups % 2 == parity
        ax.plot(x[chosen], heights[chosen], "o", color=colour, ms=size, mew=0, rasterized=len(x) > 500)
    passing = np.flatnonzero(heights > -np.log10(line))
    ax.plot(x[passing], heights[passing], "o", color=ORANGE, ms=4, mew=0, rasterized=len(passing) > 500)
    ax.axhline(-np.log10(line), color=ORANGE, ls=":", lw=1)
    ax.set_ylim(0, 1.1 * heights[passing].max(initial=-np.log10(line)))
    _name_peaks(ax, x, heights, passing[np.argsort(-heights[passing])][:200], result.index)
    if chromosome is not None:
        every = -(-len(names) // 25)
        ax.set_xticks(middles[::every], [label(name, 10, 1) for name in names[::every]], fontsize="x-small")
        ax.tick_params("x", labelrotation=90 * (sum(len(str(name)) for name in names) > 50))
    across = "Chromosome" if chromosome is not None else "Candidate" if position is None else "Position"
    return titled(ax, f"{len(passing):,} with p below {line:.2g}", across, "\u2212log10 p")


def _per_candidate(result: pd.DataFrame, name: str, values: Any, default: Any) -> Array:
    if values is None:
        return np.broadcast_to(default, len(result))
    values = np.asarray(result[values] if isinstance(values, str) and values in result else values)
    if values.shape != (len(result),):
        raise InputError(f"{name} must be a column's name, or have a value for each of the {len(result):,} candidates.")
    return values


def _laid_out(groups: Array, places: Array, *, from_zero: bool) -> tuple[Array, Array]:
    """Positions along one axis, group after group, and each group's middle."""
    if not from_zero:
        return places, places[:0]
    ends = pd.Series(places).groupby(groups).agg(["min", "max"]).fillna(0)
    lengths = (ends["max"] - ends["min"]).to_numpy()
    spans = lengths + (lengths.sum() / 200 or 1)
    starts = spans.cumsum() - spans
    return places + (starts - ends["min"].to_numpy())[groups], starts + lengths / 2


def _name_peaks(ax: Axes, x: Array, heights: Array, strongest: Array, names: Any) -> None:
    """Name the strongest candidates, passing over any whose name would touch an earlier one."""
    (left, right), top, named = ax.get_xlim(), ax.get_ylim()[1], list[int]()
    for at in strongest:
        is_near = (np.abs(x[named] - x[at]) < 0.6 * (right - left)) & (np.abs(heights[named] - heights[at]) < top / 20)
        if len(named) < _MOST_NAMED and not is_near.any():
            named.append(at)
            side, shift = ("left", 4) if x[at] < (left + right) / 2 else ("right", -4)
            text, point = label(names[at], 24, 1), (x[at], heights[at])
            ax.annotate(text, point, (shift, 0), textcoords="offset points", ha=side, va="center", fontsize="small")
