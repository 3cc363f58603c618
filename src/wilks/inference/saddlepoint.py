"""Saddlepoint tails of one score, which stay right far beyond where its normal law fails.

The score is a sum over rows of `value * residual`, with standardised residuals. Given the nuisance scores, which are
zero at the null fit, the approximation is Skovgaard's; with none it is Barndorff-Nielsen's r*.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.models.base import Cumulants, Model, Units
from wilks.numerics.types import Array

_NEGLIGIBLE = 9.0  # The opposite tail is dropped once it is provably this many logs below the observed one.


class ScoreLaw(NamedTuple):
    """Independent rows with standardised residuals."""

    cumulants: Callable[[Array], Cumulants]
    skew: Array
    copies: Array
    nuisance: Array  # (k, rows): scores to condition on, orthonormal under `copies`. There may be none.


def saddlepoint_log_pvalue(
    model: Model,
    theta: Array,
    direction: Array,
    *,
    free: Array | None = None,
    dispersion: float = 1.0,
    span: float = 0.0,
) -> float:
    """The two-sided log p-value of the score along `direction` at the null fit; NaN if the model has no such law.

    `direction` is the efficient score's, such as the inverse information times the gradient. The columns of `free`
    span the directions that the null fit was free to take; given them, the p-value is conditional on the nuisance
    scores, as an exact test's is. `span` is the gap between the score's possible values, if they lie on a lattice.
    """
    if not model.has_cumulants:
        return math.nan
    directions = direction[:, None] if free is None else np.column_stack([direction, free])
    parts = model.reduce_units(theta, partial(_projected, directions))
    z, residual, skew, copies = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("z", "residual", "skew", "copies")
    )
    edges = np.cumsum([len(part.z) for part in parts])[:-1]

    def cumulants(tilt: Array) -> Cumulants:
        pieces = [part.cumulants(piece) for part, piece in zip(parts, np.split(tilt, edges, axis=-1), strict=True)]
        return Cumulants(*(np.concatenate(piece, axis=-1) for piece in zip(*pieces, strict=True)))

    copies = copies / dispersion
    root = np.sqrt(copies)
    basis, sizes, _ = np.linalg.svd(z[:, 1:] * root[:, None], full_matrices=False)
    law = ScoreLaw(cumulants, skew[:, 0], copies, basis[:, sizes > 1e-10 * sizes.max(initial=0)].T / root)
    values = z[:, 0] - (law.nuisance @ (z[:, 0] * copies)) @ law.nuisance
    score = np.array([(values * copies) @ residual[:, 0]])
    return float(two_sided(law, values[None], score, np.array([span / dispersion]))[0])


def _projected(directions: Array, units: Units) -> list[Units]:
    return [units._replace(z=units.z[:, 0] @ directions)]


def two_sided(law: ScoreLaw, values: Array, scores: Array, spans: Array) -> Array:
    """log P(|score| >= |observed|) for each line of `values`, (scores, rows), which is orthogonal to the nuisance."""
    scale = np.sqrt((values * values) @ law.copies)
    values = values * (np.where(scores < 0, -1, 1) / scale)[:, None]
    near, spans = np.abs(scores) / scale, spans / scale
    own = _upper_tail(law, values, near, spans, np.full(len(near), -np.inf))
    other = _upper_tail(law, -values, mirrored(near, spans), spans, own - _NEGLIGIBLE)
    return np.minimum(np.logaddexp(own, other), 0.0)


def mirrored(scores: Array, spans: Array) -> Array:
    """The size of the first possible score of the opposite sign that is as large as the observed one."""
    steps = np.ceil(2 * scores / np.where(spans > 0, spans, 1) - 1e-6)
    return np.where(spans > 0, steps * spans - scores, scores)


def corrected(scores: Array, spans: Array) -> Array:
    """Standardised scores less half a step of their lattice, kept off zero, where r* is 0 / 0."""
    points = scores - spans / 2
    return np.where(np.abs(points) < 1e-2, 1e-2, points)


def tail_at(height: Array, tilt: Array, log_curvature: Array, spans: Array) -> Array:
    """The log of the upper tail, from the saddlepoint `tilt` and the minimum `height` of K(t) - t x."""
    root = np.sign(tilt) * np.sqrt(-2 * height)
    half = np.maximum(np.abs(tilt) * spans / 2, 1e-8)
    log_lattice = half + np.log(-np.expm1(-2 * half) / (2 * half))  # log(sinh(half) / half)
    tail = special.log_ndtr(-root - (np.log(tilt / root) + log_lattice + log_curvature / 2) / root)
    # Chernoff's bound holds always, and is exact at the end of the support, where the approximation breaks down.
    return np.fmin(tail, np.where(tilt > 0, height, 0.0))


def _upper_tail(law: ScoreLaw, values: Array, scores: Array, spans: Array, floor: Array) -> Array:
    """Minimise K(t) - t x by damped Newton steps. A line that falls below its floor has a tail of zero."""
    points, count = corrected(scores, spans), len(scores)
    tilt, height, log_curvature = np.zeros(count), np.zeros(count), np.zeros(count)
    field, move = np.zeros_like(values), values * points[:, None]
    advance, length, active = points.copy(), _damping(law, move), np.arange(count)
    for _ in range(200):
        trial = field[active] + length[active, None] * move[active]
        trial_tilt = tilt[active] + length[active] * advance[active]
        cumulants = law.cumulants(trial)
        trial_height = cumulants.value @ law.copies - trial_tilt * points[active]
        better = trial_height <= height[active] + 1e-12
        length[active[~better]] /= 2
        moved = active[better]
        field[moved], tilt[moved], height[moved] = trial[better], trial_tilt[better], trial_height[better]
        advance[moved], move[moved], log_curvature[moved], decrement = _newton_step(
            law, values[moved], cumulants.slope[better], cumulants.curvature[better], points[moved]
        )
        length[moved] = _damping(law, move[moved])
        unsettled = (decrement > 1e-9 * np.minimum(-height[moved], 1) ** 2) & (height[moved] > floor[moved])
        active = np.concatenate([moved[unsettled], active[~better & (length[active] > 1e-30)]])
        if not len(active):
            break
    return np.where(height > floor, tail_at(height, tilt, log_curvature, spans), -np.inf)


def _damping(law: ScoreLaw, move: Array) -> Array:
    """A step length that keeps the rows' variances from growing by orders of magnitude."""
    reach = (move * law.skew).max(axis=-1, initial=1.0)
    return np.where(reach > 1, np.log1p(reach) / reach, 1.0)


