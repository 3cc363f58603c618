"""Minima on the edge of a model's domain, and starts inside it when a hypothesis leaves little room."""

import numpy as np

from wilks.models.base import Model
from wilks.numerics.types import Array
from wilks.solver.newton import Rule, Solution, Status, is_within_bounds, newton
from wilks.solver.subspace import Subspace

LIGHTEST_BARRIER = 1e-11
_BARRIERS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9, LIGHTEST_BARRIER)


def follow_barrier(model: Model, theta: Array, space: Subspace | None) -> Solution:
    """Minimise under a barrier that fades to nothing. Near the edge the path is straight, so it is extrapolated."""
    before = None
    for amount in _BARRIERS:
        softened, start = model.softened(amount), theta
        if before is not None:
            guess = theta + (theta - before) / 100
            start = np.where(np.isfinite(softened.loss(guess))[:, None], guess, theta)
        solution = newton(softened, start, Rule(1e-5 * amount, 1e-2 * amount, 0.9), space)
        before, theta = None if amount == _BARRIERS[0] else theta, solution.theta
    return solution


def walk_into(model: Model, theta: Array, space: Subspace) -> Array | None:
    """From a point of the domain, reach one that is also in the subspace, by moving the subspace there in stages."""
    softened, point, stride = model.softened(_BARRIERS[0]), theta[None], 0.5
    target = space.anchor
    space = space._replace(anchor=point - space.lift(point))
    for _ in range(60):
        centred = newton(softened, point, Rule(1e-3, most_steps=30), space)
        if centred.status[0] == Status.INFEASIBLE:
            return None
        is_inside = np.isfinite(softened.loss(centred.theta)[0])  # The last step was taken on trust.
        centre = centred.theta if is_inside else centred.theta - centred.step
        while True:
            anchor = target if stride >= 1 else space.anchor + stride * (target - space.anchor)
            moved = space._replace(anchor=anchor)
            point = moved.project(centre, centred.hessian)
            point = point if model.bounds is None else moved.place(point.clip(*model.bounds))
            if is_within_bounds(model, point) and np.isfinite(softened.loss(point)[0]):
                break
            stride /= 2
            if stride < 1e-5:
                return None
        if stride >= 1:
            return point[0]
        space, stride = moved, 2 * stride
    return None
