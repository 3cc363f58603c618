"""Every method, applied to a group of frames."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wilks.data.recordings.frames import Frames
from wilks.errors import InputError
from wilks.numerics.progress import with_progress
from wilks.numerics.threads import parallel_map, single_blas_thread_for
from wilks.numerics.types import Array
from wilks.signals import rules
from wilks.signals.channels import copies, is_all_signal, numerical_rank, standardised
from wilks.signals.coherent import Averaging
from wilks.signals.criteria import CRITERIA, Spectra, best_order
from wilks.signals.moments import Covariance, Moments, moments_of
from wilks.signals.robust import Verdict, count_robustly, judge_values

METHODS = ("auto", *CRITERIA, "sphericity", "tracy_widom", "minka", "onatski", "parallel", "hard_threshold")
_WORTH_BLAS_THREADS = 400  # Channels. With fewer, BLAS gains less on eigenvalues than its idle threads take from ours.


class Settings(NamedTuple):
    """What to count with."""

    methods: tuple[str, ...] = ("auto",)
    alpha: float = 0.01
    seed: int = 0
    averaging: Averaging = Averaging()


class Usable(NamedTuple):
    """Each frame's eigenvalues once dead and copied channels are left out. The first `rank` are more than rounding."""

    values: Array
    rank: Array
    channels: Array
    n: float
    beta: int
    centred: bool

    @property
    def noiseless(self) -> Array:
        """So few directions have any variance that they are all signal, and the likelihood is infinite there."""
        return (2 * self.rank <= np.minimum(self.channels, self.n)) | (self.channels == 1)

    @property
    def sides(self) -> Array:
        """The dimension that the noise fills: the rank, unless that is limited by the snapshots."""
        return np.where(self.rank >= int(self.n), self.channels, self.rank)

    def groups(self) -> Iterator[tuple[Array | slice, Spectra]]:
        """The frames that have some variance, gathered by their dimensions."""
        base = self.values.shape[1] + 1
        keys = self.sides * base + self.rank
        is_uniform = (keys == keys[0]).all()
        for key in (keys[:1] if is_uniform else np.unique(keys)).tolist():
            frames, (side, rank) = slice(None) if is_uniform else keys == key, divmod(key, base)
            if rank:
                yield frames, Spectra(self.values[frames, :rank], side, self.n, self.beta, self.centred)


def usable(covariance: Covariance | None, values: Array, n: float, beta: int, centred: bool) -> Usable:
    """Leave out what would send a criterion to its last order for want of rank."""
    channels = np.full(len(values), values.shape[1] if covariance is None else covariance.channels)
    size = min(channels[0], int(n))
    rank = numerical_rank(values[:, :size])
    lacking = np.flatnonzero(rank < channels)
    if covariance is not None and len(lacking):
        part = covariance.take(lacking)
        live = (part.variances() > 0) & ~(copies(standardised(part)) & (rank[lacking, None] > 2))
        channels[lacking] = live.sum(axis=1)
        if not live.all():
            values = values.copy()
            values[lacking] = part.scaled(live).eigenvalues()
            rank = numerical_rank(values[:, :size])
    return Usable(values, rank, channels, n, beta, centred)


def count_by_rule(method: str, found: Usable, alpha: float, seed: int, standardised: bool) -> Array:
    """One published rule's count for each frame."""
    rule: dict[str, Callable[[Spectra], Array]] = {
        **{name: partial(best_order, name) for name in CRITERIA},
        "sphericity": partial(rules.sphericity, alpha=alpha),
        "tracy_widom": partial(rules.tracy_widom, alpha=alpha),
        "minka": rules.minka,
        "onatski": rules.onatski,
        "parallel": partial(rules.parallel, standardised=standardised, seed=seed),
        "hard_threshold": rules.hard_threshold,
    }
    count = found.rank.copy()
    for frames, spectra in found._replace(rank=found.rank * ~found.noiseless).groups():
        count[frames] = rule[method](spectra)
    return np.where(is_all_signal(count, found.sides, found.channels - found.sides - 1), found.rank, count)


