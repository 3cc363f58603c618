"""Count signals above noise that is white in time, but may differ from channel to channel.

Two models compete. One has the paper's equal noise. The other gives each channel a log variance, drawn from a normal
law whose spread is estimated too, so that it costs little when channels hardly differ. In both, a signal must raise
the likelihood by as much as the largest eigenvalue of white noise does with probability alpha.
"""

from typing import NamedTuple

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.channels import Channels
from wilks.signals.criteria import tail_sums
from wilks.signals.largest import critical_share, spike_gain
from wilks.signals.moments import Covariance, adjoint, energies, inverse, squared
from wilks.signals.rules import leading_run

_MOST_STEPS = 12
_SETTLED = 0.2  # A step that is worth less deviance than this ends the fit.
_LEAST_SPREAD = 0.03
_MOST_FOR_FULL_INFORMATION = 32
_PRICE_OF_UNEQUAL = 2.0
_CLEAR_EVIDENCE = 8.0
_PLAUSIBLE_RANGE = 2.0  # Of log variances that the data cannot test: about 9 dB.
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


def whiten(covariance: Covariance, channels: Channels, log_noise: Array) -> tuple[Covariance, Array, Array]:
    """Divide by the noise, and project out the null directions. Also gives those, and the noise's log determinant."""
    gains = np.exp(-log_noise / 2) * channels.live
    whitened, nulls = covariance.scaled(gains), channels.nulls * gains[..., None]
    log_determinant = (log_noise * channels.live).sum(axis=1)
    if not nulls.shape[2]:
        return whitened, nulls, log_determinant
    present = nulls.any(axis=1)
    factor = np.linalg.cholesky(adjoint(nulls) @ nulls + np.eye(nulls.shape[2]) * ~present[:, None])
    nulls = adjoint(np.linalg.solve(factor, adjoint(nulls)))
    return whitened.without(nulls), nulls, log_determinant + 2 * np.log(np.einsum("fii->fi", factor).real).sum(axis=1)


def _misfits(values: Array, dimension: Array) -> tuple[Array, Array]:
    """By order: minus the log-likelihood of a complex snapshot, and the noise's variance."""
    floor = _TINY * values[:, :1] + np.finfo(float).tiny
    left = np.maximum(dimension[:, None] - np.arange(values.shape[1]), 1)
    noise = np.maximum(tail_sums(values) / left, floor)
    logs = np.log(np.maximum(values, floor))
    return np.cumsum(logs, axis=1) - logs + left * np.log(noise), noise


def at(table: Array, orders: Array) -> Array:
    """One entry of each row."""
    return table[np.arange(len(table)), orders]


def fit_equal(problem: Problem, log_noise: Array) -> NoiseFit:
    """Test in sequence. Given ample snapshots, also look further: many equal signals hide the first of them."""
    whitened, _, log_determinant = whiten(problem.covariance, problem.channels, log_noise)
    values, dimension = whitened.eigenvalues(), problem.channels.dimension
    orders = np.arange(values.shape[1] - 1)
    misfits = _misfits(values, dimension)[0]
    profit = np.where(orders < problem.most_signals()[:, None], -np.diff(misfits) - problem.prices(orders), -np.inf)
    furthest = np.cumsum(np.pad(profit, ((0, 0), (1, 0))), axis=1).argmax(axis=1)
    count = np.where(problem.n >= 3 * dimension, furthest, leading_run(profit > 0))
    return NoiseFit(count, log_noise, values, at(misfits, count) + log_determinant, np.zeros(len(count)))


def _information(removed: Array, live: Array) -> Array:
    """Fisher's information on the log variances, as eigenvalues and vectors; among many channels, nearly diagonal."""
    if live.shape[1] > _MOST_FOR_FULL_INFORMATION:
        return (live - energies(removed)) ** 2
    return squared(np.eye(live.shape[1]) * live[:, None] - removed @ adjoint(removed))


