"""One form for a column from any library: a NumPy array of numbers, booleans or times, or `Labels`."""

import sys
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wilks.errors import InputError
from wilks.numerics.types import Array

_MOST_COUNTED_VALUES = 1 << 20
_MOST_SORTED_IN_PYTHON = 20_000

MISSING_MARKS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", ".")
DATE_TEXT = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?/\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?|[A-Za-z]{3,9} \d\d?, \d{4})([ T]\d\d?:\d\d.*)?"
)


@dataclass(frozen=True)
class Labels:
    """A factor: `levels[codes]`. The levels are sorted, unless the user `declared` their order."""

    codes: Array
    levels: Array
    declared: bool = False
    contrast: Any = None
    baseline: Any = None  # A level to put first, once all levels are known.

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> "Labels":
        return replace(self, codes=self.codes[rows])

    def used(self) -> "Labels":
        """Without the levels that no row has."""
        present = np.bincount(self.codes, minlength=len(self.levels)) > 0
        if present.all():
            return self
        return replace(self, codes=(present.cumsum() - 1).take(self.codes), levels=self.levels[present])

    def positions_in(self, levels: Array) -> Array:
        """Each row's position among other levels, or -1."""
        if levels is self.levels:
            return self.codes
        import pandas as pd

        kind = None if levels.dtype.kind == self.levels.dtype.kind != "O" else object
        return pd.Index(levels, dtype=kind).get_indexer(pd.Index(self.levels, dtype=kind)).take(self.codes)

    def positions_in_sorted(self, levels: Array) -> Array:
        """Each row's position among sorted levels that include its own. The cost does not grow with their number."""
        if levels is self.levels:
            return self.codes
        if len(levels) < 4 * len(self.levels) and isinstance(levels[0], str):  # Comparing Python's strings is slow.
            import pyarrow as pa
            import pyarrow.compute as pc

            return pc.index_in(self.levels, pa.array(levels)).to_numpy().astype(np.intp).take(self.codes)
        return np.searchsorted(levels, self.levels).take(self.codes)

    def level_at(self, row: int) -> Any:
        return python_values(self.levels[self.codes[row : row + 1]])[0]


Values = Array | Labels


class Column(NamedTuple):
    """Values, and which are missing. Floats mark theirs with NaN, and need no mask."""

    values: Values
    missing: Array | None = None


def python_values(levels: Array) -> list[Any]:
    """Levels as the user would write them. Times are text, as short as they can be."""
    if levels.dtype.kind == "M":
        return np.datetime_as_string(levels, unit="auto").tolist()
    return [str(level) for level in levels] if levels.dtype.kind == "m" else levels.tolist()


def as_labels(values: Values) -> Labels:
    """Numbers as a factor, with their distinct values as levels."""
    if isinstance(values, Labels):
        return values
    if values.dtype.kind == "b":
        return Labels(values.astype(np.intp), np.array([False, True]))
    if values.dtype.kind == "i" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < min(_MOST_COUNTED_VALUES, 4 * len(values)):
            return Labels(values.astype(np.intp) - low, np.arange(high - low + 1) + low)
    import pandas as pd

    codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
    return Labels(codes, levels)


def as_numbers(values: Values) -> Array:
    """Float64 values. Dates count days since 1970, and durations count days."""
    if isinstance(values, Labels):
        example = f", such as {values.level_at(0)!r:.60}" if len(values) else ""
        raise InputError(f"numbers are needed, but it holds labels{example}")
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "D")
    return values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values.astype(np.float64, copy=False)


def as_column(name: str, values: Any, *, keep_order: bool = False) -> Column:
    """Read a column of any library. An unordered Arrow dictionary is sorted, unless `keep_order` is set."""
    library = type(values).__module__.partition(".")[0]
    if library == "polars":
        return _from_arrow(name, values.to_arrow(), isinstance(values.dtype, sys.modules["polars"].Enum))
    if library == "pyarrow":
        return _from_arrow(name, values, keep_order)
    if library == "pandas" and values.ndim == 1:
        if not isinstance(values.dtype, np.dtype):
            return _from_extension(name, getattr(values, "array", values))
        return _from_numpy(name, values.to_numpy())
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        values = values.tolist()
    if isinstance(values, list | tuple):
        return _from_numpy(name, np.fromiter(values, dtype=object, count=len(values)))
    return _from_numpy(name, np.asarray(values))


