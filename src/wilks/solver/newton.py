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
_FAR_REACH = 100  # An outlier that has faded can cut the sure step to a crawl, so beyond this the loss is asked.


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
    most_trials: int = 45  # Of one step's length.
    unit: float | None = None  # A positive stand-in for an estimated dispersion, which spares passes for the loss.


class Solution(NamedTuple):
    """Each member's end. The derivatives are from just before the last `step`, which is within the tolerance."""

    theta: Array
    gradient: Array
    hessian: Array
    step: Array
    loss: Any  # NaN unless it was needed on the way.
    status: Array


class _Move(NamedTuple):
    theta: Array
    loss: Array | None
    is_full: bool  # Whether no member's step was shortened.
    stuck: Array | None = None


def newton(
    model: Model, theta: Array, rule: Rule, space: Subspace | None = None, curvature: Array | None = None
) -> Solution:
    """Minimise from each row of `theta`, which lies in `space`.

    Where Hessians are dear, the last one (at first, `curvature`) serves for further steps that need only gradients.
    """
    finished: list[tuple[Array, Solution]] = []
    active = np.arange(len(theta))
    previous: Array | None = None
    follows_loss = model.estimates_dispersion and rule.unit is None
    loss = model.loss(theta) if follows_loss else None
    unit, was_full = rule.unit or model.loss_unit(loss), False
    saves_hessians = model.hessian_cost > 1 and not model.is_quadratic
    for count in range(1, rule.most_steps + 1):
        if saves_hessians and curvature is not None and count <= _QUASI_NEWTON_ROUNDS:
            theta, loss = quasi_newton(model, theta, space, curvature, rule.tolerance * unit), None
        gradient, curvature = model.derivatives(theta)
        step, decrement = newton_step(model, theta, gradient, curvature, space)
        going, any_slow = _judge(rule, theta, curvature, decrement, previous, unit)
        if follows_loss and np.count_nonzero(going) < len(going):  # The unit has shrunk with the loss.
            loss = model.loss(theta) if loss is None else loss
            unit = model.loss_unit(loss)
            going, any_slow = _judge(rule, theta, curvature, decrement, previous, unit)
        stuck, n_going = None, np.count_nonzero(going) if count < rule.most_steps else 0
        if n_going:
            move = _advance(model, rule, theta, step, decrement, loss, going, trusting=was_full and not any_slow)
            if (stuck := move.stuck) is not None:
                going = going & ~stuck
                n_going = np.count_nonzero(going)
        if n_going < len(going):
            status = _statuses(decrement, rule.tolerance * unit, going, stuck)
            ended = _ended(model, theta, gradient, curvature, step, loss, status)
            if not n_going:
                return _gathered([*finished, (active, ended)]) if finished else ended
            finished.append((active[~going], Solution._make(part[~going] for part in ended)))
            active, decrement, curvature = active[going], decrement[going], curvature[going]
            model, space = model.members(going), space and space.members(going)
            move = _Move(move.theta[going], None if move.loss is None else move.loss[going], move.is_full)
            unit = unit[going] if isinstance(unit, np.ndarray) else unit
        theta, loss, was_full, previous = move.theta, move.loss, move.is_full, decrement
    raise AssertionError("the last step always returns")


def _judge(
    rule: Rule, theta: Array, hessian: Array, decrement: Array, previous: Array | None, unit: Array | float
) -> tuple[Array, bool]:
    """Which members go on, and whether any has made slow progress."""
    going = decrement > rule.tolerance * unit
    if previous is None or not np.count_nonzero(slow := decrement > rule.progress * previous):
        return going, False
    rounding = _ROUNDING * np.vecdot(theta * theta, diagonal(hessian))
    return going & ~(slow & (decrement < np.maximum(rule.pause * unit, rounding))), True


def newton_step(
    model: Model, theta: Array, gradient: Array, hessian: Array, space: Subspace | None
) -> tuple[Array, Array]:
    """The step and its squared decrement. A parameter on a bound stays there while the loss presses it outwards."""
    if model.is_convex or model.is_likelihood:
        return _bounded_step(model, theta, gradient, hessian, space)
    unit = model.loss_unit(None)  # What counts as a saddle depends on the loss's unit.
    step, decrement = _bounded_step(model, theta, gradient / unit, hessian / unit, space)
    return step, decrement * unit


