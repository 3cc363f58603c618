"""`wilks count`."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

from wilks.cli import options
from wilks.cli.output import Output

_METHODS = "auto, aic, bic, mdl, hq, sphericity, tracy_widom, minka, onatski, parallel, hard_threshold, or all."


@dataclass
class Counting:
    """The keywords of `count_signals`."""

    method: Annotated[str, Option(help=_METHODS)] = "auto"
    center: Annotated[
        bool | None, Option(help="Remove each channel's mean. By default, unless a criterion counts complex data.")
    ] = None
    channel_axis: Annotated[int | None, Option(help="The axis that holds the channels: 0 if they are rows.")] = None
    alpha: Annotated[float, Option(help="The chance of a false alarm.")] = 0.01
    forward_backward: Annotated[
        bool, Option("--forward-backward", help="Average both ways, for coherent sources on a uniform linear array.")
    ] = False
    subarray: Annotated[int | None, Option(help="Smooth over subarrays of this many sensors.")] = None
    frame: Annotated[int | None, Option(help="Count over time, in frames of this many samples.")] = None
    hop: Annotated[int | None, Option(help="The step between frames.")] = None
    nfft: Annotated[int | None, Option(help="Count by frequency, with Fourier transforms of this length.")] = None
    band: Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="The frequencies to count in.")] = None
    sample_rate: Annotated[float | None, Option(help="Samples a second, if the file does not say.")] = None
    variable: Annotated[str | None, Option(help="The array to read from a .npz, .mat or HDF5 file.")] = None
    columns: Annotated[str | None, Option(metavar="A,B,...", help="The columns of a table that are channels.")] = None
    sheet: options.Sheet = None
    dtype: Annotated[str | None, Option(help="The type of raw samples, such as ci16, cu8, cf32 or ri16_be.")] = None
    channels: Annotated[int | None, Option(help="The number of channels of raw samples.")] = None
    header_bytes: Annotated[int | None, Option(help="Bytes to skip before raw samples.")] = None
    rng: Annotated[int, Option(help="The seed for parallel analysis.")] = 0


def count(
    file: Annotated[
        str, Argument(metavar="FILE", help="NumPy, a table, WAV, FLAC, MATLAB, HDF5, SigMF or raw IQ; - reads a table.")
    ],
    counting: Counting,
    output: Output,
) -> None:
    """Count the signals in a multichannel recording."""
    from wilks.api.counting import count_signals

    output.check(file)
    keywords: dict[str, Any] = vars(counting) | {"columns": options.comma_separated(counting.columns)}
    output.deliver(count_signals(file, **keywords))
