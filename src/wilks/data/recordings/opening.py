"""Open whatever holds a recording: an array, a table or a file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from wilks.data.recordings.recording import Index, Recording, from_array, from_dask
from wilks.errors import InputError
from wilks.numerics.types import Array

_AUDIO = (".wav", ".wave", ".flac", ".w64", ".rf64", ".aif", ".aiff", ".caf", ".ogg")
_SIGMF = (".sigmf", ".sigmf-meta", ".sigmf-data", ".sigmf-collection")
_CONTAINERS = (".npz", ".mat", ".h5", ".hdf5")
_RAW = (".iq", ".bin", ".raw", ".cfile", ".cf32", ".fc32", ".ci16", ".cs16", ".sc16", ".ci8", ".cs8", ".cu8")


class Reading(NamedTuple):
    """The options that say how to read."""

    variable: str | None = None
    columns: Sequence[str] | None = None
    sheet: Any = None
    dtype: Any = None
    channels: int | None = None
    header_bytes: int | None = None

    def allow(self, kind: str, *names: str) -> None:
        """Refuse the options that do not apply, as ignoring one would count something else than was meant."""
        for name, value in self._asdict().items():
            if value is not None and name not in names:
                raise InputError(f"The option {name} does not apply to {kind}.")


@contextmanager
def _reading(name: Any) -> Iterator[None]:
    """Report damage as tables do, but import their readers only then: that takes longer than most counts."""
    try:
        yield
    except InputError:
        raise
    except Exception:
        from wilks.data.files import reading

        with reading(name):
            raise


def _open_raw(path: Path, options: Reading) -> Recording:
    from wilks.data.recordings.binary import interleaved, sample_type

    options.allow("raw samples", "dtype", "channels", "header_bytes")
    if options.dtype is None or options.channels is None:
        raise InputError("Raw samples need their type and channel count, for example: --dtype ci16 --channels 4.")
    return interleaved(path, sample_type(options.dtype), options.channels, options.header_bytes or 0)


def _open_binary(path: Path, suffix: str, options: Reading, cleanup: ExitStack) -> Recording:
    from wilks.data.recordings import audio, containers, radio

    path.stat()
    if suffix not in (".npy", *_CONTAINERS, *_AUDIO, *_SIGMF):
        return _open_raw(path, options)
    options.allow(f"a {suffix} file", *["variable"] * (suffix in _CONTAINERS))
    if suffix in _CONTAINERS:
        opener = {".npz": containers.open_npz, ".mat": containers.open_mat}.get(suffix, containers.open_hdf5)
        return opener(path, options.variable, cleanup)
    if suffix in _SIGMF:
        return radio.open_sigmf(path)
    return containers.open_npy(path) if suffix == ".npy" else audio.open_audio(path)


def _open_file(name: Any, options: Reading, cleanup: ExitStack) -> Recording:
    path = Path(name).expanduser()
    suffix = path.suffix.lower()
    if suffix not in (".npy", *_CONTAINERS, *_AUDIO, *_SIGMF, *_RAW) and options.dtype is options.channels is None:
        from wilks.data.recordings.tabular import open_table

        options.allow("a table", "columns", "sheet")
        return open_table(name, options.columns, options.sheet, cleanup)
    with _reading(name):
        recording = _open_binary(path, suffix, options, cleanup)

    def take(index: Index) -> Array:
        with _reading(name):
            return recording.take(index)

    return replace(recording, take=take)


def _as_pandas(x: Any) -> Any:
    import pandas as pd

    if isinstance(x, pd.DataFrame):
        return x
    if hasattr(x, "collect_schema"):
        return x.lazy().collect().to_pandas()
    if hasattr(x, "to_pandas"):
        return x.to_pandas()
    try:
        return pd.DataFrame(dict(x) if isinstance(x, Mapping) else x)
    except ValueError as error:
        raise InputError("Each entry of a dict must be one channel's samples, all of the same length.") from error


def open_recording(x: Any, options: Reading, cleanup: ExitStack) -> Recording:
    """The recording in `x`. Files stay open, and temporary ones exist, until `cleanup` closes."""
    if isinstance(x, str | os.PathLike):
        return _open_file(x, options, cleanup)
    is_dask = hasattr(x, "__dask_graph__") and not hasattr(x, "dims")
    if hasattr(x, "columns") or isinstance(x, Mapping) or getattr(getattr(x, "dtype", None), "names", None):
        from wilks.data.recordings.tabular import from_dask_table, from_table

        options.allow("a table in memory", "columns")
        return from_dask_table(x, options.columns) if is_dask else from_table(_as_pandas(x), options.columns)
    options.allow("an array")
    return from_dask(x) if is_dask else from_array(x)
