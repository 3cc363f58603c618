"""Predictions and residuals of a regression, labelled as the user's rows were."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wilks.data.regression import RegressionData
from wilks.inference.estimate import Estimate
from wilks.inference.prediction import predict_rows
from wilks.models.catalogue import Specification
from wilks.models.regression import Prediction
from wilks.numerics.blocks import Block, MemoryRows


class Predictor(NamedTuple):
    """What a regression knows beyond any other fit: its rows, and how to code new ones."""

    data: RegressionData
    classes: tuple[Any, ...] | None
    specification: Specification

    def predict(self, estimate: Estimate, table: Any, options: Mapping[str, Any], level: float | None) -> Any:
        import pandas as pd

        if table is None:
            rows, complete, labels = self.data.rows, None, self.data.labels
        else:
            x, offset, complete, labels = self.data.layout.encode(table, options)
            rows = MemoryRows(Block(x, np.zeros(x.shape[0]), offset))
        frames = {}
        for name, values in zip(Prediction._fields, predict_rows(estimate, rows, level), strict=True):
            if values is not None:
                filled = np.full((len(values if complete is None else complete), values.shape[1]), np.nan)
                filled[slice(None) if complete is None else complete] = values
                frames[name] = self._labelled(filled, labels, name)
        return frames["mean"] if level is None else pd.concat(frames, axis=1)

    def residuals(self, estimate: Estimate, kind: str) -> Any:
        optimum = estimate.optimum
        values = optimum.model.residuals(optimum.theta, kind)
        return self._labelled(values.reshape(len(values), -1), self.data.labels, kind)

    def _labelled(self, values: Any, labels: Any, name: str) -> Any:
        import pandas as pd

        if values.shape[1] == 1:
            return pd.Series(values[:, 0], labels, name=name)
        return pd.DataFrame(values, labels, self.classes)[list(self.data.levels or ())]
