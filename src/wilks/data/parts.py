"""Data in parts, wherever they are kept. Reading is a chain of `map`s, with a `reduce` for each thing learnt."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from wilks.numerics.blocks import add

Merge = Callable[[Any, Any], Any]


class Parts(ABC):
    """A sequence of parts."""

    is_remote = False

    @abstractmethod
    def map(self, function: Callable[[Any], Any]) -> "Parts":
        """The same parts, each transformed."""

    @abstractmethod
    def reduce(self, function: Callable[[Any], Any], merge: Merge = add) -> Any:
        """Apply `function` to each part, and merge the results in order."""

    @abstractmethod
    def first(self, function: Callable[[Any], Any]) -> Any:
        """The first result of `function` that is not None, reading no more parts than that needs."""

    def verify(self) -> None:  # noqa: B027
        """Raise if the parts are known to have changed."""


class Whole(Parts):
    """A single part, in memory, on which each step is done once."""

    def __init__(self, part: Any) -> None:
        self.part = part

    def map(self, function: Callable[[Any], Any]) -> "Whole":
        return Whole(function(self.part))

    def reduce(self, function: Callable[[Any], Any], merge: Merge = add) -> Any:
        return function(self.part)

    def first(self, function: Callable[[Any], Any]) -> Any:
        return function(self.part)


def apply_all(steps: Iterable[Callable[[Any], Any]], part: Any) -> Any:
    for step in steps:
        part = step(part)
    return part
