"""Response laws. Each gives one row's loss, half its deviance, as a function of the linear predictor."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from wilks.models.base import Concordance, Cumulants
from wilks.models.links import Link
from wilks.numerics.special import LOG_2PI, divergence, log_poisson_peak, stirling_error
from wilks.numerics.types import Array

POSITIVE_LINKS = ("log", "identity", "sqrt", "inverse", "1/mu^2")


class Family(ABC):
    """An exponential dispersion family with a link. `precision` is a row's weight over the dispersion."""

    name: str
    links: tuple[str, ...]  # The default comes first.
    canonical: str | None = None
    support = (0.0, math.inf)
    includes_edges = True  # Whether the response may equal an end of its support.
    is_discrete = False
    estimates_dispersion = True
    has_law = True  # Quasi families state only a mean and a variance.
    draws_means = False  # Whether the mean of repeated rows says all that they do.

    def __init__(self, link: Link) -> None:
        self.link = link
        self.is_canonical = link.name == self.canonical

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """V(mean)."""

    @abstractmethod
    def variance_slopes(self, mean: Array) -> tuple[Any, Any]:
        """V's first and second derivatives."""

    @abstractmethod
    def half_deviance(self, y: Array, mean: Array) -> Array:
        """The loss at a mean."""

    @abstractmethod
    def log_peak(self, y: Array, precision: Array) -> Array:
        """The log-density of y when the mean is y."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, mean: Array, precision: Array, shape: tuple[int, int]) -> Array:
        """Responses with this mean, and the variance V(mean) / precision. A quasi family uses a stand-in law."""

    @abstractmethod
    def cumulants(self, mean: Array, tilt: Array) -> Cumulants:
        """The cumulant generating function of y - mean, at a precision of 1."""

    @property
    def concordance(self) -> Concordance | None:
        """The loss's self-concordance constants, if it has any."""
        return None

    @property
    def has_concave_rows(self) -> bool:
        """Whether a row's loss levels off, so that it can pay to fit some rows badly."""
        return self.link.name == "cauchit"

    def growth(self, eta: Array) -> Array | float | None:
        """loss''' / loss'' where log loss'' is concave, so that only a step of that sign need be damped."""
        return None

    def first_guess(self, y: Array, average: float, weight: Array | float) -> Array:
        """A mean near each response, inside the domain."""
        return 0.9 * np.maximum(y, 0) + 0.1 * (abs(average) or 1.0)

    def mean(self, eta: Array) -> Array:
        """The link's mean, and NaN where the family has no such mean."""
        mean = self.link.mean(eta)
        return mean if self.link.tails[0] >= self.support[0] else np.where(mean < self.support[0], np.nan, mean)

    def loss(self, y: Array, eta: Array) -> Array:
        """Each row's loss."""
        loss = self.half_deviance(y, self.mean(eta))
        if self.link.name != "log" or np.count_nonzero(is_finite := np.isfinite(loss)) == loss.size:
            return loss
        return np.where(is_finite, loss, self.far_loss(y, eta))

    def far_loss(self, y: Array, eta: Array) -> Array | float:
        """The loss under the log link where the mean has left the range of floats, as an outlier's can."""
        return math.inf

    def derivatives(self, y: Array, eta: Array, *, second: bool = True) -> tuple[Array, Any]:
        """The loss's first and, on request, second derivative in eta."""
        mean = self.mean(eta)
        slope = self.link.slope(eta, mean)
        gain = slope / self.variance(mean)
        first = (mean - y) * gain
        if not second:
            return first, None
        if self.is_canonical:
            return first, slope * gain
        return first, slope * gain + first * (self.link.curvature(eta, mean) - self.variance_slopes(mean)[0] * gain)

    def fisher(self, eta: Array) -> Array:
        """The expected second derivative."""
        mean = self.mean(eta)
        slope = self.link.slope(eta, mean)
        return slope if self.is_canonical and self.is_discrete else slope * (slope / self.variance(mean))


