"""Link functions, by R's names."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from wilks.numerics.types import Array


class Link(ABC):
    """The mean as a function of the linear predictor eta; NaN where eta is outside the link's domain."""

    name: str
    tails = (0.0, 1.0)  # The mean as eta goes to -inf and to +inf.

    @abstractmethod
    def predictor(self, mean: Array) -> Array:
        """eta for a mean."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The mean for eta."""

    @abstractmethod
    def slope(self, eta: Array, mean: Array) -> Array:
        """d mean / d eta."""

    @abstractmethod
    def curvature(self, eta: Array, mean: Array) -> Array | float:
        """The mean's second derivative over its first."""

    def complement(self, eta: Array) -> Array:
        """1 - mean, to full relative precision."""
        return 1 - self.mean(eta)

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        """slope / mean and slope / (1 - mean), for a mean that is a probability."""
        mean, complement = self.mean(eta), self.complement(eta)
        slope = np.where((mean >= 0) & (complement >= 0), self.slope(eta, mean), np.nan)
        return slope / mean, slope / complement

    def log_probability(self, y: Array, eta: Array) -> Array:
        """The log-probability of a 0/1 outcome."""
        mean, complement = self.mean(eta), self.complement(eta)
        return np.where((mean >= 0) & (complement >= 0), np.log(np.where(y > 0, mean, complement)), np.nan)


class Logit(Link):
    name = "logit"

    def predictor(self, mean: Array) -> Array:
        return np.log(mean / (1.0 - mean))

    def mean(self, eta: Array) -> Array:
        return special.expit(eta)

    def complement(self, eta: Array) -> Array:
        return special.expit(-eta)

    def slope(self, eta: Array, mean: Array) -> Array:
        return mean * (1 - mean)

    def curvature(self, eta: Array, mean: Array) -> Array:
        return 1 - 2 * mean

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        return self.complement(eta), self.mean(eta)

    def log_probability(self, y: Array, eta: Array) -> Array:
        return np.minimum((2 * y - 1) * eta, 0) - np.log(1 + np.exp(-np.abs(eta)))


class Probit(Link):
    name = "probit"

    def predictor(self, mean: Array) -> Array:
        return special.ndtri(mean)

    def mean(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def complement(self, eta: Array) -> Array:
        return special.ndtr(-eta)

    def slope(self, eta: Array, mean: Array) -> Array:
        return np.exp(-0.5 * eta * eta) / math.sqrt(2 * math.pi)

    def curvature(self, eta: Array, mean: Array) -> Array:
        return -eta

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        density, size = self.slope(eta, eta), np.abs(eta)
        tail = special.ndtr(-size)
        near, far = density / (1 - tail), density / tail
        remote = size > 30  # There the tail underflows.
        if np.count_nonzero(remote):
            far[remote] = math.sqrt(2 / math.pi) / special.erfcx(size[remote] * math.sqrt(0.5))
        positive = eta > 0
        return np.where(positive, near, far), np.where(positive, far, near)

    def log_probability(self, y: Array, eta: Array) -> Array:
        signed = (2 * y - 1) * eta
        return special.log_ndtr(signed) if np.count_nonzero(signed < -30) else np.log(special.ndtr(signed))


class Cloglog(Link):
    name = "cloglog"

    def predictor(self, mean: Array) -> Array:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-np.exp(eta))

    def complement(self, eta: Array) -> Array:
        return np.exp(-np.exp(eta))

    def slope(self, eta: Array, mean: Array) -> Array:
        return np.exp(eta - np.exp(eta))

    def curvature(self, eta: Array, mean: Array) -> Array:
        return 1 - self._rate(eta)

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        rate = self._rate(eta)
        return rate / np.expm1(rate), rate

    def log_probability(self, y: Array, eta: Array) -> Array:
        rate = self._rate(eta)
        return np.where(y > 0, np.where(eta < -40, eta, np.log(-np.expm1(-rate))), -rate)

    @staticmethod
    def _rate(eta: Array) -> Array:
        """exp(eta), kept off 0 and infinity, where a row that is fitted perfectly would give 0 * inf."""
        return np.exp(eta.clip(-700, 300))


class Cauchit(Link):
    name = "cauchit"

    def predictor(self, mean: Array) -> Array:
        return np.tan(np.pi * (mean - 0.5))

    def mean(self, eta: Array) -> Array:
        return np.arctan2(1, -eta) / np.pi

    def complement(self, eta: Array) -> Array:
        return self.mean(-eta)

    def slope(self, eta: Array, mean: Array) -> Array:
        return 1 / (np.pi * (1 + eta * eta))

    def curvature(self, eta: Array, mean: Array) -> Array:
        return -2 * eta / (1 + eta * eta)


class Log(Link):
    name = "log"
    tails = (0.0, math.inf)

    def predictor(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def complement(self, eta: Array) -> Array:
        return -np.expm1(eta)

    def slope(self, eta: Array, mean: Array) -> Array:
        return mean

    def curvature(self, eta: Array, mean: Array) -> float:
        return 1.0


class Identity(Link):
    name = "identity"
    tails = (-math.inf, math.inf)

    def predictor(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def slope(self, eta: Array, mean: Array) -> Array:
        return np.ones_like(eta)

    def curvature(self, eta: Array, mean: Array) -> float:
        return 0.0


class Power(Link):
    """eta = mean^exponent. Only the inverse link goes on to negative predictors."""

    def __init__(self, name: str, exponent: float) -> None:
        self.name, self.exponent = name, exponent
        self.tails = (math.nan, 0.0 if exponent < 0 else math.inf)

    def predictor(self, mean: Array) -> Array:
        return mean**self.exponent

    def mean(self, eta: Array) -> Array:
        if self.exponent == -1:
            return 1 / eta
        return 1 / np.sqrt(eta) if self.exponent == -2 else np.where(eta >= 0, eta ** (1 / self.exponent), np.nan)

    def slope(self, eta: Array, mean: Array) -> Array:
        return mean / (self.exponent * eta)

    def curvature(self, eta: Array, mean: Array) -> Array:
        return (1 / self.exponent - 1) / eta


_ALL = [Logit(), Probit(), Cloglog(), Cauchit(), Log(), Identity()]
_ALL += [Power("inverse", -1), Power("sqrt", 0.5), Power("1/mu^2", -2)]
LINKS = {link.name: link for link in _ALL}
