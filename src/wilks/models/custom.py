"""A loss that the user wrote, with derivatives by differences or from JAX."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from wilks.models.autodiff import TracedLoss
from wilks.models.base import Derivatives
from wilks.models.observed import ObservedModel, Sampling
from wilks.numerics.conditioning import Coordinates
from wilks.numerics.linalg import descent_step, diagonal, null_space
from wilks.numerics.stencils import Differences, Expansion, first_frame
from wilks.numerics.types import Array

_ROUGH = 0.05

RowLoss = Callable[[Array], Array]


class Source(Protocol):
    """Where row losses come from. They are functions of the coefficients, and NaN outside the domain."""

    @property
    def can_simulate(self) -> bool: ...

    def draw(self, coefficients: Array, rng: np.random.Generator) -> RowLoss:
        """The loss on simulated data."""


class CustomModel(ObservedModel):
    """Only the rows `kept` count; None stands for all. In a simulation there is a function for each member."""

    has_expected_information = True  # `information` is the observed one in full, and `derivatives` only steer.
    batch_size = 8
    unit = 1.0
    trail: list[Array] | None = None  # If set, the frame follows the points visited, which are listed here.
    is_rugged = False  # Whether the loss has shown several valleys.
    horizon: Array | None = None  # Values beyond which parameters have all but reached infinity; NaN for others.
    restarts = 0
    findings: tuple[str, ...] = ()

    def __init__(
        self, function: RowLoss, start: Array, limits: Array, sampling: Sampling, kept: Array | None, source: Source
    ) -> None:
        super().__init__(sampling)
        self.functions, self.start, self.limits, self.kept, self.source = [function], start, limits, kept, source
        self.size, self.frame = len(start), first_frame(start)
        self.coordinates = Coordinates(np.ones(self.size))
        self.bounds = (limits[0], limits[1]) if np.isfinite(limits).any() else None
        self.can_simulate = source.can_simulate

    def changed(self, **changes: Any) -> Self:
        model = copy.copy(self)
        vars(model).update(changes)
        return model

    def rebased(self, matrix: Array) -> Self:
        """The model in parameters that `matrix` maps to the coefficients. It leaves bounded ones as they are."""
        start = np.linalg.solve(matrix, self.start)
        return self.changed(coordinates=Coordinates(self.coordinates.scale, matrix), start=start)

    def starts(self) -> Iterator[Array]:
        yield self.start

    def remarks(self, theta: Array) -> list[str]:
        return list(self.findings)

    def loss_unit(self, loss: Any) -> float:
        return self.unit

    def _each(self, theta: Array) -> Iterator[tuple[RowLoss, Array]]:
        return zip(self.functions * (len(theta) if len(self.functions) == 1 else 1), theta, strict=True)

    def _counted(self, values: Array) -> Array:
        return values if self.kept is None else values[self.kept]

    def _rows(self, function: RowLoss, theta: Array) -> Array:
        return self._counted(function(self.coordinates.to_coefficients(theta)))

    def row_losses(self, theta: Array) -> Array:
        return self._rows(self.functions[0], theta)

    def allows(self, theta: Array) -> Array:
        """Whether each point is finite and within the bounds."""
        return ((theta >= self.limits[0]) & (theta <= self.limits[1]) & np.isfinite(theta)).all(axis=-1)

    @property
    def is_traced(self) -> bool:
        return isinstance(self.functions[0], TracedLoss)

    def loss(self, theta: Array) -> Array:
        members = zip(self._each(theta), self.allows(theta).tolist(), strict=True)
        losses = np.array([self.sampling.total(self._rows(*each)) if allowed else np.nan for each, allowed in members])
        return np.where(losses == -np.inf, np.nan, losses)

    def expansion(self, theta: Array, function: RowLoss | None = None, *, exact: bool = True) -> Expansion | None:
        """The derivatives at one point, or None if they are not finite."""
        function = function or self.functions[0]
        if not self.allows(theta):
            return None
        if isinstance(function, TracedLoss):
            found = self._traced(function, theta, exact or self.is_redundant)
        else:
            differences = Differences(partial(self._rows, function), self.sampling.total, theta, self.limits)
            found = differences.expand(self.frame, exact=exact, passes=3 if self.trail is None else 1)
        if found is None or not self.is_redundant:
            return found
        dependent, basis = self.redundancy(found.scores)
        return without_directions(found, basis, dependent)

    def _traced(self, function: TracedLoss, theta: Array, with_scores: bool) -> Expansion | None:
        basis = self.coordinates.matrix
        weights = np.ones(self.sampling.n_rows) if self.sampling.frequency is None else self.sampling.frequency
        gradient, hessian = function.derivatives(theta, basis, self.kept, weights)
        scores = self._counted(function.scores(theta, basis)) if with_scores else np.empty((0, self.size))
        if not np.isfinite(hessian).all() or not np.isfinite(gradient).all():
            # A formula may have no derivative at a bound, as log(w) has none, while the loss does.
            differences = Differences(partial(self._rows, function), self.sampling.total, theta, self.limits)
            return differences.expand(first_frame(theta), exact=with_scores)
        return Expansion(gradient, (hessian + hessian.T) / 2, scores, self.frame, np.zeros(self.size))

    def redundancy(self, scores: Array) -> tuple[Array, Array]:
        """The directions that change no row's loss, as columns, after a parameter that measures each."""
        squares = self.sampling.row_squares(scores)
        dependent, basis = null_space(squares)
        sizes = np.abs(basis) * np.sqrt(diagonal(squares))[:, None]
        return dependent, np.where(sizes < 1e-6 * sizes.max(axis=0, initial=0), 0.0, basis)

    def _derivatives(self, theta: Array, exact: bool) -> Derivatives:
        result = Derivatives(np.full_like(theta, np.nan), np.full((*theta.shape, self.size), np.nan))
        for member, (function, point) in enumerate(self._each(theta)):
            if (found := self.expansion(point, function, exact=exact)) is not None:
                result.gradient[member] = found.gradient - self._push(point, found)
                result.hessian[member] = self._beyond_reach(point, found.hessian) if exact else self._steering(found)
                if self.trail is not None:
                    self.frame = found.frame
                    self.trail.append(point.copy())
                    lost = self._lost_in_noise(found)
                    result.gradient[member, lost] = 0
                    result.hessian[member] *= lost == lost[:, None]
        return result

    def _push(self, theta: Array, found: Expansion) -> Array:
        """A slope away from a bound at which the loss is level but curves down, as it may at a deviation of zero."""
        inwards, bends = (theta == self.limits[0]) * 1.0 - (theta == self.limits[1]), diagonal(found.hessian)
        slope = 0.1 * np.sqrt(self.unit * (-bends).clip(0))
        return np.where(np.abs(found.gradient) < slope / 100, inwards * slope, 0.0)

    def _steering(self, found: Expansion) -> Array:
        """Where the loss is straight, a slight curvature gives the step a length that suits the loss's unit."""
        slight = found.gradient**2 / (1e4 * self.n * self.unit)
        return found.hessian + np.diag(np.where(diagonal(found.hessian) == 0, slight, 0.0))

    def _beyond_reach(self, theta: Array, hessian: Array) -> Array:
        """A parameter that is as good as infinite has only rounding for information, so it counts as known."""
        if self.horizon is None:
            return hessian
        held = theta / self.horizon > 1
        return np.where(held | held[:, None], np.diag(np.where(held, 1e12 * self.unit / theta**2, 0.0)), hessian)

    def _lost_in_noise(self, found: Expansion) -> Array:
        """The parameters that have little left to gain, and whose next steps would only follow rounding."""
        rough = found.roughness > _ROUGH
        gain = descent_step(found.gradient[None, rough], found.hessian[np.ix_(rough, rough)][None], convex=False)[1]
        return rough & (gain < 1e-3 * self.unit)

    def derivatives(self, theta: Array) -> Derivatives:
        return self._derivatives(theta, exact=False)

    def information(self, theta: Array) -> Array:
        return self._derivatives(theta, exact=True).hessian

    def scores(self, theta: Array) -> Array:
        found = self.expansion(theta, exact=self.is_traced)
        return np.full((self.sampling.n_rows, self.size), np.nan) if found is None else found.scores

    def simulate(self, theta: Array, dispersion: float, rng: np.random.Generator, size: int) -> Self:
        coefficients = self.coordinates.to_coefficients(theta)
        return self.changed(functions=[self.source.draw(coefficients, rng) for _ in range(size)])

    def members(self, chosen: Array) -> Self:
        if len(self.functions) == 1:
            return self
        return self.changed(functions=[self.functions[member] for member in np.arange(len(self.functions))[chosen]])


def without_directions(found: Expansion, basis: Array, measures: Array) -> Expansion:
    """The derivatives of the loss with the `measures` held, made exactly flat along the basis, which is 1 there."""
    slide = np.eye(len(basis))
    slide[:, measures] -= basis
    return found._replace(gradient=found.gradient @ slide, hessian=slide.T @ found.hessian @ slide)
