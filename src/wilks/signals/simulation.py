"""The paper's model (2), and a rule's chances under it."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from wilks.numerics.design import slices
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array
from wilks.signals.criteria import CRITERIA
from wilks.signals.largest import wishart_roots
from wilks.signals.methods import Settings, count_moments
from wilks.signals.moments import Covariance, Moments, adjoint, outer_sum

MOST_SNAPSHOTS = 10**9
_ENTRIES_AT_ONCE = 1 << 16
_RESOLUTION = 1.02


def steering(sensors: int, angles: Array, spacing: float) -> Array:
    """A uniform linear array's response to each angle from broadside, in degrees, with `spacing` in wavelengths."""
    return np.exp(2j * np.pi * spacing * np.arange(sensors)[:, None] * np.sin(np.radians(angles)))


def loadings_of(mixing: Array, power: Array, correlation: float) -> Array:
    """A matrix that takes independent unit signals to sources with these powers and this correlation between pairs."""
    sources = mixing.shape[1]
    values, vectors = np.linalg.eigh(np.full((sources, sources), correlation) + (1 - correlation) * np.eye(sources))
    return (mixing * np.sqrt(power)) @ (vectors * np.sqrt(values * (values > 1e-12))) @ vectors.T


def draw_snapshots(rng: np.random.Generator, loadings: Array, shape: tuple[int, ...]) -> Array:
    """Gaussian signals in white noise of unit power, with axes (*shape, sensor); complex if the loadings are."""

    def white(columns: int) -> Array:
        if np.iscomplexobj(loadings):
            return rng.normal(0, np.sqrt(0.5), (*shape, 2 * columns)).view(complex)
        return rng.standard_normal((*shape, columns))

    return white(loadings.shape[0]) + white(loadings.shape[1]) @ loadings.T


def chances(loadings: Array, snapshots: int, settings: Settings, draws: int) -> Array:
    """The shares of too few, right and too many, in sample covariances drawn at a cost free of `snapshots`."""
    sensors, sources = loadings.shape
    beta, method = 1 + np.iscomplexobj(loadings), settings.methods[0]
    centred = beta == 1 or method not in CRITERIA
    colouring = np.linalg.cholesky(loadings @ adjoint(loadings) + np.eye(sensors)).T

    def errors(part: slice) -> Array:
        rng, size = np.random.default_rng([settings.seed, part.start]), part.stop - part.start
        roots = wishart_roots(rng, size, sensors, snapshots - centred, beta) @ colouring
        covariance = Covariance(roots, is_root=True) if snapshots < sensors else Covariance(outer_sum(roots))
        moments = Moments(covariance, np.zeros((size, sensors)), snapshots - centred, centred)
        return np.bincount(np.sign(count_moments(moments, None, settings).counts[method] - sources) + 1, minlength=3)

    with closing(parallel_map(errors, slices(draws, max(_ENTRIES_AT_ONCE // sensors**2, 1)))) as parts:
        return np.sum(list(parts), axis=0) / draws


def snapshots_needed(chance_of_right: Callable[[int], float], target: float, fewest: int) -> int | None:
    """The fewest snapshots that reach the target, to within 2%, by stepping up and then halving the interval."""
    low, high = fewest - 1, fewest
    while chance_of_right(high) < target:
        if high >= MOST_SNAPSHOTS:
            return None
        low, high = high, min(3 * high, MOST_SNAPSHOTS)
    while high > max(low + 1, _RESOLUTION * low):
        middle = (low + high) // 2
        low, high = (middle, high) if chance_of_right(middle) < target else (low, middle)
    return high
