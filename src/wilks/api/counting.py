"""Count the signals in a recording."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wilks.api.counting_result import SignalCount
from wilks.api.counting_spectrum import Eigenspectrum
from wilks.data.recordings.opening import Reading, open_recording
from wilks.data.recordings.recording import Recording
from wilks.data.recordings.windows import Cut, over_frequency, over_time
from wilks.errors import InputError, check_choice
from wilks.numerics.limits import MAX_CHANNELS, MAX_WIDE_SAMPLES, check_limit
from wilks.signals.coherent import Averaging
from wilks.signals.criteria import CRITERIA
from wilks.signals.methods import METHODS, Counted, Settings, count_groups, count_moments, count_values
from wilks.signals.moments import Moments

_FEWEST_SNAPSHOTS = 3
_TRANSPOSED = 4
_MOST_KEPT_BYTES = 150_000_000  # Of the frames' covariances, when the recording itself is not in memory.
_ALPHA_RANGE = (1e-9, 0.5)


def whole_number(name: str, value: Any, least: int) -> int:
    """Refuse what is not an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value < 2**62:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r:.60}.")
    return int(value)


def real_numbers(name: str, values: Any) -> Any:
    """Refuse what is not one or more real numbers."""
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.array(np.nan)
    if array.dtype.kind not in "iuf" or np.isnan(array).any():
        raise InputError(f"{name} must be given in real numbers, not {values!r:.60}.")
    return array.astype(float)


def settings_of(method: str, alpha: float, forward_backward: bool, subarray: int | None, rng: Any) -> Settings:
    """Check the options that choose the rule."""
    check_choice("method", method, (*METHODS, "all"))
    if real_numbers("alpha", alpha).ndim or not _ALPHA_RANGE[0] <= alpha <= _ALPHA_RANGE[1]:
        raise InputError(f"alpha is the chance of a false alarm, from 1e-9 to 0.5, not {alpha!r:.60}.")
    averaging = Averaging(bool(forward_backward), None if subarray is None else whole_number("subarray", subarray, 2))
    seed = rng if isinstance(rng, int | np.integer) else np.random.default_rng(rng).integers(2**32)
    return Settings(METHODS if method == "all" else (method,), float(alpha), whole_number("rng", seed, 0), averaging)


def check_channels(channels: int, snapshots: int, averaging: Averaging) -> None:
    """Refuse sizes that cannot be counted, before anything is read."""
    if channels < 2:
        raise InputError("Counting signals needs at least 2 channels, and the recording has a single channel.")
    if snapshots < _FEWEST_SNAPSHOTS:
        raise InputError(f"Too few snapshots: {snapshots}, and counting needs at least {_FEWEST_SNAPSHOTS}.")
    if snapshots > MAX_CHANNELS or averaging.is_used:
        check_limit("channels", channels, MAX_CHANNELS, "Count in a subset of them.")
    if snapshots < channels:
        check_limit("samples in a frame with more channels than snapshots", snapshots * channels, MAX_WIDE_SAMPLES)
    if (averaging.subarray or 0) > channels:
        raise InputError(f"A subarray of {averaging.subarray} sensors does not fit in an array of {channels}.")


def _oriented(recording: Recording, channel_axis: int | None) -> Recording:
    shape = recording.shape
    if not math.prod(shape):
        raise InputError(f"The recording is empty: its shape is {shape}.")
    if len(shape) < 2:
        raise InputError(f"Counting signals needs at least 2 channels, and shape {shape} is a single channel.")
    if channel_axis is not None:
        if whole_number("channel_axis", channel_axis, -len(shape)) >= len(shape):
            raise InputError(f"There is no axis {channel_axis} in a recording of shape {shape}.")
        return recording.with_channels_last(channel_axis % len(shape))
    if shape[-1] > _TRANSPOSED * shape[-2] > _TRANSPOSED and not recording.channels_known:
        raise InputError(
            f"With {shape[-1]:,} channels and {shape[-2]:,} snapshots, the recording is probably transposed. Give "
            f"channel_axis={len(shape) - 2} (--channel-axis) if its rows are channels, or -1 if its columns are."
        )
    return recording


class _Framing(NamedTuple):
    """The options that cut a recording into frames."""

    frame: int | None
    hop: int | None
    nfft: int | None
    band: Any

    def cut(self, recording: Recording, center: bool, summed_only: bool) -> Cut:
        if self.hop is not None and self.frame is None:
            raise InputError("hop is the step between frames, so it needs frame, their length.")
        if self.band is not None and self.nfft is None:
            raise InputError("band chooses frequencies, so it needs nfft, the length of the Fourier transform.")
        if self.frame is None and self.nfft is None:
            return Cut(recording.shape[:-2], recording.groups(summed_only))
        if len(recording.shape) > 2:
            raise InputError(
                f"frame and nfft cut one long recording, but shape {recording.shape} is a stack of frames."
            )
        frame = None if self.frame is None else whole_number("frame", self.frame, _FEWEST_SNAPSHOTS)
        hop = whole_number("hop", self.hop, 1) if self.hop is not None else frame or recording.shape[0]
        if self.nfft is None:
            return over_time(recording, frame or recording.shape[0], hop, summed_only)
        nfft, length = whole_number("nfft", self.nfft, 4), frame or recording.shape[0]
        if length < 2 * nfft:
            raise InputError(
                f"Too few snapshots: with nfft={nfft}, a frame needs {2 * nfft:,} samples, not {length:,}."
            )
        if self.band is not None and real_numbers("band", self.band).shape != (2,):
            raise InputError(f"band is the lowest and the highest frequency, not {self.band!r:.60}.")
        return over_frequency(recording, nfft, self.band, frame, hop, center, summed_only)


