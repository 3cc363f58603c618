"""Null fits and refits of a user's loss. They may run to infinity, or need other starts, as the full fit may."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from wilks.models.base import Model
from wilks.models.custom import CustomModel
from wilks.numerics.types import Array
from wilks.solver.boundary import walk_into
from wilks.solver.descent import Descent
from wilks.solver.exploration import explore
from wilks.solver.newton import Solution, Status
from wilks.solver.nulls import minimise_near
from wilks.solver.optimum import Optimum
from wilks.solver.restarts import restarted
from wilks.solver.subspace import Subspace


def null_fits(
    model: Model, full: Optimum, spaces: Sequence[Subspace], guesses: Sequence[Array | None] | None
) -> Iterator[Optimum]:
    """As `minimise_near`. Guesses mark the steps of a profile, which stays in the full fit's valley."""
    if not isinstance(model, CustomModel):
        nulls = minimise_near(model, full, spaces, guesses)
        return map(partial(restarted, model), nulls, spaces) if guesses is None else nulls
    pairs = zip(spaces, guesses or [None] * len(spaces), strict=True)
    return (_null_fit(model, full, space, guess, widely=guesses is None and model.is_rugged) for space, guess in pairs)


def _search(model: CustomModel, start: Array, space: Subspace | None, *, widely: bool) -> Descent:
    """The end from one start, or from many if that one leads nowhere."""
    model, space = model.changed(start=start), space or Subspace.whole(model.size)
    best = None if widely else explore(model, 0, space).best
    return best if best is not None and best.has_ended else explore(model, model.restarts, space).best


def _null_fit(model: CustomModel, full: Optimum, space: Subspace, guess: Array | None, *, widely: bool) -> Optimum:
    origins = np.array([full.centre, *([] if guess is None else [guess])])
    projections = [space.project(origin[None], full.hessian[None]) for origin in origins if full.is_regular]
    starts = space.place(np.vstack([origins, *projections]).clip(*model.limits))
    is_fixed = space.is_fixed
    nowhere = Optimum(model, starts[0], full.gradient * np.nan, full.hessian * np.nan, Status.INFEASIBLE)
    if not full.converged:
        return replace(nowhere, status=Status.UNFINISHED)
    if (starts[0].clip(*model.limits) != starts[0])[is_fixed].any():
        return nowhere
    best = _search(model, starts[np.nan_to_num(model.loss(starts), nan=math.inf).argmin()], space, widely=widely)
    if best.loss == math.inf and (walked := walk_into(model, full.centre, space)) is not None:
        best = _search(model, walked, space, widely=False)
    if best.loss == math.inf:
        return nowhere
    if not best.has_ended and (blocked := best.is_pinned & ~space.free[0] & ~is_fixed).any():
        best = _search(model, best.theta, _also_fixing(space, blocked, best.theta), widely=False)
    end = best.polished() if best.has_ended and best.escape is None else best.end
    status = Status.STALLED if best.has_ended else Status.UNFINISHED
    null = Optimum(model, end.theta[0], end.gradient[0], end.hessian[0], status)
    return null if best.escape is None else replace(null, known_loss=best.limit, flat=best.escape[:, None])


def _also_fixing(space: Subspace, chosen: Array, theta: Array) -> Subspace:
    """The solver holds only free parameters on their bounds. One that follows others must join the equations."""
    rows, values = space.equations()
    rows, values = np.vstack([np.eye(len(theta))[chosen], rows]), np.append(theta[chosen], values)
    return Subspace.where(rows, values, np.ones(len(theta)))


def mended_batch(model: Model, solution: Solution, starts: Array, space: Subspace | None, *, widely: bool) -> Solution:
    """A batch of refits to simulated data, with those that failed, or all if `widely`, searched for again."""
    if not isinstance(model, CustomModel):
        return solution
    solution = Solution._make(np.array(field) for field in solution)
    for member in np.flatnonzero((solution.status > Status.STALLED) | widely):
        best = _search(model.members(np.array([member])), starts[member], space, widely=widely)
        if best.has_ended:
            for field, values in zip(solution, best.end, strict=True):
                field[member] = values[0]
            solution.status[member] = Status.STALLED
    return solution
