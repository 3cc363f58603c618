"""Channels and directions that carry nothing of their own: dead, duplicated, or removed by a reference."""

from typing import NamedTuple

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.moments import Covariance, energies, inverse, squared

_ZERO = 1e-14  # Of the sum of the eigenvalues: the rounding of the covariance, and of float32 samples.
_CLIFF = 1e-7  # Of the next eigenvalue: rounding that a large offset or a short decimal has magnified.
_COPY = 1e-6
_MOSTLY = 0.3
_FAR_BELOW_NOISE = 0.15
_FEWEST_FOR_NEAR_NULLS = 5


def numerical_rank(values: Array) -> Array:
    """How many eigenvalues of each frame are more than rounding."""
    rank = (values > _ZERO * values.sum(axis=1, keepdims=True)).sum(axis=1)
    above = np.arange(1, values.shape[1])
    cliff = (values[:, 1:] < _CLIFF * values[:, :-1]) & (above >= 0.75 * values.shape[1])
    return np.minimum(rank, np.where(cliff, above, values.shape[1]).min(axis=1, initial=values.shape[1]))


def is_all_signal(order: Array, dimension: Array, unexplained: Array) -> Array:
    """Where directions are empty for no known reason and the others have no floor, the empty ones are the floor."""
    return (unexplained > 0) & (2 * order >= dimension)


def _pair_distances(correlation: Covariance) -> Array:
    """One less the modulus of each correlation: the variance along the weaker axis of each pair of channels."""
    return 1 - np.abs(correlation.matrix()) + 2 * np.triu(np.ones((correlation.channels,) * 2))


class Channels(NamedTuple):
    """What each frame's channels are worth. Masks have axes (frame, channel)."""

    dead: Array
    copied: Array
    nulls: Array  # Directions with no variance, as columns; a frame that has fewer is padded with zeros.
    referenced: Array  # The first null is the average of the channels.
    unexplained: Array  # How many directions have no variance, for no dead channel, duplicate or average reference.
    rank: Array
    noiseless: Array  # So few directions have any variance that there is no noise at all.
    correlation_values: Array

    @property
    def live(self) -> Array:
        return ~(self.dead | self.copied)

    @property
    def n_nulls(self) -> Array:
        return self.nulls.any(axis=1).sum(axis=1)

    @property
    def dimension(self) -> Array:
        """How many directions hold noise."""
        return self.live.sum(axis=1) - self.n_nulls

    def take(self, frames: Array) -> "Channels":
        return Channels(*(field[frames] for field in self))


def standardised(covariance: Covariance) -> Covariance:
    """The correlations, with zeros for a dead channel."""
    return covariance.scaled(inverse(np.sqrt(covariance.variances())))


def copies(correlation: Covariance, tolerance: Array | None = None) -> Array:
    """The channels that are multiples of an earlier one: but for rounding, or within each frame's `tolerance`."""
    if not correlation.is_root or (tolerance is not None and correlation.channels <= 4 * correlation.array.shape[1]):
        return _pair_distances(correlation).min(axis=2) < (_COPY if tolerance is None else tolerance[:, None])
    # With no matrix to look in: copies have the same projections, so they are neighbours once sorted by one.
    rows = correlation.array
    probes = np.cos(np.outer([1, 2], np.arange(rows.shape[1]) ** 2))
    keys = np.abs(probes @ rows) / np.linalg.norm(probes, axis=1, keepdims=True)
    order = np.argsort(keys[:, 0], axis=1, kind="stable")
    frame, place = np.nonzero(np.abs(np.diff(np.take_along_axis(keys[:, 1], order, axis=1))) < np.sqrt(2 * _COPY))
    first, second = order[frame, place], order[frame, place + 1]
    same = np.abs(np.vecdot(rows[frame, :, first], rows[frame, :, second])) > 1 - _COPY
    found = np.zeros(order.shape, bool)
    found[frame[same], second[same]] = True
    return found


