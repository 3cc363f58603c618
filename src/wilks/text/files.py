"""Output files: written whole or not at all, with users' text kept as text."""

import csv
import io
import os
import re
import secrets
import shutil
from numbers import Real
from pathlib import Path
from typing import Any

from wilks.errors import InputError

# Where a spreadsheet may take a cell to begin, whichever separator it expects, if a formula's first sign follows.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def writable(path: Any) -> Path:
    """The file that a path stands for. One that plainly cannot be written is refused."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A file's path is needed, not {type(path).__name__}.")
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")
    return target


def write_whole(path: Any, content: bytes) -> None:
    """Replace a file in one step, so that a failure or an interruption leaves what was there."""
    target = writable(path)
    draft = target.with_name(f".wilks-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def _inert(value: Any) -> Any:
    return value if value is None or isinstance(value, Real) else _FORMULA.sub(r"\1'", str(value))


def as_csv(frame: Any) -> str:
    """A DataFrame with its row labels. Text is quoted, with an apostrophe before what would begin a formula."""
    names = [*frame.index.names, *(" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame)]
    columns = [*map(frame.index.get_level_values, range(frame.index.nlevels)), *(part for _, part in frame.items())]
    cells = (map(_inert, column.to_numpy(object, na_value=None)) for column in columns)
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(_inert, names))
    writer.writerows(zip(*cells, strict=True))
    return text.getvalue()


def to_csv(result: Any, path: Any = None) -> str | None:
    """Write a DataFrame, or a result's main table, as CSV in which no text can become a spreadsheet formula.

    The file is written whole or not at all. Without a `path`, the text is returned.
    """
    frame = result.to_frame() if hasattr(type(result), "to_frame") else result
    if not hasattr(frame, "iloc"):
        raise InputError(f"to_csv needs a result or a pandas DataFrame, not {type(result).__name__}.")
    if path is None:
        return as_csv(frame)
    write_whole(path, as_csv(frame).encode(errors="backslashreplace"))
    return None
