"""The columns of a scan, wherever they are kept, read a few at a time as (rows, columns) arrays."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wilks.data.columns import Column, Labels, as_labels, as_numbers
from wilks.data.formula.inputs import is_dask, is_path, open_source
from wilks.data.sources import Chunk, Source, arrow_chunk, check_distinct, memory_source
from wilks.errors import InputError, unknown
from wilks.numerics.design import slices
from wilks.numerics.progress import with_progress
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array

_FETCHED_CELLS = 1 << 22  # Read from a table at once.
Reader = Callable[[], Any]


@dataclass(frozen=True)
class Candidates:
    """`pieces(width)` gives a reader for each stretch of about that many columns. A Dask array stands for itself."""

    names: Sequence[str]
    pieces: Callable[[int], Iterator[Reader]] | None
    remote: Any = None
    source: Source | None = None  # Of a table.

    def scan(self, function: Callable[[Array], list[Any]], width: int) -> list[Any]:
        """Join what `function` gives for each stretch of columns, in order."""
        if self.pieces is None:
            from wilks.data.dask_parts import DaskParts

            return DaskParts(list(self.remote.rechunk({0: -1, 1: "auto"}).to_delayed().ravel())).reduce(function)
        readers = with_progress(self.pieces(width), -(-len(self.names) // width), "Scanning")
        with closing(parallel_map(lambda read: function(read()), readers)) as parts:
            return [item for part in parts for item in part]


class Pairing(NamedTuple):
    """How a candidate's rows become the fitted ones. `counted` marks those among all the rows that the fit read."""

    n_fitted: int
    counted: Array | None
    missing: float | None

    def __call__(self, values: Any) -> Array:
        """The fitted rows, with NaN for what is missing."""
        values = values.toarray() if hasattr(values, "toarray") else values
        _check_kind(values.dtype)
        if np.ma.is_masked(values):
            values = values.astype(np.float64).filled(np.nan)
        values = np.asarray(values)
        if len(values) != self.n_fitted:
            if self.counted is None or len(values) != len(self.counted):
                raise self._mismatch(len(values))
            values = (
                np.compress(self.counted, values.T, axis=1).T if values.flags.f_contiguous else values[self.counted]
            )
        if self.missing is not None and (gaps := values == self.missing).any():
            return np.where(gaps, np.nan, values)
        return values

    def _mismatch(self, n_rows: int) -> InputError:
        read = "" if self.counted is None else f" of the {len(self.counted):,} that it read"
        return InputError(
            f"The candidates have {n_rows:,} rows, but the fit used {self.n_fitted:,}{read}. "
            "Give one row for each observation, and one column for each candidate."
        )


def open_candidates(
    data: Any, columns: Sequence[str] | None = None, without: Collection[str] = (), sheet: Any = None
) -> Candidates:
    """Open a matrix, a table or a file. Of a table, read the given `columns`, or else all but those in `without`."""
    columns = [columns] if isinstance(columns, str) else columns
    if is_path(data) and Path(data).suffix.lower() in (".npy", ".npz"):
        data = _load(Path(data).expanduser())
    elif hasattr(data, "to_frame") and len(data.shape) == 1:
        data = data.to_frame()
    if isinstance(data, list | tuple) and not (data and isinstance(data[0], dict)):
        data = _from_lists(data)
    if hasattr(data, "dtype") and hasattr(data, "shape") and not getattr(data.dtype, "names", None):
        if columns is not None:
            raise InputError("Only a table has named columns to choose from. Slice the matrix instead.")
        return _matrix(data)
    return _dask_table(data, columns, without) if is_dask(data) else _table(data, columns, without, sheet)


def check_same_rows(one: Source, other: Source) -> None:
    """Rows pair by position, so refuse two tables that share a column of identifiers but order it differently."""
    theirs = set(other.names)
    names = [name for name in one.names if name in theirs][:3]
    chunks = [source.fetch(names, names) for source in (one, other) if names]
    for name in names:
        pair = (chunk.columns[name] for chunk in chunks)
        first, second = (labels.levels[labels.codes] for labels in (as_labels(column.values) for column in pair))
        if len(set(first)) == len(first) and not np.array_equal(first, second) and set(first) == set(second):
            raise InputError(
                f"The two tables list {name!r} in different orders. Rows pair by position: sort them alike."
            )


