"""The conditional logit: each group chooses one of its rows, with odds exp(theta' t + h).

Only differences within a group matter, so each row is held as its difference from the row that was chosen.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from wilks.models.base import Concordance, Derivatives, Model, Total, Units
from wilks.models.weights import is_fractional, times
from wilks.numerics.blocks import Block, MemoryRows, add
from wilks.numerics.conditioning import Coordinates, conditioned
from wilks.numerics.design import BLOCK_CELLS, DenseDesign, indicator, slices
from wilks.numerics.digests import Digest
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array

_BATCH_CELLS = 100_000
_FEW_CELLS = 4000  # Padding this much costs less than another panel would.


class Choices(NamedTuple):
    """The rows that were passed over, group by group, each less its group's chosen row."""

    x: Array
    offset: Array | None
    counts: Array  # How many such rows each group has: at least one.
    frequency: Array | None = None  # By group, as is `cluster`.
    cluster: Array | None = None


class _Panel(NamedTuple):
    """Groups of like size side by side. Arrays over outcomes are (..., outcomes, groups), and outcome 0 has no row."""

    x: Array  # (outcomes - 1, groups, columns)
    offset: Array | None  # (outcomes, groups); minus infinity marks an outcome that cannot occur.
    frequency: Array | None
    cluster: Array | None
    design: DenseDesign  # `x` as a matrix.
    chosen: Array | None = None  # (members, groups) in a simulation; otherwise it is outcome 0.

    def changes(self, theta: Array) -> Array:
        """Each outcome's theta' t."""
        eta = np.zeros((*theta.shape[:-1], len(self.x) + 1, self.x.shape[1]))
        eta[..., 1:, :] = self.design.matvec(theta).reshape(eta[..., 1:, :].shape)
        return eta

    def centred(self, theta: Array) -> Array:
        """The log odds, less each group's largest."""
        eta = self.changes(theta)
        if self.offset is not None:
            eta += self.offset
        eta -= eta.max(axis=-2, keepdims=True)
        return eta

    def probabilities(self, theta: Array) -> Array:
        odds = np.exp(self.centred(theta))
        odds /= odds.sum(axis=-2, keepdims=True)
        return odds

    @property
    def indicators(self) -> Array:
        chosen = np.zeros(self.x.shape[1], dtype=np.intp) if self.chosen is None else self.chosen
        return chosen[..., None, :] == np.arange(len(self.x) + 1)[:, None]

    @property
    def possible(self) -> Array:
        shape = (len(self.x) + 1, self.x.shape[1])
        return np.ones(shape, dtype=bool) if self.offset is None else self.offset > -np.inf

    def sums(self, weights: Array) -> Array:
        """(..., groups, columns): each group's weighted sum of its rows."""
        if weights.ndim == 2 or len(weights) == 1:
            return np.einsum("...mg,mgd->...gd", weights[..., 1:, :], self.x)
        return (weights[:, 1:].transpose(2, 0, 1) @ self.x.swapaxes(0, 1)).swapaxes(0, 1)

    def flattened(self, values: Array) -> Array:
        """Values by outcome as weights on the design's rows."""
        return times(values[..., 1:, :], self.frequency).reshape(*values.shape[:-2], -1)

    def covariance(self, probabilities: Array) -> Array:
        """The sum over groups of the covariance of t."""
        means = self.sums(probabilities)
        weighted = means if self.frequency is None else means * self.frequency[:, None]
        return self.design.gram(self.flattened(probabilities)) - weighted.mT @ means

    def take(self, groups: Array) -> "_Panel":
        vectors = (None if part is None else part[..., groups] for part in (self.offset, self.frequency, self.cluster))
        return _panel(self.x[:, groups], *vectors)


def _panel(x: Array, offset: Array | None = None, frequency: Array | None = None, cluster: Any = None) -> _Panel:
    x = np.ascontiguousarray(x)
    return _Panel(x, offset, frequency, cluster, DenseDesign(x.reshape(-1, x.shape[2])))


