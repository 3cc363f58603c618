"""SigMF recordings, archives and collections. The library reads the metadata; it would round 64-bit samples."""

import hashlib
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wilks.data.recordings.binary import interleaved, sample_type
from wilks.data.recordings.recording import Index, Recording
from wilks.errors import InputError, import_extra
from wilks.numerics.types import Array

_MOST_CHECKED_BYTES = 500_000_000  # A checksum takes longer than the count.


def _stream(source: Any, path: Path) -> Recording:
    if source.data_file is None:
        raise InputError(f"The samples of {path.name} are missing. Keep its .sigmf-data file beside it.")
    if any(capture.get("core:header_bytes") for capture in source.get_captures()[1:]):
        raise InputError(f"{path.name} has headers among its samples, which cannot be read.")
    field, data = source.get_global_field, Path(source.data_file)
    size = source.data_size_bytes or data.stat().st_size - source.data_offset - field("core:trailing_bytes", 0)
    recording = interleaved(data, sample_type(field("core:datatype")), source.num_channels, source.data_offset, size)
    if field("core:sha512") and size <= _MOST_CHECKED_BYTES and data.suffix != ".sigmf":
        with data.open("rb") as file:
            if hashlib.file_digest(file, "sha512").hexdigest() != field("core:sha512").lower():
                raise InputError(f"{data.name} is truncated or damaged: its checksum is not the one in its metadata.")
    return replace(recording, sample_rate=field("core:sample_rate"))


def _side_by_side(streams: list[Recording], path: Path) -> Recording:
    """The streams of a collection, as the channels of one recording."""
    if not streams:
        raise InputError(f"The collection {path.name} has no streams.")
    if len({stream.sample_rate for stream in streams} - {None}) > 1:
        raise InputError(f"The streams of {path.name} have different sample rates.")
    lengths = [stream.shape[0] for stream in streams]
    if min(lengths) < max(lengths):
        raise InputError(
            f"The streams of {path.name} differ in length, from {min(lengths):,} to {max(lengths):,} samples. "
            "One may be truncated."
        )

    def take(index: Index) -> Array:
        return np.concatenate([stream.take((index[0], slice(None))) for stream in streams], axis=1)[:, index[1]]

    shape = (lengths[0], sum(stream.shape[1] for stream in streams))
    return replace(streams[0], shape=shape, take=take, is_complex=any(stream.is_complex for stream in streams))


def open_sigmf(path: Path) -> Recording:
    """Any file of a SigMF recording, an archive or a collection, read as it is needed."""
    sigmf = import_extra("sigmf", "sigmf")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Data source")  # The library only warns of truncation.
        try:
            source = sigmf.fromfile(path, skip_checksum=True)
            if not isinstance(source, sigmf.SigMFCollection):
                return _stream(source, path)
            streams = [source.get_SigMFFile(stream_name=name) for name in source.get_stream_names()]
        except UserWarning as warning:
            raise InputError(f"The samples of {path.name} are truncated. {warning}") from warning
    return _side_by_side([_stream(stream, path) for stream in streams], path)
