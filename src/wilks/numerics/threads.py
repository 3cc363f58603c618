"""Our own threads, each with a single BLAS thread inside.

We use as many threads as BLAS was allowed, so `OMP_NUM_THREADS` and threadpoolctl govern both.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, reduce
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()

# Until a process has freed one large array, glibc returns every working array's pages to the system, and fetching them
# again triples the time of a simulation. This array is never touched, so it costs nothing.
np.empty(3_000_000)


class _BlasLimit:
    """The process-wide BLAS limit, held while at least one caller needs it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.allowed: list[int] = []

    def acquire(self) -> int:
        with self.lock:
            if not self.users:
                self.allowed = [library.get_num_threads() for library in _libraries()]
                for library in _libraries():
                    library.set_num_threads(1)
            self.users += 1
            return min(self.allowed) if self.allowed else os.cpu_count() or 1

    def release(self) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.restore()

    def restore(self) -> None:
        for library, threads in zip(_libraries(), self.allowed, strict=True):
            library.set_num_threads(threads)


_limit = _BlasLimit()


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _mark_worker() -> None:
    _worker.inside = True
    np.seterr(all="ignore")  # Overflow is judged from the sums, as it is on the calling thread.


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "wilks", _mark_worker)


def _reset_in_child() -> None:
    """A forked child inherits the limit and the pools, but none of the threads that would release them."""
    global _limit
    if _limit.users:
        _limit.restore()
    _limit = _BlasLimit()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


@contextmanager
def single_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that it had."""
    limit = _limit
    threads = limit.acquire()
    try:
        yield threads
    finally:
        limit.release()


def single_blas_thread_for(products: float) -> AbstractContextManager[object]:
    """`single_blas_thread`, unless the work is too small for BLAS to share out.

    Its threads spin while idle, which takes the cores from ours, and on a busy machine they wait on one another.
    """
    return single_blas_thread() if products > 200_000 else nullcontext()


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """Yield `function(item)` in order. Only a few items are in flight, which bounds memory and the wait on Ctrl-C."""
    with single_blas_thread() as threads:
        if threads == 1 or getattr(_worker, "inside", False):
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(_pool(threads).submit(function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def parallel_reduce(
    function: Callable[[Item], Result], items: Sequence[Item], merge: Callable[[Result, Result], Result]
) -> Result:
    """Merge `function(item)` in order. The caller works too, and no thread sleeps between items: they are short."""
    with single_blas_thread() as threads:
        if threads == 1 or getattr(_worker, "inside", False):
            return reduce(merge, map(function, items))
        unclaimed, merging = deque(enumerate(items)), threading.Lock()
        finished: dict[int, Result] = {}
        total: list[Any] = [0, None]  # How many results are merged, and what they came to.

        def work() -> None:
            try:
                while True:
                    try:
                        place, item = unclaimed.popleft()
                    except IndexError:
                        return
                    finished[place] = function(item)
                    with merging:
                        while total[0] in finished:
                            part = finished.pop(total[0])
                            total[:] = total[0] + 1, merge(total[1], part) if total[0] else part
            finally:
                unclaimed.clear()  # After an error or Ctrl-C, the others stop too.

        others = [_pool(threads).submit(work) for _ in range(min(threads, len(items)) - 1)]
        work()
        for other in others:
            if not other.cancel():
                other.result()
        return total[1]
