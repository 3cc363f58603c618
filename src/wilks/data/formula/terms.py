"""The algebra of terms: `y ~ (a + b)^2 - a:b` to a response, offsets and an ordered list of terms."""

from functools import lru_cache
from typing import NamedTuple

from wilks.data.formula.expressions import CLOSERS, OPENERS, Expression, Token, parse_expression, tokenize
from wilks.errors import InputError
from wilks.numerics.limits import MAX_COEFFICIENTS, check_limit

_MOST_STEPS = 30 * MAX_COEFFICIENTS
_END = Token("symbol", "")
_FEWER = "Use fewer or lower interactions."

# A term is its variables in the order written, keyed by their set. The empty term is the intercept.
Terms = dict[frozenset[str], tuple[str, ...]]


class Formula(NamedTuple):
    """A parsed formula. `mentioned` also has the variables that it takes away again."""

    response: Expression | None
    terms: tuple[tuple[str, ...], ...]
    intercept: bool
    offsets: tuple[Expression, ...]
    mentioned: dict[str, Expression]
    has_dot: bool

    @property
    def variables(self) -> dict[str, Expression]:
        return {label: self.mentioned[label] for term in self.terms for label in term}


@lru_cache(maxsize=256)
def parse_formula(formula: str, dot: tuple[str, ...] | None = None) -> Formula:
    """Parse a formula, in which `.` stands for the columns in `dot`."""
    tokens = tokenize(formula)
    tilde = _top_level_tilde(tokens)
    response = parse_expression(tokens[:tilde]) if tilde > 0 else None
    parser = _Parser(tokens[tilde + 1 :], dot)
    terms = [term for term in parser.sum().values() if term]
    if parser.next != _END:
        raise parser.unexpected()
    if response and (response.label,) in terms:
        raise InputError(f"The response {response.label:.200} is also a term. Remove it from the right of ~.")
    offsets = {label for label, variable in parser.mentioned.items() if variable.root.calls("offset")}
    for term in terms:
        if len(term) > 1 and not offsets.isdisjoint(term):
            raise InputError(f"An offset cannot be part of an interaction, as in {':'.join(term)!r:.200}.")
    return Formula(
        response,
        tuple(sorted((term for term in terms if term[0] not in offsets), key=len)),
        parser.intercept,
        tuple(parser.mentioned[term[0]] for term in terms if term[0] in offsets),
        parser.mentioned,
        parser.has_dot,
    )


def _top_level_tilde(tokens: list[Token]) -> int:
    depth = 0
    for position, token in enumerate(tokens):
        depth += (token.text in OPENERS) - (token.text in CLOSERS)
        if token.text == "~" and not depth:
            return position
    return -1