def _floor(values: Array, rank: Array, channels: Array) -> Array:
    """A low estimate of the noise's variance in one direction: the lower quartile of the nonzero eigenvalues."""
    quartile = np.take_along_axis(values, (3 * np.maximum(rank - 1, 0) // 4)[:, None], axis=1)[:, 0]
    return quartile * rank / np.maximum(channels, 1)


def _is_referenced(covariance: Covariance, live: Array, floor: Array) -> Array:
    """Whether the live channels sum to nothing, or to far less than noise would."""
    sums = (covariance.array * live[:, None]).sum(axis=2)
    variance = energies(sums) if covariance.is_root else (sums * live).sum(axis=1).real
    count = live.sum(axis=1)
    limit = np.where(count >= _FEWEST_FOR_NEAR_NULLS, _FAR_BELOW_NOISE, _COPY) * floor
    return (variance < limit * count) & (count > 2)


def _null_directions(correlation: Covariance, live: Array, wanted: Array) -> Array:
    """The weakest `wanted` directions among the live channels of a correlation matrix."""
    lifted = correlation.scaled(live).matrix() + np.eye(live.shape[1]) * ~live[:, None]
    return np.linalg.eigh(lifted)[1][:, :, : wanted.max()] * (np.arange(wanted.max()) < wanted[:, None, None])


def _derived(nulls: Array, mostly: Array | float = _MOSTLY) -> tuple[Array, Array]:
    """Channels that are made of others, as by interpolation: each null direction that lies mostly along one channel.

    Also gives the directions that remain, which are spread over many channels, as a reference's are.
    """
    derived, frames = np.zeros(nulls.shape[:2], bool), np.arange(len(nulls))
    basis = np.linalg.qr(nulls)[0] * nulls.any(axis=1, keepdims=True)
    later_first = 1 + 1e-6 * np.arange(nulls.shape[1]) / nulls.shape[1]
    for _ in range(nulls.shape[2]):
        channel = (energies(basis) * later_first).argmax(axis=1)
        row = basis[frames, channel]
        is_derived = energies(row) > mostly
        if not is_derived.any():
            break
        derived[frames, channel] |= is_derived
        along = row * (is_derived * np.sqrt(inverse(energies(row))))[:, None]
        basis = basis - np.matvec(basis, along.conj())[..., None] * along[:, None]
    left, weights, _ = np.linalg.svd(basis, full_matrices=False)
    return derived, (left * (weights > 0.5)[:, None] * ~derived[..., None])[..., : (weights > 0.5).sum(axis=1).max()]


def _below_floor(covariance: Covariance, live: Array, values: Array, rank: Array, n: float) -> tuple[Array, Array]:
    """Explain a few eigenvalues that lie below a floor, over which all the others would count as signals.

    Gives the channels that are made of others but for rounding, and whether some were dropped after an average
    reference. The noise under very many signals looks the same, but lies along neither a channel nor the average.
    """
    count, derived, referenced = live.sum(axis=1), np.zeros_like(live), np.zeros(len(live), bool)
    few = np.arange(1, max(live.shape[1] // 8, 1) + 1)
    low, floor, inside = (
        np.take_along_axis(values, np.maximum(rank[:, None] - few - step, 0), axis=1) for step in (0, 1, 3)
    )
    n_low = (((2 * low < floor) & (inside < 3 * floor)) * few).max(axis=1)
    if not len(frames := np.flatnonzero(n_low * (rank == count) * (count > _FEWEST_FOR_NEAR_NULLS))):
        return derived, referenced
    values, vectors = covariance.take(frames).scaled(live[frames]).eigenpairs(live.shape[1])
    count, orders = count[frames, None], np.arange(live.shape[1])
    last = count - n_low[frames, None] - 1
    is_low = (orders > last) & (orders < count)
    is_floor = (orders <= last) & (values < 3 * np.take_along_axis(values, last, axis=1))
    referenced[frames] = 2 * (squared(vectors.sum(axis=1)) * is_low).sum(axis=1) > count[:, 0]
    lows = np.take_along_axis(vectors * is_low[:, None], (count - few)[:, None].clip(0), axis=2)
    # A channel that is merely quiet has no part in the floor.
    shares_noise = np.matvec(squared(vectors), is_floor) > 0.05 + count / (3 * n)
    derived[frames] = _derived(lows, np.maximum(5 / count[:, 0], 0.45))[0] & shares_noise
    all_explained = derived.sum(axis=1) + referenced >= n_low
    return derived & all_explained[:, None], referenced & all_explained


def inspect(covariance: Covariance, values: Array, n: float, sure_rows: Array | float) -> Channels:
    """Find what carries nothing. A rank below `sure_rows` cannot be due to oversampling or to a short recording."""
    variances = covariance.variances()
    dead = variances <= 0
    alive = (~dead).sum(axis=1)
    correlation = standardised(covariance)
    correlation_values = correlation.eigenvalues()
    rank = numerical_rank(correlation_values)
    floor = _floor(correlation_values, rank, alive)
    # Among many channels, a pair that differs by far less than the noise is bridged, and is a copy too.
    tolerance = np.where((alive >= _FEWEST_FOR_NEAR_NULLS) & (sure_rows >= 20), 0.02 * floor, 0)
    copied = copies(correlation, np.where(rank > 2, np.maximum(tolerance, _ZERO), _ZERO * alive))
    was_referenced = np.zeros(len(rank), bool)
    if n >= 2 * covariance.channels and not covariance.is_root:
        rounded, was_referenced = _below_floor(covariance, ~(dead | copied), values, rank, n)
        copied |= rounded
    live = ~(dead | copied)
    count = live.sum(axis=1)
    is_spatial = rank < np.minimum(sure_rows, count)
    noiseless = (is_spatial & (2 * rank <= np.minimum(count, n))) | (count == 1)
    missing = np.where(is_spatial & ~noiseless & (not covariance.is_root), count - rank, 0)
    referenced = (was_referenced | _is_referenced(covariance, live, _floor(values, rank, alive))) & ~noiseless
    nulls = (live * referenced[:, None]).astype(covariance.array.dtype)[..., None][..., : int(referenced.any())]
    if (other := missing > referenced).any():
        found = _null_directions(correlation, live, missing * other) * inverse(np.sqrt(variances))[..., None]
        derived, found = _derived(found)
        found = np.pad(found, ((0, 0), (0, 0), (0, max(nulls.shape[2] - found.shape[2], 0))))
        found[~other, :, : nulls.shape[2]] = nulls[~other]
        nulls, copied = found, copied | derived
    unexplained = np.maximum(missing - referenced, 0)
    return Channels(
        dead, copied & ~noiseless[:, None], nulls, referenced, unexplained, rank, noiseless, correlation_values
    )
