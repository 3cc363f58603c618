"""Averaging that restores the rank of coherent sources on a uniform linear array."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.largest import critical_share, wishart_roots
from wilks.signals.moments import Covariance, Moments, outer_sum

_CALIBRATION_LEVEL = 0.01
_CALIBRATION_ENTRIES = 1 << 19


class Averaging(NamedTuple):
    """Forward-backward averaging, and spatial smoothing over every subarray of `subarray` neighbouring sensors."""

    forward_backward: bool = False
    subarray: int | None = None

    @property
    def is_used(self) -> bool:
        return self.forward_backward or self.subarray is not None

    def apply(self, matrix: Array) -> Array:
        """The averaged covariance of each frame."""
        size = self.subarray or matrix.shape[-1]
        shifts = matrix.shape[-1] - size + 1
        total = sum(matrix[:, shift : shift + size, shift : shift + size] for shift in range(shifts))
        average = np.asarray(total) / shifts
        return (average + average[:, ::-1, ::-1].conj()) / 2 if self.forward_backward else average

    def beta(self, moments: Moments) -> int:
        """A forward-backward average is a real matrix in another basis, and has a real one's parameters."""
        return 1 if self.forward_backward else moments.beta

    def gain(self, moments: Moments) -> float:
        """By how much averaging multiplies the snapshots."""
        channels = moments.covariance.channels
        if self.subarray in (None, channels) and (moments.beta == 2 or not self.forward_backward):
            return 2.0 if self.forward_backward else 1.0
        return _simulated_gain(self, channels, round(moments.n), moments.beta, self.beta(moments))

    def of(self, moments: Moments) -> Covariance:
        """The covariance to count in."""
        return Covariance(self.apply(moments.covariance.matrix())) if self.is_used else moments.covariance


@lru_cache(maxsize=64)
def _simulated_gain(averaging: Averaging, channels: int, n: int, beta: int, averaged_beta: int) -> float:
    """Subarrays overlap, so find the independent snapshots whose largest eigenvalue has the same upper tail."""
    size = averaging.subarray or channels
    draws = int(np.clip(_CALIBRATION_ENTRIES // channels**2, 30, 2000))
    noise = outer_sum(wishart_roots(np.random.default_rng(0), draws, channels, n, beta))
    values = np.linalg.eigvalsh(averaging.apply(noise))
    shares = values[:, -1] / values.sum(axis=1)
    upper = shares.mean() + 2.9 * shares.std()
    gains = np.geomspace(0.5, 2 * (channels - size + 1), 200)
    critical = critical_share(size, np.maximum(gains * n, 2), averaged_beta, _CALIBRATION_LEVEL)
    return float(np.interp(-upper, -critical, gains))
