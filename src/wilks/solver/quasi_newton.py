"""Steps that need only gradients, between two exact Hessians. They never decide convergence."""

import numpy as np

from wilks.models.base import Model
from wilks.numerics.linalg import inverse
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace

_MOST_STEPS = 40


def quasi_newton(model: Model, theta: Array, space: Subspace | None, hessian: Array, tolerance: Array | float) -> Array:
    """Limited-memory BFGS from a Hessian taken elsewhere. A member stops once a new Hessian would pay better."""
    restricted = hessian if space is None else space.restrict(hessian)
    inverses = inverse(restricted[0])[None] if len(restricted) == 1 else np.stack(list(map(inverse, restricted)))
    # A Hessian buys about three digits of the decrement, so dearer ones make slower progress worth having.
    progress = min(10 ** (-3 / model.hessian_cost) * 4, 0.7)
    history: list[tuple[Array, Array, Array]] = []

    def slope_at(points: Array, chosen: Array) -> Array:
        gradient = np.zeros_like(points)
        gradient[chosen] = model.members(chosen).gradient(points[chosen])
        return gradient if space is None else space.pull(gradient)

    going = np.isfinite(inverses[:, 0, 0]) & np.ones(len(theta), dtype=bool)
    if not going.any():
        return theta
    slope = slope_at(theta, going)
    size: Array = np.vecdot(slope, np.matvec(inverses, slope))
    going &= size > tolerance
    fall = np.ones(len(theta))
    for count in range(_MOST_STEPS):
        if not going.any():
            break
        step = np.where(going[:, None], _direction(slope, inverses, history), 0.0)
        trial = theta + (step if space is None else space.lift(step))
        if model.bounds is not None:
            going &= ((trial >= model.bounds[0]) & (trial <= model.bounds[1])).all(axis=1)
        if going.any() and (size * fall < tolerance / 10)[going].all():
            return np.where(going[:, None], trial, theta)  # The exact Hessian's pass will give this gradient.
        new_slope = slope_at(trial, going) if going.any() else slope
        new_size = np.vecdot(new_slope, np.matvec(inverses, new_slope))
        fall = new_size / size
        going &= fall < 1
        change = np.where(going[:, None], new_slope - slope, 0.0)
        bend = np.vecdot(step, change)
        history.append((step, change, np.where(bend > 0, 1 / bend, 0.0)))
        theta, slope, size = np.where(going[:, None], trial, theta), slope + change, np.where(going, new_size, size)
        going &= (size > tolerance) & ((fall < progress) | (count < 1))
    return theta


def _direction(slope: Array, inverses: Array, history: list[tuple[Array, Array, Array]]) -> Array:
    """The two-loop recursion."""
    shares = []
    for step, change, scale in reversed(history):
        shares.append(scale * np.vecdot(step, slope))
        slope = slope - shares[-1][:, None] * change
    direction = np.matvec(inverses, slope)
    for (step, change, scale), share in zip(history, reversed(shares), strict=True):
        direction += (share - scale * np.vecdot(change, direction))[:, None] * step
    return -direction
