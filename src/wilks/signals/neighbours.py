"""Count signals above noise that is correlated between neighbouring channels.

Such noise has no flat floor, so its larger eigenvalues pass for weak signals. In the model here each channel has its
own level, and channels that are d apart have the correlation r^d. It is fitted in the directions that hold no signal.
"""

from typing import NamedTuple

import numpy as np

from wilks.numerics.types import Array
from wilks.signals.moments import Covariance, adjoint, squared
from wilks.signals.noise import (
    NoiseFit,
    Problem,
    about_zero,
    advantage,
    at,
    before_last_gap,
    equal_order,
    misfits_of,
    without_nulls,
)

_CHANNELS = (6, 256)  # Fewer cannot tell this noise from signals. Among more, gaps tell them apart at less cost.
_WIDEST = 4  # Channels for each snapshot. Beyond it, the matrices would take far more memory than the samples.
_CLEAR_GAP = 2.0
_OBVIOUS_GAP = 4.0
_MOST_STEPS = 14
_DAMPING = 0.01
_SETTLED = 2.0  # A step that is worth less deviance than this ends the fit.
# Weak sources side by side on a linear array look much like this noise, so it must win by a clear deviance: so much,
# and so much more for each real number in the directions of the signals that it explains away.
_MARGIN = (15.0, 0.3)


class _State(NamedTuple):
    """The noise model, and how many signals are set aside while it is fitted."""

    log_noise: Array
    correlation: Array
    set_aside: Array

    def take(self, frames: Array) -> "_State":
        return _State(*(field[frames] for field in self))


def _toeplitz(column: Array) -> Array:
    """Hermitian matrices from their first columns."""
    lags = np.subtract.outer(*[np.arange(column.shape[-1])] * 2)
    return np.concatenate([column, column[..., :0:-1].conj()], axis=-1)[..., lags]


def _fit_under(problem: Problem, state: _State, correlations: Array) -> tuple[NoiseFit, Array]:
    """The count in this noise; and the filters that give its eigenvalues, for channels divided by their levels."""
    channels, size = problem.channels, problem.covariance.channels
    gains, whitener = np.exp(-state.log_noise / 2) * channels.live, np.linalg.inv(np.linalg.cholesky(correlations))
    left_out = (np.eye(size) * ~channels.live[:, None])[..., ~channels.live.all(axis=0)]
    whitened, _, log_determinant = without_nulls(
        Covariance(whitener @ problem.covariance.scaled(gains).array @ adjoint(whitener)),
        whitener @ np.concatenate([left_out, channels.nulls * gains[..., None]], axis=2),
    )
    log_determinant += state.log_noise.sum(axis=1) + (size - 1) * np.log1p(-squared(state.correlation))
    values, vectors = whitened.eigenpairs(size)
    order = equal_order(problem, values)
    misfit = at(misfits_of(values, channels.dimension)[0], order) + log_determinant
    occam = 2.0 * (channels.dimension + problem.beta)
    return NoiseFit(order, state.log_noise, values, misfit, occam), adjoint(whitener) @ vectors


def _score(filters: Array, excess: Array, correlations: Array, slopes: Array) -> tuple[Array, Array]:
    """The score and Fisher's information of the log variances, and then of the correlation's real parameters.

    `filters` give the noise's directions, whose variances are `excess` above the model's. `slopes` are the derivatives
    of the `correlations`, with axes (frame, parameter, channel, channel).
    """
    precision, residual = filters @ adjoint(filters), (filters * excess[:, None]) @ adjoint(filters)
    kept, moved = precision @ correlations, precision[:, None] @ slopes
    levels = (kept * kept.swapaxes(1, 2) + precision * (correlations @ kept).conj()) / 2
    across = np.einsum("faij,fji->fai", moved, kept)
    information = np.block([[levels, across.swapaxes(1, 2)], [across, np.einsum("faij,fbji->fab", moved, moved)]])
    score = np.einsum("fij,fji->fi", residual, correlations), np.einsum("faij,fji->fa", slopes, residual)
    return np.concatenate(score, axis=1).real, information.real


