"""A fitted model with its covariance. Whatever costs a pass over the data is computed when first read."""

import math
from dataclasses import dataclass

import numpy as np

from wilks.inference.sandwich import sandwich_meat
from wilks.models.base import Model
from wilks.numerics.caching import cached_property
from wilks.numerics.linalg import diagonal, inverse, relative_eigenvalues, safe_inverse_root, unit_scale
from wilks.numerics.types import Array
from wilks.solver.optimum import Optimum
from wilks.solver.subspace import Subspace


@dataclass(frozen=True)
class Estimate:
    """The full fit, and the conventions that all its tests share. Matrices are over the solver's parameters."""

    model: Model
    optimum: Optimum
    robust: str | None = None
    observed: bool = False

    @property
    def uses_sandwich(self) -> bool:
        return bool(self.robust or self.model.n_clusters or not self.model.is_likelihood)

    @property
    def df_resid(self) -> float:
        return self.model.n - self.model.coordinates.n_free

    @property
    def df_denominator(self) -> float:
        """The second degrees of freedom of the F law; infinite where the law is chi-square."""
        return self.df_resid if self.model.estimates_dispersion else math.inf

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate, or 1 where the model fixes it."""
        if not self.model.estimates_dispersion:
            return 1.0
        if self.df_resid <= 0:
            return math.nan
        optimum = self.optimum
        squares = 2 * optimum.loss if self.model.is_quadratic else optimum.model.pearson(optimum.theta[None])[0]
        if optimum.recession is not None and squares < 1e-16 * self.model.loss(next(self.model.starts())[None])[0]:
            return math.nan  # Separation has left only rows that are fitted exactly, and they show no variance.
        return float(squares / self.df_resid) if squares < math.inf else math.nan

    def information_at(self, optimum: Optimum) -> Array:
        """The expected or the observed information, as the user chose."""
        if self.observed or not self.model.has_expected_information:
            return optimum.hessian
        return optimum.smooth_model.information(optimum.theta[None])[0]

    def bread_at(self, optimum: Optimum, information: Array, space: Subspace | None = None) -> Array:
        """The inverse information within a subspace. A shape that rests on its bound counts as known."""
        if optimum.root is not None and information is optimum.hessian and self.model.bounds is None:
            return inverse(information, optimum.root)
        if space is None and self.model.bounds is None and (root := safe_inverse_root(information)) is not None:
            return inverse(information, root)
        space = space or Subspace.whole(self.model.size)
        if self.model.bounds is not None:
            is_shape = np.arange(self.model.size) >= self.model.coordinates.n_free
            space = space.holding(is_shape & (optimum.theta == self.model.bounds).any(axis=0))
        return space.inverse(information)

    @cached_property
    def information(self) -> Array:
        return self.information_at(self.optimum)

    @cached_property
    def bread(self) -> Array:
        space = Subspace.whole(self.model.size).holding(self.resting) if self.is_resting else None
        return self.bread_at(self.optimum, self.information, space)

    def resting_at(self, optimum: Optimum) -> Array:
        """Whether each parameter is a coefficient on its bound."""
        if self.model.bounds is None:
            return np.zeros(self.model.size, dtype=bool)
        is_coefficient = np.arange(self.model.size) < self.model.coordinates.n_free
        return is_coefficient & (optimum.theta == self.model.bounds).any(axis=0)

    @cached_property
    def resting(self) -> Array:
        """The estimates on their bounds. They have no standard error, and the others' take them as known."""
        return self.resting_at(self.optimum)

    @property
    def is_resting(self) -> bool:
        return self.model.bounds is not None and bool(self.resting.any())

    @cached_property
    def preference(self) -> Array:
        """Each parameter's typical size, for the choice of which to eliminate. Bounded ones are a last resort."""
        sizes = unit_scale(diagonal(self.optimum.hessian)) if self.optimum.is_regular else np.ones(self.model.size)
        if not self.optimum.is_regular and self.model.coordinates.matrix is None:
            sizes[: self.model.coordinates.n_free] = self.model.coordinates.scale
        if self.model.bounds is None:
            return sizes
        return sizes * np.where(np.isfinite(self.model.bounds).any(axis=0), 1e-6, 1.0)

    def meat_at(self, optimum: Optimum, bread: Array, kind: str | None) -> Array:
        """The sandwich's middle, with the small-sample correction of this kind."""
        if self.observed and kind in ("HC2", "HC3"):  # Leverages always come from the expected information.
            bread = Estimate(self.model, optimum).bread
        return sandwich_meat(optimum.smooth_model, optimum.theta, bread, kind)

    @cached_property
    def meat(self) -> Array:
        return self.meat_at(self.optimum, self.bread, self.robust or "HC0")

    @cached_property
    def covariance(self) -> Array:
        """NaN if the fit is on the boundary or did not converge. It means nothing along flat directions."""
        if self.optimum.on_boundary or not self.optimum.converged:
            return np.full_like(self.optimum.hessian, np.nan)
        return self.bread @ self.meat @ self.bread if self.uses_sandwich else self.dispersion * self.bread

    @cached_property
    def rows(self) -> Array:
        """Every coefficient as a function of the parameters."""
        coordinates = self.model.coordinates
        return coordinates.unit_rows(np.arange(len(coordinates.scale)), self.model.size)

    @cached_property
    def coefficients(self) -> Array:
        """NaN where aliased or unidentified, and infinite where the estimate does not exist."""
        coordinates, optimum = self.model.coordinates, self.optimum
        values = coordinates.to_coefficients(optimum.theta).copy()
        if optimum.on_boundary:  # The barrier stops just short of a coefficient that the edge holds at zero.
            sizes = np.abs(values) / coordinates.scale
            values[sizes < 1e-9 * sizes.max()] = 0
        if optimum.flat is not None:
            way = np.nan if optimum.recession is None else self.rows @ optimum.recession.direction
            values = np.where(optimum.is_determined(self.rows), values, np.sign(way + 1e-300) * np.inf)
        if coordinates.matrix is not None:
            values[coordinates.aliased] = np.nan
        return values

    @cached_property
    def coefficient_covariance(self) -> Array:
        coordinates = self.model.coordinates
        if coordinates.matrix is None and self.optimum.flat is None and not self.is_resting:
            return self.covariance[: coordinates.n_free, : coordinates.n_free]
        valid = np.isfinite(self.coefficients) & ~self.rows[:, self.resting].any(axis=1)
        return np.where(valid & valid[:, None], self.rows @ self.covariance @ self.rows.T, np.nan)

    @cached_property
    def omega(self) -> Array:
        """The eigenvalues of H^-1 G over the coefficients, largest first: all near 1 if the model is right."""
        if self.optimum.on_boundary or not self.optimum.converged:
            return np.full(self.model.coordinates.n_free, np.nan)
        own = slice(self.model.coordinates.n_free)
        meat = self.meat_at(self.optimum, self.bread, None)
        return relative_eigenvalues(meat[own, own], self.bread[own, own]) / self.dispersion
