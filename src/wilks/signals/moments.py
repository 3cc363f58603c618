"""Means and covariances of frames, summed a block at a time, and their eigenvalues."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wilks.data.recordings.frames import Frames
from wilks.errors import InputError
from wilks.numerics.types import Array
from wilks.signals.small import rising_eigenvalues

# Takes a block, and gives the rows to sum with their weights, if any.
Prepare = Callable[[Array], tuple[Array, Array | None]]

_POWER_RANGE = (1e-280, 1e280)
_FIRST_ROWS = 12
_ROUNDING_OF_MEAN = 1e-13


def adjoint(matrix: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return matrix.conj().swapaxes(-1, -2)


def squared(values: Array) -> Array:
    """Squared moduli."""
    return values.real**2 + values.imag**2 if np.iscomplexobj(values) else values**2


def _parts(rows: Array) -> Array:
    """Real and imaginary parts side by side, copied only if a row's entries are not next to each other."""
    return (rows if rows.strides[-1] == rows.itemsize else np.ascontiguousarray(rows)).view(float)


def energies(rows: Array) -> Array:
    """The squared length of each row."""
    parts = _parts(rows)
    return np.einsum("...i,...i->...", parts, parts)


def _product(left: Array, right: Array) -> Array:
    """`left @ right` by frame. That keeps the interpreter's lock when the result is small, and `dot` never does."""
    return np.dot(left[0], right[0])[None] if right.shape[:-2] == (1,) else left @ right


def outer_sum(rows: Array) -> Array:
    """The sum of x x* over rows. A real symmetric product does half the work of a complex one."""
    parts = _parts(rows)
    products = _product(parts.swapaxes(-1, -2), parts)
    if not np.iscomplexobj(rows):
        return products
    total = np.empty((*rows.shape[:-2], rows.shape[-1], rows.shape[-1]), complex)
    np.add(products[..., ::2, ::2], products[..., 1::2, 1::2], out=total.real)
    np.subtract(products[..., 1::2, ::2], products[..., ::2, 1::2], out=total.imag)
    return total


class _Sums(NamedTuple):
    weight: Array
    mean: Array
    scatter: Array


def _mean(rows: Array, weights: Array | None, center: bool) -> tuple[Array, Array]:
    """The total weight, and the mean if it is to be removed."""
    frames, length, channels = rows.shape
    total = np.full(frames, float(length)) if weights is None else weights.sum(axis=1)
    if not center:
        return total, np.zeros((frames, channels), rows.dtype)
    each = np.ones((1, length)) if weights is None else weights
    return total, _product(each[:, None], _parts(rows))[:, 0].view(rows.dtype) / total[:, None]


def _weighted(rows: Array, weights: Array | None) -> Array:
    return rows if weights is None else (_parts(rows) * np.sqrt(weights)[..., None]).view(rows.dtype)


def _block_sums(block: Array, center: bool, prepare: Prepare | None) -> _Sums:
    rows, weights = prepare(block) if prepare else (block, None)
    total, mean = _mean(rows, weights, center)
    if not center:
        return _Sums(total, mean, outer_sum(_weighted(rows, weights)))
    # A mean that is smaller than the spread is taken off the sums, which saves a pass and loses no digit.
    if (
        rows.shape[1] > _FIRST_ROWS**2
        and (squared(mean) <= squared(rows[:, :_FIRST_ROWS] - mean[:, None]).mean(axis=1)).all()
    ):
        between = (total[:, None] * mean)[:, :, None] * mean.conj()[:, None]
        return _Sums(total, mean, outer_sum(_weighted(rows, weights)) - between)
    return _Sums(total, mean, outer_sum(_weighted(rows - mean[:, None], weights)))


def _merge(left: _Sums, right: _Sums) -> _Sums:
    """Chan's update, which loses no digits to a large mean."""
    weight = left.weight + right.weight
    step = right.mean - left.mean
    share = (right.weight / weight)[:, None]
    between = (step * share * left.weight[:, None])[:, :, None] * step.conj()[:, None]
    return _Sums(weight, left.mean + share * step, left.scatter + right.scatter + between)


