"""The two kinds of file that can be read a batch at a time, each as one table however many files it has."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa

from wilks.data.cells import Evidence, convert, decide, draft
from wilks.data.grids import Grid
from wilks.data.sources import FEWEST_PREVIEWED_ROWS
from wilks.errors import InputError, unknown
from wilks.numerics.progress import with_progress
from wilks.numerics.threads import parallel_map

MOST_WHOLE_BYTES = 200_000_000  # A table that would take more memory than this is read in batches.
BATCH_CELLS = 1 << 20
_BYTES_PER_PREVIEWED_BATCH = 1 << 24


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


class Batches(NamedTuple):
    """Each call of `read` gives about `length` typed Arrow tables, for one stretch of rows after another."""

    length: int
    read: Callable[[], Iterator[Any]]


class BatchedTable(ABC):
    """Columns in `labels` are meant as labels, or are not in use, so nothing in them is taken for a mistake."""

    names: list[str]
    notes: tuple[str, ...] = ()

    @abstractmethod
    def is_large(self, n_columns: int) -> bool: ...

    @abstractmethod
    def batches(self, names: list[str], labels: Collection[str], *, coded: bool = False) -> Batches:
        """The columns, ready for many passes that each take little memory. With `coded`, text may come as codes."""

    @abstractmethod
    def preview(self, names: list[str], labels: Collection[str]) -> Any:
        """The first rows, or None if all are soon read."""

    def whole(self, names: list[str], labels: Collection[str]) -> Any:
        return pa.concat_tables(self.batches(names, labels).read(), promote_options="permissive")


class _Spool:
    """Numbered Arrow tables in a temporary folder, which is deleted with this object."""

    def __init__(self) -> None:
        self.folder = TemporaryDirectory(prefix="wilks-")

    def __setitem__(self, number: int, batch: Any) -> None:
        try:
            with pa.ipc.new_file(str(Path(self.folder.name, str(number))), batch.schema) as file:
                file.write(batch)
        except OSError as error:
            raise InputError(
                f"Cannot keep the parsed rows in {self.folder.name}. Set TMPDIR to a larger disk."
            ) from error

    def __getitem__(self, number: int) -> Any:
        with pa.OSFile(str(Path(self.folder.name, str(number)))) as file:
            return pa.ipc.open_file(file).read_all()


class GridTable(BatchedTable):
    """Text cells. All of a column's cells together decide how it is read."""

    def __init__(self, grids: dict[str, Grid], n_bytes: int, most_batches: int | None = None) -> None:
        self.grids, self.n_bytes, self.most_batches = grids, n_bytes, most_batches
        first = next(iter(grids.values()))
        self.names = [name for name in first.names if name]
        self.notes, self.convention = first.notes, first.convention

    def is_large(self, n_columns: int) -> bool:
        return self.n_bytes > MOST_WHOLE_BYTES

    def _map(self, function: Callable[[Any], Any], batches: Iterable[Any]) -> Generator[Any, None, None]:
        """A small file is one batch, which is not worth handing to a thread."""
        yield from (map if 0 < self.n_bytes < 1 << 20 else parallel_map)(function, batches)

    def _cells(self, names: list[str]) -> Iterator[tuple[str, Callable[[], list[Any]]]]:
        for path, grid in self.grids.items():
            positions = {name: at for at, name in enumerate(grid.names)}
            for name in set(names) - positions.keys():
                raise unknown(f"column in {path} named", name, grid.names)
            with reading(path):
                yield from ((path, parse) for parse in grid.batches([positions[name] for name in names]))

    def _draft(self, names: list[str], store: Any, as_text: Collection[int]) -> tuple[list[Any], list[Evidence]]:
        """Put each batch's draft in `store`. Gives their schemas, and each column's evidence."""

        def drafted(cells: tuple[str, Callable[[], list[Any]]]) -> tuple[Any, Any]:
            with reading(cells[0]):
                batch = cells[1]()
            drafts, evidence = zip(*(draft(column, self.convention) for column in batch), strict=True)
            return pa.table([batch[at] if at in as_text else drafts[at] for at in range(len(batch))], names), evidence

        schemas: list[Any] = []
        total: list[Evidence] = []
        cells = with_progress(islice(self._cells(names), self.most_batches), None, "Parsing")
        with closing(self._map(drafted, cells)) as batches:
            for table, evidence in batches:
                store[len(schemas)] = table
                schemas.append(table.schema)
                total = list(map(Evidence.__add__, total, evidence) if total else evidence)
        return schemas, total

    def _load(self, names: list[str], labels: Collection[str], store: Any, *, coded: bool = False) -> Batches:
        schemas, evidence = self._draft(names, store, ())
        pairs = zip(names, evidence, strict=True)
        readings = [decide(name, found, self.convention, strict=name not in labels) for name, found in pairs]
        texts = {at for at, reading in enumerate(readings) if reading == "text"}
        if any(pa.types.is_primitive(schema.field(at).type) for schema in schemas for at in texts):
            schemas, _ = self._draft(names, store, texts)  # Some batch of labels passed for numbers.
        numeric = [pa.int64() if reading == "whole" else pa.float64() for reading in readings]

        def finish(number: int) -> None:
            columns = (column.combine_chunks() for column in store[number].columns)
            store[number] = pa.table(list(map(partial(convert, coded=coded), columns, readings)), names)

        deque(self._map(finish, [at for at, schema in enumerate(schemas) if schema.types != numeric]), maxlen=0)
        return Batches(len(schemas), lambda: (store[number] for number in range(len(schemas))))

    def batches(self, names: list[str], labels: Collection[str], *, coded: bool = False) -> Batches:
        return self._load(names, labels, _Spool(), coded=coded)  # Text is slow to parse, so that is done once.

    def whole(self, names: list[str], labels: Collection[str]) -> Any:
        return pa.concat_tables(self._load(names, labels, {}).read())

    def preview(self, names: list[str], labels: Collection[str]) -> Any:
        n_batches = min(self.n_bytes // _BYTES_PER_PREVIEWED_BATCH, 24)
        return GridTable(self.grids, 0, n_batches).whole(names, labels) if n_batches > 2 else None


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

    def batches(self, names: list[str], labels: Collection[str], *, coded: bool = False) -> Batches:
        n_rows = max(BATCH_CELLS // len(names), 1024)
        return Batches(sum(-(-length // n_rows) for length in self.lengths), partial(self._read, names, n_rows))

    def preview(self, names: list[str], labels: Collection[str]) -> Any:
        if sum(self.lengths) < FEWEST_PREVIEWED_ROWS:
            return None
        return next(self._read(names, min(sum(self.lengths) // 16, 2 * BATCH_CELLS // len(names))))

    def _read(self, names: list[str], n_rows: int) -> Iterator[Any]:
        from pyarrow import parquet

        for path, keys in self.keys.items():
            with reading(path), parquet.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False) as file:
                schema = file.schema_arrow
                present = set(schema.names)
                stored = [name for name in names if name in present]
                for name in set(names) - {*stored, *keys}:
                    raise unknown(f"column in {path} named", name, schema.names)
                batches = file.iter_batches(n_rows, columns=stored or schema.names[:1])
                for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
                    columns = [batch[name] if name in present else pa.repeat(keys[name], len(batch)) for name in names]
                    yield pa.table(columns, names=names, metadata=schema.metadata)


def _partition_keys(root: Path, paths: list[Path]) -> dict[Path, dict[str, Any]]:
    if not any("=" in part for path in paths for part in path.relative_to(root).parent.parts):
        return {path: {} for path in paths}
    from pyarrow import dataset

    files = dataset.dataset(paths, format="parquet", partitioning="hive", partition_base_dir=root.as_posix())
    keys = (dataset.get_partition_keys(fragment.partition_expression) for fragment in files.get_fragments())
    return dict(zip(paths, keys, strict=True))
