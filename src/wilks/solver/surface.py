"""A nonlinear hypothesis: the same Newton method, run on charts of the surface where it holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from wilks.models.base import Derivatives, Model
from wilks.numerics.differences import jacobian
from wilks.numerics.linalg import diagonal, unit_rows
from wilks.numerics.types import Array
from wilks.solver.mending import null_fits
from wilks.solver.newton import Rule, Status, is_within_bounds, newton
from wilks.solver.optimum import Optimum, exact_rule
from wilks.solver.subspace import Subspace


@dataclass(frozen=True)
class Surface:
    """The parameters at which `function` is zero. It sees the coefficients, and depends on those in `involved`."""

    function: Callable[[Array], Array]
    model: Model
    involved: Array
    covariance: Array  # Of the parameters, roughly. It sets the scale of differences and what counts as near.

    def gaps(self, theta: Array) -> Array:
        return self.function(self.model.coordinates.to_coefficients(theta))

    @property
    def rows(self) -> Array:
        """The involved coefficients as functions of the parameters."""
        return self.model.coordinates.unit_rows(self.involved, self.model.size)

    def _spacing(self, coefficients: Array) -> Array:
        spread = np.sqrt(diagonal(self.rows @ self.covariance @ self.rows.T))
        return 2e-3 * np.abs(coefficients[self.involved]).clip(1e-4 * spread, spread)

    def _slopes(self, coefficients: Array) -> Array:
        return jacobian(self.function, coefficients, self.involved, self._spacing(coefficients))

    def normals(self, theta: Array) -> Array:
        """The function's Jacobian in the parameters."""
        return self._slopes(self.model.coordinates.to_coefficients(theta)) @ self.rows

    def bend(self, theta: Array, multipliers: Array) -> Array:
        """The Hessian of multipliers' function. It only speeds the steps, so one-sided differences do."""
        coefficients = self.model.coordinates.to_coefficients(theta)
        spacing, slope = self._spacing(coefficients) / 10, multipliers @ self._slopes(coefficients)
        moved = coefficients + spacing[:, None] * unit_rows(self.involved, len(coefficients))
        second = np.array([multipliers @ self._slopes(point) - slope for point in moved]) / spacing[:, None]
        return self.rows.T @ (second + second.T) @ self.rows / 2

    def tangent(self, theta: Array) -> Subspace:
        normals = self.normals(theta)
        return Subspace.where(normals, normals @ theta, np.sqrt(diagonal(self.covariance)))

    def land(self, theta: Array, metric: Array, leaps: int = 0) -> Array:
        """Step onto the surface by damped Gauss-Newton moves within the range of `metric`. NaN if that fails.

        The first `leaps` moves are not damped, so they can cross a pole.
        """
        gaps = self.gaps(theta)
        for count in range(80):
            normals = self.normals(theta)
            spread = np.sqrt(diagonal(normals @ metric @ normals.T))
            distance = np.linalg.norm(gaps / spread) if gaps.any() else 0.0
            if not np.isfinite(distance) or distance == 0:
                return theta + 0 * distance
            scaled = normals / spread[:, None]
            move = -metric @ scaled.T @ np.linalg.lstsq(scaled @ metric @ scaled.T, gaps / spread)[0]
            if distance < 1e-7:
                return theta + move
            for length in 0.5 ** np.arange(30):
                gaps = self.gaps(theta + length * move)
                if np.linalg.norm(gaps / spread) < (np.inf if count < leaps else distance):
                    break
            else:
                break
            theta = theta + length * move
        return theta * np.nan


