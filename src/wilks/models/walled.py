"""Regressions whose loss stays finite where the link's domain ends, at a predictor of zero, for every response."""

import numpy as np

from wilks.models.base import Derivatives
from wilks.models.families import Family, PowerVariance
from wilks.models.glm import Glm
from wilks.models.weights import Tally, prior, times
from wilks.numerics.blocks import Block, Rows
from wilks.numerics.types import Array


def is_walled(family: Family) -> bool:
    """The gaussian with the sqrt link, and the inverse Gaussian or any steeper variance with the inverse link."""
    if not isinstance(family, PowerVariance):
        return False
    return (family.link.name == "sqrt" and family.power == 0) or (family.link.name == "inverse" and family.power >= 3)


class WalledGlm(Glm):
    """No response keeps the fit off the edge, so the barrier is a term of its own: r - log r, with r = eta / usual."""

    def __init__(self, family: Family, rows: Rows, totals: Tally, n_clusters: int = 0, rounding: float = 0.0) -> None:
        super().__init__(family, rows, totals, n_clusters, rounding)
        self.has_boundary, self._edges = True, []
        self._usual = self._neutral_eta()
        self._height = family.fisher(self._usual) * self._usual**2  # The loss's own scale.

    def _wall_weights(self, block: Block) -> Array:
        return times(np.full(block.x.shape[0], self.barrier * self._height), prior(block))

    def _loss(self, theta: Array, block: Block) -> Array:
        loss = super()._loss(theta, block)
        if not self.barrier:
            return loss
        ratio = self._eta(theta, block) / self._usual
        return loss + (ratio - 1 - np.log(ratio)) @ self._wall_weights(block)

    def _derivatives(self, theta: Array, hessian: bool, block: Block) -> Derivatives:
        gradient, gram = super()._derivatives(theta, hessian, block)
        if self.barrier:
            eta, weights = self._eta(theta, block), self._wall_weights(block)
            gradient = gradient + block.x.rmatvec(weights * (1 / self._usual - 1 / eta))
            gram = gram + block.x.gram(weights / eta**2) if hessian else gram
        return Derivatives(gradient, gram)
