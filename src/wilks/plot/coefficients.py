"""Pictures of where the coefficients may lie."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from wilks.api.fit import Fit
from wilks.api.labels import reading
from wilks.api.region import Region
from wilks.errors import InputError
from wilks.numerics.types import Array
from wilks.plot.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    TEST_COLOURS,
    TEST_NAMES,
    axes,
    height_for,
    label,
    legend_below,
    require,
    short_ticks,
    shown_coefficients,
    titled,
)
from wilks.text.document import number

MOST_INTERVALS = 25
ROW_HEIGHT = 0.42
_UNEQUAL = 20  # Rows whose sizes differ by more than this factor each get a scale of their own.
_GRID = 25


def intervals(
    result: Fit,
    names: Sequence[str] | str | None = None,
    *,
    level: float = 0.95,
    tests: Sequence[str] = ("lr", "rao", "wald"),
    ax: Axes | None = None,
) -> Axes:
    """Each test's confidence intervals, side by side. An arrow marks an end that is infinite.

    Args:
        result: A fit.
        names: The coefficients. By default, the first 25 after the intercept.
        level: The confidence level.
        tests: Those of `Fit.confint` to invert. The first one's ends are written on the right.
        ax: Where to draw.
    """
    require(result, Fit, "intervals", "a fit")
    every = shown_coefficients(result) if names is None else [names] if isinstance(names, str) else list(names)
    names = every[:MOST_INTERVALS] if names is None else every
    tests = [tests] if isinstance(tests, str) else tests
    if not names or not tests:
        raise InputError("plot.intervals needs at least one coefficient and one test.")
    tables = [result.confint(level, test=test, names=names) for test in tests]
    ends, estimates = np.stack([table.to_numpy() for table in tables]), result.coef[tables[0].index].to_numpy()
    sizes = np.abs(np.where(np.isfinite(ends), ends, 0)).max(axis=(0, 2))
    is_unequal = sizes.max() > _UNEQUAL * sizes[sizes > 0].min(initial=np.inf)
    scale = np.where(sizes > 0, sizes, 1) if is_unequal else np.ones(len(names))
    ax = axes(ax, height_for(len(names), ROW_HEIGHT))
    _draw_intervals(ax, ends / scale[:, None], estimates / scale, tests)
    ax.set_yticks(range(len(names)), [label(name, 24) for name in tables[0].index], fontsize="small")
    figures = ax.secondary_yaxis("right")
    figures.set_ticks(range(len(names)), [f"{number(low, 3)} to {number(high, 3)}" for low, high in ends[0]])
    figures.tick_params(length=0, labelsize="small", labelcolor=TEST_COLOURS[tests[0]])
    figures.spines["right"].set_visible(False)
    if is_unequal:
        ax.set_xticks([0], ["0"])
    some = f", first {len(names)} of {len(every):,}" if len(names) < len(every) else ""
    titled(ax, f"{100 * level:g}% intervals{some}", "Each row on its own scale" if is_unequal else "Coefficient")
    legend_below(ax, len(tests))
    return ax


def _draw_intervals(ax: Axes, ends: Array, estimates: Array, tests: Sequence[str]) -> None:
    finite = np.concatenate([ends[np.isfinite(ends)], estimates[np.isfinite(estimates)], [0]])
    margin = (np.ptp(finite) or 1.0) * (0.2 if np.isinf(ends).any() else 0.05)
    low, high = finite.min() - margin, finite.max() + margin
    for place, test in enumerate(tests):
        rows, colour = np.arange(len(estimates)) + 0.2 * (place - (len(tests) - 1) / 2), TEST_COLOURS[test]
        shown = ends[place].clip(low, high)
        ax.hlines(rows, *shown.T, color=colour, lw=2, label=TEST_NAMES[test])
        for side, marker in enumerate("<>"):
            is_open = np.isinf(ends[place, :, side])
            ax.plot(shown[is_open, side], rows[is_open], marker, color=colour, ms=5)
        ax.plot(np.where(np.isnan(shown[:, 0]), np.nan, estimates), rows, "o", color=colour, ms=4)
    ax.axvline(0, color=GREY, lw=0.8, zorder=0)
    ax.set(xlim=(low - margin / 4, high + margin / 4), ylim=(len(estimates) - 0.4, -0.6))
    short_ticks(ax)


def region(
    result: Fit | Region, names: Sequence[str] | None = None, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """A joint region of two coefficients, by default the Dikin ellipsoid, over the likelihood's true contours.

    Args:
        result: A fit, or a region of two coefficients, which brings its own names and level.
        names: By default, the first two after the intercept.
        level: The confidence level.
        ax: Where to draw.
    """
    require(result, Fit | Region, "region", "a fit or a region")
    if isinstance(result, Fit):
        result = result.region(shown_coefficients(result, 2)[:2] if names is None else names, level)
    edge, likelihood = result.outline(72).to_numpy(), replace(result, _set=result._likelihood)
    centre, level = result.centre.to_numpy(), result.level
    with reading(result._verify):
        grid = _window(np.vstack([edge, likelihood.outline(16).to_numpy(), centre]), centre)
        logs = result._likelihood.log_pvalues(grid.reshape(-1, 2)).reshape(_GRID, _GRID)
    levels = sorted({0.5, 0.8, level})
    # This is nearly a cone, so a coarse grid gives smooth contours.
    radii, cuts = np.sqrt(-logs.clip(-1e6, 0)), np.sqrt(-special.log1p(-np.array(levels)))
    ax, (x, y) = axes(ax), np.moveaxis(grid, -1, 0)
    for cut in cuts:
        ax.contourf(x, y, radii, [-1, cut], colors=[BLUE], alpha=0.14)
    ax.contour(x, y, radii, cuts[[levels.index(level)]], colors=[BLUE], linewidths=1.5)
    ax.fill([], [], color=BLUE, alpha=0.3, label="LR at " + ", ".join(f"{100 * each:g}%" for each in levels))
    if result.test != "lr":
        kind = TEST_NAMES.get(result.test, "Dikin ellipsoid")
        ax.plot(*edge.T, color=ORANGE, lw=2, label=f"{kind} at {100 * level:g}%")
    ax.plot(*centre, "o", color=INK, ms=5)
    titled(ax, "Joint confidence region" + ("" if np.isfinite(centre).all() else ", unbounded"), *result.names)
    short_ticks(ax)
    legend_below(ax, 2)
    return ax


def _window(points: Array, centre: Array) -> Array:
    """A grid over the finite points, with more room on the side of an infinite estimate."""
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) < 2:
        raise InputError("This region has no edge to draw.")
    low, high = points.min(axis=0), points.max(axis=0)
    if np.isinf(centre).any():  # Rays that run along the edge meet it very far out.
        near, far = np.abs(points).min(axis=0), np.quantile(np.abs(points), 0.5, axis=0)
        limit = np.where(np.isinf(centre), 2 * near + far, np.inf)
        low, high = np.maximum(low, -limit), np.minimum(high, limit)
    margin = (high - low) * 0.12
    sides = np.linspace(
        low - margin * (1 + 3 * (centre == -np.inf)), high + margin * (1 + 3 * (centre == np.inf)), _GRID
    )
    return np.stack(np.meshgrid(*sides.T), axis=-1)
