"""Design matrices behind one interface. Leading axes of an argument are a batch."""

import threading
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np

from wilks.numerics.caching import cached_property
from wilks.numerics.types import Array

# Four megabytes of float64: small enough to stay in cache between two products, large enough to hide Python's cost.
BLOCK_CELLS = 1 << 19
_SMALL_CELLS = 1 << 15  # Below this, a product's cost is mostly that of calling it.

_local = threading.local()


class Design(ABC):
    """A matrix X of `shape` (rows, columns), known through its products."""

    shape: tuple[int, int]

    @abstractmethod
    def matvec(self, theta: Array) -> Array:
        """X theta, as a new array: (..., columns) -> (..., rows)."""

    @abstractmethod
    def rmatvec(self, values: Array) -> Array:
        """X' values: (..., rows) -> (..., columns)."""

    @abstractmethod
    def gram(self, weights: Array | None) -> Array:
        """X' diag(weights) X: (..., rows) -> (..., columns, columns). Weights may be negative; None means ones."""

    @abstractmethod
    def take(self, rows: slice | Array) -> "Design":
        """The given rows: a slice, or an array of positions."""

    @abstractmethod
    def toarray(self) -> Array:
        """The float64 matrix itself, not to be written to. Ask for it on a few rows at a time."""

    @property
    def block_rows(self) -> int:
        """How many rows are best handled at once."""
        return self.dense_rows

    @property
    def dense_rows(self) -> int:
        """How many rows fit the cache when written out in full."""
        return min(max(BLOCK_CELLS // max(self.shape[1], 1), 1024), 1 << 14)

    @property
    def gram_cost(self) -> float:
        """Roughly how many times longer `gram` takes than `matvec` and `rmatvec` together."""
        return 1.0

    def quadratic(self, matrix: Array) -> Array:
        """x_i' matrix x_i for each row."""
        parts = (self.take(rows).toarray() for rows in slices(self.shape[0], self.dense_rows))
        return np.concatenate([np.einsum("ij,ij->i", part @ matrix, part) for part in parts])

    def group_sums(self, values: Array, groups: Array, n_groups: int) -> Array:
        """The sum of values_i x_i within each group, as (n_groups, columns)."""
        total = np.zeros((n_groups, self.shape[1]))
        for rows in slices(self.shape[0], self.dense_rows):
            present, local = renumbered(groups[rows])
            total[present] += indicator(local, len(present), values[rows]) @ self.take(rows).toarray()
        return total


def slices(length: int, most: int) -> list[slice]:
    """Cut a range into nearly equal slices of at most `most`."""
    count = max(-(-length // most), 1)
    return [slice(length * part // count, length * (part + 1) // count) for part in range(count)]


def renumbered(codes: Array) -> tuple[Array, Array]:
    """The codes that occur, in order, and each row's place among them. Unless they are sparse, that needs no sort."""
    if codes.max(initial=0) > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    is_present = np.bincount(codes) > 0
    return is_present.nonzero()[0], (is_present.cumsum() - 1).take(codes)


def indicator(groups: Array, n_groups: int, values: Array) -> Any:
    """The sparse (n_groups, rows) matrix that holds each row's value in its group's line."""
    from scipy.sparse import csc_array

    return csc_array((values, groups, np.arange(len(groups) + 1)), shape=(n_groups, len(groups)))


def cross_sums(left: Array, right: Array, weights: Array, groups: Array, n_groups: int) -> Array:
    """The weighted sum of left' right within each group: (rows, m, a) and (rows, m, b) -> (n_groups, a, b)."""
    groups = groups.repeat(left.shape[1])
    right = np.ascontiguousarray(right).reshape(len(groups), right.shape[2])
    summing = indicator(groups, n_groups, np.empty(len(groups)))
    sums = np.empty((n_groups, left.shape[2], right.shape[1]))
    for line in range(left.shape[2]):
        summing.data = (left[..., line] * weights[:, None]).ravel()
        sums[:, line] = summing @ right
    return sums


@lru_cache(maxsize=16)
def triangle(size: int) -> tuple[Array, Array, Array]:
    """The two indices of a symmetric matrix's distinct entries, and the matrix of each entry's place among them."""
    first, second = np.triu_indices(size)
    places = np.empty((size, size), dtype=np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    return first, second, places


def _outer_products(x: Array) -> Array:
    """Each row's distinct products x_j x_k as a column, so that a batch of Gram matrices is one matrix product."""
    columns, width = np.ascontiguousarray(x.T), x.shape[1]
    products = np.empty((width * (width + 1) // 2, len(x)))
    for column, start in enumerate(triangle(width)[2].diagonal().tolist()):
        np.multiply(columns[column:], columns[column], out=products[start : start + width - column])
    return products


def _scratch_like(x: Array) -> Array:
    """This thread's working array, good until the next call. Fresh memory would cost more than the product."""
    if x.size > 2 * BLOCK_CELLS:
        return np.empty_like(x)
    if len(getattr(_local, "cells", ())) <= x.size:
        _local.cells = np.empty(x.size + 1)
    return _local.cells[: x.size].reshape(x.shape, order="F" if x.strides[0] < x.strides[1] else "C")


class DenseDesign(Design):
    """A NumPy array of any order and real type. Other types than float64 are converted a block at a time."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.shape = values.shape
        self._is_contiguous = values.flags.forc or values.dtype != np.float64

    def matvec(self, theta: Array) -> Array:
        return self._product(theta, self.toarray().T)

    def rmatvec(self, values: Array) -> Array:
        return self._product(values, self.toarray())

    def _product(self, left: Array, right: Array) -> Array:
        """`@` costs more to call than `dot`, and keeps the GIL if the result is short. But `dot` copies a slice."""
        return left.dot(right) if self._is_contiguous and left.ndim < 3 else left @ right

    def gram(self, weights: Array | None) -> Array:
        x = self.toarray()
        if weights is None:
            return self._product(x.T, x)
        rows, columns = self.shape
        if weights.size == rows and x.size < _SMALL_CELLS:
            return (x.T * weights.ravel()).dot(x).reshape(*weights.shape[:-1], columns, columns)
        if weights.ndim > 1:
            members, cells = weights.size // max(rows, 1), rows * columns**2
            if members >= 3 + columns // 4 and cells <= 8 * BLOCK_CELLS and rows <= 1 << 13:
                return (weights @ self._products.T).take(triangle(columns)[2], axis=-1)
            if members >= 4 + columns // 3 and columns <= 100:
                parts = slices(rows, max(BLOCK_CELLS // columns**2, 256))
                packed = sum(weights[..., part] @ _outer_products(x[part]).T for part in parts)
                return np.take(packed, triangle(columns)[2], axis=-1)
            grams = [self.gram(member) for member in weights.reshape(-1, rows)]
            return np.reshape(grams, (*weights.shape[:-1], columns, columns))
        if weights.min(initial=0) < 0:
            return self._product(x.T * weights, x)
        scaled = np.multiply(x, np.sqrt(weights)[:, None], out=_scratch_like(x))
        return scaled.T.dot(scaled)  # A symmetric product: half the work.

    @cached_property
    def _products(self) -> Array:
        return _outer_products(self.toarray())

    def take(self, rows: slice | Array) -> "DenseDesign":
        if isinstance(rows, slice) or not self.values.flags.c_contiguous:
            return DenseDesign(self.values[rows])
        return DenseDesign(self.values.take(rows, axis=0))  # Quicker, but it would copy any other layout whole.

    def toarray(self) -> Array:
        return np.asarray(self.values, dtype=np.float64)

    @property
    def gram_cost(self) -> float:
        return 2 + self.shape[1] / 25


class SparseDesign(Design):
    """A SciPy CSR array of float64."""

    def __init__(self, values: Any) -> None:
        self.values = values
        self.shape = values.shape

    def matvec(self, theta: Array) -> Array:
        return _batched_product(self.values, theta)

    def rmatvec(self, values: Array) -> Array:
        return _batched_product(self.values.T, values)

    def gram(self, weights: Array | None) -> Array:
        if weights is not None and weights.ndim > 1:
            return np.stack([self.gram(member) for member in weights])
        weighted = self._transposed.copy()
        if weights is not None:
            weighted.data *= weights[weighted.indices]
        return (weighted @ self.values).toarray()

    @cached_property
    def _transposed(self) -> Any:
        return self.values.T.tocsr()

    def take(self, rows: slice | Array) -> "SparseDesign":
        return SparseDesign(self.values[rows])

    def toarray(self) -> Array:
        return self.values.toarray()

    @property
    def block_rows(self) -> int:
        return 1 << 16

    @property
    def gram_cost(self) -> float:
        return 2 + 2 * self.values.nnz / max(self.shape[0], 1)


def _batched_product(matrix: Any, vectors: Array) -> Array:
    flat = vectors.reshape(-1, vectors.shape[-1])
    return np.ascontiguousarray((matrix @ flat.T).T).reshape(*vectors.shape[:-1], matrix.shape[0])
