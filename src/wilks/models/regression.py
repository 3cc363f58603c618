"""What every model of a design's rows shares: weights, working coordinates, subsamples and batches of responses."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from wilks.models.base import MOST_BATCH_CELLS, Derivatives, Model, Total, Units
from wilks.models.row_terms import RowTerms
from wilks.models.weights import Tally, ones_if_none, prior, repeat_rows, times
from wilks.numerics.blocks import Block, MemoryRows, Rows, SumsByKey, add
from wilks.numerics.conditioning import Coordinates, conditioned, rebased
from wilks.numerics.design import BLOCK_CELLS, renumbered, slices
from wilks.numerics.digests import Digest
from wilks.numerics.linalg import descent_step, safe_inverse_root
from wilks.numerics.types import Array

_FEWEST_TO_SUBSAMPLE = 12_000
_MOST_PREFETCHED_CELLS = 1 << 23
_BATCH_CELLS = 100_000  # Responses in a batch whose working arrays stay in cache.


class Prediction(NamedTuple):
    """Fitted means, one column for each predictor's outcome, and the ends of their intervals if asked for."""

    mean: Array
    lower: Array | None = None
    upper: Array | None = None


def _joined_digests(earlier: list[list[Digest]], later: list[list[Digest]]) -> list[list[Digest]]:
    return [list(map(Digest.then, *parts)) for parts in zip(earlier, later, strict=True)]


