"""What was found in a recording while counting, and what was done about it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wilks.errors import listed
from wilks.numerics.types import Array
from wilks.signals.criteria import CRITERIA
from wilks.signals.methods import Counted, Settings
from wilks.signals.robust import Verdict
from wilks.signals.rules import FEWEST_FOR_ONATSKI
from wilks.text.counting import NAMES, plural

_STRONG_OFFSET = 0.1  # Of the power that is left.
_CLEAR_OFFSET = 25  # Times the power that the mean of such snapshots has by chance.
_WORTH_A_NOTE = 0.05  # Among many frames, a test is wrong in a few.

Finding = tuple[Any, str]  # The frames that it holds for, and its sentence.


def _channels(mask: Array, names: Sequence[str] | None) -> str:
    found = np.flatnonzero(mask.any(axis=0)).tolist()
    words = listed(found if names is None else (repr(names[at]) for at in found))
    return f"channel{'s' * (len(found) > 1)} {words}{' (counting from 0)' * (names is None)}"


def _typical(values: Array, frames: Any) -> float:
    return float(np.median(values[frames])) if frames.any() else 0.0


def _channel_findings(verdict: Verdict, names: Sequence[str] | None) -> Iterator[Finding]:
    yield verdict.dead.any(axis=1), f"Left out {_channels(verdict.dead, names)}: dead, with no variation."
    yield (
        verdict.copied.any(axis=1),
        f"Left out {_channels(verdict.copied, names)}: a duplicate or a combination of other channels.",
    )
    yield verdict.referenced, "The channels nearly cancel, as after an average reference. That direction was left out."
    others = verdict.n_nulls - verdict.referenced
    directions = plural(_typical(others, others > 0), "direction")
    yield others > 0, f"Left out {directions} with no variance: some channels are combinations of others."


def _noise_findings(verdict: Verdict) -> Iterator[Finding]:
    uneven = verdict.log_noise.any(axis=1)
    spread = _typical(np.ptp(verdict.log_noise, axis=1), uneven) * 10 / np.log(10)
    yield (
        uneven,
        f"The channels' noise is unequal, over a range of {spread:.2g} dB. Each was given its own noise level.",
    )
    share = _typical(verdict.effective_share, verdict.filtered)
    left = f" Its snapshots are then worth {share:.0%} of as many independent ones." * (share < 0.85)
    yield verdict.filtered, f"The noise is coloured in time. One filter whitened all channels.{left}"
    unfiltered = verdict.coloured & ~verdict.filtered
    yield (
        unfiltered,
        "The noise is oversampled, or coloured in time in a way that no filter mends. Its snapshots were counted as "
        f"{_typical(verdict.effective_share, unfiltered):.0%} of as many independent ones.",
    )
    yield verdict.weighted, "The noise has heavy tails or glitches. Snapshots with loud noise were given less weight."
    shared = verdict.neighbours > 0
    size = _typical(verdict.neighbours, shared)
    yield (
        shared,
        f"The noise is correlated between neighbouring channels, by {size:.2f}. That was not counted as signals.",
    )
    yield (
        verdict.no_floor,
        "The eigenvalues trail off with no flat noise floor, so the noise is correlated across channels or there is "
        "none. The count is from the gaps between them (Onatski's rule), and is less sure.",
    )


def _offset(counted: Counted) -> Finding:
    power = counted.values.sum(axis=1)
    strong = counted.offset_power > max(_STRONG_OFFSET, _CLEAR_OFFSET / counted.usable.n) * power
    carrier = " At baseband it may be a carrier: center=False counts it as a signal." * counted.is_complex
    return strong & (power > 0), f"Removed a strong constant offset (the mean).{carrier}"


def _rank_findings(counted: Counted, settings: Settings) -> Iterator[Finding]:
    found = counted.usable
    noiseless = counted.verdict.noiseless if counted.verdict else found.noiseless
    yield found.rank == 0, "The recording is constant, so it holds neither signals nor noise."
    yield noiseless & (found.rank > 0), "There is no noise beyond rounding, so the count is the rank."
    wide = (found.rank >= int(found.n)) & (found.channels > found.rank) & ~noiseless
    yield wide, "There are fewer snapshots than channels, so only the nonzero eigenvalues were used."
    if counted.verdict is None:
        lacking = (found.sides < counted.size) & ~noiseless
        directions = plural(_typical(counted.size - found.sides, lacking), "direction")
        yield lacking, f"Left out {directions} with no variance (dead, duplicated or referenced channels)."
    if settings.methods[0] in CRITERIA:
        square = (np.maximum(found.n, found.sides) < 1.5 * found.rank - 1) & ~noiseless
        yield square, "With about as many snapshots as channels, the highest orders cannot be judged and were left out."


def _general(counted: Counted, settings: Settings, has_samples: bool) -> Iterator[str]:
    averaging = settings.averaging
    steps = ["averaged forwards and backwards"] * averaging.forward_backward
    steps += [f"smoothed over subarrays of {averaging.subarray} sensors"] * (averaging.subarray is not None)
    if steps:
        yield f"For coherent sources on a uniform linear array, the covariance was {' and '.join(steps)}."
    if counted.verdict and not has_samples:
        unseen = "colour in time or heavy tails" + (", or unequal channels" * (not counted.covariances))
        yield f"Without the samples, the noise could not be checked for {unseen}."
    for method in settings.methods:
        if method not in counted.counts:
            yield f"No count by {NAMES[method]}, which needs at least {FEWEST_FOR_ONATSKI} nonzero eigenvalues."


def _said(frames: Array, sentence: str, least: float = 0) -> Iterator[str]:
    if frames.all():
        yield sentence
    elif frames.mean() > least:
        yield f"In {frames.sum():,} of {len(frames):,} frames: {sentence[0].lower()}{sentence[1:]}"


def notes_on(
    counted: Counted, settings: Settings, names: Sequence[str] | None, read: tuple[str, ...], has_samples: bool
) -> tuple[str, ...]:
    """The notes of a result, after those on how the recording was `read`."""
    certain, judged = [_offset(counted), *_rank_findings(counted, settings)], []
    if verdict := counted.verdict:
        varying = counted.usable.rank > 0
        names = None if settings.averaging.is_used else names
        certain += [(frames & varying, sentence) for frames, sentence in _channel_findings(verdict, names)]
        weak = "Weak structure follows the dominant signals. It is detectable, but hardly worth keeping."
        judged = [*_noise_findings(verdict), (verdict.dominant < verdict.order, weak)]
    return (
        *read,
        *_general(counted, settings, has_samples),
        *(note for finding in certain for note in _said(*finding)),
        *(note for finding in judged for note in _said(*finding, _WORTH_A_NOTE)),
    )
