"""The gradient and Hessian of a sum over rows, by differences whose steps suit the function.

Steps run along the columns of a frame. Each is about a thousandth of the distance over which the rows' slopes change
by their own size, which depends on no unit, and is longer or shorter if noise or a kink shows in the fourth difference.
Where parameters are correlated the frame turns to the Hessian's axes, so that inverting it loses no digits.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from wilks.numerics.linalg import diagonal, rescaled, unit_scale
from wilks.numerics.types import Array

_SHARE = 1e-3
_ABOVE_ROUNDING = 3e-7  # The least second difference, beside the values themselves.
_SMOOTH = 2e-4  # The fourth difference beside the second. The error is about its square.
_STEADY = 3e-7
_CLEAN = 1e-6  # The error that second-order cross terms may leave in the Hessian's inverse.
_CORRELATED = 0.03  # The least eigenvalue of a Hessian with unit diagonal that needs no other frame.


class _Stencil(NamedTuple):
    offsets: Array  # The second is 1.
    weights: Array  # Rows: the first, second and fourth derivative, from the changes at the offsets.

    @classmethod
    def at(cls, *offsets: float) -> "_Stencil":
        powers = np.linalg.inv(np.array(offsets)[:, None] ** np.arange(1, 5))
        return cls(np.array(offsets), powers[[0, 1, 3]] * [[1], [2], [24 * min(np.abs(offsets)) ** 2]])


_CENTRAL, _ONE_SIDED = _Stencil.at(-1.0, 1.0, -2.0, 2.0), _Stencil.at(0.5, 1.0, 1.5, 2.0)


class _Line(NamedTuple):
    """Differences along one step."""

    step: Array
    stencil: _Stencil
    slopes: Array  # By row.
    bend: float
    rise: float  # The change at one step.
    stretch: float  # By how much the step should grow.
    roughness: float


class Expansion(NamedTuple):
    """`roughness` is near 1 where noise or a kink leaves no second derivative. `frame` suits points nearby."""

    gradient: Array
    hessian: Array
    scores: Array
    frame: Array
    roughness: Array  # By parameter.


def first_frame(point: Array) -> Array:
    """A guess, which the first use corrects."""
    return np.diag(_SHARE * np.where(np.abs(point) > 1e-100, np.abs(point), 1.0))


class Differences:
    """Around one point. `function` gives each row's value, and `total` sums over the last axis."""

    def __init__(
        self, function: Callable[[Array], Array], total: Callable[[Array], Array], point: Array, bounds: Array
    ) -> None:
        self.function, self.total, self.point, self.bounds = function, total, point, bounds
        self.base = function(point)
        self.sizes = np.abs(self.base)

    def expand(self, frame: Array, *, exact: bool, passes: int = 3) -> Expansion | None:
        """None if the function is not finite around the point.

        The gradient is of fourth order. The Hessian has about six digits if `exact`; otherwise it has three, enough to
        steer by, for a half or a quarter of the cost.
        """
        if not np.isfinite(self.sizes.sum()):
            return None
        if _is_turned(frame) and self._near_bounds(frame).any():
            frame = _axes_of(frame)
        for _ in range(passes):
            found = [self._tuned(step, 1e3 if _is_turned(frame) else 1e15) for step in frame.T]
            lines = [self._smoothest(line) for line in found if line is not None]
            if len(lines) < len(found):
                return None
            lines, bends = self._exact_bends(lines) if exact else (lines, self._bends(lines, self._forward))
            back = _inverted(np.column_stack([line.step for line in lines]))
            hessian = back.T @ bends @ back
            if not np.isfinite(hessian).all():
                return None
            kept = [line.step if line and line.bend else step for line, step in zip(found, frame.T, strict=True)]
            frame = self._next_frame(np.column_stack(kept), hessian)
            if _least_eigenvalue(bends) > (_CORRELATED / 30 if exact else _CORRELATED / 3):
                break
        scores = back.T @ np.array([line.slopes for line in lines])
        shares = np.abs(np.column_stack([line.step for line in lines]) * back.T)
        return Expansion(self.total(scores), hessian, scores.T, frame, shares @ [line.roughness for line in lines])

    def _near_bounds(self, frame: Array) -> Array:
        return np.abs(self.bounds - self.point).min(axis=0) < 2 * np.abs(frame).max(axis=1)

    def _is_inside(self, step: Array) -> bool:
        end = self.point + 2 * step
        return not np.count_nonzero((end < self.bounds[0]) | (end > self.bounds[1]))

    def _changes(self, step: Array, offsets: Array) -> Array:
        changes = np.empty((len(offsets), len(self.base)))
        for change, offset in zip(changes, offsets, strict=True):
            np.subtract(self.function(self.point + offset * step), self.base, out=change)
        return changes

    def _line(self, step: Array) -> _Line | None:
        grain = 4 * np.spacing(np.abs(self.point) + 2 * np.abs(step))
        step = np.rint(step / grain) * grain  # So that floats hold each point of the stencil exactly.
        ahead, behind = self._is_inside(step), self._is_inside(-step)
        if not (ahead or behind) or not step.any():
            return None
        step, stencil = step if ahead else -step, _CENTRAL if ahead and behind else _ONE_SIDED
        changes = self._changes(step, stencil.offsets)
        derivatives = stencil.weights @ changes
        slopes, bend, rise = derivatives[0].copy(), self.total(derivatives[1]), self.total(changes[1])
        first, second, fourth = np.abs(derivatives, out=derivatives).sum(axis=1).tolist()
        if not math.isfinite(first + second + fourth):
            return None
        touched = float(self.sizes @ (slopes != 0)) or self.sizes.sum()
        if second <= 1e-14 * (first + touched):
            return _Line(step, stencil, slopes, 0.0, float(rise), math.inf, 0.0)
        # The stretch t at which second t^2 = _SHARE first t + least.
        half, least = _SHARE * first / second / 2, _ABOVE_ROUNDING * touched
        stretch = half + math.sqrt(half * half + least / second)
        return _Line(step, stencil, slopes, float(bend), float(rise), stretch, fourth / (second + 1e-7 * first))

    def _tuned(self, step: Array, most: float) -> _Line | None:
        """The line whose step has the right length, found within a narrowing bracket."""
        length, short, long, best = 1.0, 0.0, math.inf, None
        for _ in range(24):
            line = self._line(length * step)
            if line is None and not np.any(self.point + length * step / 64 != self.point):
                if long < math.inf:
                    break
                length *= 1e3
                continue
            if line is not None and (0.4 < line.stretch < 2.5 or (line.stretch > 1 and length >= most)):
                return line
            stretch = 0.03 if line is None else min(max(line.stretch, 1e-3), 1e3)
            short, long = (length, long) if stretch > 1 else (short, length)
            best = line if line is not None and (stretch > 1 or not short) else best
            if long < 4 * short:
                break
            length = min(length * stretch, most) if short < length * stretch < long else math.sqrt(short * long)
        return best

    def _smoothest(self, line: _Line) -> _Line:
        """Longer steps drown noise, and shorter ones miss kinks."""
        best = line
        for factor in (6.0, 1 / 8):
            trial: _Line | None = line
            for _ in range(4):
                if best.roughness < _SMOOTH or trial is None:
                    break
                before, trial = trial.roughness, self._line(factor * trial.step)
                if trial is None or not trial.bend or trial.roughness > (2 if factor > 1 else 20) * before:
                    break
                best = trial if trial.roughness < best.roughness / 2 else best
        return best

    def _steadiest(self, line: _Line) -> _Line:
        """The step at which the second derivative changes least with the step: the direct measure of its error."""
        best, least = line, math.inf
        for factor in (3.0, 1 / 4):
            last = line
            for _ in range(4):
                trial = self._line(factor * last.step) if least > _STEADY and line.bend else None
                if trial is None or trial.stencil is not line.stencil:
                    break
                longest = np.abs(last.step).argmax()
                change = abs(trial.bend * (last.step[longest] / trial.step[longest]) ** 2 / last.bend - 1)
                if change < least:  # Noise is in the shorter of the two, and a kink in the longer.
                    best, least = trial if change < 1e-3 else last, change
                elif change > 30 * least or not trial.bend:
                    break
                last = trial
        return best._replace(roughness=line.roughness)

    def _exact_bends(self, lines: list[_Line]) -> tuple[list[_Line], Array]:
        """Steps are checked, and cross terms are of fourth order, unless the function is too smooth to need it."""
        if all(line.roughness < 20 * _CLEAN and line.bend and line.stencil is _CENTRAL for line in lines):
            bends = self._bends(lines, self._second_order)
            # Some cross terms again with twice the step, which has four times the bias and a quarter of the noise.
            pairs = [(place, place - 1) for place in range(len(lines))]
            gaps = [self._second_order(lines[a], lines[b], 0.5) - bends[a, b] for a, b in pairs]
            error = np.max(np.abs(gaps) / [abs(bends[a, a] * bends[b, b]) ** 0.5 for a, b in pairs])
            if np.isfinite(bends).all() and error < _CLEAN * _least_eigenvalue(bends):
                return lines, bends
        lines = [self._steadiest(line) for line in lines]
        return lines, self._bends(lines, self._fourth_order)

    def _bends(self, lines: list[_Line], mixed: Callable[[_Line, _Line], float]) -> Array:
        """The Hessian in the frame. Points between two lines' ends are within the bounds, as those ends are."""
        bends, matters = np.diag([line.bend for line in lines]), [line.slopes.any() for line in lines]
        for row, column in combinations(range(len(lines)), 2):
            if matters[row] or matters[column]:
                bends[row, column] = bends[column, row] = mixed(lines[row], lines[column])
        return bends

    def _rise(self, step: Array) -> float:
        return float(self.total(self.function(self.point + step) - self.base))

    def _forward(self, one: _Line, other: _Line) -> float:
        return self._rise(one.step + other.step) - one.rise - other.rise

    def _second_order(self, one: _Line, other: _Line, share: float = 0.25) -> float:
        step = share * (one.step + other.step)
        return ((self._rise(step) + self._rise(-step)) / share**2 - one.bend - other.bend) / 2

    def _fourth_order(self, one: _Line, other: _Line) -> float:
        stencil = _CENTRAL if one.stencil is other.stencil is _CENTRAL else _ONE_SIDED
        changes = self._changes((one.step + other.step) / 2, stencil.offsets)
        return float(2 * stencil.weights[1] @ self.total(changes)) - (one.bend + other.bend) / 2

    def _next_frame(self, frame: Array, hessian: Array) -> Array:
        """The Hessian's own axes among the parameters that are clear of their bounds, if those are correlated."""
        axes = _axes_of(frame)
        clear = np.flatnonzero(~self._near_bounds(30 * frame) & (diagonal(hessian) != 0))
        block = np.ix_(clear, clear)
        scale = unit_scale(diagonal(hessian[block]))
        values, vectors = np.linalg.eigh(rescaled(hessian[block], scale))
        if np.abs(values).min(initial=1) < _CORRELATED:
            length = np.median(diagonal(axes)[clear] / scale)
            axes[block] = length * scale[:, None] * vectors / np.sqrt(np.abs(values).clip(1e-10))
        return axes


def _is_turned(frame: Array) -> bool:
    return bool(np.count_nonzero(frame) > len(frame))


def _inverted(frame: Array) -> Array:
    if not _is_turned(frame):
        return np.diag(1 / diagonal(frame))
    sizes = np.abs(frame).max(axis=1)
    try:
        return np.linalg.inv(frame / sizes[:, None]) / sizes
    except np.linalg.LinAlgError:
        return np.full_like(frame, np.nan)


def _axes_of(frame: Array) -> Array:
    """Steps along single parameters that are as long as the frame's."""
    return np.diag(1 / np.abs(_inverted(frame)).max(axis=0))


def _least_eigenvalue(bends: Array) -> float:
    live = diagonal(bends) != 0
    bends = bends[np.ix_(live, live)]
    return float(np.abs(np.linalg.eigvalsh(rescaled(bends, unit_scale(diagonal(bends))))).min(initial=1))
