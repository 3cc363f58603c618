"""The baseline-category logit. The response is a class's code, and the parameters run class by class."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from wilks.models.base import Concordance, Derivatives, Units
from wilks.models.regression import Prediction, RegressionModel
from wilks.models.row_terms import RowTerms
from wilks.models.weights import Tally, ones_if_none, precision, prior, repeat_rows, times
from wilks.numerics.blocks import Block, Rows, SumsByKey
from wilks.numerics.design import BLOCK_CELLS, slices, triangle
from wilks.numerics.types import Array


class Multinomial(RegressionModel):
    """Class 0 is the baseline. Arrays over classes have the shape (..., classes, rows)."""

    is_convex = is_discrete = is_defined_everywhere = can_recede = True
    concordance = Concordance(1, 2)

    def __init__(self, n_classes: int, rows: Rows, totals: Tally, n_clusters: int = 0, rounding: float = 0.0) -> None:
        super().__init__(rows, totals, n_clusters)
        self.pieces = n_classes
        coordinates, self._start = self._prepare(rounding)
        self.coordinates = coordinates.repeated(n_classes - 1)
        self.size = self.coordinates.n_free
        self.can_simulate = (
            rows.whole is not None
            and not (totals.fractional_repeats or totals.fractional_weights)
            and totals.weight <= max(rows.shape[0], 1e6)
        )

    def _indicators(self, y: Array) -> Array:
        return y[..., None, :] == np.arange(self.pieces)[:, None]

    def _predictors(self, theta: Array, block: Block) -> Array:
        eta = np.zeros((*theta.shape[:-1], self.pieces, block.x.shape[0]))
        flat = theta.reshape(-1, block.x.shape[1])
        eta[..., 1:, :] = block.x.matvec(flat).reshape(*theta.shape[:-1], self.pieces - 1, eta.shape[-1])
        return eta

    def _remaining(self, block: Block) -> Array:
        """The classes that keep some probability at the limit."""
        assert self.direction is not None
        margins = self._predictors(self.direction, block)
        return margins > margins.max(axis=0) - 0.5

    def _centred(self, theta: Array, block: Block) -> Array:
        """The predictors, less each row's largest."""
        eta = self._predictors(theta, block)
        if self.direction is not None:
            eta = np.where(self._remaining(block), eta, -np.inf)
        eta -= eta.max(axis=-2, keepdims=True)
        return eta

    def _probabilities(self, theta: Array, block: Block) -> Array:
        odds = np.exp(self._centred(theta, block))
        odds /= odds.sum(axis=-2, keepdims=True)
        return odds

    def _chosen(self, values: Array, y: Array) -> Array:
        """Each row's value for the class that occurred."""
        return np.where(self._indicators(y), values, 0).sum(axis=-2)

    def _pair_gram(self, left: Array, own: Array | None, weights: Array | None, block: Block) -> Array:
        """The sum over rows of weight (diag(own) - left left') kron x x'."""
        n_rows, width = block.x.shape
        first, _, unpack = triangle(self.pieces - 1)
        batch = left.shape[:-2]
        grams = np.zeros((*batch, len(first), width, width))
        parts = slices(n_rows, max(2 * BLOCK_CELLS // (len(first) * math.prod(batch)), 1024))
        for rows in parts:
            part = left[..., rows]
            pairs = np.empty((*batch, len(first), part.shape[-1]))
            for line, start in enumerate(unpack.diagonal().tolist()):
                later = part[..., line:, :]
                np.multiply(later, -part[..., line, None, :], out=pairs[..., start : start + later.shape[-2], :])
                if own is not None:
                    pairs[..., start, :] += own[..., line, rows]
            pairs = times(pairs, None if weights is None else weights[rows])
            design = block.x if len(parts) == 1 else block.x.take(rows)
            grams += design.gram(pairs.reshape(-1, pairs.shape[-1])).reshape(grams.shape)
        return grams[..., unpack, :, :].swapaxes(-3, -2).reshape(*batch, self.size, self.size)

    def _working_response(self, block: Block) -> tuple[Array | None, Array]:
        indicators = self._indicators(block.y).astype(float)
        return prior(block), 2 * (indicators[1:] - indicators[0])

    def starts(self) -> Iterator[Array]:
        yield self._start

    def _loss(self, theta: Array, block: Block) -> Array:
        return times(self._row_losses(theta, block), prior(block)).sum(axis=-1)

    def _row_losses(self, theta: Array, block: Block) -> Array:
        eta = self._centred(theta, block)
        return np.log(np.exp(eta).sum(axis=-2)) - self._chosen(eta, block.y)

    def _derivatives(self, theta: Array, hessian: bool, block: Block) -> Derivatives:
        probabilities, weights = self._probabilities(theta, block)[:, 1:], prior(block)
        first = times(probabilities - self._indicators(block.y)[..., 1:, :], weights)
        gram: Any = self._pair_gram(probabilities, probabilities, weights, block) if hessian else None
        return Derivatives(block.x.rmatvec(first.reshape(-1, first.shape[-1])).reshape(theta.shape), gram)

    def reach(self, theta: Array, step: Array) -> Array:
        return self._sum(self._reach, theta, step, merge=np.maximum)

    def _reach(self, theta: Array, step: Array, block: Block) -> Array:
        """No class's log-probability can rise by more than its change less the mean change."""
        change = self._predictors(step, block)
        if self.direction is None and np.abs(change).max(initial=0) < 0.1:
            return np.ptp(change, axis=-2).max(axis=-1, initial=0)
        change -= (self._probabilities(theta, block) * change).sum(axis=-2, keepdims=True)
        return change.max(axis=(-2, -1), initial=0)

    def _concordance_bound(self, metric: Array, block: Block) -> float:
        """The greatest distance between two classes' statistics in any row."""
        width = block.x.shape[1]
        parts = np.pad(metric, (width, 0)).reshape(self.pieces, width, self.pieces, width).swapaxes(1, 2)
        gaps = (parts[a, a] + parts[b, b] - 2 * parts[a, b] for a in range(self.pieces) for b in range(a))
        return float(max(block.x.quadratic(gap).max(initial=0) for gap in gaps)) ** 0.5

    def _drift(self, theta: Array, step: Array, block: Block) -> Array:
        change = self._predictors(step, block)
        if self.direction is not None:
            change = np.where(self._remaining(block), change, self._chosen(change, block.y)[..., None, :])
        return np.ptp(change, axis=-2).max(axis=-1, initial=0)

    def _faded(self, theta: Array, faded: float, block: Block) -> Array:
        return (times(self._probabilities(theta, block), prior(block)) < faded) & ~self._indicators(block.y)

    def firm_gram(self, theta: Array, faded: float) -> Array:
        return self._sum(self._firm_gram, theta, faded)

    def _firm_gram(self, theta: Array, faded: float, block: Block) -> Array:
        firm = ~self._faded(theta, faded, block) if self.direction is None else self._remaining(block)
        even = (firm / firm.sum(axis=0))[1:]
        return self._pair_gram(even, even, None, block)

    def _margins(self, theta: Array, faded: float, directions: Array, block: Block) -> list[Array]:
        cells = self._faded(theta, faded, block)
        rows = np.flatnonzero(cells.any(axis=0))
        if not len(rows):
            return [np.empty((0, directions.shape[1]))]
        part = block.take(rows)
        change = self._predictors(directions.T, part)
        return [(self._chosen(change, part.y)[:, None] - change)[:, cells[:, rows]].T]

    def _gaps(self, theta: Array, block: Block) -> Array:
        return self._indicators(block.y) - self._probabilities(theta, block)

    def _meat(self, theta: Array, block: Block) -> Array:
        return -self._pair_gram(times(self._gaps(theta, block)[1:], precision(block)), None, block.frequency, block)

    def _cluster_scores(self, theta: Array, block: Block) -> SumsByKey:
        return self._cluster_sums(times(self._gaps(theta, block)[1:], prior(block)), block)

    def _units(self, theta: Array, axes: Array | None, block: Block) -> Units:
        probabilities, weight = self._probabilities(theta, block).T, ones_if_none(precision(block), block)[:, None]
        root = np.sqrt(probabilities * weight)
        if axes is None:
            contrasts = (np.eye(self.pieces) - probabilities[:, None, :])[..., 1:] * root[..., None]
            z = (contrasts[..., None] * block.x.toarray()[:, None, None, :]).reshape(len(root), self.pieces, self.size)
        else:
            changes = self._predictors(axes.T, block)
            z = ((changes - (changes * probabilities.T).sum(axis=1, keepdims=True)) * root.T).T
        skew = np.where(root > 1e-50, 1 / root, 0)
        residual = (self._indicators(block.y).T - probabilities) * weight * skew
        return Units(z, residual, skew, skew * skew, skew, ones_if_none(block.frequency, block), block.cluster)

    def row_terms(self, theta: Array) -> RowTerms:
        block = self._in_memory()
        chances, weights = self._probabilities(theta, block)[1:], prior(block)
        information = times((np.eye(len(chances))[..., None] - chances) * chances[:, None], weights)
        scores = times(self._gaps(theta, block)[1:], weights)
        return RowTerms(block.x, scores, information, information, ones_if_none(block.frequency, block), block.cluster)

    def built_on(self, rows: Rows) -> "Multinomial":
        return Multinomial(self.pieces, rows, self.totals)

    def _simulated_rows(self) -> Block:
        block = self._in_memory()
        return repeat_rows(block._replace(weight=None, frequency=prior(block)))

    def _draw(self, theta: Array, dispersion: float, rng: np.random.Generator, size: int, block: Block) -> Array:
        thresholds = self._probabilities(theta, block).cumsum(axis=0)[:-1]
        return (rng.random((size, 1, block.x.shape[0])) >= thresholds).sum(axis=1, dtype=float)

    def _residuals(self, theta: Array, kind: str, block: Block) -> list[Array]:
        if kind == "deviance":
            return [np.sqrt(times(2 * self._row_losses(theta, block), precision(block)))]
        gaps = self._gaps(theta, block)
        if kind == "pearson":
            scale = np.sqrt(times(1 / self._probabilities(theta, block), precision(block)))
            gaps = np.where(gaps == 0, 0, gaps * scale)
        return [gaps.T]

    def _predict(self, theta: Array, block: Block, covariance: Array | None, multiple: float) -> Prediction:
        mean = self._probabilities(theta, block).T
        if covariance is None:
            return Prediction(mean)
        n_rows, width = block.x.shape
        by_class = covariance.reshape(self.pieces - 1, width, self.pieces - 1, width).swapaxes(1, 2)
        spread = np.array([[block.x.quadratic(part) for part in line] for line in by_class]).reshape(-1, n_rows)
        # The gradient of each class's logit in the predictors.
        slopes = ((np.eye(self.pieces) - mean[:, None, :]) / (1 - mean[..., None]))[..., 1:]
        variances = np.vecdot(slopes @ spread.T.reshape(n_rows, self.pieces - 1, -1), slopes)
        logit, reach = special.logit(mean), multiple * np.sqrt(variances.clip(0))
        return Prediction(mean, special.expit(logit - reach), special.expit(logit + reach))
