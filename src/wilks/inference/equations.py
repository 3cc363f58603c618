"""Equations in the coefficients' names, such as "2*a - `my b` = 1e-3". They are parsed, and never executed."""

import ast
import itertools
import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from wilks.errors import InputError, unknown
from wilks.numerics.limits import MAX_HYPOTHESIS_LENGTH, check_limit
from wilks.numerics.types import Array

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "expit": special.expit,
    "logit": special.logit,
}
_PLACEHOLDER = "_coefficient_"

Curve = Callable[[Array], Array]


class _NotLinearError(Exception):
    pass


def squeezed(name: str) -> str:
    """A name without the differences in spelling that do not matter."""
    return re.sub(r"[\s`]", "", name).replace("^", "**").replace('"', "'")


def parse_equations(text: str, names: Sequence[str]) -> list[Array | Curve]:
    """Each equation as a row r with r @ [coef, 1] = 0 or, if it is not linear, as a function that is zero.

    Commas separate equations, `a = b = 0` is two of them, and an expression alone is compared with zero.
    """
    check_limit("characters in the hypothesis", len(text), MAX_HYPOTHESIS_LENGTH, "Give a matrix and values instead.")
    source = re.sub(r"(?<![<>!=])==?", "==", _with_placeholders(text, names)).replace("^", "**")
    try:
        tree = ast.parse(f"({source.strip()},)", mode="eval").body
        differences = [part for node in getattr(tree, "elts", [tree]) for part in _differences(node)]
        return [_equation(difference, names) for difference in differences]
    except InputError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError) as error:
        if re.fullmatch(r"[^=+*/]*", text):
            raise unknown("term or coefficient", text, names) from error
        raise InputError(f"Cannot read the hypothesis {text!r:.200}. Write it like '2*a - `my b` = 1'.") from error


def _with_placeholders(text: str, names: Sequence[str]) -> str:
    """Swap each coefficient's name, however odd, for an identifier."""
    compact = squeezed(text)
    present = {name: index for index, name in enumerate(names) if squeezed(name) in compact}
    loose = {squeezed(name): index for name, index in present.items()}
    bare = sorted((name for name in present if not re.fullmatch(r"[\d.\s]*|[-+*/^=,()]", name)), key=len, reverse=True)
    spellings = (
        r"\s*".join(r"(?:\*\*|\^)" if token == "**" else re.escape(token) for token in re.findall(r"\*\*|\w+|\S", name))
        for name in bare
    )
    pattern = rf"(?<![\w.])(?:{'|'.join(spellings) or '(?!)'})(?![\w.]|\s*\()|`([^`]*)`"

    def placeholder(match: re.Match[str]) -> str:
        name = match[0] if match[1] is None else match[1]
        index = present.get(name, loose.get(squeezed(name)))
        if index is None:
            raise unknown("coefficient", name, names)
        return f" {_PLACEHOLDER}{index} "

    return re.sub(pattern, placeholder, text)


def _differences(node: ast.expr) -> list[ast.expr]:
    if not isinstance(node, ast.Compare):
        return [node]
    if not all(isinstance(sign, ast.Eq) for sign in node.ops):
        raise InputError("A hypothesis is an equality: write it with =.")
    return [ast.BinOp(left, ast.Sub(), right) for left, right in itertools.pairwise([node.left, *node.comparators])]


def _equation(node: ast.expr, names: Sequence[str]) -> Array | Curve:
    def curve(coefficients: Array) -> Array:
        return np.atleast_1d(_evaluate(node, names, coefficients.__getitem__, _apply))

    curve(np.ones(len(names)))  # Every name and construct is checked here, once.
    try:
        row = _evaluate(node, names, partial(_unit_form, len(names)), partial(_apply_to_forms, len(names)))
    except _NotLinearError:
        return curve
    row = _as_form(len(names), row)
    if not np.isfinite(row).all():
        raise InputError("The hypothesis holds a number that is not finite.")
    return row


def _evaluate(
    node: ast.expr, names: Sequence[str], coefficient: Callable[[int], Any], apply: Callable[..., Any]
) -> Any:
    match node:
        case ast.Constant(value=int() | float() as value):
            return np.float64(value)
        case ast.Name(id=name):
            index = name.removeprefix(_PLACEHOLDER)
            if index == name or not index.isdecimal() or int(index) >= len(names):
                raise unknown("term or coefficient", name, names)
            return coefficient(int(index))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            function, operands = _OPERATORS[type(sign)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            function, operands = _OPERATORS[type(sign)], [operand]
        case ast.Call(ast.Name(id=name), [operand], []) if name in _FUNCTIONS:
            function, operands = _FUNCTIONS[name], [operand]
        case ast.Subscript() | ast.Attribute() | ast.Call():
            spelt = re.sub(rf"{_PLACEHOLDER}(\d+)", lambda match: names[int(match[1]) % len(names)], ast.unparse(node))
            raise unknown("term or coefficient", spelt, names)
        case _:
            raise SyntaxError("not arithmetic")
    return apply(function, *(_evaluate(operand, names, coefficient, apply) for operand in operands))


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    return function(*operands)


def _unit_form(size: int, index: int) -> Array:
    return (np.arange(size + 1) == index).astype(float)


def _as_form(size: int, value: Any) -> Array:
    return value if np.ndim(value) else np.append(np.zeros(size), value)


def _apply_to_forms(size: int, function: Callable[..., Any], *operands: Any) -> Any:
    """Arithmetic on numbers and on linear forms, whose last entry is the constant."""
    is_form = [np.ndim(operand) > 0 for operand in operands]
    if any(is_form) and function in (operator.add, operator.sub, operator.neg, operator.pos):
        return function(*(_as_form(size, operand) for operand in operands))
    scales = (function is operator.mul and not all(is_form)) or (function is operator.truediv and not is_form[1])
    if any(is_form) and not scales:
        raise _NotLinearError
    return function(*operands)
