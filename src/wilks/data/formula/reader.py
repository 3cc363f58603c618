"""From a formula and a table to the rows of a regression. The steps are the same for one part and for many."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wilks.data.columns import Labels, python_values
from wilks.data.formula.bound import BoundFormula
from wilks.data.formula.expressions import Expression
from wilks.data.formula.frames import (
    complete_rows,
)
from wilks.data.formula.inputs import fetch, fetch_parts, open_source, option_expressions, row_labels
from wilks.data.formula.layout import FormulaLayout, lay_out
from wilks.data.formula.matrix import MatrixBuilder
from wilks.data.formula.notes import reading_notes
from wilks.data.formula.scope import Scope, bind
from wilks.data.formula.survey import (
    CLUSTER,
    RESPONSE,
    Survey,
    coding_of,
    final_levels,
    merge_surveys,
)
from wilks.data.formula.terms import Formula, parse_formula
from wilks.data.parts import Parts, Whole
from wilks.data.regression import RegressionData, counted_mask
from wilks.data.sources import Source
from wilks.errors import InputError
from wilks.numerics.blocks import Block, MemoryRows, Rows
from wilks.numerics.types import Array


def _block(
    layout: FormulaLayout, builder: MatrixBuilder, outcomes: Array | None, clusters: Labels | None, part: Any
) -> Block | None:
    """A part's finished block, or None if it has no rows."""
    if isinstance(part, Survey):
        return None
    x = builder.build(layout.arrays(part.variables, part.frame), part.frame.n_rows)
    y = part.block.y if outcomes is None else part.variables[RESPONSE].positions_in(outcomes).astype(np.float64)
    if clusters is None:
        return part.block._replace(x=x, y=y)
    find = Labels.positions_in if clusters.declared else Labels.positions_in_sorted
    return part.block._replace(x=x, y=y, cluster=find(part.variables[CLUSTER], clusters.levels))


def _parse(formula: Any, dot: tuple[str, ...] | None = None) -> Formula:
    if not isinstance(formula, str):
        raise InputError(f"The formula must be text, such as 'y ~ a + b', not {type(formula).__name__}.")
    return parse_formula(formula, dot)


def _response_parts(response: Expression | None, options: Mapping[str, Any]) -> tuple[Expression, ...]:
    if response is None:
        raise InputError("The formula needs a response to the left of ~, as in 'y ~ a + b'.")
    root = response.root
    if not root.calls("cbind") or len(root.children) != 2:
        return (response,)
    if "trials" in options:
        raise InputError("Give either cbind(successes, failures) or trials, not both.")
    successes, failures = root.children
    return Expression(f"The successes of {response.label}", successes), Expression(
        f"The failures of {response.label}", failures
    )


def _opened(
    text: str,
    data: Any,
    options: Mapping[str, Any],
    sheet: Any,
    names_from: Mapping[str, Any] | None,
    *,
    has_response: bool = True,
    categorical_response: bool = False,
) -> tuple[BoundFormula, Source]:
    """Bind a formula to a table, before its rows are fetched."""
    parsed = _parse(text)
    response = _response_parts(parsed.response, options) if has_response else ()
    named = [value for value in options.values() if isinstance(value, str)]
    source = open_source(data, Scope().columns_of([*response, *parsed.mentioned.values()]) + named, sheet)
    if parsed.has_dot:  # It stands for the columns that are neither in the response nor an option.
        taken = {*named, *(parsed.response.root.names() if parsed.response else ())}
        parsed = _parse(text, tuple(name for name in source.names if name not in taken))
    scope = bind([*response, *parsed.mentioned.values()], source.names, names_from)
    model = BoundFormula(parsed, scope, response, option_expressions(options), categorical_response)
    model.check_identifiers(source, options)
    return model, source


def read_regression(
    formula: str,
    data: Any,
    options: Mapping[str, Any],
    *,
    categorical_response: bool = False,
    sheet: Any = None,
    names_from: Mapping[str, Any] | None = None,
    drop_intercept: bool = False,
    in_memory: bool = False,
) -> RegressionData:
    """Evaluate a formula on a table, a dict of columns or a path.

    `options` holds those of `ROW_OPTIONS` that were given. `names_from` offers the caller's functions and constants to
    the formula. `drop_intercept` leaves the intercept out, but codes factors as if it were there.
    """
    options = {name: value for name, value in options.items() if value is not None}
    model, source = _opened(formula, data, options, sheet, names_from, categorical_response=categorical_response)
    source = source._replace(stream=None) if in_memory else source
    chunks = fetch_parts(source, model.columns, options, model.label_columns())
    data = _read(formula, model, chunks, options, source.index, drop_intercept)
    return replace(data, notes=source.notes + data.notes) if source.notes else data


