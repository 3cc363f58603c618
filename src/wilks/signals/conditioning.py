"""Make noise white in time and light in its tails, by a filter and by weights that all channels share.

Neither changes how signals are mixed, so neither changes their number. Both are learnt from the noise alone: signals
may be as narrow-band or as bursty as they like. Samples have axes (frame, stretch, snapshot, channel).
"""

from typing import NamedTuple

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.moments import adjoint, energies, inverse, squared

_MOST_TAPS = 6
_LOADING = 0.003  # Keeps the filter from amplifying a band that holds nothing.
_MOST_LAGS = 8
_CLEAR = 3.5  # Standard errors at which colour or heavy tails are believed.
_PIECE = 24


def filtered(rows: Array, taps: Array) -> Array:
    """Convolve each frame's rows with its taps, dropping the first rows. A banded product does it in one pass."""
    order = taps.shape[1] - 1
    if not order:
        return rows
    *leading, length, channels = rows.shape
    piece = min(_PIECE, length - order)
    band = np.zeros((len(taps), piece, piece + order), taps.dtype)
    for lag in range(order + 1):
        band[:, np.arange(piece), np.arange(piece) + order - lag] = taps[:, lag, None]
    band = band.reshape(len(taps), *[1] * (len(leading) - 1), piece, -1)
    windows = np.lib.stride_tricks.sliding_window_view(rows, piece + order, axis=-2).swapaxes(-1, -2)
    whole = (length - order) // piece * piece
    result = np.empty((*leading, length - order, channels), rows.dtype)
    result[..., :whole, :] = (band[..., None, :, :] @ windows[..., ::piece, :, :]).reshape(*leading, whole, channels)
    result[..., -piece:, :] = band @ windows[..., -1, :, :]
    return result


class NoiseView(NamedTuple):
    """How to see each frame's noise alone: scale the channels, and project out the signals and the nulls."""

    gains: Array
    removed: Array  # Orthonormal columns, or zeros.

    @property
    def dimension(self) -> Array:
        return np.maximum((self.gains > 0).sum(axis=1) - self.removed.any(axis=1).sum(axis=1), 1)

    def split(self, rows: Array) -> tuple[Array, Array]:
        """The noise in each row, and the row's coordinates along what was removed."""
        scaled = rows.reshape(len(rows), -1, rows.shape[-1]) * self.gains[:, None]
        scores = scaled @ self.removed.conj()
        scaled -= scores @ self.removed.swapaxes(1, 2)
        return scaled.reshape(rows.shape), scores


def _lagged(noise: Array, lag: int) -> Array:
    """The sum of x(t) x*(t - lag) over each frame's stretches and channels."""
    flat = noise.reshape(*noise.shape[:2], -1)
    shift = lag * noise.shape[-1]
    return np.vecdot(flat[..., : flat.shape[-1] - shift], flat[..., shift:]).sum(axis=1)


def lag_one_correlation(rows: Array) -> Array:
    """The modulus of the correlation between neighbouring snapshots."""
    return np.abs(_lagged(rows, 1)) * inverse(_lagged(rows, 0).real)


