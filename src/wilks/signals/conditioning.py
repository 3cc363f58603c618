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
_TYLER_STEPS = 3
_LAGS = (2, 24)  # Over which snapshots may be correlated, in white and in coloured noise.
_LOUD = 2.0
_WELL_WHITENED = 0.6
_WORTH_A_FILTER = 1.5
_CLEAR = 3.5  # Standard errors at which colour or heavy tails are believed.
_PIECE = 12


def _convolved(rows: Array, taps: Array) -> Array:
    """Real taps on real rows, in one pass, as a banded product."""
    order = taps.shape[1] - 1
    *leading, length, channels = rows.shape
    piece = min(_PIECE, length - order)
    band = np.zeros((len(taps), piece, piece + order))
    for lag in range(order + 1):
        band[:, np.arange(piece), np.arange(piece) + order - lag] = taps[:, lag, None]
    band = band.reshape(len(taps), *[1] * (len(leading) - 1), piece, -1)
    windows = np.lib.stride_tricks.sliding_window_view(rows, piece + order, axis=-2).swapaxes(-1, -2)
    whole = (length - order) // piece * piece
    result = np.empty((*leading, length - order, channels))
    pieces = result[..., :whole, :].reshape(*leading, -1, piece, channels, copy=False)
    np.matmul(band[..., None, :, :], windows[..., ::piece, :, :], out=pieces)
    result[..., -piece:, :] = band @ windows[..., -1, :, :]
    return result