def _bounded_step(
    model: Model, theta: Array, gradient: Array, hessian: Array, space: Subspace | None
) -> tuple[Array, Array]:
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
    model: Model, rule: Rule, theta: Array, step: Array, decrement: Array, loss: Any, going: Array, *, trusting: bool
) -> _Move:
    """Take each step, or as much of it as is safe. Once full steps converge quickly, they are taken on trust."""
    if model.is_quadratic or (trusting and model.is_defined_everywhere and is_within_bounds(model, theta + step)):
        return _Move(theta + step, None, True)
    reach = model.reach(theta, step)
    if reach is not None and not np.count_nonzero(reach > 1.0):
        return _Move(theta + step, None, True)
    if reach is None or np.count_nonzero(going & (reach > _FAR_REACH)):
        return _line_search(model, rule, theta, step, decrement, model.loss(theta) if loss is None else loss, going)
    # The self-concordant step: it is sure to lower the loss, so the loss is not evaluated.
    return _Move(theta + step * np.where(reach > 1, np.log1p(reach) / reach, 1.0)[:, None], None, False)


def _line_search(
    model: Model, rule: Rule, theta: Array, step: Array, decrement: Array, loss: Array, going: Array
) -> _Move:
    """Shorten each step until the loss falls enough. A change too small to show in the loss need only be finite."""
    length = np.ones(len(theta))
    if model.bounds is not None:
        room = (np.where(step < 0, *model.bounds) - theta) / step
        length = np.where(step == 0, 1.0, room * (1 + 1e-12)).min(axis=1).clip(0, 1)
    slack = np.where(decrement < 1e-6 * model.loss_unit(loss), 1e-6 * model.loss_unit(loss), 1e-14 * np.abs(loss))
    theta, loss, searching = theta.copy(), loss.copy(), going.copy()
    for attempt in range(rule.most_trials):
        trial = _clipped(model, theta[searching] + length[searching, None] * step[searching])
        losses = model.members(searching).loss(trial)
        better = np.isfinite(losses) & (losses <= (loss + slack - 1e-4 * length * decrement)[searching])
        found = np.flatnonzero(searching)[better]
        theta[found], loss[found], searching[found] = trial[better], losses[better], False
        if not np.count_nonzero(searching):
            break
        length *= 0.5 if attempt < 10 else 0.1
    return _Move(theta, loss, attempt == 0, searching)


def is_within_bounds(model: Model, theta: Array) -> bool:
    return model.bounds is None or bool(((theta >= model.bounds[0]) & (theta <= model.bounds[1])).all())


def _clipped(model: Model, theta: Array) -> Array:
    return theta if model.bounds is None else theta.clip(*model.bounds)


def _statuses(decrement: Array, tolerance: Array | float, going: Array, stuck: Array | None) -> Array:
    if np.count_nonzero(decrement <= tolerance) == len(decrement):
        return np.zeros(len(decrement), dtype=np.int8)
    status = (decrement > tolerance).astype(np.int8) + going
    if stuck is not None:
        status[stuck] = Status.BLOCKED
    status[~np.isfinite(decrement)] = Status.INFEASIBLE
    return status


def _ended(
    model: Model, theta: Array, gradient: Array, hessian: Array, step: Array, loss: Any, status: Array
) -> Solution:
    """Add the last step where it is sound: it costs nothing, and doubles the digits."""
    if not model.has_boundary:
        theta = _clipped(model, theta + (np.where(status[:, None], 0.0, step) if np.count_nonzero(status) else step))
    if loss is None:
        loss = np.full(len(theta), np.nan)
    else:
        status[~np.isfinite(loss)] = Status.INFEASIBLE.value
    return Solution(theta, gradient, hessian, step, loss, status)


def _gathered(parts: list[tuple[Array, Solution]]) -> Solution:
    positions, solutions = zip(*parts, strict=True)
    order = np.argsort(np.concatenate(positions))
    return Solution._make(np.concatenate(field)[order] for field in zip(*solutions, strict=True))
