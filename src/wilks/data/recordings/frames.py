"""Frames of snapshots, wherever they are kept, with the two ways to visit them: a sum over blocks, and a sample."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from wilks.numerics.design import slices
from wilks.numerics.progress import with_progress
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array

Total = TypeVar("Total")

BLOCK_ENTRIES = 1 << 18
_FEWEST_BLOCK_ROWS = 256
_SAMPLE_ENTRIES = 1 << 20
_SAMPLE_ROWS = (512, 4096)
_STRETCHES = 8
_MERGED_AT_ONCE = 8


def as_double(values: Any) -> Array:
    """The values as contiguous float64 or complex128, copied only if need be."""
    return np.ascontiguousarray(values, dtype=complex if np.iscomplexobj(values) else float)


def shares(length: int, most: int) -> list[slice]:
    """As `slices`, but an even number of them if there are several, so that neither of two threads ends alone."""
    count = -(-length // most)
    return slices(length, -(-length // (count + count % 2)) if count > 1 else most)


@dataclass(frozen=True)
class Frames:
    """Some frames of equal length. `read(rows)` gives those rows of each, with axes (frame, snapshot, channel)."""

    shape: tuple[int, int, int]
    read: Callable[[slice], Array]
    overlap: float = 0.0  # The correlation between neighbouring snapshots that white noise would give.
    hops: "Frames | None" = None  # If frames overlap: the stretches that they share, each frame starting one later.

    @property
    def independent_share(self) -> float:
        return 1 / (1 + 2 * self.overlap**2)

    def reduce(self, function: Callable[[Array], Total], merge: Callable[[Total, Total], Total]) -> Total:
        """Apply `function` to each block of rows, and merge the results in row order."""
        frames, length, channels = self.shape
        blocks = shares(length, max(BLOCK_ENTRIES // (frames * channels), _FEWEST_BLOCK_ROWS, min(4 * channels, 4096)))
        if len(blocks) == 1:
            return function(self.read(blocks[0]))
        with closing(parallel_map(lambda rows: function(self.read(rows)), blocks)) as parts:
            return reduce(merge, with_progress(parts, len(blocks), "Reading"))

    def sample(self) -> Array:
        """Unbroken stretches spread over the rows, or all of a short frame: (frame, stretch, snapshot, channel)."""
        frames, length, channels = self.shape
        rows = int(np.clip(_SAMPLE_ENTRIES // (frames * channels), *_SAMPLE_ROWS))
        if length <= max(rows, channels):
            return self.whole()[:, None]
        starts = np.linspace(0, length - rows // _STRETCHES, _STRETCHES).astype(int).tolist()
        return np.stack(self._read_each([slice(start, start + rows // _STRETCHES) for start in starts]), axis=1)

    def take(self, frames: Array) -> "Frames":
        """Some of the frames."""
        if len(frames) == self.shape[0]:
            return self
        return Frames((len(frames), *self.shape[1:]), lambda rows: self.read(rows)[frames], self.overlap)

    def whole(self) -> Array:
        """All the rows at once."""
        return self.read(slice(0, self.shape[1]))

    def _read_each(self, stretches: list[slice]) -> list[Array]:
        return [self.read(rows) for rows in stretches]


@dataclass(frozen=True)
class DaskFrames(Frames):
    """One frame held as a Dask array. Sums are formed and merged on the workers, so only they travel."""

    array: Any = None

    def reduce(self, function: Callable[[Array], Total], merge: Callable[[Total, Total], Total]) -> Total:
        from dask import delayed

        array = self.array.rechunk({1: -1})
        if min(array.chunks[0]) < _FEWEST_BLOCK_ROWS:
            parts = slices(array.shape[0], max(*array.chunks[0], 4 * _FEWEST_BLOCK_ROWS))
            array = array.rechunk({0: tuple(rows.stop - rows.start for rows in parts)})
        sums = [delayed(_reduce_chunk)(chunk, function, merge) for chunk in array.to_delayed().ravel()]
        while len(sums) > 1:
            sums = [delayed(reduce)(merge, sums[part]) for part in slices(len(sums), _MERGED_AT_ONCE)]
        return sums[0].compute()

    def _read_each(self, stretches: list[slice]) -> list[Array]:
        """One task for each chunk, as with one for each stretch the scheduler would move whole chunks about."""
        from dask import compute, delayed

        array, wanted = self.array.rechunk({1: -1}), np.r_[tuple(stretches)]
        edges, chunks = np.cumsum([0, *array.chunks[0]]), array.to_delayed().ravel()
        homes = np.searchsorted(edges, wanted, side="right") - 1
        parts = (delayed(np.take)(chunks[at], wanted[homes == at] - edges[at], 0) for at in np.unique(homes))
        return np.split(as_double(np.concatenate(compute(*parts)))[None], len(stretches), axis=1)


def _reduce_chunk(chunk: Array, function: Callable[[Array], Total], merge: Callable[[Total, Total], Total]) -> Total:
    with np.errstate(all="ignore"):  # Values that are not finite are judged from the sums.
        frames = Frames((1, len(chunk), chunk.shape[1]), lambda rows: as_double(chunk[rows])[None])
        return frames.reduce(function, merge)
