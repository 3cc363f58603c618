"""Count in noise that may be coloured in time or heavy-tailed: look at it, mend it if need be, and count again."""

from typing import NamedTuple

import numpy as np

from wilks.data.recordings.frames import Frames
from wilks.numerics.types import Array
from wilks.signals.channels import Channels
from wilks.signals.conditioning import (
    Conditioner,
    NoiseView,
    filtered,
    is_heavy,
    learn,
    leverage_of,
    typical_of,
    unfitted,
    whitening_taps,
)
from wilks.signals.moments import Covariance, Moments, covariance_of, energies, inverse, moments_of, squared
from wilks.signals.noise import NoiseFit, Problem, before_last_gap, fit_equal, whiten
from wilks.signals.unequal import fit_noise

_ROWS_FOR_A_SIGNAL = 5
_OUTLYING = 10.0  # Times the typical energy of a row.
_WIDE_GAP = 4.0
_SAMPLES_FOR_A_FILTER = 600


class Mended(NamedTuple):
    """Each frame's fit, its effective number of snapshots, and what was done to it."""

    covariance: Covariance
    n: Array
    fit: NoiseFit
    coloured: Array
    filtered: Array
    weighted: Array
    share: Array


def as_it_is(problem: Problem) -> Mended:
    """The count with nothing mended."""
    flags = np.zeros((3, len(problem.n)), bool)
    return Mended(
        problem.covariance, problem.n.copy(), fit_noise(problem), flags[0], flags[1], flags[2], np.ones(len(problem.n))
    )


def _view(covariance: Covariance, channels: Channels, log_noise: Array, count: Array) -> NoiseView:
    whitened, nulls, _ = whiten(covariance, channels, log_noise)
    values, vectors = whitened.eigenpairs(int(count.max()))
    signals = vectors * (np.arange(vectors.shape[2]) < count[:, None, None])
    gains = np.exp(-log_noise / 2) * channels.live * inverse(np.sqrt(values.sum(axis=1)))[:, None]
    return NoiseView(gains, np.concatenate([nulls, signals], axis=2))


def _covariance_of(rows: Array) -> Covariance:
    return covariance_of(rows.reshape(len(rows), -1, rows.shape[-1]))[1]


class _Look(NamedTuple):
    """What the plain count leaves as noise."""

    view: NoiseView
    is_white: Array
    is_light: Array  # Its tails are light, and no signal is a glitch. A source that comes in bursts is fine.


