"""Samples that lie one after another in a file: raw interleaved IQ, and the body of other formats."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wilks.data.recordings.recording import Index, Recording
from wilks.errors import InputError
from wilks.numerics.types import Array

# The names that NumPy, Ettus and SoapySDR give to SigMF's types.
_ALIASES = {"complex64": "cf32", "complex128": "cf64", "fc32": "cf32", "fc64": "cf64"} | {
    f"{prefix}{bits}": f"ci{bits}" for prefix in ("sc", "cs") for bits in (8, 16, 32)
}
_TYPE = re.compile(r"([cr])(f(?:16|32|64)|[iu](?:8|16|32))(?:_([lb])e)?")
_PLAIN_TYPE = re.compile(r"(f|i|u)(?:loat|nt|int)(8|16|32|64)")


class SampleType(NamedTuple):
    """How one sample is stored. A complex one is two parts, I and then Q."""

    part: np.dtype[Any]
    is_complex: bool

    @property
    def size(self) -> int:
        return self.part.itemsize * (1 + self.is_complex)

    def decode(self, parts: Array) -> Array:
        """Samples from stored parts, which are on the last axis. Unsigned parts have their zero in the middle."""
        values = np.array(parts, dtype=float, order="C")
        if self.part.kind == "u":
            values -= np.iinfo(self.part).max / 2
        return (values.view(complex) if self.is_complex else values)[..., 0]


def sample_type(name: Any) -> SampleType:
    """Parse a type as SigMF spells it, such as `ci16_le`. Without a byte order it is little-endian."""
    text = str(np.dtype(name) if isinstance(name, type) and issubclass(name, np.generic) else name).strip().lower()
    if found := _TYPE.fullmatch(_ALIASES.get(text, text)):
        kind, part, order = found.groups()
        return SampleType(np.dtype(f"{'>' if order == 'b' else '<'}{part[0]}{int(part[1:]) // 8}"), kind == "c")
    if (plain := _PLAIN_TYPE.fullmatch(text)) and _TYPE.fullmatch(f"c{(part := ''.join(plain.groups()))}"):
        raise InputError(f"The type {text} does not say if samples are IQ pairs. Give c{part} if so, else r{part}.")
    raise InputError(
        f"There is no sample type {name!r:.60}. Write c (complex) or r (real); then f32, f64, i8, i16, i32, u8, u16 or "
        "u32; then _be if it is big-endian. For example: ci16."
    )


def read_mapped(path: Path, dtype: Any, offset: int, shape: tuple[int, ...], order: Any, index: Index) -> Array:
    """Some of an array in a file. Each read has its own mapping, so pages that were read do not stay in memory."""
    return np.memmap(path, dtype, "r", offset, shape, order)[index]


def interleaved(path: Path, kind: SampleType, channels: int, offset: int = 0, size: int | None = None) -> Recording:
    """`size` bytes from `offset` on, which hold one snapshot of all channels after another."""
    size = path.stat().st_size - offset if size is None else size
    if size <= 0:
        raise InputError(f"{path.name} holds no samples.")
    length, extra = divmod(size, kind.size * channels)
    if extra:
        raise InputError(
            f"{path.name} is truncated, or its type or channel count is wrong: {size:,} bytes are not a whole number "
            f"of snapshots of {kind.size * channels:,} bytes."
        )
    read = partial(read_mapped, path, kind.part, offset, (length, channels, 1 + kind.is_complex), "C")
    return Recording((length, channels), lambda index: kind.decode(read(index)), kind.is_complex, channels_known=True)
