"""Functions that learn from all the fitted rows, and then treat new rows in the same way.

Each takes a `Sample` and the formula's other arguments, and returns a constant or a function of new values.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wilks.data.columns import Labels
from wilks.data.formula.sample import Sample
from wilks.errors import InputError
from wilks.numerics.limits import MAX_DEGREE, MAX_SPLINE_COLUMNS, check_limit
from wilks.numerics.types import Array

Transform = Callable[[Array], Any]


class Basis(NamedTuple):
    """Several numeric columns, as (columns, rows), numbered from `first` in their names."""

    values: Array
    first: int = 1


def _whole_number(name: str, value: Any, least: int, limit: int) -> int:
    if not isinstance(value, int | float | np.number) or not float(value).is_integer() or value < least:
        raise InputError(f"{name} must be a whole number, at least {least}")
    check_limit(f"columns ({name})", int(value), limit)
    return int(value)


def _mean(sample: Sample) -> float:
    count, total = sample.sums(lambda x: (np.ones_like(x), x))
    return total / count


def _spread(sample: Sample, centre: float, ddof: float) -> float:
    count, squares = sample.sums(lambda x: (np.ones_like(x), (x - centre) ** 2))
    return np.sqrt(squares / (count - ddof))


def _shifted(centre: float, spread: float, x: Array) -> Array:
    return (x - centre) / spread


def scale(sample: Sample, center: Any = True, scale: Any = True, ddof: float = 1) -> Transform:
    centre = _mean(sample) if center is True else float(center)
    spread = _spread(sample, centre, ddof) if scale is True else float(1 if scale is False else scale)
    if not spread > 1e-15 * abs(centre):
        raise InputError("the values do not vary")
    return partial(_shifted, centre, spread)


def _powers(degree: int, x: Array) -> Basis:
    return Basis(x ** np.arange(1.0, degree + 1)[:, None], first=0)


def _orthonormal(centre: float, shifts: list[float], norms: list[float], x: Array) -> list[Array]:
    """Polynomials of degree 0, 1, ... by their three-term recurrence."""
    x = x - centre
    columns = [np.zeros_like(x), np.full_like(x, 1 / norms[0])]
    for shift, earlier, norm in zip(shifts, norms, norms[1:], strict=False):
        columns.append(((x - shift) * columns[-1] - earlier * columns[-2]) / norm)
    return columns[1:]


def _polynomials(centre: float, shifts: list[float], norms: list[float], x: Array) -> Basis:
    return Basis(np.array(_orthonormal(centre, shifts, norms, x)[1:]))


def poly(sample: Sample, degree: Any = 1, raw: bool = False) -> Transform:
    degree = _whole_number("degree", degree, 1, MAX_DEGREE)
    if raw:
        return partial(_powers, degree)
    centre, shifts, norms = _mean(sample), [0.0], [np.sqrt(sample.sums(lambda x: (np.ones_like(x),))[0])]

    def moments(x: Array) -> tuple[Array, Array]:
        squares = _orthonormal(centre, shifts, [*norms, 1.0], x)[-1] ** 2
        return squares, (x - centre) * squares

    for _ in range(degree):
        square, moment = sample.sums(moments)
        if not np.sqrt(square) > 1e-8 * max(norms[1:], default=1e-7 * abs(centre)):
            raise InputError("the degree must be less than the number of distinct values")
        norms.append(np.sqrt(square))
        shifts.append(moment / square)
    return partial(_polynomials, centre, shifts, norms)


def _knots(sample: Sample, count: int, inner: Any, bounds: Any, degree: int) -> Array:
    """All knots of a B-spline basis: `count` inner ones at quantiles, unless they are given."""
    low, high = (end if given is None else float(given) for end, given in zip(sample.range(), bounds, strict=True))
    if inner is None:
        inner = sample.within(low, high).quantiles(np.linspace(0, 1, count + 2)[1:-1]) if count else []
    inner = np.sort(np.array(inner, dtype=np.float64).ravel())
    check_limit("knots", len(inner), MAX_SPLINE_COLUMNS)
    if not (low < high and np.all((low < inner) & (inner < high))):
        raise InputError("the knots must lie strictly between the bounds. Lower df, or give the knots")
    return np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])


def _spline_values(spline: Any, first: int, x: Array) -> Basis:
    return Basis(spline(x).T, first)


def bs(
    sample: Sample,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    include_intercept: bool = False,
    lower_bound: Any = None,
    upper_bound: Any = None,
    *,
    boundary_knots: Any = None,
) -> Transform:
    from scipy.interpolate import BSpline

    degree, first = _whole_number("degree", degree, 0, MAX_DEGREE), int(not include_intercept)
    least = degree + 1 - first
    count = 0 if df is None else _whole_number("df", df, max(least, 1), MAX_SPLINE_COLUMNS) - least
    bounds = (lower_bound, upper_bound) if boundary_knots is None else boundary_knots
    every = _knots(sample, count, knots, bounds, degree)
    return partial(_spline_values, BSpline(every, np.eye(len(every) - degree - 1)[:, first:], degree), first)


def _linear_beyond(spline: Any, x: Array) -> Basis:
    inside = np.clip(x, spline.t[0], spline.t[-1])
    values, beyond = spline(inside), np.flatnonzero(x != inside)
    values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return Basis(values.T)


def ns(sample: Sample, df: Any = None, knots: Any = None, *, boundary_knots: Any = (None, None)) -> Transform:
    """R's natural cubic splines: the B-splines' combinations that have no curvature at either bound."""
    from scipy.interpolate import BSpline

    count = 0 if df is None else _whole_number("df", df, 1, MAX_SPLINE_COLUMNS) - 1
    every = _knots(sample, count, knots, boundary_knots, 3)
    free = np.eye(len(every) - 4)[:, 1:]
    curvature = BSpline(every, free, 3)(every[[0, -1]], nu=2)
    straight = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    return partial(_linear_beyond, BSpline(every, free @ straight, 3))


def _intervals(breaks: Array, right: bool, include_lowest: bool, names: Array, x: Array) -> Labels:
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(names) - 1
    outside = (codes < 0) | (codes >= len(names))
    if outside.any():
        raise InputError(f"{x[outside][0]:g} is outside the breaks. Widen them, or set include.lowest=TRUE")
    return Labels(codes, names, declared=True)


def cut(sample: Sample, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True) -> Transform:
    if np.ndim(breaks) == 0:
        low, high = sample.range()
        breaks = np.linspace(low, high, _whole_number("breaks", breaks, 2, MAX_SPLINE_COLUMNS) + 1)
        breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    breaks = np.sort(np.array(breaks, dtype=np.float64))
    if labels is None:
        opening, closing = "(]" if right else "[)"
        labels = [f"{opening}{breaks[at]:g},{breaks[at + 1]:g}{closing}" for at in range(len(breaks) - 1)]
        if include_lowest:
            labels[0 if right else -1] = f"[{labels[0 if right else -1][1:-1]}]"
    if len(set(labels)) != len(breaks) - 1 or len(set(breaks)) != len(breaks):
        raise InputError("the breaks must differ, with one label for each interval")
    return partial(_intervals, breaks, right, include_lowest, np.array(labels, dtype=object))


def quantile(sample: Sample, probs: Any) -> Any:
    shares = np.array(probs, dtype=np.float64)
    check_limit("quantiles", shares.size, MAX_SPLINE_COLUMNS)
    if not np.all((shares >= 0) & (shares <= 1)):
        raise InputError("the probabilities must be between 0 and 1")
    return sample.quantiles(shares.ravel()).reshape(shares.shape).tolist()


_SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _mean,
    "median": lambda sample: quantile(sample, 0.5),
    "quantile": quantile,
    "min": lambda sample: sample.range()[0],
    "max": lambda sample: sample.range()[1],
}
LEARNERS: dict[str, Callable[..., Any]] = {
    **_SUMMARIES,
    **{f"np.{name}": summary for name, summary in _SUMMARIES.items()},
    "sd": lambda sample: _spread(sample, _mean(sample), 1),
    "var": lambda sample: _spread(sample, _mean(sample), 1) ** 2,
    "sum": lambda sample: sample.sums(lambda x: (x,))[0],
    "np.std": lambda sample, ddof=0: _spread(sample, _mean(sample), ddof),
    "scale": scale,
    "center": lambda sample: scale(sample, scale=False),
    "standardize": lambda sample, center=True, rescale=True, ddof=0: scale(sample, center, rescale, ddof),
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "cut": cut,
}