def _like_sized(counts: Array, width: int) -> Iterator[Array]:
    """Sets of groups that fit the cache, and lose little to padding."""
    order = np.argsort(counts, kind="stable")
    sizes, end = counts[order], len(order)
    while end:
        largest = sizes[end - 1]
        start = 0 if end * largest * width < _FEW_CELLS else int(np.searchsorted(sizes[:end], 0.7 * largest))
        for part in slices(end - start, max(BLOCK_CELLS // (2 * largest * (width + 4)), 1)):
            yield order[start:end][part]
        end = start


def _panels(choices: Choices, x: Array) -> Iterator[_Panel]:
    firsts = choices.counts.cumsum() - choices.counts
    for groups in _like_sized(choices.counts, x.shape[1]):
        places = np.arange(choices.counts[groups].max())[:, None]
        is_real = places < choices.counts[groups]
        rows = np.where(is_real, firsts[groups] + places, 0)
        values, offset = x.take(rows, axis=0), None
        if choices.offset is not None or not is_real.all():
            values[~is_real] = 0
            offset = np.zeros((len(rows) + 1, len(groups)))
            offset[1:] = np.where(is_real, 0.0 if choices.offset is None else choices.offset[rows], -np.inf)
        yield _panel(values, offset, *(None if part is None else part[groups] for part in choices[3:]))


class ConditionalLogit(Model):
    """The units are the groups. `identity` tells these data from others."""

    is_convex = is_defined_everywhere = can_recede = has_units = True
    concordance = Concordance(1, 2)

    def __init__(self, choices: Choices, identity: tuple[Array | None, ...]) -> None:
        rows, self.coordinates = _conditioned(choices.x)
        self.identity, self.size = identity, self.coordinates.n_free
        self.panels = list(_panels(choices, rows)) if self.size else []
        self.n = len(choices.counts) if choices.frequency is None else float(choices.frequency.sum())
        self.n_clusters = 0 if choices.cluster is None else int(choices.cluster.max()) + 1
        self.can_simulate = not is_fractional(choices.frequency) and self.n <= max(len(choices.counts), 1e6)
        n_outcomes = self.n * (1 + choices.counts.mean())
        self.batch_size = max(int(_BATCH_CELLS // n_outcomes), 16)
        if rows.size * self.size > 2e6:
            self.hessian_cost = 2 + self.size / 25

    def _sum(self, function: Callable[[_Panel], Total], merge: Callable[[Total, Total], Total] = add) -> Total:
        if self.hessian_cost == 1:
            return reduce(merge, map(function, self.panels))
        with closing(parallel_map(function, self.panels)) as parts:
            return reduce(merge, parts)

    def _with(self, panels: list[_Panel]) -> Self:
        changed = copy.copy(self)
        changed.panels = panels
        return changed

    @property
    def n_pieces(self) -> float:
        return sum(panel.x.shape[1] * (len(panel.x) + 1) for panel in self.panels)

    def fingerprint(self) -> frozenset[Any]:
        return frozenset([tuple(Digest.of(part) for part in self.identity if part is not None)])

    def starts(self) -> Iterator[Array]:
        yield np.zeros(self.size)

    def loss(self, theta: Array) -> Array:
        return self._sum(partial(_loss, theta))

    def gradient(self, theta: Array) -> Array:
        return self._sum(partial(_derivatives, theta, False)).gradient

    def derivatives(self, theta: Array) -> Derivatives:
        return self._sum(partial(_derivatives, theta, True))

    def reach(self, theta: Array, step: Array) -> Array:
        return self._sum(partial(_reach, theta, step), np.maximum)

    def concordance_bound(self, metric: Array) -> float:
        return self._sum(partial(_diameter, metric), max)

    def drift(self, theta: Array, step: Array) -> Array:
        return self._sum(lambda panel: _range(panel.changes(step) * panel.possible), np.maximum)

    def firm_gram(self, theta: Array, faded: float) -> Array:
        def of_panel(panel: _Panel) -> Array:
            return panel.design.gram((panel.possible & ~_faded(theta, faded, panel))[1:].ravel().astype(float))

        return self._sum(of_panel)

    def margins(self, theta: Array, faded: float, directions: Array) -> Array:
        return np.concatenate(self._sum(lambda panel: [-panel.x[_faded(theta, faded, panel)[1:]] @ directions]))

    def limit(self, direction: Array) -> Self:
        def without_faded(panel: _Panel) -> _Panel:
            offset = np.where(panel.changes(direction) < -0.5, -np.inf, 0.0)
            return panel._replace(offset=offset if panel.offset is None else offset + panel.offset)

        return self._with([without_faded(panel) for panel in self.panels])

    def meat(self, theta: Array) -> Array:
        def of_panel(panel: _Panel) -> Array:
            scores = _scores(theta, panel)
            return times(scores.T, panel.frequency) @ scores

        return self._sum(of_panel)

    def cluster_scores(self, theta: Array) -> Array:
        def of_panel(panel: _Panel) -> Array:
            assert panel.cluster is not None
            return indicator(panel.cluster, self.n_clusters, _copies(panel)) @ _scores(theta, panel)

        return self._sum(of_panel)

    def reduce_units(self, theta: Array, function: Callable[[Units], Total], axes: Array | None = None) -> Total:
        return self._sum(lambda panel: function(_units(theta, axes, panel)))

    def simulate(self, theta: Array, dispersion: float, rng: np.random.Generator, size: int) -> Self:
        def drawn(panel: _Panel) -> _Panel:
            if panel.frequency is not None:
                repeats = np.repeat(np.arange(len(panel.frequency)), np.rint(panel.frequency).astype(np.intp))
                panel = panel._replace(frequency=None).take(repeats)
            thresholds = panel.probabilities(theta).cumsum(axis=0)
            draws = rng.random((size, 1, panel.x.shape[1])) * thresholds[-1]
            return panel._replace(chosen=(draws >= thresholds[:-1]).sum(axis=1))

        return self._with([drawn(panel) for panel in self.panels])

    def members(self, chosen: Array) -> Self:
        return self._with(
            [panel if panel.chosen is None else panel._replace(chosen=panel.chosen[chosen]) for panel in self.panels]
        )


def _conditioned(x: Array) -> tuple[Array, Coordinates]:
    coordinates = conditioned(MemoryRows(Block(DenseDesign(x), np.empty(len(x)))), lambda _: None)
    return x if coordinates.matrix is None else x @ coordinates.matrix, coordinates


def _copies(panel: _Panel) -> Array:
    return np.ones(panel.x.shape[1]) if panel.frequency is None else panel.frequency


def _loss(theta: Array, panel: _Panel) -> Array:
    eta = panel.centred(theta)
    own = eta[:, 0] if panel.chosen is None else np.where(panel.indicators, eta, 0).sum(axis=-2)
    return times(np.log(np.exp(eta).sum(axis=-2)) - own, panel.frequency).sum(axis=-1)


def _derivatives(theta: Array, hessian: bool, panel: _Panel) -> Derivatives:
    probabilities = panel.probabilities(theta)
    gaps = probabilities if panel.chosen is None else probabilities - panel.indicators
    covariance: Any = panel.covariance(probabilities) if hessian else None
    return Derivatives(panel.design.rmatvec(panel.flattened(gaps)), covariance)


def _scores(theta: Array, panel: _Panel) -> Array:
    return -panel.sums(panel.probabilities(theta))


def _range(changes: Array) -> Array:
    return np.ptp(changes, axis=-2).max(axis=-1, initial=0)


def _reach(theta: Array, step: Array, panel: _Panel) -> Array:
    """No outcome's log-probability can rise by more than its change less the mean change."""
    changes = panel.changes(step)
    if panel.offset is not None:
        changes *= panel.possible
    if max(changes.max(), -changes.min()) < 0.25:
        return _range(changes)
    changes -= (panel.probabilities(theta) * changes).sum(axis=-2, keepdims=True)
    return changes.max(axis=(-2, -1))


def _diameter(metric: Array, panel: _Panel) -> float:
    """The greatest distance between two outcomes' statistics in any group."""
    mapped = panel.x @ metric
    squares = np.vecdot(mapped, panel.x)
    gaps = (squares + own - 2 * np.vecdot(mapped, row) for row, own in zip(panel.x, squares, strict=True))
    return float(max(squares.max(), *(gap.max() for gap in gaps))) ** 0.5


def _faded(theta: Array, faded: float, panel: _Panel) -> Array:
    return (times(panel.probabilities(theta), panel.frequency) < faded) & panel.possible & ~panel.indicators


def _units(theta: Array, axes: Array | None, panel: _Panel) -> Units:
    probabilities = panel.probabilities(theta)
    changes = panel.changes(np.eye(len(theta)) if axes is None else axes.T)
    root = np.sqrt(probabilities)
    z = ((changes - (changes * probabilities).sum(axis=1, keepdims=True)) * root).T
    skew = np.where(root > 1e-50, 1 / root, 0).T
    return Units(z, (panel.indicators - probabilities).T * skew, skew, skew * skew, skew, _copies(panel), panel.cluster)
