"""Joint confidence sets for some coefficients: ellipsoids, and the values that a test does not reject."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from wilks.inference.comparison import compare_all
from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import at_value
from wilks.inference.intervals import Search, run_searches
from wilks.numerics.caching import cached_property
from wilks.numerics.linalg import inverse_root, relative_eigenvalues
from wilks.numerics.progress import with_progress
from wilks.numerics.tails import critical_value, log_tail, log_weighted_tail, weighted_critical_value
from wilks.numerics.types import Array

RADII = ("exact", "poster")


class ConfidenceSet(ABC):
    """The points whose p-value is at least 1 - level."""

    @abstractmethod
    def log_pvalues(self, points: Array) -> Array:
        """One for each row of `points`."""

    @abstractmethod
    def edge(self, level: float, directions: Array) -> Array:
        """Where the set ends along each unit vector, taken in coordinates that make the set about round."""


@dataclass(frozen=True)
class Ellipsoid(ConfidenceSet):
    """|whitener' (theta - centre)|^2 <= radius, where that form is a sum of chi-squares with weights `omega`."""

    centre: Array
    whitener: Array
    omega: Array
    df_denominator: float = math.inf  # Finite only where the weights are all 1.

    def radius(self, level: float) -> float:
        if self.df_denominator < math.inf:
            return critical_value(1 - level, len(self.omega), self.df_denominator)
        return weighted_critical_value(1 - level, self.omega)

    def _log_tail(self, form: float) -> float:
        if self.df_denominator < math.inf:
            return log_tail(form, len(self.omega), self.df_denominator)
        return log_weighted_tail(form, self.omega)

    def log_pvalues(self, points: Array) -> Array:
        whitened = (points - self.centre) @ self.whitener
        return np.array([self._log_tail(form) for form in np.vecdot(whitened, whitened)])

    def edge(self, level: float, directions: Array) -> Array:
        return self.centre + math.sqrt(self.radius(level)) * directions @ np.linalg.inv(self.whitener)


class ClosedFormEllipsoid(Ellipsoid):
    """The poster's d_* + |Omega| log(1 / delta), with the constants of Laurent and Massart's inequality."""

    def radius(self, level: float) -> float:
        omega, t = self.omega, -math.log1p(-level)
        return float(omega.sum() + 2 * math.sqrt(t * omega @ omega) + 2 * t * omega.max())

    def _log_tail(self, form: float) -> float:
        """Minus the t whose radius is `form`: a quadratic in its root."""
        omega = self.omega
        norm, excess = math.sqrt(omega @ omega), max(form - omega.sum(), 0.0)
        return -((excess / (norm + math.sqrt(norm**2 + 2 * omega.max() * excess))) ** 2)


def wald_ellipsoid(estimate: Estimate, positions: Array) -> Ellipsoid | None:
    """The set that Wald's test does not reject, or None where the test has no value."""
    root = _whitener(estimate.coefficient_covariance[np.ix_(positions, positions)])
    if root is None:
        return None
    return Ellipsoid(estimate.coefficients[positions], root, np.ones(len(positions)), estimate.df_denominator)


def dikin_ellipsoid(estimate: Estimate, positions: Array, radius: str) -> Ellipsoid | None:
    """The poster's estimation bound: the observed Hessian gives the shape, and the sandwich gives the size.

    Unless the fit names its own correction, scores are corrected for leverage (HC3), without which the set is too
    small at a few hundred rows.
    """
    model, rows = estimate.model, estimate.rows[positions]
    robust = replace(estimate, observed=True, robust=estimate.robust or ("HC3" if model.has_units else "HC1"))
    covariance = robust.coefficient_covariance[np.ix_(positions, positions)]
    root = _whitener(estimate.dispersion * rows @ robust.bread @ rows.T)
    if root is None or not np.isfinite(covariance).all():
        return None
    kind = Ellipsoid if radius == "exact" else ClosedFormEllipsoid
    return kind(estimate.coefficients[positions], root, relative_eigenvalues(covariance, root @ root.T))


def _whitener(covariance: Array) -> Array | None:
    return inverse_root(covariance) if np.isfinite(covariance).all() else None


@dataclass(frozen=True)
class InvertedTest(ConfidenceSet):
    """Each point costs a null fit, in which the other coefficients are free."""

    estimate: Estimate
    positions: Array
    test: str

    @cached_property
    def _rows(self) -> Array:
        return self.estimate.rows[self.positions]

    def log_pvalues(self, points: Array) -> Array:
        comparisons = compare_all(self.estimate, [at_value(self.estimate, self._rows, point) for point in points])
        return np.array([each.log_pvalue(self.test) for each in with_progress(comparisons, len(points), "Testing")])

    def edge(self, level: float, directions: Array) -> Array:
        estimate, ellipsoid = self.estimate, wald_ellipsoid(self.estimate, self.positions)
        centre = self._rows @ estimate.optimum.centre
        if ellipsoid is None:
            strides = directions * np.maximum(np.abs(centre) / 2, np.abs(self._rows) @ estimate.preference)
        else:
            strides = ellipsoid.edge(level, directions) - centre
        searches = [Search(self._rows, centre, stride, 1e-6) for stride in strides]
        run_searches(estimate, searches, level, lambda comparison: comparison.log_pvalue(self.test))
        ends = np.array([search.value for search in searches])
        found = np.isfinite(ends).all(axis=1) & [search.done for search in searches]
        return np.where(found[:, None], ends, np.nan)
