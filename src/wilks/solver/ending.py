"""What a search on a user's loss has found: a minimum, a ridge, a limit at infinity, or nothing that can be tested."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from wilks.models.custom import CustomModel, without_directions
from wilks.numerics.conditioning import Coordinates
from wilks.numerics.linalg import diagonal, null_space, rescaled, unit_scale
from wilks.numerics.stencils import Expansion, first_frame
from wilks.numerics.types import Array
from wilks.solver.descent import Descent
from wilks.solver.existence import Recession
from wilks.solver.exploration import Exploration, explore
from wilks.solver.newton import Status
from wilks.solver.optimum import Optimum
from wilks.solver.subspace import Subspace

_KINKED = 0.02


class Ending(NamedTuple):
    """If the optimum has not converged, `fault` says why, and `culprits` marks the parameters at fault."""

    optimum: Optimum
    exploration: Exploration
    fault: str | None = None  # "kink", "edge", "unbounded" or "stuck"
    culprits: Array | None = None

    @property
    def model(self) -> CustomModel:
        return cast(CustomModel, self.optimum.model)


def solve(model: CustomModel) -> Ending:
    """Search, and judge the end. The optimum's model is the one to test with."""
    exploration = explore(model, model.restarts, Subspace.whole(model.size))
    best = exploration.best
    best.model.is_rugged = exploration.n_minima > 1 or exploration.passed_over
    found = best.expansion or best.model.expansion(best.theta)
    if found is None:
        return _failure(exploration, None)
    if best.escape is not None and best.has_ended:
        return Ending(_at_infinity(best, found, best.escape), exploration)
    if model.coordinates.matrix is None and (matrix := _conditioning(best.model, found.scores)) is not None:
        model = model.changed(start=best.theta).rebased(matrix)
        return solve(model.changed(frame=first_frame(np.ones(model.size))))
    if not best.has_ended:
        return _failure(exploration, found)
    return _at_minimum(exploration, found)


def _conditioning(model: CustomModel, scores: Array) -> Array | None:
    """A change of the unbounded parameters, if they are so nearly redundant that a Hessian would lose its digits."""
    free = np.flatnonzero(np.isinf(model.limits).all(axis=0) & scores.any(axis=0))
    if not 1 < len(free) < len(scores) - 1:
        return None
    scale = unit_scale(np.vecdot(scores.T, scores.T)[free])
    if np.linalg.eigvalsh(rescaled((scores.T @ scores)[np.ix_(free, free)], scale))[0] > 1e-8:
        return None
    _, values, axes = np.linalg.svd(scores[:, free] * scale, full_matrices=False)
    if values[-1] < 1e-8:
        return None
    matrix = np.eye(model.size)
    matrix[np.ix_(free, free)] = scale[:, None] * axes.T / values * np.sqrt(len(scores))
    return matrix


def _tested(model: CustomModel, found: Expansion) -> CustomModel:
    """The model with the frame and the scales that suit its optimum."""
    matrix, sizes = model.coordinates.matrix, unit_scale(diagonal(found.hessian))
    coordinates = Coordinates(sizes if matrix is None else np.abs(matrix) @ sizes, matrix)
    return model.changed(frame=found.frame, coordinates=coordinates)


def _at_minimum(exploration: Exploration, found: Expansion) -> Ending:
    best = exploration.best
    model, theta, free = _tested(best.model, found), best.theta, ~best.is_pinned
    measures, flat = model.redundancy(found.scores)
    if len(measures) and _is_ridge(best, found, flat):
        model, found = model.changed(is_redundant=True), without_directions(found, flat, measures)
        free[measures] = False
        found = found._replace(roughness=found.roughness * ~flat.any(axis=1))
    hessian = found.hessian[np.ix_(free, free)]
    if len(null_space(hessian)[0]) or (found.roughness > _KINKED).any():
        return _failure(exploration, found)
    step = np.zeros(model.size)
    step[free] = -np.linalg.solve(hessian, found.gradient[free])
    if -step @ found.gradient > 1e-14 * model.unit and not best.expansion:  # Newton is slow at a kink in the slope.
        end = replace(best, model=model).polished()
        if (polished := model.expansion(end.theta[0])) is not None:
            theta, found, step = end.theta[0], polished, 0 * step
    theta = (theta + step).clip(*model.limits)
    flat_or_none = flat if model.is_redundant else None
    return Ending(
        Optimum(model, theta, found.gradient, found.hessian, Status.CONVERGED, flat=flat_or_none), exploration
    )


