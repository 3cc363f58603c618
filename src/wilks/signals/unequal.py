"""Count signals above noise that may differ from channel to channel.

Two models compete. One has the paper's equal noise. The other gives each channel a log variance, drawn from a normal
law whose spread is estimated too, so that it costs little when channels hardly differ.
"""

from typing import NamedTuple

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.moments import adjoint, energies, inverse, squared
from wilks.signals.noise import NoiseFit, Problem, about_zero, advantage, at, equal_order, fit_equal, misfits_of, whiten
from wilks.signals.rules import leading_run

_MOST_STEPS = 12
_SETTLED = 1.0  # A step that is worth less deviance than this ends the fit.
_LEAST_SPREAD = 0.03
_SUNK = 0.7  # So far below its start, a log variance has halved.
_MOST_FOR_FULL_INFORMATION = 32
_MOST_ADDED_SINGLY = 8
_PRICE_OF_UNEQUAL = 2.0
_CLEAR_EVIDENCE = 8.0
_PLAUSIBLE_RANGE = 2.0  # Of log variances that the data cannot test: about 9 dB.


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


class _Step(NamedTuple):
    """A fit; then the log variances and their spread after Fisher's step from it, and the deviance that it is worth."""

    fit: NoiseFit
    log_noise: Array
    spread: Array
    worth: Array
    is_settled: Array


def _scoring_step(problem: Problem, count: Array, log_noise: Array, spread: Array) -> _Step:
    live, dimension = problem.channels.live, problem.channels.dimension
    whitened, nulls, log_determinant = whiten(problem.covariance, problem.channels, log_noise)
    values, vectors = whitened.eigenpairs(int(count.max()))
    vectors = vectors * (np.arange(vectors.shape[2]) < count[:, None, None])
    misfit, noise = (at(table, count) for table in misfits_of(values, dimension))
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
    moved = about_zero(log_noise + np.clip(step, -5, 5), live)
    fitted = np.maximum(live.shape[1] - unexplained, 1e-3) * (1 - 1 / np.maximum(dimension, 2))
    next_spread = np.clip(np.sqrt(energies(moved) / fitted), _LEAST_SPREAD, 30)
    worth = weight * (step * gradient).sum(axis=1)
    return _Step(fit, moved, next_spread, worth, worth + 2 * fitted * np.log(next_spread / spread) ** 2 <= _SETTLED)


def _fit_order(problem: Problem, count: Array, start: Array) -> NoiseFit:
    """Fit the channels' variances under `count` signals."""
    spread = np.maximum(np.sqrt(energies(start) / start.shape[1]), 0.2)
    step = _scoring_step(problem, count, start.copy(), spread)
    fit, moving = step.fit, np.arange(len(count))
    for _ in range(_MOST_STEPS):
        unsettled = ~step.is_settled
        if not unsettled.any():
            break
        moving = moving[unsettled]
        step = _scoring_step(problem.take(moving), count[moving], step.log_noise[unsettled], step.spread[unsettled])
        fit.put(moving, step.fit)
    return fit


def _starting_noise(problem: Problem) -> tuple[Array, Array]:
    """A bound on each channel's noise, and how many signals stand above it for sure (Guttman's bound).

    That is what the other channels leave unexplained, or with few snapshots the channel's whole variance.
    """
    channels, dimension = problem.channels, problem.channels.dimension
    variances = problem.covariance.variances()
    # A live channel may have varied only in the first rows, which a filter drops.
    largest = np.maximum(variances.max(axis=1, keepdims=True), 1e-300)
    log_noise = np.log(np.where(variances > 0, variances, largest)) * channels.live
    ratio = dimension / problem.n
    is_ample = ratio <= 0.5
    if is_ample.any():
        correlation, nulls, _ = whiten(problem.covariance, channels, log_noise)
        ridge = np.eye(correlation.channels) * (1e-12 + ~(channels.live & is_ample[:, None])[:, None])
        precision = np.einsum("fii->fi", np.linalg.inv(correlation.matrix() + nulls @ adjoint(nulls) + ridge)).real
        log_noise -= is_ample[:, None] * np.log(np.maximum(precision, 1))
    values = whiten(problem.covariance, channels, log_noise)[0].eigenvalues()
    sure = (values > (1.5 * (1 + np.sqrt(ratio)) ** 2 / (1 - ratio * is_ample))[:, None]).sum(axis=1)
    return about_zero(log_noise, channels.live), sure


def _freedom(dimension: Array, order: Array, beta: int) -> Array:
    """What is left to test in a covariance once it has `order` signals and a variance for each channel."""
    left = dimension - order
    return left + beta * left * (left - 1) // 2 - dimension


