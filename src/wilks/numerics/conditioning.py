"""Working coordinates in which the normal equations are safe, and the columns that are aliased.

Columns that are nearly combinations of earlier ones are replaced by their residuals (shifted Cholesky QR, repeated).
The others are left as they are, so factors stay as codes and a regular design is never copied.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from wilks.errors import InputError
from wilks.numerics.blocks import Block, Rows
from wilks.numerics.design import BLOCK_CELLS, DenseDesign, Design
from wilks.numerics.linalg import MOST_INFLATION, diagonal, inverse_root, is_orthogonal, rescaled, unit_rows, unit_scale
from wilks.numerics.types import Array

_ALIASED = 1e-12  # A residual this small beside the terms that made it is rounding.
_SPANNED = 1e4  # A column's sum of squares over its residual's.
_ROUNDS = 20


@dataclass(frozen=True)
class Coordinates:
    """How the solver's parameters map to the user's coefficients. Parameters past the mapped ones are shapes."""

    scale: Array  # A typical size for each coefficient; only ratios matter.
    matrix: Array | None = None  # coef = matrix @ theta; None stands for the identity.
    null: Array | None = None  # One column for each aliased coefficient: changes that leave the fit as it is.

    @property
    def n_free(self) -> int:
        """The number of parameters that stand for coefficients."""
        return len(self.scale) if self.matrix is None else self.matrix.shape[1]

    @property
    def aliased(self) -> Array:
        """Whether each coefficient was dropped."""
        return np.zeros(len(self.scale), dtype=bool) if self.matrix is None else np.abs(self.matrix).sum(axis=1) == 0

    def to_coefficients(self, theta: Array) -> Array:
        """Map the last axis from parameters to coefficients; aliased ones are 0."""
        free = theta[..., : self.n_free]
        return free if self.matrix is None else free @ self.matrix.T

    def from_coefficients(self, values: Array) -> Array:
        """Map the first axis the other way. An aliased column's effect passes to the columns that span it."""
        if self.matrix is None:
            return values
        square = self.matrix if self.null is None else np.hstack([self.matrix, self.null])
        return np.linalg.solve(square, values)[: self.n_free]

    def to_parameters(self, rows: Array, size: int) -> Array:
        """Rewrite linear functions of the coefficients as functions of all `size` parameters."""
        mapped = rows if self.matrix is None else rows @ self.matrix
        return mapped if size == self.n_free else np.hstack([mapped, np.zeros((len(rows), size - self.n_free))])

    def unit_rows(self, positions: Array, size: int) -> Array:
        """The coefficients at these positions as linear functions of all `size` parameters."""
        return self.to_parameters(unit_rows(positions, len(self.scale)), size)

    def is_estimable(self, rows: Array) -> Array:
        """Whether each linear function of the coefficients is free of the aliasing."""
        return is_orthogonal(rows, self.null)

    def repeated(self, times: int) -> "Coordinates":
        """The coordinates of several predictors on one design."""
        matrix, null = (None if part is None else np.kron(np.eye(times), part) for part in (self.matrix, self.null))
        return Coordinates(np.tile(self.scale, times), matrix, null)


class RebasedDesign(Design):
    """The columns `kept` of a design, with those at `replaced` swapped for the columns of `extra`."""

    def __init__(self, base: Design, kept: Array, replaced: Array, extra: DenseDesign) -> None:
        self.base, self.kept, self.replaced, self.extra = base, kept, replaced, extra
        self.shape = (base.shape[0], len(kept))

    def matvec(self, theta: Array) -> Array:
        spread = np.zeros((*theta.shape[:-1], self.base.shape[1]))
        spread[..., self.kept] = theta
        spread[..., self.kept[self.replaced]] = 0
        return self.base.matvec(spread) + self.extra.matvec(theta[..., self.replaced])

    def rmatvec(self, values: Array) -> Array:
        return self._merged(self.base.rmatvec(values), self.extra.rmatvec(values))

    def gram(self, weights: Array | None) -> Array:
        gram = self.base.gram(weights)[..., self.kept[:, None], self.kept]
        for position, column in zip(self.replaced, self.extra.values.T, strict=True):
            gram[..., position, :] = gram[..., position] = self.rmatvec(column if weights is None else column * weights)
        return gram

    def take(self, rows: slice | Array) -> "RebasedDesign":
        return RebasedDesign(self.base.take(rows), self.kept, self.replaced, self.extra.take(rows))

    def toarray(self) -> Array:
        return self._merged(self.base.toarray(), self.extra.values)

    def _merged(self, base: Array, extra: Array) -> Array:
        merged = base[..., self.kept]
        merged[..., self.replaced] = extra
        return merged

    @property
    def block_rows(self) -> int:
        return self.base.block_rows

    @property
    def gram_cost(self) -> float:
        return self.base.gram_cost + len(self.replaced) / 2


