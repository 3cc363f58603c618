"""Data that no formula describes: an array, a table, or whatever a user's own function takes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from wilks.data.columns import Labels, as_column, as_numbers
from wilks.data.formula.inputs import is_dask, is_path
from wilks.data.sources import check_distinct
from wilks.errors import InputError, unknown
from wilks.numerics.types import Array

_MOST_COPIED_BYTES = 1 << 27  # Larger arrays are used in place; a fit checks that they give the same loss.


def loaded(data: Any) -> Any:
    """A path as its table, and anything else as it is."""
    if is_dask(data):
        raise InputError("This model holds its data in memory. Call .compute() on them first.")
    if not is_path(data):
        return data
    from wilks.data.tables import read_table

    return read_table(data)


def private_copy(data: Any) -> Any:
    """The same structure, safe from later edits. A list of numbers becomes an array."""
    if type(data) is dict:
        return {key: private_copy(value) for key, value in data.items()}
    if type(data) in (list, tuple):
        if len(data) > 2 and type(data) is list and all(isinstance(value, Real) for value in data):
            return np.array(data)
        return type(data)(map(private_copy, data))
    if isinstance(data, np.ndarray):
        return data.copy(order="K") if data.nbytes <= _MOST_COPIED_BYTES else data
    return data.copy() if hasattr(data, "iloc") else data


def named_columns(data: Any) -> dict[str, Any] | None:
    """A table's or a mapping's entries by name, or None if the data are of another kind."""
    if isinstance(data, Mapping):
        return {str(key): value for key, value in data.items()}
    names = getattr(
        data, "column_names", getattr(data, "columns", getattr(getattr(data, "dtype", None), "names", None))
    )
    if names is None:
        return None
    check_distinct(map(str, names), set(map(str, names)))
    return {str(name): data[name] for name in names}


def vectors_in(data: Any, n_rows: int) -> list[Array]:
    """Each column that has a value for every row, as numbers. Labels are codes, and what is missing is NaN."""
    if (columns := named_columns(data)) is not None:
        return [vector for column in columns.values() for vector in vectors_in(column, n_rows)]
    if isinstance(data, list | tuple):
        return [vector for part in data if not np.isscalar(part) for vector in vectors_in(part, n_rows)]
    if not hasattr(data, "__array__") or np.shape(data)[:1] != (n_rows,):
        return []
    values = np.asarray(data)
    if values.dtype.kind in "fiub":
        return list(np.ma.filled(np.ma.asarray(data, dtype=float), np.nan).reshape(n_rows, -1).T)
    try:
        column = as_column("data", data)
    except InputError:
        return []
    codes = column.values.codes.astype(float) if isinstance(column.values, Labels) else as_numbers(column.values)
    return [codes if column.missing is None else np.where(column.missing, np.nan, codes)]


def option_values(option: str, value: Any, data: Any, n_rows: int) -> Any:
    """An option with one value a row, given as an array or as the name of a column."""
    if isinstance(value, str):
        columns = named_columns(data)
        if columns is None:
            raise InputError(f"The data have no named columns, so give {option} as an array.")
        if value not in columns:
            raise unknown("column", value, columns)
        value = columns[value]
    if np.shape(value) != (n_rows,):
        raise InputError(f"{option} must have one value for each of the {n_rows:,} rows, not shape {np.shape(value)}.")
    return value


def as_matrix(data: Any, without: set[str]) -> tuple[Array, list[str]]:
    """(rows, variables) with NaN for what is missing, and the variables' names."""
    columns = named_columns(data)
    if columns is None:
        try:
            if np.iscomplexobj(data):
                raise TypeError("they are complex")
            values: Array = np.ma.filled(np.ma.asarray(data, dtype=float), np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"The data must be a table or an array of real numbers: {error}.") from error
        if values.ndim not in (1, 2) or not values.size:
            raise InputError(f"The data must have a row for each observation, but have shape {values.shape}.")
        values = values.reshape(len(values), -1)
        return values, [f"x{place}" for place in range(values.shape[1])]
    vectors = {name: numeric_column(name, column) for name, column in columns.items() if name not in without}
    if len({len(vector) for vector in vectors.values()}) != 1:
        raise InputError("The data need at least one column, and all columns must be equally long.")
    return np.column_stack(list(vectors.values())), list(vectors)


def numeric_column(name: str, values: Any) -> Array:
    """Float64 values, with NaN for those that are missing."""
    column = as_column(name, values)
    try:
        numbers = as_numbers(column.values)
    except InputError as error:
        raise InputError(f"Cannot use {name}: {error}.") from error
    return numbers if column.missing is None else np.where(column.missing, np.nan, numbers)
