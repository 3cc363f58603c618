"""Derivatives of functions that come without any."""

from collections.abc import Callable

import numpy as np

from wilks.numerics.types import Array


def jacobian(function: Callable[[Array], Array], point: Array, positions: Array, spacings: Array) -> Array:
    """The derivatives in the entries at `positions`, on a new last axis, by central differences of fourth order."""

    def at(position: int, shift: float) -> Array:
        moved = point.copy()
        moved[position] += shift
        return function(moved)

    def slope(position: int, spacing: float) -> Array:
        spacing = (point[position] + spacing) - point[position]  # A step that a float holds exactly.
        near, far = (at(position, reach * spacing) - at(position, -reach * spacing) for reach in (1, 2))
        return (8 * near - far) / (12 * spacing)

    return np.stack([slope(*pair) for pair in zip(positions, spacings, strict=True)], axis=-1)