class RegressionModel(Model):
    """A model whose loss is a sum over the rows of a design. Subclasses give one block's share of each figure."""

    has_units = True
    pieces = 1  # The `m` of its units.
    direction: Array | None = None  # Set in a model at its limit.

    # Each takes the arguments of its public namesake, and then a block.
    _loss: Callable[..., Array]
    _derivatives: Callable[..., Derivatives]
    _meat: Callable[..., Array]
    _cluster_scores: Callable[..., SumsByKey]
    _drift: Callable[..., Array]
    _margins: Callable[..., list[Array]]
    _residuals: Callable[..., list[Array]]
    _concordance_bound: Callable[..., float]

    def __init__(self, rows: Rows, totals: Tally, n_clusters: int) -> None:
        self.rows, self.totals, self.n, self.n_clusters = rows, totals, totals.n, n_clusters
        self._prefetched: dict[tuple[Any, ...], Any] = {}

    @abstractmethod
    def _working_response(self, block: Block) -> tuple[Array | None, Array]:
        """Weights and responses whose least-squares fit is a good start."""

    @abstractmethod
    def _units(self, theta: Array, axes: Array | None, block: Block) -> Units:
        """A block's rows as units. See `reduce_units` for `axes`."""

    @abstractmethod
    def _draw(self, theta: Array, dispersion: float, rng: np.random.Generator, size: int, block: Block) -> Array:
        """(size, rows) responses."""

    @abstractmethod
    def row_terms(self, theta: Array) -> RowTerms:
        """The rows, which are in memory, at these parameters."""

    @abstractmethod
    def built_on(self, rows: Rows) -> "RegressionModel":
        """A new model of this kind, for the same responses and another design."""

    def _prepare(self, rounding: float) -> tuple[Coordinates, Array]:
        """Choose working coordinates, and give the starting coefficients. One Gram matrix serves a regular design."""
        n_rows, width = self.rows.shape
        self._sample = self._starting_sample()
        gram, moments = self._sum(self._normal_equations, rows=self._sample)
        root = safe_inverse_root(gram)
        if root is not None:
            coordinates = Coordinates(root.diagonal())
        else:
            coordinates = self._rebase(rounding)
            gram, moments = self._sum(self._normal_equations, rows=self._sample)
            root = safe_inverse_root(gram)
        if root is None and self._sample is not None:  # It lacks a rare level.
            self._sample = None
            gram, moments = self._sum(self._normal_equations)
        if root is None:
            batch = np.atleast_2d(moments)
            start = descent_step(-batch, np.broadcast_to(gram, (len(batch), *gram.shape)))[0]
        else:
            start = moments.dot(root).dot(root.T)
        self._first_gram, self._basis = gram, coordinates.matrix
        members = max(_BATCH_CELLS // (n_rows * self.pieces), 128 if self.is_streamed else 16)
        self.batch_size = max(min(members, MOST_BATCH_CELLS // (width * self.pieces) ** 2), 1)
        if n_rows > _FEWEST_TO_SUBSAMPLE or n_rows * width**2 > 1e7:
            self.hessian_cost = self.pieces * (self.rows.whole.x.gram_cost if self.rows.whole else 1.5)
        return coordinates, start.ravel()

    def _starting_sample(self) -> MemoryRows | None:
        """Rows enough for a rough fit, if they are a small share of all."""
        n_rows, width = self.rows.shape
        if n_rows <= _FEWEST_TO_SUBSAMPLE or self.is_quadratic or self.rows.is_remote:
            return None
        size = max(n_rows // 16, 15 * width, 3000)
        return self.rows.sample(min(size, 1 << 18)) if n_rows > 3 * size else None

    def _rebase(self, rounding: float) -> Coordinates:
        """The sample's coordinates serve if it has full rank. Only all the rows can show that a column is aliased."""
        coordinates = None if self._sample is None else conditioned(self._sample, prior, rounding)
        if coordinates is None or coordinates.null is not None:
            coordinates = conditioned(self.rows, prior, rounding)
        if coordinates.matrix is not None:
            change = partial(rebased, coordinates.matrix)
            self.rows, self._sample = self.rows.map(change), self._sample and self._sample.map(change)
        return coordinates

    def _normal_equations(self, block: Block) -> tuple[Array, Array]:
        weights, response = self._working_response(block)
        return block.x.gram(weights), block.x.rmatvec(times(response, weights))

    def _sum(
        self,
        method: Callable[..., Total],
        *arguments: Any,
        merge: Callable[[Total, Total], Total] = add,
        rows: Rows | None = None,
    ) -> Total:
        """Merge `method(*arguments, block)` over the blocks."""
        if self.rows.whole is None:
            key = (method.__name__, *(item.tobytes() for item in arguments if isinstance(item, np.ndarray)))
            if key in self._prefetched:
                return self._prefetched[key]
            method = getattr(self.detached(), method.__name__)
        return (rows or self.rows).reduce(partial(method, *arguments), merge)

    def loss(self, theta: Array) -> Array:
        return self._sum(self._loss, theta)

    def loss_unit(self, loss: Array) -> Array | float:
        return super().loss_unit(loss) if self.estimates_dispersion else min(self.totals.weight / self.n, 1.0)

    def gradient(self, theta: Array) -> Array:
        return self._sum(self._derivatives, theta, False).gradient

    def derivatives(self, theta: Array) -> Derivatives:
        if self.is_quadratic:
            return Derivatives(self.gradient(theta), self._first_gram[None].repeat(len(theta), axis=0))
        return self._sum(self._derivatives, theta, True)

    def meat(self, theta: Array) -> Array:
        return self._sum(self._meat, theta)

    def cluster_scores(self, theta: Array) -> Array:
        totals = np.zeros((self.n_clusters, self.size))
        for present, sums in self._sum(self._cluster_scores, theta):
            totals[present, : sums.shape[1]] += sums
        return totals

    def drift(self, theta: Array, step: Array) -> Array:
        return self._sum(self._drift, theta, step, merge=np.maximum) if self.can_recede else super().drift(theta, step)

    def margins(self, theta: Array, faded: float, directions: Array) -> Array:
        return np.concatenate(self._sum(self._margins, theta, faded, directions))

    def residuals(self, theta: Array, kind: str) -> Array:
        return np.concatenate(self._sum(self._residuals, theta, kind))

    def concordance_bound(self, metric: Array) -> float:
        return self._sum(self._concordance_bound, metric, merge=max)

    @property
    def n_pieces(self) -> float:
        return self.rows.shape[0] * self.pieces

    @property
    def is_streamed(self) -> bool:
        return self.rows.whole is None

    def prefetch(self, points: list[Array], *, scores: bool) -> None:
        names = ["_loss"] + ["_information"] * self.has_expected_information
        calls = {name: [theta[None] for theta in points] for name in names}
        if scores and len(points) * self.n_clusters * self.size <= _MOST_PREFETCHED_CELLS:
            calls["_cluster_scores" if self.n_clusters else "_meat"] = points
        keys = [(name, theta.tobytes()) for name, thetas in calls.items() for theta in thetas]
        self._prefetched = dict(zip(keys, self._sum(self._each, calls), strict=True))

    def _each(self, calls: dict[str, list[Array]], block: Block) -> tuple[Any, ...]:
        return tuple(getattr(self, name)(theta, block) for name, thetas in calls.items() for theta in thetas)

    def fingerprint(self) -> frozenset[Any]:
        outcomes, ones, *counts = self._sum(self._digests, merge=_joined_digests)
        counted = tuple(() if part == ones else tuple(part) for part in counts)
        # Either of two classes is a 0/1 response.
        responses = outcomes if len(outcomes) <= 2 else [frozenset(outcomes)]
        return frozenset((response, *counted) if any(counted) else response for response in responses)

    def _digests(self, block: Block) -> list[list[Digest]]:
        """Of the response (class by class, since their codes follow the baseline), of ones, and of the rows' counts."""
        outcomes = [block.y] if self.pieces == 1 else (block.y == code for code in range(self.pieces))
        counts = times(block.trials, None if self.estimates_dispersion else block.weight), block.frequency
        ones = Digest.of(np.ones(len(block.y)))
        return [
            list(map(Digest.of, outcomes)),
            [ones],
            *([ones if part is None else Digest.of(part)] for part in counts),
        ]

    def with_rows(self, block: Block) -> Self:
        """The same model on other rows, which are in its working coordinates."""
        weights, n = ones_if_none(prior(block), block), float(ones_if_none(block.frequency, block).sum())
        gram = block.x.gram(weights) if self.is_quadratic else None
        totals = self.totals._replace(n=n, weight=float(weights.sum()))
        return self._with(rows=MemoryRows(block), n=n, totals=totals, _first_gram=gram, _sample=None, hessian_cost=1.0)

    def detached(self) -> Self:
        """The model without its rows, so that its methods can travel to other machines."""
        return self._with(rows=None, _sample=None, _first_gram=None)

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes, _prefetched={})
        return changed

    def subsample(self) -> Self | None:
        if self._sample is None:
            return None
        share = self._sample.shape[0] / self.rows.shape[0]
        return self._with(rows=self._sample, n=self.n * share, _sample=None)

    def limit(self, direction: Array) -> Self:
        return self._with(direction=direction, _sample=None)

    def reduce_units(self, theta: Array, function: Callable[[Units], Total], axes: Array | None = None) -> Total:
        return self._sum(self._reduce_units, theta, function, axes)

    def _reduce_units(
        self, theta: Array, function: Callable[[Units], Total], axes: Array | None, block: Block
    ) -> Total:
        width = self.size if axes is None else axes.shape[1]
        parts = slices(block.x.shape[0], max(BLOCK_CELLS // (self.pieces * width + 1), 64))
        blocks = [block] if len(parts) == 1 else map(block.take, parts)
        return reduce(add, (function(self._units(theta, axes, part)) for part in blocks))

    def thinned(self, size: int) -> Self:
        if self.is_streamed or self.rows.shape[0] < 3 * size:
            return self
        return self._with(rows=self.rows.sample(size), n=self.n * size / self.rows.shape[0], _sample=None)

    def _cluster_sums(self, scores: Array, block: Block) -> SumsByKey:
        """The clusters in a block, and the sums of their scores, from the scores in each predictor."""
        assert block.cluster is not None
        present, local = renumbered(block.cluster)
        return SumsByKey([(present, np.hstack([block.x.group_sums(part, local, len(present)) for part in scores]))])

    def _in_memory(self) -> Block:
        assert self.rows.whole is not None, "only rows in memory can be simulated"
        return self.rows.whole

    def _simulated_rows(self) -> Block:
        """The rows that a simulation draws one response for: each repeat of a row is drawn anew."""
        return repeat_rows(self._in_memory())

    def simulate(self, theta: Array, dispersion: float, rng: np.random.Generator, size: int) -> Self:
        block = self._simulated_rows()
        rows = MemoryRows(block._replace(y=self._draw(theta, dispersion, rng, size, block)))
        return self._with(rows=rows, direction=None, _sample=None)

    def members(self, chosen: Array) -> Self:
        block = self.rows.whole
        if block is None or block.y.ndim == 1:
            return self
        return self._with(rows=MemoryRows(block._replace(y=block.y[chosen])))

    def predict_at(self, theta: Array, covariance: Array | None, multiple: float, block: Block) -> Prediction:
        """Means for rows in the user's columns. Intervals reach `multiple` standard errors on the link's scale."""
        return self._predict(theta, self._working_block(block), covariance, multiple)

    def _working_block(self, block: Block) -> Block:
        return block if self._basis is None else rebased(self._basis, block)

    @abstractmethod
    def _predict(self, theta: Array, block: Block, covariance: Array | None, multiple: float) -> Prediction:
        """`predict_at` in working coordinates."""
