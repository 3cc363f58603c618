"""From a formula and a table to the rows of a regression. The steps are the same for one part and for many."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wilks.data.columns import Labels, Values, as_labels, as_numbers, python_values
from wilks.data.formula.expressions import Expression
from wilks.data.formula.frames import (
    Frame,
    Variable,
    complete_rows,
    depends_on_other_rows,
    evaluate,
    evaluate_numbers,
    summed,
)
from wilks.data.formula.functions import FACTOR_FUNCTIONS, numbers
from wilks.data.formula.inputs import fetch, fetch_parts, open_source, option_expressions, row_labels
from wilks.data.formula.layout import FormulaLayout, lay_out
from wilks.data.formula.matrix import MatrixBuilder
from wilks.data.formula.notes import reading_notes
from wilks.data.formula.sample import Sample
from wilks.data.formula.scope import Scope, bind, blaming, call
from wilks.data.formula.structure import Coding, effects_by_term
from wilks.data.formula.survey import (
    CLUSTER,
    RESPONSE,
    Survey,
    check_levels,
    coding_of,
    final_levels,
    kind_of,
    merge_surveys,
)
from wilks.data.formula.terms import Formula, parse_formula
from wilks.data.formula.transforms import LEARNERS, Basis
from wilks.data.parts import Parts, Whole
from wilks.data.regression import WEIGHTS, RegressionData, assemble, counted_mask, require
from wilks.errors import InputError
from wilks.numerics.blocks import Block, MemoryRows, Rows
from wilks.numerics.design import DenseDesign
from wilks.numerics.types import Array


class _Evaluated(NamedTuple):
    """A part's rows that count. Its block lacks the design, and its factors' codes are still its own."""

    frame: Frame
    block: Block
    variables: dict[str, Variable]
    survey: Survey


@dataclass(frozen=True)
class _Model:
    """A formula bound to a table's columns."""

    formula: Formula
    scope: Scope
    response: tuple[Expression, ...]  # One expression, or successes and failures, or none.
    options: dict[str, Expression]
    categorical_response: bool

    @property
    def expressions(self) -> list[Expression]:
        return [*self.response, *self.formula.variables.values(), *self.formula.offsets]

    def label_columns(self) -> list[str]:
        """The columns that the user has said are labels."""
        nodes = (node for expression in self.expressions for node in expression.root.walk())
        wrapped = [node.children[0] for node in nodes if node.calls(*FACTOR_FUNCTIONS) and node.children]
        wrapped += [self.options["cluster"].root] if "cluster" in self.options else []
        return [node.value for node in wrapped if node.kind == "name"]

    def learn(self, frames: Parts, expressions: list[Expression]) -> None:
        """Fix the transforms that depend on all the rows, inner ones first."""
        for label, root in expressions:
            for node in root.walk():
                if node.calls(*LEARNERS) and node not in self.scope.learnt:
                    if len(node.children) == len(node.keywords):
                        raise InputError(f"Cannot use {label:.200}: {node.value} needs a column as its first argument.")
                    argument = Expression(f"the argument of {node.value} in {label:.200}", node.children[0])
                    sample = Sample(frames.map(partial(self._sample_part, argument)))
                    if not sample.parts.reduce(lambda part: len(part[0])):
                        raise InputError("No rows are left to fit: each has a missing value or no weight.")
                    with blaming(label):
                        others = [self._setting(child) for child in node.children[1:]]
                        self.scope.learnt[node] = call(LEARNERS[node.value], node, [sample, *others])

    def _setting(self, node: Any) -> Any:
        try:
            return self.scope.evaluate(node, {})
        except KeyError as error:
            raise InputError(f"only its first argument can be a column, not {error}") from error

    def _sample_part(self, argument: Expression, frame: Frame) -> tuple[Array, Array | None]:
        if not frame.n_rows:
            return np.empty(0), None
        if argument.root.kind == "name" and argument.root.value not in frame.columns:
            raise InputError(f"Cannot use {argument.label}: it is not a column.")
        counts = self.options.get("freq_weights")
        return evaluate_numbers(argument, frame, self.scope), counts and evaluate_numbers(counts, frame, self.scope)

    def _outcome(self, frame: Frame) -> tuple[Values, dict[str, Array]]:
        """The response, and the numeric options."""
        options = {name: column for name, column in self.options.items() if name != "cluster"}
        vectors = {name: evaluate_numbers(column, frame, self.scope).copy() for name, column in options.items()}
        if len(self.response) == 2:
            counts = [evaluate_numbers(part, frame, self.scope) for part in self.response]
            for part, values in zip(self.response, counts, strict=True):
                require(values >= 0, part.label, values, "zero or more", frame.positions)
            return counts[0], vectors | {"trials": counts[0] + counts[1]}
        response = evaluate(self.response[0], frame, self.scope) if self.response else np.zeros(frame.n_rows)
        if isinstance(response, Basis):
            raise InputError("The response must be a single column.")
        return response, vectors

    def counted(self, frame: Frame) -> Frame:
        """Leave out the rows with no weight before anything is learnt, so that they add no level and move no knot."""
        if not frame.n_rows or (len(self.response) < 2 and self.options.keys().isdisjoint(WEIGHTS)):
            return frame
        response, vectors = self._outcome(frame)
        y = np.zeros(frame.n_rows) if isinstance(response, Labels) else numbers(response)
        kept = assemble(DenseDesign(np.empty((frame.n_rows, 0))), y, vectors, frame.positions)[1]
        return frame if kept is None else frame.take(kept)._replace(n_uncounted=frame.n_rows - len(kept))

    def check_width(self, frame: Frame) -> bool | None:
        """Count the columns on one row, since splines and polynomials are written out before the layout is known."""
        if not frame.n_rows:
            return None
        row = frame.take(np.arange(1))
        values = {label: evaluate(item, row, self.scope) for label, item in self.formula.variables.items()}
        effects_by_term(self.formula.terms, {label: Coding(kind_of(item).endings) for label, item in values.items()})
        return True

    def entangled(self, frame: Frame) -> tuple[list[str]] | None:
        """The expressions in which a function of the caller's mixes rows, judged from a part that has some."""
        if frame.n_rows < 2:
            return None
        theirs = (
            item for item in self.expressions if any(node.calls(*self.scope.functions) for node in item.root.walk())
        )
        return ([item.label for item in theirs if depends_on_other_rows(item, frame, self.scope)],)

    def evaluated(self, frame: Frame) -> _Evaluated | Survey:
        n_complete = frame.n_rows + frame.n_uncounted
        survey = Survey(n_complete + frame.n_incomplete, n_complete, frame.n_rows, Counter(frame.missing), {})
        if not frame.n_rows:
            return survey
        response, vectors = self._outcome(frame)
        if (offset := summed(self.formula.offsets, frame, self.scope)) is not None:
            vectors["offset"] = offset + vectors.get("offset", 0.0)
        variables = {label: evaluate(item, frame, self.scope) for label, item in self.formula.variables.items()}
        is_boolean = not isinstance(response, Labels) and response.dtype.kind == "b"
        variables[RESPONSE] = as_labels(response) if self.categorical_response and not is_boolean else response
        if "cluster" in self.options:
            variables[CLUSTER] = as_labels(frame.columns[self.options["cluster"].label])
        for label, values in variables.items():
            variables[label] = values.used() if isinstance(values, Labels) else values
            survey.kinds[label] = kind_of(variables[label], values)
            check_levels(label, survey.kinds[label])
        y = np.zeros(frame.n_rows) if isinstance(variables[RESPONSE], Labels) else as_numbers(response).copy()
        block = assemble(DenseDesign(np.empty((frame.n_rows, 0))), y, vectors, frame.positions)[0]
        return _Evaluated(frame, block, variables, survey)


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