class _Parser:
    """Recursive descent, from the loosest operator to the tightest: + -, then * / %in%, then :, then ^."""

    def __init__(self, tokens: list[Token], dot: tuple[str, ...] | None) -> None:
        self.tokens, self.position = [*tokens, _END], 0
        self.dot, self.has_dot = dot, False
        self.intercept = True
        self.mentioned: dict[str, Expression] = {}
        self.steps = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def accept(self, *symbols: str) -> str:
        """Step over the next word if it is one of these, and return it."""
        text = self.next.text
        if text not in symbols:
            return ""
        self.position += 1
        return text

    def sum(self) -> Terms:
        terms: Terms = {}
        while True:
            adding = True
            while sign := self.accept("+", "-"):
                adding ^= sign == "-"
            if self.accept("0"):
                self.intercept = not adding
            else:
                self.merge(terms, self.product(), adding)
            if self.next.text not in ("+", "-"):
                return terms

    def merge(self, terms: Terms, others: Terms, adding: bool = True) -> Terms:
        self.spend(len(others))
        if frozenset() in others:
            self.intercept = adding
        for key, term in others.items():
            if adding:
                terms.setdefault(key, term)
            else:
                terms.pop(key, None)
        check_limit("terms in the formula", len(terms), MAX_COEFFICIENTS, _FEWER)
        return terms

    def product(self) -> Terms:
        terms = self.interaction()
        while operator := self.accept("*", "/", "%in%"):
            others = self.interaction()
            if operator == "*":
                crossed = self.cross(terms, others)
                self.merge(self.merge(terms, others), crossed)
            elif operator == "/":
                self.merge(terms, self.cross(self.joined(terms), others))
            else:
                terms = self.cross(terms, self.joined(others))
        return terms

    def joined(self, terms: Terms) -> Terms:
        """The one term that has all the variables of these."""
        self.spend(len(terms))
        variables = tuple(dict.fromkeys(label for term in terms.values() for label in term))
        return {frozenset(variables): variables}

    def interaction(self) -> Terms:
        terms = self.power()
        while self.accept(":"):
            terms = self.cross(terms, self.power())
        return terms

    def power(self) -> Terms:
        is_single = self.next.text not in ("(", ".")
        terms = base = self.atom()
        if self.accept("^", "**"):
            if is_single:  # R takes x^2 for x alone, which is never what was meant.
                raise InputError("Outside I(), ^ crosses terms, as in (a + b)^2. For a power, write I(x^2).")
            digits = self.next.text
            if not (digits.isascii() and digits.isdigit() and 0 < float(digits) < 1e9):
                raise InputError("A power of terms must be a positive whole number. For arithmetic, write I(x^0.5).")
            self.position += 1
            for _ in range(min(int(float(digits)), len(base)) - 1):
                terms = self.cross(terms, base)
        return terms

    def cross(self, left: Terms, right: Terms) -> Terms:
        terms: Terms = {}
        for left_key, first in left.items():
            self.spend(len(right) * (1 + len(first) // 16))
            for right_key, second in right.items():
                if (key := left_key | right_key) not in terms:
                    self.spend(len(second) // 4)
                    terms[key] = first + tuple(label for label in second if label not in left_key)
            check_limit("terms in the formula", len(terms), MAX_COEFFICIENTS, _FEWER)
        return terms

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise InputError(f"Too many terms in the formula to multiply out. {_FEWER}")

    def atom(self) -> Terms:
        if self.accept("("):
            terms = self.sum()
            if not self.accept(")"):
                raise self.unexpected()
            return terms
        if self.accept("1"):
            return {frozenset(): ()}
        if self.accept("."):
            self.has_dot = True
            self.spend(len(self.dot or ()))
            return self.variables(*(parse_expression([Token("quoted", name)]) for name in self.dot or ()))
        start = self.position
        if self.next.text == "{":
            self.skip_brackets()
            return self.variables(parse_expression(self.tokens[start + 1 : self.position - 1]))
        if self.next.kind not in ("name", "quoted"):
            raise self.unexpected()
        self.position += 1
        if self.next.text == "(":
            self.skip_brackets()
        return self.variables(parse_expression(self.tokens[start : self.position]))

    def skip_brackets(self) -> None:
        depth = 0
        while True:
            depth += (self.next.text in OPENERS) - (self.next.text in CLOSERS)
            self.position += 1
            if not depth:
                return

    def variables(self, *expressions: Expression) -> Terms:
        for expression in expressions:
            if self.mentioned.setdefault(expression.label, expression) != expression:
                raise InputError(f"{expression.label!r:.200} is both a column and an expression. Rename the column.")
        return {frozenset([label]): (label,) for label, _ in expressions}

    def unexpected(self) -> InputError:
        kind, text = self.next
        if not text:
            return InputError("The formula ends where a term should follow. For an intercept alone, write y ~ 1.")
        advice = {
            "|": "Random effects are not supported; for grouped rows, give `cluster`.",
            "~": "A formula has one ~.",
            "$": "Name a column alone, without its table.",
            "=": "Write a formula as y ~ a + b.",
        }.get(text, "Join terms with +, and put a name with spaces or symbols in `backticks`.")
        if kind == "number" or text in ("<", ">", "<=", ">=", "==", "!="):
            advice = "Put arithmetic and comparisons inside I(), as in I(2 * x) or I(x > 0)."
        return InputError(f"The formula has an unexpected {text!r:.100}. {advice}")
