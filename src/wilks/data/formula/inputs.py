"""The user's table and row options, fetched as one set of columns."""

import os
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from wilks.data.columns import Column, as_column
from wilks.data.formula.expressions import Expression, Node
from wilks.data.parts import Parts, Whole
from wilks.data.sources import Chunk, Source, check_distinct, check_same_order, memory_source
from wilks.errors import InputError, unknown
from wilks.numerics.types import Array


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def open_source(data: Any, wanted: Collection[str], sheet: Any = None) -> Source:
    """Open any table, and read none of its rows yet."""
    if is_path(data):
        from wilks.data.tables import file_source

        return file_source(data, wanted, sheet)
    if sheet is not None:
        raise InputError("Only a workbook has sheets, so give `sheet` with a workbook's path.")
    if is_dask(data):
        from wilks.data.dask_parts import dask_source

        return dask_source(data)
    return memory_source(data)


def _column_name(option: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{option} (as given)"


def option_expressions(options: Mapping[str, Any]) -> dict[str, Expression]:
    """The column that holds each option, once `with_options` has added those given as arrays."""
    names = {option: _column_name(option, value) for option, value in options.items()}
    return {option: Expression(name, Node("name", name)) for option, name in names.items()}


def needed_columns(present: list[str], names: Collection[str], options: Mapping[str, Any]) -> list[str]:
    """The formula's columns and those that options name, all checked against the table's."""
    needed = dict.fromkeys([*names, *(value for value in options.values() if isinstance(value, str))])
    known = set(present)
    for name in needed:
        if name not in known:
            raise unknown("column", name, present)
    if len(known) < len(present):
        check_distinct(present, needed)
    return list(needed)


def fetch(source: Source, names: Collection[str], options: Mapping[str, Any], labels: Collection[str]) -> Chunk:
    """The columns that a model uses. Those in `labels` are meant as labels, even if some look like numbers."""
    chunk = source.fetch(needed_columns(source.names, names, options), labels)
    for option, value in options.items():
        if source.index is not None and hasattr(value, "iloc"):
            check_same_order(value.index, source.index, f"The table and {option}")
    return with_options(options, chunk)


def fetch_parts(source: Source, names: Collection[str], options: Mapping[str, Any], labels: Collection[str]) -> Parts:
    """As `fetch`, but in parts that are read again at each pass if the table is too large to hold."""
    needed = needed_columns(source.names, names, options)
    parts = source.stream(needed, labels) if source.stream else None
    if parts is None:
        return Whole(fetch(source, names, options, labels))
    for option, value in options.items():
        if not np.isscalar(value):
            raise InputError(f"This table is read in parts, so give {option} as the name of one of its columns.")
    return parts.map(partial(with_options, options))


def with_options(options: Mapping[str, Any], chunk: Chunk) -> Chunk:
    """Add the options that were given as arrays, or as one number for all rows."""
    added: dict[str, Column] = {}
    for option, value in options.items():
        if isinstance(value, str):
            continue
        column = as_column(option, np.full(chunk.n_rows, value) if np.isscalar(value) else value)
        if len(column.values) != chunk.n_rows:
            raise InputError(
                f"{option} must be a column's name, or have one value for each of the {chunk.n_rows:,} rows, "
                f"but has {len(column.values):,}."
            )
        added[_column_name(option, value)] = column
    return chunk._replace(columns=chunk.columns | added) if added else chunk


def row_labels(index: Any, kept: Array | None) -> Any:
    """The labels of the rows kept, or None for 0, 1, ..."""
    if index is None:
        return kept
    if kept is not None:
        return index.take(kept)
    is_default = type(index).__name__ == "RangeIndex" and (index.start, index.step, index.name) == (0, 1, None)
    return None if is_default else index.copy(deep=True)
