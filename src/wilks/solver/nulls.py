"""Fits under linear hypotheses, started from the full fit: together where that is safe, and else one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from wilks.models.base import MOST_BATCH_CELLS, Model
from wilks.models.quadratic import Paraboloid
from wilks.numerics.design import slices
from wilks.numerics.types import Array
from wilks.solver.boundary import walk_into
from wilks.solver.newton import Status, is_within_bounds, newton
from wilks.solver.optimum import Optimum, exact_rule, known_unit, minimise, optimum_of
from wilks.solver.subspace import Subspace


def minimise_near(
    model: Model, full: Optimum, spaces: Sequence[Subspace], guesses: Sequence[Array | None] | None = None
) -> Iterator[Optimum]:
    """The minimum in each subspace, started from the full fit (or a guess), and sharing passes over the data."""
    guesses = guesses or [None] * len(spaces)
    is_batched = [_shares_limit(full, space) for space in spaces]
    batched = _minimise_together(full, list(compress(spaces, is_batched)), list(compress(guesses, is_batched)))
    for space, guess, is_member in zip(spaces, guesses, is_batched, strict=True):
        found = next(batched) if is_member else None
        if found is not None and found.status == Status.CONVERGED and is_within_bounds(model, found.theta):
            yield found
        else:
            yield _minimise_alone(model, full, space, guess if found is None or full.held is not None else found.theta)


def _shares_limit(full: Optimum, space: Subspace) -> bool:
    """Whether the subspace has the full fit's directions of recession, if any. It cannot have others."""
    if full.held is None or full.on_boundary or not full.converged:
        return full.is_regular
    return bool(space.free[0, full.held].all() and full.is_determined(space.equations()[0]).all())


def _minimise_together(full: Optimum, spaces: list[Subspace], guesses: list[Array | None]) -> Iterator[Optimum]:
    """Batches of null fits that need no certificate of their own."""
    model = full.model
    solved = Paraboloid(model, full.theta, full.loss, full.hessian) if model.is_quadratic else model
    is_costly = model.estimates_dispersion and solved.hessian_cost > 1
    rule = exact_rule(model, known_unit(model, full.loss) if is_costly else None)
    for part in slices(len(spaces), max(min(model.batch_size, MOST_BATCH_CELLS // model.size**2), 1)):
        batch = Subspace.stack(spaces[part]) if full.held is None else Subspace.stack(spaces[part]).holding(full.held)
        origins = np.array([full.theta if guess is None else guess for guess in guesses[part]])
        starts = batch.project(origins, full.hessian[None])
        starts = starts if model.bounds is None else batch.place(starts.clip(*model.bounds))
        solution = newton(solved, starts, rule, batch, full.hessian[None])
        for member in range(len(starts)):
            found = optimum_of(model, solution, member)
            if full.recession is not None:
                recession = full.recession._replace(approach=full.recession.approach + found.theta - full.theta)
                found = replace(found, recession=recession, flat=full.flat, held=full.held)
            yield found


def _minimise_alone(model: Model, full: Optimum, space: Subspace, guess: Array | None) -> Optimum:
    """One null fit, by every means. A subspace that only touches the domain is reached from just inside."""
    found = minimise(model, space, _fallback_starts(model, full, space, guess))
    if found.status != Status.INFEASIBLE or not model.has_boundary:
        return found
    inner, nearby = _inner_point(model, full.centre)[None], []
    for share in (1e-7, 1e-9):
        moved = space._replace(anchor=space.anchor + share * (inner - space.place(inner)))
        nearby.append(minimise(model, moved, _fallback_starts(model, full, moved, None)))
        if not nearby[-1].converged:
            return found
    # The loss settles only if every row that is held on the edge has its response there.
    return nearby[1] if nearby[1].loss - nearby[0].loss < 1e-2 * model.loss_unit(nearby[0].loss) else found


def _inner_point(model: Model, otherwise: Array) -> Array:
    return next((point for point in model.starts() if np.isfinite(model.loss(point[None])[0])), otherwise)


def _fallback_starts(model: Model, full: Optimum, space: Subspace, guess: Array | None) -> Iterator[Array]:
    """Every plausible start in the subspace, the lowest loss first; then one found by walking there."""
    centre = full.centre
    points = [point for point in (guess, centre) if point is not None and np.isfinite(point).all()]
    rows, values = space.equations()
    # Near separation the loss depends on the coefficients' ratios, so a point is also scaled as a whole.
    points += [point * np.linalg.lstsq((rows @ point)[:, None], values)[0] for point in points if values.any()]
    candidates = space.place(
        np.array([*points, *islice(model.starts(), 1 if model.is_defined_everywhere else 2), np.zeros(model.size)])
    )
    losses = model.loss(candidates)
    for member in np.argsort(losses):
        if np.isfinite(losses[member]) and is_within_bounds(model, candidates[member]):
            yield candidates[member]
    walked = walk_into(model, _inner_point(model, centre), space)
    if walked is not None and is_within_bounds(model, walked):
        yield walked
