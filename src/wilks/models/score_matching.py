"""Score matching in an exponential family. One row's loss is theta' A theta / 2 + b' theta + c.

With J the Jacobian of the statistic t in the observation, and h the base: A = J'J, b = laplacian(t) + J' grad(h), and
c = laplacian(h) + |grad(h)|^2 / 2. The loss is no likelihood, even when the model is right.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial, reduce
from typing import Any

import numpy as np

from wilks.errors import InputError, listed
from wilks.models.base import Derivatives
from wilks.models.observed import ObservedModel, Sampling
from wilks.numerics.blocks import Block, MemoryRows
from wilks.numerics.caching import cached_property
from wilks.numerics.conditioning import Coordinates, conditioned
from wilks.numerics.design import BLOCK_CELLS, DenseDesign, slices
from wilks.numerics.linalg import descent_step, diagonal, inverse, null_space, unit_scale
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array

_MOST_ROUNDS = 100  # Enough for a leverage of 0.9. A row that alone fixes a parameter has no finite move.


class ScoreMatching(ObservedModel):
    """The sums of A, b and c over the rows."""

    is_convex = is_quadratic = is_defined_everywhere = has_meat_along = True
    is_likelihood = False
    curvature: Array
    slope: Array
    constant = 0.0

    def loss(self, theta: Array) -> Array:
        return np.vecdot(theta, theta @ self.curvature / 2 + self.slope) + self.constant

    def derivatives(self, theta: Array) -> Derivatives:
        hessian = np.broadcast_to(self.curvature, (len(theta), self.size, self.size))
        return Derivatives(theta @ self.curvature + self.slope, hessian)


class GeneralFamily(ScoreMatching):
    """Any statistic, from each row's J (rows, variables, parameters), b and c."""

    def __init__(self, jacobians: Array, slopes: Array, constants: Array, sampling: Sampling) -> None:
        super().__init__(sampling)
        stacked = jacobians.reshape(-1, jacobians.shape[2])
        self.coordinates = conditioned(MemoryRows(Block(DenseDesign(stacked), np.empty(len(stacked)))), lambda _: None)
        self.size, basis, null = self.coordinates.n_free, self.coordinates.matrix, self.coordinates.null
        if null is not None and (np.abs(slopes @ null).sum(0) > 1e-7 * (np.abs(slopes) @ np.abs(null)).sum(0)).any():
            raise InputError("The loss has no minimum: the rows are too few, or too alike, for this statistic.")
        if not self.size:
            raise InputError("The statistic does not depend on the observation, so there is nothing to estimate.")
        if basis is not None:
            stacked, slopes = stacked @ basis, slopes @ basis
        self.jacobians, self.slopes = stacked.reshape(*jacobians.shape[:2], -1), slopes
        weights = None if sampling.frequency is None else sampling.frequency.repeat(jacobians.shape[1])
        self.curvature = DenseDesign(stacked).gram(weights)
        self.slope, self.constant = sampling.total(slopes.T), float(sampling.total(constants))

    @cached_property
    def _minimiser(self) -> Array:
        return descent_step(self.slope[None], self.curvature[None])[0][0]

    def starts(self) -> Iterator[Array]:
        yield self._minimiser

    @cached_property
    def _unit(self) -> float:
        squares = self.sampling.total(self.scores(self._minimiser).T ** 2)
        return float(np.mean(squares / diagonal(self.curvature))) or 1.0

    def loss_unit(self, loss: Any) -> float:
        return self._unit

    def scores(self, theta: Array) -> Array:
        return np.einsum("ip,ipd->id", self._moved(theta), self.jacobians) + self.slopes

    @cached_property
    def jackknife(self) -> Array:
        return self.jackknife_at(self._minimiser, inverse(self.curvature))

    def jackknife_at(self, theta: Array, bread: Array) -> Array:
        """Without a row or cluster g the estimate moves by d = A^-1 (score_g + A_g d), which is iterated."""
        sampling = self.sampling

        def influence(scores: Array) -> Array:
            return (scores if sampling.cluster is None else sampling.by_cluster(scores)) @ bread

        first = moves = influence(self.scores(theta))
        for _ in range(_MOST_ROUNDS):
            own = moves if sampling.cluster is None else moves[sampling.cluster]
            last, moves = moves, first + influence(np.vecmat(np.matvec(self.jacobians, own), self.jacobians))
            if (np.abs(moves - last).max(axis=0) <= 1e-5 * np.abs(moves).max(axis=0)).all():
                break
        return sampling.row_squares(moves) if sampling.cluster is None else moves.T @ moves

    def _moved(self, theta: Array) -> Array:
        """(..., rows, variables): J theta."""
        return (theta @ self.jacobians.reshape(-1, self.size).T).reshape(*theta.shape[:-1], *self.jacobians.shape[:2])

    def meat_along(self, theta: Array, directions: Array) -> Array:
        def of_member(point: Array, lines: Array) -> Array:
            scores = np.einsum("ip,qip->iq", self._moved(point), self._moved(lines)) + self.slopes @ lines.T
            return self.sampling.squares(scores)

        return np.array([of_member(*pair) for pair in zip(theta, directions, strict=True)])