def _scoring_step(problem: Problem, state: _State) -> tuple[NoiseFit, _State, Array]:
    """The fit, the state after Fisher's step from it, and whether there is nothing left to gain."""
    dimension, size = problem.channels.dimension, problem.covariance.channels
    lags, units = np.arange(size), np.array([1, 1j] if problem.beta == 2 else [1.0])
    powers = state.correlation[:, None] ** lags
    correlations = _toeplitz(powers)
    fit, filters = _fit_under(problem, state, correlations)
    most = np.minimum(fit.order, dimension // 2)
    count = np.minimum(state.set_aside, most)
    is_noise = (lags >= count[:, None]) & (lags < dimension[:, None])
    misfits, levels = misfits_of(fit.values, dimension)
    excess = fit.values / at(levels, count)[:, None] - 1
    slopes = _toeplitz((lags * np.roll(powers, 1, axis=1))[:, None] * units[:, None])
    score, information = _score(filters * is_noise[:, None], excess, correlations, slopes)
    step = np.linalg.solve(information + _DAMPING * np.eye(score.shape[1]), score[..., None])[..., 0]
    worth = problem.beta * problem.n / 2 * np.vecdot(step, score)
    log_noise = state.log_noise + np.log(np.clip(1 + step[:, :size], 1 / 3, 3))
    correlation = state.correlation + step[:, size:] @ units
    highest = (2 + np.abs(state.correlation)) / 3
    correlation *= highest / np.maximum(np.abs(correlation), highest)
    # One more signal is set aside once that is worth clearly more than the step.
    next_gain = problem.beta * problem.n * (at(misfits, count) - at(misfits, count + 1))
    grows = (worth < np.maximum(0.7 * next_gain, _SETTLED)) & (count < most)
    # A correlation too slight to pass for signals ends the fit, unless a strong signal may still hide a larger one.
    is_slight = (problem.beta * problem.n * squared(correlation) < 1 + 10 / dimension) & (at(excess, count) < 2)
    moved = _State(about_zero(log_noise, problem.channels.live), correlation * ~is_slight, count + grows)
    return fit, moved, is_slight | ((worth < _SETTLED) & ~grows)


def _fit(problem: Problem, start: _State) -> tuple[NoiseFit, Array]:
    """The fit, and the correlation between neighbours. That is zero where it proved too small to matter."""
    fit, state, is_settled = _scoring_step(problem, start)
    found, moving = np.zeros(len(fit.order)), np.arange(len(fit.order))
    for _ in range(_MOST_STEPS):
        found[moving] = np.abs(state.correlation)
        if not (going := ~is_settled).any():
            break
        moving = moving[going]
        better, state, is_settled = _scoring_step(problem.take(moving), state.take(going))
        fit.put(moving, better)
    return fit, found


def _start(problem: Problem, fit: NoiseFit) -> _State:
    """The fit's noise, and the signals that stand clear of it.

    If it has very many signals they have taken some of the noise, and only the channels' whole variances are sound.
    """
    channels, variances = problem.channels, problem.covariance.variances()
    has_many = fit.order * np.where(fit.log_noise.any(axis=1), 3, 2) >= channels.dimension
    whole = about_zero(np.log(np.where(variances > 0, variances, 1)), channels.live)
    obvious = before_last_gap(channels.correlation_values, _OBVIOUS_GAP, channels.dimension // 3)
    return _State(
        np.where(has_many[:, None], whole, fit.log_noise),
        np.zeros(len(obvious), problem.covariance.array.dtype),
        np.where(has_many, obvious, before_last_gap(fit.values, _CLEAR_GAP, fit.order)),
    )


def explain_away(problem: Problem, fit: NoiseFit) -> Array:
    """Replace the fit of frames in which such noise explains weak signals away. Gives their correlations, else zero."""
    dimension, correlation = problem.channels.dimension, np.zeros(len(fit.order))
    _, rows, size = problem.covariance.array.shape
    if not _CHANNELS[0] <= size <= min(_CHANNELS[1], _WIDEST * rows):
        return correlation
    start = _start(problem, fit)
    has_weak = (fit.order > np.maximum(start.set_aside, 1)) & ~problem.channels.noiseless
    if not len(frames := np.flatnonzero(has_weak & (dimension >= _CHANNELS[0]))):
        return correlation
    problem, rival, dimension = problem.take(frames), fit.take(frames), dimension[frames]
    own, found = _fit(problem._replace(covariance=Covariance(problem.covariance.matrix())), start.take(frames))
    fewer = rival.order - own.order
    lead = advantage(problem, own, rival._replace(occam=np.minimum(rival.occam, 2 * dimension + 2)))
    wins = (found > 0) & (fewer > 0) & (lead > _MARGIN[0] + _MARGIN[1] * problem.beta * dimension * fewer)
    is_uneven = problem.beta * problem.n * (own.log_noise**2).sum(axis=1) > 8 * dimension + 16
    own = own._replace(log_noise=own.log_noise * is_uneven[:, None], values=own.values[:, : rival.values.shape[1]])
    fit.put(frames[wins], own.take(wins))
    correlation[frames[wins]] = found[wins]
    return correlation
