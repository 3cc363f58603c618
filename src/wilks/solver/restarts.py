"""Further starts for a regression whose loss is not convex, where a small sample can leave several minima."""

import numpy as np

from wilks.models.base import Model
from wilks.numerics.linalg import inverse_root
from wilks.solver.newton import Rule, newton
from wilks.solver.optimum import Optimum, minimise

_MOST_ROWS = 500
_MOST_PARAMETERS = 30
_DISTANCES = np.tile([1.5, 3, 5, 8], 12)  # In standard errors.
# The log of the observed over the expected information. In simulation, nine in ten false minima went beyond this.
_SUSPICIOUS = 0.25


def lowest_minimum(model: Model) -> Optimum:
    """The minimum from the model's own starts or, if its curvature is odd, a lower one from starts around it."""
    found = minimise(model)
    if not (model.has_several_minima and found.is_regular and model.n <= _MOST_ROWS and model.size <= _MOST_PARAMETERS):
        return found
    root = inverse_root(model.information(found.theta[None])[0])
    if root is None or np.abs(np.log(np.linalg.eigvalsh(root.T @ found.hessian @ root))).max() < _SUSPICIOUS:
        return found
    unit = float(model.loss_unit(found.loss))
    moves = np.random.default_rng(0).standard_normal((len(_DISTANCES), model.size)) * _DISTANCES[:, None]
    ends = newton(model, found.theta + np.sqrt(unit) * moves @ root.T, Rule(1e-3, most_steps=20, most_trials=12)).theta
    gains = found.loss - model.loss(ends)
    better = [ends[member] for member in np.argsort(-gains)[:3] if gains[member] > 1e-3 * unit]
    rival = minimise(model, starts=better) if better else found
    return rival if rival.converged else found
