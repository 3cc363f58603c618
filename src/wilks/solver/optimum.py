"""From starting points to a certified minimum: interior, on the edge of the domain, or at infinity."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from wilks.models.base import MOST_BATCH_CELLS, Model
from wilks.models.quadratic import Paraboloid
from wilks.numerics.caching import cached_property
from wilks.numerics.design import slices
from wilks.numerics.linalg import is_orthogonal, safe_inverse_root
from wilks.numerics.types import Array
from wilks.solver.boundary import LIGHTEST_BARRIER, follow_barrier, walk_into
from wilks.solver.existence import Recession, find_recession
from wilks.solver.newton import Rule, Solution, Status, is_within_bounds, newton
from wilks.solver.subspace import Subspace

_STEPS_BEFORE_BARRIER = 25
_PATIENT_ROUNDS = 30


@dataclass(frozen=True)
class Optimum:
    """A minimum within a subspace. If it lies at infinity, `model` is the limit and `theta` its finite part."""

    model: Model
    theta: Array
    gradient: Array
    hessian: Array
    status: Status
    known_loss: float = math.nan
    root: Array | None = None  # With no constraint and a well-conditioned Hessian, its `safe_inverse_root`.
    on_boundary: bool = False
    recession: Recession | None = None
    flat: Array | None = None  # Columns: the directions in which `theta` is arbitrary.
    held: Array | None = None  # At a limit, whether each parameter is one that was set to zero to fix those.

    @property
    def converged(self) -> bool:
        return self.status <= Status.STALLED

    @property
    def is_regular(self) -> bool:
        return self.converged and not self.on_boundary and self.flat is None

    def is_determined(self, rows: Array) -> Array:
        """Whether each linear function of the parameters has one finite estimate."""
        return is_orthogonal(rows, self.flat)

    @property
    def centre(self) -> Array:
        """A finite point whose loss is the least, or all but."""
        return self.theta if self.recession is None else self.recession.approach

    @cached_property
    def loss(self) -> float:
        """The least loss; infinite if no point of the subspace is in the model's domain."""
        if self.status == Status.INFEASIBLE:
            return math.inf
        with np.errstate(all="ignore"):
            return float(self.model.loss(self.theta[None])[0]) if math.isnan(self.known_loss) else self.known_loss

    @property
    def smooth_model(self) -> Model:
        """The model whose derivatives are finite here."""
        return self.model.softened(LIGHTEST_BARRIER) if self.on_boundary else self.model


def exact_rule(model: Model, unit: float | None = None) -> Rule:
    """Stop when the Hessian, and with it each standard error, is within about 1e-9 (on large data, 5e-8)."""
    tolerance = min(model.n * (2e-15 if model.hessian_cost > 1 else 1e-18), 1e-10)
    if model.has_boundary:  # Steps that must be cut ever shorter are creeping along the edge: the barrier is quicker.
        return Rule(tolerance, most_steps=_STEPS_BEFORE_BARRIER, most_trials=6, unit=unit)
    return Rule(tolerance, unit=unit)


