"""Digests of vectors that do not depend on how the rows were cut into blocks."""

from typing import Any, NamedTuple

import numpy as np

from wilks.numerics.types import Array

_BASE = 0x9E3779B97F4A7C15
_MODULUS = 1 << 64


class Digest(NamedTuple):
    """A polynomial hash of numbers in order. It tells data apart that differ by mistake, not by design."""

    value: int
    length: int

    @classmethod
    def of(cls, values: Any) -> "Digest":
        """Equal numbers give equal digests, whatever their type."""
        vector = np.asarray(values, dtype=np.float64).ravel()
        return cls(int(column_digests(vector)), len(vector))

    def then(self, later: "Digest") -> "Digest":
        """The digest of these numbers followed by the later ones."""
        return Digest(
            (self.value + pow(_BASE, self.length, _MODULUS) * later.value) % _MODULUS, self.length + later.length
        )


def column_digests(values: Array) -> Array:
    """The digest's value for each column of a float64 matrix, or for a vector."""
    bits = (values + 0.0).view(np.uint64)
    mixed = (bits ^ (bits >> np.uint64(32))) * np.uint64(_BASE)
    return np.full(len(bits), _BASE, dtype=np.uint64).cumprod() @ (mixed ^ (mixed >> np.uint64(29)))
