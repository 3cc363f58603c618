"""Confidence intervals as the values that a test does not reject. All ends are searched for together."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from wilks.inference.comparison import Comparison, compare_all
from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import at_value
from wilks.numerics.linalg import diagonal
from wilks.numerics.progress import with_progress
from wilks.numerics.tails import critical_value
from wilks.numerics.types import Array

_FARTHEST = 1e6  # In first guesses: an end that is not found by then is infinite.


def wald_intervals(estimate: Estimate, positions: Array, level: float) -> Array:
    """(coefficients, 2): the estimate, give or take so many standard errors."""
    reach = wald_multiple(estimate, level) * np.sqrt(diagonal(estimate.coefficient_covariance)[positions])
    return estimate.coefficients[positions, None] + reach[:, None] * [-1, 1]


def wald_multiple(estimate: Estimate, level: float) -> float:
    """The normal or t quantile of a two-sided interval."""
    return math.sqrt(critical_value(1 - level, 1, estimate.df_denominator))


@dataclass
class Search:
    """One end. The p-value's normal score is nearly linear in the distance from `origin`, so secants find it fast."""

    row: Array  # For a joint region there are several, and `origin` and `stride` are vectors.
    origin: Any
    stride: Any  # The first guess at the distance, with its sign. Distances are multiples of it.
    tolerance: float
    distance: float = 1.0
    inside: float = 0.0
    outside: float = math.inf
    last: tuple[float, float] = (0.0, 0.0)  # A distance and its score, where 1 is the critical one.
    guess: Array | None = None
    done: bool = False
    farthest: float = math.inf  # Just short of a bound.
    is_lost: bool = False  # Whether only failed fits lie outside, and no rejection.

    @property
    def value(self) -> Any:
        return self.origin + self.stride * self.distance

    def update(self, score: float, failed: bool) -> None:
        distance, (before, score_before) = self.distance, self.last
        if score < 1:
            self.inside = distance
        else:  # Also where the test has no value, which happens only far out.
            self.is_lost = failed and (self.is_lost or self.outside == math.inf)
            self.outside = distance
        slope = (score - score_before) / (distance - before)
        secant = distance + (1 - score) / slope if 0 < slope < math.inf else math.nan
        progress = abs(score - 1) < 0.7 * abs(score_before - 1) or self.outside == math.inf
        if abs(score - 1) < self.tolerance and self.inside <= secant <= self.outside:
            self.distance, self.done = secant, True
        elif progress and self.inside < secant < min(self.outside, 8 * distance):
            self.distance = secant
        else:
            self.distance = 8 * distance if self.outside == math.inf else (self.inside + self.outside) / 2
            self.done = self.outside - self.inside < max(self.tolerance / 100, 1e-3 * (self.tolerance > 1e-4))
        self.distance = min(self.distance, self.farthest)
        if self.inside >= self.farthest:
            self.distance, self.done = math.inf, True
        # Where no value that can be fitted is rejected, the end of floating point is no end of the interval.
        if self.distance > _FARTHEST or (
            self.is_lost and self.farthest == math.inf and self.outside < 1.1 * self.inside
        ):
            self.distance, self.done = math.inf, True
        self.last = (distance, score)


def inverted_intervals(
    estimate: Estimate,
    positions: Array,
    level: float,
    log_pvalue: Callable[[Comparison], float],
    tolerance: float = 1e-7,
) -> Array:
    """(coefficients, 2): where the p-value first falls to 1 - level, on either side of each estimate."""
    ends = np.full((len(positions), 2), np.nan)
    if not estimate.optimum.converged or math.isnan(estimate.dispersion):
        return ends
    if estimate.optimum.recession is not None and not estimate.model.can_recede:
        tolerance = max(tolerance, 3e-5)  # A user's function loses digits on the way to infinity.
    searches, limits = {}, _limits(estimate)[:, positions]
    for line, position in enumerate(positions):
        for side, sign in enumerate((-1, 1)):
            found = _first_guess(estimate, position, sign, level, tolerance)
            if isinstance(found, Search):
                found.farthest = (limits[side, line] - found.origin) / found.stride * (1 - 1e-9)
                found.distance = min(1.0, found.farthest) or math.inf
                found.done = not found.farthest
                searches[line, side] = found
            else:
                ends[line, side] = found
    run_searches(estimate, searches.values(), level, log_pvalue)
    for place, search in searches.items():
        has_no_value = search.is_lost and not search.inside
        ends[place] = search.value if search.done and not has_no_value else np.nan
    return ends.clip(limits[0, :, None], limits[1, :, None])