def minimise(model: Model, space: Subspace | None = None, starts: Iterable[Array] | None = None) -> Optimum:
    """The minimum from the first start that leads to one. Failing that, the best point found, with its status."""
    failures = []
    for theta, curvature, unit in _origins(model, space, model.starts() if starts is None else starts):
        if model.has_boundary and not np.isfinite(model.softened(0.1).loss(theta)[0]):
            continue
        found = _settle(model, newton(model, theta, exact_rule(model, unit), space, curvature), space, theta)
        if found.converged:
            return found
        failures.append(found)
    nowhere = np.full(model.size, np.nan)
    failures.append(Optimum(model, nowhere, nowhere, np.outer(nowhere, nowhere), Status.INFEASIBLE))
    return min(failures, key=lambda failure: failure.loss)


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
    rule = exact_rule(model, _known_unit(model, full.loss) if is_costly else None)
    for part in slices(len(spaces), max(min(model.batch_size, MOST_BATCH_CELLS // model.size**2), 1)):
        batch = Subspace.stack(spaces[part]) if full.held is None else Subspace.stack(spaces[part]).holding(full.held)
        origins = np.array([full.theta if guess is None else guess for guess in guesses[part]])
        starts = batch.project(origins, full.hessian[None])
        starts = starts if model.bounds is None else batch.place(starts.clip(*model.bounds))
        solution = newton(solved, starts, rule, batch, full.hessian[None])
        for member in range(len(starts)):
            found = _optimum(model, solution, member)
            if full.recession is not None:
                recession = full.recession._replace(approach=full.recession.approach + found.theta - full.theta)
                found = replace(found, recession=recession, flat=full.flat, held=full.held)
            yield found


def minimise_batch(
    model: Model, theta: Array, space: Subspace | None, tolerance: float = 1e-10, curvature: Array | None = None
) -> Solution:
    """Minimise for many responses. A member with no finite minimum runs on until it is close to its limit."""
    rule = Rule(tolerance, 1e-7, 0.9, _STEPS_BEFORE_BARRIER // 2 if model.has_boundary else 150)
    solution = newton(model, theta, rule, space, curvature)
    unsettled = solution.status > Status.STALLED
    if model.has_boundary and unsettled.any():
        solution = Solution._make(np.array(field) for field in solution)
        edge = follow_barrier(model.members(unsettled), theta[unsettled], space and space.members(unsettled))
        for field, values in zip(solution, edge, strict=True):
            field[unsettled] = values
    return solution


class _Origin(NamedTuple):
    """A start, with what a nearby fit says of the Hessian and of the loss's unit."""

    theta: Array
    curvature: Array | None = None
    unit: float | None = None


def _origins(model: Model, space: Subspace | None, starts: Iterable[Array]) -> Iterator[_Origin]:
    """Each start, after its warm version: a subsample that barely holds some level can send that far astray."""
    for start in starts:
        if space is None and (warm := _warm_start(model, start[None])):
            yield warm
        yield _Origin(start[None] if space is None else space.place(start[None]))


def _warm_start(model: Model, theta: Array) -> _Origin | None:
    """A rough fit to a subsample, and its Hessian scaled up to all the rows."""
    sample = model.subsample()
    if sample is not None:
        rough = newton(sample, theta, Rule(max(model.size / 10, 1.0), most_steps=8))
        # A fit to some rows may give others a mean outside the domain.
        if rough.status[0] == Status.CONVERGED and (
            model.is_defined_everywhere or np.isfinite(model.loss(rough.theta))
        ):
            return _Origin(rough.theta, rough.hessian * (model.n / sample.n), _known_unit(sample, rough.loss[0]))
    return None


def _known_unit(model: Model, least_loss: float) -> float | None:
    return float(model.loss_unit(least_loss)) if model.estimates_dispersion and least_loss > 0 else None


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


def _optimum(model: Model, solution: Solution, member: int = 0, root: Array | None = None) -> Optimum:
    theta, gradient, hessian, _, loss, status = solution
    return Optimum(
        model, theta[member], gradient[member], hessian[member], Status(status[member]), float(loss[member]), root
    )


def _settle(model: Model, solution: Solution, space: Subspace | None, start: Array) -> Optimum:
    """Certify where the solver stopped, or go on to the limit or the edge that it was heading for."""
    status = Status(solution.status[0])
    if status == Status.CONVERGED:
        root = safe_inverse_root((solution.hessian if space is None else space.restrict(solution.hessian))[0])
        # The drift also bounds the Hessian's relative error, which a rare level can keep large.
        if root is not None and model.drift(solution.theta, solution.step)[0] < 2e-6:
            return _optimum(model, solution, root=root if space is None else None)
    if status == Status.INFEASIBLE and not model.has_boundary:
        return _optimum(model, solution)
    if model.has_boundary and status > Status.STALLED:
        edge = follow_barrier(model, start, space)
        solution = newton(model, edge.theta, exact_rule(model)._replace(most_steps=6), space)
        if solution.status[0] > Status.STALLED or (solution.status[0] and _hugs_edge(model, edge)):
            return _on_edge(model, edge, space)
    return _at_limit(model, solution, space) or _patiently(model, solution.theta, space, start)


def _patiently(model: Model, theta: Array, space: Subspace | None, start: Array) -> Optimum:
    """Go on while there is any progress, and look again for a limit."""
    for _ in range(_PATIENT_ROUNDS):
        solution = newton(model, theta, Rule(exact_rule(model).tolerance / 1e4, 1e-9, 0.9), space)
        if model.is_defined_everywhere or solution.status[0] != Status.STALLED:
            break
        # A row that is pressed against the domain's edge shrinks the decrement, though the loss can still fall.
        (before, after), theta = model.loss(np.vstack([theta, solution.theta])), solution.theta
        if not before - after > 1e-8 * max(float(model.loss_unit(after)), 1e-5 * abs(after)):
            break
    else:
        solution.status[0] = Status.UNFINISHED
    status = Status(solution.status[0])
    limit = _at_limit(model, solution, space) if model.drift(solution.theta, solution.step)[0] >= 0.5 else None
    if limit is None and status != Status.CONVERGED and not model.is_defined_everywhere:
        # Under a power link a mean fades so slowly that the Hessian loses its digits first.
        limit = _at_limit(model, solution, space, leniency=1e3)
    if limit is None and status > Status.STALLED and model.has_boundary:
        return _on_edge(model, follow_barrier(model, start, space), space)
    return limit or _optimum(model, solution)


def _on_edge(model: Model, edge: Solution, space: Subspace | None) -> Optimum:
    edge = edge._replace(loss=np.full(1, np.nan))  # It holds the barrier's share.
    return _at_limit(model, edge, space) or replace(_optimum(model, edge), on_boundary=True)


def _hugs_edge(model: Model, edge: Solution) -> bool:
    """Whether a few more steps of the barrier's size would leave the domain."""
    return not np.isfinite(model.loss(edge.theta + 1e3 * edge.step)[0])


def _at_limit(model: Model, solution: Solution, space: Subspace | None, leniency: float = 1.0) -> Optimum | None:
    """If the loss falls for ever along some direction, the minimum of what is left at its end."""
    if not model.can_recede or solution.status[0] == Status.INFEASIBLE:
        return None
    theta, space = solution.theta[0], space or Subspace.whole(model.size)
    loss = model.loss(solution.theta)[0]
    unit = max(float(model.loss_unit(loss)), model.least_unit)
    recession = find_recession(model, theta, solution.step[0], space, leniency * unit)
    if recession is None:
        return None
    limit = model.limit(recession.direction)
    flat, measures = space.flat_directions(limit.firm_gram(theta, 0.0))
    held = np.isin(np.arange(model.size), measures)
    finite = minimise(limit, space.holding(held), [theta - flat @ theta[measures]])
    if not model.fits_faded_cells and finite.loss > loss + 1e-10 * unit * model.n:
        return None
    return replace(finite, recession=recession, flat=flat, held=held if finite.flat is None else None)
