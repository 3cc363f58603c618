"""Directions in the parameters that have unit information and are orthogonal in it: tested ones, and the rest."""

from typing import NamedTuple

import numpy as np

from wilks.inference.hypotheses import Hypothesis
from wilks.numerics.linalg import complement, symmetric_root
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace


class Axes(NamedTuple):
    """Columns. A unit's `z @ tested` is its part in the efficient score; its squared length, the tested leverage."""

    tested: Array
    nuisance: Array

    @property
    def joined(self) -> Array:
        return np.hstack(self)


def split_axes(information: Array, hypothesis: Hypothesis, *, whole: bool = False) -> Axes:
    """The nuisance axes span the small model or, with `whole`, everything in the full model that is not tested."""
    everything = Subspace.whole(len(information))
    nuisance = symmetric_root(hypothesis.small.inverse(information))
    tested = _beyond(nuisance, hypothesis.big or everything, information)
    return Axes(tested, _beyond(tested, everything, information) if whole and hypothesis.big else nuisance)


def _beyond(part: Array, space: Subspace, information: Array) -> Array:
    root = symmetric_root(space.inverse(information))
    return root @ complement(root.T @ (information @ part))