class GaussianGraph(ScoreMatching):
    """A normal law's precision matrix K, by its upper triangle. The loss is |K (z - mean)|^2 / 2 - trace K.

    The mean has been profiled out, which leaves the sandwich for K as it is. The loss measures each variable in its
    own standard deviations, so no test depends on units. A row's score is linear in its products z_j z_k.
    """

    def __init__(self, values: Array, names: list[str], sampling: Sampling) -> None:
        super().__init__(sampling)
        self.first, self.second = first, second = np.triu_indices(len(names))
        self.size, self.halves = len(first), np.where(first == second, 0.5, 1.0)
        self.places = np.empty((len(names),) * 2, dtype=np.intp)
        self.places[first, second] = self.places[second, first] = np.arange(self.size)
        centred = values - values[0]  # Exact for a constant column, as the mean is not.
        centred -= sampling.total(centred.T) / self.n
        scatter = DenseDesign(centred).gram(sampling.frequency)
        _check_rank(scatter, names)
        self.row_parameters = len(names)  # An edge is a slope in one variable's regression on the others.
        self.variances = diagonal(scatter) / self.n
        spread = np.sqrt(self.variances)
        self.coordinates = Coordinates(1 / (spread[first] * spread[second]))
        self.root = np.linalg.cholesky(scatter / self.n)
        self.whitened = centred @ np.linalg.inv(self.root).T
        self.precision = self.n * inverse(scatter)
        self.curvature = self._sum_of_squares(scatter)
        self.slope = -self.n * np.where(first == second, self.variances[first], 0.0)

    def _sum_of_squares(self, scatter: Array) -> Array:
        """The Hessian: each row of K enters through its own quadratic form in the scatter matrix."""
        curvature = np.zeros((self.size, self.size))
        for places, variance in zip(self.places, self.variances, strict=True):
            curvature[np.ix_(places, places)] += variance * scatter
        return curvature

    def starts(self) -> Iterator[Array]:
        yield self.precision[self.first, self.second]

    def scores(self, theta: Array, rows: slice = slice(None)) -> Array:
        centred = self.root @ self.whitened[rows].T
        pulls = self.variances[:, None] * (theta[self.places] @ centred)
        products = pulls[self.first] * centred[self.second] + pulls[self.second] * centred[self.first]
        return (self.halves[:, None] * products + (self.slope / self.n)[:, None]).T

    def _parts(self) -> list[slice]:
        return slices(len(self.whitened), max(4 * BLOCK_CELLS // self.size, 1))

    def _sum(self, function: Callable[[Sampling, Array], Array], values: Callable[[slice], Array]) -> Array:
        """Add up what a function gives for the values of a few rows at a time."""
        with closing(
            parallel_map(lambda rows: function(self.sampling.take(rows), values(rows)), self._parts())
        ) as each:
            return reduce(np.add, each)

    def meat(self, theta: Array) -> Array:
        return self._sum(Sampling.row_squares, partial(self.scores, theta))

    def cluster_scores(self, theta: Array) -> Array:
        return self._sum(Sampling.by_cluster, partial(self.scores, theta))

    def _products(self, rows: slice) -> Array:
        """The whitened rows' products, and a column of ones."""
        columns = np.ascontiguousarray(self.whitened[rows].T)
        products = np.ones((self.size + 1, columns.shape[1]))
        np.multiply(columns[self.first], columns[self.second], out=products[:-1])
        return products.T

    @cached_property
    def _fourth_moments(self) -> Array:
        """Their matrix M or, if the rows or clusters are fewer than its columns, a thin R with R R' = M."""
        sampling = self.sampling
        if self.n_clusters:
            sums = self._sum(Sampling.by_cluster, self._products)
            return sums.T if len(sums) < self.size else sums.T @ sums
        if sampling.n_rows >= self.size:
            return self._sum(Sampling.row_squares, self._products)
        return self._products(slice(None)).T * (1.0 if sampling.frequency is None else np.sqrt(sampling.frequency))

    def meat_along(self, theta: Array, directions: Array) -> Array:
        """Along U, a row's score is z' K D U z - trace(D U), with D the variances: no pass over the rows is needed."""
        moments = self._fourth_moments

        def of_members(part: slice) -> Array:
            pulls = self.variances[:, None] * (theta[part, None].take(self.places, axis=-1) @ self.root)
            forms = pulls.mT @ (directions[part].take(self.places, axis=-1) @ self.root)
            weights = np.empty((*forms.shape[:2], self.size + 1))
            weights[..., :-1] = (forms + forms.mT)[..., self.first, self.second] * self.halves
            weights[..., -1] = directions[part] @ self.slope / self.n
            mapped = (weights.reshape(-1, self.size + 1) @ moments).reshape(*weights.shape[:2], -1)
            return mapped @ (weights if mapped.shape == weights.shape else mapped).mT

        parts = slices(
            len(theta), max(BLOCK_CELLS // (4 * self.size * directions.shape[1]), 64 // directions.shape[1], 1)
        )
        return np.concatenate(list(parallel_map(of_members, parts)))


def _check_rank(scatter: Array, names: list[str]) -> None:
    if not np.isfinite(scatter).all() or (np.abs(np.log10(unit_scale(diagonal(scatter)))) > 60).any():
        raise InputError("A column's values are too large or too small (beyond 1e60 either way). Change its unit.")
    dependent = sorted(null_space(scatter)[0])
    if dependent:
        raise InputError(
            f"There is no precision matrix, as these columns are constant or combinations of the others: "
            f"{listed(names[place] for place in dependent)}."
        )
