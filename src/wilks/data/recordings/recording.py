"""A recording: samples that can be sliced, and what is known about them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from wilks.data.recordings.frames import BLOCK_ENTRIES, DaskFrames, Frames, as_double, shares
from wilks.errors import InputError
from wilks.numerics.types import Array

Index = tuple[slice, ...]

_GROUP_ENTRIES = 1 << 19


@dataclass(frozen=True)
class Recording:
    """`take(index)` reads one slice of each axis. Once oriented, the axes are (*frames, snapshot, channel)."""

    shape: tuple[int, ...]
    take: Callable[[Index], Array]
    is_complex: bool
    notes: tuple[str, ...] = ()
    sample_rate: float | None = None
    names: tuple[str, ...] | None = None
    channels_known: bool = False  # The format itself says which axis holds the channels.
    in_memory: bool = False
    dask: Any = None

    def with_channels_last(self, axis: int) -> "Recording":
        """The same samples, with `axis` moved to the end."""
        last = len(self.shape) - 1
        if axis == last:
            return self
        order = [*range(axis), *range(axis + 1, last + 1), axis]
        return replace(
            self,
            shape=tuple(self.shape[old] for old in order),
            take=lambda index: self.take((*index[:axis], index[-1], *index[axis:-1])).transpose(order),
            names=None,
            dask=None if self.dask is None else self.dask.transpose(order),
        )

    def rows(self, rows: slice, leading: slice = slice(None)) -> Array:
        """Some snapshots in double precision, with one axis for the frames. `leading` slices the first such axis."""
        frames = (leading, *[slice(None)] * len(self.shape))[: len(self.shape) - 2]
        values = as_double(self.take((*frames, rows, slice(None))))
        return values.reshape(-1, *values.shape[-2:])

    def group_slices(self, frames: int, entries_each: int, summed_only: bool) -> list[slice]:
        """Which frames to count together. Groups can be larger if their samples are neither read in nor copied."""
        most = max(_GROUP_ENTRIES * (4 if summed_only and self.in_memory else 1) // entries_each, 1)
        return shares(frames, min(most, -(-frames // 2)) if frames * entries_each > BLOCK_ENTRIES else most)

    def groups(self, summed_only: bool = False) -> list[Frames]:
        """The frames in order, in groups that fit the cache."""
        *frames, length, channels = self.shape
        if not frames:
            shape = (1, length, channels)
            return [Frames(shape, self.rows) if self.dask is None else DaskFrames(shape, self.rows, array=self.dask)]
        inner = math.prod(frames[1:])
        return [
            Frames(((part.stop - part.start) * inner, length, channels), partial(self.rows, leading=part))
            for part in self.group_slices(frames[0], inner * length * channels, summed_only)
        ]

    def bad_sample(self) -> InputError:
        """Find the sample that made a sum NaN or infinite."""
        first_frame = 0
        for frames in self.groups():
            _, found = frames.reduce(_first_bad, _earlier_bad)
            if found:
                row, frame, channel, value = found
                name = f"channel {channel}" if self.names is None else f"column {self.names[channel]!r:.60}"
                place = f"snapshot {row:,} of {name}" + (f" in frame {first_frame + frame:,}" * (len(self.shape) > 2))
                kind = "NaN (a missing value)" if np.isnan(value) else "an infinite value"
                return InputError(
                    f"The recording holds {kind}, at {place}, counting from 0. Fill or drop such snapshots."
                )
            first_frame += frames.shape[0]
        return InputError("The recording's values are too large to square (above 1e140). Check their type and units.")


def _first_bad(block: Array) -> tuple[int, tuple[Any, ...]]:
    """The number of rows; and the row, frame, channel and value of the first sample that is not finite."""
    by_row = block.swapaxes(0, 1)
    place = np.unravel_index(np.isfinite(by_row).argmin(), by_row.shape)
    return len(by_row), () if np.isfinite(by_row[place]) else (*map(int, place), by_row[place])


def _earlier_bad(left: tuple[int, tuple[Any, ...]], right: tuple[int, tuple[Any, ...]]) -> tuple[int, tuple[Any, ...]]:
    return left[0] + right[0], left[1] or (right[1] and (left[0] + right[1][0], *right[1][1:]))


def check_numbers(dtype: Any) -> None:
    """Refuse samples that are not numbers."""
    if dtype.kind not in "biufc":
        raise InputError(f"A recording must hold real or complex numbers, not values of type {dtype}.")


def from_array(values: Any) -> Recording:
    """A recording in memory or mapped into it. Nothing is copied."""
    if np.ma.is_masked(values):
        raise InputError("The recording has masked values. Fill them, or leave those snapshots out.")
    if hasattr(values, "toarray"):
        raise InputError("Signals are counted in dense arrays. Pass x.toarray().")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError("The rows of the recording differ in length.") from error
    check_numbers(array.dtype)
    return Recording(
        array.shape, array.__getitem__, array.dtype.kind == "c", in_memory=not isinstance(values, np.memmap)
    )


def from_dask(array: Any) -> Recording:
    """A recording that stays on Dask's scheduler."""
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    check_numbers(array.dtype)
    return Recording(array.shape, lambda index: array[index].compute(), array.dtype.kind == "c", dask=array)
