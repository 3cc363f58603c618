"""A regression from a matrix and a response. Nothing is dropped for being missing: NaN is an error."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from wilks.data.columns import Labels, as_column, as_labels, python_values
from wilks.data.layouts import PlainNames
from wilks.data.regression import (
    NewRows,
    RegressionData,
    as_vector,
    assemble,
    counted_mask,
    require,
    total_offset,
    uncounted_note,
)
from wilks.errors import InputError, listed
from wilks.numerics.blocks import Block, MemoryRows
from wilks.numerics.design import DenseDesign, SparseDesign, slices
from wilks.numerics.limits import MAX_COEFFICIENTS, check_limit
from wilks.numerics.types import Array

_MOST_COPIED_CELLS = 500_000  # A larger matrix is used in place, and guarded by a checksum.


@dataclass(frozen=True)
class ArrayLayout(PlainNames):
    """The columns of a matrix. `fitted_offsets` are the options that new rows must supply too."""

    fitted_offsets: tuple[str, ...] = ()

    def encode(self, data: Any, options: Mapping[str, Any]) -> NewRows:
        if set(self.names) <= set(map(str, getattr(data, "columns", ()))):
            data = np.column_stack([data[name] for name in _sorted_as(self.names, data.columns)])
        elif np.ndim(data) == 1 and len(self.names) > 1:
            data = [data]
        x = as_design(data)
        if x.shape[1] != len(self.names):
            raise InputError(f"The model has {len(self.names)} columns, but the new rows have {x.shape[1]}.")
        _check_finite(x, self.names)
        vectors = {name: as_vector(name, value, x.shape[0]) for name, value in options.items() if value is not None}
        for name in set(self.fitted_offsets) - set(vectors):
            raise InputError(f"The model was fitted with {name}, so give {name} for the new rows too.")
        if "exposure" in vectors:
            require(vectors["exposure"] >= 0, "exposure", vectors["exposure"], "zero or more")
        return NewRows(x, total_offset(vectors), np.ones(x.shape[0], dtype=bool), None)


def _sorted_as(names: Sequence[str], columns: Sequence[Any]) -> list[Any]:
    """The columns that are spelt like `names`, in that order."""
    by_spelling = {str(column): column for column in columns}
    return [by_spelling[name] for name in names]


def as_design(x: Any) -> DenseDesign | SparseDesign:
    """A dense or sparse matrix. Small and sparse ones are copied."""
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x):
        if x.ndim != 2 or x.dtype.kind not in "fiub":
            raise InputError(f"x must be a matrix of real numbers, but is {x.dtype} of shape {x.shape}.")
        if x.nnz * 4 < x.shape[0] * x.shape[1] > 20_000:
            return SparseDesign(sys.modules["scipy.sparse"].csr_array(x, dtype=np.float64, copy=True))
        x = x.toarray()
    try:
        values = np.asarray(x.filled(np.nan) if hasattr(x, "filled") else x)
        values = values.astype(np.float64) if values.dtype.kind == "O" else values
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold real numbers ({error}). For labels and missing values, use glm.") from error
    if values.dtype.kind not in "fiub" or values.ndim not in (1, 2):
        raise InputError(f"x must be a matrix of real numbers, but is {values.dtype} of shape {values.shape}.")
    values = values if values.ndim == 2 else values[:, None]
    return DenseDesign(np.array(values, np.float64, order="F") if values.size <= _MOST_COPIED_CELLS else values)


def read_arrays(
    x: Any, y: Any, names: Sequence[str] | None, options: Mapping[str, Any], *, categorical_response: bool = False
) -> RegressionData:
    """`options` holds those of `ROW_OPTIONS` that were given."""
    if hasattr(x, "__dask_graph__"):
        from wilks.data.dask_arrays import read_dask_arrays

        return read_dask_arrays(x, y, names, options, categorical_response=categorical_response)
    design = as_design(x)
    n_rows, width = design.shape
    if not n_rows or not width:
        raise InputError(f"x is empty: it has {n_rows:,} rows and {width:,} columns.")
    check_limit("coefficients", width, MAX_COEFFICIENTS, "Is x transposed?")
    layout = array_layout(getattr(x, "columns", None) if names is None else names, width, options)
    response, levels = _response(y, n_rows, categorical_response)
    vectors = {name: as_vector(name, value, n_rows) for name, value in options.items() if name != "cluster"}
    if "cluster" in options:
        clusters = _labels("cluster", options["cluster"], n_rows)
        vectors["cluster"] = clusters.codes
    block, kept = assemble(design, response, vectors)
    if not len(block.y):
        raise InputError("Every row has a weight of zero.")
    cluster_labels = None
    if block.cluster is not None:
        clusters = Labels(block.cluster, clusters.levels).used()
        block, cluster_labels = block._replace(cluster=clusters.codes), clusters.levels
    rows, verify = MemoryRows(block), None
    if isinstance(design, DenseDesign) and kept is None and n_rows * width > _MOST_COPIED_CELLS:
        checksum = rows.reduce(_checksum)
        verify = partial(_verify, rows, checksum)
    if verify is None or not np.isfinite(checksum).all():
        _check_finite(design, layout.names)
    notes = () if kept is None else (uncounted_note(n_rows - len(kept)),)
    n_clusters = 0 if cluster_labels is None else len(cluster_labels)
    counted = None if kept is None else partial(counted_mask, n_rows, kept)
    return RegressionData(rows, layout, "y", levels, n_clusters, notes, kept, kept, verify, cluster_labels, counted)


def array_layout(names: Any, width: int, options: Mapping[str, Any]) -> ArrayLayout:
    """Check the columns' names, or make up x0, x1, ..."""
    if names is None or list(names) == list(range(width)):
        names = _default_names(width)
    else:
        names = tuple(map(str, [names] if isinstance(names, str) else names))
        if len(names) != width:
            raise InputError(f"x has {width:,} columns, but {len(names):,} names were given.")
        if len(set(names)) < width:
            raise InputError(f"Names must differ: {listed(name for name, uses in Counter(names).items() if uses > 1)}.")
    offsets = tuple(name for name in ("offset", "exposure") if name in options)
    return ArrayLayout("y on the columns of x", names, None, offsets)