class Counted(NamedTuple):
    """Frames, counted. `covariances` (one for each group of frames) and `values` are after any averaging."""

    counts: dict[str, Array]  # By method. One that cannot be used, among several, is left out.
    covariances: list[Covariance]
    values: Array
    usable: Usable
    offset_power: Array
    verdict: Verdict | None
    size: int  # Of the covariance.
    is_complex: bool


def _count_by_rules(
    covariance: Covariance | None, found: Usable, methods: list[str], settings: Settings
) -> dict[str, Array]:
    counts = {}
    for method in methods:
        spectra = found
        if method == "parallel" and covariance is not None:
            correlation = standardised(covariance)
            spectra = usable(correlation, correlation.eigenvalues(), found.n, found.beta, found.centred)
        try:
            counts[method] = count_by_rule(method, spectra, settings.alpha, settings.seed, covariance is not None)
        except InputError:
            if len(settings.methods) == 1:
                raise
    return counts


def count_moments(moments: Moments, frames: Frames | None, settings: Settings) -> Counted:
    """Count the signals in each frame. Without `frames` there is only a covariance, so time cannot be looked at."""
    averaging = settings.averaging
    covariance = averaging.of(moments)
    values = covariance.eigenvalues()
    n = moments.n * averaging.gain(moments)
    if frames and n > 2 * covariance.channels:
        n *= frames.independent_share
    found = usable(covariance, values, n, averaging.beta(moments), moments.centred)
    counts, verdict = {}, None
    if "auto" in settings.methods:
        own_values = moments.covariance.eigenvalues() if averaging.is_used else values
        verdict = count_robustly(moments, own_values, frames, averaging, settings.alpha)
        counts["auto"] = verdict.order
    counts |= _count_by_rules(covariance, found, [name for name in settings.methods if name != "auto"], settings)
    offset_power = np.vecdot(moments.mean, moments.mean).real
    return Counted(counts, [covariance], values, found, offset_power, verdict, covariance.channels, moments.beta == 2)


def count_values(values: Array, n: float, beta: int, settings: Settings) -> Counted:
    """Count from eigenvalues alone, which say nothing of any one channel."""
    found = usable(None, values, n, beta, centred=False)
    counts, verdict = {}, None
    if "auto" in settings.methods:
        order = count_by_rule("tracy_widom", found, settings.alpha, settings.seed, False)
        verdict = judge_values(order, values, found.sides, order == found.rank, n, beta)
        counts["auto"] = verdict.order
    counts |= _count_by_rules(None, found, [name for name in settings.methods if name != "auto"], settings)
    return Counted(counts, [], values, found, np.zeros(len(values)), verdict, values.shape[1], beta == 2)


def _joined(parts: Sequence[Any]) -> Any:
    """Join the results of groups of frames, field by field. What is not held by frame is the same in all."""
    first = parts[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if isinstance(first, list):
        return [entry for part in parts for entry in part]
    if isinstance(first, dict):
        return {key: _joined([part[key] for part in parts]) for key in first if all(key in part for part in parts)}
    return type(first)(*map(_joined, zip(*parts, strict=True))) if isinstance(first, tuple) else first


def count_groups(groups: Sequence[Frames], center: bool, settings: Settings, keep_covariances: bool) -> Counted:
    """Count every frame of a recording, with groups of frames shared out among our threads."""

    def count_group(frames: Frames) -> Counted:
        with np.errstate(over="ignore", invalid="ignore"):
            moments = moments_of(frames, center)
        counted = count_moments(moments, frames, settings)
        return counted if keep_covariances else counted._replace(covariances=[])

    if len(groups) == 1:
        _, length, channels = groups[0].shape
        with single_blas_thread_for(length * channels**2) if channels < _WORTH_BLAS_THREADS else nullcontext():
            return count_group(groups[0])
    with closing(parallel_map(count_group, groups)) as parts:
        return _joined(list(with_progress(parts, len(groups), "Counting")))