def _count_cut(recording: Recording, cut: Cut, center: bool | None, settings: Settings) -> Counted:
    """Count the frames. On complex data the textbook criteria keep the mean, which takes a pass of their own."""
    _, length, channels = cut.groups[0].shape
    check_channels(channels, length, settings.averaging)
    keep = recording.in_memory or 16 * math.prod(cut.shape) * channels * min(channels, length) <= _MOST_KEPT_BYTES
    keep = keep or not cut.shape
    if center is None and cut.frequencies is None and recording.is_complex:
        textbook = tuple(method for method in settings.methods if method in CRITERIA)
        if textbook and textbook != settings.methods:
            counted = count_groups(cut.groups, True, settings, keep)
            kept = count_groups(cut.groups, False, settings._replace(methods=textbook), False)
            return counted._replace(counts=counted.counts | kept.counts)
        center = not textbook
    return count_groups(cut.groups, center in (None, True) and cut.frequencies is None, settings, keep)


def _count_spectrum(spectrum: Eigenspectrum, settings: Settings) -> Counted:
    values, beta = spectrum.values.reshape(-1, spectrum.values.shape[-1]), 1 + spectrum.complex
    covariance = spectrum._stacked()
    if covariance is not None:
        check_channels(covariance.channels, _FEWEST_SNAPSHOTS, settings.averaging)
        return count_moments(Moments(covariance, np.zeros(values.shape), spectrum.n, False), None, settings)
    if settings.averaging.is_used:
        raise InputError("Averaging for coherent sources needs the covariance, and only eigenvalues were given.")
    return count_values(values, spectrum.n, beta, settings)


def count_signals(
    x: Any,
    *,
    method: str = "auto",
    center: bool | None = None,
    channel_axis: int | None = None,
    alpha: float = 0.01,
    forward_backward: bool = False,
    subarray: int | None = None,
    frame: int | None = None,
    hop: int | None = None,
    nfft: int | None = None,
    band: tuple[float, float] | None = None,
    sample_rate: float | None = None,
    variable: str | None = None,
    columns: Sequence[str] | None = None,
    sheet: str | int | None = None,
    dtype: Any = None,
    channels: int | None = None,
    header_bytes: int | None = None,
    rng: Any = 0,
) -> SignalCount:
    """Count the signals (sources, components, factors) that stand above the noise in a multichannel recording.

    Args:
        x: Real or complex samples, with snapshots as rows, channels as columns, and frames on any leading axes: an
            array (NumPy, memory-mapped or Dask), a table, or a path. Or an `Eigenspectrum`.
        method: `"auto"`, which first finds and mends what is wrong with the noise; one of `"aic"`, `"bic"`, `"mdl"`,
            `"hq"`, `"sphericity"`, `"tracy_widom"`, `"minka"`, `"onatski"`, `"parallel"` and `"hard_threshold"`; or
            `"all"`, which is `"auto"` with every other count beside it.
        center: Whether to remove each channel's mean. By default it is removed, except for the four textbook
            criteria on complex data.
        channel_axis: The axis that holds the channels, if not the last. Snapshots are on the last of the others.
        alpha: The chance of a false alarm, for `"auto"`, `"sphericity"` and `"tracy_widom"`.
        forward_backward: Average forwards and backwards, for coherent sources on a uniform linear array.
        subarray: Smooth over all subarrays of this many neighbouring sensors of a uniform linear array.
        frame: Count over time, in frames of this many samples.
        hop: The step between frames; by default they do not overlap.
        nfft: Count by frequency, in a short-time Fourier transform of this length.
        band: The lowest and highest frequency to count in.
        sample_rate: Samples a second, to label times and frequencies. Sound and SigMF files state their own.
        variable: The array to read from a `.npz`, `.mat` or HDF5 file that holds several.
        columns: The columns of a table that are channels; by default all numeric ones but a time or an index.
        sheet: The sheet of a workbook.
        dtype: The type of raw interleaved samples as SigMF spells it, such as `"ci16"` or `"cf32"`.
        channels: The number of channels of raw interleaved samples.
        header_bytes: Bytes to skip before raw samples.
        rng: The seed or generator for parallel analysis, the only method that simulates.
    """
    settings = settings_of(method, alpha, forward_backward, subarray, rng)
    if center not in (None, True, False):
        raise InputError(f"center must be True, False or None, not {center!r:.60}.")
    framing = _Framing(frame, hop, nfft, band)
    reading = Reading(
        variable,
        [columns] if isinstance(columns, str) else None if columns is None else [str(name) for name in columns],
        sheet,
        dtype,
        None if channels is None else whole_number("channels", channels, 1),
        None if header_bytes is None else whole_number("header_bytes", header_bytes, 0),
    )
    if isinstance(x, Eigenspectrum):
        reading.allow("an Eigenspectrum")
        if any(option is not None for option in (*framing, channel_axis, center or None)):
            raise InputError("An Eigenspectrum has no samples to centre, transpose or cut into frames.")
        return SignalCount._of(_count_spectrum(x, settings), settings, x.values.shape[:-1], x.n)
    with ExitStack() as cleanup:
        recording = _oriented(open_recording(x, reading, cleanup), channel_axis)
        if sample_rate is not None:
            if real_numbers("sample_rate", sample_rate).ndim or not 0 < sample_rate < math.inf:
                raise InputError(f"sample_rate must be a positive number, not {sample_rate!r:.60}.")
            recording = replace(recording, sample_rate=float(sample_rate))
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                cut = framing.cut(recording, center in (None, True), summed_only="auto" not in settings.methods)
            counted = _count_cut(recording, cut, center, settings)
        except FloatingPointError:
            raise recording.bad_sample() from None
    return SignalCount._of(counted, settings, cut.shape, cut.groups[0].shape[1], recording, cut)
