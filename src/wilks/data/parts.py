"""Data in parts, wherever they are kept. Reading a table is a chain of `map`s, with a `reduce` for each thing learnt."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from wilks.numerics.blocks import add

Merge = Callable[[Any, Any], Any]


class Parts(ABC):
    """A sequence of parts."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any]) -> "Parts":
        """The same parts, each transformed."""

    @abstractmethod
    def reduce(self, function: Callable[[Any], Any], merge: Merge = add) -> Any:
        """Apply `function` to each part, and merge the results in order."""


class Whole(Parts):
    """A single part, in memory, on which each step is done once."""

    def __init__(self, part: Any) -> None:
        self.part = part

    def map(self, function: Callable[[Any], Any]) -> "Whole":
        return Whole(function(self.part))

    def reduce(self, function: Callable[[Any], Any], merge: Merge = add) -> Any:
        return function(self.part)
