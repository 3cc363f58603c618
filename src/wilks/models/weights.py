"""The weights of a block's rows, and what one look at them and at the responses shows."""

import math
from typing import Any, NamedTuple

import numpy as np

from wilks.numerics.blocks import Block
from wilks.numerics.types import Array


def precision(block: Block) -> Array | None:
    """The weight of one copy of each row."""
    return times(block.weight, block.trials)


def prior(block: Block) -> Array | None:
    """Each row's whole weight in the loss."""
    if block.weight is None and block.trials is None:
        return block.frequency
    return times(precision(block), block.frequency)


def times(values: Any, factor: Any) -> Any:
    """The product, where None stands for ones."""
    return values if factor is None else factor if values is None else values * factor


def ones_if_none(values: Array | None, block: Block) -> Array:
    return np.ones(block.x.shape[0]) if values is None else values


def repeat_rows(block: Block) -> Block:
    """The block with its frequencies written out."""
    if block.frequency is None:
        return block
    repeats = np.rint(block.frequency).astype(np.intp)
    return block._replace(frequency=None).take(np.repeat(np.arange(len(repeats)), repeats))


class Tally(NamedTuple):
    """What one look at the responses and weights shows."""

    n: float
    weight: float
    total: float
    lowest: float
    highest: float
    fractional_counts: bool
    fractional_weights: bool
    fractional_repeats: bool
    has_proportions: bool  # Whether the responses are anything but single outcomes, 0 or 1.

    def merge(self, other: "Tally") -> "Tally":
        sums = map(sum, zip(self[:3], other[:3], strict=True))
        flags = map(any, zip(self[5:], other[5:], strict=True))
        return Tally._make([*sums, min(self.lowest, other.lowest), max(self.highest, other.highest), *flags])


def is_fractional(values: Array | None) -> bool:
    """Whether any value is further from a whole number than a proportion's printed digits explain."""
    if values is None:
        return False
    if len(values) > 1000 and is_fractional(values[:100]):
        return True
    gaps = values - np.rint(values)
    return bool(np.count_nonzero(gaps)) and bool(np.abs(gaps).max() > 1e-3)


def tally(block: Block) -> Tally:
    """Sum up a block, whose `y` is a proportion where there are trials."""
    y, weights, n_rows = block.y, prior(block), len(block.y)
    if not n_rows:
        return Tally(0, 0, 0, math.inf, -math.inf, False, False, False, False)
    lowest, highest = float(y[y.argmin()]), float(y[y.argmax()])
    is_binary = lowest >= 0 and highest <= 1 and not np.count_nonzero(y * y != y)
    has_fractions = not (is_binary and block.trials is None) and is_fractional(times(y, block.trials))
    return Tally(
        n_rows if block.frequency is None else float(block.frequency.sum()),
        n_rows if weights is None else float(weights.sum()),
        float(times(y, weights).sum()),
        lowest,
        highest,
        has_fractions and (block.weight is None or is_fractional(y * precision(block))),
        is_fractional(precision(block)),
        is_fractional(block.frequency),
        bool(not is_binary or (block.trials is not None and block.trials.max() > 1)),
    )