def _names(formula: Formula, options: Mapping[str, Any]) -> list[str]:
    """Every name that may be a column."""
    expressions = [*filter(None, [formula.response]), *formula.mentioned.values()]
    return Scope().columns_of(expressions) + [value for value in options.values() if isinstance(value, str)]


def _with_dot(text: str, formula: Formula, columns: list[str], options: Mapping[str, Any]) -> Formula:
    """Let `.` stand for the columns that are neither in the response nor an option."""
    if not formula.has_dot:
        return formula
    taken = {value for value in options.values() if isinstance(value, str)}
    taken.update(formula.response.root.names() if formula.response else ())
    return _parse(text, tuple(name for name in columns if name not in taken))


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
    parsed = _parse(formula)
    response = _response_parts(parsed.response, options)
    source = open_source(data, _names(parsed, options), sheet)
    parsed = _with_dot(formula, parsed, source.names, options)
    scope = bind([*response, *parsed.mentioned.values()], source.names, names_from)
    model = _Model(parsed, scope, response, option_expressions(options), categorical_response)
    source = source._replace(stream=None) if in_memory else source
    chunks = fetch_parts(source, scope.columns_of(model.expressions), options, model.label_columns())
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
    parsed = _parse(formula)
    source = open_source(table, _names(parsed._replace(response=None), options), sheet)
    parsed = _with_dot(formula, parsed, source.names, options)
    scope = bind(parsed.mentioned.values(), source.names, names_from)
    model = _Model(parsed, scope, (), option_expressions(options), False)
    chunk = fetch(source, scope.columns_of(model.expressions), options, model.label_columns())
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


def _entanglement_notes(model: _Model, frames: Parts) -> tuple[str, ...]:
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
    text: str, model: _Model, chunks: Parts, options: Mapping[str, Any], index: Any, drop_intercept: bool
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
