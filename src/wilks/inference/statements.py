"""Every way in which a user can state a hypothesis, read into one form."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from wilks.data.regression import Term
from wilks.errors import InputError, listed, unknown
from wilks.inference.equations import parse_equations, squeezed
from wilks.inference.hypotheses import Statement
from wilks.numerics.linalg import unit_rows
from wilks.numerics.types import Array


class Naming(Protocol):
    """What a model's coefficients and terms are called. See `Layout`."""

    @property
    def description(self) -> str: ...

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def terms(self) -> Mapping[str, Term]: ...

    def balanced_contrasts(self) -> Mapping[str, Array]: ...


def read_statement(hypothesis: Any, naming: Naming) -> Statement:
    """A string is read as a term, then as a coefficient, then as equations."""
    if isinstance(hypothesis, str):
        return _from_text(hypothesis, naming)
    if isinstance(hypothesis, Mapping) or (hasattr(hypothesis, "to_dict") and np.ndim(hypothesis) == 1):
        return _from_values(dict(hypothesis), naming.names)
    if callable(hypothesis):
        return _from_function(hypothesis, naming.names)
    if not isinstance(hypothesis, list | tuple):
        return _from_matrix(hypothesis, 0.0, naming.names)
    if not hypothesis:
        raise InputError("The hypothesis is empty.")
    first = hypothesis[0]
    if isinstance(first, str | Mapping) or callable(first) or (isinstance(first, tuple) and np.ndim(first[0])):
        return _jointly([read_statement(part, naming) for part in hypothesis])
    if len(hypothesis) == 2 and (isinstance(hypothesis, tuple) or _is_matrix(hypothesis[0])):
        return _from_matrix(hypothesis[0], hypothesis[1], naming.names)
    return _from_matrix(hypothesis, 0.0, naming.names)


def term_statements(naming: Naming, kind: int) -> list[Statement]:
    """The rows of a type II or type III table."""
    if kind == 2:
        interactions = [term for term in naming.terms.values() if len(term.factors) > 1]
        return [_from_term(name, naming, interactions) for name in naming.terms]
    contrasts = naming.balanced_contrasts()
    return [Statement(name, rows, np.zeros(len(rows)), is_term=True) for name, rows in contrasts.items()]


def position_of(name: Any, names: Sequence[str], kind: str = "coefficient") -> int:
    """Where a coefficient stands, or an error that names the nearest."""
    found = _find(str(name), names)
    if found is None:
        raise unknown(kind, name, names)
    return names.index(found)


def _is_matrix(value: Any) -> bool:
    return np.array(value, dtype=object).ndim == 2


def _find(text: str, names: Sequence[str] | Mapping[str, Any]) -> str | None:
    if text in names:
        return text
    wanted = sorted(squeezed(text).split(":"))
    return next((name for name in names if sorted(squeezed(name).split(":")) == wanted), None)


def _from_term(name: str, naming: Naming, others: Iterable[Term]) -> Statement:
    """`others` include every term that contains this one."""
    term = naming.terms[name]
    given = tuple(column for other in others if term.factors < other.factors for column in other.columns)
    rows = unit_rows(term.columns, len(naming.names))
    return Statement(name, rows, np.zeros(len(rows)), given=given, is_term=True)


def _from_text(text: str, naming: Naming) -> Statement:
    names = naming.names
    if (term := _find(text, naming.terms)) is not None:
        return _from_term(term, naming, naming.terms.values())
    if (name := _find(text, names)) is not None:
        return Statement(name, unit_rows([names.index(name)], len(names)), np.zeros(1))
    if text.strip().isidentifier():
        raise unknown("term or coefficient", text, [*naming.terms, *names])
    equations = parse_equations(text, names)
    forms = np.reshape([row for row in equations if not callable(row)], (-1, len(names) + 1))
    return _checked(Statement(text, forms[:, :-1], -forms[:, -1], tuple(each for each in equations if callable(each))))


def _checked(statement: Statement) -> Statement:
    if not statement.curves and not statement.rows.any():
        raise InputError(f"{statement.label!r:.200} does not depend on any coefficient.")
    return statement


def finite_numbers(what: str, values: Any) -> Array:
    """An array of floats, or an error that names `what`."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers: {error}.") from error
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite.")
    return array


def _from_values(nulls: dict[Any, Any], names: Sequence[str]) -> Statement:
    values = finite_numbers("The null values", list(nulls.values()))
    if not nulls or values.ndim != 1:
        raise InputError("Give one null value for each coefficient that is named, and name at least one.")
    label = listed(f"{name} = {value:g}" for name, value in zip(nulls, values, strict=True))
    return Statement(label, unit_rows([position_of(name, names) for name in nulls], len(names)), values)


def _from_matrix(matrix: Any, values: Any, names: Sequence[str]) -> Statement:
    rows = np.atleast_2d(finite_numbers("The hypothesis matrix", matrix))
    values = finite_numbers("The null values", values).ravel()
    if hasattr(matrix, "columns") and all(isinstance(column, str) for column in matrix.columns):
        rows = rows @ unit_rows([position_of(column, names) for column in matrix.columns], len(names))
    if rows.ndim != 2 or rows.shape[1] != len(names):
        raise InputError(f"The hypothesis matrix needs a column for each of {len(names)} coefficients: {rows.shape}.")
    if len(values) not in (1, len(rows)):
        raise InputError(f"The hypothesis has {len(rows)} rows but {len(values)} null values.")
    return _checked(Statement("the linear hypothesis", rows, np.resize(values, len(rows))))


def _from_function(function: Callable[[Any], Any], names: Sequence[str]) -> Statement:
    import pandas as pd

    class Coefficients(pd.Series):
        """Indexed by name, and also by position."""

        def __getitem__(self, key: Any) -> Any:
            return self.iloc[key] if isinstance(key, int | np.integer) else super().__getitem__(key)

    index = pd.Index(names)

    def curve(coefficients: Array) -> Array:
        try:
            return np.array(function(Coefficients(coefficients, index)), dtype=float).ravel()
        except KeyError as error:
            raise unknown("coefficient", error.args[0], names) from error
        except ArithmeticError:
            return np.full(1, np.nan)

    return Statement("the function", np.empty((0, len(names))), np.empty(0), (curve,))


def _jointly(parts: list[Statement]) -> Statement:
    rows = np.vstack([part.rows for part in parts])
    given = {column for part in parts for column in part.given} - set(np.flatnonzero(rows.any(axis=0)))
    return Statement(
        listed(part.label for part in parts),
        rows,
        np.concatenate([part.values for part in parts]),
        tuple(curve for part in parts for curve in part.curves),
        tuple(sorted(given)),
        all(part.is_term for part in parts),
    )
