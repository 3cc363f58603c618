"""The sufficient statistic for counting signals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wilks.data.recordings.recording import from_array
from wilks.errors import InputError
from wilks.numerics.limits import MAX_CHANNELS, check_limit
from wilks.numerics.types import Array
from wilks.signals.moments import Covariance, adjoint
from wilks.text.document import Document, Result, Table, number

_ROUNDING = 1e-6  # Of the largest entry or eigenvalue: what float32 or a printout may have left.
_MOST_SHOWN = 20


def _finite(values: Any, what: str) -> Array:
    recording = from_array(values)
    array = np.array(values, dtype=complex if recording.is_complex else float)
    if not np.isfinite(array).all():
        raise InputError(f"The {what} must not hold NaN or infinite values.")
    if not array.size:
        raise InputError(f"The {what} must not be empty.")
    return array


def _snapshots(n: Any) -> float:
    if isinstance(n, bool) or not isinstance(n, int | float | np.integer | np.floating) or not 2 <= n < 1e18:
        raise InputError(f"n is the number of snapshots, and must be at least 2, not {n!r:.60}.")
    return float(n)


def _not_negative(values: Array, problem: str) -> Array:
    if (values.min(axis=-1) < -_ROUNDING * np.abs(values).max(axis=-1)).any():
        raise InputError(f"{problem}: one eigenvalue is {values.min():.3g}.")
    values = np.maximum(values, 0)
    values.flags.writeable = False
    return values


@dataclass(frozen=True, repr=False, eq=False)
class Eigenspectrum(Result):
    """The eigenvalues of a sample covariance, for users who have no samples. Pass it to `count_signals`.

    Attributes:
        values: The eigenvalues, largest first. Leading axes are frames.
        n: The number of independent snapshots. Take one off if the mean was removed.
        complex: Whether the snapshots were complex.
        covariance: The matrix, if one was given.
    """

    values: Array
    n: float
    complex: bool
    covariance: Array | None = None

    @classmethod
    def from_covariance(cls, r: Any, n: float, *, complex: bool | None = None) -> "Eigenspectrum":
        """From a covariance or correlation matrix of `n` snapshots, or a stack of them.

        The snapshots are taken to be complex if the matrix is, unless `complex` says otherwise.
        """
        matrix = _finite(r, "covariance")
        if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2] or matrix.shape[-1] < 2:
            raise InputError(f"A covariance is square, with at least 2 channels; this has shape {matrix.shape}.")
        check_limit("channels", matrix.shape[-1], MAX_CHANNELS)
        stack = matrix.reshape(-1, *matrix.shape[-2:])
        if (np.abs(stack - adjoint(stack)).max(axis=(1, 2)) > 10 * _ROUNDING * np.abs(stack).max(axis=(1, 2))).any():
            raise InputError("The covariance is not symmetric (or, if complex, not Hermitian).")
        if complex is False and np.iscomplexobj(matrix) and matrix.imag.any():
            raise InputError("A covariance with imaginary parts cannot come from real snapshots.")
        is_complex = np.iscomplexobj(matrix) if complex is None else bool(complex)
        matrix = (matrix + adjoint(matrix)) / 2
        matrix = matrix.astype(np.complex128) if is_complex else np.ascontiguousarray(matrix.real)
        matrix.flags.writeable = False
        values = _not_negative(np.linalg.eigvalsh(matrix)[..., ::-1], "The matrix is not a covariance")
        return cls(values, _snapshots(n), is_complex, matrix)

    @classmethod
    def from_eigenvalues(cls, values: Any, n: float, *, complex: bool) -> "Eigenspectrum":
        """From all the eigenvalues, in any order, of the covariance of `n` real or complex snapshots."""
        array = _finite(values, "eigenvalues")
        if np.abs(array.imag).max() > _ROUNDING * np.abs(array).max():
            raise InputError("The eigenvalues of a covariance are real. Compute them with numpy.linalg.eigvalsh.")
        if array.ndim < 1 or array.shape[-1] < 2:
            raise InputError("Counting signals needs at least 2 eigenvalues, one for each channel.")
        ordered = _not_negative(np.sort(array.real)[..., ::-1], "A covariance has no negative eigenvalues")
        return cls(ordered, _snapshots(n), bool(complex))

    def _stacked(self) -> Covariance | None:
        return None if self.covariance is None else Covariance(self.covariance.reshape(-1, *self.covariance.shape[-2:]))

    def to_frame(self) -> Any:
        """One row for each frame, and one column for each eigenvalue."""
        import pandas as pd

        size = self.values.shape[-1]
        return pd.DataFrame(self.values.reshape(-1, size), columns=pd.RangeIndex(1, size + 1, name="eigenvalue"))

    def _figures(self) -> dict[str, Any]:
        return {"values": self.values, "n": self.n, "complex": self.complex}

    def _document(self) -> Document:
        kind = "complex" if self.complex else "real"
        title = f"Eigenspectrum of {self.values.shape[-1]:,} channels, from {self.n:,.0f} {kind} snapshots"
        if self.values.ndim > 1:
            return [f"{title} in each of {self.values[..., 0].size:,} frames."]
        rows = [[str(at), number(value)] for at, value in enumerate(self.values[:_MOST_SHOWN], 1)]
        return [f"{title}.", Table(["", "eigenvalue"], rows)]