def _mask(missing: Array) -> Array | None:
    return missing if missing.any() else None


def _from_numpy(name: str, values: Array) -> Column:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name!r} must hold one value a row, but has shape {values.shape}.")
    if values.dtype.kind in "fiub":
        return Column(values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("=")))
    if values.dtype.kind in "Mm":
        return Column(values, _mask(np.isnat(values)))
    if values.dtype.kind in "OUST":
        return _from_objects(name, values.astype(object, copy=False))
    raise _unusable(name, values.dtype)


def _unusable(name: str, kind: Any) -> InputError:
    return InputError(f"Column {name!r} holds {kind} values. Use real numbers, booleans, labels or dates.")


def _from_objects(name: str, values: Array) -> Column:
    """Python objects, judged by their distinct values."""
    import pandas as pd

    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise _unusable(name, "nested") from error
    kind, missing = pd.api.types.infer_dtype(distinct), _mask(codes < 0)
    if kind in ("string", "bytes"):
        return _sorted_labels(codes, distinct)
    if kind == "empty":
        return Column(np.full(len(values), np.nan))
    try:
        if kind in ("date", "datetime", "datetime64"):
            return Column(pd.to_datetime(distinct, utc=True).tz_localize(None).to_numpy()[codes], missing)
        if kind in ("timedelta", "timedelta64"):
            return Column(pd.to_timedelta(distinct).to_numpy()[codes], missing)
        words = [isinstance(value, str) for value in distinct] if kind.startswith("mixed") else []
        if any(words):
            row = int(np.argmax(codes == words.index(True)))
            raise InputError(f"Column {name!r} mixes text with other values: row {row + 1:,} has {values[row]!r:.60}.")
        if kind in ("boolean", "integer"):
            return Column(np.array(distinct.tolist(), dtype=bool if kind == "boolean" else np.int64)[codes], missing)
        return Column(distinct.astype(np.float64)[codes], missing)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        if kind == "complex":
            raise _unusable(name, kind) from error
        return _sorted_labels(codes, np.array([str(value) for value in distinct], dtype=object))


def _sorted_labels(codes: Array, distinct: Array) -> Column:
    if len(distinct) > _MOST_SORTED_IN_PYTHON:
        import pyarrow.compute as pc

        order = pc.sort_indices(distinct).to_numpy()
    else:
        order = distinct.argsort()
    ranks = np.zeros(len(order) + 1, dtype=np.intp)
    ranks[order] = np.arange(len(order))
    return Column(Labels(ranks.take(codes), distinct[order]), _mask(codes < 0))


def _from_extension(name: str, values: Any) -> Column:
    """A pandas array that NumPy has no type for."""
    import pandas as pd

    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = dtype.categories.to_numpy(copy=True)
        return Column(Labels(values.codes.astype(np.intp), levels, declared=True), _mask(values.codes < 0))
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(name, values.__arrow_array__(), keep_order=False)
    if isinstance(dtype, pd.StringDtype):
        codes, distinct = values.factorize()
        return _sorted_labels(codes, distinct.to_numpy(dtype=object))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _from_numpy(name, values.tz_convert(None).to_numpy())
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "fiub":
        return Column(values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), _mask(values.isna()))
    return _from_numpy(name, np.asarray(values))


def _share_dictionary(chunks: list[Any]) -> bool:
    return all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks[1:])


def _from_arrow(name: str, values: Any, keep_order: bool) -> Column:
    import pyarrow as pa

    if isinstance(values, pa.ChunkedArray):
        if pa.types.is_dictionary(values.type) and not _share_dictionary(values.chunks):
            values = values.cast(values.type.value_type)
            return _from_arrow(name, values.combine_chunks().dictionary_encode(), keep_order=False)
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    kind = values.type
    missing = values.is_null().to_numpy(zero_copy_only=False) if values.null_count else None
    if pa.types.is_dictionary(kind):
        codes = values.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        levels = values.dictionary.to_numpy(zero_copy_only=False)
        if values.dictionary.null_count:
            return _from_arrow(name, values.dictionary_decode(), keep_order)
        if keep_order or kind.ordered:
            return Column(Labels(codes.copy(), levels.copy(), declared=True), missing)
        return _sorted_labels(codes, levels)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return _from_arrow(name, values.dictionary_encode(), keep_order=False)
    if missing is not None and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return Column(values.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False), missing)
    return _from_numpy(name, values.to_numpy(zero_copy_only=False))
