"""A formula as fitted: its columns, its terms, and how to code more rows in the same way."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wilks.data.columns import Labels, as_labels, as_numbers
from wilks.data.formula.expressions import Expression
from wilks.data.formula.frames import Frame, Variable, complete_rows, evaluate, evaluate_numbers, summed
from wilks.data.formula.inputs import fetch, open_source, option_expressions, row_labels
from wilks.data.formula.matrix import MatrixBuilder
from wilks.data.formula.scope import Scope, blaming
from wilks.data.formula.structure import Coding, Effect, Piece, column_names, effects_by_term, merged, sum_coded
from wilks.data.formula.terms import Formula
from wilks.data.formula.transforms import Basis
from wilks.data.regression import NewRows, Term, require, total_offset
from wilks.errors import InputError, listed
from wilks.numerics.types import Array


@dataclass(frozen=True)
class FormulaLayout:
    """See `Layout`. `fitted_offsets` has the `offset` and `exposure` of the fit: a column's name, a number or None."""

    description: str
    names: tuple[str, ...]
    terms: dict[str, Term]
    formula: Formula
    scope: Scope
    codings: dict[str, Coding]
    pieces: list[Piece]
    effects: dict[Effect, list[Effect]]
    fitted_offsets: dict[str, Any]

    def balanced_contrasts(self) -> dict[str, Array]:
        effects = [effect for owned in self.effects.values() for effect in owned]
        matrices = sum_coded(self.pieces, effects, self.codings, len(self.names))
        named = {term_name(term, self.formula): owned for term, owned in self.effects.items()}
        return {name: np.vstack([matrices[effect] for effect in named[name]]) for name in self.terms}

    def lenders(self) -> list[set[str]]:
        """For each term, the terms that hold columns which it would have without them, as a in `0 + a + b` does."""
        owners = {frozenset(effect): term for term, owned in self.effects.items() for effect in owned}
        spans = {
            term_name(term, self.formula): effects_by_term([term], self.codings)[term] for term in self.formula.terms
        }
        return [{term_name(owners[frozenset(e)], self.formula) for e in spans[name]} for name in self.terms]

    def with_terms(self, names: Collection[str]) -> "FormulaLayout":
        """The layout of the formula with only these terms, which include their `lenders`. Transforms stay as learnt."""
        terms = tuple(term for term in self.formula.terms if term_name(term, self.formula) in names)
        formula, hides_intercept = (
            self.formula._replace(terms=terms),
            () in self.effects and "Intercept" not in self.names,
        )

        def spelt(label: str) -> str:
            return f"`{label}`" if formula.mentioned[label].root.kind == "name" and not label.isidentifier() else label

        parts = ["0"] * (not formula.intercept) + [":".join(map(spelt, term)) for term in terms]
        right = " + ".join([*(parts or ["1"]), *(offset.label for offset in formula.offsets)])
        text = f"{_left_side(self.description)} ~ {right}"
        codings = {label: self.codings[label] for label in formula.variables}
        return lay_out(text, formula, self.scope, codings, self.fitted_offsets, hides_intercept)

    def encode(self, data: Any, options: Mapping[str, Any]) -> NewRows:
        given = {name: options[name] for name in ("offset", "exposure") if options.get(name) is not None}
        options = self.fitted_offsets | given
        for name, value in options.items():
            if value is None:
                raise InputError(f"The model was fitted with an array as {name}, so give {name} for the new rows too.")
        variables, vectors = self.formula.variables, option_expressions(options)
        names = self.scope.columns_of([*variables.values(), *self.formula.offsets])
        source = open_source(data, [*names, *(value for value in options.values() if isinstance(value, str))])
        factors = [name for name, coding in self.codings.items() if coding.levels is not None]
        chunk = fetch(source, names, options, self.scope.columns_of(variables[label] for label in factors))
        frame = complete_rows(chunk)
        values = {label: evaluate(variable, frame, self.scope) for label, variable in variables.items()}
        x = MatrixBuilder(self.pieces, self.codings, frame.n_rows).build(self.arrays(values, frame), frame.n_rows)
        complete = np.zeros(chunk.n_rows, dtype=bool)
        complete[slice(None) if frame.positions is None else frame.positions] = True
        return NewRows(x, self._offset(vectors, frame), complete, row_labels(source.index, None))

    def _offset(self, options: Mapping[str, Expression], frame: Frame) -> Array | None:
        vectors = {name: evaluate_numbers(column, frame, self.scope).copy() for name, column in options.items()}
        if "exposure" in vectors:
            require(vectors["exposure"] >= 0, "exposure", vectors["exposure"], "zero or more", frame.positions)
        if (written := summed(self.formula.offsets, frame, self.scope)) is not None:
            vectors["offset"] = written + vectors.get("offset", 0.0)
        with np.errstate(divide="ignore"):
            return total_offset(vectors)

    def arrays(self, variables: Mapping[str, Variable], frame: Frame) -> dict[str, Array]:
        """Each factor's codes among the fitted levels, and each numeric variable's columns."""
        return {label: _array(label, variables[label], coding, frame) for label, coding in self.codings.items()}


