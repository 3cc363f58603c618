"""Guaranteed bounds on the likelihood-ratio statistic from the null fit alone, for a self-concordant loss.

With |f'''| <= R f'', let u be each row's change in its predictor over one Newton step, S the step's squared decrement
and m = R max |u|. Any step bounds the statistic from below, and any way to share the score among the rows bounds it
from above (Fenchel duality). The cheapest bounds come first, and dearer ones only where those are loose.
"""

import numpy as np

from wilks.inference.scan.scores import Projection, Residuals
from wilks.models.row_terms import RowTerms
from wilks.numerics.special import log_remainder
from wilks.numerics.types import Array

_TIGHT = 0.01  # As a share of the statistic, or of 1 if that is more.
_MARGIN = 1e-9  # For rounding, and for what the null fit lacks of convergence.


def _gain(reach: Array) -> Array:
    """P(m) = 2 ((1 + m) log(1 + m) - m) / m^2, which is infinite below m = -1."""
    return np.where(reach > -1, 2 - 2 * (1 + reach) * log_remainder(reach)[0], np.inf)


def by_reach(decrement: Array, reach: Array) -> tuple[Array, Array]:
    """S P(m) <= LR <= S P(-m)."""
    return decrement * _gain(reach), np.where(reach < 1, decrement * _gain(-reach), np.inf)


def padded(lower: Array, upper: Array) -> tuple[Array, Array]:
    return np.maximum(lower - _MARGIN * (1 + lower), 0), upper + _MARGIN * (1 + upper)


class Brackets:
    """For a model with one predictor."""

    def __init__(self, terms: RowTerms, bound: float, expected: Projection) -> None:
        self.terms, self.bound = terms, bound
        self.scores, self.weights = terms.scores[0], terms.observed[0, 0]
        self.projection = expected if terms.observed is terms.expected else Projection(terms.x, self.weights)
        self.third = None if terms.growth is None else self.weights * terms.growth

    def __call__(self, columns: Array, residuals: Residuals) -> tuple[Array, Array]:
        if self.terms.observed is not self.terms.expected:
            residuals = self.projection.residuals(residuals.values)
        score = residuals.values @ self.scores
        step = score / residuals.total
        decrement, reach = score * step, self.bound * np.abs(step) * np.sqrt(residuals.squares.max(axis=1))
        lower, upper = by_reach(decrement, reach)
        if self.third is not None:
            lower, upper = _narrowed((lower, upper), self._by_moments(residuals, step, decrement, reach))
        loose = np.flatnonzero(upper - lower > _TIGHT * np.maximum(decrement, 1))
        if len(loose):
            change = residuals.values[loose] * step[loose, None]
            lower[loose], upper[loose] = _narrowed((lower[loose], upper[loose]), self._by_rows(change))
        for line in np.flatnonzero(upper == np.inf) if self.terms.conjugate else ():
            upper[line] = self._by_carriers(columns[line])
        return padded(lower, upper)

    def _by_moments(self, residuals: Residuals, step: Array, decrement: Array, reach: Array) -> tuple[Array, Array]:
        """Both bounds expanded to third order, with their remainders bounded through |f''''| <= R^2 f''."""
        powers = residuals.squares * residuals.values
        centre = decrement - step**3 * (powers @ self.third) / 3
        fourth = self.bound**2 * step**4 * (np.multiply(powers, residuals.values, out=powers) @ self.weights)
        return centre - np.exp(reach) * fourth / 12, centre + fourth / (3 * np.maximum(1 - reach, 0) ** 3)

    def _by_rows(self, change: Array) -> tuple[Array, Array]:
        """The gain of a safe step, and the dual bound at the shares that the Newton step gives."""
        terms = self.terms
        assert terms.loss_change is not None
        growth = self.bound * np.sign(change) if terms.growth is None else terms.growth
        reach = (change * growth).max(axis=1, keepdims=True)
        lower = -2 * terms.loss_change(change * np.where(reach > 1, np.log1p(reach) / reach, 1.0))
        if terms.conjugate is not None:
            return lower, 2 * terms.conjugate(change * self.weights)
        return lower, (change * change * _gain(-self.bound * np.abs(change))) @ self.weights

    def _by_carriers(self, column: Array) -> float:
        """The dual bound that fits exactly the rows where a column lacks its usual value. The others make up for it.

        For a rare variant with no case among its carriers, the Newton step's shares leave the range of the means.
        """
        assert self.terms.conjugate is not None
        x, inverse = self.terms.x, self.projection.inverse
        sample = np.sort(column[:: len(column) // 100 + 1])
        carriers = np.flatnonzero(column != sample[len(sample) // 2])
        if 3 * len(carriers) > len(column):
            return np.inf
        part = x.take(carriers)
        rest = np.eye(len(inverse)) - inverse @ part.gram(self.weights[carriers])
        shares = -self.weights * x.matvec(np.linalg.lstsq(rest, inverse @ part.rmatvec(self.scores[carriers]))[0])
        shares[carriers] = self.scores[carriers]
        # The bound holds only if the shares add up to the score, along the design and along the column.
        gaps = x.rmatvec(shares)
        unmet = gaps @ inverse @ gaps + ((shares - self.scores) @ column) ** 2 / (column**2 @ self.weights)
        return 2 * float(self.terms.conjugate(shares)) if unmet < _MARGIN**2 else np.inf


def _narrowed(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.fmax(first[0], second[0]), np.fmin(first[1], second[1])
