"""Timing that every benchmark shares. A module `speed_*.py` defines `jobs(size)`, which yields `Job`s."""

import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

SIZES = ("small", "usual", "large")


class Job(NamedTuple):
    """One piece of work, done by us and by each peer. Each callable returns the figures to compare."""

    name: str
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]]
    goal: float = 2.0
    agree: Callable[[object, object], bool] | None = None  # Takes our answer, then a peer's.
    peer_scale: float = 1.0  # Where the peers do only one part in so many of the work.


class Outcome(NamedTuple):
    name: str
    seconds: float
    peer: str
    peer_seconds: float
    goal: float
    peak_mb: float
    disagreeing: list[str]

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def best_time(work, budget=1.0):
    """The least time over repeats that fill about `budget` seconds, and the answer. Slow work runs once."""
    times = []
    while sum(times) < budget and len(times) < 300:
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def peak_megabytes(work):
    """The most memory that Python and NumPy hold at once during the work, beyond what they held before."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(job):
    """Time a job beside its peers. One that gives another answer is named, and still counts for speed."""
    peak = peak_megabytes(job.ours)
    seconds, ours = best_time(job.ours)
    timed = {name: best_time(work) for name, work in job.peers.items()}
    fastest = min(timed, key=lambda name: timed[name][0])
    disagreeing = [name for name, (_, answer) in timed.items() if job.agree and not job.agree(ours, answer)]
    return Outcome(job.name, seconds, fastest, timed[fastest][0] * job.peer_scale, job.goal, peak, disagreeing)
