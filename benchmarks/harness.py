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


def best_times(works, budget=1.0, rounds=4):
    """Each work's least time over repeats that fill about `budget` seconds, and its answer. Slow work runs once.

    The works take turns, so that a slow spell of the machine falls on all alike.
    """
    times, answers = [[] for _ in works], [None] * len(works)
    for share in range(1, rounds + 1):
        for place, (work, own) in enumerate(zip(works, times, strict=True)):
            while sum(own) < budget * share / rounds and len(own) < 100 * share:
                start = time.perf_counter()
                answers[place] = work()
                own.append(time.perf_counter() - start)
    return list(map(min, times)), answers


def peak_megabytes(work):
    """The most memory that Python and NumPy hold at once during the work, beyond what they held before."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(job):
    """Time a job beside its peers. One that gives another answer is named, and still counts for speed."""
    job.ours()  # So that imports count for neither memory nor time.
    peak = peak_megabytes(job.ours)
    (seconds, *peer_seconds), (ours, *answers) = best_times([job.ours, *job.peers.values()])
    least, fastest = min(zip(peer_seconds, job.peers, strict=True))
    pairs = zip(job.peers, answers, strict=True)
    disagreeing = [name for name, answer in pairs if job.agree and not job.agree(ours, answer)]
    return Outcome(job.name, seconds, fastest, least * job.peer_scale, job.goal, peak, disagreeing)
