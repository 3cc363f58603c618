"""The default rule: find what is wrong with the noise, mend it, then test the eigenvalues."""

from typing import NamedTuple

import numpy as np

from wilks.data.recordings.frames import Frames
from wilks.numerics.types import Array
from wilks.signals.channels import Channels, inspect
from wilks.signals.coherent import Averaging
from wilks.signals.conditioning import Conditioner, NoiseView, lag_one_correlation, learn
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


def _first_view(sample: Array, moments: Moments, problem: Problem) -> NoiseView:
    """A generous guess at the signals, from rows of unit length so that no outlier passes for one."""
    rows = sample.reshape(len(sample), -1, sample.shape[-1]) - moments.mean[:, None]
    live = problem.channels.live
    scale = np.where(live, moments.covariance.variances(), 1)
    rows *= np.sqrt(inverse(np.matvec(squared(rows), live / scale)))[..., None]
    is_root = rows.shape[1] < rows.shape[2]
    signs = Covariance(rows if is_root else outer_sum(rows), is_root)
    scale = np.where(live & (signs.variances() > 0), signs.variances(), scale)
    # Channels are evened out only where they differ grossly: it would magnify a strong source's uneven loadings.
    log_noise = np.log(scale) * live
    guess = problem._replace(covariance=signs.scaled(scale**-0.5), n=np.minimum(problem.n, rows.shape[1]))
    gains = scale**-0.5
    guess = guess._replace(channels=problem.channels._replace(nulls=problem.channels.nulls / gains[..., None]))
    most = np.minimum(problem.channels.dimension // 2, rows.shape[1] // 8)
    return _view(signs, problem.channels, log_noise, np.minimum(fit_equal(guess).order, most))


class _Attempt(NamedTuple):
    problem: Problem
    fit: NoiseFit
    conditioner: Conditioner | None
    share: Array

    @property
    def is_changed(self) -> bool:
        return self.conditioner is not None and bool(
            (self.conditioner.is_filtered | self.conditioner.is_weighted).any()
        )


def _mend(frames: Frames, moments: Moments, problem: Problem, sample: Array) -> _Attempt:
    """Learn from a guess at the noise, count, and learn again from the noise that the count leaves."""
    is_partial = sample.shape[1] > 1

    def attempt(source: Frames, view: NoiseView, clip: Array) -> _Attempt:
        conditioner, share = learn(sample, moments.mean, view, moments.centred, clip)
        mended = problem
        if (conditioner.is_filtered | conditioner.is_weighted).any():
            rows = (source.shape[1] - conditioner.taps.shape[1] + 1) * share - moments.centred
            covariance = _normalised(moments_of(source, moments.centred, conditioner.prepare).covariance)
            mended = problem._replace(covariance=covariance, n=np.maximum(rows, 2))
        return _Attempt(mended, fit_noise(mended), conditioner, share)

    def view_after(found: _Attempt) -> NoiseView:
        count = np.minimum(found.fit.order, np.maximum(problem.channels.dimension - 2, 0))
        return _view(found.problem.covariance, problem.channels, found.fit.log_noise, count)

    never = np.zeros(len(sample), bool)
    first = attempt(frames, _first_view(sample, moments, problem), never)
    if first.is_changed:
        return attempt(frames, view_after(first), never | is_partial)
    if not is_partial:
        return first
    # A glitch outside the sample would pass for a signal that the sample lacks.
    rows = sample.reshape(len(sample), -1, sample.shape[-1]) - moments.mean[:, None]
    seen = _seen_in_sample(rows, first)
    return (
        first
        if (seen == first.fit.order).all()
        else attempt(
            frames,
            _view(Covariance(outer_sum(rows)), problem.channels, first.fit.log_noise, seen),
            seen < first.fit.order,
        )
    )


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
    many = (order >= np.maximum(4, rank / 4)) & (rank >= 2 * FEWEST_FOR_ONATSKI)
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
    sample = frames.sample() if frames and moments.n >= _FEWEST_TO_CONDITION else None
    is_slow = sample is not None and lag_one_correlation(sample - moments.mean[:, None, None]) > 0.5
    sure_rows = np.where(is_slow, moments.n / _MOST_OVERSAMPLING, 0.6 * moments.n)
    channels = inspect(moments.covariance, values, moments.n, sure_rows)
    # Each of the two noise models may raise a false alarm.
    problem = Problem(
        _normalised(moments.covariance), channels, np.full(size, float(moments.n)), moments.beta, alpha / 2
    )
    if frames and sample is not None:
        problem, fit, conditioner, share = _mend(frames, moments, problem, sample)
    else:
        fit, conditioner, share = fit_noise(problem), None, np.ones(size)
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
        np.ones(size),
        no_floor & ~noiseless,
    )
