"""Names for coefficients that no formula made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wilks.data.regression import Layout, Term
from wilks.numerics.types import Array


@dataclass(frozen=True)
class PlainNames:
    """Coefficients in a row. Each is a term of its own, unless `groups` gathers their positions under other names."""

    description: str
    names: tuple[str, ...]
    groups: Mapping[str, Sequence[int]] | None = None

    @cached_property
    def terms(self) -> dict[str, Term]:
        groups = {name: [place] for place, name in enumerate(self.names)} if self.groups is None else self.groups
        return {name: Term(tuple(columns), frozenset([name])) for name, columns in groups.items()}

    def balanced_contrasts(self) -> dict[str, Array]:
        identity = np.eye(len(self.names))
        return {name: identity[list(term.columns)] for name, term in self.terms.items()}


@dataclass(frozen=True)
class ByClass:
    """A design's columns, once for each class but the baseline."""

    layout: Layout
    classes: tuple[Any, ...]

    @property
    def description(self) -> str:
        return self.layout.description

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{level}~{name}" for level in self.classes[1:] for name in self.layout.names)

    @cached_property
    def terms(self) -> dict[str, Term]:
        firsts = range(0, len(self.names), len(self.layout.names))
        return {
            name: term._replace(columns=tuple(first + column for first in firsts for column in term.columns))
            for name, term in self.layout.terms.items()
        }

    def balanced_contrasts(self) -> dict[str, Array]:
        identity = np.eye(len(self.classes) - 1)
        return {name: np.kron(identity, rows) for name, rows in self.layout.balanced_contrasts().items()}
