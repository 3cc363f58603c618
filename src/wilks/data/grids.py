"""Files whose cells have no types to trust, as batches of Arrow strings: delimited text, and workbooks."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, Protocol

import pyarrow as pa

from wilks.data.cells import Convention, cleaned, convention_of
from wilks.data.columns import MISSING_MARKS
from wilks.errors import InputError, unknown
from wilks.numerics.threads import parallel_map

BATCH_CHARACTERS = 1 << 23
_ENCODING_BYTES = 1 << 24
# A table has too few words to tell more code pages apart: given all, chardet takes "año" for Chinese.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251")
_TOP_LINES = 100
_DIALECT_CHARACTERS = 1 << 14
_TOTAL = re.compile(r"\s*((grand )?totals?|sum)\s*:?\s*", re.IGNORECASE)
_NUMERAL = re.compile(r"[-+(.,]*[0-9][-+0-9.,eEijIJ() ]*")


class Grid(Protocol):
    names: list[str]  # Empty for a column without a name.
    convention: Convention
    notes: tuple[str, ...]

    def batches(self, positions: list[int]) -> Iterator[list[Any]]:
        """The columns at these positions, for one stretch of rows after another."""


def _usual_width(widths: list[int]) -> int:
    return max(Counter(widths).items(), key=lambda item: item[::-1])[0]


def _held(row: list[str], wanted: Collection[str]) -> int:
    return len({cleaned(cell).casefold() for cell in row} & {name.casefold() for name in wanted})


def _find_header(rows: list[list[str]], wanted: Collection[str], header: bool | None) -> tuple[int, bool]:
    """The table's first row, and whether it holds names.

    That is the row that holds most of the wanted names, and failing that the first that is as full as those below it.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise InputError("it is empty")
    full = [at for at, count in enumerate(filled) if count and not rows[at][0].startswith("# ")] or [0]
    usual = _usual_width([filled[at] for at in full])
    # A header may lack the name of a column of row labels, but is then followed by a full row.
    first = next(at for at in full if filled[at] >= usual - (usual > 2 and usual in filled[at + 1 : at + 2]))
    if header is False:
        return first, False
    best = max(range(len(rows)), key=lambda at: (_held(rows[at], wanted), at == first))
    cells = [cell.strip() for cell in rows[best] if cell.strip() and cell.strip() not in MISSING_MARKS]
    return best, bool(header) or not all(map(_NUMERAL.fullmatch, cells))


def _check_last_row(first_cells: list[str | None]) -> None:
    totals = [bool(cell and _TOTAL.fullmatch(cell)) for cell in first_cells]
    if sum(totals) == 1 and totals[-1]:
        raise InputError(f"its last row, {first_cells[-1]!r}, seems to hold totals. Delete that row")


class Delimited:
    """A text file, compressed or not, or standard input if `path` is None."""

    notes: tuple[str, ...] = ()

    def __init__(self, path: Path | None, wanted: Collection[str], header: bool | None) -> None:
        import chardet

        self.path = path if path and path.is_file() else None  # A pipe can be read only once, so its bytes are kept.
        self.piped = b"" if self.path else path.read_bytes() if path else _standard_input()
        with self._bytes() as stream:
            start = stream.read(_ENCODING_BYTES)
        encoding = chardet.detect(start, max_bytes=_ENCODING_BYTES, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InputError("it is not text. If it is a workbook or a Parquet file, give it that extension")
        self.encoding = "utf-8" if encoding == "ascii" else encoding
        with self._text() as text:
            lines = list(islice(text, _TOP_LINES))
        self.delimiter, self.quote = _dialect(lines, wanted)
        rows = [
            next(csv.reader([self._tidy(line)], delimiter=self.delimiter, quotechar=self.quote), []) for line in lines
        ]
        first, has_names = _find_header(rows, wanted, header)
        self.skipped = first + has_names
        # R quotes all text, so that a bare NA is missing even among labels.
        self.nulls = ["", "NA"] if has_names and lines[first].startswith('"') else [""]
        body = [row for row in rows[self.skipped :] if any(row)]
        self.names = self._names(rows[first], body) if has_names else [str(at) for at in range(len(rows[first]))]
        self.convention = convention_of((cell for row in body for cell in row[:200]), self.delimiter)

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        if self.path is None:
            yield io.BytesIO(self.piped)
            return
        from pandas.io.common import get_handle

        with get_handle(self.path, "rb", compression="infer", is_text=False) as handles:
            yield handles.handle

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        with self._bytes() as stream:
            yield io.TextIOWrapper(stream, self.encoding)

    def _names(self, header: list[str], body: list[list[str]]) -> list[str]:
        """Match the header to rows that end in a separator, or start with R's row names."""
        names = [cleaned(cell) for cell in header]
        width = _usual_width([len(row) for row in body]) if body else len(names)
        if width > len(names) and not any("".join(row[len(names) :]).strip() for row in body):
            return names + [""] * (width - len(names))
        if width == len(names) + 1 and self.nulls[-1] == "NA" and len({row[0] for row in body}) == len(body):
            return ["", *names]
        return names if any(names[width:]) else names[:width]

    def _tidy(self, text: str) -> str:
        """Remove the spaces that align columns, or that stand between a separator and a quote."""
        if self.delimiter == " ":
            text = re.sub(r'("[^"\n]*")|(?<= )[ \t]+|^[ \t]+|[ \t]+$', r"\1", text, flags=re.MULTILINE)
        elif self.quote in text and f" {self.quote}" in text:
            text = re.sub(f"{re.escape(self.delimiter)} +{self.quote}", self.delimiter + self.quote, text)
        return text

    def _stretches(self) -> Iterator[tuple[str, bool]]:
        """Whole rows of text, and whether they are the last."""
        with self._text() as stream:
            for _ in range(self.skipped):
                stream.readline()
            text = stream.read(BATCH_CHARACTERS)
            while True:
                lines = [text + stream.readline()]
                is_open = self.quote in lines[0] and lines[0].count(self.quote) % 2
                while is_open and len(lines) < 1000 and (line := stream.readline()):
                    lines.append(line)
                    is_open = not line.count(self.quote) % 2
                text = stream.read(BATCH_CHARACTERS)
                yield "".join(lines), not text
                if not text:
                    return

    def batches(self, positions: list[int]) -> Iterator[list[Any]]:
        with closing(parallel_map(lambda stretch: self._parse(*stretch, positions), self._stretches())) as parsed:
            yield from parsed

    def _parse(self, text: str, is_last: bool, positions: list[int]) -> list[Any]:
        from pyarrow import csv as arrow_csv

        text = re.sub(rf'\n(?:[ \t{self.delimiter}]|"")*(?=\n)', "", f"\n{self._tidy(text)}\n")
        if text == "\n":
            return [pa.array([], pa.string()) for _ in positions]
        ragged = []

        def skip(row: Any) -> str:
            if not row.text.startswith("# "):
                ragged.append(row)
            return "error" if ragged else "skip"

        data, keys = text.encode(), [str(at) for at in dict.fromkeys([0, *positions])]
        names = [str(at) for at in range(len(self.names))]
        reading = arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
        parsing = arrow_csv.ParseOptions(
            delimiter=self.delimiter, quote_char=self.quote, newlines_in_values=True, invalid_row_handler=skip
        )
        converting = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()),
            include_columns=keys,
            null_values=self.nulls,
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        try:
            table = arrow_csv.read_csv(pa.py_buffer(data), reading, parsing, converting)
        except pa.ArrowInvalid as error:
            if not ragged:
                raise
            row = ragged[0]
            raise InputError(f"the row {row.text[:80]!r} has {row.actual_columns} fields, not {len(names)}") from error
        if self.quote in text and text.count(self.quote) % 2 and table.num_rows < text.count("\n") - 1:
            raise InputError("a quote is not closed")
        if is_last and table.num_rows:
            _check_last_row(table["0"][-_TOP_LINES:].to_pylist())
        return [table[str(at)].combine_chunks() for at in positions]


