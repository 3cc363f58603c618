"""The one Newton method. It runs a batch of problems at once, and judges each by its Newton decrement."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from wilks.models.base import Model
from wilks.numerics.linalg import descent_step, diagonal
from wilks.numerics.types import Array
from wilks.solver.quasi_newton import quasi_newton
from wilks.solver.subspace import Subspace

_ROUNDING = (8 * np.finfo(float).eps) ** 2
_QUASI_NEWTON_ROUNDS = 4


class Status(IntEnum):
    CONVERGED = 0
    STALLED = 1  # The decrement is tiny but has stopped falling quickly: rounding, or a minimum at infinity.
    UNFINISHED = 2
    BLOCKED = 3  # No step lowers the loss.
    INFEASIBLE = 4  # The loss or its derivatives are not finite.


class Rule(NamedTuple):
    """When to stop. Squared decrements are measured in the model's `loss_unit`."""

    tolerance: float
    pause: float = 1e-8  # Below this, a decrement that falls by less than `progress` has stalled.
    progress: float = 0.05
    most_steps: int = 200


class Solution(NamedTuple):
    """Each member's end. The derivatives are from just before the last `step`, which is within the tolerance."""

    theta: Array
    gradient: Array
    hessian: Array
    step: Array
    loss: Any  # NaN unless it was needed on the way.
    status: Array


def newton(
    model: Model, theta: Array, rule: Rule, space: Subspace | None = None, curvature: Array | None = None
) -> Solution:
    """Minimise from each row of `theta`, which lies in `space`.

    Where Hessians are dear, the last one (at first, `curvature`) serves for further steps that need only gradients.
    """
    finished: list[tuple[Array, Solution]] = []
    active = np.arange(len(theta))
    loss = model.loss(theta) if model.estimates_dispersion else None
    previous = np.full(len(theta), np.inf)
    for count in range(rule.most_steps):
        if curvature is not None and model.hessian_cost > 1 and count < _QUASI_NEWTON_ROUNDS and not model.is_quadratic:
            theta = quasi_newton(model, theta, space, curvature, rule.tolerance * model.loss_unit(loss))
            loss = model.loss(theta) if model.estimates_dispersion else None
        gradient, curvature = model.derivatives(theta)
        step, decrement = newton_step(model, theta, gradient, curvature, space)
        unit = model.loss_unit(loss)
        going = decrement > rule.tolerance * unit
        slow = decrement > rule.progress * previous
        if np.count_nonzero(slow):
            floor = _ROUNDING * np.vecdot(theta * theta, diagonal(curvature))
            going &= ~(slow & (decrement < np.maximum(rule.pause * unit, floor)))
        moved, after, stuck = theta, loss, None
        if count + 1 < rule.most_steps and np.count_nonzero(going):
            moved, after, stuck = _advance(model, theta, step, decrement, loss, going)
            going = going if stuck is None else going & ~stuck
        if np.count_nonzero(going) < len(going) or count + 1 == rule.most_steps:
            status = _statuses(decrement, rule.tolerance * unit, going, stuck)
            ended = _ended(model, Solution(theta, gradient, curvature, step, loss, status))
            if count + 1 == rule.most_steps or not np.count_nonzero(going):
                return _gathered([*finished, (active, ended)])
            finished.append((active[~going], Solution._make(part[~going] for part in ended)))
            active, moved, decrement, curvature = active[going], moved[going], decrement[going], curvature[going]
            model, space = model.members(going), space and space.members(going)
            after = None if after is None else after[going]
        theta, loss, previous = moved, after, decrement
    raise AssertionError("the last step always returns")


