"""The Tweedie laws whose power is not a whole number up to 3. Their density is a series."""

import numpy as np
from scipy import special

from wilks.models.families import POSITIVE_LINKS, PowerVariance
from wilks.models.links import Link
from wilks.numerics.types import Array


class Tweedie(PowerVariance):
    """For a power between 1 and 2, a Poisson number of Gamma jumps. Above 2 it is fitted as a quasi family."""

    name = "tweedie"
    links = POSITIVE_LINKS

    def __init__(self, link: Link, power: float) -> None:
        super().__init__(link)
        self.power = power
        self.has_law = self.includes_edges = power < 2

    def far_loss(self, y: Array, eta: Array) -> Array:
        return np.where(y > 0, np.inf, self.fisher(eta) / (2 - self.power))

    def half_deviance(self, y: Array, mean: Array) -> Array:
        p = self.power
        log_ratio = np.log(y / mean)
        change = np.where(y > 0, y / mean * np.expm1((1 - p) * log_ratio) / (1 - p), 0.0)
        return mean ** (2 - p) * (change - np.expm1((2 - p) * log_ratio) / (2 - p))

    def log_peak(self, y: Array, precision: Array) -> Array:
        p = self.power
        jump_shape, positive = (2 - p) / (p - 1), np.where(y > 0, y, 1.0)
        jumps = precision * positive ** (2 - p) / (2 - p)
        return np.where(y > 0, _log_jump_series(jumps, jump_shape) - np.log(positive), 0.0)

    def draw(self, rng: np.random.Generator, mean: Array, precision: Array, shape: tuple[int, int]) -> Array:
        p = self.power
        if p > 2:
            gamma_shape = precision * mean ** (2 - p)
            return np.maximum(rng.standard_gamma(gamma_shape, shape), 1e-100) * (mean / gamma_shape)
        jumps = rng.poisson(precision * mean ** (2 - p) / (2 - p), shape)
        return rng.standard_gamma(jumps * (2 - p) / (p - 1)) * ((p - 1) * mean ** (p - 1) / precision)


def _log_jump_series(jumps: Array, shape: float) -> Array:
    """log of the sum over j of Poisson(j; jumps) times the density of log Gamma(j shape) at log(jumps shape).

    The terms form a bell around j = jumps, so a wide one is sampled at every few j.
    """
    width = np.sqrt(jumps / (1 + shape))
    stride = np.maximum(np.floor(width / 1.5), 1)
    first = np.maximum(np.floor(jumps) - 20 * stride, 1)
    slope = np.log(jumps) + shape * np.log(jumps * shape)
    total = np.full(np.shape(jumps), -np.inf)
    for term in range(48):
        j = first + term * stride
        total = np.logaddexp(total, j * slope - special.gammaln(j + 1) - special.gammaln(j * shape))
    return total + np.log(stride) - jumps * (1 + shape)