def _from_lists(rows: Any) -> Array:
    try:
        return np.array(rows, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("A list of candidates must hold rows of numbers. For named columns, give a table.") from error


def _load(path: Path) -> Any:
    from wilks.data.files import reading

    with reading(path):
        if path.suffix.lower() == ".npy":
            return np.lib.format.open_memmap(path, "r")
        from scipy.sparse import load_npz

        return load_npz(path)


def _check_kind(dtype: Any) -> None:
    if dtype.kind not in "fiub":
        raise InputError(f"The candidates must be real numbers, not {dtype}.")


def _matrix(matrix: Any) -> Candidates:
    """Anything with a shape that can be sliced: NumPy, a memory map, SciPy sparse, HDF5, Zarr or Dask."""
    _check_kind(matrix.dtype)
    matrix = matrix.reshape(-1, 1) if len(matrix.shape) == 1 else matrix
    if len(matrix.shape) != 2:
        raise InputError(f"The candidates must be a matrix, but have shape {matrix.shape}.")
    if is_dask(matrix) and np.isnan(matrix.size):
        matrix = matrix.copy().compute_chunk_sizes()
    names = [f"x{column}" for column in range(matrix.shape[1])]
    if is_dask(matrix):
        return Candidates(names, None, matrix)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix):
        matrix = matrix.tocsc()
    return Candidates(names, partial(_matrix_pieces, matrix))


def _matrix_pieces(matrix: Any, width: int) -> Iterator[Reader]:
    return (partial(matrix.__getitem__, (slice(None), part)) for part in slices(matrix.shape[1], width))


def _chosen(present: Sequence[str], columns: Sequence[str] | None, without: Collection[str]) -> list[str]:
    names = [name for name in present if name not in without] if columns is None else list(map(str, columns))
    for name in set(names) - set(present):
        raise unknown("column", name, present)
    check_distinct(present, set(names))
    return list(dict.fromkeys(names))


def _dask_table(frame: Any, columns: Sequence[str] | None, without: Collection[str]) -> Candidates:
    keys = {str(key): key for key in frame.columns}
    names = _chosen(list(map(str, frame.columns)), columns, without)
    frame = frame[[keys[name] for name in names]]
    rows = frame.map_partitions(_partition_matrix, names, meta=np.empty((0, len(names))))
    return Candidates(names, None, rows.compute_chunk_sizes())


def _partition_matrix(frame: Any, names: list[str]) -> Array:
    """A partition may lack a level, so labels cannot be coded here."""
    chunk = memory_source(frame).fetch(names, ())
    texts = {name for name in names if isinstance(chunk.columns[name].values, Labels)}
    nothing = Column(np.full(chunk.n_rows, np.nan))
    return _as_matrix([nothing if name in texts else chunk.columns[name] for name in names])


def _table(data: Any, columns: Sequence[str] | None, without: Collection[str], sheet: Any) -> Candidates:
    if not (is_path(data) or hasattr(data, "__len__") or hasattr(data, "collect_schema")):
        raise InputError(f"The candidates must be a matrix, a table or a path, not {type(data).__name__}.")
    source = open_source(data, columns or without, sheet)
    names = _chosen(source.names, columns, without)
    if hasattr(data, "iloc") and all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in set(data.dtypes)):
        places = {name: place for place, name in enumerate(source.names)}
        pieces = partial(_frame_pieces, data, [places[name] for name in names])
    elif is_path(data) and Path(data).suffix.lower() in (".parquet", ".pq") and Path(data).expanduser().is_file():
        pieces = partial(_parquet_pieces, Path(data).expanduser(), names)
    else:
        pieces = partial(_chunk_pieces, lambda: source.fetch(names, ()), names)
    return Candidates(names, pieces, source=source)


def _frame_pieces(frame: Any, places: list[int], width: int) -> Iterator[Reader]:
    for part in slices(len(places), width):
        block = frame.iloc[:, places[part]]
        yield partial(block.to_numpy, np.result_type(*set(block.dtypes)))


def _parquet_pieces(path: Path, names: list[str], width: int) -> Iterator[Reader]:
    from pyarrow import parquet

    from wilks.data.files import reading

    with reading(path), parquet.ParquetFile(path) as file:
        for part in slices(len(names), max(_FETCHED_CELLS // max(file.metadata.num_rows, 1), width)):
            yield from _chunk_pieces(partial(arrow_chunk, file.read(names[part]), names[part]), names[part], width)


def _chunk_pieces(fetch: Callable[[], Chunk], names: list[str], width: int) -> Iterator[Reader]:
    columns = fetch().columns
    return (partial(_as_matrix, [columns[name] for name in names[part]]) for part in slices(len(names), width))


def _as_matrix(columns: list[Column]) -> Array:
    return np.stack([_numbers(*column) for column in columns]).T


def _numbers(values: Any, missing: Array | None) -> Array:
    """Two labels are coded 0 and 1. More cannot be tested as one column, and count as missing."""
    if isinstance(values, Labels):
        levels = np.unique(values.codes if missing is None else values.codes[~missing])
        values = values.codes == levels[-1] if 0 < len(levels) <= 2 else np.full(len(values), np.nan)
    elif values.dtype.kind in "Mm":
        values = as_numbers(values)
    return values if missing is None else np.where(missing, np.nan, values)
