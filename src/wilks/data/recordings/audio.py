"""Multichannel sound files."""

import re
from pathlib import Path

from wilks.data.recordings.recording import Index, Recording
from wilks.errors import InputError
from wilks.numerics.types import Array

# libsndfile reads what there is of a truncated WAV file, and says so only in its log.
_SHORT_DATA = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_LENGTH_NOT_STATED = 0x7FFF0000  # Recorders that write to a pipe put this or more in the header.


def open_audio(path: Path) -> Recording:
    """A WAV, FLAC or other file that libsndfile knows, read as it is needed."""
    import soundfile

    info = soundfile.info(path)
    short = _SHORT_DATA.search(info.extra_info)
    if short and int(short[2]) < int(short[1]) < _LENGTH_NOT_STATED:
        raise InputError(
            f"{path.name} is truncated: it has {int(short[2]):,} of the {int(short[1]):,} bytes that it should."
        )

    def take(index: Index) -> Array:
        start, stop, _ = index[0].indices(info.frames)
        try:
            samples = soundfile.read(path, start=start, stop=stop, always_2d=True)[0]
        except soundfile.LibsndfileError:
            samples = ()
        if len(samples) < stop - start:
            raise InputError(f"{path.name} is truncated or damaged: sample {stop - 1:,} cannot be reached.")
        return samples[:, index[1]]

    return Recording((info.frames, info.channels), take, False, sample_rate=info.samplerate, channels_known=True)
