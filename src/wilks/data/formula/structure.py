"""Which columns a formula's terms have: each factor is coded in full or by contrasts, so that none is redundant."""

from collections.abc import Iterable, Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from wilks.data.formula.contrasts import indicators
from wilks.numerics.coded import written_out
from wilks.numerics.limits import MAX_COEFFICIENTS, MAX_CROSSED_FACTORS, check_limit
from wilks.numerics.types import Array


class Coding(NamedTuple):
    """How a variable becomes columns. A factor has `levels`, and the `matrix` and `endings` of its contrasts."""

    endings: list[str]
    levels: Array | None = None
    level_endings: list[str] | None = None
    matrix: Any = None
    is_boolean: bool = False

    def endings_for(self, full: bool) -> list[str]:
        return self.level_endings or [] if full else self.endings

    def matrix_for(self, full: bool) -> Any:
        return indicators(self.matrix.shape[0]) if full else self.matrix


# Variables whose columns are multiplied out, the first varying fastest. Each has a flag: is it a factor coded in full?
Product = tuple[tuple[str, bool], ...]
Effect = tuple[str, ...]


class Piece(NamedTuple):
    """A product of variables, and the columns that it fills."""

    variables: Product
    columns: range


def effects_by_term(terms: Iterable[Effect], codings: Mapping[str, Coding]) -> dict[Effect, list[Effect]]:
    """A term spans one effect for each subset of its factors. Each effect belongs to the first term that spans it."""
    seen: set[frozenset[str]] = set()
    owned, n_columns = {}, 0
    for term in terms:
        choices = [(label,) if codings[label].levels is None else (label, None) for label in term]
        check_limit("factors in one interaction", sum(map(len, choices)) - len(term), MAX_CROSSED_FACTORS)
        spanned = (tuple(label for label in choice if label is not None) for choice in product(*choices))
        owned[term] = [effect for effect in spanned if frozenset(effect) not in seen]
        seen.update(map(frozenset, owned[term]))
        n_columns += sum(prod(len(codings[label].endings) for label in effect) or 1 for effect in owned[term])
        if n_columns > MAX_COEFFICIENTS:
            check_limit("coefficients", n_columns, MAX_COEFFICIENTS, f"The term {':'.join(term):.200} passes it.")
    return owned


def merged(products: Iterable[Product], factors: set[str]) -> list[Product]:
    """Join effects by the rule: A and A:(contrasts of b) together are A:(b in full)."""
    result: dict[frozenset[tuple[str, bool]], Product] = {}
    for variables in sorted(products, key=len):
        key = frozenset(variables)
        partners = {key - {(label, False)}: label for label, full in variables if label in factors and not full}
        partner = next(filter(partners.__contains__, result), None) if result.keys() & partners.keys() else None
        if partner is None:
            result[key] = variables
        else:
            del result[partner]
            joined = tuple((label, full or label == partners[partner]) for label, full in variables)
            result = {frozenset(item): item for item in merged([*result.values(), joined], factors)}
    return list(result.values())


def column_names(variables: Product, codings: Mapping[str, Coding]) -> list[str]:
    names = [[label + ending for ending in codings[label].endings_for(full)] for label, full in variables]
    return [":".join(reversed(parts)) or "Intercept" for parts in product(*reversed(names))]


def sum_coded(
    pieces: Iterable[Piece], effects: list[Effect], codings: Mapping[str, Coding], n_columns: int
) -> dict[Effect, Array]:
    """For each effect, the matrix that takes the coefficients to that effect's under sum coding.

    A factor's coding C is 1 m' + S R, where S is the sum coding, m holds C's column means and R is C - 1 m' less its
    last row. So a piece adds to each effect of its factors a Kronecker product of R's and m's.
    """
    order = {frozenset(effect): effect for effect in effects}
    # A boolean has one numeric column, but is balanced like any factor where the model allows it.
    balanced = {
        label
        for label, coding in codings.items()
        if coding.is_boolean and all(key - {label} in order for key in order if label in key)
    }
    result = {
        effect: np.zeros((prod(len(codings[label].endings) for label in effect), n_columns)) for effect in effects
    }
    for variables, columns in pieces:
        splits = [_split(label, codings[label], full, label in balanced) for label, full in variables]
        for choice in product(*splits):
            present = [label for label, _ in choice if label is not None]
            effect = order[frozenset(present)]
            block: Array = np.ones((1, 1))
            for _, matrix in choice:
                block = np.kron(matrix, block)
            sizes = [len(codings[label].endings) for label in reversed(present)]
            axes = [present[::-1].index(label) for label in reversed(effect)]
            block = block.reshape(*sizes, len(columns)).transpose(*axes, len(axes))
            result[effect][:, columns.start : columns.stop] += block.reshape(-1, len(columns))
    return result


def _split(label: str, coding: Coding, full: bool, balanced: bool) -> list[tuple[str | None, Array]]:
    if coding.levels is None and not balanced:
        return [(label, np.eye(len(coding.endings)))]
    matrix = np.array([[0.0], [1.0]]) if balanced else written_out(coding.matrix_for(full))
    means = matrix.mean(axis=0, keepdims=True)
    return [(label, matrix[:-1] - means), (None, means)]
