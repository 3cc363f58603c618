"""How many of the detectable signals a practitioner would keep."""

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.criteria import tail_sums
from wilks.signals.largest import critical_share
from wilks.signals.noise import at
from wilks.signals.rules import leading_run

_CLEAR_GAP = 2.0
_CLIFF = 10.0
_DECISIVE_CLIFF = 100.0
_FLAT = 3.0


def _ratios(values: Array) -> Array:
    """Entry k is the k-th eigenvalue over the next, and entry 0 is one."""
    floored = np.maximum(values, 1e-15 * values[:, :1] + np.finfo(float).tiny)
    return np.concatenate([np.ones((len(values), 1)), floored[:, :-1] / floored[:, 1:]], axis=1)


def stands_clear(count: Array, values: Array, dimension: Array, n: Array) -> Array:
    """Whether the signals are followed by a gap as wide as the spread of the noise, and then a nearly flat floor."""
    left, rows = np.maximum(dimension - count, 1), np.maximum(n - count, 1)
    edge = (1 + np.sqrt(left / rows)) ** 2
    following = at(values, count)
    is_flat = following * left <= np.maximum(edge, _FLAT * edge - _FLAT + 1) * at(tail_sums(values), count)
    return is_flat & (at(_ratios(values), count) >= np.minimum(np.sqrt(edge), _CLEAR_GAP))


def above_chance(values: Array, channels: Array, n: Array, beta: int) -> Array:
    """Parallel analysis without its simulation: chance's eigenvalue k is about the largest among k fewer channels."""
    alive = np.maximum(channels, 2)[:, None]
    left = np.maximum(alive - np.arange(values.shape[1]), 2)
    return leading_run(values > left * critical_share(left, np.maximum(n, 2)[:, None], beta, 0.5))


def dominant_count(count: Array, whitened: Array, values: Array, chance: Array, dimension: Array, n: Array) -> Array:
    """`count` if a flat floor follows it. Else the signals above the last tenfold drop, or above chance.

    `whitened` are the eigenvalues that gave the count, and `values` those of the recording as it is.
    """
    orders = np.arange(values.shape[1])
    ratios = np.where(orders <= np.minimum(count, dimension // 2)[:, None], _ratios(values), 1)
    cliff = ((ratios >= _CLIFF) * orders).max(axis=1)
    kept = np.where(at(ratios, cliff) >= _DECISIVE_CLIFF, cliff, np.maximum(cliff, chance))
    kept = np.clip(kept, np.minimum(count, 1), count)
    # Several weak components that barely clear the floor are minor factors; one or two are weak sources.
    distinct = (at(_ratios(whitened), count) >= _CLEAR_GAP) | (count - kept <= 1)
    has_floor = 2 * count <= dimension
    emphatic = at(_ratios(whitened), count) >= _CLIFF
    return np.where(stands_clear(count, whitened, dimension, n) & distinct & (has_floor | emphatic), count, kept)