class _Chart(Model):
    """The model on a patch of the surface. The tangent's free parameters are its coordinates."""

    def __init__(self, surface: Surface, origin: Array) -> None:
        model = self.model = surface.model
        self.surface, self.origin, self.tangent = surface, origin, surface.tangent(origin)
        self.n, self.size, self.bounds, self.coordinates = model.n, model.size, model.bounds, model.coordinates
        self.estimates_dispersion = model.estimates_dispersion

    def point(self, theta: Array) -> Array:
        metric = np.diag(diagonal(self.surface.covariance) * ~self.tangent.free[0])
        point = self.surface.land(self.tangent.place(theta)[0], metric)
        return point if is_within_bounds(self.model, point) else point * np.nan

    def starts(self) -> Iterator[Array]:
        yield self.origin

    def loss(self, theta: Array) -> Array:
        point = self.point(theta)
        return self.model.loss(point[None]) if np.isfinite(point).all() else point[:1] * np.nan

    def loss_unit(self, loss: Array) -> Array | float:
        return self.model.loss_unit(loss)

    def derivatives(self, theta: Array) -> Derivatives:
        point, free = self.point(theta), self.tangent.free[0]
        gradient, hessian = self.model.derivatives(point[None])
        normals = self.surface.normals(point)
        if not np.isfinite(normals).all() or not np.isfinite(gradient).all():
            return Derivatives(gradient * np.nan, hessian)
        multipliers = np.linalg.lstsq(normals[:, ~free].T, gradient[0, ~free])[0]
        tangent = Subspace.where(normals, normals @ point, np.sqrt(diagonal(self.surface.covariance)) * ~free)
        # A ridge of unidentified parameters has been made flat, and the bend would turn it into a saddle.
        ridge = 1e-6 * np.diag(diagonal(hessian[0]))
        bend = -ridge if self.model.is_redundant else self.surface.bend(point, multipliers)
        return Derivatives(tangent.pull(gradient), tangent.restrict(hessian - bend))

    def meat(self, theta: Array) -> Array:
        return self.model.meat(self.point(theta[None]))


def minimise_on(surface: Surface, full: Optimum) -> Optimum | None:
    """The least loss on the surface, or None if no point of it is found.

    A surface may have several branches (a ratio has one for each sign of its denominator), so landings are tried
    from around the full fit and from its mirror images.
    """
    model, rows, centre = surface.model, surface.rows[:8], finite_centre(full)
    moves = rows @ surface.covariance
    variances = np.vecdot(moves, rows)[:, None]
    reaches = [3 / np.sqrt(variances), -3 / np.sqrt(variances), -2 * (rows @ centre)[:, None] / variances]
    origins = np.vstack([centre, *(centre + reach * moves for reach in reaches), next(model.starts())])
    for leaps in (0, 1):
        landings = np.array([surface.land(origin, surface.covariance, leaps) for origin in origins])
        landings = landings[np.isfinite(landings).all(axis=1)]
        if len(landings):
            break
    else:
        return None
    losses = np.where([is_within_bounds(model, point) for point in landings], model.loss(landings), np.nan)
    best = np.argsort(losses)[:3]
    is_smooth = full.is_regular or model.is_redundant
    found = [_descend(surface, landings[member]) for member in best if is_smooth and np.isfinite(losses[member])]
    if not any(optimum.converged for optimum in found):
        found += [_follow_tangents(surface, full, landings[member]) for member in best]
    return min(found, key=lambda optimum: (not optimum.converged, optimum.loss))


def finite_centre(full: Optimum) -> Array:
    """The estimate or, if it is infinite, a point of ordinary size."""
    return full.theta if full.recession is None else next(full.model.starts())


def _follow_tangents(surface: Surface, full: Optimum, theta: Array) -> Optimum:
    """Minimise on one tangent after another. This is slower, but reaches what a linear null can: edges and limits."""
    for _ in range(30):
        found = next(null_fits(surface.model, full, [surface.tangent(theta)], None))
        if not found.converged:
            return found
        normals = surface.normals(found.centre)
        if (surface.gaps(found.centre) ** 2 <= 1e-14 * diagonal(normals @ surface.covariance @ normals.T)).all():
            return found
        theta = surface.land(found.centre, surface.covariance)
        if not np.isfinite(theta).all():
            break
    return replace(found, status=Status.UNFINISHED)


def _descend(surface: Surface, theta: Array) -> Optimum:
    """Newton's method, with a fresh chart every few steps."""
    model = surface.model
    for _ in range(25):
        chart = _Chart(surface, theta)
        solution = newton(chart, theta[None], Rule(exact_rule(model).tolerance, 1e-9, 0.5, most_steps=6))
        moved = chart.point(solution.theta)
        theta = moved if np.isfinite(moved).all() else theta
        if solution.status[0] != Status.UNFINISHED:
            break
    gradient, hessian = model.derivatives(theta[None])
    return Optimum(model, theta, gradient[0], hessian[0], Status(solution.status[0]))
