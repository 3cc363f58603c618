"""Upper tail probabilities, as natural logarithms so that they go on where a float underflows."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from wilks.numerics.types import Array

_UNDERFLOW = 1e-290


def log_tail(statistic: float, df: float, df_resid: float = math.inf) -> float:
    """log P(chi-square > statistic) or, with a finite `df_resid`, log P(F > statistic / df)."""
    if math.isnan(statistic) or df <= 0 or df_resid <= 0:
        return math.nan
    if statistic == math.inf:
        return -math.inf
    statistic = max(statistic, 0.0)
    known = df_resid == math.inf
    tail = special.chdtrc(df, statistic) if known else special.fdtrc(df, df_resid, statistic / df)
    if tail > _UNDERFLOW:
        return math.log(tail)
    a, b = df / 2, df_resid / 2
    if known:
        x = statistic / 2
        return _far_tail(a * math.log(x) - x - math.lgamma(a), x - a, lambda t: a * t - x * np.expm1(t))
    ratio = statistic / df_resid
    share = ratio / (1 + ratio)
    log_density = a * math.log(ratio) - (a + b) * math.log1p(ratio) - special.betaln(a, b)
    return _far_tail(log_density, (a + b) * share - a, lambda t: a * t - (a + b) * np.log1p(share * np.expm1(t)))


def _far_tail(log_density: float, decay: float, log_change: Callable[[Array], Array]) -> float:
    """Integrate the density of the statistic's logarithm, which is all but exponential this far out."""
    nodes, weights = np.polynomial.laguerre.laggauss(16)
    return float(log_density - math.log(decay) + math.log(weights @ np.exp(nodes + log_change(nodes / decay))))


def critical_value(alpha: float, df: float, df_resid: float = math.inf) -> float:
    """The statistic at which `log_tail` is log(alpha)."""
    if df_resid == math.inf:
        return float(special.chdtri(df, alpha))
    return float(df * special.fdtri(df, df_resid, 1 - alpha))


def log_weighted_tail(statistic: float, weights: Array) -> float:
    """log P(sum_j weights_j chi2_1 > statistic), to about ten digits however unequal the weights are.

    The moment generating function is inverted along a hyperbola through its saddlepoint. There the integrand
    neither oscillates nor cancels, and the trapezoid rule converges geometrically.
    """
    largest = float(weights.max(initial=0.0))
    if not 0 < largest < math.inf:
        return math.nan
    x, weights = statistic / largest, weights[weights > 1e-14 * largest] / largest
    if weights.min() > 1 - 1e-12 or not 1e-100 < x < 1e12:
        return log_tail(x, len(weights))
    upper = x >= weights.sum()
    saddle = _saddlepoint(x, weights, upper)
    rates = 2 * weights / (1 - 2 * weights * saddle)
    width = 1 / math.sqrt(rates @ rates / 2 + 1 / saddle**2)
    spacing = 0.05
    u = np.arange(160) * spacing
    path = width * (1j * np.sinh(u) + (np.cosh(u) - 1) / 2)
    velocity = width * (1j * np.cosh(u) + np.sinh(u) / 2)
    log_change = -np.log(1 - path[:, None] * rates).sum(axis=1) / 2 - path * x
    heights = (np.exp(log_change) * velocity / (saddle + path)).imag
    integral = abs(heights.sum() - heights[0] / 2) * spacing / math.pi
    log_side = float(-np.log1p(-2 * weights * saddle).sum() / 2 - saddle * x + math.log(integral))
    return log_side if upper else math.log1p(-math.exp(log_side))


def _saddlepoint(x: float, weights: Array, upper: bool) -> float:
    """The minimum of K(s) - s x - log|s|, right of zero for the upper tail and left of it for the lower."""
    low, high = (0.0, 0.5) if upper else (-(len(weights) + 2) / x, 0.0)
    for _ in range(60):
        middle = (low + high) / 2
        if (weights / (1 - 2 * weights * middle)).sum() > x + 1 / middle:
            high = middle
        else:
            low = middle
        if high - low < 1e-3 * min(abs(middle), 0.5 - middle):
            break
    return (low + high) / 2


def weighted_critical_value(alpha: float, weights: Array) -> float:
    """The statistic at which `log_weighted_tail` is log(alpha)."""
    from scipy.optimize import brentq

    largest = float(weights.max(initial=0.0))
    if not 0 < largest < math.inf:
        return math.nan
    low, high = 0.99 * critical_value(alpha, 1), 1.01 * critical_value(alpha, len(weights))
    return largest * brentq(lambda x: log_weighted_tail(x, weights / largest) - math.log(alpha), low, high, xtol=1e-13)
