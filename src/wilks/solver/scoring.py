"""A quick way to a regular maximum of a user's likelihood: d calls a step, where a Hessian takes d^2 / 2 more.

The rows' scores, by forward differences, give the gradient and, by their outer products, the information (Berndt, Hall,
Hall and Hausman). The last few steps correct that as in BFGS. Nothing here decides convergence.
"""

import numpy as np

from wilks.models.custom import CustomModel
from wilks.numerics.linalg import diagonal, safe_inverse_root
from wilks.numerics.types import Array

_MOST_STEPS = 25
_SPACING = 2e-8  # Of the change that one row could just detect.
_NEAR = 0.05  # A squared decrement for each row, below which the loss is nearly quadratic.
CLOSE = 1e-13  # The same, where the Hessian is within about 3e-7 of the maximum's.


def scoring_steps(model: CustomModel) -> Array | None:
    """A point very near a stationary one, strictly within the bounds, or None at the first sign of trouble."""
    theta, rows, total = model.start, model.row_losses(model.start), model.sampling.total
    spans = np.where(theta == 0, 1.0, np.abs(theta))
    history: list[tuple[Array, Array]] = []
    last: tuple[Array, Array] | None = None
    for _ in range(_MOST_STEPS):
        scores = _forward_scores(model, theta, rows, _SPACING * np.maximum(spans, 1e-3 * np.abs(theta)))
        if scores is None:
            return None
        gradient, squares = total(scores), model.sampling.row_squares(scores.T)
        root = safe_inverse_root(squares)
        if root is None:
            return None
        if last is not None:
            history.append((last[0], gradient - last[1]))
        step = -_corrected(root @ root.T, history) @ gradient
        decrement, spans = -float(step @ gradient), np.sqrt(model.n / diagonal(squares))
        if decrement < CLOSE * model.n:
            return theta + step
        history = history if decrement < _NEAR * model.n else []
        moved = _downhill(model, theta, step, float(total(rows)), decrement)
        if moved is None:
            return None
        last, (theta, rows) = (moved[0] - theta, gradient), moved
    return None


def _forward_scores(model: CustomModel, theta: Array, rows: Array, spacings: Array) -> Array | None:
    """(parameters, rows)."""
    points = theta + np.diag(spacings)
    if not model.allows(diagonal(points)):
        return None
    scores = np.empty((len(theta), len(rows)))
    for line, point in zip(scores, points, strict=True):
        np.subtract(model.row_losses(point), rows, out=line)
    scores /= (diagonal(points) - theta)[:, None]
    return scores


def _corrected(inverse: Array, history: list[tuple[Array, Array]]) -> Array:
    for step, change in history:
        if (bend := step @ change) > 0:
            pulled, along = inverse @ change, step / bend
            cross = along[:, None] * (pulled - (1 + change @ pulled / bend) / 2 * step)
            inverse = inverse - cross - cross.T
    return inverse


def _downhill(
    model: CustomModel, theta: Array, step: Array, loss: float, decrement: float
) -> tuple[Array, Array] | None:
    """The point and its rows' losses after as much of the step as lowers the loss enough."""
    for length in (1.0, 0.3, 0.1):
        trial = theta + length * step
        if model.allows(trial):
            rows = model.row_losses(trial)
            if -np.inf < model.sampling.total(rows) < loss - 0.1 * length * decrement + 1e-14 * abs(loss):
                return trial, rows
    return None
