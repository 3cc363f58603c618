"""Dask collections as parts. Only the results of `reduce` travel: they are merged on the workers, in row order."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from wilks.data.parts import Merge, Parts, apply_all
from wilks.data.sources import Chunk, Source, memory_source
from wilks.errors import InputError
from wilks.numerics.blocks import add

_FAN_IN = 8


@dataclass(frozen=True)
class DaskParts(Parts):
    """Dask's delayed partitions, each put through `steps` where it lives."""

    partitions: list[Any]
    steps: tuple[Callable[[Any], Any], ...] = ()
    is_remote = True

    def map(self, function: Callable[[Any], Any]) -> "DaskParts":
        return replace(self, steps=(*self.steps, function))

    def _tasks(self, function: Callable[[Any], Any]) -> Any:
        from dask import delayed

        work = delayed(_Work((*self.steps, function)), traverse=False)  # One copy for all tasks.
        return (delayed(_run)(work, number, part) for number, part in enumerate(self.partitions))

    def reduce(self, function: Callable[[Any], Any], merge: Merge = add) -> Any:
        from dask import delayed

        tasks, merged = list(self._tasks(function)), delayed(partial(_merge_all, merge), name="merge")
        while len(tasks) > 1:
            tasks = [merged(*tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
        return tasks[0].compute(optimize_graph=False)

    def first(self, function: Callable[[Any], Any]) -> Any:
        return next(filter(None, (task.compute() for task in self._tasks(function))), None)


@dataclass(frozen=True)
class _Work:
    steps: tuple[Callable[[Any], Any], ...]


def _run(work: _Work, number: int, part: Any) -> Any:
    try:
        return apply_all(work.steps, part)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from error


def _merge_all(merge: Merge, *results: Any) -> Any:
    return reduce(merge, results)


def _chunk(names: Collection[str], frame: Any) -> Chunk:
    return memory_source(frame).fetch(names, ())


def dask_source(frame: Any) -> Source:
    """Open a Dask DataFrame."""
    if not hasattr(frame, "columns"):
        raise InputError("A formula needs a Dask DataFrame. For a Dask array, use glm_xy.")
    keys = {str(key): key for key in frame.columns}

    def select(names: Collection[str]) -> Any:
        return frame[[keys[name] for name in names]]

    def stream(names: Collection[str], _: Collection[str]) -> DaskParts:
        return DaskParts(select(names).to_delayed(), (partial(_chunk, names),))

    return Source(
        [str(key) for key in frame.columns], lambda names, _: _chunk(names, select(names).compute()), None, stream
    )
