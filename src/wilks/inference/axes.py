"""Directions in the parameters that have unit information and are orthogonal in it: tested ones, and the rest."""

from typing import NamedTuple

import numpy as np

from wilks.inference.hypotheses import Hypothesis
from wilks.numerics.linalg import complement, safe_inverse_root
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace


class Axes(NamedTuple):
    """Columns. A unit's `z @ tested` is its part in the efficient score; its squared length, the tested leverage."""

    tested: Array
    nuisance: Array

    @property
    def joined(self) -> Array:
        return np.concatenate(self, axis=1)


def split_axes(information: Array, hypothesis: Hypothesis) -> Axes:
    """The nuisance axes span the small model."""
    nuisance = hypothesis.small.inverse_root(information)
    return Axes(_beyond(nuisance, hypothesis.big or Subspace.whole(len(information)), information), nuisance)


def leverage_axes(information: Array, hypothesis: Hypothesis, root: Array | None) -> Axes:
    """The nuisance axes give the rest of each row's leverage in the full model, and may be more than it needs.

    `root` is the information's `inverse_root`, if that is at hand.
    """
    if hypothesis.big is not None:
        tested = split_axes(information, hypothesis).tested
        return Axes(tested, _beyond(tested, Subspace.whole(len(information)), information))
    whitened = None if root is None else hypothesis.rows @ root
    if root is None or whitened is None or (scale := safe_inverse_root(whitened @ whitened.T)) is None:
        return split_axes(information, hypothesis)
    basis = whitened.T @ scale
    tested = root @ basis
    return Axes(tested, root - tested @ basis.T)


def _beyond(part: Array, space: Subspace, information: Array) -> Array:
    root = space.inverse_root(information)
    return root @ complement(root.T @ (information @ part))
