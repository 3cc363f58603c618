"""Power from the three statistics on exemplary data, and from Lemma A.2. All figures are for one observation."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.errors import InputError
from wilks.inference.axes import leverage_axes
from wilks.inference.comparison import wald_form
from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import Hypothesis
from wilks.models.base import Units
from wilks.models.population import Population
from wilks.models.quadratic import Paraboloid
from wilks.models.weights import ones_if_none
from wilks.numerics.caching import cached_property
from wilks.numerics.conditioning import Coordinates
from wilks.numerics.linalg import safe_inverse_root
from wilks.numerics.types import Array
from wilks.solver.newton import Status
from wilks.solver.nulls import minimise_near
from wilks.solver.optimum import Optimum
from wilks.solver.subspace import Subspace

_LEAST_WALD_SPREAD, _LEAST_SPREAD = 0.15, 1e-3
_LOCAL = 1e-9  # Below this noncentrality the lemma is exact to more digits than a null fit would keep.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_CERTAIN = 1e6  # A noncentrality at which the power is 1 at any level.


class _Information(Paraboloid):
    """One observation's expected loss, to second order."""

    def __init__(self, coordinates: Coordinates, theta: Array, information: Array) -> None:
        self.minimiser, self.minimum, self.hessian = theta, 0.0, information
        self.n, self.size, self.coordinates = 1, len(theta), coordinates

    def loss_unit(self, loss: Array) -> float:
        return 1.0


def informed(coordinates: Coordinates, theta: Array, information: Array) -> Estimate:
    """The truth as an estimate from one observation, so that hypotheses about it are read as they are for a fit."""
    model = _Information(coordinates, theta, information)
    root = safe_inverse_root(information)
    return Estimate(model, Optimum(model, theta, np.zeros(len(theta)), information, Status.CONVERGED, 0.0, root))


def truth_of(population: Population) -> Estimate:
    model = population.exemplary
    information = model.information(population.theta[None])[0] / (model.n * population.dispersion)
    return informed(model.coordinates, population.theta, information)


class Law(NamedTuple):
    """On n observations a statistic has a mean near n `noncentrality`, and `spread` times the chi-square's variance."""

    df: int
    noncentrality: float
    spread: float = 1.0
    keeps_mean: bool = False  # Whether the scaled chi-square makes up for what `spread` does to its other df - 1 terms.
    n_fitted: float = -math.inf  # If finite, the test is an F test with n - n_fitted residual degrees of freedom.
    shares: Array | None = None  # The distinct shares that rows have of the population,
    scatter: Array | None = None  # and what rows with each add to the noncentrality's relative variance in one draw.
    fewness: float = 0.0  # See `doubt`. It is infinite where there is no formula, and the law is the lemma's.

    def doubt(self, n: Array) -> Array:
        """About one over the number of events, or of rows, that the test rests on. The law needs it to be small."""
        return self.fewness / n + self._scattered(n)

    def _scattered(self, n: Array) -> Array:
        """The noncentrality's relative variance among studies."""
        if self.shares is None or self.scatter is None:
            return np.zeros(len(n))
        return (1 - n[:, None] * self.shares).clip(0) @ self.scatter / n

    def power(self, n: Array, alpha: float) -> Array:
        """A row too rare for a place of its own is in a study by chance. That makes the noncentrality log-normal."""
        if self.shares is None or n.min() * self.shares[0] >= 1:
            return self._power(n, n * self.noncentrality, alpha)
        variance = np.log1p(self._scattered(n))[:, None]
        factors = np.exp(np.sqrt(variance) * _NODES - variance / 2)
        return self._power(n[:, None], n[:, None] * self.noncentrality * factors, alpha) @ _WEIGHTS / _WEIGHTS.sum()

    def _power(self, n: Array, noncentrality: Array, alpha: float) -> Array:
        shift = noncentrality + self.keeps_mean * (self.df - 1) * (1 - self.spread)
        shift = np.clip(shift / self.spread, 0, _CERTAIN)
        if math.isinf(self.n_fitted):
            return 1 - special.chndtr(special.chdtri(self.df, alpha) / self.spread, self.df, shift)
        residual = n - self.n_fitted
        share = special.betaincinv(residual / 2, self.df / 2, alpha)  # Exact where 1 - alpha would round.
        critical = np.where(residual < 1e7, residual * (1 - share) / share, special.chdtri(self.df, alpha)) / self.df
        return 1 - np.nan_to_num(special.ncfdtr(self.df, np.minimum(residual, 1e7), shift, critical / self.spread))


