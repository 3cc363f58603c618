"""Each column's p-value from the saddlepoint, where the law of its score is too far from normal."""

from typing import NamedTuple

import numpy as np

from wilks.inference.saddlepoint import ScoreLaw, corrected, mirrored, tail_at, two_sided
from wilks.inference.scan.scores import Projection
from wilks.models.base import Units
from wilks.numerics.caching import cached_property
from wilks.numerics.types import Array

_TOLERATED = 0.05  # The relative error of the normal tail that is let stand.
_EXPANSION_ERROR = 0.02
_CONDITIONED = np.log(1e-3)  # Below this, the p-value is conditional on the null fit's scores.
_MOST_CONDITIONED = 64  # Coefficients. Conditioning costs their square for each row.


class Shape(NamedTuple):
    """Of each standardised score: its size, its cumulants, and the gap between its possible values."""

    size: Array
    skew: Array
    kurtosis: Array  # Given the null fit's scores.
    span: Array
    lean: Array  # How quickly tilting the score raises the log-determinant of their variance.

    def normal_error(self) -> Array:
        """Roughly the relative error of the two-sided normal tail."""
        z = self.size
        return np.abs(self.kurtosis) * z**4 / 24 + (self.skew * z**3) ** 2 / 72 + self.span * z / 2


class Tails:
    """For a model with one predictor. A quasi family borrows the cumulants of the law that it scales."""

    def __init__(self, units: Units, span: float, projection: Projection, dispersion: float) -> None:
        self.projection, self.dispersion, self.span = projection, dispersion, span
        self.gain, skew, kurtosis = units.z, units.skew[:, 0], units.kurtosis[:, 0]
        self.law = ScoreLaw(units.cumulants, skew, units.copies / dispersion, np.empty((0, len(skew))))
        self.third, self.fourth = self.law.copies * skew * self.gain**3, self.law.copies * kurtosis * self.gain**4
        # How quickly a row's law changes as its predictor is tilted.
        self.rates = np.abs(self.gain) * np.sqrt(np.maximum(skew * skew, np.abs(kurtosis)))

        self.is_narrow = projection.x.shape[1] <= _MOST_CONDITIONED
        self.leaning = self.third * dispersion * (projection.x.quadratic(projection.inverse) if self.is_narrow else 0)

    @cached_property
    def _conditional(self) -> ScoreLaw:
        basis = self.projection.x.matvec(self.projection.root.T)
        return self.law._replace(nuisance=basis * (self.gain * np.sqrt(self.dispersion)))

    def shape(self, columns: Array, values: Array, score: Array, variance: Array) -> Shape:
        """`values` are the columns' residuals. The skew is that of the score's observed side."""
        scale = np.sqrt(variance / self.dispersion)
        values = values * (np.sign(score) / scale)[:, None]
        squares = values * values
        spans = self.span * lattice_steps(columns) if self.span else np.zeros(len(score))
        mixed = self.projection.x.rmatvec(squares * self.third)
        explained = 3 * self.dispersion * np.vecdot(mixed @ self.projection.inverse, mixed)
        return Shape(
            np.abs(score) / (self.dispersion * scale),
            (squares * values).dot(self.third),
            (squares * squares).dot(self.fourth) - explained,
            spans / (self.dispersion * scale),
            values.dot(self.leaning),
        )

    def log_pvalues(self, values: Array, score: Array, variance: Array, shape: Shape) -> Array:
        """NaN where the normal tail will do."""
        logs = np.full(len(score), np.nan)
        wanted = shape.normal_error() > _TOLERATED
        if not wanted.any():
            return logs
        values = values * (np.sign(score) / np.sqrt(variance / self.dispersion))[:, None]
        tilt = shape.size * (np.abs(values) * self.rates).max(axis=1)
        is_mild = (tilt < 0.7) & (shape.size**2 * tilt**3 / 120 < _EXPANSION_ERROR)
        logs[wanted & is_mild] = _expanded(Shape._make(part[wanted & is_mild] for part in shape))
        lines = np.flatnonzero(wanted & ~is_mild)
        if len(lines):
            logs[lines] = two_sided(self.law, values[lines] * self.gain, shape.size[lines], shape.span[lines])
            lines = lines[logs[lines] < _CONDITIONED]
        if len(lines) and self.is_narrow:
            logs[lines] = two_sided(self._conditional, values[lines] * self.gain, shape.size[lines], shape.span[lines])
        return logs


def _expanded(shape: Shape) -> Array:
    """The saddlepoint of the cumulant generating function's first four terms, which needs no pass over the rows."""
    point = corrected(np.stack([shape.size, mirrored(shape.size, shape.span)]), shape.span)
    third, fourth, t = np.stack([shape.skew, -shape.skew]), shape.kurtosis, point
    for _ in range(3):
        curvature = 1 + t * (third + t * fourth / 2)
        t = t - (t * (1 + t * (third / 2 + t * fourth / 6)) - point) / curvature
    height = t * (t * (1 / 2 + t * (third / 6 + t * fourth / 24)) - point)
    log_curvature = np.log(curvature) + t * np.stack([shape.lean, -shape.lean])
    return np.minimum(np.logaddexp(*tail_at(height, t, log_curvature, shape.span)), 0.0)


def lattice_steps(columns: Array) -> Array:
    """The step of which all differences in a column are multiples, or 0. Missing values (NaN) are passed over."""
    is_whole = columns.dtype.kind != "f" or np.array_equal(columns, np.rint(columns))
    if is_whole and (columns == columns.min(axis=1, keepdims=True) + 1).any(axis=1).all():
        return np.ones(len(columns))
    columns = columns.astype(np.float64)
    gaps = columns - np.fmin.reduce(columns, axis=1, keepdims=True)
    steps = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    gaps /= steps[:, None]
    gaps -= np.rint(gaps)
    return np.where(np.fmax.reduce(np.abs(gaps), axis=1) < 1e-5, steps, 0.0)
