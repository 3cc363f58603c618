"""Positive definite matrices that are mostly diagonal, as the information of a factor with many levels is.

The diagonal part is eliminated first, which leaves only its small Schur complement to factorise.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from wilks.numerics.types import Array

_SMALLEST = 250  # Below this size, a whole factorisation is as quick as the search for structure.


class Bordered(NamedTuple):
    """The inverse is diag(`reciprocals`) + `border` `border`'."""

    reciprocals: Array
    border: Array

    def solve(self, vectors: Array) -> Array:
        return vectors * self.reciprocals + vectors @ self.border @ self.border.T

    def root(self) -> Array:
        """A square R with R R' the inverse."""
        root = np.diag(np.sqrt(self.reciprocals))
        root[:, self.reciprocals == 0] = self.border
        return root

    def inverse(self) -> Array:
        inverse = self.border @ self.border.T
        inverse.flat[:: len(inverse) + 1] += self.reciprocals
        return inverse


def bordered(matrix: Array) -> Bordered | None:
    """The factorisation, or None if the matrix is small, lacks this structure or is not positive definite."""
    size = len(matrix)
    if size < _SMALLEST:
        return None
    filled = matrix != 0
    lone = (np.count_nonzero(filled, axis=1) < size // 2) & (matrix.diagonal() > 0)
    lone &= (filled & lone).argmax(axis=1) == np.arange(size)  # Of two that meet, only the first stays.
    lone[0] = False  # So that there is a border.
    if np.count_nonzero(lone) < size // 3:
        return None
    rest = np.flatnonzero(~lone)
    reciprocals = lone / np.where(lone, matrix.diagonal(), 1.0)
    combinations = -reciprocals[:, None] * matrix[rest].T
    combinations[rest, np.arange(len(rest))] = 1
    factor, failed = lapack.dpotrf(matrix[rest] @ combinations)
    return None if failed else Bordered(reciprocals, combinations @ lapack.dtrtri(factor)[0])
