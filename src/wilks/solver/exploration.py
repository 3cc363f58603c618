"""The best minimum of a loss of unknown shape: from the user's start, and from others if that seems wise."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from wilks.models.custom import CustomModel
from wilks.numerics.types import Array
from wilks.solver.descent import ROUNDS, Descent, descend, shortcut
from wilks.solver.subspace import Subspace

_LONG_STEPS, _SHORT_STEPS = 0.5 * 3.0 ** np.arange(8), 0.5 * 1.2 ** np.arange(46)  # In units of one row's information.
_SAME = 1e-5  # Losses this close are of one minimum.


class Exploration(NamedTuple):
    best: Descent
    n_minima: int  # Of different losses.
    passed_over: bool  # Whether a lower loss was seen at a point that is no proper minimum.


def explore(model: CustomModel, restarts: int, space: Subspace) -> Exploration:
    """The best minimum from the model's start and, while the loss looks as if it had others, from further starts."""
    found = [shortcut(model, space) or descend(model, model.start, space, ROUNDS)]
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
