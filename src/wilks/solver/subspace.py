"""A linear hypothesis as a reparametrisation of the gradient and the Hessian, so that no design is rebuilt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wilks.numerics import linalg
from wilks.numerics.types import Array


class Subspace(NamedTuple):
    """Parameters that are not `free` equal `anchor`, less a combination of the free ones.

    The first axis runs over a batch of subspaces, or has length 1 if all members share one. Every member keeps all
    its parameters, with the Hessian padded by ones, so members that fix different parameters are solved together.
    """

    free: Array  # (members, parameters), boolean
    anchor: Array  # (members, parameters), zero where free
    selector: Array | None = None  # (members, coupled, parameters): a 1 at each parameter that follows free ones
    coupling: Array | None = None  # The same shape: the combination that it follows, negated

    @classmethod
    def whole(cls, size: int) -> "Subspace":
        """No constraint."""
        return cls(np.ones((1, size), dtype=bool), np.zeros((1, size)))

    @classmethod
    def where(cls, rows: Array, values: Array, preference: Array) -> "Subspace":
        """The solutions of rows theta = values. Rows are independent; `preference` is each parameter's typical size."""
        size = rows.shape[1]
        free, anchor = np.ones((1, size), dtype=bool), np.zeros((1, size))
        lines, pivots = rows.nonzero()
        if len(pivots) == len(rows):
            free[0, pivots], anchor[0, pivots] = False, values / rows[lines, pivots]
            return cls(free, anchor)
        reduced, pivots = linalg.eliminate(np.column_stack([rows, values]), preference, tolerance=1e-15)
        reduced, pivots = reduced[pivots >= 0], pivots[pivots >= 0]
        free[0, pivots], anchor[0, pivots] = False, reduced[:, -1]
        coupling = reduced[:, :-1] * free
        coupled = coupling.any(axis=1)
        return cls(free, anchor, linalg.unit_rows(pivots[coupled], size)[None], coupling[coupled][None])

    @classmethod
    def stack(cls, spaces: Sequence["Subspace"]) -> "Subspace":
        """Single subspaces as one batch."""
        free, anchor = np.concatenate([each.free for each in spaces]), np.concatenate([each.anchor for each in spaces])
        depths = [0 if each.selector is None else each.selector.shape[1] for each in spaces]
        if not any(depths):
            return cls(free, anchor)
        selector, coupling = np.zeros((2, len(spaces), max(depths), free.shape[1]))
        for member, (each, depth) in enumerate(zip(spaces, depths, strict=True)):
            if depth:
                selector[member, :depth], coupling[member, :depth] = each.selector, each.coupling
        return cls(free, anchor, selector, coupling)

    def members(self, chosen: Array) -> "Subspace":
        """The chosen members of a batch."""
        if len(self.free) == 1:
            return self
        return Subspace._make(None if part is None else part[chosen] for part in self)

    def equations(self) -> tuple[Array, Array]:
        """A single subspace as well-conditioned rows and values."""
        fixed = (~self.free[0]).nonzero()[0]
        rows = linalg.unit_rows(fixed, self.free.shape[1])
        if self.selector is not None and self.coupling is not None:
            rows += self.selector[0][:, fixed].T @ self.coupling[0]
        return rows, self.anchor[0, fixed]

    @property
    def is_fixed(self) -> Array:
        """In a single subspace, whether each parameter has one value only."""
        return np.count_nonzero(self.lift(np.eye(self.free.shape[1])), axis=0) == 0

    def holding(self, held: Array) -> "Subspace":
        """The directions that are left when more parameters stay where they are."""
        free = self.free & ~held
        return self._replace(free=free, coupling=None if self.coupling is None else self.coupling * free[:, None])

    def lift(self, step: Array) -> Array:
        """Extend a change in the free parameters to all of them."""
        if self.selector is None or self.coupling is None:
            return step * self.free
        return step * self.free - np.vecmat(np.matvec(self.coupling, step), self.selector)

    def place(self, theta: Array) -> Array:
        """The point of the subspace with the same free parameters."""
        return self.lift(theta) + self.anchor

    def pull(self, gradient: Array) -> Array:
        """The gradient in the free parameters: the transpose of `lift`."""
        if self.selector is None or self.coupling is None:
            return np.where(self.free, gradient, 0.0)
        return gradient * self.free - np.vecmat(np.matvec(self.selector, gradient), self.coupling)

    def restrict(self, hessian: Array) -> Array:
        """The Hessian in the free parameters, with the identity in the others."""
        if self.selector is not None and self.coupling is not None:
            hessian = hessian - (hessian @ self.selector.mT) @ self.coupling
            hessian = hessian - self.coupling.mT @ (self.selector @ hessian)
        return np.where(self.free[:, None, :] & self.free[..., None], hessian, np.eye(self.free.shape[1]))

    def step(self, gradient: Array, hessian: Array, *, convex: bool = True) -> tuple[Array, Array]:
        """Newton's step within the subspace, and its squared decrement."""
        step, decrement = linalg.descent_step(self.pull(gradient), self.restrict(hessian), convex=convex)
        return self.lift(step), decrement

    def project(self, theta: Array, hessian: Array) -> Array:
        """The nearest point of the subspace in the Hessian's metric: the minimum of the quadratic at `theta`."""
        placed = self.place(theta)
        return placed + self.step(np.matvec(hessian, placed - theta), hessian)[0]

    def flat_directions(self, matrix: Array) -> tuple[Array, Array]:
        """In a single subspace, the null vectors of a matrix as columns, and a parameter that measures each."""
        squares = linalg.diagonal(matrix)
        if self.selector is not None and self.coupling is not None:
            squares = squares + (self.selector[0] @ squares) @ self.coupling[0] ** 2
        dependent, basis = linalg.null_space(self.restrict(matrix[None])[0], np.where(self.free[0], squares, 1.0))
        return self.lift(basis.T).T, dependent

    def inverse(self, matrix: Array) -> Array:
        """The inverse within a single subspace. If there are flat directions, it is a generalised inverse."""
        root = self.inverse_root(matrix)
        return root @ root.T

    def inverse_root(self, matrix: Array) -> Array:
        """Independent columns R in a single subspace, with R R' its `inverse`."""
        root = linalg.safe_inverse_root(self.restrict(matrix[None])[0])
        space = self
        if root is None:
            space = self.holding(np.isin(np.arange(len(matrix)), self.flat_directions(matrix)[1]))
            root = linalg.inverse_root(space.restrict(matrix[None])[0])
        if root is None:
            return np.full_like(matrix, np.nan)
        return space.lift(root.T[space.free[0]]).T