def _standard_input() -> bytes:
    return sys.stdin.buffer.read() if hasattr(sys.stdin, "buffer") else sys.stdin.read().encode()


def _dialect(lines: list[str], wanted: Collection[str]) -> tuple[str, str]:
    """The separator and the quote."""
    if lines and "," in lines[0] and _held(lines[0].replace('"', "").split(","), wanted) > 1:
        return ",", '"'  # The header has settled it, and CleverCSV is slow to import.
    from clevercsv import Detector

    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    length = max(_DIALECT_CHARACTERS, sum(map(len, lines[:3])))
    sample = "".join(lines)[:length].rpartition("\n")[0] or "".join(lines)
    dialect = Detector().detect(sample, delimiters=[",", ";", "\t", "|", " "]) if sample else None
    if dialect is None:
        return ",", '"'
    return dialect.delimiter or ",", "'" if dialect.quotechar == "'" else '"'


class Workbook:
    """One sheet of a workbook: the one asked for, or the first that holds most of the wanted names."""

    def __init__(self, path: Path, wanted: Collection[str], header: bool | None, sheet: Any) -> None:
        import pandas as pd

        with pd.ExcelFile(path, engine="calamine") as book:

            def rows_of(name: str, count: int | None = None) -> list[list[Any]]:
                return (
                    pd.read_excel(book, name, header=None, dtype=object, na_filter=False, nrows=count)
                    .to_numpy()
                    .tolist()
                )

            def fit(name: str) -> int:
                return max((_held(list(map(str, row)), wanted) for row in rows_of(name, _TOP_LINES)), default=-1)

            sheets = book.sheet_names
            is_chosen = sheet is None and len(sheets) > 1
            name = max(sheets, key=fit) if is_chosen else _sheet_name(0 if sheet is None else sheet, sheets)
            values = rows_of(name)
        self.convention = convention_of((cell for row in values for cell in row if isinstance(cell, str)), ",")
        rows = [row for row in (list(map(_as_text, row)) for row in values) if "".join(row).strip()]
        self.notes: tuple[str, ...] = (f"Read the sheet {name!r}, one of {len(sheets)}.",) * is_chosen
        first, has_names = _find_header(rows[:_TOP_LINES], wanted, header)
        self.names = [cleaned(cell) if has_names else str(at) for at, cell in enumerate(rows[first])]
        self.rows = rows[first + has_names :]
        if self.rows:
            _check_last_row([next(filter(None, row)) for row in self.rows[-_TOP_LINES:]])

    def batches(self, positions: list[int]) -> Iterator[list[Any]]:
        yield [pa.array([row[at] or None for row in self.rows], pa.string()) for at in positions]


def _as_text(cell: Any) -> str:
    """A workbook's cell. A true number with three decimals gains a fourth, so that it cannot pass for thousands."""
    text = str(cell)
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." else text


def _sheet_name(sheet: Any, names: list[str]) -> str:
    """A sheet by its name, or by its position from 0."""
    if sheet in names:
        return sheet
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise unknown("sheet", sheet, names)