def whitening_taps(noise: Array, dimension: Array, centred: bool) -> Array:
    """Levinson's recursion, stopped for each frame after the last reflection that is clear."""
    frames, stretches, length, _ = noise.shape
    most = min(_MOST_TAPS, length // 10)
    sums = np.stack([_lagged(noise, lag) for lag in range(most + 1)], axis=1)
    correlations = sums * inverse(sums[:, :1].real)
    correlations[:, 1:] += centred / (stretches * length)
    power = energies(noise).reshape(frames, -1)
    samples = dimension * power.sum(axis=1) ** 2 * inverse(energies(power))
    taps = np.zeros((frames, most + 1), noise.dtype)
    taps[:, 0] = 1
    chosen, error = taps.copy(), np.full(frames, 1 + _LOADING)
    for order in range(1, most + 1):
        reflection = -(taps[:, :order] * correlations[:, order:0:-1]).sum(axis=1) / error
        reflection *= np.abs(reflection) < 1
        taps[:, 1 : order + 1] += reflection[:, None] * taps[:, order - 1 :: -1].conj()
        error *= 1 - squared(reflection)
        # A reflection also costs a snapshot, which it must repay.
        clear = squared(reflection) > np.maximum(_CLEAR**2 * inverse(samples), 0.5 / length)
        chosen[clear] = taps[clear]
    return chosen[:, : np.flatnonzero(chosen.any(axis=0))[-1] + 1]


def effective_share(noise: Array, dimension: Array, lags: int = _MOST_LAGS) -> Array:
    """Independent snapshots for each snapshot: what makes a covariance between two channels as variable as it is."""
    frames, stretches, length, _ = noise.shape
    power = energies(noise)
    pairs = [
        squared(np.vecdot(noise[:, :, : length - lag], noise[:, :, lag:])).sum(axis=(1, 2))
        for lag in range(min(lags, length // 4) + 1)
    ]
    excess = np.zeros(frames)
    for lag, total in enumerate(pairs[1:], 1):
        excess += 2 * (total - _lagged(power[..., None], lag) / dimension)
    same_row = pairs[0] * dimension / (dimension + (1 if np.iscomplexobj(noise) else 2))
    variance = same_row + np.maximum(excess, 0) * dimension / np.maximum(dimension - 1, 1)
    return np.clip(power.sum(axis=(1, 2)) ** 2 * inverse(variance) / (stretches * length), 1 / length, 1)


class Conditioner(NamedTuple):
    """A filter and weights, ready for any block of the frames that they were learnt from."""

    view: NoiseView
    mean: Array
    taps: Array
    leverage: Array  # Takes a row's removed coordinates to a vector whose energy is its leverage.
    floor: Array  # Energy below which rows weigh the same; infinite where the tails are light.

    @property
    def is_filtered(self) -> Array:
        return np.count_nonzero(self.taps[:, 1:], axis=1) > 0

    @property
    def is_weighted(self) -> Array:
        return np.isfinite(self.floor)

    def distances(self, noise: Array, scores: Array) -> Array:
        """Each row's noise energy, as if the signals had been fitted without it: an outlier draws them to itself."""
        leverage = np.minimum(energies(scores @ self.leverage), 0.95)
        return energies(noise).reshape(leverage.shape) / (1 - leverage) ** 2

    def weights(self, distances: Array) -> Array:
        return 1 / np.maximum(distances / self.floor[:, None], 1)

    def prepare(self, block: Array) -> tuple[Array, Array | None]:
        rows = filtered(block - self.mean[:, None], self.taps)
        return rows, self.weights(self.distances(*self.view.split(rows))) if self.is_weighted.any() else None


def _weight_floor(distances: Array, freedom: Array, clip_outliers: Array) -> Array:
    """Tyler's weights where energies vary more than a chi-square's; else, if asked, a ceiling for the rare glitch."""
    from scipy.special import gammainccinv

    length = distances.shape[1]
    typical = np.maximum(np.median(distances, axis=1), 0.1 * distances.mean(axis=1))
    excess = (distances * inverse(distances.mean(axis=1))[:, None]).var(axis=1) * freedom / 2 - 1
    heavy = excess > np.maximum(_CLEAR * np.sqrt((2 + 12 / freedom) / length), 0.1)
    ceiling = np.where(clip_outliers, gammainccinv(freedom / 2, 1e-4) / (freedom / 2), np.inf)
    return np.where(typical > 0, np.where(heavy, np.minimum(4 / freedom + 0.2, 0.8), ceiling), np.inf) * np.where(
        typical > 0, typical, 1
    )


def learn(
    sample: Array, mean: Array, view: NoiseView, centred: bool, clip_outliers: Array
) -> tuple[Conditioner, Array]:
    """The conditioner for these frames, and the share of its rows that then count as independent."""
    dimension = view.dimension
    noise, scores = view.split(sample - mean[:, None, None])
    taps = whitening_taps(noise, dimension, centred)
    scores = filtered(scores.reshape(*noise.shape[:3], scores.shape[-1]), taps)
    noise = filtered(noise, taps)
    scores = scores.reshape(len(noise), noise.shape[1] * noise.shape[2], scores.shape[-1])
    power, axes = np.linalg.eigh(adjoint(scores) @ scores)
    present = power > 1e-12 * power[:, -1:]
    conditioner = Conditioner(view, mean, taps, axes * np.sqrt(inverse(power * present))[:, None], np.zeros(0))
    distances = conditioner.distances(noise, scores)
    freedom = dimension * (2.0 if np.iscomplexobj(sample) else 1.0)
    conditioner = conditioner._replace(floor=_weight_floor(distances, freedom, clip_outliers))
    changed = conditioner.is_filtered | conditioner.is_weighted
    if not changed.any():
        return conditioner, np.ones(len(sample))
    noise *= np.sqrt(conditioner.weights(distances)).reshape(*noise.shape[:3], 1)
    return conditioner, np.where(changed, effective_share(noise, dimension), 1)