def _may_grow(problem: Problem, fit: NoiseFit, most: Array) -> Array:
    """Whether one more signal might pay, given that the variances have absorbed a part of it."""
    dimension = problem.channels.dimension
    misfits = misfits_of(fit.values, dimension)[0]
    gain = at(misfits, fit.order) - at(misfits, np.minimum(fit.order + 1, misfits.shape[1] - 1))
    unabsorbed = 1 - 2 * dimension * inverse(_freedom(dimension, fit.order, problem.beta) + dimension)
    return (fit.order < most) & (gain > unabsorbed * problem.prices(fit.order[:, None])[:, 0])


def _next_order(problem: Problem, fit: NoiseFit) -> Array:
    """One more signal; or any that are far above the noise; or, among many, all that these variances leave."""
    dimension = problem.channels.dimension
    edge = (1 + np.sqrt(dimension / problem.n)) ** 2
    noise = at(misfits_of(fit.values, dimension)[1], fit.order)
    obvious = (fit.values > (2 * edge * noise)[:, None]).sum(axis=1)
    left = equal_order(problem, fit.values) * (fit.order >= _MOST_ADDED_SINGLY)
    return np.maximum(np.maximum(obvious, left), fit.order + 1)


def _fit_unequal(problem: Problem, start: Array, sure: Array, most: Array) -> NoiseFit:
    """Add signals while they pay."""
    best = _fit_order(problem, np.minimum(sure, most), start)
    growing = np.flatnonzero(_may_grow(problem, best, most))
    while len(growing):
        part, current = problem.take(growing), best.take(growing)
        # With too few signals, some variance may have sunk towards zero, from where no gradient would bring it back.
        has_sunk = (current.log_noise - start[growing]).min(axis=1) < -_SUNK
        restart = np.where(
            (has_sunk & (part.n >= 2 * part.channels.dimension))[:, None], start[growing], current.log_noise
        )
        larger = _fit_order(part, np.minimum(_next_order(part, current), most[growing]), restart)
        pays = advantage(part, larger._replace(occam=current.occam), current) > 0
        best.put(growing[pays], larger.take(pays))
        growing = growing[pays & _may_grow(part, larger, most[growing])]
    return best


def _beats(problem: Problem, unequal: NoiseFit, equal: NoiseFit, most: Array) -> Array:
    """Where the model of unequal noise is to be preferred."""
    dimension = problem.channels.dimension
    # A signal's price does not grow with the snapshots, so neither may that of the variances.
    unequal = unequal._replace(occam=np.minimum(unequal.occam, 2 * dimension + 2))
    misfits = misfits_of(equal.values, dimension)[0]
    lost = at(misfits, unequal.order) - at(misfits, equal.order)
    evidence = advantage(problem, unequal, equal._replace(order=unequal.order, misfit=equal.misfit + lost))
    lead, freedom = advantage(problem, unequal, equal), _freedom(dimension, unequal.order, problem.beta)
    # One loud channel costs the equal model only one signal, which then wins about as often as not.
    is_explained = (evidence > 10 * dimension) & (freedom >= 3) & (unequal.order < np.minimum(most, equal.order))
    is_plausible = (freedom > 0) | (np.ptp(unequal.log_noise, axis=1) < _PLAUSIBLE_RANGE)
    wins = is_plausible & ((lead > _PRICE_OF_UNEQUAL) | (is_explained & (lead > -3 * dimension)))
    return wins & ((unequal.order != equal.order) | (evidence > _CLEAR_EVIDENCE))


def _looks_equal(problem: Problem, equal: NoiseFit) -> Array:
    """Whether Rao's test finds nothing against equal variances."""
    dimension = problem.channels.dimension
    statistic = _scoring_step(problem, equal.order, equal.log_noise, np.ones(len(dimension))).worth
    return statistic < dimension + 2 * np.sqrt(2 * dimension)


def fit_noise(problem: Problem) -> NoiseFit:
    """The better of the two models for each frame. Its `log_noise` is zero unless channels clearly differ."""
    best = fit_equal(problem, np.zeros(problem.channels.dead.shape))
    start, sure = _starting_noise(problem)
    doubtful = sure < best.order
    if len(others := np.flatnonzero(~doubtful)):
        doubtful[others] = ~_looks_equal(problem.take(others), best.take(others))
    frames = np.flatnonzero(doubtful)
    if not len(frames):
        return best
    problem, equal = problem.take(frames), best.take(frames)
    dimension = problem.channels.dimension
    # With more signals than Ledermann's bound, unequal variances would fit any covariance.
    identifiable = leading_run(_freedom(dimension[:, None], np.arange(1, equal.values.shape[1]), problem.beta) >= 0)
    most = np.minimum(np.minimum(problem.most_signals(), identifiable), np.maximum(equal.order + 3, dimension // 3))
    unequal = _fit_unequal(problem, start[frames], sure[frames], most)
    wins = _beats(problem, unequal, equal, most)
    best.put(frames[wins], unequal.take(wins))
    return best
