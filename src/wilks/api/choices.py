"""Discrete choice and matched studies."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wilks.api.fit import Fit
from wilks.api.labels import reading
from wilks.api.regression import callers_names, check_inference
from wilks.data.regression import RegressionData
from wilks.errors import InputError
from wilks.inference.estimate import Estimate
from wilks.models.choices import Choices, ConditionalLogit
from wilks.numerics.blocks import Block
from wilks.numerics.limits import MAX_HELD_CELLS, check_limit
from wilks.numerics.types import Array
from wilks.solver.optimum import minimise


def conditional_logit(
    formula: str,
    data: Any,
    *,
    group: Any,
    offset: Any = None,
    freq_weights: Any = None,
    cluster: Any = None,
    robust: str | None = None,
    sheet: str | int | None = None,
) -> Fit:
    """Fit a conditional logit to one row for each candidate outcome, of which each group chose one.

    The fit's `n` counts groups. A group with nothing chosen, or nothing else to choose, is left out with a note, and
    one with several chosen rows is refused. There is no intercept, and a column that is constant in every group is
    aliased.

    Args:
        formula: Such as `"chosen ~ price + brand"`. The response is 1, True or the later of two labels where chosen.
        data: A table, a dict of columns or a path, as for `glm`.
        group: Labels of the choice sets or matched sets. Like the next three, a column's name or an array.
        offset: It is added to each row's log odds.
        freq_weights: How often each group is repeated.
        cluster: Labels of independent sets of groups, such as the person who made several choices.
        robust: `"HC0"` to `"HC3"`, for tests and standard errors that do not rely on the model being right.
        sheet: The sheet of a workbook.
    """
    from wilks.data.formula import read_regression
    from wilks.data.groups import label_codes

    if group is None:
        raise InputError("Give group: the column that says which rows form one choice set.")
    options = {"offset": offset, "freq_weights": freq_weights, "cluster": group}
    with reading(None):
        if not isinstance(group, str):
            label_codes("group", group, data, sheet)  # So that a mistake in it is reported under its own name.
        rows = read_regression(
            formula, data, options, sheet=sheet, names_from=callers_names(), drop_intercept=True, in_memory=True
        )
        model, notes = _model(rows, None if cluster is None else label_codes("cluster", cluster, data, sheet))
        estimate = Estimate(model, minimise(model), check_inference(robust, "expected", model.n_clusters))
    return Fit(estimate, rows.layout, "Conditional logit", (*rows.notes, *notes), _chances=Chances(rows, group))


def _model(data: RegressionData, clusters: Array | None) -> tuple[ConditionalLogit, tuple[str, ...]]:
    from wilks.data.groups import find_groups

    block = data.rows.whole
    assert block is not None
    if block.trials is not None:
        raise InputError("The response must be one column, which marks the chosen row of each group.")
    check_limit("rows times coefficients", block.x.shape[0] * block.x.shape[1], MAX_HELD_CELLS)
    if clusters is not None and data.kept is not None:
        clusters = clusters[data.kept]
    groups = find_groups(data, block, None if clusters is None else clusters >= 0)
    clusters = groups.shared("cluster", clusters)
    choices = Choices(
        groups.differences(block.x.toarray()),
        None if block.offset is None else groups.differences(block.offset),
        groups.counts,
        groups.shared("freq_weights", block.frequency),
        None if clusters is None else np.unique(clusters, return_inverse=True)[1],
    )
    places = [rows if data.kept is None else data.kept[rows] for rows in (groups.chosen, groups.others)]
    model = ConditionalLogit(choices, (*places, groups.counts, choices.frequency))
    if not model.size:
        raise InputError("Every column is constant within each group, so there is nothing to estimate.")
    return model, groups.notes


class Chances(NamedTuple):
    """Each row's probability of being the one chosen in its group."""

    data: RegressionData
    group: Any

    def predict(self, estimate: Estimate, table: Any, options: Mapping[str, Any], level: float | None) -> Any:
        import pandas as pd

        if level is not None or options["exposure"] is not None:
            raise InputError("A conditional logit predicts probabilities alone: it takes no level and no exposure.")
        block, complete, labels = (self.data.rows.whole, None, self.data.labels)
        if table is not None:
            block, complete, labels = self._encode(table, options)
        assert block is not None and block.cluster is not None
        coefficients = estimate.model.coordinates.to_coefficients(estimate.optimum.centre)
        eta = block.x.matvec(coefficients) + (0.0 if block.offset is None else block.offset)
        odds = np.exp(eta - pd.Series(eta).groupby(block.cluster).transform("max").to_numpy())
        chances = np.where(block.cluster < 0, np.nan, odds / np.bincount(block.cluster + 1, odds)[block.cluster + 1])
        filled = np.full(len(chances if complete is None else complete), np.nan)
        filled[slice(None) if complete is None else complete] = chances
        return pd.Series(filled, labels, name="probability")

    def _encode(self, table: Any, options: Mapping[str, Any]) -> tuple[Block, Array, Any]:
        from wilks.data.groups import label_codes

        if not isinstance(self.group, str):
            raise InputError("To predict new rows, fit with group as the name of a column.")
        x, offset, complete, labels = self.data.layout.encode(table, options)
        codes = label_codes("group", self.group, table)[complete]
        return Block(x, np.zeros(len(codes)), offset, cluster=codes), complete, labels
