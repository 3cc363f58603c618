"""A quadratic loss known by its minimum, so that a constrained fit needs no pass over the data."""

from collections.abc import Iterator

import numpy as np

from wilks.models.base import Derivatives, Model
from wilks.numerics.types import Array


class Paraboloid(Model):
    """The loss of a model that `is_quadratic`, from its minimum and its Hessian."""

    is_convex = is_quadratic = True

    def __init__(self, model: Model, minimiser: Array, minimum: float, hessian: Array) -> None:
        self.model, self.minimiser, self.minimum, self.hessian = model, minimiser, minimum, hessian
        self.n, self.size, self.coordinates = model.n, model.size, model.coordinates
        self.estimates_dispersion = model.estimates_dispersion

    def starts(self) -> Iterator[Array]:
        yield self.minimiser

    def loss(self, theta: Array) -> Array:
        return self.minimum + np.vecdot(self.gradient(theta), theta - self.minimiser) / 2

    def loss_unit(self, loss: Array) -> Array | float:
        return self.model.loss_unit(loss)

    def gradient(self, theta: Array) -> Array:
        return (theta - self.minimiser) @ self.hessian

    def derivatives(self, theta: Array) -> Derivatives:
        return Derivatives(self.gradient(theta), np.broadcast_to(self.hessian, (len(theta), *self.hessian.shape)))

    def meat(self, theta: Array) -> Array:
        return self.model.meat(theta)
