"""Further starts for a regression whose loss is not convex, where a small sample can leave several minima."""

import numpy as np

from wilks.models.base import Model
from wilks.solver.newton import Rule, newton
from wilks.solver.optimum import Optimum, minimise
from wilks.solver.subspace import Subspace

_MOST_ROWS = 500
_MOST_PARAMETERS = 30
_DISTANCES = np.tile([1.5, 3, 5, 8], 12)  # In standard errors.
# The log of the observed over the expected information. In simulation, nine in ten false minima went beyond this.
_SUSPICIOUS = 0.25


def restarted(model: Model, found: Optimum, space: Subspace | None = None) -> Optimum:
    """The minimum that was found or, if its curvature is odd, a lower one from starts around it."""
    if not (model.has_several_minima and found.is_regular and model.n <= _MOST_ROWS and model.size <= _MOST_PARAMETERS):
        return found
    root = (space or Subspace.whole(model.size)).inverse_root(model.information(found.theta[None])[0])
    ratios = root.T @ found.hessian @ root
    if not np.isfinite(ratios).all() or np.abs(np.log(np.linalg.eigvalsh(ratios))).max(initial=0) < _SUSPICIOUS:
        return found
    unit = float(model.loss_unit(found.loss))
    moves = np.random.default_rng(0).standard_normal((len(_DISTANCES), len(ratios))) * _DISTANCES[:, None]
    starts = found.theta + np.sqrt(unit) * moves @ root.T
    if space is not None:  # A null fit began at the full one, which may lie in another valley than the usual start.
        starts = np.vstack([starts, space.project(next(model.starts())[None], found.hessian[None])])
    ends = newton(model, starts, Rule(1e-3, most_steps=20, most_trials=12), space).theta
    gains = found.loss - model.loss(ends)
    better = [ends[member] for member in np.argsort(-gains)[:3] if gains[member] > 1e-3 * unit]
    rival = minimise(model, space, better) if better else found
    return rival if rival.converged else found
