"""The generalised linear model: a family, a link and one linear predictor."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from wilks.models.base import Cumulants, Derivatives, Units
from wilks.models.families import Family
from wilks.models.regression import Prediction, RegressionModel
from wilks.models.row_terms import RowTerms, conjugate, loss_change
from wilks.models.weights import Tally, ones_if_none, precision, prior, times
from wilks.numerics.blocks import Block, Rows, SumsByKey
from wilks.numerics.linalg import descent_step
from wilks.numerics.programmes import interior_point
from wilks.numerics.types import Array

_MOST_SIMULATED_REPEATS = 1_000_000


def _standardised_cumulants(family: Family, mean: Array, weight: Array, rate: Array, tilt: Array) -> Cumulants:
    """Those of (y - mean) / sd, where `rate` is 1 / (weight sd), or 0 for a row that is left out."""
    value, slope, curvature = family.cumulants(mean, tilt * rate)
    return Cumulants(value * weight, slope * (weight * rate), curvature * (weight * rate * rate))


def _pearson_squares(family: Family, y: Array, mean: Array) -> Array:
    mean = np.minimum(mean, 1e102)  # Beyond every response, and short of inf / inf.
    squares = (y - mean) ** 2
    return np.where(squares == 0, 0, squares / family.variance(mean))


class Glm(RegressionModel):
    """Half the weighted deviance of a family."""

    barrier = 0.0

    def __init__(self, family: Family, rows: Rows, totals: Tally, n_clusters: int = 0, rounding: float = 0.0) -> None:
        super().__init__(rows, totals, n_clusters)
        self.family = family
        self.average = totals.total / totals.weight
        self.concordance, self.is_discrete = family.concordance, family.is_discrete
        self.is_convex = family.is_canonical or self.concordance is not None
        self.is_quadratic = self.concordance == (0, 2)
        self.has_several_minima = family.has_concave_rows
        self.has_expected_information = not family.is_canonical
        self.estimates_dispersion = family.estimates_dispersion
        self.has_cumulants = family.has_law
        # An end of the support that a finite predictor reaches can hold the maximum.
        self._edges = [end for end in family.support if math.isfinite(end) and end not in family.link.tails]
        self.is_defined_everywhere = not self._edges and not math.isnan(family.link.tails[0])
        self.has_boundary = family.includes_edges and bool(self._edges)
        self.can_recede = family.includes_edges and family.support[0] == 0 and 0 in family.link.tails
        self.coordinates, self._start = self._prepare(rounding)
        self.size = self.coordinates.n_free
        self.can_simulate = rows.whole is not None and self._has_whole_numbers()
        self.can_vary_more = family.support[1] != 1 or totals.has_proportions

    def _has_whole_numbers(self) -> bool:
        family, totals = self.family, self.totals
        if family.draws_means and not family.has_law:
            return True
        if totals.fractional_repeats or (family.is_discrete and totals.fractional_counts):
            return False
        if family.draws_means:
            return not (family.support[1] == 1 and totals.fractional_weights)
        return self.n <= max(self.rows.shape[0], _MOST_SIMULATED_REPEATS)

    def _family(self, theta: Array) -> Family:
        """The family at these parameters."""
        return self.family

    def _eta(self, theta: Array, block: Block) -> Array:
        eta = block.x.matvec(theta[..., : block.x.shape[1]])
        if block.offset is not None:
            eta += block.offset
        return eta

    def _rows_at(self, theta: Array, block: Block) -> tuple[Array, Array, Array | None]:
        """The response, the predictor and the weights, allowing for a barrier and for rows at their limits."""
        y, eta, weights = block.y, self._eta(theta, block), prior(block)
        if self.barrier:
            inside = self.family.first_guess(np.asarray(self.average), self.average, 1.0)
            y = np.where(np.isin(y, self._edges), y + self.barrier * (inside - y), y)
        if self.direction is not None:
            stays = self._limits(block) == 0
            eta, weights = np.where(stays, eta, self._neutral_eta()), times(stays.astype(float), weights)
        return y, eta, weights

    def _neutral_eta(self) -> Array:
        return self.family.link.predictor(self.family.first_guess(np.asarray(self.average), self.average, 1.0))

    def _limits(self, block: Block) -> Array:
        """-1, 0 or 1: whether each row's predictor goes to -inf, stays finite or goes to +inf."""
        if self.direction is None:
            return np.zeros(block.x.shape[0])
        margins = block.x.matvec(self.direction[: block.x.shape[1]])
        return np.sign(margins) * (np.abs(margins) > 0.5)

    def _means(self, theta: Array, block: Block) -> Array:
        mean = self.family.mean(self._eta(theta, block))
        if self.direction is None:
            return mean
        limits, (low, high) = self._limits(block), self.family.link.tails
        return np.where(limits < 0, low, np.where(limits > 0, high, mean))

    # Starting points.

    def _working_response(self, block: Block) -> tuple[Array | None, Array]:
        if self.is_quadratic:
            return prior(block), block.y if block.offset is None else block.y - block.offset
        family, weight = self.family, precision(block)
        eta = family.link.predictor(family.first_guess(block.y, self.average, 1.0 if weight is None else weight))
        first, second = family.derivatives(block.y, eta, second=family.is_canonical)
        weights = second if family.is_canonical else family.fisher(eta)
        response = eta - first / weights
        return times(weights, prior(block)), response if block.offset is None else response - block.offset

    def starts(self) -> Iterator[Array]:
        yield self._start
        gram, moments = self._sum(self._constant_predictor)
        yield descent_step(-moments[None], gram[None])[0][0]
        yield np.zeros_like(self._start)
        block = self.rows.whole
        if block is not None:
            ends = np.sort(self.family.link.predictor(np.array(self.family.support).clip(0, None)))
            yield from interior_point(block.x, block.offset, *ends, unit=abs(float(self._neutral_eta())) or 1.0)

    def _constant_predictor(self, block: Block) -> tuple[Array, Array]:
        level = np.full(block.x.shape[0], self._neutral_eta())
        return block.x.gram(None), block.x.rmatvec(level if block.offset is None else level - block.offset)

    # The loss and its derivatives.

    def _loss(self, theta: Array, block: Block) -> Array:
        y, eta, weights = self._rows_at(theta, block)
        return times(self._family(theta).loss(y, eta), weights).sum(axis=-1)

    def _derivatives(self, theta: Array, hessian: bool, block: Block) -> Derivatives:
        y, eta, weights = self._rows_at(theta, block)
        first, second = self._family(theta).derivatives(y, eta, second=hessian)
        gram: Any = block.x.gram(times(second, weights)) if hessian else None
        return Derivatives(block.x.rmatvec(times(first, weights)), gram)

    def information(self, theta: Array) -> Array:
        return self._sum(self._information, theta)

    def _information(self, theta: Array, block: Block) -> Array:
        _, eta, weights = self._rows_at(theta, block)
        return block.x.gram(times(self._family(theta).fisher(eta), weights))

    def reach(self, theta: Array, step: Array) -> Array | None:
        if self.concordance is None or self.concordance.order != 2 or self.is_quadratic:
            return None
        reach: Array = self._sum(self._reach, theta, step, merge=np.maximum)
        return self.concordance.bound * reach

    def _reach(self, theta: Array, step: Array, block: Block) -> Array:
        change = block.x.matvec(step)
        reach = np.abs(change).max(axis=-1, initial=0)
        far = (reach > 1.0).nonzero()[0]
        if len(far):
            growth = self.family.growth(self._eta(theta[far], block))
            if growth is not None:
                reach[far] = (growth * change[far]).max(axis=-1, initial=0)
        return reach

    def _concordance_bound(self, metric: Array, block: Block) -> float:
        assert self.concordance is not None
        bound, order = self.concordance
        powers = block.x.quadratic(metric) ** (3 - order) * ones_if_none(precision(block), block) ** (2 - order)
        return bound * math.sqrt(powers.max(initial=0))

    def softened(self, amount: float) -> Self:
        return self._with(barrier=amount)

    # Existence.

    def _fading_signs(self, y: Array) -> Array:
        """Which way each row's predictor can go for ever while its loss falls, or 0."""
        low, high = self.family.link.tails
        down = y <= 0 if low == 0 else False
        up = y >= 1 if high == 1 else y <= 0 if high == 0 else False
        return np.zeros_like(y) + up - down

    def _drift(self, theta: Array, step: Array, block: Block) -> Array:
        """If the step changes no score by its own size, the new scores keep their signs and sum to zero.

        By Stiemke's lemma no direction then separates. For a self-concordant loss the change is at most |x'step|.
        """
        change = np.abs(block.x.matvec(step[..., : block.x.shape[1]]))
        if self.family.concordance is not None and self.direction is None:
            return change.max(axis=-1, initial=0)
        y, eta, _ = self._rows_at(theta, block)
        first, second = self._family(theta).derivatives(y, eta)
        counted = (self._fading_signs(y) != 0) & (self._limits(block) == 0) & (first != 0)
        return np.where(counted, change * np.abs(second / first), 0).max(axis=-1, initial=0)

    def _faded_signs(self, theta: Array, faded: float, block: Block) -> Array:
        losses = times(self._family(theta).loss(block.y, self._eta(theta, block)), prior(block))
        return self._fading_signs(block.y) * ~(losses > faded)

    def firm_gram(self, theta: Array, faded: float) -> Array:
        return self._padded(self._sum(self._firm_gram, theta, faded), 1.0)

    def _firm_gram(self, theta: Array, faded: float, block: Block) -> Array:
        firm = self._faded_signs(theta, faded, block) if self.direction is None else self._limits(block)
        return block.x.gram((firm == 0).astype(float))

    def _padded(self, matrix: Array, corner: Any) -> Array:
        """A matrix over the coefficients, extended to any shape parameter."""
        return matrix

    def _margins(self, theta: Array, faded: float, directions: Array, block: Block) -> list[Array]:
        signs = self._faded_signs(theta, faded, block)
        cells = np.flatnonzero(signs)
        return [block.x.take(cells).matvec(directions[: block.x.shape[1]].T).T * signs[cells, None]]

    # Scores.

    def _scores(self, theta: Array, block: Block) -> Array:
        """The score of one copy of each row, in its predictor."""
        y, eta, weights = self._rows_at(theta, block)
        scores = -times(self._family(theta).derivatives(y, eta, second=False)[0], weights)
        return scores if block.frequency is None else scores / block.frequency

    def _meat(self, theta: Array, block: Block) -> Array:
        return block.x.gram(times(self._scores(theta, block) ** 2, block.frequency))

    def _cluster_scores(self, theta: Array, block: Block) -> SumsByKey:
        return self._cluster_sums(times(self._scores(theta, block), block.frequency)[None], block)

    def _units(self, theta: Array, axes: Array | None, block: Block) -> Units:
        family, (y, eta, _) = self._family(theta), self._rows_at(theta, block)
        mean, weight = family.mean(eta), ones_if_none(precision(block), block)
        slope, variance = family.link.slope(eta, mean), family.variance(mean)
        spread = np.sqrt(variance / weight)
        rate, curve = family.variance_slopes(mean)
        scale = 1 / (weight * spread)
        skew = rate * scale
        bend = skew if family.is_canonical else family.link.curvature(eta, mean) * spread / slope
        gain = np.copysign(np.sqrt(family.fisher(eta) * weight), slope)
        if self.direction is not None:
            gain *= self._limits(block) == 0
        width = block.x.shape[1]
        if axes is None:
            z = np.zeros((len(y), 1, self.size))
            np.multiply(block.x.toarray(), gain[:, None], out=z[:, 0, :width])
        else:
            z = (block.x.matvec(axes[:width].T) * gain).T[:, None]
        # Rows that are fitted perfectly add nothing, though their cumulants overflow.
        size = np.abs(gain)
        live = (size > 1e-50 * size.max(initial=0)) & (variance > 0) & (variance < math.inf)
        columns = [(y - mean) / spread, skew, skew * skew + curve / weight, bend, scale]
        if np.count_nonzero(live) < len(live):
            columns, mean = [np.where(live, part, 0) for part in columns], np.where(live, mean, 0.5)
        residual, skew, kurtosis, bend = (part[:, None] for part in columns[:4])
        cumulants = partial(_standardised_cumulants, family, mean, weight, columns[4])
        return Units(z, residual, skew, kurtosis, bend, ones_if_none(block.frequency, block), block.cluster, cumulants)

    def row_terms(self, theta: Array) -> RowTerms:
        family, block = self._family(theta), self._in_memory()
        y, eta, weights = self._rows_at(theta, block)
        weights, mean, (first, second) = ones_if_none(weights, block), family.mean(eta), family.derivatives(y, eta)
        expected = (family.fisher(eta) * weights)[None, None]
        observed = expected if family.is_canonical else (second * weights)[None, None]
        units = self._units(theta, np.zeros((self.size, 1)), block)
        rate = np.ones(1) if family.is_canonical else family.link.slope(eta, mean) / family.variance(mean)
        rate = np.copysign(rate, family.link.slope(eta, mean))
        growth = None if self.concordance is None else family.growth(eta)
        return RowTerms(
            *(block.x, -(first * weights)[None], expected, observed, units.copies, block.cluster),
            units=units._replace(z=np.copysign(np.sqrt(expected[0, 0] / units.copies), rate)),
            span=abs(rate.mean()) if family.is_discrete and np.ptp(rate) < 0.05 * abs(rate.mean()) else 0.0,
            growth=None if growth is None else np.broadcast_to(growth, eta.shape),
            room=((family.support[0] - mean) * weights, (family.support[1] - mean) * weights),
            loss_change=partial(loss_change, family, y, eta, weights),
            conjugate=partial(conjugate, family, mean, weights) if family.is_canonical else None,
        )

    def built_on(self, rows: Rows) -> "Glm":
        return type(self)(self.family, rows, self.totals)

    def _simulated_rows(self) -> Block:
        return self._in_memory() if self.family.draws_means else super()._simulated_rows()

    def _draw(self, theta: Array, dispersion: float, rng: np.random.Generator, size: int, block: Block) -> Array:
        weights = ones_if_none(prior(block), block)
        dispersion = dispersion if self.can_vary_more else 1.0
        return self._family(theta).draw(rng, self._means(theta, block), weights / dispersion, (size, len(weights)))

    # What a fit reports.

    def pearson(self, theta: Array) -> Array:
        return self._sum(self._pearson, theta)

    def _pearson(self, theta: Array, block: Block) -> Array:
        family, (y, eta, weights) = self._family(theta), self._rows_at(theta, block)
        mean = family.mean(eta)
        return times(_pearson_squares(family, y, mean), weights).sum(axis=-1)

    def loglik(self, theta: Array, loss: float) -> float:
        if not self.family.has_law:
            return math.nan
        if not self.estimates_dispersion:
            return float(self._sum(self._log_peaks, np.ones(1))[0] - loss)
        if loss <= 0:
            return math.inf
        # Newton's method on the log of the dispersion, by differences. It starts at the gaussian's maximum.
        centre, spacing = math.log(2 * loss / self.n), 1e-3
        for _ in range(50):
            dispersions = np.exp(centre + spacing * np.arange(-1, 2))
            below, height, above = self._sum(self._log_peaks, dispersions) - loss / dispersions
            move = (above - below) / (2 * max(2 * height - above - below, 1e-300))
            if abs(move) * spacing < 1e-5:
                break
            centre += np.clip(move * spacing, -1, 1)
        return float(height + move * (above - below) / 4)

    def _log_peaks(self, dispersions: Array, block: Block) -> Array:
        # With trials given, a weight repeats the row, as in R.
        weight, repeats = (block.weight, None) if block.trials is None else (block.trials, block.weight)
        precisions = times(1 / dispersions[:, None], weight)
        peaks = np.broadcast_to(self.family.log_peak(block.y, precisions), (len(dispersions), len(block.y)))
        return times(peaks, times(repeats, block.frequency)).sum(axis=-1)

    def _residuals(self, theta: Array, kind: str, block: Block) -> list[Array]:
        family, mean = self._family(theta), self._means(theta, block)
        gaps = block.y - mean
        if kind == "response":
            return [gaps]
        squares = (
            _pearson_squares(family, block.y, mean) if kind == "pearson" else 2 * family.half_deviance(block.y, mean)
        )
        return [np.where(gaps == 0, 0, np.sign(gaps) * np.sqrt(times(squares.clip(0), precision(block))))]

    def _predict(self, theta: Array, block: Block, covariance: Array | None, multiple: float) -> Prediction:
        mean = self._means(theta, block)[:, None]
        if covariance is None:
            return Prediction(mean)
        eta, reach = self._eta(theta, block), multiple * np.sqrt(block.x.quadratic(covariance).clip(0))
        ends = np.stack([eta - reach, eta + reach])
        if math.isnan(self.family.link.tails[0]):
            ends = np.where(eta > 0, ends.clip(0), ends.clip(None, -0.0))  # The interval stops at the link's pole.
        lower, upper = np.sort(self.family.link.mean(ends).clip(*self.family.support), axis=0)
        return Prediction(mean, lower[:, None], upper[:, None])
