"""Delimited text, as batches of Arrow strings."""

import csv
import io
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import IO, Any

import chardet
import pyarrow as pa
import pyarrow.compute as pc
from clevercsv import Detector
from pandas.io.common import get_handle
from pyarrow import csv as arrow_csv

from wilks.data.cells import cleaned, convention_of
from wilks.data.grids import TOP_ROWS, check_last_row, find_header, usual_width
from wilks.errors import InputError

BATCH_BYTES = 1 << 23
_LEAST_BATCH_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 14
_ENCODING_BLOCKS = 1 << 10
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
)
_SPACED_FIELD = re.compile(rb'(?:"[^"]*"|\S)+')


def _encoding(stream: IO[bytes]) -> str:
    """chardet expects prose, so it is shown the words without numbers or repeats, among which "año" seems Chinese."""
    blocks = islice(iter(partial(stream.read, _BLOCK_BYTES), b""), _ENCODING_BLOCKS)
    first = next(blocks, b"")
    sample = next(filterfalse(bytes.isascii, chain([first], blocks)), first[:256]) + b"".join(islice(blocks, 3))
    words = b" ".join(dict.fromkeys(re.split(rb"[-.,;\d\t\r\n]{4,}", sample)))
    encoding = chardet.detect(words, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("it is not text. If it is a workbook or a Parquet file, give it that extension")
    return "utf-8" if encoding == "ascii" else encoding


def _dialect(lines: list[str], wanted: Collection[str]) -> tuple[str, str]:
    """The separator and the quote, from a few lines past any title: those from the header on, or else the last."""
    lines = [line.rstrip("\r\n") for line in lines if line.strip() and not line.startswith("#")] or [""]
    count, words = 3 if len(lines[-1]) > 300 else 10, set(re.findall(r"\w+", " ".join(wanted)))
    held = [len(words.intersection(re.findall(r"\w+", line[:2000]))) for line in lines] if words else [0]
    lines = lines[held.index(max(held)) :] if any(held) else lines[-count:]
    ends = (end for end in range(count, len(lines)) if "".join(lines[:end]).count('"') % 2 == 0)  # Not within quotes.
    sample = "\n".join(lines[: next(ends, len(lines))])
    dialect = Detector().detect(sample, delimiters=[",", ";", "\t", "|", " "]) if sample else None
    if dialect is None:
        return ",", '"'
    return dialect.delimiter or ",", "'" if dialect.quotechar == "'" else '"'


def _standard_input() -> bytes:
    return sys.stdin.buffer.read() if hasattr(sys.stdin, "buffer") else sys.stdin.read().encode()


class Delimited:
    """A `Grid` from a text file, compressed or not, or from standard input if `path` is None."""

    notes: tuple[str, ...] = ()

    def __init__(self, path: Path | None, wanted: Collection[str], header: bool | None) -> None:
        self.path = path if path and path.is_file() else None  # A pipe can be read only once, so its bytes are kept.
        self.piped = b"" if self.path else path.read_bytes() if path else _standard_input()
        with self._bytes() as stream:
            self.encoding = _encoding(stream)
        with self._utf8() as stream:
            lines = list(islice(io.TextIOWrapper(stream, "utf-8", newline=""), TOP_ROWS))
        self.delimiter, self.quote = _dialect(lines, wanted)
        tidied = (self._tidy(line.rstrip("\r\n").encode()).decode() + "\n" for line in lines)
        reader = csv.reader(tidied, delimiter=self.delimiter, quotechar=self.quote)
        rows, starts = [], [0]  # A quoted cell may fill several lines.
        for row in reader:
            rows.append(row)
            starts.append(reader.line_num)
        first, has_names = find_header(rows, wanted, header)
        self.skipped_bytes = len("".join(lines[: starts[first + has_names]]).encode())
        # R quotes all text, so that a bare NA is missing even among labels.
        self.nulls = ["", "NA"] if has_names and lines[starts[first]].startswith('"') else [""]
        body = [row for row in rows[first + has_names :] if any(row)]
        self.names = self._names(rows[first], body) if has_names else [str(at) for at in range(len(rows[first]))]
        self.convention = convention_of((cell for row in body for cell in row[:200]), self.delimiter)

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        if self.path is None:
            yield io.BytesIO(self.piped)
        else:
            with get_handle(self.path, "rb", compression="infer", is_text=False) as handles:
                yield handles.handle

    @contextmanager
    def _utf8(self) -> Iterator[Any]:
        with self._bytes() as stream:
            if self.encoding != "utf-8":
                stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), self.encoding, "utf-8")
            yield io.BufferedReader(stream)

    def _names(self, header: list[str], body: list[list[str]]) -> list[str]:
        """Match the header to rows that end in a separator, or start with R's row names."""
        names = [cleaned(cell) for cell in header]
        width = usual_width([len(row) for row in body]) if body else len(names)
        if width > len(names) and not any("".join(row[len(names) :]).strip() for row in body):
            return names + [""] * (width - len(names))
        if width == len(names) + 1 and self.nulls[-1] == "NA" and len({row[0] for row in body}) == len(body):
            return ["", *names]
        return names if any(names[width:]) else names[:width]

    def _tidy(self, text: bytes) -> bytes:
        """Remove the spaces that align columns, or that stand between a separator and a quote."""
        delimiter, quote = self.delimiter.encode(), self.quote.encode()
        if delimiter == b" ":
            fields = _SPACED_FIELD.findall if b'"' in text else bytes.split
            return b"\n".join(map(b" ".join, map(fields, text.splitlines())))
        if quote in text and b" " in text:
            return re.sub(re.escape(delimiter) + b" +" + quote, delimiter + quote, text)
        return text

    def batches(self, positions: list[int]) -> Iterator[Callable[[], list[Any]]]:
        """Each ends with a row. The first are short, so that a file of middling size is shared among the threads."""
        quote, n_read = self.quote.encode(), 0
        with self._utf8() as stream:
            stream.read(self.skipped_bytes)
            while True:
                size = min(max(n_read // 8, _LEAST_BATCH_BYTES, len(positions) << 14), BATCH_BYTES)
                lines = [stream.read(size), stream.readline()]
                is_open = sum(line.count(quote) for line in lines if quote in line) % 2
                while is_open and len(lines) < 1000 and (line := stream.readline()):
                    lines.append(line)
                    is_open = not line.count(quote) % 2
                is_last, n_read = not stream.peek(), n_read + size
                yield partial(self._columns, lines, positions, is_last=is_last, is_open=bool(is_open))
                if is_last:
                    return

    def _columns(self, lines: list[bytes], positions: list[int], *, is_last: bool, is_open: bool) -> list[Any]:
        keys = [str(at) for at in dict.fromkeys([0, *positions])]
        text = self._tidy(b"".join(lines))
        table = self._parse(text, keys)
        if table["0"].null_count or pc.any(pc.less(table["0"], pa.scalar("!"))).as_py():  # Some rows may be blank.
            full = re.sub(rb'[\r\n](?:[ \t%b]|"")+(?=[\r\n])' % self.delimiter.encode(), b"", b"\n%b\n" % text)
            table = self._parse(full, keys) if len(full) < len(text) + 2 else table
        if is_open and table.num_rows < sum(map(bool, text.splitlines())):
            raise InputError("a quote is not closed")
        if is_last and table.num_rows:
            check_last_row(table["0"][-TOP_ROWS:].to_pylist())
        return [table[str(at)].chunk(0) if table.num_rows else pa.array([], pa.string()) for at in positions]

    def _parse(self, text: bytes, keys: list[str]) -> Any:
        ragged = []

        def skip(row: Any) -> str:
            if row.text.strip(f' \t"{self.delimiter}') and not row.text.startswith("# "):
                ragged.append(row)
            return "error" if ragged else "skip"

        names = [str(at) for at in range(len(self.names))]
        reading = arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 2)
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
            return arrow_csv.read_csv(pa.py_buffer(text or b"\n"), reading, parsing, converting).combine_chunks()
        except pa.ArrowInvalid as error:
            if not ragged:
                raise
            row = ragged[0]
            raise InputError(f"the row {row.text[:80]!r} has {row.actual_columns} fields, not {len(names)}") from error