def _sums(frames: Frames, center: bool, prepare: Prepare | None) -> _Sums:
    """Overlapping frames add up the sums of the stretches that they share."""
    if frames.hops is None:
        return frames.reduce(partial(_block_sums, center=center, prepare=prepare), _merge)
    hop, shared = frames.hops.shape[1], _sums(frames.hops, center, None)
    parts = (np.moveaxis(sliding_window_view(field, frames.shape[0], axis=0), -1, 1) for field in shared)
    weight, mean, scatter = (part.sum(axis=0) for part in parts)
    if center:
        mean *= hop / frames.shape[1]
        means = sliding_window_view(shared.mean, frames.shape[1] // hop, axis=0).swapaxes(1, 2)
        scatter += hop * outer_sum(means - mean[:, None])
    return _Sums(weight, mean, scatter)


class Covariance(NamedTuple):
    """Each frame's covariance, kept on its small side: as the matrix, or as rows whose `outer_sum` is the matrix."""

    array: Array
    is_root: bool = False

    @property
    def channels(self) -> int:
        return self.array.shape[-1]

    def matrix(self) -> Array:
        return outer_sum(self.array) if self.is_root else self.array

    def variances(self) -> Array:
        if not self.is_root:
            return np.einsum("fii->fi", self.array).real
        parts = _parts(self.array)
        return np.einsum("fri,fri->fi", parts, parts).reshape(len(parts), self.channels, -1).sum(axis=2)

    def take(self, frames: Array) -> "Covariance":
        return self if len(frames) == len(self.array) else self._replace(array=self.array[frames])

    def scaled(self, gains: Array) -> "Covariance":
        """The covariance after each channel is multiplied by its gain."""
        columns = self.array * gains[:, None]
        return self._replace(array=columns if self.is_root else columns * gains[..., None])

    def without(self, directions: Array) -> "Covariance":
        """The covariance after orthonormal columns are projected out."""
        if self.is_root:
            return self._replace(array=self.array - self.array @ directions.conj() @ directions.swapaxes(1, 2))
        half = self.array - self.array @ directions @ adjoint(directions)
        return self._replace(array=half - directions @ (adjoint(directions) @ half))

    def _small_side(self) -> Array:
        return self.array.conj() @ self.array.swapaxes(1, 2) if self.is_root else self.array

    def eigenvalues(self) -> Array:
        """Largest first. A root gives as many as it has rows; the rest are zero."""
        return np.maximum(rising_eigenvalues(self._small_side())[:, ::-1], 0)

    def eigenpairs(self, count: int) -> tuple[Array, Array]:
        """The eigenvalues, and the first `count` eigenvectors as columns."""
        values, vectors = np.linalg.eigh(self._small_side())
        values, vectors = np.maximum(values[:, ::-1], 0), vectors[:, :, ::-1][:, :, :count]
        if self.is_root:
            vectors = self.array.swapaxes(1, 2) @ vectors * inverse(np.sqrt(values[:, None, :count]))
        return values, np.ascontiguousarray(vectors)


def inverse(values: Array) -> Array:
    """Reciprocals, with zero for zero."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values > 0)


class Moments(NamedTuple):
    """Equation (13) for each frame. `n` counts snapshots, less one if the mean was removed."""

    covariance: Covariance
    mean: Array
    n: float
    centred: bool

    @property
    def beta(self) -> int:
        """Real numbers in one sample."""
        return 2 if np.iscomplexobj(self.covariance.array) else 1


def covariance_of(rows: Array, weights: Array | None = None, center: bool = False) -> tuple[Array, Covariance]:
    """The mean and the covariance of rows in memory, on its small side."""
    mean = _mean(rows, weights, center)[1]
    rows = _weighted(rows - mean[:, None], weights)
    rows *= (rows.shape[1] - center) ** -0.5
    return mean, Covariance(rows, is_root=True) if rows.shape[1] < rows.shape[2] else Covariance(outer_sum(rows))


def moments_of(frames: Frames, center: bool, prepare: Prepare | None = None) -> Moments:
    """One pass over the frames. With fewer snapshots than channels, no channel-by-channel matrix is formed."""
    _, length, channels = frames.shape
    if length < channels:
        mean, covariance = covariance_of(*(prepare(frames.whole()) if prepare else (frames.whole(), None)), center)
    else:
        _, mean, scatter = _sums(frames, center, prepare)
        scatter.view(float)[...] *= 1 / (length - center)
        covariance = Covariance(scatter)
    variances = covariance.variances()
    _check_range(variances.sum(axis=1))
    if center and (rounding := np.sqrt(variances) < _ROUNDING_OF_MEAN * np.abs(mean)).any():
        covariance = covariance.scaled(1.0 - rounding)
    return Moments(covariance, mean, length - center, center)


def _check_range(power: Array) -> None:
    """Bad samples show in the sums, so they cost no pass of their own. The caller then finds where they are."""
    if not (power <= _POWER_RANGE[1]).all():
        raise FloatingPointError
    if (power[power > 0] < _POWER_RANGE[0]).any():
        raise InputError("The recording's values are too small to square (below 1e-140). Change their units.")
