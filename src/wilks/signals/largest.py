"""The law of the largest eigenvalue of white noise, as a share of all of them."""

from functools import cache
from typing import Any

import numpy as np

from wilks.numerics.types import Array

# Mean, variance and skewness of the Tracy-Widom laws for real and complex data.
_TRACY_WIDOM = {1: (-1.2065336, 1.6077810, 0.2934645), 2: (-1.7710868, 0.8131948, 0.2240842)}


@cache
def _standard_quantile(beta: int, alpha: float) -> float:
    """From the gamma law with the same skewness, which is within 0.01 of Tracy-Widom's in the upper tail."""
    from scipy.special import gammainccinv

    shape = 4 / _TRACY_WIDOM[beta][2] ** 2
    return float((gammainccinv(shape, alpha) - shape) / np.sqrt(shape))


def critical_share(channels: Any, n: Any, beta: int, alpha: float) -> Array:
    """What the largest eigenvalue over the sum of all exceeds with probability `alpha`. Both sizes are at least 2.

    The share is independent of the sum, which gives its variance from the eigenvalue's. Two corrections, fitted to
    simulated Wishart matrices, allow for few channels and for a share's being bounded.
    """
    mean, variance, _ = _TRACY_WIDOM[beta]
    shift = 0.5 if beta == 1 else 0.0
    rows, columns, entries = np.sqrt(n - shift), np.sqrt(channels - shift), n * channels
    scale = (rows + columns) * np.cbrt(1 / rows + 1 / columns)
    centre = (rows + columns) ** 2 + scale * mean
    sum_variance = 2 / (beta * entries)
    spread = np.sqrt(np.abs(scale**2 * variance - centre**2 * sum_variance) / (1 + sum_variance))
    quantile = _standard_quantile(beta, alpha) + 0.04 + (beta - 1) / np.minimum(channels, n) ** 2
    return np.minimum((centre + spread * quantile / (1 + 5.5 * np.abs(quantile) / entries)) / entries, 1 - 1e-9)


def spike_gain(share: Array, channels: Array) -> Array:
    """The rise in log-likelihood, for each complex snapshot, from calling an eigenvalue with this share a signal."""
    return -np.log(channels * share) - (channels - 1) * np.log((1 - share) * channels / (channels - 1))


def wishart_roots(rng: np.random.Generator, draws: int, channels: int, n: float, beta: int) -> Array:
    """Bartlett's factors: rows whose `outer_sum` is the covariance of `n` white snapshots, at a cost free of `n`."""
    rows = min(channels, round(n))
    entries = rng.standard_normal((draws, rows, channels * beta))
    roots = np.triu(entries.view(complex) if beta == 2 else entries)
    diagonal = np.arange(rows)
    roots[:, diagonal, diagonal] = np.sqrt(rng.chisquare(beta * (n - diagonal), (draws, rows)))
    return roots / np.sqrt(beta * n)
