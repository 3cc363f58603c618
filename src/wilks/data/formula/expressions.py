"""The words of a formula, and the arithmetic inside its calls as a tree that can hold nothing else."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from wilks.errors import InputError
from wilks.numerics.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH, check_limit

_LETTER = r"[^\s\x00-/:-@\[-^`{-\x7f]"
_TOKEN = re.compile(
    rf"""\s*(?:
    (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{_LETTER}|\.))
    |(?:(?:base|stats|splines)::)?(?P<name>\.?{_LETTER}(?:{_LETTER}|\.)*)
    |(?P<quoted>`[^`]+`)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<symbol>%in%|%/%|%%|\*\*|//|[<>=!]=|\S))""",
    re.VERBOSE,
)
OPENERS, CLOSERS = ("(", "[", "{"), (")", "]", "}")

# R's operators, with R's precedence: in Python, ^ is exclusive or, and & binds more tightly than a comparison.
_R_SPELLINGS = {"^": "**", "%%": "%", "%/%": "//", "%in%": "in", "&": "and", "|": "or", "!": "not"}
_LITERALS = ("True", "False", "None")
_WORD_OPERATORS = ("in", "and", "or")
_RANGE = re.compile(r"(?<=[(,=] )(- )?([0-9]{1,4}) : ([0-9]{1,4})(?= [,)])")


class Token(NamedTuple):
    kind: str
    text: str


class Node(NamedTuple):
    """A "name", a "constant", a "list", a "dict", an "operator" or a "call", whose last arguments have `keywords`."""

    kind: str
    value: Any
    children: tuple["Node", ...] = ()
    keywords: tuple[str, ...] = ()

    def walk(self) -> Iterator["Node"]:
        """Every node, each after its children."""
        for child in self.children:
            yield from child.walk()
        yield self

    def names(self) -> list[str]:
        return [node.value for node in self.walk() if node.kind == "name"]

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions


class Expression(NamedTuple):
    """A tree, and its label as formulaic spells it."""

    label: str
    root: Node


def tokenize(formula: str) -> list[Token]:
    """Cut a formula into words, and check its length and brackets."""
    check_limit("characters in the formula", len(formula), MAX_FORMULA_LENGTH, "Write `.` for all other columns.")
    tokens = [Token(found.lastgroup or "", found[found.lastindex or 0]) for found in _TOKEN.finditer(formula.strip())]
    expected: list[str] = []
    for _, text in tokens:
        if text in OPENERS:
            expected.append(CLOSERS[OPENERS.index(text)])
            check_limit("nested brackets in the formula", len(expected), MAX_FORMULA_DEPTH)
        elif text in CLOSERS and (not expected or expected.pop() != text):
            raise InputError(f"The formula has a {text!r} that closes nothing.")
        elif text in ("`", "'", '"'):
            raise InputError(f"The formula has a quote ({text}) that is not closed.")
    if expected:
        raise InputError(f"The formula lacks a closing {expected[-1]!r}.")
    return tokens


def parse_expression(tokens: Sequence[Token]) -> Expression:
    """Read a column's name, a call or some arithmetic."""
    if len(tokens) == 1 and tokens[0].kind in ("name", "quoted"):
        name = tokens[0].text.strip("`")
        return Expression(name, Node("name", name))
    words, spellings = [], {}
    for position, (kind, text) in enumerate(tokens):
        follows_value = position > 0 and (tokens[position - 1].kind != "symbol" or tokens[position - 1].text in CLOSERS)
        if kind in ("name", "quoted") and text not in _LITERALS and not (follows_value and text in _WORD_OPERATORS):
            spellings[f"n{position}"] = text  # Stand-ins let any name through Python's parser.
            text = f"n{position}"
        words.append(_R_SPELLINGS.get(text, text))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _Respell(spellings).visit(ast.parse(_RANGE.sub(_as_call, " ".join(words)), mode="eval").body)
        root = _convert(tree, 0)
        return Expression(ast.unparse(tree), root)
    except InputError:
        raise
    except (RecursionError, MemoryError) as error:
        raise InputError(f"An expression in the formula has over {MAX_FORMULA_DEPTH} nested operations.") from error
    except (SyntaxError, ValueError) as error:
        written = " ".join(token.text for token in tokens)
        raise InputError(
            f"Cannot read {written!r:.200} in the formula. Put a name with spaces or symbols in `backticks`."
        ) from error


def _as_call(found: re.Match[str]) -> str:
    """R's `1:4`, where it is a whole argument."""
    return f"seq({found[1] or ''}{found[2]}, {found[3]})"


class _Respell(ast.NodeTransformer):
    """Put the user's names back, and write logic with the operators that work on whole columns."""

    def __init__(self, spellings: dict[str, str]) -> None:
        self.spellings = spellings

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(self.spellings.get(node.id, node.id))

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        return ast.keyword(self.spellings.get(node.arg or ""), self.visit(node.value))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda left, right: ast.BinOp(left, operator, right), map(self.visit, node.values))

    def visit_Not(self, _: ast.Not) -> ast.AST:
        return ast.Invert()


def _convert(tree: ast.AST, depth: int) -> Node:
    """Keep only what a formula may hold: there is no node for attributes, indexing, lambdas or comprehensions."""
    check_limit("nested operations in the formula", depth, MAX_FORMULA_DEPTH)

    def each(*children: ast.AST) -> tuple[Node, ...]:
        return tuple(_convert(child, depth + 1) for child in children)

    match tree:
        case ast.Name(name):
            return Node("name", name.strip("`"))
        case ast.Constant(value) if value is None or isinstance(value, int | float | str):
            return Node("constant", value)
        case ast.List(items) | ast.Tuple(items):
            return Node("list", None, each(*items))
        case ast.Dict(keys, values) if None not in keys:
            return Node("dict", None, each(*filter(None, keys), *values))
        case ast.BinOp(left, operator, right):
            return Node("operator", type(operator).__name__, each(left, right))
        case ast.UnaryOp(sign, operand):
            return Node("operator", type(sign).__name__, each(operand))
        case ast.Compare(left, [comparison], [right]):
            return Node("operator", type(comparison).__name__, each(left, right))
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return Node("name", name)
        case ast.Call(ast.Name(name), arguments, keywords) if all(keyword.arg for keyword in keywords):
            children = each(*arguments, *(keyword.value for keyword in keywords))
            return Node("call", name, children, tuple(str(keyword.arg) for keyword in keywords))
    raise InputError(
        "A formula may hold only columns, numbers, text, arithmetic, single comparisons and function calls."
    )
