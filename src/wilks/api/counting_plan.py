"""Simulate an array, and plan how many snapshots a rule needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wilks.api.counting import check_channels, real_numbers, settings_of, whole_number
from wilks.data.recordings.frames import as_double
from wilks.data.recordings.recording import from_array
from wilks.errors import InputError, check_choice, check_probability
from wilks.numerics.caching import cached_property
from wilks.numerics.limits import MAX_CHANNELS, MAX_RESAMPLES, MAX_WIDE_SAMPLES, check_limit
from wilks.numerics.types import Array
from wilks.signals import simulation
from wilks.signals.methods import METHODS
from wilks.text.counting import NAMES, plural
from wilks.text.document import Document, Result, Table

_FEWEST_TRIED = 5
_MOST_DECIBELS = 120
_MOST_SENSORS = 1_000_000


def _mixing(sensors: int, angles: Any, spacing: float, mixing: Any) -> Array:
    directions = np.atleast_1d(real_numbers("angles", angles))
    if mixing is None:
        if directions.ndim > 1 or (np.abs(directions) > 90).any():
            raise InputError("angles is a list of directions from broadside, in degrees from -90 to 90.")
        if real_numbers("spacing", spacing).ndim or not 0 < spacing < np.inf:
            raise InputError(f"spacing is the distance between sensors, in wavelengths, not {spacing!r:.60}.")
        return simulation.steering(sensors, directions, spacing)
    if directions.size:
        raise InputError("Give either angles, for a uniform linear array, or mixing, but not both.")
    shape = from_array(mixing).shape
    if len(shape) != 2 or shape[0] != sensors or not np.isfinite(mixing).all():
        raise InputError(
            f"mixing must be finite, with a row for each of {sensors} sensors and a column for each source."
        )
    return as_double(mixing)


def _loadings(sensors: int, angles: Any, snr_db: Any, spacing: float, correlation: float, mixing: Any) -> Array:
    check_limit("sensors", whole_number("sensors", sensors, 2), _MOST_SENSORS)
    response = _mixing(sensors, angles, spacing, mixing)
    decibels = real_numbers("snr_db", snr_db)
    if decibels.shape not in ((), response.shape[1:]) or (decibels > _MOST_DECIBELS).any():
        raise InputError(f"snr_db is one figure of at most {_MOST_DECIBELS}, or one for each of the sources.")
    if real_numbers("correlation", correlation).ndim or not 0 <= correlation <= 1:
        raise InputError(f"correlation must be from 0 (independent sources) to 1 (coherent), not {correlation!r:.60}.")
    return simulation.loadings_of(response, 10 ** (decibels / 10), correlation)


def simulate_array(
    sensors: int,
    snapshots: int,
    *,
    angles: Any = (),
    snr_db: Any = 0.0,
    spacing: float = 0.5,
    correlation: float = 0.0,
    mixing: Any = None,
    frames: int | None = None,
    rng: Any = 0,
) -> Array:
    """Snapshots of Gaussian sources in white noise of unit power, as rows: the paper's model (2).

    Args:
        sensors: The number of channels.
        snapshots: The number of rows.
        angles: Each source's direction from the broadside of a uniform linear array, in degrees.
        snr_db: Each source's power at one sensor, in decibels above the noise: one figure, or one for each.
        spacing: The distance between neighbouring sensors, in wavelengths.
        correlation: The correlation between any two sources; 1 makes them coherent, as multipath does.
        mixing: Any other array's response, sensors by sources, in place of `angles`. If it is real, so is the result.
        frames: The number of independent frames to stack on a leading axis.
        rng: A seed or a generator.
    """
    loadings = _loadings(sensors, angles, snr_db, spacing, correlation, mixing)
    leading = () if frames is None else (whole_number("frames", frames, 1),)
    shape = (*leading, whole_number("snapshots", snapshots, 1))
    check_limit("samples to simulate", int(frames or 1) * int(snapshots) * int(sensors), MAX_WIDE_SAMPLES)
    return simulation.draw_snapshots(np.random.default_rng(rng), loadings, shape)


@dataclass(frozen=True, repr=False, eq=False)
class SignalPlan(Result):
    """A rule's chances of counting an array's sources. Each is a float, or an array for an array of `snapshots`.

    Attributes:
        method: The rule.
        sensors: The number of channels.
        sources: The true count.
        target: The chance of the right count that `snapshots_needed` reaches.
        draws: The simulations behind each chance.
    """

    method: str
    sensors: int
    sources: int
    target: float
    draws: int
    _asked: Array | None
    _simulate: Callable[[int], Array]

    @cached_property
    def snapshots_needed(self) -> int | None:
        """The fewest snapshots that reach `target`, or None if no number does, as when a rule overcounts too often."""
        return simulation.snapshots_needed(lambda n: self._simulate(n)[1], self.target, _FEWEST_TRIED)

    @property
    def snapshots(self) -> Any:
        """The snapshots that the chances are for: those given, or else those needed."""
        if self._asked is None:
            return self.snapshots_needed or simulation.MOST_SNAPSHOTS
        return self._asked if self._asked.ndim else int(self._asked)

    @cached_property
    def _chances(self) -> Array:
        return np.array([self._simulate(int(n)) for n in np.ravel(self.snapshots)])

    def _shaped(self, values: Array) -> Any:
        return values.copy() if np.ndim(self.snapshots) else float(values[0])

    @property
    def too_few(self) -> Any:
        """The chance of missing a source."""
        return self._shaped(self._chances[:, 0])

    @property
    def right(self) -> Any:
        """The chance of the right count."""
        return self._shaped(self._chances[:, 1])

    @property
    def too_many(self) -> Any:
        """The chance of counting noise as a source."""
        return self._shaped(self._chances[:, 2])

    @property
    def se(self) -> Any:
        """The Monte Carlo standard error of `right`."""
        return self._shaped(np.sqrt(self._chances[:, 1] * (1 - self._chances[:, 1]) / self.draws))

    def to_frame(self) -> Any:
        """The chances by the number of snapshots."""
        import pandas as pd

        columns = {name: np.ravel(getattr(self, name)) for name in ("too_few", "right", "too_many", "se")}
        return pd.DataFrame(columns, index=pd.Index(np.ravel(self.snapshots), name="snapshots"))

    def _figures(self) -> dict[str, Any]:
        names = ("method", "sensors", "sources", "snapshots", "too_few", "right", "too_many", "se", "target", "draws")
        return {name: getattr(self, name) for name in (*names, "snapshots_needed")}

    def _document(self) -> Document:
        pairs = zip(np.ravel(self.snapshots), self._chances, strict=True)
        rows = [[f"{n:,}", *(f"{chance:.1%}" for chance in chances)] for n, chances in pairs]
        needed = plural(self.snapshots_needed, "snapshot") if self.snapshots_needed else "more than any recording has"
        return [
            f"Counting {plural(self.sources, 'source')} at {self.sensors:,} sensors by {NAMES[self.method]}, in "
            f"{plural(self.draws, 'simulation')}.",
            Table(["snapshots", "too few", "right", "too many"], rows),
            f"To be right {100 * self.target:g}% of the time takes {needed}.",
        ]


def plan_signals(
    sensors: int,
    snapshots: Any = None,
    *,
    angles: Any = (),
    snr_db: Any = 0.0,
    spacing: float = 0.5,
    correlation: float = 0.0,
    mixing: Any = None,
    method: str = "auto",
    alpha: float = 0.01,
    forward_backward: bool = False,
    subarray: int | None = None,
    target: float = 0.9,
    draws: int = 2000,
    rng: Any = 0,
) -> SignalPlan:
    """A rule's chances of too few, the right number and too many signals, and the snapshots that it needs.

    The array is described as in `simulate_array`, and the rule as in `count_signals`. The chances are simulated,
    because the chi-square law of the paper's equation (31) does not hold for an absent signal.

    Args:
        sensors: The number of channels.
        snapshots: One number of snapshots, or a list; by default the number needed.
        target: The chance of the right count to reach.
        draws: The number of simulations for each number of snapshots.
    """
    check_choice("method", method, METHODS)
    check_probability("target", target)
    check_limit("draws", whole_number("draws", draws, 10), MAX_RESAMPLES)
    settings = settings_of(method, alpha, forward_backward, subarray, rng)
    loadings = _loadings(sensors, angles, snr_db, spacing, correlation, mixing)
    check_limit("sensors", sensors, MAX_CHANNELS)
    check_channels(sensors, _FEWEST_TRIED, settings.averaging)
    if loadings.shape[1] >= (subarray or sensors):
        raise InputError(f"{subarray or sensors} sensors can count at most {(subarray or sensors) - 1} sources.")
    asked = None
    if snapshots is not None:
        sizes = [whole_number("snapshots", n, _FEWEST_TRIED) for n in np.ravel(snapshots).tolist() or [None]]
        asked = np.array(sizes if np.ndim(snapshots) else sizes[0])
    simulate = partial(simulation.chances, loadings, settings=settings, draws=draws)
    return SignalPlan(method, sensors, loadings.shape[1], target, draws, asked, simulate)
