"""One numeric column over all parts of the data, with exact summaries that never hold more than a part."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wilks.data.parts import Parts, Whole
from wilks.numerics.types import Array

_BINS = 1 << 12


class Sample:
    """Parts that are each a pair: values, and their repeat counts or None."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts

    def sums(self, function: Callable[[Array], tuple[Array, ...]]) -> tuple[float, ...]:
        """The sum over all rows of each array that `function` makes of the values."""

        def of_part(part: Any) -> tuple[float, ...]:
            values, counts = part
            return tuple((array if counts is None else array * counts).sum() for array in function(values))

        return self.parts.reduce(of_part)

    def range(self) -> tuple[float, float]:
        ends = self.parts.reduce(lambda part: [part[0].min(), part[0].max()] if len(part[0]) else [])
        return min(ends), max(ends)

    def within(self, low: float, high: float) -> "Sample":
        def inside(part: Any) -> Any:
            kept = (part[0] >= low) & (part[0] <= high)
            return part[0][kept], None if part[1] is None else part[1][kept]

        return Sample(self.parts.map(inside))

    def quantiles(self, shares: Array) -> Array:
        """Interpolated between order statistics, as NumPy and R do by default."""
        (count,) = self.sums(lambda x: (np.ones_like(x),))
        ranks = shares * max(count - 1, 0)
        wanted = np.concatenate([np.floor(ranks), np.ceil(ranks)])
        find = self._sort if isinstance(self.parts, Whole) else self._narrow
        below, above = np.split(find(wanted), 2)
        return below + (above - below) * (ranks - np.floor(ranks))

    def _sort(self, ranks: Array) -> Array:
        values, counts = self.parts.reduce(lambda part: part)
        if counts is None:
            return np.sort(values)[ranks.astype(np.intp)]
        order = values.argsort()
        return values[order.take(np.searchsorted(counts[order].cumsum(), ranks, side="right"), mode="clip")]

    def _narrow(self, ranks: Array) -> Array:
        """Order statistics by histograms: each pass keeps, for each rank, the span of the values in its bin."""
        lows, highs = (np.full(len(ranks), end) for end in self.range())
        while (lows < highs).any():
            edges = np.unique(np.append(np.linspace(lows, highs, _BINS), np.nextafter(highs, np.inf)))
            counts, least, most = self.parts.reduce(partial(_histogram, edges), _merge_bins)
            bins = np.minimum(np.searchsorted(counts.cumsum(), ranks, side="right"), np.flatnonzero(counts)[-1])
            lows, highs = least[bins], most[bins]
        return lows


def _histogram(edges: Array, part: tuple[Array, Array | None]) -> tuple[Array, Array, Array]:
    values, counts = part
    bins = np.searchsorted(edges, values, side="right")
    least, most = np.full(len(edges) + 1, np.inf), np.full(len(edges) + 1, -np.inf)
    np.minimum.at(least, bins, values)
    np.maximum.at(most, bins, values)
    return np.bincount(bins, counts, len(edges) + 1), least, most


def _merge_bins(left: Any, right: Any) -> tuple[Array, Array, Array]:
    return left[0] + right[0], np.minimum(left[1], right[1]), np.maximum(left[2], right[2])
