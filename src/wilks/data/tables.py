"""Tables in files."""

from collections.abc import Collection
from typing import Any

from wilks.data.sources import Source, memory_source
from wilks.errors import InputError


def read_table(path: Any, *, wanted: Collection[str] = (), sheet: Any = None, header: bool | None = True) -> Any:
    """Read a CSV or Parquet file as a pandas DataFrame."""
    import pandas as pd

    try:
        if str(path).endswith(".parquet"):
            return pd.read_parquet(path)
        frame = pd.read_csv(path, header=None if header is False else 0, float_precision="round_trip")
        if header is None and pd.to_numeric(frame.columns, errors="coerce").notna().any():
            return pd.read_csv(path, header=None, float_precision="round_trip")
        return frame
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def file_source(path: Any, wanted: Collection[str], sheet: Any = None) -> Source:
    return memory_source(read_table(path, wanted=wanted, sheet=sheet))