def newton_step(
    model: Model, theta: Array, gradient: Array, hessian: Array, space: Subspace | None
) -> tuple[Array, Array]:
    """The step and its squared decrement. A parameter on a bound stays there while the loss presses it outwards."""
    if model.bounds is not None:
        low, high = theta <= model.bounds[0], theta >= model.bounds[1]
        if np.count_nonzero(low | high):
            space = space or Subspace.whole(model.size)
            slope = space.pull(gradient)
            space = space.holding((low & (slope >= 0)) | (high & (slope <= 0)))
            step = space.step(gradient, hessian, convex=model.is_convex)[0]
            space = space.holding((low & (step < 0)) | (high & (step > 0)))
    if space is None:
        return descent_step(gradient, hessian, convex=model.is_convex)
    return space.step(gradient, hessian, convex=model.is_convex)


def _advance(
    model: Model, theta: Array, step: Array, decrement: Array, loss: Array | None, going: Array
) -> tuple[Array, Array | None, Array | None]:
    """The next point, its loss if that is tracked, and the members that could not move."""
    reach = None if model.is_quadratic else model.reach(theta, step)
    if reach is None and not model.is_quadratic:
        return _line_search(model, theta, step, decrement, model.loss(theta) if loss is None else loss, going)
    # The self-concordant step: it is sure to lower the loss, so the loss is not evaluated.
    if reach is not None and np.count_nonzero(reach > 1):
        step = step * np.where(reach > 1, np.log1p(reach) / reach, 1.0)[:, None]
    theta = theta + step
    return theta, model.loss(theta) if model.estimates_dispersion else None, None


def _line_search(
    model: Model, theta: Array, step: Array, decrement: Array, loss: Array, going: Array
) -> tuple[Array, Array, Array]:
    """Shorten each step until the loss falls enough. A change too small to show in the loss need only be finite."""
    length = np.ones(len(theta))
    if model.bounds is not None:
        room = (np.where(step < 0, *model.bounds) - theta) / step
        length = np.where(step == 0, 1.0, room * (1 + 1e-12)).min(axis=1).clip(0, 1)
    slack = np.where(decrement < 1e-6 * model.loss_unit(loss), 1e-6 * model.loss_unit(loss), 1e-14 * np.abs(loss))
    theta, loss, searching = theta.copy(), loss.copy(), going.copy()
    for attempt in range(45):
        trial = _within_bounds(model, theta[searching] + length[searching, None] * step[searching])
        losses = model.members(searching).loss(trial)
        better = np.isfinite(losses) & (losses <= (loss + slack - 1e-4 * length * decrement)[searching])
        found = np.flatnonzero(searching)[better]
        theta[found], loss[found], searching[found] = trial[better], losses[better], False
        if not np.count_nonzero(searching):
            break
        length *= 0.5 if attempt < 10 else 0.1
    return theta, loss, searching


def _within_bounds(model: Model, theta: Array) -> Array:
    return theta if model.bounds is None else theta.clip(*model.bounds)


def _statuses(decrement: Array, tolerance: Array | float, going: Array, stuck: Array | None) -> Array:
    status = (decrement > tolerance).astype(np.int8) + going
    if stuck is not None:
        status[stuck] = Status.BLOCKED
    status[~np.isfinite(decrement)] = Status.INFEASIBLE
    return status


def _ended(model: Model, solution: Solution) -> Solution:
    """Add the last step where it is sound: it costs nothing, and doubles the digits."""
    theta, gradient, hessian, step, loss, status = solution
    if not model.has_boundary:
        theta = _within_bounds(model, np.where(status[:, None], theta, theta + step))
    if loss is None:
        loss = np.full(len(theta), np.nan)
    else:
        status[~np.isfinite(loss)] = Status.INFEASIBLE
    return Solution(theta, gradient, hessian, step, loss, status)


def _gathered(parts: list[tuple[Array, Solution]]) -> Solution:
    if len(parts) == 1:
        return parts[0][1]
    positions, solutions = zip(*parts, strict=True)
    order = np.argsort(np.concatenate(positions))
    return Solution._make(np.concatenate(field)[order] for field in zip(*solutions, strict=True))