def filtered(rows: Array, taps: Array) -> Array:
    """Convolve each frame's rows with its taps, dropping the first rows. Small complex products do not thread well."""
    if taps.shape[1] == 1:
        return rows
    parts = np.ascontiguousarray(rows).view(float)
    result = _convolved(parts, taps.real).view(rows.dtype)
    if np.iscomplexobj(taps):
        turned = _convolved(parts, taps.imag).view(complex)
        result += np.multiply(turned, 1j, out=turned)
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

    def noise_energy(self, rows: Array) -> tuple[Array, Array]:
        """The same with only the noise's energy, which takes fewer passes."""
        scores = rows @ (self.removed.conj() * self.gains[..., None])
        total = np.matvec(np.square(rows.view(float)), np.repeat(self.gains**2, rows.itemsize // 8, axis=1))
        return np.maximum(total - energies(scores), 0), scores


def _lagged(noise: Array, lag: int) -> Array:
    """The sum of x(t) x*(t - lag) over each frame's stretches and channels."""
    flat = noise.reshape(*noise.shape[:2], -1)
    shift = lag * noise.shape[-1]
    return np.vecdot(flat[..., : flat.shape[-1] - shift], flat[..., shift:]).sum(axis=1)


def lag_one_correlation(rows: Array) -> Array:
    """The modulus of the correlation between neighbouring snapshots."""
    return np.abs(_lagged(rows, 1)) * inverse(_lagged(rows, 0).real)


def whitening_taps(noise: Array, dimension: Array, centred: bool, expected: float = 0.0) -> Array:
    """Levinson's recursion, stopped for each frame after the last reflection that is clearly more than `expected`."""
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
        clear = np.abs(reflection) > expected + np.sqrt(np.maximum(_CLEAR**2 * inverse(samples), 0.5 / length))
        chosen[clear] = taps[clear]
    return chosen[:, : np.flatnonzero(chosen.any(axis=0))[-1] + 1]


def effective_share(noise: Array, dimension: Array, lags: Array) -> Array:
    """Independent snapshots for each snapshot: what makes a covariance between two channels as variable as it is."""
    frames, stretches, length, _ = noise.shape
    power = energies(noise)
    pairs = [
        squared(np.vecdot(noise[:, :, : length - lag], noise[:, :, lag:])).sum(axis=(1, 2))
        for lag in range(min(lags.max(), length // 4) + 1)
    ]
    excess = np.zeros(frames)
    for lag, total in enumerate(pairs[1:], 1):
        excess += 2 * (lag <= lags) * (total - _lagged(power[..., None], lag) / dimension)
    same_row = pairs[0] * dimension / (dimension + (1 if np.iscomplexobj(noise) else 2))
    variance = same_row + np.maximum(excess, 0) * dimension / np.maximum(dimension - 1, 1)
    return np.clip(power.sum(axis=(1, 2)) ** 2 * inverse(variance) / (stretches * length), 1 / length, 1)


def leverage_of(scores: Array) -> Array:
    """The matrix that takes a row's coordinates along the signals to a vector whose energy is its leverage."""
    power, axes = np.linalg.eigh(adjoint(scores) @ scores)
    return axes * np.sqrt(inverse(power * (power > 1e-12 * power[:, -1:])))[:, None]


def unfitted(noise_energy: Array, scores: Array, leverage: Array) -> Array:
    """Each row's noise energy, with the part put back that fitting the signals took from it."""
    return noise_energy / np.maximum(1 - energies(scores @ leverage), 0.1)


class Weighting(NamedTuple):
    """Tyler's weights, by a row's distance: its noise energy, plus its signals each scaled to the noise's level."""

    scaling: Array  # Takes a row's removed coordinates to that level.
    leverage: Array  # Takes them to a vector whose energy is the row's leverage.
    floor: Array  # The distance below which rows weigh the same; infinite where the tails are light.
    loud: Array  # The distance above which a row is an outlier, which a filter will have smeared over several rows.
    smear: Array

    def weights(self, noise_energy: Array, scores: Array) -> Array:
        distances = unfitted(noise_energy, scores, self.leverage) + energies(scores @ self.scaling)
        shared_by = np.clip(distances / self.loud[:, None], 1, self.smear[:, None])
        return 1 / (np.maximum(distances / self.floor[:, None], 1) * shared_by)


class Conditioner(NamedTuple):
    """A filter and weights, ready for any block of the frames that they were learnt from."""

    view: NoiseView
    mean: Array
    taps: Array
    weighting: Weighting | None
    is_coloured: Array
    share: Array  # Of the rows, how many then count as independent.

    @property
    def is_filtered(self) -> Array:
        return np.count_nonzero(self.taps[:, 1:], axis=1) > 0

    @property
    def is_weighted(self) -> Array:
        return np.isfinite(self.weighting.floor) if self.weighting else np.zeros(len(self.taps), bool)

    def snapshots(self, rows: int, signals: Array) -> Array:
        """What so many filtered rows are worth in independent snapshots.

        The share matches the spread of the noise's eigenvalues. Their edge lies a little further out, the more so the
        more colour is left; the allowances for that come from simulation.
        """
        allowance = np.where(self.is_coloured, 0.73 + 0.15 * self.share, np.where(self.is_weighted, 0.93, 1))
        return np.minimum(rows * self.share + signals, rows) * allowance

    def prepare(self, block: Array) -> tuple[Array, Array | None]:
        """A block's filtered rows, and their weights."""
        return self.apply(block - self.mean[:, None])

    def apply(self, rows: Array) -> tuple[Array, Array | None]:
        """The same for rows less their mean, which may be in several stretches."""
        rows = filtered(rows, self.taps).reshape(len(rows), -1, rows.shape[-1])
        if self.weighting is None:
            return rows, None
        return rows, self.weighting.weights(*self.view.noise_energy(rows))


def typical_of(energy: Array) -> Array:
    """The median, kept off zero: in Likert or binary data, most rows may be the same."""
    return np.maximum(np.maximum(np.median(energy, axis=1), 0.01 * energy.mean(axis=1)), np.finfo(float).tiny)


def is_heavy(energy: Array, freedom: Array) -> Array:
    """Whether the rows' energies vary clearly more than a chi-square's."""
    excess = (energy * inverse(energy.mean(axis=1))[:, None]).var(axis=1) * freedom / 2 - 1
    return excess > np.maximum(_CLEAR * np.sqrt((2 + 12 / freedom) / energy.shape[1]), 0.1)


def _signal_scaling(energy: Array, scores: Array, dimension: Array) -> Array:
    """Tyler's iteration along the signals. Weights that ignored them would inflate any that is only noise."""
    distances = energy
    for _ in range(_TYLER_STEPS):
        weights = 1 / np.maximum(distances / typical_of(distances)[:, None], 0.5)
        level = np.vecdot(weights, energy) / dimension
        power, axes = np.linalg.eigh(adjoint(scores) @ (scores * weights[..., None]))
        scaling = axes * np.sqrt(level[:, None] * inverse(np.maximum(power, level[:, None])))[:, None]
        distances = energy + energies(scores @ scaling)
    return scaling


def _weighting(energy: Array, scores: Array, dimension: Array, smear: Array, glitches: Array) -> Weighting | None:
    """Tyler's weights where the tails are heavy; else, where there are `glitches`, only a ceiling for those."""
    beta = 2.0 if np.iscomplexobj(scores) else 1.0
    leverage = leverage_of(scores)
    energy = unfitted(energy, scores, leverage)
    heavy = is_heavy(energy, beta * dimension)
    if not (heavy | glitches).any():
        return None
    from scipy.special import gammainccinv

    scaling = _signal_scaling(energy, scores, dimension)
    typical = typical_of(energy + energies(scores @ scaling))
    half_freedom = beta * (dimension + scores.any(axis=1).sum(axis=1)) / 2
    ceiling = gammainccinv(half_freedom, 1e-4) / half_freedom
    floor = np.where(heavy, np.minimum(2 / half_freedom + 0.2, 0.8), np.where(glitches, ceiling, np.inf))
    return Weighting(scaling, leverage, floor * typical, np.maximum(floor, _LOUD) * typical, smear)


def _try_taps(rows: Array, mean: Array, view: NoiseView, taps: Array, coloured: Array, glitches: Array) -> Conditioner:
    dimension = view.dimension
    noise, scores = view.split(filtered(rows, taps))
    energy = energies(noise).reshape(len(noise), -1)
    weighting = _weighting(energy, scores, dimension, np.count_nonzero(taps, axis=1), glitches)
    conditioner = Conditioner(view, mean, taps, weighting, coloured, np.ones(len(rows)))
    changed = coloured | conditioner.is_weighted
    if not changed.any():
        return conditioner
    if weighting:
        noise *= np.sqrt(weighting.weights(energy, scores)).reshape(*noise.shape[:3], 1)
    lags = np.where(coloured, _LAGS[1], _LAGS[0])
    return conditioner._replace(share=np.where(changed, effective_share(noise, dimension, lags), 1))


def learn(rows: Array, mean: Array, view: NoiseView, taps: Array, glitches: Array) -> Conditioner:
    """The conditioner for frames of which `rows` is a sample less its `mean`.

    No filter can whiten noise that is oversampled, and one that tries raises peaks at the band's edge. So the taps are
    kept only if they add independent snapshots.
    """
    coloured = np.count_nonzero(taps, axis=1) > 1
    conditioner = _try_taps(rows, mean, view, taps, coloured, glitches)
    doubtful = coloured & (conditioner.share < _WELL_WHITENED)
    if not doubtful.any():
        return conditioner
    unfiltered = _try_taps(rows, mean, view, taps[:, :1], coloured, glitches)
    useless = doubtful & (conditioner.share < _WORTH_A_FILTER * unfiltered.share)
    if (useless == coloured).all():
        return unfiltered
    if useless.any():
        return _try_taps(
            rows, mean, view, np.where(useless[:, None], np.eye(1, taps.shape[1]), taps), coloured, glitches
        )
    return conditioner
