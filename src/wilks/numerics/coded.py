"""A design whose factors stay as codes: products are gathers and weighted counts, and no dummy column is made."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from wilks.numerics.caching import cached_property
from wilks.numerics.design import DenseDesign, Design, indicator
from wilks.numerics.types import Array

CODED_BLOCK_ROWS = 1 << 16
_MOST_COLUMNS_COUNTED = 3  # Past this, one sparse product beats a weighted count for each numeric column.


class Strand(NamedTuple):
    """Columns that depend on a row only through its cell: row i holds `scale[i] * coding[cells[i]]`."""

    cells: Array
    scale: Array | None
    coding: Any  # (cells, columns): an array, or a SciPy CSR array when it is large.
    columns: Array  # Where its columns stand in the design.

    def take(self, rows: slice | Array) -> "Strand":
        return Strand(self.cells[rows], None if self.scale is None else self.scale[rows], self.coding, self.columns)

    def scaled(self, values: Array) -> Array:
        return values if self.scale is None else values * self.scale


class CodedDesign(Design):
    """Numeric columns, standing at `dense_columns`, beside one or more strands."""

    def __init__(self, dense: Array, dense_columns: Array, strands: list[Strand]) -> None:
        self.dense = DenseDesign(dense)
        self.dense_columns = dense_columns
        self.strands = strands
        self.shape = (len(dense), len(dense_columns) + sum(len(strand.columns) for strand in strands))

    def matvec(self, theta: Array) -> Array:
        total = self.dense.matvec(theta[..., self.dense_columns]) if len(self.dense_columns) else None
        for strand in self.strands:
            effects = _times(theta[..., strand.columns], strand.coding.T)
            part = strand.scaled(effects.take(strand.cells, axis=-1, mode="clip"))
            total = part if total is None else np.add(total, part, out=total)
        assert total is not None
        return total

    def rmatvec(self, values: Array) -> Array:
        total = np.empty((*values.shape[:-1], self.shape[1]))
        total[..., self.dense_columns] = self.dense.rmatvec(values)
        for strand in self.strands:
            sums = _count(strand.cells, strand.scaled(values), strand.coding.shape[0])
            total[..., strand.columns] = _times(sums, strand.coding)
        return total

    def gram(self, weights: Array | None) -> Array:
        weights = np.ones(self.shape[0]) if weights is None else weights
        members = weights.reshape(int(np.prod(weights.shape[:-1])), self.shape[0])
        total = np.zeros((len(members), self.shape[1], self.shape[1]))
        if len(self.dense_columns):
            total[:, self.dense_columns[:, None], self.dense_columns] = self.dense.gram(members)
        for position, strand in enumerate(self.strands):
            scaled = strand.scaled(members)
            _place_own(total, strand, _count(strand.cells, strand.scaled(scaled), strand.coding.shape[0]))
            if len(self.dense_columns):
                _place(total, self.dense_columns, strand.columns, self._with_dense(strand, scaled))
            for other in self.strands[:position]:
                _place(total, strand.columns, other.columns, _crossed(strand, other, other.scaled(scaled)))
        return total.reshape(*weights.shape[:-1], self.shape[1], self.shape[1])

    def _with_dense(self, strand: Strand, members: Array) -> Array:
        """The Gram matrices' block for the numeric columns and a strand."""
        size = strand.coding.shape[0]
        if len(self.dense_columns) <= _MOST_COLUMNS_COUNTED:
            sums = np.stack([_count(strand.cells, members * column, size) for column in self.dense.values.T], axis=1)
        else:
            sums = np.stack([(indicator(strand.cells, size, member) @ self._by_rows).T for member in members])
        return _times(sums, strand.coding)

    @cached_property
    def _by_rows(self) -> Array:
        return np.ascontiguousarray(self.dense.values)

    def quadratic(self, matrix: Array) -> Array:
        matrix = (matrix + matrix.T) / 2
        numeric = self.dense.values
        total = self.dense.quadratic(matrix[np.ix_(self.dense_columns, self.dense_columns)])
        for strand in self.strands:
            own = strand.coding * (strand.coding @ matrix[np.ix_(strand.columns, strand.columns)])
            total += strand.scaled(strand.scaled(own.sum(axis=1)[strand.cells]))
            mixed = strand.coding @ matrix[np.ix_(strand.columns, self.dense_columns)]
            total += 2 * strand.scaled(np.einsum("ij,ij->i", mixed.take(strand.cells, axis=0), numeric))
        for first, second in combinations(self.strands, 2):
            table = first.coding @ matrix[np.ix_(first.columns, second.columns)] @ second.coding.T
            total += 2 * first.scaled(second.scaled(table.take(first.cells * table.shape[1] + second.cells)))
        return total

    def group_sums(self, values: Array, groups: Array, n_groups: int) -> Array:
        from scipy.sparse import coo_array

        total = np.empty((n_groups, self.shape[1]))
        total[:, self.dense_columns] = indicator(groups, n_groups, values) @ self._by_rows
        for strand in self.strands:
            size = strand.coding.shape[0]
            if n_groups * size <= len(values):
                table = _count(groups * size + strand.cells, strand.scaled(values), n_groups * size).reshape(-1, size)
            else:
                table = coo_array((strand.scaled(values), (groups, strand.cells)), shape=(n_groups, size))
            total[:, strand.columns] = written_out(table @ strand.coding)
        return total

    def take(self, rows: slice | Array) -> "CodedDesign":
        return CodedDesign(self.dense.values[rows], self.dense_columns, [part.take(rows) for part in self.strands])

    def toarray(self) -> Array:
        transposed = np.empty(self.shape[::-1])
        transposed[self.dense_columns] = self.dense.values.T
        for strand in self.strands:
            transposed[strand.columns] = strand.scaled(written_out(strand.coding[strand.cells]).T)
        return transposed.T

    @property
    def block_rows(self) -> int:
        # Each block makes a whole Gram matrix, so a wide design needs long blocks to repay it.
        numeric_rows = self.dense.block_rows if len(self.dense_columns) > 8 else CODED_BLOCK_ROWS
        return max(numeric_rows, self.shape[1] ** 2 // 4)

    @property
    def gram_cost(self) -> float:
        strands, numeric = len(self.strands), len(self.dense_columns)
        gram = strands * (strands + 1 + numeric) + numeric * self.dense.gram_cost / 2
        return 1 + (gram + 2 * self.shape[1] ** 2 / max(self.shape[0], 1)) / (2 * strands + numeric / 2)


def written_out(matrix: Any) -> Array:
    """A dense or sparse matrix as an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _times(vectors: Array, matrix: Any) -> Array:
    """`vectors @ matrix` as one product, whatever the leading axes, for a dense or a sparse matrix."""
    return (vectors.reshape(-1, vectors.shape[-1]) @ matrix).reshape(*vectors.shape[:-1], matrix.shape[1])


def _count(cells: Array, values: Array, size: int) -> Array:
    """Sum values within cells: (..., rows) -> (..., size)."""
    sums = np.empty((*values.shape[:-1], size))
    for member in np.ndindex(values.shape[:-1]):
        sums[member] = np.bincount(cells, values[member], size)
    return sums


def _crossed(first: Strand, second: Strand, members: Array) -> Array:
    """C' N D for two strands' codings C and D, where N is their weighted two-way table."""
    height, width = first.coding.shape[0], second.coding.shape[0]
    blocks = np.empty((len(members), len(first.columns), len(second.columns)))
    if first.cells is second.cells or (height == width and np.array_equal(first.cells, second.cells)):
        for block, sums in zip(blocks, _count(first.cells, members, height), strict=True):
            block[:] = written_out((first.coding.T * sums) @ second.coding)
        return blocks
    joint = first.cells * width + second.cells
    for block, member in zip(blocks, members, strict=True):
        block[:] = first.coding.T @ np.bincount(joint, member, height * width).reshape(height, width) @ second.coding
    return blocks


def _place(total: Array, rows: Array, columns: Array, blocks: Array) -> None:
    total[:, rows[:, None], columns] = blocks
    total[:, columns[:, None], rows] = blocks.swapaxes(1, 2)


def _place_own(total: Array, strand: Strand, sums: Array) -> None:
    """Fill in C' diag(sums) C, touching only the entries that a sparse coding makes."""
    for gram, member in zip(total, sums, strict=True):
        block = (strand.coding.T * member) @ strand.coding
        if isinstance(block, np.ndarray):
            gram[strand.columns[:, None], strand.columns] = block
        else:
            entries = block.tocoo()
            gram[strand.columns[entries.row], strand.columns[entries.col]] = entries.data
