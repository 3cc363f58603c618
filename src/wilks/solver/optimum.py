"""From starting points to a certified minimum: interior, on the edge of the domain, or at infinity."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wilks.models.base import Model
from wilks.numerics.caching import cached_property
from wilks.numerics.linalg import is_orthogonal, safe_inverse_root
from wilks.numerics.types import Array
from wilks.solver.boundary import LIGHTEST_BARRIER, follow_barrier
from wilks.solver.existence import Recession, find_recession
from wilks.solver.newton import Rule, Solution, Status, newton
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
            return _Origin(rough.theta, rough.hessian * (model.n / sample.n), known_unit(sample, rough.loss[0]))
    return None


def known_unit(model: Model, least_loss: float) -> float | None:
    """An estimated dispersion from a nearby fit, for `Rule.unit`."""
    return float(model.loss_unit(least_loss)) if model.estimates_dispersion and least_loss > 0 else None


def optimum_of(model: Model, solution: Solution, member: int = 0, root: Array | None = None) -> Optimum:
    """One member of a batch, as it stands."""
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
            return optimum_of(model, solution, root=root if space is None else None)
    if status == Status.INFEASIBLE and not model.has_boundary:
        return optimum_of(model, solution)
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
    return limit or optimum_of(model, solution)


def _on_edge(model: Model, edge: Solution, space: Subspace | None) -> Optimum:
    edge = edge._replace(loss=np.full(1, np.nan))  # It holds the barrier's share.
    return _at_limit(model, edge, space) or replace(optimum_of(model, edge), on_boundary=True)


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
