"""Nulls at which Wilks' theorem fails: those on a bound, and those that leave another parameter unidentified.

If a null holds k parameters on their bounds, the alternative is a cone, and each statistic is a mixture of chi-squares
(chi-bar-square). The weight of df - j degrees of freedom is the chance that j of the k estimates land on their bounds.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import Hypothesis
from wilks.numerics.caching import cached_property
from wilks.numerics.linalg import diagonal, inverse, inverse_form, inverse_root, rescaled, symmetric_root, unit_scale
from wilks.numerics.tails import log_tail
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace

if TYPE_CHECKING:
    from wilks.inference.comparison import Comparison

_DRAWS = 20_000
_ZERO = 1e-10  # A statistic below this is the mixture's atom at zero.
_LOST = 1e-12  # The share of its information that a parameter has left when it is unidentified.


@dataclass(frozen=True)
class Boundary:
    """A comparison whose null fit has coefficients on their bounds."""

    comparison: "Comparison"
    inwards: Array  # (k, parameters): from each bound that the hypothesis itself imposes.
    held: Array  # Whether each parameter rests on a bound without being tested.

    @classmethod
    def of(cls, comparison: "Comparison") -> "Boundary | None":
        model, small = comparison.estimate.model, comparison.hypothesis.small
        resting = comparison.estimate.resting_at(comparison.null)
        if model.bounds is None or not resting.any() or not comparison.is_valid:
            return None
        signs = np.where(comparison.null.theta == model.bounds[0], 1.0, -1.0)
        return cls(comparison, np.diag(signs)[resting & small.is_fixed], resting & ~small.is_fixed)

    @cached_property
    def _bread(self) -> Array:
        return Subspace.whole(len(self.held)).holding(self.held).inverse(self.comparison.null_information)

    @cached_property
    def _meat(self) -> Array:
        return self.comparison.estimate.meat_at(self.comparison.null, self._bread, None)

    def _covariance(self, robust: bool) -> Array:
        return self._bread @ self._meat @ self._bread if robust else self._bread

    def rao(self, *, robust: bool) -> float:
        """The squared length of the one-step estimate, once it is projected into the cone."""
        gradient, rows = self.comparison.null.gradient, self.comparison.hypothesis.rows
        if len(self.inwards) == len(rows) and (self.inwards @ gradient >= 0).all():
            return 0.0
        step, covariance = -self._bread @ gradient, self._covariance(robust)
        statistic = inverse_form(rows @ step, rows @ covariance @ rows.T)
        root = inverse_root(self.inwards @ covariance @ self.inwards.T)
        if root is None or math.isnan(statistic):
            return math.nan
        return max(statistic - _project(root, self.inwards @ step)[1] ** 2, 0.0) if len(root) else statistic

    @cached_property
    def _weights(self) -> dict[bool, Array]:
        return {}

    def weights(self, *, robust: bool) -> Array:
        """The chance that 0, 1, ... k estimates land on their bounds."""
        if robust not in self._weights:
            covariance = self._covariance(robust) if len(self.inwards) > 1 else np.eye(len(self.held))
            if not np.isfinite(covariance).all():  # The observed information is indefinite at a null that is far off.
                covariance = Subspace.whole(len(self.held)).holding(self.held).inverse(self._meat)
            self._weights[robust] = chi_bar_weights(self.inwards @ covariance @ self.inwards.T)
        return self._weights[robust]

    def log_tail(self, statistic: float, *, robust: bool) -> float:
        if statistic < _ZERO:
            return 0.0
        weights, df = self.weights(robust=robust), self.comparison.df
        tails = [log_tail(statistic, df - lost) for lost in range(min(len(weights), df))]
        return min(float(special.logsumexp(np.log(weights[: len(tails)]) + tails)), 0.0)

    @property
    def notes(self) -> tuple[str, ...]:
        comparison, notes = self.comparison, []
        if len(self.inwards):
            notes.append("The null lies on a bound, so the tests are one-sided and p-values come from chi-bar-square.")
            if comparison.estimate.uses_sandwich and comparison.df > 1:
                notes.append("No such mixture applies to the robust LR test, whose p-value is too large.")
        if self.held.any():
            notes.append(
                "A parameter that is not tested rests on a bound under the null, where neither chi-square nor "
                "chi-bar-square strictly applies. The p-values take that parameter as known."
            )
        return tuple(notes)


def resting_wald(estimate: Estimate, hypothesis: Hypothesis) -> float:
    """Wald's statistic when estimates rest on bounds. Of those, it can only test that they are where they are."""
    theta = estimate.optimum.theta
    if hypothesis.surface is None:
        rows, values = hypothesis.small.equations()
        gaps = rows @ theta - values
    else:
        rows, gaps = hypothesis.surface.normals(theta), hypothesis.surface.gaps(theta)
    kept = rows[:, ~estimate.resting].any(axis=1) | (gaps != 0)
    if rows[kept][:, estimate.resting].any():
        return math.nan
    return inverse_form(gaps[kept], rows[kept] @ estimate.covariance @ rows[kept].T)


