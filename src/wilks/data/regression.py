"""What the data floor hands to a regression: rows, and the names that go with them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from wilks.errors import InputError
from wilks.numerics.blocks import Block, Rows
from wilks.numerics.design import Design
from wilks.numerics.types import Array

# The keywords that give one value a row. Each is a column's name, an array or None.
ROW_OPTIONS = ("trials", "exposure", "offset", "var_weights", "freq_weights", "cluster")
WEIGHTS = ("trials", "exposure", "var_weights", "freq_weights")  # Those at whose zero a row says nothing.


class Term(NamedTuple):
    """A term's columns, and its factors as written. A term contains those whose factors are a subset of its own."""

    columns: tuple[int, ...]
    factors: frozenset[str]


class NewRows(NamedTuple):
    """Rows to predict. Those with a missing value are left out of `x` and are False in `complete`."""

    x: Design
    offset: Array | None
    complete: Array
    labels: Any  # The table's row labels, or None.


class Layout(Protocol):
    """How a model's columns were made."""

    @property
    def description(self) -> str:
        """The formula, or a stand-in for it."""

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names."""

    @property
    def terms(self) -> Mapping[str, Term]:
        """The terms in order, without the intercept."""

    def balanced_contrasts(self) -> Mapping[str, Array]:
        """For each term, the matrix L such that L coef are its coefficients under sum coding (type III)."""

    def encode(self, data: Any, options: Mapping[str, Any]) -> NewRows:
        """Code new rows as the fitted ones were. `options` may hold `offset` and `exposure`."""


@dataclass(frozen=True)
class RegressionData:
    """Validated, finite rows. A response of labels or booleans is coded 0, 1, ... in the order of `levels`."""

    rows: Rows
    layout: Layout
    response: str = "y"
    levels: tuple[Any, ...] | None = None
    n_clusters: int = 0
    notes: tuple[str, ...] = ()
    labels: Any = None  # The row labels of the rows kept; None stands for 0, 1, ...
    kept: Array | None = None  # The positions of the rows kept; None stands for all.
    verify: Callable[[], None] | None = None  # Raises if data that were too large to copy have changed.
    cluster_labels: Array | None = None  # What the user calls each cluster, by its code.
    find_counted: Callable[[], Array] | None = None  # If rows were left out: whether each of the user's rows counts.


def as_vector(name: str, values: Any, n_rows: int) -> Array:
    """A float64 copy with one value a row. A single number stands for every row."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        vector = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}.") from error
    if vector.shape == (n_rows,):
        return vector
    if vector.shape not in ((), (n_rows, 1)):
        raise InputError(f"{name} must have one value for each of the {n_rows:,} rows, but has shape {vector.shape}.")
    return np.full(n_rows, vector.ravel())


def require(holds: Array, name: str, values: Array, rule: str, positions: Array | None = None) -> None:
    """Refuse the first value that breaks a rule. `positions` maps back to the user's rows, counted from 1."""
    if np.count_nonzero(holds) < len(holds):
        first = int(holds.argmin())
        row = first if positions is None else int(positions[first])
        raise InputError(f"{name} must be {rule}, but row {row + 1:,} has {values[first]:g}.")


def total_offset(vectors: Mapping[str, Array]) -> Array | None:
    """The offset plus the logarithm of the exposure."""
    if "exposure" not in vectors:
        return vectors.get("offset")
    return np.log(vectors["exposure"]) + vectors.get("offset", 0.0)


def assemble(
    x: Design, y: Array, vectors: Mapping[str, Array], positions: Array | None = None
) -> tuple[Block, Array | None]:
    """Check the `ROW_OPTIONS` that were given (clusters as codes), and make a block of the rows that count.

    Rows with a weight of zero, or with no trials or exposure and so no events, say nothing and are left out.
    The second result holds the positions of the other rows, or None if that is all of them.
    """
    require(np.isfinite(y), "The response", y, "finite", positions)
    if not vectors:
        return Block(x, y), None
    counted = np.ones(len(y), dtype=bool)
    for name, vector in vectors.items():
        require(np.isfinite(vector), name, vector, "finite", positions)
        if name in WEIGHTS:
            require(vector >= 0, name, vector, "zero or more", positions)
            counted &= vector > 0
    for name in ("trials", "exposure"):
        if name in vectors:
            require((vectors[name] > 0) | (y == 0), name, vectors[name], "positive where there are events", positions)
    with np.errstate(divide="ignore"):
        offset = total_offset(vectors)
    block = Block(x, y, offset, *map(vectors.get, ("trials", "var_weights", "freq_weights", "cluster")))
    if counted.all():
        return block, None
    kept = np.flatnonzero(counted)
    return block.take(kept), kept


def counted_mask(n_read: int, kept: Array | None) -> Array:
    """Whether each row is among the positions `kept`, where None stands for all."""
    mask = np.zeros(n_read, dtype=bool)
    mask[slice(None) if kept is None else kept] = True
    return mask


def uncounted_note(n_rows: int) -> str:
    """The note on the rows that `assemble` left out."""
    return f"Left out {n_rows:,} row{'s' * (n_rows != 1)} with zero weight, trials or exposure."
