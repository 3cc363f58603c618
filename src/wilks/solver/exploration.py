"""The Newton method on a loss of unknown shape: from the user's start, and from others if that seems wise."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from wilks.models.custom import CustomModel
from wilks.numerics.linalg import diagonal, rescaled, safe_inverse_root, unit_scale
from wilks.numerics.stencils import Expansion
from wilks.numerics.types import Array
from wilks.solver.newton import Rule, Solution, Status, newton
from wilks.solver.optimum import exact_rule
from wilks.solver.scoring import CLOSE, scoring_steps
from wilks.solver.subspace import Subspace

_RULE = Rule(1e-7, 1e-7, 0.9, most_steps=40)
_ROUNDS = 6
_LONG_STEPS, _SHORT_STEPS = 0.5 * 3.0 ** np.arange(8), 0.5 * 1.2 ** np.arange(46)  # In units of one row's information.
_SAME = 1e-5  # Losses this close are of one minimum.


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


class Exploration(NamedTuple):
    best: Descent
    n_minima: int  # Of different losses.
    passed_over: bool  # Whether a lower loss was seen at a point that is no proper minimum.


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


def _shortcut(model: CustomModel, space: Subspace) -> Descent | None:
    """The end of scoring steps, if the exact Hessian there shows a regular maximum of a likelihood."""
    if not model.is_likelihood or model.is_traced or not space.free.all() or (theta := scoring_steps(model)) is None:
        return None
    model = model.changed(unit=_unit(model, theta))
    found = model.expansion(theta)
    if found is None or (root := safe_inverse_root(found.hessian)) is None:
        return None
    model.frame, step = found.frame, -root @ (found.gradient @ root)
    if -step @ found.gradient > CLOSE * model.n:
        return descend(model, theta, space, _ROUNDS)
    end = Solution._make(np.array([part]) for part in (theta, *found[:2], step, np.nan, Status.CONVERGED))
    return Descent(model, end, theta[None], space, found)


def _unit(model: CustomModel, theta: Array) -> float:
    if model.is_likelihood:
        return min(model.n / model.sampling.n_rows, 1.0)
    losses = model.row_losses(theta)
    # The median's, since a robust loss is meant for data with wild rows.
    spreads = (np.median(np.abs(losses - np.median(losses))), np.std(losses), np.abs(losses).max())
    return float(next((spread for spread in spreads if 0 < spread < math.inf), model.unit))


def explore(model: CustomModel, restarts: int, space: Subspace) -> Exploration:
    """The best minimum from the model's start and, while the loss looks as if it had others, from further starts."""
    found = [_shortcut(model, space) or descend(model, model.start, space, _ROUNDS)]
    best, rng = found[0], np.random.default_rng(0)
    for _ in range(3 if restarts else 0):
        seeds = _doubtful_points(best) if math.isfinite(best.loss) else []
        seeds = seeds if best.escape is None else [seed for seed in seeds if (seed - best.theta) @ best.escape <= 0]
        starts: Iterable[Array] = best.off_shelf
        if seeds or not best.is_firm:
            around = [(best.theta, best.spans), (model.start, np.abs(model.start) + 1)]
            points = space.place(np.vstack([scattered(*each, model.limits, rng) for each in around]))
            starts = chain(starts, seeds[: max(restarts // 2, 1)], _promising(model, points, rng))
        found += [descend(model, start, space, 2) for start in islice(starts, restarts)]
        before = best
        for rival in found:
            best = rival if _is_better(rival, best) else best
        if not best.loss < before.loss - 0.1 * best.model.unit or (before is not found[0] and not best.has_ended):
            break
    margin = _SAME * best.model.unit
    losses = np.sort([each.loss for each in found if each.is_firm or each is best])
    passed_over = any(each.loss < best.loss - best.model.unit for each in found)
    return Exploration(best, 1 + int(np.count_nonzero(np.diff(losses) > 100 * margin)), passed_over)


def _is_better(rival: Descent, best: Descent) -> bool:
    """A proper minimum is preferred to a spike on a few rows, such as a mixture has where a variance falls to zero."""
    if rival is best:
        return False
    gain, margin = best.loss - rival.loss, _SAME * min(rival.model.unit, best.model.unit)
    margin += 10 * max(rival.noise, best.noise) if abs(gain) < best.model.unit else 0.0
    if best.escape is not None and gain < 0.05 * best.model.unit:  # It has merely gone further the same way.
        return False
    if abs(gain) <= margin:
        return _rank(rival) > _rank(best)
    lower, higher = (rival, best) if gain > 0 else (best, rival)
    return (higher if _is_spike(lower, higher) else lower) is rival


def _rank(descent: Descent) -> int:
    return descent.has_ended + descent.is_firm + 2 * (descent.escape is not None)


def _is_spike(lower: Descent, higher: Descent) -> bool:
    unit = higher.model.unit
    # A formula may give numbers, and ever better ones, where it is no longer valid or has lost all its digits.
    is_garbage = lower.noise > unit or (not lower.has_ended and higher.loss - lower.loss > higher.model.n * unit)
    if is_garbage and (higher.is_firm or higher.escape is not None) and higher.noise < 1e-2 * unit:
        return True
    if not higher.is_firm or (lower.is_firm and lower.is_pinned.sum() <= higher.is_pinned.sum()):
        return False
    gains = np.sort(higher.model.row_losses(higher.theta) - lower.model.row_losses(lower.theta))
    return bool(gains[-1] > 4 * unit and gains[: -max(len(gains) // 10, 1)].sum() < 0)


def _doubtful_points(descent: Descent) -> list[Array]:
    """Walk out along each parameter. A dip, a plateau, or slow growth on both sides suggests another valley.

    Such a line is walked again in short steps. Its dips come first, from the lowest up, and then its flattest points.
    """
    axes = descent.space.lift(np.diag(descent.spans))[descent.space.free[0]]
    ways = np.stack([-axes, axes], axis=1)
    growths = np.fmin.reduce(_growths(_walk(descent, ways, _LONG_STEPS)), axis=-1, initial=math.inf)
    ways = ways[(growths < 1.1) | (growths < 2).all(axis=1, keepdims=True)]
    dips, others = [], []
    for way, walked in zip(ways, _walk(descent, ways, _SHORT_STEPS), strict=True):
        rises = walked[~np.isnan(walked)]
        points = descent.theta + np.outer(_SHORT_STEPS[: len(rises)], way)
        falls = np.diff(rises, prepend=0) < -1e-2 * descent.model.unit
        is_dip = falls & ~np.append(falls[1:], False)
        dips += list(zip(rises[is_dip], points[is_dip], strict=True))
        others += list(zip(_growths(rises[::5]), points[::5][1:], strict=True))[:4]
    return [point for group in (dips, others) for _, point in sorted(group, key=lambda pair: pair[0])]


def _growths(rises: Array) -> Array:
    return rises[..., 1:] / rises[..., :-1].clip(1e-300)


def _walk(descent: Descent, ways: Array, distances: Array) -> Array:
    """How far the loss has risen at each distance along each way. It is NaN once the loss is steep or not finite."""
    model, going = descent.model, np.ones(ways.shape[:-1], dtype=bool)
    rises, before = np.full((*going.shape, len(distances)), np.nan), np.zeros(going.shape)
    for place, distance in enumerate(distances):
        if not going.any():
            break
        found = model.loss(descent.theta + distance * ways[going]) - descent.loss
        rises[going, place] = np.where(found < math.inf, found, np.nan)
        going &= rises[..., place] <= np.maximum(10 * model.n * model.unit, 2.5 * before)
        before = rises[..., place]
    return rises


def scattered(centre: Array, spans: Array, limits: Array, rng: np.random.Generator) -> Array:
    """Points within the limits: nearby, of other orders of magnitude, and shrunk towards plain values."""
    shape, (low, high) = (24, len(centre)), limits
    origin = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0.0))
    plain = np.where(np.isfinite(high - low), (low + high) / 2, origin + np.isfinite(low) - np.isfinite(high))
    sizes = np.where(centre == origin, np.where(plain == origin, 1.0, plain - origin), centre - origin)
    powers = 10.0 ** np.array([-12, -9, -6, -4, -3, -2, -1, 1, 2, 3, 4, 6])[:, None]
    points = np.vstack(
        [
            [plain, np.where(plain == 0, 1.0, plain)],
            origin + sizes * powers,
            centre + spans * rng.standard_normal(shape) * rng.choice([0.5, 1.5, 5], (shape[0], 1)),
            origin + sizes * np.exp(3 * rng.standard_normal(shape)),
            np.where(rng.random(shape) < 0.5, centre, plain + rng.standard_normal(shape)),
        ]
    )
    anywhere = np.where(np.isfinite(high - low), low + (high - low) * rng.random(points.shape), 2 * origin - points)
    return np.where((points > low) & (points < high), points, anywhere)


def _promising(model: CustomModel, points: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Points with a finite loss: by turns the lowest that is left, and any other."""
    losses = model.loss(points)
    order = [member for member in np.argsort(losses) if math.isfinite(losses[member])]
    while order:
        yield points[order.pop(0)]
        if order:
            yield points[order.pop(rng.integers((len(order) + 1) // 2))]