def _solve(information: Array, ridge: Array, right: Array) -> tuple[Array, Array, Array]:
    """Solve with `information + ridge`. Also gives the trace of the inverse and the log determinant, in ridges."""
    if information.ndim == 2:
        diagonal = 1 + information / ridge[:, None]
        return right / diagonal / ridge[:, None], (1 / diagonal).sum(axis=1), np.log(diagonal).sum(axis=1)
    matrix = np.eye(information.shape[1]) + information / ridge[:, None, None]
    inverted = np.linalg.inv(matrix)
    return np.matvec(inverted, right) / ridge[:, None], np.einsum("fii->f", inverted), np.linalg.slogdet(matrix)[1]


def _scoring_step(
    problem: Problem, count: Array, log_noise: Array, spread: Array
) -> tuple[NoiseFit, Array, Array, Array]:
    """The fit at `log_noise`; then Fisher's step from it, the next spread, and the deviance that the step is worth."""
    live, dimension = problem.channels.live, problem.channels.dimension
    whitened, nulls, log_determinant = whiten(problem.covariance, problem.channels, log_noise)
    values, vectors = whitened.eigenpairs(int(count.max()))
    vectors = vectors * (np.arange(vectors.shape[2]) < count[:, None, None])
    misfit, noise = (at(table, count) for table in _misfits(values, dimension))
    removed = np.concatenate([nulls, vectors], axis=2)
    expected = np.maximum(live - energies(removed), 1e-9)
    residual = (whitened.variances() - np.matvec(squared(vectors), values[:, : vectors.shape[2]])) / noise[:, None]
    # On the log scale, one step mends a variance that is wrong by any factor.
    score = live * expected * np.log(np.maximum(residual / expected, 1e-9))
    score -= live * expected * (score.sum(axis=1) / expected.sum(axis=1))[:, None]
    weight = problem.beta * np.maximum(problem.n - count, 1) / 2
    ridge = 1 / (weight * spread**2)
    gradient = score - ridge[:, None] * log_noise
    step, unexplained, log_volume = _solve(_information(removed, live), ridge, gradient)
    fit = NoiseFit(count, log_noise, values, misfit + log_determinant, energies(log_noise) / spread**2 + log_volume)
    moved = _about_zero(log_noise + np.clip(step, -5, 5), live)
    fitted = np.maximum(live.shape[1] - unexplained, 1e-3) * (1 - 1 / np.maximum(dimension, 2))
    next_spread = np.clip(np.sqrt(energies(moved) / fitted), _LEAST_SPREAD, 30)
    worth = weight * (step * gradient).sum(axis=1) + 2 * fitted * np.log(next_spread / spread) ** 2
    return fit, moved, next_spread, worth


def _about_zero(log_noise: Array, live: Array) -> Array:
    return live * (log_noise - ((log_noise * live).sum(axis=1) * inverse(live.sum(axis=1)))[:, None])


def _fit_order(problem: Problem, count: Array, start: Array) -> NoiseFit:
    """Fit the channels' variances under `count` signals."""
    spread = np.maximum(np.sqrt(energies(start) / start.shape[1]), 0.2)
    fit, log_noise, spread, worth = _scoring_step(problem, count, start.copy(), spread)
    moving = np.arange(len(count))
    for _ in range(_MOST_STEPS):
        unsettled = worth > _SETTLED
        if not unsettled.any():
            break
        moving = moving[unsettled]
        arguments = count[moving], log_noise[unsettled], spread[unsettled]
        latest, log_noise, spread, worth = _scoring_step(problem.take(moving), *arguments)
        fit.put(moving, latest)
    return fit


def _advantage(problem: Problem, fit: NoiseFit, rival: NoiseFit) -> Array:
    """By how much deviance `fit` beats `rival`, after paying for its signals and its variances."""
    higher = np.maximum(fit.order, rival.order)
    prices = problem.prices(np.arange(higher.max() + 1))
    paid = np.cumsum(prices, axis=1) - prices
    gain = rival.misfit + at(paid, rival.order) - fit.misfit - at(paid, fit.order)
    return problem.beta * np.maximum(problem.n - higher, 1) * gain + rival.occam - fit.occam


