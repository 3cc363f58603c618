"""Rao's statistic for a block of new columns, adjusted for the null fit's terms.

Sums over the rows are written with `dot`: `@` holds the GIL unless it gives over 500 numbers, and stalls other threads.
"""

from typing import Any, NamedTuple

import numpy as np

from wilks.inference.estimate import Estimate
from wilks.models.row_terms import RowTerms
from wilks.numerics.caching import cached_property
from wilks.numerics.design import Design, indicator
from wilks.numerics.linalg import symmetric_root
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace

_NARROW = 32  # Up to this width, a weighted copy of the design saves a pass over the columns.
_REFINED = 1e-4  # A residual with less than this share of the squares is projected again, to win back its digits.


class Projection:
    """Weighted least squares on the null fit's design."""

    def __init__(self, x: Design, weights: Array) -> None:
        self.x, self.weights = x, weights
        self.inverse = Subspace.whole(x.shape[1]).inverse(x.gram(weights))
        self._dense = x.toarray().T if x.shape[1] <= _NARROW else None
        self._weighted = None if self._dense is None else (self._dense * weights).T

    @cached_property
    def root(self) -> Array:
        """Its columns combine the design's into orthonormal ones."""
        return symmetric_root(self.inverse)

    def moments(self, columns: Array) -> Array:
        """Each column's weighted products with the design's."""
        return self.x.rmatvec(columns * self.weights) if self._weighted is None else columns.dot(self._weighted)

    def _remove_fit(self, columns: Array, spare: Array | None = None) -> Array:
        """Leave the residuals in place of the columns, and give the sums of squares that were explained."""
        moments = self.moments(columns)
        coefficients = moments @ self.inverse
        columns -= self.x.matvec(coefficients) if self._dense is None else np.matmul(coefficients, self._dense, spare)
        return np.vecdot(moments, coefficients)

    def residuals(self, columns: Array, squares: Array) -> "Residuals":
        """The result takes the place of both arrays."""
        explained = self._remove_fit(columns, squares)
        total = np.square(columns, out=squares).dot(self.weights)
        close = np.flatnonzero(total < _REFINED * explained)
        if len(close):
            refined = columns[close]
            for _ in range(2):
                self._remove_fit(refined)
            columns[close], squares[close] = refined, refined**2
            total[close] = squares[close].dot(self.weights)
        return Residuals(columns, squares, total, total / (total + explained))


class Residuals(NamedTuple):
    """What is new in each column."""

    values: Array
    squares: Array
    total: Array  # The weighted sum of the squares.
    share: Array  # Its share of the column's own.


class Scores(NamedTuple):
    """With the dispersion taken as 1."""

    score: Array  # (columns, m)
    step: Array  # (columns, m): one Newton step from zero.
    plain: Array  # The statistic that trusts the model's variance.
    shift: Array | None  # (columns, m, parameters): the regression of each score on the null fit's, if it is not zero.


class ScoreTest:
    """The conventions are those of `Comparison`, for the model with the column added."""

    def __init__(self, estimate: Estimate, terms: RowTerms) -> None:
        self.terms = terms
        self.information = terms.observed if estimate.observed else terms.expected
        self.coupling = terms.coupling if estimate.observed else None
        self.projection = Projection(terms.x, np.trace(terms.expected))
        # With one predictor, residuals under the information's own weights are already the efficient directions.
        self.is_efficient = len(terms.scores) == 1 and self.information is terms.expected
        self.bread = None if self.is_efficient else estimate.bread
        self.n_clusters = estimate.model.n_clusters

    def __call__(self, residuals: Residuals) -> Scores:
        score, shift = residuals.values.dot(self.terms.scores.T), None
        if self.bread is None:
            variance = residuals.total[:, None, None]
        else:
            cross = self._cross(residuals.values)
            shift = cross @ self.bread
            variance = np.tensordot(residuals.squares, self.information, (1, 2)) - shift @ cross.mT
        step = _solve(variance, score)
        return Scores(score, step, np.vecdot(score, step), shift)

    def _cross(self, values: Array) -> Array:
        """The information between the new coefficients and the null fit's parameters."""
        assert self.bread is not None
        m, width = len(self.information), self.terms.x.shape[1]
        cross = np.zeros((len(values), m, len(self.bread)))
        for a, b in zip(*np.triu_indices(m), strict=True):
            moments = self.terms.x.rmatvec(values * self.information[a, b])
            cross[:, a, b * width : (b + 1) * width] = cross[:, b, a * width : (a + 1) * width] = moments
        if self.coupling is not None:
            cross[:, 0, -1] = values @ self.coupling
        return cross

    def changes(self, values: Array, shift: Array | None, direction: Array) -> Array:
        """(columns, m, rows): each predictor's change when the new coefficients move and the others follow."""
        change = direction[..., None] * values[:, None]
        if shift is not None:
            m, width = len(self.information), self.terms.x.shape[1]
            follow = np.vecmat(direction, shift)[:, : m * width].reshape(-1, width)
            change -= self.terms.x.matvec(follow).reshape(change.shape)
        return change

    def robust(self, values: Array, scores: Scores) -> Array:
        """The score against the uncentred variance of the rows' or clusters' efficient scores."""
        lines, score, shift = [], scores.score, scores.shift
        for axis in np.eye(len(self.information)):
            changes = self.changes(values, shift, np.broadcast_to(axis, score.shape))
            shares = np.einsum("kai,ai->ki", changes, self.terms.scores)
            lines.append((self._clusters @ shares.T).T if self.n_clusters else shares / np.sqrt(self.terms.copies))
        shares = np.stack(lines, axis=1)
        return np.vecdot(score, _solve(shares @ shares.mT, score))

    @cached_property
    def _clusters(self) -> Any:
        assert self.terms.cluster is not None
        return indicator(self.terms.cluster, self.n_clusters, np.ones(len(self.terms.cluster)))


def _solve(variance: Array, score: Array) -> Array:
    """variance^-1 score, or NaN where the variance is not positive definite."""
    if variance.shape[-1] == 1:
        return score / np.where(variance[:, 0] > 0, variance[:, 0], np.nan)
    values, axes = np.linalg.eigh(np.nan_to_num(variance))
    return np.matvec(axes, np.vecmat(score, axes) / np.where(values > 1e-13 * values[:, -1:], values, np.nan))
