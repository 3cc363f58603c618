"""Special functions, arranged so that nothing cancels when counts are huge or a shape is tiny."""

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from wilks.numerics.types import Array

LOG_2PI = float(np.log(2 * np.pi))
_ABOVE_MINUS_ONE = float(np.nextafter(-1, 0))

# Stirling's series in a = 1/k, exact to rounding for k > 15.
_STIRLING = Polynomial([0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680, 0, 1 / 1188])
_STIRLING_SERIES: list[Array] = [_STIRLING.deriv(order).coef[::-1] for order in range(3)]


def times_log1p(factor: Array, change: Array) -> Array:
    """factor log(1 + change), taken as 0 where the factor is 0 and the change is -1 or undefined."""
    return factor * np.log1p(np.fmax(change, _ABOVE_MINUS_ONE))


def divergence(y: Array, mean: Array) -> Array:
    """y log(y / mean) - (y - mean): half the Poisson deviance."""
    excess = y - mean
    return times_log1p(y, excess / mean) - excess


def stirling_error(inverse: Array, order: int = 0) -> Array:
    """log k! minus Stirling's formula, as a function of `inverse` = 1/k >= 0, or its first or second derivative."""
    inverse = np.asarray(inverse, dtype=float)
    result = np.asarray(np.polyval(_STIRLING_SERIES[order], inverse))
    small = inverse > 1 / 15
    k = 1 / inverse[small]
    if order == 0:
        result[small] = special.gammaln(k) - (k - 0.5) * np.log(k) + k - LOG_2PI / 2
        return result
    slope = special.digamma(k) - np.log(k) + 0.5 / k
    result[small] = -(k**2) * slope if order == 1 else k**3 * (2 * slope + k * special.zeta(2, k) - 1 - 0.5 / k)
    return result


def log_poisson_peak(count: Array) -> Array:
    """The log-probability of a count under the Poisson law that has it as mean."""
    positive = np.where(count > 0, count, 1.0)
    return np.where(count > 0, -0.5 * (LOG_2PI + np.log(positive)) - stirling_error(1 / positive), 0.0)


def log_remainder(z: Array, one_more: Array) -> tuple[Array, Array]:
    """(z - log(1 + z)) / z^2 and its derivative. `one_more` is 1 + z, with the digits that z lacks near -1."""
    value = (z - np.log1p(z, out=np.log(one_more), where=z > -0.5)) / (z * z)
    slope = (1 / one_more - 2 * value) / z
    near = (np.abs(z) < 1e-3).nonzero()
    small = z[near]
    value[near], slope[near] = (
        1 / 2 - small * (1 / 3 - small * (1 / 4 - small / 5)),
        small * (1 / 2 - 0.6 * small) - 1 / 3,
    )
    return value, slope
