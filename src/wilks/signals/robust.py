"""The default rule: find what is wrong with the channels and the noise, mend it, then test the eigenvalues."""

from typing import NamedTuple

import numpy as np

from wilks.data.recordings.frames import Frames
from wilks.numerics.types import Array
from wilks.signals.channels import Channels, inspect, is_all_signal, numerical_rank
from wilks.signals.coherent import Averaging
from wilks.signals.conditioning import lag_one_correlation
from wilks.signals.dominant import Floor, above_chance, dominant_count, ends_in_a_gap
from wilks.signals.mending import Mended, as_it_is, mend
from wilks.signals.moments import Moments, inverse
from wilks.signals.neighbours import explain_away
from wilks.signals.noise import Problem
from wilks.signals.unequal import fit_noise

_FEWEST_TO_CONDITION = 16
_MOST_OVERSAMPLING = 8
_FEWEST_OVERSAMPLED = 8
_SLOW = 0.3


class Verdict(NamedTuple):
    """The counts, and what was found on the way to them: one entry a frame. `log_noise` is zero where it is equal."""

    order: Array
    dominant: Array
    no_floor: Array
    noiseless: Array
    log_noise: Array
    dead: Array
    copied: Array
    referenced: Array
    n_nulls: Array
    coloured: Array
    filtered: Array
    weighted: Array
    effective_share: Array
    neighbours: Array  # The correlation of the noise in neighbouring channels, where that changed the count.


def _counts(
    floor: Floor, values: Array, correlations: Array, channels: Array, noiseless: Array, rank: Array
) -> tuple[Array, Array, Array]:
    """The count, the dominant signals, and whether there is no floor. `correlations` are eigenvalues too."""
    count, no_floor = floor.by_gaps(values)
    dominant = dominant_count(floor, values, above_chance(correlations, channels, floor.n, floor.beta))
    # Correlated noise also stands above chance, but no gap follows it.
    dominant = np.where(no_floor & ~ends_in_a_gap(correlations, dominant), np.minimum(dominant, count), dominant)
    return (
        np.where(noiseless, rank, np.maximum(count, dominant)),
        np.where(noiseless, rank, dominant),
        no_floor & ~noiseless,
    )


def _sure_rows(rows: Array | None, moments: Moments, values: Array) -> Array:
    """The rank that the snapshots would surely reach. It is low if all directions change slowly."""
    sure, rank = np.full(len(values), 0.6 * moments.n), numerical_rank(values)
    doubtful = rank < np.minimum(sure, moments.covariance.channels)
    doubtful &= rank >= max(moments.n / _MOST_OVERSAMPLING, _FEWEST_OVERSAMPLED)
    if rows is not None and doubtful.any():
        values, vectors = moments.covariance.eigenpairs(int(rank.max()))
        orders = np.arange(vectors.shape[2])
        weaker = (orders < rank[:, None]) & (2 * orders >= rank[:, None] - 1)
        scaling = vectors.conj() * np.sqrt(inverse(values[:, orders] * weaker))[:, None]
        sure[doubtful & (lag_one_correlation(rows @ scaling[:, None]) > _SLOW)] = moments.n / _MOST_OVERSAMPLING
    return sure


def _verdict(channels: Channels, mended: Mended, neighbours: Array, beta: int, values: Array) -> Verdict:
    """`values` are the eigenvalues of the recording before it was mended."""
    fit = mended.fit
    floor = Floor(fit.order, fit.values, channels.dimension, mended.n, beta, fit.log_noise.any(axis=1))
    noiseless = channels.noiseless | is_all_signal(fit.order, channels.dimension, channels.unexplained)
    noisy = ~noiseless
    return Verdict(
        *_counts(floor, values, channels.correlation_values, (~channels.dead).sum(axis=1), noiseless, channels.rank),
        noiseless=noiseless,
        log_noise=fit.log_noise * noisy[:, None],
        dead=channels.dead,
        copied=channels.copied & noisy[:, None],
        referenced=channels.referenced & noisy,
        n_nulls=channels.n_nulls * noisy,
        coloured=mended.coloured & noisy,
        filtered=mended.filtered & noisy,
        weighted=mended.weighted & noisy,
        effective_share=mended.share,
        neighbours=neighbours * noisy,
    )


def count_robustly(
    moments: Moments, values: Array, frames: Frames | None, averaging: Averaging, alpha: float
) -> Verdict:
    """Count each frame's signals. Without `frames` there is only a covariance, so time cannot be looked at."""
    rows = frames.sample() - moments.mean[:, None, None] if frames and moments.n >= _FEWEST_TO_CONDITION else None
    sure_rows = _sure_rows(rows, moments, values)
    channels = inspect(moments.covariance, values, moments.n, sure_rows)
    n = np.full(len(values), moments.n * (frames.independent_share if frames else 1.0))
    # Each of the two noise models may raise a false alarm.
    problem = Problem(moments.covariance, channels, n, moments.beta, alpha / 2)
    mended = mend(frames, rows, moments, problem) if frames and rows is not None else as_it_is(problem)
    if averaging.is_used:
        covariance = averaging.of(moments._replace(covariance=mended.covariance))
        values, n = covariance.eigenvalues(), mended.n * averaging.gain(moments)
        channels = inspect(covariance, values, moments.n, sure_rows)
        problem = Problem(covariance, channels, n, averaging.beta(moments), problem.alpha)
        mended = mended._replace(n=n, fit=fit_noise(problem))
        neighbours = np.zeros(len(n))
    else:
        neighbours = explain_away(problem._replace(covariance=mended.covariance, n=mended.n), mended.fit)
    return _verdict(channels, mended, neighbours, problem.beta, values)


def judge_values(order: Array, values: Array, dimension: Array, noiseless: Array, n: float, beta: int) -> Verdict:
    """The verdict when there are only eigenvalues, of which a test under white noise found `order` to be signals."""
    floor = Floor(order * ~noiseless, values, dimension, np.full(len(values), float(n)), beta)
    relative = values * (dimension * inverse(values.sum(axis=1)))[:, None]
    never, unknown = np.zeros(len(values), bool), np.zeros(values.shape, bool)
    return Verdict(
        *_counts(floor, values, relative, dimension, noiseless, order),
        noiseless=noiseless,
        log_noise=np.zeros(values.shape),
        dead=unknown,
        copied=unknown,
        referenced=never,
        n_nulls=(values.shape[1] - dimension) * ~noiseless,
        coloured=never,
        filtered=never,
        weighted=never,
        effective_share=np.ones(len(values)),
        neighbours=np.zeros(len(values)),
    )
