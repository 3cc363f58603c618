"""Pictures of a count of signals. Where there are several frames, spectra and criteria are their medians."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from wilks.api.counting_result import SignalCount
from wilks.numerics.types import Array
from wilks.plot.canvas import BLUE, GREEN, GREY, INK, ORANGE, axes, require, titled
from wilks.text.counting import NAMES, plural

_WANTED = "the result of count_signals"


def _median(values: Array) -> Array:
    return np.median(np.reshape(values, (-1, np.shape(values)[-1])), axis=0)


def _over_frames(result: SignalCount) -> str:
    return f", median of {np.size(result.count):,} frames" if np.ndim(result.count) else ""


def eigenvalues(result: SignalCount, *, ax: Axes | None = None) -> Axes:
    """The covariance's eigenvalues, with those that were counted set apart, over the noise floor."""
    require(result, SignalCount, "eigenvalues", _WANTED)
    values, noise, ax = _median(result.eigenvalues), float(np.median(result.noise_power)), axes(ax)
    ranks, is_visible = np.arange(1, len(values) + 1), values > 1e-15 * values[0]
    count, dominant, size = result.overall, result.overall_dominant, 6 if len(values) < 60 else 3
    kinds = {
        "Dominant signals" if dominant < count else "Signals": (ranks <= dominant, BLUE),
        "Weak signals": ((ranks > dominant) & (ranks <= count), GREEN),
        "Noise": (ranks > count, GREY),
    }
    for name, (chosen, colour) in kinds.items():
        if (chosen := chosen & is_visible).any():
            ax.plot(ranks[chosen], values[chosen], "o", color=colour, ms=size, label=name)
    if noise > 1e-15 * values[0]:
        ax.axhline(noise, color=ORANGE, lw=1.2, label="Noise floor")
    if is_visible.any():
        ax.set_yscale("log")
        ax.legend(frameon=False, fontsize="small", loc="upper right")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return titled(ax, plural(count, "signal") + _over_frames(result), "Rank", "Eigenvalue")


def criteria(result: SignalCount, *, ax: Axes | None = None) -> Axes:
    """AIC, BIC (which is twice MDL) and Hannan and Quinn's criterion by order, each less its least value."""
    require(result, SignalCount, "criteria", _WANTED)
    ax = axes(ax)
    for place, (name, colour) in enumerate({"bic": BLUE, "hq": GREEN, "aic": ORANGE}.items()):
        values = _median(result._by_order[name])
        values = np.where(np.isfinite(values), values, np.inf)
        best = int(values.argmin())
        if np.isfinite(values[best]):
            ax.plot(values - values[best], color=colour, label=f"{name.upper()}: {best}")
            ax.plot(best, 0, "o", color=colour, ms=11 - 3 * place, clip_on=False, zorder=4)
    ax.axvline(result.overall, color=INK, ls=":", lw=1, label=f"Count ({result.method}): {result.overall}")
    ax.set_yscale("symlog", linthresh=10)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False, fontsize="small", loc="best")
    return titled(ax, "Criteria by order" + _over_frames(result), "Number of signals", "Excess over the least")


def counts(result: SignalCount, *, ax: Axes | None = None) -> Axes:
    """The count over time, over frequency or over both. For a single frame, the count by each method that was run."""
    require(result, SignalCount, "counts", _WANTED)
    ax, found, whole = axes(ax), np.asarray(result.count), MaxNLocator(integer=True, min_n_ticks=1)
    if not found.ndim:
        ax.barh([NAMES[method] for method in result.by_method], list(result.by_method.values()), color=BLUE)
        ax.invert_yaxis()
        ax.xaxis.set_major_locator(whole)
        return titled(ax, "Count by method", "Signals")
    units = ("s", "Hz") if result.sample_rate else ("samples", "cycles a sample")
    names = {"time": f"Time ({units[0]})", "frequency": f"Frequency ({units[1]})"}
    sides = [(names.get(name, "Frame"), values) for name, values in result._axes().items()]
    if len(sides) == 2 and found.size > max(found.shape):
        (across, x), (up, y), most = *sides, max(int(found.max()), 1)
        grid, order = found.reshape(len(x), len(y)).T, np.argsort(y)
        colours = colormaps["viridis"].resampled(most + 1)
        mesh = ax.pcolormesh(x, y[order], grid[order], cmap=colours, vmin=-0.5, vmax=most + 0.5, rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="Signals", ticks=whole)
        return titled(ax, "Signals in each frame", across, up)
    across, x = next((side for side in sides if len(side[1]) == found.size), ("Frame", np.arange(found.size)))
    order, dominant = np.argsort(x), np.ravel(result.dominant)
    style: dict[str, Any] = {"where": "mid", "marker": "o" if found.size < 30 else "", "ms": 3}
    ax.step(x[order], found.ravel()[order], color=BLUE, label="All", **style)
    if (dominant != found.ravel()).any():
        ax.step(x[order], dominant[order], color=ORANGE, lw=1, label="Dominant", **style)
        ax.legend(frameon=False, fontsize="small", loc="best")
    ax.set_ylim(-0.2, found.max() + 0.8)
    ax.yaxis.set_major_locator(whole)
    return titled(ax, "Signals in each frame", across, "Signals")
