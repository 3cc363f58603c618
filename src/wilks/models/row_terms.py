"""A regression at one fit, row by row: all that testing a new column needs to know of the model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wilks.models.base import Units
from wilks.models.families import Family
from wilks.numerics.design import Design
from wilks.numerics.types import Array

_ROUNDING = 1e-12


class RowTerms(NamedTuple):
    """Derivatives in each row's `m` linear predictors, weights and repeats included. Rows are on the last axis."""

    x: Design
    scores: Array  # (m, rows)
    expected: Array  # (m, m, rows): the information.
    observed: Array  # The same object, if the two are equal.
    copies: Array
    cluster: Array | None
    coupling: Array | None = None  # The observed information between the predictor and an estimated shape.
    # The rest is given where m = 1.
    units: Units | None = None  # The law of the residuals. Its `z` turns a change in the predictor into their scale.
    span: float = 0.0  # What one more count adds to a row's score, if the response is a count and all rows agree.
    growth: Array | None = None  # loss''' / loss'' of a self-concordant loss.
    room: tuple[Array, Array] | None = None  # The least and the most share of the score that `conjugate` allows.
    # These take positions of rows, and for each a change in its predictor or a share of the score.
    loss_change: Callable[[Array, Array], Array] | None = None
    conjugate: Callable[[Array, Array], Array] | None = None  # The convex conjugate of the loss's change.


def loss_change(family: Family, y: Array, eta: Array, weights: Array, rows: Array, change: Array) -> Array:
    return (family.loss(y[rows], eta[rows] + change) - family.loss(y[rows], eta[rows])) * weights[rows]


def conjugate(family: Family, mean: Array, weights: Array, rows: Array, shares: Array) -> Array:
    """Under a canonical link, the divergence of the shifted means from the fitted ones; infinite out of range."""
    mean, weights = mean[rows], weights[rows]
    shifted, (low, high) = mean + shares / np.where(weights > 0, weights, np.inf), family.support
    is_inside = (shifted >= low - _ROUNDING) & (shifted <= high + _ROUNDING)
    return np.where(is_inside, family.half_deviance(shifted.clip(low, high), mean) * weights, np.inf)
