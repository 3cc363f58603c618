"""The constants in Liu and Harchaoui's finite-sample bounds, with the sample standing in for the population."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from wilks.inference.estimate import Estimate
from wilks.models.base import Units
from wilks.numerics.linalg import symmetric_root
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace

DELTA = 0.05  # The chance with which a bound may fail.


class Constants(NamedTuple):
    """See `api.geometry.Geometry`."""

    R: float = math.nan
    nu: float = math.nan
    lambda_min: float = math.nan
    hessian_error: float = math.nan
    critical_n: float = math.nan


def constants_at(estimate: Estimate) -> Constants:
    """The constants over the coefficients, with any shape or dispersion held at its estimate."""
    model, optimum, dispersion = estimate.model, estimate.optimum, estimate.dispersion
    d = model.coordinates.n_free
    order = 2 if model.is_quadratic else math.nan if model.concordance is None else model.concordance.order
    bound = _bound(estimate, _euclidean_metric(estimate))
    if not optimum.is_regular or not dispersion > 0:
        return Constants(bound, order) if optimum.flat is None else Constants(bound, order, 0.0, math.nan, math.inf)
    inverse = estimate.bread_at(optimum, optimum.hessian, _coefficients_only(estimate))
    # The inverse's largest eigenvalue keeps its digits where the Hessian's least would not.
    largest = np.linalg.eigvalsh(estimate.rows @ inverse @ estimate.rows.T)[-1]
    # The tests are the same in any linear coordinates, so we take those in which the mean Hessian is the identity.
    whitened = _bound(estimate, model.n * dispersion * inverse[:d, :d])
    error = _hessian_error(estimate, inverse) if model.has_units else math.nan
    return Constants(
        bound, order, float(1 / (model.n * dispersion * largest)), error, math.log(2 * d / DELTA) + d * whitened**2
    )


def _coefficients_only(estimate: Estimate) -> Subspace:
    model = estimate.model
    return Subspace.whole(model.size).holding(np.arange(model.size) >= model.coordinates.n_free)


def _euclidean_metric(estimate: Estimate) -> Array:
    """The matrix that gives a working row the squared length that it has in the user's columns."""
    coordinates = estimate.model.coordinates
    if coordinates.matrix is None:
        return np.eye(coordinates.n_free)
    back = np.linalg.inv(coordinates.matrix[~coordinates.aliased])
    return back @ back.T


def _bound(estimate: Estimate, metric: Array) -> float:
    """R, if rows are measured by this metric. Dividing the loss by the dispersion changes it unless nu is 2."""
    model = estimate.model
    if model.is_quadratic:
        return 0.0
    if model.concordance is None:
        return math.nan
    return model.concordance_bound(metric) * estimate.dispersion ** (model.concordance.order / 2 - 1)


def _hessian_error(estimate: Estimate, inverse: Array) -> float:
    """The matrix Bernstein bound on the norm of H^-1/2 H_n H^-1/2 - I, from each row's whitened Hessian A_i.

    With v = |sum A_i^2 - I / n|, L = max |A_i| and t = log(2 d / delta), it is L t / 3 + sqrt((L t / 3)^2 + 2 v t).
    """
    model, root = estimate.model, symmetric_root(inverse)
    d = root.shape[1]
    squares, norms = model.reduce_units(estimate.optimum.theta, partial(_whitened_squares, root))
    variance = max(float(np.linalg.eigvalsh(squares)[-1]) - 1 / model.n, 0.0)
    t = math.log(2 * d / DELTA)
    jump = max(norms) * t / 3
    return jump + math.sqrt(jump**2 + 2 * variance * t)


def _whitened_squares(root: Array, units: Units) -> tuple[Array, list[float]]:
    whitened = units.along(root)
    observed_over_expected = 1 + units.residual * (units.skew - units.bend)
    signed = whitened * observed_over_expected[..., None]
    inner = signed @ whitened.mT  # Its trace bounds the norm, and is the norm for a single predictor.
    squares = np.tensordot(whitened * units.copies[:, None, None], inner @ signed, axes=([0, 1], [0, 1]))
    return squares, [float(np.abs(np.trace(inner, axis1=1, axis2=2)).max(initial=0))]
