"""Whether one fitted model lies within another, found from their columns and checked on their losses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import Hypothesis
from wilks.models.base import Model
from wilks.numerics.blocks import Block
from wilks.numerics.design import slices
from wilks.numerics.linalg import null_space
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace


class Side(NamedTuple):
    """One of two fits. `columns` are in its working coordinates; `names` serve only where there are none."""

    estimate: Estimate
    names: Sequence[str]
    columns: Block | None


def nested_within(smaller: Side, bigger: Side) -> Hypothesis | None:
    """The hypothesis that makes the bigger model into the smaller, or None."""
    small, big = smaller.estimate, bigger.estimate
    inner, outer = small.model, big.model
    n_shapes = inner.size - inner.coordinates.n_free
    if inner.size >= outer.size or n_shapes != outer.size - outer.coordinates.n_free:
        return None
    if smaller.columns and bigger.columns:
        mapping = _by_columns(inner, outer, smaller.columns, bigger.columns)
    else:
        mapping = _by_names(inner, outer, smaller.names, bigger.names)
    if mapping is None:
        return None
    matrix, shift = np.zeros((outer.size, inner.size)), np.append(mapping[1], np.zeros(n_shapes))
    matrix[: outer.coordinates.n_free, : inner.coordinates.n_free] = mapping[0]
    matrix[outer.coordinates.n_free :, inner.coordinates.n_free :] = np.eye(n_shapes)
    if not _has_same_losses(small, outer, matrix, shift):
        return None
    span = np.linalg.qr(matrix / big.preference[:, None])[0]
    rows = null_space(span @ span.T, np.ones(outer.size))[1].T / big.preference
    return Hypothesis("the smaller model", rows, Subspace.where(rows, rows @ shift, big.preference))


def _by_columns(inner: Model, outer: Model, first: Block, second: Block) -> tuple[Array, Array] | None:
    """Regress the inner model's columns, and the difference of the offsets, on the outer model's columns."""
    if first.x.shape[0] != second.x.shape[0]:
        return None
    n_predictors = inner.coordinates.n_free // first.x.shape[1]
    if n_predictors * second.x.shape[1] != outer.coordinates.n_free:
        return None
    parts = slices(first.x.shape[0], max(first.x.dense_rows, 1 << 13))
    moments = sum(_moments(first.take(part), second.take(part)) for part in parts)
    gram = second.x.gram(None)
    scale = gram.diagonal() ** -0.5
    solution = np.linalg.lstsq(gram * scale * scale[:, None], (moments * scale).T)[0]
    solution[np.abs(solution) < 1e-9 * np.abs(solution).max(axis=0)] = 0
    solution *= scale[:, None]
    return np.kron(np.eye(n_predictors), solution[:, :-1]), np.tile(solution[:, -1], n_predictors)


def _moments(inner: Block, outer: Block) -> Array:
    offsets = [np.zeros(block.x.shape[0]) if block.offset is None else block.offset for block in (inner, outer)]
    return outer.x.rmatvec(np.vstack([inner.x.toarray().T, offsets[0] - offsets[1]]))


def _by_names(inner: Model, outer: Model, own: Sequence[str], others: Sequence[str]) -> tuple[Array, Array] | None:
    """The guess that parameters of one name are the same, and that the others are zero."""
    if not set(own) <= set(others):
        return None
    matrix = (np.array(others)[:, None] == np.array(own)) @ inner.coordinates.to_coefficients(np.eye(inner.size)).T
    return outer.coordinates.from_coefficients(matrix[:, : inner.coordinates.n_free]), np.zeros(
        outer.coordinates.n_free
    )


def _has_same_losses(small: Estimate, outer: Model, matrix: Array, shift: Array) -> bool:
    """Compare them around the inner fit, so that another family, link or weighting is not taken for the same."""
    inner, optimum = small.model, small.optimum
    centre = optimum.theta if optimum.is_regular else (optimum.centre + 9 * next(inner.starts())) / 10
    unit = float(np.max(inner.loss_unit(inner.loss(centre[None]))))
    spreads = np.array([0, 0.1, 1, 3, 3])[:, None] * small.preference * np.sqrt(unit)
    points = centre + spreads * np.random.default_rng(0).standard_normal(spreads.shape)
    points = points if inner.bounds is None else points.clip(*inner.bounds)
    own, other = inner.loss(points), outer.loss(points @ matrix.T + shift)
    valid = np.isfinite(own)
    return valid.sum() > 1 and np.allclose(own[valid], other[valid], rtol=1e-10, atol=1e-6 * unit)
