"""Drawing statistics in seeded batches, and counting those as large as the one observed."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from wilks.numerics.progress import with_progress
from wilks.numerics.tails import critical_value
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array

_TIES = 1e-4  # Resampled statistics carry the solver's tolerance, and equal ones must still count.
_FIRST_BATCH = 50
_FEWEST_EXCEEDANCES = 3
_SMALL = 1e-3  # Above this, even one exceedance is reported as it stands.

Draw = Callable[[np.random.Generator, int], Array]


class PValue(NamedTuple):
    log: float
    method: str
    standard_error: float | None = None


def exceeding(statistics: Array, observed: float) -> Array:
    """Ties count, and so does a resample that has no value."""
    return ~(statistics < observed - _TIES * (abs(observed) + 1e-3))


def enough_exceedances(n_resamples: int) -> int:
    """The count at which a p-value is known well enough: 200 by default, for a relative error of 7%."""
    return max(n_resamples // 50, 10)


def draw_statistics(
    draw: Draw, total: int, batch: int, seed: int, observed: float | None = None, enough: int = 1
) -> Array:
    """Up to `total` statistics. Given `observed`, it stops once `enough` have exceeded it (Besag and Clifford).

    Each batch has its own random stream, so the result does not depend on the number of threads.
    """
    sizes = _batch_sizes(total, batch, batch if observed is None else min(_FIRST_BATCH, batch))
    parts, count = [], 0

    def run(number: int) -> Array:
        return draw(np.random.default_rng([seed, number]), sizes[number])

    def batches() -> Iterator[Array]:
        alone = 0 if observed is None and len(sizes) > 1 else min(2, len(sizes))  # These often settle it.
        yield from map(run, range(alone))
        yield from parallel_map(run, range(alone, len(sizes)))

    with closing(batches()) as source:  # type: ignore[type-var]
        for part in with_progress(source, len(sizes), "Resampling"):
            parts.append(part)
            count += 0 if observed is None else int(np.count_nonzero(exceeding(part, observed)))
            if count >= enough:
                break
    return np.concatenate(parts)


def _batch_sizes(total: int, most: int, size: int) -> list[int]:
    sizes = []
    while total > 0:
        sizes.append(min(size, total))
        total, size = total - size, min(3 * size, most)
    return sizes


def monte_carlo(statistics: Array, observed: float, method: str, tail: Callable[[], PValue]) -> PValue:
    """(1 + exceedances) / (1 + draws). Where too few exceed to resolve it, `tail` is used unless they refute it."""
    if math.isnan(observed):
        return PValue(math.nan, method)
    count, draws = int(np.count_nonzero(exceeding(statistics, observed))), len(statistics)
    p = (1 + count) / (1 + draws)
    counted = PValue(math.log(p), method, math.sqrt(p * (1 - p) / draws))
    if count >= _FEWEST_EXCEEDANCES or (count and p > _SMALL):
        return counted
    beyond = tail()
    return beyond if beyond.log < counted.log + (math.log(5) if p < _SMALL / 5 else 0) else counted


def tail_scale(statistics: Array, df: int) -> float:
    """The factor that takes the resampled law's far quantile to chi-square's."""
    finite = np.sort(statistics[np.isfinite(statistics)])
    rank = max(min(len(finite) // 20, 10), 1)
    if not len(finite) or finite[-rank] <= 0:
        return 1.0
    return critical_value(rank / (len(finite) + 1), df) / float(finite[-rank])
