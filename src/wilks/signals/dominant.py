"""Whether a flat noise floor follows the signals, and if not, how many of them a practitioner would keep."""

from typing import Any, NamedTuple

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.criteria import Spectra, tail_sums
from wilks.signals.largest import critical_share
from wilks.signals.moments import inverse
from wilks.signals.noise import at, before_last_gap, ratios_of
from wilks.signals.rules import FEWEST_FOR_ONATSKI, leading_run, onatski

_FADING = (1.5, 2.0)  # The lead of signals that fade away, if they fill less than a third of the directions, or more.
_CLEAR_GAP = 2.0
_CLEAR_LEAD = 3.0
_CLIFF = 10.0
_DECISIVE_CLIFF = 100.0
_MANY = 4


class Floor(NamedTuple):
    """The eigenvalues that gave a count of `order`, in `dimension` directions from `n` effective snapshots."""

    order: Array
    values: Array
    dimension: Array
    n: Array
    beta: int
    is_uneven: Any = np.False_  # Each channel was divided by its own noise level.

    @property
    def is_flat(self) -> Array:
        """Whether the rest vary no more than white noise's do. So would any few, unless a wide gap sets them apart."""
        left, rows = np.maximum(self.dimension - self.order, 1), np.maximum(self.n - self.order, 1)
        relative = self.values * inverse(self.values[:, :1])
        total, squares = (at(tail_sums(powers), self.order) for powers in (relative, relative**2))
        dispersion = left * squares * inverse(total**2) - 1
        is_even = dispersion * rows <= 1.5 * left + 8
        is_apart = (at(ratios_of(self.values), self.order) >= _CLEAR_GAP) | (
            (left >= 3) & (self.lead >= 2 * _CLEAR_LEAD) & ~self.is_uneven
        )
        return is_even & ((2 * left > self.dimension) | is_apart)

    @property
    def lead(self) -> Array:
        """How many times further above the floor the last signal stands than the next eigenvalue."""
        level = at(tail_sums(self.values), self.order) / np.maximum(self.dimension - self.order, 1)
        last, following = (at(self.values, order) - level for order in (np.maximum(self.order - 1, 0), self.order))
        return last * inverse(np.maximum(following, 1e-9 * last))

    def by_gaps(self, raw: Array) -> tuple[Array, Array]:
        """Where many signals trail off with no floor, the noise model is wrong, and Onatski's rule asks less of it.

        As the channels' noise levels are then in doubt, the gap must also show in the `raw` eigenvalues.
        """
        rank = np.minimum(self.dimension, self.n.astype(int))
        share = self.order / np.maximum(self.dimension, 1)
        fades = (self.order > _MANY) & (share >= 1 / 8) & (self.lead < np.where(share < 1 / 3, *_FADING))
        fades |= ~self.is_flat
        no_floor = (self.order >= _MANY) & (self.dimension >= 2 * FEWEST_FOR_ONATSKI) & (self.n >= 20) & fades
        # Free variances can open a gap where there is none, by sinking towards zero.
        no_floor &= (at(ratios_of(self.values), self.order) < _CLEAR_GAP) | self.is_uneven
        count = self.order.copy()
        for size in np.unique(rank[no_floor]):
            frames = no_floor & (rank == size)
            both = (Spectra(values[frames, :size], size, size, self.beta) for values in (self.values, raw))
            count[frames] = np.minimum(*map(onatski, both))
        return np.minimum(count, self.order), no_floor


def above_chance(values: Array, channels: Array, n: Array, beta: int) -> Array:
    """Parallel analysis without its simulation: chance's eigenvalue k is about the largest among k fewer channels."""
    left = np.maximum(channels[:, None] - np.arange(values.shape[1]), 2)
    return leading_run(values > left * critical_share(left, np.maximum(n, 2)[:, None], beta, 0.5))


def ends_in_a_gap(values: Array, count: Array) -> Array:
    """Whether the gap after so many eigenvalues is clearly wider than the next three are on average."""
    last, first, fourth = (at(values, np.clip(count + step, 0, values.shape[1] - 1)) for step in (-1, 0, 3))
    return last - first > _CLEAR_LEAD * (first - fourth) / 3


def dominant_count(floor: Floor, values: Array, chance: Array) -> Array:
    """The count, if a flat floor follows it. Else the signals before the last tenfold drop, or those above `chance`.

    `values` are the eigenvalues of the recording as it is.
    """
    count = floor.order
    cliff = before_last_gap(values, _CLIFF, np.minimum(count, floor.dimension // 2))
    kept = np.where(at(ratios_of(values), cliff) >= _DECISIVE_CLIFF, cliff, np.maximum(cliff, chance))
    kept = np.clip(kept, np.minimum(count, 1), count)
    # Minor factors fade into the floor. The more there are, the more clearly they must end to pass for weak sources;
    # and more so if each channel has its own noise level, which by itself flattens a floor.
    weak = count - kept
    ends = floor.lead >= np.where(floor.is_uneven, _CLEAR_LEAD + 2 * weak, np.minimum(1 + weak, _CLEAR_LEAD))
    ends |= at(ratios_of(floor.values), count) >= np.maximum(_CLEAR_GAP, weak * floor.is_uneven)
    return np.where(floor.is_flat & ends, count, kept)
