"""The two kinds of file that can be read a batch at a time, each as one table however many files it has."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa

from wilks.data.cells import Evidence, convert, decide, examine
from wilks.data.grids import Grid
from wilks.errors import InputError, unknown
from wilks.numerics.progress import with_progress
from wilks.numerics.threads import parallel_map

MOST_WHOLE_BYTES = 200_000_000  # A table that would take more memory than this is read in batches.
BATCH_CELLS = 1 << 20


@contextmanager
def reading(path: Any) -> Iterator[None]:
    """Report a file that cannot be read. Each library has its own exceptions for damage, so all are caught."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) and not str(error)[:1].islower():
            raise  # A whole sentence, which names its cause.
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"Cannot read {path}: {cause.rstrip('.'):.300}.") from error


class BatchedTable(ABC):
    """Columns in `labels` are meant as labels, or are not in use, so nothing in them is taken for a mistake."""

    names: list[str]
    notes: tuple[str, ...] = ()

    @abstractmethod
    def is_large(self, n_columns: int) -> bool: ...

    @abstractmethod
    def batches(self, names: list[str], labels: Collection[str]) -> Iterator[Any]:
        """The columns as typed Arrow tables, for one stretch of rows after another."""

    def count_batches(self, n_columns: int) -> int | None:
        """How many batches there are, if reading them is cheap enough to repeat."""
        return None

    def whole(self, names: list[str], labels: Collection[str]) -> Any:
        return pa.concat_tables(self.batches(names, labels), promote_options="permissive")


class GridTable(BatchedTable):
    """Text cells. A first look at all of them decides how each column is read."""

    def __init__(self, grids: dict[str, Grid], n_bytes: int) -> None:
        self.grids, self.n_bytes = grids, n_bytes
        first = next(iter(grids.values()))
        self.names = [name for name in first.names if name]
        self.notes, self.convention = first.notes, first.convention

    def is_large(self, n_columns: int) -> bool:
        return self.n_bytes > MOST_WHOLE_BYTES

    def _cells(self, names: list[str]) -> Iterator[list[Any]]:
        for path, grid in self.grids.items():
            positions = {name: at for at, name in enumerate(grid.names)}
            for name in set(names) - positions.keys():
                raise unknown(f"column in {path} named", name, grid.names)
            with reading(path):
                yield from grid.batches([positions[name] for name in names])

    def _typed(self, names: list[str], labels: Collection[str], first: Iterable[Any], again: Iterable[Any]) -> Any:
        def examined(batch: list[Any]) -> tuple[Evidence, ...]:
            return tuple(examine(cells, self.convention) for cells in batch)

        def converted(batch: list[Any]) -> Any:
            return pa.table(list(map(convert, batch, readings)), names=names)

        with closing(parallel_map(examined, with_progress(first, None, "Checking the cells"))) as parts:
            evidence = reduce(lambda left, right: tuple(map(Evidence.__add__, left, right)), parts)
        pairs = zip(names, evidence, strict=True)
        readings = [decide(name, found, self.convention, strict=name not in labels) for name, found in pairs]
        return parallel_map(converted, again)

    def batches(self, names: list[str], labels: Collection[str]) -> Iterator[Any]:
        return self._typed(names, labels, self._cells(names), self._cells(names))

    def whole(self, names: list[str], labels: Collection[str]) -> Any:
        cells = list(self._cells(names))
        return pa.concat_tables(self._typed(names, labels, cells, cells))


class ParquetTable(BatchedTable):
    """Parquet files. A folder on the way that is named `key=value` gives its files a column."""

    def __init__(self, root: Path, paths: list[Path]) -> None:
        from pyarrow import parquet

        self.keys: dict[Path, dict[str, Any]] = _partition_keys(root, paths)
        self.lengths = []
        for path in reversed(paths):
            with reading(path), parquet.ParquetFile(path) as file:
                self.lengths.append(file.metadata.num_rows)
                stored = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        self.names = stored + [key for key in self.keys[paths[0]] if key not in stored]

    def is_large(self, n_columns: int) -> bool:
        return 8 * n_columns * sum(self.lengths) > MOST_WHOLE_BYTES

    def count_batches(self, n_columns: int) -> int:
        return sum(-(-length // _batch_rows(n_columns)) for length in self.lengths)

    def batches(self, names: list[str], labels: Collection[str]) -> Iterator[Any]:
        from pyarrow import parquet

        for path, keys in self.keys.items():
            with reading(path), parquet.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False) as file:
                schema = file.schema_arrow
                stored = [name for name in names if name in schema.names]
                for name in set(names) - {*stored, *keys}:
                    raise unknown(f"column in {path} named", name, schema.names)
                batches = file.iter_batches(_batch_rows(len(names)), columns=stored or schema.names[:1])
                for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
                    columns = [batch[name] if name in stored else pa.repeat(keys[name], len(batch)) for name in names]
                    yield pa.table(columns, names=names, metadata=schema.metadata)


def _batch_rows(n_columns: int) -> int:
    return max(BATCH_CELLS // n_columns, 1024)


def _partition_keys(root: Path, paths: list[Path]) -> dict[Path, dict[str, Any]]:
    if not any("=" in part for path in paths for part in path.relative_to(root).parent.parts):
        return {path: {} for path in paths}
    from pyarrow import dataset

    files = dataset.dataset(paths, format="parquet", partitioning="hive", partition_base_dir=root.as_posix())
    keys = (dataset.get_partition_keys(fragment.partition_expression) for fragment in files.get_fragments())
    return dict(zip(paths, keys, strict=True))
