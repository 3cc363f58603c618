"""The linear programmes behind hard cases. They run only after a cheaper argument has failed."""

from collections.abc import Iterator

import numpy as np

from wilks.numerics.design import Design
from wilks.numerics.linalg import diagonal, unit_scale
from wilks.numerics.types import Array

_SLACK = 1e-8


def maximise_over(objective: Array, rows: Array, floors: Array, bounds: list[tuple[float, float]]) -> Array | None:
    """Maximise objective'z subject to rows z >= floors, within bounds. Rows join the programme once violated."""
    from scipy.optimize import linprog

    active = np.zeros(len(rows), dtype=bool)
    active[:: len(rows) // 500 + 1] = True
    while True:
        result = linprog(-objective, -rows[active], -floors[active], bounds=bounds)
        if not result.success:
            return None
        shortfall = np.where(active, 0, floors - rows @ result.x)
        worst = np.argsort(-shortfall)[:500]
        if not len(worst) or shortfall[worst[0]] <= _SLACK:
            return result.x
        active[worst] = True


def widest_ray(rows: Array) -> Array:
    """A z with rows z >= 0 that is positive in every row where any such z is. Rows have a largest entry of 1."""
    ray, open_rows = np.zeros(rows.shape[1]), np.ones(len(rows), dtype=bool)
    while open_rows.any():
        found = cone_extreme(rows[open_rows].sum(axis=0), rows)
        gained = open_rows & (rows @ found > 100 * _SLACK)
        if not gained.any():
            break
        ray += found
        open_rows &= ~gained
    return ray


def cone_extreme(objective: Array, rows: Array) -> Array:
    """The point of the cone rows z >= 0, within the unit cube, that goes furthest along the objective."""
    found = maximise_over(objective, rows, np.zeros(len(rows)), [(-1, 1)] * rows.shape[1])
    return np.zeros(rows.shape[1]) if found is None else found


def interior_point(design: Design, offset: Array | None, low: float, high: float, *, unit: float) -> Iterator[Array]:
    """Yield coefficients that put every linear predictor strictly between two ends, if there are any.

    `unit` is a typical predictor's size.
    """
    scale = unit_scale(diagonal(design.gram(None)) / design.shape[0])
    x, shift = design.toarray() * scale, np.zeros(design.shape[0]) if offset is None else offset
    sides = [(sign * x, sign * (end - shift) / unit) for sign, end in ((1, low), (-1, high)) if np.isfinite(end)]
    if not sides:
        return
    rows, floors = map(np.concatenate, zip(*sides, strict=True))
    with_margin = np.hstack([rows, -np.ones((len(rows), 1))])
    found = maximise_over(np.eye(len(scale) + 1)[-1], with_margin, floors, [(-1e6, 1e6)] * len(scale) + [(0, 0.5)])
    if found is not None and found[-1] > 0:
        yield found[:-1] * scale * unit
