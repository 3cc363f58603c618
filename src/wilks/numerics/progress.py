"""A progress bar that appears only on a terminal, and only once the work has proved long."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 1.0
_one_bar = threading.Lock()


def with_progress(items: Iterable[Item], total: int | None, description: str) -> Iterator[Item]:
    """Yield the items, with a bar on standard error if they take more than a second."""
    deadline = time.monotonic() + _QUIET_SECONDS
    remaining = iter(items)
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() > deadline and sys.stderr and sys.stderr.isatty() and _one_bar.acquire(blocking=False):
            try:
                yield from _under_bar(remaining, done, total, description)
            finally:
                _one_bar.release()


def _under_bar(items: Iterator[Item], done: int, total: int | None, description: str) -> Iterator[Item]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
