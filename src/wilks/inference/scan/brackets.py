"""Guaranteed bounds on the likelihood-ratio statistic from the null fit alone, for a self-concordant loss.

With |f'''| <= R f'', let u be each row's change in its predictor over one Newton step, S the step's squared decrement
and m = R max |u|. Any step bounds the statistic from below, and any way to share the score among the rows bounds it
from above (Fenchel duality). The cheapest bounds come first, and dearer ones only where those are loose.
"""

import numpy as np

from wilks.inference.scan.scores import Projection, Residuals
from wilks.models.row_terms import RowTerms
from wilks.numerics.design import BLOCK_CELLS, slices
from wilks.numerics.types import Array

_TIGHT = 0.02  # As a share of the statistic, or of 1 if that is more.
_SMALL = 0.3  # A row's reach up to which a polynomial stands in for its logarithms.
_NEAR_END = 0.8  # Of the way from a mean to the end of its range.
_MOST_HELD = 200  # Coefficients. Holding means within their range costs their cube for each column.
_MARGIN = 1e-9  # For rounding, and for what the null fit lacks of convergence.


def _gain(reach: Array) -> Array:
    """P(m) = 2 ((1 + m) log(1 + m) - m) / m^2, which is infinite below m = -1."""
    exact = 2 * ((1 + reach) * np.log1p(reach) - reach) / (reach * reach)
    return np.where(reach > -1, np.where(np.abs(reach) < 1e-4, 1 - reach / 3 + reach * reach / 6, exact), np.inf)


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
        self.can_hold = terms.conjugate is not None and terms.x.shape[1] <= _MOST_HELD
        self.third = None if terms.growth is None else self.weights * terms.growth
        self.small = 0.0 if self.third is None else _SMALL

    def __call__(self, columns: Array, residuals: Residuals, score: Array) -> tuple[Array, Array]:
        """`columns` are as the user gave them. It spoils `residuals`."""
        if self.terms.observed is not self.terms.expected:
            residuals = self.projection.residuals(residuals.values, residuals.squares)
        step = score / residuals.total
        decrement, reach = score * step, self.bound * np.abs(step) * np.sqrt(residuals.squares.max(axis=1))
        lower, upper = by_reach(decrement, reach)
        if self.third is not None:
            cubes = np.multiply(residuals.squares, residuals.values, out=residuals.squares)
            centre = decrement - step * step * step * cubes.dot(self.third) / 3
            fourth = decrement * reach**2
            coarse = np.flatnonzero(fourth > _TIGHT * np.maximum(decrement, 1))
            sums = (cubes[coarse] * residuals.values[coarse]).dot(self.weights)
            fourth[coarse] = self.bound**2 * step[coarse] ** 4 * sums
            below, above = _remainders(reach, fourth)
            lower, upper = np.fmax(lower, centre - below), np.fmin(upper, centre + above)
        loose = np.flatnonzero((upper - lower > _TIGHT * np.maximum(decrement, 1)) & (reach > self.small))
        if len(loose):
            bounds = self._by_rows(residuals.values[loose] * step[loose, None])
            lower[loose], upper[loose] = np.fmax(lower[loose], bounds[0]), np.fmin(upper[loose], bounds[1])
        if self.can_hold and len(unbounded := np.flatnonzero(upper == np.inf)):
            upper[unbounded] = self._within_range(columns[unbounded], residuals.values[unbounded], step[unbounded])
        return padded(lower, upper)

    def _by_rows(self, change: Array) -> tuple[Array, Array]:
        """Twice the gain of a safe step along each line of changes, and the dual bound at the shares that they give."""
        terms, count = self.terms, len(change)
        assert terms.loss_change is not None
        lines, rows, large, (first, second, third, fourth) = split = self._split(change)
        reach = np.ones(count)
        np.maximum.at(reach, lines, self.bound * np.abs(large) if terms.growth is None else terms.growth[rows] * large)
        t = np.where(reach > 1, np.log1p(reach) / reach, 1.0)
        lower = t * (2 * first - t * (second + t * third / 3)) - _remainders(_SMALL, t**4 * fourth)[0]
        return lower - 2 * np.bincount(lines, terms.loss_change(rows, t[lines] * large), count), self._dual(*split)

    def _split(self, change: Array) -> tuple[Array, Array, Array, Array]:
        """The lines, rows and sizes of the large changes, and the sums that expand the others. It spoils `change`."""
        squares = change * change
        cells = np.flatnonzero(squares > (self.small / self.bound) ** 2)
        large = change.take(cells)
        change.put(cells, 0)
        squares.put(cells, 0)
        first, second = change.dot(self.scores), squares.dot(self.weights)
        third = 0 * first if self.third is None else np.multiply(change, squares, out=change).dot(self.third)
        fourth = self.bound**2 * np.square(squares, out=squares).dot(self.weights)
        return *np.divmod(cells, change.shape[1]), large, np.stack([first, second, third, fourth])

    def _dual(self, lines: Array, rows: Array, large: Array, sums: Array) -> Array:
        """The upper bound when each row's share of the score is its weight times its change."""
        shares, (_, second, third, fourth) = large * self.weights[rows], sums
        if self.terms.conjugate is not None:
            parts = 2 * self.terms.conjugate(rows, shares)
        else:
            parts = shares * large * _gain(-self.bound * np.abs(large))
        return second - third / 3 + _remainders(_SMALL, fourth)[1] + np.bincount(lines, parts, len(second))

    def _within_range(self, columns: Array, values: Array, step: Array) -> Array:
        """The dual bound where the Newton step takes some means out of their range, as for a rare variant.

        First the means that are near an end are held there. Failing that, the carriers' are held at their responses.
        """
        assert self.terms.room is not None
        change, (low, high) = values * step[:, None], (end / self.weights for end in self.terms.room)
        near = (change < _NEAR_END * low) | (change > _NEAR_END * high)
        upper = self._holding(values, change, near, low, high)
        if len(left := np.flatnonzero(upper == np.inf)):
            usual = np.median(np.nan_to_num(columns[left, :: columns.shape[1] // 100 + 1]), axis=1, keepdims=True)
            exact = np.nan_to_num(self.scores / self.weights)
            upper[left] = self._holding(
                values[left], values[left] * step[left, None], columns[left] != usual, exact, exact
            )
        return upper

    def _holding(self, values: Array, change: Array, held: Array, low: Array, high: Array) -> Array:
        """Move the held rows' changes to `low` if they fall or else to `high`. The other rows make up for it."""
        x, root = self.terms.x, self.projection.root
        norms = np.sqrt((values * values).dot(self.weights))
        pulls = np.zeros((len(values), root.shape[1] + 1))
        lines, rows = np.divmod(np.flatnonzero(held), held.shape[1])
        targets = np.where(change[lines, rows] < 0, low[rows], high[rows])
        own, moves = values[lines, rows] / norms[lines], targets - change[lines, rows]
        counts = np.bincount(lines, minlength=len(values))
        firsts = counts.cumsum() - counts
        few = np.flatnonzero((counts > 0) & (2 * counts < held.shape[1]))
        places = np.arange(counts[few].max(initial=1))
        for part in slices(len(few), BLOCK_CELLS // (len(places) * pulls.shape[1]) + 1) if len(few) else ():
            chosen = few[part]
            cells = np.minimum(firsts[chosen, None] + places, len(rows) - 1)
            along = x.take(rows[cells.ravel()]).toarray() @ root
            basis = np.column_stack([along, own[cells.ravel()]]).reshape(*cells.shape, -1)
            weighted = basis.mT * (self.weights[rows[cells]] * (places < counts[chosen, None]))[:, None]
            rest = (1 + 1e-13) * np.eye(pulls.shape[1]) - weighted @ basis
            pulls[chosen] = np.linalg.solve(rest, weighted @ moves[cells, None])[..., 0]
        change -= x.matvec(pulls[:, :-1] @ root.T)
        change -= values * (pulls[:, -1] / norms)[:, None]
        change[lines, rows] = targets
        # The bound holds only if the shares still add up to the score, along the design and along the column.
        gaps = self.projection.moments(change) @ root
        own = ((change * values).dot(self.weights) - values.dot(self.scores)) / norms
        return np.where(np.vecdot(gaps, gaps) + own * own < _MARGIN**2, self._dual(*self._split(change)), np.inf)


def _remainders(reach: Array | float, fourth: Array) -> tuple[Array, Array]:
    """How far the two bounds can lie from their third-order expansion. `fourth` is at least R^2 sum f'' u^4.

    Every loss that has a `growth` is exponential or logistic. So its fourth derivative is at most R^2 f'', and its
    conjugate's at most 2 R^2 / f''^3. Taylor's remainders are then at most those of exp(m) and (1 - m) log(1 - m),
    whose series these polynomials bound for m below 1.
    """
    fourth = np.where(np.less(reach, 1), fourth, np.inf)
    return fourth * (1 + reach / 4) / 12, fourth * (1 + reach * (0.6 + reach * (0.4 + 2 * reach))) / 6