@lru_cache(maxsize=16)
def _default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(width))


def _labels(name: str, values: Any, n_rows: int) -> Labels:
    column, missing = as_column(name, values)
    if len(column) != n_rows:
        raise InputError(f"{name} must have one value for each of the {n_rows:,} rows, but has {len(column):,}.")
    if not isinstance(column, Labels) and column.dtype.kind == "f":
        missing = ~np.isfinite(column)
    if missing is not None and missing.any():
        raise InputError(f"{name} is missing in row {missing.argmax() + 1:,}. Drop that row, or use glm, which does.")
    return as_labels(column).used()


def _response(y: Any, n_rows: int, categorical: bool) -> tuple[Array, tuple[Any, ...] | None]:
    column, missing = as_column("y", y)
    if missing is None and not (categorical or isinstance(column, Labels) or column.dtype.kind == "b"):
        return as_vector("y", column, n_rows), None
    labels = _labels("y", y, n_rows)
    if labels.levels.dtype.kind == "b":
        return labels.levels[labels.codes].astype(float), (False, True)
    return labels.codes.astype(float), tuple(python_values(labels.levels))


def _check_finite(design: DenseDesign | SparseDesign, names: Sequence[str]) -> None:
    if np.isfinite(design.values.data if isinstance(design, SparseDesign) else design.values).all():
        return
    for rows in slices(design.shape[0], design.dense_rows):
        values = design.take(rows).toarray()
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"x must be finite, but column {names[column]} has {values[row, column]} "
                f"in row {rows.start + row + 1:,}. Drop that row, or use glm, which drops missing values."
            )


@lru_cache(maxsize=8)
def _checksum_weights(n_rows: int) -> Array:
    return 1 + np.random.default_rng(0).random(n_rows)


def _checksum(block: Block) -> list[Array]:
    return [block.x.rmatvec(_checksum_weights(block.x.shape[0]))]


def _verify(rows: MemoryRows, checksum: list[Array]) -> None:
    if not np.array_equal(rows.reduce(_checksum), checksum):
        raise InputError("x has changed since the fit, and was too large to be copied. Fit again, or pass x.copy().")
