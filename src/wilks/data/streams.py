"""Rows that are never all in memory: each `reduce` is a pass over parts that are read, used and let go."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.data.parts import Merge, Parts, apply_all
from wilks.data.sources import Chunk, arrow_chunk
from wilks.errors import InputError
from wilks.numerics.blocks import Block, MemoryRows, Rows, add, spread_positions
from wilks.numerics.caching import cached_property
from wilks.numerics.coded import CodedDesign
from wilks.numerics.design import DenseDesign, Design, slices
from wilks.numerics.progress import with_progress
from wilks.numerics.threads import parallel_map

if TYPE_CHECKING:
    from wilks.data.files import BatchedTable, Batches

_MOST_SAMPLE_CELLS = 1 << 23
_MOST_BATCH_ROWS = 1 << 17  # A few columns may become many, as splines do.
_CHANGED = "The data have changed since they were first read. Fit the model again."


class StreamedRows(Rows):
    """Rows in parts, each a `Block`, or None if it has no rows."""

    def __init__(self, parts: Parts, shape: tuple[int, int]) -> None:
        self.parts, self.shape, self.is_remote = parts, shape, parts.is_remote

    def reduce(self, function: Callable[[Block], Any], merge: Merge = add) -> Any:
        n_rows, total = self.parts.reduce(partial(_reduce_part, function, merge), partial(_merge_parts, merge))
        if n_rows != self.shape[0]:
            raise InputError(_CHANGED)
        return total

    def map(self, function: Callable[[Block], Block]) -> "StreamedRows":
        empty = function(self._empty)
        mapped = StreamedRows(self.parts.map(partial(_map_part, function)), (self.shape[0], empty.x.shape[1]))
        mapped._empty = empty
        return mapped

    @cached_property
    def _empty(self) -> Block:
        """A block with no rows, which shows the form of the others."""
        return self.parts.first(lambda block: block and block.take(np.arange(0)))

    def sample(self, size: int) -> MemoryRows:
        """See `Rows.sample`. It is cut to what takes little memory."""
        x = self._empty.x
        width = x.dense.shape[1] + 2 * len(x.strands) if isinstance(x, CodedDesign) else x.shape[1]
        share = min(size, _MOST_SAMPLE_CELLS // (width + 2), self.shape[0]) / self.shape[0]
        blocks = self.parts.reduce(partial(_sample_part, share))
        vectors = list(zip(*blocks, strict=True))[1:]
        joined: list[Any] = [None if parts[0] is None else np.concatenate(parts, axis=-1) for parts in vectors]
        return MemoryRows(Block(_stacked([block.x for block in blocks]), *joined))


def _reduce_part(function: Callable[[Block], Any], merge: Merge, block: Block | None) -> tuple[int, Any]:
    if block is None:
        return 0, None
    with np.errstate(all="ignore"):  # Overflow is judged from the sums, as it is in memory.
        return block.x.shape[0], MemoryRows(block).reduce(function, merge)


def _merge_parts(merge: Merge, left: tuple[int, Any], right: tuple[int, Any]) -> tuple[int, Any]:
    if not (left[0] and right[0]):
        return left if left[0] else right
    with np.errstate(all="ignore"):
        return left[0] + right[0], merge(left[1], right[1])


def _map_part(function: Callable[[Block], Block], block: Block | None) -> Block | None:
    return block and function(block)


def _sample_part(share: float, block: Block | None) -> list[Block]:
    if block is None:
        return []
    n_rows = block.x.shape[0]
    return [block.take(spread_positions(n_rows, min(max(round(share * n_rows), 1), n_rows)))]


def _stacked(designs: list[Any]) -> Design:
    first = designs[0]
    if not isinstance(first, CodedDesign):
        return DenseDesign(np.concatenate([design.toarray() for design in designs]))
    strands = []
    for parts in zip(*(design.strands for design in designs), strict=True):
        scale = None if parts[0].scale is None else np.concatenate([part.scale for part in parts])
        strands.append(parts[0]._replace(cells=np.concatenate([part.cells for part in parts]), scale=scale))
    return CodedDesign(np.concatenate([design.dense.values for design in designs]), first.dense_columns, strands)


class FileBatches:
    """Some columns of a large file, which must not change between passes."""

    def __init__(
        self, table: "BatchedTable", names: list[str], labels: Collection[str], stamps: Callable[[], Any]
    ) -> None:
        self.table, self.names, self.labels = table, names, labels
        self.stamps, self.first_stamps = stamps, stamps()

    def verify(self) -> None:
        if self.stamps() != self.first_stamps:
            raise InputError(_CHANGED)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_batches"}

    @cached_property
    def _batches(self) -> "Batches":
        return self.table.batches(self.names, self.labels, coded=True)

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        """Each batch, with the number of rows before it."""
        self.verify()
        start = 0
        for batch in with_progress(self._batches.read(), self._batches.length, "Passing over the rows"):
            for rows in slices(batch.num_rows, _MOST_BATCH_ROWS):
                yield batch[rows], start + rows.start
            start += batch.num_rows
        self.verify()


@dataclass(frozen=True)
class FileParts(Parts):
    """The chunks of a large file, each put through `steps` on our threads."""

    batches: FileBatches
    steps: tuple[Callable[[Any], Any], ...] = ()

    def map(self, function: Callable[[Any], Any]) -> "FileParts":
        return replace(self, steps=(*self.steps, function))

    def _apply(self, function: Callable[[Any], Any], batch: tuple[Any, int]) -> Any:
        chunk: Chunk = arrow_chunk(batch[0], self.batches.names, batch[1])
        return apply_all((*self.steps, function), chunk)

    def reduce(self, function: Callable[[Any], Any], merge: Merge = add) -> Any:
        with closing(parallel_map(partial(self._apply, function), self.batches)) as results:
            return reduce(merge, results)

    def first(self, function: Callable[[Any], Any]) -> Any:
        return next(filter(None, map(partial(self._apply, function), self.batches)), None)

    def verify(self) -> None:
        self.batches.verify()