class Binomial(Family):
    """The response is a proportion, and the precision its number of trials."""

    name = "binomial"
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    canonical = "logit"
    support = (0.0, 1.0)
    is_discrete = draws_means = True
    estimates_dispersion = False

    @property
    def concordance(self) -> Concordance | None:
        return Concordance(1, 2) if self.is_canonical else None

    def growth(self, eta: Array) -> Array:
        return 2 / (1 + np.exp(eta)) - 1

    def first_guess(self, y: Array, average: float, weight: Array | float) -> Array:
        return (weight * y + 0.5) / (weight + 1.0)

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def variance_slopes(self, mean: Array) -> tuple[Any, Any]:
        return 1 - 2 * mean, -2.0

    def half_deviance(self, y: Array, mean: Array) -> Array:
        return divergence(y, mean) + divergence(1 - y, 1 - mean)

    def cumulants(self, mean: Array, tilt: Array) -> Cumulants:
        capped = tilt.clip(-30 + np.log1p(-mean).min(initial=0), 300)  # Beyond, the outcome is all but certain.
        growth = np.expm1(capped)
        excess = mean * growth
        shift = excess * (1 - mean) / (1 + excess)
        value = np.log1p(excess) - mean * capped + shift * (tilt - capped)
        return Cumulants(value, shift, (growth + 1) * (mean - mean * mean) / (1 + excess) ** 2)

    def loss(self, y: Array, eta: Array) -> Array:
        if not np.count_nonzero(y * y != y):
            return -self.link.log_probability(y, eta)
        mean, complement = self.mean(eta), self.link.complement(eta)
        loss = divergence(y, mean) + divergence(1 - y, np.where(complement < 0, np.nan, complement))
        if not np.count_nonzero(underflowed := np.isinf(loss)):
            return loss
        up, down = (self.link.log_probability(np.array(outcome), eta) for outcome in (1.0, 0.0))
        return np.where(underflowed, -y * up - (1 - y) * down - special.entr(y) - special.entr(1 - y), loss)

    def derivatives(self, y: Array, eta: Array, *, second: bool = True) -> tuple[Array, Any]:
        if self.is_canonical:
            # The hottest lines in the package: in place, and with exp, which is quicker than expit.
            mean = np.exp(-eta)
            mean += 1.0
            np.reciprocal(mean, out=mean)
            return mean - y, mean - mean * mean if second else None
        up, down = self.link.hazards(eta)
        rising, falling = y * up, (1 - y) * down
        if not second:
            return falling - rising, None
        curvature = self.link.curvature(eta, eta)
        return falling - rising, rising * (up - curvature) + falling * (down + curvature)

    def fisher(self, eta: Array) -> Array:
        up, down = self.link.hazards(eta)
        return up * down

    def log_peak(self, y: Array, precision: Array) -> Array:
        return log_poisson_peak(y * precision) + log_poisson_peak((1 - y) * precision) - log_poisson_peak(precision)

    def draw(self, rng: np.random.Generator, mean: Array, precision: Array, shape: tuple[int, int]) -> Array:
        if np.all(precision == 1):
            return (rng.random(shape) < mean).astype(float)
        trials = np.rint(precision).clip(1, 1e18)
        return rng.binomial(trials.astype(np.int64), mean.clip(0, 1), shape) / trials


class QuasiBinomial(Binomial):
    name = "quasibinomial"
    estimates_dispersion = True
    has_law = False


class PowerVariance(Family):
    """V(mean) = mean^power."""

    power: float

    @property
    def has_concave_rows(self) -> bool:
        if self.link.name in ("identity", "sqrt") and self.power > 1:
            return True
        return not self.is_canonical if self.power == 0 else self.link.name == "log" and self.power > 2

    def variance(self, mean: Array) -> Array:
        return mean**self.power

    def cumulants(self, mean: Array, tilt: Array) -> Cumulants:
        p = self.power
        if p == 0:
            return Cumulants(tilt * tilt / 2, tilt, np.ones_like(tilt))
        log_ratio = tilt if p == 1 else np.log1p((1 - p) * mean ** (p - 1) * tilt) / (1 - p)  # Of the tilted mean.
        shift = mean * np.expm1(log_ratio)
        total = shift if p == 1 else log_ratio if p == 2 else mean ** (2 - p) * np.expm1((2 - p) * log_ratio) / (2 - p)
        return Cumulants(total - mean * tilt, shift, self.variance(mean + shift))

    def variance_slopes(self, mean: Array) -> tuple[Any, Any]:
        if self.power in (0, 1):
            return self.power, 0.0
        lower = self.power * mean ** (self.power - 2)
        return lower * mean, (self.power - 1) * lower

    def derivatives(self, y: Array, eta: Array, *, second: bool = True) -> tuple[Array, Any]:
        if self.link.name == "identity" and self.power == 0:
            return eta - y, np.ones_like(eta) if second else None
        if self.link.name != "log":
            return super().derivatives(y, eta, second=second)
        fitted = self.fisher(eta)
        if self.power == 1:
            return fitted - y, fitted
        exponent = (1 - self.power) * eta
        if 1 < self.power < 2:
            np.minimum(exponent, 700.0, out=exponent)  # A zero that is fitted perfectly would give 0 * inf.
        observed = y * np.exp(exponent)
        return fitted - observed, (2 - self.power) * fitted + (self.power - 1) * observed if second else None

    def fisher(self, eta: Array) -> Array:
        if self.link.name != "log":
            return super().fisher(eta)
        return np.ones_like(eta) if self.power == 2 else np.exp(eta if self.power == 1 else (2 - self.power) * eta)

    @property
    def concordance(self) -> Concordance | None:
        if self.link.name == "log" and 1 <= self.power <= 2:
            return Concordance(max(self.power - 1, 2 - self.power), 2)
        return None