@dataclass(frozen=True)
class Effect:
    """How far the truth is from a hypothesis, as each test sees it."""

    truth: Estimate
    hypothesis: Hypothesis
    population: Population | None
    _laws: dict[str, Law] = field(default_factory=dict)

    @cached_property
    def schur(self) -> float:
        """Lemma A.2's noncentrality: the squared distance to the null, with the nuisance parameters profiled out."""
        small, big = self._distance(self.hypothesis.small), self._distance(self.hypothesis.big)
        return 0.0 if small - big <= 1e-12 * small else small - big

    def _distance(self, space: Subspace | None) -> float:
        """Zero if the truth lies in the subspace but for rounding, as 0.1 + 0.2 = 0.3 does."""
        if space is None:
            return 0.0
        (rows, values), theta = space.equations(), self.truth.optimum.theta
        if (np.abs(rows @ theta - values) <= 1e-13 * (np.abs(rows) @ np.abs(theta))).all():
            return 0.0
        return wald_form(self.truth.optimum.theta, self.truth.covariance, space) / self.truth.model.n

    def law(self, test: str | None) -> Law:
        """A test's law; with None, the lemma's."""
        if test is None or self.population is None:
            return Law(self.hypothesis.df, self.schur)
        if test not in self._laws:
            self._laws[test] = self._own_law(test, self.population)
        return self._laws[test]

    def _own_law(self, test: str, population: Population) -> Law:
        df, model = self.hypothesis.df, population.exemplary
        n_fitted = model.size if model.estimates_dispersion else -math.inf
        if model.is_quadratic or self._is_local(population):
            return Law(df, self.schur, n_fitted=n_fitted)
        if test == "rao" and not self.fits[0].is_regular:  # The null model puts some means at the end of their range.
            return Law(df, self.schur, n_fitted=n_fitted, fewness=math.inf)
        by_row, variance = getattr(self, f"_{test}")(population)
        shares = _copies(population) / model.n
        statistic, scale = float(shares @ by_row) * model.n, model.n * population.dispersion
        if statistic < scale * (1e-6 * self.schur or _LOCAL):  # Rounding, where a type II test has no effect to find.
            return Law(df, self.schur, n_fitted=n_fitted)
        spread = variance / (4 * statistic * population.dispersion)
        if not 0 < spread < math.inf:
            return Law(df, self.schur, n_fitted=n_fitted, fewness=math.inf)
        # Near its peak in the effect Wald's slope vanishes, but its variance does not.
        spread = max(spread, _LEAST_WALD_SPREAD if test == "wald" else _LEAST_SPREAD)
        distinct, places = np.unique(shares, return_inverse=True)
        scatter = np.bincount(places, shares * (by_row * model.n / statistic - 1) ** 2)
        return Law(df, statistic / scale, spread, test != "wald", n_fitted, distinct, scatter, self._fewness)

    @cached_property
    def _fewness(self) -> float:
        """Each row's tested leverage times its whole leverage, weighted by its skew and the link's curvature."""
        assert self.population is not None
        model, dispersion, truth = self.population.exemplary, self.population.dispersion, self.truth.optimum
        df, axes = self.hypothesis.df, leverage_axes(truth.hessian, self.hypothesis, truth.root).joined
        total = model.reduce_units(truth.theta, partial(_fewness, df, dispersion), axes / math.sqrt(dispersion))
        # With many degrees of freedom the errors add up, while the statistic's spread grows only as their root.
        return total / (model.n * min(df, math.sqrt(3 * df)))

    def _is_local(self, population: Population) -> bool:
        """Whether the null is very near the truth, and not merely so for want of information."""
        if self.schur > _LOCAL or self._distance(self.hypothesis.big):
            return False
        theta = population.theta
        near = self.hypothesis.small.project(theta[None], self.truth.optimum.hessian[None])[0]
        at_truth, at_null = (population.information_forms(point, theta - near) for point in (theta, near))
        return not self.schur or np.allclose(at_truth, at_null, rtol=1e-2, atol=0)

    @cached_property
    def fits(self) -> tuple[Optimum, Optimum]:
        """The null model and the one that it is compared with, fitted to the exemplary data."""
        assert self.population is not None
        model, truth = self.population.exemplary, self.truth.optimum
        hessian = truth.hessian * model.n * self.population.dispersion
        full = Optimum(model, truth.theta, truth.gradient, hessian, Status.CONVERGED)
        null, big = (
            next(minimise_near(model, full, [space])) if space is not None and self._distance(space) else full
            for space in (self.hypothesis.small, self.hypothesis.big)
        )
        if not (null.converged and big.converged):
            raise InputError(f"No model under {self.hypothesis.label} gives every row a valid mean.")
        return null, big

    # Each gives what a copy of each row adds to its statistic on the exemplary data, unscaled, and the variance of
    # the statistic's linear part in the responses.

    def _lr(self, population: Population) -> tuple[Array, float]:
        means, variances = population.loss_changes(*(fit.centre for fit in self.fits))
        return 2 * means, 4 * float(variances @ _copies(population))

    def _rao(self, population: Population) -> tuple[Array, float]:
        model, null = population.exemplary, self.fits[0]
        information = model.information(null.theta[None]) if model.has_expected_information else null.hessian[None]
        step = (self.hypothesis.big or Subspace.whole(model.size)).step(null.gradient[None], information)[0][0]
        # The responses move the statistic through the score, and through the null fit.
        slope = -2 * null.hessian @ step - model.reduce_units(null.theta, partial(_information_slope, step))
        direction = self.hypothesis.small.step(slope[None], null.hessian[None])[0][0] - 2 * step
        spacing = 1e-4 * math.sqrt(model.n * population.dispersion / (direction @ information[0] @ direction + 1e-300))
        spacing = min(spacing, 1e-2)
        means, variances = population.loss_changes(null.theta + spacing * direction, null.theta - spacing * direction)
        by_row = means / (2 * spacing) - population.information_forms(null.theta, step)
        return by_row, float(variances @ _copies(population)) / (2 * spacing) ** 2

    def _wald(self, population: Population) -> tuple[Array, float]:
        model, theta, scale = population.exemplary, population.theta, population.exemplary.n * population.dispersion
        information, slope = self.truth.optimum.hessian * scale, np.zeros(len(theta))
        by_row = np.zeros(len(population.table.y))
        for sign, space in ((1, self.hypothesis.small), (-1, self.hypothesis.big)):
            if space is not None:
                gap = theta - space.project(theta[None], information[None])[0]
                slope += sign * (2 * information @ gap + model.reduce_units(theta, partial(_information_slope, gap)))
                by_row += sign * population.information_forms(theta, gap)
        return by_row, float(slope @ self.truth.bread @ slope) / model.n


def _copies(population: Population) -> Array:
    return ones_if_none(population.table.frequency, population.table)


def _information_slope(direction: Array, units: Units) -> Array:
    """The gradient of direction' information direction."""
    z = units.z.reshape(-1, len(direction))
    return ((2 * units.bend - units.skew) * units.copies[:, None]).ravel() * (z @ direction) ** 2 @ z


def _fewness(df: int, dispersion: float, units: Units) -> float:
    tested, whole = np.vecdot(units.z[..., :df], units.z[..., :df]), np.vecdot(units.z, units.z)
    oddness = 2 + dispersion * np.maximum(units.skew**2, units.bend**2)
    return float(units.copies @ (tested * whole * oddness).sum(axis=1))
