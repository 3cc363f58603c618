"""Tables in files, as people save them."""

import os
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from wilks.data.files import BatchedTable, GridTable, ParquetTable, reading
from wilks.data.grids import Grid, Workbook
from wilks.data.sources import Chunk, Source, arrow_chunk, check_distinct, memory_source
from wilks.errors import InputError

_COMPRESSED = (".gz", ".bz2", ".xz", ".zip", ".zst")
_COMPRESSION_RATIO = 4
_TEXT = (".csv", ".tsv", ".txt", ".dat")
_PARQUET = (".parquet", ".pq", ".parq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Formats that type their own columns: the pandas reader, and its keywords.
_TYPED: dict[str, tuple[str, dict[str, Any]]] = {
    ".dta": ("read_stata", {}),
    **dict.fromkeys((".sav", ".zsav"), ("read_spss", {})),
    ".sas7bdat": ("read_sas", {"encoding": "infer"}),
    ".xpt": ("read_sas", {"encoding": "latin-1"}),
    **dict.fromkeys((".feather", ".arrow"), ("read_feather", {})),
    ".json": ("read_json", {"precise_float": True, "dtype": False}),
    ".jsonl": ("read_json", {"precise_float": True, "dtype": False, "lines": True}),
}


def read_table(path: Any) -> Any:
    """A file, a folder of files or standard input ("-") as a pandas DataFrame. A doubtful column is left as text."""
    table = open_file(path, (), None, header=True)
    if not isinstance(table, BatchedTable):
        return table
    check_distinct(table.names, table.names)
    with reading(path):
        return table.whole(table.names, table.names).to_pandas(ignore_metadata=True)


def file_source(path: Any, wanted: Collection[str], sheet: Any = None) -> Source:
    """Open a file or a folder, and read no more than is later fetched."""
    table = open_file(path, wanted, sheet, header=True)
    if not isinstance(table, BatchedTable):
        return memory_source(table)

    def fetch(names: Collection[str], labels: Collection[str]) -> Chunk:
        with reading(path):
            whole = table.whole(list(names) or table.names[:1], labels if names else table.names)
        return arrow_chunk(whole, names)

    def stream(names: Collection[str], labels: Collection[str]) -> Any:
        if path == "-" or not table.is_large(len(names)):
            return None
        from wilks.data.streams import FileBatches, FileParts

        return FileParts(FileBatches(table, list(names), set(labels), partial(_stamps, Path(path).absolute())))

    def preview(names: Collection[str], labels: Collection[str]) -> Chunk | None:
        with reading(path):
            rows = table.preview(list(names), labels)
        return None if rows is None else arrow_chunk(rows, names)

    return Source(table.names, fetch, stream=stream, notes=table.notes, preview=preview)


def _format(path: Path) -> str:
    suffix = path.suffix.lower()
    return _format(path.with_suffix("")) if suffix in _COMPRESSED else suffix


def _files(path: Any) -> list[Path]:
    """The file, or a folder's tables in order of name. Standard input has none."""
    if os.fspath(path) == "-":
        return []
    with reading(path):
        root = Path(path).expanduser().absolute()
        if not root.is_dir():
            root.stat()
            return [root]
        found = (file for file in root.rglob("*") if file.is_file())
        shown = sorted(file for file in found if not any(part[0] in "._" for part in file.relative_to(root).parts))
    for formats in (_PARQUET, _TEXT[:2], _TEXT):
        if files := [file for file in shown if _format(file) in formats]:
            return files
    raise InputError(f"The folder {path} holds no Parquet or CSV files.")


def _stamps(path: Path) -> list[tuple[Path, int, int]]:
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in _files(path)]


def open_file(path: Any, wanted: Collection[str], sheet: Any, header: bool | None) -> Any:
    """A `BatchedTable`, or a DataFrame if the format can only be read whole.

    `wanted` names the columns in use, which mark the header under a title. `header=None` takes a first row of numbers
    as data, and the columns of a table without a header are named "0", "1", ...
    """
    files = _files(path)
    kind = _format(files[0]) if files else ""
    if sheet is not None and kind not in _WORKBOOKS:
        raise InputError(f"Only a workbook has sheets, and {path} is not one.")
    with reading(path):
        if kind in _PARQUET:
            root = Path(path).expanduser().absolute()
            return ParquetTable(root if root.is_dir() else root.parent, files)
        if kind in _TYPED:
            return _read_typed(files[0], *_TYPED[kind])
        if kind in _WORKBOOKS:
            return GridTable({str(path): Workbook(files[0], wanted, header, sheet)}, 0)
    from wilks.data.delimited import Delimited

    grids: dict[str, Grid] = {}
    texts: list[Path | None] = [*files] or [None]
    for file in texts:
        with reading(name := str(file) if len(files) > 1 else str(path) if file else "standard input"):
            grids[name] = Delimited(file, wanted, header)
    sizes = (file.stat().st_size * (_COMPRESSION_RATIO if file.suffix in _COMPRESSED else 1) for file in files)
    return GridTable(grids, sum(sizes))


def _read_typed(file: Path, reader: str, keywords: dict[str, Any]) -> Any:
    import pandas as pd

    frame = getattr(pd, reader)(file, **keywords)
    texts = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_string_dtype(dtype)]
    frame[texts] = frame[texts].mask(frame[texts] == "")  # These formats write missing text as empty text.
    return frame
