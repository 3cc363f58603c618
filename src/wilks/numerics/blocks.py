"""Sums add: every figure is one `reduce` over blocks of rows, wherever the rows are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wilks.numerics.caching import cached_property
from wilks.numerics.design import Design, slices
from wilks.numerics.threads import parallel_reduce
from wilks.numerics.types import Array

Total = TypeVar("Total")


class Block(NamedTuple):
    """Some rows of a regression. Vectors are float64, with rows on the last axis; `y` may have a batch axis."""

    x: Design
    y: Array
    offset: Array | None = None
    trials: Array | None = None
    weight: Array | None = None  # Precisions, all positive.
    frequency: Array | None = None  # Repeat counts, all positive.
    cluster: Array | None = None  # Integer codes from 0, the same in every block.

    def take(self, rows: slice | Array) -> "Block":
        """The given rows: a slice, or an array of positions."""
        vectors: list[Any] = [None if vector is None else vector[..., rows] for vector in self[1:]]
        return Block(self.x.take(rows), *vectors)


def add(left: Any, right: Any) -> Any:
    """Merge two partial results: tuples entry by entry, and anything else with `+` (so lists join, in row order)."""
    if isinstance(left, tuple):
        merged = map(add, left, right)
        return left._make(merged) if hasattr(left, "_make") else tuple(merged)
    return None if left is None else left + right


class SumsByKey(list[tuple[Array, Array]]):
    """Pairs of sorted keys and a line of sums for each. Adding joins pairs of like size, so few are ever held."""

    def __add__(self, later: Any) -> Any:
        pairs = SumsByKey(self)
        for keys, sums in later:
            while pairs and len(pairs[-1][0]) <= 2 * len(keys):
                keys, sums = _joined(*pairs.pop(), keys, sums)
            pairs.append((keys, sums))
        return pairs


def _joined(keys: Array, sums: Array, other_keys: Array, other_sums: Array) -> tuple[Array, Array]:
    if np.array_equal(keys, other_keys):
        return keys, sums + other_sums
    every, places = np.unique(np.concatenate([keys, other_keys]), return_inverse=True)
    total = np.zeros((len(every), *sums.shape[1:]))
    total[places[: len(keys)]] = sums
    total[places[len(keys) :]] += other_sums
    return every, total


class Rows(ABC):
    """The rows of a regression: in memory, in files, or on a cluster."""

    shape: tuple[int, int]
    whole: Block | None = None  # Set when all rows are in memory, which resampling needs.
    is_remote = False  # Set when the rows are on other machines, which they should not leave.

    @abstractmethod
    def reduce(self, function: Callable[[Block], Total], merge: Callable[[Total, Total], Total] = add) -> Total:
        """Apply `function` to each block and merge the results in row order, whatever the number of threads."""

    @abstractmethod
    def map(self, function: Callable[[Block], Block]) -> "Rows":
        """The same rows, with each block transformed."""

    @abstractmethod
    def sample(self, size: int) -> "MemoryRows":
        """About `size` rows spread over all the data, which may be sorted. The same call gives the same rows."""

    def collect(self, function: Callable[[Block], Array]) -> Array:
        """Join per-row results along their last axis."""
        return np.concatenate(self.reduce(lambda block: [function(block)]), axis=-1)


def spread_positions(length: int, size: int) -> Array:
    """One position from each of `size` equal stretches, jittered so that no period in the data is followed."""
    edges = np.arange(size + 1) * length // size
    jitter = np.random.default_rng(length).random(size)
    return edges[:-1] + (jitter * np.diff(edges)).astype(np.intp)


class MemoryRows(Rows):
    """Rows in memory, cut into cache-sized views that our threads share out."""

    whole: Block

    def __init__(self, whole: Block) -> None:
        self.whole = whole
        self.shape = whole.x.shape
        self._is_single = self.shape[0] <= whole.x.block_rows

    @cached_property
    def blocks(self) -> list[Block]:
        return [self.whole.take(rows) for rows in slices(self.shape[0], self.whole.x.block_rows)]

    def reduce(self, function: Callable[[Block], Total], merge: Callable[[Total, Total], Total] = add) -> Total:
        if self._is_single:
            return function(self.whole)
        return parallel_reduce(function, self.blocks, merge)

    def map(self, function: Callable[[Block], Block]) -> "MemoryRows":
        return MemoryRows(function(self.whole))

    def sample(self, size: int) -> "MemoryRows":
        if size >= self.shape[0]:
            return self
        return MemoryRows(self.whole.take(spread_positions(self.shape[0], size)))
