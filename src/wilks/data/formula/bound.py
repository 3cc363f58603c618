"""A formula bound to a table's columns, and what it does with each part of the rows."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wilks.data.columns import Labels, Values, as_labels, as_numbers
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
from wilks.data.formula.inputs import (
    needed_columns,
    with_options,
)
from wilks.data.formula.sample import Sample
from wilks.data.formula.scope import Scope, blaming, call
from wilks.data.formula.structure import Coding, effects_by_term
from wilks.data.formula.survey import (
    CLUSTER,
    RESPONSE,
    Survey,
    check_levels,
    kind_of,
)
from wilks.data.formula.terms import Formula
from wilks.data.formula.transforms import LEARNERS, Basis
from wilks.data.parts import Parts
from wilks.data.regression import WEIGHTS, assemble, require
from wilks.data.sources import Source
from wilks.errors import InputError
from wilks.numerics.blocks import Block
from wilks.numerics.design import DenseDesign
from wilks.numerics.types import Array


class Evaluated(NamedTuple):
    """A part's rows that count. Its block lacks the design, and its factors' codes are still its own."""

    frame: Frame
    block: Block
    variables: dict[str, Variable]
    survey: Survey


@dataclass(frozen=True)
class BoundFormula:
    formula: Formula
    scope: Scope
    response: tuple[Expression, ...]  # One expression, or successes and failures, or none.
    options: dict[str, Expression]
    categorical_response: bool

    @property
    def expressions(self) -> list[Expression]:
        return [*self.response, *self.formula.variables.values(), *self.formula.offsets]

    @property
    def columns(self) -> list[str]:
        return self.scope.columns_of(self.expressions)

    def label_columns(self) -> list[str]:
        """The columns that the user has said are labels."""
        nodes = (node for expression in self.expressions for node in expression.root.walk())
        wrapped = [node.children[0] for node in nodes if node.calls(*FACTOR_FUNCTIONS) and node.children]
        wrapped += [self.options["cluster"].root] if "cluster" in self.options else []
        return [node.value for node in wrapped if node.kind == "name"]

    def check_identifiers(self, source: Source, given: Mapping[str, Any]) -> None:
        """Count the factors' levels in a few rows, since it takes seconds to find millions."""
        names, factors = needed_columns(source.names, self.columns, given), {}
        with suppress(InputError):  # Any other mistake is found again, in its true row.
            chunk = source.preview and source.preview(names, self.label_columns())
            if chunk is None or not all(np.isscalar(value) for value in given.values()):
                return
            frame = self.counted(complete_rows(with_options(given, chunk)))
            for label, item in self.formula.variables.items():
                if not any(node.calls(*LEARNERS, *self.scope.functions) for node in item.root.walk()):
                    factors[label] = evaluate(item, frame, self.scope)
        for label, values in factors.items():
            if isinstance(values, Labels):
                check_levels(label, values.used())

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

    def evaluated(self, frame: Frame) -> Evaluated | Survey:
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
            check_levels(label, survey.kinds[label].labels)
        y = np.zeros(frame.n_rows) if isinstance(variables[RESPONSE], Labels) else as_numbers(response).copy()
        block = assemble(DenseDesign(np.empty((frame.n_rows, 0))), y, vectors, frame.positions)[0]
        return Evaluated(frame, block, variables, survey)
