"""What a formula's names stand for, and the evaluation of its expressions."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wilks.data.columns import Labels, Values, as_column
from wilks.data.formula.expressions import Expression, Node
from wilks.data.formula.functions import CONSTANTS, FUNCTIONS, OPERATORS, numbers
from wilks.data.formula.transforms import LEARNERS, Basis
from wilks.errors import InputError, unknown

_ABSENT = object()


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Name the part of the formula in which something went wrong."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, TypeError, ArithmeticError, LookupError, AttributeError) as error:
        cause = re.sub(r"^\S+\(\) ", "it ", str(error)).rstrip(".")  # Python's message starts with our function's name.
        raise InputError(f"Cannot use {label:.200}: {cause:.300}{'' if cause.endswith('?') else '.'}") from error


@dataclass
class Scope:
    """The constants and the caller's functions that a formula uses, and what its transforms have learnt."""

    constants: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Any] = field(default_factory=dict)
    learnt: dict[Node, Any] = field(default_factory=dict)

    def columns_of(self, expressions: Iterable[Expression]) -> list[str]:
        names = (name for expression in expressions for name in expression.root.names())
        return [name for name in dict.fromkeys(names) if name not in self.constants]

    def evaluate(self, node: Node, columns: Mapping[str, Values]) -> Any:
        if node.kind == "name":
            return self.constants[node.value] if node.value in self.constants else columns[node.value]
        if node.kind == "constant":
            return node.value
        if node.kind == "call" and node.value in LEARNERS:
            learnt = self.learnt[node]
            if not callable(learnt):
                return learnt
            return learnt(numbers(self.evaluate(node.children[0], columns)))
        values = [self.evaluate(child, columns) for child in node.children]
        if node.kind == "list":
            return values
        if node.kind == "dict":
            return dict(zip(values[: len(values) // 2], values[len(values) // 2 :], strict=True))
        if node.kind == "operator":
            return OPERATORS[node.value](*values)
        if node.value in self.functions:
            return _call_users(self.functions[node.value], node, values)
        return call(FUNCTIONS[node.value], node, values)


def call(function: Any, node: Node, values: list[Any]) -> Any:
    """Call one of our functions, whose keywords may be spelt as in R: `Boundary.knots` is `boundary_knots`."""
    split = len(values) - len(node.keywords)
    keywords = (keyword.lower().replace(".", "_") for keyword in node.keywords)
    return function(*values[:split], **dict(zip(keywords, values[split:], strict=True)))


def _call_users(function: Any, node: Node, values: list[Any]) -> Any:
    """Call the caller's own function on copies of the columns, as pandas Series."""
    import pandas as pd

    plain = (value.levels.take(value.codes) if isinstance(value, Labels) else value for value in values)
    values = [pd.Series(value, copy=True) if isinstance(value, np.ndarray) else value for value in plain]
    split = len(values) - len(node.keywords)
    result = function(*values[:split], **dict(zip(node.keywords, values[split:], strict=True)))
    if np.ndim(result) == 0:
        return result
    if np.ndim(result) == 2:
        return Basis(np.asarray(result, dtype=np.float64).T, first=0)
    column = as_column(node.value, result)
    if column.missing is not None:
        raise InputError("it gives missing values")
    return column.values


def bind(expressions: Iterable[Expression], columns: Collection[str], names_from: Mapping[str, Any] | None) -> Scope:
    """Find what each name stands for: a column, then one of our constants or functions, then one of the caller's."""
    scope, present = Scope(), set(columns)
    for expression in expressions:
        for node in expression.root.walk():
            if node.kind == "name" and node.value not in present:
                scope.constants[node.value] = _constant(node.value, columns, names_from)
            elif node.kind == "operator" and node.value not in OPERATORS:
                raise InputError(f"Cannot use {expression.label:.200}: formulas lack one of its operators.")
            elif node.kind == "call" and node.value not in FUNCTIONS and node.value not in LEARNERS:
                scope.functions[node.value] = _function(node.value, names_from)
        names = expression.root.names()
        if present.isdisjoint(names):
            if names:
                raise unknown("column", names[0], columns)
            raise InputError(f"Cannot use {expression.label:.200}: it holds no column of the table.")
    return scope


def _callers(name: str, names_from: Mapping[str, Any] | None) -> Any:
    first, *attributes = name.split(".")
    found = _ABSENT if names_from is None else names_from.get(first, _ABSENT)
    for attribute in attributes:
        found = _ABSENT if found is _ABSENT or attribute.startswith("_") else getattr(found, attribute, _ABSENT)
    return found


def _constant(name: str, columns: Collection[str], names_from: Mapping[str, Any] | None) -> Any:
    value = _callers(name, names_from)
    if isinstance(value, int | float | str | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    if name in CONSTANTS:
        return CONSTANTS[name]
    # Sequences become lists, which serve as knots or levels but never pass for a column.
    if isinstance(value, list | tuple | range) or (hasattr(value, "tolist") and not isinstance(value, type)):
        return deepcopy(value.tolist() if hasattr(value, "tolist") else list(value))
    if isinstance(value, dict):
        return deepcopy(value)
    raise unknown("column", name, columns)


def _function(name: str, names_from: Mapping[str, Any] | None) -> Any:
    if name == "cbind":
        raise InputError("cbind(successes, failures) can only be the response, with two arguments.")
    function = _callers(name, names_from)
    if not callable(function):
        if name in ("s", "te", "cr", "cc"):
            raise InputError(f"There is no formula function {name!r}. For a spline, write ns(x, df=4) or bs(x, df=4).")
        raise unknown("formula function", name, [*FUNCTIONS, *LEARNERS])
    return function
