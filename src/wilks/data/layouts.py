"""Names for coefficients that no formula made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wilks.data.regression import Layout, Term
from wilks.errors import InputError
from wilks.numerics.caching import cached_property
from wilks.numerics.types import Array


def entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """`name` for a number, and `name[0]`, `name[1]`, ... for an array."""
    return [f"{name}[{','.join(map(str, index))}]" if index else name for index in np.ndindex(shape)]


@dataclass(frozen=True)
class PlainNames:
    """Coefficients in a row. Each is a term of its own, unless `groups` gathers their positions under other names."""

    description: str
    names: tuple[str, ...]
    groups: Mapping[str, Sequence[int]] | None = None

    @staticmethod
    def of_groups(description: str, groups: Mapping[str, Sequence[str]]) -> "PlainNames":
        """Terms in order, each with its coefficients' names."""
        names = tuple(name for members in groups.values() for name in members)
        places = {name: place for place, name in enumerate(names)}
        if len(places) < len(names):
            raise InputError("Two coefficients would have the same name. Rename one.")
        return PlainNames(description, names, {key: [places[name] for name in each] for key, each in groups.items()})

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
