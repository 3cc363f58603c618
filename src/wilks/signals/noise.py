"""The likelihood of signals above noise that is white in time, and the count when it is the same in every channel.

A signal must raise the likelihood by as much as the largest eigenvalue of white noise does with probability alpha.
"""

from typing import NamedTuple

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.channels import Channels
from wilks.signals.criteria import tail_sums
from wilks.signals.largest import critical_share, spike_gain
from wilks.signals.moments import Covariance, adjoint, inverse
from wilks.signals.rules import leading_run

_TINY = 1e-15


class Problem(NamedTuple):
    """Frames to count. `n` is each one's effective number of snapshots."""

    covariance: Covariance
    channels: Channels
    n: Array
    beta: int
    alpha: float

    def take(self, frames: Array) -> "Problem":
        if len(frames) == len(self.n):
            return self
        return Problem(self.covariance.take(frames), self.channels.take(frames), self.n[frames], self.beta, self.alpha)

    def most_signals(self) -> Array:
        """Near the effective number of snapshots, eigenvalues fall to zero for want of rank."""
        return np.maximum(np.minimum(self.channels.dimension - 1, (0.6 * self.n).astype(int)), 0)

    def prices(self, orders: Array) -> Array:
        """The gain that the signal after each order must bring. `orders` has one row a frame, or one for all."""
        left = np.maximum(self.channels.dimension[:, None] - orders, 2)
        share = critical_share(left, np.maximum(self.n[:, None] - orders, 2), self.beta, self.alpha)
        return spike_gain(share, left)


class NoiseFit(NamedTuple):
    """One model for each frame. `misfit` is minus the log-likelihood of a complex snapshot, and `occam` a deviance."""

    order: Array
    log_noise: Array
    values: Array  # Eigenvalues once each channel is divided by its noise.
    misfit: Array
    occam: Array

    def take(self, frames: Array) -> "NoiseFit":
        return NoiseFit(*(field[frames] for field in self))

    def put(self, frames: Array, other: "NoiseFit") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[frames] = theirs


def without_nulls(covariance: Covariance, nulls: Array) -> tuple[Covariance, Array, Array]:
    """Project out the columns that are not zero. Also gives them orthonormal, and the log of their squared volume."""
    if not nulls.shape[2]:
        return covariance, nulls, np.zeros(len(nulls))
    factor = np.linalg.cholesky(adjoint(nulls) @ nulls + np.eye(nulls.shape[2]) * ~nulls.any(axis=1, keepdims=True))
    nulls = adjoint(np.linalg.solve(factor, adjoint(nulls)))
    return covariance.without(nulls), nulls, 2 * np.log(np.einsum("fii->fi", factor).real).sum(axis=1)


def whiten(covariance: Covariance, channels: Channels, log_noise: Array) -> tuple[Covariance, Array, Array]:
    """Divide by the noise, and project out the null directions. Also gives those, and the noise's log determinant."""
    gains = np.exp(-log_noise / 2) * channels.live
    whitened, nulls, log_volume = without_nulls(covariance.scaled(gains), channels.nulls * gains[..., None])
    return whitened, nulls, (log_noise * channels.live).sum(axis=1) + log_volume


def about_zero(log_noise: Array, live: Array) -> Array:
    """Log variances less their mean over the live channels, and zero for the others."""
    return live * (log_noise - ((log_noise * live).sum(axis=1) * inverse(live.sum(axis=1)))[:, None])


def ratios_of(values: Array) -> Array:
    """Entry k is the k-th eigenvalue over the next, and entry 0 is one."""
    floored = np.maximum(values, _TINY * values[:, :1] + np.finfo(float).tiny)
    return np.concatenate([np.ones((len(values), 1)), floored[:, :-1] / floored[:, 1:]], axis=1)


def before_last_gap(values: Array, ratio: float, most: Array) -> Array:
    """How many eigenvalues, up to `most`, come before the last drop by this ratio."""
    orders = np.arange(values.shape[1])
    return (((ratios_of(values) >= ratio) & (orders <= most[:, None])) * orders).max(axis=1)


def misfits_of(values: Array, dimension: Array) -> tuple[Array, Array]:
    """By order: minus the log-likelihood of a complex snapshot, and the noise's variance."""
    floor = _TINY * values[:, :1] + np.finfo(float).tiny
    left = np.maximum(dimension[:, None] - np.arange(values.shape[1]), 1)
    noise = np.maximum(tail_sums(values) / left, floor)
    logs = np.log(np.maximum(values, floor))
    return np.cumsum(logs, axis=1) - logs + left * np.log(noise), noise


def at(table: Array, orders: Array) -> Array:
    """One entry of each row."""
    return table[np.arange(len(table)), orders]


def equal_order(problem: Problem, values: Array) -> Array:
    """Test in sequence. Given ample snapshots, also look further: many equal signals hide the first of them."""
    dimension, orders = problem.channels.dimension, np.arange(values.shape[1] - 1)
    profit = -np.diff(misfits_of(values, dimension)[0]) - problem.prices(orders)
    profit[orders >= problem.most_signals()[:, None]] = -np.inf
    total = np.cumsum(profit, axis=1)
    furthest = (total.argmax(axis=1) + 1) * (total.max(axis=1) > 0)
    return np.where(problem.n >= 3 * dimension, furthest, leading_run(profit > 0))


def fit_equal(problem: Problem, log_noise: Array) -> NoiseFit:
    """The fit when the noise is equal once each channel is divided by the given variance."""
    whitened, _, log_determinant = whiten(problem.covariance, problem.channels, log_noise)
    values = whitened.eigenvalues()
    order = equal_order(problem, values)
    misfit = at(misfits_of(values, problem.channels.dimension)[0], order) + log_determinant
    return NoiseFit(order, log_noise, values, misfit, np.zeros(len(order)))


def advantage(problem: Problem, fit: NoiseFit, rival: NoiseFit) -> Array:
    """By how much deviance `fit` beats `rival`, after paying for its signals and its variances."""
    higher = np.maximum(fit.order, rival.order)
    prices = problem.prices(np.arange(higher.max() + 1))
    paid = np.cumsum(prices, axis=1) - prices
    gain = rival.misfit + at(paid, rival.order) - fit.misfit - at(paid, fit.order)
    return problem.beta * np.maximum(problem.n - higher, 1) * gain + rival.occam - fit.occam
