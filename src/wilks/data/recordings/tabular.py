"""Tables as recordings: one column a channel, less any that hold the time, an index or labels."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from io import BytesIO
from itertools import chain
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wilks.data.cells import MISSING_MARKS
from wilks.data.files import BatchedTable, GridTable, reading
from wilks.data.recordings.binary import SampleType, interleaved
from wilks.data.recordings.recording import Recording, from_array, from_dask
from wilks.data.sources import check_distinct
from wilks.data.tables import open_file
from wilks.errors import InputError, listed, unknown
from wilks.numerics.progress import with_progress
from wilks.numerics.types import Array

_CLOCK = re.compile(
    r"(|unnamed: 0|t|n|k|#|id|idx|index|row|time(stamps?|s)?|date(time)?|samples?|snapshots?|frame|sec(ond)?s?|ms)"
    r"([ _.]*([(\[].*|s|sec|ms|us|ns|no|number|index|id))?",
    re.IGNORECASE,
)
_STAMP = re.compile(r"\d+[-/:.]\d+[-/:.]\d+")
_PART = re.compile(r"(.*?)(?:(?<![a-z])(re|real|i|im|imag|q))((?![a-z]).*)", re.IGNORECASE)
_PARTNER = {"re": "im", "real": "imag", "i": "q"}
_MOST_WHOLE_TEXT = 50_000_000  # Bytes. Short numbers take several times their length in memory, and are copied once.
_FEWEST_EVEN_STEPS = 8
_ROWS_LOOKED_AT = 10_000
_JITTER = 0.3  # Of the usual step: times rounded in print, or taken by a clock that is not quite steady.


def _as_complex(cell: Any) -> complex | None:
    """A cell such as `1+2i` or `(1+2j)` as a number: NaN if it is missing, and None if it is something else."""
    if not isinstance(cell, str):
        return complex(cell) if hasattr(cell, "real") else np.nan if pd.isna(cell) else None
    text = cell.replace(" ", "").replace("\u2212", "-").replace("+-", "-")
    text = re.sub(r"^\(([\d.]+)\)$", r"-\1", text)  # A spreadsheet's negative, which Python reads as positive.
    try:
        return complex(re.sub(r"\*?[iI](?=\)?$)", "j", text))
    except ValueError:
        return np.nan if text in ("", *MISSING_MARKS) else None


def _numbers(name: str, column: Any, start: int) -> Array | None:
    """A pandas column as real or complex numbers, or None if it holds dates or labels."""
    if column.dtype.kind in "biufc":
        return column.to_numpy(complex if column.dtype.kind == "c" else float, na_value=np.nan)
    if column.dtype.kind in "mM" or column.dtype == "category":
        return None
    cells = column.tolist()
    values = list(map(_as_complex, cells))
    words = [row for row, value in enumerate(values) if value is None]
    if len(words) > sum(value is not None and value == value for value in values):
        return None
    if words:
        raise InputError(
            f"Column {name!r:.60} holds numbers, but row {start + words[0] + 1:,} has {cells[words[0]]!r:.60}."
        )
    array = np.array(values, complex)
    return array if array.imag.any() else array.real


def _is_clock(name: str, values: Array) -> bool:
    """Whether the values rise in even steps, or rise at all under a name such as `time`."""
    values = values[:_ROWS_LOOKED_AT]
    steps = np.diff(values.real)
    if values.imag.any() or not len(steps) or not np.isfinite(steps).all():
        return False
    if _CLOCK.fullmatch(name.strip()):
        return bool((steps >= 0).mean() > 0.95 and (steps > 0).any())
    if len(steps) < _FEWEST_EVEN_STEPS or steps.min() <= 0 <= steps.max():
        return False
    return bool((np.abs(steps / np.median(steps) - 1) < _JITTER).all())


def _pairs(names: list[str]) -> list[tuple[int, int]]:
    """The positions of real and imaginary parts, if every name is one of a pair such as `ch1_re` and `ch1_im`."""
    found = [_PART.fullmatch(name.lower()) for name in names]
    places = {match.groups(): at for at, match in enumerate(found) if match}
    pairs = [
        (at, places[before, _PARTNER[part], after])
        for (before, part, after), at in places.items()
        if (before, _PARTNER.get(part), after) in places
    ]
    return pairs if 2 * len(pairs) == len(names) else []


class Layout(NamedTuple):
    """Which columns of a table are channels, by position. `imaginary` is empty unless parts have their own columns."""

    real: list[int]
    imaginary: list[int]
    names: tuple[str, ...]
    notes: tuple[str, ...]

    def samples(self, table: Any, start: int = 0) -> Array:
        """The channels of a pandas table, or of a stretch of one that follows `start` rows."""
        used, dtypes = self.real + self.imaginary, table.dtypes.tolist()
        if all(isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "iuf" for at in used):
            values = (table if used == list(range(len(dtypes))) else table.iloc[:, used]).to_numpy()
        else:
            values = np.stack([self._channel(table, at, start) for at in used], axis=1)
        return values[:, : len(self.real)] + 1j * values[:, len(self.real) :] if self.imaginary else values

    def _channel(self, table: Any, at: int, start: int) -> Array:
        values = _numbers(str(table.columns[at]), table.iloc[:, at], start)
        if values is None:
            raise InputError(f"Column {table.columns[at]!r:.60} does not hold numbers.")
        return values


def _sort_columns(table: Any, names: list[str]) -> tuple[list[int], tuple[str, ...]]:
    """The positions of the channels, and notes on the columns that are not."""
    clocks, labels, kept = [], [], []
    is_real = [dtype.kind == "f" for dtype in table.dtypes]
    for at, name in enumerate(names):
        if is_real[at] and 2 < at < len(names) - 1 and not _CLOCK.fullmatch(name.strip()):
            kept.append(at)  # A clock without a name stands at one end, so a wide table needs no look at each column.
        elif (values := _numbers(name, table.iloc[:, at], 0)) is None:
            labels.append(repr(name))
        elif _is_clock(name, values):
            clocks.append(repr(name))
        else:
            kept.append(at)
    skipped = {"the time or an index": clocks, "dates or labels": labels}
    return kept, tuple(
        f"Skipped {listed(found)}, which {'hold' if found[1:] else 'holds'} {what}."
        for what, found in skipped.items()
        if found
    )


def layout_of(table: Any, columns: Sequence[str] | None) -> Layout:
    """Find the channels of a pandas table, unless `columns` names them."""
    names = [str(name) for name in table.columns]
    if columns is None:
        kept, notes = _sort_columns(table, names)
    else:
        places = {name: at for at, name in enumerate(names)}
        for name in (name for name in columns if name not in places):
            raise unknown("column", name, names)
        kept, notes = [places[name] for name in columns], ()
    if not kept:
        raise InputError(f"The table has no column of samples. {' '.join(notes)}".rstrip())
    pairs = _pairs([names[at] for at in kept])
    if not pairs:
        return Layout(kept, [], tuple(names[at] for at in kept), notes)
    real, imaginary = ([kept[pair[part]] for pair in pairs] for part in (0, 1))
    note = f"Joined pairs of columns, such as {names[real[0]]!r} and {names[imaginary[0]]!r}, into complex channels."
    return Layout(real, imaginary, tuple(names[at] for at in real), (*notes, note))


def from_table(table: Any, columns: Sequence[str] | None) -> Recording:
    """A pandas table in memory."""
    layout = layout_of(table, columns)
    return replace(from_array(layout.samples(table)), names=layout.names, notes=layout.notes)


def from_dask_table(table: Any, columns: Sequence[str] | None) -> Recording:
    """A Dask table, whose first rows show which columns are channels."""
    head = table.head(1000, npartitions=-1)
    layout = layout_of(head, columns)
    meta = layout.samples(head)[:0]
    array = table.map_partitions(layout.samples, meta=meta)
    return replace(from_dask(array), names=layout.names, notes=layout.notes)


def _is_dated_row(names: list[str]) -> bool:
    """Whether what was taken for a header is a time followed by samples."""
    return bool(_STAMP.match(names[0])) and all(_as_complex(name.replace(",", ".")) is not None for name in names[1:])


def _is_numbered(table: Any) -> bool:
    """Whether a table that seemed to have no header has its columns numbered, as 0, 1, 2 or by wavelength."""
    if len(table) < 2 or list(table.columns) != [str(at) for at in range(table.shape[1])]:
        return False
    first = np.array([_as_complex(cell) for cell in table.iloc[0]], complex)
    first = first[int(np.isnan(first[0])) :]  # The corner above an index is empty.
    steps = np.diff(first)
    if len(steps) < 2 or np.isnan(steps).any():
        return first.tolist() == [0, 1]
    return bool(steps[0] and (np.abs(steps / steps[0] - 1) < 0.01).all())


def _spooled(batches: Iterator[Any], columns: Sequence[str] | None, cleanup: ExitStack) -> Recording:
    """A table too large for memory, written once to a temporary file of plain samples."""
    first = next(batches)
    layout = layout_of(first, columns)
    kind = SampleType(np.dtype(float), np.iscomplexobj(layout.samples(first)))
    path, start = Path(cleanup.enter_context(TemporaryDirectory(prefix="wilks-")), "samples"), 0
    with path.open("wb") as file:
        for batch in with_progress(chain([first], batches), None, "Converting"):
            values = layout.samples(batch, start)
            if np.iscomplexobj(values) and not kind.is_complex:
                raise InputError(f"The table's first {len(first):,} rows are real, but later ones are complex.")
            np.ascontiguousarray(values, complex if kind.is_complex else float).tofile(file)
            start += len(batch)
    return replace(interleaved(path, kind, len(layout.real)), names=layout.names, notes=layout.notes)


def _copy_pipe(path: Any, copy: Path) -> None:
    with ExitStack() as files:
        source = sys.stdin if path == "-" else files.enter_context(Path(path).open())
        stream = source.buffer if hasattr(source, "buffer") else BytesIO(source.read().encode())
        copyfileobj(stream, files.enter_context(copy.open("wb")))


def open_table(path: Any, columns: Sequence[str] | None, sheet: Any, cleanup: ExitStack) -> Recording:
    """A table in a file, with or without a header. A pipe is copied to one, which can be read twice and in batches."""
    with reading(path):
        is_pipe = path == "-" or Path(path).is_fifo()
    if not is_pipe:
        return _read(path, columns, sheet, cleanup)
    copy = Path(cleanup.enter_context(TemporaryDirectory(prefix="wilks-")), Path(path).name)
    try:
        with reading(copy):
            _copy_pipe(path, copy)
        return _read(copy, columns, sheet, cleanup)
    except InputError as error:
        raise InputError(str(error).replace(str(copy), "standard input" if path == "-" else str(path))) from error


def _read(path: Any, columns: Sequence[str] | None, sheet: Any, cleanup: ExitStack) -> Recording:
    table = open_file(path, columns or (), sheet, header=None)
    if isinstance(table, GridTable) and _is_dated_row(table.names):
        table = open_file(path, (), sheet, header=False)
    if not isinstance(table, BatchedTable):
        return from_table(table, columns)
    check_distinct(table.names, columns or table.names)
    names = list(dict.fromkeys(table.names))
    is_large = table.is_large(len(names)) or (isinstance(table, GridTable) and table.n_bytes > _MOST_WHOLE_TEXT)
    with reading(path):
        parts = table.batches(names, names).read() if is_large else [table.whole(names, names)]
        batches = (part.to_pandas(ignore_metadata=True) for part in parts)
        first = next(batches)
        numbered = isinstance(table, GridTable) and _is_numbered(first)
        first = first.iloc[int(numbered) :]
        recording = _spooled(chain([first], batches), columns, cleanup) if is_large else from_table(first, columns)
    header = ["Took the first row, which counts evenly across the columns, as the header."] * numbered
    return replace(recording, notes=(*table.notes, *header, *recording.notes))
