"""The default rule: find what is wrong with the noise, mend it, then test the eigenvalues."""

from typing import NamedTuple

import numpy as np

from wilks.data.recordings.frames import Frames
from wilks.numerics.types import Array
from wilks.signals.channels import Channels, inspect, numerical_rank
from wilks.signals.coherent import Averaging
from wilks.signals.conditioning import Conditioner, NoiseView, lag_one_correlation, learn, whitening_taps
from wilks.signals.criteria import Spectra
from wilks.signals.dominant import above_chance, dominant_count, stands_clear
from wilks.signals.moments import Covariance, Moments, energies, inverse, moments_of, outer_sum, squared
from wilks.signals.noise import NoiseFit, Problem, fit_equal, fit_noise, whiten
from wilks.signals.rules import FEWEST_FOR_ONATSKI, onatski

_FEWEST_TO_CONDITION = 16
_MOST_OVERSAMPLING = 8


class Verdict(NamedTuple):
    """The counts, and what was found on the way to them: one entry a frame."""

    order: Array
    dominant: Array
    log_noise: Array  # Zeros where the channels' noise is equal.
    dimension: Array
    dead: Array
    copied: Array
    referenced: Array
    n_nulls: Array
    noiseless: Array
    coloured: Array
    filtered: Array
    weighted: Array
    effective_share: Array
    no_floor: Array


def _view(covariance: Covariance, channels: Channels, log_noise: Array, count: Array) -> NoiseView:
    whitened, nulls, _ = whiten(covariance, channels, log_noise)
    values, vectors = whitened.eigenpairs(int(count.max()))
    signals = vectors * (np.arange(vectors.shape[2]) < count[:, None, None])
    gains = np.exp(-log_noise / 2) * channels.live * inverse(np.sqrt(values.sum(axis=1)))[:, None]
    return NoiseView(gains, np.concatenate([nulls, signals], axis=2))


def _covariance_of(rows: Array) -> Covariance:
    rows = rows.reshape(len(rows), -1, rows.shape[-1])
    return Covariance(rows, is_root=True) if rows.shape[1] < rows.shape[2] else Covariance(outer_sum(rows))