def _limits(estimate: Estimate) -> Array:
    """(2, coefficients): their bounds. A model with bounded coefficients has one parameter for each."""
    model, count = estimate.model, len(estimate.coefficients)
    if model.bounds is None or model.coordinates.n_free < count:
        return np.repeat([[-math.inf], [math.inf]], count, axis=1)
    return np.array(model.bounds)[:, :count]


def run_searches(
    estimate: Estimate, searches: Collection[Search], level: float, log_pvalue: Callable[[Comparison], float]
) -> None:
    """Advance all searches together, so that their null fits form batches."""
    critical = special.ndtri((1 - level) / 2)
    for _ in range(100):
        going = [search for search in searches if not search.done]
        hypotheses = [at_value(estimate, search.row, search.value) for search in going]
        comparisons = compare_all(estimate, hypotheses, [search.guess for search in going])
        for search, comparison in zip(going, with_progress(comparisons, len(going), "Profiling"), strict=True):
            log_p = log_pvalue(comparison)
            if estimate.uses_sandwich and comparison.tests_infinite_estimate:
                # Scores of one sign keep their ratio to their spread as they fade, and would reject every value.
                log_p = max(log_p, comparison.log_pvalue("lr"))
            score = float(special.ndtri_exp(log_p - math.log(2)) / critical)
            search.update(score, math.isnan(score) or _has_failed(comparison))
            search.guess = comparison.null.theta if comparison.null.is_regular else search.guess
        if not going:
            break


def _has_failed(comparison: Comparison) -> bool:
    """Whether the null fit was lost to overflow or did not converge, rather than lying outside the model's domain."""
    model, small = comparison.estimate.model, comparison.hypothesis.small
    is_bounded = model.bounds is not None and (np.isfinite(model.bounds) & ~small.free).any()
    is_outside = comparison.is_impossible and (is_bounded or not model.is_defined_everywhere)
    return not (comparison.null.converged or is_outside)


def _nearest_approach(estimate: Estimate, level: float) -> Array:
    """A point that no test rejects. Under a power link the solver stops too far out for a search to keep digits."""
    optimum = estimate.optimum
    if not estimate.model.can_recede or estimate.model.is_defined_everywhere:
        return optimum.centre
    points = optimum.theta + np.outer(16.0 ** -np.arange(16), optimum.centre - optimum.theta)
    is_inside = estimate.model.loss(points) - optimum.loss < 1e-3 * critical_value(1 - level, 1) * estimate.dispersion
    return points[np.flatnonzero(is_inside).max(initial=0)]


def _first_guess(estimate: Estimate, position: int, sign: int, level: float, tolerance: float) -> Search | float:
    """A search for one end, or the end itself where no search is needed."""
    optimum, row, value = estimate.optimum, estimate.rows[position], estimate.coefficients[position]
    if math.isnan(value):
        return sign * math.inf if row.any() else math.nan
    if optimum.recession is not None and math.isinf(value):
        if optimum.recession.is_unbounded(sign * row):
            return sign * math.inf
        if not estimate.dispersion:
            return math.nan
        origin = float(row @ _nearest_approach(estimate, level))  # From far out, the first guess is zero.
        return Search(row, origin, sign * max(abs(origin), float(np.abs(row) @ estimate.preference)), tolerance)
    spread = math.sqrt(abs(estimate.coefficient_covariance[position, position]))
    if row[estimate.resting].any():  # The distance at which the slope or the curvature first costs a unit of loss.
        unit = float(estimate.model.loss_unit(optimum.loss))
        spread = unit / (abs(row @ optimum.gradient) + math.sqrt(unit * abs(row @ optimum.hessian @ row)) or 1.0)
    if not spread > 0:
        spread = abs(value) / 4 + float(np.abs(row) @ estimate.preference) if estimate.dispersion else 0.0
    stride = sign * wald_multiple(estimate, level) * spread
    return Search(row, value, stride, tolerance) if value + stride != value else value
