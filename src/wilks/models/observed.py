"""What the models of whole observations share: repeat counts, clusters, and a sandwich from each row's score."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.models.base import Model
from wilks.numerics.design import DenseDesign, indicator
from wilks.numerics.digests import Digest
from wilks.numerics.types import Array


class Sampling(NamedTuple):
    """How the rows were observed."""

    n_rows: int
    frequency: Array | None = None
    cluster: Array | None = None  # Codes from 0.
    n_clusters: int = 0
    vectors: Sequence[Array] = ()  # The columns that tell these data from others.

    def take(self, rows: slice) -> "Sampling":
        frequency, cluster = (None if part is None else part[rows] for part in (self.frequency, self.cluster))
        return self._replace(n_rows=len(range(self.n_rows)[rows]), frequency=frequency, cluster=cluster)

    def total(self, values: Array) -> Array:
        """The sum over the last axis, which runs over the rows."""
        return values.sum(axis=-1) if self.frequency is None else values @ self.frequency

    def row_squares(self, scores: Array) -> Array:
        return DenseDesign(scores).gram(self.frequency)

    def by_cluster(self, scores: Array) -> Array:
        assert self.cluster is not None
        repeats = np.ones(self.n_rows) if self.frequency is None else self.frequency
        return indicator(self.cluster, self.n_clusters, repeats) @ scores

    def squares(self, scores: Array) -> Array:
        """The sum of the outer products of the clusters' scores or, with no clusters, the rows'."""
        if self.cluster is None:
            return self.row_squares(scores)
        sums = self.by_cluster(scores)
        return sums.T @ sums


class ObservedModel(Model):
    """A loss summed over rows that are not split into a response and a design."""

    def __init__(self, sampling: Sampling) -> None:
        self.sampling, self.n_clusters = sampling, sampling.n_clusters
        self.n = sampling.n_rows if sampling.frequency is None else float(sampling.frequency.sum())

    @abstractmethod
    def scores(self, theta: Array) -> Array:
        """(rows, parameters): the gradient of each row's loss."""

    def meat(self, theta: Array) -> Array:
        return self.sampling.row_squares(self.scores(theta))

    def cluster_scores(self, theta: Array) -> Array:
        return self.sampling.by_cluster(self.scores(theta))

    def fingerprint(self) -> frozenset[Any]:
        digests, frequency = map(Digest.of, self.sampling.vectors), self.sampling.frequency
        if frequency is None:
            return frozenset(digests)
        return frozenset((digest, (), (Digest.of(frequency),)) for digest in digests)  # As a regression gives them.
