"""`wilks count`."""

from typing import Annotated

from typer import Argument, Option

from wilks.cli.output import Csv, Output, Plot, Report

_METHODS = "auto, aic, bic, mdl, hq, sphericity, tracy_widom, minka, onatski, parallel, hard_threshold, or all."


def count(
    file: Annotated[
        str, Argument(metavar="FILE", help="NumPy, a table, WAV, FLAC, MATLAB, HDF5, SigMF or raw IQ; - reads a table.")
    ],
    method: Annotated[str, Option(help=_METHODS)] = "auto",
    center: Annotated[
        bool | None, Option(help="Remove each channel's mean. By default, unless a criterion counts complex data.")
    ] = None,
    channel_axis: Annotated[int | None, Option(help="The axis that holds the channels: 0 if they are rows.")] = None,
    alpha: Annotated[float, Option(help="The chance of a false alarm.")] = 0.01,
    forward_backward: Annotated[
        bool, Option("--forward-backward", help="Average both ways, for coherent sources on a uniform linear array.")
    ] = False,
    subarray: Annotated[int | None, Option(help="Smooth over subarrays of this many sensors.")] = None,
    frame: Annotated[int | None, Option(help="Count over time, in frames of this many samples.")] = None,
    hop: Annotated[int | None, Option(help="The step between frames.")] = None,
    nfft: Annotated[int | None, Option(help="Count by frequency, with Fourier transforms of this length.")] = None,
    band: Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="The frequencies to count in.")] = None,
    sample_rate: Annotated[float | None, Option(help="Samples a second, if the file does not say.")] = None,
    variable: Annotated[str | None, Option(help="The array to read from a .npz, .mat or HDF5 file.")] = None,
    columns: Annotated[str | None, Option(metavar="A,B,...", help="The columns of a table that are channels.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    dtype: Annotated[str | None, Option(help="The type of raw samples, such as ci16, cu8, cf32 or ri16_be.")] = None,
    channels: Annotated[int | None, Option(help="The number of channels of raw samples.")] = None,
    header_bytes: Annotated[int | None, Option(help="Bytes to skip before raw samples.")] = None,
    rng: Annotated[int, Option(help="The seed for parallel analysis.")] = 0,
    json: Annotated[bool, Option("--json", help="Print strict JSON alone.")] = False,
    csv: Csv = None,
    plot: Plot = None,
    report: Report = None,
) -> None:
    """Count the signals in a multichannel recording."""
    from wilks.api.counting import count_signals

    output = Output(json, csv, plot, report, file)
    result = count_signals(
        file,
        method=method,
        center=center,
        channel_axis=channel_axis,
        alpha=alpha,
        forward_backward=forward_backward,
        subarray=subarray,
        frame=frame,
        hop=hop,
        nfft=nfft,
        band=band,
        sample_rate=sample_rate,
        variable=variable,
        columns=None if columns is None else [name.strip() for name in columns.split(",")],
        sheet=sheet,
        dtype=dtype,
        channels=channels,
        header_bytes=header_bytes,
        rng=rng,
    )
    output.deliver(result)