def _first_guess(rows: Array, moments: Moments, problem: Problem) -> tuple[NoiseView, Array]:
    """A generous guess at the signals, from rows of unit length so that no outlier passes for one; and a filter."""
    channels, length = problem.channels, rows.shape[1] * rows.shape[2]
    scale = np.where(channels.live, moments.covariance.variances(), 1)
    unit_rows = rows * np.sqrt(inverse(np.matvec(squared(rows), (channels.live / scale)[:, None])))[..., None]
    signs = _covariance_of(unit_rows)
    scale = np.where(channels.live & (signs.variances() > 0), signs.variances(), scale)
    log_noise = np.log(scale) * channels.live
    guess = problem._replace(covariance=signs, n=np.minimum(problem.n, length))
    left = np.maximum(np.minimum(channels.dimension // 2, 600 // length), 2)
    count = np.clip(np.minimum(channels.dimension - left, length // 6), 0, fit_equal(guess, log_noise).order)
    view = _view(signs, channels, log_noise, count)
    taps = whitening_taps(view.split(rows)[0], view.dimension, moments.centred)
    if taps.shape[1] == 1 or not count.any():
        return view, taps
    # Coloured noise passes for signals, whose removal then hides the colour. So each half finds the other's signals.
    halves = [np.s_[:, :, : rows.shape[2] // 2], np.s_[:, :, rows.shape[2] // 2 :]]
    views = (_view(_covariance_of(unit_rows[half]), channels, log_noise, count) for half in halves[::-1])
    noise = np.concatenate([other.split(rows[half])[0] for other, half in zip(views, halves, strict=True)], axis=2)
    return view, whitening_taps(noise, view.dimension, moments.centred)


class _Attempt(NamedTuple):
    problem: Problem
    fit: NoiseFit
    conditioner: Conditioner | None


def _mend(frames: Frames, moments: Moments, problem: Problem, rows: Array) -> _Attempt:
    """Learn from a guess at the noise, count, and learn again from the noise that the count leaves."""
    is_partial = rows.shape[1] > 1

    def attempt(view: NoiseView, taps: Array, glitches: Array) -> _Attempt:
        conditioner = learn(rows, moments.mean, view, taps, glitches)
        mended = problem
        if (conditioner.is_coloured | conditioner.is_weighted).any():
            n = conditioner.snapshots(frames.shape[1], problem.channels.dimension - view.dimension) - moments.centred
            covariance = _normalised(moments_of(frames, moments.centred, conditioner.prepare).covariance)
            mended = problem._replace(covariance=covariance, n=np.maximum(n, 2))
        return _Attempt(mended, fit_noise(mended), conditioner)

    def again(view: NoiseView, glitches: Array) -> _Attempt:
        return attempt(view, whitening_taps(view.split(rows)[0], view.dimension, moments.centred), glitches)

    never = np.zeros(len(rows), bool)
    first = attempt(*_first_guess(rows, moments, problem), never)
    if first.problem is not problem:
        count = np.minimum(first.fit.order, np.maximum(problem.channels.dimension - 2, 0))
        return again(_view(first.problem.covariance, problem.channels, first.fit.log_noise, count), never | is_partial)
    if not is_partial:
        return first
    # A glitch outside the sample would pass for a signal that the sample lacks.
    seen = _seen_in_sample(rows.reshape(len(rows), -1, rows.shape[-1]), first)
    if (seen == first.fit.order).all():
        return first
    return again(_view(_covariance_of(rows), problem.channels, first.fit.log_noise, seen), seen < first.fit.order)


def _is_slow(rows: Array, covariance: Covariance, rank: Array) -> Array:
    """Whether the weaker directions of a recording change slowly, so that oversampling may be what limits its rank."""
    values, vectors = covariance.eigenpairs(int(rank.max()))
    orders = np.arange(vectors.shape[2])
    weaker = (orders < rank[:, None]) & (2 * orders >= rank[:, None] - 1)
    scaling = vectors.conj() * np.sqrt(inverse(values[:, orders] * weaker))[:, None]
    return lag_one_correlation(rows @ scaling[:, None]) > 0.3


def _seen_in_sample(rows: Array, found: _Attempt) -> Array:
    """How many of the signals have, in the sample, at least half of the excess power that they have overall."""
    fit, problem = found.fit, found.problem
    whitened = whiten(problem.covariance, problem.channels, fit.log_noise)[0]
    values, vectors = whitened.eigenpairs(int(fit.order.max()) + 1)
    scaled = rows * (np.exp(-fit.log_noise / 2) * problem.channels.live)[:, None]
    power = squared(scaled @ vectors.conj()).sum(axis=1)
    is_signal = np.arange(power.shape[1]) < fit.order[:, None]
    rest = energies(scaled).sum(axis=1) - (power * is_signal).sum(axis=1)
    overall = values[:, : power.shape[1]]
    overall_rest = values.sum(axis=1) - (overall * is_signal).sum(axis=1)
    left = np.maximum(problem.channels.dimension - fit.order, 1)[:, None]
    excess, overall_excess = (
        power * left * inverse(rest)[:, None] - 1,
        overall * left * inverse(overall_rest)[:, None] - 1,
    )
    return (is_signal & (excess > overall_excess / 2)).sum(axis=1)


def _normalised(covariance: Covariance) -> Covariance:
    total = covariance.variances().sum(axis=1, keepdims=True)
    return covariance.scaled(np.sqrt(inverse(total)))


def _without_floor(order: Array, values: Array, dimension: Array, n: Array, beta: int) -> tuple[Array, Array]:
    """Where many signals trail off with no gap, the noise model is wrong: Onatski's rule asks less of it."""
    rank = np.minimum(dimension, n.astype(int))
    many = (order >= np.maximum(4, np.minimum(dimension / 4, np.maximum(n / 3, 10)))) & (rank >= 2 * FEWEST_FOR_ONATSKI)
    no_floor = many & ~stands_clear(np.minimum(order, values.shape[1] - 1), values, dimension, n)
    count = order.copy()
    for size in np.unique(rank[no_floor]):
        frames = no_floor & (rank == size)
        count[frames] = onatski(Spectra(values[frames, :size], size, size, beta))
    return count, no_floor


def count_robustly(
    moments: Moments, values: Array, frames: Frames | None, averaging: Averaging, alpha: float
) -> Verdict:
    """Count each frame's signals. Without `frames` there is only a covariance, so time cannot be looked at."""
    size = len(values)
    rows = frames.sample() - moments.mean[:, None, None] if frames and moments.n >= _FEWEST_TO_CONDITION else None
    sure_rows, rank = np.full(size, 0.6 * moments.n), numerical_rank(values)
    doubtful = (rank < np.minimum(sure_rows, moments.covariance.channels)) & (_MOST_OVERSAMPLING * rank >= moments.n)
    if rows is not None and doubtful.any():
        sure_rows[doubtful & _is_slow(rows, moments.covariance, rank)] = moments.n / _MOST_OVERSAMPLING
    channels = inspect(moments.covariance, values, moments.n, sure_rows)
    # Each of the two noise models may raise a false alarm.
    problem = Problem(
        _normalised(moments.covariance), channels, np.full(size, float(moments.n)), moments.beta, alpha / 2
    )
    if frames and rows is not None:
        problem, fit, conditioner = _mend(frames, moments, problem, rows)
    else:
        fit, conditioner = fit_noise(problem), None
    share = conditioner.share if conditioner else np.ones(size)
    if averaging.is_used:
        covariance, n = (
            averaging.of(moments._replace(covariance=problem.covariance)),
            problem.n * averaging.gain(moments),
        )
        values = covariance.eigenvalues()
        channels = inspect(covariance, values, moments.n, sure_rows)
        problem = Problem(covariance, channels, n, averaging.beta(moments), problem.alpha)
        fit = fit_noise(problem)
    count, no_floor = _without_floor(fit.order, fit.values, channels.dimension, problem.n, problem.beta)
    chance = above_chance(channels.correlation_values, (~channels.dead).sum(axis=1), problem.n, problem.beta)
    dominant = dominant_count(fit.order, fit.values, values, chance, channels.dimension, problem.n)
    noiseless = channels.noiseless_rank > 0
    count = np.where(noiseless, channels.noiseless_rank, np.where(no_floor, np.maximum(count, dominant), count))
    noisy = ~noiseless
    return Verdict(
        count,
        np.where(noiseless, count, dominant),
        fit.log_noise * noisy[:, None],
        channels.dimension,
        channels.dead,
        channels.copied,
        channels.referenced,
        channels.n_nulls,
        noiseless,
        noisy & (conditioner.is_coloured if conditioner else False),
        noisy & (conditioner.is_filtered if conditioner else False),
        noisy & (conditioner.is_weighted if conditioner else False),
        share,
        no_floor & noisy,
    )


def judge_values(
    order: Array, values: Array, rank: Array, sides: Array, noiseless: Array, n: float, beta: int
) -> Verdict:
    """The verdict when there are only eigenvalues, of which a test under white noise found `order` to be signals."""
    size = len(values)
    never, each_n = np.zeros(size, bool), np.full(size, float(n))
    unknown = np.zeros(values.shape, bool)
    count, no_floor = _without_floor(order, values, sides, each_n, beta)
    relative = values * (sides * inverse(values.sum(axis=1)))[:, None]
    chance = above_chance(relative, sides, each_n, beta)
    dominant = dominant_count(order, values, values, chance, sides, each_n)
    count = np.where(noiseless, rank, np.where(no_floor, np.maximum(count, dominant), count))
    nulls = np.where(noiseless, 0, values.shape[1] - sides)
    return Verdict(
        count,
        np.where(noiseless, count, dominant),
        np.zeros(values.shape),
        sides,
        unknown,
        unknown,
        never,
        nulls,
        noiseless,
        never,
        never,
        never,
        np.ones(size),
        no_floor & ~noiseless,
    )