def conditioned(rows: Rows, weights: Callable[[Block], Array | None], precision: float = 0.0) -> Coordinates:
    """Well-conditioned coordinates for the rows, without aliased columns. As in R, the later column is dropped.

    `precision` is the relative rounding of the data, if it is coarser than float64's.
    """
    width = rows.shape[1]
    kept, matrix, null = np.arange(width), np.eye(width), np.empty((width, 0))
    gram = rows.reduce(partial(_gram, None, weights))
    if not np.isfinite(gram).all():
        raise InputError("A column's values are too large to square (beyond 1e150). Change its unit.")
    tiny = diagonal(gram) < 1e-280
    if tiny.any() and rows.reduce(_mixed_sums)[tiny].any():
        raise InputError("A column's values are too small to square (below 1e-140). Change its unit.")
    norms, scale = np.sqrt(diagonal(gram)), unit_scale(diagonal(gram))
    for _ in range(_ROUNDS):
        aliased = np.sqrt(np.abs(diagonal(gram))) <= max(_ALIASED, 4 * precision) * (norms @ np.abs(matrix))
        # A null vector's own entry is 1, so this clears the dropped columns from the combinations that remain.
        for position in np.flatnonzero(aliased & (norms[kept] > 0)):
            matrix[:, position + 1 :] -= np.outer(matrix[:, position], matrix[kept[position], position + 1 :])
        null = np.hstack([null, matrix[:, aliased]])
        kept, matrix, gram = kept[~aliased], matrix[:, ~aliased], gram[np.ix_(~aliased, ~aliased)]
        troubled, residuals = _residual_combinations(gram, np.count_nonzero(matrix, axis=0) > 1)
        if not len(troubled):
            break
        matrix[:, troubled] = matrix @ residuals
        gram = rows.reduce(partial(_gram, partial(rebased, matrix), weights))
    if len(kept) == width and np.count_nonzero(matrix) == width:
        return Coordinates(scale)
    if null.size and len(kept):
        negligible = max(1e-11, 10 * precision) * (np.abs(null) / scale[:, None]).max(axis=0)
        null[kept] = _without_rounding(null[kept], matrix[kept], gram, negligible)
        null[np.abs(null) / scale[:, None] < 10 * negligible] = 0
    return Coordinates(scale, matrix, null if null.size else None)


def _without_rounding(vectors: Array, matrix: Array, gram: Array, negligible: Array) -> Array:
    """Clear the working columns that add nothing to a combination. In the user's columns their share is magnified."""
    shares = solve_triangular(matrix, vectors, unit_diagonal=True)
    return matrix @ np.where(np.abs(shares) * np.sqrt(diagonal(gram))[:, None] < negligible, 0, shares)


def _residual_combinations(gram: Array, replaced: Array) -> tuple[Array, Array]:
    """The columns that earlier ones nearly span, and the combinations that leave their residuals."""
    scale = unit_scale(diagonal(gram))
    correlation = rescaled(gram, scale)
    root = _shifted_root(correlation)
    # A column that is a residual already costs nothing more to refine, and may yet prove to be aliased.
    troubled = np.flatnonzero((root * root).sum(axis=0) > np.where(replaced, 10, MOST_INFLATION))
    is_spanned = diagonal(root) ** 2 > _SPANNED
    if not (len(troubled) and is_spanned.any()):
        return troubled, scale[:, None] * root[:, troubled] / (scale * diagonal(root))[troubled]
    # These go first, and never serve as regressors: what is left of one may be rounding, and inflates all that follow.
    troubled, firm = np.flatnonzero(is_spanned), np.flatnonzero(~is_spanned)
    root = _shifted_root(correlation[np.ix_(firm, firm)])
    residuals = unit_rows(troubled, len(gram)).T
    residuals[firm] = -root @ (root.T @ correlation[np.ix_(firm, troubled)] * (firm[:, None] < troubled))
    return troubled, scale[:, None] * residuals / scale[troubled]


def _shifted_root(correlation: Array) -> Array:
    shift = 1e-15 * (len(correlation) + 10)
    while (root := inverse_root(correlation + shift * np.eye(len(correlation)))) is None:
        shift *= 10
    return root


def rebased(matrix: Array, block: Block) -> Block:
    """A block in the coordinates that `conditioned` chose. Each combination ends at the column that it stands for."""
    kept = len(matrix) - 1 - (matrix[::-1] != 0).argmax(axis=0)
    replaced = np.flatnonzero(np.count_nonzero(matrix, axis=0) > 1)
    extra = block.x.matvec(matrix[:, replaced].T).T if len(replaced) else np.empty((block.x.shape[0], 0))
    design = RebasedDesign(block.x, kept, replaced, DenseDesign(extra))
    is_small = isinstance(block.x, DenseDesign) and block.x.values.size <= BLOCK_CELLS
    return block._replace(x=DenseDesign(design.toarray()) if is_small else design)


def _mixed_sums(block: Block) -> Array:
    """For each column, a figure that is zero only if the column is."""
    return np.abs(block.x.rmatvec(np.random.default_rng(0).random(block.x.shape[0])))


def _gram(change: Callable[[Block], Block] | None, weights: Callable[[Block], Array | None], block: Block) -> Array:
    return (change(block) if change else block).x.gram(weights(block))
