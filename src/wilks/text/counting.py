"""Counts of signals as paragraphs and tables."""

import numpy as np

from wilks.numerics.types import Array
from wilks.text.document import Document, Table, number

NAMES = {
    "auto": "the robust rule",
    "aic": "AIC",
    "bic": "BIC",
    "mdl": "MDL",
    "hq": "Hannan and Quinn's criterion",
    "sphericity": "the sequential sphericity test",
    "tracy_widom": "the Tracy-Widom test",
    "minka": "Minka's evidence",
    "onatski": "Onatski's rule",
    "parallel": "parallel analysis",
    "hard_threshold": "the optimal hard threshold",
}
_MOST_ORDERS = 12
_MOST_RUNS = 12


def plural(count: float, noun: str) -> str:
    """For example "1 signal" or "2,000 snapshots"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def title(count: int, dominant: int, method: str) -> str:
    """The answer, in one line."""
    kept = "" if dominant == count else f", {dominant} of them dominant"
    return f"{plural(count, 'signal')}{kept}, by {NAMES[method]} (method {method})."


def source(channels: int, n: float, is_complex: bool) -> str:
    """What one frame holds."""
    return f"{plural(channels, 'channel')} and {plural(n, 'complex snapshot' if is_complex else 'real snapshot')}"


def _shown_orders(count: int, orders: int) -> list[int]:
    """The first orders, and those around the count."""
    if orders <= _MOST_ORDERS or count + 4 <= _MOST_ORDERS:
        return list(range(min(orders, _MOST_ORDERS)))
    return [*range(5), *range(count - 3, min(count + 4, orders))]


def frame_document(count: int, columns: dict[str, Array], noise_power: float, source: str) -> Document:
    """One frame: the criteria by order, each with its least value marked."""
    criteria = {name: columns[name] for name in ("aic", "bic", "mdl", "hq")}
    least = {name: np.where(np.isnan(column), np.inf, column).argmin() for name, column in criteria.items()}
    orders = len(columns["loglik"])

    def figure(value: float) -> str:
        return f"{value:.1f}" if abs(value) < 1e7 else number(value, 3)

    rows = [
        [
            f"{order}{' <' * (order == count)}",
            number(columns["eigenvalue"][order]),
            figure(columns["loglik"][order]),
            *(figure(column[order]) + " *"[int(order == least[name])] for name, column in criteria.items()),
        ]
        for order in _shown_orders(count, orders)
    ]
    header = ["k", "eigenvalue k+1", "loglik", *(f"{name.upper()} " for name in criteria)]
    legend = "< marks the count, and * each criterion's least value."
    hidden = f" The table has {plural(orders - len(rows), 'more order')}." * (orders > len(rows))
    return [f"From {source}. The noise power is {number(noise_power)}.", Table(header, rows), legend + hidden]


def _runs(counts: Array, name: str, axis: Array, sample_rate: float | None) -> Document:
    """Stretches of time or frequency with one count, if they are few."""
    starts = np.flatnonzero(np.diff(counts, prepend=-1))
    if not 1 < len(starts) <= _MOST_RUNS:
        return []
    ends = [*(starts[1:] - 1), -1]
    unit = {"time": ("sample", "s"), "frequency": ("cycles a sample", "Hz")}[name][sample_rate is not None]
    rows = [
        [f"{axis[start]:.6g} to {axis[end]:.6g}", str(counts[start])] for start, end in zip(starts, ends, strict=True)
    ]
    return [Table([f"{name} ({unit})", "signals"], rows)]


def frames_document(
    counts: Array, axes: dict[str, Array], sample_rate: float | None, source: str, overall: int
) -> Document:
    """Many frames: how often each count occurs, and where it changes."""
    unit = "frequency bin" if "frequency" in axes else "frame"
    summary = "the most that a good part of the band shows" if "frequency" in axes else "the most common count"
    tally = np.bincount(counts.ravel())
    shown = np.sort(np.argsort(-tally, kind="stable")[: min(np.count_nonzero(tally), _MOST_ORDERS)])
    rows = [[f"{at}{' <' * int(at == overall)}", f"{tally[at]:,}", f"{tally[at] / counts.size:.1%}"] for at in shown]
    name = next(iter(axes))
    runs = _runs(counts, name, axes[name], sample_rate) if counts.ndim == 1 and name != "frame" else []
    opening = f"That is {summary}, over {plural(counts.size, unit)} of {source}."
    return [opening, Table(["signals", f"{unit}s", "share"], rows), *runs]


def side_by_side(counts: dict[str, int]) -> Document:
    """Every method's count, if there is more than one."""
    rows = [[method, str(count), NAMES[method]] for method, count in counts.items()]
    return [Table(["method", "count", ""], rows, left=[2])] if len(rows) > 1 else []
