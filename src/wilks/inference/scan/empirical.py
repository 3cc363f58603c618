"""The residuals' own law, for least squares with errors that are clearly not normal.

With skewed errors, a rare variant's F statistic is as far from its law as a rare outcome's chi-square is.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from wilks.models.base import Cumulants, Units
from wilks.numerics.types import Array

_PROOF = 5.0  # The normal score of the skewness or the kurtosis, beyond which the errors are not normal.
_FEWEST_ROWS = 100
_BINS = 1024
_TILTS = np.sinh(np.linspace(-9, 9, 361)) / 20


def with_empirical_law(units: Units, dispersion: float) -> Units | None:
    """The units with errors drawn from their residuals, or None if the normal law will do."""
    n = units.copies.sum()
    errors = units.residual[:, 0] - units.residual[:, 0] @ units.copies / n
    errors /= math.sqrt(errors**2 @ units.copies / n) or 1.0
    skew, kurtosis = errors**3 @ units.copies / n, errors**4 @ units.copies / n - 3
    if n < _FEWEST_ROWS or max(abs(skew) * math.sqrt(n / 6), kurtosis * math.sqrt(n / 24)) < _PROOF:
        return None
    from scipy.interpolate import CubicHermiteSpline

    value, slope, curvature = _tabulated(errors, units.copies)
    # Units have a dispersion of 1, and are repeated 1 / dispersion times.
    root, ones = math.sqrt(dispersion), np.ones_like(units.skew)
    spline = CubicHermiteSpline(_TILTS * root, value * dispersion, slope * root)
    cumulants = partial(_interpolated, spline, curvature)
    return units._replace(skew=ones * skew / root, kurtosis=ones * kurtosis / dispersion, cumulants=cumulants)


def _tabulated(errors: Array, copies: Array) -> Cumulants:
    """At `_TILTS`, from a fine histogram."""
    bins = ((errors - errors.min()) / np.ptp(errors) * _BINS).astype(np.intp)
    counts, sums = np.bincount(bins, copies), np.bincount(bins, copies * errors)
    points, shares = sums[counts > 0] / counts[counts > 0], counts[counts > 0] / counts.sum()
    exponents = np.outer(_TILTS, points)
    peaks = exponents.max(axis=1)
    tilted = np.exp(exponents - peaks[:, None]) * shares
    totals = tilted.sum(axis=1)
    means = tilted @ points / totals
    return Cumulants(peaks + np.log(totals), means, np.vecdot(tilted, (points - means[:, None]) ** 2) / totals)


def _interpolated(spline: Any, curvature: Array, tilt: Array) -> Cumulants:
    inside = tilt.clip(*spline.x[[0, -1]])
    slope = spline(inside, 1)
    return Cumulants(spline(inside) + slope * (tilt - inside), slope, np.interp(inside, spline.x, curvature))
