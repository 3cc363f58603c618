"""One run of the solver on a loss of unknown shape, and what its end is: a minimum, or on the way to infinity."""

import math
from dataclasses import dataclass, replace

import numpy as np

from wilks.models.custom import CustomModel
from wilks.numerics.caching import cached_property
from wilks.numerics.linalg import diagonal, rescaled, safe_inverse_root, unit_scale
from wilks.numerics.stencils import Expansion
from wilks.numerics.types import Array
from wilks.solver.newton import Rule, Solution, Status, newton
from wilks.solver.optimum import exact_rule
from wilks.solver.scoring import CLOSE, scoring_steps
from wilks.solver.subspace import Subspace

_RULE = Rule(1e-7, 1e-7, 0.9, most_steps=40)
ROUNDS = 6


@dataclass(frozen=True)
class Descent:
    """Where the solver went from one start. The model's frame and unit suit the end."""

    model: CustomModel
    end: Solution
    trail: Array
    space: Subspace
    expansion: Expansion | None = None  # The exact one at the end, if it was needed on the way.

    @property
    def theta(self) -> Array:
        return self.end.theta[0]

    @cached_property
    def loss(self) -> float:
        return float(np.nan_to_num(self.model.loss(self.end.theta)[0], nan=math.inf, posinf=math.inf))

    @property
    def is_pinned(self) -> Array:
        return (self.theta == self.model.limits).any(axis=0)

    @cached_property
    def noise(self) -> float:
        """The rounding in the loss, which may be large where a parameter is."""
        sizes, errors = np.abs(self.theta), np.sqrt(self.model.unit / np.abs(diagonal(self.end.hessian[0])))
        nudge = np.fmin(1e-6 * sizes, np.maximum(1e-3 * errors, 1e-11 * sizes)) * ~self.is_pinned
        losses = self.model.loss(self.theta + self.space.lift(nudge * np.arange(7)[:, None]))
        return float(np.nan_to_num(np.abs(np.diff(losses, 4)).max())) / 4

    @cached_property
    def escape(self) -> Array | None:
        """The direction in which parameters run to infinity, if any do."""
        if not math.isfinite(self.loss):
            return None
        ray, axes = self.space.lift(self.theta[None]), self.space.lift(np.diag(self.theta))
        ways = (self._plateau(ray), self._travel(), self._plateau(axes))
        return next((way for way in ways if way is not None), None)

    def _travel(self) -> Array | None:
        """Near a minimum Newton's steps shrink. On the way to infinity they do not, while the gains fall to nothing."""
        if len(self.trail) < 5:
            return None
        left = (self.model.loss(self.trail) - self.loss) / self.model.unit
        # Several steps, since they zigzag along a curved ridge.
        before, last = self.trail[[-max(int(np.count_nonzero(left < 1e-2)) // 4, 3), -1]]
        near, far = self.trail[np.argmax(left < 1e-2)], self.trail[max(int(np.argmax(left < 0.2)) - 1, 0)]
        way = last - near
        runs = (np.abs(way) > np.maximum(np.abs(near - far), np.abs(last) / 10)) & ((last - before) / way > 0.08)
        runs &= (way * last > 0) & np.isinf(np.where(way > 0, self.model.limits[1], self.model.limits[0]))
        if not runs.any() or np.count_nonzero(left < 1e-2) < 4:
            return None
        at_zero = self.model.loss(last[None] - self.space.lift((1 - 1e-12) * last * runs))[0]
        return None if at_zero < self.loss + 1e-2 * self.model.unit else np.where(runs, last - before, 0.0)

    def _plateau(self, ways: Array) -> Array | None:
        """The sum of those ways along which the loss stays level away from zero, and rises towards it."""
        unit = self.model.unit
        ways = ways[~(np.abs(np.vecdot(ways @ self.end.hessian[0], ways)) > 1e-2 * unit) & ways.any(axis=1)]
        rises = [self.model.loss(self.theta + np.outer([1, 3, -0.9, -1 + 1e-12, -2], way)) for way in ways]
        away, back = np.split(np.reshape(rises, (-1, 5)) - self.loss, [2], axis=1)
        level = 1e-6 * unit + 10 * self.noise
        is_open = ((away < level) & (away > -1e-2 * unit - level)).all(axis=1) & (back > 1e-2 * unit).any(axis=1)
        return ways[is_open].sum(axis=0) if is_open.any() else None

    @cached_property
    def limit(self) -> float:
        """The loss at the end of the escape, as far as rounding lets that be followed."""
        if self.escape is None:
            return self.loss
        if self.noise > 1e-7 * self.model.unit:  # The solver may have gone too far already.
            points = np.vstack([self.trail[-20:], self.theta + np.outer(3.0 ** np.arange(6), self.escape)])
            sound = (each for each in map(self._moved, points) if each.noise < 1e-4 * self.model.unit)
            return min(sound, key=lambda each: each.loss + 3 * each.noise, default=self).loss
        last = self
        for reach in 3.0 ** np.arange(20):
            further = self._moved(self.theta + reach * self.escape)
            if not further.loss < last.loss - 2 * further.noise:
                break
            last = further
        return last.loss

    def _moved(self, theta: Array) -> "Descent":
        return replace(self, end=self.end._replace(theta=theta[None]), expansion=None)

    def polished(self) -> Solution:
        return newton(self.model, self.end.theta, Rule(exact_rule(self.model).tolerance, 1e-9, 0.9, 30), self.space)

    @property
    def has_ended(self) -> bool:
        if self.model.is_likelihood and self.noise > 1e-2 * self.model.unit:
            return False
        return bool(self.end.status[0] <= Status.STALLED) or self.escape is not None

    @cached_property
    def is_firm(self) -> bool:
        """Whether this is a minimum that is curved in every direction."""
        return self.has_ended and self.escape is None and self._weakest[0] > 1e-11

    @cached_property
    def _weakest(self) -> tuple[float, Array]:
        """The least curvature once each parameter has unit curvature, and a span in its direction."""
        space = self.space.holding(self.is_pinned)
        hessian = space.restrict(self.end.hessian)[0]
        scale = unit_scale(diagonal(hessian))
        values, vectors = np.linalg.eigh(rescaled(hessian, scale))
        return float(values[0]), space.lift(scale * vectors[None, :, 0]) * math.sqrt(self.model.n * self.model.unit)

    @property
    def off_shelf(self) -> list[Array]:
        """Points either way along a weak direction, where the loss may only pause, as a skew normal's does at 0."""
        if not self.has_ended or self.escape is not None or self._weakest[0] > 1e-3:
            return []
        return list(self.theta + np.outer([1.5, -1.5], self._weakest[1]))

    @cached_property
    def spans(self) -> Array:
        """For each parameter, the change that one row could just detect."""
        spans = np.sqrt(self.model.n * self.model.unit / np.abs(diagonal(self.end.hessian[0])))
        sizes = np.abs(self.theta) + np.abs(self.model.start)
        return np.where(np.isfinite(spans) & self.is_firm, spans, np.where(sizes > 0, sizes, 1.0))


def descend(model: CustomModel, start: Array, space: Subspace, rounds: int) -> Descent:
    """Run the solver in rounds. A loss that is no likelihood has its unit measured anew before each."""
    scout, theta = model.changed(trail=[]), start
    for count in range(rounds):
        scout.unit = min(_unit(scout, theta), scout.unit if count else math.inf)
        end = newton(scout, theta[None], _RULE, space)
        theta = end.theta[0]
        if not scout.trail:
            break
        if end.status[0] != Status.UNFINISHED and (count > 1 or _unit(scout, theta) > scout.unit / 10):
            break
    trail = np.array(scout.trail or [start])
    # The start may have been outside the domain, or the last step, which is taken on trust, may have left it.
    if not scout.trail or not math.isfinite(scout.loss(end.theta)[0]):
        end = end._replace(theta=trail[-1:], status=np.full(1, Status.BLOCKED))
    is_new = np.append(True, np.diff(trail, axis=0).any(axis=1))
    return Descent(scout.changed(trail=None), end, trail[is_new], space)


def shortcut(model: CustomModel, space: Subspace) -> Descent | None:
    """The end of scoring steps, if the exact Hessian there shows a regular maximum of a likelihood."""
    if not model.is_likelihood or model.is_traced or not space.free.all() or (theta := scoring_steps(model)) is None:
        return None
    model = model.changed(unit=_unit(model, theta))
    found = model.expansion(theta)
    if found is None or (root := safe_inverse_root(found.hessian)) is None:
        return None
    model.frame, step = found.frame, -root @ (found.gradient @ root)
    if -step @ found.gradient > CLOSE * model.n:
        return descend(model, theta, space, ROUNDS)
    end = Solution._make(np.array([part]) for part in (theta, *found[:2], step, np.nan, Status.CONVERGED))
    return Descent(model, end, theta[None], space, found)


def _unit(model: CustomModel, theta: Array) -> float:
    if model.is_likelihood:
        return min(model.n / model.sampling.n_rows, 1.0)
    losses = model.row_losses(theta)
    # The median's, since a robust loss is meant for data with wild rows.
    spreads = (np.median(np.abs(losses - np.median(losses))), np.std(losses), np.abs(losses).max())
    return float(next((spread for spread in spreads if 0 < spread < math.inf), model.unit))