def _is_ridge(best: Descent, found: Expansion, flat: Array) -> bool:
    """Scores also vanish along a direction that fits one row exactly, but not a little further on."""
    model, scale = best.model, unit_scale(diagonal(found.hessian))
    flat = flat / np.linalg.norm(flat.T / scale, axis=1)
    if not (np.abs(np.vecdot(flat.T @ found.hessian, flat.T)) < 1e-4).all():
        return False
    nearby = best.theta + np.sqrt(model.n * model.unit) / 10 * flat.sum(axis=1) * ~best.is_pinned
    there = model.expansion(nearby)
    return there is None or len(model.redundancy(there.scores)[0]) > 0


def _at_infinity(best: Descent, found: Expansion, way: Array) -> Optimum:
    """The other parameters keep the information that is left at the end of the way."""
    model, theta, infinite = _tested(best.model, found), best.theta, way != 0
    travel = np.maximum(np.abs(way), np.abs(theta))
    alone = infinite & ~(np.abs(diagonal(found.hessian)) * travel**2 > 1e-2 * model.unit)
    basis, measures, together = np.eye(model.size)[:, alone], np.flatnonzero(alone), np.where(alone, 0.0, way)
    if together.any():
        measure = np.abs(together / travel.clip(1e-300)).argmax()
        basis, measures = np.column_stack([basis, together / together[measure]]), np.append(measures, measure)
    found = without_directions(found, basis, measures)
    axes = np.diag(way)[:, infinite]
    # Null fits start from the approach, and need a slope that still shows.
    approach = next((point for point in best.trail if model.loss(point[None])[0] < best.loss + model.unit / 20), theta)
    model.horizon = np.where(np.isin(np.arange(model.size), measures) & (approach * way > 0), approach, np.nan)
    recession = Recession(axes, np.eye(axes.shape[1]), way, approach)
    return Optimum(
        model, theta, found.gradient, found.hessian, Status.STALLED, best.limit, recession=recession, flat=axes
    )


def _failure(exploration: Exploration, found: Expansion | None) -> Ending:
    best = exploration.best
    optimum = Optimum(best.model, best.theta, best.end.gradient[0], best.end.hessian[0], Status.UNFINISHED)
    return Ending(optimum, exploration, *_fault(best, found))


def _fault(best: Descent, found: Expansion | None) -> tuple[str, Array]:
    model, theta = best.model, best.theta
    ratios = np.abs(theta / model.start)
    running = ((ratios > 1e12) | (ratios < 1e-12)) & (model.start != 0) & (theta != 0)
    earlier = theta * np.where(running, np.where(ratios > 1, 1e-3, 1e3), 1.0)
    if running.any() and not model.loss(earlier[None])[0] < best.loss + model.unit / 10:
        return "unbounded", running
    nudges = 1e-7 * np.diag(np.abs(theta)) * ~best.is_pinned
    at_edge = ~np.isfinite(model.loss(theta + nudges) + model.loss(theta - nudges))
    if at_edge.any():
        return "edge", at_edge
    if found is not None:
        squares = model.sampling.total(found.scores.T**2)
        is_straight = np.abs(diagonal(found.hessian)) * model.unit < 1e-6 * squares
        if (kinked := (found.roughness > _KINKED) | is_straight).any():
            return "kink", kinked
    return "stuck", np.ones(model.size, dtype=bool)