def _look(rows: Array, problem: Problem, fit: NoiseFit, centred: bool, overlap: float) -> _Look:
    length = rows.shape[1] * rows.shape[2]
    count = np.minimum(fit.order, length // _ROWS_FOR_A_SIGNAL)
    view = _view(problem.covariance, problem.channels, fit.log_noise, count)
    noise, scores = view.split(rows)
    taps = whitening_taps(noise, view.dimension, centred, overlap)
    power = squared(scores[..., problem.channels.nulls.shape[2] :])
    total = power.sum(axis=1)
    is_spread = total**2 >= min(_ROWS_FOR_A_SIGNAL, length / 8) * (power**2).sum(axis=1)
    # A glitch that lies outside the sample passes for a signal that the sample lacks.
    in_sample = total * (view.dimension * inverse(energies(noise).sum(axis=(1, 2))))[:, None]
    orders = np.arange(fit.values.shape[1])
    floor = (fit.values * (orders >= count[:, None])).sum(axis=1) / view.dimension
    overall = (fit.values * inverse(floor)[:, None])[:, : total.shape[1]]
    is_signal = (is_spread & (3 * in_sample > overall)) | (orders[: total.shape[1]] >= count[:, None])
    if taps.shape[1] > 1:
        noise, scores = view.split(filtered(rows, taps))
    energy = unfitted(energies(noise).reshape(len(rows), -1), scores, leverage_of(scores))
    is_light = is_signal.all(axis=1) & ~is_heavy(energy, problem.beta * view.dimension)
    return _Look(view, np.count_nonzero(taps, axis=1) == 1, is_light & (count == fit.order))


def _without_outliers(rows: Array, live: Array, centred: bool) -> tuple[Array, Array]:
    """Each channel's mean and variance over the rows that are not outliers."""
    rows = rows.reshape(len(rows), -1, rows.shape[-1])
    power = squared(rows)
    mean, variance = np.zeros_like(rows[:, 0]), power.mean(axis=1)
    for _ in range(2):
        energy = np.matvec(power, live * inverse(variance))
        weights = 1 / np.maximum(energy / (_OUTLYING * typical_of(energy))[:, None], 1) ** 3
        weights /= weights.sum(axis=1, keepdims=True)
        mean = centred * (weights[:, None] @ rows)[:, 0]
        power = squared(rows - mean[:, None])
        variance = (weights[:, None] @ power)[:, 0]
    return mean, variance


def _first_guess(rows: Array, variance: Array, problem: Problem, centred: bool) -> tuple[NoiseView, Array]:
    """A generous guess at the signals, from rows of unit length so that no outlier passes for one; and a filter."""
    channels, length = problem.channels, rows.shape[1] * rows.shape[2]
    unit_rows = (
        rows * np.sqrt(inverse(np.matvec(squared(rows), (channels.live * inverse(variance))[:, None])))[..., None]
    )
    signs = _covariance_of(unit_rows)
    log_noise = np.log(np.where(channels.live & (signs.variances() > 0), signs.variances(), 1))
    guess = fit_equal(problem._replace(covariance=signs, n=np.minimum(problem.n, length)), log_noise)
    most = np.minimum(guess.order, length // _ROWS_FOR_A_SIGNAL)
    left = np.maximum(np.minimum(channels.dimension // 2, _SAMPLES_FOR_A_FILTER // length), 1)
    count = np.maximum(np.minimum(channels.dimension - left, most), before_last_gap(guess.values, _WIDE_GAP, most))
    view = _view(signs, channels, log_noise, count)
    taps = whitening_taps(view.split(rows)[0], view.dimension, centred)
    if taps.shape[1] == 1 or not count.any():
        return view, taps
    # Coloured noise passes for signals, whose removal then hides the colour. So each half finds the other's signals.
    halves = [np.s_[:, :, : rows.shape[2] // 2], np.s_[:, :, rows.shape[2] // 2 :]]
    views = (_view(_covariance_of(unit_rows[half]), channels, log_noise, count) for half in halves[::-1])
    noise = np.concatenate([other.split(rows[half])[0] for other, half in zip(views, halves, strict=True)], axis=2)
    return view, whitening_taps(noise, view.dimension, centred)


def _either(chosen: Array, first: NoiseView, second: NoiseView) -> NoiseView:
    width = max(first.removed.shape[2], second.removed.shape[2])
    removed = [np.pad(view.removed, ((0, 0), (0, 0), (0, width - view.removed.shape[2]))) for view in (first, second)]
    return NoiseView(np.where(chosen[:, None], first.gains, second.gains), np.where(chosen[:, None, None], *removed))


def _count_in(covariance: Covariance, rows: int, problem: Problem, conditioner: Conditioner, centred: bool) -> Mended:
    """Count in the covariance of so many conditioned rows."""
    signals = problem.channels.dimension - conditioner.view.dimension
    n = np.maximum(conditioner.snapshots(rows, signals) - centred, 2)
    problem = problem._replace(covariance=covariance, n=n)
    done = conditioner.is_coloured, conditioner.is_filtered, conditioner.is_weighted
    return Mended(problem.covariance, n, fit_noise(problem), *done, conditioner.share)


def _condition(frames: Frames, rows: Array, mean: Array, problem: Problem, look: _Look, centred: bool) -> Mended:
    """Learn from a guess at the noise, count in the sample, and learn again from the noise that the count leaves."""
    shift, variance = _without_outliers(rows, problem.channels.live, centred)
    rows, mean = rows - shift[:, None, None], mean + shift
    view, taps = _first_guess(rows, variance, problem, centred)
    conditioner = learn(rows, mean, _either(look.is_light, look.view, view), taps, ~look.is_light)
    # Weights keep a trace of the guess that they came from, which a long recording would show.
    for _ in range(2 if rows.shape[1] > 1 and conditioner.weighting else 1):
        prepared, weights = conditioner.apply(rows)
        covariance = covariance_of(prepared, weights, centred)[1]
        found = _count_in(covariance, prepared.shape[1], problem, conditioner, centred)
        view = _view(found.covariance, problem.channels, found.fit.log_noise, found.fit.order)
        taps = whitening_taps(view.split(rows)[0], view.dimension, centred)
        conditioner = learn(rows, mean, view, taps, ~look.is_light)
    covariance = moments_of(frames, centred, conditioner.prepare).covariance
    return _count_in(covariance, frames.shape[1] - conditioner.taps.shape[1] + 1, problem, conditioner, centred)


def mend(frames: Frames, rows: Array, moments: Moments, problem: Problem) -> Mended:
    """Count in each frame, of which `rows` is a sample less its mean. Only faulty frames are read again."""
    plain = as_it_is(problem)
    look = _look(rows, problem, plain.fit, moments.centred, frames.overlap)
    faulty = np.flatnonzero(~(look.is_white & look.is_light) & ~problem.channels.noiseless)
    if not len(faulty):
        return plain
    look = _Look(NoiseView(*(part[faulty] for part in look.view)), look.is_white[faulty], look.is_light[faulty])
    better = _condition(
        frames.take(faulty), rows[faulty], moments.mean[faulty], problem.take(faulty), look, moments.centred
    )
    if len(faulty) == len(rows):
        return better
    return _replaced(plain, faulty, better)


def _replaced(plain: Mended, frames: Array, better: Mended) -> Mended:
    """A filter drops some rows, so that in a short frame there may be fewer eigenvalues; the others are zero."""
    missing = plain.fit.values.shape[1] - better.fit.values.shape[1]
    plain.fit.put(frames, better.fit._replace(values=np.pad(better.fit.values, ((0, 0), (0, missing)))))
    for name in ("n", "coloured", "filtered", "weighted", "share"):
        getattr(plain, name)[frames] = getattr(better, name)
    array = plain.covariance.array.copy()
    part = better.covariance.array if plain.covariance.is_root else better.covariance.matrix()
    array[frames] = np.pad(part, ((0, 0), (0, array.shape[1] - part.shape[1]), (0, 0)))
    return plain._replace(covariance=plain.covariance._replace(array=array))
