"""Power and sample size by each method. `"auto"` takes the formula, and simulates where that cannot be trusted."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.errors import InputError
from wilks.inference.power import Effect
from wilks.inference.power_simulation import Simulated, simulate_power
from wilks.numerics.limits import MAX_SAMPLE_SIZE, MAX_SIMULATED_ROWS
from wilks.numerics.types import Array

# In simulation, the formulas were within about 3 points in 19 of 20 designs whose `Law.doubt` was below these.
_MOST_DOUBT = {"rao": 0.6, "wald": 0.3, "lr": 0.6}
_USUAL_WORK, _MOST_WORK = 5e7, 1e9  # In `Population.work`: about half a second, and ten seconds.
_FEWEST_STUDIES, _STUDIES_FOR_CURVES, _MOST_STUDIES = 1000, 1500, 5000
_MOST_SIMULATED_SIZES = 8  # A longer curve takes the formula's error from between these.
_EXACT_UP_TO = 200  # A larger sample size is simulated to within 1%, which is less than its Monte Carlo error.


class Way(NamedTuple):
    """How power is to be found."""

    alpha: float
    method: str
    n_simulations: int
    seed: int

    def fewest_rows(self, effect: Effect) -> int:
        return 1 if effect.population is None or self.method == "schur" else effect.population.fewest_rows


def powers(effect: Effect, sizes: Array, tests: Sequence[str], way: Way) -> Simulated:
    """(sizes, tests). The standard errors are NaN where nothing was simulated."""
    if way.method == "simulate":
        runs = np.array([simulate_power(effect, int(n), tests, way.alpha, way.n_simulations, way.seed) for n in sizes])
        return Simulated(runs[:, 0], runs[:, 1])
    return Simulated._make(np.stack([_checked_formula(effect, sizes, test, way) for test in tests], axis=-1))


def _checked_formula(effect: Effect, sizes: Array, test: str, way: Way) -> tuple[Array, Array]:
    law = effect.law(None if way.method == "schur" else test)
    power, se = law.power(sizes, way.alpha), np.full(len(sizes), np.nan)
    doubted = law.doubt(sizes) > _MOST_DOUBT[test]
    nodes = np.array([n for n in np.unique(np.rint(sizes[doubted])) if _n_studies(effect, n, way)])
    if len(nodes) > _MOST_SIMULATED_SIZES:
        nodes = nodes[np.rint(np.linspace(0, len(nodes) - 1, _MOST_SIMULATED_SIZES)).astype(np.intp)]
        way = way._replace(n_simulations=min(way.n_simulations, _STUDIES_FOR_CURVES))
    if len(nodes):
        runs = [simulate_power(effect, int(n), [test], way.alpha, _n_studies(effect, n, way), way.seed) for n in nodes]
        shares, errors = np.hstack(runs)
        doubted &= np.rint(sizes) <= nodes[-1]
        power[doubted] += np.interp(sizes[doubted], nodes, shares - law.power(nodes, way.alpha))
        se[doubted] = np.interp(sizes[doubted], nodes, errors)
    if law.fewness == math.inf and np.isnan(se).any():
        raise InputError('The null model puts some means at the end of their range. Use method="simulate".')
    return power.clip(0, 1), se


def _n_studies(effect: Effect, n: float, way: Way) -> int:
    """How many studies `"auto"` can afford: perhaps none."""
    assert effect.population is not None
    work = effect.population.work(int(n))
    if not effect.population.can_draw or work * _FEWEST_STUDIES > _MOST_WORK:
        return 0
    return min(way.n_simulations, _MOST_STUDIES, max(int(_USUAL_WORK / work), _FEWEST_STUDIES))


def sample_size(effect: Effect, test: str, target: float, way: Way) -> int:
    """The fewest rows that give the target power."""
    law = effect.law(None if way.method == "schur" else test)
    n = _least_n(partial(law.power, alpha=way.alpha), target, way.fewest_rows(effect))
    if way.method != "simulate" and law.doubt(np.array([n]))[0] <= _MOST_DOUBT[test]:
        return n
    return _searched_n(effect, test, target, way, n)


def _least_n(power_at: Callable[[Array], Array], target: float, fewest: int) -> int:
    """The least n past which the power stays at the target or above."""
    grid = np.rint(fewest * (MAX_SAMPLE_SIZE / fewest) ** (np.arange(16) / 15) ** 2)
    while True:
        short = np.flatnonzero(power_at(grid) < target)
        if not len(short):
            return int(grid[0])
        if short[-1] == len(grid) - 1:
            raise _unreachable(target, MAX_SAMPLE_SIZE)
        low, high = grid[short[-1] : short[-1] + 2].tolist()
        if high - low == 1:
            return int(high)
        parts = math.ceil((high - low) ** (1 / math.ceil(math.log(high - low, 24))))
        grid = low + np.rint(np.arange(parts + 1) / parts * (high - low))


def _searched_n(effect: Effect, test: str, target: float, way: Way, n: int) -> int:
    """Search from a guess. The normal quantile of the power is nearly linear in the root of n."""
    assert effect.population is not None
    fewest, goal, at_zero = effect.population.fewest_rows, special.ndtri(target), special.ndtri(way.alpha / 2)
    below: tuple[int, float] | None = None
    above: tuple[int, float] | None = None
    while True:
        power, se = (part.item() for part in powers(effect, np.array([float(n)]), [test], way))
        quantile = float(special.ndtri(np.clip(power, 0.5 / way.n_simulations, 1 - 0.5 / way.n_simulations)))
        below, above = ((n, quantile), above) if power < target else (below, (n, quantile))
        grain = n // 100 if way.method == "auto" and n > _EXACT_UP_TO else 1
        if above and above[0] <= (below[0] + grain if below else fewest):
            return above[0]
        if below and above:
            share = (goal - below[1]) / max(above[1] - below[1], 1e-9)
            root = math.sqrt(below[0]) + np.clip(share, 0.05, 0.95) * (math.sqrt(above[0]) - math.sqrt(below[0]))
        else:
            root = math.sqrt(n) * np.clip((goal - at_zero) / max(quantile - at_zero, 1e-9), 0.5, 2)
        aim = max(math.ceil(root * root), below[0] + grain if below else fewest)
        if way.method == "simulate" and abs(power - target) < 2 * se:
            return min(aim, above[0]) if above else aim
        if aim > MAX_SAMPLE_SIZE or (
            way.method == "simulate" and effect.population.rows_drawn(aim) > MAX_SIMULATED_ROWS
        ):
            raise _unreachable(target, n)
        n = max(min(aim, above[0] - grain), below[0] + 1 if below else fewest) if above else aim


def _unreachable(target: float, most: int) -> InputError:
    return InputError(f"A power of {target:g} is unreachable: the test misses this effect even with {most:,} rows.")
