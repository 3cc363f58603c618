"""The paper's likelihood (19) and the information criteria built on it."""

from typing import NamedTuple

import numpy as np

from wilks.numerics.types import Array

CRITERIA = ("aic", "bic", "mdl", "hq")


class Spectra(NamedTuple):
    """Positive eigenvalues, largest first, of frames that share their dimensions: one row a frame."""

    values: Array
    channels: int
    n: float
    beta: int  # Real numbers in one sample.
    centred: bool = False

    @property
    def rank(self) -> int:
        return self.values.shape[1]

    @property
    def long_side(self) -> float:
        """With fewer snapshots than channels, the nonzero eigenvalues are those of the transposed problem."""
        return max(self.n, self.channels)


def tail_sums(values: Array) -> Array:
    """Entry k is the sum of the values from k on, added from the smallest."""
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


def nonsphericity(values: Array) -> Array:
    """(p - k) log(arithmetic mean / geometric mean) of the eigenvalues after the k-th, for each k."""
    left = np.arange(values.shape[1], 0, -1)
    relative = values / values[:, -1:]
    return np.maximum(left * np.log(tail_sums(relative) / left) - tail_sums(np.log(relative)), 0)


def deviance(spectra: Spectra) -> Array:
    """Minus twice the log-likelihood (19), by order."""
    return spectra.beta * spectra.long_side * nonsphericity(spectra.values)


def criterion(name: str, spectra: Spectra) -> Array:
    """A criterion by order. As in Wax and Kailath's table, the noise variance is not counted as a parameter."""
    order = np.arange(spectra.rank)
    parameters = order * (spectra.beta * (2 * spectra.rank - order - 1) / 2 + 1)
    log_n = np.log(spectra.long_side)
    price = {"aic": 2, "bic": log_n, "mdl": log_n, "hq": 2 * np.log(max(log_n, np.e))}[name]
    return (deviance(spectra) + price * parameters) / (2 if name == "mdl" else 1)


def fair_orders(spectra: Spectra) -> int:
    """How many orders a criterion may choose from.

    The last eigenvalues of a nearly square recording fall towards zero whatever it holds, so high orders are then
    left out: half of them when it is square, and none once one side is 1.5 times the other.
    """
    return min(int(spectra.long_side - spectra.rank / 2) + 1, spectra.rank)


def best_order(name: str, spectra: Spectra) -> Array:
    """The order with the least criterion."""
    return criterion(name, spectra)[:, : fair_orders(spectra)].argmin(axis=1)
