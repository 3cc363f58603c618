"""The result of counting signals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wilks.data.recordings.recording import Recording
from wilks.data.recordings.windows import Cut
from wilks.errors import InputError
from wilks.numerics.caching import cached_property
from wilks.numerics.limits import MAX_CHANNELS, check_limit
from wilks.numerics.types import Array
from wilks.signals import estimates
from wilks.signals.methods import Counted, Settings
from wilks.signals.moments import Covariance
from wilks.text import counting as text
from wilks.text.counting_notes import notes_on
from wilks.text.document import Document, Result


@dataclass(frozen=True, repr=False, eq=False)
class SignalCount(Result):
    """How many signals a recording holds. With several frames, each figure has the frames' axes in front.

    Attributes:
        method: The method that gave `count`.
        n: Snapshots in each frame.
        channels: Channels in the recording.
        times: The middle of each frame, when counting over time: in seconds, or in samples if the rate is not known.
        frequencies: The middle of each bin, when counting by frequency: in hertz, or in cycles a sample.
        sample_rate: Samples a second, if known.
    """

    method: str
    n: float
    channels: int
    times: Array | None
    frequencies: Array | None
    sample_rate: float | None
    _shape: tuple[int, ...]
    _counted: Counted
    _write_notes: Callable[[], tuple[str, ...]]

    @classmethod
    def _of(
        cls,
        counted: Counted,
        settings: Settings,
        shape: tuple[int, ...],
        n: float,
        recording: Recording | None = None,
        cut: Cut | None = None,
    ) -> "SignalCount":
        """Wrap the counts of frames that have the given shape. It keeps no reference to the samples."""
        if recording is None or cut is None:
            notes = partial(notes_on, counted, settings, None, (), False)
            return cls(settings.methods[0], n, counted.size, None, None, None, shape, counted, notes)
        notes = partial(notes_on, counted, settings, recording.names, recording.notes, True)
        axes = cut.times, cut.frequencies, recording.sample_rate
        return cls(settings.methods[0], n, recording.shape[-1], *axes, shape, counted, notes)

    def _shaped(self, by_frame: Array) -> Any:
        shaped = by_frame.reshape((*self._shape, *by_frame.shape[1:]))
        shaped.flags.writeable = False
        return shaped if shaped.ndim else shaped.item()

    @property
    def _order(self) -> Array:
        return self._counted.counts[self.method]

    @property
    def count(self) -> Any:
        """The signals that can be detected above the noise: an int, or an array over frames."""
        return self._shaped(self._order)

    @property
    def dominant(self) -> Any:
        """The signals worth keeping: `count` less any weak structure that trails off. Only `auto` tells them apart."""
        verdict = self._counted.verdict
        return self._shaped(verdict.dominant) if verdict else self.count

    def _summary(self, counts: Array) -> int:
        return (estimates.most_common if self.frequencies is None else estimates.across_the_band)(counts)

    @property
    def overall(self) -> int:
        """One count for all frames: the most common, or by frequency the most that a good part of the band shows."""
        return self._summary(self._order)

    @property
    def overall_dominant(self) -> int:
        """The same summary of `dominant`."""
        return self._summary(np.asarray(self.dominant))

    @property
    def by_method(self) -> dict[str, Any]:
        """The count by each method that was run: all of them after `method="all"`."""
        return {method: self._shaped(counts) for method, counts in self._counted.counts.items()}

    @cached_property
    def eigenvalues(self) -> Array:
        """The eigenvalues of the sample covariance, largest first, after any averaging for coherent sources."""
        values = self._counted.values
        return self._shaped(np.pad(values, ((0, 0), (0, self._counted.size - values.shape[1]))))

    @cached_property
    def noise_power(self) -> Any:
        """The mean of the eigenvalues after the first `count`, equation (14b), leaving out directions with no noise."""
        return self._shaped(estimates.noise_power(self._counted.usable, self._order))

    @cached_property
    def channel_noise(self) -> Array:
        """Each channel's noise in decibels about their mean: zeros unless `auto` found that they clearly differ."""
        return self._shaped(self._log_noise * (10 / np.log(10)))

    @property
    def _log_noise(self) -> Array:
        verdict = self._counted.verdict
        return verdict.log_noise if verdict else np.zeros((len(self._order), self._counted.size))

    def _by_group(self) -> Iterator[tuple[Covariance, slice]]:
        if not self._counted.covariances:
            raise InputError(
                "There are no eigenvectors: only eigenvalues were given, or there were too many frames to keep them."
            )
        start = 0
        for covariance in self._counted.covariances:
            yield covariance, slice(start, start := start + len(covariance.array))

    @cached_property
    def subspace(self) -> Array:
        """Orthonormal columns that span the signals, equation (14c). A frame with fewer is padded with zeros."""
        count, log_noise, most = self._order, self._log_noise, int(self._order.max())
        parts = [estimates.subspace(group, count[at], most, log_noise[at]) for group, at in self._by_group()]
        return self._shaped(np.concatenate(parts))

    @cached_property
    def covariance(self) -> Array:
        """The covariance of `count` signals and noise that fits best, equation (15)."""
        check_limit("channels for a covariance matrix", self._counted.size, MAX_CHANNELS, "Use subspace instead.")
        count, log_noise, sides = self._order, self._log_noise, self._counted.usable.sides
        parts = [
            estimates.rank_k_covariance(group, count[at], sides[at], log_noise[at]) for group, at in self._by_group()
        ]
        return self._shaped(np.concatenate(parts))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was found in the recording and what was done about it, in plain words."""
        return self._write_notes()

    @cached_property
    def _by_order(self) -> dict[str, Array]:
        columns = estimates.by_order(self._counted.usable)
        return columns | {"eigenvalue": self._counted.usable.values[:, : columns["loglik"].shape[1]]}

    def _axes(self) -> dict[str, Array]:
        labelled = {"time": self.times, "frequency": self.frequencies}
        names = ["frame"] if len(self._shape) == 1 else [f"axis_{at}" for at in range(len(self._shape))]
        numbered = dict(zip(names, map(np.arange, self._shape), strict=True))
        return {name: axis for name, axis in labelled.items() if axis is not None} or numbered

    @property
    def table(self) -> Any:
        """A DataFrame by order k (and by frame): `loglik`, `aic`, `bic`, `mdl`, `hq` and the next `eigenvalue`."""
        axes = self._axes() | {"k": np.arange(self._by_order["loglik"].shape[1])}
        return _frame(axes, self._by_order)

    def to_frame(self) -> Any:
        """For one frame the `table` by order, or the counts by method after `method="all"`; else a row a frame."""
        counts = self._counted.counts
        if self._shape:
            figures = {"count": self.count, "dominant": self.dominant, "noise_power": self.noise_power}
            return _frame(self._axes(), figures | (counts if len(counts) > 1 else {}))
        if len(counts) > 1:
            return _frame({"method": np.array(list(counts))}, {"count": np.concatenate(list(counts.values()))})
        return self.table

    def _figures(self) -> dict[str, Any]:
        names = ["method", "count", "dominant", "n", "channels", "noise_power"]
        names += ["overall", "overall_dominant", "times", "frequencies"] if self._shape else ["eigenvalues"]
        figures = {name: getattr(self, name) for name in names + ["by_method"] * (len(self._counted.counts) > 1)}
        if not self._shape:
            rows = zip(*(column[0] for column in self._by_order.values()), strict=True)
            figures["table"] = [{"k": k, **dict(zip(self._by_order, row, strict=True))} for k, row in enumerate(rows)]
        return figures | {"notes": self.notes}

    def _document(self) -> Document:
        counts = self._counted.counts
        source = text.source(self.channels, self.n, self._counted.is_complex)
        if self._shape:
            summaries = {method: self._summary(found) for method, found in counts.items()}
            body = text.frames_document(self.count, self._axes(), self.sample_rate, source, self.overall)
        else:
            summaries = {method: int(found[0]) for method, found in counts.items()}
            columns = {name: column[0] for name, column in self._by_order.items()}
            body = text.frame_document(self.count, columns, self.noise_power, source)
        title = text.title(self.overall, self.overall_dominant, self.method)
        return [title, *body, *text.side_by_side(summaries), *self.notes]


def _frame(axes: dict[str, Array], columns: dict[str, Any]) -> Any:
    import pandas as pd

    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    table = {name: np.ravel(column) for name, column in columns.items()}
    return pd.DataFrame(table, index=index if len(axes) > 1 else index.get_level_values(0))
