"""Means for any rows, with Wald intervals on the link's scale."""

from functools import partial

import numpy as np

from wilks.inference.estimate import Estimate
from wilks.inference.intervals import wald_multiple
from wilks.models.regression import Prediction, RegressionModel
from wilks.numerics.blocks import Block, Rows
from wilks.numerics.types import Array


def predict_rows(estimate: Estimate, rows: Rows, level: float | None) -> Prediction:
    """Rows hold the user's columns. Where the data do not determine a mean it is NaN; at a limit, its interval is."""
    optimum, coordinates = estimate.optimum, estimate.model.coordinates
    assert isinstance(optimum.model, RegressionModel)
    width = rows.shape[1]
    flat = np.empty((0, width)) if optimum.flat is None else coordinates.to_coefficients(optimum.flat.T)
    null = np.empty((0, width)) if coordinates.null is None else coordinates.null.T
    own = slice(coordinates.n_free)
    covariance = None if level is None else estimate.covariance[own, own]
    multiple = 0.0 if level is None else wald_multiple(estimate, level)
    predict = partial(optimum.model.detached().predict_at, optimum.theta, covariance, multiple)
    parts = rows.reduce(partial(_predict, predict, null.reshape(-1, width), flat.reshape(-1, width)))
    return Prediction._make(
        None if pieces[0] is None else np.concatenate(pieces) for pieces in zip(*parts, strict=True)
    )


def _moved_by(directions: Array, block: Block) -> Array:
    """Whether any of the directions changes each row's predictor by more than rounding."""
    if not len(directions):
        return np.zeros((block.x.shape[0], 1), dtype=bool)
    x = block.x.toarray()
    return (np.abs(x @ directions.T) > 1e-7 * (np.abs(x) @ np.abs(directions.T))).any(axis=1, keepdims=True)


def _predict(predict: "partial[Prediction]", null: Array, flat: Array, block: Block) -> list[Prediction]:
    mean, *ends = predict(block)
    unknown, limiting = _moved_by(null, block), _moved_by(flat, block)
    lower, upper = (None if end is None else np.where(unknown | limiting, np.nan, end) for end in ends)
    return [Prediction(np.where(unknown, np.nan, mean), lower, upper)]