def _starting_noise(problem: Problem) -> tuple[Array, Array]:
    """What the other channels leave unexplained of each, and how many signals that shows for sure (Guttman's bound).

    A ridge stands in for the snapshots that a short frame lacks.
    """
    channels, dimension = problem.channels, problem.channels.dimension
    log_variance = np.log(np.maximum(np.where(channels.live, problem.covariance.variances(), 1), 1e-300))
    is_ample = problem.n >= 2 * dimension
    if not is_ample.any():
        return _about_zero(log_variance, channels.live), np.zeros(len(dimension), int)
    correlation, nulls, _ = whiten(problem.covariance, channels, log_variance)
    filled = (
        correlation.matrix() + nulls @ adjoint(nulls) + np.eye(correlation.channels) * (1e-12 + ~channels.live[:, None])
    )
    precision = np.einsum("fii->fi", np.linalg.inv(filled)).real
    log_noise = log_variance - is_ample[:, None] * np.log(np.maximum(precision, 1))
    values = whiten(problem.covariance, channels, log_noise)[0].eigenvalues()
    ratio = np.minimum(dimension / problem.n, 0.5)
    sure = (values > (1.5 * (1 + np.sqrt(ratio)) ** 2 / (1 - ratio))[:, None]).sum(axis=1)
    return _about_zero(log_noise, channels.live), sure * is_ample


def _fit_unequal(problem: Problem, most: Array) -> NoiseFit:
    """Add signals while they pay. Too few signals overstate the noise, so any far above it are taken at once."""
    dimension = problem.channels.dimension
    start, sure = _starting_noise(problem)
    best = _fit_order(problem, np.minimum(sure, most), start)
    growing = np.flatnonzero(most > best.order)
    while len(growing):
        part, current = problem.take(growing), best.take(growing)
        edge = (1 + np.sqrt(dimension[growing] / part.n)) ** 2
        noise = at(_misfits(current.values, dimension[growing])[1], current.order)
        obvious = (current.values > (2 * edge * noise)[:, None]).sum(axis=1)
        # With too few signals, some variance may have sunk towards zero, from where no gradient would bring it back.
        restart = np.where((part.n >= 2 * dimension[growing])[:, None], start[growing], current.log_noise)
        larger = _fit_order(part, np.clip(obvious, current.order + 1, most[growing]), restart)
        pays = _advantage(part, larger._replace(occam=current.occam), current) > 0
        best.put(growing[pays], larger.take(pays))
        growing = growing[pays & (larger.order < most[growing])]
    return best


def _freedom(dimension: Array, order: Array, beta: int) -> Array:
    """What is left to test in a covariance once it has `order` signals and a variance for each channel."""
    left = dimension - order
    return left + beta * left * (left - 1) // 2 - dimension


def fit_noise(problem: Problem) -> NoiseFit:
    """The better of the two models for each frame. Its `log_noise` is zero unless channels clearly differ."""
    dimension = problem.channels.dimension
    best = fit_equal(problem, np.zeros(problem.channels.dead.shape))
    # With more signals than Ledermann's bound, unequal variances would fit any covariance.
    orders = np.arange(best.values.shape[1])
    identifiable = leading_run(_freedom(dimension[:, None], orders[1:], problem.beta) >= 0)
    most = np.minimum(np.minimum(problem.most_signals(), identifiable), np.maximum(best.order + 3, dimension // 3))
    unequal = _fit_unequal(problem, most)
    # A signal's price does not grow with the snapshots, so neither may that of the variances.
    unequal = unequal._replace(occam=np.minimum(unequal.occam, 2 * dimension + 2))
    misfits = _misfits(best.values, dimension)[0]
    alike = best._replace(
        order=unequal.order, misfit=at(misfits, unequal.order) + best.misfit - at(misfits, best.order)
    )
    evidence, freedom = _advantage(problem, unequal, alike), _freedom(dimension, unequal.order, problem.beta)
    advantage = _advantage(problem, unequal, best)
    # One loud channel costs the equal model only one signal, which then wins about as often as not.
    is_explained = (evidence > 10 * dimension) & (freedom >= 3) & (unequal.order < np.minimum(most, best.order))
    is_plausible = (freedom > 0) | (np.ptp(unequal.log_noise, axis=1) < _PLAUSIBLE_RANGE)
    wins = is_plausible & ((advantage > _PRICE_OF_UNEQUAL) | (is_explained & (advantage > -3 * dimension)))
    wins &= (unequal.order != best.order) | (evidence > _CLEAR_EVIDENCE)
    best.put(wins, unequal.take(wins))
    return best
