"""Tables in memory, from any library, behind one interface."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np

from wilks.data.columns import Column, as_column
from wilks.data.parts import Parts
from wilks.errors import InputError

FEWEST_PREVIEWED_ROWS = 1 << 20
_PREVIEW_ROWS = 1 << 15


class Chunk(NamedTuple):
    """Some columns of a table, or of a stretch of its rows that follows `start` others."""

    columns: dict[str, Column]
    n_rows: int
    start: int = 0


class Source(NamedTuple):
    """A table's column names, and the means to fetch some columns. Those in the second argument are labels."""

    names: list[str]
    fetch: Callable[[Collection[str], Collection[str]], Chunk]
    index: Any = None  # pandas row labels.
    stream: Callable[[Collection[str], Collection[str]], Parts | None] | None = None  # Chunks, if there are many rows.
    notes: tuple[str, ...] = ()
    preview: Callable[[Collection[str], Collection[str]], Chunk | None] | None = None  # A few rows, if there are many.


def memory_source(data: Any) -> Source:
    """Open a pandas, polars or Arrow table, a dict of columns, a list of records or a structured array."""
    return _opened(data)._replace(preview=partial(_preview, data))


def _preview(data: Any, names: Collection[str], labels: Collection[str]) -> Chunk | None:
    """Evenly spaced rows of a long table."""
    parts = {key: part for key, part in data.items() if str(key) in names} if isinstance(data, Mapping) else {"": data}
    n_rows = min(map(length_hint, parts.values()), default=0)
    if n_rows < FEWEST_PREVIEWED_ROWS:
        return None
    parts = {name: part[:: n_rows // _PREVIEW_ROWS] for name, part in parts.items()}
    return _opened(parts if isinstance(data, Mapping) else parts[""]).fetch(names, labels)


def _opened(data: Any) -> Source:
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, Mapping):
        return _dict_source(data)
    if library == "polars" and hasattr(data, "collect_schema"):
        return Source(data.collect_schema().names(), lambda names, _: _polars_chunk(data, names))
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return _pandas_source(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _dict_source({name: data[name] for name in data.dtype.names})
    if isinstance(data, list) and data and all(isinstance(record, Mapping) for record in data):
        import pandas as pd

        return _pandas_source(pd.DataFrame(data))
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype") and not hasattr(data, "type"):
        import pyarrow as pa

        table = data if isinstance(data, pa.Table) else pa.table(data)
        return Source(table.column_names, lambda names, _: arrow_chunk(table, names))
    raise InputError(
        f"The data must be a table (pandas, polars, Arrow or Dask), a dict of columns or a path, "
        f"not {type(data).__name__}. For arrays, use glm_xy."
    )


def check_distinct(names: Iterable[str], wanted: Collection[str]) -> None:
    """Refuse a wanted name that two columns share."""
    for name, count in Counter(names).items():
        if count > 1 and name in wanted:
            raise InputError(f"The table has {count} columns named {name!r}. Rename them.")


def _pandas_source(frame: Any) -> Source:
    keys = frame.columns.tolist()
    names = [str(key) for key in keys]

    def fetch(wanted: Collection[str], _: Collection[str]) -> Chunk:
        key_of = dict(zip(names, keys, strict=True))
        return Chunk({name: as_column(name, frame[key_of[name]]) for name in wanted}, len(frame))

    return Source(names, fetch, frame.index)


def _dict_source(data: Mapping[Any, Any]) -> Source:
    """A single value stands for every row."""
    by_name = {str(key): values for key, values in data.items()}

    def fetch(wanted: Collection[str], _: Collection[str]) -> Chunk:
        given = [(name, by_name[name]) for name in wanted or list(by_name)[:1]]
        n_rows = max((length_hint(values) for values in by_name.values() if not np.isscalar(values)), default=1)
        columns = {name: as_column(name, [item] * n_rows if np.isscalar(item) else item) for name, item in given}
        lengths = {len(column.values): name for name, column in columns.items()}
        if len(lengths) > 1:
            described = " and ".join(f"{name!r} has {length:,}" for length, name in list(lengths.items())[:2])
            raise InputError(f"The columns differ in length: {described} values.")
        indexes = [by_name[name].index for name in wanted if hasattr(by_name[name], "iloc")]
        for index in indexes[1:]:
            check_same_order(index, indexes[0], "The columns")
        return Chunk({name: columns[name] for name in wanted}, next(iter(lengths), 0))

    return Source([str(key) for key in data], fetch)


def check_same_order(index: Any, other: Any, subject: str) -> None:
    """Refuse pandas objects that give different pairs of rows by label and by position."""
    if len(index) == len(other) and not index.equals(other) and index.isin(other).all():
        raise InputError(
            f"{subject} have the same row labels in different orders. "
            "Reindex to pair rows by label, or use .to_numpy() to pair them by position."
        )


def _polars_chunk(data: Any, names: Collection[str]) -> Chunk:
    frame = data
    if hasattr(data, "collect"):
        frame = data.select(list(names) or data.collect_schema().names()[:1]).collect()
    return Chunk({name: as_column(name, frame.get_column(name)) for name in names}, frame.height)


def arrow_chunk(table: Any, names: Collection[str], start: int = 0) -> Chunk:
    """Columns of an Arrow table or batch. A dictionary's order is meant only if it is ordered, or came from pandas."""
    from_pandas = b"pandas" in (table.schema.metadata or {})
    columns = {name: as_column(name, table.column(name), keep_order=from_pandas) for name in names}
    return Chunk(columns, table.num_rows, start)
