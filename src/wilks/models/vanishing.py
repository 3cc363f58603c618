"""Regressions whose mean can vanish whatever the response: a group at or below zero, under a gaussian log link."""

import numpy as np

from wilks.models.families import Family
from wilks.models.glm import Glm
from wilks.models.weights import Tally, prior, times
from wilks.numerics.blocks import Block, Rows
from wilks.numerics.types import Array


def can_vanish(family: Family) -> bool:
    """Whether the link reaches zero only at infinity, though responses may lie below it."""
    return family.support[0] < 0 and 0 in family.link.tails


class VanishingGlm(Glm):
    """Any row may fade, and one that has keeps the loss of a zero mean."""

    fits_faded_cells = False

    def __init__(self, family: Family, rows: Rows, totals: Tally, n_clusters: int = 0, rounding: float = 0.0) -> None:
        super().__init__(family, rows, totals, n_clusters, rounding)
        self.can_recede = True
        self.least_unit = 1e-20 * (max(totals.highest, -totals.lowest) or 1.0) ** 2 * totals.weight / totals.n

    def _vanished_squares(self, block: Block) -> Array | float:
        if self.direction is None:
            return 0.0
        return times(block.y**2 * (self._limits(block) != 0), prior(block)).sum(axis=-1)

    def _loss(self, theta: Array, block: Block) -> Array:
        return super()._loss(theta, block) + self._vanished_squares(block) / 2

    def _pearson(self, theta: Array, block: Block) -> Array:
        return super()._pearson(theta, block) + self._vanished_squares(block)

    def _drift(self, theta: Array, step: Array, block: Block) -> Array:
        """The relative change in the squared means. The loss is not convex, so the proof is only local."""
        link, eta = self.family.link, self._eta(theta, block)
        mean = link.mean(eta)
        change = np.where(mean == 0, 1.0, link.slope(eta, mean) / mean) * block.x.matvec(step)
        return 2 * np.abs(change * (self._limits(block) == 0)).max(axis=-1, initial=0)

    def _faded_signs(self, theta: Array, faded: float, block: Block) -> Array:
        # A small mean may be a true one, so the bar is far lower than for an outcome that did not occur.
        squares = times(self.family.mean(self._eta(theta, block)) ** 2, prior(block))
        return self._fading_signs(np.zeros_like(squares)) * (squares < 1e-3 * faded)
