"""Power by simulation: batches of studies are drawn from the population, fitted and tested."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from wilks.inference.bootstrap import batch_wald
from wilks.inference.comparison import score_statistic
from wilks.inference.hypotheses import Hypothesis
from wilks.inference.power import Effect
from wilks.models.base import Model
from wilks.models.population import Population
from wilks.models.weights import ones_if_none
from wilks.numerics.design import slices
from wilks.numerics.limits import MAX_SIMULATED_ROWS, check_limit
from wilks.numerics.progress import with_progress
from wilks.numerics.tails import critical_value
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array
from wilks.solver.newton import Solution, Status
from wilks.solver.optimum import minimise_batch
from wilks.solver.subspace import Subspace

_BATCH_CELLS = 100_000
_THREADED_CELLS = 25_000  # A smaller batch is mostly Python's time, for which threads would only compete.
_TOLERANCE = 1e-5  # On the squared decrement before the last step. It cannot move a statistic across a critical value.


class Simulated(NamedTuple):
    """Each test's share of rejections, and its Monte Carlo standard error."""

    power: Array
    se: Array


def simulate_power(effect: Effect, n: int, tests: Sequence[str], alpha: float, size: int, seed: int) -> Simulated:
    """A study in which a test has no value counts as one that does not reject."""
    population = effect.population
    assert population is not None
    check_limit("rows in a simulated study", population.rows_drawn(n), MAX_SIMULATED_ROWS, 'Use method="auto".')
    whole, fractions = _shares(population.table.frequency, len(population.table.y), n)
    is_random = bool(whole.sum() < n)
    sizes = _batch_sizes(effect, population, n, size, is_random=is_random)
    residual = n - population.exemplary.size if population.exemplary.estimates_dispersion else math.inf
    critical = critical_value(alpha, effect.hypothesis.df, residual)
    starts = [np.append(theta, population.shapes) for theta in (*(fit.centre for fit in effect.fits), population.theta)]
    hypothesis = _with_shapes(effect.hypothesis, len(population.shapes))
    allocate = partial(_allocated, np.flatnonzero(whole), whole[whole > 0], fractions, len(whole), n - int(whole.sum()))

    def rejections(batch: int) -> Array:
        rng = np.random.default_rng([seed, batch])
        model = population.study(*allocate(rng), rng, sizes[batch])
        statistics = _statistics(model, hypothesis, [np.tile(start, (sizes[batch], 1)) for start in starts], tests)
        return np.count_nonzero(statistics > critical, axis=1)

    each = parallel_map if sizes[0] * population.rows_drawn(n) * population.exemplary.size > _THREADED_CELLS else map
    counts = np.array(list(with_progress(each(rejections, range(len(sizes))), len(sizes), "Simulating")))
    power = counts.sum(axis=0) / size
    within = (power * size + 0.5) * ((1 - power) * size + 0.5) / (size + 1) ** 2 / size
    between = ((counts - np.outer(sizes, power)) ** 2).sum(axis=0) / size**2 if is_random else 0.0
    return Simulated(power, np.sqrt(np.maximum(within, between)))


def _batch_sizes(effect: Effect, population: Population, n: int, size: int, *, is_random: bool) -> list[int]:
    """The studies of a batch share their covariates, so the more these move the power, the smaller it must be."""
    model = population.exemplary
    most = min(max(_BATCH_CELLS // (population.rows_drawn(n) * model.pieces), 4), (1 << 22) // model.size**2 + 1, 1000)
    if is_random:
        shares, theta = ones_if_none(population.table.frequency, population.table) / model.n, population.theta
        by_row = population.information_forms(theta, theta - effect.fits[0].centre)
        scatter = (shares * (1 - n * shares).clip(0)) @ (by_row / (shares @ by_row) - 1) ** 2 / n
        most = min(most, math.isqrt(size), int(np.fmin(0.5 / scatter, 1000)) + 8)
    return [part.stop - part.start for part in slices(size, most)]


def _shares(frequency: Array | None, n_rows: int, n: int) -> tuple[Array, Array | None]:
    """How often each row fits into a study, and its chance of one more place: None where all chances are equal."""
    if frequency is None:
        return np.full(n_rows, n // n_rows), None
    expected = frequency * (n / frequency.sum())
    whole = np.floor(expected * (1 + 1e-14))
    return whole.astype(np.int64), (expected - whole).clip(0)


def _allocated(
    rows: Array, counts: Array, fractions: Array | None, n_rows: int, left: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A study's rows and their counts. The places that are left go to rows drawn without replacement."""
    if not left:
        return rows, counts
    if fractions is None:
        extra = rng.choice(n_rows, left, replace=False)
    else:
        order = rng.permutation(n_rows)
        extra = order[np.searchsorted(fractions[order].cumsum()[:-1], rng.random() + np.arange(left))]
    rows, places = np.unique(np.concatenate([rows, extra]), return_inverse=True)
    return rows, np.bincount(places, np.concatenate([counts, np.ones(left)]))


def _with_shapes(hypothesis: Hypothesis, n_shapes: int) -> Hypothesis:
    def widened(space: Subspace) -> Subspace:
        return Subspace._make(
            None if part is None else np.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, n_shapes)], constant_values=fill)
            for part, fill in zip(space, (True, 0, 0, 0), strict=True)
        )

    return hypothesis._replace(small=widened(hypothesis.small), big=hypothesis.big and widened(hypothesis.big))


def _statistics(model: Model, hypothesis: Hypothesis, starts: list[Array], tests: Sequence[str]) -> Array:
    """(tests, studies). Only the fits that the tests need are made."""
    spaces, fits = (hypothesis.small, hypothesis.big, None), dict[int, Solution]()

    def fit(which: int) -> Solution:
        which = 2 if spaces[which] is None else which
        if which not in fits:
            solution = minimise_batch(model, starts[which], spaces[which], _TOLERANCE)
            failed = solution.status[:, None] > Status.BLOCKED
            fits[which] = solution._replace(theta=np.where(failed, np.nan, solution.theta))
        return fits[which]

    def information(solution: Solution) -> Array:
        return model.information(solution.theta) if model.has_expected_information else solution.hessian

    def statistic(test: str) -> Array | float:
        if test == "lr":
            return 2 * (model.loss(fit(0).theta) - model.loss(fit(1).theta))
        if test == "rao":
            return score_statistic(fit(0).gradient, information(fit(0)), hypothesis)
        theta, metric = fit(2).theta, information(fit(2))
        return batch_wald(theta, metric, hypothesis.small) - batch_wald(theta, metric, hypothesis.big)

    dispersion = model.pearson(fit(2).theta) / (model.n - model.size) if model.estimates_dispersion else 1.0
    return np.array([statistic(test) for test in tests]) / dispersion