def read_design(
    formula: str,
    table: Any,
    options: Mapping[str, Any],
    *,
    sheet: Any = None,
    names_from: Mapping[str, Any] | None = None,
) -> RegressionData:
    """A formula's right side on a table's complete rows, in memory and with a response of zeros."""
    model, source = _opened(formula, table, options, sheet, names_from, has_response=False)
    chunk = fetch(source, model.columns, options, model.label_columns())
    return _read(formula, model, Whole(chunk), options, None, drop_intercept=False)


def _mask_finder(frames: Parts, n_read: int, kept: Array | None) -> Callable[[], Array]:
    return partial(_counted_in_parts, frames) if kept is None else partial(counted_mask, n_read, kept)


def _counted_in_parts(frames: Parts) -> Array:
    masks: list[Array] = []
    parts = frames.reduce(lambda frame: [(frame.n_rows + frame.n_incomplete + frame.n_uncounted, frame.positions)])
    for n_read, positions in parts:
        start = 0 if frames.is_remote else sum(map(len, masks))  # A remote part counts its rows from its own first.
        masks.append(counted_mask(n_read, None if positions is None else positions - start))
    return np.concatenate(masks)


def _entanglement_notes(model: BoundFormula, frames: Parts) -> tuple[str, ...]:
    """A value that depends on other rows would differ from part to part, and between fitted and new rows."""
    if not model.scope.functions:
        return ()
    (labels,) = frames.first(model.entangled) or ([],)
    if labels and not isinstance(frames, Whole):
        raise InputError(f"{labels[0]:.200} depends on other rows, and this table is read in parts. Make it a column.")
    return tuple(
        f"{label} depends on other rows, so predict will work it out from the new rows alone." for label in labels
    )


def _read(
    text: str, model: BoundFormula, chunks: Parts, options: Mapping[str, Any], index: Any, drop_intercept: bool
) -> RegressionData:
    frames = chunks.map(complete_rows)
    model.learn(frames, list(model.response))
    frames = frames.map(model.counted)
    model.learn(frames, model.expressions)
    if any(map(callable, model.scope.learnt.values())):
        frames.first(model.check_width)
    parts = frames.map(model.evaluated)
    survey = parts.reduce(lambda part: part if isinstance(part, Survey) else part.survey, merge_surveys)
    notes = reading_notes(model.formula, survey) + _entanglement_notes(model, frames)
    codings = {label: coding_of(label, survey.kinds[label]) for label in model.formula.variables}
    offsets = {name: options[name] for name in ("offset", "exposure") if name in options}
    offsets = {name: value if np.isscalar(value) else None for name, value in offsets.items()}
    layout = lay_out(text, model.formula, model.scope, codings, offsets, drop_intercept)
    name = model.formula.response.label if model.formula.response else ""
    outcome = survey.kinds[RESPONSE]
    clusters = survey.kinds[CLUSTER].labels if CLUSTER in survey.kinds else None
    outcomes = None if outcome.labels is None else final_levels(name, outcome.labels)
    shown: tuple[Any, ...] | None = (False, True) if outcome.name == "booleans" else None
    shown = shown if outcomes is None else tuple(python_values(outcomes))
    builder = MatrixBuilder(layout.pieces, codings, survey.n_rows)
    blocks = parts.map(partial(_block, layout, builder, outcomes, clusters))
    rows: Rows
    if isinstance(blocks, Whole):
        rows, kept = MemoryRows(blocks.part), frames.first(lambda frame: frame.positions)
    else:
        from wilks.data.streams import StreamedRows

        rows, kept = StreamedRows(blocks, (survey.n_rows, len(layout.names))), None
    return RegressionData(
        rows,
        layout,
        name,
        shown,
        n_clusters=0 if clusters is None else len(clusters.levels),
        notes=notes,
        labels=row_labels(index, kept),
        kept=kept,
        verify=None if rows.whole else chunks.verify,
        cluster_labels=None if clusters is None else clusters.levels,
        find_counted=None if survey.n_rows == survey.n_read else _mask_finder(frames, survey.n_read, kept),
    )
