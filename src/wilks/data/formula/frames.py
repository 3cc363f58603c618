"""The complete rows of a table, and a formula's variables evaluated on them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from wilks.data.columns import Labels, Values, as_numbers
from wilks.data.formula.expressions import Expression
from wilks.data.formula.scope import Scope, blaming
from wilks.data.formula.transforms import Basis
from wilks.data.regression import require
from wilks.data.sources import Chunk
from wilks.errors import InputError
from wilks.numerics.design import slices
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array

# Columns may be strided views of one matrix, so work on all of them a stretch of rows at a time.
STRETCH_CELLS = 1 << 19

Variable = Values | Basis


class Frame(NamedTuple):
    """Rows with nothing missing."""

    columns: dict[str, Values]
    n_rows: int
    positions: Array | None  # In the user's table; None stands for 0, 1, ...
    missing: dict[str, int]  # How many values each column lacked.
    n_incomplete: int = 0
    n_uncounted: int = 0

    def take(self, rows: Array) -> "Frame":
        columns = {name: values[rows] for name, values in self.columns.items()}
        positions = rows if self.positions is None else self.positions[rows]
        return self._replace(columns=columns, n_rows=len(rows), positions=positions)

    def row_number(self, row: int) -> int:
        return 1 + (row if self.positions is None else int(self.positions[row]))


def stretches(n_rows: int, n_columns: int) -> list[slice]:
    return slices(n_rows, max(STRETCH_CELLS // max(n_columns, 1), 4096))


def _not_finite(floats: Mapping[str, Array], n_rows: int) -> list[str]:
    def scan(rows: slice) -> list[bool]:
        return [bool(np.isfinite(values[rows]).all()) for values in floats.values()]

    parts = stretches(n_rows, len(floats))
    finite = scan(parts[0]) if len(parts) == 1 else np.all(list(parallel_map(scan, parts)), axis=0)
    return [name for name, is_finite in zip(floats, finite, strict=True) if not is_finite]


def complete_rows(chunk: Chunk) -> Frame:
    """Drop each row that lacks a value, and refuse infinite values in the rest."""
    columns = {name: column.values for name, column in chunk.columns.items()}
    masks = {name: column.missing for name, column in chunk.columns.items() if column.missing is not None}
    floats = {name: item for name, item in columns.items() if isinstance(item, np.ndarray) and item.dtype.kind == "f"}
    suspects = _not_finite(floats, chunk.n_rows)
    for name in suspects:
        masks[name] = np.isnan(floats[name]) | masks.get(name, False)
    missing = {name: int(masks[name].sum()) for name in columns if name in masks and masks[name].any()}
    positions = np.arange(chunk.n_rows) + chunk.start if chunk.start else None
    frame = Frame(columns, chunk.n_rows, positions, missing)
    if missing:
        kept = np.flatnonzero(~np.logical_or.reduce(list(masks.values())))
        frame = frame.take(kept)._replace(n_incomplete=chunk.n_rows - len(kept))
    for name in suspects:
        values = as_numbers(frame.columns[name])
        require(np.isfinite(values), name, values, "finite", frame.positions)
    return frame


def evaluate(expression: Expression, frame: Frame, scope: Scope) -> Variable:
    """One finite value, label or row of a basis for each row."""
    if expression.root.kind == "name":
        return frame.columns[expression.root.value]
    with blaming(expression.label):
        result: Any = scope.evaluate(expression.root, frame.columns)
        values = result.values if isinstance(result, Basis) else result.codes if isinstance(result, Labels) else result
        if not isinstance(values, np.ndarray) or values.shape[-1:] != (frame.n_rows,):
            raise InputError("it must give one value for each row")
    if values.dtype.kind == "f":
        for column in np.atleast_2d(values):
            require(np.isfinite(column), expression.label, column, "finite", frame.positions)
    return result


def evaluate_numbers(expression: Expression, frame: Frame, scope: Scope) -> Array:
    """One column of float64, which may be a view of the user's data."""
    values = evaluate(expression, frame, scope)
    with blaming(expression.label):
        if isinstance(values, Basis):
            raise InputError("it must be a single column")
        return as_numbers(values)


def depends_on_other_rows(expression: Expression, frame: Frame, scope: Scope) -> bool:
    """Whether some rows alone get other values than among all, as with a caller's function that subtracts a mean."""

    def plain(rows: Frame) -> Array:
        values = evaluate(expression, rows, scope)
        if isinstance(values, Labels):
            return values.levels.take(values.codes)
        return values.values if isinstance(values, Basis) else as_numbers(values)

    some = np.arange(frame.n_rows // 2, frame.n_rows)
    together = plain(frame)[..., some]
    try:
        alone = plain(frame.take(some))
    except InputError:
        return True
    if alone.shape != together.shape or alone.dtype.kind != "f":
        return not np.array_equal(alone, together)
    return not np.allclose(alone, together, rtol=1e-9, atol=1e-12 * np.abs(together).max())


def summed(offsets: Iterable[Expression], frame: Frame, scope: Scope) -> Array | None:
    """The sum of some offsets, as a new array."""
    values = [evaluate_numbers(offset, frame, scope) for offset in offsets]
    return np.sum(values, axis=0) if values else None
