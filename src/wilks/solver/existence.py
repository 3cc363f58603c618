"""Estimates that do not exist: finding the direction in which the loss falls for ever."""

from typing import NamedTuple

import numpy as np

from wilks.models.base import Model
from wilks.numerics.programmes import cone_extreme, widest_ray
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace

_FADED = 1e-4  # Far above the loss that any fading cell still has when the solver stalls.


class Recession(NamedTuple):
    """The directions along which the loss never rises: `basis` z for any z with `cone` z >= 0."""

    basis: Array
    cone: Array
    direction: Array  # One along which every cell that can fade does, with a margin of at least 1.
    approach: Array  # A finite point whose loss is all but the limit.

    def is_unbounded(self, row: Array) -> bool:
        """Whether a linear function of the parameters can grow without bound at no cost in the loss."""
        objective = row @ self.basis
        objective = np.where(np.abs(objective) > 1e-7 * (np.abs(row) @ np.abs(self.basis)), objective, 0.0)
        if not objective.any():
            return False
        objective /= np.abs(objective).max()
        return bool(objective @ cone_extreme(objective, self.cone) > 1e-7)


def find_recession(model: Model, theta: Array, step: Array, space: Subspace, unit: float) -> Recession | None:
    """Look for separation among the cells that have faded at `theta`. The linear programme sees only those."""
    faded = _FADED * unit
    basis = space.flat_directions(model.firm_gram(theta, faded))[0]
    if not basis.shape[1]:
        return None
    margins = model.margins(theta, faded, basis)
    sizes = np.abs(margins).max(axis=0, initial=0)
    if not sizes.any():
        return None
    sizes[sizes == 0] = 1
    basis, margins = basis / sizes, margins / sizes
    margins = margins[np.abs(margins).max(axis=1) > 1e-9]
    cone = np.unique(margins / np.abs(margins).max(axis=1, keepdims=True), axis=0)
    # The solver has usually found the way already, and then no programme is needed.
    guesses = np.linalg.lstsq(basis, np.column_stack([theta, step]))[0].T
    ray = next((z for z in guesses if (cone @ z).min() > 1e-6 * np.abs(z).max()), None)
    ray = widest_ray(cone) if ray is None else ray
    gains = margins @ ray
    gains = gains[gains > 1e-7 * np.abs(margins).max(axis=1) * np.abs(ray).max()]
    return Recession(basis, cone, basis @ ray / gains.min(), theta) if len(gains) else None