class Gaussian(PowerVariance):
    name = "gaussian"
    links = ("identity", "log", "inverse", "sqrt")
    canonical = "identity"
    support = (-math.inf, math.inf)
    power = 0

    @property
    def concordance(self) -> Concordance | None:
        return Concordance(0, 2) if self.is_canonical else None

    def first_guess(self, y: Array, average: float, weight: Array | float) -> Array:
        if self.is_canonical:
            return y
        mirrored = average < 0 and self.link.name == "inverse"
        return -super().first_guess(-y, average, weight) if mirrored else super().first_guess(y, average, weight)

    def half_deviance(self, y: Array, mean: Array) -> Array:
        return 0.5 * (y - mean) ** 2

    def log_peak(self, y: Array, precision: Array) -> Array:
        return 0.5 * (np.log(precision) - LOG_2PI)

    def draw(self, rng: np.random.Generator, mean: Array, precision: Array, shape: tuple[int, int]) -> Array:
        return mean + rng.standard_normal(shape) / np.sqrt(precision)


class Poisson(PowerVariance):
    name = "poisson"
    links = POSITIVE_LINKS
    canonical = "log"
    is_discrete = draws_means = True
    estimates_dispersion = False
    power = 1

    def growth(self, eta: Array) -> float:
        return 1.0

    def half_deviance(self, y: Array, mean: Array) -> Array:
        return divergence(y, mean)

    def far_loss(self, y: Array, eta: Array) -> Array:
        return np.exp(eta) - y * (eta + 1) - special.entr(y)

    def log_peak(self, y: Array, precision: Array) -> Array:
        return precision * log_poisson_peak(y)

    def draw(self, rng: np.random.Generator, mean: Array, precision: Array, shape: tuple[int, int]) -> Array:
        return rng.poisson(np.minimum(mean * precision, 1e18), shape) / precision


class QuasiPoisson(Poisson):
    name = "quasipoisson"
    estimates_dispersion = True
    has_law = False


class Gamma(PowerVariance):
    name = "gamma"
    links = ("inverse", "log", "identity", "sqrt", "1/mu^2")
    canonical = "inverse"
    includes_edges = False
    power = 2

    @property
    def concordance(self) -> Concordance | None:
        return Concordance(2, 3) if self.is_canonical else super().concordance

    def growth(self, eta: Array) -> float:
        return -1.0

    def half_deviance(self, y: Array, mean: Array) -> Array:
        ratio = y / mean
        return ratio - 1 - np.log(ratio)

    def far_loss(self, y: Array, eta: Array) -> Array:
        return y * np.exp(-eta) - 1 + eta - np.log(y)

    def log_peak(self, y: Array, precision: Array) -> Array:
        return 0.5 * (np.log(precision) - LOG_2PI) - stirling_error(1 / precision) - np.log(y)

    def draw(self, rng: np.random.Generator, mean: Array, precision: Array, shape: tuple[int, int]) -> Array:
        return np.maximum(rng.standard_gamma(precision, shape), 1e-100) * (mean / precision)


class InverseGaussian(PowerVariance):
    name = "inverse_gaussian"
    links = ("1/mu^2", "inverse", "log", "identity", "sqrt")
    canonical = "1/mu^2"
    includes_edges = False
    power = 3

    def variance(self, mean: Array) -> Array:
        return mean * mean * mean

    def half_deviance(self, y: Array, mean: Array) -> Array:
        return (y / mean - 1) ** 2 / (2 * y)

    def log_peak(self, y: Array, precision: Array) -> Array:
        return 0.5 * (np.log(precision) - LOG_2PI) - 1.5 * np.log(y)

    def draw(self, rng: np.random.Generator, mean: Array, precision: Array, shape: tuple[int, int]) -> Array:
        return rng.wald(mean, precision, shape)
