"""A regression as the truth about a population: its exemplary data, and studies drawn from it.

Exemplary data have each response at its expected value, so their loss is the expected loss, up to a constant.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from wilks.errors import InputError
from wilks.models.catalogue import Specification
from wilks.models.families import Family
from wilks.models.glm import Glm
from wilks.models.multinomial import Multinomial
from wilks.models.negative_binomial import NegativeBinomial, NegativeBinomialGlm
from wilks.models.regression import RegressionModel
from wilks.models.weights import is_fractional, ones_if_none, precision, prior, repeat_rows, tally, times
from wilks.numerics.blocks import Block, MemoryRows
from wilks.numerics.caching import cached_property
from wilks.numerics.conditioning import rebased
from wilks.numerics.design import DenseDesign, slices
from wilks.numerics.digests import column_digests
from wilks.numerics.types import Array

_MOST_COMPARED_CELLS = 100_000_000
_WIDEST_WRITTEN_OUT = 50  # Up to here a batch of Hessians is quickest as one dense product.


class Population(ABC):
    """`table` has the covariate rows in working coordinates, with frequencies as shares. `theta` is the truth."""

    exemplary: RegressionModel
    table: Block
    theta: Array
    dispersion = 1.0
    shapes: tuple[float, ...] = ()  # The true values of the parameters that a study estimates beyond `theta`.

    def _settle(self, exemplary: RegressionModel, table: Block, coefficients: Array, basis: Array | None) -> None:
        self.exemplary, self.table = exemplary, table if basis is None else rebased(basis, table)
        self.theta = exemplary.coordinates.from_coefficients(coefficients)

    @property
    def fewest_rows(self) -> int:
        """A study needs a row for each column, and one more for a dispersion."""
        return self.table.x.shape[1] + self.exemplary.estimates_dispersion

    @abstractmethod
    def loss_changes(self, first: Array, second: Array) -> tuple[Array, Array]:
        """For one copy of each row, the mean and the variance of loss(first) - loss(second) under the truth."""

    @abstractmethod
    def information_forms(self, theta: Array, direction: Array) -> Array:
        """For one copy of each row, direction' information direction."""

    @abstractmethod
    def study(self, rows: Array, counts: Array, rng: np.random.Generator, size: int) -> RegressionModel:
        """The model that a study would fit: these rows, each `counts` times, with a batch of `size` responses."""

    @abstractmethod
    def rows_drawn(self, n: int) -> int:
        """How many responses a study of `n` rows needs. One draw may stand for all the repeats of a row."""

    def work(self, n: int) -> float:
        """The cost of simulating one study. A core does about 100,000,000 in a second."""
        model = self.exemplary
        cells = self.rows_drawn(n) * model.pieces * (8 + model.size + model.size**2 / 20)
        return 10 * cells + 50_000 if model.has_boundary else cells  # A maximum on the edge takes many more steps.

    @property
    def can_draw(self) -> bool:
        """Whether any law has the rows' means and variances."""
        return True

    def _rows(self, rows: Array, counts: Array, *, repeated: bool) -> Block:
        block = self.table.take(rows)._replace(frequency=counts.astype(float) if counts.max() > 1 else None)
        block = repeat_rows(block) if repeated else block
        return block._replace(x=DenseDesign(block.x.toarray())) if block.x.shape[1] <= _WIDEST_WRITTEN_OUT else block


class _MeanPopulation(Population):
    def __init__(self, family: Family, table: Block, coefficients: Array, dispersion: float, free_shape: bool) -> None:
        self.family, self.dispersion = family, dispersion
        eta = _etas(coefficients, table)
        table = table._replace(y=family.mean(eta))
        _check_means(family, table.y, eta)
        exemplary = self._fitted = Glm(family, MemoryRows(table), tally(table))
        self._settle(exemplary, table, coefficients, exemplary.coordinates.matrix)
        if free_shape and isinstance(family, NegativeBinomial):
            self.shapes = (family.alpha,)

    def loss_changes(self, first: Array, second: Array) -> tuple[Array, Array]:
        family, mean, weight = self.family, self.table.y, ones_if_none(precision(self.table), self.table)
        etas, variance = _etas(np.array([first, second]), self.table), family.variance(mean) * self.dispersion / weight
        # The difference is linear in the response, so any two responses in the support give it.
        if family.support[1] == 1:
            low, high = np.zeros_like(mean), np.ones_like(mean)
        else:
            low, high = mean, mean + np.sqrt(variance)
        at_low, at_high = (weight * np.subtract(*family.loss(y, etas)) for y in (low, high))
        slope = np.where(variance > 0, (at_high - at_low) / (high - low), 0)
        return at_low + slope * (mean - low), slope**2 * variance

    def information_forms(self, theta: Array, direction: Array) -> Array:
        fisher = self.family.fisher(_etas(theta, self.table))
        return times(fisher * self.table.x.matvec(direction) ** 2, precision(self.table))

    @cached_property
    def _study_model(self) -> Glm:
        if not self.shapes:
            return self._fitted
        return NegativeBinomialGlm(self.family.link, self._fitted.rows, self._fitted.totals)

    @property
    def _pools_repeats(self) -> bool:
        return self.family.draws_means and not self.family.estimates_dispersion

    def rows_drawn(self, n: int) -> int:
        return min(n, len(self.table.y)) if self._pools_repeats else n

    @property
    def can_draw(self) -> bool:
        least = ones_if_none(precision(self.table), self.table).min()
        return self.family.support[1] != 1 or bool(least >= self.dispersion)

    def study(self, rows: Array, counts: Array, rng: np.random.Generator, size: int) -> RegressionModel:
        block = self._rows(rows, counts, repeated=not self._pools_repeats)
        precisions = ones_if_none(prior(block), block) / self.dispersion
        return self._study_model.with_rows(block._replace(y=self._draw(rng, block.y, precisions, size)))

    def _draw(self, rng: np.random.Generator, mean: Array, precisions: Array, size: int) -> Array:
        """A quasi family states no law, so one with its mean and variance stands in."""
        family, shape = self.family, (size, len(mean))
        if family.support[1] == 1 and (is_fractional(precisions) or precisions.min() < 0.5):
            if precisions.min() < 1:
                raise InputError(
                    "No proportion can vary that much, so it cannot be simulated: the dispersion exceeds the trials."
                )
            total = np.maximum(precisions - 1, 1e-6)
            return rng.beta(total * mean.clip(1e-300), total * (1 - mean).clip(1e-300), shape)
        if family.has_law or family.is_discrete:
            return family.draw(rng, mean, precisions, shape)
        scale = family.variance(mean) / (precisions * mean)
        return np.maximum(rng.standard_gamma(mean / scale, shape), 1e-100) * scale


