"""A regression from a Dask array. Each chunk of rows is read as a matrix in memory is, where the chunk lives."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from wilks.data.arrays import array_layout, read_arrays
from wilks.data.dask_parts import DaskParts
from wilks.data.regression import WEIGHTS, RegressionData, counted_mask, uncounted_note
from wilks.data.streams import StreamedRows
from wilks.errors import InputError
from wilks.numerics.blocks import Block
from wilks.numerics.limits import MAX_COEFFICIENTS, check_limit
from wilks.numerics.types import Array


class _Seen(NamedTuple):
    """What some chunks hold."""

    n_rows: int = 0
    levels: frozenset[Any] = frozenset()
    clusters: Array | None = None


def read_dask_arrays(
    x: Any, y: Any, names: Sequence[str] | None, options: Mapping[str, Any], *, categorical_response: bool = False
) -> RegressionData:
    """As `read_arrays`. `y` and the options may be Dask arrays, chunked in any way, or arrays in memory."""
    matrix = _as_array(x)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"x must be a matrix with some rows and columns, but has shape {matrix.shape}.")
    n_rows, width = matrix.shape
    check_limit("coefficients", width, MAX_COEFFICIENTS, "Is x transposed?")
    layout = array_layout(getattr(x, "columns", None) if names is None else names, width, options)
    if matrix.numblocks[1] > 1:
        matrix = matrix.rechunk({0: "auto", 1: -1})
    vectors = [_cut_like(matrix, name, values) for name, values in {"y": y, **options}.items()]
    chunks = [dask.delayed(list)(chunk) for chunk in zip(matrix.to_delayed().ravel(), *vectors, strict=True)]
    parts = DaskParts(chunks).map(partial(_read_chunk, layout.names, list(options), categorical_response))
    seen = parts.reduce(_survey, _merge)
    if not seen.n_rows:
        raise InputError("Every row has a weight of zero.")
    declared = getattr(getattr(y, "dtype", None), "categories", ())
    levels = (*(level for level in declared if level in seen.levels), *sorted(seen.levels - set(declared)))
    return RegressionData(
        StreamedRows(parts.map(partial(_block, levels, seen.clusters)), (seen.n_rows, width)),
        layout,
        levels=levels or None,
        n_clusters=0 if seen.clusters is None else len(seen.clusters),
        notes=(uncounted_note(n_rows - seen.n_rows),) if seen.n_rows < n_rows else (),
        cluster_labels=seen.clusters,
        find_counted=partial(_counted, parts, matrix.chunks[0]) if seen.n_rows < n_rows else None,
    )


def _as_array(values: Any) -> Any:
    """A Dask array whose chunks have known sizes."""
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    return values.copy().compute_chunk_sizes() if np.isnan(values.size) else values


def _cut_like(matrix: Any, name: str, values: Any) -> list[Any]:
    """One delayed vector for each chunk of the matrix's rows."""
    if np.isscalar(values):
        return [values] * matrix.numblocks[0]
    values = _as_array(values) if dask.is_dask_collection(values) else np.array(values)
    if values.shape not in (matrix.shape[:1], (len(matrix), 1)):
        raise InputError(
            f"{name} must have one value for each of the {len(matrix):,} rows, but has shape {values.shape}."
        )
    values, chunks = values.ravel(), matrix.chunks[:1]
    return list(
        (values.rechunk(chunks) if isinstance(values, da.Array) else da.from_array(values, chunks)).to_delayed()
    )


def _read_chunk(names: Sequence[str], keys: list[str], categorical: bool, chunk: list[Any]) -> RegressionData | None:
    x, y, *vectors = chunk
    options = dict(zip(keys, vectors, strict=True))
    uncounted = np.zeros(len(y), dtype=bool)
    for name in options.keys() & WEIGHTS:
        uncounted |= options[name] == 0
    return None if uncounted.all() else read_arrays(x, y, names, options, categorical_response=categorical)


def _counted(parts: DaskParts, lengths: Sequence[int]) -> Array:
    kept = parts.reduce(lambda data: [np.arange(0) if data is None else data.kept])
    return np.concatenate(list(map(counted_mask, lengths, kept)))


def _survey(data: RegressionData | None) -> _Seen:
    return _Seen() if data is None else _Seen(data.rows.shape[0], frozenset(data.levels or ()), data.cluster_labels)


def _merge(left: _Seen, right: _Seen) -> _Seen:
    found = [seen.clusters for seen in (left, right) if seen.clusters is not None]
    clusters = np.unique(np.concatenate(found)) if found else None
    return _Seen(left.n_rows + right.n_rows, left.levels | right.levels, clusters)


def _block(levels: tuple[Any, ...], clusters: Array | None, data: RegressionData | None) -> Block | None:
    """A chunk's rows, with its own codes changed to those of all the chunks."""
    if data is None or (block := data.rows.whole) is None:
        return None
    if data.levels:
        codes = np.array([levels.index(level) for level in data.levels], dtype=np.float64)
        block = block._replace(y=codes[block.y.astype(np.intp)])
    if clusters is not None and data.cluster_labels is not None:
        block = block._replace(cluster=np.searchsorted(clusters, data.cluster_labels)[block.cluster])
    return block
