"""The null fit's rows in memory. Columns that are mostly zero, as a factor's are, are never all written out."""

from typing import Any

import numpy as np

from wilks.models.regression import RegressionModel
from wilks.numerics.blocks import Block, MemoryRows
from wilks.numerics.design import DenseDesign, Design, SparseDesign, slices
from wilks.numerics.types import Array

_SPARSE = 0.1  # The share of entries below which a sparse matrix has the quicker products.


def gathered(model: RegressionModel) -> RegressionModel:
    """The model with all its rows here, wherever they were kept."""
    if model.rows.whole is not None:
        return model
    designs, *vectors = zip(*model.rows.reduce(_listed), strict=True)
    joined: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in vectors]
    return model.with_rows(Block(_stacked(designs), *joined))


def _listed(block: Block) -> list[Block]:
    return [block]


def widened(model: RegressionModel, column: Array) -> RegressionModel:
    """A new model with one more column."""
    from scipy import sparse

    assert model.rows.whole is not None
    x, last = _stacked([model.rows.whole.x]), column[:, None]
    if isinstance(x, SparseDesign):
        x = SparseDesign(sparse.hstack([x.values, sparse.csr_array(last)], "csr"))
    else:
        x = DenseDesign(np.hstack([x.toarray(), last]))
    return model.built_on(MemoryRows(model.rows.whole._replace(x=x)))


def _stacked(designs: Any) -> Design:
    from scipy import sparse

    if len(designs) == 1 and isinstance(designs[0], DenseDesign | SparseDesign):
        return designs[0]
    parts = [x.take(rows) for x in designs for rows in slices(x.shape[0], x.dense_rows)]
    sample = max(parts, key=lambda part: part.shape[0]).toarray()
    if np.count_nonzero(sample) > _SPARSE * sample.size:
        return DenseDesign(np.concatenate([part.toarray() for part in parts]))
    return SparseDesign(sparse.vstack([sparse.csr_array(part.toarray()) for part in parts], "csr"))
