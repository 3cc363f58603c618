"""What follows from a count: the noise's power, the signals' subspace, the rank-k covariance, and a summary."""

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.criteria import CRITERIA, criterion, deviance, fair_orders
from wilks.signals.methods import Usable
from wilks.signals.moments import Covariance, adjoint, inverse

_CHANCE_OF_ONE_MORE = 0.03
_SHARE_OF_THE_BAND = 0.2


def noise_power(found: Usable, count: Array) -> Array:
    """Equation (14b): the mean of the remaining eigenvalues, over the directions that hold noise."""
    remaining = np.arange(found.values.shape[1]) >= count[:, None]
    return (found.values * remaining).sum(axis=1) * inverse(found.sides - count) * (count < found.rank)


def signal_part(covariance: Covariance, count: Array, most: int, log_noise: Array) -> tuple[Array, Array]:
    """Equations (14a) and (14c), after each channel is divided by its noise; past a frame's count, columns are zero."""
    values, vectors = covariance.scaled(np.exp(-log_noise / 2)).eigenpairs(most)
    padding = ((0, 0), (0, 0), (0, most - vectors.shape[2]))
    return values, np.pad(vectors, padding) * (np.arange(most) < count[:, None, None])


def subspace(covariance: Covariance, count: Array, most: int, log_noise: Array) -> Array:
    """An orthonormal basis of the signals' directions in each frame."""
    vectors = signal_part(covariance, count, most, log_noise)[1]
    uneven = log_noise.any(axis=1)
    if uneven.any() and most:
        directions = vectors[uneven] * np.exp(log_noise[uneven] / 2)[..., None]
        vectors[uneven] = np.linalg.qr(directions)[0] * directions.any(axis=1, keepdims=True)
    return vectors


def rank_k_covariance(covariance: Covariance, count: Array, sides: Array, log_noise: Array) -> Array:
    """Equation (15), with each channel's own noise where that differs."""
    most = int(count.max())
    values, vectors = signal_part(covariance, count, most, log_noise)
    noise = (values * (np.arange(values.shape[1]) >= count[:, None])).sum(axis=1) * inverse(sides - count)
    signals = (vectors * (values[:, :most] - noise[:, None])[:, None]) @ adjoint(vectors)
    return Covariance(signals + noise[:, None, None] * np.eye(covariance.channels)).scaled(np.exp(log_noise / 2)).array


def by_order(found: Usable) -> dict[str, Array]:
    """The log-likelihood (19) and the criteria, with axes (frame, order). An order that cannot be judged is NaN."""
    orders = max(int(found.rank.max()), 1)
    columns = {name: np.full((len(found.rank), orders), np.nan) for name in ("loglik", *CRITERIA)}
    for frames, spectra in found.groups():
        columns["loglik"][frames, : spectra.rank] = 0.0 - deviance(spectra) / 2
        fair = fair_orders(spectra)
        for name in CRITERIA:
            columns[name][frames, :fair] = criterion(name, spectra)[:, :fair]
    return columns


def most_common(counts: Array) -> int:
    """The count that most frames have."""
    return int(np.bincount(counts.ravel()).argmax())


def across_the_band(counts: Array) -> int:
    """One count for all frequencies, of which most may be empty.

    One more source is believed if it shows in more bins than false alarms would explain and, after the first, in a
    fifth of the bins that show the one before.
    """
    from scipy.special import bdtrc

    at_least = np.cumsum(np.bincount(counts.ravel())[::-1])[::-1]
    more, before = at_least[1:], at_least[:-1]
    beyond_chance = (bdtrc(more - 1, before, _CHANCE_OF_ONE_MORE) < 1e-3) | (2 * more > before)
    wide_enough = (more >= _SHARE_OF_THE_BAND * before) | (np.arange(len(more)) == 0)
    return int(np.logical_and.accumulate(beyond_chance & wide_enough).sum())