def _array(label: str, values: Variable, coding: Coding, frame: Frame) -> Array:
    if isinstance(values, Basis):
        return values.values
    if not frame.n_rows:  # A column with no values has no telling type.
        return np.empty((1, 0)) if coding.levels is None else np.empty(0, dtype=np.intp)
    if coding.levels is None:
        if isinstance(values, Labels):
            with blaming(label):
                return as_numbers(values)
        return as_numbers(values)[None]
    labels = as_labels(values)
    if labels.levels.dtype.kind == "i" and isinstance(coding.levels[0], str):  # New rows may lack the level "3+".
        labels = replace(labels, levels=labels.levels.astype(str))
    codes = labels.positions_in(coding.levels)
    if codes is not labels.codes and (codes < 0).any():
        row = int(codes.argmin())
        raise InputError(
            f"{label} has the level {labels.level_at(row)!r:.100} in row {frame.row_number(row):,}, "
            f"which the fitted rows did not have. They had: {listed(coding.levels)}."
        )
    return codes


def _left_side(formula: str) -> str:
    return re.split(r"~(?=(?:[^`]*`[^`]*`)*[^`]*$)", formula, maxsplit=1)[0].strip()


def term_name(term: Effect, formula: Formula) -> str:
    quoted = (":" in label and formula.mentioned[label].root.kind == "name" for label in term)
    return ":".join(f"`{label}`" if quote else label for label, quote in zip(term, quoted, strict=True))


def lay_out(
    text: str, formula: Formula, scope: Scope, codings: dict[str, Coding], offsets: dict[str, Any], drop_intercept: bool
) -> FormulaLayout:
    """Give each term its columns. With `drop_intercept`, factors are coded as if there were an intercept."""
    effects = effects_by_term([()] * (formula.intercept or drop_intercept) + list(formula.terms), codings)
    factors = {label for label, coding in codings.items() if coding.levels is not None}
    names: list[str] = []
    pieces, terms = [], {}
    for term, owned in effects.items():
        if not term and drop_intercept:
            continue
        first = len(names)
        for variables in merged((tuple((label, False) for label in effect) for effect in owned), factors):
            if added := column_names(variables, codings):
                pieces.append(Piece(variables, range(len(names), len(names) + len(added))))
                names += added
        if term and len(names) > first:
            terms[term_name(term, formula)] = Term(tuple(range(first, len(names))), frozenset(term))
    if not names:
        raise InputError("The formula leaves no coefficient to estimate.")
    if len(set(names)) < len(names):
        raise InputError(f"Two coefficients would be named {Counter(names).most_common(1)[0][0]!r}. Rename a column.")
    return FormulaLayout(text, tuple(names), terms, formula, scope, codings, pieces, effects, offsets)
