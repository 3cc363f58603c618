"""Cut a long recording into frames: stretches of time, the bins of a short-time Fourier transform, or both."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wilks.data.recordings.frames import BLOCK_ENTRIES, Frames
from wilks.data.recordings.recording import Recording
from wilks.errors import InputError
from wilks.numerics.design import slices
from wilks.numerics.types import Array

_HANN_OVERLAP = 1 / 6  # The correlation of half-overlapping Hann segments.
_BIN_CHANNELS_AT_ONCE = 2048
_SHORTEST_SHARED_HOP = 16
_MOST_SHARED_ENTRIES = 1 << 21  # Of one frame, whose hops are in memory together.


class Cut(NamedTuple):
    """A recording's frames. `times` are the middles of stretches; with no sample rate, the unit is one sample."""

    shape: tuple[int, ...]  # Of the frames alone: empty for a single frame.
    groups: list[Frames]
    times: Array | None = None
    frequencies: Array | None = None


def _starts(length: int, frame: int, hop: int) -> Array:
    if frame > length:
        raise InputError(f"A frame of {frame:,} snapshots is longer than the recording, which has {length:,}.")
    return np.arange(0, length - frame + 1, hop)


def _windows(recording: Recording, first: int, count: int, frame: int, hop: int) -> Frames:
    def read(rows: slice) -> Array:
        span = recording.rows(slice(first + rows.start, first + (count - 1) * hop + rows.stop))[0]
        return sliding_window_view(span, rows.stop - rows.start, axis=0)[::hop].swapaxes(1, 2)

    return Frames((count, frame, recording.shape[1]), read)


def over_time(recording: Recording, frame: int, hop: int, summed_only: bool) -> Cut:
    """Stretches of `frame` snapshots, one every `hop`. If only their sums are wanted, each hop is summed once."""
    length, channels = recording.shape
    starts = _starts(length, frame, hop)
    is_shared = summed_only and frame > hop >= max(_SHORTEST_SHARED_HOP, channels) and not frame % hop
    is_shared &= frame * channels <= _MOST_SHARED_ENTRIES
    rows_held = max(2 * hop, frame // hop) if is_shared else max(frame, hop)
    groups = []
    for part in recording.group_slices(len(starts), rows_held * channels, summed_only):
        first, count = part.start * hop, part.stop - part.start
        hops = _windows(recording, first, count + frame // hop - 1, hop, hop) if is_shared else None
        groups.append(replace(_windows(recording, first, count, frame, hop), hops=hops))
    return Cut(starts.shape, groups, times=(starts + frame / 2) / (recording.sample_rate or 1))


def _spectra(read: Callable[[slice], Array], mean: Array, nfft: int, bins: Array, start: int, rows: slice) -> Array:
    """Some bins of some half-overlapping Hann segments, scaled so that white noise keeps its variance."""
    from scipy import fft

    hop = nfft // 2
    window = np.hanning(nfft + 1)[:-1]
    window /= np.linalg.norm(window)
    result = np.empty((len(bins), rows.stop - rows.start, len(mean)), complex)
    for part in slices(result.shape[1], max(BLOCK_ENTRIES // (nfft * len(mean)), 1)):
        first, last = (start + (rows.start + at) * hop for at in (part.start, part.stop - 1))
        span = read(slice(first, last + nfft))[0] - mean
        segments = sliding_window_view(span, nfft, axis=0)[::hop].swapaxes(1, 2) * window[:, None]
        transform = fft.fft if np.iscomplexobj(span) else fft.rfft
        result[:, part] = transform(segments, axis=1)[:, bins].swapaxes(0, 1)
    return result


def _bins(recording: Recording, nfft: int, band: tuple[float, float] | None) -> Array:
    """The bins in order of frequency. In a real recording the first and last are real, and are left out."""
    bins = np.arange(-(nfft // 2), (nfft + 1) // 2) if recording.is_complex else np.arange(1, (nfft + 1) // 2)
    if band is None:
        return bins
    frequencies = bins * (recording.sample_rate or 1) / nfft
    inside = (band[0] <= frequencies) & (frequencies <= band[1])
    if not inside.any():
        raise InputError(
            f"No frequency lies in the band from {band[0]:g} to {band[1]:g}: they run from {frequencies[0]:g} to "
            f"{frequencies[-1]:g}{'' if recording.sample_rate else ' cycles a sample, as no sample_rate was given'}."
        )
    return bins[inside]


def over_frequency(
    recording: Recording,
    nfft: int,
    band: tuple[float, float] | None,
    frame: int | None,
    hop: int,
    center: bool,
    summed_only: bool,
) -> Cut:
    """One frame for each bin, or for each bin of each stretch of time. A snapshot is a segment of `nfft` samples.

    The mean is removed before the transform: in a bin, a steady tone would look like one.
    """
    length, channels = recording.shape
    starts = _starts(length, frame or length, hop)
    segments = max(((frame or length) - nfft) // (nfft // 2) + 1, 0)
    bins = _bins(recording, nfft, band)
    # Each group of bins takes the whole transform anew, so groups are as large as memory allows.
    at_once = _BIN_CHANNELS_AT_ONCE * (4 if summed_only else 1)
    mean = np.zeros(channels)
    if center:
        mean = recording.groups()[0].reduce(lambda block: np.dot(np.ones(block.shape[1]), block[0]), np.add) / length
    groups = [
        Frames(
            (len(bins[part]), segments, channels),
            partial(_spectra, recording.rows, mean, nfft, bins[part], start),
            _HANN_OVERLAP,
        )
        for start in starts.tolist()
        for part in slices(len(bins), max(at_once // channels, 1))
    ]
    rate = recording.sample_rate or 1
    if frame is None:
        return Cut(bins.shape, groups, frequencies=bins * rate / nfft)
    return Cut((len(starts), len(bins)), groups, (starts + frame / 2) / rate, bins * rate / nfft)
