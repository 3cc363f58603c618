"""Directions in the parameters that have unit information and are orthogonal in it: tested ones, and the rest."""

from typing import NamedTuple

import numpy as np

from wilks.inference.hypotheses import Hypothesis
from wilks.numerics.linalg import split_columns
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace


class Axes(NamedTuple):
    """Columns. A unit's `z @ tested` is its part in the efficient score; its squared length, the tested leverage."""

    tested: Array
    nuisance: Array

    @property
    def joined(self) -> Array:
        return np.concatenate(self, axis=1)


def split_axes(information: Array, hypothesis: Hypothesis, root: Array | None = None) -> Axes:
    """The nuisance axes span the small model. `root` is the big model's `inverse_root`, if that is at hand."""
    nuisance = hypothesis.small.inverse_root(information)
    if root is None:
        root = (hypothesis.big or Subspace.whole(len(information))).inverse_root(information)
    return Axes(_beyond(nuisance, root, information), nuisance)


def leverage_axes(information: Array, hypothesis: Hypothesis, root: Array | None) -> Axes:
    """The nuisance axes give the rest of each row's leverage in the full model, whose `inverse_root` may be at hand."""
    if hypothesis.big is not None:
        tested = split_axes(information, hypothesis).tested
        root = Subspace.whole(len(information)).inverse_root(information) if root is None else root
        return Axes(tested, _beyond(tested, root, information))
    if root is None or 2 * hypothesis.df > len(information):
        return split_axes(information, hypothesis, root)
    return Axes(*split_columns(root, (hypothesis.rows @ root).T))


def _beyond(part: Array, root: Array, information: Array) -> Array:
    return split_columns(root, root.T @ (information @ part))[1]
