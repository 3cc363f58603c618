"""Published rules that need only eigenvalues. Each takes `Spectra`, and gives one count a frame."""

from functools import cache, lru_cache

import numpy as np

from wilks.errors import InputError
from wilks.numerics.design import slices
from wilks.numerics.types import Array
from wilks.signals.criteria import Spectra, nonsphericity, tail_sums
from wilks.signals.largest import critical_share, wishart_roots
from wilks.signals.moments import Covariance

FEWEST_FOR_ONATSKI = 4
_TIE = 1e-12
_ENTRIES_AT_ONCE = 1 << 20


def leading_run(passed: Array) -> Array:
    """How many entries of each row are true before the first that is false."""
    return np.logical_and.accumulate(passed, axis=1).sum(axis=1)


def sphericity(spectra: Spectra, alpha: float) -> Array:
    """Bartlett's test that the remaining eigenvalues are equal, in sequence.

    The statistic is referred to the gamma law with its exact mean and variance under white noise. That is Bartlett's
    chi-square when snapshots are many, and keeps its level when they are few.
    """
    from scipy.special import digamma, gammaincc, polygamma

    order = np.arange(spectra.rank)
    halves = spectra.beta * (spectra.long_side - order) / 2
    left = spectra.rank - order
    mean = (left * (digamma(halves * left) - np.log(left)) - tail_sums(digamma(halves)))[:-1]
    variance = (tail_sums(polygamma(1, halves)) - left**2 * polygamma(1, halves * left))[:-1]
    return leading_run(gammaincc(mean**2 / variance, nonsphericity(spectra.values)[:, :-1] * mean / variance) < alpha)


def tracy_widom(spectra: Spectra, alpha: float) -> Array:
    """Test the largest remaining eigenvalue against their sum, in sequence."""
    order = np.arange(spectra.rank - 1)
    critical = critical_share(spectra.rank - order, spectra.long_side - order, spectra.beta, alpha)
    return leading_run((spectra.values / tail_sums(spectra.values))[:, :-1] > critical)


def _minka_evidence(values: Array, n: float, beta: int) -> Array:
    """Laplace's approximation to the log evidence by order. Running sums over pairs make it quadratic, not cubic."""
    from scipy.special import gammaln

    def before(terms: Array) -> Array:
        return np.cumsum(terms, axis=-1) - terms

    size = values.shape[1]
    order, logs = np.arange(size), np.log(values)
    left = size - order
    noise = tail_sums(values) / left
    earlier = order[:, None] < order  # Entry (i, j): i comes before j.
    gaps = values[:, :, None] - values[:, None]
    # Tied eigenvalues have no curvature between them: give them the gap that sampling would.
    log_gaps = np.log(np.where(gaps > _TIE * values[..., None], gaps, values[..., None] / np.sqrt(n))) * earlier
    to_noise = np.log(np.maximum(1 / noise[:, None] - 1 / values[..., None], _TIE / noise[:, None])) * earlier
    among_signals = log_gaps.sum(axis=1) - before(logs) - order * logs
    pairs = before(left - 1)
    curvature = before(log_gaps.sum(axis=2) + among_signals) + left * to_noise.sum(axis=1) + pairs * np.log(beta * n)
    prior = before(gammaln(beta * left / 2) - beta * left / 2 * np.log(np.pi) + np.log(np.pi if beta == 2 else 0.5))
    fit = -beta * n / 2 * (before(logs) + left * np.log(noise))
    evidence = prior + fit + beta * (pairs * np.log(2 * np.pi) - curvature) / 2 + order * np.log(2 * np.pi / n) / 2
    evidence[:, 1:][values[:, :-1] <= noise[:, 1:] * (1 + _TIE)] = -np.inf
    return evidence


def minka(spectra: Spectra) -> Array:
    """Minka's Bayesian choice of the dimension of probabilistic PCA."""
    relative = spectra.values / spectra.values[:, :1]
    n = max(spectra.n + spectra.centred, spectra.channels)
    parts = slices(len(relative), max(_ENTRIES_AT_ONCE // spectra.rank**2, 1))
    return np.concatenate([_minka_evidence(relative[part], n, spectra.beta).argmax(axis=1) for part in parts])


def onatski(spectra: Spectra) -> Array:
    """Onatski's edge distribution: the last gap that is twice as wide as the slope of the noise's edge implies."""
    values, rank = spectra.values, spectra.rank
    if rank < FEWEST_FOR_ONATSKI:
        raise InputError(f"Onatski's rule needs at least {FEWEST_FOR_ONATSKI} nonzero eigenvalues, not {rank}.")
    most = min(rank - 3, max(8, rank // 3))
    window = np.arange(min(5, rank - most))
    gaps = values[:, :most] - values[:, 1 : most + 1]
    count = np.full(len(values), most)
    for _ in range(10):
        positions = count[:, None] + window
        edge = positions ** (2 / 3)
        edge -= edge.mean(axis=1, keepdims=True)
        slope = (edge * np.take_along_axis(values, positions, axis=1)).sum(axis=1) / (edge**2).sum(axis=1)
        wide = gaps > 2 * np.abs(slope)[:, None] + _TIE * values[:, :most]
        count = (wide * np.arange(1, most + 1)).max(axis=1)
    return count


@cache
def _marchenko_pastur_median(ratio: float) -> float:
    angles = np.linspace(0, np.pi, 2001)
    middles = (angles[1:] + angles[:-1]) / 2
    mass = np.cumsum(np.sin(middles) ** 2 / (1 + ratio - 2 * np.sqrt(ratio) * np.cos(middles)))
    return float(1 + ratio - 2 * np.sqrt(ratio) * np.cos(np.interp(0.5, mass / mass[-1], angles[1:])))


def hard_threshold(spectra: Spectra) -> Array:
    """Gavish and Donoho's optimal threshold for singular values, with the noise level taken from their median."""
    ratio = spectra.rank / spectra.long_side
    known_noise = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + np.sqrt(ratio**2 + 14 * ratio + 1))
    singular = np.sqrt(spectra.values)
    factor = np.sqrt(known_noise / _marchenko_pastur_median(ratio))
    return (singular > factor * np.median(singular, axis=1, keepdims=True)).sum(axis=1)


@lru_cache(maxsize=64)
def _chance_eigenvalues(channels: int, n: int, beta: int, standardised: bool, seed: int) -> Array:
    """The 95th percentile of each eigenvalue of white noise, scaled to a mean of one. Large matrices vary little."""
    rng = np.random.default_rng(seed)
    entries = channels * min(channels, n)
    draws = int(np.clip(_ENTRIES_AT_ONCE // (4 * entries), 20, 500))
    found = []
    for part in slices(draws, max(_ENTRIES_AT_ONCE // entries, 1)):
        noise = Covariance(wishart_roots(rng, part.stop - part.start, channels, n, beta), is_root=True)
        found.append((noise.scaled(noise.variances() ** -0.5) if standardised else noise).eigenvalues())
    values = np.concatenate(found)
    return np.quantile(values / values.sum(axis=1, keepdims=True) * channels, 0.95, axis=0)


def parallel(spectra: Spectra, standardised: bool, seed: int) -> Array:
    """Horn's parallel analysis: the leading eigenvalues that beat those of as many independent channels."""
    chance = _chance_eigenvalues(spectra.channels, round(spectra.n), spectra.beta, standardised, seed)
    values = spectra.values / spectra.values.sum(axis=1, keepdims=True) * spectra.channels
    shared = min(spectra.rank - 1, len(chance))
    return leading_run(values[:, :shared] > chance[:shared])
