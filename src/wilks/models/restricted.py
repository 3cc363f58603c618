"""Any model with some coefficients held at zero, as a model in its own right."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from wilks.models.base import Derivatives, Model, Total, Units
from wilks.models.score_matching import GeneralFamily
from wilks.numerics.conditioning import Coordinates
from wilks.numerics.linalg import inverse, null_space
from wilks.numerics.types import Array

_SHARED = [name for name, value in vars(Model).items() if isinstance(value, int | float)]


class Restricted(Model):
    """The whole model's parameters are `basis @ theta`. `start` holds the kept coefficients at their best."""

    def __init__(self, whole: Model, kept: Array, start: Array) -> None:
        vars(self).update({name: getattr(whole, name) for name in (*_SHARED, "n", "concordance", "is_discrete")})
        self.whole, scale = whole, whole.coordinates.scale[kept]
        basis = whole.coordinates.from_coefficients(np.eye(len(whole.coordinates.scale))[:, kept])
        dependent, null = null_space(basis.T @ basis) if whole.coordinates.null is not None else ((), None)
        independent = np.delete(np.arange(len(kept)), np.array(dependent, dtype=np.intp))
        self.coordinates = (
            Coordinates(scale, np.eye(len(kept))[:, independent], null) if len(dependent) else Coordinates(scale)
        )
        self.basis, self.size = basis[:, independent], len(independent)
        self._start = np.linalg.lstsq(self.basis, start)[0]
        if whole.bounds is not None:
            self.bounds = whole.bounds[0][kept], whole.bounds[1][kept]

    def _around(self, whole: Model) -> Self:
        changed = copy.copy(self)
        changed.whole = whole
        return changed

    def _lifted(self, theta: Array) -> Array:
        return theta @ self.basis.T

    def _pulled(self, matrix: Array) -> Array:
        return self.basis.T @ matrix @ self.basis

    @property
    def n_pieces(self) -> float:
        return self.whole.n_pieces

    def starts(self) -> Iterator[Array]:
        yield self._start
        yield from (np.linalg.lstsq(self.basis, start)[0] for start in self.whole.starts())

    def loss(self, theta: Array) -> Array:
        return self.whole.loss(self._lifted(theta))

    def derivatives(self, theta: Array) -> Derivatives:
        gradient, hessian = self.whole.derivatives(self._lifted(theta))
        return Derivatives(gradient @ self.basis, self._pulled(hessian))

    def information(self, theta: Array) -> Array:
        return self._pulled(self.whole.information(self._lifted(theta)))

    def meat(self, theta: Array) -> Array:
        return self._pulled(self.whole.meat(self._lifted(theta)))

    def loss_unit(self, loss: Any) -> Array | float:
        return self.whole.loss_unit(loss)

    def loglik(self, theta: Array, loss: float) -> float:
        return self.whole.loglik(self._lifted(theta), loss)

    def deviance(self, theta: Array, loss: float) -> float:
        return self.whole.deviance(self._lifted(theta), loss)

    def concordance_bound(self, metric: Array) -> float:
        return self.whole.concordance_bound(self.basis @ metric @ self.basis.T)

    def fingerprint(self) -> frozenset[Any]:
        return self.whole.fingerprint()

    def reach(self, theta: Array, step: Array) -> Array | None:
        return self.whole.reach(self._lifted(theta), self._lifted(step))

    def drift(self, theta: Array, step: Array) -> Array:
        return self.whole.drift(self._lifted(theta), self._lifted(step))

    def firm_gram(self, theta: Array, faded: float) -> Array:
        return self._pulled(self.whole.firm_gram(self._lifted(theta), faded))

    def margins(self, theta: Array, faded: float, directions: Array) -> Array:
        return self.whole.margins(self._lifted(theta), faded, self.basis @ directions)

    def limit(self, direction: Array) -> Self:
        return self._around(self.whole.limit(self._lifted(direction)))

    def cluster_scores(self, theta: Array) -> Array:
        return self.whole.cluster_scores(self._lifted(theta)) @ self.basis

    @property
    def jackknife(self) -> Array | None:
        if not isinstance(self.whole, GeneralFamily):
            return None
        bread, back = inverse(self._pulled(self.whole.curvature)), np.linalg.pinv(self.basis)
        return back @ self.whole.jackknife_at(self._lifted(self._start), self.basis @ bread @ self.basis.T) @ back.T

    def meat_along(self, theta: Array, directions: Array) -> Array:
        return self.whole.meat_along(self._lifted(theta), self._lifted(directions))

    def reduce_units(self, theta: Array, function: Callable[[Units], Total], axes: Array | None = None) -> Total:
        return self.whole.reduce_units(self._lifted(theta), function, self.basis if axes is None else self.basis @ axes)

    def simulate(self, theta: Array, dispersion: float, rng: np.random.Generator, size: int) -> Self:
        return self._around(self.whole.simulate(self._lifted(theta), dispersion, rng, size))

    def members(self, chosen: Array) -> Self:
        return self._around(self.whole.members(chosen))