def _newton_step(
    law: ScoreLaw, values: Array, slope: Array, curvature: Array, points: Array
) -> tuple[Array, Array, Array, Array]:
    """The step in the score's tilt and in each row's, the Hessian's log-determinant, and the Newton decrement."""
    slope, curvature = slope * law.copies, curvature * law.copies
    weighted = curvature * values
    gradient, own = np.vecdot(slope, values) - points, np.vecdot(weighted, values)
    if not len(law.nuisance) or not len(values):
        advance = -gradient / own
        return advance, advance[:, None] * values, np.log(own), -advance * gradient
    gram = np.stack([(law.nuisance * line) @ law.nuisance.T for line in curvature]) + 1e-13 * np.eye(len(law.nuisance))
    cross, pull = weighted @ law.nuisance.T, slope @ law.nuisance.T
    along, back = np.moveaxis(np.linalg.solve(gram, np.stack([cross, pull], axis=-1)), -1, 0)
    own, gradient = own - np.vecdot(cross, along), gradient - np.vecdot(cross, back)
    advance = -gradient / own
    move = advance[:, None] * values - (back + advance[:, None] * along) @ law.nuisance
    return advance, move, np.log(own) + np.linalg.slogdet(gram)[1], np.vecdot(pull, back) - advance * gradient
