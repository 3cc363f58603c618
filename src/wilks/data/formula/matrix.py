"""From evaluated variables to a design: written out when that is quickest, and otherwise kept as codes."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from math import isqrt, prod
from typing import Any

import numpy as np

from wilks.data.formula.contrasts import MOST_DENSE_LEVELS
from wilks.data.formula.frames import stretches
from wilks.data.formula.structure import Coding, Piece
from wilks.numerics.coded import CODED_BLOCK_ROWS, CodedDesign, Strand, written_out
from wilks.numerics.design import DenseDesign, Design
from wilks.numerics.limits import MAX_DESIGN_CELLS, check_limit
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array

MOST_DENSE_CELLS = 200_000
_COLUMNS_PER_STRAND = 3  # A strand costs about as much as this many numeric columns.

# A factor's codes, or a numeric variable's columns as (columns, rows).
Arrays = Mapping[str, Array]


@dataclass
class _Pack:
    """Pieces that share one joint code of their factors, and one numeric multiplier."""

    sizes: dict[str, int]
    multiplier: tuple[tuple[str, int], ...]
    members: list[tuple[list[tuple[str, bool]], Array]] = field(default_factory=list)


class MatrixBuilder:
    """Builds the design of any stretch of rows, in the form that suits `n_rows` rows in all."""

    def __init__(self, pieces: Sequence[Piece], codings: Mapping[str, Coding], n_rows: int) -> None:
        self.codings, self.pieces = codings, pieces
        self.n_columns = sum(len(piece.columns) for piece in pieces)
        self.packs: list[tuple[_Pack, Any, Array]] = []
        if n_rows * self.n_columns > MOST_DENSE_CELLS:
            coded = [piece for piece in pieces if self._factors(piece) or not piece.variables]
            packs = self._pack(coded, most_cells=isqrt(min(n_rows, CODED_BLOCK_ROWS)))
            if sum(len(piece.columns) for piece in coded) > _COLUMNS_PER_STRAND * len(packs):
                self.pieces = [piece for piece in pieces if piece.variables and not self._factors(piece)]
                self.packs = [(pack, *self._joint_coding(pack)) for pack in packs]

    def _factors(self, piece: Piece) -> list[tuple[str, bool]]:
        return [(label, full) for label, full in piece.variables if self.codings[label].levels is not None]

    def _pack(self, pieces: list[Piece], most_cells: int) -> list[_Pack]:
        """Largest first, put each piece where it adds the fewest cells, while two-way tables stay small."""
        sizes = {label: len(coding.levels) for label, coding in self.codings.items() if coding.levels is not None}
        packs: dict[Any, list[_Pack]] = {}
        for piece in sorted(pieces, key=lambda piece: -prod(sizes[label] for label, _ in self._factors(piece))):
            factors = self._factors(piece)
            own = {label: sizes[label] for label, _ in factors}
            for multiplier, columns in self._by_multiplier(piece):
                others = packs.setdefault(multiplier, [])
                homes = [pack for pack in others if own.keys() <= pack.sizes.keys()]
                homes = homes or [pack for pack in others if prod((pack.sizes | own).values()) <= most_cells]
                if not homes:
                    others.append(_Pack({}, multiplier))
                home = min(homes or others[-1:], key=lambda pack: len(own.keys() - pack.sizes.keys()))
                home.sizes |= own
                home.members.append((factors, columns))
        return [pack for group in packs.values() for pack in group]

    def _by_multiplier(self, piece: Piece) -> list[tuple[tuple[tuple[str, int], ...], Array]]:
        """A piece's columns for each choice of one column from each of its numeric variables."""
        widths = {label: len(self.codings[label].endings_for(full)) for label, full in piece.variables}
        grid = np.array(piece.columns).reshape(list(widths.values()), order="F")
        numeric = sorted(label for label in widths if self.codings[label].levels is None)
        result = []
        for choice in product(*(range(widths[label]) for label in numeric)):
            chosen = dict(zip(numeric, choice, strict=True))
            columns = grid[tuple(chosen.get(label, slice(None)) for label in widths)]
            result.append((tuple(chosen.items()), np.ravel(columns, order="F")))
        return result

    def _joint_coding(self, pack: _Pack) -> tuple[Any, Array]:
        """The pack's columns in each of its cells, and where they stand in the design."""
        n_cells = prod(pack.sizes.values())
        grid = np.indices(tuple(pack.sizes.values())).reshape(len(pack.sizes), n_cells)
        codes = dict(zip(pack.sizes, grid, strict=True))
        if n_cells > MOST_DENSE_LEVELS:
            from scipy import sparse

            kron, join = (lambda a, b: sparse.kron(a, b, format="csr")), (lambda parts: sparse.hstack(parts, "csr"))
            unit: Any = sparse.csr_array([[1.0]])
        else:
            kron, join, unit = np.kron, np.hstack, np.ones((1, 1))
        blocks = []
        for factors, _ in pack.members:
            matrix, cells = unit, np.zeros(n_cells, dtype=np.intp)
            for label, full in reversed(factors):
                matrix = kron(matrix, self.codings[label].matrix_for(full))
                cells = cells * pack.sizes[label] + codes[label]
            blocks.append(matrix[cells])
        return join(blocks), np.concatenate([columns for _, columns in pack.members])

    def build(self, arrays: Arrays, n_rows: int) -> Design:
        """A design that shares no memory with the user's table."""
        width = sum(len(piece.columns) for piece in self.pieces)
        advice = "Use fewer numeric terms, or save the table as Parquet and give its path."
        check_limit("numbers in a design held in memory", width * n_rows, MAX_DESIGN_CELLS, advice)
        dense = np.empty((width, n_rows))
        parts = stretches(n_rows, len(dense))
        if len(parts) == 1:
            self._fill(dense, arrays, parts[0])
        else:
            deque(parallel_map(lambda rows: self._fill(dense, arrays, rows), parts), maxlen=0)
        if not self.packs:
            return DenseDesign(dense.T)
        cells: dict[tuple[str, ...], Array] = {}
        strands = []
        for pack, coding, columns in self.packs:
            if (key := tuple(pack.sizes)) not in cells:
                cells[key] = np.zeros(n_rows, dtype=np.intp)
                for label, size in pack.sizes.items():
                    cells[key] *= size
                    cells[key] += arrays[label]
            scale = np.prod([arrays[label][at] for label, at in pack.multiplier], axis=0) if pack.multiplier else None
            strands.append(Strand(cells[key], scale, coding, columns))
        dense_columns = np.array([column for piece in self.pieces for column in piece.columns], dtype=np.intp)
        return CodedDesign(dense.T, dense_columns, strands)

    def _fill(self, dense: Array, arrays: Arrays, rows: slice) -> None:
        start = 0
        for variables, columns in self.pieces:
            parts = [self._columns(label, full, arrays[label][..., rows]) for label, full in variables]
            dense[start : start + len(columns), rows] = reduce(_row_products, parts) if parts else 1.0
            start += len(columns)

    def _columns(self, label: str, full: bool, values: Array) -> Array:
        coding = self.codings[label]
        return values if coding.levels is None else written_out(coding.matrix_for(full)[values]).T


def _row_products(first: Array, second: Array) -> Array:
    return (second[:, None] * first).reshape(len(first) * len(second), first.shape[1])