def _project(root: Array, point: Array) -> tuple[Array, float]:
    """The nearest point with no negative entry, and its distance, in the metric root root'."""
    from scipy.optimize import nnls

    sizes = np.linalg.norm(root, axis=1)
    return nnls(root.T / sizes, point @ root, maxiter=100 * len(point))


def chi_bar_weights(covariance: Array) -> Array:
    """For a normal estimate of k parameters that are zero, the chance that j are held there by being non-negative.

    They are exact up to k = 3 (Kudo's formulas), and simulated beyond.
    """
    k = len(covariance)
    if k < 2:
        return np.full(k + 1, 1 / (k + 1))
    correlation = rescaled(covariance, unit_scale(diagonal(covariance)))
    root = inverse_root(correlation)
    if root is None or not np.isfinite(root).all():
        return np.full(k + 1, np.nan)
    if k <= 3:
        free, held = _orthant(correlation), _orthant(inverse(correlation))
        return np.array([free, 0.5, held] if k == 2 else [free, 0.5 - held, 0.5 - free, held])
    draws = np.random.default_rng(0).standard_normal((_DRAWS, k)) @ symmetric_root(correlation).T
    counts = np.bincount([np.count_nonzero(_project(root, draw)[0] == 0) for draw in draws], minlength=k + 1) + 0.01
    for parity in (0, 1):  # The even and the odd weights each add up to a half.
        counts[parity::2] /= 2 * counts[parity::2].sum()
    return counts


def _orthant(covariance: Array) -> float:
    """The chance that two or three centred normal variables are all positive."""
    k = len(covariance)
    correlations = rescaled(covariance, unit_scale(diagonal(covariance)))[np.triu_indices(k, 1)]
    return float(0.5**k + np.arcsin(correlations).sum() / (2 ** (k - 1) * math.pi))


def loses_parameters(comparison: "Comparison") -> bool:
    """Whether the null leaves a parameter without effect, as a mixture's weight of zero does its second mean."""
    model, full, small = comparison.estimate.model, comparison.estimate.optimum, comparison.hypothesis.small
    if model.is_convex or model.has_units or not comparison.is_valid or comparison.hypothesis.surface:
        return False

    def least_share(at_null: Array, at_full: Array) -> float:
        root = small.inverse_root(at_full)
        shares = root.T @ at_null @ root
        return float(np.abs(np.linalg.eigvalsh(shares)).min(initial=1)) if np.isfinite(shares).all() else 0.0

    if least_share(comparison.null.hessian, full.hessian) > 1e-2:
        return False
    # At the null fit itself a parameter may have run to infinity, so look where the others still have their estimates.
    at_null, at_full = model.meat(small.place(full.centre[None])[0]), model.meat(full.centre)
    return bool(np.isfinite(at_null + at_full).all()) and least_share(at_null, at_full) < _LOST