class _ClassPopulation(Population):
    def __init__(self, n_classes: int, table: Block, coefficients: Array) -> None:
        if table.offset is not None or table.trials is not None:
            raise InputError("The multinomial family takes no offset, exposure or trials.")
        n_rows, width = table.x.shape
        self._chances = special.softmax(_predictors(coefficients, table), axis=0)
        # Each row appears once for each class, as often as that class is expected.
        cells = table.take(np.tile(np.arange(n_rows), n_classes))._replace(
            y=np.arange(n_classes, dtype=float).repeat(n_rows),
            frequency=(self._chances * ones_if_none(table.frequency, table)).ravel(),
        )
        exemplary = Multinomial(n_classes, MemoryRows(cells), tally(cells))
        matrix = exemplary.coordinates.matrix
        basis = None if matrix is None else matrix[:width, : exemplary.size // (n_classes - 1)]
        self._settle(exemplary, table, coefficients, basis)

    def loss_changes(self, first: Array, second: Array) -> tuple[Array, Array]:
        change = np.subtract(
            *(special.log_softmax(_predictors(theta, self.table), axis=0) for theta in (second, first))
        )
        return self._moments(self._chances, change)

    def information_forms(self, theta: Array, direction: Array) -> Array:
        chances = special.softmax(_predictors(theta, self.table), axis=0)
        return self._moments(chances, _predictors(direction, self.table))[1]

    def _moments(self, chances: Array, values: Array) -> tuple[Array, Array]:
        mean = (chances * values).sum(axis=0)
        return times(mean, self.table.weight), times((chances * (values - mean) ** 2).sum(axis=0), self.table.weight)

    def rows_drawn(self, n: int) -> int:
        return n if self.table.weight is None else round(n * self.table.weight.mean())

    @property
    def can_draw(self) -> bool:
        return not is_fractional(self.table.weight)

    def study(self, rows: Array, counts: Array, rng: np.random.Generator, size: int) -> RegressionModel:
        return self.exemplary.with_rows(self._rows(rows, counts, repeated=False)).simulate(self.theta, 1.0, rng, size)


def _etas(coefficients: Array, table: Block) -> Array:
    return table.x.matvec(coefficients) + (0.0 if table.offset is None else table.offset)


def _distinct(table: Block) -> Block:
    """Equal rows as one with their total frequency, so that it does not matter how a population is written down."""
    n_rows, width = table.x.shape
    if n_rows * width > _MOST_COMPARED_CELLS:
        return table
    parts = (table.take(rows) for rows in slices(n_rows, table.x.dense_rows))
    vectors = (
        [part.x.toarray().T, *(each for each in (part.offset, part.trials, part.weight) if each is not None)]
        for part in parts
    )
    keys = np.concatenate([column_digests(np.vstack(each)) for each in vectors])
    if np.diff(np.sort(keys)).all():
        return table
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return table.take(firsts)._replace(frequency=np.bincount(places, table.frequency).astype(float))


def _predictors(coefficients: Array, table: Block) -> Array:
    """(classes, rows), with the baseline first."""
    return np.vstack([np.zeros(table.x.shape[0]), table.x.matvec(coefficients.reshape(-1, table.x.shape[1]))])


def _check_means(family: Family, mean: Array, eta: Array) -> None:
    low, high = family.support
    inside = ((mean > low) | (low in family.link.tails)) & ((mean < high) | (high in family.link.tails))
    valid = np.isfinite(mean) & inside & np.isfinite(family.fisher(eta))
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"These coefficients give a row the linear predictor {eta[row]:g}, which is no valid {family.name} mean "
            f"under the {family.link.name} link. Coefficients are on the link's scale."
        )


def population_of(
    specification: Specification, table: Block, coefficients: Array, dispersion: float | None, *, free_shape: bool
) -> Population:
    """The population whose covariates are `table`. With `free_shape`, studies estimate a negative binomial's size."""
    table = _distinct(table._replace(cluster=None))
    family = None if specification.has_classes else specification.law()
    if dispersion not in (None, 1) and (family is None or not family.estimates_dispersion):
        raise InputError(
            f"The {specification.family} family has no dispersion to set. "
            "For more variance, use quasibinomial, quasipoisson or negative_binomial."
        )
    if family is None:
        return _ClassPopulation(len(coefficients) // table.x.shape[1] + 1, table, coefficients)
    if isinstance(family, NegativeBinomial) and specification.shape is None:
        raise InputError("Give the true size as shape. The variance is mean + mean^2 / shape.")
    if table.trials is not None and family.support != (0, 1):
        raise InputError(f"Trials belong to the binomial families. For a {family.name} rate, give exposure.")
    return _MeanPopulation(family, table, coefficients, dispersion or 1.0, free_shape)
