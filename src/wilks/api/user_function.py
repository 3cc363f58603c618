"""The user's function of named parameters and data, as each row's loss at a vector."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from wilks.data.observations import named_columns, private_copy
from wilks.data.parameters import Parameters
from wilks.errors import InputError
from wilks.models.autodiff import TracedLoss
from wilks.models.custom import RowLoss
from wilks.numerics.types import Array

OUT_OF_DOMAIN = (ArithmeticError, ValueError)  # As math.log and a Cholesky factorisation raise.


class _Columns(dict[str, Any]):
    """A table's columns as arrays, which JAX takes. They are attributes too, as in pandas."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The data have no column {name!r}.")
        return self[name]


@dataclass(frozen=True)
class UserFunction:
    """`name` is the argument's: a "logpdf" is negated, and a "loss" is not."""

    function: Callable[[Any, Any], Any]
    name: str
    parameters: Parameters
    data: Any
    autodiff: bool
    simulator: Callable[[Any, Any, np.random.Generator], Any] | None = None
    n_rows: int = 0  # Zero until the function has been called.

    @property
    def can_simulate(self) -> bool:
        return self.simulator is not None

    def row_loss(self) -> RowLoss:
        if not self.autodiff:
            return self._guarded
        traced = partial(self._signed, _as_arrays(self.data))
        return TracedLoss(traced, len(self.parameters.start), self.function, self.name)

    def _signed(self, data: Any, vector: Any) -> Any:
        values = self.function(self.parameters.unpack(vector), data)
        values = self._one_per_row(values if self.autodiff and hasattr(values, "ndim") else self._real(values))
        return -values if self.name == "logpdf" else +values  # Either makes a copy.

    def _real(self, values: Any) -> Array:
        array = np.asarray(values)
        if array.dtype.kind not in "fiubc":
            raise InputError(f"{self.name} must give an array of numbers, not {values!r:.60}.")
        return (
            np.where(array.imag == 0, array.real, np.nan)
            if array.dtype.kind == "c"
            else array.astype(float, copy=False)
        )

    def _one_per_row(self, values: Any) -> Any:
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1 or not len(values):
            found = "one number. Do not sum them" if not values.ndim else f"an array of shape {values.shape}"
            raise InputError(f"{self.name} must give one value for each row, but gave {found}.")
        if self.n_rows and len(values) != self.n_rows:
            raise InputError(f"{self.name} gave {self.n_rows:,} values at first, and later {len(values):,}.")
        return values

    def evaluate(self, vector: Array) -> Array:
        """The row losses, with whatever the function raises."""
        return self._signed(self.data, vector.copy())

    def _guarded(self, vector: Array) -> Array:
        try:
            return self.evaluate(vector)
        except InputError:
            raise
        except OUT_OF_DOMAIN:
            return np.full(self.n_rows, np.nan)

    def draw(self, coefficients: Array, rng: np.random.Generator) -> RowLoss:
        assert self.simulator is not None
        data = self.simulator(self.parameters.unpack(coefficients.copy()), private_copy(self.data), rng)
        if data is None:
            raise InputError("simulate must return new data, of the same kind and size as the old.")
        return replace(self, data=data).row_loss()


def _as_arrays(data: Any) -> Any:
    if (columns := named_columns(data)) is not None:
        keys = data if isinstance(data, dict) else columns
        return _Columns(zip(keys, map(_as_arrays, columns.values()), strict=True))
    if type(data) in (list, tuple):
        return type(data)(map(_as_arrays, data))
    return np.asarray(data) if hasattr(data, "to_numpy") else data
